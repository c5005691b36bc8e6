import pytest

from presetd.config.settings import ModelSettings
from presetd.domain.messages import AssistantMessage, ToolCall, ToolMessage, ToolSchema, Usage, UserMessage
from presetd.providers.messages import MAX_PAUSES
from tests.providers.chunks import document, stream
from tests.support.frames import event
from tests.support.provider import MESSAGES, call, say

CLAUDE = {"provider": "anthropic", "api_key": "k"}
TOOL = ToolSchema("f", "Does it.", {})
MARK = {"cache_control": {"type": "ephemeral"}}
THOUGHT = {"type": "thinking", "thinking": "Hmm", "signature": "sealed"}
PAUSE = say("Looking.", finish="pause_turn", usage=(10, 5, 4)).after_search()


async def test_a_request_has_its_version_a_token_limit_and_cache_marks(chat):
    await chat.generate(say("Hi"), CLAUDE, system="Be brief.", tools=[TOOL], tool_choice="required")
    [body], [headers] = chat.server.requests, chat.server.headers
    assert (headers["x-api-key"], headers["anthropic-version"], headers["authorization"]) == (
        "k",
        "2023-06-01",
        None,
    )
    assert body == {
        "model": "m",
        "max_tokens": 8192,
        "stream": True,
        "system": [{"type": "text", "text": "Be brief.", **MARK}],
        "tools": [
            {
                "name": "f",
                "description": "Does it.",
                "input_schema": {"type": "object", "properties": {}},
                **MARK,
            }
        ],
        "tool_choice": {"type": "auto"},
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}],
        **MARK,
    }


async def test_the_cache_marks_can_be_left_out(chat):
    settings = ModelSettings(extra={"cache_control": None})
    await chat.generate(say("Hi"), CLAUDE, system="Be brief.", tools=[TOOL], settings=settings)
    assert "cache_control" not in str(chat.server.requests)


async def test_results_come_together_in_the_next_message_under_legal_ids(chat):
    asked = AssistantMessage(" ", (ToolCall("f.x:0", "f", "{}"), ToolCall("c2", "f", "{}")))
    messages = [asked, ToolMessage("f.x:0", "A"), ToolMessage("c2", "B", is_error=True), UserMessage("Go")]
    await chat.generate(say("Hi"), CLAUDE, messages=messages)
    uses, results = (message["content"] for message in chat.server.requests[0]["messages"])
    assert uses[0]["id"].isalnum()
    assert results == [
        {"type": "tool_result", "tool_use_id": uses[0]["id"], "content": "A"},
        {"type": "tool_result", "tool_use_id": "c2", "content": "B", "is_error": True},
        {"type": "text", "text": "Go"},
    ]


@pytest.mark.parametrize(
    ("change", "replayed"),
    [
        ({}, True),
        ({"system": "Edited."}, False),
        ({"tools": []}, False),
        ({"first": "A summary."}, False),
        ({"model": "other"}, False),
    ],
)
async def test_thinking_goes_back_only_under_the_prefix_that_it_was_made_under(chat, change, replayed):
    async def ask(step, *later, first="Hi", model="m", **request):
        request = {"system": "Be brief.", "tools": [TOOL], "messages": [UserMessage(first), *later]} | request
        return (await chat.generate(step, CLAUDE | {"model": model}, **request)).message

    history = [await ask(call("f", {"a": 1}, id="c1", reasoning="Hmm")), ToolMessage("c1", "Done")]
    history += [await ask(say("Yes.", reasoning="Hmm"), *history, **change), UserMessage("Go")]
    await ask(say("Hi"), *history, **change)

    before, after = (body["messages"] for body in chat.server.requests[1:])
    use = {"type": "tool_use", "id": "c1", "name": "f", "input": {"a": 1}}
    assert before[1]["content"] == ([THOUGHT, use] if replayed else [use])
    assert after[:3] == before
    assert after[3]["content"] == [THOUGHT, {"type": "text", "text": "Yes."}]


async def test_an_answer_that_is_no_stream_is_read_and_its_empty_thinking_goes_back(chat):
    content = [
        THOUGHT | {"thinking": ""},
        {"type": "redacted_thinking", "data": "xyz"},
        {"type": "text", "text": "On it."},
        {"type": "tool_use", "id": "c1", "name": "f", "input": {"a": 1}, "caller": {"type": "direct"}},
    ]
    made = (await chat.generate(document({"content": content, "stop_reason": "tool_use"}), CLAUDE)).message
    await chat.generate(say("Hi"), CLAUDE, messages=[UserMessage("Hi"), made])
    assert (made.text, made.calls) == ("On it.", (ToolCall("c1", "f", '{"a":1}'),))
    assert chat.server.requests[1]["messages"][1]["content"] == content


async def test_a_paused_turn_is_sent_back_and_ends_as_one_reply(chat):
    chat.server.script(PAUSE)
    reply = await chat.generate(say(" Found."), CLAUDE)
    search = {
        "type": "server_tool_use",
        "id": "srvtoolu_1",
        "name": "web_search",
        "input": {"query": "receipts"},
    }
    paused = {"role": "assistant", "content": [search, {"type": "text", "text": "Looking."}]}
    assert chat.server.requests[1]["messages"][1:] == [paused]
    assert (reply.message.text, reply.message.calls, reply.usage) == ("Looking. Found.", (), Usage(20, 10, 4))
    assert chat.seen("hosted_tool") == "server_tool_use"


async def test_a_turn_that_never_stops_pausing_fails(chat):
    chat.server.script(*[PAUSE] * MAX_PAUSES)
    assert "paused" in str(await chat.failure(PAUSE, CLAUDE))


@pytest.mark.parametrize("missing", [-1, -2], ids=["message_stop", "stop reason"])
async def test_the_end_takes_a_stop_reason_and_message_stop(chat, missing):
    frames = call("f").frames(MESSAGES)
    del frames[missing]
    assert (await chat.failure(stream(event("ping"), *frames), CLAUDE)).fault == "cut"
    assert chat.shown == []


async def test_the_other_unsuccessful_ends_keep_their_meaning(chat):
    assert (
        await chat.generate(call("f", finish="model_context_window_exceeded"), CLAUDE)
    ).finish == "max_tokens"
    assert (await chat.failure(call("f", finish="schema_enforcement_failed"), CLAUDE)).fault == "failed"
