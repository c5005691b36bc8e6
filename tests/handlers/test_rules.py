import pytest
import yaml

from tests.presets.files import http, places, problem, report
from tests.support import clerk
from tests.support.clerk import ending, statuses
from tests.support.client import ok, refused
from tests.support.provider import call, error, say
from tests.support.repository import API, check, git, history, read, save

PLAYGROUND = f"{API}/playground/agent"
BIG = {"tools": ["refund"], "when": "args.total > 500", "then": "approver", "message": "Four eyes."}
NEVER = {"tools": ["ref*"], "then": "deny", "message": "No refunds."}
RAISES = """
from presetd.api import Handler, Replace

class Raise(Handler):
    async def before_tool(self, ctx, call):
        return Replace({"total": 900})
"""


@pytest.fixture
def ledger(site):
    return site.enter_context(clerk.Ledger())


def rules(*each):
    return {"handlers": [{"type": "rules", "rules": list(each)}]}


def shop(ledger, **more):
    parameters = {"type": "object", "properties": {"total": {}}}
    tool = {"type": "http", "name": "refund", "method": "POST", "url": f"{ledger.url}/refund"}
    return {"tools": [tool | {"parameters": parameters} | more]}


def text(**spec):
    return yaml.safe_dump(spec, sort_keys=False)


@pytest.mark.parametrize("in_policy", [False, True])
def test_a_rule_matches_unless_its_condition_is_false(site, provider, ledger, in_policy):
    site.write("_policy.yaml", rules(BIG) if in_policy else "")
    app = site.serve(**shop(ledger), **({} if in_policy else rules(BIG))).as_key("shop")
    provider.script(call("refund", {"total": 500}), say("Done."))
    assert statuses(app.chat("Go")) == ["succeeded"]

    for arguments in ({"total": "900"}, {"total": None}, {}, {"total": 10**30}, {"total": 500.5}):
        provider.script(call("refund", arguments))
        run = app.send_chat("Go").json()
        assert run["waiting_for"][0]["need"] == "approver"

    whose = "policy" if in_policy else "preset"
    asked = f"the {whose}'s rule for refund when args.total > 500: Four eyes."
    assert run["tool_calls"][0]["asked_by"] == [asked.removesuffix(".")]
    refused(app.decide(run, "approve"), 403, "approver_needed")
    assert ledger.effects == ["refund"]


def test_the_strictest_rule_holds_and_the_model_learns_why(site, provider, ledger):
    when = {"when": "user == 'ann' && tool == 'refund' && variables.tier == 'free'"}
    server = site.serve(**shop(ledger), **rules(BIG, NEVER | when), variables={"tier": "free"})
    provider.script(call("refund", {"total": 900}), say("Sorry."))

    assert statuses(server.chat("Go", user="ann")) == ["denied"]
    assert provider.requests[-1]["messages"][-1]["content"] == "This call was not sent: No refunds."


@pytest.mark.parametrize("way", ["fixed", "replaced", "call_tool"])
def test_a_rule_sees_the_call_as_it_will_be_sent(site, provider, ledger, way):
    spec, asked = shop(ledger) | rules(BIG), call("refund", {"total": 1})
    if way == "fixed":
        spec |= shop(ledger, fixed={"total": 900})
    elif way == "replaced":
        site.write("house.py", RAISES)
        spec["handlers"].append({"type": "python", "class": "house.py:Raise"})
    else:
        spec |= shop(ledger, alwaysLoaded=True)
        spec["tools"].append({"use": "tool_registry", "mode": "stable"})
        asked = call("call_tool", {"name": "refund", "arguments": {"total": 900}})
    provider.script(asked)

    run = site.serve(**spec).send_chat("Go").json()

    assert run["tool_calls"][0]["asked_by"] == [
        "the preset's rule for refund when args.total > 500: Four eyes"
    ]


@pytest.mark.parametrize("name", ["refund", "crm_refund"])
def test_a_rule_matches_with_and_without_the_prefix(site, provider, ledger, name):
    paths = {"/refund": {"post": {"operationId": "refund", "responses": {}}}}
    site.write("api.json", yaml.safe_dump({"openapi": "3.0.0", "paths": paths}))
    tool = {"type": "openapi", "spec": "api.json", "baseUrl": ledger.url, "prefix": "crm_"}
    server = site.serve(tools=[tool], **rules(NEVER | {"tools": [name]}))
    provider.script(call("crm_refund"), say("Sorry."))

    assert statuses(server.chat("Go")) == ["denied"]


