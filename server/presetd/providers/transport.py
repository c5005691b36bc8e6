"""One streamed POST to a provider, for every protocol that speaks HTTP."""

import asyncio
import math
import os
import re
from typing import Any, Protocol

import aiohttp

from presetd.contracts.provider import News, Show
from presetd.errors import GenerationError
from presetd.providers.endpoint import Endpoint
from presetd.providers.failures import failure
from presetd.providers.json_body import encoded
from presetd.providers.sse import LARGEST_EVENT, Event, EventReader, EventTooLarge

SILENCE_SECONDS = float(os.environ.get("PRESETD_SILENCE_SECONDS") or 300)
# How long to wait for the usage after the end event, and for an error's text after its status.
TAIL_SECONDS = 2.0
LONG_TAILS = 5  # after an end event that may have come too early
# How long to wait for the body's end after the last event. Only a finished body frees its connection.
CLOSE_SECONDS = 0.1
# Each read costs a pass through the whole server, so fast text is read once for each frame of a screen.
GATHER_SECONDS = 1 / 60
LARGEST_ERROR = 64 * 1024

# aiohttp's own timeouts would cap a whole generation, or make a timer for each read.
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=30)
_DOCUMENT = re.compile(r"[{\[<]")
_STREAM = re.compile(r"$|(data|event|id|retry)?:")


class Decoder(Protocol):
    """Reads one protocol's events. It raises GenerationError for an unsuccessful end."""

    required: bool  # the request demands a tool call
    complete: bool  # the end event came
    closed: bool  # no event follows
    may_go_on: bool  # the end event came with output or before any, so it may be on every chunk

    def read(self, events: list[Event]) -> None: ...

    def read_whole(self, body: str) -> None:
        """Take a 200 that is not a stream."""

    def end(self) -> None:
        """The body has ended without a break."""

    def news(self) -> list[tuple[News, str]]:
        """The reasoning, text and activity that came since this was last asked."""


async def post(
    http: aiohttp.ClientSession, endpoint: Endpoint, body: dict[str, Any], decoder: Decoder, show: Show
) -> None:
    """Returns once the decoder has a complete generation."""
    async with await _send(http, endpoint, body) as response:
        with _Body(response.content) as content:
            if response.status != 200:
                raise await _refusal(response, content, decoder.required)
            try:
                await _read(content, response.content_type, decoder, show)
            except EventTooLarge:
                if not decoder.complete:
                    limit = f"{LARGEST_EVENT >> 20} MB"
                    raise GenerationError("failed", f"The provider sent an event of over {limit}.") from None
    if not decoder.complete:
        how = content.fault or "ended"
        raise GenerationError("cut", f"The provider's stream {how} before the generation was complete.")


async def _send(
    http: aiohttp.ClientSession, endpoint: Endpoint, body: dict[str, Any]
) -> aiohttp.ClientResponse:
    try:
        data, length = await encoded(body)
        async with asyncio.timeout(SILENCE_SECONDS):
            return await http.post(
                endpoint.url,
                data=data,
                headers={**endpoint.headers, "Content-Length": str(length)},
                allow_redirects=False,
                timeout=_TIMEOUT,
            )
    except aiohttp.ClientError as error:
        # The text of a ClientResponseError holds the whole URL.
        why = error.message if isinstance(error, aiohttp.ClientResponseError) else error
        raise GenerationError("transient", f"No answer from {endpoint.address}: {why}") from error
    except TimeoutError:
        raise GenerationError("cut", f"{endpoint.address} was silent for {SILENCE_SECONDS:g} s.") from None
    except ValueError as error:
        raise GenerationError("failed", f"The request to the model can't be sent: {error}") from error


async def _refusal(response: aiohttp.ClientResponse, content: "_Body", required: bool) -> GenerationError:
    if location := response.headers.get("Location"):
        text = f"a redirect to {location}, which is not followed. Correct the model's baseUrl."
    else:
        content.end_within(TAIL_SECONDS)
        body = bytearray()
        while len(body) < LARGEST_ERROR and (data := await content.read()):
            body += data
        text = body.decode("utf-8-sig", "replace")
    return failure(text, required=required, status=response.status, headers=response.headers)


