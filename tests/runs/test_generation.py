"""Faults of the model's connection. Each test runs once for each of `clerk.PROTOCOLS`."""

import random
import threading
from dataclasses import replace

import pytest

from presetd.providers import transport
from presetd.runs import supervisor
from presetd.runs.lease import Lease
from tests.support import clerk
from tests.support.clerk import ANSWER, ending, report, statuses, until
from tests.support.client import ok, refused, text_of
from tests.support.frames import event
from tests.support.provider import call, error, say

AT_ONCE = {"Retry-After": "0"}
RETRIED = ("still_open", "completion_event", "succeeded")


@pytest.fixture(params=clerk.PROTOCOLS)
def protocol(request):
    return clerk.PROTOCOLS[request.param]


@pytest.fixture
def serve(site, ledger, protocol):
    def start(fallback=None, **limits):
        settings = protocol[1]
        site.models(default=settings | {"fallback": fallback}, backup=settings)
        return site.serve(**clerk.spec(ledger, limits))

    return start


@pytest.fixture
def through(protocol):
    """How many of a step's events there are up to the first that holds these bytes."""
    return lambda step, text: 1 + [text in frame for frame in step.frames(protocol[0])].index(True)


@pytest.fixture
def half_answer(through):
    return say(ANSWER).cut(events=through(say(ANSWER), b"Filed"))


def test_only_the_cut_generation_is_tried_again_and_the_report_tells_all(serve, provider, ledger):
    provider.script(call("store", id="c1"), call("link").cut(events=2), call("link"), say(ANSWER))

    run = serve().chat("File it")

    assert (run["text"], ledger.effects) == (ANSWER, ["store", "link"])
    assert provider.requests[1] == provider.requests[2]
    assert "store-done" in str(provider.requests[2])
    assert run["retries"] == [
        {
            "retry_scope": "current_generation",
            "reason": "The provider's stream ended before the generation was complete.",
            "completion_event": "missing",
            "restart_boundary": "still_open",
            "earlier_tool_results": ["c1"],
            "verification": "completion_event",
            "outcome": "succeeded",
        }
    ]


@pytest.mark.parametrize("status", [408, 429, 500, 503, 529])
def test_a_passing_error_is_tried_again(serve, provider, ledger, status):
    provider.script(call("store"), error(status, headers=AT_ONCE), call("link"), say(ANSWER))

    events = serve().chat_events("File it")

    run = events[-1].data["run"]
    assert (text_of(events), ledger.effects, report(run)) == (ANSWER, ["store", "link"], [RETRIED])
    [told] = [event.data["retry"] for event in events if event.name == "retry"]
    assert (told["outcome"], told["completion_event"]) == ("unknown", None)
    assert str(status) in told["reason"]


@pytest.mark.parametrize("events", [0, 2])
def test_a_silent_stream_is_tried_again(serve, provider, ledger, monkeypatch, events):
    monkeypatch.setattr(transport, "SILENCE_SECONDS", 1.0)
    provider.script(call("store").hold(threading.Event(), events), *clerk.steps())

    run = serve().chat("File it")

    assert (ledger.effects, report(run)) == (["store", "link"], [RETRIED])
    assert "silent" in run["retries"][0]["reason"]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [(call("link").cut(events=2), "incomplete_generation"), (error(503, headers=AT_ONCE), "provider_error")],
)
def test_a_fault_that_outlasts_the_budget_ends_the_run(serve, provider, ledger, fault, reason):
    provider.script(call("store"), fault, fault, fault)

    response = serve().send_chat("File it")

    run = ok(response, 502)
    assert response.headers["x-should-retry"] == "false"
    assert (ending(run), ledger.effects) == (("failed", reason), ["store"])
    assert report(run) == [("still_open", "none", "stopped")] * 2 + [("budget_spent", "none", "stopped")]


