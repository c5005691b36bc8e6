"""What only PostgreSQL has: leases, notices, connections that break, and a URL with a password."""

import asyncio
import time

import pytest

from presetd.contracts.store import Commit, RunRow, SessionRow
from presetd.errors import Conflict, LeaseLost, StoreError
from presetd.store import open_store
from presetd.store.postgres import pool
from tests.support.postgres import cluster, query

SESSION = SessionRow("session_1", "shop", "clerk", "one", None)


@pytest.fixture
def database():
    return cluster().new_database()


def lapse(database, store):
    query(database, "update leases set seconds = 0 where worker = $1", store.worker)


async def start_run(store):
    run = RunRow("run_1", SESSION, None, "running", 1.5, 1, None, store.worker)
    await store.append(Commit(SESSION, 1, b"first", [run]))
    return run


async def test_a_lapsed_lease_frees_its_runs_and_fences_its_writes(store, connect, database):
    run, other = await start_run(store), await connect()
    assert (await store.confirm(run.worker), await other.runs_to_drive()) == (True, [])

    lapse(database, store)

    assert await other.runs_to_drive() == [run]
    for _ in range(2):  # before and after it has a new lease
        with pytest.raises(LeaseLost):
            await store.append(Commit(SESSION, 2, b"late", worker=run.worker))
        assert not await store.confirm(run.worker)
    await store.append(Commit(SESSION, 2, b"again", worker=store.worker))
    assert await store.read(SESSION.id) == [b"first", b"again"]


async def test_a_server_that_stalls_in_a_transaction_holds_up_no_takeover(store, connect, database):
    run, other, stalled = await start_run(store), await connect(), asyncio.Event()

    async def stall(connection):
        await store._lease.lock(connection, run.worker)
        await connection.execute("insert into commits values ('session_1', 2, 'stalled')")
        stalled.set()
        await asyncio.Event().wait()

    stalling = asyncio.create_task(store._pool.transact(stall))
    await stalled.wait()
    lapse(database, store)

    async with asyncio.timeout(10):
        while not await other.runs_to_drive():
            pass
        await other.append(Commit(SESSION, 2, b"taken"))
    stalling.cancel()
    assert await other.read(SESSION.id, 2) == [b"taken"]


async def test_of_the_servers_that_claim_a_run_one_gets_it(store, connect):
    run, others = await start_run(store), [await connect() for _ in range(3)]

    assert sorted(await asyncio.gather(*(other.claim(run) for other in others))) == [False, False, True]


async def test_another_server_is_told_of_a_commit(store, connect, database):
    changed = asyncio.Queue()
    (await connect()).listen(changed.put_nowait)
    listening = (
        "select from pg_stat_activity where datname = current_database() and query ~ '^select pg_notify'"
    )
    async with asyncio.timeout(20):
        while len(await asyncio.to_thread(query, database, listening)) < 2:
            pass

        await start_run(store)

        assert await changed.get() == SESSION.id


@pytest.mark.parametrize("fate", ["made", "lost", "beaten", "made, and the lease lost"])
async def test_a_commit_without_an_acknowledgement_is_made_once(store, connect, database, monkeypatch, fate):
    from asyncpg import Connection

    await start_run(store)
    other, execute = await connect(), Connection.execute

    async def unacknowledged(connection, sql, *values, **options):
        if sql.startswith("insert into commits"):
            writing.append(connection)
        if sql != "commit" or connection not in writing:
            return await execute(connection, sql, *values, **options)
        monkeypatch.undo()
        await execute(connection, "commit" if "made" in fate else "rollback")
        if fate == "beaten":
            await other.append(Commit(SESSION, 2, b"theirs"))
        if "lease" in fate:
            lapse(database, store)
            await other.runs_to_drive()
        raise ConnectionResetError

    writing = []
    monkeypatch.setattr(Connection, "execute", unacknowledged)
    [outcome] = await asyncio.gather(store.append(Commit(SESSION, 2, b"ours")), return_exceptions=True)

    expected = (Conflict, [b"theirs"]) if fate == "beaten" else (type(None), [b"ours"])
    assert Connection.execute is execute
    assert (type(outcome), await other.read(SESSION.id, 2)) == expected


async def test_an_outage_is_an_error_that_passes_and_costs_no_lease(store, connect, database, monkeypatch):
    run, other = await start_run(store), await connect()
    query(database, "update leases set renewed_at = renewed_at - interval '1 hour'")

    with cluster().stopped(), monkeypatch.context() as patch:
        patch.setattr(pool, "RETRY_SECONDS", 0)
        with pytest.raises(StoreError, match="can't be written"):
            await store.append(Commit(SESSION, 2, b"refused"))

    assert await other.runs_to_drive() == []
    await store.append(Commit(SESSION, 2, b"second", worker=run.worker))
    assert await other.read(SESSION.id) == [b"first", b"second"]


