"""What a provider's error means, in whichever shape it comes."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import msgspec

from presetd.errors import Fault, GenerationError
from presetd.providers import error_words

LONGEST_EXCERPT = 600

_OVERLOADS = {"overloaded_error", "rate_limit_error", "rate_limit_exceeded", "server_is_overloaded"}
_TRANSIENT = _OVERLOADS | {"api_error", "server_error", "timeout_error", "insufficient_system_resource"}


def excerpt(text: str) -> str:
    """The start of a text, on one line."""
    if len(text) > LONGEST_EXCERPT:
        # A key that is cut in two would escape being blanked.
        text = re.sub(r"[\w.+/=-]{0,250}\Z", "", text[:LONGEST_EXCERPT]) + " …"
    return " ".join(text.split())


def failure(
    body: str, *, required: bool, status: int | None = None, headers: Mapping[str, str] | None = None
) -> GenerationError:
    """An error response or, with no `status`, an error inside a 200. `required`: a call was demanded."""
    error = _error_object(body)
    words = excerpt(_message(error) or body) or "no reason given"
    labels = {str(error.get(key)) for key in ("type", "code", "param")}
    # Inside a stream, a numeric code stands in for the status.
    code = str(error.get("code"))
    number = status or (int(code) if re.fullmatch(r"[45][0-9][0-9]", code) else 0)
    lead = f"The provider answered {status}" if status else "The provider reported an error"
    said = " ".join([words, *sorted(labels)])
    wait = _retry_after(headers or {})
    wait = error_words.wait_in(body) if wait is None else wait
    # Without its code, a limit that says when it will pass is a rate limit.
    spent = (
        number == 402
        or error_words.QUOTA_CODE.search(body)
        or (wait is None and error_words.QUOTA.search(said))
    )
    overloaded = number == 429 or bool(labels & _OVERLOADS or error_words.OVERLOAD.search(said))
    fault = "quota" if spent else _fault(number, labels, said, required, overloaded)
    about_request = fault == "failed" and number in (0, 400, 422)
    return GenerationError(
        fault,
        f"{lead}: {words}",
        retry_after=wait,
        status=status,
        in_stream=status is None,
        overloaded=overloaded or number in (503, 529),
        settings=tuple(
            name for name, named in error_words.SAMPLING.items() if about_request and named.search(said)
        ),
    )


def _fault(status: int, labels: set[str], said: str, required: bool, overloaded: bool) -> Fault:
    if (
        status == 413
        or error_words.OVERFLOW.search(said)
        or (not overloaded and error_words.MANY_TOKENS.search(said))
    ):
        return "context_overflow"
    if error_words.BAD_CALL.search(said):
        return "bad_call"
    if required and error_words.TOOL_CHOICE.search(said):
        return "required_refused"
    if overloaded or status == 408 or status >= 500 or (not status and labels & _TRANSIENT):
        return "transient"
    return "content_filter" if status not in (401, 404) and error_words.FILTER.search(said) else "failed"


def _error_object(body: str) -> dict[str, Any]:
    try:
        found = msgspec.json.decode(body)
    except (msgspec.DecodeError, RecursionError):
        return {}
    if isinstance(found, list) and found:
        found = found[0]
    if not isinstance(found, dict):
        return {}
    inner = found.get("error")
    return inner if isinstance(inner, dict) else found


def _message(error: dict[str, Any]) -> str:
    metadata = error.get("metadata")
    # A router puts the words of the provider behind it into `metadata.raw`.
    behind = metadata.get("raw") if isinstance(metadata, dict) else None
    own = error.get("message") or error.get("error") or error.get("detail")
    return ": ".join(part for part in (own, behind) if part and isinstance(part, str))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            seconds = float(headers.get(name, "")) / per_second
            if 0 <= seconds < math.inf:
                return seconds
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            return max(mktime_tz(date) - time.time(), 0)
    return None
