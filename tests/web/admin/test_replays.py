"""A chat that is saved as a case plays again as it went, and fails once the preset behaves otherwise."""

import base64
import json
import random
import threading

import pytest
import yaml

from tests.support import clerk
from tests.support.client import ok, refused
from tests.support.provider import call, calls, error, say

CASES = "/admin/api/presets/agent/cases"
PNG = b"\x89PNG\r\n\x1a\n"
TOOLS = """
import itertools, pathlib

count = itertools.count(1)

def work(name, n):
    with open(pathlib.Path(__file__).with_name("effects"), "a") as effects:
        effects.write(name)
    if n == 3:
        raise ValueError(f"no: {next(count)}")
    if n == 4 and name != "poll":
        raise TimeoutError("slow")
    return "same" if n == 0 else {"error": f"# {name}\\n{next(count)}"}
"""
TOOLS += "".join(
    f'\ndef {name}(n: int):\n    "{name.title()} it."\n    return work("{name}", n)\n'
    for name in ("pay", "note", "look", "poll")
)
RULES = {
    "pay": {"approval": True},
    "note": {},
    "look": {"effect": "read"},
    "poll": {"effect": "read", "repeatable": True},
}


def preset(rules=RULES, registry=(), **spec):
    tools = [{"type": "python", "function": f"own.py:{name}"} | own for name, own in rules.items()]
    return {"tools": [*tools, *registry], "variables": {"team": "a"}, **spec}


@pytest.fixture
def serve(site):
    site.write("own.py", TOOLS)
    return lambda spec: site.serve(**spec)


def saved(server, **fields):
    file = ok(server.post(f"{CASES}/record", json={"session": "s", "name": "it", **fields}))
    return file["addition"]


def warnings(server):
    return ok(server.post(f"{CASES}/record/check", json={"session": "s"}))["warnings"]


def play(server, spec, source):
    return ok(server.post(f"{CASES}/run", json={"draft": json.dumps(spec), "source": source, "name": "it"}))


def runs_of(server):
    return ok(server.get("/v1/runs", params={"limit": 100}))["data"][::-1]


def replays(server, spec):
    """The saved case, once it has passed with the chat's own calls, results and decisions."""
    source, runs = saved(server), runs_of(server)
    outcome = play(server, spec, source)
    assert outcome["failures"] == [], source
    made = [each for run in runs for each in run["tool_calls"]]
    lines = [(line["role"], line["text"]) for line in outcome["transcript"]]
    played = [(text, *lines[index + 1]) for index, (role, text) in enumerate(lines) if role == "call"]
    assert len(played) == len(made)
    for each, (asked, role, result) in zip(made, played, strict=True):
        assert asked == f"{each['name']} {json.dumps(each['arguments'], separators=(',', ':'))}"
        assert each["status"] == ("succeeded" if role in ("stand-in", "result") else role), source
        assert result == (each["result"] or "") or each["name"].endswith("_goal"), source
    decided = [
        f"test decided on {each['name']}: {d['decision']}."
        + (f" Remark: {d['reason']}" if "reason" in d else "")
        for each in made
        for d in each["decisions"]
    ]
    assert sorted(text for _, text in lines if " decided on " in text) == sorted(decided)
    return source


def send(server, message, **fields):
    return server.send_chat(message, session="s", **fields)


def seeded_model(server, rng, spec):
    asked = []

    def respond(body):
        usage, roll = (rng.randint(50, 900), 5), rng.random()
        if not body.get("tools"):
            return rng.choice([say("So far.", usage=usage)] * 4 + [error(400), say("So", finish="length")])
        if roll < 0.08:
            send(
                server,
                rng.choice(["/goal pause", "/goal status", "/cancel"])
                if "goal" in spec["handlers"]
                else "/cancel",
            )
        elif roll < 0.2:
            return rng.choice(
                [error(400), say("Cut", finish="length"), say(""), say("No", finish="content_filter")]
            )
        if roll > 0.7:
            return say(rng.choice(["Done.", "no", " 1.10\n- a: b\n"]), usage=usage)
        if roll > 0.55 and asked:
            return calls(*asked, usage=usage)
        names = ["pay", "pay", "note", "look", "poll", "missing"]
        asked[:] = [
            (rng.choice(names), {"n": rng.choice([0, 1, 2, 3, 4, "x"])}) for _ in range(rng.randint(1, 3))
        ]
        return calls(*asked, usage=usage)

    return respond


