import base64
import threading

import pytest

from tests.support import clerk
from tests.support.client import ok, refused
from tests.support.provider import call, error, say


@pytest.mark.parametrize("command", ["/new", "/RESET", "  /New\n"])
def test_a_fresh_context_has_no_history_and_no_active_tools(site, provider, command):
    server = site.serve(tools=["tool_registry", "clock"])
    activate = call("tool_registry", {"action": "activate", "names": ["current_time"]})
    provider.script(activate, say("Ready."), say("Hello."))
    server.chat("Hi", session="s")

    run = server.chat(command, session="s")
    server.chat("Hi", session="s")

    assert (run["status"], run["stop_reason"]) == ("completed", "command")
    assert run["state"] == {"goal": None, "agent_mode": False, "active_tools": []}
    assert provider.requests[2] == provider.requests[0]


@pytest.mark.parametrize("command", ["/new", "/reset", "/cancel"])
def test_a_command_cancels_the_run_under_way(site, provider, command):
    server = site.serve()
    provider.script(say("Never.").hold(threading.Event()))

    with server.chatting("Hi", session="s") as events:
        provider.wait_for_requests(1)
        assert server.chat(command, session="s")["stop_reason"] == "command"
        run = list(events)[-1].data["run"]

    assert (run["status"], run["stop_reason"]) == ("cancelled", "cancelled")


def test_a_command_with_nothing_to_act_on_says_so(site):
    server = site.serve()

    assert server.chat("/cancel")["text"] == "Nothing is running."
    assert server.chat("/approve")["text"] == "No call waits for approval."


def test_any_other_text_reaches_the_model_slash_or_not(site, provider):
    server = site.serve()
    texts = ["/etc/hosts is broken", "/news", "/new/file.txt", "/goal win", "/", "try /new"]
    provider.respond = lambda body: say(body["messages"][-1]["content"])

    assert [server.chat(text)["text"] for text in texts] == texts


def test_a_command_that_takes_no_words_is_text_when_words_follow(site, provider):
    server = site.serve()
    texts = ["/reset my password please", "/new\nYork", "/Cancel my order", "/approve of this?"]
    provider.respond = lambda body: say("Yes.")

    for text in texts:
        server.chat(text, session="s")
    said = [
        m
        for text in texts
        for m in ({"role": "assistant", "content": "Yes."}, {"role": "user", "content": text})
    ]
    server.openai().chat.completions.create(model="agent", messages=said[1:])

    for request in provider.requests[-2:]:
        assert [m["content"] for m in request["messages"] if m["role"] == "user"] == texts


@pytest.mark.parametrize("text", ["/approve only if it is under 100", "/cancel the other one", "/new one"])
def test_words_after_such_a_command_leave_a_waiting_run_as_it_is(site, provider, ledger, text):
    server = site.serve(**clerk.spec(ledger, store={"approval": True}))
    provider.script(call("store"))
    waiting = server.chat("File it", session="s")

    busy = refused(server.send_chat(text, session="s"), 409, "session_busy")

    assert f"{text.split()[0]} is a command only when it stands alone" in busy["message"]
    assert (server.stopped(waiting["id"]), ledger.effects) == (waiting, [])


def test_words_after_goal_clear_keep_the_goal(site, provider):
    server = site.serve(handlers=[{"type": "goal", "maxContinuations": 0}])
    provider.script(say("On it."))
    server.chat("/goal start Ship it", session="s")

    assert server.chat("/goal clear the backlog", session="s")["state"]["goal"]["objective"] == "Ship it"


@pytest.mark.parametrize(
    ("handler", "commands", "status"),
    [
        ("agent_mode", ["/agent", "/agent off", "/agent what", "/cancel", "/approve", "/deny"], 200),
        ("goal", ["/goal", "/goal pause"], 200),
        ("agent_mode", ["/agent on", "/agent"], 409),
        ("agent_mode", ["/new", "/agent"], 409),
    ],
)
def test_a_failed_run_can_be_retried_after_commands_that_changed_nothing(
    site, provider, handler, commands, status
):
    server = site.serve(handlers=[handler], tools=["clock"])
    provider.script(error(400), *[say("Done.")] * (status == 200))
    picture = {"media_type": "image/png", "data": base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(20)).decode()}
    failed = server.chat("Read it", session="s", attachments=[picture], status=502)

    for command in commands:
        server.chat(command, session="s")

    ok(server.post(f"/v1/runs/{failed['id']}/retry"), status)
    assert provider.requests == provider.requests[:1] * (2 if status == 200 else 1)
