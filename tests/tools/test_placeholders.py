import json

import pytest

from presetd.presets.check.checker import check
from presetd.tools.kinds.files.roots import folder_name
from tests.support.provider import call, say

PER_USER = {"use": "files", "root": "../per/{{ user }}"}
HTTP = {"type": "http", "name": "t", "url": "http://127.0.0.1:1/"}
MCP = {"type": "mcp", "command": "true"}
CODE = "def f(n: int) -> int:\n    return n\n"


@pytest.mark.parametrize("value", ["", " "])
@pytest.mark.parametrize("name", ["user", "team"])
async def test_a_call_that_needs_a_missing_value_is_not_sent(bench, service, name, value):
    braces = f"{{{{ {name} }}}}"
    for tool in (
        service.tool(f"/?customer={braces}"),
        service.tool(headers={"X-Who": f"id {braces}"}),
        service.tool(takes=["who"], fixed={"who": {"in": [braces]}}),
    ):
        await bench.load(tool)
        assert f"needs a value for `{name}`" in await bench.error("t", **{name: value})
    assert service.requests == []


async def test_an_undeclared_name_is_refused_unless_it_is_amid_fixed_text(bench, service):
    await bench.load(service.tool("/?customer={{ usr }}"))
    assert "`usr`" in await bench.error("t", user="ann")
    await bench.load(service.tool(takes=["customer"], fixed={"customer": "{{ usr }}"}))
    assert "`usr`" in await bench.error("t", user="ann")
    await bench.load(service.tool(takes=["text"], fixed={"text": "Hi {{ first }} $${HOME} $$"}))
    await bench.call("t")
    assert [sent.body for sent in service.requests] == [{"text": "Hi {{ first }} ${HOME} $$"}]


@pytest.mark.parametrize("approval", [False, True])
def test_without_a_user_nobody_is_asked_and_the_run_goes_on(site, provider, approval):
    server = site.serve(tools=[PER_USER | {"approval": approval}])
    provider.script(call("write_file", {"path": "a", "content": "x"}), say("I can't."))
    [made] = server.chat("Go")["tool_calls"]
    assert made["status"] == "failed" and "`user`" in made["result"]
    assert list((site.root / "per").iterdir()) == []


async def test_each_user_has_a_folder_of_their_own(bench):
    await bench.load(PER_USER)
    users = ["ann", "Ann", "%41nn", "..", ".", "a/b", "/etc", "~root", "é", "e\u0301", "x" * 300, "x" * 301]
    for user in [*users, "${HOME}", "{{ date }}", "a\0"]:
        assert await bench.call("list_files", user=user) == "The folder is empty."
        await bench.call("write_file", {"path": "mine", "content": repr(user)}, user=user)
        assert "outside" in await bench.error("read_file", {"path": "../bob/mine"}, user=user)
    assert len({path.parent.name.lower() for path in bench.folder.parent.glob("per/*/mine")}) == 15
    assert (bench.folder.parent / "per" / "ann" / "mine").read_text() == "'ann'"
    assert folder_name("Ann@x.io") == "%41nn%40x%2eio"


async def test_a_read_only_root_makes_no_folder(bench):
    (bench.folder.parent / "per").mkdir()
    await bench.load(PER_USER | {"readOnly": True})
    assert "no files" in await bench.error("list_files", user="ann")
    assert list((bench.folder.parent / "per").iterdir()) == []


@pytest.mark.parametrize(
    ("root", "words"),
    [
        ("../{{ user }}", "holds the presets"),
        ("~{{ user }}", "holds the presets"),
        ("../per/{{ user }}/..", "can't follow"),
        ("../per/{{ user }}-{{ date }}", "between two variables"),
    ],
)
async def test_a_root_that_a_value_could_misuse_is_an_error(bench, root, words):
    assert words in bench.problem({"use": "files", "root": root})


@pytest.mark.parametrize(
    ("severity", "spec"),
    [
        ("error", {"tools": [{"use": "clock", "fixed": {"timezone": "${ZONE}"}}]}),
        ("error", {"tools": [{"use": "time", "fixed": {"timezone": "${ZONE}"}}]}),
        ("error", {"tools": [HTTP | {"parameters": {"properties": {"a": {"const": "{{ user }}"}}}}]}),
        ("error", {"tools": [MCP | {"args": ["--as={{ team }}"]}]}),
        ("error", {"tools": [MCP | {"env": {"WHO": "{{ other }}"}}]}),
        ("error", {"tools": [{"type": "openapi", "spec": "{{ team }}.json"}]}),
        ("error", {"tools": ["per_team"]}),
        ("error", {"model": "per_team"}),
        ("error", {"model": {"provider": "local", "model": "{{ team }}"}}),
        ("error", {"modelSettings": {"extra": {"user": "{{ user }}"}}}),
        ("warning", {"systemPrompt": "At ${COMPANY}."}),
        ("warning", {"title": "{{ team }}"}),
        ("warning", {"variables": {"day": "{{ date }}"}}),
        ("warning", {"tools": [HTTP | {"description": "For {{ user }}."}]}),
        ("warning", {"tools": [HTTP | {"parameters": {"properties": {"a": {"default": "${A}"}}}}]}),
        ("warning", {"tools": [MCP | {"overrides": {"*": {"aiContextToolPrompt": "${A}"}}}]}),
        (None, {"tools": [MCP | {"args": ["{{ json }}"], "examples": ["$${A}"]}], "title": "{{ other }}"}),
    ],
)
async def test_a_placeholder_that_is_not_read_is_reported(bench, severity, spec):
    local = {"provider": "local", "model": "m"}
    files = {
        "p.yaml": {"variables": {"team": "a"}, **spec},
        "_models.yaml": {"default": local, "per_team": local | {"model": "{{ team }}"}},
        "_tools.yaml": {"time": "clock", "per_team": MCP | {"args": ["{{ team }}"]}},
    }
    report = check({name: json.dumps(data).encode() for name, data in files.items()}, bench.site)
    found = [(problem.severity, problem.code) for problem in report.problems]
    assert found == ([(severity, "misplaced-placeholder")] if severity else [])


@pytest.mark.parametrize("value", ["{{ team }}", "text"])
def test_a_fixed_value_that_does_not_fit_fails_the_run_before_it_starts(site, provider, value):
    site.write("code.py", CODE)
    tool = {"type": "python", "function": "code.py:f", "fixed": {"n": value}}
    run = site.serve(variables={"team": "a"}, tools=[tool]).chat("Go", status=502)
    assert run["stop_reason"] == "misconfigured" and "doesn't fit" in run["error"]["message"]
    assert provider.requests == []


@pytest.mark.parametrize("lacking", ["default", "backup", "judge"])
def test_an_unset_variable_of_any_model_fails_the_run_before_it_starts(site, provider, lacking):
    models = {"default": {"fallback": "backup"}, "backup": {}, "judge": {}}
    models[lacking]["apiKey"] = "${NOT_SET_HERE}"
    site.models(**models)
    run = site.serve(handlers=[{"type": "finish_check", "model": "judge"}]).chat("Go", status=502)
    assert run["stop_reason"] == "misconfigured" and "NOT_SET_HERE" in run["error"]["message"]
    assert provider.requests == []
