"""The one way for a call to wait: the run stops, and holds no task, lease or memory until it is resumed.

Whoever has what a call waits for records it, and resumes the run in the same commit, on any server. The loop
then reads the log again, and either goes on or waits for the calls that are left.
"""

from collections.abc import Iterable

from presetd import events as e
from presetd.events.turn import Turn


def wait_for(turn: Turn, reason: e.WaitReason, calls: Iterable[str]) -> None:
    turn.emit(e.RunWaiting(reason, tuple(calls)))


def resume(turn: Turn, worker: str) -> None:
    """A run that has ended or is running stays as it is."""
    if turn.run.status == "waiting":
        turn.emit(e.RunResumed(worker))
