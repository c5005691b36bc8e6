"""The policy in the form, and a rule on the approver's card."""

import yaml
from playwright.sync_api import expect

from tests.support.editor import add, button, looks_right, save
from tests.support.provider import call


def test_an_admin_writes_a_rule_that_each_form_and_the_approver_see(ui, site, provider):
    server = site.serve(tools=["clock"])
    page = ui.open(server, "presets/_policy")
    add(page, "handler", "Rules")
    button(page, "Add rule").click()
    button(page, "Add tool").click()
    page.get_by_label("tool 1", exact=True).and_(page.locator("input, textarea")).fill("current_*")
    page.get_by_label("When", exact=True).fill("user == 'ann'")
    page.get_by_label("Then", exact=True).select_option("approver")
    looks_right(ui)
    save(page)
    rule = {"tools": ["current_*"], "when": "user == 'ann'", "then": "approver"}
    saved = yaml.safe_load((site.folder / "_policy.yaml").read_text())
    assert saved == {"handlers": [{"type": "rules", "rules": [rule]}]}

    page = ui.open(server, "presets/agent")
    expect(page.get_by_text("Rules (approver for current_* when user == 'ann')")).to_be_visible()

    provider.script(call("current_time"))
    run = server.send_chat("Go", user="ann").json()
    page = ui.open(server, f"runs/{run['id']}")
    expect(page.get_by_text("Asked by the policy's rule for current_* when user == 'ann'")).to_be_visible()
