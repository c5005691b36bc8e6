import threading

import pytest

from presetd.util.tokens import short_count
from tests.handlers.requests import GOAL_TOOLS, outcome, rounds, tools
from tests.support.client import ok, refused
from tests.support.provider import call, calls, error, say

START = "user: Ship"
LINE = "user: Active goal: Ship — advance it or update its status (get_goal/update_goal)."
GO_ON = (
    "user: The goal was: Ship\n"
    "If all of it is done, call update_goal with the status complete. "
    "Otherwise do only what is still missing."
)
SUM_UP = "user: The goal's token budget is spent. Call no more tools. Sum up what is done and what is left."
PAUSED = "user: The operator marked the goal paused. Do not pursue it any further."
CLEARED = "user: The operator cleared the goal. Do not pursue it any further."
CLOCK = ("calls: current_time", "result")


def serve(site, **settings):
    return site.serve(handlers=[{"type": "goal", **settings}], tools=["clock"])


def create(objective="Ship", **more):
    return call("create_goal", {"objective": objective, **more}, usage=(1000, 1000))


def test_the_model_is_sent_on_only_while_it_works(site, provider):
    server = serve(site)
    provider.script(say("a"), call("current_time"), say("b"), call("get_goal"), say("c"), say("d"))

    run = server.chat("/goal start Ship", session="s")
    server.chat("And?", session="s")

    assert outcome(run) == ("completed", "answered", "c")
    assert rounds(provider.requests) == [
        ("auto", START),
        ("auto", "assistant: a", GO_ON),
        ("auto", *CLOCK),
        ("auto", "assistant: b", GO_ON),
        ("auto", "calls: get_goal", "result"),
        ("auto", "assistant: c", "user: And?", LINE),
    ]
    assert [tools(request) for request in provider.requests] == [["current_time", *GOAL_TOOLS]] * 6
    assert server.chat("/goal", session="s")["text"].splitlines() == [
        "Goal",
        "- Status: active",
        "- Objective: Ship",
        "- Tokens used: 90",
        "- Token budget: none",
        "- Commands: /goal edit OBJECTIVE, /goal pause, /goal block, /goal complete, /goal clear",
    ]


@pytest.mark.parametrize(("most", "reason"), [(0, "answered"), (2, "max_continuations")])
def test_continuations_are_bounded(site, provider, most, reason):
    server = serve(site, maxContinuations=most)
    for _ in range(most + 1):
        provider.script(call("current_time"), say("More to do."))

    run = server.chat("/goal Ship")

    assert (run["stop_reason"], run["state"]["goal"]["status"]) == (reason, "active")
    assert len(run["notes"]) == (most > 0)
    assert sum(told.count(GO_ON) for told in rounds(provider.requests)) == most


def test_the_context_line_is_one_line_of_200_characters(site, provider):
    server = serve(site, maxContinuations=0)
    provider.script(say("Yes."), say("No."))

    server.chat("/goal Ship\r\n  it " + "é" * 300, session="s")
    server.chat("And?", session="s")

    assert rounds(provider.requests)[1][-1] == LINE.replace("Ship", "Ship it " + "é" * 192)


def test_a_spent_budget_gets_one_round_to_sum_up_and_resume_opens_a_new_window(site, provider):
    server = serve(site)
    provider.script(
        create(token_budget=2400),
        call("current_time", usage=(2000, 399)),
        call("current_time", usage=(1, 0)),
        calls(("current_time", {}), text="Half."),
        call("update_goal", {"status": "complete"}, usage=(600, 10)),
        say("Done."),
    )

    spent = server.chat("Make it a goal", session="s")
    done = server.chat("/goal resume hurry", session="s")

    assert outcome(spent) == ("incomplete", "goal_budget", "Half.")
    assert [made["status"] for made in spent["tool_calls"]] == ["succeeded"] * 3 + ["skipped"]
    assert (spent["state"]["goal"]["footer"], len(spent["notes"])) == ("Goal unmet (2.4k/2.4k)", 1)
    assert done["state"]["goal"]["footer"] == "Goal achieved (610)"
    assert rounds(provider.requests) == [
        ("auto", "user: Make it a goal"),
        ("auto", "calls: create_goal", "result"),
        ("auto", *CLOCK),
        ("none", *CLOCK, SUM_UP),
        ("auto", *CLOCK, "user: The operator resumed this goal. Go on with it now: Ship\nhurry"),
        ("auto", "calls: update_goal", "result"),
    ]


def test_tokens_are_estimated_without_usage_and_not_counted_while_paused(site, provider):
    server = serve(site, maxContinuations=0)
    provider.script(say("word " * 800, usage=None), say("Hello."), say("On it."))

    used = server.chat("/goal Ship", session="s")["state"]["goal"]["tokens_used"]
    server.chat("/goal pause lunch", session="s")
    paused = server.chat("Hi", session="s")["state"]["goal"]
    resumed = server.chat("/goal resume", session="s")["state"]["goal"]

    assert 1000 < used < 1500
    assert (paused["tokens_used"], paused["note"], resumed["tokens_used"]) == (used, "lunch", used + 15)
    assert rounds(provider.requests)[1][2:] == ("user: Hi", PAUSED)


