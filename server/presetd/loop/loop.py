"""The loop, as steps on the log. It decides what happens next; the runner makes it happen."""

from typing import Any

import msgspec

from presetd import events as e
from presetd.contracts.handler import Consult, GoOn, Stop
from presetd.domain.messages import ToolChoice
from presetd.events.turn import Turn
from presetd.loop import repeats
from presetd.loop.agent import Agent
from presetd.loop.checks import Checks
from presetd.loop.finish import end
from presetd.loop.output import unfenced
from presetd.loop.preload import pending_preload
from presetd.loop.refusals import settle_overflow
from presetd.loop.tool_calls import next_calls
from presetd.loop.work import CheckReply, Generate, Work
from presetd.util.texts import counted


def advance(turn: Turn, agent: Agent, checks: Checks) -> Work | None:
    """Go on until there is something to do outside the log, or the run has stopped."""
    work: Work | None = None
    while turn.run.status == "running" and not work:
        match turn.run.phase:
            case "ready":
                work = pending_preload(turn, agent) or start_round(turn, agent)
            case "generating":
                work = next_request(turn, agent)
            case _ if not checks.is_current(turn.run):
                return CheckReply()
            case "calling":
                work = next_calls(turn, agent, checks)
            case "checking":
                work = finish_round(turn, agent, checks)
    return work


def hand_on(turn: Turn, agent: Agent, checks: Checks) -> None:
    """The server is stopping: start nothing, and leave the run to the next, unless it can end right now."""
    if turn.run.status == "running" and turn.run.phase == "checking" and checks.is_current(turn.run):
        finish_round(turn, agent, checks)
    if turn.run.status == "running":
        turn.emit(e.RunResumed(None))


def start_round(turn: Turn, agent: Agent) -> Consult | None:
    choice: ToolChoice = "auto"
    for handler in agent.handlers:
        asked = handler.before(turn)
        if isinstance(asked, Consult):
            return asked
        choice = asked or choice
    # The tools' definitions stay in the request: some providers refuse a history with calls without them.
    turn.emit(e.RoundStarted("none" if repeats.is_stuck(turn) else choice))
    return None


def next_request(turn: Turn, agent: Agent) -> Generate | Consult | None:
    run, room = turn.run, agent.room(turn)
    for handler in agent.handlers:
        if consult := handler.fit(turn, room):
            return consult
    if run.overflow:
        settle_overflow(turn, agent, run.overflow)
    if run.ended:
        return None
    return Generate(agent.request(turn) if run.shortened else room.request)


def finish_round(turn: Turn, agent: Agent, checks: Checks) -> Consult | None:
    run = turn.run
    output = None if run.reply.calls else agent.output
    misfit = output.check(turn, checks.output_faults[run.reply.text]) if output else None
    fits = bool(output) and not misfit
    if repeats.is_stuck(turn):
        end_on_reply(turn, repeats.NO_PROGRESS, fits)
        return None
    verdict = misfit or next(filter(None, (each.after(turn, run.reply) for each in agent.handlers)), None)
    if isinstance(verdict, Consult):
        return verdict
    if isinstance(verdict, Stop):
        end_on_reply(turn, verdict, fits)
    elif not verdict and not run.reply.calls:
        end_on_reply(turn, None, fits)
    elif run.rounds >= agent.limits.max_rounds:
        end(
            turn,
            "max_rounds",
            f"Stopped after {counted(run.rounds, 'round')}, the most that this preset allows.",
        )
    else:
        repeats.count_round(turn, agent)
        if repeats.is_stuck(turn):
            turn.tell(repeats.LAST_ROUND)
        elif isinstance(verdict, GoOn):
            turn.tell(verdict.hidden_message)
        turn.emit(e.WentOn())
    return None


def end_on_reply(turn: Turn, stop: Stop | None, fits: bool = False) -> None:
    """A reply that was held back is shown only now. If it `fits` the output schema, it is the output too."""
    text = unfenced(turn.run.reply.text) if fits else turn.run.reply.text
    output: Any = msgspec.json.decode(text) if fits else None
    if not turn.run.round_shown:
        turn.show("text", text)
    if stop:
        end(turn, stop.reason, stop.note, output)
    else:
        end(turn, "answered", output=output)