@pytest.mark.parametrize(
    ("faults", "models"),
    [
        ([error(503, headers=AT_ONCE)] * 3, 4),
        ([error(402)], 2),
        ([error(429, headers={"Retry-After": "9999"})], 2),
    ],
    ids=["budget spent", "no quota", "wait past the deadline"],
)
def test_the_fallback_takes_over_for_the_rest_of_the_run_only(serve, provider, ledger, faults, models):
    provider.script(call("store"), *faults, call("link"), say(ANSWER), say("Hello."))
    server = serve("backup")

    run = server.chat("File it", session="s")
    server.chat("Hi", session="s")

    assert (run["text"], ledger.effects) == (ANSWER, ["store", "link"])
    assert [body["model"] for body in provider.requests] == ["default"] * models + ["backup"] * 2 + [
        "default"
    ]
    [note] = run["notes"]
    assert "backup answers in place of default" in note


def test_text_that_the_caller_saw_forbids_retry_and_fallback(serve, provider, ledger, half_answer):
    provider.script(call("store"), half_answer)
    server = serve("backup")

    events = server.chat_events("File it", session="s")

    run = events[-1].data["run"]
    assert (ending(run), text_of(events)) == (("failed", "incomplete_generation"), "Filed")
    assert (ledger.effects, report(run)) == (["store"], [("visible_text", "none", "stopped")])
    assert server.session("s")["messages"][-1]["text"] == "Filed"
    provider.script(say("Yes."))
    server.chat("Well?", session="s")
    assert "Filed" not in str(provider.requests[-1])


def test_reasoning_that_the_caller_saw_forbids_a_retry(serve, provider, ledger, through):
    step = call("store", reasoning="Hmm well")
    provider.script(step.cut(events=through(step, b"Hmm")))

    run = serve().chat_events("File it")[-1].data["run"]

    assert (ledger.effects, report(run)) == ([], [("visible_text", "none", "stopped")])


def test_text_of_an_earlier_round_leaves_a_retry_possible(serve, provider, ledger):
    provider.script(call("store", text="Storing."), call("link").cut(events=1), call("link"), say(ANSWER))

    events = serve().chat_events("File it")

    assert (text_of(events), ledger.effects) == ("Storing." + ANSWER, ["store", "link"])


def test_without_a_stream_a_cut_in_mid_text_is_tried_again(serve, provider, ledger, half_answer):
    provider.script(call("store"), half_answer, say(ANSWER))
    server = serve()

    run = server.chat("File it")

    assert (text_of(server.events(run["id"])), ledger.effects, report(run)) == (ANSWER, ["store"], [RETRIED])


@pytest.mark.parametrize("finish", ["max_tokens", "content_filter"])
def test_an_unsuccessful_end_keeps_its_meaning_and_runs_no_tool(serve, provider, ledger, finish):
    provider.script(call("store"), call("link", finish=finish))

    run = serve("backup").chat("File it")

    assert (ending(run), ledger.effects) == (("incomplete", finish), ["store"])
    assert report(run) == [("explicit_failure", "completion_event", "stopped")]
    assert run["retries"][0]["completion_event"] == "failed"


@pytest.mark.parametrize(
    ("fault", "reason"),
    [(error(400), "provider_error"), (error(500, "prompt is too long"), "context_overflow")],
)
def test_a_refusal_is_not_tried_again(serve, provider, ledger, fault, reason):
    provider.script(call("store"), fault)

    run = serve("backup").chat("File it", status=502)

    assert (run["stop_reason"], ledger.effects) == (reason, ["store"])
    assert report(run) == [("explicit_failure", "none", "stopped")]


def overloaded(step, events, path):
    """All three protocols read this event as an overload."""
    frame = b'event: error\ndata: {"type":"error","error":{"type":"overloaded_error","message":"Busy"}}\n\n'
    return replace(step, content=(*step.frames(path)[:events], frame))


