"""What Responses and Messages share: streams of JSON events that each name their `type`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container
from typing import Any, ClassVar

import msgspec
from msgspec import Struct

from presetd.contracts.provider import News
from presetd.errors import Activity, GenerationError
from presetd.providers.failures import excerpt, failure
from presetd.providers.sse import Event

UNREADABLE = (msgspec.DecodeError, RecursionError)


class Typed(Struct, gc=False):
    type: str = ""
    error: Any = None


class TypedDecoder(ABC):
    known: ClassVar[Container[str]]  # the types of event that `take` is given
    decode: Callable[[str], Any]  # gives a Typed

    def __init__(self, *, required: bool) -> None:
        self.required = required
        self.complete = False
        self.closed = False
        self.may_go_on = False
        self.said: dict[News, list[str]] = {"reasoning": [], "text": []}
        self._new: dict[News, list[str]] = {}
        self._activity: Activity | None = None

    @abstractmethod
    def take(self, kind: str, event: Any) -> None: ...

    def read(self, events: list[Event]) -> None:
        for event in events:
            if event.data.strip() == "[DONE]":
                self.closed = True
            elif not self.closed:
                self._read_one(event)

    def end(self) -> None:  # noqa: B027  only the end event completes these streams
        pass

    def news(self) -> list[tuple[News, str]]:
        news = [(kind, "".join(pieces)) for kind, pieces in self._new.items()]
        self._new.clear()
        return news

    def say(self, channel: News, text: Any) -> None:
        if text and isinstance(text, str):
            self.said[channel].append(text)
            self._new.setdefault(channel, []).append(text)

    def act(self, activity: Activity, name: str) -> None:
        if self._activity is None:
            self._activity = activity
            self._new[activity] = [name or "unnamed"]

    def refuse(self, kind: str, body: str) -> GenerationError:
        """The error for a 200 that is neither a stream nor an answer."""
        if _typed(body).error:
            return failure(body, required=self.required)
        return GenerationError("failed", f"The provider's answer is no {kind}: {excerpt(body)}")

    def _read_one(self, event: Event) -> None:
        if event.is_blank and event.name not in ("error", "message_stop"):
            return
        try:
            typed = decoded = self.decode(event.data)
        except UNREADABLE:
            typed, decoded = _typed(event.data), None
        kind = typed.type or event.name
        if kind == "error" or event.name == "error" or (typed.error and not typed.type):
            raise failure(event.data, required=self.required)
        if decoded is None and (kind in self.known or kind == "message"):
            raise unreadable(event.data)
        if kind in self.known:
            self.take(kind, decoded)
        elif kind not in ("ping", "keepalive"):
            self.act("unknown_event", kind)


def unreadable(data: str) -> GenerationError:
    # Skipping it could lose a part of the text or of a call's arguments.
    return GenerationError("cut", f"The provider sent an event that can't be read: {excerpt(data)}")


def _typed(data: str) -> Typed:
    try:
        return msgspec.json.decode(data, type=Typed)
    except UNREADABLE:
        return Typed()
