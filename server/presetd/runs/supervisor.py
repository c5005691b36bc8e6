"""The runs that this process drives: starting them, taking over orphans, and letting go at a stop."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from presetd import events as e
from presetd.contracts.store import RunRow, Store
from presetd.errors import Conflict, StoreError
from presetd.events.turn import Change, Turn
from presetd.loop.agent import Agents
from presetd.loop.recovery import take_over
from presetd.runs.lease import Hold, Superseded
from presetd.runs.pacing import Pacer
from presetd.runs.runner import Driver
from presetd.sessions.log import SessionLog, Sessions

SWEEP_SECONDS = 1.0
# At a stop, a generation that has shown nothing can be made again. One that has can't, so it gets longer.
SILENT_GRACE_SECONDS = 5.0
VISIBLE_GRACE_SECONDS = 25.0

log = logging.getLogger(__name__)


@contextmanager
def _logged(what: str) -> Iterator[None]:
    """One run that can't be read must not keep the others from being taken up."""
    try:
        yield
    except Exception as error:
        log.error("%s %s", what, error, exc_info=not isinstance(error, StoreError))


class Drivers:
    def __init__(self, store: Store, sessions: Sessions, agents: Agents) -> None:
        self.stopping = False
        self._store, self._sessions, self._agents = store, sessions, agents
        self._driving: dict[str, tuple[Driver, asyncio.Task[None]]] = {}  # by the session's id
        self.pacer = Pacer()
        self._news = asyncio.Event()
        store.listen(self._changed)

    def _changed(self, session_id: str) -> None:
        if session_id in self._driving:
            self._news.set()

    def __len__(self) -> int:
        return len(self._driving)

    def under_way(self) -> list[tuple[str, e.RunStarted]]:
        """Each run's preset id and start."""
        return [(driver.hold.log.row.preset, driver.hold.run.started) for driver, _ in self._driving.values()]

    def attend(self, session: SessionLog) -> None:
        """After a write: stop the driver that it superseded, and drive the run that it gave this process."""
        key = session.row.id
        if key in self._driving:
            driver, task = self._driving[key]
            if not (driver.hold.lost or task.done() or session.closed):
                return
            task.cancel()
            del self._driving[key]
        run = session.state.active
        if run and run.status == "running" and run.worker == self._store.worker and not session.closed:
            driver = Driver(Hold(session, run.id, self.pacer), self._agents)
            driver.leaving = self.stopping
            task = asyncio.create_task(driver.drive())
            self._driving[key] = (driver, task)
            task.add_done_callback(lambda _: self._forget(key, driver))

    def _forget(self, key: str, driver: Driver) -> None:
        if key in self._driving and self._driving[key][0] is driver:
            del self._driving[key]

    async def sweep(self, *, take_over: bool) -> None:
        """Until cancelled, notice what other processes have done to the runs, and which of them have died."""
        while True:
            self._news.clear()
            with _logged("Runs can't be taken up."):
                await self._sweep_once(orphans=take_over)
            with suppress(TimeoutError):
                async with asyncio.timeout(SWEEP_SECONDS):
                    await self._news.wait()

    async def _sweep_once(self, *, orphans: bool) -> None:
        driving = list(self._driving.values())
        rows = {row.id: row for row in await self._store.runs_to_drive()}
        for driver, task in driving:
            row = rows.get(driver.hold.run_id)
            if row is None or row.worker != self._store.worker:
                await self._check_on(driver.hold, task)
        for row in rows.values():
            ours = row.worker == self._store.worker
            if (ours or orphans) and row.session.id not in self._driving and not self.stopping:
                with _logged(f"The run {row.id} can't be taken up."):
                    await self._take_over(row)

    async def _check_on(self, hold: Hold, task: asyncio.Task[None]) -> None:
        if not hold.lost:
            await hold.log.close_if_erased()
        await hold.log.refresh()
        if hold.log.closed or hold.lost:
            task.cancel()

    async def _take_over(self, row: RunRow) -> None:
        def claim(change: Change) -> bool:
            run = change.session.runs.get(row.id)
            if (
                not run
                or run.status != "running"
                or run.worker != row.worker
                or row.session.id in self._driving
            ):
                return False
            take_over(Turn(change, run.id), self._store.worker)
            return True

        if row.worker != self._store.worker and not await self._store.claim(row):
            return
        session = await self._sessions.open(row.session)
        with suppress(Conflict):
            if await session.write(claim):
                log.info("Taking up the run %s.", row.id)
                self.attend(session)

    async def stop(self) -> None:
        """Let tool calls finish, which their timeouts bound, and hand each unfinished run on."""
        self.stopping = True
        while self._driving:
            await asyncio.gather(*(self._let_go(*pair) for pair in list(self._driving.values())))
            await asyncio.sleep(0)

    async def _let_go(self, driver: Driver, task: asyncio.Task[None]) -> None:
        driver.leaving = True
        driver.hold.patience = VISIBLE_GRACE_SECONDS
        await asyncio.wait([task], timeout=SILENT_GRACE_SECONDS)
        if driver.calling:
            await asyncio.wait([task])
        elif driver.hold.run.round_shown or driver.hold.run.activity:
            await asyncio.wait([task], timeout=VISIBLE_GRACE_SECONDS - SILENT_GRACE_SECONDS)
        if task.cancel():
            await asyncio.wait([task])
            driver.hold.patience = 0
            with suppress(Superseded, StoreError):
                await driver.hold.write(lambda turn: turn.emit(e.RunResumed(None)))

    async def abandon(self) -> None:
        """Stop at once. To the next process this is a crash."""
        tasks = [task for _, task in self._driving.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
