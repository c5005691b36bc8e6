"""A PostgreSQL of the tests' own, in a temporary folder and on loopback."""

import asyncio
import atexit
import functools
import itertools
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from tests.support.needs import need

SECONDS = 120


def _programs():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


def query(url, sql, *values):
    """Its rows. It has a thread of its own, so that async tests can call it too."""
    import asyncpg

    async def ask():
        connection = await asyncpg.connect(url)
        try:
            return [tuple(row) for row in await connection.fetch(sql, *values, timeout=SECONDS)]
        finally:
            await connection.close()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, ask()).result()


class Cluster:
    def __init__(self):
        self.password = secrets.token_hex(8)
        self._numbers = itertools.count()
        # PostgreSQL refuses to run as root, and its own user can't enter pytest's folders.
        self._user = "postgres" if os.geteuid() == 0 else None
        self._folder = Path(tempfile.mkdtemp(prefix="presetd-postgres-"))
        atexit.register(shutil.rmtree, self._folder)
        (self._folder / "password").write_text(self.password)
        if self._user:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, self._user)
        options = "--username=presetd --pwfile=password --auth=password --encoding=UTF8 --no-locale --no-sync"
        self._run("initdb", "--pgdata=data", *options.split())
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.start()
        atexit.register(self.stop)

    def start(self):
        # Without fsync a commit still survives the death of every process, which is all that a test causes.
        options = f"-h 127.0.0.1 -p {self.port} -c unix_socket_directories= -c fsync=off"
        self._run("pg_ctl", "start", "--pgdata=data", "--log=log", "-o", options)

    def stop(self, mode="immediate"):
        self._run("pg_ctl", "stop", "--pgdata=data", f"--mode={mode}")

    @contextmanager
    def stopped(self, mode="immediate"):
        """`immediate` is a crash, and `fast` an orderly stop."""
        self.stop(mode)
        try:
            yield
        finally:
            self.start()

    def pid(self):
        return int((self._folder / "data" / "postmaster.pid").read_text().split()[0])

    def url(self, name):
        return f"postgresql://presetd:{self.password}@127.0.0.1:{self.port}/{name}"

    def new_database(self, options=""):
        name = f"test_{next(self._numbers)}"
        query(self.url("postgres"), f"create database {name} {options}")
        return self.url(name)

    def dump(self, url):
        """Its tables and rows as plain SQL."""
        lines = self._run("pg_dump", "--inserts", "--no-owner", url).splitlines(keepends=True)
        return "".join(line for line in lines if not line.startswith(("--", "\\", "\n", "SET ", "SELECT ")))

    def load(self, dump):
        """A new database that holds it."""
        url = self.new_database()
        self._run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", url, input=dump)
        return url

    def _run(self, program, *arguments, input=None):
        done = subprocess.run(
            [_programs() / program, *arguments],
            cwd=self._folder,
            user=self._user,
            input=input,
            capture_output=True,
            encoding="utf-8",
            timeout=SECONDS,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@functools.cache
def cluster():
    """This process's one cluster, started when it is first needed."""
    need(_programs(), "Install PostgreSQL's server, such as with `apt-get install postgresql`.")
    need(find_spec("asyncpg"), "Install presetd with its `postgres` extra.")
    return Cluster()
