import json

import pytest

from tests.handlers.requests import outcome, rounds
from tests.presets.files import problem
from tests.support.client import text_of
from tests.support.provider import call, say

SCHEMA = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}
GOOD = '{"total": 7}'
AGAIN = "\nGive the whole answer again, as JSON alone that fits the schema."
ASK = {"model": "agent", "messages": [{"role": "user", "content": "Total?"}]}


def test_an_answer_is_held_back_and_sent_back_until_it_fits(site, provider):
    server = site.serve(systemPrompt="Add.", outputSchema=SCHEMA)
    provider.script(say("Seven"), say('{"total": "7"}'), say(f"```json\n{GOOD}\n```"))

    events = server.chat_events("Total?", session="s")

    run = events[-1].data["run"]
    assert (outcome(run), run["output"]) == (("completed", "answered", GOOD), {"total": 7})
    assert text_of(events) == GOOD
    assert [message["text"] for message in server.session("s")["messages"]] == ["Total?", GOOD]
    first, second, third = rounds(provider.requests)
    assert first[1].startswith("system: Add.\n\n") and first[1].endswith(json.dumps(SCHEMA))
    assert second[2].startswith("user: Your answer is not JSON")
    misfit = "total: '7' is not of type 'number'"
    assert third[2] == f"user: Your answer does not fit the output schema: {misfit}.{AGAIN}"


def test_the_third_misfit_ends_the_run(site, provider):
    provider.script(say("{}"), say("[" * 5000), say("{}"))
    run = site.serve(outputSchema=SCHEMA).chat("Total?")
    assert (outcome(run), run["output"]) == (("incomplete", "invalid_output", "{}"), None)
    assert run["notes"] == [
        "After 3 attempts the answer does not fit the output schema: 'total' is a required property."
    ]


def test_a_handler_sees_only_answers_that_fit(site, provider):
    provider.script(say("Seven"), say(GOOD), say('{"verdict": "pass"}'))
    run = site.serve(outputSchema=SCHEMA, handlers=["finish_check"]).chat("Total?")
    assert run["output"] == {"total": 7}
    assert json.loads(provider.requests[2]["messages"][1]["content"])["draft"] == GOOD


def test_an_answer_that_is_cut_short_is_no_output(site, provider):
    provider.script(say("12", finish="length"))
    run = site.serve(outputSchema={"type": "number"}).chat("Total?")
    assert (run["stop_reason"], run["output"]) == ("max_tokens", None)


@pytest.mark.parametrize("stream", [False, True])
def test_an_openai_client_gets_the_json_alone(site, provider, stream):
    missing = {"type": "python", "function": "no_such_module:f"}  # it gives a note
    client = site.serve(outputSchema=SCHEMA, tools=["clock", missing]).openai()
    provider.script(call("current_time", text="Let me look."), say(GOOD))

    answer = client.chat.completions.create(**ASK, stream=stream)

    pieces = [chunk.choices[0].delta for chunk in answer] if stream else [answer.choices[0].message]
    assert "".join(piece.content or "" for piece in pieces) == GOOD


def test_commands_and_tasks_answer_in_plain_text(site, provider):
    create = site.serve(outputSchema=SCHEMA).openai().chat.completions.create
    provider.script(say("A title"))
    assert create(**ASK, extra_headers={"X-Task": "title"}).choices[0].message.content == "A title"
    assert provider.requests[0]["messages"] == ASK["messages"]
    assert "response_format" not in provider.requests[0]
    command = {"messages": [{"role": "user", "content": "/new"}], "extra_headers": {"X-Session-Id": "s"}}
    assert create(**ASK | command).choices[0].message.content == "Started a fresh context."


@pytest.mark.parametrize(
    "schema", ["{type: thing}", "{required: total}", "{$ref: 'http://127.0.0.1:9/s.json'}", "{pattern: '('}"]
)
def test_a_bad_schema_is_a_problem(schema):
    assert problem(f"outputSchema: {schema}").code == "invalid-schema"
