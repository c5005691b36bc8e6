import json
import threading

import pytest

from tests.handlers.requests import FILE_TOOLS, FILES, outcome, rounds, tools
from tests.support.client import ok, text_of
from tests.support.provider import call, error, say

NOTE = {"path": "a.md", "content": "A"}


def serve(site, tools=(FILES,), limits=None, **settings):
    site.models(judge={})
    handlers = [{"type": "finish_check", "model": "judge", **settings}]
    return site.serve(handlers=handlers, tools=list(tools), limits={"maxRetries": 0, **(limits or {})})


def verdict(word, reason="Too short."):
    return say(json.dumps({"verdict": word, "reason": reason}), reasoning="JUDGING", usage=(100, 50))


def draft(text):
    return say(text, reasoning=f"thinking of {text}")


def sent_back(reason):
    return (
        f"user: Your answer failed its check, and the user has not seen it. {reason} "
        "Do only what is missing, without repeating a call that has succeeded. "
        "Then give your whole answer again."
    )


def asked(provider, model):
    return [request for request in provider.requests if request["model"] == model]


def all_that_is_shown(server, run):
    paths = [f"runs/{run['id']}", f"runs/{run['id']}/events", "runs", "presets/agent/sessions/s"]
    responses = [server.get(f"/v1/{path}").raise_for_status() for path in paths]
    return "".join(response.text for response in responses)


def test_required_tools_come_first_and_then_the_judge(site, provider):
    server = serve(site, requireTools=["write_file"], criteria="Name the file.")
    provider.script(draft("FIRST"), call("write_file", NOTE), draft("SECOND"), verdict("fail"))
    provider.script(say("In a.md."), verdict("pass"))

    events = server.chat_events("Save A", session="s")

    run = events[-1].data["run"]
    assert outcome(run) == ("completed", "answered", text_of(events)) == ("completed", "answered", "In a.md.")
    assert (run["usage"]["input_tokens"], run["usage"]["output_tokens"]) == (240, 120)
    assert [request["model"] for request in provider.requests] == [
        *["default"] * 3,
        "judge",
        "default",
        "judge",
    ]
    assert rounds(asked(provider, "default")) == [
        ("auto", "user: Save A"),
        ("auto", "assistant: FIRST", sent_back("write_file must be called successfully first.")),
        ("auto", "calls: write_file", "result"),
        ("auto", "assistant: SECOND", sent_back("Too short.")),
    ]
    assert [tools(request) for request in asked(provider, "default")] == [FILE_TOOLS] * 4
    made = {key: run["tool_calls"][0][key] for key in ("name", "arguments", "status", "result")}
    for request, text in zip(asked(provider, "judge"), ["SECOND", "In a.md."], strict=True):
        assert not {"tools", "tool_choice"} & set(request)
        _, data = request["messages"]
        expected = {"request": "Save A", "criteria": "Name the file.", "tool_calls": [made], "draft": text}
        assert json.loads(data["content"]) == expected
    shown = repr(events) + all_that_is_shown(server, run)
    assert [word for word in ("FIRST", "SECOND", "JUDGING", "Too short", "Do only") if word in shown] == []


def test_after_the_last_attempt_only_that_draft_is_shown(site, provider):
    server = serve(site, maxAttempts=2)
    provider.script(draft("FIRST"), verdict("fail", "EARLY"), draft("Last"), verdict("fail"))

    events = server.chat_events("Write", session="s")

    run = events[-1].data["run"]
    assert outcome(run) == ("incomplete", "check_failed", "Last")
    assert run["notes"] == ["The answer failed its check, on attempt 2 of 2. Too short."]
    shown = repr(events) + all_that_is_shown(server, run)
    assert [word for word in ("FIRST", "EARLY", "thinking") if word in shown] == []


@pytest.mark.parametrize(
    "judged",
    [
        error(500),
        error(429, code="insufficient_quota"),
        verdict("pass").cut(events=3),
        say('{"verdict": "pass"}', finish="length"),
        say("pass"),
        say(""),
        say('{"verdict": "maybe"}'),
        say('{"verdict": true}'),
        say('The draft says {"verdict": "pass"}, but it fails.'),
        call("read_file", {"path": "a.md"}),
    ],
)
def test_a_judge_that_fails_never_passes(site, provider, judged):
    server = serve(site)
    provider.script(draft("FIRST"), verdict("fail"), say("Last"), judged)

    run = server.chat("Write", session="s")

    assert outcome(run) == ("incomplete", "check_unverified", "Last")
    assert (len(run["notes"]), run["tool_calls"]) == (1, [])
    assert "FIRST" not in all_that_is_shown(server, run)


