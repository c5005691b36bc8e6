"""Listed words and phrases, at a cost that doesn't depend on how many there are."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from presetd.masking.plain import ACCENTS, UNSPACED, Plain

# Spaces, `_`, `-` and a URL's `+` only part the tokens.
_TOKEN = re.compile(rf"(?:[^\W\d_{UNSPACED}]++[{ACCENTS}]*+)++|\d+|[^\s_+-]|\+(?!\w)")


class Words:
    def __init__(self, words: Sequence[str]) -> None:
        phrases = {tuple(map(_folded, _TOKEN.findall(Plain(word).text))) for word in words} - {()}
        self._phrases = phrases | {("".join(phrase),) for phrase in phrases}  # ProjectFalcon
        self._beginnings = {phrase[:end] for phrase in self._phrases for end in range(1, len(phrase) + 1)}

    def find(self, text: str) -> Iterator[tuple[int, int]]:
        begun: list[tuple[int, tuple[str, ...]]] = []
        for token in _TOKEN.finditer(text):
            folded = (_folded(token[0]),)
            if begun or folded in self._beginnings:
                longer = ((start, phrase + folded) for start, phrase in [*begun, (token.start(), ())])
                begun = [each for each in longer if each[1] in self._beginnings]
                yield from ((start, token.end()) for start, phrase in begun if phrase in self._phrases)


def _folded(token: str) -> str:
    return token.lower() if token.isascii() else unicodedata.normalize("NFKC", token).casefold()
