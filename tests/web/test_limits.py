"""What one request may hold, and what a server with few open files does."""

import asyncio
import json
import sys
from collections import Counter

import aiohttp
import pytest

from presetd.errors import Refusal
from presetd.web import limits
from tests.benchmarks.growth.model import Model
from tests.support.client import SECONDS, Client, ok, refused
from tests.support.provider import say

MESSAGE = {"role": "user", "content": "a"}


def complete(server, messages):
    return server.post("/v1/chat/completions", json={"model": "agent", "messages": messages})


def test_a_request_has_at_most_10_000_messages(site, provider):
    server = site.serve()
    provider.script(say("Hi."))

    ok(complete(server, [MESSAGE] * 10_000))
    for count in (10_001, 600_000):
        assert "10,000 messages" in refused(complete(server, [MESSAGE] * count), 413, "too_large")["message"]


def test_no_other_list_is_decoded_past_the_limit_either(site):
    server = site.serve()
    parts = [{"role": "user", "content": [{"type": "text"}] * 300_000}]
    variables = dict.fromkeys(map(str, range(300_000)), 1)

    for answer in (complete(server, parts), server.send_chat("Hi", variables=variables)):
        assert "250,000 JSON values" in refused(answer, 413, "too_large")["message"]


@pytest.mark.parametrize("size", range(1, 9))
def test_what_is_inside_a_string_is_no_value(monkeypatch, size):
    monkeypatch.setattr(limits, "_SLICE", size)
    monkeypatch.setattr(limits, "MAX_VALUES", 4)
    texts = ['{"a": [1, 2]},', "\\", '\\",,\\\\', '",[']

    limits.check_values(json.dumps(texts).encode())
    with pytest.raises(Refusal):
        limits.check_values(json.dumps([*texts, 1]).encode())


def test_a_request_without_a_key_has_at_most_64_kb(site):
    server = site.serve()
    body = json.dumps({"key": server.key}).encode().ljust(64 * 1024)

    with Client(server.url, None) as anyone:
        ok(anyone.post("/admin/api/session", content=body))
        for content in (body + b" ", iter([body, b" "])):  # with its length, and in chunks
            answer = anyone.post("/admin/api/session", content=content)
            assert "64 KB" in refused(answer, 413, "too_large")["message"]


def with_open_files(soft, hard):
    code = f"import resource\nresource.setrlimit(resource.RLIMIT_NOFILE, ({soft}, {hard}))\n"
    return sys.executable, "-c", code + "from presetd.cli import main\nmain()"


@pytest.mark.parametrize(("hard", "served"), [(1024, [200]), (256, range(1, 33))])
async def test_the_limit_of_open_files_is_raised_or_callers_get_a_503(site, hard, served):
    async with Model().serving() as model:
        site.models(default={"baseUrl": f"{model.url}/v1"})
        site.preset(limits={"maxRetries": 0})
        server = site.spawn(command=with_open_files(256, hard))
        headers, body = {"Authorization": f"Bearer {server.key}"}, {"message": "hold", "stream": True}
        connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(SECONDS)
        async with aiohttp.ClientSession(
            server.url, connector=connector, headers=headers, timeout=timeout
        ) as http:
            answers = await asyncio.gather(
                *(http.post("/v1/presets/agent/chat", json=body) for _ in range(200))
            )
            model.gate.set()
            texts = [await answer.text() for answer in answers]

    statuses = Counter(answer.status for answer in answers)
    assert statuses[200] in served
    assert statuses[200] + statuses[503] == 200
    for answer, text in zip(answers, texts, strict=True):
        assert '"answered"' in text if answer.ok else ("limit of" in text and "retry-after" in answer.headers)


def test_connections_past_the_limit_get_a_503_but_the_probe_does_not(site):
    site.preset()
    server = site.spawn(command=with_open_files(140, 140))
    others = [site.enter_context(Client(server.url, server.key)) for _ in range(6)]
    for other in others:
        ok(other.get("/v1/presets"))

    assert "(6)" in refused(server.get("/v1/presets"), 503, "too_many_connections")["message"]
    ok(server.get("/healthz"))
    ok(others[0].get("/v1/presets"))


def test_a_history_of_several_megabytes_reaches_the_model_whole(site, provider):
    messages = [{"role": role, "content": role * 200_000} for role in ("user", "assistant", "user")]
    provider.script(say("Hi."))

    ok(complete(site.serve(), messages))

    assert provider.requests[0]["messages"] == messages
