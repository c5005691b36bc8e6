"""Turns a URL as hosts and other drivers write it into asyncpg's arguments.

asyncpg sends every parameter that it doesn't know to the database as a setting, which refuses it.
"""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

CONNECT_SECONDS = 10.0

# These tune another driver or its pool. Any other name still fails, so a mistyped `sslmode` is noticed.
_IGNORED = re.compile(
    r"channel_?binding|keepalives(_\w+)?|tcp_user_timeout|tcpKeepAlive|gssencmode|sslsni|sslcompression"
    r"|load_balance_hosts|fallback_application_name|ApplicationName|client_encoding|uselibpqcompat|supa"
    r"|connection_limit|pool_\w+|max_(idle_)?connection_lifetime|socket_?timeout|loginTimeout"
    r"|(prepared_)?statement_cache_size|prepareThreshold",
    re.IGNORECASE,
)
_RENAMED = {
    "schema": "search_path",
    "currentSchema": "search_path",
    "connectTimeout": "connect_timeout",
    "ssl": "sslmode",
}
_SSL_MODES = {"true": "require", "1": "require", "no-verify": "require", "false": "disable", "0": "disable"}


def arguments(url: str) -> dict[str, Any]:
    """For `asyncpg.connect`. Raises ValueError."""
    base, _, query = url.partition("?")
    base = "postgresql://" + base.partition("://")[2]
    if url.count("@") != min(urlsplit(base).netloc.count("@"), 1):
        raise ValueError("An @ is not percent-encoded.")
    given = dict(parse_qsl(query.strip("&"), strict_parsing=True))
    kept = {_RENAMED[name]: value for name, value in given.items() if name in _RENAMED}
    kept |= {
        name: value for name, value in given.items() if not (name in _RENAMED or _IGNORED.fullmatch(name))
    }

    seconds = int(kept.pop("connect_timeout", 0))
    options: dict[str, Any] = {"timeout": seconds if seconds > 0 else CONNECT_SECONDS}
    if kept.pop("pgbouncer", "") == "true":  # a pooler may not keep prepared statements
        options["statement_cache_size"] = 0
    if kept.pop("sslaccept", "") == "strict":
        kept["sslmode"] = "verify-full"
    if mode := kept.get("sslmode"):
        kept["sslmode"] = _SSL_MODES.get(mode.lower(), mode)
    if _trusts_system(kept):
        options["ssl"] = True
    return options | {"dsn": f"{base}?{urlencode(kept)}" if kept else base}


def lacks_channel_binding(url: str) -> bool:
    """Whether the URL asks for channel binding, which asyncpg lacks, and no certificate check replaces it."""
    asked = re.search(r"[?&]channel_?binding=require", url, re.IGNORECASE)
    return bool(asked) and not re.search(r"[?&](sslmode=verify-|sslrootcert=)", url)


def _trusts_system(parameters: dict[str, str]) -> bool:
    """Whether the certificate and its name are checked against the system's authorities."""
    root = parameters.get("sslrootcert") or os.environ.get("PGSSLROOTCERT")
    if root or parameters.get("sslmode") != "verify-full":
        return root == "system"
    return not Path("~/.postgresql/root.crt").expanduser().exists()
