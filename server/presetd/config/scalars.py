"""YAML 1.2's plain scalars. PyYAML knows only those of 1.1, where `no` is false and `12:30` a number."""

import math
import re
from typing import Any

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL"), None),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]+)|(?P<based>0o[0-7]+|0x[0-9a-fA-F]+)|[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?"
)
_LONGEST_NUMBER = 100

# `1.000` is a thousand in much of the world, so a setting never takes it for the whole number 1.
THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")


def plain_value(text: str) -> Any:
    """A plain scalar by the core schema. What JSON can't carry, such as `.inf`, stays text."""
    if text in _WORDS:
        return _WORDS[text]
    number = _NUMBER.fullmatch(text) if len(text) <= _LONGEST_NUMBER else None
    if number is None:
        return text
    if number["decimal"] or number["based"]:
        return int(text, 10 if number["decimal"] else 0)
    return float(text) if math.isfinite(float(text)) else text
