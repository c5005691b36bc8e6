"""Phone numbers, by the numbering plans of `phonenumbers`.

Its own matcher is too slow on text full of digits, and takes dates and order numbers for phone numbers.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from presetd.masking.numbers import LEADS_TO, follows, groups, is_called_something_else

MIN_DIGITS, MAX_DIGITS = 7, 17

_RUN = re.compile(rf"[0-9](?:[ ()./+-]{{0,3}}+[0-9]){{{MIN_DIGITS - 1},}}+")
_CURRENCY = r"(?:[€$£¥]|EUR|USD|GBP|CHF)"
_DAY, _YEAR = "(?:[0-2]?[0-9]|3[01])", "(?:19|20)[0-9]{2}"
_AMOUNT = r"""(?!0[0-9])(?: [0-9]{1,3}(?:,[0-9]{3}){1,4}(?:\.[0-9]{2})?
                       | [0-9]{1,3}(?:\.[0-9]{3}){1,4}(?:,[0-9]{2})?
                       | [0-9]{1,6},[0-9]{2} | [0-9]{1,12}(?:\.[0-9]{2})? )(?![0-9])"""
_NO_PHONE = re.compile(
    rf"""(?={_CURRENCY})(?: (?<![0-9])(?<![0-9]\ ){_CURRENCY}\ ? | [$£] ){_AMOUNT}
      | (?=[0-9])(?<![0-9])(?<![0-9][./-])
        (?: {_YEAR}([./-]){_DAY}\1{_DAY} | {_DAY}([./-]){_DAY}\2{_YEAR} | {_DAY}([./]){_DAY}\3[0-9]{{2}}
          | {_DAY}\.{_DAY}\.(?![0-9]) | {_DAY}\.\ {_DAY}\.\ {_YEAR} | (?<![0-9]\ )(?<!\+){_DAY}/{_YEAR}
          | (?<![0-9)]\ ){_YEAR}[/-]{_YEAR} | [0-2]?[0-9](?::[0-5][0-9]){{1,2}}
          | {_AMOUNT}(?=\ ?(?:{_CURRENCY}|%)(?!\ ?[0-9]))
          | [0-9]{{1,12}}\.[0-9]{{1,2}} | (?<![0-9)]\ )(?<!\+)(?:0|[1-9][0-9]{{0,11}})\.[0-9]{{3,20}}
          | (?<!\+)[1-9][0-9]{{0,2}}(?:\.[0-9]{{1,3}}){{3}} | [1-9][0-9]?(?:\.[0-9]{{3}}){{2,4}}
        )(?![0-9]|\.[0-9])""",
    re.VERBOSE,
)
_LABEL = re.compile(
    rf"""(?: (?:phone|telefon|mobile?|handy|fax|whatsapp)(?:[ _-]?(?:number|nummer|no\.?|nr\.?))?
           | rufnummer | caller[ _-]?id | (?<![a-z])(?: tel\.?(?:-?nr\.?)? | cell )
           | (?<![a-z])(?:call|reach|text)(?:\ (?:me|us|him|her|them))?\ (?:at|on)
         ){LEADS_TO}""",
    re.IGNORECASE | re.VERBOSE,
)
_EXTENSION = re.compile(r" ?(?:x|ext\.? ?)[0-9]{1,6}(?![0-9])", re.IGNORECASE)
_IN_A_CODE = re.compile(r"(?:[A-Za-z#]|[A-Za-z0-9]-|[0-9][./])\Z")
_CODE_GOES_ON = re.compile(r"[A-Za-wyz]|[.-][0-9]|-[A-Za-z0-9]*[0-9]")
_TYPES = (
    "fixed_line",
    "mobile",
    "toll_free",
    "premium_rate",
    "shared_cost",
    "personal_number",
    "voip",
    "uan",
)


class _Plan:
    """One region's numbers."""

    def __init__(self, region: str) -> None:
        from phonenumbers import PhoneMetadata

        data = PhoneMetadata.metadata_for_region(region)
        assert data and data.general_desc, region
        types = [getattr(data, name) for name in _TYPES]
        patterns = [each.national_number_pattern for each in types if each and each.national_number_pattern]
        self.valid = re.compile("|".join(patterns))
        self.lengths = data.general_desc.possible_length
        self.trunk = data.national_prefix or ""
        self.abroad = re.compile(data.international_prefix or "00")
        self._formats = data.number_format

    def has(self, digits: str) -> bool:
        """Whether people in the region write a number so."""
        if self.trunk and digits.startswith(self.trunk) and self.valid.fullmatch(digits, len(self.trunk)):
            return True
        return bool(self.valid.fullmatch(digits)) and not self._needs_trunk(digits)

    def _needs_trunk(self, digits: str) -> bool:
        for form in self._formats:
            leading = form.leading_digits_pattern
            if (not leading or re.match(leading[-1], digits)) and re.fullmatch(form.pattern or "", digits):
                rule = form.national_prefix_formatting_rule or ""
                is_optional = form.national_prefix_optional_when_formatting
                return bool(self.trunk) and rule.lstrip("(").startswith(self.trunk) and not is_optional
        return self.trunk == "0"


