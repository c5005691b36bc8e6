import pytest
from playwright.sync_api import expect

from tests.support.editor import button, confirm, looks_right, view
from tests.support.repository import commit_all, git

CLERK = "title: Clerk\n\ndescription: Files.\n"


@pytest.fixture
def server(site):
    site.write("clerk.yaml", CLERK)
    site.write("clerk.test.yaml", "- {name: a, messages: [hi]}\n")
    commit_all(site.folder)
    return site.start()


def test_a_pull_asks_what_to_keep_until_the_result_checks(ui, site, server):
    ui.allow(409)
    remote, other = site.root / "remote.git", site.root / "other"
    git(site.root, "clone", "--bare", site.folder, remote)
    git(site.root, "clone", remote, other)
    git(site.folder, "remote", "add", "origin", remote)
    (other / "clerk.yaml").write_text(CLERK.replace("Clerk", "Theirs"))
    (other / "new.yaml").write_text("titel: Broken\n")
    commit_all(other)
    git(other, "push")
    site.write("clerk.yaml", CLERK.replace("Clerk", "Ours"))
    commit_all(site.folder)

    page = ui.open(server)
    button(page, "Push").click()
    expect(page.get_by_text("Pull, then push again")).to_be_visible()
    button(page, "Pull").click()
    expect(button(page, "Merge")).to_be_disabled()
    page.get_by_role("radiogroup", name="clerk.yaml").get_by_label("The remote").check()
    button(page, "Merge").click()
    expect(page.get_by_role("dialog")).to_contain_text("Did you mean title?")
    page.get_by_role("radiogroup", name="new.yaml").get_by_label("(no file)").check()
    looks_right(ui)
    confirm(page, "Merge")
    expect(page.get_by_role("link", name="Theirs")).to_be_visible()
    button(page, "Push").click()
    expect(page.get_by_text("in step with origin")).to_be_visible()
    assert git(remote, "ls-tree", "--name-only", "main").split() == [
        "_models.yaml",
        "clerk.test.yaml",
        "clerk.yaml",
    ]


def test_changes_made_by_hand_are_shown_apart_and_can_be_committed_alone(ui, site, server):
    site.write("clerk.yaml", CLERK + "systemPrompt: Typed on the server.\n")
    page = ui.open(server, "presets/clerk")
    dialog = page.get_by_role("dialog")
    page.get_by_label("Title").fill("Desk")
    for opener in ("Save…", "Delete"):
        button(page, opener).click()
        expect(dialog.locator("section", has_text="Changed by hand")).to_contain_text("+systemPrompt: Typed")
        page.keyboard.press("Escape")

    view(page, "History")
    button(page, "Review and commit").click()
    dialog.get_by_label("Message").fill("A quick fix")
    looks_right(ui)
    confirm(page, "Commit")
    expect(page.locator(".items li").first).to_contain_text("A quick fixEdited by hand")
    expect(button(page, "Review and commit")).to_have_count(0)
    assert git(site.folder, "show", "HEAD:clerk.yaml") == CLERK + "systemPrompt: Typed on the server."
    view(page, "Form")
    expect(page.get_by_label("Title")).to_have_value("Desk")
