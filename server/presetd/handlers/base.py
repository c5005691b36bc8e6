"""The Handler Protocol with every hook doing nothing, so that a handler writes only its own."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

from presetd.config.settings import Finding, Settings
from presetd.contracts.handler import Consult, GoOn, Room, Stop
from presetd.domain.messages import AssistantMessage, ToolChoice, ToolSchema
from presetd.events import Consulted, Replied, RunEnded
from presetd.events.turn import Turn

NO_ARGUMENTS = {"type": "object", "properties": {}}


class BaseHandler(Settings, frozen=True):
    aliases: ClassVar[tuple[str, ...]] = ()
    decides_repetition: ClassVar[bool] = False
    holds_text: ClassVar[bool] = False
    needs_window: ClassVar[bool] = False
    tools: ClassVar[tuple[ToolSchema, ...]] = ()
    commands: ClassVar[dict[str, tuple[str, ...]]] = {}

    def findings(self, tools: list[str]) -> Iterator[Finding]:
        return iter(())

    def with_tool_names(self, legal: Mapping[str, str]) -> Self:
        return self

    def command(self, turn: Turn, text: str) -> str | None:
        raise NotImplementedError("a handler with commands answers them")

    def answer(self, turn: Turn, tool: str, arguments: dict[str, Any]) -> str:
        raise NotImplementedError("a handler with tools answers them")

    def before(self, turn: Turn) -> ToolChoice | Consult | None:
        return None

    def fit(self, turn: Turn, room: Room) -> Consult | None:
        return None

    def recap(self, turn: Turn) -> str | None:
        return None

    def observe(self, turn: Turn, event: Replied | Consulted | RunEnded) -> None:
        return None

    def after(self, turn: Turn, reply: AssistantMessage) -> GoOn | Stop | Consult | None:
        return None
