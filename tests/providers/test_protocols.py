"""What holds on all three protocols, with the official SDKs' types as the judge of each shape."""

import base64
import json
from collections.abc import Iterator
from functools import cache

import pytest
from anthropic.types import RawMessageStreamEvent
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat import ChatCompletionChunk
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses import ResponseStreamEvent
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter

from presetd.config.settings import ModelSettings
from presetd.domain.messages import (
    AssistantMessage,
    Attachment,
    ToolCall,
    ToolMessage,
    ToolSchema,
    Usage,
    UserMessage,
)
from tests.providers.chunks import document
from tests.support.clerk import PROTOCOLS
from tests.support.provider import calls, raw, say

TOOL = ToolSchema("f", "Does it.", {"type": "object", "properties": {}})
CLOSED = {
    "type": "object",
    "properties": {"a": {"type": "string"}},
    "required": ["a"],
    "additionalProperties": False,
}
TWO_CALLS = calls(
    ("f", {"a": "é"}, "c1"), ("g", "", "c2"), text="On it.", reasoning="Let me see", usage=(30, 5, 20)
)
EVENTS = {"chat": ChatCompletionChunk, "responses": ResponseStreamEvent, "messages": RawMessageStreamEvent}
BODIES = {
    "chat": CompletionCreateParamsStreaming,
    "responses": ResponseCreateParamsStreaming,
    "messages": MessageCreateParamsStreaming,
}

adapter = cache(TypeAdapter)
pytestmark = pytest.mark.parametrize("api", PROTOCOLS)


def plain(value):
    """Pydantic checks an iterable only as it is read."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | Iterator) else value


@pytest.mark.parametrize("step", [TWO_CALLS.after_search(), say("Hi", finish="max_tokens")])
def test_the_scripted_events_are_those_of_the_sdk(api, step):
    sent = [frame.partition(b"data: ")[2].strip() for frame in step.frames(PROTOCOLS[api][0])]
    assert [adapter(EVENTS[api]).validate_json(data) for data in sent if data != b"[DONE]"]


async def test_the_sdk_knows_every_field_of_a_request(chat, api):
    entry = {"provider": "openai", "api": api}
    made = (await chat.generate(calls(("f", "{}", "c1"), text="On it."), entry)).message
    files = (Attachment("image/png", "aW1n"), Attachment("application/pdf", "cGRm", "a.pdf"))
    messages = [
        UserMessage("Look", attachments=(*files, Attachment("text/csv", "YSxi"))),
        made,
        ToolMessage("c1", "No", is_error=True),
        AssistantMessage("Again.", (ToolCall("c2", "f", "{"),)),
        ToolMessage("c2", ""),
    ]
    settings = ModelSettings(max_tokens=99, reasoning_effort="low")
    request = {"system": "Be brief.", "tools": [TOOL], "tool_choice": "required", "output_schema": CLOSED}
    await chat.generate(say("Hi"), entry, messages=messages, settings=settings, **request)

    body = chat.server.requests[-1]
    assert plain(adapter(BODIES[api]).validate_python(body)) == body
    for wanted in (
        "aW1n",
        "cGRm",
        "a.pdf",
        "a,b",
        "Be brief.",
        "99",
        "low",
        "invalid_arguments",
        json.dumps(CLOSED),
    ):
        assert wanted in json.dumps(body)


async def test_text_reasoning_parallel_calls_and_usage_are_read(chat, api):
    reply = await chat.generate(TWO_CALLS, {"api": api})
    assert (reply.message.text, chat.seen(), chat.seen("reasoning")) == ("On it.", "On it.", "Let me see")
    assert reply.message.calls == (ToolCall("c1", "f", '{"a": "\\u00e9"}'), ToolCall("c2", "g", "{}"))
    assert (reply.usage, reply.finish) == (Usage(30, 5, 20), "stop")


async def test_broken_arguments_are_not_repaired(chat, api):
    reply = await chat.generate(calls(("f", '{"a":"x'), usage=None), {"api": api})
    assert (reply.message.calls[0].arguments, reply.usage) == ('{"a":"x', None)


async def test_a_text_file_is_sent_as_text_under_its_name(chat, api):
    file = Attachment("text/plain", base64.b64encode("\ufeffGrüße".encode()).decode(), "a.txt")
    await chat.generate(say("Hi"), {"api": api}, messages=[UserMessage("", attachments=(file,))])
    assert "'Attached file a.txt:\\nGrüße'" in str(chat.server.requests[0])


@pytest.mark.parametrize(
    ("step", "fault", "words"),
    [
        (raw(b"<html>Sign in</html>", "text/html"), "failed", "Sign in"),
        (document({"error": {"type": "overloaded_error", "message": "Busy"}}), "transient", "Busy"),
        (raw(b'data: {"error": {"type": "billing_error", "message": "Pay"}}\n\n'), "quota", "Pay"),
        (raw(b'data: {"type": "error", "code": "server_error", "message": "Oh"}\n\n'), "transient", "Oh"),
        (raw(b'data: {"type": "messa\n\n'), "cut", "can't be read"),
        (raw(b"data: [DONE]\n\n"), "cut", "before the generation was complete"),
    ],
)
async def test_a_200_that_holds_no_answer_fails_with_what_came(chat, api, step, fault, words):
    error = await chat.failure(step, {"api": api})
    assert (error.fault, words in str(error)) == (fault, True)
