"""Why a file can't be read at all, in plain words."""

import json
import re

import yaml

from presetd.presets.yaml import pasted_mcp
from presetd.presets.yaml.nodes import Place
from presetd.util import charsets

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 64
TOO_DEEP = f"This is nested more than {MAX_DEPTH} deep. Flatten it."

LINE_BREAK = re.compile(r"\r\n?|\n")

# What to do, by a part of the parser's own message.
_ADVICE = {
    "mapping values are not allowed": "Put text that holds `: ` in quotes, or fix this line's indentation.",
    "expected ':'": "Write `key: value`, with a space after the colon, or indent text that goes on.",
    "quoted scalar": "Close the quote, and put text that holds a backslash in single quotes.",
    "flow": "Close the bracket. Inside brackets, put text that holds `${…}`, `{…}` or a comma in quotes.",
    "cannot start any token": "Put text that starts with this character in quotes.",
    "alias": "Put text that starts with `*` in quotes.",
    "anchor": "Put text that starts with `&` in quotes.",
}
_GENERAL_ADVICE = "Check the indentation, and put text that starts with a bracket or a quote in quotes."


class Unreadable(Exception):
    def __init__(self, place: Place, code: str, message: str) -> None:
        super().__init__(message)
        self.place = place
        self.code = code


def text_of(source: bytes | OSError) -> str:
    if isinstance(source, OSError):
        raise Unreadable((1, 1), "invalid-value", f"The file can't be read: {source.strerror}.")
    if len(source) > MAX_BYTES:
        raise Unreadable((1, 1), "too-large", "The file is larger than 1 MB, the limit. Shorten it.")
    decoded = charsets.decode(source)
    text = decoded.text if decoded else charsets.shown(source)
    damaged_at = decoded.damaged_at if decoded else text.find("\ufffd")
    if damaged_at not in (None, -1):
        message = f"The file is not text in {charsets.DETECTED}. Save it as UTF-8."
        raise Unreadable(_end_of(text[:damaged_at]), "yaml-syntax", message)
    if control := yaml.reader.Reader.NON_PRINTABLE.search(text):
        message = (
            f"YAML doesn't allow the control character U+{ord(control[0]):04X}. "
            "Remove it, and save the file as UTF-8."
        )
        raise Unreadable(_end_of(text[: control.start()]), "yaml-syntax", message)
    return text


def _end_of(text: str) -> Place:
    lines = LINE_BREAK.split(text)
    return len(lines), len(lines[-1]) + 1


def _pasted_servers(text: str, line: int, file: str) -> Unreadable | None:
    """JSON that was pasted between lines of YAML, if the parser stopped within it."""
    found = re.search(rf'"({"|".join(pasted_mcp.KEYS)})"\s*:\s*', text)
    if not found:
        return None
    try:
        servers, end = json.JSONDecoder().raw_decode(text, found.end())
    except (ValueError, RecursionError):
        return None
    place, advice = _end_of(text[: found.start()]), pasted_mcp.advice(servers, file)
    if advice and place[0] - 1 <= line <= _end_of(text[:end])[0] + 2:
        return Unreadable(place, "yaml-syntax", advice)
    return None


def describe(error: yaml.MarkedYAMLError, text: str, file: str) -> Unreadable:
    if conflict := re.search(r"^<{7} ", text, re.MULTILINE):
        return Unreadable(
            _end_of(text[: conflict.start()]), "yaml-syntax", "Resolve this git merge conflict."
        )
    lines = LINE_BREAK.split(text)
    mark, start = error.problem_mark, error.context_mark
    fence = re.search(r"^```", text, re.MULTILINE)
    if fence and mark and (place := _end_of(text[: fence.start()]))[0] <= mark.line + 1:
        message = (
            "This line is a Markdown code fence. Remove the fences around the YAML, and any text outside "
            "them. If it belongs to a prompt, indent it like the prompt's other lines."
        )
        return Unreadable(place, "yaml-syntax", message)
    if mark and (pasted := _pasted_servers(text, mark.line + 1, file)):
        return pasted
    said = ", ".join(part for part in (error.context, error.problem) if part)
    if mark and "nesting depth" in said:  # the parser looks ahead, so it can meet its own limit first
        return Unreadable((mark.line + 1, mark.column + 1), "too-large", TOO_DEEP)
    if mark and mark.line < len(lines) and (odd := re.match(r"[ -]*([\t\xa0])", lines[mark.line])):
        what = "a tab" if odd[1] == "\t" else "a no-break space"
        message = f"This line is indented with {what}. YAML takes only ordinary spaces."
        return Unreadable((mark.line + 1, odd.end()), "yaml-syntax", message)
    # Such a line reads as text that goes on, so the parser may stop only at the next.
    for number in range(max(mark.line - 1, 0), min(mark.line + 1, len(lines))) if mark else ():
        if odd := re.match(r"[ -]*[\w-]+:\xa0", lines[number]):
            message = "A no-break space follows this key. Replace it with an ordinary space."
            return Unreadable((number + 1, odd.end()), "yaml-syntax", message)
    # The parser notices these only further down, often at the end of the file.
    at_end = mark and mark.index >= len(text.rstrip())
    if start and (("flow" in said and at_end) or re.search("expected ':'|end of stream|alias|anchor", said)):
        mark = start
    advice = next((advice for part, advice in _ADVICE.items() if part in said), _GENERAL_ADVICE)
    if start and mark and start.line != mark.line and "block" not in said:
        said += f" (it starts on line {start.line + 1})"
    place = (mark.line + 1, mark.column + 1) if mark else (1, 1)
    return Unreadable(min(place, _end_of(text)), "yaml-syntax", f"This is not valid YAML: {said}. {advice}")
