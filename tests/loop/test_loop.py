import json
import threading

import pytest

from tests.support.client import ok, refused, text_of
from tests.support.provider import call, calls, error, say

TOOLS = """
import asyncio

seen = []
together = asyncio.Barrier(2)

async def meet() -> str:
    "Return once two calls are under way."
    await together.wait()
    seen.append("met")
    return "met"

async def step(name: str) -> str:
    "Tell what has happened so far."
    seen.append(f"{name} began")
    await asyncio.sleep(0.01)
    seen.append(f"{name} ended")
    return ", ".join(seen)
"""


def ending(run):
    return run["status"], run["stop_reason"]


def test_a_tool_runs_and_the_answer_follows(site, provider):
    server = site.serve(systemPrompt="Be brief.", tools=["clock"])
    provider.script(call("current_time", id="c1"), say("It is noon."))

    run = server.chat("Time?", session="s")

    assert (run["status"], run["stop_reason"], run["text"]) == ("completed", "answered", "It is noon.")
    assert run["usage"] == {
        "input_tokens": 20,
        "output_tokens": 10,
        "cached_tokens": 0,
        "cost": None,
        "estimated": False,
    }
    [made] = run["tool_calls"]
    assert provider.requests[1]["messages"][-1] == {
        "role": "tool",
        "tool_call_id": "c1",
        "content": made["result"],
    }
    assert ok(server.get(f"/v1/runs/{run['id']}")) == run
    assert [message["role"] for message in server.session("s")["messages"]] == ["user", "tool", "assistant"]


def test_a_stream_is_the_same_run_told_as_it_goes(site, provider):
    server = site.serve(tools=["clock"])
    provider.script(call("current_time"), say("It is noon."))

    events = server.chat_events("Time?")

    names = [event.name for event in events if event.name != "text.delta"]
    assert names == ["run.started", "tool.started", "tool.finished", "run.ended"]
    assert text_of(events) == events[-1].data["run"]["text"] == "It is noon."


def test_a_session_has_one_run_at_a_time(site, provider):
    server = site.serve()
    provider.script(say("One two three").hold(threading.Event(), after_events=2), say("Again."))

    with server.chatting("Count", session="s") as events:
        run_id = next(events).data["run"]["id"]
        assert next(events).data["text"] == "One"
        assert run_id in refused(server.send_chat("Hurry", session="s"), 409, "session_busy")["message"]
        assert server.chat("/CANCEL", session="s")["stop_reason"] == "command"
        assert list(events)[-1].data["run"]["status"] == "cancelled"

    assert server.chat("Once more", session="s")["text"] == "Again."
    assert [message["content"] for message in provider.requests[1]["messages"]] == ["Count\n\nOnce more"]


def test_reads_run_side_by_side_and_all_else_in_order(site, provider):
    site.write("tools.py", TOOLS)
    meet = {"type": "python", "function": "tools.py:meet", "effect": "read", "timeoutSeconds": 5}
    server = site.serve(tools=[meet, {"type": "python", "function": "tools.py:step"}])
    wanted = ("step", {"name": "a"}), ("meet", {}), ("meet", {}), ("step", {"name": "b"})
    provider.script(calls(*wanted), say("Done."))

    made = server.chat("Go")["tool_calls"]

    assert made[-1]["result"] == "a began, a ended, met, met, b began, b ended"
    assert [m["tool_call_id"] for m in provider.requests[1]["messages"][2:]] == [c["id"] for c in made]


def test_unusable_call_ids_become_unique_ones_that_the_results_share(site, provider):
    server = site.serve(tools=["clock"])
    twice = calls(("current_time", {}, "x"), ("current_time", {}, "x"), ("current_time", {}, ""))
    provider.script(
        twice, call("current_time", id="x"), say("One."), call("current_time", id="x"), say("Two.")
    )

    made = server.chat("Go", session="s")["tool_calls"] + server.chat("Again", session="s")["tool_calls"]

    ids, sent = [c["id"] for c in made], provider.requests[-1]["messages"]
    assert [c["status"] for c in made] == ["succeeded"] * 5
    assert len(set(filter(None, ids))) == len({c["operation_id"] for c in made}) == 5
    assert [c["id"] for m in sent for c in m.get("tool_calls", ())] == ids
    assert [m["tool_call_id"] for m in sent if m["role"] == "tool"] == ids


@pytest.mark.parametrize(
    ("name", "arguments", "told"),
    [
        ("write_file", '{"path":"a","content":"x', "JSON"),
        ("write_file", '["a"]', "object"),
        ("write_file", {"path": "a"}, "content"),
        ("write_fiel", {"path": "a", "content": "x"}, "write_file"),
    ],
)
def test_a_bad_call_runs_nothing_and_the_model_is_told_why(site, provider, name, arguments, told):
    (site.root / "work").mkdir()
    server = site.serve(tools=[{"use": "files", "root": "../work"}])
    provider.script(call(name, arguments), say("Sorry."))

    [made] = server.chat("Write")["tool_calls"]

    *_, asked, answered = provider.requests[1]["messages"]
    assert (made["status"], made["arguments"] in (arguments, ["a"])) == ("failed", True)
    assert told in made["result"]
    assert answered["content"] == made["result"]
    assert isinstance(json.loads(asked["tool_calls"][0]["function"]["arguments"]), dict)
    assert not list((site.root / "work").iterdir())


