"""Loading a `type: python` handler, and its settings, tools and commands."""

import pytest
import yaml

from tests.handlers.requests import rounds, tools
from tests.support import clerk
from tests.support.clerk import ending, statuses
from tests.support.client import ok
from tests.support.house import handler
from tests.support.provider import call, say

NOTEBOOK = '''
@tool
async def jot(self, ctx: Context, text: str) -> str:
    """Write something down."""
    ctx.state.setdefault("lines", []).append(text)
    return ctx.operation_id

@tool(effect="read")
def count(self, ctx):
    return len(ctx.state.get("lines", []))

@tool
async def mail(self):
    raise TimeoutError

@command("my-notes")
async def notes(self, ctx, text):
    return Continue(f"Sum up: {text}") if text else ", ".join(ctx.state["lines"])
'''


def test_a_marked_method_is_a_journalled_tool_or_a_command(site, provider):
    server = site.serve(handlers=[handler(site, NOTEBOOK)])
    jot = [call("jot", {"text": "milk", "ctx": "mine"}), call("jot", {"text": "milk"})]
    provider.script(*jot, call("count"), say("Noted."), say("Milk."), call("mail"))

    run = server.chat("Note milk", session="s")

    assert tools(provider.requests[0]) == ["jot", "count", "mail"]
    described = provider.requests[0]["tools"][0]["function"]
    assert (described["description"], list(described["parameters"]["properties"])) == (
        "Write something down.",
        ["text"],
    )
    assert statuses(run) == ["succeeded", "skipped", "succeeded"]
    assert [each["result"] for each in run["tool_calls"][::2]] == [run["tool_calls"][0]["operation_id"], "1"]
    assert server.chat("/my-notes", session="s")["text"] == "milk"
    assert server.chat("/My-Notes briefly", session="s")["text"] == "Milk."
    assert rounds(provider.requests)[-1][-1] == "user: Sum up: briefly"
    assert ending(server.chat("Mail it", session="s")) == ("waiting", "outcome_unknown")


def test_settings_fill_the_fields_before_init_runs(site, provider):
    body = """
    max_total: float
    words: list[str] = ["a"]
    def __init__(self): self.rule = f"{self.max_total} {self.words}"
    async def on_message(self, ctx, message): return Stop(self.rule)
    """
    server = site.serve(handlers=[handler(site, body, settings={"maxTotal": 5})])

    assert server.chat("Hi")["notes"] == ["5.0 ['a']"]


@pytest.mark.parametrize(
    ("body", "keys", "cause"),
    [
        ("pass", {"class": "gone.py:House"}, "FileNotFoundError"),
        ("pass", {"class": "house.py:trace"}, "no class `trace` that derives from presetd.api.Handler"),
        ("def (", {}, "SyntaxError"),
        ("most: int = 1", {"settings": {"mots": 2}}, "no field `mots`"),
        ("most: int = 1", {"settings": {"most": "many"}}, "`most` doesn't fit"),
        ("most: int", {}, "`settings` needs `most`"),
        ("def before_tool(self, ctx, call): ...", {}, "must be `async def`"),
        ("async def before_tools(self, ctx, call): ...", {}, "Write `before_tool`"),
        ("@command('new')\nasync def new(self, ctx, text): ...", {}, "/new can't be a handler's command"),
        ("@command('a')\nasync def a(): ...\n@command('A')\nasync def b(): ...", {}, "methods are `/a`"),
        ("@tool\ndef a(self): ...\n@tool(name='a')\ndef b(self): ...", {}, "methods are `a`"),
        ("@tool\ndef any(self, *names): ...", {}, "can't fill `*names`"),
    ],
)
def test_a_class_that_cannot_be_loaded_fails_the_run_and_names_the_cause(site, body, keys, cause):
    server = site.serve(handlers=[handler(site, body, **keys)])

    run = server.chat("Hi", status=502)

    assert ending(run) == ("failed", "handler_error")
    assert cause in run["error"]["message"]


@pytest.mark.parametrize("name", ["/my-notes", "/goal", "jot", "current_time", "tool_registry"])
def test_a_name_that_is_taken_fails_the_run_until_it_is_renamed(site, provider, name):
    def second(name):
        mark = f"@command({name!r})" if name.startswith("/") else f"@tool(name={name!r})"
        return handler(site, f"{mark}\nasync def method(self, ctx, text: str): ...", "Second")

    server = site.serve(tools=["clock"], handlers=[handler(site, NOTEBOOK), second(name), "goal"])

    run = server.chat("Hi", status=502)

    assert f"`{name}` of second.py:Second is in this preset twice" in run["error"]["message"]
    second(f"{name}2")
    provider.script(say("Hello."))
    assert server.chat("Hi")["text"] == "Hello."


def test_an_approved_call_does_not_run_once_its_guard_is_broken(site, provider, ledger):
    entry = handler(site, "async def before_tool(self, ctx, call): return AskApproval()")
    server = site.serve(handlers=[entry], **clerk.spec(ledger))
    provider.script(call("store"))
    run = server.chat("Go", session="s")
    handler(site, "def (")

    assert (ending(ok(server.decide(run, "approve"), 502)), ledger.effects) == (
        ("failed", "handler_error"),
        [],
    )
    assert server.chat("/new", session="s")["text"] == "Started a fresh context."


def test_a_draft_has_its_handlers(site):
    entry = handler(site, "async def before_request(self, ctx, request): return Stop('Drafted.')")
    body = {"message": "Hi", "session": "s", "draft": yaml.safe_dump({"handlers": [entry]})}

    assert ok(site.serve().post("/admin/api/playground/agent/chat", json=body))["notes"] == ["Drafted."]
