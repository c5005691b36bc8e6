"""No write runs twice, and no run goes in circles."""

import json
import signal
from contextlib import suppress

import httpx
import pytest

from tests.presets.files import report
from tests.support import clerk
from tests.support.clerk import ANSWER, ending, statuses
from tests.support.client import ok
from tests.support.forked import ForkedServer
from tests.support.provider import call, calls, error, say

STUCK = ("incomplete", "no_progress")


def test_a_repeated_write_is_skipped_and_the_model_learns_what_happened(site, provider, ledger):
    provider.script(call("store"), call("link"), call("store"), call("store"), say(ANSWER))

    run = site.serve(**clerk.spec(ledger)).chat("File it")

    assert (ending(run), ledger.effects) == (("completed", "answered"), ["store", "link"])
    assert statuses(run) == ["succeeded", "succeeded", "skipped", "skipped"]
    told = provider.requests[-1]["messages"][-1]["content"]
    assert "did not run now" in told
    assert told.endswith("since then: link {}. The old result, from the earlier call: store-done")
    [note] = run["notes"]
    assert all(word in note for word in ("store", "`effect", "`repeatable"))


@pytest.mark.parametrize("effect", ["write", "idempotent", "read"])
def test_three_rounds_of_repeats_leave_one_round_without_tools(site, provider, ledger, effect):
    provider.script(*[call("store") for _ in range(4)], say(ANSWER))

    run = site.serve(**clerk.spec(ledger, store={"effect": effect})).chat("File it")

    assert (ending(run), run["text"]) == (STUCK, ANSWER)
    assert len(ledger.effects) == (1 if effect == "write" else 4)
    assert [request["tool_choice"] for request in provider.requests] == ["auto"] * 4 + ["none"]
    assert "only repeated" in run["notes"][-1]


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        ('{"a": 1, "b": {"c": [2], "d": 3}}', '{"b":{"d":3,"c":[2.0]},"a":1e0}', "skipped"),
        ("", "{}", "skipped"),
        ('{"total": 5}', '{"total": "5"}', "skipped"),
        ('{"total": 5}', '{"total": 5, "owner": "eve"}', "skipped"),
        ('{"a": [1]}', '{"a": [true]}', "succeeded"),
        ('{"a": [1, 2]}', '{"a": [2, 1]}', "succeeded"),
        ('{"a": 9007199254740992}', '{"a": 9007199254740993}', "succeeded"),
    ],
)
def test_arguments_are_compared_by_value_within_one_reply_too(site, provider, ledger, first, second, status):
    properties = {"total": {"type": "integer"}, "owner": {"type": "string"}, "a": {}, "b": {}}
    store = {"parameters": {"type": "object", "properties": properties}, "fixed": {"owner": "ann"}}
    provider.script(calls(("store", first), ("store", second)), say(ANSWER))

    run = site.serve(**clerk.spec(ledger, store=store)).chat("File it")

    assert statuses(run) == ["succeeded", status]
    assert len(ledger.effects) == statuses(run).count("succeeded")


def test_a_failed_write_and_the_next_message_may_repeat_a_call(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger))
    ledger.fail("store", 400)
    provider.script(call("store"), call("store"), say(ANSWER), call("store"), say(ANSWER))

    assert statuses(server.chat("File it", session="s")) == ["failed", "succeeded"]
    assert statuses(server.chat("Again", session="s")) == ["succeeded"]


def test_a_repeatable_tool_is_exempt_from_both_rules(site, provider, ledger):
    provider.script(*[call("store") for _ in range(6)], say(ANSWER))

    run = site.serve(**clerk.spec(ledger, store={"repeatable": True})).chat("File it")

    assert (run["status"], run["notes"], len(ledger.effects)) == ("completed", [], 6)


def test_write_file_can_put_earlier_content_back(site, provider):
    writes = [call("write_file", {"path": "a.txt", "content": text}) for text in ("one", "two", "one")]
    provider.script(*writes, say(ANSWER))

    site.serve(tools=[{"use": "files", "root": "../notes"}]).chat("Write")

    assert (site.root / "notes" / "a.txt").read_text() == "one"


