"""One change to one mapping or list of a YAML text. Every other line keeps its bytes."""

import re
from itertools import pairwise
from typing import Any

from presetd.editing.diffs import lines_of
from presetd.editing.form.spans import Entry, Span
from presetd.presets.yaml.syntax import LINE_BREAK
from presetd.presets.yaml.writing import Writer, inline, pair

_COMMENT = re.compile(r"[ \t]+#.*")
_COMMA = re.compile(r"[ \t]*,")


class Splicer:
    """Each public method gives the new text. The old one ends in a line break."""

    def __init__(self, text: str, newline: str, writer: Writer) -> None:
        self.text, self._newline, self._writer = text, newline, writer

    def begin(self, key: str | int, value: Any) -> str:
        """The first key of a file."""
        return self.text + self._joined(self._writer.entry(key, value, 0))

    def replace(self, parent: Span, entry: Entry, value: Any) -> str:
        old = entry.value
        anchor = f"&{old.anchor} " if old.anchor else ""
        if parent.flow or (old.flow and old.entries):
            if old.start == old.end:
                return self._put(entry.start, old.end, pair(str(entry.step), value))
            return self._put(old.start, old.end, anchor + inline(value, flow=True, quote=old.style))
        column, end = self._column(entry.start), self._line_end(old.end)
        style = old.style if old.kind == "scalar" and (old.text or old.style) else None
        head, body = self._writer.value(entry.step, value, column, style, self._indent(old, column))
        compact = bool(old.entries) and old.entries[0].start < self._line_end(entry.lead)
        if not old.is_block:
            comment = self.text[old.end : end]
        else:
            found = _COMMENT.search(self.text, entry.lead, self._line_end(entry.lead))
            comment = found[0] if found and not compact else ""
        if not head and not anchor and isinstance(entry.step, int):
            head, body = body[0].lstrip(), body[1:]
        gap = self.text[entry.lead : old.start]
        if not (head and gap and (not gap.strip(" \t") or not (body or old.is_block))):
            gap = " "
        first = (gap + anchor + head).rstrip() + comment
        return self._put(entry.lead, end, self._newline.join([first, *body]))

    def add(self, parent: Span, step: str | int, value: Any) -> str:
        """A key after the last, or an item at that index."""
        entries = parent.entries
        following = parent.entry(step)
        if parent.flow:
            written = pair(step, value) if isinstance(step, str) else inline(value, flow=True)
            if not entries:
                return self._put(parent.end - 1, parent.end - 1, written)
            if following:
                return self._put(following.start, following.start, f"{written}, ")
            return self._put(entries[-1].value.end, entries[-1].value.end, f", {written}")
        lines = self._writer.entry(step, value, self._column(entries[0].start))
        if following and not self._starts_line(following):
            return self._put(following.start, following.start, self._indented(lines, following))
        at = self._chunk(parent, int(step))[0] if following else self._next_line(entries[-1].value.end)
        return self._put(at, at, self._joined(lines))

    def remove(self, parent: Span, entry: Entry, owner: Entry | None) -> str:
        """`owner` is the entry whose value `parent` is."""
        index = parent.entries.index(entry)
        following = next(iter(parent.entries[index + 1 :]), None)
        start, end = entry.start, entry.value.end
        if parent.flow:
            comma = _COMMA.match(self.text, end)
            end = comma.end() if comma else end
            rest = self.text[end : self._line_end(end)]
            if self._starts_line(entry) and rest.strip()[:1] in ("", "#"):
                return self._put(self._line_start(start), self._next_line(end), "")
            if following and not self.text[end : following.start].strip():
                return self._put(start, following.start, "")
            before = parent.entries[index - 1].value.end if index else start
            return self._put(before if not comma and "#" not in self.text[before:start] else start, end, "")
        empty = "" if following or index or not owner else "[]" if parent.kind == "list" else "{}"
        if not self._starts_line(entry):
            if following and not self.text[self._line_end(end) : following.start].strip():
                return self._put(start, following.start, "")
            return self._put(start, self._line_end(end), empty)
        text = self._put(self._line_start(start), self._next_line(end), "")
        if not (empty and owner):
            return text
        at = (
            text.index(f"&{parent.anchor}", owner.lead) + 1 + len(parent.anchor)
            if parent.anchor
            else owner.lead
        )
        return f"{text[:at]} {empty}{text[at:]}"

    def rename(self, parent: Span, entry: Entry, name: str) -> str:
        first = self.text[entry.start]
        written = inline(name, flow=parent.flow, quote=first if first in "'\"" else "")
        return self._put(entry.start, entry.lead, f"{written}:")

    def move(self, parent: Span, source: int, target: int) -> str:
        """An item takes the comment right above it along."""
        if parent.flow or not self._starts_line(parent.entries[0]):
            slots = [(entry.start, entry.value.end) for entry in parent.entries]
        else:
            slots = [self._chunk(parent, index) for index in range(len(parent.entries))]
        pieces = [self.text[start:end] for start, end in slots]
        pieces.insert(target, pieces.pop(source))
        gaps = [self.text[end:start] for (_, end), (start, _) in pairwise([*slots, (len(self.text), 0)])]
        return self.text[: slots[0][0]] + "".join(p + gap for p, gap in zip(pieces, gaps, strict=True))

    def _chunk(self, parent: Span, index: int) -> tuple[int, int]:
        """An item's whole lines, with the comment right above it."""
        entry = parent.entries[index]
        start = self._line_start(entry.start)
        floor = self._next_line(parent.entries[index - 1].value.end) if index else 0
        for line in reversed(lines_of(self.text[floor:start])):
            if not line.startswith(" " * self._column(entry.start) + "#"):
                break
            start -= len(line)
        return start, self._next_line(entry.value.end)

    def _indent(self, old: Span, column: int) -> int:
        """How much deeper than its key a block scalar's text stands."""
        lines = lines_of(self.text[old.start : old.end])[1:] if old.style in ("|", ">") else []
        depths = [len(line) - len(line.lstrip(" ")) - column for line in lines if line.strip()]
        return min([*depths, 9]) if depths else 2

    def _indented(self, lines: list[str], following: Entry) -> str:
        return self._joined(lines).lstrip(" ") + " " * self._column(following.start)

    def _joined(self, lines: list[str]) -> str:
        return "".join(line + self._newline for line in lines)

    def _put(self, start: int, end: int, new: str) -> str:
        return self.text[:start] + new + self.text[end:]

    def _starts_line(self, entry: Entry) -> bool:
        return not self.text[self._line_start(entry.start) : entry.start].strip()

    def _column(self, at: int) -> int:
        return at - self._line_start(at)

    def _line_start(self, at: int) -> int:
        start = self.text.rfind("\n", 0, at) + 1
        return max(start, self.text.rfind("\r", start, at) + 1)

    def _line_end(self, at: int) -> int:
        return found.start() if (found := LINE_BREAK.search(self.text, at)) else len(self.text)

    def _next_line(self, at: int) -> int:
        return found.end() if (found := LINE_BREAK.search(self.text, at)) else len(self.text)
