import socket

import pytest

from tests.support import clerk
from tests.support.clerk import ANSWER, HANG_UP, ending, report, statuses, until
from tests.support.client import ok, refused
from tests.support.provider import call, calls, say

BOTH = (("store", {}), ("link", {}))


@pytest.mark.parametrize("fault", [500, 502, 504, HANG_UP, "timeout"])
def test_a_write_with_an_unknown_outcome_waits_and_is_not_repeated(site, provider, ledger, fault):
    server = site.serve(**clerk.spec(ledger, link={"timeoutSeconds": 1 if fault == "timeout" else 60}))
    ledger.hold("link") if fault == "timeout" else ledger.fail("link", fault)
    provider.script(call("store", id="c1"), call("link"))

    run = server.chat("File it", session="s")

    assert (ending(run), statuses(run)) == (("waiting", "outcome_unknown"), ["succeeded", "unknown"])
    assert ledger.effects == ["store", "link"]
    [entry] = run["retries"]
    assert entry.pop("reason")
    assert entry == {
        "retry_scope": "tool_call",
        "completion_event": None,
        "restart_boundary": "side_effect",
        "earlier_tool_results": ["c1"],
        "verification": "none",
        "outcome": "unknown",
    }
    assert "/decisions" in refused(server.send_chat("Well?", session="s"), 409, "session_busy")["message"]


@pytest.mark.parametrize(
    ("decision", "effects", "status", "settled"),
    [
        ("retry", ["store", "store"], "succeeded", ("tool_result", "succeeded")),
        ("succeeded", ["store"], "succeeded", ("decision", "succeeded")),
        ("failed", ["store"], "failed", ("decision", "stopped")),
    ],
)
def test_a_decision_settles_an_unknown_call(site, provider, ledger, decision, effects, status, settled):
    server = site.serve(**clerk.spec(ledger))
    ledger.fail("store", 500)
    provider.script(call("store"), say(ANSWER))
    waiting = server.chat("File it")
    refused(server.decide(waiting, "approve"), 409, "wrong_decision")

    run = ok(server.decide(waiting, decision, result={"id": 7}))

    assert (run["text"], ledger.effects, statuses(run)) == (ANSWER, effects, [status])
    assert set(ledger.operation_ids) == {run["tool_calls"][0]["operation_id"]}
    assert report(run) == [("side_effect", *settled)]
    told = provider.requests[-1]["messages"][-1]["content"]
    verdict = f'A person confirmed that this call {decision}.\nResult: {{"id":7}}'
    assert told == ("store-done" if decision == "retry" else verdict)
    refused(server.decide(waiting, "retry"), 409, "already_decided")


@pytest.mark.parametrize("fault", [400, 409, 503, "refused"])
def test_a_call_that_is_known_to_have_failed_is_the_models_to_handle(site, provider, ledger, fault):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        store = {"url": f"http://127.0.0.1:{unheard.getsockname()[1]}/"} if fault == "refused" else {}
        ledger.fail("store", fault)
        provider.script(call("store"), say("It failed."))

        run = site.serve(**clerk.spec(ledger, store=store)).chat("File it")

    assert (run["status"], statuses(run), run["retries"]) == ("completed", ["failed"], [])
    assert ledger.effects == ([] if fault == "refused" else ["store"])


@pytest.mark.parametrize("effect", ["read", "idempotent"])
@pytest.mark.parametrize(
    ("faults", "status", "entries"),
    [
        (2, "succeeded", [("still_open", "tool_result", "succeeded")] * 2),
        (3, "failed", [("still_open", "none", "stopped")] * 2 + [("budget_spent", "none", "stopped")]),
    ],
)
def test_a_safe_call_is_repeated_under_one_id(site, provider, ledger, effect, faults, status, entries):
    ledger.fail("store", *[500, HANG_UP, 504][:faults])
    provider.script(*clerk.steps())

    run = site.serve(**clerk.spec(ledger, store={"effect": effect})).chat("File it")

    assert ledger.effects == ["store", "store", "store", "link"]
    first, second = (made["operation_id"] for made in run["tool_calls"])
    assert ledger.operation_ids == [first, first, first, second]
    assert first != second
    assert (statuses(run), report(run)) == ([status, "succeeded"], entries)


def test_after_a_cancel_the_model_is_told_and_cannot_just_call_again(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger))
    ledger.hold("store")
    provider.script(calls(*BOTH), call("store"), call("store"), call("store"), say(ANSWER))
    with server.chatting("File it", session="s") as events:
        run_id = next(events).data["run"]["id"]
        ledger.wait_for("store")
        cancelled = ok(server.post(f"/v1/runs/{run_id}/cancel"))
    assert statuses(cancelled) == ["unknown", "skipped"]

    assert server.chat("Again", session="s")["stop_reason"] == "approval"
    unknown, skipped = (message["content"] for message in provider.requests[1]["messages"][2:4])
    assert "unknown" in unknown
    assert "did not run" in skipped
    server.chat("/new", session="s")
    assert server.chat("Again", session="s")["stop_reason"] == "approval"
    server.chat("/cancel", session="s")
    assert ledger.effects == ["store"]

    refused(server.decide(cancelled, "retry", 0), 409, "wrong_decision")
    assert statuses(ok(server.decide(cancelled, "failed", 0))) == ["failed", "skipped"]
    assert server.chat("Again", session="s")["text"] == ANSWER
    assert ledger.effects == ["store", "store"]


def test_the_deadline_leaves_a_write_unknown_and_retry_does_not_repeat_it(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger, {"deadlineSeconds": 2}))
    ledger.hold("store")
    provider.script(call("store"), call("store"))

    failed = server.chat("File it", status=504)
    run = ok(server.post(f"/v1/runs/{failed['id']}/retry"))

    assert (statuses(failed), run["stop_reason"], ledger.effects) == (["unknown"], "approval", ["store"])


def test_a_read_that_has_finished_is_kept_while_its_neighbour_runs(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger, store={"effect": "read"}, link={"effect": "read"}))
    ledger.hold("store")
    provider.script(calls(*BOTH))

    with server.chatting("Look", session="s") as events:
        until(events, "tool.finished")
        server.chat("/cancel", session="s")
        run = list(events)[-1].data["run"]

    assert (statuses(run), report(run)) == (["failed", "succeeded"], [("cancelled", "none", "stopped")])
