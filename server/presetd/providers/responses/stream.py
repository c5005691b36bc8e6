"""OpenAI's Responses protocol: from its events to a reply."""

from typing import Any

import msgspec
from msgspec import Struct

from presetd.domain.messages import (
    AssistantMessage,
    Finish,
    Payload,
    Reply,
    ToolCall,
)
from presetd.errors import GenerationError
from presetd.providers.failures import failure
from presetd.providers.finishes import finish_of
from presetd.providers.typed_stream import UNREADABLE, Typed, TypedDecoder, unreadable
from presetd.providers.usage import count, usage
from presetd.util.texts import as_text

Item = dict[str, Any]


class _Part(Struct, gc=False):
    text: str | None = None
    refusal: str | None = None


class _Output(Struct, gc=False):
    """What is read of a message, reasoning or function call. The item itself is kept as it came."""

    type: str
    content: list[_Part] | None = None
    summary: list[_Part] | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | dict[str, Any] | None = None

    def text(self) -> str:
        return "".join(part.text or part.refusal or "" for part in self.content or self.summary or ())

    def call(self) -> ToolCall:
        text = as_text(self.arguments)
        return ToolCall(self.call_id or "", self.name or "", text if text.strip() else "{}")


class _Response(Struct, gc=False):
    status: str | None = None
    output: list[Item] | None = None
    usage: Any = None
    error: Any = None
    incomplete_details: dict[str, Any] | None = None


class _Event(Typed, gc=False):
    delta: str | None = None
    item: Item | None = None
    output_index: int | None = None
    summary_index: int | None = None
    response: _Response | None = None


_OWN_ITEMS = ("message", "reasoning", "function_call")
_ENDS = {"response.completed", "response.incomplete", "response.failed"}
_TEXT = {"response.output_text.delta", "response.refusal.delta"}
_REASONING = {"response.reasoning_summary_text.delta", "response.reasoning_text.delta"}
_OTHERS = {
    "response.created",
    "response.queued",
    "response.in_progress",
    "response.output_item.added",
    "response.output_item.done",
    "response.content_part.added",
    "response.content_part.done",
    "response.output_text.done",
    "response.output_text.annotation.added",
    "response.refusal.done",
    "response.reasoning_text.done",
    "response.reasoning_summary_part.added",
    "response.reasoning_summary_part.done",
    "response.reasoning_summary_text.done",
    "response.function_call_arguments.delta",
    "response.function_call_arguments.done",
}


class ResponsesDecoder(TypedDecoder):
    known = _ENDS | _TEXT | _REASONING | _OTHERS
    decode = msgspec.json.Decoder(_Event).decode

    def __init__(self, origin: str, *, required: bool) -> None:
        super().__init__(required=required)
        self._origin = origin
        self._done: list[tuple[int, Item]] = []
        self._reply = Reply(AssistantMessage())

    def take(self, kind: str, event: _Event) -> None:
        if kind in _TEXT:
            self.say("text", event.delta)
        elif kind in _REASONING:
            self.say("reasoning", event.delta)
        elif kind == "response.reasoning_summary_part.added" and event.summary_index:
            self.say("reasoning", "\n\n")
        elif kind in _ENDS:
            self._end(kind.removeprefix("response."), event.response or _Response())
        elif event.item:
            if event.item.get("type") not in _OWN_ITEMS:
                self.act("hosted_tool", str(event.item.get("type")))
            if kind == "response.output_item.done":
                self._done.append((event.output_index or 0, event.item))

    def read_whole(self, body: str) -> None:
        try:
            response = msgspec.json.decode(body, type=_Response)
        except UNREADABLE:
            response = _Response()
        if response.output is None or f"response.{response.status}" not in _ENDS:
            raise self.refuse("response", body)
        self._end(str(response.status), response)

    def reply(self) -> Reply:
        return self._reply

    def _end(self, status: str, response: _Response) -> None:
        items = [item for _, item in sorted(self._done, key=lambda done: done[0])]
        if len(response.output or ()) > len(items):  # some servers leave out the items' own events
            items = response.output or []
        for item in items:
            if item.get("type") not in _OWN_ITEMS:
                self.act("hosted_tool", str(item.get("type")))
        if status == "failed" or response.status in ("failed", "cancelled"):
            error = response.error or {"message": "the response failed"}
            raise failure(msgspec.json.encode({"error": error}).decode(), required=self.required)
        message = self._message(items)
        counts = response.usage if isinstance(response.usage, dict) else {}
        details = counts.get("input_tokens_details")
        read, written, total = (count(counts, f"{name}_tokens") for name in ("input", "output", "total"))
        spent = usage(read, written, count(details, "cached_tokens"), total)
        finish: Finish = "stop"
        if "incomplete" in (status, response.status):
            reason = str((response.incomplete_details or {}).get("reason") or "incomplete")
            if (finish := finish_of(reason)) == "stop":
                why = f"The provider left the response incomplete: {reason}"
                raise GenerationError("failed", why, in_stream=True)
        self._reply = Reply(message, spent, finish, count(details, "cache_write_tokens"))
        self.complete = self.closed = True

    def _message(self, items: list[Item]) -> AssistantMessage:
        try:
            own = [msgspec.convert(item, _Output) for item in items if item.get("type") in _OWN_ITEMS]
        except msgspec.ValidationError as error:
            raise unreadable(str(error)) from None
        if not self.said["reasoning"]:
            self.say("reasoning", "".join(output.text() for output in own if output.type == "reasoning"))
        streamed = "".join(self.said["text"])
        whole = "".join(output.text() for output in own if output.type == "message")
        if whole.startswith(streamed):
            self.say("text", whole[len(streamed) :])
        calls = tuple(output.call() for output in own if output.type == "function_call")
        return AssistantMessage("".join(self.said["text"]), calls, Payload(self._origin, {"items": items}))
