import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from presetd.runs.http_client import open_http
from presetd.tools.kinds.http.request import send


def named(name):
    async def answer(request):
        login = request.headers.get("proxy-authorization", "")
        return web.Response(text=f"{name} {request.raw_path} {login}".strip())

    return RawTestServer(answer, host="127.0.0.1")


@pytest.fixture
async def target(monkeypatch):
    """The URL of a service, while the environment names a proxy."""
    async with named("proxy") as proxy, named("service") as service:
        monkeypatch.setenv("http_proxy", f"http://ann:secret@127.0.0.1:{proxy.port}")
        monkeypatch.setenv("no_proxy", "")
        yield str(service.make_url("/v1"))


async def text_at(http: aiohttp.ClientSession, url):
    async with http.post(url) as response:
        return await response.text()


async def test_models_and_tools_are_reached_through_the_environments_proxy(target):
    proxied = f"proxy {target} Basic YW5uOnNlY3JldA=="
    async with open_http() as http:
        assert [await text_at(http, target) for _ in range(2)] == [proxied, proxied]
    assert await send("GET", target, {}, None) == proxied


async def test_no_proxy_exempts_only_its_hosts(target, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    async with open_http() as http:
        assert await text_at(http, target) == "service /v1"
        assert (await text_at(http, target.replace("127.0.0.1", "localhost"))).startswith("proxy ")
