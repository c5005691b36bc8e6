import json
from typing import get_args

import pytest

from presetd.config.settings import ModelSettings
from presetd.domain.messages import (
    AssistantMessage,
    Attachment,
    Request,
    ToolCall,
    ToolMessage,
    ToolSchema,
    UserMessage,
)
from presetd.errors import UnsetVariable
from presetd.providers.endpoint import Endpoint
from presetd.providers.entry import ModelEntry
from presetd.providers.schemas import is_strict, without_references
from presetd.providers.table import PROVIDERS, Name
from tests.providers.test_protocols import CLOSED, TOOL
from tests.support.provider import CHAT, MESSAGES, RESPONSES, error, say

ASKED = [AssistantMessage(calls=(ToolCall("call_1", "f", "{}"),)), ToolMessage("call_1", "Done")]


@pytest.fixture
def body(chat):
    return lambda provider, **request: chat.provider(provider=provider, api="chat").body(
        Request(**{"system": "", "messages": [], **request})
    )


def test_every_name_has_a_row():
    assert set(get_args(Name)) == set(PROVIDERS)


@pytest.mark.parametrize("name", [name for name, row in PROVIDERS.items() if row.key_variable])
async def test_the_usual_variable_is_the_key(chat, monkeypatch, name):
    monkeypatch.setenv(PROVIDERS[name].key_variable, "sk-usual")
    assert (await chat.generate(say("Hi"), {"provider": name})).message.text == "Hi"
    path, header, value = {
        "openai": (RESPONSES, "authorization", "Bearer sk-usual"),
        "anthropic": (MESSAGES, "x-api-key", "sk-usual"),
        "azure": (RESPONSES, "api-key", "sk-usual"),
    }.get(name, (CHAT, "authorization", "Bearer sk-usual"))
    assert (chat.server.paths, chat.server.headers[0][header]) == ([path], value)


def test_the_usual_key_is_blanked_out_of_errors(site, provider, monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "sk-usual")
    site.models(default={"provider": "groq"})
    provider.script(error(401, "Bad key sk-usual"))
    assert site.serve().chat("Hi", status=502)["error"]["message"].endswith("Bad key [secret]")


def test_a_missing_key_is_named_where_the_provider_is_sure_to_need_it(monkeypatch):
    for name in ("OPENAI_API_KEY", "OLLAMA_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    entry = ModelEntry(provider="openai", model="m")
    assert [(found.severity, found.code) for found in entry.findings()] == [("warning", "unset-variable")]
    assert Endpoint(entry, "/responses").address == "https://api.openai.com/v1/responses"
    with pytest.raises(UnsetVariable, match="OPENAI_API_KEY"):
        _ = Endpoint(entry, "").headers
    for keyless in (
        {"provider": "ollama", "context_window": 8192},
        {"provider": "openai", "base_url": "http://localhost/v1"},
    ):
        assert not list(ModelEntry(model="m", **keyless).findings())
        assert "authorization" not in Endpoint(ModelEntry(model="m", **keyless), "").headers


@pytest.mark.parametrize(("name", "field"), [("azure", "max_completion_tokens"), ("ollama", "max_tokens")])
async def test_the_token_limit_has_the_name_that_the_provider_knows(body, name, field):
    assert [key for key in body(name, settings=ModelSettings(max_tokens=9)) if "max" in key] == [field]


async def test_mistral_gets_short_ids_no_user_after_a_result_and_no_stream_options(body):
    sent = body("mistral", messages=[*ASKED, UserMessage("Go")])
    asked, result, *_ = sent["messages"]
    assert [message["role"] for message in sent["messages"]] == ["assistant", "tool", "assistant", "user"]
    assert asked["tool_calls"][0]["id"] == result["tool_call_id"]
    assert (len(result["tool_call_id"]), result["tool_call_id"].isalnum()) == (9, True)
    assert "stream_options" not in sent


async def test_calls_of_another_model_get_the_fields_that_the_provider_demands(body):
    assert body("deepseek", messages=ASKED)["messages"][0]["reasoning_content"] == ""
    assert "thought_signature" in str(body("gemini", messages=ASKED)["messages"][0]["tool_calls"])


async def test_references_are_written_out_for_gemini_alone(body):
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}}
    schema = {
        "$schema": "x",
        "$defs": {"node": node},
        "properties": {"definitions": {"$ref": "#/$defs/node"}},
    }
    tools = [ToolSchema("f", "", schema)]
    gemini, groq = (
        body(name, tools=tools)["tools"][0]["function"]["parameters"] for name in ("gemini", "groq")
    )
    assert gemini == {
        "type": "object",
        "properties": {"definitions": node | {"properties": {"next": {"type": "object"}}}},
    }
    assert groq == schema | {"type": "object"}


@pytest.mark.parametrize(("name", "kept"), [("azure", False), ("groq", False), ("vllm", True)])
async def test_branches_at_the_top_go_only_where_they_are_taken(body, name, kept):
    schema = {"properties": {"a": {"anyOf": [{}]}}, "anyOf": [{"$ref": "#"}, {"required": ["a"]}, True]}
    sent = body(name, tools=[ToolSchema("f", "", schema)])["tools"][0]["function"]["parameters"]
    assert sent == {"type": "object"} | (schema if kept else {"properties": schema["properties"]})


def test_references_that_multiply_are_written_out_only_so_far():
    doubling = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)}
    assert len(json.dumps(without_references({"$defs": doubling, "$ref": "#/$defs/0"}))) < 20_000


@pytest.mark.parametrize(
    ("name", "tools", "sent"),
    [("azure", [TOOL], True), ("llamacpp", [], True), ("llamacpp", [TOOL], False), ("deepseek", [], False)],
)
async def test_an_output_schema_is_sent_only_where_that_is_safe(body, name, tools, sent):
    assert ("response_format" in body(name, tools=tools, output_schema=CLOSED)) == sent
    assert "response_format" not in body(name, tools=tools, output_schema={"type": "object"})


@pytest.mark.parametrize(
    "change",
    [
        {"required": []},
        {"additionalProperties": True},
        {"properties": {"a": {"type": "integer", "minimum": 1}}},
    ],
)
def test_a_schema_that_a_strict_mode_may_refuse_is_known(change):
    assert not is_strict(CLOSED | change)


async def test_a_model_that_takes_no_pdf_is_told_of_it(body):
    messages = [UserMessage("Read", attachments=(Attachment("application/pdf", "cGRm", "a.pdf"),))]
    assert (
        "a.pdf: a PDF, which this model can't" in body("ollama", messages=messages)["messages"][0]["content"]
    )
    assert body("mistral", messages=messages)["messages"][0]["content"][0]["type"] == "document_url"
