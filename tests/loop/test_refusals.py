"""Requests that providers refuse, and how a run or its session gets past them."""

import json

import pytest

from tests.providers.chunks import DONE, delta, frame, stream
from tests.support.client import ok, text_of
from tests.support.provider import call, error, say

BAD_CALL = {"code": "tool_use_failed", "message": "Failed to call a function."}


def turns(request):
    return [(message["role"], message["content"]) for message in request["messages"]]


def test_a_refused_sampling_setting_is_left_out_for_the_rest_of_the_run(site, provider):
    settings = {"temperature": 0.2, "topP": 0.9, "extra": {"top_k": 3}}
    server = site.serve(tools=["clock"], modelSettings=settings, limits={"maxRetries": 0})
    provider.script(error(400, "`temperature` is deprecated."), error(400, "Unsupported: 'top_k'"))
    provider.script(call("current_time"), say("Noon."))

    run = server.chat("Time?")

    sent = [sorted(request.keys() & {"temperature", "top_p", "top_k"}) for request in provider.requests]
    assert sent == [["temperature", "top_k", "top_p"], ["top_k", "top_p"], ["top_p"], ["top_p"]]
    assert "`temperature`" in run["notes"][0] and "`top_k`" in run["notes"][1]
    rebuilt = [ok(server.get(f"/admin/api/runs/{run['id']}/requests/{n}"))["body"] for n in (1, 2)]
    assert rebuilt == provider.requests[2:]


def test_a_refusal_of_a_setting_that_was_not_sent_fails(site, provider):
    provider.script(error(400, "Set a temperature."))
    assert site.serve().chat("Hi", status=502)["stop_reason"] == "provider_error"


def test_an_unanswered_message_and_the_next_are_one_turn(site, provider):
    server = site.serve(limits={"maxRetries": 0})
    provider.script(error(503), say("Hello."))
    server.chat("Hi", session="s", status=502)
    server.chat("Hello?", session="s")
    assert turns(provider.requests[1]) == [("user", "Hi\n\nHello?")]


