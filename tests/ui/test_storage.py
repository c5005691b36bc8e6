"""What the browser keeps: whose it is, and what happens when there is no room."""

import pytest
from playwright.sync_api import expect

from tests.support.provider import say
from tests.ui.test_playground import button, send

CASE = "- name: mine\n  messages: [/new]\n"
SWITCHED_OFF = """for (const name of ["localStorage", "sessionStorage"])
    Object.defineProperty(window, name, { get() { throw new DOMException("Denied", "SecurityError") } })"""
FULL = "Storage.prototype.setItem = () => { throw new DOMException('Full', 'QuotaExceededError') }"


def sign_in(page, key):
    page.get_by_label("Key", exact=True).fill(key)
    page.keyboard.press("Enter")


def cases(page):
    return page.get_by_label("agent.test.yaml")


def type_a_case(page):
    page.get_by_role("link", name="Tests", exact=True).click()
    page.get_by_text("Edit agent.test.yaml").click()
    cases(page).fill(CASE)


def second_tab(page):
    tab = page.context.new_page()
    tab.goto(page.url)
    return tab


def test_signing_out_clears_every_tab_and_keeps_drafts_for_their_owner(site, ui):
    server = site.serve()
    ann, bob = server.as_key("ann", "admin").key, server.as_key("bob", "admin").key
    page = ui.open(server, "presets/agent", key=ann)
    ui.allow(401)
    page.get_by_label("Title").fill("Private title")
    expect(page.get_by_role("heading", name="Private title", exact=True)).to_be_visible()
    type_a_case(page)
    tab = second_tab(page)
    expect(cases(tab)).to_have_value(CASE)
    for each in page, tab:
        each.get_by_role("textbox", name="Message").fill("Private message")
        each.wait_for_function("() => Object.values(sessionStorage).includes('Private message')")

    button(page, "Sign out").click()

    for each in page, tab:
        expect(each.get_by_role("heading", name="Sign in to presetd")).to_be_visible()
    sign_in(page, bob)
    for each in page, tab:
        expect(each.get_by_role("heading", name="agent", exact=True)).to_be_visible()
        expect(cases(each)).to_have_value("")
    button(tab, "Sign out").click()
    sign_in(tab, ann)
    for each in page, tab:
        expect(each.get_by_role("heading", name="Private title", exact=True)).to_be_visible()
        expect(cases(each)).to_have_value(CASE)
        expect(each.get_by_role("textbox", name="Message")).to_have_value("")


def test_who_signs_in_after_an_ended_sign_in_gets_nobody_elses_text(site, ui):
    server = site.serve()
    page = ui.open(server, "presets/agent")
    ui.allow(401)
    type_a_case(page)
    tab = second_tab(page)
    expect(cases(tab)).to_have_value(CASE)

    page.context.clear_cookies()
    sign_in(tab, server.as_key("bob", "admin").key)

    for each in page, tab:
        expect(each.get_by_role("banner")).to_contain_text("bob")
        expect(cases(each)).to_have_value("")


def test_discarded_cases_come_back_after_a_reload(site, ui):
    page = ui.open(site.serve(), "presets/agent")
    type_a_case(page)

    button(page, "Discard the changes").click()
    expect(cases(page)).to_have_value("")
    page.reload()
    page.get_by_text("Edit agent.test.yaml").click()
    button(page, "Bring back the discarded text").click()

    expect(cases(page)).to_have_value(CASE)


@pytest.mark.parametrize("storage", [SWITCHED_OFF, FULL], ids=["off", "full"])
def test_every_place_works_without_storage(site, provider, ui, storage):
    provider.script(say("Hello."))
    ui.page.add_init_script(storage)
    page = ui.open(site.serve(), "playground/agent")
    send(page, "Hi")
    expect(page.get_by_role("log")).to_contain_text("Hello.")
    page.get_by_role("link", name="Presets").click()
    page.get_by_role("link", name="agent").click()

    page.get_by_label("Title").fill("New")
    type_a_case(page)

    expect(page.get_by_text("no room to keep your")).to_have_count(2)
    expect(button(page, "Run 1 case")).to_be_enabled()
    expect(page.get_by_role("log")).to_contain_text("Hello.")