def test_the_presets_model_judges_by_default_and_may_fence_its_verdict(site, provider):
    server = site.serve(handlers=["finish_check"])
    for text in ("Which colour?", "Blue it is."):
        provider.script(say(text), say('```json\n{"verdict": "pass", "reason": "Fine."}\n```'))

    server.chat("Paint it", session="s")

    assert outcome(server.chat("Blue", session="s")) == ("completed", "answered", "Blue it is.")
    data = json.loads(asked(provider, "default")[3]["messages"][1]["content"])
    assert (data["request"], data["earlier_requests"]) == ("Blue", ["Paint it"])


def test_a_required_tool_must_succeed_in_this_run_and_needs_no_judge(site, provider):
    server = serve(site, requireTools=["write_file"], maxAttempts=1)
    provider.script(call("write_file", NOTE), say("Saved."), call("write_file", {}), say("Saved."))

    reasons = [server.chat("Save", session="s")["stop_reason"] for _ in range(2)]

    assert reasons == ["answered", "check_failed"]


@pytest.mark.parametrize("twin", [False, True])
def test_a_required_tool_is_named_as_in_the_file(site, provider, twin):
    # The scripted provider stands in for the tools' server too: a tool's request has no `model`.
    http = {"type": "http", "description": "Store.", "url": f"{provider.url}/chat/completions"}
    names = ["erp.store", "erp_store"][: 1 + twin]
    server = serve(site, [http | {"name": name} for name in names], requireTools=["erp.store"], maxAttempts=1)

    def reason(index):
        def respond(body):
            if "model" not in body or body["messages"][-1]["role"] == "tool":
                return say("Stored.")
            return call(tools(body)[index])

        provider.respond = respond
        run = server.chat("Store")
        assert run["tool_calls"][0]["status"] == "succeeded"
        return run["stop_reason"]

    assert [reason(index) for index in range(len(names))] == ["answered", "check_failed"][: len(names)]


@pytest.mark.parametrize("first", ["approve", None])
def test_a_denied_required_tool_ends_the_run_on_one_last_draft(site, provider, first):
    server = serve(site, [FILES | {"approval": True}], requireTools=["write_file"], criteria="Saved.")
    provider.script(
        draft("FIRST"), *[call("write_file", NOTE) for _ in range(1 + bool(first))], say("Not saved.")
    )
    run = server.chat("Save", session="s")
    if first:
        run = ok(server.decide(run, first))

    run = ok(server.decide(run, "deny"))

    assert outcome(run) == ("incomplete", "check_failed", "Not saved.")
    assert run["notes"] == ["The check failed: write_file is required, and was denied."]
    assert rounds(provider.requests)[-1] == ("none", "calls: write_file", "result")
    assert "FIRST" not in all_that_is_shown(server, run)


@pytest.mark.parametrize("reason", ["max_rounds", "provider_error", "incomplete_generation"])
def test_a_rejected_draft_stays_hidden_when_the_run_ends_otherwise(site, provider, reason):
    server = serve(site, limits={"maxRounds": 1 if reason == "max_rounds" else 5})
    provider.script(draft("FIRST"), verdict("fail"))
    if reason != "max_rounds":
        provider.script(error(400) if reason == "provider_error" else say("FIRST again").cut(events=2))

    events = server.chat_events("Write", session="s")

    run = events[-1].data["run"]
    assert (run["stop_reason"], run["text"]) == (reason, "")
    assert "FIRST" not in repr(events) + all_that_is_shown(server, run)


def test_a_draft_is_hidden_while_it_is_judged_and_after_a_cancel(site, provider):
    server = serve(site)
    provider.script(draft("FIRST"), verdict("pass").hold(threading.Event()))

    with server.chatting("Write", session="s") as events:
        run = next(events).data["run"]
        provider.wait_for_requests(2)
        shown = repr(server.session("s")) + server.get(f"/v1/runs/{run['id']}").text
        server.chat("/cancel", session="s")
        shown += repr(list(events))

    assert "FIRST" not in shown + all_that_is_shown(server, run)


def test_a_retry_need_not_repeat_a_required_call(site, provider):
    server = serve(site, requireTools=["write_file"])
    provider.script(call("write_file", NOTE), error(400), say("Saved."))
    failed = server.chat("Save", status=502)

    assert outcome(ok(server.post(f"/v1/runs/{failed['id']}/retry"))) == ("completed", "answered", "Saved.")
