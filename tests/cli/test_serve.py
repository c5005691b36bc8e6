import signal
import socket
import sys
import threading

import pytest

from tests.support.client import Client, ok, refused
from tests.support.provider import say
from tests.support.server import ADMIN_KEY


@pytest.fixture
def refusal(site):
    def serve(*arguments, **options):
        result = site.cli("serve", *arguments, **options)
        assert (result.returncode, "Traceback" in result.stderr) == (1, False), result.stderr
        return result.stderr

    return serve


def test_the_first_start_prints_an_admin_key_once(site):
    site.preset()
    first = site.spawn(env={"PRESETD_ADMIN_KEY": ""})
    key = first.wait_for_output(r"admin key.*: (\S+)")[1]
    assert first.url.startswith("http://127.0.0.1:")
    assert first.kill(signal.SIGINT) == 0

    second = site.spawn(env={"PRESETD_ADMIN_KEY": ""})

    second.wait_for_output("^curl ")
    assert "pd_" not in "".join(second.output)
    ok(Client(second.url, key).get("/v1/presets"))
    refused(second.get("/v1/presets"), 401)


def test_no_admin_key_is_printed_into_the_journal(site):
    site.preset()
    as_a_service = (
        "import os, runpy; out = os.fstat(1); os.environ['JOURNAL_STREAM'] = f'{out.st_dev}:{out.st_ino}';"
        "runpy.run_module('presetd', run_name='__main__')"
    )

    server = site.spawn(env={"PRESETD_ADMIN_KEY": ""}, command=(sys.executable, "-c", as_a_service))

    server.wait_for_output("^curl ")
    assert "pd_" not in "".join(server.output) and "keys create" in "".join(server.output)


def test_a_broken_file_is_logged_and_a_new_one_is_served_unasked(site):
    site.write("broken.yaml", "tools:\n\t- clock\n")
    server = site.spawn()

    site.preset()

    server.wait_for_output(r"broken.yaml:2:1.*tab")
    server.wait_for_output("Serving agent at revision")
    assert server.chat("/new")["status"] == "completed"
    assert ADMIN_KEY not in "".join(server.output)


def test_kill_9_loses_no_acknowledged_message(site, provider):
    site.preset()
    server = site.spawn()
    provider.script(say("One."), say("Lost.").hold(threading.Event()), say("Two."))
    first = server.chat("First", session="s")
    with server.chatting("Second", session="s") as events:
        second = next(events).data["run"]
        provider.wait_for_requests(2)
        server.kill()

    server = site.start()

    assert server.stopped(second["id"])["status"] == "completed"
    assert ok(server.get(f"/v1/runs/{first['id']}")) == first
    assert [message["text"] for message in server.session("s")["messages"]] == [
        "First",
        "One.",
        "Second",
        "Two.",
    ]


def test_a_port_in_use_is_named_also_when_it_comes_from_dotenv(site, refusal):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        (site.root / ".env").write_bytes(f"\ufeffPRESETD_PORT={port}\r\n".encode())

        assert f"127.0.0.1:{port}: Address already in use. Choose" in refusal()


def test_a_file_that_is_no_database_is_named_and_left_alone(site, refusal):
    (site.root / "notes.txt").write_text("My notes. " * 20)

    assert "notes.txt can't be opened" in refusal("--port", "0", "--database", "notes.txt")
    assert (site.root / "notes.txt").read_text() == "My notes. " * 20


def test_a_lost_admin_key_is_replaced_by_revoking_it(site):
    first = site.spawn(env={"PRESETD_ADMIN_KEY": ""})
    lost = first.wait_for_output(r"admin key.*: (\S+)")[1]
    first.kill()

    assert site.cli("keys", "revoke", "admin").returncode == 0

    second = site.spawn(env={"PRESETD_ADMIN_KEY": ""})
    ok(Client(second.url, second.wait_for_output(r"admin key.*: (\S+)")[1]).get("/v1/presets"))
    refused(Client(second.url, lost).get("/v1/presets"), 401)
