"""A server on HTTP with SSE, the older transport. The SDK's leaves a call waiting when its POST fails."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
import mcp_types as types
from anyio.abc import ObjectSendStream
from anyio.streams.memory import MemoryObjectSendStream
from mcp.shared.message import SessionMessage

from presetd.errors import ToolError, UnknownOutcome
from presetd.tools.kinds.http import url
from presetd.tools.kinds.mcp import http
from presetd.tools.kinds.mcp.address import Address
from presetd.tools.kinds.mcp.stdio import read_message
from presetd.tools.results import MAX_BYTES

ENDPOINT_SECONDS = 5.0


@asynccontextmanager
async def streams(address: Address, ended: Callable[[], None]) -> AsyncIterator[Any]:
    target, _ = url.fill(address.url, {}, {})

    async def stay_on_origin(request: httpx2.Request) -> None:
        if url.origin(str(request.url)) != url.origin(str(httpx2.URL(target))):
            raise ToolError("It points to another host, which must not get the entry's headers.")

    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(await http.new_client(address))
        client.follow_redirects = True
        client.event_hooks = {"request": [stay_on_origin], "response": []}
        try:
            async with asyncio.timeout(ENDPOINT_SECONDS):
                source = await stack.enter_async_context(client.sse(target, max_event_size=2 * MAX_BYTES))
                http.record(source.response)
                if not source.response.is_success:
                    raise ToolError(source.response.reason_phrase)
                events = aiter(source)
                while (first := await anext(events)).event != "endpoint":
                    pass
        except (httpx2.HTTPError, TimeoutError, StopAsyncIteration) as error:
            raise ToolError("It opened no event stream with an endpoint for messages.") from error
        to_session, incoming = anyio.create_memory_object_stream[SessionMessage]()
        stack.callback(incoming.close)
        reading = asyncio.create_task(_read(events, to_session, ended))
        stack.push_async_callback(asyncio.wait, [reading])
        stack.callback(reading.cancel)
        yield incoming, _Posts(client, source.response.url.join(first.data.strip()), ended)


async def _read(
    events: AsyncIterator[httpx2.ServerSentEvent],
    session: MemoryObjectSendStream[SessionMessage],
    ended: Callable[[], None],
) -> None:
    with session, suppress(httpx2.HTTPError, anyio.BrokenResourceError):
        try:
            async for event in events:
                data = event.data.encode()
                if event.event == "message" and (message := read_message(data, len(data) <= MAX_BYTES)):
                    await session.send(SessionMessage(message))
        finally:
            ended()


class _Posts(ObjectSendStream[SessionMessage]):
    """Posts each message on its sender's task, so that a failure reaches that call and no other."""

    def __init__(self, client: httpx2.AsyncClient, endpoint: httpx2.URL, ended: Callable[[], None]) -> None:
        self._client, self._endpoint, self._ended = client, endpoint, ended

    async def send(self, item: SessionMessage) -> None:
        if isinstance(item.message, types.JSONRPCRequest):
            await self._post(item)
            return
        with suppress(ToolError, UnknownOutcome):  # no call waits for a notification or a response
            await self._post(item)

    async def _post(self, item: SessionMessage) -> None:
        body = item.message.model_dump(mode="json", by_alias=True, exclude_unset=True)
        try:
            async with self._client.stream("POST", self._endpoint, json=body) as response:
                http.record(response)
        except httpx2.HTTPError as error:
            raise UnknownOutcome(f"The connection broke ({type(error).__name__}).") from error
        if response.status_code == 404:  # the server has forgotten the stream
            self._ended()
        if not response.is_success:
            raise ToolError(response.reason_phrase)

    async def aclose(self) -> None:
        """The client belongs to `streams`."""