def seeded_person(server, rng):
    for _ in range(9):
        runs = runs_of(server)
        waiting = next((run for run in runs if run["status"] == "waiting"), None)
        if not waiting and runs and runs[-1]["status"] == "failed" and rng.random() < 0.5:
            server.post(f"/v1/runs/{runs[-1]['id']}/retry", json={})
        elif not waiting:
            message = rng.choice(["Pay it.", "Look it up. " * 60, "Note: it", "/goal start Pay.", "/approve"])
            files = [attached("a.txt", "text/plain", "ü\r\n".encode())] * (message == "Note: it")
            send(server, message, variables={"team": rng.choice("ab")}, attachments=files)
        elif rng.random() < 0.3:
            send(server, rng.choice(["/approve", "/deny Too much.", "/goal status", "/new", "/cancel"]))
        else:
            wait = rng.choice(waiting["waiting_for"])
            choices = [{"decision": "approve", "reason": "Fine"}, {"decision": "deny", "reason": "No: never"}]
            if wait["need"] == "outcome":
                choices = [{"decision": "retry"}, {"decision": "failed", "reason": "Saw it."}]
                choices.append({"decision": "succeeded", "result": {"id": 7}})
            server.post(
                f"/v1/runs/{waiting['id']}/decisions", json={"call": wait["call"]} | rng.choice(choices)
            )


def attached(name, media_type, content):
    return {"name": name, "media_type": media_type, "data": base64.b64encode(content).decode()}


@pytest.mark.parametrize("seed", range(24))
def test_a_seeded_chat_replays_and_fails_without_its_tool_or_its_approval(site, serve, provider, seed):
    rng = random.Random(seed)
    site.models(default={"contextWindow": 1500})
    registry = [{"use": "tool_registry", "preload": 3}] * (seed % 4 == 3)
    spec = preset(registry=registry, handlers=[[], ["goal"], ["goal", "compaction"]][seed % 3])
    server = serve(spec)
    provider.respond = seeded_model(server, rng, spec)
    seeded_person(server, rng)
    effects = site.folder / "effects"
    effects.write_text("")

    source = replays(server, spec)

    made = [each for run in runs_of(server) for each in run["tool_calls"]]
    for name in RULES.keys() & {each["name"] for each in made}:
        others = {other: rules for other, rules in RULES.items() if other != name}
        assert play(server, spec | {"tools": preset(others, registry)["tools"]}, source)["failures"], name
    # A call also waits, whatever the preset says, while an earlier one's outcome is unknown.
    first = next((each for each in made if each["name"] == "pay" and each["decisions"]), None)
    if first and not any(each["status"] == "unknown" for each in made[: made.index(first)]):
        assert play(server, spec | {"tools": preset(RULES | {"pay": {}}, registry)["tools"]}, source)[
            "failures"
        ]
    assert effects.read_text() == ""


def test_the_denied_one_of_two_calls_stays_denied_after_a_command(serve, provider):
    server = serve(spec := preset(handlers=["goal"]))
    provider.script(calls(("pay", {"n": 1}), ("pay", {"n": 2})), say("One is paid."))
    run = server.chat("Pay both.", session="s")
    server.chat("/goal status", session="s")
    ok(server.decide(run, "deny", 1, reason="Too much"))
    ok(server.decide(run, "approve", 0))
    (case,) = yaml.safe_load(replays(server, spec))
    assert case["messages"][2:] == [
        {"do": "deny", "call": "pay", "nth": 2, "reason": "Too much"},
        {"do": "approve", "call": "pay"},
    ]
    assert warnings(server) == []


def test_a_new_approval_and_a_repeat_that_now_runs_fail_the_case(serve, provider):
    server = serve(spec := preset())
    provider.script(call("note", {"n": 0}), call("note", {"n": 0}), say("Noted."))
    server.chat("Note it.", session="s")
    source = replays(server, spec)
    for rules in ({"approval": True}, {"repeatable": True}):
        assert play(server, preset({"note": rules}), source)["failures"]


def test_an_approval_that_no_longer_needs_an_approver_fails_the_case(serve, provider):
    server = serve(spec := preset({"pay": {"approval": "approver"}}))
    provider.script(call("pay", {"n": 1}), say("Paid."))
    ok(server.decide(server.chat("Pay it.", session="s"), "approve"))
    (failure,) = play(server, preset(), replays(server, spec))["failures"]
    assert "needs an approver" in failure["expected"]


def test_a_retry_keeps_the_variables_that_were_changed_for_it(serve, provider):
    server = serve(spec := preset())
    provider.script(error(400), say("Hello."))
    server.chat("Hi.", session="s", status=502)
    (failed,) = runs_of(server)
    ok(server.post(f"/admin/api/runs/{failed['id']}/retry", json={"variables": {"team": "b"}}))
    (case,) = yaml.safe_load(replays(server, spec))
    assert case["messages"] == ["Hi.", {"do": "retry", "variables": {"team": "b"}}]


def test_polling_and_a_run_without_progress_replay(serve, provider):
    server = serve(spec := preset())
    provider.script(*[call("poll", {"n": 1})] * 5, *[call("look", {"n": 0})] * 4, say("Stuck."))
    assert server.chat("Wait for it.", session="s")["stop_reason"] == "no_progress"
    source = replays(server, spec)
    assert play(server, preset(RULES | {"look": RULES["poll"]}), source)["failures"]


