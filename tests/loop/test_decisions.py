import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import clerk
from tests.support.clerk import ANSWER, ending, statuses
from tests.support.client import ok, refused
from tests.support.provider import call, calls, say

ASK = {"approval": True}
STORE, LINK = ("store", {}), ("link", {})


def test_calls_before_the_held_one_run_and_those_after_it_wait(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger, link=ASK, store={"repeatable": True}))
    provider.script(calls(STORE, LINK, STORE), say(ANSWER))

    waiting = server.chat("File it")

    assert (ending(waiting), ledger.effects) == (("waiting", "approval"), ["store"])
    assert statuses(waiting) == ["succeeded", "pending", "pending"]
    refused(server.decide(waiting, "approve", 2), 409, "not_waiting")
    refused(server.as_key("stranger").decide(waiting, "approve", 1), 404)
    run = ok(server.decide(waiting, "approve", 1))
    assert (run["text"], ledger.effects) == (ANSWER, ["store", "link", "store"])
    assert run["tool_calls"][1]["decided_by"] == "admin"
    assert run["created_at"] < run["tool_calls"][1]["decided_at"] < run["ended_at"]


@pytest.mark.parametrize(("word", "effects"), [("/Approve", ["store", "link"]), ("/deny too dear", [])])
def test_a_command_decides_every_waiting_call(site, provider, ledger, word, effects):
    server = site.serve(**clerk.spec(ledger, store=ASK, link=ASK))
    provider.script(calls(STORE, LINK), say(ANSWER))
    waiting = server.chat("File it", session="s")

    run = server.chat(word, session="s")

    assert (run["id"], run["text"], ledger.effects) == (waiting["id"], ANSWER, effects)
    assert ("too dear" in str(provider.requests[1])) == (not effects)
    assert server.chat(word, session="s")["text"] == "No call waits for approval."


def test_an_approval_survives_a_restart_and_counts_once_among_two_servers(site, provider, ledger):
    first = site.serve(systemPrompt="Old.", **clerk.spec(ledger, store=ASK))
    provider.script(*clerk.steps())
    waiting = first.chat("File it")
    first.stop()
    servers = [site.serve(systemPrompt="New.", **clerk.spec(ledger)), site.start()]

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda server: server.decide(waiting, "approve"), servers * 4))

    assert sorted(answer.status_code for answer in answers) == [200] + [409] * 7
    assert (servers[0].stopped(waiting["id"])["text"], ledger.effects) == (ANSWER, ["store", "link"])
    assert provider.requests[-1]["messages"][0]["content"] == "Old."


def test_a_tool_that_the_preset_has_lost_can_only_be_denied(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger, store=ASK))
    provider.script(call("store"), say("Then not."))
    waiting = server.chat("File it", session="s")
    site.preset(tools=["clock"])
    server.reload()

    refused(server.decide(waiting, "approve"), 409, "tool_removed")
    refused(server.send_chat("/approve", session="s"), 409, "tool_removed")

    assert (statuses(ok(server.decide(waiting, "deny"))), ledger.effects) == (["denied"], [])


def test_a_cancelled_run_takes_no_approval(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger, store=ASK))
    provider.script(call("store"))

    run = ok(server.post(f"/v1/runs/{server.chat('File it')['id']}/cancel"))

    refused(server.decide(run, "approve"), 409, "not_waiting")
    assert (statuses(run), ledger.effects) == (["skipped"], [])


@pytest.mark.parametrize(("approval", "status"), [(True, "completed"), (False, "failed")])
def test_only_the_wait_for_a_person_is_kept_off_the_deadline(
    site, provider, ledger, monkeypatch, approval, status
):
    server = site.serve(**clerk.spec(ledger, store={"approval": approval}))
    gate = None if approval else ledger.hold("store")
    provider.respond = clerk.model
    with server.chatting("File it") as events:
        run = list(events)[-1].data["run"] if approval else next(events).data["run"]
        if gate:
            ledger.wait_for("store")
    server.stop()
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3600)

    server = site.start()
    run = ok(server.decide(run, "approve")) if approval else server.stopped(run["id"])

    assert (run["status"], ledger.effects) == (status, ["store", "link"] if approval else ["store"])


