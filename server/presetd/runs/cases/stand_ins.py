"""What takes the place of the model and of the tools while a case runs. The loop is the server's own."""

from collections.abc import Sequence
from typing import Any

import msgspec
from aiohttp import ClientSession
from msgspec.structs import replace

from presetd.contracts.provider import Show
from presetd.contracts.tool import CallContext, ToolResult
from presetd.errors import GenerationError
from presetd.events import RunStarted
from presetd.events.turn import Turn
from presetd.messages import AssistantMessage, Reply, Request, ToolCall
from presetd.presets.cases import Case, ScriptedReply
from presetd.presets.preset import Preset
from presetd.presets.spec import PresetSpec
from presetd.runs.agent import Agent, Agents
from presetd.texts import as_text
from presetd.tools.entry import Site
from presetd.tools.loaded import LoadedTool
from presetd.tools.registry import REGISTRY

DEFAULT_RESULT = "Done."


class Script:
    """A provider that plays a case's replies."""

    def __init__(self, replies: Sequence[ScriptedReply]) -> None:
        self.replies = replies
        self.asked = 0

    def loading(self) -> None:
        return None

    def body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = msgspec.to_builtins(request)
        return body

    async def generate(self, request: Request, show: Show) -> Reply:
        self.asked += 1
        if self.asked > len(self.replies):
            raise GenerationError("failed", "The case has no reply left.")
        reply = self.replies[self.asked - 1]
        if reply.text:
            await show("text", reply.text)
        calls = (
            ToolCall(f"call_{self.asked}_{number}", each.call, as_text(each.arguments))
            for number, each in enumerate(reply.all_calls(), 1)
        )
        return Reply(AssistantMessage(reply.text, tuple(calls)))


class CaseAgent(Agent):
    """Serves one case after another, so that the tools are loaded once."""

    def __init__(self, preset: Preset, site: Site, http: ClientSession) -> None:
        super().__init__(preset, site, http, serving=False)
        self.script: Script | None = None
        self.stood_in: set[str] = set()  # the operation ids of the calls that did not really run
        self._results: dict[str, Any] = {}
        self._models, self._needed_by_models = self.providers, self.needed_by_models
        self.needed_by_tools = []  # most calls are stood in for, so a case runs without their keys

    def take(self, case: Case) -> None:
        self._results, self.stood_in = case.results, set()
        self.script = script = None if case.replies is None else Script(case.replies)
        self.providers = {name: script or model for name, model in self._models.items()}
        self.needed_by_models = [] if script else self._needed_by_models

    async def call(self, tool: LoadedTool, arguments: dict[str, Any], context: CallContext) -> ToolResult:
        given = [self._results[name] for name in (tool.name, tool.tool.name) if name in self._results]
        # An `idempotent` call changes the world too. The registry changes only the session.
        if not given and (tool.effect == "read" or tool.name == REGISTRY):
            return await super().call(tool, arguments, context)

        async def answer(arguments: dict[str, Any], context: CallContext) -> ToolResult:
            return ToolResult(as_text(given[0]) if given else DEFAULT_RESULT)

        self.stood_in.add(context.operation_id)
        return await super().call(replace(tool, tool=replace(tool.tool, run=answer)), arguments, context)


class Judge(Agent):
    """Puts one question to a preset's model, as a run, which gives it retries, fallbacks and a deadline."""

    def __init__(self, preset: Preset, site: Site, http: ClientSession, question: Request) -> None:
        spec = PresetSpec(limits=preset.spec.limits)
        super().__init__(replace(preset, spec=spec, tools=(), handlers=(), variables={}), site, http)
        self._question = question

    def request(self, turn: Turn) -> Request:
        return self._question


class OneAgent(Agents):
    """Every run gets this agent, so none can be rebuilt from its revision with the real tools."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    async def of_preset(self, preset: Preset, plain: bool = False) -> Agent:
        return self._agent

    async def of_run(self, preset_id: str, started: RunStarted) -> Agent:
        return self._agent
