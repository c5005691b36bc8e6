"""E-mail addresses. The search starts at each `@`, so other text costs next to nothing."""

import re
from collections.abc import Iterator

from presetd.masking.plain import ACCENTS, UNSPACED

_LETTER = rf"(?:[^\W\d_{UNSPACED}]|[{ACCENTS}])"
_CHAR = rf"(?:[^\W{UNSPACED}]|[{ACCENTS}+-])"
_AT = re.compile(r"@|\((?:at|AT)\) ?|\[(?:at|AT)\] ?")
_DOT = r"(?:\.| ?[(\[](?:dot|punkt)[)\]] ?)"
_DOMAIN = re.compile(
    rf"(?:[\w{ACCENTS}-]{{1,63}}+{_DOT}){{1,8}}(?:xn--[a-z0-9-]{{2,59}}|{_LETTER}{{2,24}}|[{UNSPACED}]{{2,8}})"
    r"|\[[0-9.]{7,15}\]",
    re.IGNORECASE,
)
# Read backwards from the `@`. An address may also have `/`, `=`, `?` and `|`, but those mostly end a URL's
# path, a key or a table's cell.
_NAME = re.compile(rf"""\.?{_CHAR}(?:{_CHAR}|[.'&%!#$*^~](?={_CHAR}))*|\w[\w.+-]*|"[^"\n@,:]+\"""")
_MAX_NAME = 128
_PICTURE = re.compile(r"[0-9.]+x\.(?:png|jpe?g|gif|svg|webp|avif)")  # logo@2x.png


def emails(text: str) -> Iterator[tuple[int, int]]:
    previous = 0
    for at in _AT.finditer(text):
        domain = _DOMAIN.match(text, at.end())
        if not domain or _PICTURE.fullmatch(domain[0]):
            continue
        before = text[max(at.start() - _MAX_NAME, 0) : at.start()]
        if at[0] != "@":
            before = before.removesuffix(" ")
        if not (name := _NAME.match(before[::-1])):
            continue
        start = max(at.start() - _MAX_NAME, 0) + len(before) - name.end()
        if start < previous < at.start() - 1:
            start = previous + 1
        while text[start] in "+-" or (text[start] == "_" and text.startswith("_", domain.end())):
            if start + 1 == at.start():
                break
            start += 1  # a list's dash, or Markdown's emphasis
        previous = domain.end()
        yield start, previous
