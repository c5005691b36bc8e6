import json

import pytest

REGISTRY = "tool_registry"
LONG = "Sends a\nletter.\n\nIt takes three days."


async def act(bench, action, *names, **more):
    return json.loads(await bench.call(REGISTRY, {"action": action, "names": names, **more}))


@pytest.fixture
async def lazy(bench, service):
    await bench.load(
        service.tool(name="send", description=LONG, takes=["to"], aiContextToolPrompt="Be polite."),
        REGISTRY,
        {"use": "clock", "alwaysLoaded": True},
        service.tool(name="a.b"),
    )
    return bench


async def test_without_the_registry_every_tool_is_loaded(bench, service):
    box = await bench.load(service.tool(alwaysLoaded=False), "clock")
    assert (box.lazy, bench.offered()) == (False, ["t", "current_time"])


@pytest.mark.parametrize("entry", [REGISTRY, {"use": REGISTRY, "alwaysLoaded": False}, "finder"])
async def test_the_registry_makes_a_preset_lazy_under_any_entry_name(bench, entry):
    box = await bench.load("clock", entry, shared={"finder": {"use": REGISTRY}})
    assert (box.lazy, bench.offered()) == (True, [REGISTRY])


async def test_another_tool_under_its_name_does_not(bench, service):
    box = await bench.load(REGISTRY, shared={REGISTRY: {"use": "clock"}})
    assert (box.lazy, bench.offered()) == (False, ["current_time"])
    assert "duplicate-tool" in bench.problem(service.tool(name=REGISTRY))


async def test_an_inactive_tool_runs_nothing_and_says_how_to_activate_it(lazy, service):
    assert '{"action": "activate", "names": ["send"]}' in await lazy.error("send")
    assert not service.requests
    assert await lazy.call("current_time")


async def test_list_gives_one_line_a_tool_and_ignores_names(lazy):
    await act(lazy, "activate", "a_b")
    assert await act(lazy, "list", *["none"] * 11) == {
        "tools": [
            {"name": "send", "description": "Sends a letter.", "active": False},
            {"name": "current_time", "description": "Get the current time and date.", "active": True},
            {"name": "a_b", "description": "", "active": True},
        ]
    }


async def test_details_give_the_whole_schema_and_activate_nothing(lazy):
    parameters = {"type": "object", "properties": {"to": {}}}
    details = {"name": "send", "description": LONG, "active": False, "parameters": parameters}
    assert (await act(lazy, "details", "send"), lazy.active) == ({"tools": [details]}, ())


async def test_activating_loads_tools_and_their_prompts_in_file_order_until_deactivated(lazy):
    def prompts():
        return [text for tool in lazy.box.loaded(lazy.active) for text in tool.prompts]

    assert (lazy.offered(), prompts()) == ([REGISTRY, "current_time"], [])
    await act(lazy, "activate", "a_b")
    assert (await act(lazy, "activate", "send", "send", "a_b"))["active"] == ["a_b", "send"]
    assert (lazy.offered(), prompts()) == (["send", REGISTRY, "current_time", "a_b"], ["Be polite."])
    assert await lazy.call("send") == "Done"
    assert await act(lazy, "deactivate", "send") == {"deactivated": ["send"], "active": ["a_b"]}
    assert (lazy.offered(), prompts()) == ([REGISTRY, "current_time", "a_b"], [])
    assert "not active" in await lazy.error("send")


@pytest.mark.parametrize("action", ["activate", "deactivate"])
async def test_what_is_always_loaded_stays_so(lazy, action):
    assert (await act(lazy, action, REGISTRY, "current_time"))["always_loaded"] == [REGISTRY, "current_time"]
    assert (lazy.active, lazy.offered()) == ((), [REGISTRY, "current_time"])


