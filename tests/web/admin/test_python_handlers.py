"""A `type: python` handler behind the admin UI's routes."""

import yaml

from tests.support.clerk import ending
from tests.support.client import ok, refused
from tests.support.house import handler, traced
from tests.support.provider import call, say
from tests.support.repository import API, check, commit_all, history, read, save

STOPS = "trace('imported')\nasync def on_message(self, ctx, message): return Stop('{}')"
CHANGES = """
holds_text = True
async def on_message(self, ctx, message): return Stop("No.") if "stop" in message.text else Replace("Hi")
async def after_reply(self, ctx, reply): return None if reply.calls else Replace("Better.")
async def before_tool(self, ctx, call): return Replace({"n": 2})
async def after_tool(self, ctx, call, result): return Replace("Hidden.")
@tool
def double(self, n: int): return f"private {n * 2}"
"""


def listing(*handlers):
    return yaml.safe_dump({"handlers": list(handlers)})


def test_only_an_admin_adds_changes_reorders_or_removes_one(site):
    first, second = handler(site, "pass", "First"), handler(site, "pass", "Second")
    site.write("agent.yaml", listing(second))
    commit_all(site.folder)
    server = site.start()
    ok(save(server, listing(first, second, "goal")))
    editor = site.enter_context(server.as_key("eve", "editor", presets=["agent", "copy"]))
    for draft in [
        "",
        "handlers: goal",
        listing(first, "goal"),
        listing(second, first, "goal"),
        listing("goal", first, second),
        listing(first, second, "goal", first),
        listing(first, second, "goal", {"type": "PYTHON", "class": "gone.py:A"}),
        listing(first, second, "goal", "python"),
        listing(first, second | {"settings": {"most": 1}}, "goal"),
        listing(first, second | {"timeoutSeconds": 0.001}, "goal"),
        listing(first, second | {"type": "pithon"}, "goal"),
        f"<<: {{handlers: [{first}]}}",
    ]:
        refused(save(editor, draft), 403, "editor_limit")
        chat = {"message": "hi", "draft": draft}
        refused(editor.post(f"{API}/playground/agent/chat", json=chat), 403, "editor_limit")
        refused(editor.post(f"{API}/presets/agent/preview", json={"source": draft}), 403, "editor_limit")
        assert [each["code"] for each in check(editor, draft)["problems"]] == ["editor-limit"], draft
    body = {"commit": history(editor)[-1]["commit"], "base": read(editor)["base"]}
    refused(editor.post(f"{API}/presets/agent/restore", json=body), 403, "editor_limit")
    refused(save(editor, listing(first), "copy"), 403, "editor_limit")
    refused(editor.delete(f"{API}/presets/agent"), 403, "editor_limit")
    ok(save(editor, listing("agent_mode", first, "compaction", second) + "title: Mine"))


def test_typing_saving_and_previewing_run_no_code_until_asked(site):
    server, source = site.serve(), listing(handler(site, STOPS.format("No")))
    preview = f"{API}/presets/agent/preview"
    assert check(server, source)["problems"] == []
    ok(save(server, source))
    assert ok(server.post(preview, json={"source": source}))["handlers_left_out"] == ["house.py:House"]
    assert traced(site) == []
    refused(server.post(preview, json={"source": source, "run_handlers": True}), 409, "no_request")
    assert traced(site) == [["imported"]]


def test_a_changed_file_is_checked_and_served_with_no_change_to_the_preset(site):
    server = site.serve(handlers=[handler(site, STOPS.format("One"))])
    assert server.chat("Hi")["notes"] == ["One"]
    handler(site, "def (")
    assert [each["code"] for each in read(server)["problems"]] == ["broken-python"]
    assert "handler_error" in server.post("/v1/presets/agent/chat", json={"message": "Hi"}).text
    handler(site, STOPS.format("Two"))
    assert read(server)["problems"] == []
    assert server.chat("Hi")["notes"] == ["Two"]


def test_its_commands_are_offered_once_it_is_loaded(site):
    body = "trace('imported')\n@command('notes', ['all'])\nasync def notes(self, ctx, text): ..."
    server = site.serve(handlers=[handler(site, body)])
    readiness = f"{API}/playground/agent/readiness"
    assert "notes" not in ok(server.post(readiness, json={}))["preset"]["commands"]
    assert traced(site) == []
    assert ok(server.get("/v1/presets/agent"))["commands"]["notes"] == ["all"]
    assert ok(server.post(readiness, json={}))["preset"]["commands"]["notes"] == ["all"]


def test_the_timeline_has_each_verdict_and_no_text_that_was_kept_back(site, provider):
    server = site.serve(handlers=[handler(site, CHANGES)])
    provider.script(call("double", '{"n": 1}'), say("Worse."))
    run = server.chat("private words")

    answer = server.get(f"{API}/runs/{run['id']}")

    hooks = [step for step in ok(answer)["steps"] if step["type"] == "hook"]
    assert [(s["hook"], s["subject"], s["verdict"], s["replaced"], s["text"]) for s in hooks] == [
        ("on_message", "", "replace", "", ""),
        ("after_reply", "", "pass", "", ""),
        ("before_tool", "double", "replace", '{"n": 1}', '{"n": 2}'),
        ("after_tool", "double", "replace", "", ""),
        ("after_reply", "", "replace", "Worse.", "Better."),
    ]
    assert "private" not in answer.text


def test_a_chat_is_saved_as_a_case_up_to_a_stopped_message(site, provider):
    server = site.serve(handlers=[handler(site, CHANGES)])
    provider.script(call("double", {"n": 1}), say("Worse."))
    server.chat("Hello", session="s")
    assert ending(server.chat("stop", session="s")) == ("incomplete", "handler")
    (warning,) = ok(server.post(f"{API}/presets/agent/cases/record/check", json={"session": "s"}))["warnings"]
    assert "never stored" in warning
