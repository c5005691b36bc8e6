"""Two server processes on one PostgreSQL, one of which dies or is paused; and a database that restarts."""

import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest

from presetd.runs import supervisor
from presetd.sessions import feed
from presetd.store.postgres import lease, pool
from tests.support import clerk
from tests.support.clerk import ANSWER, ending, statuses, until
from tests.support.client import ok, read_events, refused, text_of
from tests.support.postgres import cluster, query
from tests.support.provider import call, say

# `presetd` with a short lease. With PAUSE_AT it stops itself, once, just after that call of the store.
SHORT_LEASE = """
import os, signal
from presetd.cli import main
from presetd.store import postgres

postgres.lease.LEASE_SECONDS = 3
append, fetch, place = postgres.PostgresStore.append, postgres.Pool.fetch, os.environ.get("PAUSE_AT")

def pause(here):
    global place
    if place == here:
        place = None
        os.kill(os.getpid(), signal.SIGSTOP)

async def append_and_pause(store, commit):
    await append(store, commit)
    if b"CallStarted" in commit.events:
        pause("commit")

async def fetch_and_pause(pool, sql, *values):
    rows = await fetch(pool, sql, *values)
    if "extract(epoch" in sql:
        pause("confirmation")
    return rows

postgres.PostgresStore.append, postgres.Pool.fetch = append_and_pause, fetch_and_pause
main()
"""
PAST_ITS_LEASE = "silent past its lease"


@pytest.fixture
def site(site, ledger):
    site.database = cluster().new_database()
    site.preset(**clerk.spec(ledger))
    return site


def pair(site, **env):
    """A server with a short lease and an ordinary one, started at once on the empty database."""
    with ThreadPoolExecutor() as threads:
        first = threads.submit(site.spawn, command=(sys.executable, "-c", SHORT_LEASE), env=env)
        second = threads.submit(site.spawn)
        return first.result(), second.result()


def told(events):
    return [(event.id, event.name, event.data) for event in events]


def test_a_killed_servers_client_goes_on_at_the_other(site, provider, ledger):
    provider.script(*clerk.steps())
    ledger.hold("link")
    first, second = pair(site)
    with first.chatting("File it") as events:
        had = until(events, "tool.finished") + until(events, "tool.started")
        ledger.wait_for("store", "link")
        first.kill()
    run_id = had[0].data["run"]["id"]

    had += second.events(run_id, had[-1].id)

    assert told(had) == told(second.events(run_id))
    run = had[-1].data["run"]
    assert (ending(run), statuses(run)) == (("waiting", "outcome_unknown"), ["succeeded", "unknown"])
    assert (ok(second.decide(run, "succeeded"))["text"], ledger.effects) == (ANSWER, ["store", "link"])
    assert cluster().password not in "".join(first.output + second.output)


def test_a_paused_server_writes_nothing_of_the_generation_that_it_was_in(site, provider, ledger):
    gate = threading.Event()
    provider.script(call("store").hold(gate), *clerk.steps())
    first, second = pair(site)
    with first.chatting("File it", session="s") as events:
        run_id = next(events).data["run"]["id"]
        provider.wait_for_requests(1)
        first.process.send_signal(signal.SIGSTOP)
        os.waitpid(first.process.pid, os.WUNTRACED)
        gate.set()
        run = second.stopped(run_id)

        first.process.send_signal(signal.SIGCONT)

        assert list(events)[-1].data["run"] == run
    first.wait_for_output(PAST_ITS_LEASE)
    provider.script(say("Hello."))
    assert first.chat("Hi", session="s")["text"] == "Hello."
    assert first.kill(signal.SIGTERM) == 0
    assert (ok(second.get(f"/v1/runs/{run_id}")), run["text"], ledger.effects) == (
        run,
        ANSWER,
        ["store", "link"],
    )


@pytest.mark.parametrize("place", ["commit", "confirmation"])
def test_a_server_paused_just_before_a_tool_never_starts_it(site, provider, ledger, place):
    provider.script(*clerk.steps())
    first, second = pair(site, PAUSE_AT=place)
    with first.chatting("File it") as events:
        run = second.stopped(next(events).data["run"]["id"])
    assert (ending(run), ledger.effects) == (("waiting", "outcome_unknown"), [])
    run = ok(second.decide(run, "retry"))

    first.process.send_signal(signal.SIGCONT)

    first.wait_for_output(PAST_ITS_LEASE)
    assert first.kill(signal.SIGTERM) == 0
    assert (ok(second.get(f"/v1/runs/{run['id']}")), ledger.effects) == (run, ["store", "link"])