def test_nobody_is_asked_about_a_call_that_cannot_run(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger, store=ASK, link=ASK))
    provider.script(calls(STORE, ("link", "{broken")), say(ANSWER))
    waiting = server.chat("File it")

    refused(server.decide(waiting, "approve", 1), 409, "not_waiting")

    assert statuses(ok(server.decide(waiting, "approve", 0))) == ["succeeded", "failed"]


def test_a_call_that_has_started_can_no_longer_be_denied(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger))
    ledger.fail("store", 500)
    provider.script(call("store"), calls(STORE, STORE), say(ANSWER))
    earlier = server.chat("File it", session="s")
    server.chat("/cancel", session="s")
    waiting = server.chat("Twice more", session="s")
    ok(server.decide(earlier, "failed"))  # the second call now needs no approval
    gate = ledger.hold("store")

    with ThreadPoolExecutor(1) as pool:
        denied = pool.submit(server.decide, waiting, "deny", 0)
        ledger.wait_for("store", "store")
        try:
            refused(server.decide(waiting, "deny", 1), 409, "not_waiting")
        finally:
            gate.set()

    assert statuses(ok(denied.result())) == ["denied", "succeeded"]


def test_a_busy_session_names_only_the_unknown_call_as_unknown(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger, store=ASK, link=ASK))
    ledger.fail("store", 500)
    provider.script(calls(STORE, LINK))
    ok(server.decide(server.chat("File it", session="s"), "approve", 0))

    message = refused(server.send_chat("Well?", session="s"), 409)["message"]

    assert "the outcome of store {} is unknown" in message


@pytest.mark.parametrize("ended", [False, True])
@pytest.mark.parametrize("verdict", ["succeeded", "failed"])
def test_the_model_learns_the_verdict_and_the_remarks(site, provider, ledger, verdict, ended):
    server = site.serve(**clerk.spec(ledger))
    ledger.fail("store", 500)
    provider.script(call("store"), say(ANSWER))
    waiting = server.chat("File it", session="s")
    if ended:
        server.chat("/cancel", session="s")

    run = ok(server.decide(waiting, verdict, result={"id": 7}, reason="I rang them."))
    if ended:
        server.chat("Well?", session="s")

    told = provider.requests[1]["messages"][-1]["content"]
    assert told.endswith(f'this call {verdict}. Reason: I rang them.\nResult: {{"id":7}}')
    assert run["tool_calls"][0]["result"] == '{"id":7}'


def test_a_run_says_what_it_waits_for_and_a_call_keeps_every_decision(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger, store=ASK, link={"approval": "approver"}))
    ledger.fail("store", 500)
    provider.script(calls(STORE, LINK))
    app = server.as_key("shop")

    def needs(run):
        assert ok(app.get(f"/v1/runs/{run['id']}")) == app.stopped(run["id"]) == run
        return [(wait["name"], wait["need"]) for wait in run["waiting_for"]]

    run = app.chat("File it")
    store = {"run": run["id"], "call": run["tool_calls"][0]["id"], "name": "store", "arguments": {}}
    assert run["waiting_for"][0] == store | {"need": "approval"}
    assert needs(run) == [("store", "approval"), ("link", "approver")]
    assert needs(ok(app.decide(run, "approve", 0))) == [("store", "outcome"), ("link", "approver")]
    assert needs(ok(server.decide(run, "succeeded", 0))) == [("link", "approver")]
    run = ok(app.post(f"/v1/runs/{run['id']}/cancel"))

    assert needs(run) == []
    store, link = run["tool_calls"]
    assert [(d["decision"], d["by"]) for d in store["decisions"]] == [
        ("approve", "shop"),
        ("succeeded", "admin"),
    ]
    assert (store["decided_by"], store["decided_at"]) == ("admin", store["decisions"][1]["at"])
    assert link["decisions"] == []
