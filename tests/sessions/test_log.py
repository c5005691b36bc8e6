import gc

import pytest

from presetd.sessions import log
from tests.support.provider import say


@pytest.fixture(autouse=True)
def every_session_is_long(monkeypatch):
    monkeypatch.setattr(log, "FEWEST_KEPT_ENTRIES", 1)


def in_memory(server):
    async def names():
        await server.services.runs.supervisor.stop()
        gc.collect()
        return sorted(each.row.name for each in server.services.runs.sessions.logs.values())

    return server.on_loop(names())


def test_a_long_session_is_not_read_again_for_each_message(site, provider, monkeypatch):
    server, decoded = site.serve(), []
    provider.script(say("One."), say("Two."))
    server.chat("Hi", session="s")
    gc.collect()
    decode = log.decode_entries
    monkeypatch.setattr(log, "decode_entries", lambda commit: decoded.append(commit) or decode(commit))
    assert server.chat("More", session="s")["text"] == "Two."
    assert decoded == []


def test_a_kept_session_takes_up_what_another_server_did_to_it(site, provider, each_database):
    one, other = site.serve(), site.start()
    provider.script(*map(say, "ABCD"))
    for server, message in ((one, "a"), (other, "b"), (one, "c")):
        server.chat(message, session="s")
    assert "".join(message["content"] for message in provider.requests[-1]["messages"]) == "aAbBc"
    assert other.delete("/v1/presets/agent/sessions/s").is_success
    one.chat("d", session="s")
    assert provider.requests[-1]["messages"] == [{"role": "user", "content": "d"}]


def test_the_stalest_session_makes_room_and_an_erased_one_goes_at_once(site, provider, monkeypatch):
    monkeypatch.setattr(log, "MAX_KEPT_BYTES", 100_000)
    server = site.serve()
    sizes = [("a", 30_000), ("b", 30_000), ("c", 30_000), ("a", 1), ("d", 30_000), ("huge", 200_000)]
    provider.script(*(say("Yes.") for _ in sizes))
    for name, size in sizes:
        server.chat("x" * size, session=name)
    assert server.delete("/v1/presets/agent/sessions/c").is_success
    assert in_memory(server) == ["a", "d"]


def test_an_idle_session_leaves_memory(site, provider, monkeypatch):
    monkeypatch.setattr(log, "KEPT_SECONDS", 0)
    server = site.serve()
    provider.script(say("Yes."))
    server.chat("Hi", session="s")
    assert len(server.session("s")["messages"]) == 2
    assert in_memory(server) == []
