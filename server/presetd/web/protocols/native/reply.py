"""A run in presetd's own protocol: as JSON once it stops, or as server-sent events."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from litestar import Response

from presetd.errors import Refusal
from presetd.sessions.feed import Feed
from presetd.web.answers import KEEP_ALIVE, NO_RETRY, encode, error_of, failure_status, json, sse
from presetd.web.context import Request
from presetd.web.protocols.adapter import RunStream


async def answer(request: Request, feed: Feed, stream: bool | None) -> Response[Any]:
    return await respond(RunStream(request, feed), stream)


async def respond(run: RunStream, stream: bool | None) -> Response[Any]:
    if stream:
        return sse(_frames(run))
    async with aclosing(run.batches()) as batches:
        async for _ in batches:
            pass
    view = run.view()
    return json(view, failure_status(view), NO_RETRY) if view.status == "failed" else json(view)


async def _frames(run: RunStream) -> AsyncGenerator[bytes]:
    try:
        async with aclosing(run.batches()) as batches:
            async for batch in batches:
                frames = [
                    f"id: {id}\nevent: {event.__struct_config__.tag}\ndata: ".encode()
                    + encode(event)
                    + b"\n\n"
                    for id, event in batch
                ]
                yield b"".join(frames) or KEEP_ALIVE
    except Refusal as refusal:
        body = {"type": "error", "error": error_of(refusal)}
        yield b"event: error\ndata: " + encode(body) + b"\n\n"
