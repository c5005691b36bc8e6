"""The machine's clock is set back an hour while a server runs."""

import time

import pytest

from presetd.web.auth.sign_ins import SignIns
from tests.support.client import ok, refused
from tests.support.provider import error, say


@pytest.fixture
def set_back(monkeypatch):
    seconds, nanoseconds = time.time, time.time_ns

    def change():
        monkeypatch.setattr(time, "time", lambda: seconds() - 3600)
        monkeypatch.setattr(time, "time_ns", lambda: nanoseconds() - 3600 * 10**9)

    return change


def test_a_key_with_a_rate_limit_gets_a_new_minute(site, each_database, set_back):
    app = site.serve().as_key("shop", rpm=2)
    before = [app.get("/v1/presets").status_code for _ in range(3)]
    set_back()

    assert before == [app.get("/v1/presets").status_code for _ in range(3)] == [200, 200, 429]


def test_runs_are_still_listed_newest_first(site, provider, set_back):
    server = site.serve()
    provider.script(say("Old."), say("New."))
    server.chat("Hi")
    set_back()
    server.chat("Hi")

    assert [run["text"] for run in ok(server.get("/v1/runs"))["data"]] == ["New.", "Old."]


def test_a_run_gets_no_more_time(site, provider, set_back):
    provider.respond = lambda body: set_back() or error(429, headers={"Retry-After": "25"})

    run = site.serve(limits={"deadlineSeconds": 20}).chat("Hi", status=504)

    assert [retry["restart_boundary"] for retry in run["retries"]] == ["budget_spent"]


def test_a_sign_in_link_lasts_no_longer(site, set_back):
    server = site.serve()
    keys = server.services.keys
    link = server.on_loop(
        SignIns(server.services.runs.store, keys).new_link(server.on_loop(keys.own_admin()))
    )
    set_back()

    refused(server.post("/admin/api/session", json={"link": link}), 401, "invalid_link")
