"""The admin UI's page and its bundle. They hold no data, so they need no key."""

import asyncio
import gzip
import hashlib
import re
import secrets
from functools import lru_cache
from importlib.resources import files
from typing import Any

from litestar import Response, get
from litestar.params import FromPath

from presetd.errors import Refusal
from presetd.web.auth.access import ANYONE
from presetd.web.context import Request

_BUNDLE = files("presetd") / "data" / "admin"
_TYPES = {"main.js": "text/javascript", "main.css": "text/css", "icon.svg": "image/svg+xml"}
_HEADERS = {"x-content-type-options": "nosniff", "referrer-policy": "same-origin"}
_TAKES_GZIP = re.compile(r"\bgzip\b(?!\s*;\s*q=0(?![.\d]*[1-9]))", re.IGNORECASE)
# The nonce is for the one style element that CodeMirror makes.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


async def _read(name: str) -> bytes:
    try:
        return await asyncio.to_thread((_BUNDLE / name).read_bytes)
    except FileNotFoundError:
        raise Refusal(503, "ui_not_built", "The admin UI is not built. Run `make ui`.") from None


@lru_cache(maxsize=len(_TYPES))
def _packed(content: bytes) -> tuple[str, bytes]:
    """Its tag and its gzip. The key is the content, so a new bundle needs no restart."""
    return f'"{hashlib.sha256(content).hexdigest()[:32]}"', gzip.compress(content, mtime=0)


@get("/admin", roles=ANYONE)
async def page(request: Request) -> Response[Any]:
    # The page's addresses are relative, and a closing slash would move them all.
    if request.scope["raw_path"].endswith(b"/"):
        return Response(b"", status_code=307, headers={"location": "../admin"})
    nonce = secrets.token_urlsafe(16)
    html = (await _read("index.html")).replace(b"STYLE_NONCE", nonce.encode())
    headers = {"content-security-policy": _POLICY.format(nonce=nonce), "cache-control": "no-store"}
    return Response(html, media_type="text/html", headers=_HEADERS | headers)


@get("/admin/static/{name:str}", roles=ANYONE)
async def asset(request: Request, name: FromPath[str]) -> Response[Any]:
    if name not in _TYPES:
        raise Refusal(404, "not_found", "There is no such file.")
    content = await _read(name)
    tag, packed = await asyncio.to_thread(_packed, content)
    # The tag is weak, as both encodings share it.
    headers = _HEADERS | {"etag": f"W/{tag}", "cache-control": "no-cache", "vary": "accept-encoding"}
    if tag in request.headers.get("if-none-match", ""):
        return Response(b"", status_code=304, headers=headers)
    if _TAKES_GZIP.search(request.headers.get("accept-encoding", "")):
        content, headers["content-encoding"] = packed, "gzip"
    return Response(content, media_type=_TYPES[name], headers=headers)


ROUTES = [page, asset]
