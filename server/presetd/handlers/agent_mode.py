"""Agent Mode: while it is on, every reply must call a tool."""

from collections.abc import Iterator
from typing import ClassVar

from presetd.api import Amend, Context, Continue, Reply, Request, command, tool
from presetd.config.settings import Finding
from presetd.handlers.base import BaseHandler

MAX_REMINDERS = 2
REMINDER = "If all that I asked for is done, call stop_agent_mode. Otherwise do only what is still missing."


class AgentMode(BaseHandler, tag="agent_mode", frozen=True):
    """Lets the model or the user switch to a mode in which every reply must call a tool."""

    title: ClassVar[str] = "Agent Mode"
    aliases: ClassVar[tuple[str, ...]] = ("agorum.ai.agents.agent.mode", "agorum_ai_agents_agent_mode")
    decides_repetition: ClassVar[bool] = True

    def findings(self, tools: list[str]) -> Iterator[Finding]:
        if not tools:
            message = (
                "Agent Mode makes the model call tools, and this preset has none. Add some under `tools`."
            )
            yield Finding((), "no-tools", message, "warning")

    @command("agent", words=("on", "off"))
    async def agent(self, ctx: Context, text: str) -> str:
        if text.lower() in ("on", "off"):
            ctx.agent_mode = text.lower() == "on"
        elif text:
            return f"{_status(ctx)} Use /agent on or /agent off."
        return _status(ctx)

    @tool
    async def start_agent_mode(self, ctx: Context) -> str:
        """Turn Agent Mode on for a task of several steps. While it is on, every reply must call a tool."""
        ctx.agent_mode = True
        return _status(ctx)

    @tool
    async def stop_agent_mode(self, ctx: Context) -> str:
        """Turn Agent Mode off when the work is done or you need the user. Then answer in text."""
        ctx.agent_mode = False
        # Given the status alone, a small model answers with that.
        return f"{_status(ctx)} Now tell the user what you did."

    @tool
    async def get_agent_mode(self, ctx: Context) -> str:
        """Tell whether Agent Mode is on."""
        return _status(ctx)

    async def before_request(self, ctx: Context, request: Request) -> Amend | None:
        return Amend(tool_choice="required") if ctx.agent_mode else None

    async def after_round(self, ctx: Context, reply: Reply) -> Continue | None:
        if reply.calls or not ctx.agent_mode:
            ctx.run_state["reminders"] = None
            return None
        reminders = ctx.run_state.get("reminders") or 0
        if reminders < MAX_REMINDERS:
            ctx.run_state["reminders"] = reminders + 1
            return Continue(REMINDER)
        ctx.agent_mode = False
        ctx.note("Agent Mode is now off: the model answered three times in a row without calling a tool.")
        return None

    def recap(self, ctx: Context) -> str | None:
        return _status(ctx) if ctx.agent_mode else None


def _status(ctx: Context) -> str:
    return f"Agent Mode is {'on' if ctx.agent_mode else 'off'}."