def test_an_overload_in_the_stream_is_tried_again_only_before_any_output(
    serve, provider, ledger, protocol, through
):
    early = overloaded(say(ANSWER), 1, protocol[0])
    late = overloaded(say(ANSWER), through(say(ANSWER), b"Filed"), protocol[0])
    provider.script(early, call("store"), late)

    run = serve("backup").chat("File it", status=502)

    assert (run["stop_reason"], run["text"], ledger.effects) == ("provider_error", "", ["store"])
    assert report(run) == [RETRIED, ("explicit_failure", "completion_event", "stopped")]


TYPED = pytest.mark.parametrize("protocol", [clerk.PROTOCOLS[name] for name in ("responses", "messages")])


@pytest.fixture(params=["hosted_tool", "unknown_event"])
def active(request, protocol):
    """The boundary, and a call of `link` whose second event is of that kind."""
    if request.param == "hosted_tool":
        return request.param, call("link").after_search()
    first, *rest = call("link").frames(protocol[0])
    return request.param, replace(call("link"), content=(first, event("novelty", delta=[1]), *rest))


@TYPED
@pytest.mark.parametrize("fault", ["cut", "overload"])
def test_activity_at_the_provider_forbids_retry_and_fallback(
    serve, provider, ledger, protocol, active, fault
):
    boundary, step = active
    provider.script(call("store"), step.cut(events=2) if fault == "cut" else overloaded(step, 2, protocol[0]))

    run = serve("backup").chat("File it", status=502)

    assert run["stop_reason"] == ("incomplete_generation" if fault == "cut" else "provider_error")
    assert (ledger.effects, [entry["restart_boundary"] for entry in run["retries"]]) == (
        ["store"],
        [boundary],
    )


@TYPED
def test_activity_in_a_complete_generation_leaves_the_next_one_open(serve, provider, ledger, active):
    provider.script(active[1], say(ANSWER).cut(events=1), say(ANSWER))

    run = serve().chat("File it")

    assert (run["text"], ledger.effects, report(run)) == (ANSWER, ["link"], [RETRIED])


@TYPED
def test_activity_at_the_provider_forbids_a_retry_after_a_crash(
    serve, site, provider, ledger, active, monkeypatch
):
    boundary, step = active
    provider.script(step.hold(threading.Event(), 2))
    server = serve()
    acted, write = threading.Event(), Lease.write

    async def watched(lease, change):
        result = await write(lease, change)
        if lease.run.activity:
            acted.set()
        return result

    monkeypatch.setattr(Lease, "write", watched)
    with server.chatting("File it") as events:
        run_id = next(events).data["run"]["id"]
        assert acted.wait(20)
        server.stop()
    run = site.start().events(run_id)[-1].data["run"]

    assert ending(run) == ("failed", "incomplete_generation")
    assert (len(provider.requests), ledger.effects, report(run)) == (1, [], [(boundary, "none", "stopped")])


def test_a_session_goes_on_from_one_protocol_to_each_other(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger))
    for _, settings in [*clerk.PROTOCOLS.values()] * 2:
        site.models(default=settings)
        server.reload()
        provider.script(call("store", id="functions.store:0", reasoning="Musing"), say(ANSWER))
        assert server.chat("File it", session="s")["text"] == ANSWER

    for number, body in enumerate(provider.requests[1::2]):
        assert str(body).count("store-done") == number + 1
        assert str(body).count("Musing") == 1 + number // 3


def test_a_break_after_the_end_event_changes_nothing(serve, provider, ledger):
    provider.script(*(step.cut(abort=True) for step in clerk.steps()))

    run = serve().chat("File it")

    assert (run["text"], ledger.effects, run["retries"]) == (ANSWER, ["store", "link"], [])


def test_a_cancel_inside_a_back_off_stays_a_cancel(serve, provider, ledger):
    provider.script(call("store"), error(429, headers={"Retry-After": "300"}))
    server = serve("backup")

    with server.chatting("File it") as events:
        run_id = until(events, "retry")[0].data["run"]["id"]
        run = ok(server.post(f"/v1/runs/{run_id}/cancel"))
        assert list(events)[-1].data["run"] == run

    assert (run["status"], ledger.effects) == ("cancelled", ["store"])
    assert report(run) == [("still_open", "none", "stopped"), ("cancelled", "none", "stopped")]
    server.stop(gently=True)
    assert len(provider.requests) == 2