_plan = lru_cache(maxsize=512)(_Plan)


@lru_cache(maxsize=1024)
def _country(digits: str) -> tuple[int, list[_Plan]]:
    """The length of the country code that these three digits begin with, and the plans that share it."""
    from phonenumbers import COUNTRY_CODE_TO_REGION_CODE

    for length in (1, 2, 3) if digits[:1].strip("0") else ():
        if regions := COUNTRY_CODE_TO_REGION_CODE.get(int(digits[:length])):
            return length, [_plan(region) for region in regions if region != "001"]
    return 0, []


def _is_international(digits: str, *, exactly: bool) -> bool:
    length, plans = _country(digits[:3])
    if not plans:
        return False
    spellings = {digits[length:], digits[length:].removeprefix(plans[0].trunk)}  # +49 (0)30 …
    if exactly:
        return any(plan.valid.fullmatch(number) for plan in plans for number in spellings)
    return len(digits) > MIN_DIGITS + 1 and any(len(number) in plans[0].lengths for number in spellings)


def phones(text: str, regions: Sequence[str]) -> Iterator[tuple[int, int]]:
    if not _RUN.search(text):
        return
    text = _NO_PHONE.sub(lambda match: "\0" * len(match[0]), text)
    for run in _RUN.finditer(text):
        parts, first = groups(text, run), 0
        while first < len(parts):
            ends = _ends(text, parts, first, regions)
            # Where lengths vary, as in Germany, a number must not take the beginning of the next.
            before_next = (last for last in ends[:-1] if _begins_another(text, parts, last + 1, regions))
            if ends:
                last = next(before_next, ends[-1])
                extension = _EXTENSION.match(text, parts[last].end())
                start = _start(text, parts[first])
                yield start, (extension or parts[last]).end()
                # With no plus or 0, this may be another number's end and the beginning of the real one.
                if text[start : start + 2].lstrip("(")[0] in "+0":
                    first = last
            first += 1


def _begins_another(text: str, parts: list[re.Match[str]], first: int, regions: Sequence[str]) -> bool:
    return text[_start(text, parts[first])] in "0+(" and bool(_ends(text, parts, first, regions))


def _start(text: str, part: re.Match[str]) -> int:
    """Where a number begins, with its plus and its opening bracket."""
    before = text[max(part.start() - 2, 0) : part.start()]
    is_closed = ")" in text[part.end() : part.end() + 6].partition("(")[0]
    if before in ("+ ", "+(") or (before == "(+" and is_closed):
        return part.start() - 2
    if before.endswith("+") or (before.endswith("(") and text.startswith(")", part.end())):
        return part.start() - 1
    return part.start()


def _ends(text: str, parts: list[re.Match[str]], first: int, regions: Sequence[str]) -> list[int]:
    """The groups with which a number that begins with this group can end."""
    start = _start(text, parts[first])
    has_plus = "+" in text[start : parts[first].start()] and parts[first][0][0] != "0"
    if first and not has_plus and (not regions or parts[first][0] in "23456789"):
        return []
    numbers, digits = {}, ""
    for last in range(first, min(first + 8, len(parts))):
        digits += parts[last][0]
        if len(digits) > MAX_DIGITS or (last > first and text.endswith(" +", 0, parts[last].start())):
            break
        if len(digits) >= MIN_DIGITS:
            numbers[last] = digits
    if has_plus:
        for exactly in (True, False):
            if ends := [last for last, each in numbers.items() if _is_international(each, exactly=exactly)]:
                return ends
    whole = {last: each for last, each in numbers.items() if not _CODE_GOES_ON.match(text, parts[last].end())}
    ends = [last for last, each in whole.items() if _is_dialled(each, regions)]
    if not first and numbers and follows(_LABEL, text, start):
        return ends or list(numbers)
    if not ends or _IN_A_CODE.search(text, max(start - 2, 0), start):
        return []
    return [last for last in ends if not is_called_something_else(text, start, parts[last].end())]


def _is_dialled(digits: str, regions: Sequence[str]) -> bool:
    for region in regions:
        plan = _plan(region)
        abroad = plan.abroad.match(digits)
        if plan.has(digits) or (abroad and _is_international(digits[abroad.end() :], exactly=True)):
            return True
    return digits.startswith("00") and len(digits) > 11 and _is_international(digits[2:], exactly=True)
