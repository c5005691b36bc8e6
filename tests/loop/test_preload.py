"""`preload` on the registry, searching by words alone."""

import json
import signal
from contextlib import suppress

import httpx
import pytest

from tests.presets.files import report
from tests.support.client import ok
from tests.support.forked import ForkedServer
from tests.support.provider import call, error, say

TOOLS = {
    "send_mail": "Send a letter by mail.",
    "book_room": "Book a meeting room.",
    "pay_invoice": "Pay an invoice.",
    "order_lunch": "Order lunch.",
}


def spec(ledger, tools=TOOLS, **registry):
    entries = [
        {"type": "http", "name": name, "description": text, "url": f"{ledger.url}/{name}"}
        for name, text in tools.items()
    ]
    return {"tools": [{"use": "tool_registry", "preload": 1} | registry, *entries]}


def offered(request):
    return [tool["function"]["name"] for tool in request["tools"]]


def active(run):
    return run["state"]["active_tools"]


def test_the_best_tool_can_be_called_in_the_first_round(site, provider, ledger):
    provider.script(call("pay_invoice"), say("Paid."))

    run = site.serve(**spec(ledger)).chat("Please pay this invoice")

    assert offered(provider.requests[0]) == ["tool_registry", "pay_invoice"]
    assert (ledger.effects, active(run)) == (["pay_invoice"], ["pay_invoice"])


@pytest.mark.parametrize(
    ("steps", "kept"),
    [
        ([], []),
        ([call("tool_registry", {"action": "details", "names": ["pay_invoice"]})], []),
        ([call("pay_invoice")], ["pay_invoice"]),
        ([call("tool_registry", {"action": "activate", "names": ["pay_invoice"]})], ["pay_invoice"]),
        ([call("tool_registry", {"action": "activate", "names": ["send_mail"]})], ["send_mail"]),
    ],
)
def test_the_next_message_replaces_what_the_model_has_not_used(site, provider, ledger, steps, kept):
    server = site.serve(**spec(ledger))
    provider.script(*steps, say("One."), say("Two."), say("Three."))
    server.chat("Pay the invoice", session="s")
    server.chat("The invoice, I said", session="s")
    server.stop()

    assert active(site.start().chat("Book a room", session="s")) == [*kept, "book_room"]


def test_it_takes_more_than_a_search_shows_and_spends_no_place_on_what_is_loaded(site, provider, ledger):
    preset = spec(ledger, {f"pay_{number}": "Pay." for number in range(12)}, preload=10)
    preset["tools"][1]["alwaysLoaded"] = True
    provider.script(say("Paid."))

    run = site.serve(**preset).chat("pay_0")

    assert (len(active(run)), len(offered(provider.requests[0]))) == (10, 12)


def test_stable_mode_tells_the_schema_once_and_keeps_the_requests_tools(site, provider, ledger):
    server = site.serve(**spec(ledger, mode="stable"))
    provider.script(say("Sure?"), call("call_tool", {"name": "pay_invoice"}), say("Paid."))

    server.chat("Pay the invoice", session="s")
    server.chat("Yes, the invoice", session="s")

    assert [json.dumps(request).count("Pay an invoice.") for request in provider.requests] == [1, 1, 1]
    assert (offered(provider.requests[0]), ledger.effects) == (
        ["tool_registry", "call_tool"],
        ["pay_invoice"],
    )


def test_a_goal_and_its_retry_search_with_the_objective(site, provider, ledger):
    server = site.serve(**spec(ledger), handlers=[{"type": "goal", "maxContinuations": 0}])
    provider.script(error(400), say("Ordered."))

    failed = server.chat("/goal start Order lunch", session="s", status=502)
    run = ok(server.post(f"/v1/runs/{failed['id']}/retry"))

    assert active(failed) == active(run) == ["order_lunch"]


@pytest.mark.parametrize("commit", [1, 2])
def test_it_happens_once_whatever_crashes_and_the_timeline_shows_it(site, provider, ledger, commit):
    site.preset(**spec(ledger))
    provider.script(say("Booked."))
    victim = ForkedServer(site, ("after", commit))
    with suppress(httpx.TransportError):
        victim.chat("Book a room")
    assert victim.exit_code() == -signal.SIGKILL

    server = site.start()
    [run] = ok(server.get("/v1/runs"))["data"]
    server.stopped(run["id"])

    steps = ok(server.get(f"/admin/api/runs/{run['id']}"))["steps"]
    assert [step.get("text") for step in steps].count("Preloaded book_room.") == 1
    assert offered(provider.requests[0]) == ["tool_registry", "book_room"]
    assert ok(server.get(f"/admin/api/runs/{run['id']}/requests/1"))["body"] == provider.requests[0]


def test_explain_shows_what_a_message_preloads(site, ledger):
    site.preset(**spec(ledger))

    explained = json.loads(
        site.cli("explain", "agent", "--message", "Book a room", "--format", "json").stdout
    )

    assert offered(explained["request"]) == ["tool_registry", "book_room"]
    assert explained["notes"] == ["Preloaded for this message: book_room."]


@pytest.mark.parametrize(
    ("provider_name", "preload", "codes"),
    [("local", 0, ["no-preload"]), ("local", 3, []), ("vllm", 0, []), ("vllm", 11, ["invalid-value"])],
)
def test_the_checker_asks_for_it_on_the_embedded_provider(provider_name, preload, codes):
    preset = f"model: {{provider: {provider_name}, model: a/b}}\n"
    preset += f"tools: [{{use: tool_registry, preload: {preload}}}, clock]"

    assert [problem.code for problem in report(preset).problems] == codes


def test_what_was_preloaded_is_read_back_from_either_database(each_database, site, provider, ledger):
    server = site.serve(**spec(ledger))
    provider.script(say("Sure?"), say("Booked."))
    server.chat("Pay the invoice", session="s")
    server.stop()

    assert active(site.start().chat("Book a room", session="s")) == ["book_room"]
