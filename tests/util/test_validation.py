import asyncio
import itertools
import json
import threading

import pytest
from jsonschema import Draft202012Validator

from presetd.errors import ToolError
from presetd.util.patterns import BadPattern, check_pattern, matches
from presetd.util.validation import Validator, without_blocking
from tests.support.provider import call, say

EMAIL = r"^([a-zA-Z0-9]+[._-]?)+@[a-z]+\.[a-z]{2,}$"
ENDLESS = r"^(?=a)(a|aa)+$"
LETTERS = "a" * 60 + "!"
MULTIPLYING = {
    "$ref": "#/$defs/d0",
    "$defs": {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": {}},
}


@pytest.mark.parametrize("prefix", ["", "(?=)"], ids=["linear", "backtracking"])
@pytest.mark.parametrize(
    ("pattern", "fitting", "other"),
    [
        (r"^\p{L}+$", "Müller", "M1"),
        (r"^[\p{Script=Greek}\P{Letter}]+$", "λ1", "a"),
        (r"^(?=.*\d)(?!.*\s).{4,}$", "abc1", "ab 1"),
        (r"(?<!-)\b\d+$", "a 12", "-12"),
        (r"^(?<q>['x]).*\k<q>$", "'a'", "'ax"),
        (r"^\d+$", "12", "12\n"),
        (r"^\d+$", "12", "१२"),
        (r"^[\w-.]+$", "a-b.c", "a,b"),
        (r"^[+-\d]+$", "-1", "."),
        (r"^[^\W\d]\D$", "aé", "1a"),
        (r"^\S\s[\S]$", "a\xa0é", "\ufeff b"),
        (r"^\u{1F600}\uD83D\uDE00\u002E\cJ$", "😀😀.\n", "😀😀a\n"),
        (r"^[^]$|[]", "\n", "ab"),
        (r"^a.b$", "aéb", "a\rb"),
        (r"^/a{id}[$.[]\/$", "/a{id}$/", "/a$/"),
        (r"(?i)\A(?P<n>a){,2}\Z", "Aa", "aaa"),
        (r"^.$", "\ud800", "\ud800a"),
        (EMAIL, "a.b@c.de", "a" * 41),
    ],
)
def test_a_pattern_means_the_same_in_both_engines(prefix, pattern, fitting, other):
    check_pattern(pattern + prefix)
    assert matches(pattern + prefix, fitting, 5)
    assert not matches(pattern + prefix, other, 5)


@pytest.mark.parametrize(
    "pattern",
    [
        "(",
        "[a",
        "\\",
        r"\p{Nope}",
        r"\u{110000}",
        "a{999999999}",
        "((a{99}){99}){99}",
        "(" * 30 + "a" + ")+" * 30,
    ],
)
def test_what_is_no_pattern_or_would_fill_the_memory_is_refused(pattern):
    with pytest.raises(BadPattern):
        check_pattern(pattern)


@pytest.mark.parametrize("pattern", ["^(a|aa)+$", EMAIL])
def test_a_pattern_that_would_backtrack_for_years_gets_its_true_answer(pattern):
    [fault] = Validator({"pattern": pattern}).faults("a" * 5000 + "@!")
    assert "does not match" in fault


@pytest.mark.parametrize(
    "schema",
    [
        {"propertyNames": {"pattern": ENDLESS}},
        {"propertyNames": {"not": {"pattern": ENDLESS}}},
        {"propertyNames": {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": ENDLESS}},
        {"patternProperties": {ENDLESS: {}}},
        {"additionalProperties": False, "patternProperties": {ENDLESS: {}}},
        {"unevaluatedProperties": False, "allOf": [{"patternProperties": {ENDLESS: {}}}]},
    ],
)
def test_a_match_that_does_not_end_is_given_up_and_never_passes(schema):
    with pytest.raises(ToolError, match="too long to check"):
        Validator(schema).faults({LETTERS: 1})


def test_references_that_multiply_are_given_up():
    with pytest.raises(ToolError, match="too large to check"):
        Validator(MULTIPLYING).faults(1)


def test_two_thousand_objects_are_checked_for_repeats():
    item = {"type": "object", "properties": {"id": {"type": "integer"}, "name": {"type": "string"}}}
    validator = Validator({"uniqueItems": True, "items": item})
    rows = [{"id": n, "name": "a"} for n in range(2000)]
    assert validator.faults(rows) == []
    assert "[7] and [2000]" in validator.faults([*rows, {"name": "a", "id": 7}])[0]


def test_the_replaced_keywords_agree_with_jsonschema():
    a, number = {"properties": {"a": {"type": "integer"}}}, {"type": "number"}
    parts = [
        {},
        a,
        {"patternProperties": {"^b": number}},
        {"$ref": "#/$defs/a"},
        {"anyOf": [a, {"properties": {"b": number}}, {"prefixItems": [number]}]},
        {"allOf": [{"additionalProperties": number, "items": number}]},
        {"allOf": [{"unevaluatedProperties": True, "unevaluatedItems": True}]},
        {
            "if": {"required": ["a"], **a},
            "then": {"properties": {"b": {}}},
            "else": {"properties": {"c": {}}},
        },
        {"dependentSchemas": {"b": {"properties": {"a": {}, "b": {}}}}},
        {"prefixItems": [{}], "contains": number},
    ]
    values = [{}, {"a": 1}, {"a": True}, {"a": 1, "b": 2}, {"b": "x"}, {"c": 1}, "a", [], ["x", 1], [1, "x"]]
    values += [[1, 1.0], [1, True], [[0], [False]], [{"a": 1, "b": 2}, {"b": 2, "a": 1}], [{}, []], [1]]
    rules = [{"uniqueItems": True}]
    for key in ("additionalProperties", "unevaluatedProperties", "unevaluatedItems"):
        rules += [{key: False}, {key: {"type": "string"}}]
    for part, rule, value in itertools.product(parts, rules, values):
        schema = {"$defs": {"a": a}} | part | rule
        assert (not Validator(schema).faults(value)) == Draft202012Validator(schema).is_valid(value), schema


def test_arguments_and_answers_are_held_to_their_patterns(site, provider):
    name = {"type": "string", "pattern": r"^\p{L}+$"}
    parameters = {"properties": {"to": {"pattern": EMAIL}, "code": {"pattern": ENDLESS}, "name": name}}
    tool = {"type": "http", "name": "send", "description": "Sends.", "url": provider.url}
    server = site.serve(
        tools=[tool | {"parameters": parameters, "fixed": {"name": "Zoë"}}], outputSchema=name
    )
    provider.script(
        call("send", {"to": "a" * 41}), call("send", {"code": LETTERS}), say('"Z0e"'), say('"Zoë"')
    )
    run = server.chat("Go")
    assert (run["status"], run["text"]) == ("completed", '"Zoë"')
    assert "does not match" in run["tool_calls"][0]["result"]
    assert "too long to check" in run["tool_calls"][1]["result"]


def test_a_fixed_value_that_cannot_be_checked_is_not_sent(site, provider):
    parameters = {"properties": {"code": {"pattern": ENDLESS}}}
    tool = {"type": "http", "name": "send", "description": "Sends.", "url": provider.url}
    entry = tool | {"parameters": parameters, "fixed": {"code": "{{ code }}"}}
    server = site.serve(tools=[entry], variables={"code": LETTERS})
    assert "doesn't fit" in server.chat("Go", status=502)["error"]["message"]
    assert provider.requests == []


@pytest.mark.parametrize(
    ("schema", "words"), [(MULTIPLYING, "too large to check"), ({"pattern": ENDLESS}, "too long to check")]
)
async def test_a_slow_check_moves_off_the_event_loop(schema, words):
    threads = []

    def check():
        threads.append(threading.current_thread())
        Validator(schema).faults(LETTERS)

    with pytest.raises(ToolError, match=words):
        await without_blocking(check, len(LETTERS))
    assert [thread is threading.current_thread() for thread in threads] == [True, False]


async def test_a_cancel_stops_a_check_on_its_thread():
    began, ended = threading.Event(), threading.Event()

    def check():
        began.set()
        try:
            Validator(MULTIPLYING).faults(1)
        finally:
            ended.set()

    task = asyncio.create_task(without_blocking(check, 10**9))
    await asyncio.to_thread(began.wait, 20)
    task.cancel()
    assert await asyncio.to_thread(ended.wait, 20)


def test_large_arguments_and_answers_that_fit_are_taken(site, provider, ledger):
    optional = {"anyOf": [{"type": "integer", "minimum": 0}, {"type": "null"}]}
    schema = {"properties": {"rows": {"items": {"properties": dict.fromkeys("abc", optional)}}}}
    value = {"rows": [{"a": n, "b": None, "c": 1} for n in range(2500)]}
    tool = {"type": "http", "name": "store", "url": f"{ledger.url}/store", "parameters": schema}
    server = site.serve(tools=[tool], outputSchema=schema)
    provider.script(call("store", value), say(json.dumps(value)))
    run = server.chat("Go")
    assert (run["output"], ledger.effects) == (value, ["store"])
