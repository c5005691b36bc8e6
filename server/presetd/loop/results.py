"""Puts the result of a piece of work into the log."""

from presetd import events as e
from presetd.events.turn import Turn
from presetd.loop import work as w
from presetd.loop.agent import Agent
from presetd.loop.checks import Checks
from presetd.loop.finish import fail, time_out
from presetd.loop.preload import take_preload
from presetd.loop.recovery import recover
from presetd.loop.replies import take_answer, take_generation
from presetd.loop.tool_calls import finish_call


def record(turn: Turn, agent: Agent, checks: Checks, result: w.Result) -> None:
    match result:
        case w.Ready():
            for note in agent.toolbox.notes:
                if note not in turn.run.notes:
                    turn.note(note)
            recover(turn, agent)
        case w.Preloaded(tools):
            take_preload(turn, agent, tools)
        case w.Generated(generation):
            take_generation(turn, agent, checks, generation)
        case w.Consulted(generation):
            take_answer(turn, agent, generation)
        case w.Called():
            finish_call(turn, agent, result)
        case w.NotSent(call):
            turn.emit(e.CallFinished(call, "pending"))
        case w.Failed(reason, message):
            fail(turn, agent.handlers, reason, message)
        case w.TimedOut(returned):
            for called in returned:
                if turn.run.calls[called.call].status == "running":
                    finish_call(turn, agent, called)
            time_out(turn, agent.handlers, agent.limits.deadline_seconds)
