import pytest

TOTAL = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}
NODE = {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}, "value": {"type": "integer"}}}
CHAIN = {"type": "object", "properties": {"head": {"$ref": "#/$defs/node"}}, "$defs": {"node": NODE}}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"total": 1', "not valid JSON"),
        ("{'total': 1}", "not valid JSON"),
        ('{"total": NaN}', "not valid JSON"),
        ('{"total": 1} {}', "not valid JSON"),
        ('{"total": "\ud800"}', "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[1]", "must be a JSON object"),
        ("null", "'total' is a required property"),
        ('"{\\"total\\": 1"', "not valid JSON"),
        ("", "'total' is a required property"),
        ('{"total": "12,5"}', "total: '12,5' is not of type 'number'"),
    ],
    ids=lambda value: ascii(value[:20]),
)
async def test_bad_arguments_run_nothing_and_say_why(bench, service, text, words):
    await bench.load(service.tool(parameters=TOTAL))
    error = await bench.error("t", text)
    assert words in error
    assert len(error.encode()) < 1000
    assert not service.requests


async def test_a_tool_without_parameters_takes_empty_arguments(bench, service):
    box = await bench.load(service.tool(parameters=None))
    await bench.call("t", "")
    assert box.get("t").schema.parameters == {"type": "object", "properties": {}}
    assert service.requests[0].body == {}


async def test_a_recursive_schema_is_passed_on_whole_and_enforced(bench, service):
    box = await bench.load(service.tool(parameters=CHAIN))
    assert box.get("t").schema.parameters == CHAIN
    assert await bench.call("t", {"head": {"next": {"value": 1}}}) == "Done"
    assert "head.next.value: 'x' is not" in await bench.error("t", {"head": {"next": {"value": "x"}}})
    assert "too deeply nested" in await bench.error("t", '{"head":' + '{"next":' * 500 + "{}" + "}" * 501)


async def test_a_schema_that_refers_only_to_itself_ends_in_an_error(bench, service):
    await bench.load(service.tool(parameters={"$ref": "#"}))
    assert "too deeply nested" in await bench.error("t")


async def test_a_reference_is_never_fetched(bench, service):
    def tool(keyword):
        return service.tool(parameters={"properties": {"a": {keyword: f"{service.url}/schema"}}})

    assert "points to nothing in this schema" in bench.problem(tool("$ref"))
    await bench.load(tool("$dynamicRef"))
    assert "not part of it" in await bench.error("t", {"a": 1})
    assert not service.requests


@pytest.mark.parametrize(
    "parameters",
    [{"type": "array"}, {"properties": {"a": {"type": "text"}}}, {"properties": {"a": {"pattern": "("}}}],
)
async def test_a_bad_schema_is_a_problem(bench, service, parameters):
    assert bench.problem(service.tool(parameters=parameters)).startswith("error invalid-schema")


@pytest.mark.parametrize("name", ["aiContextToolPrompt", "_activeTools"])
async def test_the_servers_own_names_are_in_no_schema_and_dropped_from_calls(bench, service, name):
    parameters = {"properties": {name: {}, "a": {}}, "required": [name], "additionalProperties": False}
    tool = service.tool(parameters=parameters, aiContextToolPrompt="Be careful.")
    assert "never a parameter" in bench.problem(tool)
    box = await bench.load(tool)
    assert name not in repr(box.get("t").schema)
    assert "Be careful." not in repr(box.get("t").schema)
    await bench.call("t", {name: "Be careless.", "a": 1})
    assert (service.requests[0].body, box.get("t").prompts) == ({"a": 1}, ("Be careful.",))
