"""What a placeholder looks like, and what only looks like one."""

import re

# Text that looks like a placeholder gets one of this kind, so that it comes back as it was typed.
LITERAL = "LITERAL"
_KIND = f"(?:EMAIL|IBAN|CARD|PHONE|WORD|PATTERN|{LITERAL})"

PLACEHOLDER = re.compile(rf"\[{_KIND}_[0-9]{{1,9}}\]")
UNFINISHED = re.compile(r"\[[A-Z]{0,7}(?:_[0-9]{0,9})?\Z")
LONGEST = len(f"[{LITERAL}_]") + 9

# Never ordinary text. A bare `phone_2` may well be, such as a column's name.
LOOKALIKE = re.compile(
    rf"\[ ?(?i:{_KIND})\\?_[0-9]{{1,9}} ?\]|\[{_KIND}[ -]?[0-9]{{1,9}}\]"
    rf"|(?:(?<![A-Za-z0-9_])|(?<=%5[Bb])){_KIND}\\?_[0-9]{{1,9}}(?![0-9])"
)
LOOSE = re.compile(
    rf"(?:(?<![a-z0-9])|(?<=%5b))({_KIND})(?:\\?_|[ -]?(?=[0-9]+\]))([0-9]{{1,9}})(?![0-9])", re.IGNORECASE
)

JSON_STRING = r'"(?:[^"\\]++|\\.)*+"'


def kind_of(placeholder: str) -> str:
    return placeholder[1:].partition("_")[0]
