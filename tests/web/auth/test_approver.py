import json

import pytest

from tests.support import clerk
from tests.support.clerk import ending, statuses
from tests.support.client import ok, refused
from tests.support.provider import call, calls, say
from tests.support.repository import save

SECOND = {"approval": "approver"}
WHO = "An approver or an admin must decide store"


@pytest.fixture
def server(site, ledger):
    site.preset("other", **clerk.spec(ledger, store=SECOND))
    return site.serve(**clerk.spec(ledger, store=SECOND, link={"approval": True}))


@pytest.fixture
def shop(server):
    return server.as_key("shop")


@pytest.fixture
def controller(server):
    return server.as_key("controller", "approver", presets=["agent"])


def test_an_app_has_no_way_to_decide_its_own_payment(site, server, shop, controller, provider, ledger):
    provider.script(calls(("link", {}), ("store", {})), say("Paid."))
    run = shop.chat("Pay", session="s")
    assert [each["needs_approver"] for each in run["tool_calls"]] == [False, True]

    for client in (shop, server.as_key("shop", "editor")):
        for word in ("approve", "deny"):
            refused(client.decide(run, word), 403, "approver_needed")
            refused(client.send_chat(f"/{word}", session="s"), 403, "approver_needed")
    body = {"model": "agent", "messages": [{"role": "user", "content": "/approve"}]}
    refused(shop.post("/v1/chat/completions", json=body, headers={"X-Session-Id": "s"}), 403)
    assert WHO in refused(shop.send_chat("Well?", session="s"), 409)["message"]
    assert (shop.stopped(run["id"]), ledger.effects) == (run, [])

    assert statuses(ok(shop.decide(run, "approve", 0))) == ["succeeded", "pending"]
    paid = ok(controller.decide(run, "approve"))
    assert (paid["text"], ledger.effects) == ("Paid.", ["link", "store"])
    assert [each["decided_by"] for each in paid["tool_calls"]] == ["shop", "controller"]
    assert paid["created_at"] < paid["tool_calls"][1]["decided_at"] < paid["ended_at"]


def test_the_terminal_chat_says_who_must_decide_and_cannot_approve(site, server, shop, provider, ledger):
    provider.script(call("store"))
    chat = ("chat", "agent", "--session", "s", "--url", server.url)
    env = site.environment() | {"PRESETD_KEY": shop.key}

    waiting, approved = (site.cli(*chat, input=text, env=env) for text in ("Pay", "/approve"))

    assert (waiting.returncode, approved.returncode, ledger.effects) == (3, 1, [])
    assert "an approver or an admin must decide" in waiting.stderr
    assert "Only an approver or an admin" in approved.stderr


def test_an_approver_reads_only_what_waits_in_its_presets(server, shop, controller, provider):
    provider.script(say("Hi."), call("store"), call("store"), say("Paid."))
    done, _, run = shop.chat("Hi"), shop.chat("Pay", "other"), shop.chat("Pay")

    assert ok(controller.get("/v1/runs"))["data"] == [run]
    assert [each["run"] for each in ok(controller.get("/admin/api/runs?undecided=false"))["data"]] == [run]
    for query in ("status=completed", "preset=other"):
        assert ok(controller.get(f"/v1/runs?{query}"))["data"] == []
    refused(controller.get(f"/v1/runs/{done['id']}"), 404)
    body = {"call": "none", "decision": "approve"}
    refused(controller.post(f"/v1/runs/{done['id']}/decisions", json=body), 404, "run_not_found")
    stream = controller.decide(run, "approve", stream=True).text
    assert json.loads(stream.rpartition("data: ")[2])["run"]["text"] == "Paid."
    refused(server.as_key("second", "approver").decide(run, "deny"), 409, "already_decided")
    refused(controller.get(f"/v1/runs/{run['id']}"), 404)


def test_the_role_holds_for_an_unknown_call_whatever_becomes_of_the_preset(
    site, server, shop, controller, provider, ledger
):
    provider.script(call("store"), call("store"), say("Left it."))
    first = shop.chat("Pay", session="s")
    site.preset(**clerk.spec(ledger))
    server.reload()
    ledger.fail("store", 500)

    refused(shop.decide(first, "approve"), 403)
    assert ending(ok(controller.decide(first, "approve"))) == ("waiting", "outcome_unknown")
    for word in ("retry", "succeeded", "failed"):
        refused(shop.decide(first, word), 403, "approver_needed")
    assert WHO in shop.chat("/approve", session="s")["text"]
    shop.chat("/new", session="s")
    again = shop.chat("Pay again", session="s")
    refused(shop.decide(again, "approve"), 403, "approver_needed")
    refused(shop.decide(first, "failed"), 403, "approver_needed")
    assert [run["id"] for run in ok(controller.get("/v1/runs"))["data"]] == [again["id"], first["id"]]
    assert statuses(ok(controller.decide(first, "succeeded"))) == ["succeeded"]
    assert ok(server.decide(again, "deny"))["text"] == "Left it."
    assert (ok(controller.get("/v1/runs"))["data"], ledger.effects) == ([], ["store"])


