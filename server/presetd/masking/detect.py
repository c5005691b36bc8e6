"""Finds personal data in a text."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from presetd.util.patterns import BadPattern, check_pattern, spans

KINDS = ("email", "iban", "card", "phone")
PATTERN_SECONDS = 2.0

_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}")
_IBAN = re.compile(r"(?i)\b[a-z]{2}[0-9]{2}(?:[ -]?[a-z0-9]){11,30}", re.ASCII)
_CARD = re.compile(r"\b[2-6](?:[ -]?[0-9]){12,18}\b")


class Found(NamedTuple):
    start: int
    end: int
    kind: str


class Fault(NamedTuple):
    """What is wrong with one item of `regions` or `patterns`."""

    key: str
    position: int
    message: str


class Detector:
    """Keeps no state between texts, so threads may share one."""

    def __init__(
        self, kinds: Sequence[str], regions: Sequence[str], words: Sequence[str], patterns: Sequence[str]
    ) -> None:
        self._kinds, self._regions = frozenset(kinds), tuple(regions)
        self._words, self._patterns = tuple(words), tuple(patterns)

    def find(self, text: str) -> list[Found]:
        """The values, in order and without overlaps. Raises TimeoutError if a pattern takes too long."""
        merged: list[Found] = []
        for found in sorted(self._all(text), key=lambda found: (found.start, -found.end)):
            if not merged or found.start >= merged[-1].end:
                merged.append(found)
            elif found.end > merged[-1].end:
                merged[-1] = merged[-1]._replace(end=found.end)
        return merged

    def _all(self, text: str) -> Iterator[Found]:
        if "email" in self._kinds:
            yield from (Found(*match.span(), "email") for match in _EMAIL.finditer(text))
        if "iban" in self._kinds:
            for match in _IBAN.finditer(text):
                for end in range(len(match[0]), 14, -1):
                    plain = re.sub("[ -]", "", match[0][:end])
                    number = int("".join(str(int(char, 36)) for char in plain[4:] + plain[:4]))
                    if match[0][end - 1].isalnum() and number % 97 == 1:
                        yield Found(match.start(), match.start() + end, "iban")
                        break
        if "card" in self._kinds:
            for match in _CARD.finditer(text):
                digits = [int(char) for char in reversed(match[0]) if char.isdigit()]
                if sum(digits[::2] + [sum(divmod(2 * digit, 10)) for digit in digits[1::2]]) % 10 == 0:
                    yield Found(*match.span(), "card")
        if "phone" in self._kinds and re.search("[0-9]{3}", text):
            from phonenumbers import PhoneNumberMatcher

            for region in self._regions or (None,):
                yield from (Found(one.start, one.end, "phone") for one in PhoneNumberMatcher(text, region))
        for word in filter(None, self._words):
            yield from (
                Found(*one.span(), "word") for one in re.finditer(re.escape(word), text, re.IGNORECASE)
            )
        for pattern in self._patterns:
            yield from (Found(*span, "pattern") for span in spans(pattern, text, PATTERN_SECONDS))


def faults(regions: Sequence[str], patterns: Sequence[str]) -> list[Fault]:
    """The regions and patterns that a `Detector` can't use."""
    found = []
    for position, region in enumerate(regions):
        from phonenumbers import SUPPORTED_REGIONS

        if region.upper() not in SUPPORTED_REGIONS:
            message = f"`{region}` is no region. Use a country's two-letter code, such as DE, GB or US."
            found.append(Fault("regions", position, message))
    for position, pattern in enumerate(patterns):
        try:
            check_pattern(pattern)
        except BadPattern as error:
            found.append(Fault("patterns", position, f"This is no usable pattern: {error}."))
    return found