@pytest.mark.parametrize(
    ("command", "told", "status"),
    [
        ("/goal pause", PAUSED, "paused"),
        ("/goal clear", CLEARED, None),
        ("/goal edit Sail", "user: The operator reworded the goal: Sail", "active"),
    ],
)
def test_a_command_in_the_middle_of_a_run_holds_from_the_next_round(site, provider, command, told, status):
    server, gate = serve(site), threading.Event()
    provider.script(call("current_time").hold(gate), say("Fine."))
    if status == "active":
        provider.script(say("Fine."))

    with server.chatting("/goal Ship", session="s") as events:
        provider.wait_for_requests(1)
        answer = server.chat(command, session="s")
        gate.set()
        run = list(events)[-1].data["run"]

    assert answer["stop_reason"] == "command"
    assert outcome(run) == ("completed", "answered", "Fine.")
    assert [(one["state"]["goal"] or {}).get("status") for one in (answer, run)] == [status] * 2
    assert rounds(provider.requests)[:2] == [("auto", START), ("auto", *CLOCK, told)]


def test_a_pause_outranks_the_reply_that_was_on_its_way(site, provider):
    server, gate = serve(site), threading.Event()
    provider.script(call("update_goal", {"status": "complete"}).hold(gate), say("Paused."))

    with server.chatting("/goal Ship", session="s") as events:
        provider.wait_for_requests(1)
        server.chat("/goal pause", session="s")
        refused(server.send_chat("/goal resume", session="s"), 409, "session_busy")
        gate.set()
        run = list(events)[-1].data["run"]

    assert run["tool_calls"][0]["status"] == "failed"
    assert (run["state"]["goal"]["status"], run["state"]["goal"]["tokens_used"]) == ("paused", 15)
    assert rounds(provider.requests)[1] == ("auto", "calls: update_goal", "result", PAUSED)


def test_a_retry_keeps_the_continuation_that_was_due(site, provider):
    server = serve(site)
    provider.script(error(400), say("a"), say("b"))
    failed = server.chat("/goal Ship", status=502)

    ok(server.post(f"/v1/runs/{failed['id']}/retry"))

    assert rounds(provider.requests) == [("auto", START), ("auto",), ("auto", "assistant: a", GO_ON)]


def test_a_retry_of_the_summing_up_still_has_no_tools(site, provider):
    server = serve(site)
    provider.script(create(token_budget=1), call("current_time"), error(400), say("Half."))
    failed = server.chat("Make it a goal", status=502)

    run = ok(server.post(f"/v1/runs/{failed['id']}/retry"))

    assert outcome(run) == ("incomplete", "goal_budget", "Half.")
    assert rounds(provider.requests)[2:] == [("none", *CLOCK, SUM_UP), ("none",)]


def test_retries_share_the_turns_continuations(site, provider):
    server = serve(site, maxContinuations=1)
    provider.script(error(400), say("a"), call("current_time"), error(400), say("b"))
    run = server.chat("/goal Ship", status=502)

    run = ok(server.post(f"/v1/runs/{run['id']}/retry"), 502)
    run = ok(server.post(f"/v1/runs/{run['id']}/retry"))

    assert outcome(run) == ("incomplete", "max_continuations", "b")


@pytest.mark.parametrize("budget", [0, -5])
def test_only_a_positive_budget_is_one(site, provider, budget):
    provider.script(create(token_budget=budget), say("Set."))

    goal = serve(site).chat("Make it a goal")["state"]["goal"]

    assert (goal["token_budget"], goal["footer"]) == (None, "Pursuing goal (15)")


def test_counts_are_short():
    counts = {0: "0", 610: "610", 1000: "1k", 2400: "2.4k", 9990: "10k", 12_300: "12k", 999_999: "1m"}
    counts[1_200_000] = "1.2m"
    assert {count: short_count(count) for count in counts} == counts


def test_a_goal_completed_before_any_work_gets_a_second_look(site, provider):
    server = serve(site)
    complete = call("update_goal", {"status": "complete"})
    provider.script(complete, call("current_time"), complete, say("Shipped."))

    run = server.chat("/goal start Ship", session="s")

    assert [made["status"] for made in run["tool_calls"]] == ["failed", "succeeded", "succeeded"]
    assert "no work has been done yet" in run["tool_calls"][0]["result"]
    assert rounds(provider.requests)[1] == ("auto", "calls: update_goal", "result", START)
    assert run["state"]["goal"]["status"] == "complete"


def test_a_goal_that_needs_no_tool_is_completed_at_the_second_call(site, provider):
    complete = call("update_goal", {"status": "complete"})
    provider.script(complete, complete, say("A poem."))
    run = serve(site).chat("/goal start Ship", session="s")
    assert (run["state"]["goal"]["status"], run["text"]) == ("complete", "A poem.")


def test_a_goal_that_an_earlier_turn_worked_on_is_completed_at_once(site, provider):
    server = serve(site, maxContinuations=0)
    provider.script(say("A poem."), call("update_goal", {"status": "complete"}), say("Done."))
    server.chat("/goal start Ship", session="s")
    assert server.chat("Thanks.", session="s")["state"]["goal"]["status"] == "complete"
