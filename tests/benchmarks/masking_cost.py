"""What `mask` and `rules` add to a turn's CPU time, and how a megabyte delays others. For Linux.

    python -m tests.benchmarks.masking_cost

The presets take turns on one server, with a scripted model, as their sessions grow. A turn is one streamed
answer, after one call if the preset has a tool.
"""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.benchmarks.observing import cpu_seconds
from tests.support.provider import ScriptedProvider, call, say
from tests.support.server import Site

TURNS, BLOCK = 300, 5
MESSAGE = (
    "Order 2024-{turn:04} of 3 May, for 12.50 EUR, has not come. Please write to anna{number}@example.com."
)
# By name: the preset, whether each turn brings a new value, and the case to compare with.
CASES = {
    "plain": ("plain", True, None),
    "same value": ("masked", False, "plain"),
    "new values": ("masked", True, "plain"),
    "tool": ("tool", True, None),
    "tool and five rules": ("guarded", True, "tool"),
}
MASK = {"type": "mask", "regions": ["DE"]}
# None matches, so all five are judged for each call.
CONDITIONS = [
    'args.timezone == "Asia/Tokyo"',
    'args.timezone.startsWith("America/")',
    "size(args.timezone) > 500",
    "has(args.total) && args.total > 500",
    'tool in ["refund", "delete"]',
]
RULES = {"type": "rules", "rules": [{"when": when, "then": "deny"} for when in CONDITIONS]}
MEGABYTES = {
    "addresses": "".join(f"a{number}@example.com " for number in range(55_000)),
    "digits": "4111 1111 " * 100_000,
    "lookalikes": "".join(f"[EMAIL_{number}]" for number in range(75_000)),
}


def turns(server):
    spent = dict.fromkeys(CASES, 0.0)
    for start in range(0, TURNS, BLOCK):
        for name, (preset, new, _) in CASES.items():
            before = cpu_seconds(server)
            for turn in range(start, start + BLOCK):
                message = MESSAGE.format(turn=turn, number=turn if new else 0)
                events = server.chat_events(message, preset, session=name.replace(" ", "-"))
                run = events[-1].data["run"]
                assert run["status"] == "completed"
                assert [each["status"] for each in run["tool_calls"]] == (
                    ["succeeded"] if "tool" in name else []
                )
            spent[name] += cpu_seconds(server) - before
        if start + BLOCK in (25, 150, TURNS):
            ratios = ", ".join(
                f"{name} {spent[name] / spent[base]:.2f}" for name, (*_, base) in CASES.items() if base
            )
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


def respond(body):
    if body.get("tools") and body["messages"][-1]["role"] != "tool":
        return call("current_time", {"timezone": "Europe/Berlin"})
    return say("I will write to [EMAIL_1] today. " + "It is on its way. " * 6)


def main():
    with (
        tempfile.TemporaryDirectory() as root,
        ScriptedProvider() as provider,
        Site(Path(root), provider) as site,
    ):
        provider.respond = respond
        site.preset("plain")
        site.preset("masked", handlers=[MASK])
        site.preset("tool", tools=["clock"])
        site.preset("guarded", tools=["clock"], handlers=[MASK, RULES])
        server = site.spawn()
        for preset in ("plain", "masked", "tool", "guarded") * 10:
            server.chat(MESSAGE.format(turn=0, number=0), preset)
        turns(server)
        delays(server)


if __name__ == "__main__":
    main()