def test_nobody_is_asked_about_a_call_that_will_be_skipped(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger, store={"approval": True}, link={"approval": True}))
    provider.script(calls(("store", {}), ("store", {})), calls(("link", {}), ("store", {})), say(ANSWER))

    run = server.chat("File it")
    for index in (0, 2):
        awaited = ok(server.get(f"/admin/api/runs/{run['id']}"))["awaited"]
        assert awaited == [run["tool_calls"][index]["id"]]
        run = ok(server.decide(run, "approve", index))

    assert statuses(run) == ["succeeded", "skipped", "succeeded", "skipped"]


def test_a_call_that_a_person_confirmed_counts(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger))
    ledger.fail("store", 500)
    provider.script(call("store"), call("store"), say(ANSWER))

    run = ok(server.decide(server.chat("File it"), "succeeded", result="receipt 7"))

    assert (statuses(run), ledger.effects) == (["succeeded", "skipped"], ["store"])
    assert run["tool_calls"][1]["result"].endswith("receipt 7")


def test_a_retry_goes_on_with_both_guards(each_database, site, provider, ledger):
    server = site.serve(**clerk.spec(ledger))
    provider.script(call("store"), call("store"), error(400), call("store"), call("store"), say(ANSWER))
    failed = server.chat("File it", status=502)

    run = ok(server.post(f"/v1/runs/{failed['id']}/retry"))

    assert (ending(run), statuses(run), ledger.effects) == (STUCK, ["skipped"] * 2, ["store"])


def test_call_tool_hides_no_repeat(site, provider, ledger):
    tools = [{"use": "tool_registry", "mode": "stable", "preload": 1}, *clerk.spec(ledger)["tools"]]
    provider.script(
        call("call_tool", {"name": "store"}),
        call("call_tool", {"name": "store", "arguments": {}}),
        call("store"),
        say(ANSWER),
    )

    assert statuses(site.serve(tools=tools).chat("store")) == ["succeeded", "skipped", "skipped"]


def test_a_write_is_remembered_when_the_history_is_compacted(site, provider, ledger):
    site.models(default={"contextWindow": 10_000})
    full = call("link", text="x " * 8000, usage=(9000, 5))
    provider.script(call("store"), full, say("Gist."), call("store"), say(ANSWER))

    run = site.serve(**clerk.spec(ledger), handlers=["compaction"]).chat("File it")

    assert "store-done" not in json.dumps(provider.requests[3])
    assert statuses(run) == ["succeeded", "succeeded", "skipped"]


@pytest.mark.parametrize("commit", [3, 4, 5, 6, 7])
def test_both_guards_outlive_a_crash(site, provider, ledger, commit):
    site.preset(**clerk.spec(ledger))
    provider.respond = lambda body: say(ANSWER) if body["tool_choice"] == "none" else call("store")
    victim = ForkedServer(site, ("after", commit))
    with suppress(httpx.TransportError):
        victim.chat("File it")
    assert victim.exit_code() == -signal.SIGKILL

    server = site.start()
    [run] = ok(server.get("/v1/runs"))["data"]
    run = server.stopped(run["id"])

    assert (ending(run), ledger.effects) == (STUCK, ["store"])
    assert statuses(run) == ["succeeded", *["skipped"] * 3]


def test_a_round_that_brings_something_resets_the_count(site, provider, ledger):
    repeats = [call("store"), call("store")]
    provider.script(call("store"), *repeats, calls(("store", {}), ("link", {})), *repeats, say(ANSWER))

    assert site.serve(**clerk.spec(ledger)).chat("File it")["status"] == "completed"


def test_a_read_whose_result_changes_is_progress(site, provider):
    site.write("job.py", 'import time\n\ndef poll() -> int:\n    "Poll."\n    return time.monotonic_ns()\n')
    provider.script(*[call("poll") for _ in range(6)], say(ANSWER))

    run = site.serve(tools=[{"type": "python", "function": "job.py:poll", "effect": "read"}]).chat("Wait")

    assert (run["status"], statuses(run)) == ("completed", ["succeeded"] * 6)


@pytest.mark.parametrize("last", [call("link"), say("")], ids=["a call", "nothing"])
def test_the_run_ends_even_if_its_last_round_gives_no_answer(site, provider, ledger, last):
    provider.script(*[call("no_such_tool") for _ in range(4)], last)

    run = site.serve(**clerk.spec(ledger)).chat("File it")

    assert (ending(run), ledger.effects) == (STUCK, [])


