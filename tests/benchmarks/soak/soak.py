"""Callers send jobs while the files are edited and the server is killed."""

import asyncio
import re
from collections import Counter
from contextlib import asynccontextmanager
from random import Random

from tests.benchmarks.serving import Serving, admin_client
from tests.benchmarks.soak import audit
from tests.benchmarks.soak.callers import JOB_SECONDS, Job
from tests.benchmarks.soak.jobs import JOBS_IN_A_SESSION, PRESETS, models_file, preset_file
from tests.benchmarks.soak.world import World

JOBS_AN_EDIT = 20
MAX_FINDINGS = 20  # then the soak ends early


class Soak:
    def __init__(self, folder, seed, callers, database="presetd.db"):
        self.seed, self.callers, self.world = seed, callers, World(seed)
        self.jobs, self.killed, self.findings = [], set(), self.world.findings
        self._folder, self._database, self._random = folder, database, Random(seed)
        self._up, self._next = asyncio.Event(), 0

    @asynccontextmanager
    async def running(self):
        async with self.world.serving() as self._url, admin_client(JOB_SECONDS) as self.http:
            (self._folder / "presets").mkdir()
            self._write("_models", models_file(self._url))
            for name in PRESETS:
                self._write(name, preset_file(name, self._url))
            await self._start()
            try:
                yield self
            finally:
                self._server.process.kill()
                self._server.process.wait()

    async def server(self):
        while not self._up.is_set():
            await self._up.wait()
        return self._server

    async def play(self, runs, kills=0):
        """So many more jobs. The kills are spread over them, and all are made."""
        first, self._next = self._next, self._next + runs
        sessions = iter(range(first, self._next, JOBS_IN_A_SESSION))
        moments = sorted(self._random.sample(range(first, self._next), kills))
        async with asyncio.TaskGroup() as group:
            callers = asyncio.gather(*(group.create_task(self._call(sessions)) for _ in range(self.callers)))
            for moment in moments:
                while len(self.jobs) <= moment and not callers.done():  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
                if len(self.findings) < MAX_FINDINGS:
                    await self._crash(at_a_write=len(self.killed) % 3 == 0)

    async def sample(self):
        server = await self.server()
        return server.mebibytes(), server.open_files()

    async def audit(self):
        """Adds to `findings`, from what one more kill leaves in the database. Counts how the runs stopped."""
        await self._crash(at_a_write=False)
        runs, query = {}, {"limit": 200}
        while query.get("cursor", True):
            async with self.http.get(f"{self._server.url}/v1/runs", params=query) as response:
                page = await response.json()
            runs |= {run["id"]: run for run in page["data"]}
            query["cursor"] = page["next"]
        self.findings += audit.findings(self.jobs, runs, self.world)
        log = (self._folder / "server.log").read_text()
        self.findings += re.findall(r"^.*\nTraceback .*\n(?: .*\n)*.*", log, re.MULTILINE)
        return Counter(run["stop_reason"] for run in runs.values())

    async def _call(self, sessions):
        for first in sessions:
            name = f"session-{first}"
            for number in range(first, min(first + JOBS_IN_A_SESSION, self._next)):
                if len(self.findings) >= MAX_FINDINGS:
                    return
                if number % JOBS_AN_EDIT == 0:
                    self._edit(number)
                self.jobs.append(job := Job(self, number, name))
                await job.do()
                if not job.run or not job.run["ended_at"]:
                    name = f"session-{number + 1}"

    def _edit(self, number):
        """A new revision, or a broken file. That one is fixed before a start, as it would answer 503."""
        random = Random(f"{self.seed} edit {number}")
        name, broken = random.choice(list(PRESETS)), random.random() < 0.2 and self._up.is_set()
        self.world.faults["broken edit" if broken else "edit"] += 1
        self._write(name, preset_file(name, self._url, number) + "oops: [\n" * broken)

    def _write(self, name, text):
        draft = self._folder / "presets" / ".draft"
        draft.write_text(text)
        draft.replace(draft.with_name(f"{name}.yaml"))

    async def _crash(self, *, at_a_write):
        """`at_a_write` takes the worst moment: a tool has acted, and its answer is yet to come."""
        server, dead = self._server, asyncio.Event()
        if server.process.poll() is not None:
            self.findings.append(f"the server ended by itself, with {server.process.returncode}")

        def kill():
            self._up.clear()
            self.killed.add(server)
            server.process.kill()
            dead.set()

        self.world.at_write = kill if at_a_write else None
        try:
            await asyncio.wait_for(dead.wait(), 2 if at_a_write else self._random.random() / 10)
            self.world.faults["kill -9 at a write"] += 1
        except TimeoutError:
            self.world.at_write = None
            kill()
            self.world.faults["kill -9"] += 1
        await asyncio.to_thread(server.process.wait)
        for name in PRESETS:
            self._write(
                name, (self._folder / "presets" / f"{name}.yaml").read_text().replace("oops: [\n", "")
            )
        await self._start()

    async def _start(self):
        self._server = await asyncio.to_thread(Serving(self._folder, self._database).__enter__)
        self._up.set()
