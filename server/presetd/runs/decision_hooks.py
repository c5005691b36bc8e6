"""Takes the texts of a person's decision through the hooks, before any of it is stored."""

from msgspec.structs import replace

from presetd import api
from presetd import events as e
from presetd.domain.views import DecisionBody
from presetd.errors import Refusal
from presetd.events.run import RunState
from presetd.loop.context import Effect
from presetd.loop.work import RunHook
from presetd.runs.agents import LiveAgent
from presetd.runs.hooks import HandlerCalls, operation_id
from presetd.runs.journal import Scratch
from presetd.sessions.log import SessionLog
from presetd.util.texts import as_text


def has_text_to_screen(agent: LiveAgent, body: DecisionBody) -> bool:
    return bool((body.reason and agent.hooks["on_message"]) or (_result(body) and agent.hooks["after_tool"]))


async def screen_decision(
    agent: LiveAgent, log: SessionLog, run: RunState, body: DecisionBody
) -> tuple[DecisionBody, list[Effect]]:
    """The `reason` passes `on_message`, and the `result` `after_tool`. Raises Refusal if one doesn't."""
    journal = Scratch(log, run.started, agent.limits.deadline_seconds)
    call = run.calls[body.call]
    callers: dict[str, HandlerCalls] = {}
    effects: list[Effect] = []

    async def passed(work: RunHook, text: str, field: str) -> str:
        name = work.handler.name
        if name not in callers:
            callers[name] = HandlerCalls(agent, work.handler, journal, run)
        operation = operation_id(call.operation_id, len(call.decisions), name, work.hook, text)
        hooked = await callers[name].run(work, operation)
        ran = hooked.verdict
        if ran.verdict in ("stop", "error"):
            status, code = (400, "handler") if ran.verdict == "stop" else (502, "handler_error")
            message = f"Nothing was decided. Send it without this `{field}`. {ran.text}"
            raise Refusal(status, code, message, param=field)
        # A model's answer may quote the text, and a later handler may yet replace this one's.
        asked = (replace(x, text="") if isinstance(x, e.Consulted) else x for x in journal.take_events())
        effects.extend((*asked, *hooked.effects, replace(ran, text="")))
        return ran.text if ran.verdict == "replace" else text

    if reason := body.reason:
        for bound in agent.hooks["on_message"]:
            work = RunHook(bound, "on_message", call.id, (api.Message("user", reason),))
            reason = await passed(work, reason, "reason")
        body = replace(body, reason=reason)
    if result := _result(body):
        ok = body.decision == "succeeded"
        for bound in agent.hooks["after_tool"]:
            decided = replace(call, status="succeeded" if ok else "failed", result=result)
            work = RunHook(bound, "after_tool", call.id, (decided, api.Result(result, ok)))
            result = await passed(work, result, "result")
        body = replace(body, result=result)
    return body, effects


def _result(body: DecisionBody) -> str:
    return as_text(body.result) if body.decision in ("succeeded", "failed") else ""
