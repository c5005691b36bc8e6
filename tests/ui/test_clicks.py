"""A click acts on what the person saw, and they learn what came of it."""

import pytest
from playwright.sync_api import expect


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
