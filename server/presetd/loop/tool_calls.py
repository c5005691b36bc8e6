"""The tool journal: a call is committed as started before it runs, and as finished after."""

from contextlib import suppress
from typing import Any

from presetd import events as e
from presetd.config.redaction import MARKER
from presetd.contracts.tool import CallContext, ToolResult
from presetd.domain.messages import ToolCall, ToolMessage
from presetd.domain.views import Call
from presetd.errors import Refusal, ToolError, UnsetVariable
from presetd.events.turn import Turn
from presetd.loop import retry_report
from presetd.loop.agent import Agent
from presetd.loop.checks import Checks
from presetd.loop.finish import fail
from presetd.loop.permission import Denied, approval_needed
from presetd.loop.repeats import find_original, skip_if_repeated, succeeded_calls
from presetd.loop.waiting import wait_for
from presetd.loop.work import Attempt, Called, CallTools
from presetd.tools.entry import Approval
from presetd.tools.source import strictest
from presetd.tools.toolbox import LoadedTool, Toolbox

_NOBODY_TO_ASK = (
    "This call needs a person's approval, and there is no session in which to ask for it, so it was denied. "
    "Tell the user that the app must send an X-Session-Id header."
)


def next_calls(turn: Turn, agent: Agent, checks: Checks) -> CallTools | None:
    """Start the reply's next call, or its next reads. With none, the run waits or the results are given."""
    run = turn.run
    if unknown := run.round_calls("unknown"):
        wait_for(turn, "outcome_unknown", (call.id for call in unknown))
        return None
    present = checks.present(run)
    assert present is not None
    pending = [call for call in run.meant if run.calls[call.id].status == "pending"]
    reads: list[Attempt] = []
    for index, call in enumerate(pending):
        if call.name in agent.handler_tools:
            if reads:
                break
            _answer(turn, agent, checks, call)
            continue
        try:
            tool, arguments = checks.resolve(call)
            _refuse_marker(turn, call, tool)
            held = _missing_approval(turn, call, tool, present)
        except Denied as why:
            _deny(turn, call, str(why))
            continue
        except ToolError as error:
            turn.emit(e.CallFinished(call.id, "failed", str(error)))
            continue
        if reads and (held or tool.effect != "read"):
            break
        if skip_if_repeated(turn, agent, run.calls[call.id], tool):
            continue
        if held and run.started.stateless:
            turn.emit(e.CallFinished(call.id, "denied", _NOBODY_TO_ASK))
        elif held:
            _wait_for_approval(turn, checks, present, pending[index:])
            return None
        elif tool.effect == "read":
            reads.append(_start(turn, agent, call, tool, arguments, present))
        else:
            return CallTools([_start(turn, agent, call, tool, arguments, present)])
    if reads:
        return CallTools(reads)
    turn.emit(e.ResultsGiven())
    return None


def finish_call(turn: Turn, agent: Agent, called: Called) -> None:
    call_id, outcome = called.call, called.outcome
    attempts = turn.run.attempts[call_id]
    if isinstance(outcome, UnsetVariable):
        turn.emit(e.CallFinished(call_id, "failed", str(outcome)))
        fail(turn, agent.handlers, "misconfigured", str(outcome))
    elif isinstance(outcome, ToolResult):
        turn.emit(e.CallFinished(call_id, "succeeded", outcome.text, seen=outcome.seen))
        if outcome.active_tools is not None:
            turn.set_state(active_tools=outcome.active_tools)
    elif isinstance(outcome, ToolError):
        turn.emit(e.CallFinished(call_id, "failed", str(outcome)))
    elif not attempts[-1].repeatable:
        retry_report.unknown_outcome(turn, call_id, str(outcome))
    elif len(attempts) <= agent.limits.max_retries:
        retry_report.call(turn, call_id, str(outcome), "still_open")
        turn.emit(e.CallFinished(call_id, "pending"))
    else:
        retry_report.call(turn, call_id, str(outcome), "budget_spent")
        turn.emit(e.CallFinished(call_id, "failed", str(outcome)))


