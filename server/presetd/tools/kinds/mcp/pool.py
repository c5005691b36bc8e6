"""The connections to MCP servers. Tools hold an address and never a connection, so no agent owns one."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager
from time import monotonic
from typing import Any
from weakref import WeakKeyDictionary

from presetd.errors import ToolError
from presetd.tools.kinds.mcp.address import Address, Stale
from presetd.tools.kinds.mcp.connection import Connection
from presetd.tools.kinds.mcp.content import Listing

MAX_CONNECTIONS = 64
IDLE_SECONDS = 600.0
UNWANTED_SECONDS = 5.0  # the same, once neither a served preset nor a run under way has its settings
SWEEP_SECONDS = 1.0
# How long after an attempt to connect began a run still waits for it: at first, and after one that failed.
FIRST_WAIT_SECONDS = 15.0
LATER_WAIT_SECONDS = 2.0
_MAX_REMEMBERED = 1024


class Pool:
    def __init__(self) -> None:
        self._latest: dict[Address, Connection] = {}  # stays once it has failed, as the memory of that
        self._alive: set[Connection] = set()

    async def listing(self, address: Address) -> Listing:
        with self._using(address) as connection:
            wait = LATER_WAIT_SECONDS if connection.follows_failure else FIRST_WAIT_SECONDS
            await connection.ready(connection.started + wait - monotonic())
            return await connection.tools()

    async def call(
        self, address: Address, name: str, arguments: dict[str, Any], operation_id: str, patience: float
    ) -> str:
        """A second connection is tried only before the call is sent, so no call is sent twice."""
        deadline = monotonic() + patience
        for first in (True, False):
            with self._using(address) as connection:
                try:
                    await connection.ready(deadline - monotonic())
                except ToolError as error:
                    raise ToolError(f"Nothing was sent: the server can't be reached. {error}") from None
                try:
                    await connection.check((deadline - monotonic()) / 2, ping=first)
                except Stale:
                    continue
                return await connection.call(name, arguments, operation_id)
        raise ToolError("Nothing was sent: the server has ended or hangs.")

    @contextmanager
    def _using(self, address: Address) -> Iterator[Connection]:
        connection = self._latest.get(address)
        if connection is None or connection.retired:
            connection = self._connect(address)
        connection.users += 1
        try:
            yield connection
        finally:
            connection.users -= 1
            connection.used = monotonic()
            if connection.retired and not connection.users and connection.settled.is_set():
                connection.close()

    def _connect(self, address: Address) -> Connection:
        in_service = [each for each in self._alive if not each.retired]
        if len(in_service) >= MAX_CONNECTIONS:
            if not (idle := [each for each in in_service if not each.users]):
                raise ToolError(
                    f"Nothing was sent: the limit of {MAX_CONNECTIONS} busy MCP servers is reached."
                )
            min(idle, key=lambda each: each.used).close()
        before = self._latest.pop(address, None)
        if before and not before.users:
            before.close()
        connection = self._latest[address] = Connection(address, bool(before and not before.listing))
        self._alive.add(connection)
        connection.task.add_done_callback(lambda _: self._alive.discard(connection))
        if len(self._latest) > _MAX_REMEMBERED:
            del self._latest[next(key for key, each in self._latest.items() if each.retired)]
        return connection

    async def sweep(self, wanted: Callable[[], Collection[Address]]) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            if idle := [each for each in self._alive if not each.users]:
                addresses = wanted()
                for each in idle:
                    limit = IDLE_SECONDS if each.address in addresses else UNWANTED_SECONDS
                    if each.retired or monotonic() - each.used > limit:
                        each.close()

    async def close(self) -> None:
        for connection in self._alive:
            connection.close()
        await asyncio.gather(*(connection.task for connection in self._alive), return_exceptions=True)


_pools: WeakKeyDictionary[asyncio.AbstractEventLoop, Pool] = WeakKeyDictionary()


def current_pool() -> Pool:
    """The event loop's. Outside `tended`, its connections last until the loop cancels its tasks."""
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        _pools[loop] = Pool()
    return _pools[loop]


@asynccontextmanager
async def tended(wanted: Callable[[], Collection[Address]]) -> AsyncIterator[None]:
    """Closes idle connections while it lasts, and the others at its end."""
    sweeping = asyncio.create_task(current_pool().sweep(wanted))
    try:
        yield
    finally:
        sweeping.cancel()
        await current_pool().close()
        _pools.pop(asyncio.get_running_loop(), None)
