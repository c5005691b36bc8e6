import pytest

from tests.support.client import ok, refused
from tests.support.provider import call, say
from tests.support.repository import commit_all, save

OWNER = {"type": "object", "properties": {"owner": {"type": "string"}, "n": {}}, "required": ["owner"]}
CODE = "def f(owner: str, n: int = 0) -> str:\n    return f'{owner} {n}'\n"


@pytest.mark.parametrize(
    "parameters",
    [OWNER, {"allOf": [OWNER]}, {"anyOf": [OWNER]}, {"$ref": "#/$defs/o", "$defs": {"o": OWNER}}],
)
async def test_the_model_neither_sees_nor_sets_it(bench, service, parameters):
    box = await bench.load(service.tool(parameters=parameters, fixed={"owner": "{{ user }}"}))
    assert "owner" not in repr({**box.get("t").schema.parameters, "$defs": None})
    await bench.call(
        "t", {"owner": "boss", "OWNER": "boss", "n": "{{ user }}"}, user='a"{{ date }}', date="x"
    )
    assert service.requests[0].body == {"n": "{{ user }}", "owner": 'a"{{ date }}'}


async def test_values_nest_keep_their_types_and_fill_the_url(bench, service):
    fixed = {"id": "{{ user }}", "filter": {"by": ["{{ user }}"], "top": 3}, "off": None}
    await bench.load(service.tool("/{id}", takes=list(fixed), fixed=fixed))
    await bench.call("t", {"off": 1}, user="a/b")
    [sent] = service.requests
    assert (sent.target, sent.body) == ("/a%2Fb", {"filter": {"by": ["a/b"], "top": 3}})


async def test_a_variable_becomes_the_number_that_the_schema_asks_for(bench, service):
    parameters = {"properties": {"n": {"type": "integer"}, "s": {"type": "string"}}}
    await bench.load(service.tool(parameters=parameters, fixed={"n": "{{ user }}", "s": "{{ user }}"}))
    await bench.call("t", user="42")
    assert "`fixed` value of `n`" in await bench.error("t", user="ann")
    assert [sent.body for sent in service.requests] == [{"n": 42, "s": "42"}]


async def test_overrides_merge_key_by_key_and_reach_only_tools_with_that_parameter(bench):
    overrides = {"*_file": {"fixed": {"path": "a.txt"}}}
    await bench.load({"use": "files", "root": "../w", "fixed": {"content": "Set."}, "overrides": overrides})
    await bench.call("write_file", {"path": "b.txt", "content": "Mine."})
    assert await bench.call("read_file") == "Set."
    assert "a.txt" in await bench.call("list_files")


async def test_a_use_adds_to_a_shared_entrys_values_and_changes_none(bench, service):
    shared = {"erp": service.tool(parameters=OWNER, fixed={"owner": "ann"})}
    for change in ({"fixed": {"owner": "bob"}}, {"overrides": {"*": {"fixed": {"owner": None}}}}):
        assert "can't weaken" in bench.problem({"use": "erp", **change}, shared=shared)
    await bench.load({"use": "erp", "fixed": {"n": 1}}, shared=shared)
    await bench.call("t")
    assert service.requests[0].body == {"owner": "ann", "n": 1}


async def test_the_checker_reports_what_cannot_work(bench, service):
    assert "error invalid-value: `fixed` names `zone`" in bench.problem(
        {"use": "clock", "fixed": {"zone": "UTC"}}
    )
    assert "names `zone`" in bench.problem({"use": "c", "fixed": {"zone": "UTC"}}, shared={"c": "clock"})
    assert "not of type 'string'" in bench.problem(service.tool(parameters=OWNER, fixed={"owner": 7}))
    assert "undeclared-variable" in bench.problem(service.tool(parameters=OWNER, fixed={"n": ["{{ x }}"]}))
    assert "Remove `fixed`" in bench.problem({"use": "tool_registry", "fixed": {"action": "list"}})


async def test_an_http_tool_is_sent_an_undeclared_name_with_a_warning(bench, service):
    tool = service.tool("/{team}", fixed={"team": "a"})
    assert "warning undeclared-argument" in bench.problem(tool)
    await bench.load(tool)
    await bench.call("t", {"team": "b"})
    assert service.requests[0].target == "/a"


async def test_a_mistyped_name_found_on_loading_keeps_the_tool_from_the_model(bench):
    box = await bench.load(bench.python(CODE, fixed={"ownr": "ann"}))
    assert bench.offered() == []
    assert "`fixed` names `ownr`" in box.notes[0]


def test_a_run_fills_it_and_shows_no_value_that_was_dropped(site, provider):
    site.write("code.py", CODE)
    tool = {"type": "python", "function": "code.py:f", "fixed": {"owner": "{{ user }}@{{ team }}"}}
    server = site.serve(variables={"team": "a"}, tools=[{"use": "tool_registry", "mode": "stable"}, tool])
    provider.script(call("tool_registry", {"action": "activate", "names": ["f"]}))
    provider.script(call("call_tool", {"name": "f", "arguments": {"owner": "boss", "n": 1}}), say("Done."))
    activated, made = server.chat("Go", user="ann", variables={"team": "b"})["tool_calls"]
    assert "owner" not in activated["result"]
    assert (made["arguments"], made["result"]) == ({"n": 1}, "ann@b 1")


def test_an_editor_changes_neither_it_nor_a_variable_that_it_reads(site):
    site.write(
        "_tools.yaml", {"time": {"use": "clock", "editors": True, "fixed": {"timezone": "{{ zone }}"}}}
    )
    own = "{use: files, root: ../w, overrides: {read_file: {fixed: {path: '{{ file }}'}}}}"
    saved = f"variables: {{zone: UTC, file: '10', tone: dry}}\ntools:\n- time\n- {own}\n"
    site.write("agent.yaml", saved)
    commit_all(site.folder)
    editor = site.enter_context(site.start().as_key("eve", "editor"))
    for draft in (
        saved.replace("{{ file }}", "other"),
        saved.replace("- time", "- {use: time, fixed: {timezone: CET}}"),
        saved.replace("'10'", "010"),
        saved.replace("UTC", "CET"),
        saved.replace("UTC", "{required: true}"),
        saved.replace("zone: UTC, ", ""),
        saved.replace("UTC", "CET").replace("- time\n", ""),
    ):
        refused(save(editor, draft), 403, "editor_limit")
    refused(save(editor, "variables: {zone: CET}\ntools: [time]\n", "new"), 403, "editor_limit")
    ok(save(editor, "variables: {zone: {required: true}}\ntools: [time]\n", "new"))
    ok(save(editor, saved.replace("dry", "warm")))
