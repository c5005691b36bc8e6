"""Payment cards: Luhn's checksum, which one number in ten passes by chance, and further signs."""

import re
from collections.abc import Iterator

from presetd.masking.numbers import follows, groups, is_called_something_else

_RUN = re.compile(r"[0-9](?:[\s.+_-]{0,3}+[0-9]){11,}+")
# Visa, Mastercard, American Express, Discover, UnionPay, JCB and Mir, at their usual lengths.
_COMMON = re.compile(r"(?:4\d|5[1-5]|2[2-7]|6[0245]|35)\d{14}|3[47]\d{13}")
_RARE = re.compile(
    r"""4\d{12} | 4\d{18}                    # Visa
      | (?:5[06-8]|6\d|06)\d{10,17}          # Maestro, and others that begin with 6
      | 3[0689]\d{12,17}                     # Diners Club
      | (?:35|22)\d{15,17} | (?:2131|1800)\d{11}   # JCB and Mir
      | (?:[35]\d|8[126]|9[78])\d{14}        # national schemes""",
    re.VERBOSE,
)
_OTHER_GROUPINGS = ([4, 6, 5], [4, 6, 4], [4, 3, 3, 3], [8, 8], [6, 13])
_LABEL = re.compile(r"(?:card|karte|visa|amex|maestro|\bcc)[^0-9\n]{0,16}\Z", re.IGNORECASE)
_DOUBLED = str.maketrans("0123456789", "0246813579")


def cards(text: str) -> Iterator[tuple[int, int]]:
    for run in _RUN.finditer(text):
        parts = groups(text, run)
        for first in range(len(parts)):
            if first and len(parts[first][0]) < 4:
                continue
            digits, sizes = "", []
            for last in range(first, min(first + 19, len(parts))):
                digits += parts[last][0]
                sizes.append(len(parts[last][0]))
                if len(digits) > 19:
                    break
                span = parts[first].start(), parts[last].end()
                if len(digits) >= 12 and _luhn(digits) and _is_card(text, span, digits, sizes, run):
                    yield span


def _luhn(digits: str) -> bool:
    added = digits[::-2] + digits[-2::-2].translate(_DOUBLED)
    return (sum(added.encode()) - ord("0") * len(added)) % 10 == 0


def _is_card(text: str, span: tuple[int, int], digits: str, sizes: list[int], run: re.Match[str]) -> bool:
    start, end = span
    before, after = text[max(start - 2, 0) : start], text[end : end + 2]
    if len(sizes) == 1 and re.fullmatch(r"[0-9]\.", before):
        return False  # the decimals of a fraction
    is_alone = span == run.span()
    if not _is_usual(sizes):
        # Dates and amounts in a row must not add up to a card.
        gaps = set(re.findall("[^0-9]+", text[start:end]))
        is_even = len(gaps) == 1 and gaps != {"."} and (len(set(sizes[:-1])) == 1 or gaps == {" "})
        is_likely = is_even and _COMMON.fullmatch(digits) is not None
        return is_alone and (is_likely or _is_labelled(text, start, digits))
    if _COMMON.fullmatch(digits):
        return True
    if before[-1:] == "+" and not before[0].isalnum():
        return False  # a phone number
    if is_called_something_else(text, start, end):
        return False
    if is_alone and _is_labelled(text, start, digits):
        return True
    if re.search(r"(?:[A-Za-z]|\w-)\Z", before) or re.match(r"[A-Za-z]|-\w|/[0-9]", after):
        return False  # a part of a longer code, such as a UUID
    return bool(_RARE.fullmatch(digits)) or (is_alone and sizes == [4, 4, 4, 4] and len(set(digits)) > 1)


def _is_usual(sizes: list[int]) -> bool:
    return len(sizes) == 1 or (set(sizes[:-1]) == {4} and sizes[-1] <= 5) or sizes in _OTHER_GROUPINGS


def _is_labelled(text: str, start: int, digits: str) -> bool:
    return len(set(digits)) > 1 and follows(_LABEL, text, start)
