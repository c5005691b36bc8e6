"""One worker process for each model, shared by every preset that names it.

mistralrs holds the GIL while it loads, so on a thread it would stall the whole server.
"""

import asyncio
import atexit
import itertools
import subprocess
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread, Timer
from typing import Any

import msgspec

from presetd.domain.messages import Request
from presetd.errors import GenerationError
from presetd.providers.local.protocol import Cancel, Done, Failed, Generate, Loaded, Order, Report, Text

MAX_MODELS = 4
MAX_FAILURES = 64
MAX_JOBS = 64
LOAD_SECONDS = 3600.0
# A job is silent while it waits its turn and while a CPU reads a long prompt.
SILENT_SECONDS = 600.0


class Engine:
    """Its pipes are served by threads, so that it belongs to no one event loop."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._loaded: Future[str | None] = Future()  # the reason, where it failed
        self._loaded.set_running_or_notify_cancel()  # so that no waiter can cancel it for the others
        self._orders: SimpleQueue[Order | None] = SimpleQueue()
        self._jobs: dict[int, Callable[[Report], object]] = {}
        self._numbers = itertools.count()
        self.ended = False
        # -P keeps the working folder's files from shadowing modules; its own session keeps Ctrl-C from it.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "presetd.providers.local.worker", model],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        Thread(target=self._write, daemon=True).start()
        Thread(target=self._read, daemon=True).start()

    @property
    def failure(self) -> str | None:
        reason = self._loaded.result() if self._loaded.done() else None
        return reason and f"{self._model} can't be loaded. {reason}"

    @property
    def idle(self) -> bool:
        return self._loaded.done() and not self._jobs

    def loading(self) -> Awaitable[None] | None:
        return None if self._loaded.done() else _Loading(self._loaded)

    def stop(self) -> None:
        self._process.kill()

    async def generate(self, request: Request) -> AsyncGenerator[Text | Done]:
        """Text as it comes, then Done. Closing the generator cancels the job."""
        await _Loading(self._loaded)
        if self.failure:
            raise GenerationError("unavailable", self.failure)
        if len(self._jobs) >= MAX_JOBS:
            raise GenerationError("transient", f"{MAX_JOBS} requests already wait for the embedded model.")
        job, loop = next(self._numbers), asyncio.get_running_loop()
        reports: asyncio.Queue[Report] = asyncio.Queue()  # bounded by the job's tokens
        self._jobs[job] = lambda report: loop.call_soon_threadsafe(reports.put_nowait, report)
        try:
            self._orders.put(Generate(job, request))
            while not (self.ended and reports.empty()):
                try:
                    report = await asyncio.wait_for(reports.get(), SILENT_SECONDS)
                except TimeoutError:
                    message = f"The embedded model was silent for {SILENT_SECONDS:g} s."
                    raise GenerationError("cut", message) from None
                if isinstance(report, Failed):
                    raise GenerationError(report.fault, report.message)
                yield report
        finally:
            del self._jobs[job]
            self._orders.put(Cancel(job))

    def _write(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            while order := self._orders.get():
                pipe.write(msgspec.json.encode(order) + b"\n")
                pipe.flush()

    def _read(self) -> None:
        assert self._process.stdout
        timer = Timer(LOAD_SECONDS, self.stop)
        timer.daemon = True
        timer.start()
        with self._process.stdout as pipe:
            first = pipe.readline()
            timer.cancel()
            stopped = Loaded("The engine stopped while loading it: too little memory, or over an hour.")
            self._loaded.set_result((msgspec.json.decode(first, type=Loaded) if first else stopped).failure)
            decoder = msgspec.json.Decoder(Report)
            with suppress(msgspec.DecodeError):  # a killed worker can leave half a line
                for line in pipe:
                    self._deliver(decoder.decode(line))
        self.stop()
        self._process.wait()
        self.ended = True
        self._orders.put(None)
        for job in list(self._jobs):
            self._deliver(Failed(job, "cut", "The embedded model's process ended. Is memory short?"))

    def _deliver(self, report: Report) -> None:
        with suppress(KeyError, RuntimeError):  # the job was cancelled, or its loop has closed
            self._jobs[report.job](report)


class _Loading:
    """Unlike a coroutine, it may be dropped without being awaited, or be awaited twice."""

    def __init__(self, loaded: Future[str | None]) -> None:
        self._loaded = loaded

    def __await__(self) -> Generator[Any, None, None]:
        yield from asyncio.wrap_future(self._loaded).__await__()


_engines: dict[str, Engine] = {}  # the least recently used comes first


def engine_for(model: str) -> Engine:
    """The model's engine. One that failed to load is kept, so that it isn't tried again."""
    engine = _engines.pop(model, None)
    if engine is None or (engine.ended and not engine.failure):
        _make_room()
        try:
            engine = Engine(model)
        except (OSError, ValueError) as error:
            raise GenerationError("unavailable", f"Its process can't be started: {error}.") from error
    _engines[model] = engine
    return engine


def _make_room() -> None:
    failed = [model for model, engine in _engines.items() if engine.failure]
    running = [model for model in _engines if model not in failed]
    if len(failed) >= MAX_FAILURES:
        del _engines[failed[0]]
    if len(running) >= MAX_MODELS:
        idle = next((model for model in running if _engines[model].idle), None)
        if idle is None:
            raise GenerationError("transient", f"{MAX_MODELS} other embedded models are in use.")
        _engines.pop(idle).stop()


@atexit.register
def stop_all() -> None:
    while _engines:
        _engines.popitem()[1].stop()