def test_a_preloaded_tool_replays_and_fails_without_preload(serve, provider):
    server = serve(spec := preset(registry=[{"use": "tool_registry", "preload": 1}]))
    provider.script(call("note", {"n": 1}), say("Noted."))
    assert server.chat("Note it.", session="s")["tool_calls"][0]["status"] == "succeeded"
    assert play(server, preset(registry=["tool_registry"]), replays(server, spec))["failures"]


def test_a_goal_at_its_budget_replays(serve, provider):
    server = serve(spec := preset(handlers=["goal"]))
    provider.script(call("create_goal", {"objective": "Look.", "token_budget": 40}))
    provider.script(*(call("look", {"n": n}) for n in range(3)), say("So far."))
    assert server.chat("Go.", session="s")["stop_reason"] == "goal_budget"
    replays(server, spec)


def test_a_compaction_after_an_overflow_replays(site, serve, provider):
    site.models(default={"contextWindow": 100_000})
    server = serve(spec := preset(handlers=["compaction"]))
    too_long = error(400, "The maximum context length is exceeded.", code="context_length_exceeded")
    provider.script(say("One."), too_long, say("A summary."), say("Two."))
    server.chat("First. " * 50, session="s")
    assert server.chat("Second.", session="s")["text"] == "Two."
    assert play(server, preset(), replays(server, spec))["failures"]


@pytest.mark.parametrize("stop", [False, True])
def test_what_is_done_during_a_call_replays_there(site, provider, ledger, stop):
    server = site.serve(**(spec := clerk.spec(ledger) | {"handlers": ["goal"]}))
    provider.script(call("store"), *[say("Paused.")] * (not stop))
    gate = ledger.hold("store")
    with server.chatting("/goal start File it.", session="s") as events:
        run = next(events).data["run"]
        ledger.wait_for("store")
        ok(server.post(f"/v1/runs/{run['id']}/cancel") if stop else send(server, "/goal pause"))
        gate.set()
        list(events)
    (case,) = yaml.safe_load(replays(server, spec))
    assert case["messages"][1] == ({"do": "cancel"} if stop else {"text": "/goal pause"}) | {"duringCall": 1}
    assert ledger.effects == ["store"]


def test_without_its_replies_a_case_sends_the_model_what_the_chat_did(serve, provider):
    server = serve(spec := preset(systemPrompt="{{ user }} of {{ team }}"))
    steps = [say("Seen."), call("pay", {"n": 1}, id="c"), say("Not paid.")]
    provider.script(*steps, *steps)
    files = [attached("a.png", "image/png", PNG), attached("b.csv", "text/csv", "ü;1\r\n".encode())]
    server.chat("", session="s", attachments=files)
    server.decide(server.chat("Pay.", session="s", user="ann", variables={"team": "b"}), "deny", reason="No.")
    assert play(server, spec, saved(server, scripted=False))["failures"] == []
    assert provider.requests[3:] == provider.requests[:3]


def test_a_secret_variable_is_saved_as_a_stand_in(serve, provider):
    tool = {"type": "http", "name": "pay", "url": "http://127.0.0.1:1/{{ token }}", "approval": True}
    spec = {"variables": {"token": {"secret": True}}, "tools": [tool]}
    server = serve(spec)
    provider.script(call("pay"), say("So."), call("pay"), say("No."))
    ok(server.decide(server.chat("Pay.", session="s", variables={"token": "canary-1"}), "approve"))
    assert "needs a value" in server.chat("Again.", session="s")["tool_calls"][0]["result"]
    source = replays(server, spec)
    assert ("canary" in source, "token: not-the-real-value" in source) == (False, True)


def test_what_cannot_be_saved_is_named_and_the_rest_is_kept(site, serve, provider):
    server = serve(spec := preset())
    refused(server.post(f"{CASES}/record/check", json={"session": "s"}), 409, "nothing_to_save")
    provider.script(say("Seen."), say("Late.").hold(gate := threading.Event()))
    server.chat("Look.", session="s", attachments=[attached("big.png", "image/png", PNG * 100_000)])
    with server.chatting("And now?", session="s") as events:
        provider.wait_for_requests(2)
        unfinished, too_large = warnings(server)
        source = saved(server)
        gate.set()
        list(events)
    assert "ends before “And now?”" in unfinished and "big.png (image/png) is left out" in too_large
    assert play(server, spec, source)["failures"] == []


def test_a_case_that_would_fail_is_pointed_out(site, serve, provider):
    server = serve(preset())
    provider.script(call("note", {"n": 1}), say("Noted."), say("Hello."))
    server.chat("Note it.", session="s")
    site.preset(**preset({"note": {"approval": True}}))
    server.reload()
    server.chat("Hi.", session="s")
    (warning,) = warnings(server)
    assert "note still waits for a person" in warning
