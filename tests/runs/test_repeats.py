"""No write runs twice, and no run goes in circles."""

import pytest

from tests.support import clerk
from tests.support.clerk import ANSWER, ending, statuses
from tests.support.provider import call, say

STUCK = ("incomplete", "no_progress")


def test_a_repeated_write_is_skipped_and_the_model_learns_what_happened(site, provider, ledger):
    provider.script(call("store"), call("link"), call("store"), call("store"), say(ANSWER))

    run = site.serve(**clerk.spec(ledger)).chat("File it")

    assert (ending(run), ledger.effects) == (("completed", "answered"), ["store", "link"])
    assert statuses(run) == ["succeeded", "succeeded", "skipped", "skipped"]
    told = provider.requests[-1]["messages"][-1]["content"]
    assert "did not run now" in told
    assert told.endswith("since then: link {}. The old result, from the earlier call: store-done")
    [note] = run["notes"]
    assert all(word in note for word in ("store", "`effect", "`repeatable"))


@pytest.mark.parametrize("effect", ["write", "idempotent", "read"])
def test_three_rounds_of_repeats_leave_one_round_without_tools(site, provider, ledger, effect):
    provider.script(*[call("store") for _ in range(4)], say(ANSWER))

    run = site.serve(**clerk.spec(ledger, store={"effect": effect})).chat("File it")

    assert (ending(run), run["text"]) == (STUCK, ANSWER)
    assert len(ledger.effects) == (1 if effect == "write" else 4)
    assert [request["tool_choice"] for request in provider.requests] == ["auto"] * 4 + ["none"]
    assert "only repeated" in run["notes"][-1]
