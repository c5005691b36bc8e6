"""What the loop and the checker need of an item of a preset's `handlers`."""

from collections.abc import Callable, Iterator, Mapping
from typing import ClassVar, Protocol, Self

from msgspec import Struct

from presetd.api import Context
from presetd.config.settings import Finding
from presetd.domain.messages import Request, ToolSchema
from presetd.domain.views import StopReason
from presetd.events.turn import Turn


class Consult(Struct, frozen=True):
    """Asks a model, unseen by the caller. Its asker is then called again, with `turn.run.consulted` set."""

    request: Request
    model: str | None = None  # None: the preset's


class Room(Struct, frozen=True):
    """A round's request, and the space that the model has for it."""

    request: Request
    window: int | None  # in tokens, where the model's entry gives it
    recap: Callable[[], list[str]]  # what the model must be told again if it loses its history


class HandlerEntry(Protocol):
    """A tagged `Settings` whose docstring says what it is for. Its hooks are those of `presetd.api`.

    The methods here are for what no hook can do. They do no I/O and keep nothing on `self`.
    """

    title: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]]  # other names that a preset may call it by
    decides_repetition: ClassVar[bool]  # two that do conflict
    may_repeat: ClassVar[bool]  # a preset may list it more than once
    admin_only: ClassVar[bool]  # an editor may not add, change, move or remove it
    names_its_tools: ClassVar[bool]  # `tools` has them all, so nothing must be loaded to know them
    needs_window: ClassVar[bool]  # it does only part of its work on a model without `contextWindow`
    tools: ClassVar[tuple[ToolSchema, ...]]
    commands: ClassVar[dict[str, tuple[str, ...]]]  # each with the words that may follow it

    def label(self) -> str:
        """What tells it from the preset's other handlers."""

    def findings(self, tools: list[str]) -> Iterator[Finding]:
        """Faults that the schema can't see, given the names of the preset's tools."""

    def with_tool_names(self, legal: Mapping[str, str]) -> Self:
        """Itself, with the tools that its settings name as the files do renamed as the model calls them."""

    def fit(self, turn: Turn, room: Room) -> Consult | None:
        """Called before a request is sent, and again if it overflows. It may emit `Compacted`."""

    def recap(self, ctx: Context) -> str | None:
        """Its state, for a model that has only a summary of the history."""

    def count_tokens(self, ctx: Context, tokens: int) -> None:
        """Called in the commit of each generation, be it a round's or a summary's."""

    def before_failure(self, ctx: Context, reason: StopReason) -> None:
        """Called in the commit that fails a run."""
