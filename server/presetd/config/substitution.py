"""`${NAME}` from the environment and `{{ name }}` from a session's variables, each in one pass."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from presetd.errors import UnsetVariable

ENVIRONMENT = re.compile(r"\$\$|\$\{(?P<name>[A-Za-z_][A-Za-z0-9_]*)(?::-(?P<default>[^{}]*))?\}")
VARIABLE = re.compile(r"\{\{\s*(?P<variable>[A-Za-z_][A-Za-z0-9_-]*)\s*\}\}")
_BOTH = re.compile(f"{ENVIRONMENT.pattern}|{VARIABLE.pattern}")


def _from_environment(match: re.Match[str]) -> str:
    if match["name"] is None:
        return "$"
    value = os.environ.get(match["name"]) or match["default"]
    if value is None:
        raise UnsetVariable(match["name"])
    return value


def expand(text: str, variables: Mapping[str, str] | None = None, escape: Callable[[str], str] = str) -> str:
    """Resolve a connection setting. No value is read again, so a variable can't name a secret."""

    def replace(match: re.Match[str]) -> str:
        name = match["variable"]
        if name is None:
            return _from_environment(match)
        return escape(variables[name]) if variables and name in variables else match[0]

    return _BOTH.sub(replace, text)


def fill(text: str, variables: Mapping[str, str]) -> str:
    """Put variables into a prompt. Braces that name none stay as typed."""
    return VARIABLE.sub(lambda match: variables.get(match["variable"], match[0]), text)


def variables_in(value: Any) -> set[str]:
    """The `{{ name }}`s in a text, or at any depth of a list or a mapping."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return {name for item in items for name in variables_in(item)}
    return {match["variable"] for match in VARIABLE.finditer(value)} if isinstance(value, str) else set()


def labelled(settings: Iterable[tuple[str, str]]) -> list[str]:
    """Headers or environment variables, as `Secrets` takes them."""
    return [f"{name}: {value}" for name, value in settings]
