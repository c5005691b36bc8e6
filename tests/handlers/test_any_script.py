"""Whatever the model replies, a run ends within its bounds and every call has exactly one result."""

import itertools
import json
import random

import pytest

from tests.handlers.requests import FILES
from tests.support.client import ok
from tests.support.provider import calls, error, say

MAX_ROUNDS, MAX_RETRIES, MAX_CONTINUATIONS, MAX_ATTEMPTS = 8, 1, 1, 2
CHECK = {"type": "finish_check", "model": "judge", "maxAttempts": MAX_ATTEMPTS}
HANDLERS = {
    "agent_mode": ("agent_mode", ["/agent on", "/agent on", "/agent off"]),
    "goal": (
        {"type": "goal", "maxContinuations": MAX_CONTINUATIONS},
        ["/goal Ship", "/goal pause", "/goal resume", "/goal clear", "/goal clear"],
    ),
    "judge": (CHECK, []),
    "required_tools": (CHECK | {"requireTools": ["write_file"], "criteria": "Saved."}, []),
}
CALLS = [
    ("current_time", {}),
    ("current_time", {}, "same_id"),
    ("current_time", '{"broken'),
    ("no_such_tool", {}),
    ("write_file", {"path": "a.md", "content": "A"}),
    ("tool_registry", {"action": "activate", "names": ["current_time", "write_file"]}),
    ("start_agent_mode", {}),
    ("stop_agent_mode", {}),
    ("get_goal", "[]"),
    ("create_goal", {"objective": "Ship", "token_budget": 40}),
    ("create_goal", {"objective": " ", "token_budget": None}),
    ("update_goal", {"status": "complete"}),
    ("update_goal", {"status": "blocked"}),
]
VERDICTS = [
    *[say(json.dumps({"verdict": word})) for word in ("pass", "fail", "fail")],
    say("Hm."),
    error(400),
]


def any_reply(dice, number):
    text = f"reply-{number}."
    if dice.random() < 0.12:
        quota = error(429, code="insufficient_quota")
        return dice.choice([say(""), say(text, finish="length"), say(text).cut(events=1), error(400), quota])
    if dice.random() < 0.4:
        return say(text, usage=dice.choice([None, (10, 5)]))
    return calls(*dice.choices(CALLS, k=dice.randint(1, 3)), finish=dice.choice([None] * 20 + ["length"]))


def assert_every_call_has_one_result(messages):
    owed, seen = [], set()
    for message in messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] == owed.pop(0)
            continue
        assert not owed
        owed = [call["id"] for call in message.get("tool_calls", ())]
        assert len(seen | set(owed)) == len(seen) + len(owed)
        seen.update(owed)
    assert not owed


def new_hidden_messages(requests, start):
    def count(request):
        return sum(m["role"] == "user" and m["content"].startswith(start) for m in request["messages"])

    return count(requests[-1]) - count(requests[0]) if requests else 0


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", HANDLERS)
def test_any_script_ends_within_bounds_with_one_result_a_call(site, provider, kind, seed):
    dice, numbers = random.Random(f"{kind} {seed}"), itertools.count()
    handler, commands = HANDLERS[kind]
    site.models(judge={})
    server = site.serve(
        handlers=[handler],
        tools=["clock", FILES | {"approval": True}, *["tool_registry"] * (seed % 2)],
        limits={"maxRounds": MAX_ROUNDS, "maxRetries": MAX_RETRIES},
    )
    provider.respond = lambda body: (
        dice.choice(VERDICTS) if body["model"] == "judge" else any_reply(dice, next(numbers))
    )

    for turn in range(30):
        session, first = str(turn // 10), len(provider.requests)
        message = dice.choice(["Work", "Work", "Work", *commands])
        if dice.random() < 0.5:
            run = server.chat_events(message, session=session)[-1].data["run"]
        else:
            run = server.send_chat(message, session=session).json()
        while run["status"] == "waiting":
            call = next(i for i, made in enumerate(run["tool_calls"]) if made["status"] == "pending")
            word = dice.choice(["approve", "approve", "deny", "cancel"])
            if word == "cancel":
                run = ok(server.post(f"/v1/runs/{run['id']}/cancel"))
            else:
                run = server.decide(run, word, call).json()

        requests = [request for request in provider.requests[first:] if request["model"] == "default"]
        assert run["ended_at"] and run["stop_reason"] not in ("internal_error", "deadline")
        assert run["status"] != "incomplete" or run["notes"]
        assert len({json.dumps(request) for request in requests}) <= MAX_ROUNDS
        assert len(requests) <= MAX_ROUNDS * (1 + MAX_RETRIES)
        assert len(provider.requests) - first - len(requests) <= MAX_ATTEMPTS
        assert new_hidden_messages(requests, "The goal was") <= MAX_CONTINUATIONS
        assert new_hidden_messages(requests, "Your answer failed") < MAX_ATTEMPTS
        assert all(made["result"] and made["status"] != "pending" for made in run["tool_calls"])
        if handler != "agent_mode" and handler["type"] == "finish_check":
            shown = [m for m in server.session(session)["messages"] if m["run"] == run["id"]]
            assert [m["text"] for m in shown if m["role"] == "assistant"] in ([], [run["text"]])

    # One more message shows what each session's last run left in the history.
    for session in "012":
        server.send_chat("Work", session=session)
    for request in provider.requests:
        assert_every_call_has_one_result(request["messages"])
        texts = [message["content"] or "" for message in request["messages"]]
        assert not any(
            all(t.startswith("Agent Mode is on. Call") for t in texts[i : i + 5 : 2])
            for i in range(len(texts) - 4)
        )
