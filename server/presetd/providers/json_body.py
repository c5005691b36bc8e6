"""A request's JSON. A history with many photos takes too long to encode or send in one go."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, TypeVar

import msgspec

from presetd.domain.messages import Request, UserMessage

T = TypeVar("T")

PART_BYTES = 1 << 20

_encode = msgspec.json.Encoder().encode


async def built(build: Callable[[Request], T], request: Request) -> T:
    """In a thread if there are files, since each is copied."""
    if any(isinstance(message, UserMessage) and message.attachments for message in request.messages):
        return await asyncio.to_thread(build, request)
    return build(request)


async def encoded(body: dict[str, Any]) -> tuple[bytes | AsyncIterator[bytes], int]:
    """What to send, and its length. Other work gets a turn after each part."""
    parts = [bytearray()]
    for piece in _pieces(body):
        parts[-1] += piece
        if len(parts[-1]) >= PART_BYTES:
            parts.append(bytearray())
            await asyncio.sleep(0)
    return bytes(parts[0]) if len(parts) == 1 else _in_turn(parts), sum(map(len, parts))


def _pieces(body: dict[str, Any]) -> Iterator[bytes]:
    yield b"{"
    for place, (name, value) in enumerate(body.items()):
        yield (b"," if place else b"") + _encode(name) + b":"
        if value and isinstance(value, list) and name != "tools":  # they are many, and hold no files
            for index, item in enumerate(value):
                yield b"," if index else b"["
                yield _encode(item)
            yield b"]"
        else:
            yield _encode(value)
    yield b"}"


async def _in_turn(parts: list[bytearray]) -> AsyncIterator[bytes]:
    while parts:
        yield bytes(parts.pop(0))
        await asyncio.sleep(0)