@pytest.mark.parametrize("reply", [say(""), say("", reasoning="Hm."), say(" \n")])
def test_a_reply_with_nothing_in_it_fails_and_the_session_goes_on(site, provider, reply):
    server = site.serve()
    provider.script(reply, say("Hello."))

    assert ending(server.chat("Hi", session="s", status=502)) == ("failed", "empty_answer")
    assert server.chat("Hi?", session="s")["text"] == "Hello."
    assert [message["role"] for message in provider.requests[1]["messages"]] == ["user"]


@pytest.mark.parametrize("finish", ["max_tokens", "content_filter"])
def test_no_call_runs_unless_the_finish_is_normal(site, provider, finish):
    server = site.serve(tools=["clock"])
    provider.script(call("current_time", text="Let me", finish=finish), say("Fine."))

    run = server.chat("Time?", session="s")
    server.chat("Go on", session="s")

    assert (*ending(run), run["text"], run["tool_calls"]) == ("incomplete", finish, "Let me", [])
    assert len(run["notes"]) == 1
    assert provider.requests[1]["messages"][1] == {"role": "assistant", "content": "Let me"}


def test_no_call_runs_before_its_generation_is_complete(site, provider):
    server = site.serve(tools=["clock"], limits={"maxRetries": 0})
    provider.script(call("current_time").cut(events=4))

    run = server.chat("Time?", status=502)

    assert (run["stop_reason"], run["tool_calls"]) == ("incomplete_generation", [])


def test_64_calls_run_and_of_65_none_does(site, provider):
    server = site.serve(tools=["clock"])
    provider.script(calls(*[("current_time", {})] * 64), say("Done."), calls(*[("current_time", {})] * 65))

    assert [c["status"] for c in server.chat("Go")["tool_calls"]] == ["succeeded"] * 64
    run = server.chat("Go", status=502)
    assert run["tool_calls"] == []
    assert "64" in run["error"]["message"]


def test_the_last_round_runs_its_calls_and_a_note_ends_the_run(site, provider):
    server = site.serve(tools=["clock"], limits={"maxRounds": 2})
    provider.script(call("current_time"), call("current_time"), call("current_time"), say("Noon."))

    run = server.chat("Go", session="s")

    assert ending(run) == ("incomplete", "max_rounds")
    assert "2 rounds" in run["notes"][0]
    assert [c["status"] for c in run["tool_calls"]] == ["succeeded"] * 2
    assert ending(server.chat("Go on", session="s")) == ("completed", "answered")


def test_the_deadline_is_a_504_that_no_sdk_sends_again(site, provider):
    server = site.serve(limits={"deadlineSeconds": 0.2})
    provider.respond = lambda body: say("Late.").hold(threading.Event())

    response = server.send_chat("Hi")

    assert ending(ok(response, 504)) == ("failed", "deadline")
    assert response.headers["x-should-retry"] == "false"


def test_usage_and_cost_add_up_over_rounds_and_runs(site, provider):
    site.models(default={"price": {"input": 0.4, "cached": 0.1, "output": 1.6}})
    server = site.serve(tools=["clock"])
    provider.script(call("current_time", usage=(1000, 100)), say("Noon.", usage=(2000, 200, 1000)))
    provider.script(say("Yes.", usage=(1000, 0)))

    run = server.chat("Time?", session="s")
    server.chat("Sure?", session="s")

    assert run["usage"] == {
        "input_tokens": 3000,
        "output_tokens": 300,
        "cached_tokens": 1000,
        "estimated": False,
        "cost": 0.00138,
    }
    assert server.session("s")["usage"] == run["usage"] | {"input_tokens": 4000, "cost": 0.00178}


def test_a_fallback_takes_over_for_the_rest_of_the_run_with_a_note(site, provider):
    site.models(default={"fallback": "backup"}, backup={"price": {"input": 1e6, "output": 0}})
    server = site.serve(tools=["clock"], limits={"maxRetries": 0})
    provider.script(error(503, "Down."), call("current_time"), say("Noon."), say("Back."))

    run = server.chat("Time?", session="s")
    server.chat("Hi", session="s")

    assert [request["model"] for request in provider.requests] == ["default", "backup", "backup", "default"]
    [note] = run["notes"]
    assert "backup" in note and "Down." in note
    assert run["usage"]["cost"] == 20
    assert ("note", note) in [(m["role"], m["text"]) for m in server.session("s")["messages"]]


@pytest.mark.parametrize(
    "value",
    ["1e999", "NaN", "9" * 5000, '"\\ud800"', "[" * 500 + "]" * 500, "[" * 960 + "]" * 960, "[" * 10**5],
    ids=["infinite", "nan", "digits", "surrogate", "deep", "deeper", "endless"],
)
def test_arguments_that_strain_json_leave_the_run_readable(site, provider, value):
    server = site.serve(tools=["clock"])
    provider.script(call("current_time", f'{{"timezone": {value}}}'), say("Sorry."))

    assert server.send_chat("Time?", session="s").status_code == 200

    for path in ("/v1/runs", "/v1/presets/agent/sessions/s"):
        response = server.get(path)
        assert (response.status_code, '"status":"failed"' in response.text) == (200, True)