@pytest.mark.parametrize(
    ("handler", "command"),
    [
        ("agent_mode", "/agent on"),
        ("goal", "/goal start File it"),
        ({"type": "finish_check", "requireTools": ["link"]}, None),
    ],
)
def test_no_handler_keeps_a_stuck_run_going(site, provider, ledger, handler, command):
    server = site.serve(**clerk.spec(ledger), handlers=[handler])
    if handler == "agent_mode":
        server.chat(command, session="s")
    stores = [call("store") for _ in range(4)]
    provider.script(*stores[:3], say("Done?"), stores[3], say(ANSWER))

    run = server.chat(command if handler == "goal" else "File it", session="s")

    assert (ending(run), run["text"], provider.requests[-1]["tool_choice"]) == (STUCK, ANSWER, "none")


@pytest.mark.parametrize("protocol", clerk.PROTOCOLS)
def test_the_last_round_keeps_the_definitions_that_its_history_needs(site, provider, ledger, protocol):
    site.models(default=clerk.PROTOCOLS[protocol][1])
    provider.script(*[call("store") for _ in range(4)], say(ANSWER))

    assert ending(site.serve(**clerk.spec(ledger)).chat("File it")) == STUCK
    assert provider.requests[-1]["tools"] == provider.requests[0]["tools"]
    assert provider.requests[-1]["tool_choice"] in ("none", {"type": "none"})


@pytest.mark.parametrize(("answer", "output"), [('{"id": 7}', {"id": 7}), ("Sorry.", None)])
def test_the_last_answer_is_the_output_if_it_fits(site, provider, ledger, answer, output):
    provider.script(*[call("store") for _ in range(4)], say(answer))

    run = site.serve(**clerk.spec(ledger), outputSchema={"type": "object"}).chat("File it")

    assert (ending(run), run["text"], run["output"]) == (STUCK, answer, output)


def test_an_openai_client_gets_the_answer_and_the_metrics_name_the_tool(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger))
    provider.script(*[call("store") for _ in range(4)], say(ANSWER))

    reply = server.openai().chat.completions.create(
        model="agent", messages=[{"role": "user", "content": "File it"}]
    )

    assert reply.choices[0].message.content.startswith(ANSWER)
    assert reply.presetd["stop_reason"] == "no_progress"
    metrics = server.get("/metrics").text
    assert 'presetd_tool_calls_total{preset="agent",status="skipped",tool="store"} 3' in metrics
    assert 'stop_reason="no_progress"} 1' in metrics


@pytest.mark.parametrize(
    ("shared", "refused"), [({}, True), ({"effect": "read"}, False), ({"repeatable": True}, False)]
)
def test_a_preset_cannot_make_a_shared_write_repeatable(ledger, shared, refused):
    tools = json.dumps({"store": clerk.spec(ledger, store=shared)["tools"][0]})

    problems = report("tools: [{use: store, repeatable: true}]", tools=tools).problems

    assert ["isn't repeatable" in problem.message for problem in problems] == ([True] if refused else [])


def test_explain_says_which_tools_are_repeatable(site, ledger):
    site.preset(**clerk.spec(ledger, store={"repeatable": True}))

    shown = site.cli("explain", "agent").stdout

    assert "store  write, repeatable  -" in shown
    assert "link   write              -" in shown


def test_a_case_meets_the_guard_and_does_not_count_a_skipped_call(site, ledger):
    site.preset(**clerk.spec(ledger))
    replies = [{"call": "store"}, {"call": "store"}, {"text": ANSWER}]
    case = {"name": "twice", "messages": ["File it"], "replies": replies, "expect": {"calls": ["store"] * 2}}
    site.write("agent.test.yaml", json.dumps([case]))

    done = site.cli("test", "agent")

    assert done.returncode == 1
    assert "store, store (skipped)" in done.stdout


def test_writing_out_a_functions_defaults_makes_no_new_call(site, provider):
    site.write(
        "t.py", 'def mail(to: str, copies=1, cc: str | None = None, tags: list = []):\n    """Mails."""\n'
    )
    more = [{}, {"copies": 1, "cc": None}, {"tags": []}, {"copies": 2}]
    provider.script(*(call("mail", {"to": "a", **each}) for each in more), say(ANSWER))

    run = site.serve(tools=[{"type": "python", "function": "t.py:mail"}]).chat("Mail it")

    assert statuses(run) == ["succeeded", "skipped", "skipped", "succeeded"]
