"""Agent Mode: while it is on, every reply must call a tool."""

from collections.abc import Iterator
from typing import Any, ClassVar

from presetd.config.settings import Finding
from presetd.contracts.handler import GoOn
from presetd.domain.messages import AssistantMessage, ToolChoice, ToolSchema
from presetd.events.turn import Turn
from presetd.handlers.base import NO_ARGUMENTS, BaseHandler

MAX_REMINDERS = 2
REMINDER = "If all that I asked for is done, call stop_agent_mode. Otherwise do only what is still missing."


class AgentMode(BaseHandler, tag="agent_mode", frozen=True):
    """Lets the model or the user switch to a mode in which every reply must call a tool."""

    title: ClassVar[str] = "Agent Mode"
    aliases: ClassVar[tuple[str, ...]] = ("agorum.ai.agents.agent.mode", "agorum_ai_agents_agent_mode")
    decides_repetition: ClassVar[bool] = True
    commands: ClassVar[dict[str, tuple[str, ...]]] = {"agent": ("on", "off")}
    tools: ClassVar[tuple[ToolSchema, ...]] = (
        ToolSchema(
            "start_agent_mode",
            "Turn Agent Mode on for a task of several steps. While it is on, every reply must call a tool.",
            NO_ARGUMENTS,
        ),
        ToolSchema(
            "stop_agent_mode",
            "Turn Agent Mode off when the work is done or you need the user. Then answer in text.",
            NO_ARGUMENTS,
        ),
        ToolSchema("get_agent_mode", "Tell whether Agent Mode is on.", NO_ARGUMENTS),
    )

    def findings(self, tools: list[str]) -> Iterator[Finding]:
        if not tools:
            message = (
                "Agent Mode makes the model call tools, and this preset has none. Add some under `tools`."
            )
            yield Finding((), "no-tools", message, "warning")

    def command(self, turn: Turn, text: str) -> str:
        if text.lower() in ("on", "off"):
            turn.set_state(agent_mode=text.lower() == "on")
        elif text:
            return f"{_status(turn)} Use /agent on or /agent off."
        return _status(turn)

    def answer(self, turn: Turn, tool: str, arguments: dict[str, Any]) -> str:
        if tool != "get_agent_mode":
            turn.set_state(agent_mode=tool == "start_agent_mode")
        if tool == "stop_agent_mode":  # given the status alone, a small model answers with that
            return f"{_status(turn)} Now tell the user what you did."
        return _status(turn)

    def before(self, turn: Turn) -> ToolChoice | None:
        return "required" if turn.state.agent_mode else None

    def recap(self, turn: Turn) -> str | None:
        return _status(turn) if turn.state.agent_mode else None

    def after(self, turn: Turn, reply: AssistantMessage) -> GoOn | None:
        if reply.calls or not turn.state.agent_mode:
            turn.remember("reminders", None)
            return None
        reminders = turn.run.memory.get("reminders") or 0
        if reminders < MAX_REMINDERS:
            turn.remember("reminders", reminders + 1)
            return GoOn(REMINDER)
        turn.set_state(agent_mode=False)
        turn.note("Agent Mode is now off: the model answered three times in a row without calling a tool.")
        return None


def _status(turn: Turn) -> str:
    return f"Agent Mode is {'on' if turn.state.agent_mode else 'off'}."
