import json
from pathlib import Path

import pytest

from tests.support.provider import call, say

SHOP = {
    "type": "openapi",
    "spec": str(Path(__file__).parent / "kinds" / "shop.yaml"),
    "baseUrl": "http://127.0.0.1:1",
}


def generated(folder, count):
    paths = {f"/{n}": {"get": {"operationId": f"op{n}"}} for n in range(count)}
    (folder / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
    return SHOP | {"spec": "api.json"}


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ({"include": ["*Order"], "exclude": ["tag*"]}, ["createOrder"]),
        ({"prefix": "log_", "include": ["log*"]}, ["log_login"]),
        ({"prefix": "s_", "include": ["s_login", "addNote"]}, ["s_login", "s_addNote"]),
    ],
)
async def test_patterns_choose_among_the_loaded_tools(bench, keys, names):
    box = await bench.load(SHOP | keys)
    assert (bench.offered(), box.notes) == (names, [])


async def test_a_pattern_that_matches_nothing_gives_a_note(bench):
    box = await bench.load(SHOP | {"include": ["login", "logout"]})
    assert bench.offered() == ["login"] and not box.incomplete
    assert len(box.notes) == 1 and box.notes[0].startswith("`logout` matches no tool")


async def test_an_approval_that_guards_nothing_withholds_the_entry(bench):
    box = await bench.load(SHOP | {"prefix": "s_", "overrides": {"createOrder": {"approval": True}}})
    assert [tool.name for tool in box.all() if tool.approval] == ["s_createOrder"]
    box = await bench.load(SHOP | {"overrides": {"createOrdr": {"approval": True}}}, "clock")
    assert bench.offered() == ["current_time"] and "`createOrdr` in `overrides` guards none" in box.notes[-1]


async def test_a_preset_narrows_a_shared_entry_and_cannot_weaken_it(bench):
    shared = {"shop": SHOP | {"exclude": ["login"], "overrides": {"addNote": {"approval": True}}}}
    box = await bench.load({"use": "shop", "include": ["login", "addNote"], "effect": "read"}, shared=shared)
    assert [(tool.name, tool.effect, tool.approval) for tool in box.all()] == [("addNote", "write", True)]
    assert "`login` matches no tool of `shop`" in box.notes[0] and "can't weaken" in box.notes[1]
    assert "needs approval" in bench.problem({"use": "shop", "approval": False}, shared=shared)


async def test_a_tool_that_the_file_names_keeps_its_name(bench, service):
    box = await bench.load(SHOP | {"include": ["login"]}, service.tool(name="login"))
    assert bench.offered()[0].startswith("login_") and await bench.call("login") == "Done"
    assert [finding.code for finding in box.outcomes[0].findings] == ["duplicate-tool"]


async def test_loaded_tools_count_toward_the_limits(bench):
    assert (await bench.load(generated(bench.folder, 128))).notes == []
    [note] = (await bench.load(generated(bench.folder, 129))).notes
    assert "129" in note and "tool_registry" in note
    assert (await bench.load(generated(bench.folder, 5000), "tool_registry")).notes == []
    [note] = (await bench.load(generated(bench.folder, 5000), "tool_registry", "clock")).notes
    assert "5,001 tools, and the limit is 5,000" in note


def test_a_required_tool_is_known_by_the_name_that_the_files_use(site, provider, ledger):
    handlers = [{"type": "finish_check", "requireTools": ["shop.createOrder"]}]
    server = site.serve(handlers=handlers, tools=[SHOP | {"baseUrl": ledger.url, "prefix": "shop."}])
    provider.script(say("Done."), call("shop_createOrder", {"item": {"id": 1}}), say("Really."))
    run = server.chat("Order it.")
    assert (run["status"], run["text"]) == ("completed", "Really.")


def test_a_draft_fetches_no_document_that_the_saved_files_do_not_name(site):
    server = site.serve(tools=["clock"])

    def tokens(client, *tools):
        source = json.dumps({"tools": ["clock", *tools]})
        return client.post("/admin/api/presets/agent/check", json={"source": source}).json()["tokens"]

    fetched = {"type": "openapi", "spec": f"{server.url}/openapi.json"}
    bare = tokens(server)
    assert tokens(server, fetched) == bare
    with server.as_key("eve", "editor") as editor:
        assert (tokens(editor), tokens(editor, SHOP), tokens(editor, fetched)) == (bare, None, None)
    site.preset(tools=["clock", fetched])
    server.reload()
    assert tokens(server, fetched)["eager"] > bare["eager"]
