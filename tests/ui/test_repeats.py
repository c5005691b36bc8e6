"""Skipped repeats and preloaded tools, in the Playground, the timeline and the form."""

import yaml
from playwright.sync_api import expect

from tests.support import clerk
from tests.support.editor import button, looks_right, save
from tests.support.provider import call, say


def test_a_stuck_run_shows_what_was_preloaded_and_skipped(site, provider, ui):
    tools = clerk.spec(site.enter_context(clerk.Ledger()))["tools"]
    server = site.serve(tools=[{"use": "tool_registry", "preload": 1}, *tools])
    provider.script(*[call("store") for _ in range(4)], say(clerk.ANSWER))
    page = ui.open(server, "playground/agent")

    page.get_by_role("textbox", name="Message").fill("Please store it")
    page.get_by_role("button", name="Send", exact=True).click()

    expect(page.get_by_text(clerk.ANSWER)).to_be_visible()
    expect(page.get_by_text("Skipped", exact=True)).to_have_count(3)
    expect(page.locator(".chat-note code").first).to_have_text("effect: read")
    looks_right(ui)
    page.get_by_role("link", name="Timeline").click()
    expect(page.get_by_text("Preloaded store.")).to_be_visible()
    expect(page.get_by_text("no progress")).to_be_visible()


def test_the_form_sets_preload_and_repeatable(site, ui):
    site.write("agent.yaml", "tools:\n  - tool_registry\n  - clock\n")
    page = ui.open(site.start(), "presets/agent")

    button(page, "tool_registry").click()
    page.get_by_label("Preload", exact=True).fill("3")
    button(page, "tool_registry").click()
    button(page, "clock").click()
    button(page, "More settings").click()
    page.get_by_label("Repeatable", exact=True).last.select_option(label="Yes", timeout=3000)
    save(page)

    assert yaml.safe_load((site.folder / "agent.yaml").read_text())["tools"] == [
        {"use": "tool_registry", "preload": 3},
        {"use": "clock", "repeatable": True},
    ]
