import gc
import socket
import threading
import tracemalloc

import httpx
import pytest

from presetd.sessions import feed
from tests.support import clerk
from tests.support.clerk import ANSWER, until
from tests.support.client import ok, read_events, refused, text_of
from tests.support.provider import call, error, say


def story(events):
    """The events, with each stretch of text as its characters, however it was batched."""
    told = []
    for event in events:
        told += [(event.name, c) for c in event.data["text"]] if "delta" in event.name else [event.data]
    return told


def test_a_run_outlives_its_connection_and_resumes_in_mid_text(site, provider, ledger):
    server = site.serve(**clerk.spec(ledger))
    gates = [threading.Event(), threading.Event()]
    provider.script(call("store", text="I store it.").hold(gates[0], 2).hold(gates[1], 3), *clerk.steps()[1:])
    with server.chatting("File it") as events:
        had = until(events, "text.delta")
        gates[0].set()
        had += until(events, "text.delta")

    gates[1].set()

    ledger.wait_for("store", "link")
    assert text_of(had + server.events(had[0].data["run"]["id"], had[-1].id)) == "I store it." + ANSWER


@pytest.mark.parametrize("batch", [feed.BATCH_CHARACTERS, 3])
def test_last_event_id_resumes_at_every_position(site, provider, ledger, monkeypatch, batch):
    monkeypatch.setattr(feed, "BATCH_CHARACTERS", batch)
    server = site.serve(**clerk.spec(ledger, link={"approval": True}))
    provider.script(
        call("store", text="Größe 𝄞 stimmt.", reasoning="Let me see"),
        error(503, headers={"Retry-After": "0"}),
        call("link", text="Now the link."),
        say(ANSWER),
    )
    *before, waiting = server.chat_events("File it", session="s")
    run_id = waiting.data["run"]["id"]
    assert waiting.name == "run.waiting"
    assert server.events(run_id, before[-1].id) == [waiting]
    started, *after = server.chat_events("/approve", session="s")
    events = before + after

    assert story(server.events(run_id)) == story(events)
    assert len({event.id for event in events}) == len(events)
    for index, event in enumerate(events, 1):
        assert story(server.events(run_id, event.id)) == story(events[index:]), event
    assert (
        story(server.events(run_id, waiting.id)) == story(server.events(run_id, started.id)) == story(after)
    )
    refused(server.get(f"/v1/runs/{run_id}/events", headers={"Last-Event-ID": "7"}), 400, "invalid_value")


def test_stalled_clients_hold_up_nobody_and_nothing_queues_up_for_them(site, provider):
    server = site.serve()
    gate, text = threading.Event(), ("x" * 50_000 + " ") * 240
    provider.script(say(text).hold(gate), say("Hello."))
    small = httpx.HTTPTransport(verify=False, socket_options=[(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)])
    slow = site.enter_context(httpx.Client(base_url=server.url, headers=server.headers, transport=small))
    with server.chatting("Write") as events:
        run_id = next(events).data["run"]["id"]

    def stall():
        return [site.enter_context(slow.stream("GET", f"/v1/runs/{run_id}/events")) for _ in range(20)]

    stalled = stall()
    provider.wait_for_requests(1)

    tracemalloc.start()
    try:
        gate.set()
        assert server.stopped(run_id)["text"] == text
        stalled += stall()  # these have the whole text to catch up on
        assert ok(server.send_chat("Hi"))["text"] == "Hello."
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()

    assert held / len(text) < 5
    assert text_of(read_events(stalled[0])) == text_of(read_events(stalled[-1])) == text
