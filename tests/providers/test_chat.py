import json
import subprocess
import sys

import msgspec
import pytest

from presetd.config.settings import ModelSettings
from presetd.domain.messages import AssistantMessage, Request, ToolCall, ToolMessage, ToolSchema, UserMessage
from presetd.errors import UnsetVariable
from presetd.providers.entry import ModelEntry
from tests.providers.chunks import delta, fragment, stream
from tests.support.provider import ScriptedProvider, say

TOOL = ToolSchema("f", "Does it.", {"type": "object", "properties": {}})


async def test_a_plain_request_holds_no_defaults(chat):
    await chat.generate(say("Hi"), tool_choice="required", output_schema={"type": "object", "properties": {}})
    [body] = chat.server.requests
    assert body == {
        "model": "m",
        "messages": [{"role": "user", "content": "Hi"}],
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    assert "Authorization" not in chat.server.headers[0]


async def test_history_tools_and_settings_are_sent_as_body_says(chat):
    request = {
        "system": "Be brief.",
        "messages": [
            UserMessage("Go", hidden=True),
            AssistantMessage(calls=(ToolCall("1", "f", '{ "a":1 }'),)),
            ToolMessage("1", "Done"),
            AssistantMessage(),
        ],
        "tools": [TOOL],
        "settings": ModelSettings(
            temperature=0, top_p=1, max_tokens=9, reasoning_effort="low", extra={"seed": 1}
        ),
    }
    await chat.generate(say("Hi"), **request)
    [body] = chat.server.requests
    assert body == chat.provider().body(Request(**request))
    sent_call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{ "a":1 }'}}
    assert body["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Go"},
        {"role": "assistant", "content": None, "tool_calls": [sent_call]},
        {"role": "tool", "tool_call_id": "1", "content": "Done"},
    ]
    function = {"name": "f", "description": "Does it.", "parameters": {"type": "object", "properties": {}}}
    assert body["tools"] == [{"type": "function", "function": function}]
    names = ("temperature", "top_p", "max_tokens", "reasoning_effort", "seed")
    assert [body[name] for name in names] == [0, 1, 9, "low", 1]


@pytest.mark.parametrize(
    ("wanted", "forces", "sent"),
    [
        ("auto", None, "auto"),
        ("required", None, "required"),
        ("required", False, "auto"),
        ("none", False, "none"),
    ],
)
async def test_tool_choice_is_sent_with_tools(chat, wanted, forces, sent):
    await chat.generate(say("Hi"), {"forces_tools": forces}, tools=[TOOL], tool_choice=wanted)
    assert chat.server.requests[0]["tool_choice"] == sent


@pytest.mark.parametrize("arguments", ['{"a":"x', "[1]", "null", "{} {}"])
async def test_a_bad_call_is_replayed_in_a_form_that_strict_providers_take(chat, arguments):
    await chat.generate(say("Hi"), messages=[AssistantMessage(calls=(ToolCall("1", "a.b c", arguments),))])
    function = chat.server.requests[0]["messages"][0]["tool_calls"][0]["function"]
    assert (function["name"], json.loads(function["arguments"])) == (
        "a_b_c",
        {"invalid_arguments": arguments},
    )


async def test_opaque_fields_go_back_to_their_own_address_and_model_only(chat):
    block = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "xyz"}
    step = stream(
        delta(reasoning_content="", reasoning_details=[block | {"text": "Let "}]),
        delta(reasoning_details=[block | {"text": "me."}, block | {"signature": "s"}, sealed]),
        fragment("{}", "f", id="1", index=0),
        fragment("{}", "f", id="2", index=1, extra_content={"signature": "g"}),
        delta("tool_calls"),
    )
    made = (await chat.generate(step)).message
    history = [msgspec.json.decode(msgspec.json.encode(made), type=AssistantMessage)]
    await chat.generate(say("Hi"), {"base_url": chat.server.url + "/"}, messages=history)
    await chat.generate(say("Hi"), {"model": "other"}, messages=history)
    with ScriptedProvider().script(say("Hi")) as elsewhere:
        await chat.generate(None, {"base_url": elsewhere.url}, messages=history)

    same, *others = (body["messages"][0] for body in chat.server.requests[1:] + elsewhere.requests)
    assert same.pop("reasoning_content") == ""
    assert same.pop("reasoning_details") == [block | {"text": "Let me.", "signature": "s"}, sealed]
    assert same["tool_calls"][1].pop("extra_content") == {"signature": "g"}
    assert others == [same, same]


async def test_connection_settings_come_from_the_environment(chat, monkeypatch):
    monkeypatch.setenv("TEST_KEY", "sk-123\n")
    monkeypatch.setenv("TEST_URL", chat.server.url)
    entry = {
        "model": "${TEST_UNSET:-small}",
        "base_url": "${TEST_URL}/?api-version=1",
        "api_key": "${TEST_KEY}",
        "headers": {"X-Team": "a$$"},
    }
    await chat.generate(say("Hi"), entry)
    [headers] = chat.server.headers
    assert (headers["Authorization"], headers["X-Team"]) == ("Bearer sk-123", "a$")
    assert (chat.server.paths, chat.server.requests[0]["model"]) == (
        ["/v1/chat/completions?api-version=1"],
        "small",
    )


async def test_a_header_replaces_the_usual_one(chat):
    await chat.generate(say("Hi"), {"api_key": "k", "headers": {"AUTHORIZATION": "Token t"}})
    assert chat.server.headers[0].get_all("Authorization") == ["Token t"]


@pytest.mark.parametrize("key", ["api_key", "base_url"])
async def test_an_unset_variable_stops_generating_but_not_the_body(chat, key):
    entry = {key: "${TEST_UNSET}"}
    assert chat.provider(**entry).body(Request(system="", messages=[]))["model"] == "m"
    with pytest.raises(UnsetVariable, match="TEST_UNSET"):
        await chat.generate(None, entry)


@pytest.mark.parametrize("address", [None, "localhost:1/v1", "http://", "http://127.0.0.1:x/v1"])
async def test_an_unusable_base_url_is_named_by_the_checker_and_by_a_run(chat, address):
    [finding] = ModelEntry(model="m", base_url=address).findings()
    error = await chat.failure(None, {"base_url": address})
    assert (error.fault, str(error)) == ("unavailable", finding.message)
    assert "baseUrl" in finding.message


def test_the_embedded_model_takes_no_connection_settings():
    entry = ModelEntry(provider="local", model="m", base_url="${URL}")
    assert [finding.path for finding in entry.findings()] == [("baseUrl",)]
    assert not list(ModelEntry(model="m", base_url="${URL}").findings())


def test_reading_an_entry_imports_no_client_and_no_engine():
    code = "import sys, presetd.providers.entry; print({'aiohttp', 'mistralrs'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
