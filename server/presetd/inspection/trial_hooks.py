"""Runs the Python hooks that come before a first request, for `explain`. Nothing is stored."""

import asyncio
import time

from msgspec.structs import replace

from presetd.contracts.handler import Consult
from presetd.domain.messages import UserMessage
from presetd.errors import ModelError, Refusal
from presetd.events import Entry, RunStarted
from presetd.events.session import SessionState
from presetd.events.turn import Change, Turn
from presetd.loop.context import HookContext, apply_effects, public_message
from presetd.loop.start import Ask, Screened
from presetd.loop.verdicts import as_event
from presetd.loop.work import Hooked, RunHook
from presetd.presets.problems import printable
from presetd.runs.agents import LiveAgent
from presetd.util.ids import new_id


def no_request(why: str) -> Refusal:
    return Refusal(409, "no_request", f"{why} So the model is sent nothing.", param="message")


async def screened(agent: LiveAgent, ask: Ask, started: RunStarted) -> Screened | None:
    """The message as `on_message` leaves it."""
    if not agent.python_handlers:
        return None
    if agent.handler_error:
        raise no_request(agent.handler_error)
    turn = Turn(Change(SessionState([Entry("", time.time(), started)])), "")
    command = ask.command(agent)
    text, effects = command.rest if command else ask.messages[-1].text, []
    for bound in agent.hooks["on_message"] if text or not command else ():
        work = RunHook(bound, "on_message", "", (public_message(UserMessage(text)),))
        hooked = await _run(agent, turn, work)
        effects += hooked.effects
        text = hooked.verdict.text if hooked.verdict.verdict == "replace" else text
    if command is None:
        return Screened([UserMessage(text)], None, effects)
    command, answer = replace(command, rest=text.strip()), None
    if (owner := agent.commands.get(command.word)) and not owner.built_in:
        hooked = await _run(agent, turn, RunHook(owner, "command", command.word, (command.rest,)))
        effects, answer = [*effects, *hooked.effects], hooked.verdict
    return Screened([UserMessage(f"/{command.word} {command.rest}".strip())], command, effects, answer=answer)


async def take_hook(agent: LiveAgent, turn: Turn, work: RunHook) -> None:
    hooked = await _run(agent, turn, work)
    apply_effects(turn, [*hooked.effects, hooked.verdict])


async def _run(agent: LiveAgent, turn: Turn, work: RunHook) -> Hooked:
    """Raises Refusal if the hook fails or stops the run."""
    bound = work.handler
    ctx = HookContext(bound, turn.session, turn.run, agent.preset.variables, _ask_nobody, "explain")
    ctx.operation_id = new_id("op")
    method = bound.commands[work.subject].method if work.hook == "command" else work.hook
    try:
        async with asyncio.timeout(bound.timeout_seconds):
            verdict = await getattr(bound.handler, method)(ctx, *work.arguments)
        hooked = Hooked(as_event(bound, work.hook, work.subject, verdict), ctx.take_effects())
    except (Exception, SystemExit) as error:
        why = f"The handler {bound.name} failed in {method}. {type(error).__name__}: {error}"
        raise no_request(printable(agent.secrets.blank(f"{why.rstrip(': .')}."))) from None
    if hooked.verdict.verdict == "stop":
        note = printable(agent.secrets.blank(hooked.verdict.text))
        raise no_request(f"The handler {bound.name} stops the run: “{note}”")
    return hooked


async def _ask_nobody(consult: Consult) -> str:
    raise ModelError("No model is asked for an explanation. Try this message in a test case or a chat.")
