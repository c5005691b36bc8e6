"""How a run ends. Whatever the cause, each of its calls has a result afterwards."""

from collections.abc import Iterable

from presetd import events as e
from presetd.contracts.handler import Handler
from presetd.domain.views import Boundary, Error, StopReason
from presetd.events.turn import Turn
from presetd.loop import retry_report


def end(turn: Turn, reason: StopReason, note: str | None = None, output: object = None) -> None:
    """With a note, which says why, the run is `incomplete`."""
    if note:
        turn.note(note)
    turn.emit(e.RunEnded("incomplete" if note else "completed", reason, output=output))


def fail(turn: Turn, handlers: Iterable[Handler], reason: StopReason, message: str) -> None:
    ended = e.RunEnded("failed", reason, Error(message, "server_error", None, reason))
    _close_calls(turn, message)
    for handler in handlers:
        handler.observe(turn, ended)
    turn.emit(ended)


def time_out(turn: Turn, handlers: Iterable[Handler], seconds: float) -> None:
    message = f"The run passed its deadline of {seconds:g} s."
    _give_up_generation(turn, message, "budget_spent")
    fail(turn, handlers, "deadline", message)


def abandon(turn: Turn, message: str) -> None:
    _give_up_generation(turn, message, "budget_spent")
    fail(turn, (), "internal_error", message)


def cancel(turn: Turn, by: str | None = None) -> None:
    message = "The run was cancelled."
    _give_up_generation(turn, message, "cancelled")
    _close_calls(turn, message, "cancelled")
    turn.emit(e.RunEnded("cancelled", "cancelled", by=by))


def _give_up_generation(turn: Turn, why: str, boundary: Boundary) -> None:
    if turn.run.phase == "generating":
        retry_report.generation(turn, why, "missing", boundary)


def _close_calls(turn: Turn, why: str, boundary: Boundary = "budget_spent") -> None:
    run = turn.run
    if run.phase != "calling":
        return
    for call in run.round_calls("pending", "running"):
        attempts = run.attempts.get(call.id)
        if not attempts:
            turn.emit(e.CallFinished(call.id, "skipped", f"This call did not run. {why}"))
        elif attempts[-1].repeatable:
            retry_report.call(turn, call.id, why, boundary)
            turn.emit(
                e.CallFinished(call.id, "failed", f"This call was cut off, with an unknown outcome. {why}")
            )
        else:
            retry_report.unknown_outcome(turn, call.id, why)
    turn.emit(e.ResultsGiven())
