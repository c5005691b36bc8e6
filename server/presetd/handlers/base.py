"""What every item of a preset's `handlers` derives from."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Self

from presetd.api import Context, Handler
from presetd.config.settings import Finding, Settings
from presetd.contracts.handler import Consult, Room
from presetd.domain.messages import ToolSchema
from presetd.domain.views import StopReason
from presetd.events.turn import Turn
from presetd.handlers.bound import commands_of, tools_of

NO_ARGUMENTS = {"type": "object", "properties": {}}


class BaseHandler(Settings, Handler, frozen=True):
    """A built-in handler is its settings, written on `presetd.api`.

    It may have `before_request`, `after_round`, tools and commands. They await nothing but `ctx.ask`, so the
    loop runs them inside its own commits, at no extra cost.
    """

    title: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    decides_repetition: ClassVar[bool] = False
    may_repeat: ClassVar[bool] = False
    admin_only: ClassVar[bool] = False
    names_its_tools: ClassVar[bool] = True
    needs_window: ClassVar[bool] = False
    tools: ClassVar[tuple[ToolSchema, ...]] = ()
    commands: ClassVar[dict[str, tuple[str, ...]]] = {}

    def __init_subclass__(cls) -> None:
        cls.commands = {name: command.words for name, command in commands_of(cls).items()}
        cls.tools = tuple(
            ToolSchema(name, tool.description, tool.options.parameters or NO_ARGUMENTS)
            for name, tool in tools_of(cls).items()
        )

    def label(self) -> str:
        return self.title

    def findings(self, tools: list[str]) -> Iterator[Finding]:
        return iter(())

    def with_tool_names(self, legal: Mapping[str, str]) -> Self:
        return self

    def fit(self, turn: Turn, room: Room) -> Consult | None:
        return None

    def recap(self, ctx: Context) -> str | None:
        return None

    def count_tokens(self, ctx: Context, tokens: int) -> None:
        return None

    def before_failure(self, ctx: Context, reason: StopReason) -> None:
        return None
