import pytest

from presetd.web.admin import history as routes
from tests.support.client import ok, refused
from tests.support.repository import API, commit_all, git, history, read, save


def act(server, action):
    return server.post(f"{API}/git/{action}")


def restore(server, commit, base):
    return server.post(f"{API}/presets/agent/restore", json={"commit": commit["commit"], "base": base})


def test_saves_work_without_a_repository_and_init_takes_only_the_yaml(site):
    server = site.serve()
    site.write(".env", "KEY=1")
    ok(save(server, "title: One\n"))
    assert history(server) == [] and ok(server.get(f"{API}/git"))["repository"] is False
    assert ok(act(server, "init"))["repository"]
    assert git(site.folder, "ls-files").split() == ["_models.yaml", "agent.yaml"]
    refused(act(server, "init"), 409)
    refused(act(server, "push"), 409, "no_remote")


def test_history_shows_and_restores_versions_and_deleted_presets(site, monkeypatch):
    git(site.root, "init", "--quiet")
    server = site.start()
    for title in ("One", "Two"):
        ok(save(server, f"title: {title}\n", message=f"{title}\n\nWhy."))
    ok(save(server, "", "other"))
    two, one = history(server)
    assert (two["author"], two["message"], one["change"]) == ("admin", "Two\n\nWhy.", "added")
    version = ok(server.get(f"{API}/presets/agent/history/{two['commit']}"))
    lines = [(line["kind"], line["text"]) for line in version["hunks"][0]["lines"]]
    assert lines == [("removed", "title: One"), ("added", "title: Two")]
    for foreign in (history(server, "other")[0]["commit"], "--all", "0" * 40):
        refused(server.get(f"{API}/presets/agent/history/{foreign}"), 404, "commit_not_found")

    refused(restore(server, one, "stale"), 409, "stale_base")
    assert ok(restore(server, one, read(server)["base"]))["source"] == "title: One\n"
    ok(server.delete(f"{API}/presets/agent"))
    [deleted] = ok(server.get(f"{API}/deleted"))["data"]
    assert ok(restore(server, deleted["commit"], None))["source"] == "title: One\n"
    assert ok(server.get(f"{API}/deleted"))["data"] == []
    assert [each["change"] for each in history(server)] == ["added", "deleted", "changed", "changed", "added"]

    monkeypatch.setattr(routes, "PAGE", 3)
    cursor = ok(server.get(f"{API}/presets/agent/history"))["next"]
    rest = ok(server.get(f"{API}/presets/agent/history", params={"cursor": cursor}))
    assert rest == {"data": [two, one], "next": None}


CASE = "- {name: a, messages: [hi]}\n"
BY_HAND = "title: One\ndescription: Typed on the server\n"


@pytest.fixture
def server(site):
    site.write("agent.yaml", "title: One\n")
    site.write("agent.test.yaml", CASE)
    commit_all(site.folder)
    return site.start()


def test_cases_go_with_their_preset_and_come_back_with_it(site, server):
    [first] = history(server)
    ok(server.as_key("eve", "editor").delete(f"{API}/presets/agent"))
    assert git(site.folder, "show", "--format=", "--name-only").split() == ["agent.test.yaml", "agent.yaml"]
    assert ok(server.get(f"{API}/presets"))["problems"] == []
    ok(restore(server, first, None))
    assert (site.folder / "agent.test.yaml").read_text() == CASE
    assert git(site.folder, "status", "--short") == ""

    ok(server.delete(f"{API}/presets/agent"))
    ok(save(server, "title: Another\n"))
    assert not (site.folder / "agent.test.yaml").exists()


@pytest.mark.parametrize("action", ["restore", "delete", "save"])
def test_text_changed_by_hand_gets_a_commit_of_its_own_first(site, server, action):
    [first] = history(server)
    site.write("agent.yaml", BY_HAND)
    if action == "restore":
        ok(restore(server, first, read(server)["base"]))
    elif action == "delete":
        site.write("agent.test.yaml", CASE + "# Mine\n")
        ok(server.delete(f"{API}/presets/agent"))
        assert git(site.folder, "show", "HEAD^:agent.test.yaml").endswith("# Mine")
    else:
        ok(save(server, BY_HAND.replace("One", "Two")))
    mine, kept, _ = history(server)
    assert (mine["author"], kept["author"]) == ("admin", "Edited by hand")
    assert ok(server.get(f"{API}/presets/agent/history/{kept['commit']}"))["source"] == BY_HAND
    assert git(site.folder, "status", "--short") == ""


def test_a_file_that_was_never_committed_can_be_restored_after_its_deletion(site, server):
    site.write("new.yaml", BY_HAND)
    ok(server.delete(f"{API}/presets/new"))
    [deleted] = ok(server.get(f"{API}/deleted"))["data"]
    restored = ok(server.post(f"{API}/presets/new/restore", json={"commit": deleted["commit"]["commit"]}))
    assert restored["source"] == BY_HAND


@pytest.mark.parametrize("text", ["title: One\n", BY_HAND])
def test_a_refused_deletion_leaves_both_files(site, server, text):
    site.write("agent.yaml", text)
    hook = site.folder / ".git/hooks/pre-commit"
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    refused(server.delete(f"{API}/presets/agent"), 409, "git_refused")
    assert (read(server)["source"], (site.folder / "agent.test.yaml").read_text()) == (text, CASE)


def test_a_deletion_does_not_destroy_a_file_that_git_ignores(site, server):
    site.write(".gitignore", "local.test.yaml\n")
    site.write("local.test.yaml", CASE)
    ok(save(server, "title: Local\n", "local"))
    assert "local.test.yaml" in refused(server.delete(f"{API}/presets/local"), 409, "git_refused")["message"]
    assert (site.folder / "local.test.yaml").read_text() == CASE and read(server, "local")


def test_changes_made_by_hand_are_committed_alone_and_only_as_they_were_seen(site, server):
    def bases(client):
        files = ok(client.get(f"{API}/presets/agent/uncommitted"))["data"]
        return {each["file"]: each["base"] for each in files}

    def commit(client, seen):
        return client.post(f"{API}/presets/agent/commit", json={"bases": seen, "message": "Why"})

    assert bases(server) == {}
    for name, text in {"agent.yaml": "title: Two", "agent.test.yaml": "", "other.yaml": ""}.items():
        site.write(name, text)
    editor, seen = server.as_key("eve", "editor"), bases(server)
    assert (list(seen), list(bases(editor))) == (["agent.test.yaml", "agent.yaml"], ["agent.yaml"])
    refused(commit(editor, seen), 409, "stale_base")
    site.write("agent.yaml", BY_HAND)
    refused(commit(server, seen), 409, "stale_base")
    ok(commit(server, bases(server)))
    assert git(site.folder, "log", "-1", "--format=%an: %B") == "Edited by hand: Why\n\nCommitted by admin."
    assert git(site.folder, "status", "--short") == "?? other.yaml"
