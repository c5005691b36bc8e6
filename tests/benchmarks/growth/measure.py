"""The measurements, and the manual's tables of them."""

import asyncio
import time
from contextlib import AsyncExitStack
from functools import partial
from itertools import count
from statistics import median
from typing import NamedTuple

from tests.benchmarks.growth.stage import Stage
from tests.support.postgres import cluster

NOISE = 1.5  # how far a ratio may pass its job's
MAX_WAIT_SECONDS = 0.25
CLIENTS = 16
TURNS_IN_A_SESSION = 4


class Row(NamedTuple):
    work: str
    job: int
    usual: float  # CPU seconds
    tenfold: float
    wait: float | None  # a second caller's longest, at ten times the size

    @property
    def outgrows_its_job(self):
        return self.tenfold > self.usual * self.job * NOISE


async def growth(model, case, size, rounds):
    """A server of each size. They take turns, after a round that warms them up and has the second caller."""
    async with Stage(model) as usual, Stage(model) as tenfold:
        works = [await case(usual, size), await case(tenfold, 10 * size)]
        so_far, rows = [usual.server.cpu_seconds(), tenfold.server.cpu_seconds()], []
        for pair in zip(*works, strict=True):
            seconds, wait = so_far, None
            if pair[0].do:
                await _cpu(usual, pair[0])
                wait = await tenfold.longest_wait(partial(_cpu, tenfold, pair[1]))
                played = [[await _cpu(usual, pair[0]), await _cpu(tenfold, pair[1])] for _ in range(rounds)]
                seconds = map(median, zip(*played, strict=True))
            rows.append(Row(pair[0].name, pair[0].job, *seconds, wait))
        return rows


async def _cpu(stage, work):
    before = stage.server.cpu_seconds()
    for _ in range(work.times):
        await work.do()
    return (stage.server.cpu_seconds() - before) / work.times


def growth_table(results):
    lines = [
        "| usual size | work | CPU | at ten times the size | ratio | the job's | longest wait |",
        "| --- | --- | ---: | ---: | ---: | ---: | ---: |",
    ]
    for name, rows in results.items():
        lines += [
            f"| {'' if index else name} | {row.work} | {1000 * row.usual:,.1f} ms "
            f"| {1000 * row.tenfold:,.1f} ms | {row.tenfold / row.usual:.1f} | {row.job} "
            f"| {_milliseconds(row.wait)} |"
            for index, row in enumerate(rows)
        ]
    return "\n".join(lines)


def _milliseconds(seconds):
    return "" if seconds is None else f"{1000 * seconds:,.0f} ms"


async def stall(model, job):
    async with Stage(model) as stage:
        return await stage.longest_wait(await job(stage))


def stalls_table(waits):
    lines = ["| one caller's job | a second caller's longest wait |", "| --- | ---: |"]
    return "\n".join(lines + [f"| {name} | {_milliseconds(wait)} |" for name, wait in waits.items()])


async def databases(model, sessions, rounds):
    """For each set-up, the servers' CPU seconds for a turn and the turns in a second."""
    shared = cluster().new_database()
    plans = {
        "SQLite": ["presetd.db"],
        "PostgreSQL, one server": [cluster().new_database()],
        "PostgreSQL, two servers": [shared, shared],
    }
    async with AsyncExitStack() as stack:
        groups = {
            name: [await stack.enter_async_context(Stage(model)) for _ in plans[name]] for name in plans
        }
        for name, stages in groups.items():
            for stage, database in zip(stages, plans[name], strict=True):
                await stage.start(database)
        played, numbers = {name: [] for name in plans}, count()
        for _ in range(rounds + 1):
            for name, stages in groups.items():
                played[name].append(await _play(stages, [next(numbers) for _ in range(sessions)]))
    return {name: tuple(map(median, zip(*each[1:], strict=True))) for name, each in played.items()}


async def _play(stages, sessions):
    """A session's turns go to the servers in turn, as a load balancer with no affinity sends them."""
    turns, left = len(sessions) * TURNS_IN_A_SESSION, iter(sessions)

    async def client():
        for session in left:
            for turn in range(TURNS_IN_A_SESSION):
                await stages[(session + turn) % len(stages)].turn(session=str(session))

    def cpu():
        return sum(stage.server.cpu_seconds() for stage in stages)

    before, began = cpu(), time.perf_counter()
    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return (cpu() - before) / turns, turns / (time.perf_counter() - began)


def databases_table(results):
    lines = [
        "| store | servers' CPU a turn | beside SQLite | turns a second |",
        "| --- | ---: | ---: | ---: |",
    ]
    lines += [
        f"| {name} | {1000 * cpu:.1f} ms | {cpu / results['SQLite'][0]:.1f} | {rate:.0f} |"
        for name, (cpu, rate) in results.items()
    ]
    return "\n".join(lines)
