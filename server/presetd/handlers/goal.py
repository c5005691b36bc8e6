"""Goal: one objective for a session, pursued across turns."""

from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from presetd.contracts.handler import GoOn, Stop
from presetd.domain.messages import AssistantMessage, ToolChoice, ToolSchema
from presetd.domain.views import Goal, GoalStatus
from presetd.errors import ToolError
from presetd.events import Consulted, Replied, RunEnded
from presetd.events.run import moment
from presetd.events.turn import Turn
from presetd.handlers.base import NO_ARGUMENTS, BaseHandler
from presetd.util.tokens import short_count

LONGEST_LINE = 200

EXISTS = "Goal error: goal already exists"
NOT_FOUND = "Goal error: goal not found"
COMPLETE = "Goal error: goal is already complete"
NO_WORK = "Goal error: no work has been done yet. Do it first. If it needs no tool, call update_goal again"

_ALIASES = {"set": "start", "create": "start", "blocked": "block", "done": "complete"}
_ACTIONS = ("status", "start", "edit", "pause", "resume", "block", "complete", "clear")
_STOPPED: tuple[GoalStatus, ...] = ("paused", "blocked", "budget_limited", "usage_limited")
# Each move: the statuses that it applies to, and the one that it sets.
_MOVES: dict[str, tuple[tuple[GoalStatus, ...], GoalStatus]] = {
    "pause": (("active",), "paused"),
    "resume": (_STOPPED, "active"),
    "block": (("active", "paused", "budget_limited", "usage_limited"), "blocked"),
    "complete": (("active", *_STOPPED), "complete"),
}
_FOOTERS: dict[GoalStatus, str] = {
    "active": "Pursuing goal ({tokens})",
    "paused": "Goal paused (/goal resume)",
    "blocked": "Goal blocked (/goal resume)",
    "usage_limited": "Goal hit usage limits (/goal resume)",
    "budget_limited": "Goal unmet ({tokens})",
    "complete": "Goal achieved ({used})",
}

_TOOLS = (
    ToolSchema(
        "get_goal", "Read the session's goal: objective, status, tokens used and budget.", NO_ARGUMENTS
    ),
    ToolSchema(
        "create_goal",
        "Create the session's goal, only when the user or your instructions ask for one.",
        {
            "type": "object",
            "properties": {
                "objective": {"type": "string", "pattern": "\\S", "description": "What is to be achieved."},
                "token_budget": {
                    "type": "integer",
                    "description": "The most tokens to spend, only if asked for.",
                },
            },
            "required": ["objective"],
        },
    ),
    ToolSchema(
        "update_goal",
        "Mark the goal complete, only when it is really achieved, "
        "or blocked, only after the same obstacle in three goal turns in a row.",
        {
            "type": "object",
            "properties": {
                "status": {"type": "string", "enum": ["complete", "blocked"]},
                "note": {"type": "string", "description": "What was achieved, or what is in the way."},
            },
            "required": ["status"],
        },
    ),
)
_TOOL_NAMES = {tool.name for tool in _TOOLS}


