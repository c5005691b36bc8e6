"""Replies and errors as servers really send them."""

import asyncio
import threading

import pytest

from presetd.domain.messages import AssistantMessage, ToolCall, ToolSchema, Usage
from presetd.providers import transport
from presetd.providers.think_tags import ThinkTags
from tests.providers.chunks import DONE, delta, document, frame, stream
from tests.support.provider import CHAT, MESSAGES, RESPONSES, error, raw, say

PATHS = {"chat": CHAT, "responses": RESPONSES, "messages": MESSAGES}
STOPS = [delta("stop", content=word) for word in ("One", " two", " three")]


@pytest.mark.parametrize("end", [[DONE], []])
async def test_text_after_a_finish_reason_is_read(chat, end):
    reply = await chat.generate(stream(delta("stop", role="assistant"), *STOPS, *end))
    assert reply.message.text == chat.seen() == "One two three"


async def test_a_call_with_a_finish_reason_on_every_piece_is_whole(chat):
    pieces = [{"index": 0, "id": "1", "function": {"name": "f", "arguments": a}} for a in ('{"a"', ":1}")]
    reply = await chat.generate(stream(*(delta("tool_calls", tool_calls=[p]) for p in pieces), DONE))
    assert reply.message.calls == (ToolCall("1", "f", '{"a":1}'),)


async def test_early_finish_reasons_hide_no_bad_end(chat):
    assert (await chat.failure(stream(*STOPS).cut(abort=True))).fault == "cut"
    assert (await chat.failure(stream(*STOPS, frame(error="Broke")))).fault == "failed"
    assert (await chat.generate(stream(*STOPS, delta("length"), DONE))).finish == "max_tokens"


async def test_early_finish_reasons_set_no_time_limit(chat, monkeypatch):
    monkeypatch.setattr(transport, "TAIL_SECONDS", 0.1)
    gate = threading.Event()
    asyncio.get_running_loop().call_later(0.8, gate.set)
    assert (await chat.generate(stream(*STOPS, DONE).hold(gate, 2))).message.text == "One two three"


@pytest.mark.parametrize("api", ["chat", "messages"])
@pytest.mark.parametrize(
    ("reason", "fault"),
    [
        ("network_error", "transient"),
        ("something_new", "failed"),
        ("function_call_filter: MALFORMED_FUNCTION_CALL", "bad_call"),
    ],
)
async def test_only_a_known_finish_reason_is_a_success(chat, api, reason, fault):
    assert (await chat.failure(say("Half a", finish=reason), {"api": api})).fault == fault


@pytest.mark.parametrize(
    ("reason", "finish"),
    [("content_filter: RECITATION", "content_filter"), ("SAFETY", "content_filter"), ("eos", "stop")],
)
async def test_finish_reasons_in_other_words_keep_their_meaning(chat, reason, finish):
    assert (await chat.generate(say("Half a", finish=reason))).finish == finish


@pytest.mark.parametrize("api", PATHS)
async def test_think_tags_are_reasoning_and_null_is_skipped(chat, api):
    frames = say("<think>Let me see.</think>\n\nFour.").frames(PATHS[api])
    reply = await chat.generate(raw([each + b"data: null\n\n" for each in frames]), {"api": api})
    assert reply.message.text == "Four."
    assert (chat.seen(), chat.seen("reasoning"), chat.seen("unknown_event")) == ("Four.", "Let me see.", "")


@pytest.mark.parametrize(
    ("answer", "reasoning", "text"),
    [
        ("\n<think>a < b </t</think> So <think>", "a < b </t", "So <think>"),
        ("<think>never closed <", "never closed <", ""),
        ("Use <think> tags.", "", "Use <think> tags."),
        (" <thin", "", " <thin"),
        ("[1]", "", "[1]"),
        ("◁think▷a◁/think▷b", "a", "b"),
    ],
)
def test_think_tags_are_found_wherever_the_pieces_end(answer, reasoning, text):
    for size in range(1, len(answer) + 1):
        tags, said = ThinkTags(), {"reasoning": "", "text": ""}
        for at in range(0, len(answer) + size, size):
            for channel, piece in tags.split(answer[at : at + size], last=at >= len(answer)):
                said[channel] += piece
        assert said == {"reasoning": reasoning, "text": text}


async def test_hidden_reasoning_and_cached_tokens_are_counted(chat):
    counts = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 915, "num_cached_tokens": 8}
    reply = await chat.generate(stream(delta("stop", content="Hi"), frame(usage=counts)))
    assert (reply.message, reply.usage) == (AssistantMessage("Hi"), Usage(10, 905, 8))


GEMINI_LIMIT = "You exceeded your current quota, please check your plan and billing details."


