import json

import pytest

from presetd.domain.messages import ToolCall

INT, NUMBER, TEXT, FLAG, NULL = (
    {"type": kind} for kind in ("integer", "number", "string", "boolean", "null")
)
POINT = {"type": "object", "properties": {"x": INT, "label": TEXT}, "required": ["x"]}
REF = {"$ref": "#/$defs/point"}
CAT = {"properties": {"kind": {"const": "cat"}, "age": INT}, "required": ["kind"]}
DOG = {"properties": {"kind": {"const": "dog"}, "age": TEXT}, "required": ["kind"]}


def array(items):
    return {"type": "array", "items": items}


def taking(schema, **keys):
    return {"type": "object", "properties": {"v": schema}, "$defs": {"point": POINT}, **keys}


async def sent(bench, service, parameters, text):
    """What the service got, which must be what the run stores."""
    box = await bench.load(service.tool(parameters=parameters))
    stored = box.meant(ToolCall("1", "t", text))
    await bench.call("t", stored.arguments)
    body = json.dumps(service.requests[-1].body)
    assert json.dumps(json.loads(stored.arguments)) == body
    return body


@pytest.mark.parametrize(
    ("schema", "written", "meant"),
    [
        (INT, '"5"', 5),
        (INT, '" -5 "', -5),
        (INT, "5.0", 5),
        (INT, '"5.0"', 5),
        (INT, '"12345678901234567890123"', 12345678901234567890123),
        (NUMBER, '"2.5"', 2.5),
        (NUMBER, "5.0", 5.0),
        (FLAG, '"true"', True),
        (FLAG, '"False"', False),
        (TEXT, "5", "5"),
        (TEXT, "3.10", "3.10"),
        (TEXT, "true", "true"),
        (TEXT, '""', ""),
        (TEXT, '"null"', "null"),
        ({"enum": [1, 2]}, '"2"', 2),
        ({"enum": ["1", "2"]}, "2", "2"),
        ({"type": ["integer", "string"]}, '"5"', "5"),
        ({"type": ["string", "null"]}, "null", None),
        ({"anyOf": [INT, NULL]}, '"5"', 5),
        ({"anyOf": [INT, NULL]}, "5.0", 5),
        ({"anyOf": [INT, NULL]}, '"null"', None),
        ({"anyOf": [INT, array(INT)]}, '"5"', 5),
        (array(INT), '"[1, \\"2\\"]"', [1, 2]),
        (array(TEXT), '"get_order"', ["get_order"]),
        ({"type": "array", "prefixItems": [INT, TEXT]}, '["1", 2]', [1, "2"]),
        (REF, '"{\\"x\\": \\"1\\"}"', {"x": 1}),
        ({"allOf": [REF]}, '{"x": "1", "label": null, "admin": true}', {"x": 1}),
        ({"anyOf": [array(REF), NULL]}, '[{"x": "1", "label": 2}]', [{"x": 1, "label": "2"}]),
        ({"anyOf": [REF, NULL]}, '{"x": 1, "admin": true}', {"x": 1}),
        ({"anyOf": [REF, {"type": "object"}]}, '{"x": 1, "y": 2}', {"x": 1, "y": 2}),
        ({"oneOf": [CAT, DOG]}, '{"kind": "dog", "age": 3}', {"kind": "dog", "age": "3"}),
        ({"type": "object", "additionalProperties": INT}, '{"a": "1"}', {"a": 1}),
        ({"type": "object", "properties": {}}, '{"a": "1"}', {"a": "1"}),
        ({}, '{"a": [5.0, "5", null]}', {"a": [5.0, "5", None]}),
    ],
)
async def test_a_value_with_one_reading_is_sent_as_that(bench, service, schema, written, meant):
    assert await sent(bench, service, taking(schema), f'{{"v": {written}}}') == json.dumps({"v": meant})


