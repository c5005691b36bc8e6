from tests.support import clerk
from tests.support.client import ok, refused
from tests.support.provider import call, error, say

APPROVAL = {"approval": True}


def waiting(client, **query):
    return ok(client.get("/admin/api/waiting", params=query))


def decide(client, run, decision, **fields):
    body = {"call": run["tool_calls"][-1]["id"], "decision": decision, **fields}
    return client.post(f"/admin/api/runs/{run['id']}/decisions", json=body)


def test_the_longest_wait_comes_first_and_not_the_oldest_run(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger, store=APPROVAL))
    provider.respond = lambda body: call("store")
    first, *_ = [server.chat(message) for message in "abc"]

    ok(server.decide(first, "deny"))

    assert [each["message"] for each in waiting(server)["data"]] == ["b", "c", "a"]
    page = waiting(server, limit=1)
    assert ([each["message"] for each in page["data"]], page["total"]) == (["b"], 3)


def test_an_ended_run_with_an_unknown_call_counts_as_waiting_and_explains_the_next(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger))
    ledger.fail("store", 500)
    provider.respond = lambda body: call("store")
    ok(server.post(f"/v1/runs/{server.chat('Pay', session='s')['id']}/cancel"))
    server.chat("Again", session="s")

    listed = ok(server.get("/admin/api/runs?status=waiting"))["data"]

    assert [each["run"]["status"] for each in listed] == ["waiting", "cancelled"]
    queue = waiting(server, status="waiting")["data"]
    assert [wait["why"] for each in queue for wait in each["waits"].values()] == [
        "outcome",
        "earlier_outcome",
    ]


def test_a_call_that_waits_again_is_not_decided_by_someone_who_saw_the_earlier_wait(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger))
    ledger.fail("store", 500, 500)
    provider.script(call("store"))
    run = server.chat("Pay")
    ok(decide(server, run, "retry", seen=0))

    refused(decide(server, run, "retry", seen=0), 409, "already_decided")

    assert ledger.effects == ["store", "store"]


def test_a_waiting_call_that_was_put_under_an_approver_shows_it(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger, store=APPROVAL))
    editor = server.as_key("ed", "editor")
    provider.script(call("store"))
    run = editor.chat("Pay", session="s")
    version = ok(editor.get("/admin/api/playground/agent?session=s"))["version"]

    site.preset(**clerk.spec(ledger, store={"approval": "approver"}))
    server.reload()

    for view in (
        ok(editor.get(f"/v1/runs/{run['id']}")),
        ok(editor.get(f"/admin/api/runs/{run['id']}"))["run"],
        ok(editor.get(f"/admin/api/playground/agent?session=s&seen={version}"))["runs"][0]["run"],
        waiting(editor)["data"][0]["run"],
    ):
        assert (view["tool_calls"][0]["needs_approver"], view["waiting_for"][0]["need"]) == (True, "approver")
    refused(editor.decide(run, "deny"), 403, "approver_needed")


def test_fixed_values_are_shown_without_secrets(site, provider, ledger, monkeypatch):
    monkeypatch.setenv("LEDGER_TOKEN", "tok-1234567890abcdef")
    store = {"headers": {"Authorization": "Bearer ${LEDGER_TOKEN}"}, "fixed": {"n": 3, "note": "{{ note }}"}}
    server = site.serve(variables={"note": ""}, **clerk.spec(ledger, store=APPROVAL | store))
    provider.script(call("store"))
    server.chat("Pay", variables={"note": "tok-1234567890abcdef"})

    [found] = waiting(server)["data"]

    assert [wait["fixed"]["n"] for wait in found["waits"].values()] == [3]
    assert "1234567890" not in str(found)


def test_an_approver_reads_no_outcome_of_another_and_tries_no_draft(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger, store=APPROVAL))
    one, two = server.as_key("one", "approver"), server.as_key("two", "approver")
    provider.script(call("store"), say("Paid."))
    run = server.chat("Pay")
    outcome = f"/admin/api/runs/{run['id']}/outcome?call={run['tool_calls'][0]['id']}"

    refused(decide(one, run, "approve", trial={"draft": "title: Mine"}), 404)
    ok(decide(one, run, "approve"))

    assert ok(one.get(outcome))["status"] == "succeeded"
    refused(two.get(outcome), 404)
    refused(one.get(f"/admin/api/runs/{run['id']}/context"), 404)


def test_a_trial_is_approved_only_while_the_tool_is_as_it_was(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger, store=APPROVAL))
    source = (site.folder / "agent.yaml").read_text()
    provider.script(call("store"), say("Paid."))
    run = server.chat("Pay")

    moved = source.replace("/store", "/elsewhere")
    refused(decide(server, run, "approve", trial={"draft": moved}), 409, "tool_changed")
    ok(decide(server, run, "approve", trial={"draft": f"{source}\nsystemPrompt: New.\n"}))

    assert ledger.effects == ["store"]


def test_a_fresh_context_ends_the_chance_to_retry(site, provider):
    server = site.serve()
    provider.script(error(400))
    path = f"/admin/api/runs/{server.chat('Hi', session='s', status=502)['id']}"
    assert ok(server.get(path))["retryable"]

    server.chat("/new", session="s")

    assert not ok(server.get(path))["retryable"]
