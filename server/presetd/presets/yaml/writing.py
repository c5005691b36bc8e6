"""Writes a value as YAML that every reader takes the same way, in the style of the files."""

import json
import re
from typing import Any

import yaml

from presetd.config.scalars import plain_value

PROMPTS = ("systemPrompt", "aiContextToolPrompt", "criteria")

_PLAIN = re.compile(r"[\w/$(.](?!.*(: | #)).*(?<![ :])|\w")
_YAML_1_1 = yaml.resolver.Resolver()


def inline(value: Any, *, flow: bool = False, quote: str = "") -> str:
    """On one line. `flow` says that it stands in brackets."""
    if isinstance(value, dict):
        return "{" + ", ".join(pair(key, each) for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(inline(each, flow=True) for each in value) + "]"
    if not isinstance(value, str):
        return json.dumps(value)
    if not quote and is_plain(value) and not (flow and re.search(r"[,:?\[\]{}]", value)):
        return value
    if quote == "'" and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    quoted = json.dumps(value, ensure_ascii=False)
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in quoted)


def pair(key: str, value: Any) -> str:
    return f"{inline(key, flow=True)}: {inline(value, flow=True)}"


def is_plain(text: str) -> bool:
    return (
        text.isprintable()
        and bool(_PLAIN.fullmatch(text))
        and not text.startswith("...")
        and plain_value(text) == text
        and _YAML_1_1.resolve(yaml.ScalarNode, text, (True, False)).endswith(":str")  # type: ignore[no-untyped-call]
    )


class Writer:
    def __init__(self, block_scalars: bool) -> None:
        self._block_scalars = block_scalars

    def entry(self, step: str | int, value: Any, column: int) -> list[str]:
        """The lines of a key with its value, or of a list's item."""
        head, body = self.value(step, value, column)
        if isinstance(step, str):
            return [f"{' ' * column}{inline(step)}: {head}".rstrip(), *body]
        return [f"{' ' * column}- {head or body.pop(0).lstrip()}", *body]

    def value(
        self, step: str | int, value: Any, column: int, style: str | None = None, indent: int = 2
    ) -> tuple[str, list[str]]:
        """What follows the colon or the dash, and the lines below. `style` is the old text's."""
        if value and isinstance(value, dict | list):
            entries = value.items() if isinstance(value, dict) else enumerate(value)
            return "", [line for key, each in entries for line in self.entry(key, each, column + indent)]
        if not (isinstance(value, str) and self._suits_a_block(step, value, style)):
            return inline(value, quote=style if style in ("'", '"') else ""), []
        lines = value.removesuffix("\n").split("\n")
        head = ">" if style == ">" and len(lines) == 1 else "|"
        head += str(indent) * value.lstrip("\n").startswith((" ", "\t"))
        head += "" if value.endswith("\n") else "-"
        return head, [line and " " * (column + indent) + line for line in lines]

    def _suits_a_block(self, step: str | int, text: str, style: str | None) -> bool:
        if not (self._block_scalars and text.strip() and re.sub(r"[\n\t\xa0\u200d]", "", text).isprintable()):
            return False
        if text.endswith("\n\n"):
            return False  # `|+` would take in any blank line that comes to stand below it
        is_prompt = step in PROMPTS and (style is None or (style == "" and not is_plain(text)))
        return is_prompt or "\n" in text or style in ("|", ">")
