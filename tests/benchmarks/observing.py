"""The share of a server's CPU that log lines, metrics and spans take, on Linux.

    python -m tests.benchmarks.observing

Four servers take turns at streamed chats of one tool call and one answer, on a scripted model. As their
totals are noisy, each also counts the CPU time that it spends inside the observer.
"""

import itertools
import os
import signal
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.collector import collector
from tests.support.provider import ScriptedProvider, call, say
from tests.support.server import Site

ROUNDS, RUNS, CALLERS = 9, 100, 8
SERVE = """
import atexit, time
from presetd.cli import main, serve
from presetd.runs.observer import Observer
CHANGE
take, spent = Observer.take, [0]
def timed(*arguments):
    began = time.thread_time()
    take(*arguments)
    spent[0] += time.thread_time() - began
Observer.take = timed
atexit.register(lambda: print("inside", spent[0]))
main()
"""
UNOBSERVED = "Observer.take = lambda *_: None"
UNLOGGED = "serve.Lines = serve.Sink"


def cpu_seconds(server):
    threads = Path(f"/proc/{server.process.pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def cost_of_a_run(server):
    before = cpu_seconds(server)
    with ThreadPoolExecutor(CALLERS) as callers:
        for events in callers.map(server.chat_events, itertools.repeat("Time?", RUNS)):
            assert events[-1].data["run"]["status"] == "completed"
    time.sleep(0.15)  # for the threads that write lines and send spans
    return (cpu_seconds(server) - before) / RUNS


def respond(body):
    return say("It is noon. " * 10) if body["messages"][-1]["role"] == "tool" else call("current_time")


def main():
    os.environ["PRESETD_SEARCH_MODEL"] = "off"
    with (
        tempfile.TemporaryDirectory() as root,
        ScriptedProvider() as provider,
        collector() as (url, bodies),
        Site(Path(root), provider) as site,
    ):
        provider.respond = respond
        site.preset(tools=["clock"])
        traced = {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_BSP_SCHEDULE_DELAY": "100"}
        kinds = {
            "nothing": (UNOBSERVED, {}),
            "metrics": (UNLOGGED, {}),
            "metrics and log lines": ("", {}),
            "those and spans": ("", traced),
        }
        servers = {
            name: site.spawn(
                "--database",
                f"{name}.db",
                env=env,
                command=(sys.executable, "-c", SERVE.replace("CHANGE", code)),
            )
            for name, (code, env) in kinds.items()
        }
        _, *rounds = [{name: cost_of_a_run(it) for name, it in servers.items()} for _ in range(ROUNDS + 1)]
        assert bodies
        for server in servers.values():
            server.kill(signal.SIGTERM)
    for name in kinds:
        ratios = sorted(costs[name] / costs["nothing"] for costs in rounds)
        cost = statistics.median(costs[name] for costs in rounds) * 1000
        inside = float(servers[name].wait_for_output(r"^inside (\S+)")[1]) / (ROUNDS + 1) / RUNS * 1000
        spread = f"x{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        print(f"{name:22} {cost:.2f} ms a run, {spread}, {inside:.2f} ms of it in the observer")


if __name__ == "__main__":
    main()
