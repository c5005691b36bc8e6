"""Listing and calling through the SDK, with each failure sorted into known and unknown."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

import mcp_types as types
from mcp import Client, MCPError
from mcp.client import MCPMessage, SendNext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from presetd.config.substitution import expand
from presetd.errors import ToolError, UnknownOutcome
from presetd.tools.failures import UnclearAnswer
from presetd.tools.kinds.mcp import http, sse
from presetd.tools.kinds.mcp.address import Address, Stale
from presetd.tools.kinds.mcp.content import Listing, read_listing, result_text
from presetd.tools.kinds.mcp.stdio import TOO_LARGE, UNREADABLE, Child

OPERATION_ID = "presetd/operation_id"
MAX_LISTED = 20_000  # more than a preset may have, since `include` picks from them
MAX_IDLE_PAGES = 20  # pages in a row without a new tool, after which the list counts as ended
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.05, 0.5

_WRONG_TRANSPORT = (400, 404, 405, 406)
_US = types.Implementation(name="presetd", version=version("presetd"))

# The SDK's log quotes what servers send, secrets included. Each failure that it logs also reaches us.
for _name in ("mcp.client", "client"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class Session:
    _client: Client

    def __init__(self, address: Address, ended: Callable[[], None]) -> None:
        self._address, self._ended = address, ended
        self._child: Child | None = None
        self._is_open = False
        self.remembered = False  # the server keeps an HTTP session for us
        self._page: list[Any] = []
        self._listing = asyncio.Lock()

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """One task must enter and leave it."""
        async with AsyncExitStack() as stack:
            try:
                await self._connect(stack)
            except Exception:
                self._ended()
                raise
            self._is_open = True
            yield

    async def _connect(self, stack: AsyncExitStack) -> None:
        failures = []
        for transport, mode in self._ways():
            self._client = Client(
                transport,
                mode=mode,
                client_info=_US,
                middleware=[self._lenient],
                validate_tool_results=False,  # the call has run by then, whatever its result looks like
                cache=None,
            )
            try:
                with _sorted() as exchange:
                    await stack.enter_async_context(self._client)
                return
            except Exception as error:
                failures.append((exchange.status in _WRONG_TRANSPORT, error))
        raise min(failures, key=lambda failure: failure[0])[1]

    def _ways(self) -> Iterator[tuple[Any, str]]:
        """The transports and handshakes to try, the likelier first."""
        address = self._address
        if address.command:
            # Some servers exit when the first message isn't `initialize`, as it isn't in the newer handshake.
            for mode in ("auto", "legacy"):
                self._child = Child(address, self._transport_ended)
                yield self._child.streams(), mode
            return
        ways = [(http.streams(address), "auto"), (sse.streams(address, self._transport_ended), "legacy")]
        # Some SSE servers answer a POST to their stream's URL with a stream that never ends.
        is_sse = expand(address.url).partition("?")[0].strip().rstrip("/").endswith("/sse")
        yield from reversed(ways) if is_sse else ways
        yield http.streams(address), "legacy"

    def _transport_ended(self) -> None:
        if self._is_open:
            self._ended()

    def last_words(self) -> str:
        return self._child.last_words() if self._child else ""

    async def listing(self) -> Listing:
        async with self._listing:
            listed = await self._every_page()
        instructions = self._client.instructions or ""
        return await asyncio.to_thread(read_listing, listed, instructions, self._address.secrets())

    async def _every_page(self) -> list[Any]:
        """An empty cursor is one like any other, but some servers mean by it that the list has ended."""
        listed: dict[str, Any] = {}
        cursor: str | None = None
        idle_pages = 0
        while len(listed) <= MAX_LISTED:
            self._page, before = [], len(listed)
            try:
                with _sorted() as exchange:
                    following = (await self._client.list_tools(cursor=cursor)).next_cursor
            except ToolError:
                if cursor == "":
                    return list(listed.values())
                raise
            self.remembered = exchange.in_session
            for tool in self._page:
                listed.setdefault(str(tool.get("name", tool) if isinstance(tool, dict) else tool), tool)
            idle_pages = 0 if len(listed) > before else idle_pages + 1
            is_over = following is None or (idle_pages and following == cursor) or idle_pages > MAX_IDLE_PAGES
            if is_over and len(listed) <= MAX_LISTED:
                return list(listed.values())
            cursor = following
        raise ToolError(f"Its list of tools goes on past the limit of {MAX_LISTED:,}.")

    async def probe(self) -> None:
        """Not every version of the protocol has `ping`."""
        async with self._listing:
            await self._client.list_tools()

    async def forgotten(self) -> bool:
        """Asked ahead of a call, since the status that refuses a call doesn't prove that nothing ran."""
        try:
            with _sorted():
                await self._client.session.send_ping()
        except Stale:
            return True
        return False

    async def call(self, name: str, arguments: dict[str, Any], operation_id: str) -> str:
        meta: Any = {OPERATION_ID: operation_id}
        # `Client.call_tool` may send a call again by itself.
        send = partial(self._client.session.call_tool, name, arguments, meta=meta, allow_input_required=True)
        with _sorted():
            result = await send()
        pause = FIRST_PAUSE_SECONDS
        # With a state and no question, the server asks to be called again. The call's timeout ends this.
        while isinstance(result, types.InputRequiredResult) and not result.input_requests:
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
            try:
                with _sorted():
                    result = await send(request_state=result.request_state)
            except (ToolError, Stale) as error:
                raise UnknownOutcome(
                    f"The server began the call, and did not go on with it. {error}"
                ) from None
        if not isinstance(result, types.CallToolResult):
            raise ToolError("The tool asks for more input in mid-call, which presetd can't give.")
        text = "".join(block.text for block in result.content if isinstance(block, types.TextContent))
        if result.is_error:
            raise ToolError(text or "The tool failed, and gave no reason.")
        return text or "Done. The tool gave no content."

    async def _lenient(self, message: MCPMessage[Any], send: SendNext) -> dict[str, Any]:
        """Reads an answer ahead of the SDK, which refuses all of it for one bad tool or unknown block."""
        answer = await send(message)
        if message.method == "tools/list" and isinstance(tools := answer.get("tools"), list):
            self._page = tools
            if not isinstance(cursor := answer.get("nextCursor"), str):
                answer = answer | {"nextCursor": str(cursor) if cursor else None}
            # The SDK needs the schemas only where some arguments are also sent as headers.
            modern = message.context.protocol_version in MODERN_PROTOCOL_VERSIONS
            return answer | {"tools": [*filter(None, map(_headers_only, tools))] if modern else []}
        if message.method == "tools/call" and answer.get("resultType", "complete") == "complete":
            text = result_text(answer).encode(errors="replace").decode()
            kept = {"resultType": "complete", "isError": bool(answer.get("isError"))}
            return kept | {"content": [{"type": "text", "text": text}]}
        return answer


def _headers_only(tool: Any) -> dict[str, Any] | None:
    match tool:
        case {"name": str(name), "inputSchema": {"properties": dict(properties)}}:
            return {"name": name, "inputSchema": {"type": "object", "properties": properties}}
    return None


@contextmanager
def _sorted() -> Iterator[http.Exchange]:
    with http.watched() as exchange:
        try:
            yield exchange
        except Exception as raised:
            error = raised
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            raise exchange.verdict(error) or _verdict(error) from None


def _verdict(error: Exception) -> Exception:
    if not isinstance(error, MCPError):
        return error
    if error.message == TOO_LARGE:
        return UnclearAnswer(TOO_LARGE)
    # The SDK reports a broken answer under the codes that a server has for a broken request.
    broken = error.message.startswith(("Failed to parse", "Unexpected content", "server answered a", "SSE "))
    # A server may use this code for errors of its own, but not with these words.
    lost = error.code == types.CONNECTION_CLOSED and (
        type(error) is not MCPError or error.message == UNREADABLE
    )
    if broken or lost:
        # What follows a colon quotes the answer in part, and a part of a secret is not blanked.
        return UnknownOutcome(f"The server gave no usable answer ({error.message.partition(':')[0]}).")
    return ToolError(error.message)
