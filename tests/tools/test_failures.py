import json
import socket

import pytest
from aiohttp import web

from presetd.errors import ToolError, UnknownOutcome
from presetd.tools.results import MAX_BYTES

CLIENTS = {
    "urllib": "import urllib.request\ndef f(url, wait): urllib.request.urlopen(url, b'{}', wait).read()",
    "requests": "import requests\ndef f(url, wait): requests.post(url, timeout=wait)",
    "httpx": "import httpx\ndef f(url, wait): httpx.post(url, timeout=wait, verify=False)",
    "async httpx": """
        import httpx
        async def f(url, wait):
            async with httpx.AsyncClient(timeout=wait, verify=False) as client:
                await client.post(url)
    """,
    "aiohttp": """
        import aiohttp
        async def f(url, wait):
            async with aiohttp.request("POST", url, timeout=aiohttp.ClientTimeout(wait)) as response:
                await response.read()
    """,
}


async def outcome(bench, name, arguments=None):
    try:
        await bench.call(name, arguments)
    except ToolError:
        return "failed"
    except UnknownOutcome:
        return "unknown"
    return "succeeded"


def breaking_off(status):
    async def answer(request):
        response = web.StreamResponse(status=status, headers={"Content-Length": "100"})
        await response.prepare(request)
        await response.write(b"half")
        request.transport.close()
        return response

    return answer


async def hang_up(request):
    request.transport.close()
    return web.Response()


@pytest.mark.parametrize("kind", ["http", "openapi"])
async def test_the_status_decides_a_write_whatever_becomes_of_the_body(bench, service, kind):
    paths = {"/": {"post": {"operationId": "t", "responses": {}}}}
    (bench.folder / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
    openapi = {"type": "openapi", "spec": "api.json", "baseUrl": service.url}
    await bench.load(service.tool() if kind == "http" else openapi)
    expected = {
        "succeeded": (200, 202),
        "failed": (301, 307, 308, 400, 499, 501, 503),
        "unknown": (300, 302, 303, 500, 502, 504, 507, 524),
    }
    large = b"x" * (MAX_BYTES + 1)
    for verdict, statuses in expected.items():
        for status in statuses:
            for service.answer in (
                {"status": status},
                {"status": status, "body": large},
                breaking_off(status),
            ):
                assert await outcome(bench, "t") == verdict, status


@pytest.mark.parametrize(
    ("effect", "expected"),
    [("read", ["failed", "failed", "unknown"]), ("idempotent", ["failed", "succeeded", "unknown"])],
)
async def test_other_calls_are_repeated_only_where_that_can_help(bench, service, effect, expected):
    await bench.load(service.tool(effect=effect))
    answers = ({"status": 303}, {"body": b"x" * (MAX_BYTES + 1)}, breaking_off(200))
    for service.answer, verdict in zip(answers, expected, strict=True):
        assert await outcome(bench, "t") == verdict


@pytest.mark.parametrize("client", CLIENTS)
async def test_a_python_write_fails_only_if_its_client_never_connected(bench, service, client):
    await bench.load(bench.python(CLIENTS[client]))
    for service.answer in (hang_up, breaking_off(200)):
        assert await outcome(bench, "f", {"url": service.url, "wait": 20}) == "unknown"
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert await outcome(bench, "f", {"url": url, "wait": 20}) == "failed"
        silent.listen()
        assert await outcome(bench, "f", {"url": url, "wait": 0.05}) == "unknown"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("raise ValueError('timeout')", "failed"),
        ("raise ValueError from ConnectionRefusedError()", "failed"),
        ("raise ValueError from TimeoutError()", "unknown"),
        ("raise ConnectionRefusedError from TimeoutError()", "unknown"),
        ("raise ConnectionError", "unknown"),
        ("raise ExceptionGroup('', [ValueError(), BrokenPipeError()])", "unknown"),
        ("import subprocess; raise subprocess.TimeoutExpired('lp', 1)", "unknown"),
        ("yield 1; raise TimeoutError", "unknown"),
        ("import itertools; return itertools.count()", "unknown"),
        ("while True: yield 'x' * 2**20", "unknown"),
        ("return {'rows': (1 / 0 for _ in 'a')}", "failed"),
        ("return 'x' * (2**24 + 1)", "succeeded"),
        ("return type('Odd', (), {'to_dict': lambda self: 1 / 0})()", "succeeded"),
    ],
)
@pytest.mark.parametrize("kind", ["def", "async def"])
async def test_the_outcome_of_a_python_write(bench, kind, body, expected):
    await bench.load(bench.python(f"{kind} f():\n  {body}"))
    assert await outcome(bench, "f") == expected


@pytest.mark.parametrize("start", ["@contextmanager\ndef", "@asynccontextmanager\nasync def"])
async def test_a_context_manager_is_refused(bench, start):
    source = f"from contextlib import *\n{start} f(): yield 1\ndef g(): return f()"
    box = await bench.load(bench.python(source), bench.python(source, "g"))
    assert bench.offered() == ["g"]
    assert "only inside `with`" in box.notes[0]
    assert "only inside `with`" in await bench.error("g")


async def test_a_context_manager_may_decorate_a_tool(bench):
    source = "from contextlib import *\n@contextmanager\ndef lock(): yield\n@lock()\ndef f(): return 'ok'"
    await bench.load(bench.python(source))
    assert await bench.call("f") == "ok"
