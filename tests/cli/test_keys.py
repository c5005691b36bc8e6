import os
import pty
import subprocess
import sys

import pytest
from click.testing import CliRunner

from presetd.cli import main
from tests.support.client import SECONDS, Client, ok, refused


@pytest.fixture
def keys(site, monkeypatch):
    monkeypatch.chdir(site.root)
    return lambda *arguments: CliRunner().invoke(main, ["keys", *arguments, "--database", site.database])


def test_a_running_server_takes_a_new_key_and_refuses_a_revoked_one_at_once(site, keys):
    site.preset("other")
    server = site.serve()

    [secret] = site.cli("keys", "create", "shop", "--preset", "agent").stdout.splitlines()

    shop = Client(server.url, secret)
    assert [preset["id"] for preset in ok(shop.get("/v1/presets"))["data"]] == ["agent"]
    assert keys("revoke", "shop").exit_code == 0
    refused(shop.get("/v1/presets"), 401, "invalid_key")


def test_one_key_of_a_name_is_revoked_by_its_id_and_no_secret_is_kept(site, keys):
    secret = keys("create", "shop").stdout.strip()
    keys("create", "shop", "--role", "ADMIN")

    keys("revoke", keys("list").stdout.splitlines()[1].split()[0])

    listing = keys("list").stdout
    rows = [line.split() for line in listing.splitlines()[1:]]
    assert [(row[2], row[-1]) for row in rows] == [("app", "revoked"), ("admin", "active")]
    assert secret not in listing + str([p.read_bytes() for p in site.root.glob("state/*") if p.is_file()])


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["create", "Admin"], "reserved"),
        (["create", ""], "1 to 64"),
        (["create", "shop", "--role", "king"], "king"),
        (["create", "shop", "--role", "admin", "--preset", "a"], "admin"),
        (["create", "shop", "--preset", "a,b"], "--preset"),
        (["create", "shop", "--preset", "clerk.yaml"], "--preset"),
        (["revoke", "nobody"], "No active key"),
    ],
)
def test_a_mistake_is_named_and_prints_no_key(keys, arguments, told):
    keys("create", "first")

    result = keys(*arguments)

    assert (result.exit_code > 0, result.stdout) == (True, "")
    assert told in result.stderr


def test_it_says_when_the_database_is_new_since_the_servers_may_be_elsewhere(site, keys):
    first, second = keys("create", "shop"), keys("create", "portal")

    assert (site.database in first.stderr, second.stderr) == (True, "")
    assert len(first.stdout.splitlines()) == 1


def test_a_name_in_use_is_pointed_out_though_its_key_is_revoked(keys):
    keys("create", "shop")
    old = keys("list").stdout.splitlines()[1].split()[0]
    assert keys("revoke", "shop").stdout == f"Revoked {old} (shop, app).\n"

    again = keys("create", "shop")

    assert f"{old} (app, revoked)" in again.stderr and "conversations" in again.stderr
    assert again.stdout.startswith("pd_")


@pytest.mark.parametrize(("typed", "made"), [("\n", 0), ("y\n", 1)])
def test_on_a_terminal_a_name_in_use_needs_a_yes(site, keys, typed, made):
    keys("create", "shop")
    person, terminal = pty.openpty()
    os.write(person, typed.encode())
    command = [sys.executable, "-m", "presetd", "keys", "create", "shop", "--database", site.database]

    done = subprocess.run(command, stdin=terminal, stdout=terminal, stderr=subprocess.PIPE, timeout=SECONDS)

    os.close(person)
    os.close(terminal)
    assert b"is in use" in done.stderr and b"Make the key?" in done.stderr
    assert (done.returncode, keys("list").stdout.count("shop")) == (1 - made, 1 + made)
