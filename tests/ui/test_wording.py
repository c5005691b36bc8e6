"""Messages name what is on the screen, not the API."""

from playwright.sync_api import expect

from tests.support import clerk
from tests.support.client import refused
from tests.support.provider import call, error


def send(page, text):
    page.get_by_role("textbox", name="Message").fill(text)
    page.get_by_role("button", name="Send").click()


def test_a_waiting_chat_points_to_its_buttons_and_an_app_to_the_route(site, provider, ui):
    ledger = site.enter_context(clerk.Ledger())
    ledger.fail("link", 500)
    server = site.serve(**clerk.spec(ledger))
    provider.script(call("link"))
    page = ui.open(server, "playground/agent")
    ui.allow(409)
    send(page, "Link it")
    expect(page.get_by_role("button", name="Run it again")).to_be_visible()

    send(page, "/approve")
    expect(page.locator(".chat-command")).to_contain_text("with the buttons on its card")
    send(page, "Hello?")
    expect(page.get_by_text("First its call must be decided, on its card above.")).to_be_visible()

    expect(page.get_by_role("main")).not_to_contain_text("/v1/")
    [session] = {run["session"] for run in server.get("/v1/runs").json()["data"]}
    assert "/decisions" in refused(server.send_chat("Hello?", session=session), 409)["message"]


def test_an_empty_file_is_named(site, ui):
    page = ui.open(site.serve(), "playground/agent")
    ui.allow(400)

    page.locator("input[type=file]").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": b""})
    send(page, "Look")

    expect(page.get_by_role("alert")).to_contain_text("The file a.csv is empty. Remove it")


def test_a_timeline_says_why_nothing_was_retried(site, provider, ui):
    server = site.serve(limits={"maxRetries": 0})
    provider.script(error(503))

    page = ui.open(server, f"runs/{server.chat('Hi', status=502)['id']}")

    expect(page.get_by_role("list", name="Timeline")).to_contain_text("No retries or time left")


def test_code_in_a_message_has_no_backticks(site, ui):
    server = site.serve()
    ui.allow(401, 403)
    ui.page.goto(f"{server.url}/admin")

    ui.page.get_by_label("Key").fill(server.as_key("shop").key)
    ui.page.keyboard.press("Enter")

    expect(ui.page.get_by_role("alert")).to_contain_text("role is app.")
