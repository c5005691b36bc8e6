"""The wire between a client and a server on loopback, which a test can cut and restore."""

import asyncio
from contextlib import suppress
from urllib.parse import urlsplit


class Relay:
    def __init__(self, server):
        self._server, self._writers, self._whole = server, set(), True

    def __enter__(self):
        self._listener = self._server.on_loop(asyncio.start_server(self._connect, "127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        return self

    def __exit__(self, *exception):
        self.cut()
        self._server.loop.call_soon_threadsafe(self._listener.close)

    def cut(self):
        async def drop():
            self._whole = False
            while self._writers:
                self._writers.pop().transport.abort()

        self._server.on_loop(drop())

    def restore(self):
        self._whole = True

    async def _connect(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", urlsplit(self._server.url).port)
        self._writers |= {writer, far_writer}
        if self._whole:
            await asyncio.gather(_pipe(reader, far_writer), _pipe(far_reader, writer))
        writer.close()
        far_writer.close()


async def _pipe(reader, writer):
    with suppress(OSError, RuntimeError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()
