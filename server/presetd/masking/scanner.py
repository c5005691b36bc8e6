"""Finds the values of a preset's `mask` entries, and reads no text twice."""

import threading
from collections.abc import Collection, Iterator, Sequence

from cachetools import LRUCache

from presetd.masking.detect import Detector
from presetd.masking.placeholders import LITERAL, LOOKALIKE

Span = tuple[int, int, str]  # its start, its end and its kind, in capitals

MAX_KEPT_SPANS = 100_000
SHORTEST_KNOWN = 4  # a shorter value would be found inside too many ordinary words
MAX_COMPARED = 20_000_000  # values times characters, beyond which an index is quicker

# By scanner and the text's hash, so that no text of an erased session stays here.
_kept: LRUCache[tuple[object, int, int], tuple[Span, ...]] = LRUCache(MAX_KEPT_SPANS, lambda x: len(x) + 1)
_lock = threading.Lock()


class Scanner:
    def __init__(
        self, kinds: Sequence[str], regions: Sequence[str], words: Sequence[str], patterns: Sequence[str]
    ) -> None:
        self._detector = Detector(kinds, regions, words, patterns)
        self._id = object()

    def spans(self, text: str) -> tuple[Span, ...]:
        """The values, and what looks like a placeholder between them."""
        key = (self._id, len(text), hash(text))
        with _lock:
            spans = _kept.get(key)
        if spans is None:
            spans = tuple(self._scan(text))
            if len(spans) < MAX_KEPT_SPANS:
                with _lock:
                    _kept[key] = spans
        return spans

    def _scan(self, text: str) -> Iterator[Span]:
        at = 0
        for found in self._detector.find(text):
            yield from ((*match.span(), LITERAL) for match in LOOKALIKE.finditer(text, at, found.start))
            yield found.start, found.end, found.kind.upper()
            at = found.end
        yield from ((*match.span(), LITERAL) for match in LOOKALIKE.finditer(text, at))


class Index:
    """Finds any of many exact values in one pass."""

    def __init__(self, values: Collection[str]) -> None:
        self.values = set(values)
        lengths: dict[str, set[int]] = {}
        for value in values:
            lengths.setdefault(value[:SHORTEST_KNOWN], set()).add(len(value))
        self._lengths = {start: sorted(each, reverse=True) for start, each in lengths.items()}

    def find(self, text: str) -> Iterator[tuple[int, str]]:
        """Each value with its place, the longest first. They may overlap."""
        for at in range(len(text)):
            for length in self._lengths.get(text[at : at + SHORTEST_KNOWN], ()):
                if at + length <= len(text) and (value := text[at : at + length]) in self.values:
                    yield at, value


def present(values: Collection[str], text: str) -> set[str]:
    if len(values) * len(text) <= MAX_COMPARED or len(values) < 10:
        return {value for value in values if value in text}
    return {value for _, value in Index(values).find(text)}