def test_a_cancel_by_another_process_inside_a_back_off_holds_too(serve, site, provider, monkeypatch):
    monkeypatch.setattr(supervisor, "SWEEP_SECONDS", 60)
    gate = threading.Event()
    provider.script(error(429, headers={"Retry-After": "1.5"}).hold(gate))
    server, other = serve(), site.start()

    with server.chatting("File it", session="s") as events:
        gate.set()
        until(events, "retry")
        other.chat("/cancel", session="s")
        assert list(events)[-1].data["run"]["status"] == "cancelled"

    assert len(provider.requests) == 1


def test_a_back_off_that_would_pass_the_deadline_ends_the_run(serve, provider, ledger):
    provider.script(call("store"), error(429, headers={"Retry-After": "100"}))

    run = serve(deadlineSeconds=60).chat("File it", status=504)

    assert (ending(run), ledger.effects) == (("failed", "deadline"), ["store"])
    assert report(run) == [("budget_spent", "none", "stopped")]


def test_a_retry_has_no_deadline_of_its_own(serve, provider, ledger):
    provider.script(call("store"), error(503, headers=AT_ONCE), call("link").hold(threading.Event()))

    run = serve(deadlineSeconds=2).chat("File it", status=504)

    assert ledger.effects == ["store"]
    assert report(run) == [("still_open", "none", "stopped"), ("budget_spent", "none", "stopped")]


def test_retry_goes_on_from_the_stored_history_once(serve, provider, ledger):
    provider.script(call("store", id="c1"), error(400), error(503, headers=AT_ONCE), *clerk.steps()[1:])
    server = serve()
    failed = server.chat("File it", status=502)

    run = ok(server.post(f"/v1/runs/{failed['id']}/retry"))

    assert (run["text"], ledger.effects, statuses(run)) == (ANSWER, ["store", "link"], ["succeeded"])
    assert provider.requests[1] == provider.requests[2]
    assert run["retries"][0]["earlier_tool_results"] == ["c1"]
    refused(server.post(f"/v1/runs/{failed['id']}/retry"), 409, "not_latest")
    refused(server.post(f"/v1/runs/{run['id']}/retry"), 409, "not_failed")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("generation", range(3))
def test_a_cut_anywhere_gives_the_answer_or_an_honest_failure(
    serve, provider, ledger, protocol, monkeypatch, generation, stream
):
    monkeypatch.setattr("presetd.loop.retries.FIRST_WAIT_SECONDS", 0)
    server, step = serve(), clerk.steps()[generation]
    frames = step.frames(protocol[0])
    borders = [{"events": count} for count in range(len(frames) + 1)]
    places = [{"bytes": n} for n in random.Random(generation).sample(range(sum(map(len, frames))), 8)]
    provider.respond = clerk.model
    seen = set()
    for cut in [place | {"abort": abort} for place in borders + places for abort in (False, True)]:
        ledger.clear()
        provider.script(*clerk.steps()[:generation], step.cut(**cut))

        events = server.chat_events("File it") if stream else server.events(server.chat("File it")["id"])

        run = events[-1].data["run"]
        assert ledger.effects == ["store", "link"], cut
        if run["status"] == "completed":
            assert text_of(events) == run["text"] == ANSWER, cut
        else:
            assert run["stop_reason"] == "incomplete_generation", cut
            assert run["text"] == text_of(events) == ANSWER[: len(run["text"])] != "", cut
        seen.add(run["retries"][-1]["restart_boundary"] if run["retries"] else None)
    assert seen == {None, "still_open"} | ({"visible_text"} if stream and generation == 2 else set())
