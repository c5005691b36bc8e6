"""Accepts connections while there are files for them. The others wait in the system's backlog."""

import asyncio
import socket
from collections.abc import Callable

PAUSE_SECONDS = 0.02
AT_ONCE = 2  # in one pass of the event loop, so that a burst leaves time for those who are connected


class Acceptor:
    def __init__(
        self, listener: socket.socket, protocol: Callable[[], asyncio.Protocol], room: Callable[[], int]
    ) -> None:
        self._listener, self._protocol, self._room = listener, protocol, room
        self._loop = asyncio.get_running_loop()
        self._opening: set[asyncio.Task[object]] = set()
        listener.setblocking(False)
        self._resuming: asyncio.Handle = self._loop.call_soon(self._resume)

    def stop(self) -> None:
        self._resuming.cancel()
        self._loop.remove_reader(self._listener.fileno())

    def _resume(self) -> None:
        self._loop.add_reader(self._listener.fileno(), self._accept)

    def _pause(self) -> None:
        self.stop()
        self._resuming = self._loop.call_later(PAUSE_SECONDS, self._resume)

    def _accept(self) -> None:
        for _ in range(AT_ONCE):
            if len(self._opening) >= self._room():
                return self._pause()
            try:
                connection, _ = self._listener.accept()
            except (BlockingIOError, ConnectionAbortedError):
                return None
            except OSError:  # something else has used up the files
                return self._pause()
            task = self._loop.create_task(self._loop.connect_accepted_socket(self._protocol, connection))
            self._opening.add(task)
            task.add_done_callback(self._opening.discard)
        return None
