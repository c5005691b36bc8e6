"""How an MCP server is reached."""

from pathlib import Path

from msgspec import Struct

from presetd.substitution import Secrets
from presetd.tools.mcp.environment import proxy_secrets


class Address(Struct, frozen=True):
    """An entry's connection settings, unresolved. Entries with equal ones share a connection."""

    folder: Path
    command: str
    args: tuple[str, ...]
    env: tuple[tuple[str, str], ...]
    url: str
    headers: tuple[tuple[str, str], ...]

    def secrets(self) -> Secrets:
        return Secrets([*(value for _, value in (*self.env, *self.headers)), *proxy_secrets()])


class Stale(Exception):
    """The connection is of no more use."""
