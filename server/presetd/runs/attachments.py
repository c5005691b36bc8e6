"""Reads the files that come with a message."""

import base64
import re
import string
import unicodedata

from presetd.domain.messages import Attachment
from presetd.errors import Refusal
from presetd.presets.problems import printable, quoted
from presetd.util import charsets

MAX_ATTACHMENTS = 100
LONGEST_NAME = 255

_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF.{4}WEBP", re.DOTALL),
    "application/pdf": re.compile(rb"%PDF-"),
}
_CHARSET = re.compile(r""";\s*charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)


def attachment(media_type: str, data: str, name: str | None, where: str) -> Attachment:
    """In the one form that every provider is given. `where` is its place in the request.

    Systems label the same file in many ways, such as a CSV file as Excel's, so its content decides.
    """
    label, name = media_type.partition(";")[0].strip().lower(), _clean_name(name or "")
    try:
        packed = data.encode("ascii").translate(None, string.whitespace.encode()).rstrip(b"=")
        content = base64.b64decode(packed + b"=" * (-len(packed) % 4), altchars=b"-_", validate=True)
    except ValueError:
        raise invalid(where, "is not valid base64", name) from None
    kind = _binary_kind(label, content)
    if kind is None:
        kind = label if re.fullmatch(r"text/[\w.+-]{1,90}", label) else "text/plain"
        content = _text(content, media_type, name, where).encode()
    if not content:
        raise invalid(where, "is empty. Remove it, or attach another", name)
    return Attachment(kind, base64.b64encode(content).decode(), name)


def _clean_name(name: str) -> str:
    """Some Windows clients send the whole path, and macOS writes `ü` as two characters."""
    if re.match(r"[A-Za-z]:\\|\\\\", name):
        name = name.rpartition("\\")[2]
    return unicodedata.normalize("NFC", " ".join(name.split())[:LONGEST_NAME])


def _binary_kind(label: str, content: bytes) -> str | None:
    if label.startswith(("text/", "audio/", "video/")):
        return None
    found = (kind for kind, signature in _SIGNATURES.items() if signature.match(content))
    return next(found, label if label in _SIGNATURES else None)


def _text(content: bytes, media_type: str, name: str, where: str) -> str:
    charset = _CHARSET.search(media_type)
    encoding = charsets.declared(charset[1]) if charset else None
    text = charsets.intact(content, encoding)
    if text is not None:
        return text
    fault = f"is not text in {encoding.upper() if encoding else charsets.DETECTED}"
    if media_type.strip().lower().startswith("text/"):
        raise invalid(where, f"{fault}. Save it as UTF-8, and attach it again", name)
    message = (
        f"{_subject(where, name)} {fault}, and its type {quoted(media_type[:80] or 'unknown')} "
        "is not supported. Send a PNG, JPEG, GIF or WebP image, a PDF or text."
    )
    raise Refusal(400, "unsupported_attachment", printable(message), param=where)


def refuse_too_many(count: int, where: str) -> None:
    if count > MAX_ATTACHMENTS:
        message = f"There are {count} files, and the limit is {MAX_ATTACHMENTS}. Remove some."
        raise Refusal(400, "invalid_attachment", message, param=where)


def invalid(where: str, fault: str, name: str = "") -> Refusal:
    return Refusal(400, "invalid_attachment", printable(f"{_subject(where, name)} {fault}."), param=where)


def _subject(where: str, name: str) -> str:
    """A person knows a file by its name. A program finds its place in `param`."""
    return f"The file {quoted(name)}" if name else f"`{where}`"
