from urllib.parse import quote

import pytest

from presetd.config.redaction import Secrets
from presetd.config.substitution import expand, fill
from presetd.errors import UnsetVariable


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("KEY", 'se"cret/1')
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.setenv("NESTED", "${KEY} {{ user }}")
    monkeypatch.delenv("UNSET", raising=False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Bearer ${KEY}", 'Bearer se"cret/1'),
        ("${KEY:-other}", 'se"cret/1'),
        ("${UNSET:-http://h:1/v1}", "http://h:1/v1"),
        ("${EMPTY:-other}", "other"),
        ("a${UNSET:-}b", "ab"),
        ("$${KEY} costs $$5", "${KEY} costs $5"),
        ("$KEY $ {x}", "$KEY $ {x}"),
        ("${NESTED}", "${KEY} {{ user }}"),
    ],
)
def test_the_environment_is_read_in_one_pass(text, expected):
    assert expand(text, {"user": "u"}) == expected


@pytest.mark.parametrize("name", ["UNSET", "EMPTY"])
def test_an_unset_or_empty_variable_is_named(name):
    with pytest.raises(UnsetVariable, match=name):
        expand(f"${{{name}}}")


def test_a_megabyte_of_unclosed_references_stays_as_typed():
    assert expand("${A:-" * 200_000) == "${A:-" * 200_000


def test_a_variable_cannot_name_a_secret():
    assert expand("{{ user }} ${{ a }}", {"user": "${KEY}", "a": "{KEY}"}) == "${KEY} ${KEY}"


def test_only_variables_are_escaped_for_their_place():
    assert expand("${UNSET:-a b}/{{user}}", {"user": "c d?"}, quote) == "a b/c%20d%3F"


def test_a_prompt_takes_variables_once_and_keeps_other_braces():
    text = '{{ a }} {{b}} {{ c }} {{ a | upper }} {"x": {"y": 1}} ${KEY} $$'
    expected = '{{ b }} \\1 {{ c }} {{ a | upper }} {"x": {"y": 1}} ${KEY} $$'
    assert fill(text, {"a": "{{ b }}", "b": "\\1"}) == expected


@pytest.mark.parametrize("spelling", ['se"cret/1', 'se\\"cret/1', "se%22cret%2F1"])
def test_a_secret_is_blanked_as_text_json_and_url(spelling):
    assert Secrets(["Bearer ${KEY}"]).blank(f"bad key {spelling}.") == "bad key [secret]."


def test_a_secret_that_is_part_of_the_marker_leaves_it_whole(monkeypatch):
    monkeypatch.setenv("WEAK_KEY", "secret")
    assert Secrets(["${KEY}", "${WEAK_KEY}"]).blank('se"cret/1 or secret') == "[secret] or [secret]"


def test_nothing_else_is_blanked():
    text = 'Bearer se"cret/1'
    assert Secrets(["Bearer $${KEY}", "${EMPTY}", "${UNSET}"]).blank(text) == text