@pytest.mark.parametrize("change", ["preset", "policy", "draft", "python"])
def test_an_approved_call_must_pass_what_holds_now(site, provider, ledger, change):
    spec = shop(ledger, approval=True)
    server = site.serve(**spec)
    provider.script(call("refund", {"total": 1}), say("Sorry."))
    body = {"message": "Go", "session": "s", "draft": text(**spec)}
    run = (
        server.post(f"{PLAYGROUND}/chat", json=body) if change == "draft" else server.send_chat("Go")
    ).json()
    site.write("house.py", RAISES)
    if change == "preset":
        site.preset(**spec, **rules(NEVER))
    else:
        python = {"handlers": [{"type": "python", "class": "house.py:Raise"}]}
        site.write("_policy.yaml", python if change == "python" else rules(NEVER))
    server.reload()

    assert (statuses(ok(server.decide(run, "approve"))), ledger.effects) == (["denied"], [])


@pytest.mark.parametrize("step", ["approve", "retry"])
def test_an_editors_old_draft_gets_the_guards_that_its_preset_has_gained(site, provider, ledger, step):
    spec = shop(ledger, approval=True)
    server = site.serve(**spec)
    editor = server.as_key("ed", "editor")
    provider.script(*([error(400)] if step == "retry" else []), call("refund", {"total": 1}), say("Sorry."))
    run = editor.post(
        f"{PLAYGROUND}/chat", json={"message": "Go", "session": "s", "draft": text(**spec)}
    ).json()
    site.preset(**spec, handlers=["mask", *rules({"then": "deny"})["handlers"]])
    server.reload()

    run = ok(editor.decide(run, step) if step == "approve" else editor.post(f"/v1/runs/{run['id']}/retry"))

    assert (statuses(run), ledger.effects) == (["denied"], [])


def test_a_retry_of_an_unknown_outcome_must_pass_the_present_policy(site, provider, ledger):
    server = site.serve(**shop(ledger))
    ledger.fail("refund", 500)
    provider.script(call("refund", {"total": 1}), say("Sorry."))
    run = server.send_chat("Go").json()
    site.write("_policy.yaml", rules(NEVER))
    server.reload()

    assert (statuses(ok(server.decide(run, "retry"))), ledger.effects) == (["denied"], ["refund"])


def test_a_run_waits_through_a_restart_for_the_approver_that_the_policy_asked_for(site, provider, ledger):
    site.write("_policy.yaml", rules(BIG))
    server = site.serve(**shop(ledger))
    provider.script(call("refund", {"total": 900}), say("Done."))
    run = server.send_chat("Go").json()
    server.stop()

    assert ending(ok(site.start().decide(run, "approve"))) == ("completed", "answered")
    assert ledger.effects == ["refund"]


def test_a_broken_policy_keeps_its_last_good_text_and_a_broken_preset_gets_it_too(site, provider, ledger):
    server = site.serve(**shop(ledger))
    site.write("agent.yaml", "tools: [")
    for policy in (rules(NEVER), "handlers: [rulez]"):
        site.write("_policy.yaml", policy)
        server.reload()
        provider.script(call("refund", {"total": 1}), say("Sorry."))
        assert statuses(server.chat("Go")) == ["denied"]


@pytest.mark.parametrize(
    ("name", "policy"),
    [
        ("_policy.yaml", "handlers: ["),
        ("_policy.yaml", "handler: []"),
        ("_policy.yaml", "handlers: {type: rules}"),
        ("_policy.yaml", "handlers: [goal]"),
        ("_policy.yaml", rules(BIG | {"when": "args.total >"})),
        ("_Policy.yaml", rules(BIG)),
    ],
)
def test_with_no_good_policy_nothing_is_served(site, name, policy):
    server = site.serve()
    site.write(name, policy)
    server.reload()

    assert name in refused(server.send_chat("Go"), 503, "preset_broken")["message"]
    refused(
        server.post(f"{PLAYGROUND}/chat", json={"message": "Go", "session": "s", "draft": "title: A"}), 422
    )


def test_the_policy_holds_for_a_task(site, provider):
    source = "from presetd.api import *\nclass No(Handler):\n"
    site.write("house.py", source + "    async def on_message(self, ctx, message): return Stop('No.')\n")
    site.write("_policy.yaml", {"handlers": [{"type": "python", "class": "house.py:No"}]})
    body = {"model": "agent", "messages": [{"role": "user", "content": "Go"}]}

    answer = site.serve().post("/v1/chat/completions", json=body, headers={"X-Task": "title"})

    assert ("No." in answer.text, provider.requests) == (True, [])


