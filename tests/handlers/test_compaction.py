import json
import threading

import pytest

from presetd.handlers.compaction import LEAD
from tests.handlers.requests import line, outcome, paragraphs, tools
from tests.support.client import ok
from tests.support.provider import call, calls, error, say

OVERFLOW = error(400, "Too long.", code="context_length_exceeded")
FULL = (7600, 5)
SUMMARY = (f"user: {LEAD.strip()}", "user: Gist.")
PAGE = 'def page(size: int) -> str:\n    "Read a page."\n    return "x" * size\n'


@pytest.fixture
def serve(site):
    def serve(*others, window=10_000, tools=(), compaction="compaction"):
        site.models(default={"contextWindow": window})
        site.write("page.py", PAGE)
        reader = {"type": "python", "function": "page.py:page", "effect": "read"}
        return site.serve(handlers=[compaction, *others], tools=[reader, *tools])

    return serve


def lines(request):
    return paragraphs(request["messages"])


def is_summary(request):
    return "tools" not in request


def rebuilt(server, run, number=1):
    return ok(server.get(f"/admin/api/runs/{run['id']}/requests/{number}"))["body"]


def test_past_the_threshold_a_summary_stands_for_the_older_history(serve, site, provider):
    server = serve()
    provider.script(say("A", usage=(7000, 5)), say("B", usage=FULL), say("Gist.", usage=(100, 20)), say("C"))
    first = server.chat("one", session="s")
    server.chat("two", session="s")

    run = server.chat("three", session="s")

    summary, asked = provider.requests[2:]
    assert is_summary(summary)
    assert [*map(line, summary["messages"][1:])] == [
        "user: User: one\n\nAssistant: A\n\nUser: two\n\nAssistant: B"
    ]
    assert lines(asked) == [*SUMMARY, "user: three"]
    assert (outcome(run), run["notes"]) == (("completed", "answered", "C"), [])
    assert (run["usage"]["input_tokens"], run["usage"]["output_tokens"]) == (110, 25)
    assert [m["text"] for m in server.session("s")["messages"]] == ["one", "A", "two", "B", "three", "C"]
    assert [rebuilt(server, first), rebuilt(server, run)] == [provider.requests[0], asked]
    steps = ok(server.get(f"/admin/api/runs/{run['id']}"))["steps"]
    assert [step["type"] for step in steps] == ["said", "consultation", "said", "generation"]

    server.stop()
    provider.script(say("D"), say("E"))
    server = site.start()
    for message in ("four", "/new", "five"):
        server.chat(message, session="s")
    assert lines(provider.requests[4]) == [*SUMMARY, "user: three", "assistant: C", "user: four"]
    assert lines(provider.requests[5]) == ["user: five"]


def test_the_threshold_can_be_set_and_needs_no_reported_usage(serve, provider):
    server = serve(compaction={"type": "compaction", "threshold": 0.2})
    provider.script(say("A", usage=None), say("Gist."), say("B"))
    server.chat("word " * 1700, session="s")
    server.chat("two", session="s")
    assert lines(provider.requests[2]) == [*SUMMARY, "assistant: A", "user: two"]


def test_in_mid_run_the_request_the_goal_and_the_last_calls_stay(serve, provider):
    server = serve({"type": "goal", "maxContinuations": 0})
    both = calls(("page", {"size": 1}), ("page", {"size": 2}), usage=FULL)
    provider.script(say("Ok."), call("page", {"size": 3}), both, say("Gist."), say("Done."))
    server.chat("/goal start Read it all", session="s")

    run = server.chat("Go on", session="s")

    context = "user: Active goal: Read it all — advance it or update its status (get_goal/update_goal)."
    assert lines(provider.requests[4]) == [
        *("user: Go on", *SUMMARY, context),
        *("calls: page, page", "result", "result"),
    ]
    assert run["state"]["goal"]["tokens_used"] == 4 * 15 + sum(FULL)
    assert [rebuilt(server, run, n) for n in (1, 2, 3)] == [provider.requests[n] for n in (1, 2, 4)]


def test_agent_mode_and_the_active_tools_stay(serve, provider):
    server = serve("agent_mode", tools=["tool_registry"])
    activate = call("tool_registry", {"action": "activate", "names": ["page"]})
    provider.script(
        activate, call("page", {"size": 1}, usage=FULL), say("Gist."), call("stop_agent_mode"), say("Done.")
    )
    server.chat("/agent on", session="s")
    server.chat("Read", session="s")

    asked = provider.requests[3]
    assert lines(asked) == ["user: Read", *SUMMARY, "user: Agent Mode is on.", "calls: page", "result"]
    assert (asked["tool_choice"], tools(asked)) == ("required", tools(provider.requests[1]))


def test_in_stable_mode_the_active_schemas_are_repeated(serve, provider):
    server = serve(tools=[{"use": "tool_registry", "mode": "stable"}])
    activate = call("tool_registry", {"action": "activate", "names": ["page"]})
    provider.script(activate, say("Ready.", usage=FULL), say("Gist."), say("Done."))
    server.chat("one", session="s")
    server.chat("two", session="s")

    lead, gist, schemas, *_, last = lines(provider.requests[3])
    assert (lead, gist, last) == (*SUMMARY, "user: two")
    assert '"page"' in schemas and '"size"' in schemas
    assert provider.requests[3]["tools"] == provider.requests[0]["tools"]


