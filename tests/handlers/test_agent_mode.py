import threading

import pytest

from tests.handlers.requests import AGENT_TOOLS, outcome, rounds, tools
from tests.support.provider import call, error, say

REMINDER = (
    "user: If all that I asked for is done, call stop_agent_mode. Otherwise do only what is still missing."
)


@pytest.fixture
def server(site, request):
    # A refusal of `required` is remembered by address and model, and ports are used again.
    site.models(default={"model": request.node.name})
    return site.serve(handlers=["agent_mode"], tools=["clock"])


def test_the_model_turns_it_on_and_off(server, provider):
    names = ["get_agent_mode", "start_agent_mode", "get_agent_mode", "stop_agent_mode"]
    provider.script(*map(call, names), say("Done."))

    run = server.chat("Work")

    assert outcome(run) == ("completed", "answered", "Done.")
    assert rounds(provider.requests) == [
        ("auto", "user: Work"),
        ("auto", "calls: get_agent_mode", "result"),
        ("required", "calls: start_agent_mode", "result"),
        ("required", "calls: get_agent_mode", "result"),
        ("auto", "calls: stop_agent_mode", "result"),
    ]
    assert [tools(request) for request in provider.requests] == [["current_time", *AGENT_TOOLS]] * 5
    results = [f"Agent Mode is {word}." for word in ("off", "on", "on", "off")]
    results[-1] += " Now tell the user what you did."
    assert [made["result"] for made in run["tool_calls"]] == results


def test_a_call_resets_the_reminders_and_the_third_text_turns_it_off(server, provider):
    server.chat("/agent on", session="s")
    provider.script(say("a"), say("b"), call("current_time"), say("c"), say("d"), say("e"), say("f"))

    run = server.chat("Work", session="s")
    server.chat("Thanks", session="s")

    assert outcome(run) == ("completed", "answered", "e")
    assert run["state"]["agent_mode"] is False
    [note] = run["notes"]
    assert note.startswith("Agent Mode is now off")
    assert rounds(provider.requests) == [
        ("required", "user: Work"),
        ("required", "assistant: a", REMINDER),
        ("required", "assistant: b", REMINDER),
        ("required", "calls: current_time", "result"),
        ("required", "assistant: c", REMINDER),
        ("required", "assistant: d", REMINDER),
        ("auto", "assistant: e", "user: Thanks"),
    ]


def test_its_commands_never_reach_the_model(server, provider):
    for message, text, on in [
        ("/agent", "Agent Mode is off.", False),
        ("/AGENT On", "Agent Mode is on.", True),
        ("/agent maybe", "Agent Mode is on. Use /agent on or /agent off.", True),
        ("/agent off", "Agent Mode is off.", False),
        ("/agent on", "Agent Mode is on.", True),
        ("/new", "Started a fresh context.", False),
    ]:
        run = server.chat(message, session="s")
        assert (*outcome(run), run["state"]["agent_mode"]) == ("completed", "command", text, on)
    assert provider.requests == []


def test_agent_off_holds_in_the_middle_of_a_run(server, provider):
    gate = threading.Event()
    server.chat("/agent on", session="s")
    provider.script(call("current_time").hold(gate), say("Noon."))

    with server.chatting("Work", session="s") as events:
        provider.wait_for_requests(1)
        server.chat("/agent off", session="s")
        gate.set()
        assert outcome(list(events)[-1].data["run"]) == ("completed", "answered", "Noon.")

    assert [request["tool_choice"] for request in provider.requests] == ["required", "auto"]


def test_a_refusal_of_required_is_remembered_and_reminders_do_the_job(server, provider):
    provider.script(error(400, "tool_choice 'required' is not supported by this model"))
    for session in "st":
        provider.script(say("Soon."), call("stop_agent_mode"), say("Done."))
        server.chat("/agent on", session=session)
        assert outcome(server.chat("Work", session=session)) == ("completed", "answered", "Done.")

    unforced = [
        ("auto", "user: Work"),
        ("auto", "assistant: Soon.", REMINDER),
        ("auto", "calls: stop_agent_mode", "result"),
    ]
    assert rounds(provider.requests[:1]) == [("required", "user: Work")]
    assert rounds(provider.requests[1:4]) == rounds(provider.requests[4:]) == unforced


def test_another_refusal_is_not_taken_for_one_of_required(server, provider):
    provider.script(error(400, "Unknown parameter."), error(400, "Unknown parameter."))
    server.chat("/agent on", session="s")

    for _ in range(2):
        assert server.chat("Work", session="s", status=502)["stop_reason"] == "provider_error"

    assert [request["tool_choice"] for request in provider.requests] == ["required", "required"]
