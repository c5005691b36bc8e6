"""Regular expressions from files, servers and models: read as ECMA-262, and matched in bounded time.

RE2 needs linear time but has no lookarounds or backreferences. What it can't take goes to `regex`, which
backtracks and so gets a timeout. Python's `re` has neither safeguard, so it must not see such a pattern.
"""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

MAX_LENGTH = 10_000
MAX_UNROLLED = 20_000  # `regex` compiles a copy for each required repetition
MAX_BACKTRACKED_TEXT = 200_000  # on longer texts `regex` overshoots its timeout by too much
_MAX_LINEAR_STEPS = 20_000_000  # RE2's worst case is the text's length times the program's size

_TOKEN = re.compile(
    r"""\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}
      | \\u[0-9a-fA-F]{4} | \\[ux]\{[0-9a-fA-F]{1,6}\} | \\c[A-Za-z] | \\[pP]\{[\w=^ -]+\} | \\k<\w+>
      | \\. | \{(?:[0-9]+(?:,[0-9]*)?|,[0-9]+)\} | .""",
    re.VERBOSE | re.DOTALL,
)
_CLASS = re.compile(r"\[(\^?)((?:\[:[a-z]+:\]|\\.|[^\]\\])*+)\]", re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")
_LAST = "\U0010ffff"
_RANGES = {
    r"\d": "0-9",
    r"\D": rf"\x00-/:-{_LAST}",
    r"\w": "0-9A-Z_a-z",
    r"\W": rf"\x00-/:-@\[-\^`\{{-{_LAST}",
    r"\s": "\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff",
    r"\S": "\\x00-\x08\x0e-\x1f!-\x9f\xa1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e\u2030-\u205e"
    f"\u2060-\u2fff\u3001-\ufefe\uff00-{_LAST}",
}
_OUTSIDE_A_CLASS = {
    **{name: f"[{ranges}]" for name, ranges in _RANGES.items()},
    ".": "[^\n\r\u2028\u2029]",
    "$": r"\z",  # Python's also matches before a final line break
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:\B)",
    "{": r"\{",  # `regex` reads `{id}` as a request for fuzzy matching
}


class BadPattern(ValueError):
    """Why a text is no usable pattern."""


def check_pattern(pattern: str) -> None:
    """Raises BadPattern."""
    _backtracking(pattern)


def matches(pattern: str, text: str, seconds: float) -> bool:
    """Whether the pattern is found in the text. Raises BadPattern, or TimeoutError if that takes too long."""
    linear = _linear(pattern)
    if linear and linear.programsize * len(text) <= _MAX_LINEAR_STEPS:
        with suppress(UnicodeEncodeError):  # half of a surrogate pair
            return linear.search(text.encode()) is not None
    if seconds <= 0 or len(text) > MAX_BACKTRACKED_TEXT:
        raise TimeoutError
    return _backtracking(pattern).search(text, timeout=seconds) is not None


def spans(pattern: str, text: str, seconds: float) -> list[tuple[int, int]]:
    """Where the pattern matches at least one character. Raises as `matches` does."""
    linear = _linear(pattern)
    if linear and linear.programsize * len(text) <= _MAX_LINEAR_STEPS * max(seconds, 1):
        found = linear.finditer(_SURROGATE.sub("\ufffd", text))
    elif len(text) > MAX_BACKTRACKED_TEXT:
        raise TimeoutError
    else:
        found = _backtracking(pattern).finditer(text, timeout=seconds, concurrent=True)
    places, deadline = [], time.monotonic() + seconds
    for match in found:
        if time.monotonic() > deadline:  # each search is linear, but all of them together need not be
            raise TimeoutError
        if match.end() > match.start():
            places.append(match.span())
    return places


@lru_cache(maxsize=512)
def _linear(pattern: str) -> Any:
    import re2

    options = re2.Options()
    options.log_errors, options.never_capture, options.max_mem = False, True, 1024 * 1024
    with suppress(re2.error, UnicodeEncodeError):
        return re2.compile(_translated(pattern).replace(r"(?a:\b)", r"\b").encode(), options)
    return None


@lru_cache(maxsize=512)
def _backtracking(pattern: str) -> Any:
    import regex

    translated = _translated(pattern)
    try:
        return regex.compile(translated, cache_pattern=False)
    except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
        raise BadPattern(getattr(error, "msg", "it can't be compiled")) from None


def _translated(pattern: str) -> str:
    """The pattern in words that mean the same to both engines. Python's own additions to the syntax pass."""
    if len(pattern) > MAX_LENGTH:
        raise BadPattern(f"it is longer than {MAX_LENGTH:,} characters")
    flags = "".join(re.findall(r"\(\?([a-z]+)[:)]", pattern))
    by_flag = {token for flag, token in ("m$", "s.") if flag in flags}
    pieces = [token if token in by_flag else _piece(token) for token in _tokens(pattern)]
    if _unrolled(pieces) > MAX_UNROLLED:
        raise BadPattern(f"its required repetitions add up to more than {MAX_UNROLLED:,}")
    return "".join(pieces)


def _tokens(pattern: str) -> Iterator[str]:
    at = 0
    while found := _CLASS.match(pattern, at) or _TOKEN.match(pattern, at):
        if found[0] == "[":
            raise BadPattern("a `[` is not closed")
        yield found[0]
        at = found.end()


def _piece(token: str) -> str:
    if found := _CLASS.fullmatch(token):
        return _class(found[1], found[2])
    if token.startswith(r"\k<"):
        return f"(?P={token[3:-1]})"
    if token.startswith("{,"):
        return "{0" + token[1:]
    return _OUTSIDE_A_CLASS.get(token) or _character(token)


def _class(negation: str, members: str) -> str:
    if not members:  # `[]` matches nothing and `[^]` anything
        return rf"[{'' if negation else '^'}\x00-{_LAST}]"
    tokens = _TOKEN.findall(members)
    pieces = [_RANGES.get(token) or _character(token) for token in tokens]
    for at, token in enumerate(tokens):
        # The hyphen of `[\w-.]` makes no range.
        if token == "-" and _RANGES.keys() & set(tokens[max(at - 1, 0) : at + 2]):
            pieces[at] = r"\-"
    return f"[{negation}{''.join(pieces)}]"


def _character(token: str) -> str:
    if len(token) < 3 or token[:2] not in (r"\u", r"\x", r"\c"):
        return token
    if token[1] == "c":
        code = ord(token[2]) % 32
    elif len(token) == 12:
        code = ord(bytes.fromhex(token.replace(r"\u", "")).decode("utf-16-be"))
    elif (code := int(token[2:].strip("{}"), 16)) > ord(_LAST):
        raise BadPattern(f"{token} is no character")
    return rf"\x{code:02x}" if code < 0x100 else chr(code)


def _unrolled(pieces: list[str]) -> int:
    """About how many parts the pattern has once each required repetition is written out."""
    groups, last = [0], 0
    for piece in pieces:
        if piece == "(":
            groups.append(0)
        elif piece == ")" and len(groups) > 1:
            last = groups.pop()
            groups[-1] += last
        elif piece == "+" or piece.startswith("{"):
            least = 1 if piece == "+" else int(piece[1:-1].partition(",")[0][:12])
            groups[-1] += last * least
        else:
            last = 1
            groups[-1] += 1
    return sum(groups)