class GoalHandler(BaseHandler, tag="goal", kw_only=True, frozen=True):
    """Keeps one objective in view and sends the model on until it is achieved, blocked or out of budget."""

    max_continuations: Annotated[
        int, Meta(ge=0, description="How often one run may send the model on. With 0 it never does.")
    ] = 10

    title: ClassVar[str] = "Goal"
    decides_repetition: ClassVar[bool] = True
    commands: ClassVar[dict[str, tuple[str, ...]]] = {"goal": _ACTIONS}
    tools: ClassVar[tuple[ToolSchema, ...]] = _TOOLS

    def command(self, turn: Turn, text: str) -> str | None:
        action, rest = _action(text)
        goal = turn.state.goal
        if action == "start":
            if goal or not rest:
                return EXISTS if goal else "Give the objective: /goal start OBJECTIVE"
            _create(turn, rest, None)
            return _set_to_work(turn, rest)
        if goal is None:
            return NOT_FOUND
        if action == "status":
            return _summary(goal)
        if action == "clear" and rest:
            return "Nothing changed: /goal clear takes no words after it."
        if action == "clear":
            turn.set_state(goal=None)
            turn.tell("The operator cleared the goal. Do not pursue it any further.")
            return "Goal cleared."
        if goal.status == "complete":
            return COMPLETE
        if action == "edit":
            return _edit(turn, goal, rest) if rest else "Give the objective: /goal edit OBJECTIVE"
        return _move(turn, goal, action, rest)

    def answer(self, turn: Turn, tool: str, arguments: dict[str, Any]) -> str:
        goal = turn.state.goal
        if tool == "create_goal":
            if goal:
                raise ToolError(EXISTS)
            budget = int(arguments.get("token_budget", 0))
            _create(turn, arguments["objective"].strip(), min(budget, 10**15) if budget > 0 else None)
        elif tool == "update_goal":
            if goal is None or goal.status == "complete":
                raise ToolError(COMPLETE if goal else NOT_FOUND)
            if goal.status not in ("active", "budget_limited"):
                raise ToolError(f"Goal error: goal is {goal.status}, and only the operator can change that")
            if arguments["status"] == "complete":
                _look_again(turn, goal)
            _update(turn, goal, status=arguments["status"], note=arguments.get("note") or goal.note)
        return msgspec.json.encode({"goal": turn.state.goal}).decode()

    def before(self, turn: Turn) -> ToolChoice | None:
        goal, run = turn.state.goal, turn.run
        active = goal if goal and goal.status == "active" else None
        turn.remember("counts_for", active and str(active.started_at))
        if not run.rounds and run.started.retries:
            # A retry is the same turn: it has had its line, and keeps what it was owed and has used up.
            for key in ("due", "continuations", "over_budget"):
                turn.remember(key, turn.session.runs[run.started.retries].memory.get(key))
        elif active and not run.rounds and not run.memory.get("told"):
            turn.remember("told", True)
            turn.tell(_context_line(active))
        return "none" if run.memory.get("over_budget") and goal and goal.status == "budget_limited" else None

    def recap(self, turn: Turn) -> str | None:
        goal = turn.state.goal
        return _context_line(goal) if goal and goal.status == "active" else None

    def observe(self, turn: Turn, event: Replied | Consulted | RunEnded) -> None:
        goal = turn.state.goal
        if goal is None:
            return
        if isinstance(event, RunEnded):
            if event.stop_reason == "quota" and goal.status == "active":
                _update(turn, goal, status="usage_limited")
        elif turn.run.memory.get("counts_for") == str(goal.started_at):
            goal = _update(turn, goal, tokens_used=goal.tokens_used + event.tokens)
            if goal.status == "active" and _spent(goal):
                _update(turn, goal, status="budget_limited")
                turn.remember("over_budget", True)

    def after(self, turn: Turn, reply: AssistantMessage) -> GoOn | Stop | None:
        goal, memory = turn.state.goal, turn.run.memory
        if any(call.name not in _TOOL_NAMES for call in turn.run.round_calls()):
            turn.remember("due", True)
        if goal and goal.status == "budget_limited" and memory.get("over_budget"):
            if turn.run.tool_choice == "none":
                return Stop(
                    "goal_budget", f"The goal has used its tokens ({_tokens(goal)}). /goal resume goes on."
                )
            return GoOn(
                "The goal's token budget is spent. Call no more tools. Sum up what is done and what is left."
            )
        if (
            reply.calls
            or not goal
            or goal.status != "active"
            or not memory.get("due")
            or not self.max_continuations
        ):
            return None
        sent = memory.get("continuations", 0)
        if sent >= self.max_continuations:
            return Stop(
                "max_continuations",
                f"The goal is still active, and this run has used its continuations ({sent}).",
            )
        turn.remember("continuations", sent + 1)
        turn.remember("due", False)
        return GoOn(
            f"The goal was: {goal.objective}\n"
            "If all of it is done, call update_goal with the status complete. "
            "Otherwise do only what is still missing."
        )