def test_restarts_of_the_database_lose_no_event_and_repeat_no_write(site, provider, ledger):
    provider.script(*clerk.steps())
    gates = {"fast": ledger.hold("store"), "immediate": ledger.hold("link")}
    other, server = pair(site)
    had = []
    with server.chatting("File it") as events:
        for done, (mode, gate) in enumerate(gates.items(), 1):
            had += until(events, "tool.started")
            ledger.wait_for(*["store", "link"][:done])
            with cluster().stopped(mode):
                gate.set()
        had += events
    run = had[-1].data["run"]

    assert (run["text"], run["retries"], ledger.effects) == (ANSWER, [], ["store", "link"])
    replay = other.events(run["id"])
    assert text_of(replay) == text_of(had)
    assert told(e for e in replay if e.name != "text.delta") == told(e for e in had if e.name != "text.delta")


@contextmanager
def refusing(database):
    name, admin = database.rpartition("/")[2], cluster().url("postgres")
    query(admin, f"alter database {name} allow_connections false")
    query(admin, "select pg_terminate_backend(pid) from pg_stat_activity where datname = $1", name)
    yield
    query(admin, f"alter database {name} allow_connections true")


@contextmanager
def standing_still(database):
    pids = [
        pid for (pid,) in query(database, "select pid from pg_stat_activity where pid != pg_backend_pid()")
    ]
    with ExitStack() as stack:
        for pid in [cluster().pid(), *pids]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSTOP)
                stack.callback(os.kill, pid, signal.SIGCONT)
        yield


@pytest.mark.parametrize("outage", [refusing, standing_still, lambda _: cluster().stopped()])
def test_runs_and_streams_outlast_an_outage_longer_than_a_lease(
    site, provider, ledger, monkeypatch, caplog, outage
):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 3)
    monkeypatch.setattr(pool, "RETRY_SECONDS", 0.2)
    speaking, writing = threading.Event(), ledger.hold("store")
    provider.script(say("One two three").hold(speaking, 2), *clerk.steps())
    first, second = site.start(), site.start()
    with ExitStack() as stack:
        spoken = stack.enter_context(first.chatting("Count"))
        words = until(spoken, "text.delta")
        filed = stack.enter_context(second.chatting("File it"))
        run_id = next(filed).data["run"]["id"]
        followed = read_events(stack.enter_context(first.stream("GET", f"/v1/runs/{run_id}/events")))
        ledger.wait_for("store")

        with outage(site.database):
            writing.set()
            time.sleep(4)  # the outage's length
        run = list(filed)[-1].data["run"]
        speaking.set()

        assert (run["text"], run["retries"], ledger.effects) == (ANSWER, [], ["store", "link"])
        assert list(followed)[-1].data["run"] == run
        assert text_of([*words, *spoken]) == "One two three"
    assert PAST_ITS_LEASE not in caplog.text


@pytest.mark.parametrize("by", ["notices", "polls"])
def test_any_server_streams_decides_and_cancels_any_run(site, provider, ledger, monkeypatch, by):
    if by == "notices":
        monkeypatch.setattr(feed, "POLL_SECONDS", 600)
        monkeypatch.setattr(supervisor, "SWEEP_SECONDS", 600)
    else:
        monkeypatch.setattr("presetd.store.postgres.notices.Notices.send", lambda *arguments: None)
    gate = threading.Event()
    provider.script(call("store"), say("One two three").hold(gate, 2), say("Never").hold(threading.Event()))
    first, second = site.serve(**clerk.spec(ledger, store={"approval": True})), site.start()

    run = first.chat_events("File it", session="s")[-1].data["run"]
    body = {"call": run["tool_calls"][0]["id"], "decision": "approve", "stream": True}
    with second.stream("POST", f"/v1/runs/{run['id']}/decisions", json=body) as response:
        had = until(read_events(response), "text.delta")
    with first.stream(
        "GET", f"/v1/runs/{run['id']}/events", headers={"Last-Event-ID": had[-1].id}
    ) as response:
        gate.set()
        assert (text_of([*had, *read_events(response)]), ledger.effects) == ("One two three", ["store"])

    with first.chatting("More", session="s") as events:
        run_id = next(events).data["run"]["id"]
        provider.wait_for_requests(3)
        refused(second.send_chat("Too", session="s"), 409, "session_busy")
        ok(second.post(f"/v1/runs/{run_id}/cancel"))
        assert ending(list(events)[-1].data["run"]) == ("cancelled", "cancelled")
