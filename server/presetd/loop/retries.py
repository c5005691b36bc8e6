"""Whether a generation that did not complete may be tried again."""

import random
from typing import Literal

from msgspec import Struct

from presetd.domain.views import Boundary, StopReason
from presetd.errors import Activity, Fault, GenerationError

FIRST_WAIT_SECONDS = 0.25
LONGEST_WAIT_SECONDS = 8.0
FIRST_OVERLOAD_WAIT_SECONDS = 2.0
LONGEST_OVERLOAD_WAIT_SECONDS = 30.0

_REASONS: dict[Fault, StopReason] = {
    "cut": "incomplete_generation",
    "quota": "quota",
    "context_overflow": "context_overflow",
    "content_filter": "content_filter",
}


class Again(Struct, frozen=True):
    wait: float


class GiveUp(Struct, frozen=True):
    boundary: Boundary
    reason: StopReason


def back_off(retries: int) -> float:
    return min(FIRST_WAIT_SECONDS * 2.0 ** min(retries, 16), LONGEST_WAIT_SECONDS)


def _wait(error: GenerationError, retries: int) -> float:
    if error.retry_after is not None:
        return error.retry_after
    if not error.overloaded:
        return back_off(retries)
    # The jitter keeps runs that were refused together from coming back together.
    wait = min(FIRST_OVERLOAD_WAIT_SECONDS * 2.0 ** min(retries, 16), LONGEST_OVERLOAD_WAIT_SECONDS)
    return wait * random.uniform(1, 1.5)


def after_failure(
    error: GenerationError,
    *,
    output: Literal["none", "held", "visible"],
    activity: Activity | None,
    retries: int,
    max_retries: int,
    seconds_left: float,
    has_fallback: bool,
) -> Again | GiveUp | Literal["fall_back"]:
    """A complete generation and a cancelled run never get here: neither raises a GenerationError."""
    reason = _REASONS.get(error.fault, "provider_error")
    if output == "visible":
        return GiveUp("visible_text", reason)
    if activity:
        return GiveUp(activity, reason)
    if error.in_stream and output != "none" and error.fault != "bad_call":
        return GiveUp("explicit_failure", reason)
    if error.fault in ("unavailable", "quota"):
        return "fall_back" if has_fallback else GiveUp("explicit_failure", reason)
    if error.fault not in ("cut", "transient", "bad_call"):
        return GiveUp("explicit_failure", reason)
    if retries < max_retries:
        wait = _wait(error, retries)
        if wait < seconds_left:
            return Again(wait)
        reason = "deadline"
    return "fall_back" if has_fallback else GiveUp("budget_spent", reason)