async def _read(content: "_Body", content_type: str, decoder: Decoder, show: Show) -> None:
    reader = EventReader(error_lines=True)
    eventless: bytearray | None = bytearray()  # the body so far, while it may still prove to be no stream
    try:
        while data := await content.read():
            if events := reader.feed(data):
                eventless = None
                decoder.read(events)
                if decoder.closed:
                    content.end_within(CLOSE_SECONDS)
                elif decoder.complete:
                    content.end_within(TAIL_SECONDS * (LONG_TAILS if decoder.may_go_on else 1))
                else:
                    content.go_on()
                if "text" in await _show_news(decoder, show) and not decoder.complete:
                    await content.gather()
            elif eventless is not None:
                eventless += data
                if len(eventless) > LARGEST_EVENT:
                    raise EventTooLarge
        if not content.fault:
            decoder.end()
        if eventless and not content.fault:
            body = eventless.decode("utf-8-sig", "replace").strip()
            if _DOCUMENT.match(body) or not (content_type == "text/event-stream" or _STREAM.match(body)):
                decoder.read_whole(body)
    except GenerationError:
        # What came before an error is shown, so that the borders of the reads decide nothing.
        await _show_news(decoder, show)
        raise
    await _show_news(decoder, show)


async def _show_news(decoder: Decoder, show: Show) -> list[News]:
    channels = []
    for channel, text in decoder.news():
        await show(channel, text)
        channels.append(channel)
    return channels


class _Body:
    """A response's body, which ends early when it breaks or falls silent. One timer serves all reads."""

    def __init__(self, content: aiohttp.StreamReader) -> None:
        self.fault = ""  # how it ended early
        self._content = content
        self._loop = asyncio.get_running_loop()
        self._waiting_since: float | None = None
        self._waited = 0.0  # for the last read
        self._deadline = math.inf

    def __enter__(self) -> "_Body":
        self._timer = self._loop.call_later(SILENCE_SECONDS, self._check_silence)
        return self

    def __exit__(self, *exception: object) -> None:
        self._timer.cancel()

    async def read(self) -> bytes:
        if self.fault:
            return b""
        self._waiting_since = began = self._loop.time()
        try:
            start = await self._content.read(1)
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            silent = isinstance(error, TimeoutError)
            start, self.fault = b"", f"was silent for {SILENCE_SECONDS:g} s" if silent else "broke off"
        self._waiting_since, self._waited = None, self._loop.time() - began
        return start + _arrived(self._content) if start or self.fault else b""

    async def gather(self) -> None:
        """Let more arrive before the next read, unless the stream keeps its reader waiting anyway."""
        if self._waited < GATHER_SECONDS / 2 and not self._content.is_eof():
            await asyncio.sleep(GATHER_SECONDS)

    def end_within(self, seconds: float) -> None:
        """Stop reading by then, even if more keeps coming."""
        deadline = self._loop.time() + seconds
        if deadline < self._deadline and not self._content.is_eof():
            self._deadline = deadline
            self._timer.cancel()
            self._timer = self._loop.call_later(seconds, self._stop)

    def go_on(self) -> None:
        """Undo `end_within`."""
        if self._deadline < math.inf:
            self._deadline = math.inf
            self._timer.cancel()
            self._check_silence()

    def _check_silence(self) -> None:
        silent = 0 if self._waiting_since is None else self._loop.time() - self._waiting_since
        if silent >= SILENCE_SECONDS:
            self._stop()
        else:
            self._timer = self._loop.call_later(SILENCE_SECONDS - silent, self._check_silence)

    def _stop(self) -> None:
        if not self._content.is_eof():
            self._content.set_exception(TimeoutError())


def _arrived(content: aiohttp.StreamReader) -> bytes:
    """aiohttp's public reads withhold what came before a break, which may be the end event.

    They also run its parser once more for each HTTP chunk, and a provider sends one for each token.
    """
    if len(chunks := content._buffer) > 1:
        joined = b"".join(chunks)
        chunks.clear()
        chunks.append(joined)
    return content._read_nowait(-1)
