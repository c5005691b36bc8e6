"""What `mask` adds to a turn's CPU time as a session grows, and how a megabyte delays others. For Linux.

    python -m tests.benchmarks.masking_cost

Three presets take turns on one server, with a scripted model. A turn is one streamed answer.
"""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.benchmarks.observing import cpu_seconds
from tests.support.provider import ScriptedProvider, say
from tests.support.server import Site

TURNS, BLOCK = 300, 25
MESSAGE = (
    "Order 2024-{turn:04} of 3 May, for 12.50 EUR, has not come. Please write to anna{number}@example.com."
)
# By name: the preset, and whether each turn brings a new value.
CASES = {"plain": ("plain", True), "same value": ("masked", False), "new values": ("masked", True)}
MEGABYTES = {
    "addresses": "".join(f"a{number}@example.com " for number in range(55_000)),
    "digits": "4111 1111 " * 100_000,
    "lookalikes": "".join(f"[EMAIL_{number}]" for number in range(75_000)),
}


def turns(server):
    spent = dict.fromkeys(CASES, 0.0)
    for start in range(0, TURNS, BLOCK):
        for name, (preset, new) in CASES.items():
            before = cpu_seconds(server)
            for turn in range(start, start + BLOCK):
                message = MESSAGE.format(turn=turn, number=turn if new else 0)
                events = server.chat_events(message, preset, session=name.replace(" ", "-"))
                assert events[-1].data["run"]["status"] == "completed"
            spent[name] += cpu_seconds(server) - before
        if start + BLOCK in (50, 150, TURNS):
            ratios = ", ".join(f"{name} {each / spent['plain']:.2f}" for name, each in spent.items())
            print(f"up to turn {start + BLOCK}: {ratios}")
            spent = dict.fromkeys(CASES, 0.0)


def delays(server):
    for name, text in MEGABYTES.items():
        for preset in ("plain", "masked"):
            with ThreadPoolExecutor(1) as sender:
                large, waits = sender.submit(server.chat, text, preset), []
                while not large.done():
                    began = time.monotonic()
                    server.chat("Hello", "masked")
                    waits.append((time.monotonic() - began) * 1000)
            assert large.result()["status"] == "completed"
            median, longest = statistics.median(waits), max(waits)
            print(f"beside {name}, {preset}: median {median:.0f} ms, longest {longest:.0f} ms")


def main():
    with (
        tempfile.TemporaryDirectory() as root,
        ScriptedProvider() as provider,
        Site(Path(root), provider) as site,
    ):
        provider.respond = lambda body: say("I will write to [EMAIL_1] today. " + "It is on its way. " * 6)
        site.preset("plain")
        site.preset("masked", handlers=[{"type": "mask", "regions": ["DE"]}])
        server = site.spawn()
        for preset in ("plain", "masked"):
            server.chat(MESSAGE.format(turn=0, number=0), preset)
        turns(server)
        delays(server)


if __name__ == "__main__":
    main()
