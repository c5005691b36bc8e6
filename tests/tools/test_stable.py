import json

import pytest

from tests.benchmarks import lazy_tokens
from tests.support.client import ok
from tests.support.provider import call, calls, say

REGISTRY = "tool_registry"
STABLE = {"use": REGISTRY, "mode": "stable"}
PAY = """
from presetd.errors import UnknownOutcome

def pay(total: int) -> str:
    '''Pays a bill.'''
    if total == 13:
        raise UnknownOutcome("The line broke.")
    return f"Paid {total}."
"""


@pytest.fixture
def serve(site):
    def start(handlers=(), **keys):
        site.write("pay.py", PAY)
        tools = [STABLE, {"type": "python", "function": "pay.py:pay", **keys}, "clock"]
        return site.serve(systemPrompt="Help.", tools=tools, handlers=list(handlers))

    return start


def switch(*names, action="activate"):
    return call(REGISTRY, {"action": action, "names": names})


def pay(total):
    return call("call_tool", {"name": "pay", "arguments": {"total": total}})


def test_each_request_starts_with_the_whole_of_the_one_before(serve, provider):
    server = serve(aiContextToolPrompt="Pay once.")
    provider.script(switch("pay"), pay(5), switch("current_time"), switch("pay", action="deactivate"))
    provider.script(pay(6), say("Done."))
    made = server.chat("Pay")["tool_calls"]
    first = provider.requests[0]
    assert [tool["function"]["name"] for tool in first["tools"]] == [REGISTRY, "call_tool"]
    assert first["messages"][0]["content"] == "Pay once.\n\nHelp."
    for before, after in zip(provider.requests, provider.requests[1:], strict=False):
        start = after | {"messages": after["messages"][: len(before["messages"])]}
        assert json.dumps(start) == json.dumps(before)
    assert json.loads(made[0]["result"])["tools"][0]["parameters"]["required"] == ["total"]
    assert (made[1]["result"], made[4]["name"], made[4]["status"]) == ("Paid 5.", "pay", "failed")
    assert "not active" in made[4]["result"]


def test_the_caller_sees_the_real_call_and_the_model_its_own(serve, provider):
    server = serve(handlers=[{"type": "finish_check", "requireTools": ["pay"]}])
    sent = '{ "name":"pay",  "arguments":{"total":5} }'
    provider.script(switch("pay"), call("call_tool", sent), say("Done."))
    events = server.chat_events("Pay")
    run = events[-1].data["run"]
    seen = [event.data["call"] for event in events if event.name.startswith("tool.")][2:]
    assert [(c["name"], c["arguments"]) for c in [*seen, run["tool_calls"][1]]] == [("pay", {"total": 5})] * 3
    assert run["stop_reason"] == "answered"
    [kept] = provider.requests[-1]["messages"][-2]["tool_calls"]
    assert kept["function"] == {"name": "call_tool", "arguments": sent}


def test_approval_holds_the_real_tool_across_a_restart(serve, site, provider):
    server = serve(approval=True)
    provider.script(switch("pay"), pay(5), say("Done."))
    run = server.chat("Pay")
    assert (run["stop_reason"], run["tool_calls"][1]["name"]) == ("approval", "pay")
    server.stop()
    assert ok(site.start().decide(run, "approve"))["tool_calls"][1]["result"] == "Paid 5."


def test_an_unknown_outcome_guards_the_real_tool_alone(serve, provider):
    server = serve()
    provider.script(switch("pay", "current_time"), pay(13))
    assert server.chat("Pay", session="s")["stop_reason"] == "outcome_unknown"
    server.chat("/cancel", session="s")
    provider.script(call("call_tool", {"name": "current_time"}), pay(5))
    run = server.chat("Again", session="s")
    assert (run["stop_reason"], [c["status"] for c in run["tool_calls"]]) == (
        "approval",
        ["succeeded", "pending"],
    )


def test_a_read_is_repeated_as_the_real_tool(serve, provider):
    provider.script(switch("pay"), pay(13), say("It failed."))
    run = serve(effect="read").chat("Pay")
    assert (run["status"], run["tool_calls"][1]["status"], len(run["retries"])) == ("completed", "failed", 3)


def test_a_bad_call_runs_nothing_and_says_why(serve, provider):
    cases = [
        ('{"name": "pay", ', "not valid JSON"),
        ({}, "'name' is a required"),
        ({"name": "pay", "total": 5}, "'total' was unexpected"),
        ({"name": "pay", "arguments": '{"total": 5'}, "not of type 'object'"),
        ({"name": "pay", "arguments": {"total": "x"}}, "not of type 'integer'"),
        ({"name": "pya"}, "The nearest names: pay"),
        ({"name": "current_time"}, "not active"),
        ({"name": "call_tool", "arguments": {"name": "pay", "arguments": {"total": 5}}}, "itself"),
    ]
    provider.script(switch("pay"), calls(*(("call_tool", sent) for sent, _ in cases)), say("Sorry."))
    for made, (_, words) in zip(serve().chat("Pay")["tool_calls"][1:], cases, strict=True):
        assert (made["status"], words in made["result"]) == ("failed", True), made


async def test_only_stable_mode_has_call_tool_and_schemas_to_repeat(bench, service):
    box = await bench.load(STABLE, "clock", service.tool(takes=["colour"]))
    assert "colour" in box.active_schemas(["t", "gone"])
    assert "timezone" not in box.active_schemas(["t"])
    assert box.active_schemas([]) == ""
    box = await bench.load(REGISTRY, service.tool(name="call_tool", alwaysLoaded=True), "clock")
    assert box.active_schemas(["current_time"]) == ""
    assert await bench.call("call_tool", {"name": "current_time"}) == "Done"
    assert "duplicate-tool" in bench.problem(service.tool(name="call_tool"), STABLE)


def test_a_whole_task_costs_a_small_share_of_the_eager_tokens(site):
    properties = {f"field_{n}": {"type": "string", "description": "What it holds. " * 7} for n in range(6)}
    described = {f"tool_{n}": "Does a thing. " * 10 for n in range(114)}
    described |= {name: query for query, name, _ in lazy_tokens.TASK}
    tools = [
        {"name": n, "description": d, "parameters": {"properties": properties}} for n, d in described.items()
    ]
    costs = lazy_tokens.measure(site, tools)
    eager = costs["eager", ""]
    for mode in ("swap", "stable"):
        assert costs[mode, "search at once"].tokens < eager.tokens * (1 - lazy_tokens.TARGET)
        assert costs[mode, "list"].first_bytes < eager.first_bytes * 0.03
    assert costs["stable", "search step by step"].uncached < costs["swap", "search step by step"].uncached
