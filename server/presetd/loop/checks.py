"""What the loop must know to act on a reply, found out ahead: its steps can't wait or take long."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from presetd.domain.messages import AssistantMessage, ToolCall
from presetd.errors import Refusal, ToolError
from presetd.events.run import RunState
from presetd.loop.agent import Agent, Agents
from presetd.presets.preset import Preset
from presetd.tools.loaded import LoadedTool
from presetd.tools.toolbox import Toolbox
from presetd.util.validation import without_blocking


class CheckReply(Struct, frozen=True):
    """Work for the driver: call `Checks.update`."""


class Checks:
    """Those of one run's latest reply."""

    def __init__(self, agent: Agent, agents: Agents | None = None) -> None:
        """Without `agents`, the run follows no file."""
        self._agent, self._agents = agent, agents
        self._toolbox: Toolbox | None = None  # the one that the calls were checked against
        # These two are by name and arguments, since a call's id may change when it is stored.
        self._meant: dict[tuple[str, str], ToolCall] = {}
        self._arguments: dict[tuple[str, str], dict[str, Any] | ToolError] = {}
        self._newer: Agent | None = None
        self.output_faults: dict[str, str | None] = {}  # by the answer's text

    async def take(self, run: RunState, reply: AssistantMessage) -> None:
        """Check a new reply before it is stored, which spares the run a commit."""
        self._meant, self._newer = {}, None
        for call in reply.calls:
            read = partial(self._agent.toolbox.meant, call)
            self._meant[call.name, call.arguments] = await without_blocking(read, len(call.arguments))
        await self._check(run, reply, self._meant.values())

    async def update(self, run: RunState) -> None:
        if not self._knows_reply(run):
            await self._check(run, run.reply, run.meant)
        if run.phase == "calling" and self._agents and isinstance(served := self._served(run), Preset):
            newer = await self._agents.of_preset(served, run.started.plain)
            if newer is not self._agent:
                await newer.load()
            self._newer = newer

    def is_current(self, run: RunState) -> bool:
        return self._knows_reply(run) and (run.phase != "calling" or self.present(run) is not None)

    def meant(self, call: ToolCall) -> ToolCall:
        return replace(self._meant[call.name, call.arguments], id=call.id)

    def arguments(self, call: ToolCall) -> dict[str, Any]:
        """Raises ToolError for a call that can't run."""
        found = self._arguments[call.name, call.arguments]
        if isinstance(found, ToolError):
            raise ToolError(str(found))
        return found

    def resolve(self, call: ToolCall) -> tuple[LoadedTool, dict[str, Any]]:
        """Raises ToolError for a call that can't run, or that is a handler's."""
        arguments = self.arguments(call)
        if not (tool := self._agent.toolbox.get(call.name)):
            raise ToolError(f"{call.name} is a handler's tool.")
        return tool, arguments

    def present(self, run: RunState) -> Toolbox | Refusal | None:
        """The tools that the run's preset id serves now, or why it has none. None until they are loaded."""
        served = self._served(run)
        if isinstance(served, Refusal):
            return served
        for agent in (self._agent, self._newer):
            if agent and agent.preset.revision == served.revision:
                return agent.toolbox
        return None

    def _served(self, run: RunState) -> Preset | Refusal:
        own = self._agent.preset
        try:
            # A draft has no file to follow, and a plain run has no tools.
            follows = not run.started.draft and not run.started.plain
            return self._agents.served(own.id) if self._agents and follows else own
        except Refusal as refusal:
            return refusal.with_traceback(None)

    def _knows_reply(self, run: RunState) -> bool:
        if run.phase == "calling":
            known = all((call.name, call.arguments) in self._arguments for call in run.meant)
            return known and self._toolbox is self._agent.toolbox
        return bool(run.reply.calls) or not self._agent.output or run.reply.text in self.output_faults

    async def _check(self, run: RunState, reply: AssistantMessage, calls: Iterable[ToolCall]) -> None:
        self._toolbox, self._arguments = self._agent.toolbox, {}
        for call in calls:
            parse = partial(self._parse, call, run.offered_tools, self._agent.variables(run))
            self._arguments[call.name, call.arguments] = await without_blocking(parse, len(call.arguments))
        if self._agent.output and not reply.calls:
            check = partial(self._agent.output.fault, reply.text)
            self.output_faults = {reply.text: await without_blocking(check, len(reply.text))}

    def _parse(
        self, call: ToolCall, offered: tuple[str, ...], variables: dict[str, str]
    ) -> dict[str, Any] | ToolError:
        try:
            if call.name in self._agent.handler_tools:
                return self._agent.handler_tools[call.name][1].parse(call.arguments)
            tool, arguments = self._agent.toolbox.resolve(call, offered)
            tool.own_arguments.values(variables)  # nobody is asked to approve values that don't fit
        except ToolError as error:
            return ToolError(str(error))  # without its frames, which would keep the run in memory
        return arguments
