"""A server as a child process. In the SDK's transport, a line has no limit and the child outlives a crash."""

import asyncio
import os
import re
import signal
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
import mcp_types as types
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage

from presetd.config.substitution import expand
from presetd.errors import ToolError
from presetd.tools.kinds.mcp.address import Address
from presetd.tools.kinds.mcp.environment import child_environment, with_home
from presetd.tools.results import MAX_BYTES, SIZE_LIMIT

GRACE_SECONDS = 1
TOO_LARGE = f"The server answered, but its response is over {SIZE_LIMIT}."
UNREADABLE = "its response is not valid JSON-RPC"

# Its input ends when presetd does, however that happens. Then it ends the server's process group.
_GUARD = f"""read group || exit; read _
kill -s TERM -- "-$group" && sleep {GRACE_SECONDS} && kill -s KILL -- "-$group"
"""
_VERSION = rb'"jsonrpc"\s*:\s*"2.0"'
_ID_FIRST = re.compile(rb'\s*\{\s*(?:%b\s*,\s*)?"id"\s*:\s*(\d+)\s*,\s*"(?!method)' % _VERSION)
_ID_LAST = re.compile(rb'"id"\s*:\s*(\d+)\s*(?:,\s*%b\s*)?\}\s*$' % _VERSION)
_END = 100  # of a line that can't be read: enough to hold its id
_KEPT_OF_STDERR = 32_000


class Child:
    def __init__(self, address: Address, ended: Callable[[], None]) -> None:
        self._address, self._ended = address, ended
        self._stderr = b""

    def last_words(self) -> str:
        return self._address.secrets().blank(self._stderr.decode(errors="replace")).strip()[-2000:]

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        async with AsyncExitStack() as stack:
            guard = await asyncio.create_subprocess_exec(
                *("/bin/sh", "-c", _GUARD),
                stdin=PIPE,
                stdout=DEVNULL,
                stderr=DEVNULL,
                env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
                start_new_session=True,
            )
            assert guard.stdin
            stack.callback(guard.stdin.close)
            server = await self._start()
            guard.stdin.write(b"%d\n" % server.pid)
            to_session, incoming = anyio.create_memory_object_stream[SessionMessage]()
            outgoing, from_session = anyio.create_memory_object_stream[SessionMessage]()
            for stream in (to_session, incoming, outgoing, from_session):
                stack.callback(stream.close)
            chores = (self._read(server, to_session), _write(server, from_session), self._listen(server))
            for chore in (*chores, _end_with_leader(server)):
                stack.callback(asyncio.create_task(chore).cancel)
            stack.push_async_callback(_stop, server, guard)
            yield incoming, outgoing

    async def _start(self) -> Process:
        address = self._address
        try:
            return await asyncio.create_subprocess_exec(
                *(with_home(expand(word)) for word in (address.command, *address.args)),
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                cwd=address.folder,
                env=child_environment({name: with_home(expand(value)) for name, value in address.env}),
                start_new_session=True,
                limit=1024 * 1024,
            )
        except OSError as error:
            advice = " Put its arguments in `args`." if " " in address.command else ""
            raise ToolError(f"`{address.command}` can't be started: {error.strerror}.{advice}") from None

    async def _read(self, server: Process, session: MemoryObjectSendStream[SessionMessage]) -> None:
        assert server.stdout
        with session, suppress(asyncio.IncompleteReadError, OSError):
            try:
                while True:
                    if message := read_message(*await _line(server.stdout)):
                        with suppress(anyio.BrokenResourceError):
                            await session.send(SessionMessage(message))
            finally:
                self._ended()

    async def _listen(self, server: Process) -> None:
        assert server.stderr
        while chunk := await server.stderr.read(_KEPT_OF_STDERR):
            self._stderr = (self._stderr + chunk)[-_KEPT_OF_STDERR:]


async def _line(pipe: asyncio.StreamReader) -> tuple[bytes, bool]:
    """The next line, and whether it is whole. Of one that is too long, only the two ends are kept."""
    line, size = bytearray(), 0
    while not line.endswith(b"\n"):
        try:
            piece = await pipe.readuntil()
        except asyncio.LimitOverrunError as long:
            piece = await pipe.readexactly(long.consumed)
        line += piece
        size += len(piece)
        if size > MAX_BYTES:
            del line[_END:-_END]
    return bytes(line), size <= MAX_BYTES


def read_message(line: bytes, whole: bool) -> types.JSONRPCMessage | None:
    """None for what is no message, such as a server's stray print."""
    if whole:
        with suppress(ValueError):
            return types.jsonrpc_message_adapter.validate_json(line.decode(errors="replace"), by_name=False)
    found = _ID_FIRST.match(line) or _ID_LAST.search(line[-_END:])
    if not found or not re.search(_VERSION, line[:_END] + line[-_END:]):
        return None
    error = (
        types.ErrorData(code=types.CONNECTION_CLOSED, message=UNREADABLE)
        if whole
        else types.ErrorData(code=types.INTERNAL_ERROR, message=TOO_LARGE)
    )
    return types.JSONRPCError(jsonrpc="2.0", id=int(found[1]), error=error)


async def _write(server: Process, session: MemoryObjectReceiveStream[SessionMessage]) -> None:
    assert server.stdin
    with session:
        async for each in session:
            try:
                text = each.message.model_dump_json(by_alias=True, exclude_unset=True)
                server.stdin.write(f"{text}\n".encode())
                await server.stdin.drain()
            except (OSError, RuntimeError):  # uvloop's word for a closed pipe
                _signal(server, signal.SIGKILL)


async def _end_with_leader(server: Process) -> None:
    """A process that the server started may hold the pipes open, and so hide the server's death."""
    await _exit(server, None, 0.25)
    _signal(server, signal.SIGKILL)


async def _stop(server: Process, guard: Process) -> None:
    """If this is cut short, the guard does the rest."""
    assert server.stdin
    server.stdin.close()
    for how in (signal.SIGTERM, signal.SIGKILL):
        await _exit(server, GRACE_SECONDS)
        _signal(server, how)
    await _exit(server, GRACE_SECONDS)
    _signal(guard, signal.SIGKILL)
    await _exit(guard, GRACE_SECONDS)


async def _exit(process: Process, seconds: float | None, interval: float = 0.01) -> None:
    with anyio.move_on_after(seconds):
        # `Process.wait` also waits for the pipes to close.
        while process.returncode is None:  # noqa: ASYNC110
            await asyncio.sleep(interval)


def _signal(leader: Process, how: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader.pid, how)
