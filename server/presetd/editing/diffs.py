"""The lines in which two texts differ."""

import re
from difflib import SequenceMatcher
from typing import Literal

from msgspec import Struct

CONTEXT = 3
# Matching takes quadratic time at worst. Past this, all between the first and the last change is one block.
MAX_PAIRS = 4_000_000

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class Line(Struct):
    kind: Literal["same", "added", "removed"]
    text: str  # without its line end
    old: int | None  # its number in each text, from 1
    new: int | None


class Hunk(Struct):
    lines: list[Line]


def lines_of(text: str) -> list[str]:
    """With their ends. `splitlines` would also break where YAML doesn't."""
    return _LINE.findall(text)


def diff(old_text: str, new_text: str) -> list[Hunk]:
    old, new = lines_of(old_text), lines_of(new_text)
    lines: list[Line] = []
    i = j = 0
    for old_at, new_at, size in matches(old, new):
        lines += (Line("removed", old[n].rstrip("\r\n"), n + 1, None) for n in range(i, old_at))
        lines += (Line("added", new[n].rstrip("\r\n"), None, n + 1) for n in range(j, new_at))
        i, j = old_at + size, new_at + size
        lines += (Line("same", old[i - n].rstrip("\r\n"), i - n + 1, j - n + 1) for n in range(size, 0, -1))
    spans: list[list[int]] = []
    for at in (at for at, line in enumerate(lines) if line.kind != "same"):
        if not spans or at - CONTEXT > spans[-1][1]:
            spans.append([max(at - CONTEXT, 0), 0])
        spans[-1][1] = at + CONTEXT + 1
    return [Hunk(lines[start:end]) for start, end in spans]


def matches(old: list[str], new: list[str]) -> list[tuple[int, int, int]]:
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    a, b = old[head : len(old) - tail], new[head : len(new) - tail]
    between = SequenceMatcher(None, a, b).get_matching_blocks() if len(a) * len(b) <= MAX_PAIRS else []
    return [
        (0, 0, head),
        *((head + i, head + j, size) for i, j, size in between),
        (len(old) - tail, len(new) - tail, tail),
    ]


def _shared_start(a: list[str], b: list[str]) -> int:
    return next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
