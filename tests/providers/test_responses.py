import json

import pytest
from msgspec.structs import replace

from presetd.domain.messages import ToolMessage, ToolSchema, UserMessage
from tests.providers.chunks import document, stream
from tests.support.frames import event
from tests.support.provider import RESPONSES, call, say

OPENAI = {"provider": "openai"}
STEP = call("f", {"a": 1}, id="c1", text="On it.", reasoning="Hmm")
END = STEP.frames(RESPONSES)[-1]
WHOLE = json.loads(END.partition(b"data: ")[2])["response"]


async def test_a_request_stores_nothing_and_its_tools_are_flat_and_not_strict(chat):
    await chat.generate(say("Hi"), OPENAI, tools=[ToolSchema("f", "Does it.", {})])
    [body] = chat.server.requests
    assert body == {
        "model": "m",
        "input": [{"role": "user", "content": "Hi"}],
        "stream": True,
        "store": False,
        "tools": [
            {
                "type": "function",
                "name": "f",
                "description": "Does it.",
                "parameters": {"type": "object", "properties": {}},
                "strict": False,
            }
        ],
        "tool_choice": "auto",
    }


async def test_items_go_back_untouched_and_only_to_their_own_model(chat):
    made = (await chat.generate(STEP, OPENAI)).message
    renamed = replace(made, calls=(replace(made.calls[0], id="c2"),))
    await chat.generate(say("Hi"), OPENAI, messages=[made, ToolMessage("c1", "Done"), UserMessage("Go")])
    await chat.generate(say("Hi"), OPENAI, messages=[renamed])
    await chat.generate(say("Hi"), OPENAI | {"model": "other"}, messages=[made])

    same, with_new_id, other = (body["input"] for body in chat.server.requests[1:])
    assert same[:4] == [*WHOLE["output"], {"type": "function_call_output", "call_id": "c1", "output": "Done"}]
    assert with_new_id[2] == same[2] | {"call_id": "c2"}
    assert other == [
        {"role": "assistant", "content": "On it."},
        {"type": "function_call", "call_id": "c1", "name": "f", "arguments": '{"a": 1}'},
    ]


@pytest.mark.parametrize(
    "step",
    [
        document(WHOLE),
        stream(END),
        stream(*STEP.frames(RESPONSES)[:-1], event("response.completed", response=WHOLE | {"output": []})),
        stream(event("keepalive"), *(frame.partition(b"\n")[2] for frame in STEP.frames(RESPONSES))),
        stream(*STEP.frames(RESPONSES), event("error", message="Late")),
    ],
    ids=["no stream", "only the end", "an end with no output", "no event names", "an error after the end"],
)
async def test_each_form_of_an_answer_gives_the_same_reply(chat, step):
    reply = await chat.generate(step, OPENAI)
    assert sorted({kind for kind, _ in chat.shown}) == ["reasoning", "text"]
    assert (chat.seen(), chat.seen("reasoning")) == ("On it.", "Hmm")
    assert reply == await chat.generate(STEP, OPENAI)


@pytest.mark.parametrize(
    ("kind", "response", "fault", "words"),
    [
        ("failed", {"error": {"code": "invalid_prompt", "message": "No"}}, "failed", "No"),
        ("failed", {"error": {"code": "rate_limit_exceeded", "message": "Slow"}}, "transient", "Slow"),
        (
            "failed",
            {"error": {"code": "context_length_exceeded", "message": "Long"}},
            "context_overflow",
            "Long",
        ),
        ("failed", {}, "failed", "the response failed"),
        ("incomplete", {"incomplete_details": {"reason": "max_messages"}}, "failed", "max_messages"),
    ],
)
async def test_an_unsuccessful_end_keeps_its_meaning(chat, kind, response, fault, words):
    error = await chat.failure(stream(event(f"response.{kind}", response=response)), OPENAI)
    assert (error.fault, error.in_stream, words in str(error)) == (fault, True, True)