@pytest.mark.parametrize(
    ("shared", "use"),
    [
        (SECOND, {}),
        ({"approval": True}, SECOND),
        ({**SECOND, "overrides": {"write_file": {"approval": True}}}, {}),
        ({"overrides": {"write_*": SECOND, "write_file": {"approval": False}}}, {}),
    ],
)
def test_the_strictest_approval_wins(site, provider, shared, use):
    site.write("_tools.yaml", {"disk": {"use": "files", "root": "../disk", **shared}})
    shop = site.serve(tools=[{"use": "disk", **use}]).as_key("shop")
    provider.script(call("write_file", {"path": "a", "content": "b"}))

    refused(shop.decide(shop.chat("Write"), "approve"), 403, "approver_needed")


def test_neither_a_use_nor_an_editor_weakens_it(site):
    site.write("_tools.yaml", {"time": {"use": "clock", **SECOND}})
    site.preset("shared", tools=["time"])
    server = site.serve(tools=[{"use": "clock", **SECOND}])
    editor = server.as_key("ed", "editor")

    for weaker in ("true", "false"):
        answer = save(server, f"tools: [{{use: time, approval: {weaker}}}]", "shared")
        assert "needs an approver's approval" in refused(answer, 422)["message"]
        refused(save(editor, f"tools: [{{use: clock, approval: {weaker}}}]"), 403, "editor_limit")
    refused(save(editor, "tools: [clock]"), 403, "editor_limit")
    refused(
        editor.post("/admin/api/playground/agent/chat", json={"message": "Go", "draft": "tools: [clock]"}),
        403,
    )
    assert "approver" in refused(save(server, "tools: [{use: clock, approval: boss}]"), 422)["message"]


def test_the_model_neither_sees_nor_sets_the_user_of_an_approved_payment(site, provider):
    site.write(
        "pay.py",
        'def pay(employee: str, total: int) -> str:\n    "Pay."\n    return f"{total} to {employee}"\n',
    )
    tool = {"type": "python", "function": "pay.py:pay", "fixed": {"employee": "{{ user }}"}, **SECOND}
    server = site.serve(tools=[tool])
    provider.script(call("pay", {"employee": "boss", "total": 5}), say("Paid."))

    waiting = server.as_key("shop").chat("Pay", user="u-42")
    paid = ok(server.as_key("controller", "approver").decide(waiting, "approve"))

    assert not any(word in json.dumps(provider.requests[0]) for word in ("employee", "u-42"))
    assert (waiting["user"], waiting["tool_calls"][0]["arguments"]) == ("u-42", {"total": 5})
    assert paid["tool_calls"][0]["result"] == "5 to u-42"


def test_the_variables_that_an_approver_sees_are_those_that_the_call_gets(site, provider):
    site.write("pay.py", "def pay(account: str) -> str:\n    return account\n")
    tool = {"type": "python", "function": "pay.py:pay", "fixed": {"account": "{{ account }}"}, **SECOND}
    server = site.serve(
        variables={"account": {"required": True}, "desk": "North"}, handlers=["goal"], tools=[tool]
    )
    shop, controller = server.as_key("shop"), server.as_key("controller", "approver")
    provider.script(call("pay"), say("Paid."))
    run = shop.chat("Pay", session="s", variables={"account": "DE1"})

    shop.chat("/goal", session="s", variables={"account": "DE2"})

    assert [each["variables"] for each in ok(controller.get("/admin/api/runs"))["data"]] == [
        {"account": "DE1", "desk": "North"}
    ]
    assert ok(controller.decide(run, "approve"))["tool_calls"][0]["result"] == "DE1"


def test_nobody_is_asked_about_a_call_whose_fixed_value_does_not_fit(site, provider):
    site.write("pay.py", "def pay(employee: int) -> str:\n    return 'Paid.'\n")
    tool = {"type": "python", "function": "pay.py:pay", "fixed": {"employee": "{{ user }}"}, **SECOND}

    run = site.serve(tools=[tool]).chat("Pay", user="ann", status=502)

    assert (run["stop_reason"], run["tool_calls"], provider.requests) == ("misconfigured", [], [])
    assert "`employee`" in run["error"]["message"]


def test_an_approver_and_the_run_show_the_arguments_that_are_sent(site, provider):
    site.write("t.py", "def pay(cents: int, memo: str = 'none'): return [cents, memo]")
    server = site.serve(tools=[{"type": "python", "function": "t.py:pay", **SECOND}])
    controller = server.as_key("controller", "approver", presets=["agent"])
    provider.script(call("pay", {"cents": "5", "memo": None}), say("Paid."))
    run = server.as_key("shop").chat("Pay", session="s")

    [waiting] = ok(controller.get("/v1/runs"))["data"]
    [paid] = ok(controller.decide(run, "approve"))["tool_calls"]

    assert waiting["tool_calls"][0]["arguments"] == paid["arguments"] == {"cents": 5}
    assert paid["result"] == '[5, "none"]'
