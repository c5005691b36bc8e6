import pytest

from tests.presets.files import MODELS, http, many_tools, places, problem, report, served

# `§` stands where the problem is, and is taken out of the text.
ERRORS = [
    ("handler-conflict", "handlers:\n  - goal\n  - §agent_mode", "`goal`, line 2"),
    ("duplicate-handler", "handlers:\n  - agent_mode\n  - §Agent Mode", "on line 2 and on line 3"),
    ("duplicate-tool", "tools:\n  - clock\n  - §clock", "on line 2 and on line 3"),
    ("duplicate-tool", f"tools:\n  - clock\n  - {http('§current_time')}", "on line 2 and on line 3"),
    ("duplicate-tool", f"handlers: [goal]\ntools: [{http('§get_goal')}]", "`goal` on line 1"),
    ("duplicate-tool", f"tools: [{http('§tool_registry')}]", "Rename"),
    ("duplicate-key", "tools: [clock]\ntitle: x\n§tools: []", "on line 1 and on line 3"),
    ("duplicate-key", "limits:\n  maxRounds: 1\n  §maxRounds: 2", "on line 2 and on line 3"),
    ("unknown-key", "title: x\n§system_prompt: y", "Did you mean `systemPrompt`?"),
    ("unknown-key", "§Title: x", "Did you mean `title`?"),
    ("unknown-key", "limits: {§maxRound: 3}", "Did you mean `maxRounds`?"),
    ("unknown-key", "limits: {§x-note: 3}", "Choose from"),
    ("unknown-key", "tools:\n  - use: files\n    §rot: ../w", "Did you mean `root`?"),
    ("unknown-key", "handlers:\n  - type: goal\n    §maxContinuation: 1", "`maxContinuations`?"),
    ("unknown-handler", "handlers: [§gaol]", "Did you mean `goal`?"),
    ("unknown-tool", "tools: [§clok]", "Did you mean `clock`?"),
    ("unknown-tool", "tools: [{type: §htp}]", "Did you mean `http`?"),
    ("unknown-tool", "tools: [{type: §clock}]", "Write `use: clock`"),
    ("unknown-tool", "tools: [{use: §python}]", "Write `type: python`"),
    (
        "unknown-tool",
        "tools: [clock]\nhandlers: [{type: finish_check, requireTools: [§current_tim]}]",
        "Did you mean `current_time`?",
    ),
    ("unknown-model", "model: §defualt", "Did you mean `default`?"),
    ("unknown-model", "model: {provider: local, model: m, fallback: §defualt}", "`default`?"),
    ("unknown-model", "handlers: [{type: finish_check, model: §defualt}]", "`default`?"),
    ("yaml-syntax", "§```yaml\ntitle: x\n```\n", "Markdown code fence"),
    ("yaml-syntax", "Here is your preset.\n§```\ntitle: x\n```\n", "Markdown code fence"),
    ("yaml-syntax", "systemPrompt: |\n  Like this:\n§```\n  x\n", "indent it"),
    ("yaml-syntax", "tools:\n§\t- clock", "tab"),
    ("yaml-syntax", "limits:\n  maxRounds: 1\n  §\tmaxRetries: 1", "tab"),
    ("yaml-syntax", "title:§\xa0a\nmodel: default", "no-break space"),
    ("yaml-syntax", "model: default\ntitle:§\xa0a\ntools: []", "no-break space"),
    ("yaml-syntax", "title: a§: b", "in quotes"),
    ("yaml-syntax", 'title: §"open\ndescription: x\n', "Close the quote"),
    ("yaml-syntax", "tools: §[clock\n", "Close the bracket"),
    ("yaml-syntax", "systemPrompt: {§{ name }}", "starts with `{{`"),
    ("yaml-syntax", "title: §*bold*", "starts with `*`"),
    ("yaml-syntax", "tools: &a [§*a]", "names no anchor"),
    ("yaml-syntax", "title: §!!python/name:os.getcwd x", "not supported"),
    ("yaml-syntax", "title: a\n---\n§title: b", "second document"),
    ("yaml-syntax", "title: a§\x00", "U+0000"),
    ("yaml-syntax", "title: a\n§<<<<<<< HEAD\nmodel: a\n=======\nmodel: b\n>>>>>>> x\n", "merge conflict"),
    ("invalid-value", "§- title: x", "must be a mapping"),
    ("invalid-value", "version: §2", "must be `1`"),
    ("invalid-value", "tools: §clock", "Write it as [clock]"),
    ("invalid-value", "§title:\n  - a", "must be text, not a list"),
    ("invalid-value", "§model: [default]", "not a list"),
    ("invalid-value", "limits: {maxRounds: §0}", "at least 1"),
    ("invalid-value", "limits: {maxRounds: §2.5}", "a whole number"),
    ("invalid-value", "limits: {deadlineSeconds: §.inf}", "a number"),
    ("invalid-value", 'modelSettings: {topP: §"0.3"}', "Remove the quotes"),
    ("invalid-value", "tools: [{use: clock, alwaysLoaded: §yes}]", "`true` or `false`"),
    ("invalid-value", "tools:\n  - §use: files", "Add the key `root`"),
    ("invalid-value", "tools:\n  - §name: x", "needs `type`"),
    ("invalid-value", "handlers:\n  - §goal: {maxContinuations: 1}", "`type: NAME`"),
    ("invalid-value", "variables: {date: §today}", "The server sets `date`"),
    ("invalid-value", "tools: [{use: files, root: §.}]", "presets"),
    ("invalid-value", "tools: [{use: files, root: §/srv/data}]", "root"),
    ("invalid-value", "tools: [{use: files, root: ../w, overrides: {§red_*: {effect: read}}}]", "no tool"),
    ("invalid-schema", f"tools: [{http(more='parameters: {type: object, required: §total}')}]", "Schema"),
]
WARNINGS = [
    ("unset-variable", "model: {provider: local, model: §'${PRESETD_UNSET}'}", "PRESETD_UNSET"),
    ("malformed-variable", "model: {provider: local, model: §'${MY-KEY}'}", "stays as typed"),
    ("malformed-variable", "model: {provider: local, model: §'${A:-${B:-c}}'}", "stays as typed"),
    ("key-in-clear", "model: {model: m, baseUrl: 'http://localhost/v1', apiKey: §sk-1}", "${NAME}"),
    ("key-in-clear", f"tools: [{http(more='headers: {Accept: a, X-Api-Key: §abc}')}]", "`X-Api-Key`"),
    ("undeclared-variable", "systemPrompt: §Hi {{ user }} of {{ firm }}, {{ date }}", "`{{ firm }}`"),
    ("undeclared-variable", "tools: [{use: clock, aiContextToolPrompt: §'{{ zone }}'}]", "`{{ zone }}`"),
    ("no-tools", "handlers: [§agent_mode]", "has none"),
]