@pytest.mark.parametrize("action", ["details", "activate", "deactivate"])
@pytest.mark.parametrize(
    ("names", "words"),
    [
        ({}, "takes 1 to 10"),
        ({"names": []}, "takes 1 to 10"),
        ({"names": ["send", "a_b"] * 5 + ["send"]}, "takes 1 to 10"),
        ({"names": "send, a_b"}, "not of type 'array'"),
        ({"names": ["send", "a_b", "sned"]}, 'no tool named "sned". The nearest names: send'),
    ],
)
async def test_bad_names_change_nothing(lazy, action, names, words):
    await act(lazy, "activate", "a_b")
    assert words in await lazy.error(REGISTRY, {"action": action, **names})
    assert lazy.active == ("a_b",)


async def test_ten_names_are_taken(bench, service):
    names = [f"t{number}" for number in range(10)]
    await bench.load(REGISTRY, *(service.tool(name=name) for name in names))
    assert (await act(bench, "activate", *names))["active"] == names


async def test_an_unknown_action_lists_the_known_ones(lazy):
    assert "'list', 'details'" in await lazy.error(REGISTRY, {"action": "load"})


async def test_a_models_own_active_list_is_dropped(lazy):
    assert (await act(lazy, "activate", "a_b", _activeTools=["send"]))["active"] == ["a_b"]
    assert "_activeTools" not in repr(lazy.box.get(REGISTRY).schema)


async def test_an_active_tool_that_the_preset_lost_is_skipped(lazy):
    lazy.active = ("gone",)
    assert (await act(lazy, "activate", "send"))["active"] == ["send"]
    assert lazy.offered() == ["send", REGISTRY, "current_time"]


async def test_a_name_that_holds_a_headers_value_is_listed_as_it_is(bench, service, monkeypatch):
    monkeypatch.setenv("TEST_TENANT", "acme")
    await bench.load(REGISTRY, service.tool(name="acme_search", headers={"X-Tenant": "${TEST_TENANT}"}))
    assert (await act(bench, "list"))["tools"][0]["name"] == "acme_search"


async def test_a_long_list_shortens_descriptions_before_it_loses_a_name(bench, service):
    names = [f"tool_{number}" for number in range(400)]
    await bench.load(REGISTRY, *(service.tool(name=name, description="word " * 40) for name in names))
    note, listed = (await act(bench, "list")).values()
    assert '"action": "search"' in note
    assert [tool["name"] for tool in listed] == names
    assert listed[0]["description"] == "word " * 10 + "word…"


async def test_the_registry_is_never_run_side_by_side(lazy):
    assert lazy.box.get(REGISTRY).effect == "idempotent"
    assert "it is no `read`" in lazy.problem({"use": REGISTRY, "effect": "read"})


async def test_too_many_tools_for_one_request_point_to_lazy_mode(bench, service):
    tools = [service.tool(name=f"t{number}") for number in range(129)]
    assert "Add `tool_registry`" in bench.problem(*tools)
    assert not bench.check(REGISTRY, *tools).problems


async def test_a_list_that_cannot_fit_is_json_that_points_to_search(bench, service):
    await bench.load(
        REGISTRY, *(service.tool(name=f"t{n}", description=f"Does job{n}.") for n in range(5000))
    )
    await act(bench, "activate", "t4999")
    listed = await act(bench, "list")
    assert "only 100 of 5,000" in listed["note"]
    assert '"action": "search"' in listed["note"]
    assert listed["tools"][0] == {"name": "t4999", "description": "Does job4999.", "active": True}
    assert (await act(bench, "search", query="job4321"))["tools"][0]["name"] == "t4321"


@pytest.mark.parametrize("action", ["details", "activate"])
async def test_schemas_that_would_be_cut_are_refused_together(bench, service, action):
    tools = [service.tool(name=name, description="x" * 30_000) for name in "ab"]
    await bench.load({"use": REGISTRY, "mode": "stable"}, *tools)
    assert "fewer tools" in await bench.error(REGISTRY, {"action": action, "names": ["a", "b"]})
    assert bench.active == ()
    assert len((await act(bench, action, "a"))["tools"][0]["description"]) == 30_000
