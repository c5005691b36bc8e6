"""Each limit refuses in a process whose memory and CPU time the kernel caps."""

import gzip
import resource
import sys

import pytest

from tests.presets.yaml.test_document import PAST_A_LIMIT
from tests.support.client import refused
from tests.support.provider import call, calls, raw, say

MB = 1 << 20


def capped(memory, seconds):
    """The `presetd` command. RLIMIT_DATA skips address space that is only reserved."""
    caps = {resource.RLIMIT_DATA: memory, resource.RLIMIT_CPU: seconds, resource.RLIMIT_CORE: 0}
    code = (
        f"import resource\nfor kind, cap in {caps}.items(): resource.setrlimit(kind, (cap, cap))\n"
        "from presetd.cli import main\nmain()"
    )
    return sys.executable, "-c", code


def assert_check_refuses(site, limit):
    done = site.cli("check", command=capped(200 * MB, 5))
    assert (done.returncode, done.stderr) == (1, "Checked 1 preset: 1 error, 0 warnings.\n")
    assert "error too-large" in done.stdout
    assert limit in done.stdout


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_a_file_past_a_limit(site, case):
    text, limit = PAST_A_LIMIT[case]
    site.write("agent.yaml", text)
    assert_check_refuses(site, limit)


def test_a_file_larger_than_the_memory(site):
    with (site.folder / "agent.yaml").open("wb") as file:
        file.truncate(1024 * MB)
    assert_check_refuses(site, "1 MB")


def test_an_openapi_document_larger_than_the_memory(site):
    with (site.folder / "api.json").open("wb") as file:
        file.truncate(1024 * MB)
    site.preset(tools=[{"type": "openapi", "spec": "api.json", "baseUrl": site.provider.url}])
    done = site.cli("check", "--strict", command=capped(200 * MB, 5))
    assert done.returncode == 1
    assert "larger than 20 MB" in done.stdout


@pytest.fixture
def serve(site):
    def start(**spec):
        site.preset(limits={"maxRetries": 0}, **spec)
        return site.spawn(command=capped(400 * MB, 10))

    return start


@pytest.fixture(scope="module")
def packed():
    """A line that unpacks to more than the server's memory."""
    return gzip.compress(b"data: " + b"x" * 512 * MB, 1)


def test_a_request_past_a_limit(serve):
    server = serve()
    body = (b" " * MB for _ in range(21))
    assert "20 MB" in refused(server.post("/v1/presets/agent/chat", content=body), 413)["message"]
    assert "200" in refused(server.send_chat("Hi", session="x" * 10 * MB), 400)["message"]
    for name in ("5,000 brackets", "alias bomb"):
        text, limit = PAST_A_LIMIT[name]
        saved = server.put("/admin/api/presets/new", json={"source": text, "base": None})
        assert (saved.status_code, limit in saved.text) == (422, True)


def test_a_generation_past_a_limit(serve, provider, packed):
    server = serve(tools=["clock"])
    provider.script(calls(*[("current_time", {})] * 1000), raw(packed, headers={"Content-Encoding": "gzip"}))
    assert "64" in server.chat("Go", status=502)["error"]["message"]
    assert "16 MB" in server.chat("Go", status=502)["error"]["message"]


def test_a_tool_response_past_the_limit(serve, provider, packed):
    tool = {"type": "http", "name": "fetch", "effect": "read", "url": f"{provider.url}/chat/completions"}
    server = serve(tools=[tool])
    provider.script(call("fetch"), raw(packed, headers={"Content-Encoding": "gzip"}), say("Too long."))
    assert "16 MB" in server.chat("Go")["tool_calls"][0]["result"]
