"""How an MCP server is reached."""

from pathlib import Path

from msgspec import Struct

from presetd.config.redaction import Secrets
from presetd.config.substitution import labelled
from presetd.tools.kinds.mcp.environment import proxy_secrets


class Address(Struct, frozen=True):
    """An entry's connection settings, unresolved. Entries with equal ones share a connection."""

    folder: Path
    command: str
    args: tuple[str, ...]
    env: tuple[tuple[str, str], ...]
    url: str
    headers: tuple[tuple[str, str], ...]

    def settings(self) -> list[str]:
        """Those that may hold a secret. An argument is named by the option in front of it."""
        options = (word if word.startswith("-") and "$" not in word else "" for word in ("", *self.args))
        named = (*self.env, *self.headers, *zip(options, self.args, strict=False))
        return [self.url, *labelled(named), *proxy_secrets()]

    def secrets(self) -> Secrets:
        return Secrets(self.settings())


class Stale(Exception):
    """The connection is of no more use."""
