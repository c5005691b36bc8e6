import pytest

from presetd.presets.check.checker import check
from tests.presets.files import MODELS, SITE

CASE = "- name: a\n  messages: [hi]\n"


def checked(text, previous=None, preset="tools: [clock]", **others):
    files = {"_models.yaml": MODELS, "p.yaml": preset, "p.test.yaml": text, **others}
    return check({name: content.encode() for name, content in files.items()}, SITE, previous)


@pytest.mark.parametrize(
    ("text", "line", "severity", "words"),
    [
        ("name: a", 1, "error", "a list of cases"),
        ("- name: a", 1, "error", "`messages`"),
        ("- name: a\n\tmessages: []", 2, "error", "tab"),
        ("- name: a\n  messages: hi", 2, "error", "Write it as [hi]"),
        (CASE * 2, 3, "error", "on line 1 and on line 3"),
        (CASE + "  replies: [{}]", 3, "error", "needs `text`"),
        (CASE + "  replies: [{text: a, arguments: {b: 1}}]", 3, "error", "belong to a call"),
        (CASE + "  replies: [{call: a, calls: [{call: b}]}]", 3, "error", "not both"),
        (CASE + "  expect: {status: complete}", 3, "error", "Did you mean `completed`?"),
        (CASE + "  expect: {neverCalls: [curent_time]}", 3, "warning", "Did you mean `current_time`?"),
        (CASE + "  expect: {waitsFor: [pay]}", 3, "warning", "no tool `pay`"),
        (CASE + "  expect: {calls: [{name: pay}]}", 3, "warning", "no tool `pay`"),
        (CASE + "  expect: {calls: [{name: current_time, argument: {}}]}", 3, "error", "`arguments`?"),
        (CASE + "  attachments: [../.env]", 3, "error", "stays inside"),
        (CASE + "  attachments: [{name: a.pdf}]", 3, "error", "only its path"),
        ("- name: a\n  messages: [{do: deny}]", 2, "error", "needs `call: TOOL`"),
        ("- name: a\n  messages: [{do: cancel, text: hi}]", 2, "error", "an item of its own"),
        ("- name: a\n  messages: [{text: hi, variables: {a: b}}]", 2, "warning", "no variable `a`"),
        ("- name: a\n  messages:\n    - Note: this", 3, "error", "in quotes"),
        (CASE + "  variables: {a: b}", 3, "warning", "no variable `a`"),
    ],
)
def test_a_problem_is_located_and_leaves_the_preset_serving(text, line, severity, words):
    report = checked(text)
    (problem,) = report.problems
    assert (problem.file, problem.line, problem.severity) == ("p.test.yaml", line, severity)
    assert words in problem.message
    assert report.presets["p"].preset and not report.presets["p"].problems
    assert bool(report.cases["p"].cases) == (severity == "warning")


@pytest.mark.parametrize(
    ("name", "words"), [("q.test.yaml", "no preset `q`"), ("p.test.yml", "Join the two")]
)
def test_a_file_that_would_never_run_is_an_error(name, words):
    (problem,) = checked(CASE, **{name: CASE}).problems
    assert (problem.file, problem.severity) == (name, "error") and words in problem.message


def test_the_cases_are_checked_again_when_their_preset_changes():
    text = CASE + "  expect: {calls: [current_time]}"
    before = checked(text)
    assert before.problems == []
    assert [problem.code for problem in checked(text, before, preset="").problems] == ["unknown-tool"]


def test_a_file_as_windows_saves_it_gives_the_same_cases():
    text = "- name: 1.10\n  messages: [no]\n  user:\n-\n"
    (case,) = checked("\ufeff---\r\n" + text.replace("\n", "\r\n")).cases["p"].cases
    assert (case.name, case.messages, case.user) == ("1.10", ["no"], None)
