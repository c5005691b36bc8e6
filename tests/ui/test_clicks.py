"""A click acts on what the person saw, and they learn what came of it."""

import threading

import pytest
import yaml
from playwright.sync_api import expect

from tests.support import clerk
from tests.support.client import ok
from tests.support.provider import call, error, say
from tests.ui.conftest import Browsing
from tests.ui.test_playground import GOAL, button, ended, rewrite, send

APPROVAL = {"approval": True}
ACCOUNT = {
    "parameters": {"type": "object", "properties": {"account": {"type": "string"}}},
    "fixed": {"account": "{{ account }}"},
}


@pytest.fixture
def colleague(browser, site):
    """Another person, in a browser of their own."""
    with browser.new_context() as context:
        browsing = Browsing(context)
        yield browsing
        assert browsing.errors == []


def card(page, text=""):
    return page.get_by_role("group", name="needs approval").filter(has_text=text)


def middle(locator):
    locator.hover()
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def double_click(locator, gap):
    page, spot = locator.page, middle(locator)
    page.mouse.click(*spot)
    page.wait_for_timeout(gap)
    page.mouse.click(*spot)


@pytest.mark.parametrize("gap", [50, 250])
def test_a_double_click_counts_once(site, ui, gap):
    server = site.serve(handlers=["agent_mode"])
    page = ui.open(server, "playground/agent")
    switch = page.get_by_role("switch", name="Agent Mode")
    expect(switch).to_be_enabled()

    double_click(switch, gap)

    expect(switch).to_be_checked()
    switch.click()
    expect(switch).not_to_be_checked()
    expect(page.locator(".chat-user")).to_have_text(["/agent on", "/agent off"])


@pytest.mark.parametrize("gap", [50, 250])
def test_a_double_click_pauses_a_goal_once(site, provider, ui, gap):
    page = ui.open(site.serve(handlers=GOAL), "playground/agent")
    provider.script(say("On it."))
    send(page, "/goal count")
    ended(page)

    double_click(button(page, "Pause goal"), gap)

    expect(button(page, "Resume goal")).to_be_visible()
    send(page, "/new")
    expect(page.locator(".chat-user")).to_have_text(["/goal count", "/goal pause", "/new"])


def test_more_waiting_runs_are_shown_and_a_remark_stays(site, provider, ledger, ui):
    server = site.serve(**clerk.spec(ledger, store=APPROVAL))
    provider.script(*[call("store")] * 52)
    for number in range(52):
        server.chat(f"Pay {number}")
    page = ui.open(server, "waiting", key=server.as_key("one", "approver").key)
    remark = page.get_by_label("Reason").first
    remark.fill("Too much")
    expect(page.get_by_text("2 more runs waiting")).to_be_visible()

    double_click(button(page, "Show more"), 150)

    expect(page.locator(".run-title")).to_have_text([f"Pay {number}" for number in range(52)])
    expect(remark).to_have_value("Too much")
    expect(button(page, "Show more")).to_have_count(0)
    assert ledger.effects == []


def test_no_card_moves_under_the_pointer(site, provider, ledger, ui, colleague):
    server = site.serve(**clerk.spec(ledger, store=APPROVAL))
    provider.script(call("store", {"to": "ann"}), call("store", {"to": "bob"}), call("store", {"to": "cy"}))
    server.chat("Pay Ann")
    server.chat("Pay Bob")
    page = ui.open(server, "waiting", key=server.as_key("one", "approver").key)
    other = colleague.open(server, "waiting", key=server.as_key("two", "approver").key)
    spot = middle(button(card(page, "ann"), "Approve"))
    place = card(page, "bob").bounding_box()

    button(card(other, "ann"), "Deny").click()
    expect(card(page, '"cy"')).to_be_attached()
    page.mouse.click(*spot)

    expect(page.get_by_role("group", name="store no longer waits")).to_contain_text("ann")
    assert card(page, "bob").bounding_box() == place
    page.mouse.move(0, 0)
    expect(page.locator(".run-title")).to_have_text(["Pay Bob", "Pay Ann"])
    assert ledger.effects == []


def test_a_call_that_takes_the_place_of_another_is_not_approved_unseen(site, provider, ledger, ui):
    server = site.serve(**clerk.spec(ledger, store=APPROVAL))
    provider.script(call("store", {"to": "ann"}), call("store", {"to": "bob"}), say("Paid."))
    run = server.chat("Pay")
    page = ui.open(server, f"runs/{run['id']}")
    spot = middle(button(page, "Approve"))

    ok(server.decide(run, "deny"))
    expect(card(page, "bob")).to_be_visible()
    page.mouse.click(*spot)

    expect(page.get_by_role("alert")).to_contain_text("Nothing was done")
    assert ledger.effects == []
    button(page, "Approve").click()
    expect(page.get_by_text('store {"to":"bob"} succeeded.')).to_be_visible()