@pytest.mark.parametrize(
    ("schema", "written"),
    [
        (INT, "5.5"),
        (INT, '"5.5"'),
        (INT, '"1.000"'),
        (INT, '"0644"'),
        (INT, "true"),
        (INT, "null"),
        (INT, '""'),
        (NUMBER, '"NaN"'),
        (NUMBER, '"1e999"'),
        (NUMBER, "1e999"),
        (FLAG, '"yes"'),
        (FLAG, "2"),
        (TEXT, "null"),
        (TEXT, '{"a": 1}'),
        (array(TEXT), '"a, b"'),
        (array(TEXT), '"[\\"a\\""'),
        (REF, "\"{'x': 1}\""),
        ({"anyOf": [{"properties": {"a": INT, "b": INT}}, {"properties": {"a": TEXT, "b": TEXT}}]},
         '{"a": 1, "b": "2"}'),
    ],
)  # fmt: skip
async def test_a_value_with_no_reading_or_two_runs_nothing(bench, service, schema, written):
    await bench.load(service.tool(parameters=taking(schema, required=["v"])))
    assert "nothing ran" in await bench.error("t", f'{{"v": {written}}}')
    assert not service.requests


@pytest.mark.parametrize(
    "text", ["null", "", " ", '""', "[]", '"{}"', '{"v": null}', '{"v": ""}', '{"v": "null"}']
)
async def test_ways_to_say_nothing_send_nothing(bench, service, text):
    assert await sent(bench, service, taking(INT), text) == "{}"


async def test_arguments_that_are_encoded_twice_are_read(bench, service):
    assert await sent(bench, service, taking(INT), json.dumps('{"v": "1"}')) == '{"v": 1}'


@pytest.mark.parametrize(
    ("parameters", "passes"),
    [
        (taking(INT), False),
        ({"properties": {}}, False),
        ({"$ref": "#/$defs/own", "$defs": {"own": {"properties": {"v": INT}}}}, False),
        (taking(INT, anyOf=[{"required": ["v"]}, {"required": ["w"]}]), False),
        (taking(INT, patternProperties={"^x": {}}), False),
        (taking(INT, patternProperties={"^ad": {}}), True),
        (taking(INT, additionalProperties=True), True),
        (taking(INT, additionalProperties=FLAG), True),
        (taking(INT, required=["admin"]), True),
        (taking(INT, allOf=[{"properties": {"admin": FLAG}}]), True),
        (taking(INT, dependentRequired={"v": ["admin"]}), True),
        ({"type": "object"}, True),
    ],
)
async def test_an_undeclared_argument_passes_only_where_the_schema_says_so(
    bench, service, parameters, passes
):
    assert ("admin" in await sent(bench, service, parameters, '{"v": 1, "admin": true}')) == passes


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("more", [{}, {"additionalProperties": True}])
async def test_no_argument_replaces_a_value_of_the_urls_own_query(bench, service, method, more):
    await bench.load(service.tool("/?customer={{ user }}", method=method, parameters=taking(INT, **more)))
    await bench.call("t", {"Customer": "bob", "customer": "bob", "customer[]": "bob"}, user="ann")
    [request] = service.requests
    assert (request.target, request.body or None) == ("/?customer=ann", None)


@pytest.mark.parametrize("name", ["dryRun", "DRY_RUN", "dry_rum"])
async def test_a_misspelt_argument_is_refused_and_not_dropped(bench, service, name):
    await bench.load(service.tool(takes=["dry_run"]))
    assert "Did you mean `dry_run`?" in await bench.error("t", {name: True})
    assert not service.requests


async def test_a_call_through_call_tool_is_coerced_too(bench, service):
    box = await bench.load({"use": "tool_registry", "mode": "stable"}, service.tool(parameters=taking(INT)))
    call = ToolCall("1", "call_tool", json.dumps({"name": "t", "arguments": '{"v": "5"}'}))
    assert box.meant(call) == ToolCall("1", "t", '{"v":5}')


async def test_unions_that_multiply_are_refused(bench, service):
    await bench.load(service.tool(parameters=taking({"allOf": [{"anyOf": [INT, FLAG, NULL]}] * 30})))
    assert "too large to check" in await bench.error("t", {"v": "x"})
