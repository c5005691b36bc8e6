import yaml
from playwright.sync_api import expect

from tests.support.editor import add, button, looks_right, save, view
from tests.support.house import handler, traced
from tests.support.provider import call, say

HOUSE = """
holds_text = True
async def before_request(self, ctx, request):
    trace("ran")
    return Amend(instructions="Never promise a date.")
async def after_reply(self, ctx, reply): return None if reply.calls else Replace("<b>Soon.</b>")
async def before_tool(self, ctx, call): return Deny("Over the limit.")
@tool
def refund(self, total: int): ...
"""


def test_the_timeline_shows_what_each_hook_decided(site, provider, ui):
    server = site.serve(handlers=[handler(site, HOUSE)])
    provider.script(call("refund", {"total": 900}), say("Tomorrow."))
    page = ui.open(server, f"runs/{server.chat('Refund it')['id']}")
    hooks = page.get_by_role("listitem").filter(has=page.get_by_role("heading", name="house.py:House"))
    expect(hooks).to_contain_text(["Amended", "Passed", "Denied", "Amended", "Replaced"])
    expect(hooks.nth(2)).to_contain_text("Over the limit.")
    expect(hooks.last).to_contain_text("Before: Tomorrow.After: <b>Soon.</b>")
    looks_right(ui)


def test_an_admin_adds_one_in_the_form_and_the_preview_runs_it_on_request(site, ui):
    first, second = handler(site, "pass", "First"), handler(site, HOUSE)
    server = site.serve(handlers=[first])
    page = ui.open(server, "presets/agent")
    add(page, "handler", "Python")
    page.get_by_label("Class").fill(second["class"])
    expect(page.get_by_role("listitem", name="house.py:House")).to_be_visible()
    save(page)
    assert yaml.safe_load((site.folder / "agent.yaml").read_text())["handlers"] == [first, second]

    view(page, "Preview")
    expect(page.get_by_text("This is without first.py:First, house.py:House")).to_be_visible()
    assert traced(site) == []
    button(page, "Run the Python handlers").click()
    expect(page.get_by_text("From the handler house.py:House")).to_be_visible()
    page.get_by_label("First message").fill("Another")
    expect(button(page, "Run the Python handlers")).to_be_visible()
    assert traced(site) == [["ran"]]


def test_an_editor_is_offered_no_way_to_change_one(site, ui):
    server = site.serve(handlers=[handler(site, "pass"), "goal"])
    key = server.on_loop(server.services.keys.create("eve", "editor", presets=["agent"]))[1]
    page = ui.open(server, "presets/agent", key)
    card = page.get_by_role("listitem", name="house.py:House")
    card.get_by_role("button").click()
    expect(card).to_contain_text("only an admin can change it")
    expect(card.get_by_role("button")).to_have_count(1)
    button(page, "Add handler").click()
    expect(page.get_by_role("dialog")).to_contain_text("Goal")
    expect(page.get_by_role("dialog")).not_to_contain_text("Python")
