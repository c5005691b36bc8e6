import pytest

from tests.support import clerk
from tests.support.client import ok, refused
from tests.support.provider import call, error, say

RUNS = "/admin/api/runs"


def requests_of(client, run, rounds):
    return [ok(client.get(f"{RUNS}/{run['id']}/requests/{n + 1}"))["body"] for n in range(rounds)]


def undecided(client):
    return [(one["run"]["id"], one["awaited"]) for one in ok(client.get(f"{RUNS}?undecided=true"))["data"]]


def test_a_timeline_has_every_step_with_its_tokens_and_cost(site, provider):
    site.models(default={"price": {"input": 1000, "output": 2000}})
    server = site.serve(handlers=["goal"], tools=["clock"])
    provider.script(
        error(502), call("current_time"), call("update_goal", {"status": "complete"}), say("Done.")
    )
    run = server.chat("/goal start tell the time")

    timeline = ok(server.get(f"{RUNS}/{run['id']}"))

    steps = timeline["steps"]
    assert timeline["run"] == run
    assert [step.get("role", step["type"]) for step in steps] == [
        *("user", "hidden", "generation", "retry", "call", "generation", "call", "generation")
    ]
    assert "tell the time" in steps[1]["text"]
    assert steps[2]["usage"] == {
        "input_tokens": 10,
        "output_tokens": 5,
        "cached_tokens": 0,
        "cost": 0.02,
        "estimated": False,
    }
    assert steps[2]["seconds"] > 0
    assert (steps[3]["retry"], steps[4]["call"]) == (run["retries"][0], run["tool_calls"][0])
    assert (steps[-1]["text"], steps[-1]["shown"]) == ("Done.", True)


def test_each_request_is_rebuilt_as_it_was_sent_after_an_edit_and_a_restart(site, provider):
    server = site.serve(
        systemPrompt="Serve {{ user }} on {{ date }}.",
        handlers=["goal"],
        tools=["tool_registry", {"use": "clock", "aiContextToolPrompt": "Give the zone."}],
    )
    activate = call("tool_registry", {"action": "activate", "names": ["current_time"]})
    provider.script(say("Hi."), activate, call("current_time"), say("Noon."), say("Still noon."))
    first = server.chat("Hello", session="s", user="ann")
    second = server.chat("/goal start tell the time", session="s", user="ann")
    server.chat("/new", session="s", user="ann")
    server.stop()
    server = site.serve(systemPrompt="Changed.")

    assert requests_of(server, first, 1) + requests_of(server, second, 4) == provider.requests
    for number in (0, 5):
        refused(server.get(f"{RUNS}/{second['id']}/requests/{number}"), 404, "round_not_found")


def test_the_request_is_the_one_that_the_fallback_got(site, provider):
    site.models(default={"fallback": "backup"}, backup={})
    server = site.serve(tools=["clock"], limits={"maxRetries": 0})
    provider.script(call("current_time"), error(502), say("Noon."))

    sent = requests_of(server, server.chat("Time?"), 2)

    assert sent == [provider.requests[0], provider.requests[2]]
    assert [body["model"] for body in sent] == ["default", "backup"]


def test_a_model_that_refuses_required_is_shown_to_have_got_auto(site, provider):
    server = site.serve(handlers=["agent_mode"], tools=["clock"])
    provider.script(
        error(400, "tool_choice 'required' is not supported"), call("stop_agent_mode"), say("Ok.")
    )
    server.chat("/agent on", session="s")

    assert requests_of(server, server.chat("Go", session="s"), 2) == provider.requests[1:]


def test_a_request_holds_no_secret(site, provider, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "sk-0123456789abcdef")
    site.models(default={"apiKey": "${MODEL_KEY}"})
    server = site.serve()
    provider.script(say("No."))

    [body] = requests_of(server, server.chat("Is it sk-0123456789abcdef?"), 1)

    assert body["messages"] == [{"role": "user", "content": "Is it [secret]?"}]


def test_what_waits_is_listed_until_it_is_decided_even_after_its_run_has_ended(site, provider):
    ledger = site.enter_context(clerk.Ledger())
    ledger.fail("store", 500)
    server = site.serve(**clerk.spec(ledger, store={"approval": True}))
    provider.script(say("Hi."), call("store", id="c1"))
    server.chat("Hello")
    run = server.chat("File it")
    assert undecided(server) == [(run["id"], ["c1"])]

    assert ok(server.decide(run, "approve"))["stop_reason"] == "outcome_unknown"
    ok(server.post(f"/v1/runs/{run['id']}/cancel"))
    assert undecided(server) == [(run["id"], ["c1"])]

    ok(server.decide(run, "succeeded"))
    assert undecided(server) == []
    assert [one["message"] for one in ok(server.get(RUNS))["data"]] == ["File it", "Hello"]


@pytest.mark.parametrize("tail", ["", "/requests/1"])
def test_an_editor_sees_only_its_own_runs_and_an_app_none(site, provider, tail):
    server = site.serve()
    editor, app = server.as_key("ed", "editor"), server.as_key("shop")
    provider.script(say("One."), say("Two."))
    own, other = editor.chat("Mine"), app.chat("Theirs")

    ok(editor.get(f"{RUNS}/{own['id']}{tail}"))
    ok(server.get(f"{RUNS}/{other['id']}{tail}"))
    refused(editor.get(f"{RUNS}/{other['id']}{tail}"), 404)
    refused(app.get(f"{RUNS}/{other['id']}{tail}"), 403)
    refused(app.get(RUNS), 403)
    assert [one["run"]["id"] for one in ok(editor.get(RUNS))["data"]] == [own["id"]]
