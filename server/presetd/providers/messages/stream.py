"""Anthropic's Messages protocol: from its events to a reply."""

from typing import Any

import msgspec
from msgspec import Struct

from presetd.domain.messages import (
    AssistantMessage,
    Finish,
    Payload,
    Reply,
    ToolCall,
    Usage,
)
from presetd.errors import GenerationError
from presetd.providers import history
from presetd.providers.endpoint import given
from presetd.providers.finishes import finish_of, refuse_lost_call
from presetd.providers.typed_stream import UNREADABLE, Typed, TypedDecoder, unreadable
from presetd.providers.usage import count, usage

Block = dict[str, Any]


class _Message(Struct, gc=False):
    content: list[Block] | None = None
    stop_reason: str | None = None
    usage: Any = None


class _Delta(Struct, gc=False):
    type: str = ""
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None
    signature: str | None = None
    citation: Any = None
    stop_reason: str | None = None


class _Event(Typed, gc=False):
    index: int = 0
    message: _Message | None = None
    content_block: Block | None = None
    delta: _Delta | None = None
    usage: Any = None


class _Open(Struct):
    """A block, and the pieces of its text, thinking or input."""

    block: Block
    pieces: list[str] = []


class MessagesDecoder(TypedDecoder):
    """Reads one turn, which takes a further stream after each `pause_turn`."""

    known = frozenset(
        f"{part}_{stage}" for part in ("message", "content_block") for stage in ("start", "delta", "stop")
    )
    decode = msgspec.json.Decoder(_Event).decode

    def __init__(self, *, required: bool) -> None:
        super().__init__(required=required)
        self.blocks: list[Block] = []
        self._calls: list[ToolCall] = []
        self._usage = Usage()
        self._stored = 0
        self._ending: Finish = "stop"
        self.resume()

    def resume(self) -> None:
        self.complete = self.closed = False
        self._reason = ""
        self._counts: dict[str, Any] = {}
        self._open: list[_Open] = []
        self._by_index: dict[int, _Open] = {}

    @property
    def paused(self) -> bool:
        return self._reason == "pause_turn" and not self._calls

    def take(self, kind: str, event: _Event) -> None:
        if kind == "content_block_delta" and event.delta:
            self._extend(event.index, event.delta)
        elif kind == "content_block_start" and event.content_block:
            self._start(event.index, event.content_block)
        elif kind == "message_start" and event.message:
            self._take_message(event.message)
        elif kind == "message_delta":
            self._take_message(_Message(None, event.delta.stop_reason if event.delta else None, event.usage))
        elif kind == "message_stop":
            self._stop()

    def read_whole(self, body: str) -> None:
        try:
            message = msgspec.json.decode(body, type=_Message)
        except UNREADABLE:
            message = _Message()
        if message.content is None or not message.stop_reason:
            raise self.refuse("message", body)
        self._take_message(message)
        self._stop()

    def reply(self, origin: str, prefix: str) -> Reply:
        refuse_lost_call(self._reason, self._calls)
        payload = Payload(origin, {"prefix": prefix, "blocks": self.blocks})
        message = AssistantMessage("".join(self.said["text"]), tuple(self._calls), payload)
        spent = usage(self._usage.input_tokens, self._usage.output_tokens, self._usage.cached_tokens)
        return Reply(message, spent, self._ending, self._stored)

    def _take_message(self, message: _Message) -> None:
        for index, block in enumerate(message.content or ()):
            self._start(index, block)
        if isinstance(message.usage, dict):  # the counts are totals so far
            self._counts |= given(**message.usage)
        self._reason = message.stop_reason or self._reason
        if self._reason == "pause_turn":
            self.act("hosted_tool", self._reason)
        elif self._reason == "schema_enforcement_failed":
            why = "The provider could not hold the answer to its schema (schema_enforcement_failed)."
            raise GenerationError("failed", why, in_stream=True)
        elif self._reason:
            self._ending = finish_of(self._reason)
            if self._ending != "stop":  # it keeps its meaning, whatever becomes of the stream
                self._stop()

    def _start(self, index: int, block: Block) -> None:
        kind = block["type"] = str(block.get("type"))
        self._by_index[index] = opened = _Open(block)
        self._open.append(opened)
        if kind in ("text", "thinking"):
            opened.pieces.append(str(block.get(kind) or ""))
            self.say("text" if kind == "text" else "reasoning", opened.pieces[0])
        elif kind.endswith(("_tool_use", "_tool_result")):
            self.act("hosted_tool", kind)
        elif kind not in ("tool_use", "redacted_thinking"):
            self.act("unknown_event", kind)

    def _extend(self, index: int, delta: _Delta) -> None:
        if (opened := self._by_index.get(index)) is None:
            raise unreadable(f"a {delta.type} for the block {index}, which never started")
        match delta.type:
            case "text_delta":
                opened.pieces.append(delta.text or "")
                self.say("text", delta.text)
            case "thinking_delta":
                opened.pieces.append(delta.thinking or "")
                self.say("reasoning", delta.thinking)
            case "input_json_delta":
                opened.pieces.append(delta.partial_json or "")
            case "signature_delta":
                opened.block["signature"] = delta.signature
            case "citations_delta":
                opened.block["citations"] = [*(opened.block.get("citations") or ()), delta.citation]
            case _:
                self.act("unknown_event", delta.type)

    def _stop(self) -> None:
        self.closed = True
        if self.complete or not self._reason:
            return
        self.complete = True
        for opened in self._open:
            self._finish(opened.block, "".join(opened.pieces))
        cached, written = count(self._counts, "cache_read_input_tokens"), count(self._counts, "output_tokens")
        stored = count(self._counts, "cache_creation_input_tokens")
        self._usage += Usage(count(self._counts, "input_tokens") + stored + cached, written, cached)
        self._stored += stored

    def _finish(self, block: Block, text: str) -> None:
        self.blocks.append(block)
        if block["type"] in ("text", "thinking"):
            block[block["type"]] = text
        elif block["type"].endswith("tool_use"):
            arguments = text if text.strip() else msgspec.json.encode(block.get("input") or {}).decode()
            call = ToolCall(str(block.get("id") or ""), str(block.get("name") or ""), arguments)
            if block["type"] == "tool_use":
                self._calls.append(call)
            else:
                block["input"] = history.call_input(call)
