"""The hooks of `type: python` handlers, and what their verdicts do."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.handlers.requests import outcome, rounds
from tests.support import clerk
from tests.support.clerk import ANSWER, ending, statuses
from tests.support.client import ok, refused, text_of
from tests.support.house import end_hooks_done, handler, traced
from tests.support.provider import call, calls, error, say

BROKEN = ("failed", "handler_error")
STOPPED = ("incomplete", "handler")
ARGUMENTS = {
    "on_message": "message",
    "before_request": "request",
    "after_reply": "reply",
    "before_tool": "call",
    "after_tool": "call, result",
    "after_round": "reply",
    "on_end": "run",
}
REFUND = """
def refund(total: int, shop: str = "main") -> str:
    '''Pay money back.'''
    return f"paid {total} at {shop}"
"""


def hook(name, *lines):
    return f"async def {name}(self, ctx, {ARGUMENTS[name]}):\n" + "".join(f"    {line}\n" for line in lines)


def refund(site, **keys):
    site.write("shop.py", REFUND)
    return {"type": "python", "function": "shop.py:refund", **keys}


def stored(site):
    return b"".join(
        path.read_bytes() for path in Path(site.database).parent.glob("presetd.db*") if path.is_file()
    )


def test_each_hook_runs_in_its_place_and_sees_the_run(site, provider, ledger, each_database):
    body = (
        hook("on_message", "trace('message', message.text, ctx.user, ctx.session, ctx.variables)")
        + hook(
            "before_request",
            "trace('request', request.system, request.messages[-1].text, request.tools[0].name)",
        )
        + hook("after_reply", "trace('reply', reply.text, [c.status for c in reply.calls])")
        + hook("before_tool", "trace('call', call.name, call.arguments)")
        + hook("after_tool", "trace('result', result.text, result.ok)")
        + hook("after_round", "trace('round', [c.status for c in reply.calls])")
        + hook("on_end", "trace('end', run.status, run.text, len(ctx.history))")
    )
    spec = {"systemPrompt": "File.", "variables": {"desk": "A"}, **clerk.spec(ledger)}
    server = site.serve(handlers=[handler(site, body)], **spec)
    provider.script(call("store"), say(ANSWER))

    server.chat("Go", user="ada", session="s")
    end_hooks_done(server)

    assert traced(site) == [
        ["message", "Go", "ada", "s", {"desk": "A"}],
        ["request", "File.", "Go", "store"],
        ["reply", "", ["pending"]],
        ["call", "store", {}],
        ["result", "store-done", True],
        ["round", ["succeeded"]],
        ["request", "File.", "store-done", "store"],
        ["reply", ANSWER, []],
        ["round", []],
        ["end", "completed", ANSWER, 4],
    ]
    assert len(ok(server.get("/v1/runs", params={"status": "completed"}))["data"]) == 1


REDACT = hook(
    "on_message",
    "if 'forbidden' in message.text: return Stop('Not that.')",
    "return Replace(message.text.replace('4711', 'X'))",
)


def test_a_replaced_or_stopped_text_is_never_stored_or_sent(site, provider):
    second = handler(site, hook("on_message", "trace(message.text)"), "Second")
    server = site.serve(handlers=[handler(site, REDACT), second, "goal"])
    provider.respond = lambda body: say("Fine.")

    stopped = server.chat("A forbidden wish", session="s")
    server.chat("Pin 4711", session="s")
    server.chat("/goal start Guess 4711", session="s")
    history = [{"role": "user", "content": "Old 4711"}, {"role": "assistant", "content": "Hm."}]
    server.openai().chat.completions.create(
        model="agent", messages=[*history, {"role": "user", "content": "New"}]
    )

    assert (ending(stopped), stopped["notes"]) == (STOPPED, ["Not that."])
    assert traced(site) == [["Pin X"], ["start Guess X"], ["Old X"], ["New"]]
    for text in ("Pin 4711", "Guess 4711", "Old 4711", "forbidden wish"):
        assert text not in json.dumps(provider.requests)
        assert text.encode() not in stored(site)
    assert b"Pin X" in stored(site)


def test_an_emptied_message_is_stopped_and_a_stop_in_the_history_says_where(site):
    server = site.serve(handlers=[handler(site, hook("on_message", "return Replace(message.text[3:])"))])
    messages = [{"role": "user", "content": text} for text in ("Re:", "Re: Hello")]
    messages.insert(1, {"role": "assistant", "content": "Hm."})

    run = server.chat("Re: ")
    answer = server.openai().chat.completions.create(model="agent", messages=messages)

    assert (ending(run), run["notes"]) == (STOPPED, ["A handler left nothing of the message."])
    assert "an earlier message of this chat" in answer.choices[0].message.content


@pytest.mark.parametrize(("most", "status"), [(500, "succeeded"), (100, "denied"), (None, "denied")])
def test_a_waiting_call_does_not_slip_past_a_guard_that_came_since(site, provider, most, status):
    body = "most: int\n" + hook("before_tool", "if call.arguments['total'] > self.most: return Deny('No.')")
    before = [handler(site, body, settings={"most": most})] if most else []
    server = site.serve(tools=[refund(site, approval=True)], handlers=before)
    provider.script(call("refund", {"total": 5}), say("Done."))
    run = server.chat("Refund")
    guard = handler(site, body, settings={"most": 500})
    site.preset(systemPrompt="Edited.", tools=[refund(site, approval=True)], handlers=[guard])
    server.reload()

    assert statuses(ok(server.decide(run, "approve"))) == [status]


@pytest.mark.parametrize("line", ["return Replace(call.status)", "raise ValueError"])
def test_what_an_unclear_call_reports_passes_after_tool_on_each_attempt(site, provider, line):
    tool = "@tool(effect={!r})\nasync def {}(self): raise TimeoutError('card 5500')\n".format
    body = tool("write", "pay") + tool("read", "look") + hook("after_tool", "if call.name == 'look':")
    body += f"        return Replace('Hidden.')\n    {line}\n"
    server = site.serve(handlers=[handler(site, body)])
    provider.script(call("look"), call("pay"))

    run = server.chat_events("Go", session="s")[-1].data["run"]
    if "Replace" in line:
        run = ok(server.decide(run, "retry"))
        assert run["tool_calls"][1]["result"].endswith("Do not repeat it. unknown")

    assert statuses(run) == ["failed", "unknown"]
    assert "card 5500" not in json.dumps([run, provider.requests, server.session("s")])


def test_an_answer_that_quotes_a_stopped_text_is_not_stored(site, provider):
    server = site.serve(
        handlers=[handler(site, hook("on_message", "await ctx.ask(message.text)", "return Stop('No.')"))]
    )
    provider.script(say("It holds a secret word."))

    assert server.chat("A secret word")["usage"]["input_tokens"] == 10
    assert b"secret word" not in stored(site)


def test_a_resend_that_overtakes_its_first_try_runs_no_hook_again(site, provider):
    server = site.serve(handlers=[handler(site, hook("on_message", "trace()", "await asyncio.sleep(0.1)"))])
    provider.script(say("Hello."))

    with ThreadPoolExecutor() as pool:
        runs = pool.map(lambda _: server.chat("Hi", headers={"Idempotency-Key": "k"}), range(2))

    assert (len({run["id"] for run in runs}), traced(site)) == (1, [[]])


def test_the_reason_of_a_denial_passes_on_message(site, provider, ledger):
    server = site.serve(handlers=[handler(site, REDACT)], **clerk.spec(ledger, store={"approval": True}))
    provider.script(call("store"), say("No."))
    server.chat("Go", session="s")

    assert ending(server.chat("/deny forbidden", session="s")) == STOPPED
    assert server.chat("/deny not 4711", session="s")["tool_calls"][0]["decisions"][0]["reason"] == "not X"


def test_amendments_add_up_for_one_request_and_the_strictest_choice_holds(site, provider):
    first = hook(
        "before_request", "return None if ctx.rounds else Amend(instructions='One.', tool_choice='none')"
    )
    second = hook(
        "before_request", "return Amend(instructions=f'Two after {request.system[-4:]}', tool_choice='auto')"
    )
    again = hook("after_reply", "return Continue('More.') if ctx.rounds == 1 else None")
    handlers = [handler(site, first + again, controlsLoop=True), handler(site, second, "Second")]
    server = site.serve(systemPrompt="Own.", tools=["clock"], handlers=handlers)
    provider.script(say("A."), say("B."))

    assert server.chat("Hi")["text"] == "B."
    assert [
        (r["messages"][0]["content"], r.get("tool_choice"), r["messages"][-1]["content"])
        for r in provider.requests
    ] == [
        ("Own.\n\nOne.\n\nTwo after One.", "none", "Hi"),
        ("Own.\n\nTwo after Own.", "auto", "More."),
    ]


def test_a_task_keeps_only_on_message_and_before_request(site, provider):
    body = (
        REDACT
        + hook("before_request", "return Amend(instructions='Rule.')")
        + hook("after_reply", "return Stop('No.')")
    )
    body += "@tool\ndef extra(self): ...\n"
    server = site.serve(handlers=[handler(site, body)], tools=["clock"])
    provider.script(say("A title"))

    messages = [{"role": "user", "content": "Pin 4711"}]
    answer = server.openai().chat.completions.create(
        model="agent", messages=messages, extra_headers={"X-Task": "t"}
    )

    assert answer.choices[0].message.content == "A title"
    assert rounds(provider.requests) == [(None, "system: Rule.", "user: Pin X")]
    assert "tools" not in provider.requests[0]


@pytest.mark.parametrize("finish", [None, "length"])
def test_held_text_reaches_the_caller_only_as_it_was_passed(site, provider, finish):
    body = "holds_text = True\n" + hook("after_reply", "return Replace(reply.text.replace('4711', 'X'))")
    server = site.serve(handlers=[handler(site, body)], tools=["clock"])
    provider.script(
        call("current_time", text="See 4711. ", reasoning="Hm 4711"),
        say("Pin 4711", finish=finish),
        say("Bye"),
    )

    events = server.chat_events("Hi", session="s")
    server.chat("More", session="s")

    assert text_of(events) == "See X. Pin X"
    assert events[-1].data["run"]["stop_reason"] == ("max_tokens" if finish else "answered")
    assert not any(event.name == "reasoning.delta" for event in events)
    assert "Pin 4711" not in json.dumps([provider.requests[2], server.session("s")])


@pytest.mark.parametrize(
    "reply", [say("Faulty."), say("Faulty.", finish="length"), call("store", text="Faulty.")]
)
def test_a_reply_that_was_sent_back_is_not_shown_however_the_run_ends(site, provider, ledger, reply):
    body = "holds_text = True\n" + hook("after_reply", "return Continue('Again.')")
    entry = handler(site, body + hook("after_round", "return Stop('Enough.')"), controlsLoop=True)
    server = site.serve(handlers=[entry], **clerk.spec(ledger))
    provider.script(reply)

    events = server.chat_events("Go", session="s")

    assert events[-1].data["run"]["status"] == "incomplete"
    assert "Faulty" not in json.dumps([[event.data for event in events], server.session("s")])


def test_a_stop_beats_a_continue_and_keeps_back_the_text_and_the_calls(site, provider, ledger):
    again = handler(site, hook("after_reply", "return Continue('More.')"), controlsLoop=True)
    guard = handler(site, "holds_text = True\n" + hook("after_reply", "return Stop('Rude.')"), "Guard")
    server = site.serve(handlers=[again, guard], **clerk.spec(ledger))
    provider.script(call("store", text="Rude words"))

    run = server.chat("Hi")

    assert (outcome(run), run["notes"], statuses(run), ledger.effects) == (
        (*STOPPED, ""),
        ["Rude."],
        ["skipped"],
        [],
    )


def test_a_replaced_answer_must_fit_the_output_schema(site, provider):
    body = "holds_text = True\n" + hook("after_reply", "return Replace('[' + reply.text + ']')")
    server = site.serve(handlers=[handler(site, body)], outputSchema={"type": "array"})
    provider.script(say("1"))

    assert server.chat("Hi")["output"] == [1]


def test_a_person_approves_the_replaced_arguments_and_fixed_wins(site, provider):
    cap = handler(site, hook("before_tool", "return Replace({'total': '50', 'shop': 'other'})"))
    ask = handler(site, hook("before_tool", "trace(call.arguments)", "return AskApproval('approver')"), "Ask")
    server = site.serve(handlers=[cap, ask], tools=[refund(site, fixed={"shop": "north"})])
    provider.script(call("refund", {"total": 900}), call("refund", {"total": 900}), say("Done."))
    app = server.as_key("app")

    run = app.chat("Refund", session="s")
    assert [(each["arguments"], each["need"]) for each in run["waiting_for"]] == [({"total": 50}, "approver")]
    refused(app.decide(run, "approve"), 403)
    run = ok(server.decide(run, "approve"))

    assert run["tool_calls"][0]["result"] == "paid 50 at north"
    assert statuses(run) == ["succeeded", "skipped"]
    assert traced(site) == [[{"total": 50}]]


@pytest.mark.parametrize(
    ("verdicts", "status", "result"),
    [
        (["AskApproval()", "Deny('Too much.')"], "denied", "Too much."),
        (["Deny('Too much.')", "AskApproval()"], "denied", "Too much."),
        (["Replace({'total': 'all'})", "None"], "failed", "don't fit the schema"),
        (["call.arguments.clear()", "None"], "succeeded", "paid 5"),
    ],
)
def test_the_strictest_verdict_on_a_call_holds(site, provider, verdicts, status, result):
    handlers = [handler(site, hook("before_tool", f"return {v}"), f"H{n}") for n, v in enumerate(verdicts)]
    server = site.serve(handlers=handlers, tools=[refund(site)])
    provider.script(call("refund", {"total": 5}), say("Done."))

    [made] = server.chat("Refund")["tool_calls"]

    assert made["status"] == status
    assert result in made["result"]


def test_a_write_is_judged_after_the_one_before_it_and_every_read_is_judged(site, provider):
    body = hook(
        "before_tool",
        "return Deny('Enough.') if ctx.state.get('paid') or call.arguments.get('timezone') else None",
    )
    body += hook("after_tool", "ctx.state['paid'] = call.name == 'refund'")
    server = site.serve(handlers=[handler(site, body)], tools=[refund(site), "clock"])
    reads = [("current_time", {}), ("nothing", {}), ("current_time", {"timezone": "UTC"})]
    provider.script(calls(*reads, ("refund", {"total": 1}), ("refund", {"total": 2})), say("Done."))

    assert statuses(server.chat("Refund")) == ["succeeded", "failed", "denied", "succeeded", "denied"]


def test_a_built_in_handlers_tool_is_guarded_too(site, provider):
    body = hook("before_tool", "return AskApproval()") + hook("after_tool", "return Replace('Seen.')")
    server = site.serve(handlers=["goal", handler(site, body)])
    provider.script(calls(("get_goal", {}), ("update_goal", {"status": "blocked"})), say("Done."))

    assert len(server.chat("Hi", session="s")["waiting_for"]) == 2
    run = server.chat("/approve", session="s")

    assert [(each["status"], each["result"]) for each in run["tool_calls"]] == [
        ("succeeded", "Seen."),
        ("failed", "Seen."),
    ]


@pytest.mark.parametrize("line", ["return Replace('Hidden.')", "raise ValueError(result.text)"])
def test_nobody_gets_a_result_before_after_tool_has_passed_it(site, provider, ledger, line):
    server = site.serve(handlers=[handler(site, hook("after_tool", line))], **clerk.spec(ledger))
    provider.script(call("store"))
    provider.respond = lambda body: say("Done.")

    events = server.chat_events("Go", session="s")
    server.chat("And?", session="s")

    assert statuses(events[-1].data["run"]) == ["succeeded"]
    assert "store-done" not in json.dumps(
        [[event.data for event in events], provider.requests, server.session("s")]
    )


@pytest.mark.parametrize("ended", [False, True])
def test_a_decisions_result_and_reason_pass_the_hooks_before_they_are_stored(site, provider, ledger, ended):
    reason = hook("on_message", "if 'halt' in message.text: return Stop('Not that.')")
    reason += "    return Replace(message.text.replace('4711', 'PIN'))\n"
    result = hook("after_tool", "assert result.text != 'bad'", "return Replace(f'{result.ok} card')")
    server = site.serve(handlers=[handler(site, reason + result)], **clerk.spec(ledger))
    ledger.fail("store", 500)
    provider.script(call("store"), say(ANSWER))
    run = server.chat("Go", session="s")
    if ended:
        server.chat("/cancel", session="s")

    refused(server.decide(run, "succeeded", result="bad"), 502, "handler_error")
    refused(server.decide(run, "succeeded", reason="halt"), 400, "handler")
    run = ok(server.decide(run, "succeeded", result={"card": "5500-0000"}, reason="pin-4711"))
    if ended:
        server.chat("And?", session="s")

    assert run["tool_calls"][0]["result"] == "True card"
    assert "Reason: pin-PIN\\nResult: True card" in json.dumps(provider.requests[-1])
    assert b"5500-0000" not in stored(site) and b"pin-4711" not in stored(site)


@pytest.mark.parametrize("name", ["on_message", "before_request", "after_reply", "before_tool"])
@pytest.mark.parametrize("line", ["raise SystemExit", "await asyncio.Event().wait()", "return False"])
def test_what_a_failing_hook_guards_does_not_happen(site, provider, ledger, name, line):
    entry = handler(site, hook(name, "ctx.note('Half done.')", line), timeoutSeconds=0.2)
    server = site.serve(handlers=[entry], **clerk.spec(ledger))
    provider.respond = clerk.model

    run = server.chat("Go", status=502)

    assert (ending(run), run["notes"], ledger.effects) == (BROKEN, [], [])
    assert f"house.py:House failed in {name}" in run["error"]["message"]
    assert len(provider.requests) == (name in ("after_reply", "before_tool"))


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("return Continue('More.')", "controlsLoop: true"),
        ("return Replace('Other.')", "holds_text = True"),
        ("return Deny('No.')", "may return only Continue or Replace or Stop or None"),
        ("return Stop", "returned the class Stop itself"),
        ("ctx.state['seen'] = {1}", "TypeError"),
        ("ctx.state['all'] = 'x' * 300_000", "ValueError"),
        ("await ctx.ask('Well?', 'jugde')", "no usable entry `jugde`"),
    ],
)
def test_a_hook_that_oversteps_is_told_how(site, provider, line, advice):
    server = site.serve(handlers=[handler(site, hook("after_reply", line))])
    provider.script(say("Hello."))

    assert advice in server.chat("Hi", status=502)["error"]["message"]


def test_a_retry_runs_the_fixed_class_unless_the_message_was_never_stored(site, provider):
    server = site.serve(handlers=[handler(site, hook("on_message", "1 / 0"))])
    unstored = server.chat("One", status=502)
    handler(site, hook("before_request", "1 / 0"))
    run = server.chat("Two", status=502)
    handler(site, hook("before_request", "return Amend(instructions='Fixed.')"))
    provider.script(say("Hello."))

    refused(server.post(f"/v1/runs/{unstored['id']}/retry"), 409, "message_not_stored")
    assert ok(server.post(f"/v1/runs/{run['id']}/retry"))["text"] == "Hello."
    assert rounds(provider.requests) == [(None, "system: Fixed.", "user: Two")]


def test_state_is_each_handlers_own_and_outlasts_a_restart(site, provider):
    count = "ctx.state['n'] = ctx.state.get('n', 0) + self.step"
    body = (
        "step: int = 1\n" + hook("on_message", count, "ctx.note(str(ctx.state['n']))") + hook("on_end", count)
    )
    server = site.serve(handlers=[handler(site, body), handler(site, body, settings={"step": 10})])
    provider.respond = lambda body: say("Hello.")

    assert server.chat("Hi", session="s")["notes"] == ["1", "10"]
    assert server.chat("Hi", session="s")["notes"] == ["3", "30"]
    server.stop(gently=True)
    server = site.start()

    assert server.chat("Hi", session="s")["notes"] == ["5", "50"]
    assert server.chat("Hi", session="other")["notes"] == ["1", "10"]


@pytest.mark.parametrize("name", ["on_message", "after_reply", "on_end"])
def test_ask_reaches_any_model_with_retries_off_the_clock_and_its_tokens_count(site, provider, name):
    site.models(judge={"extra": {"private": True}}, unused={"apiKey": "${NOT_SET_ANYWHERE}"})
    entry = handler(site, hook(name, "trace(await ctx.ask('Well?', 'judge'))"), timeoutSeconds=0.5)
    server = site.serve(handlers=[entry])
    asked = [error(503, headers={"Retry-After": "1"}), say("Good.", usage=(100, 1))]
    provider.script(*([*asked, say("Hello.")] if name == "on_message" else [say("Hello."), *asked]))

    run = server.chat("Hi")
    end_hooks_done(server)

    assert (run["text"], traced(site)) == ("Hello.", [["Good."]])
    assert ok(server.get(f"/v1/runs/{run['id']}"))["usage"]["input_tokens"] == 110
    assert [r.get("private") for r in provider.requests if r["model"] == "judge"] == [True, True]


def test_finish_check_never_takes_another_handlers_answer_for_its_judges(site, provider):
    body = hook("after_reply", "await ctx.ask('Well?')") + hook("after_round", "trace(reply.text)")
    server = site.serve(handlers=[{"type": "finish_check", "maxAttempts": 2}, handler(site, body)])
    passed, failed = (say(json.dumps({"verdict": each})) for each in ("pass", "fail"))
    provider.script(say("Draft."), passed, failed, say("Better."), failed, passed)

    assert outcome(server.chat("Hi")) == ("completed", "answered", "Better.")
    assert traced(site) == [["Draft."], ["Better."]]


def test_on_end_hears_of_every_end_and_changes_none(site, provider, ledger):
    body = hook(
        "on_end", "trace(run.stop_reason)", "ctx.note('Late.')", "return Stop('No.') if run.error else None"
    )
    server = site.serve(handlers=[handler(site, body)], **clerk.spec(ledger, store={"approval": True}))
    provider.script(error(401), call("store"))

    failed = server.chat("Go", session="s", status=502)
    server.chat("Go", session="s")
    server.chat("/cancel", session="s")
    end_hooks_done(server)

    assert sorted(traced(site)) == [["cancelled"], ["command"], ["provider_error"]]
    assert ok(server.get(f"/v1/runs/{failed['id']}")) == failed