@pytest.mark.parametrize("shift", ["1 hour", "-1 hour"])
async def test_a_change_of_the_databases_clock_ends_no_lease_and_prolongs_none(
    store, connect, database, shift
):
    run, other = await start_run(store), await connect()
    assert await other.runs_to_drive() == []
    query(database, f"update leases set renewed_at = renewed_at + interval '{shift}'")
    query(database, f"update runs set claimed_until = now() + interval '{shift}'")
    assert await other.runs_to_drive() == []

    lapse(database, store)

    assert (await other.runs_to_drive(), await other.claim(run)) == ([run], True)


async def test_pruning_spares_a_session_that_is_getting_a_new_run(store, database):
    import asyncpg

    await store.append(Commit(SESSION, 1, b"old"))
    before, writer = time.time(), await asyncpg.connect(database)
    async with writer.transaction(), asyncio.timeout(20):
        await writer.execute("update sessions set changed_at = $1", before + 1)
        pruning = asyncio.create_task(store.prune(before))
        while not await writer.fetch("select from pg_locks where not granted"):
            pass
    await writer.close()

    assert (await pruning, await store.read(SESSION.id)) == (0, [b"old"])


async def test_a_database_of_a_newer_release_is_refused(store, database):
    query(database, "insert into presetd_migrations values (1000)")

    with pytest.raises(StoreError, match="newer release"):
        await open_store(database)


async def test_a_database_that_cannot_hold_every_name_is_refused():
    with pytest.raises(StoreError, match="encoding is LATIN1"):
        await open_store(cluster().new_database("encoding 'LATIN1' template template0"))


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://presetd:s3cret@HERE/postgres", "password authentication failed"),
        ("POSTGRES://presetd@HERE/postgres?password=s3cret", "password authentication failed"),
        ("postgresql://127.0.0.1:s3cret/x@HERE/postgres", "percent-encode"),
        ("postgresql://127.0.0.1:s3cret#x@HERE/postgres", "percent-encode"),
        ("postgresql://presetd:[s3cret]@HERE/postgres", "percent-encode"),
        ("postgresql://presetd:x@s3cret@HERE/postgres", "percent-encode"),
        ("postgresql://presetd@HERE/postgres?password=x&s3cret", "percent-encode"),
        ("postgresql:/presetd:s3cret@HERE/postgres", "starts with postgresql://"),
        ("presetd:s3cret@HERE/postgres", "starts with postgresql://"),
        ("host=127.0.0.1 password=s3cret", "starts with postgresql://"),
        ("mysql://presetd:s3cret@HERE/postgres", "starts with postgresql://"),
    ],
)
async def test_a_bad_url_is_explained_without_its_password(url, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    with pytest.raises(StoreError, match=cause) as refusal:
        await open_store(url.replace("HERE", f"127.0.0.1:{cluster().port}"))

    assert "s3cret" not in str(refusal.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("scheme", "parameters"),
    [
        ("postgresql", "channel_binding=require&connect_timeout=15"),
        ("postgres", "keepalives=1&keepalives_idle=30&gssencmode=disable&connect_timeout=0&"),
        ("postgres", "pgbouncer=true&connection_limit=1&pool_timeout=0&schema=public&supa=base-pooler.x"),
        ("postgresql+asyncpg", "ssl=prefer&options=-c%20statement_timeout%3D9000"),
        ("jdbc:postgresql", "ssl=false&ApplicationName=x&connectTimeout=5"),
    ],
)
async def test_a_url_as_hosts_hand_it_out_opens(database, scheme, parameters, caplog):
    store = await open_store(f"{database.replace('postgresql', scheme, 1)}?{parameters}")
    try:
        await start_run(store)
        assert await store.read(SESSION.id) == [b"first"]
    finally:
        await store.close()
    assert ("channel binding" in caplog.text) == ("channel_binding" in parameters)


async def test_a_urls_schema_holds_the_tables(database):
    query(database, "create schema agents")
    await (await open_store(f"{database}?schema=agents")).close()
    assert query(database, "select schemaname from pg_tables where tablename = 'runs'") == [("agents",)]


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ("ssl=true", "rejected SSL"),
        ("sslmode=require&channel_binding=require", "rejected SSL"),
        ("sslmode=verify-full", "rejected SSL"),
        ("sslrootcert=system", "rejected SSL"),
        ("sslmod=require", "sslmod"),
        ("connect_timeout=soon", "values after"),
    ],
)
async def test_a_url_that_asks_for_tls_never_connects_without_it(database, parameters, cause):
    with pytest.raises(StoreError, match=cause):
        await open_store(f"{database}?{parameters}")
