"""A run as a chat completion, whole or in chunks. Both hold the same text."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Literal

from litestar import Response
from msgspec import Struct

from presetd.domain import views as v
from presetd.errors import Refusal, StoreError
from presetd.loop.decisions import waiting_for
from presetd.sessions.feed import Feed
from presetd.web.answers import KEEP_ALIVE, NO_RETRY, encode, error_of, failure_status, json, sse, unrecorded

FinishReason = Literal["stop", "length", "content_filter"]


class Outcome(Struct):
    run: str
    status: v.Status
    stop_reason: v.StopReason | None


class TokenDetails(Struct):
    cached_tokens: int


class CompletionUsage(Struct):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: TokenDetails


class CompletionMessage(Struct):
    role: Literal["assistant"]
    content: str
    refusal: None = None


class Choice(Struct):
    index: int
    message: CompletionMessage
    finish_reason: FinishReason
    logprobs: None = None


class Completion(Struct):
    id: str
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[Choice]
    usage: CompletionUsage
    presetd: Outcome


class Delta(Struct, omit_defaults=True):
    role: Literal["assistant"] | None = None
    content: str | None = None
    reasoning_content: str | None = None


class ChunkChoice(Struct):
    index: int
    delta: Delta
    finish_reason: FinishReason | None


class Chunk(Struct, omit_defaults=True):
    id: str
    object: Literal["chat.completion.chunk"]
    created: int
    model: str
    choices: list[ChunkChoice]
    usage: CompletionUsage | None = None
    presetd: Outcome | None = None


async def whole(feed: Feed) -> Response[Any]:
    try:
        content = "".join([delta.content or "" async for deltas in _deltas(feed) for delta in deltas])
    except Refusal as refusal:
        return json(_error(feed, refusal), refusal.status, NO_RETRY)
    choice = Choice(0, CompletionMessage("assistant", content), _finish_reason(feed))
    run_id, created, model = _head(feed)
    return json(Completion(run_id, "chat.completion", created, model, [choice], _usage(feed), _outcome(feed)))


async def streamed(feed: Feed, include_usage: bool) -> Response[Any]:
    """The headers wait for the first text or keep-alive, so that an early failure is an HTTP error."""
    deltas = _deltas(feed)
    try:
        first: list[Delta] = await anext(deltas, [])
    except Refusal as refusal:
        return json(_error(feed, refusal), refusal.status, NO_RETRY)
    run_id, created, model = _head(feed)

    def frame(choices: list[ChunkChoice], **more: Any) -> bytes:
        return b"data: %b\n\n" % encode(
            Chunk(run_id, "chat.completion.chunk", created, model, choices, **more)
        )

    def frames(batch: list[Delta]) -> bytes:
        return b"".join([frame([ChunkChoice(0, delta, None)]) for delta in batch]) or KEEP_ALIVE

    async def chunks() -> AsyncGenerator[bytes]:
        async with aclosing(deltas):
            yield frames([Delta("assistant", ""), *first])
            try:
                async for batch in deltas:
                    yield frames(batch)
            except Refusal as refusal:
                yield b"data: %b\n\n" % encode(_error(feed, refusal))
                return
        last = frame([ChunkChoice(0, Delta(), _finish_reason(feed))], presetd=_outcome(feed))
        yield last + (frame([], usage=_usage(feed)) if include_usage else b"") + b"data: [DONE]\n\n"

    return sse(chunks())


async def _deltas(feed: Feed) -> AsyncGenerator[list[Delta]]:
    """All visible text, then the notes. An empty list is a keep-alive. A bad end raises Refusal."""
    notes: list[str] = []
    begun, structured = False, feed.run.started.structured
    try:
        async with aclosing(feed.batches()) as batches:
            async for batch in batches:
                deltas = []
                for _, event in batch:
                    if isinstance(event, v.TextDelta) and not structured:
                        deltas.append(Delta(content="\n\n" * (begun and event.new_answer) + event.text))
                        begun = True
                    elif isinstance(event, v.ReasoningDelta):
                        deltas.append(Delta(reasoning_content=event.text))
                    elif isinstance(event, v.NoteEvent):
                        notes.append(event.text)
                if deltas or not batch:
                    yield deltas
    except StoreError as error:
        raise unrecorded(feed, error) from None
    run = feed.run
    if refusal := _refusal(feed.view()):
        raise refusal
    if structured:
        # Text that came with tool calls would spoil the JSON, so only the last answer is given.
        view = feed.view()
        if view.text:
            begun = True
            yield [Delta(content=view.text)]
        if view.stop_reason == "answered" or view.output is not None:
            return
    if run.status == "waiting":
        notes.append(waiting_for(run.id, run.awaited_calls()))
    if notes:
        yield [Delta(content="\n\n" * begun + "\n\n".join(notes))]


def _refusal(run: v.Run) -> Refusal | None:
    if run.error:
        return Refusal(failure_status(run), run.error.code, run.error.message)
    if run.status == "cancelled":
        return Refusal(409, "cancelled", "The run was cancelled.")
    if run.status == "running":
        return Refusal(503, "stopping", f"This server is stopping. The run {run.id} goes on when one starts.")
    return None


def _error(feed: Feed, refusal: Refusal) -> dict[str, object]:
    return {"error": error_of(refusal), "presetd": _outcome(feed)}


def _head(feed: Feed) -> tuple[str, int, str]:
    return f"chatcmpl-{feed.run.id}", int(feed.run.created_at), feed.log.row.preset


def _outcome(feed: Feed) -> Outcome:
    return Outcome(feed.run.id, feed.run.status, feed.run.stop_reason)


def _finish_reason(feed: Feed) -> FinishReason:
    if feed.run.status != "incomplete":
        return "stop"
    return "content_filter" if feed.run.stop_reason == "content_filter" else "length"


def _usage(feed: Feed) -> CompletionUsage:
    usage = feed.run.usage
    total = usage.input_tokens + usage.output_tokens
    return CompletionUsage(usage.input_tokens, usage.output_tokens, total, TokenDetails(usage.cached_tokens))