def _refuse_marker(turn: Turn, call: ToolCall, tool: LoadedTool) -> None:
    """What was blanked in a result must not be written back in place of the real value."""
    if tool.effect == "read" or tool.keeps_secrets or MARKER not in call.arguments:
        return
    session = turn.session
    results = (message for message in session.history if isinstance(message, ToolMessage))
    if any(MARKER in message.text for message in (*session.history[: session.compacted], *results)):
        raise ToolError(
            f"Nothing ran: `{MARKER}` stands for a secret that you were not shown, and writing it would "
            "destroy the real value. Leave that part out, or tell the user."
        )


def _missing_approval(turn: Turn, call: ToolCall, tool: LoadedTool, present: Toolbox | Refusal) -> Approval:
    """Whose approval the call still needs. Raises Denied."""
    needed = approval_needed(tool, present)
    reserved = turn.run.calls[call.id].needs_approver
    if call.id in turn.run.approved:
        return "approver" if needed == "approver" and not reserved else False
    unknown = _unknown_calls(turn, tool)
    if reserved or any(each.needs_approver for each in unknown):
        return "approver"
    return strictest([needed, bool(unknown)])


def _deny(turn: Turn, call: ToolCall, why: str) -> None:
    result = f"This call was not sent: {why}."
    if call.id in turn.run.attempts:
        result += " An earlier attempt may have taken effect."
    turn.emit(e.CallFinished(call.id, "denied", result))
    if (note := f"A call of {call.name} was denied: {why}.") not in turn.run.notes:
        turn.note(note)


def _start(
    turn: Turn,
    agent: Agent,
    call: ToolCall,
    tool: LoadedTool,
    arguments: dict[str, Any],
    present: Toolbox | Refusal,
) -> Attempt:
    run = turn.run
    repeats = sum(attempt.repeatable for attempt in run.attempts.get(call.id, ()))
    turn.emit(e.CallStarted(call.id, repeatable=tool.effect != "write"))
    context = CallContext(
        run.calls[call.id].operation_id,
        agent.variables(run),
        turn.state.active_tools,
        seen=turn.session.seen,
        session_started_at=turn.session.started_at,
        run_id=run.id,
    )
    return Attempt(call.id, tool, arguments, context, repeats, present)


def _answer(turn: Turn, agent: Agent, checks: Checks, call: ToolCall) -> None:
    """A handler's tool changes only the log, so it starts and finishes in one commit."""
    handler, _ = agent.handler_tools[call.name]
    turn.emit(e.CallStarted(call.id, repeatable=True))
    try:
        result = handler.answer(turn, call.name, checks.arguments(call))
    except ToolError as error:
        turn.emit(e.CallFinished(call.id, "failed", str(error)))
    else:
        turn.emit(e.CallFinished(call.id, "succeeded", result))


def _unknown_calls(turn: Turn, tool: LoadedTool) -> list[Call]:
    return [call for call in turn.session.unknown_calls.values() if call.name == tool.name]


def _wait_for_approval(turn: Turn, checks: Checks, present: Toolbox | Refusal, calls: list[ToolCall]) -> None:
    """A person is asked about all of a reply's calls at once. An approver's can't start without this wait."""
    held = []
    ahead = succeeded_calls(turn)  # nobody is asked about a repeat of these, or of a call in front of it
    for call in calls:
        with suppress(ToolError, Denied):
            tool, _ = checks.resolve(call)
            _refuse_marker(turn, call, tool)
            needs_approval = _missing_approval(turn, call, tool, present)
            repeated = find_original(turn.run.calls[call.id], tool, ahead)
            ahead.append(turn.run.calls[call.id])
            if needs_approval and not repeated:
                held.append(call.id)
                if needs_approval == "approver":
                    turn.emit(e.Reserved(call.id))
    wait_for(turn, "approval", held)
