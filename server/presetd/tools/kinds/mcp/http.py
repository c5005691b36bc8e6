"""A server on streamable HTTP. The SDK hides a response's status, which tells whether a call may have run."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client

from presetd.config.substitution import expand
from presetd.errors import ToolError
from presetd.tools.failures import UnclearAnswer, of_status
from presetd.tools.kinds.http import url
from presetd.tools.kinds.mcp.address import Address, Stale
from presetd.tools.kinds.mcp.stdio import TOO_LARGE
from presetd.tools.results import MAX_BYTES

_NOT_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.LocalProtocolError)


class Exchange:
    """What HTTP made of the latest request of one task. On stdio it stays empty."""

    status = 0
    in_session = False
    too_large = False

    def verdict(self, error: Exception) -> Exception | None:
        report = f"The server answered HTTP {self.status}: {error}"
        if self.too_large and self.status < 300:  # an error comes inside a 200 too
            return UnclearAnswer(TOO_LARGE)
        # The protocol asks for 404 when a session is gone, and many servers send 400.
        if self.status in (400, 404) and self.in_session:
            return Stale(report)
        if self.status == 401:
            return ToolError(f"{report.removesuffix('.')}. Check the key in the entry's `headers`.")
        if self.status >= 300:
            return of_status(self.status, report)
        if not self.status and isinstance(error.__cause__, _NOT_SENT):
            # Only the class is named: the text may hold the URL or a header.
            return ToolError(f"No connection to the server ({type(error.__cause__).__name__}).")
        return None


_current: ContextVar[Exchange | None] = ContextVar("exchange", default=None)


@contextmanager
def watched() -> Iterator[Exchange]:
    """The SDK sends each request in the context of the task that made it."""
    token = _current.set(exchange := Exchange())
    try:
        yield exchange
    finally:
        _current.reset(token)


async def new_client(address: Address) -> httpx2.AsyncClient:
    headers = httpx2.Headers({name: expand(value).strip() for name, value in address.headers}, "utf-8")
    headers["Accept-Encoding"] = "identity"  # so that the limit counts real bytes
    return await asyncio.to_thread(  # it reads the system's certificates
        httpx2.AsyncClient,
        headers=headers,
        timeout=httpx2.Timeout(None, connect=10),  # the call's own timeout bounds the rest
        # A kept socket that the other side has closed looks just like a request that was lost after sending.
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
        event_hooks={"response": [_observe]},
    )


@asynccontextmanager
async def streams(address: Address) -> AsyncIterator[Any]:
    target, _ = url.fill(address.url, {}, {})
    async with (
        await new_client(address) as client,
        streamable_http_client(
            target, http_client=client, max_sse_event_size=2 * MAX_BYTES, keep_open_on_network_error=True
        ) as pair,
    ):
        yield pair


def record(response: httpx2.Response) -> None:
    if exchange := _current.get():
        exchange.status = response.status_code
        exchange.in_session = "mcp-session-id" in response.request.headers


async def _observe(response: httpx2.Response) -> None:
    if response.request.method == "POST":
        record(response)
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = _Limited(response.stream, _current.get() or Exchange())


class _Limited(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, exchange: Exchange) -> None:
        self._stream, self._exchange = stream, exchange

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > MAX_BYTES:
                self._exchange.too_large = True
                raise httpx2.SSEError(TOO_LARGE)  # after any other error, the SDK would resume the stream
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
