"""A server that is killed while a run goes through a Python handler."""

import asyncio
import itertools
import signal
from collections import Counter
from contextlib import suppress

import httpx
import pytest

from presetd.runs import supervisor
from tests.support import clerk
from tests.support.client import SECONDS, ok
from tests.support.forked import ForkedServer
from tests.support.house import handler, traced
from tests.support.provider import calls, say

# Each hook counts itself in the state. So a verdict that was committed and then worked out again shows as one
# operation id with two counts, and a hook that was interrupted as one id with the same count twice.
GUARD = """
def step(self, ctx, name):
    ctx.state["steps"] = ctx.state.get("steps", 0) + 1
    trace(ctx.session, name, ctx.operation_id, ctx.state["steps"])
    ctx.note(name)

async def on_message(self, ctx, message): self.step(ctx, "on_message")
async def before_request(self, ctx, request): self.step(ctx, "before_request")
async def after_reply(self, ctx, reply): self.step(ctx, "after_reply")
async def on_end(self, ctx, run): self.step(ctx, "on_end")

async def before_tool(self, ctx, call):
    self.step(ctx, "before_tool")
    return Deny("Never.") if call.name == "link" else None

async def after_tool(self, ctx, call, result):
    self.step(ctx, "after_tool")
    return Replace("checked")
"""
ROUND = ["before_request", "after_reply"]
STEPS = ["on_message", *ROUND, "before_tool", "after_tool", "before_tool", *ROUND, "on_end"]
COMMITS = len(STEPS) + 4  # with two replies, a result, and the end of the `on_end` hooks


def model(body):
    return say("Done.") if body["messages"][-1]["role"] == "tool" else calls(("store", {}), ("link", {}))


def nothing_left_to_run(server):
    async def wait():
        async with asyncio.timeout(SECONDS):
            while await server.services.runs.store.runs_to_drive():  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    server.on_loop(wait())


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_kill_at_any_commit_repeats_no_verdict_and_unguards_no_call(
    site, provider, ledger, when, monkeypatch
):
    monkeypatch.setattr(supervisor, "SWEEP_SECONDS", 0.02)
    site.preset(handlers=[handler(site, GUARD)], **clerk.spec(ledger))
    provider.respond = model
    repeated = set()
    for number in range(1, COMMITS + 1):
        ledger.clear()
        request = {"session": f"s{number}", "headers": {"Idempotency-Key": str(number)}}
        victim = ForkedServer(site, (when, number))
        with suppress(httpx.TransportError):
            victim.chat("File it", **request)
        assert victim.exit_code() == -signal.SIGKILL

        server = site.start()
        run = server.send_chat("File it", **request).json()
        steps = list(STEPS)
        if run["status"] == "waiting":
            run = ok(server.decide(run, "succeeded" if ledger.effects else "retry", 0, result="checked"))
            steps = [name for name in steps if name != "after_tool" or name in run["notes"]]
        nothing_left_to_run(server)
        server.stop()

        notes = [note for note in run["notes"] if note in STEPS]
        assert (run["text"], notes, ledger.effects) == ("Done.", steps[:-1], ["store"]), number
        assert [(c["status"], c["result"][:7]) for c in run["tool_calls"]] == [
            ("succeeded", "checked"),
            ("denied", "This ca"),
        ]
        tries = Counter(tuple(row[1:]) for row in traced(site) if row[0] == request["session"])
        assert [(name, count) for name, _, count in tries] == list(zip(steps, itertools.count(1))), number
        assert len({operation for _, operation, _ in tries}) == len(steps)
        repeated |= {name for (name, _, _), times in tries.items() if times > 1}
    assert repeated == (set(STEPS) if when == "before" else set())
