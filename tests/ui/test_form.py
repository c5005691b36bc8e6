"""The form, on each kind of setting."""

import re

import yaml
from playwright.sync_api import expect

from presetd.providers.table import PROVIDERS
from tests.support.editor import add, add_named, button, looks_right, save


def opened(ui, site, source, name="clerk"):
    site.write(f"{name}.yaml", source)
    return ui.open(site.start(), f"presets/{name}")


def saved(page, site, name="clerk"):
    save(page)
    return (site.folder / f"{name}.yaml").read_text()


def field(scope, label):
    return scope.get_by_label(label, exact=True).and_(scope.locator("input, select, textarea"))


def append(page, noun, text):
    button(page, f"Add {noun}").click()
    field(page, f"{noun} 1").fill(text)


def test_an_inline_model_is_set_up_and_given_up(ui, site):
    site.models(strong={})
    page = opened(ui, site, "title: Clerk\n")
    expect(field(page, "Model").locator("option")).to_have_text(["Not set (default)", "default", "strong"])
    button(page, "Set up the model here").click()
    expect(field(page, "Provider").locator("option:not(:first-child)")).to_have_text(sorted(PROVIDERS))
    for label, choice in (("Provider", "azure"), ("API", "responses"), ("Fallback", "strong")):
        field(page, label).select_option(label=choice)
    for label, text in (("Model", "3.10"), ("Base URL", site.provider.url), ("Context window", "32000")):
        field(page, label).fill(text)
    add(page, "handler", "Compaction")
    field(page, "Threshold").fill("0,5")
    looks_right(ui)
    assert yaml.safe_load(saved(page, site)) == {
        "title": "Clerk",
        "model": {
            "provider": "azure",
            "api": "responses",
            "fallback": "strong",
            "model": "3.10",
            "baseUrl": site.provider.url,
            "contextWindow": 32000,
        },
        "handlers": [{"type": "compaction", "threshold": 0.5}],
    }
    button(page, "Choose the model by name").click()
    assert "model" not in yaml.safe_load(saved(page, site))


def test_the_form_builds_an_mcp_entry_with_its_policies(ui, site):
    page = opened(ui, site, "tools:\n  - tool_registry\n")
    button(page, "tool_registry").click()
    field(page, "Mode").select_option(label="stable")
    add(page, "tool", "mcp")
    expect(page.locator(".item-body label").first).to_have_text("Command")
    field(page, "Command").fill("missing-server")
    append(page, "argument", "--stdio")
    add_named(page, "environment variable", "LEVEL")
    field(page, "LEVEL").fill("3")
    expect(page.get_by_text("can be counted once the new tools are saved")).to_be_visible()
    button(page, "More settings").click()
    append(page, "example", "Find a file")
    append(page, "included tool", "read_*")
    button(page, "Remove included tool 1").click()
    for name, text in (("owner", "{{ user }}"), ("limit", "3"), ("code", '"7"'), ("tags", '["a"]')):
        add_named(page, "fixed argument", name)
        field(page, name).fill(text)
    add_named(page, "override", "delete_*")
    override = page.get_by_role("listitem", name="delete_*")
    override.get_by_label("Approval").select_option(label="approver")
    expect(override.get_by_role("button").first).to_contain_text("Approval")
    expect(field(page, "code")).to_have_value('"7"')
    looks_right(ui)
    assert yaml.safe_load(saved(page, site))["tools"] == [
        {"use": "tool_registry", "mode": "stable"},
        {
            "type": "mcp",
            "command": "missing-server",
            "args": ["--stdio"],
            "env": {"LEVEL": "3"},
            "examples": ["Find a file"],
            "fixed": {"owner": "{{ user }}", "limit": 3, "code": "7", "tags": ["a"]},
            "overrides": {"delete_*": {"approval": "approver"}},
        },
    ]


def test_the_form_builds_a_shared_openapi_entry(ui, site):
    site.write("api.json", '{"openapi": "3.1.0", "paths": {"/pets": {"get": {"operationId": "pets"}}}}')
    page = opened(ui, site, "", "_tools")
    add_named(page, "shared tool", "shop")
    button(page.get_by_role("dialog"), "openapi").click()
    field(page, "Document").fill("api.json")
    field(page, "Base URL").fill(site.provider.url)
    page.get_by_label("Name of shop").fill("pets")
    button(page, "More settings").click()
    field(page, "Prefix").fill("shop_")
    looks_right(ui)
    assert yaml.safe_load(saved(page, site, "_tools")) == {
        "pets": {"type": "openapi", "spec": "api.json", "baseUrl": site.provider.url, "prefix": "shop_"}
    }


def test_the_form_opens_a_shared_entry_to_editors(ui, site):
    page = opened(ui, site, "time: {use: clock}\n", "_tools")
    button(page, "time").click()
    field(page, "Open to editors").select_option(label="Yes")
    assert yaml.safe_load(saved(page, site, "_tools")) == {"time": {"use": "clock", "editors": True}}


def test_an_editor_sets_preload(ui, site):
    site.write("clerk.yaml", "tools: [tool_registry]\n")
    server = site.start()
    page = ui.open(server, "presets/clerk", server.on_loop(server.services.keys.create("eve", "editor"))[1])
    button(page, "tool_registry").click()
    field(page, "Preload").fill("3")
    assert yaml.safe_load(saved(page, site)) == {"tools": [{"use": "tool_registry", "preload": 3}]}


def test_a_renamed_key_keeps_its_place_and_its_comment(ui, site):
    source = f"""\
variables:
  firm: Ours # who pays
  desk: one
outputSchema: {{type: object, properties: {{sum: {{type: number}}}}, required: [sum]}}
tools:
  - {{type: http, name: store, url: "{site.provider.url}", headers: {{X-Old: "${{K:-k}}", B: b}}}}
"""
    page = opened(ui, site, source)
    page.get_by_label("Name of firm").fill("desk")
    expect(page.get_by_text("That name is taken.")).to_be_visible()

    # The value is typed while the server has yet to answer the renaming.
    held = []
    page.route("**/edit", lambda route: held.append(route), times=1)
    page.get_by_label("Name of firm").fill("company")
    with page.expect_request("**/edit"):
        page.keyboard.press("Tab")
    page.keyboard.type("Theirs")
    held[0].continue_()
    expect(field(page, "company")).to_be_focused()

    page.get_by_label("Name of sum").fill("total")
    button(page, "store").click()
    page.get_by_label("Name of X-Old").fill("X-New")
    page.keyboard.press("Enter")
    looks_right(ui)
    changes = {"firm": "company", "Ours": "Theirs", "sum": "total", "X-Old": "X-New"}
    assert saved(page, site) == re.sub("|".join(changes), lambda old: changes[old[0]], source)


def test_an_editor_gets_no_fields_for_an_inline_model(ui, site):
    site.preset("clerk", model={"model": "m", "baseUrl": site.provider.url})
    server = site.start()
    page = ui.open(server, "presets/clerk", server.on_loop(server.services.keys.create("eve", "editor"))[1])
    expect(page.get_by_role("group", name="Model", exact=True)).to_contain_text("only an admin can change it")
    expect(page.get_by_label("Base URL")).to_have_count(0)


def test_a_mask_is_set_up(ui, site):
    page = opened(ui, site, "title: Clerk\n")
    add(page, "handler", "Mask")
    append(page, "word", "Project Falcon")
    append(page, "region", "DE")
    looks_right(ui)
    handlers = [{"type": "mask", "words": ["Project Falcon"], "regions": ["DE"]}]
    assert yaml.safe_load(saved(page, site))["handlers"] == handlers