def _look_again(turn: Turn, goal: Goal) -> None:
    """Refuses, once in a run, to complete a goal for which nothing has been done."""
    earlier = (run for run in turn.session.runs.values() if moment(run.stopped_at) > goal.started_at)
    worked = any(run.rounds for run in earlier if run not in turn.attempts()) or any(
        call.name not in _TOOL_NAMES and call.status == "succeeded" for call in turn.all_calls()
    )
    if not (worked or turn.run.memory.get("looked_again")):
        turn.remember("looked_again", True)
        turn.tell(goal.objective)
        raise ToolError(NO_WORK)


def _action(text: str) -> tuple[str, str]:
    word, *rest = text.split(maxsplit=1) or ["status"]
    action = _ALIASES.get(word.lower(), word.lower())
    return (action, "".join(rest)) if action in _ACTIONS else ("start", text)


def _edit(turn: Turn, goal: Goal, objective: str) -> str:
    # A run under way has had its context line, with the old words.
    if goal.status == "active" and turn.session.active is not turn.run:
        turn.tell(f"The operator reworded the goal: {objective}")
    return _summary(_update(turn, goal, objective=objective))


def _move(turn: Turn, goal: Goal, action: str, note: str) -> str | None:
    applies_to, status = _MOVES[action]
    if goal.status not in applies_to:
        return f"Nothing changed: the goal is {goal.status}."
    if action != "resume":
        turn.tell(f"The operator marked the goal {status}. Do not pursue it any further.")
        return _summary(_update(turn, goal, status=status, note=note or goal.note))
    new_window = goal.status in ("budget_limited", "usage_limited") or _spent(goal)
    _update(
        turn, goal, status=status, note=note or goal.note, tokens_used=0 if new_window else goal.tokens_used
    )
    return _set_to_work(
        turn, f"The operator resumed this goal. Go on with it now: {goal.objective}\n{note}".strip()
    )


def _set_to_work(turn: Turn, request: str) -> str | None:
    """The request replaces the goal's line, which draws a small model to the goal's tools too early."""
    turn.tell(request)
    turn.remember("told", True)
    turn.remember("due", True)
    return None


def _create(turn: Turn, objective: str, budget: int | None) -> None:
    _update(turn, Goal(objective, "active", None, 0, budget, moment(turn.change.at), ""))


def _update(turn: Turn, goal: Goal, **fields: Any) -> Goal:
    goal = replace(goal, **fields)
    footer = _FOOTERS[goal.status].format(tokens=_tokens(goal), used=short_count(goal.tokens_used))
    goal = replace(goal, footer=footer)
    turn.set_state(goal=goal)
    return goal


def _spent(goal: Goal) -> bool:
    return goal.token_budget is not None and goal.tokens_used >= goal.token_budget


def _tokens(goal: Goal) -> str:
    return short_count(goal.tokens_used) + (f"/{short_count(goal.token_budget)}" if goal.token_budget else "")


def _context_line(goal: Goal) -> str:
    objective = " ".join(goal.objective.split())[:LONGEST_LINE]
    return f"Active goal: {objective} — advance it or update its status (get_goal/update_goal)."


def _summary(goal: Goal) -> str:
    moves = [action for action, (applies_to, _) in _MOVES.items() if goal.status in applies_to]
    actions = ["edit OBJECTIVE", *moves, "clear"] if moves else ["clear"]
    lines = {
        "Status": goal.status,
        "Objective": goal.objective,
        "Tokens used": short_count(goal.tokens_used),
        "Token budget": _tokens(goal) if goal.token_budget else "none",
        "Note": goal.note,
        "Commands": ", ".join(f"/goal {action}" for action in actions),
    }
    return "\n".join(["Goal", *(f"- {label}: {value}" for label, value in lines.items() if value)])
