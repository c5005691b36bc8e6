import asyncio
import threading

import pytest

from presetd.errors import ToolError
from presetd.util.threads import Pool, timed_call
from tests.support.clerk import statuses
from tests.support.provider import call, calls, say


@pytest.fixture
def gate():
    gate = threading.Event()
    yield gate
    gate.set()


async def timed(pool, work, run_id="", seconds=20):
    async with timed_call(run_id, seconds):
        return await pool.run(work)


async def occupy(pool, gate, count, run_id=""):
    """Calls that hold a thread each until the gate opens."""
    started = threading.Barrier(count + 1)
    jobs = [timed(pool, lambda: (started.wait(20), gate.wait(20)), run_id) for _ in range(count)]
    tasks = [asyncio.create_task(job) for job in jobs]
    await asyncio.to_thread(started.wait, 20)
    return tasks


async def abandon(tasks):
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


async def test_waiting_for_a_thread_does_not_count_toward_the_timeout(gate, monkeypatch):
    pool, loop = Pool("t", 1, 0), asyncio.get_running_loop()
    first = asyncio.create_task(pool.run(lambda: gate.wait(20)))
    second = asyncio.create_task(timed(pool, lambda: "done"))
    await asyncio.sleep(0)
    monkeypatch.setattr(loop, "time", lambda now=loop.time: now() + 60)
    for _ in range(3):  # long enough for a timeout that is due to fire
        await asyncio.sleep(0)
    gate.set()
    assert (await first, await second) == (True, "done")


async def test_the_timeout_goes_on_after_the_wait(gate):
    pool, other = Pool("t", 1, 0), threading.Event()
    await occupy(pool, other, 1)
    waiting = asyncio.create_task(timed(pool, lambda: gate.wait(20), seconds=0.05))
    await asyncio.sleep(0)
    other.set()
    with pytest.raises(TimeoutError):
        await waiting


async def test_a_call_that_is_cancelled_while_it_waits_never_runs(gate):
    pool, ran = Pool("t", 1, 0), []
    await occupy(pool, gate, 1)
    waiting = asyncio.create_task(timed(pool, lambda: ran.append(1)))
    await asyncio.sleep(0)
    await abandon([waiting])
    gate.set()
    assert await timed(pool, lambda: ran) == []


async def test_a_run_gets_only_its_share_and_is_refused_once_that_hangs(gate):
    pool = Pool("t", 8, 0)
    tasks = await occupy(pool, gate, 4, "greedy")
    more = [asyncio.create_task(timed(pool, lambda: gate.wait(20), "greedy")) for _ in range(8)]
    await asyncio.sleep(0)
    assert await timed(pool, lambda: "mine", "other") == "mine"
    await abandon(tasks)
    for task in more:
        with pytest.raises(ToolError, match="Nothing ran"):
            await task
    assert await timed(pool, lambda: "mine", "other") == "mine"


async def test_hanging_calls_are_replaced_up_to_a_limit(gate):
    pool = Pool("t", 2, 2)
    await abandon(await occupy(pool, gate, 2))
    await abandon(await occupy(pool, gate, 2))
    with pytest.raises(ToolError, match="Nothing ran"):
        await timed(pool, lambda: 1)


async def test_eighty_writes_run_at_once(bench):
    await bench.load(bench.python("import threading\nall = threading.Barrier(80)\ndef f(): all.wait(20)"))
    assert await asyncio.gather(*(bench.call("f", run_id=str(n)) for n in range(80))) == ["null"] * 80


def test_one_runs_hanging_calls_leave_the_tool_to_others(site, provider):
    site.write(
        "t.py",
        "import threading\ngate = threading.Event()\ndef f(n: int): gate.wait(20) if n else gate.set()",
    )
    tool = {"type": "python", "function": "t.py:f", "effect": "read", "timeoutSeconds": 1}
    server = site.serve(tools=[tool], limits={"maxRetries": 0})
    provider.script(
        calls(*(("f", {"n": n + 1}) for n in range(64))), say("No."), call("f", {"n": 0}), say("Yes.")
    )
    hung = server.chat("Go", user="ann")
    assert sum("still hang" in each["result"] for each in hung["tool_calls"]) == 32
    assert statuses(server.chat("Go", user="bob")) == ["succeeded"]
