import pytest

from tests.support.client import ok, refused
from tests.support.repository import commit_all, save


@pytest.fixture
def editor(site):
    shared = {"payroll": {"use": "files", "root": "../pay"}, "time": {"use": "clock", "editors": True}}
    site.write("_tools.yaml", shared)
    site.write("agent.yaml", "title: Mine\n")
    site.write("hr.yaml", "tools: [payroll]\n")
    commit_all(site.folder)
    return site.enter_context(site.start().as_key("eve", "editor"))


@pytest.mark.parametrize(
    "draft",
    [
        "tools: [payroll]",
        "tools: [{use: payroll, aiContextToolPrompt: Go.}]",
        "tools: [{use: payroll, editors: true}]",
        "x-a: &a {use: payroll}\ntools: [{<<: *a}]",
        "x-a: &a {tools: [payroll]}\n<<: *a",
        "tools: [{use: tool_registry, preload: 3, mode: stable}]",
    ],
)
def test_an_editor_cannot_add_an_entry_that_is_not_open(editor, draft):
    refused(save(editor, draft), 403, "editor_limit")
    for path, body in (
        ("playground/agent/chat", {"draft": draft, "message": "Hi"}),
        ("presets/agent/preview", {"source": draft}),
    ):
        refused(editor.post(f"/admin/api/{path}", json=body), 403, "editor_limit")


def test_an_editor_adds_what_is_open_and_keeps_what_an_admin_listed(editor):
    ok(save(editor, "tools: [time, {use: tool_registry, preload: 3}]\n"))
    ok(save(editor, "title: HR\ntools: [payroll]\n", "hr"))
    refused(save(editor, "tools: [payroll]\n", "copy"), 403, "editor_limit")
    offered = ok(editor.get("/admin/api/schema"))["tools"]
    assert [tool["name"] for tool in offered if tool["shared"]] == ["time"]


def test_an_editor_cannot_restore_an_entry_that_is_not_open(editor):
    path = "/admin/api/presets/hr"
    ok(save(editor, "title: HR\n", "hr"))
    first = ok(editor.get(f"{path}/history"))["data"][-1]["commit"]
    body = {"commit": first, "base": ok(editor.get(path))["base"]}
    refused(editor.post(f"{path}/restore", json=body), 403, "editor_limit")
