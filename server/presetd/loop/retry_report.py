"""The entries of a run's `retries`: one for each retry, and one for each refusal to retry."""

from typing import Literal

from presetd import events as e
from presetd.domain.messages import tokens_of
from presetd.domain.views import Boundary, Retry
from presetd.errors import GenerationError
from presetd.events.turn import Turn
from presetd.util.tokens import BYTES_PER_TOKEN

Completion = Literal["missing", "failed"] | None

UNKNOWN = "The outcome of this call is unknown: it may have taken effect. Do not repeat it."


def generation(turn: Turn, reason: str, completion: Completion, boundary: Boundary) -> None:
    """A key pays for one that was cancelled or broke off in mid-text, or cancelling would evade its limit."""
    run, tokens = turn.run, 0
    if boundary in ("cancelled", "visible_text") or (boundary == "budget_spent" and run.round_shown):
        tokens = tokens_of(turn.session.history) + (run.shown - run.shown_before_round) // BYTES_PER_TOKEN
    _add(turn, None, reason, completion, boundary, tokens)


def failure(turn: Turn, error: GenerationError, cause: str, boundary: Boundary) -> None:
    """A generation that ended in `error`, whose message without secrets is `cause`."""
    completion: Completion = "failed" if error.in_stream else "missing" if error.fault == "cut" else None
    generation(turn, cause, completion, boundary)


def call(turn: Turn, call_id: str, reason: str, boundary: Boundary) -> None:
    _add(turn, call_id, reason, None, boundary)


def unknown_outcome(turn: Turn, call_id: str, why: str) -> None:
    """A `write` that was started and not finished."""
    call(turn, call_id, why, "side_effect")
    turn.emit(e.CallFinished(call_id, "unknown", f"{UNKNOWN} {why}"))


def _add(
    turn: Turn, call_id: str | None, reason: str, completion: Completion, boundary: Boundary, tokens: int = 0
) -> None:
    retry = Retry(
        retry_scope="tool_call" if call_id else "current_generation",
        reason=reason,
        completion_event=completion,
        restart_boundary=boundary,
        earlier_tool_results=[call.id for call in turn.all_calls() if call.result is not None],
        verification="completion_event" if completion == "failed" and boundary != "still_open" else "none",
        outcome="unknown" if boundary in ("still_open", "side_effect") else "stopped",
    )
    turn.emit(e.Retried(retry, call_id, tokens))