@pytest.mark.parametrize(
    "roles", ["system", "user assistant", "system assistant", "assistant user user assistant assistant"]
)
def test_any_history_of_a_client_alternates_and_ends_with_the_user(site, provider, roles):
    provider.script(say("Hello."))
    messages = [{"role": role, "content": f"Text {n}"} for n, role in enumerate(roles.split())]

    answer = site.serve().openai().chat.completions.create(model="agent", messages=messages)

    assert answer.choices[0].message.content == "Hello."
    sent = [role for role, _ in turns(provider.requests[0]) if role != "system"]
    assert sent == ["user", "assistant"] * (len(sent) // 2) + ["user"]
    assert all(message["content"] in json.dumps(provider.requests) for message in messages)


@pytest.mark.parametrize(
    "refusal", [error(413), error(400, code="content_filter"), say("", finish="content_filter")]
)
def test_a_refused_message_leaves_the_history_but_not_the_transcript(each_database, site, provider, refusal):
    server = site.serve()
    provider.script(say("Hello."), refusal, say("Yes."))
    server.chat("Hi", session="s")
    server.send_chat("Refused", session="s")
    server.stop()
    server = site.start()

    server.chat("hello?", session="s")

    assert turns(provider.requests[2]) == [("user", "Hi"), ("assistant", "Hello."), ("user", "hello?")]
    assert "Refused" in [message["text"] for message in server.session("s")["messages"]]


def test_a_refusal_in_unknown_words_does_not_block_the_session_for_good(site, provider):
    server = site.serve()
    provider.script(error(400, "No."), error(400, "No."), say("Yes."))
    for text in ("Refused", "hello?", "Again"):
        server.send_chat(text, session="s")
    assert turns(provider.requests[2]) == [("user", "Again")]


def test_a_result_that_was_too_long_keeps_only_its_start(site, provider):
    site.write("t.py", 'def dump():\n    """Dumps."""\n    return "row " * 2000\n')
    server = site.serve(tools=[{"type": "python", "function": "t.py:dump"}])
    provider.script(call("dump"), error(413), error(413), say("Yes."))
    run = server.chat("Dump", session="s", status=502)
    ok(server.post(f"/v1/runs/{run['id']}/retry"), 502)
    server.chat("hello?", session="s")
    assert [json.dumps(request).count("row ") for request in provider.requests[1:]] == [2000, 2000, 250]


def test_a_malformed_call_is_tried_again_and_required_stays(site, provider):
    server = site.serve(tools=["clock"], handlers=["agent_mode"])
    server.chat("/agent on", session="s")
    provider.script(stream(delta(content="So"), frame(error=BAD_CALL), DONE))
    provider.script(error(400, **BAD_CALL), call("current_time"), error(401))
    server.chat("Time?", session="s", status=502)
    assert [request["tool_choice"] for request in provider.requests] == ["required"] * 4


@pytest.mark.parametrize(("failures", "status"), [(2, "completed"), (3, "failed")])
def test_a_malformed_call_after_shown_text_gets_a_round_of_its_own(site, provider, failures, status):
    provider.script(*[stream(delta(reasoning="Hm"), frame(error=BAD_CALL))] * failures)
    provider.script(*[say("Noon.")] * (3 - failures))
    events = site.serve(tools=["clock"]).chat_events("Time?")
    assert (events[-1].data["run"]["status"], text_of(events)) == (status, "Noon." * (3 - failures))
    assert "malformed" in turns(provider.requests[1])[-1][1]


def test_azure_is_asked_for_its_reasoning_unless_the_model_has_none(site, provider):
    site.models(default={"provider": "azure"})
    provider.script(error(400, "Encrypted content is not supported with this model."), say("Hello."))
    site.serve().chat("Hi")
    assert [request.get("include") for request in provider.requests] == [
        ["reasoning.encrypted_content"],
        None,
    ]


def test_deepseek_gets_reasoning_content_on_every_assistant_message(site, provider):
    site.models(default={"provider": "deepseek"})
    server = site.serve()
    provider.script(say("One."), say("Two.", reasoning="Hm."), say("Three."))
    for _ in range(3):
        server.chat("More", session="s")
    assert [each["reasoning_content"] for each in provider.requests[2]["messages"][1::2]] == ["", "Hm."]


def test_llamacpp_is_forced_to_call_only_after_a_user_message(site, provider):
    site.models(default={"provider": "llamacpp"})
    server = site.serve(tools=["clock"], handlers=["agent_mode"])
    server.chat("/agent on", session="s")
    provider.script(call("current_time"), say("Noon."), error(401))
    server.chat("Time?", session="s", status=502)
    assert [request["tool_choice"] for request in provider.requests] == ["required", "auto", "required"]


@pytest.mark.parametrize(("read", "noted"), [(4096, True), (9500, False)])
def test_a_note_says_when_ollama_has_dropped_messages(site, provider, read, noted):
    site.models(default={"provider": "ollama"})
    provider.script(say("Hello.", usage=(read, 5)))
    assert ("OLLAMA_CONTEXT_LENGTH" in "".join(site.serve().chat("word " * 8000)["notes"])) == noted


def test_only_the_first_run_pays_for_a_refused_setting(site, provider):
    server = site.serve(modelSettings={"reasoningEffort": "low"})
    site.preset("other", modelSettings={"reasoningEffort": "high"})
    server.reload()
    provider.script(error(400, "Unsupported parameter: 'reasoning.effort'"), say("A."), say("B."), say("C."))

    first, second, other = (server.chat("Hi", preset) for preset in ("agent", "agent", "other"))

    assert [request.get("reasoning_effort") for request in provider.requests] == ["low", None, None, "high"]
    assert first["notes"] == second["notes"] != other["notes"]
    assert ok(server.get(f"/admin/api/runs/{second['id']}/requests/1"))["body"] == provider.requests[2]


def strict_server(body):
    """Refuses as the models behind gateways do."""
    messages = body["messages"]
    roles = " ".join(message["role"] for message in messages)
    asked = [message for message in messages if "tool_calls" in message]
    faults = {
        "Extra inputs are not permitted: stream_options": "stream_options" in body,
        "Use 'max_completion_tokens' instead.": "max_tokens" in body,
        "Unexpected role 'user' after role 'tool'": "tool user" in roles,
        "Tool call IDs should be alphanumeric strings with length 9!": "long_call_id" in json.dumps(asked),
        "reasoning_content is missing": any("reasoning_content" not in message for message in asked),
        "Function call is missing a thought_signature": asked and "signature" not in json.dumps(asked),
        "Text must not be empty": any(message["content"] == "" for message in messages),
    }
    if fault := next((words for words, found in faults.items() if found), None):
        return error(400, fault)
    return say("Hello.") if asked else call("nothing", id="long_call_id")


def test_a_dialect_is_learnt_from_refusals(site, provider):
    site.write("t.py", 'def nothing():\n    """Does nothing."""\n    return ""\n')
    tools = [{"type": "python", "function": "t.py:nothing"}]
    server = site.serve(
        tools=tools, limits={"maxRounds": 1, "maxRetries": 0}, modelSettings={"maxTokens": 99}
    )
    provider.respond = strict_server
    assert server.chat("Go", session="s")["stop_reason"] == "max_rounds"
    assert server.chat("Hello?", session="s")["text"] == "Hello."

    sent = len(provider.requests)
    assert server.chat("Again", session="s")["text"] == "Hello."
    assert len(provider.requests) == sent + 1


@pytest.mark.parametrize("field", ["stream_options", "temperature"])
def test_nothing_is_learnt_from_a_change_that_did_not_help(site, provider, field):
    server = site.serve(modelSettings={"temperature": 0})
    provider.script(*[error(400, f"Can't take the message 'Explain {field}'")] * 2, say("Hello."))
    assert server.chat(f"Explain {field}", status=502)["stop_reason"] == "provider_error"
    server.chat("Hi")
    assert [field in request for request in provider.requests] == [True, False, True]


def test_input_that_a_provider_does_not_count_is_estimated(site, provider):
    provider.script(say("Hello.", usage=(0, 5)))
    usage = site.serve().chat("Hi")["usage"]
    assert usage["input_tokens"] > 0 and (usage["output_tokens"], usage["estimated"]) == (5, True)
