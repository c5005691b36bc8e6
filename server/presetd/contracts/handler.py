"""What the loop and the checker need of a handler."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Protocol, Self

from msgspec import Struct

from presetd.config.settings import Finding
from presetd.domain.messages import AssistantMessage, Request, ToolChoice, ToolSchema
from presetd.domain.views import StopReason
from presetd.events import Consulted, Replied, RunEnded
from presetd.events.turn import Turn


class GoOn(Struct, frozen=True):
    hidden_message: str


class Stop(Struct, frozen=True):
    """Ends the run `incomplete`."""

    reason: StopReason
    note: str


class Consult(Struct, frozen=True):
    """Asks a model, unseen by the caller. The hook is then called again, with `turn.run.consulted` set."""

    request: Request
    model: str | None = None  # None: the preset's


class Room(Struct, frozen=True):
    """A round's request, and the space that the model has for it."""

    request: Request
    window: int | None  # in tokens, where the model's entry gives it
    recap: Callable[[], list[str]]  # what the model must be told again if it loses its history


class Handler(Protocol):
    """A handler is its settings: a tagged `Settings` whose docstring says what it is for.

    Its hooks do no I/O and keep nothing on `self`. They read and write the session's log through `turn`,
    which is why a run can go on in another process.
    """

    title: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]]  # other names that a preset may call it by
    decides_repetition: ClassVar[bool]  # two that do conflict
    holds_text: ClassVar[bool]  # a reply of text alone is shown only if the run ends on it
    needs_window: ClassVar[bool]  # it does only part of its work on a model without `contextWindow`
    tools: ClassVar[tuple[ToolSchema, ...]]
    commands: ClassVar[dict[str, tuple[str, ...]]]  # each with the words that may follow it

    def findings(self, tools: list[str]) -> Iterator[Finding]:
        """Faults that the schema can't see, given the names of the preset's tools."""

    def with_tool_names(self, legal: Mapping[str, str]) -> Self:
        """Itself, with the tools that its settings name as the files do renamed as the model calls them."""

    def command(self, turn: Turn, text: str) -> str | None:
        """The answer to its command, given the text after it, or None to set the model to work."""

    def answer(self, turn: Turn, tool: str, arguments: dict[str, Any]) -> str:
        """The result of one of its tools. Raises ToolError."""

    def before(self, turn: Turn) -> ToolChoice | Consult | None: ...

    def fit(self, turn: Turn, room: Room) -> Consult | None:
        """Called before a request is sent, and again if it overflows. It may emit `Compacted`."""

    def recap(self, turn: Turn) -> str | None:
        """Its state, for a model that has only a summary of the history."""

    def observe(self, turn: Turn, event: Replied | Consulted | RunEnded) -> None:
        """Called after each generation, before its calls run, and just before a run fails."""

    def after(self, turn: Turn, reply: AssistantMessage) -> GoOn | Stop | Consult | None: ...
