"""Takes a run through its handlers' hooks, in file order.

A Python handler's hook may do I/O, so it is work for the runner, and its verdict is committed before the next
one runs. A built-in handler's can await only `ctx.ask`, so it runs right here. When it asks, it is dropped,
and runs again once the answer is in the log.
"""

from collections.abc import Callable, Coroutine
from copy import deepcopy
from functools import cached_property
from typing import Any

from presetd import api
from presetd import events as e
from presetd.contracts.handler import Consult
from presetd.domain.messages import Request, ToolSchema
from presetd.errors import ModelError
from presetd.events.turn import Turn
from presetd.handlers.bound import Bound
from presetd.loop.agent import Agent
from presetd.loop.context import HookContext, apply_effects, public_message
from presetd.loop.verdicts import as_event
from presetd.loop.work import RunHook


class _Unanswered(Exception):
    def __init__(self, consult: Consult) -> None:
        self.consult = consult


def run_hooks(
    turn: Turn, agent: Agent, hook: e.Hook, subject: object, arguments: Callable[[], tuple[Any, ...]]
) -> list[e.HookRan] | RunHook | Consult:
    """Every handler's verdict on `subject`, or the work that must be done first."""
    handlers, subject = agent.hooks[hook], str(subject)
    verdicts = dict(turn.run.verdicts.get((hook, subject), ()))
    for bound in handlers:
        if bound.name in verdicts:
            continue
        if not bound.built_in:
            return RunHook(bound, hook, subject, arguments())
        try:
            verdict = call_built_in(turn, agent, bound, hook, *arguments())
        except _Unanswered as unanswered:
            return unanswered.consult
        ran = verdicts[bound.name] = as_event(bound, hook, subject, verdict)
        if not all(each.built_in for each in handlers):  # the others' verdicts come in later commits
            turn.emit(ran)
    return list(verdicts.values())


def call_built_in(turn: Turn, agent: Agent, bound: Bound, method: str, /, *more: Any, **named: Any) -> Any:
    """What a built-in handler's method returns. Its changes are applied, unless it must wait for `ask`."""

    async def ask(consult: Consult) -> str:
        if (answer := turn.run.consulted) is None:
            raise _Unanswered(consult)
        if answer.error:
            raise ModelError(answer.error)
        return answer.text

    ctx = HookContext(bound, turn.session, turn.run, agent.preset.variables, ask)
    try:
        value = getattr(bound.handler, method)(ctx, *more, **named)
        value = _finish(value) if isinstance(value, Coroutine) else value
    except api.ToolError:
        apply_effects(turn, ctx.take_effects())
        raise
    apply_effects(turn, ctx.take_effects())
    return value


def tell_built_ins(turn: Turn, agent: Agent, method: str, *arguments: Any) -> list[Any]:
    return [call_built_in(turn, agent, bound, method, *arguments) for bound in agent.bound if bound.built_in]


def _finish(coroutine: Coroutine[Any, Any, Any]) -> Any:
    try:
        coroutine.send(None)
    except StopIteration as returned:
        return returned.value
    coroutine.close()
    raise RuntimeError("A built-in handler may await nothing but ctx.ask.")


def reply_of(turn: Turn) -> tuple[api.Reply]:
    run = turn.run
    return (api.Reply(run.reply.text, run.round_calls(), run.tool_choice),)


def instructions_in(verdicts: list[e.HookRan]) -> str:
    return "\n\n".join(ran.text for ran in verdicts if ran.text)


class NextRequest:
    """Implements `presetd.api.Request`. It is built only for a hook that reads it."""

    def __init__(self, turn: Turn, agent: Agent) -> None:
        self._turn, self._agent = turn, agent

    @cached_property
    def _request(self) -> Request:
        turn = self._turn
        added = instructions_in(turn.run.verdicts_of("before_request", turn.run.rounds + 1))
        return self._agent.request_with(turn, turn.state.active_tools, added)

    @property
    def system(self) -> str:
        return self._request.system

    @cached_property
    def messages(self) -> list[api.Message]:
        session = self._turn.session
        return [public_message(message) for message in (*session.history, *session.untold)]

    @cached_property
    def tools(self) -> list[ToolSchema]:
        return deepcopy(self._request.tools)
