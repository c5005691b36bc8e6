"""`preload`: before a run's first round, the server activates the tools that best fit the user's message."""

from presetd import events as e
from presetd.events.turn import Turn
from presetd.loop.agent import Agent
from presetd.loop.work import Preload
from presetd.tools.registry import activated_by


def pending_preload(turn: Turn, agent: Agent) -> Preload | None:
    run = turn.run
    if not agent.preloads or run.rounds or run.preloaded:
        return None
    message, goal = turn.attempts()[0].message, turn.state.goal
    # `/goal start` and `/goal resume` set the model to work without a message.
    return Preload(goal.objective if message is None and goal else message or "")


def take_preload(turn: Turn, agent: Agent, found: list[str]) -> None:
    before, unused = turn.state.active_tools, _unused(turn)
    kept = [name for name in before if name not in unused]
    added = tuple(name for name in found if name not in kept)
    turn.emit(e.Preloaded(tuple(found), added))
    turn.set_state(active_tools=(*kept, *added))
    if schemas := agent.toolbox.active_schemas([name for name in added if name not in before]):
        turn.tell(schemas)


def _unused(turn: Turn) -> set[str]:
    """The tools that the last preload added, less those that the model has activated or called since."""
    used: set[str] = set()
    for run in reversed(turn.session.runs.values()):
        for call in run.calls.values():
            used.add(call.name)
            if call.status == "succeeded":
                used.update(activated_by(call.name, call.arguments))
        if run.preloaded:
            return set(run.preloaded.added) - used
    return set()