@pytest.mark.parametrize("place", ["runs", "playground/agent"])
def test_a_denial_that_came_second_is_reported(site, provider, ledger, ui, place):
    server = site.serve(**clerk.spec(ledger, store=APPROVAL))
    provider.script(call("store"), say("Paid."))
    page = ui.open(server, "playground/agent")
    ui.allow(409)
    send(page, "Pay")
    expect(card(page)).to_be_visible()
    ui.open(server, place)
    [run] = ok(server.get("/v1/runs"))["data"]

    def come_first(route):
        ok(server.as_key("two", "approver").decide(run, "approve"))
        route.continue_()

    page.route("**/decisions", come_first)
    button(page, "Deny").click()

    expect(card(page)).to_have_count(0)
    expect(page.get_by_role("alert")).to_have_text(
        "Your “Deny” for store was not applied. two has already approved it."
    )
    button(page, "Dismiss").click()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_an_approver_reads_all_that_matters_and_learns_how_the_call_ended(site, provider, ledger, ui):
    server = site.serve(variables={"account": "DE1"}, **clerk.spec(ledger, store=APPROVAL | ACCOUNT))
    ledger.fail("store", 500, 400)
    provider.script(say("Which invoice?"), call("store"), say("It failed."))
    message = "Invoice 7.\n" + "It has many words. " * 30 + "The end."
    server.chat("I owe something", session="s")
    files = [{"media_type": "image/png", "data": "cGl4ZWxz", "name": "Beleg ä.png"}]
    run = server.chat(message, session="s", attachments=files)
    page = ui.open(server, "waiting", key=server.as_key("one", "approver").key)

    expect(page.locator(".run-title")).to_have_text(message)
    expect(card(page)).to_contain_text("The preset asks for approval")
    expect(card(page)).to_contain_text('Fixed arguments, which are sent too{ "account": "DE1" }')
    with page.expect_download() as download:
        page.get_by_role("link", name="Beleg ä.png").click()
    assert download.value.path().read_bytes() == b"pixels"
    page.get_by_text("Conversation so far").click()
    expect(page.locator(".waiting-context > p")).to_contain_text(["I owe", "Which invoice?", "The end."])
    ui.assert_accessible()
    ui.assert_fits()
    button(page, "Approve").click()
    expect(page.get_by_role("alert")).to_contain_text("store did not finish.")
    page.get_by_label("What the system shows").fill("Not booked")
    button(page, "Run it again").click()

    expect(page.get_by_role("alert")).to_contain_text("store failed.")
    decisions = server.stopped(run["id"])["tool_calls"][0]["decisions"]
    assert [each.get("reason") for each in decisions] == [None, "Not booked"]


def test_try_it_retries_and_approves_with_the_present_draft_and_variables(site, provider, ledger, ui):
    spec = {"variables": {"account": "DE1"}, **clerk.spec(ledger, store=APPROVAL | ACCOUNT)}
    page = ui.open(site.serve(**spec), "presets/agent?view=yaml")
    chat = page.get_by_role("region", name="Playground")
    ui.allow(409)
    provider.script(error(400), call("store"))

    def set_account(value):
        button(chat, "Variables").click()
        page.get_by_role("dialog").get_by_label("account").fill(value)
        button(page, "Apply").click()

    send(page, "Pay")
    expect(button(chat, "Retry")).to_be_visible()
    rewrite(page, yaml.safe_dump(spec | {"systemPrompt": "For {{ account }}."}))
    set_account("DE2")
    button(chat, "Retry").click()
    expect(card(page)).to_contain_text("DE2")
    assert provider.requests[-1]["messages"][0]["content"] == "For DE2."

    set_account("DE3")
    button(chat, "Approve").click()
    expect(page.get_by_text("has changed since this call was made")).to_be_visible()
    rewrite(page, "systemPrompt: No tools.")
    button(chat, "Approve").click()
    expect(page.get_by_text("The preset no longer has store")).to_be_visible()
    assert ledger.effects == []


def test_try_it_approves_a_call_whose_tool_is_unchanged_in_the_draft(site, provider, ledger, ui):
    spec = clerk.spec(ledger, store=APPROVAL)
    page = ui.open(site.serve(**spec), "presets/agent?view=yaml")
    provider.script(call("store"), say("Paid."))
    send(page, "Pay")
    expect(card(page)).to_be_visible()

    rewrite(page, yaml.safe_dump(spec | {"systemPrompt": "Be brief."}))
    button(page, "Approve").click()

    expect(page.get_by_role("log")).to_contain_text("Paid.")
    assert ledger.effects == ["store"]


def test_the_goals_clock_stops_with_its_run(site, provider, ui):
    page = ui.open(site.serve(handlers=GOAL), "playground/agent")
    provider.script(say("One two three").hold(threading.Event(), after_events=3))
    send(page, "/goal count")
    timer = page.get_by_role("timer")
    expect(timer).not_to_have_text(timer.inner_text())

    button(page, "Stop").click()

    expect(page.get_by_text("Cancelled", exact=True)).to_be_visible()
    stopped = timer.inner_text()
    page.wait_for_timeout(1300)
    assert timer.inner_text() == stopped
