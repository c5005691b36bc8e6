import asyncio
import threading
from contextlib import asynccontextmanager, suppress

import pytest

from presetd.cli.chat import client as chat_client
from presetd.cli.chat.client import Address, Following, connect
from presetd.cli.chat.markdown import split_finished
from presetd.domain.views import TextDelta
from presetd.errors import Refusal
from tests.support.provider import say


@asynccontextmanager
async def through_proxy(server, drops):
    """A client whose connection is dropped at a read that `drops` picks, and all that it has sent."""
    sent, tasks = bytearray(), []

    async def carry(reader, writer, back):
        with suppress(OSError):
            while (data := await reader.read(1 << 16)) and not (back and drops(data)):
                sent.extend(b"" if back else data)
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", server.base_url.port)
        tasks.append(asyncio.gather(carry(reader, far_writer, False), carry(far_reader, writer, True)))

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as proxy:
        url = f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        async with connect(url, server.key, Address("agent", "s", None, {}), private=True) as client:
            yield client, sent
        await asyncio.gather(*tasks)


@pytest.mark.parametrize(
    ("lost", "header"), [(b'" two', b"Last-Event-ID: "), (b"HTTP/1.1", b"Idempotency-Key")]
)
async def test_a_dropped_stream_goes_on_with_no_gap_and_no_repeat(site, provider, lost, header):
    gate, texts, dropped = threading.Event(), [], []
    provider.script(say("One two three").hold(gate, after_events=2))

    def drops(data):
        first = lost in data and not dropped
        dropped.extend([data] * first)
        return first

    async def listen(events):
        texts.extend(event.text for event in events if isinstance(event, TextDelta))
        if texts:
            gate.set()

    async with through_proxy(site.serve(), drops) as (client, sent):
        run = await client.follow(client.message("Count"), Following(), listen)

    assert dropped
    assert header in sent.rpartition(b" HTTP/1.1")[2]
    assert ("".join(texts), run.status, len(provider.requests)) == ("One two three", "completed", 1)


async def test_reconnecting_has_an_end(site, provider, monkeypatch):
    monkeypatch.setattr(chat_client, "RECONNECT_PAUSES", (0, 0))
    provider.script(say("Unheard."))

    async def listen(events):
        assert not events

    async with through_proxy(site.serve(), lambda data: True) as (client, sent):
        with pytest.raises(Refusal, match="Can't reach"):
            await client.follow(client.message("Hi"), Following(), listen)

    provider.wait_for_requests(1)
    assert sent.count(b"POST ") == 3


@pytest.mark.parametrize(
    ("text", "finished"),
    [
        ("One.\n\nTwo\n", "One.\n"),
        ("One.\n\nTw", ""),
        ("```\na\n\nb\n", ""),
        ("1. a\n\n2. b\n", ""),
        ("Title\n---\n| a |\n|---|\n| 1 |\n", "Title\n---"),
    ],
)
def test_a_block_is_printed_only_when_more_text_cannot_change_it(text, finished):
    done, rest = split_finished(text)

    assert (done, f"{done}\n{rest}" if done else rest) == (finished, text)
