import json

import pytest

from presetd.errors import Refusal
from presetd.presets.check.checker import check, restore
from tests.presets.files import MODELS, SITE, http, places, problem, report, served

TOOLS = f"notes: {{use: files, root: ../notes}}\nerp: {http()}\nfinder: tool_registry\n"
CHAIN = """\
default: {provider: local, model: 3.10, fallback: backup}
backup: {provider: local, model: second}
unused: {provider: local, model: third}
"""


def named(*names):
    return check({"_models.yml": MODELS.encode(), **dict.fromkeys(names, b"")}, SITE)


def test_the_id_is_the_stem_and_other_files_are_skipped():
    found = named("a.yaml", "B-2_x.yml", "c.YAML", "a.test.yaml", ".#a.yaml", "a.yaml~", "notes.txt")
    assert (list(found.presets), found.problems) == (["B-2_x", "a", "c"], [])


@pytest.mark.parametrize("name", ["my clerk.yaml", "_model.yaml", "a.b.yaml", "ä.yaml", "a" * 65 + ".yaml"])
def test_a_file_with_a_bad_name_is_reported(name):
    found = named(name)
    assert found.presets == {}
    assert [(each.file, each.severity) for each in found.problems] == [(name, "error")]


def test_an_id_taken_twice_is_reported():
    (found,) = named("a.yaml", "a.yml").problems
    assert found.file == "a.yml"
    assert "already taken by a.yaml" in found.message


def test_a_broken_shared_entry_breaks_only_its_users():
    found = report("model: bad", models=MODELS + "bad: {provider: local, modle: x}", other="")
    assert [(each.file, each.line, each.column) for each in found.problems] == [("_models.yaml", 2, 24)]
    assert (found.presets["clerk"].preset, found.presets["clerk"].problems) == (None, found.problems)
    assert found.presets["other"].preset


def test_an_unreadable_shared_file_is_reported_once_and_spares_who_does_not_need_it():
    found = report("tools: [erp]", tools="erp: [", other="tools: [clock]")
    assert [(each.file, each.code) for each in found.problems] == [("_tools.yaml", "yaml-syntax")]
    assert found.presets["clerk"].preset is None
    assert found.presets["other"].preset


@pytest.mark.parametrize(
    ("fallback", "code", "words"),
    [("default", "invalid-value", "default -> backup -> default"), ("unsued", "unknown-model", "`unused`?")],
)
def test_a_fallback_must_lead_somewhere_new(fallback, code, words):
    found = report("", models=CHAIN.replace("second", f"second, fallback: {fallback}"))
    assert places(found.problems) == [(2, 52, code)]
    assert words in found.problems[0].message
    assert found.presets["clerk"].preset is None


def test_a_shared_tool_comes_before_a_built_in_of_its_name():
    assert served("tools: [clock]", tools=f"clock: {http()}").tools[0].names() == ["send"]


def test_the_registry_makes_a_preset_lazy_under_any_name():
    assert served("tools: [finder, erp]", tools=TOOLS).lazy
    assert not served("tools: [tool_registry]", tools="tool_registry: clock").lazy


def test_a_shared_tool_can_be_narrowed():
    preset = served("tools: [{use: notes, include: ['*_file'], exclude: [write_file]}]", tools=TOOLS)
    assert preset.tools[0].names() == ["read_file"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("use: notes, root: /tmp", "can't be changed from here"),
        ("use: erp, url: 'http://localhost/y'", "can't be changed from here"),
        ("use: erp, effect: read", "can't weaken"),
        ("use: notes, include: [delete_*]", "matches no tool"),
    ],
)
def test_a_shared_tool_cannot_be_changed_or_weakened(keys, words):
    found = problem(f"tools: [{{{keys}}}]", tools=TOOLS)
    assert (found.file, found.severity) == ("clerk.yaml", "error")
    assert words in found.message


def test_a_revision_follows_the_text_and_the_shared_entries_in_use():
    def revision(text="tools: [erp]", models=CHAIN, tools=TOOLS):
        return served(text, models=models, tools=tools).revision

    assert revision() != revision(text="tools: [erp] # why")
    assert revision() != revision(models=CHAIN.replace("second", "other"))
    assert revision() != revision(tools=TOOLS.replace("localhost", "127.0.0.1"))
    assert revision() == revision(models="# why\n" + CHAIN.replace("third", "other"))
    assert revision() == revision(tools=TOOLS.replace("../notes", "../other"))


@pytest.mark.parametrize(
    "text",
    [
        "\ufefftitle: 1.50\r\ntools: [finder, erp, {use: notes, exclude: [write_file]}]",
        "model: {provider: local, model: own, fallback: backup}",
        "handlers: [{type: Finish Check, model: unused}]",
    ],
)
def test_a_stored_revision_is_built_again_without_the_files(text):
    preset = served(text, models=CHAIN, tools=TOOLS)
    assert restore("clerk", preset.sources, SITE) == preset


@pytest.mark.parametrize(
    "stored",
    [
        {"text": "tools: [{use: clock, fixed: {timezone: '${ZONE}'}}]"},
        {"text": "tools: [time]", "tools": {"time": {"use": "clock", "fixed": {"zone": "UTC"}}}},
        {"text": "tools: [clock]\nvariables: {user: a}\nhandlers: [goal, agent_mode]"},
    ],
)
def test_a_stored_revision_loads_in_spite_of_a_check_that_it_fails(stored):
    sources = json.dumps({"models": {"default": {"provider": "local", "model": "m"}}, **stored}).encode()
    assert restore("clerk", sources, SITE).tools[0].names() == ["current_time"]


@pytest.mark.parametrize(
    "stored",
    [
        {"text": "tools: [{use: clock, guard: true}]"},
        {"text": "tools: [time]", "tools": {"time": {"use": "clock", "approval": "twice"}}},
        {"text": "tools: [{type: future}]"},
        {"text": "handlers: [future]"},
    ],
)
def test_a_stored_revision_is_never_built_without_one_of_its_settings(stored):
    sources = json.dumps({"models": {"default": {"provider": "local", "model": "m"}}, **stored}).encode()
    with pytest.raises(Refusal) as refusal:
        restore("clerk", sources, SITE)
    assert refusal.value.status == 503
