import yaml

from tests.support import clerk
from tests.support.client import ok, refused
from tests.support.provider import call, error, say

PLAYGROUND = "/admin/api/playground"


def chat(client, draft, preset="agent", message="Hello"):
    return client.post(
        f"{PLAYGROUND}/{preset}/chat", json={"message": message, "session": "s", "draft": draft}
    )


def conversation(client, **query):
    return ok(client.get(f"{PLAYGROUND}/agent", params={"session": "s", **query}))


def test_a_draft_answers_and_changes_nothing_that_is_served(site, provider):
    server = site.serve(systemPrompt="Saved.")
    provider.script(say("One."), say("Two."))

    ok(chat(server, "systemPrompt: Drafted."))
    ok(chat(server, None))

    assert [body["messages"][0]["content"] for body in provider.requests] == ["Drafted.", "Saved."]
    assert [run["draft"] for run in conversation(server)["runs"]] == [True, False]


def test_the_run_of_a_draft_with_no_file_is_decided_and_retried_on_it_after_a_restart(site, provider):
    ledger = site.enter_context(clerk.Ledger())
    server = site.serve()
    draft = yaml.safe_dump(clerk.spec(ledger, store={"approval": True}) | {"systemPrompt": "Drafted."})
    provider.script(call("store"), error(400), say("Filed."))
    run = ok(chat(server, draft, "unsaved"))
    server.stop()
    server = site.start()

    assert ok(server.decide(run, "approve"), 502)["status"] == "failed"
    again = ok(server.post(f"/v1/runs/{run['id']}/retry"))

    assert (again["text"], again["revision"], ledger.effects) == ("Filed.", run["revision"], ["store"])
    assert provider.requests[-1]["messages"][0]["content"] == "Drafted."


def test_a_broken_draft_is_refused_with_its_problem(site):
    server = site.serve()
    draft = "handlers: [goal, agent_mode]"

    message = refused(chat(server, draft), 422, "invalid_preset")["message"]

    assert "handler-conflict" in message
    readiness = ok(server.post(f"{PLAYGROUND}/agent/readiness", json={"draft": draft}))
    assert readiness == {"preset": None, "refusal": message}


def test_a_draft_run_keeps_to_the_limits_of_its_key(site, provider):
    site.preset("other")
    server = site.serve()
    editor, app = server.as_key("ed", "editor", presets=["agent"]), server.as_key("shop")
    provider.script(say("Hi."))

    refused(chat(editor, f"model: {{model: m, baseUrl: '{provider.url}'}}"), 403, "editor_limit")
    refused(chat(editor, "title: Mine", "other"), 404)
    refused(chat(editor, None, "other"), 404)
    refused(editor.get(f"{PLAYGROUND}/other?session=s"), 404)
    refused(chat(app, "title: Mine"), 403)
    assert ok(chat(editor, "title: Mine"))["text"] == "Hi."
    assert conversation(server)["runs"] == []


def test_a_conversation_is_sent_only_when_it_has_changed_and_a_paused_goal_gains_no_time(site, provider):
    server = site.serve(handlers=[{"type": "goal", "maxContinuations": 0}])
    provider.script(say("On it."))
    ok(chat(server, None, message="/goal tidy up"))
    active = conversation(server)
    assert conversation(server, seen=active["version"]) is None

    assert conversation(server)["goal_seconds"] == active["goal_seconds"]  # no run is at work

    ok(chat(server, None, message="/goal pause"))

    paused = conversation(server, seen=active["version"])
    assert paused["state"]["goal"]["status"] == "paused"
    assert 0 < active["goal_seconds"] <= paused["goal_seconds"] == conversation(server)["goal_seconds"]
