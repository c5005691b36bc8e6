"""Where each part of a YAML text starts and ends, as offsets into it."""

from bisect import bisect_left
from itertools import accumulate
from typing import Any, Literal

import yaml
from msgspec import Struct

from presetd.editing.diffs import lines_of
from presetd.presets.yaml.document import HIDE_BREAKS, PARSER


class Entry(Struct):
    """A key with its value, or an item of a list."""

    step: str | int
    start: int  # of its key or its dash
    lead: int  # where its colon or its dash ends
    value: "Span"


class Span(Struct):
    kind: Literal["scalar", "alias", "mapping", "list"]
    start: int  # with its anchor
    end: int
    anchor: str | None = None
    style: str = ""  # a scalar's quote, `|` or `>`
    text: str = ""
    flow: bool = False  # in brackets
    entries: list[Entry] = []

    @property
    def is_block(self) -> bool:
        return self.style in ("|", ">") or (self.kind in ("mapping", "list") and not self.flow)

    def entry(self, step: str | int) -> Entry | None:
        return next((entry for entry in self.entries if entry.step == step), None)


def spans_of(text: str) -> Span | None:
    """The top mapping of a text that the checker can read, or None if it is empty."""
    text = text.translate(HIDE_BREAKS)
    starts = [0, *accumulate(map(len, lines_of(text))), len(text)]

    def offset(mark: Any) -> int:
        return starts[int(mark.line)] + int(mark.column)

    dashes = [offset(t.start_mark) for t in yaml.scan(text, PARSER) if isinstance(t, yaml.BlockEntryToken)]
    events = yaml.parse(text, PARSER)

    def span(event: Any) -> Span:
        start, end = offset(event.start_mark), offset(event.end_mark)
        if isinstance(event, yaml.AliasEvent):
            return Span("alias", start, end)
        if isinstance(event, yaml.ScalarEvent):
            if event.style in ("|", ">"):
                end = start + len(text[start:end].rstrip(" \r\n"))  # the blank lines below are not its own
            return Span("scalar", start, end, event.anchor, event.style or "", event.value)
        is_list = isinstance(event, yaml.SequenceStartEvent)
        made = Span("list" if is_list else "mapping", start, end, event.anchor, flow=bool(event.flow_style))
        while not isinstance(inner := next(events), yaml.CollectionEndEvent):
            first = span(inner)
            if not is_list:
                value = span(next(events))
                colon = text.find(":", first.end, value.start)
                made.entries.append(Entry(first.text, first.start, max(colon + 1, first.end), value))
            elif made.flow:
                made.entries.append(Entry(len(made.entries), first.start, first.start, first))
            else:
                dash = dashes[bisect_left(dashes, first.start) - 1]
                made.entries.append(Entry(len(made.entries), dash, dash + 1, first))
        made.end = offset(inner.end_mark) if made.flow else made.entries[-1].value.end
        return made

    return next((span(event) for event in events if isinstance(event, yaml.MappingStartEvent)), None)