def test_cases_explain_and_the_form_know_the_policy(site, ledger):
    site.write("_policy.yaml", rules(NEVER))
    server = site.serve(**shop(ledger))
    case = {"name": "a", "messages": ["Go"], "replies": [{"calls": [{"call": "refund"}]}, {"text": "Sorry."}]}
    site.write("agent.test.yaml", [case | {"expect": {"calls": [{"name": "refund", "status": "denied"}]}}])

    tested = site.cli("test")
    assert tested.returncode == 0, tested.stdout + tested.stderr
    assert "Policy    Rules (deny for ref*), from _policy.yaml" in site.cli("explain", "agent").stdout
    assert check(server, "title: A")["policy"] == ["Rules (deny for ref*)"]


def test_an_editor_gets_around_no_rule(site, ledger):
    site.write("_policy.yaml", rules(NEVER | {"when": "variables['role'] != 'boss'"}))
    first, second = rules(BIG | {"when": "variables.tier == 'free'"})["handlers"] + rules(BIG)["handlers"]
    spec = shop(ledger) | {"handlers": [first, second], "variables": {"tier": "free"}}
    editor = site.serve(**spec).as_key("ed", "editor")

    for change in (
        {"handlers": [first]},
        {"handlers": [second, first]},
        {"variables": {"tier": "gold"}},
        {"variables": {}},
        {"variables": {"tier": "free", "role": {"required": True}}},
    ):
        draft = text(**spec | change)
        refused(save(editor, draft), 403, "editor_limit")
        refused(
            editor.post(f"{PLAYGROUND}/chat", json={"message": "Go", "session": "s", "draft": draft}), 403
        )
    refused(editor.delete(f"{API}/presets/agent"), 403, "editor_limit")
    refused(save(editor, "", "_policy"), 403)
    ok(save(editor, text(**spec | {"variables": {"tier": "free", "tone": "dry"}})))

    site.preset(**spec | {"handlers": [first, second | {"type": "rulez"}]})
    refused(save(editor, text(**spec | {"handlers": [first]})), 403, "editor_limit")


def test_an_editor_restores_no_version_from_before_a_guard(site):
    git(site.root, "init", "--quiet")
    server = site.start()
    for source in ("title: Old", "handlers: [mask]"):
        ok(save(server, source))
    body = {"commit": history(server)[-1]["commit"], "base": read(server)["base"]}

    refused(
        server.as_key("ed", "editor").post(f"{API}/presets/agent/restore", json=body), 403, "editor_limit"
    )


@pytest.mark.parametrize(
    ("when", "words"),
    [("args.a = 1", "column 8"), ("arg.a > 1", "no `arg`"), ("args.a.lower() == 'a'", "no function `lower`")],
)
def test_a_faulty_condition_is_reported_at_its_place(when, words):
    found = problem(f"handlers:\n  - type: rules\n    rules:\n      - then: deny\n        when: {when}\n")

    assert (places([found]), words in found.message) == ([(5, 15, "invalid-condition")], True)


def test_no_rule_reads_a_secret_variable():
    guard, secret = (
        text(**rules({"when": "variables.token == ''", "then": "deny"})),
        "{token: {secret: true}}",
    )

    assert places([problem(f"{guard}variables: {secret}")]) == [(4, 11, "misplaced-secret")]
    assert places([problem(f"variables: {secret}", _policy=guard)]) == [(1, 13, "misplaced-secret")]


def test_a_mask_is_checked_in_the_policy_and_beside_unknown_tools():
    guard = "handlers: [{type: mask, patterns: ['(']}]\n"

    assert problem("title: A", _policy=guard).file == "_policy.yaml"
    assert places(report(guard + "tools: [clok]").problems)[0] == (1, 36, "invalid-value")


def test_a_mask_of_the_policy_holds_for_a_chat_a_task_and_a_draft(site, provider):
    site.write("_policy.yaml", "handlers: [mask]")
    server, message = site.serve(), "Write to ann@example.com"
    provider.script(say("A"), say("B"), say("C"))
    body = {"model": "agent", "messages": [{"role": "user", "content": message}]}

    server.chat(message)
    ok(server.post("/v1/chat/completions", json=body, headers={"X-Task": "title"}))
    ok(server.post(f"{PLAYGROUND}/chat", json={"message": message, "session": "s", "draft": "title: A"}))

    assert [each["messages"][-1]["content"] for each in provider.requests] == ["Write to [EMAIL_1]"] * 3


def test_a_rule_that_matches_no_tool_is_a_warning():
    when = "has(args.a) && args.a.exists(x, type(x) == string && x.matches('^a') && size(x) in [1])"
    guard = text(**rules({"tools": ["se*", "sned"], "when": when, "then": "deny"}))

    found = report(f"{guard}tools: [{http()}]", _policy=guard).problems

    assert [(each.file, each.line, each.severity, each.code) for each in found] == [
        (file, 6, "warning", "idle-rule") for file in ("_policy.yaml", "clerk.yaml")
    ]