@pytest.mark.parametrize(
    ("step", "fault"),
    [
        (error(400, "Your credit balance is too low to access the Anthropic API."), "quota"),
        (error(400, "You have reached your specified API usage limits."), "quota"),
        (document({"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}, 429), "quota"),
        (error(429, GEMINI_LIMIT), "transient"),
        (error(429, "Too many tokens, please wait before trying again."), "transient"),
        (error(400, "Input is too long for requested model."), "context_overflow"),
        (error(400, "The input (9 tokens) is longer than the model's context length."), "context_overflow"),
        (error(400, "The input token count (9) exceeds the maximum number allowed."), "context_overflow"),
        (error(422, "`inputs` tokens + `max_new_tokens` must be <= 4096"), "context_overflow"),
        (error(400, "Please reduce the length of the messages or completion."), "context_overflow"),
        (raw(b"<html>", "text/html", status=413), "context_overflow"),
        (error(400, "max_tokens is too large: 100000."), "failed"),
        (error(400, "Invalid 'tools[0].function.description': string too long."), "failed"),
        (error(400, "Cannot truncate prompt with n_keep (5000) >= n_ctx (4096)"), "context_overflow"),
        (error(400, "max_tokens must be at least 1, got -53."), "context_overflow"),
        (error(400, "Request payload size exceeds the limit: 20971520 bytes."), "context_overflow"),
        (error(400, "The total number of tokens exceeds the model limit"), "context_overflow"),
        (error(403, "Key limit exceeded (total limit)."), "quota"),
        (error(429, "Your prepayment credits are depleted."), "quota"),
        (error(429, "Rate limit exceeded: free-models-per-day"), "quota"),
        (error(400, "ThrottlingException: Too many tokens, please wait."), "transient"),
        (stream(frame(error="Overloaded")), "transient"),
        (error(400, "Tool call validation failed: parameters did not match"), "bad_call"),
        (error(400, code="content_filter"), "content_filter"),
        (error(403, "Your input was flagged for violence."), "content_filter"),
        (error(400, "Tool choice is required, but none was called", code="tool_use_failed"), "bad_call"),
    ],
)
async def test_an_error_is_known_by_its_words(chat, step, fault):
    assert (await chat.failure(step, tools=[ToolSchema("f", "", {})], tool_choice="required")).fault == fault


@pytest.mark.parametrize(
    ("step", "seconds"),
    [
        (document([{"error": {"message": GEMINI_LIMIT, "details": [{"retryDelay": "2s"}]}}], 429), 2),
        (error(429, "Please try again in 1m1.5s."), 61.5),
        (error(429, "Please try again in 250ms."), 0.25),
        (error(429, "Please retry after 6 seconds."), 6),
        (error(529), None),
    ],
)
async def test_a_wait_in_the_body_is_read(chat, step, seconds):
    raised = await chat.failure(step)
    assert (raised.fault, raised.retry_after, raised.overloaded) == ("transient", seconds, True)


@pytest.mark.parametrize(("api", "reason"), [("chat", "tool_calls"), ("messages", "tool_use")])
async def test_a_call_that_is_announced_and_missing_is_a_bad_call(chat, api, reason):
    assert (await chat.failure(say("Let me look.", finish=reason), {"api": api})).fault == "bad_call"


async def test_a_call_in_the_older_form_is_read(chat):
    pieces = [
        delta(function_call=part) for part in ({"name": "f", "arguments": '{"a"'}, {"arguments": ":1}"})
    ]
    reply = await chat.generate(stream(*pieces, delta("function_call"), DONE))
    assert reply.message.calls == (ToolCall("", "f", '{"a":1}'),)


async def test_a_routers_stop_hides_no_failure(chat):
    def ending(native):
        end = {"finish_reason": "stop", "native_finish_reason": native}
        return stream(delta(content="Half"), frame(choices=[end]), DONE)

    assert (await chat.generate(ending("MAX_TOKENS"))).finish == "max_tokens"
    assert (await chat.generate(ending("FINISHED"))).finish == "stop"
    assert (await chat.failure(ending("network_error"))).fault == "transient"


COUNTS = {"prompt_tokens": 10, "completion_tokens": 5}


@pytest.mark.parametrize(
    "chunk",
    [
        {"usage": {"input_tokens": 10, "output_tokens": 5}},
        {"x_groq": {"usage": COUNTS}},
        {"choices": [{"usage": COUNTS}]},
    ],
)
async def test_usage_is_found_where_providers_put_it(chat, chunk):
    assert (await chat.generate(stream(delta("stop", content="Hi"), frame(**chunk)))).usage == Usage(10, 5)


async def test_a_keep_alive_sent_as_data_is_skipped(chat):
    pings = [b"data: %b\n\n" % each for each in (b"ping", b'"ping"', b": keep-alive")]
    reply = await chat.generate(stream(delta(content="A"), *pings, delta("stop", content="B"), DONE))
    assert reply.message.text == "AB"