def test_a_failed_summary_is_not_taken_for_the_judges_verdict(serve, provider):
    server = serve("finish_check")
    passed = say('{"verdict": "pass"}')
    provider.script(say("A", usage=FULL), passed, error(400), say("B"), passed)
    server.chat("one", session="s")
    assert outcome(server.chat("two", session="s")) == ("completed", "answered", "B")


@pytest.mark.parametrize("failure", [error(400), say(" "), OVERFLOW])
def test_a_failed_summary_is_noted_and_not_tried_again_in_that_run(serve, provider, failure):
    server = serve()
    provider.script(say("A", usage=FULL), failure, call("page", {"size": 1}, usage=FULL), say("B"))
    server.chat("one", session="s")

    run = server.chat("two", session="s")

    assert outcome(run) == ("completed", "answered", "B")
    assert [note[:47] for note in run["notes"]] == ["The earlier conversation could not be summed up"]
    assert lines(provider.requests[3]) == ["user: one", "assistant: A", "user: two", "calls: page", "result"]


@pytest.mark.parametrize(
    ("then", "status", "ending", "retries"),
    [
        (say("B"), 200, "answered", [("still_open", "succeeded")]),
        (OVERFLOW, 502, "context_overflow", [("still_open", "stopped"), ("explicit_failure", "stopped")]),
    ],
)
def test_an_overflow_is_compacted_once(serve, provider, then, status, ending, retries):
    server = serve(window=None)
    provider.script(say("A"), OVERFLOW, say("Gist."), then)
    server.chat("one", session="s")

    run = server.chat("two", session="s", status=status)

    assert run["stop_reason"] == ending
    assert [(each["restart_boundary"], each["outcome"]) for each in run["retries"]] == retries
    assert lines(provider.requests[3]) == [*SUMMARY, "user: two"]
    assert rebuilt(server, run) == provider.requests[3]


def test_with_nothing_older_an_overflow_ends_the_run(serve, provider):
    provider.script(OVERFLOW)
    assert serve().chat("one", status=502)["stop_reason"] == "context_overflow"


@pytest.mark.parametrize("declared", [2000, None, 100_000])
def test_a_long_run_fits_a_small_window_whatever_is_declared(serve, provider, declared):
    server = serve(window=declared)
    sizes = iter([3000, 3000, 3000, 40_000, 100, 5000, 5000, 100])

    def respond(request):
        if len(json.dumps(request["messages"])) > 8000:
            refused.append(request)
            return OVERFLOW
        ids = [each["id"] for m in request["messages"] for each in m.get("tool_calls") or ()]
        assert ids == [m["tool_call_id"] for m in request["messages"] if m["role"] == "tool"]
        if is_summary(request):
            return say("Gist.")
        assert lines(request)[0] == "user: Read it all"
        return call("page", {"size": size}) if (size := next(sizes, 0)) else say("Done.")

    provider.respond, refused = respond, []
    assert outcome(server.chat("Read it all")) == ("completed", "answered", "Done.")
    assert bool(refused) == (declared != 2000)


def test_a_history_of_many_windows_is_summed_up_in_parts(serve, provider):
    client = serve(window=2000).openai()
    provider.respond = lambda request: say("Gist." if is_summary(request) else "Done.")
    history = [{"role": ("user", "assistant")[n % 2], "content": f"<{n}> " + "é" * 400} for n in range(41)]

    client.chat.completions.create(model="agent", messages=history)

    sent = [json.dumps(request["messages"], ensure_ascii=False) for request in provider.requests]
    assert max(len(text.encode()) for text in sent) < 6000
    assert all("".join(sent).count(message["content"]) == 1 for message in history)
    assert all("Gist." in text for text in sent[1:])


def test_a_crash_during_the_summary_loses_nothing(serve, site, provider):
    server, never = serve(), threading.Event()
    provider.script(say("A", usage=FULL), say("Lost.").hold(never), say("Gist."), say("B"))
    server.chat("one", session="s")
    with server.chatting("two", session="s") as events:
        run = next(events).data["run"]
        provider.wait_for_requests(2)
    server.stop()

    assert outcome(site.start().stopped(run["id"])) == ("completed", "answered", "B")
    assert lines(provider.requests[3]) == [*SUMMARY, "user: two"]


def test_signed_thinking_from_before_a_summary_is_left_out(serve, site, provider):
    server = serve()
    site.models(default={"contextWindow": 10_000, "provider": "anthropic", "apiKey": "key"})
    server.reload()
    reads = [call("page", {"size": 1}, reasoning="Hm.", usage=usage) for usage in ((10, 5), FULL)]
    provider.script(*reads, say("Gist."), say("Done."))

    server.chat("Read")

    before, after = (
        [block["type"] for block in provider.requests[n]["messages"][1]["content"]] for n in (1, 3)
    )
    assert (before, after) == (["thinking", "tool_use"], ["tool_use"])


@pytest.mark.parametrize(("window", "codes"), [(None, ["no-context-window"]), (8000, [])])
def test_a_model_without_a_window_is_warned_of(site, window, codes):
    site.models(default={"contextWindow": window, "fallback": "other"}, other={})
    site.preset(handlers=["compaction"])
    checked = site.cli("check", "--format", "json")
    assert (checked.returncode, [each["code"] for each in json.loads(checked.stdout)["problems"]]) == (
        0,
        codes,
    )
