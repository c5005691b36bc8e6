"""`preload` on the registry, searching by words alone."""


import pytest

from tests.support.provider import call, say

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
