"""The second caller. It is a process of its own, so that it never waits for the benchmark's event loop.

It sends a command, which takes a key check and a commit but no model. At the end of its input it prints its
longest wait.
"""

import asyncio
import select
import sys
import time
from contextlib import asynccontextmanager
from http.client import HTTPConnection
from types import SimpleNamespace

PRESET = "second"
PAUSE_SECONDS = 0.02
SECONDS = 120


@asynccontextmanager
async def second_caller(port, key):
    """Afterwards, what it gives has the `seconds` of the longest wait."""
    pipe, wait = asyncio.subprocess.PIPE, SimpleNamespace()
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-I", __file__, str(port), key, stdin=pipe, stdout=pipe
    )
    try:
        assert await process.stdout.readline(), "The second caller did not start."
        yield wait
    finally:
        output, _ = await process.communicate(b"\n")
    wait.seconds = float(output)


def main(port, key):
    connection = HTTPConnection("127.0.0.1", int(port), SECONDS)

    def call():
        began = time.perf_counter()
        body, headers = b'{"message": "/cancel"}', {"Authorization": f"Bearer {key}"}
        connection.request("POST", f"/v1/presets/{PRESET}/chat", body, headers)
        response = connection.getresponse()
        answer = response.read()
        assert response.status == 200 or b"too_many_connections" in answer, answer
        return time.perf_counter() - began

    call()
    print("ready", flush=True)
    longest = call()
    while not select.select([sys.stdin], [], [], PAUSE_SECONDS)[0]:
        longest = max(longest, call())
    print(longest)


if __name__ == "__main__":
    main(*sys.argv[1:])
