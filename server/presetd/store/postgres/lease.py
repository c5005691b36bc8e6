"""Which servers on one PostgreSQL are alive.

Each keeps renewing a row of `leases`. A server that has watched another's row stay the same for the lease's
length deletes it, and the runs under it are free. Only time in which the watcher could renew its own counts,
so neither an outage of the database nor a change of any clock ends a lease.

A deleted lease never comes back: its server, if it was only paused, starts another with the next epoch.
A worker's name is its process and that epoch.
"""

import asyncio
import logging
import math
import time
from contextlib import suppress

import asyncpg

from presetd.errors import LeaseLost, Outage, StoreError
from presetd.store.postgres.pool import Pool, execute, failing_as

LEASE_SECONDS = 10.0
RENEWALS = 5  # in the length of one lease
RETRY_SECONDS = 0.5

log = logging.getLogger(__name__)


class Lease:
    def __init__(self, pool: Pool, process: str) -> None:
        self.worker = ""
        self._pool = pool  # its own, so that a renewal never queues behind other work
        self._process = process
        self._epoch = 0
        self._renewing = asyncio.Lock()
        self._renewed = -math.inf  # when, on the monotonic clock
        self._watched: dict[tuple[str, object], float] = {}  # since when, by worker and `renewed_at`

    async def keep(self) -> None:
        while True:
            await asyncio.sleep(
                max(self._renewed + LEASE_SECONDS / RENEWALS - time.monotonic(), RETRY_SECONDS)
            )
            try:
                # A connection that an outage has left dead must not use up the lease.
                with failing_as("written"):
                    async with asyncio.timeout(LEASE_SECONDS / 2):
                        await self.renew()
            except StoreError as error:
                log.warning("This server can't renew its lease. %s", error)

    async def renew(self) -> None:
        async with self._renewing:
            sql = "update leases set renewed_at = clock_timestamp() where worker = ?"
            if not await self._pool.write((sql, [self.worker])):
                await self._start_another()
            self._forget_if_cut_off()
            self._renewed = time.monotonic()

    async def _start_another(self) -> None:
        if self.worker:
            log.warning("This server was silent past its lease, so its runs are taken over.")
        self._epoch += 1
        worker = f"{self._process}.{self._epoch}"
        sql = "insert into leases values (?, ?, clock_timestamp(), ?)"
        await self._pool.write((sql, [worker, self._process, LEASE_SECONDS]))
        self.worker = worker

    def _forget_if_cut_off(self) -> None:
        """What has kept this server from renewing may have kept the others too."""
        if time.monotonic() - self._renewed > LEASE_SECONDS / 2:
            self._watched.clear()

    async def lock(self, connection: asyncpg.Connection, worker: str) -> None:
        """Keep that lease from being deleted until the transaction ends."""
        if not await execute(connection, [("select from leases where worker = ? for key share", [worker])]):
            raise LeaseLost

    async def confirm(self, pool: Pool, worker: str) -> bool:
        sql = """select seconds - abs(extract(epoch from clock_timestamp() - renewed_at))::float8
            from leases where worker = ?"""
        for _ in range(RENEWALS):
            asked = time.monotonic()
            rows = await pool.fetch(sql, worker)
            # The process may have been paused while the answer was on its way.
            if rows and rows[0][0] - (time.monotonic() - asked) > LEASE_SECONDS / 2:
                return True
            await self.renew()
            if self.worker != worker:
                return False
        raise Outage("The database is too slow to confirm this server's lease.")

    async def end_lapsed(self, pool: Pool) -> None:
        rows = await pool.fetch(
            "select worker, renewed_at, seconds from leases where process != ?", self._process
        )
        self._forget_if_cut_off()
        now, lengths = time.monotonic(), {(worker, at): seconds for worker, at, seconds in rows}
        self._watched = {lease: self._watched.get(lease, now) for lease in lengths}
        lapsed = [lease for lease, since in self._watched.items() if now - since >= lengths[lease]]
        unrenewed = "from leases where worker = ? and renewed_at = ?"
        for lease in lapsed:
            # A server that stopped in the middle of a transaction still holds its row locks.
            disconnect = f"""select pg_terminate_backend(pid) from pg_stat_activity
                where usename = session_user and application_name in (select process {unrenewed})"""
            await pool.fetch(disconnect, *lease)
            delete = f"delete from leases where worker in (select worker {unrenewed} for update skip locked)"
            await pool.write((delete, lease))

    async def give_up(self) -> None:
        with suppress(StoreError, TimeoutError):  # then it lapses
            async with asyncio.timeout(LEASE_SECONDS / RENEWALS):
                await self._pool.write(("delete from leases where process = ?", [self._process]))