@pytest.mark.parametrize(
    ("severity", "code", "marked", "words"),
    [*(("error", *case) for case in ERRORS), *(("warning", *case) for case in WARNINGS)],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_problem_says_where_it_is_and_what_to_do(severity, code, marked, words, line_end):
    before = marked[: marked.index("§")].split("\n")
    checked = report(marked.replace("§", "").replace("\n", line_end)).presets["clerk"]
    found = [each for each in checked.problems if each.severity == severity]
    assert places(found) == [(len(before), len(before[-1]) + 1, code)]
    assert found[0].file == "clerk.yaml"
    assert words in found[0].message
    assert (checked.preset is None) == (severity == "error")


@pytest.mark.parametrize("text", ["title: x", "model:", ""])
@pytest.mark.parametrize(
    ("models", "ending"),
    [("", "set `model` here."), (MODELS.replace("default", "big"), "Choose from `big`.")],
)
def test_a_preset_without_a_model_is_told_that_it_takes_default(text, models, ending):
    found = problem(text, models=models)
    assert found.code == "unknown-model"
    assert found.message.startswith("This preset has no `model`, so it takes the entry `default`")
    assert found.message.endswith(ending)


def test_all_problems_are_reported_at_once():
    text = """\
titel: x
model: nope
limits: {maxRounds: 0, maxRetry: 1}
handlers:
  - {type: goal, maxContinuations: many}
  - finish_check
  - other
tools: [clock, clock, clok]
systemPrompt: "{{ x }}"
systemPrompt: again
"""
    assert places(report(text).problems) == [
        (1, 1, "unknown-key"),
        (2, 8, "unknown-model"),
        (3, 21, "invalid-value"),
        (3, 24, "unknown-key"),
        (5, 36, "invalid-value"),
        (6, 5, "handler-conflict"),
        (7, 5, "unknown-handler"),
        (8, 16, "duplicate-tool"),
        (8, 23, "unknown-tool"),
        (9, 15, "undeclared-variable"),
        (10, 1, "duplicate-key"),
    ]


def test_a_faulty_key_does_not_hide_the_others_of_its_entry():
    text = "tools: [{type: http, name: a, parameters: {type: object, required: 3}, other: x, url: x}]"
    assert [each.code for each in report(text).problems] == ["invalid-schema", "unknown-key", "invalid-value"]


def test_a_column_counts_characters():
    assert places([problem("variables: {a: größe😀, user: b}")]) == [(1, 30, "invalid-value")]


def test_a_message_holds_no_control_characters():
    assert "`\\x1b[2J\\n`" in problem('"\\e[2J\\n": 1').message


def test_129_tools_without_the_registry_point_to_lazy_mode():
    found = problem(many_tools(129))
    assert (found.line, found.severity, found.code) == (1, "warning", "many-tools")
    assert all(words in found.message for words in ("129", "128", "tool_registry", "lazy mode"))
    assert report(many_tools(129) + "  - tool_registry").problems == []
    assert report(many_tools(40)).problems == []


def test_the_environment_is_read_in_connection_settings_only_and_never_kept(monkeypatch):
    monkeypatch.setenv("KEY", "sk-hidden")
    models = MODELS.replace("}", ", apiKey: '${KEY}', headers: {A: '${PRESETD_UNSET:-a} $${B}'}}")
    text = "systemPrompt: ${PRESETD_UNSET}"
    assert [problem.code for problem in report(text, models=models).problems] == ["misplaced-placeholder"]
    preset = served(text, models=models)
    assert preset.models["default"].api_key == "${KEY}"
    assert "sk-hidden" not in repr(preset)
