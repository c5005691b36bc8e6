"""Shows how to write MCP servers that were pasted from another program's settings."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from presetd.presets.yaml.writing import inline

KEYS = ("mcpServers", "mcp_servers", "context_servers", "servers", "mcp")
TRANSPORTS = ("stdio", "sse", "streamable-http", "streamable_http", "streamableHttp", "local", "remote")
MAX_SHOWN = 5

_URL_KEYS = ("url", "serverUrl", "httpUrl")
_SECRET_FLAG = re.compile(r"-.*(key|token|secret|pass|auth|header)|-[Hp]$", re.IGNORECASE)
# An assignment, a query, a header, a password in a URL, a UUID, or a long random word.
_MAYBE_SECRET = re.compile(
    r"[=?]| -|: |://.*@|[0-9a-f]{8}-|(?=[a-z]*[A-Z])[A-Za-z]{20}|(?=[A-Za-z]*\d)[A-Za-z0-9]{12}"
)


def advice(data: Any, file: str, name: str = "server") -> str | None:
    """None if the data holds no server. Messages reach logs and callers, so what may be a key is left out."""
    entries = [(key, _entry(key, server)) for key, server in islice(_servers(data, name, 3), MAX_SHOWN + 1)]
    if not entries:
        return None
    if file.startswith("_tools."):
        where, shown = "at the top level", [f"`{inline(key[:64])}: {entry}`" for key, entry in entries]
    else:
        where, shown = "under `tools`", [f"`- {entry}`" for _, entry in entries]
    listed = " and ".join(shown[:MAX_SHOWN]) + (", and so on" if len(shown) > MAX_SHOWN else "")
    variables = " Set each ${…} in the environment or in .env." if "${" in listed else ""
    return f"This is another program's way to list MCP servers. Write {where}: {listed}.{variables}"


def _servers(data: Any, name: str, depth: int) -> Iterator[tuple[str, dict[str, Any]]]:
    if isinstance(data, dict) and any(isinstance(data.get(k), str | list) for k in ("command", *_URL_KEYS)):
        yield name, data
    elif depth and isinstance(data, dict | list):
        for key, child in data.items() if isinstance(data, dict) else ((name, item) for item in data):
            yield from _servers(child, key, depth - 1)


def _entry(name: str, server: dict[str, Any]) -> str:
    entry: dict[str, Any] = {"type": "mcp"}
    if command := server.get("command"):
        words = [*_words(command), *_words(server.get("args"))][:30]
        entry["command"], *args = (
            _variable(name, f"ARG{n}")
            if n and _SECRET_FLAG.match(words[n - 1])
            else _safe(word, name, f"ARG{n}")
            for n, word in enumerate(words or [""])
        )
        if args:
            entry["args"] = args
        if env := _names(server.get("env") or server.get("environment")):
            entry["env"] = {key: _variable(key) for key in env}
    else:
        entry["url"] = _safe(str(next((server[k] for k in _URL_KEYS if server.get(k)), "")), name, "URL")
        if headers := _names(server.get("headers")):
            entry["headers"] = {key: _variable(name, key) for key in headers}
    return inline(entry)


def _words(value: Any) -> list[str]:
    return [str(word) for word in (value if isinstance(value, list) else [value]) if word is not None]


def _names(value: Any) -> list[str]:
    return [key[:64] for key in islice(value, 30)] if isinstance(value, dict) else []


def _safe(text: str, *variable: str) -> str:
    return _variable(*variable) if len(text) > 200 or _MAYBE_SECRET.search(text) else text


def _variable(*parts: str) -> str:
    name = re.sub(r"[^A-Z0-9]+", "_", "_".join(part[:64] for part in parts).upper())
    return "${" + ("_" if name[:1].isdigit() else "") + name + "}"
