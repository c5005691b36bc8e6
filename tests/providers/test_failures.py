import time
from email.utils import formatdate

import pytest

from presetd.domain.messages import ToolSchema
from presetd.providers.failures import LONGEST_EXCERPT
from tests.providers.chunks import DONE, document, frame, stream
from tests.support.provider import error, raw


@pytest.mark.parametrize(
    ("step", "fault"),
    [
        *((error(status), "transient") for status in (408, 429, 500, 503, 529)),
        *((error(status), "failed") for status in (400, 401, 404, 422)),
        (error(400, type="api_error"), "failed"),
        (error(429, type="insufficient_quota"), "quota"),
        (error(429, code="insufficient_quota"), "quota"),
        (error(400, type="billing_error"), "quota"),
        (error(402), "quota"),
        (error(400, code="context_length_exceeded"), "context_overflow"),
        (error(400, "This model's maximum context length is 8192 tokens."), "context_overflow"),
        (
            error(500, "the request exceeds the available context size", type="server_error"),
            "context_overflow",
        ),
        (error(504, "context deadline exceeded"), "transient"),
    ],
)
async def test_an_error_response_is_classified_and_not_retried(chat, step, fault):
    raised = await chat.failure(step)
    assert (raised.fault, raised.in_stream, len(chat.server.requests)) == (fault, False, 1)


@pytest.mark.parametrize(
    ("sent", "fault"),
    [
        *(({"type": type}, "transient") for type in ("overloaded_error", "rate_limit_error", "api_error")),
        ({"type": "server_error"}, "transient"),
        ({"code": 502}, "transient"),
        ({"code": 402}, "quota"),
        ({"type": "invalid_request_error", "code": 400}, "failed"),
        ({"type": "exceed_context_size_error", "code": 500}, "context_overflow"),
    ],
)
async def test_an_error_inside_a_200_is_classified(chat, sent, fault):
    raised = await chat.failure(stream(frame(error=sent), DONE))
    assert (raised.fault, raised.in_stream) == (fault, True)


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (document([{"error": {"code": 400, "message": "Bad"}}], 400), "Bad"),
        (document({"object": "error", "message": "Bad"}, 400), "Bad"),
        (document({"error": "Bad"}, 400), "Bad"),
        (document({"error": {"message": "Bad", "metadata": {"raw": "Worse"}}}, 400), "Bad: Worse"),
        (document({"detail": [{"msg": "Bad"}]}, 400), '{"detail": [{"msg": "Bad"}]}'),
        (raw(b"<h1>Bad</h1>\r\n\xff", "text/html", status=400), "<h1>Bad</h1> \ufffd"),
        (raw(b"", "text/plain", status=400), "no reason given"),
    ],
)
async def test_the_providers_words_are_found_in_any_shape(chat, step, words):
    assert str(await chat.failure(step)) == f"The provider answered 400: {words}"


async def test_a_long_error_is_shortened_but_never_inside_a_key(chat):
    start = "x " * (LONGEST_EXCERPT // 2 - 5)
    raised = await chat.failure(error(401, start + "sk-0123456789abcdef " + "y " * 9000))
    assert str(raised) == f"The provider answered 401: {start}…"


@pytest.mark.parametrize(
    "step",
    [error(400, "This model does not support tool_choice"), stream(frame(error={"param": "tool_choice"}))],
)
@pytest.mark.parametrize(("choice", "fault"), [("required", "required_refused"), ("auto", "failed")])
async def test_a_refusal_of_required_counts_only_when_it_was_sent(chat, step, choice, fault):
    assert (await chat.failure(step, tools=[ToolSchema("f", "", {})], tool_choice=choice)).fault == fault


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({}, None),
        ({"Retry-After": "1.5"}, 1.5),
        ({"Retry-After": "9", "retry-after-ms": "250"}, 0.25),
        ({"Retry-After": "9", "retry-after-ms": "soon"}, 9),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        *(({"Retry-After": value}, None) for value in ("soon", "-1", "nan", "inf")),
    ],
)
async def test_retry_after_is_read(chat, headers, seconds):
    assert (await chat.failure(error(429, headers=headers))).retry_after == seconds


async def test_retry_after_may_be_a_date(chat):
    raised = await chat.failure(
        error(503, headers={"Retry-After": formatdate(time.time() + 600, usegmt=True)})
    )
    assert 540 < raised.retry_after <= 600
