import json

from playwright.sync_api import expect

from tests.support import clerk
from tests.support.client import ok
from tests.support.provider import call, error, say


def test_runs_are_filtered_and_paged(site, provider, ui):
    site.preset("other")
    server = site.serve()
    page = ui.open(server, "runs")
    expect(page.get_by_role("heading", name="No runs yet")).to_be_visible()
    provider.script(say("Hi."), error(400))
    server.chat("Oldest", user="ann")
    server.chat("Broken", "other", session="s", status=502)
    for _ in range(49):
        server.chat("/new")
    page.reload()
    rows = page.get_by_role("list", name="Runs").get_by_role("link")

    expect(rows).to_have_count(50)
    page.get_by_role("button", name="Older").click()
    expect(rows).to_contain_text(["Oldest"])
    for name, value, first in [
        ("Status", "failed", "Broken"),
        ("Preset", "other", "Broken"),
        ("User", "ann", "Oldest"),
    ]:
        if name == "User":
            page.get_by_role("searchbox", name=name).press_sequentially(value)
        else:
            page.get_by_role("combobox", name=name).select_option(value)
        expect(rows).to_have_count(1)
        expect(rows).to_contain_text([first])
        page.get_by_role("button", name="Clear filters").click()
        expect(rows).to_have_count(50)
    page.get_by_role("searchbox", name="Session").fill("none")
    expect(page.get_by_role("heading", name="No run matches")).to_be_visible()


def test_what_waits_comes_first_and_is_decided_there(site, provider, ui):
    ledger = site.enter_context(clerk.Ledger())
    ledger.fail("link", 500)
    server = site.serve(**clerk.spec(ledger, store={"approval": True}))
    provider.script(call("link"), call("store", {"total": 12.5}), say("Filed."))
    unknown, held = server.chat("Link it"), server.chat("Store it")
    ok(server.post(f"/v1/runs/{unknown['id']}/cancel"))
    page = ui.open(server, "runs")

    store = page.get_by_role("group", name="store needs approval")
    link = page.get_by_role("group", name="link has an unknown outcome")
    expect(store).to_contain_text('"total": 12.5')
    expect(link).to_contain_text(ledger.operation_ids[0])
    expect(link.get_by_role("button", name="Run it again")).to_have_count(0)
    assert link.bounding_box()["y"] < page.get_by_role("list", name="Runs").bounding_box()["y"]
    ui.assert_accessible()
    ui.assert_fits()
    store.get_by_role("button", name="Approve").click()
    link.get_by_role("textbox").fill("Booking 7")
    link.get_by_role("button", name="It succeeded").click()

    expect(page.get_by_role("heading", name="Waiting for a person")).to_have_count(0)
    assert server.stopped(held["id"])["text"] == "Filed."
    [decided] = ok(server.get(f"/v1/runs/{unknown['id']}"))["tool_calls"]
    assert (decided["status"], decided["result"], decided["decided_by"]) == (
        "succeeded",
        "Booking 7",
        "admin",
    )


def test_a_timeline_shows_what_the_caller_never_saw(site, provider, ui):
    site.models(default={"price": {"input": 1000, "output": 2000}})
    server = site.serve(handlers=["goal"])
    provider.script(
        error(503, "Too busy.", headers={"Retry-After": "0"}),
        *(call("update_goal", {"status": "complete"}) for _ in range(2)),  # the first is refused as early
        say("Done."),
    )
    server.chat("/goal tidy up")
    page = ui.open(server, "runs")

    page.get_by_role("link", name="/goal tidy up").click()

    steps = page.get_by_role("list", name="Timeline").get_by_role("listitem")
    expect(steps).to_contain_text(
        [
            "/goal tidy up",
            "tidy up",
            "10 in, 5 out · cost 0.02",
            "Too busy.",
            "update_goal",
            "Done.",
        ]
    )
    ui.assert_accessible()
    ui.assert_fits()
    steps.get_by_role("button", name="Request").first.click()
    assert json.loads(page.get_by_role("dialog").locator("pre").inner_text()) == provider.requests[1]


def test_a_run_is_cancelled_or_retried_from_its_page(site, provider, ui):
    ledger = site.enter_context(clerk.Ledger())
    server = site.serve(**clerk.spec(ledger, store={"approval": True}))
    provider.script(error(400), call("store"))
    page = ui.open(server, f"runs/{server.chat('File it', status=502)['id']}")

    page.get_by_role("button", name="Retry").click()
    page.get_by_role("list", name="Conversation").locator("> li > a").nth(1).click()
    expect(page.get_by_role("link", name="the failed run")).to_be_visible()
    expect(page.get_by_role("group", name="store needs approval")).to_be_visible()
    page.get_by_role("button", name="Cancel run").click()
    page.get_by_role("button", name="Cancel the run").click()

    expect(page.get_by_text("admin cancelled the run.")).to_be_visible()
    expect(page.get_by_text("Skipped")).to_be_visible()
    page.get_by_role("link", name="the failed run").click()
    expect(page.get_by_role("link", name="a later run")).to_be_visible()
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)
    ui.allow(404)
    ui.open(server, "runs/run_none")
    expect(page.get_by_role("alert")).to_contain_text("There is no such run.")


def test_estimated_tokens_are_marked(site, provider, ui):
    server = site.serve()
    provider.script(say("Hello.", usage=None))
    server.chat("Count me")
    page = ui.open(server, "runs")

    page.get_by_role("link", name="Count me").click()

    expect(page.get_by_role("list", name="Timeline")).to_contain_text("tokens about ")
