import pytest

from presetd.runs.lease import Lease
from tests.support import clerk
from tests.support.clerk import ANSWER, ending, statuses
from tests.support.client import ok, refused
from tests.support.provider import call, calls, say

ASK, APPROVER = {"approval": True}, {"approval": "approver"}
WAITING, DONE = ("waiting", "approval"), ("completed", "answered")


def edit(site, ledger, change):
    spec = clerk.spec(ledger, link={"approval": ASK, "approver": APPROVER}.get(change, {}))
    if change == "removed":
        del spec["tools"][1]
    site.preset(systemPrompt="New.", **spec)
    if change == "deleted":
        (site.folder / "agent.yaml").unlink()


@pytest.mark.parametrize(
    ("change", "end", "status"),
    [
        ("prompt", DONE, "succeeded"),
        ("removed", DONE, "denied"),
        ("deleted", DONE, "denied"),
        ("approval", WAITING, "pending"),
        ("approver", WAITING, "pending"),
    ],
)
@pytest.mark.parametrize("crash", [False, True])
def test_an_edit_holds_for_the_next_call_of_a_run(site, provider, ledger, change, end, status, crash):
    server = site.serve(systemPrompt="Old.", **clerk.spec(ledger, store={"effect": "idempotent"}))
    provider.script(calls(("store", {}), ("link", {})), *([say(ANSWER)] if end == DONE else []))
    gate = ledger.hold("store")
    with server.chatting("File it") as events:
        run = next(events).data["run"]
        ledger.wait_for("store")
    edit(site, ledger, change)
    if crash:
        server.stop()
        server = site.start()
    server.reload()
    gate.set()

    run = server.stopped(run["id"])

    assert (ending(run), statuses(run)[1]) == (end, status)
    assert ("link" in ledger.effects) == (status == "succeeded")
    assert any("link was denied" in note for note in run["notes"]) == (status == "denied")
    assert run["tool_calls"][1].get("needs_approver", False) == (change == "approver")
    assert provider.requests[-1]["messages"][0]["content"] == "Old."


def test_a_preset_that_is_broken_after_a_restart_allows_no_call(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger, store={"effect": "idempotent"}))
    provider.script(call("store"), say(ANSWER))
    ledger.hold("store")
    with server.chatting("File it") as events:
        run = next(events).data["run"]
        ledger.wait_for("store")
    server.stop()
    site.write("agent.yaml", "tols: []")

    run = site.start().stopped(run["id"])

    assert (statuses(run), ledger.effects) == (["denied"], ["store"])
    assert "has an error. An earlier attempt may" in run["tool_calls"][0]["result"]


@pytest.mark.parametrize("decision", ["approve", "retry"])
def test_a_waiting_call_that_was_put_under_an_approver_takes_one(
    site, each_database, provider, ledger, decision
):
    first = site.serve(**clerk.spec(ledger, store=ASK if decision == "approve" else {}))
    provider.script(call("store"), say(ANSWER))
    ledger.fail("store", *([524] if decision == "retry" else []))
    app = first.as_key("shop")
    waiting = app.chat("File it", session="s")
    ledger.clear()
    other = site.serve(**clerk.spec(ledger, store=APPROVER))
    first.reload()

    refused(app.decide(waiting, decision), 403, "approver_needed")
    if decision == "approve":
        refused(app.send_chat("/approve", session="s"), 403, "approver_needed")

    assert ledger.effects == []
    assert (ending(ok(other.decide(waiting, decision))), ledger.effects) == (DONE, ["store"])


def test_the_callers_approval_lapses_when_an_approver_is_needed(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger, store=ASK, link=ASK))
    provider.script(calls(("store", {}), ("link", {})), say(ANSWER))
    app = server.as_key("shop")
    waiting = app.chat("File it")
    ok(app.decide(waiting, "approve", 1))
    site.preset(**clerk.spec(ledger, store=ASK, link=APPROVER))
    server.reload()

    run = ok(app.decide(waiting, "approve", 0))

    assert (ending(run), ledger.effects) == (WAITING, ["store"])
    refused(app.decide(run, "approve", 1), 403, "approver_needed")
    assert (ending(ok(server.decide(run, "approve", 1))), ledger.effects) == (DONE, ["store", "link"])


def test_a_lifted_approval_still_holds(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger, store=ASK, link=ASK))
    provider.script(call("store"), call("link"))
    waiting = server.chat("File it")
    site.preset(**clerk.spec(ledger))
    server.reload()

    assert (ending(ok(server.decide(waiting, "approve"))), ledger.effects) == (WAITING, ["store"])


def test_a_repeat_is_not_sent_if_the_tool_is_removed_during_its_pause(site, provider, ledger, monkeypatch):
    server = site.serve(**clerk.spec(ledger, link={"effect": "read"}))
    provider.script(call("link"), say(ANSWER))
    ledger.fail("link", 502)

    async def pause(lease, seconds):
        edit(site, ledger, "removed")
        await server.services.runs.catalogue.refresh()

    monkeypatch.setattr(Lease, "pause", pause)

    assert (statuses(server.chat("File it")), ledger.effects) == (["denied"], ["link"])
