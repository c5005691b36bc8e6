import pytest

from presetd.domain.messages import AssistantMessage, Reply, ToolCall, Usage
from tests.providers.chunks import DONE, delta, document, fragment, frame, stream
from tests.support.provider import call, calls, raw, say

ROLE = delta(role="assistant")
COUNTS = {"prompt_tokens": 3, "completion_tokens": 4}


async def test_text_reasoning_and_usage_arrive(chat):
    reply = await chat.generate(say("Grüße aus Köln.", reasoning="Be kind.", usage=(30, 4, 20)))
    assert (reply.message.text, reply.usage, reply.finish) == ("Grüße aus Köln.", Usage(30, 4, 20), "stop")
    assert (chat.seen(), chat.seen("reasoning")) == ("Grüße aus Köln.", "Be kind.")


async def test_the_chunks_of_one_read_are_shown_as_one(chat):
    await chat.generate(raw(b"".join(say("one two three").frames())))
    assert chat.shown == [("text", "one two three")]


@pytest.mark.parametrize(
    "frames",
    [
        [],
        [ROLE],
        [b": ping\n\n"],
        [ROLE, DONE],
        [delta(reasoning="Hm"), DONE],
        [delta("", content="Half")],
        [fragment('{"a":"x', "f", id="1"), DONE],
        [delta(content="a"), b'data: {"choices": [{"del\n\n', delta("stop"), DONE],
    ],
)
async def test_a_stream_without_its_end_is_cut(chat, frames):
    assert (await chat.failure(stream(*frames))).fault == "cut"


@pytest.mark.parametrize("abort", [False, True])
async def test_a_generation_is_complete_exactly_from_its_finish_reason(chat, abort):
    step = call("f", {"a": 1}, id="1", text="So")
    frames = step.frames()
    end = len(b"".join(frames[:-2]))
    for size in [*range(0, end, 37), 2, end - 2, end - 1]:
        assert (await chat.failure(step.cut(bytes=size, abort=abort))).fault == "cut"
    for size in (end, end + 20):
        reply = await chat.generate(step.cut(bytes=size, abort=abort))
        assert reply == Reply(AssistantMessage("So", (ToolCall("1", "f", '{"a": 1}'),)), usage=None)


@pytest.mark.parametrize("end", [[DONE], [delta("tool_calls")], [delta("stop"), DONE]])
async def test_a_whole_call_completes_with_either_end(chat, end):
    reply = await chat.generate(stream(fragment('{"a":1}', "f", id="1", index=0), *end))
    assert reply == Reply(AssistantMessage(calls=(ToolCall("1", "f", '{"a":1}'),)))


async def test_text_then_done_is_complete(chat):
    assert (await chat.generate(stream(delta(content="Hi"), DONE))).message.text == "Hi"


async def test_broken_arguments_are_passed_on_as_they_came(chat):
    reply = await chat.generate(call("f", '{"a":"x', id="1"))
    assert reply.message.calls == (ToolCall("1", "f", '{"a":"x'),)


ONE = [("1", "f", '{"a":1}')]
TWO = [*ONE, ("2", "g", '{"b":2}')]
HEADS = [fragment('{"a"', "f", id="1", index=0), fragment('{"b"', "g", id="2", index=1)]
FRAGMENTS = {
    "both at index 0": ([fragment(text, name, id=id, index=0) for id, name, text in TWO], TWO),
    "two with no index": ([fragment(text, name, id=id) for id, name, text in TWO], TWO),
    "no index": ([fragment("", "f", id="1"), fragment('{"a"'), fragment(":1}")], ONE),
    "index only at first": ([HEADS[0], fragment(":1}")], ONE),
    "index only later": ([fragment('{"a"', "f", id="1"), fragment(":1}", index=0)], ONE),
    "interleaved": ([*HEADS, fragment(":1}", index=0), fragment(":2}", index=1)], TWO),
    "interleaved by id": ([*HEADS, fragment(":1}", id="1"), fragment(":2}", id="2", index=0)], TWO),
    "id and name repeated": ([fragment(text, "f", id="1", index=0) for text in ('{"a"', ":1}", "")], ONE),
    "a new id on each": ([HEADS[0], fragment(":1}", id="9", index=0)], ONE),
    "empty id and name": ([HEADS[0], fragment(":1}", "", id="", index=0), fragment("", index=1)], ONE),
    "a name in pieces": (
        [fragment("", "a_", id="1", index=0), fragment("", "b", index=0)],
        [("1", "a_b", "{}")],
    ),
    "one id twice": ([fragment('{"a":1}', "f", id="1", index=index) for index in (0, 1)], ONE * 2),
    "no id and one index": ([fragment('{"a":1}', "f", index=0)] * 2, [("", "f", '{"a":1}')] * 2),
    "empty arguments": ([fragment("", "f", id="1")], [("1", "f", "{}")]),
    "null arguments": ([fragment(None, "f", id=1)], [("1", "f", "{}")]),
    "arguments as an object": ([fragment({"a": 1}, "f", id="1")], ONE),
}


@pytest.mark.parametrize("case", FRAGMENTS)
async def test_fragments_make_the_calls_that_were_meant(chat, case):
    frames, expected = FRAGMENTS[case]
    reply = await chat.generate(stream(*frames, delta("tool_calls"), DONE))
    assert reply.message.calls == tuple(ToolCall(*one) for one in expected)


async def test_parallel_calls_keep_their_order(chat):
    reply = await chat.generate(calls(("f", {"a": 1}), ("g", {})))
    assert [(one.name, one.arguments) for one in reply.message.calls] == [("f", '{"a": 1}'), ("g", "{}")]


