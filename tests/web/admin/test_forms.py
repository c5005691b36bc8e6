import pytest

from tests.support.client import ok, refused
from tests.support.repository import API, check, save


@pytest.fixture
def server(site):
    return site.serve()


def test_problems_name_their_field_and_text_stays_as_typed(server):
    source = "title: 3.10\nlimits:\n  maxRound: 1\n  maxRetries: -1\ntools:\n  - oops: 1\n    use: clock\n"
    checked = check(server, source)
    assert [(problem["line"], problem["path"]) for problem in checked["problems"]] == [
        (3, ["limits", "maxRound"]),
        (4, ["limits", "maxRetries"]),
        (6, ["tools", 0, "oops"]),
    ]
    assert checked["data"]["title"] == "3.10" and checked["tokens"] is None
    assert check(server, "a: [")["data"] is None


def test_a_form_edit_keeps_the_reference_and_never_the_secret(site, server, monkeypatch):
    monkeypatch.setenv("K", "the-secret")
    source = f"model:\n  model: m\n  baseUrl: {site.provider.url}\n  apiKey: ${{K}} # from .env\n"
    edits = [{"op": "set", "path": ["title"], "value": "fix #67"}]
    answer = server.post(f"{API}/presets/agent/edit", json={"source": source, "edits": edits})
    assert ok(answer)["source"] == source + 'title: "fix #67"\n' and "the-secret" not in answer.text
    assert ok(answer)["data"]["title"] == "fix #67"
    refused(
        server.post(f"{API}/presets/agent/edit", json={"source": "[", "edits": edits}), 422, "edit_refused"
    )


def test_the_registry_shows_what_it_saves(site, server):
    site.write("_tools.yaml", "notes: {use: files, root: ../notes}\n")
    eager, lazy = check(server, "tools: [notes]"), check(server, "tools: [notes, tool_registry]")
    assert (eager["lazy"], lazy["lazy"]) == (False, True)
    assert eager["tokens"] == lazy["tokens"] and 0 < lazy["tokens"]["lazy"] < lazy["tokens"]["eager"]


def test_typing_loads_no_tool_that_is_not_saved(site, server):
    site.write("t.py", f"open({str(site.root / 'ran')!r}, 'w').close()\ndef f() -> str:\n    'Does.'\n")
    source = "tools:\n- {type: python, function: 't.py:f'}\n- {use: files, root: ../half-typ}\n"
    before = check(server, source)["tokens"]["eager"]
    assert not (site.root / "ran").exists() and not (site.root / "half-typ").exists()
    ok(save(server, source))
    assert check(server, source)["tokens"]["eager"] > before


def test_every_starter_that_is_offered_can_be_saved(site, server):
    with server.as_key("eve", "editor") as editor:
        for client, name in ((server, "a"), (editor, "e")):
            starters = {each["id"]: each["source"] for each in ok(client.get(f"{API}/starters"))["data"]}
            assert {"blank", "assistant"} <= set(starters) and ("toolbox" in starters) == (client is server)
            for id, source in starters.items():
                ok(save(client, source, f"{name}-{id}"))


def test_the_schema_names_what_may_be_added_and_no_connection(site, server):
    site.write("_tools.yaml", {"erp": {"type": "http", "name": "book", "url": site.provider.url}})
    with server.as_key("eve", "editor") as editor:
        answer = editor.get(f"{API}/schema")
    found = ok(answer)
    assert site.provider.url not in answer.text
    assert found["models"] == ["default"]
    assert {tool["name"] for tool in found["tools"]} - {"erp"} == {"tool_registry", "clock"}
    goal = next(handler for handler in found["handlers"] if handler["name"] == "goal")
    assert goal["decides_repetition"] and goal["purpose"]
    assert "maxContinuations" in found["schemas"]["preset"]["$defs"]["GoalHandler"]["properties"]


def test_a_diff_has_the_changed_lines_with_some_around_them(server):
    old = "".join(f"{n}\n" for n in range(1, 31))
    new = old.replace("\n5\n", "\nfive\n").replace("\n25\n", "\n")
    first, second = ok(server.post(f"{API}/diff", json={"old": old, "new": new}))["hunks"]
    assert [line["text"] for line in first["lines"]] == ["2", "3", "4", "5", "five", "6", "7", "8"]
    assert second["lines"][3] == {"kind": "removed", "text": "25", "old": 25, "new": None}


@pytest.mark.parametrize("typed", ["1.000", "'1.000'", "1,000"])
def test_a_thousands_separator_is_never_taken_for_a_decimal_point(server, typed):
    [problem] = check(server, f"modelSettings:\n  maxTokens: {typed}\n  temperature: 1.000\n")["problems"]
    assert problem["line"] == 2 and "as in `1000`" in problem["message"]


def test_bytes_that_the_editor_cannot_show_are_not_saved_over(site, server):
    file, content = site.folder / "agent.yaml", "title: A\ndescription: Büro\n".encode("cp850")
    file.write_bytes(content)
    opened = ok(server.get(f"{API}/presets/agent"))
    [problem] = check(server, opened["source"])["problems"]
    assert (problem["line"], problem["column"]) == (2, 15)
    body = {"source": opened["source"], "base": opened["base"]}
    assert server.put(f"{API}/presets/agent", json=body).status_code == 422
    assert file.read_bytes() == content
    ok(server.put(f"{API}/presets/agent", json=body | {"source": opened["source"].replace("\ufffd", "ü")}))
    assert file.read_text() == "title: A\ndescription: Büro\n"
