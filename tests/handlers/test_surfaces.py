"""Each handler in lazy mode: on both chat endpoints, streamed or not, and across a restart."""

import threading
from contextlib import suppress
from typing import NamedTuple

import httpx
import pytest

from tests.handlers.requests import AGENT_TOOLS, FILES, GOAL_TOOLS, rounds, tools
from tests.support.client import text_of
from tests.support.provider import call, say


class Story(NamedTuple):
    handler: object
    own_tools: list
    messages: list
    ending: list  # the replies between the work and "Done."
    choices: list
    hidden: str
    shown: str


STORIES = {
    "agent_mode": Story(
        "agent_mode",
        AGENT_TOOLS,
        ["/agent on", "Save"],
        [call("stop_agent_mode")],
        [*["required"] * 4, "auto"],
        "call stop_agent_mode. Otherwise",
        "Soon.\n\nDone.",
    ),
    "goal": Story(
        "goal",
        GOAL_TOOLS,
        ["/goal Save"],
        [call("update_goal", {"status": "complete"})],
        ["auto"] * 5,
        "The goal was",
        "Soon.\n\nDone.",
    ),
    "finish_check": Story(
        {"type": "finish_check", "requireTools": ["write_file"]},
        [],
        ["Save"],
        [],
        ["auto"] * 4,
        "failed its check",
        "Done.",
    ),
}
ACTIVATE = call("tool_registry", {"action": "activate", "names": ["write_file"]})
WRITE = call("write_file", {"path": "a.md", "content": "A"})
stories = pytest.mark.parametrize("story", STORIES.values(), ids=STORIES)


def write_preset(site, story):
    site.preset(handlers=[story.handler], tools=["tool_registry", FILES])


def send(server, message, endpoint, stream):
    """The text that the caller is given."""
    if endpoint == "chat":
        if stream:
            return text_of(server.chat_events(message, session="s"))
        return server.chat(message, session="s")["text"]
    with server.openai(default_headers={"X-Session-Id": "s"}) as client:
        messages = [{"role": "user", "content": message}]
        answer = client.chat.completions.create(model="agent", messages=messages, stream=stream)
        if stream:
            return "".join(chunk.choices[0].delta.content or "" for chunk in answer)
        return answer.choices[0].message.content


def assert_played(story, site, server, requests):
    told = rounds(requests)
    assert [choice for choice, *_ in told] == story.choices
    assert [story.hidden in "".join(lines) for lines in told] == [False, True] + [False] * (len(told) - 2)
    idle, active = ["tool_registry", *story.own_tools], ["tool_registry", "write_file", *story.own_tools]
    assert [tools(request) for request in requests] == [idle] * 2 + [active] * (len(told) - 2)
    assert (site.root / "workspace" / "a.md").read_text() == "A"
    session = server.session("s")
    assert [m["text"] for m in session["messages"] if m["role"] == "user"] == story.messages
    assert story.hidden not in repr(session)
    assert ("Soon." in repr(session)) == ("Soon." in story.shown)


@stories
@pytest.mark.parametrize("endpoint", ["chat", "completions"])
@pytest.mark.parametrize("stream", [False, True])
def test_it_works_on_every_surface(site, provider, story, endpoint, stream):
    write_preset(site, story)
    server = site.start()
    provider.script(say("Soon."), ACTIVATE, WRITE, *story.ending, say("Done."))

    *_, text = [send(server, message, endpoint, stream) for message in story.messages]

    chat = story.shown.replace("\n", "") if stream else "Done."
    assert text == (chat if endpoint == "chat" else story.shown)
    assert_played(story, site, server, provider.requests)


@stories
@pytest.mark.parametrize("stream", [False, True])
def test_a_run_goes_on_after_its_server_is_killed(site, provider, story, stream):
    write_preset(site, story)
    server = site.spawn()
    provider.script(say("Soon."), ACTIVATE, WRITE.hold(threading.Event()), WRITE, *story.ending, say("Done."))
    for message in story.messages[:-1]:
        server.chat(message, session="s")

    def ask():
        with suppress(httpx.TransportError):
            send(server, story.messages[-1], "chat", stream)

    asking = threading.Thread(target=ask)
    asking.start()
    provider.wait_for_requests(3)
    server.kill()
    asking.join()
    again = site.start()

    run = again.stopped(again.session("s")["messages"][-1]["run"])
    assert (run["stop_reason"], run["text"]) == ("answered", "Done.")
    assert provider.requests[2] == provider.requests[3]
    assert_played(story, site, again, provider.requests[:2] + provider.requests[3:])


@pytest.mark.parametrize("handler", ["agent_mode", "goal"])
@pytest.mark.parametrize("endpoint", ["chat", "completions"])
def test_a_sessions_state_outlasts_a_restart(site, provider, handler, endpoint):
    server = site.serve(handlers=[handler], tools=["clock"])
    provider.respond = lambda body: say("Fine.")
    send(server, {"agent_mode": "/agent on", "goal": "/goal Ship"}[handler], endpoint, False)
    state, count = server.session("s")["state"], len(provider.requests)
    server.stop(gently=True)

    again = site.start()
    assert again.session("s")["state"] == state
    send(again, "Go", endpoint, True)

    choice, *_, last = rounds(provider.requests)[count]
    expected = {"agent_mode": ("required", "user: Go"), "goal": ("auto", "user: Active goal: Ship")}
    assert (choice, last.partition(" —")[0]) == expected[handler]


def test_a_draft_is_judged_again_after_a_crash_and_its_attempts_still_count(site, provider):
    site.preset(handlers=[{"type": "finish_check", "maxAttempts": 2}])
    server, fail = site.spawn(), say('{"verdict": "fail", "reason": "No."}')
    provider.script(say("FIRST"), fail, say("Last"), fail.hold(threading.Event()), fail)
    with server.chatting("Write", session="s") as events:
        run_id = next(events).data["run"]["id"]
        provider.wait_for_requests(4)
    server.kill()

    events = site.start().events(run_id)

    assert (events[-1].data["run"]["stop_reason"], text_of(events)) == ("check_failed", "Last")
    assert provider.requests[3] == provider.requests[4]