async def test_chunks_that_hold_nothing_are_skipped_and_usage_is_kept(chat):
    step = stream(
        frame(choices=[], usage=COUNTS),
        frame(choices=[{"index": 0}], usage=None, error=None),
        frame(choices=None),
        b"data:\n\nevent: ping\ndata: alive\n\n",
        delta(content=None, tool_calls=None),
        frame(choices=[{"index": 1, "delta": {"content": "Other"}, "finish_reason": "length"}]),
        delta(content="Hi"),
        frame(choices=[{"delta": None, "finish_reason": "stop"}]),
    )
    assert await chat.generate(step) == Reply(AssistantMessage("Hi"), Usage(3, 4))


@pytest.mark.parametrize("usage", [{}, "none", {"prompt_tokens": None, "completion_tokens": 0}])
async def test_usage_without_counts_is_unknown(chat, usage):
    assert (await chat.generate(stream(delta("stop", content="Hi"), frame(usage=usage)))).usage is None


async def test_parts_of_text_and_thinking_are_kept_apart(chat):
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "Let "}]},
        {"type": "thinking", "thinking": "me see."},
        {"type": "reference", "reference_ids": [1]},
        {"type": "text", "text": "Four."},
    ]
    reply = await chat.generate(stream(delta("stop", content=parts)))
    assert (reply.message.text, chat.seen(), chat.seen("reasoning")) == ("Four.", "Four.", "Let me see.")


async def test_reasoning_under_both_names_is_shown_once(chat):
    await chat.generate(stream(delta("stop", reasoning="Hm", reasoning_content="Hm", content="Hi")))
    assert chat.seen("reasoning") == "Hm"


async def test_a_refusal_is_the_answer(chat):
    assert (await chat.generate(stream(delta("stop", refusal="No.")))).message.text == "No."


async def test_comments_crlf_and_no_space_change_nothing(chat):
    frames = [b": ping\n\n" + one.replace(b"data: ", b"data:") for one in say("a b").frames()]
    reply = await chat.generate(raw([one.replace(b"\n", b"\r\n") for one in frames]))
    assert reply == Reply(AssistantMessage("a b"), Usage(10, 5))


@pytest.mark.parametrize("end", [delta("end_turn"), delta("stop", reasoning="Hm")])
async def test_an_end_with_no_answer_is_an_empty_reply(chat, end):
    assert await chat.generate(stream(ROLE, end, DONE)) == Reply(AssistantMessage())


@pytest.mark.parametrize(
    ("sent", "finish"),
    [("length", "max_tokens"), ("model_length", "max_tokens"), ("content_filter", "content_filter")],
)
async def test_an_unsuccessful_finish_keeps_its_meaning(chat, sent, finish):
    reply = await chat.generate(call("f", '{"a', text="So", finish=sent))
    assert (reply.finish, reply.message.text, reply.usage) == (finish, "So", Usage(10, 5))


ERRORS = [
    frame(error={"message": "It broke"}),
    frame(error="It broke"),
    frame(object="error", message="It broke"),
    frame(choices=[{"finish_reason": "error", "error": {"message": "It broke"}}]),
    b'error: {"message": "It broke"}\n\n',
    b"event: error\ndata: It broke\n\n",
]


@pytest.mark.parametrize("sent", ERRORS)
async def test_an_error_then_done_fails_with_the_providers_message(chat, sent):
    error = await chat.failure(raw(delta(content="Hi") + sent + DONE))
    assert (error.fault, error.in_stream) == ("failed", True)
    assert str(error) == "The provider reported an error: It broke"
    assert chat.seen() == "Hi"


@pytest.mark.parametrize(
    ("finish", "fault"),
    [("error", "failed"), ("abort", "failed"), ("insufficient_system_resource", "transient")],
)
async def test_a_failed_finish_is_an_error(chat, finish, fault):
    error = await chat.failure(call("f", finish=finish))
    assert (error.fault, error.in_stream) == (fault, True)
    assert finish in str(error)


@pytest.mark.parametrize("sent", [*ERRORS, b"data: {\n\n"])
async def test_what_follows_the_end_event_changes_nothing(chat, sent):
    assert await chat.generate(stream(delta("stop", content="Hi"), sent)) == Reply(AssistantMessage("Hi"))


async def test_a_200_that_is_plain_json_is_the_answer(chat):
    wanted = [{"id": "1", "function": {"name": "f", "arguments": ""}}] * 2
    choice = {"message": {"content": "Hi", "tool_calls": wanted}, "finish_reason": "tool_calls"}
    reply = await chat.generate(document({"choices": [choice], "usage": COUNTS}))
    assert reply == Reply(AssistantMessage("Hi", (ToolCall("1", "f", "{}"),) * 2), Usage(3, 4))
    assert chat.shown == [("text", "Hi")]


async def test_a_wrong_content_type_hides_no_answer(chat):
    whole = raw(b'\xef\xbb\xbf{"choices":\n\n[{"message": {"content": "Hi"}}]}', "text/event-stream")
    for step in (whole, raw(say("Hi").frames(), "application/json")):
        assert (await chat.generate(step)).message.text == "Hi"


@pytest.mark.parametrize(
    ("step", "shows"),
    [
        (raw(b"<html>\n\n<h1>Sign in</h1></html>", "text/html"), "<h1>Sign in</h1>"),
        (raw(b"Ollama is running", "text/plain"), "Ollama is running"),
        (document({"status": "ok"}), '{"status": "ok"}'),
        (document({"error": {"message": "No such route"}}), "No such route"),
    ],
)
async def test_any_other_200_is_an_error_that_shows_what_came(chat, step, shows):
    error = await chat.failure(step)
    assert error.fault == "failed"
    assert shows in str(error)
