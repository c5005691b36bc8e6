"""Stable mode, compaction, attachments and output schemas through the server, on each protocol."""

import base64
import json

import pytest

from tests.support.client import ok
from tests.support.provider import call, say

STABLE = {"use": "tool_registry", "mode": "stable"}
CLOCK = {"use": "clock", "aiContextToolPrompt": "Tell the time.", "repeatable": True}
SCHEMA = {
    "type": "object",
    "properties": {"total": {"type": "number"}},
    "required": ["total"],
    "additionalProperties": False,
}
GOOD = '{"total": 7}'


@pytest.fixture(params=["chat", "responses", "messages"])
def api(request, site):
    site.models(default={"provider": "openai", "api": request.param, "contextWindow": 10_000})
    return request.param


def switch(action="activate", **options):
    return call("tool_registry", {"action": action, "names": ["current_time"]}, reasoning="Hm.", **options)


def ask_time(**options):
    return call("call_tool", {"name": "current_time"}, reasoning="Hm.", **options)


def split(request):
    key = "input" if "input" in request else "messages"
    return json.dumps(request | {key: None}), json.dumps(request[key])


def assert_each_extends_the_last(requests):
    for before, after in zip(map(split, requests), map(split, requests[1:]), strict=False):
        assert after[0] == before[0]
        assert after[1].startswith(before[1].removesuffix("]"))


def thoughts(request):
    return json.dumps(request).count("Hm.")


def test_stable_mode_keeps_the_prefix_and_the_reasoning_even_across_a_restart(api, site, provider):
    server = site.serve(systemPrompt="Help.", tools=[STABLE, CLOCK])
    provider.script(switch(), ask_time(), say("Noon.", reasoning="Hm."), switch("deactivate"), say("Bye."))
    assert server.chat("Time?", session="s")["tool_calls"][1]["status"] == "succeeded"
    server.stop()
    site.start().chat("Thanks", session="s")

    assert_each_extends_the_last(provider.requests)
    assert [*map(thoughts, provider.requests)] == [0, 1, 2, 3, 4]
    assert json.dumps(provider.requests[-1]).count("cache_control") == (3 if api == "messages" else 0)


def test_each_summary_in_stable_mode_repeats_the_schemas_and_starts_a_new_prefix(api, site, provider):
    server = site.serve(systemPrompt="Help.", tools=[STABLE, CLOCK], handlers=["compaction"])
    full = {"usage": (7600, 5)}
    provider.script(switch(), ask_time(**full), say("Gist."), ask_time(), ask_time(**full), say("More."))
    provider.script(ask_time(), say("Noon."))

    run = server.chat("Time?")

    assert [each["status"] for each in run["tool_calls"]] == ["succeeded"] * 5
    first, *_ = requests = provider.requests
    for before, after in (requests[3:5], requests[6:8]):
        assert_each_extends_the_last([before, after])
        assert split(before)[0] == split(first)[0]
        assert split(before)[1].count("These tools are active") == 1
        assert thoughts(after) == thoughts(before) + 1
        assert api != "messages" or thoughts(before) == 0


@pytest.mark.parametrize("endpoint", ["chat", "openai"])
def test_attachments_arrive_in_the_protocols_own_form(api, site, provider, endpoint):
    png, pdf, csv = (base64.b64encode(data).decode() for data in (b"\x89PNG", b"%PDF-1.7", b"cheese,2"))
    server = site.serve()
    provider.script(say("Seen."))
    if endpoint == "chat":
        files = {"image/png": png, "application/pdf": pdf, "text/csv": csv}
        server.chat("Look", attachments=[{"media_type": kind, "data": data} for kind, data in files.items()])
    else:
        parts = [
            {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{png}"}},
            {"type": "file", "file": {"file_data": f"data:application/pdf;base64,{pdf}"}},
            {"type": "file", "file": {"file_data": f"data:text/csv;base64,{csv}"}},
            {"type": "text", "text": "Look"},
        ]
        asked = {"model": "agent", "messages": [{"role": "user", "content": parts}]}
        ok(server.post("/v1/chat/completions", json=asked))

    [message] = json.loads(split(provider.requests[0])[1])
    assert [part["type"] for part in message["content"]] == {
        "chat": ["image_url", "file", "text", "text"],
        "responses": ["input_image", "input_file", "input_text", "input_text"],
        "messages": ["image", "document", "text", "text"],
    }[api]
    for part, content in zip(message["content"], (png, pdf, "cheese,2", "Look"), strict=True):
        assert content in json.dumps(part)


@pytest.mark.parametrize(
    ("handler", "message", "steps"),
    [
        (
            "agent_mode",
            "Go",
            [call("start_agent_mode"), say('{"total": 1}'), call("stop_agent_mode"), say(GOOD)],
        ),
        ("goal", "/goal Sum", [say('{"total": 1}'), call("update_goal", {"status": "complete"}), say(GOOD)]),
        (
            "finish_check",
            "Go",
            [say('{"total": 1}'), say('{"verdict": "fail"}'), say(GOOD), say('{"verdict": "pass"}')],
        ),
        (
            "compaction",
            "Go",
            [call("current_time"), call("current_time", usage=(7600, 5)), say("Gist."), say(GOOD)],
        ),
    ],
)
def test_with_any_handler_the_output_is_the_last_answer_alone(api, site, provider, handler, message, steps):
    provider.script(say("Seven"), *steps)
    events = site.serve(outputSchema=SCHEMA, handlers=[handler], tools=["clock"]).chat_events(message)
    run = events[-1].data["run"]
    assert (run["stop_reason"], run["output"], run["text"]) == ("answered", {"total": 7}, GOOD)
    assert [event.data["text"] for event in events if event.name == "text.delta"] == [GOOD]
    for request in provider.requests:
        # A judge and a summary have no tools, and are not held to the preset's schema.
        assert ('"properties": {"total"' in json.dumps(request)) == ("tools" in request)


def test_branches_at_the_top_of_a_schema_are_merged_for_the_model_and_still_hold(api, site, provider):
    text, number = {"type": "string"}, {"type": "integer"}
    definitions = {"owned": {"properties": {"owner": text}, "required": ["owner"]}}
    parameters = {
        "type": "object",
        "$defs": definitions,
        "allOf": [{"$ref": "#/$defs/owned"}],
        "oneOf": [
            {"properties": {"id": number}, "required": ["id"]},
            {"properties": {"id": text, "path": text}, "required": ["path"]},
        ],
    }
    tool = {"type": "http", "name": "t", "description": "T.", "url": "http://127.0.0.1:1"}
    provider.script(call("t", {"owner": "ann"}), say("Which?"))

    run = site.serve(tools=[tool | {"parameters": parameters}]).chat("Go")

    [sent] = provider.requests[0]["tools"]
    assert (sent.get("input_schema") or sent.get("function", sent)["parameters"]) == {
        "type": "object",
        "$defs": definitions,
        "properties": {"id": {"anyOf": [number, text]}, "path": text, "owner": text},
        "required": ["owner"],
    }
    assert "don't fit the schema" in run["tool_calls"][0]["result"]
