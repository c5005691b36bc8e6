"""An HTTP tool's `url`: `${NAME}`, `{{ variable }}` and `{argument}`, filled in one pass."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from urllib.parse import parse_qs, quote, urlencode, urlsplit

from presetd.config.substitution import ENVIRONMENT, VARIABLE, expand
from presetd.errors import ToolError
from presetd.tools.results import compact_json

_PLACEHOLDER = re.compile(rf"{ENVIRONMENT.pattern}|{VARIABLE.pattern}|\{{(?P<argument>[^{{}}/?&\"]+)\}}")
_PAST_THE_HOST = re.compile(r"[^:/?#]+://[^/?#]+[/?]")
PUNCTUATION = "%/:?=&@!$'()*+,;[]"
_ABSENT = "\0"  # stands for an argument that was not given; no escaped value can hold it


def faults(template: str, declared: Collection[str] | None) -> Iterator[str]:
    """What is wrong with a template, whatever the environment holds. With None it takes no argument."""
    sample = ""
    for literal, match in _pieces(template):
        sample += literal
        if match is None:
            break
        if match["name"]:
            sample += "1" if sample else "https://host"  # a digit fits a host, a port and a path
            continue
        if (match["argument"] or match["variable"]) and not _PAST_THE_HOST.match(sample):
            yield f"`{match[0]}` may stand only in the URL's path or query, after the `/` that ends the host."
            return
        if match["argument"] and declared is None:
            yield f"`{match[0]}` is not filled in here. Write its value, or a variable as `{{{{ name }}}}`."
        elif match["argument"] and match["argument"] not in (declared or ()):
            yield f"`{match[0]}` names no argument. Add it to `properties` in `parameters`."
        sample += "x"
    # What follows a leading ${NAME} depends on how much of the URL that holds.
    if not template.lstrip().startswith("${") and not is_url(sample):
        yield "Write a whole URL that starts with http:// or https://, such as https://example.com/path."


def fill(
    template: str, arguments: dict[str, Any], variables: Mapping[str, str]
) -> tuple[str, dict[str, Any]]:
    """The encoded URL, and the arguments that it has no place for."""
    url, rest = "", dict(arguments)
    for literal, match in _pieces(template):
        url += literal
        if match is None:
            break
        if name := match["argument"]:
            rest.pop(name, None)
            piece = _ABSENT if arguments.get(name) is None else escape(as_text(arguments[name]))
        else:
            piece = expand(match[0], variables, escape).strip()
        if (name := name or match["variable"]) and "?" not in url and piece in ("", _ABSENT):
            raise ToolError(f"Nothing was sent: `{name}` is part of the URL's path, so it needs a value.")
        url += piece
    if not is_url(url):
        raise ToolError("Nothing was sent: the tool's `url` doesn't resolve to an http:// or https:// URL.")
    parts = urlsplit(url)
    refuse_dot_segments(parts.path)
    query = "&".join(pair for pair in parts.query.split("&") if _ABSENT not in pair)
    path, query = (quote(part, safe=PUNCTUATION) for part in (parts.path, query))
    return parts._replace(path=path, query=query, fragment="").geturl(), rest


def refuse_dot_segments(path: str) -> None:
    if {".", ".."} & set(path.split("/")):
        raise ToolError('Nothing was sent: "." and ".." can\'t be part of the URL\'s path.')


def origin(url: str) -> str:
    return re.split(r"(?<![:/])[/?#]", url.lower(), maxsplit=1)[0]


def query_names(template: str) -> set[str]:
    """The names that a template's own query sets."""
    return set(parse_qs(_PLACEHOLDER.sub("", template).partition("?")[2], keep_blank_values=True))


def with_query(url: str, arguments: dict[str, Any]) -> str:
    written = urlsplit(url).query
    # Many servers take the last of two values, which would let the model replace `?user={{ user }}`.
    if clashes := sorted(arguments.keys() & parse_qs(written, keep_blank_values=True).keys()):
        raise ToolError(f"Nothing was sent: leave out {', '.join(clashes)}, which the tool sets itself.")
    pairs = [
        (name, as_text(item))
        for name, value in arguments.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    ]
    return f"{url}{'&' if written else '?'}{urlencode(pairs, quote_via=quote)}" if pairs else url


def _pieces(template: str) -> Iterator[tuple[str, re.Match[str] | None]]:
    template, end = template.strip(), 0
    for match in _PLACEHOLDER.finditer(template):
        yield template[end : match.start()], match
        end = match.end()
    yield template[end:], None


def is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        has_host = bool(parts.hostname) and " " not in parts.netloc and parts.port != 0
    except ValueError:
        return False
    return has_host and parts.scheme in ("http", "https")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else compact_json(value)


def escape(value: str) -> str:
    return quote(value, safe="", errors="replace")
