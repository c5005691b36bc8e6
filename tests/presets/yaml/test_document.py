import pytest

from tests.presets.files import MODELS, http, many_tools, places, problem, report, served

CLEAN = "title: Clerk\nsystemPrompt: |\n  Größe\n  two\ntools:\n  - clock\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.rstrip(),
        "---\n" + CLEAN,
        "\ufeff---\r\n" + CLEAN + "...\n",
        "%YAML 1.2\n---\n" + CLEAN + "---\n",
        "version: 1\n" + CLEAN,
        CLEAN + "  -\ndescription:\nmodel: ''\nhandlers: ~\nvariables:\nlimits: {maxRounds: }\n",
    ],
)
def test_a_file_as_people_save_it_is_the_same_preset(text):
    assert served(text).spec == served(CLEAN).spec
    assert served(text).spec.system_prompt == "Größe\ntwo\n"


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "---\n", "{}"])
def test_every_key_is_optional(text):
    preset = served(text)
    limits = preset.spec.limits
    assert (preset.model, preset.tools, preset.handlers, preset.lazy) == ("default", (), (), False)
    assert (limits.max_rounds, limits.max_retries, limits.deadline_seconds) == (25, 2, 600)


@pytest.mark.parametrize("typed", ["no", "off", "true", "2026", "2024-10-21", "3.10", "12:30", "007", "1e3"])
def test_text_stays_as_typed(typed):
    text = f"title: {typed}\nmodel: {typed}\nvariables:\n  v: {typed}"
    preset = served(text, models=f"{typed}:\n  provider: local\n  model: {typed}")
    assert (preset.spec.title, preset.models[typed].model, preset.variables["v"]) == (typed,) * 3


def test_free_form_values_are_yaml_1_2():
    text = "modelSettings:\n  extra: {a: no, b: 12:30, c: 010, d: 1e3, e: true, f: 2024-10-21, g: null, 5: x}"
    expected = {"a": "no", "b": "12:30", "c": 10, "d": 1e3, "e": True, "f": "2024-10-21", "g": None, "5": "x"}
    assert served(text).spec.model_settings.extra == expected


def test_a_hash_after_a_space_starts_a_comment():
    assert served("title: fix #67").spec.title == "fix"
    assert served("title: 'fix #67'").spec.title == "fix #67"


def test_a_pasted_line_separator_ends_no_line():
    assert served("title: a\u2028b").spec.title == "a\u2028b"
    assert problem("title: a\u2028b\nnope: 1").line == 2


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_saved_on_windows_gives_the_same_revision(encoding):
    text = "title: Müller;12,50 €\r\n"
    preset = served(text.encode(encoding), models=MODELS.encode(encoding))
    assert (preset.spec.title, preset.revision) == ("Müller;12,50 €", served(text).revision)


@pytest.mark.parametrize(
    ("source", "place"), [(b"PK\3\4\0\xff", (1, 6)), ("\ntitle: üü".encode()[:-1], (2, 9))]
)
def test_bytes_that_are_not_text_are_named(source, place):
    found = problem(source)
    assert places([found]) == [(*place, "yaml-syntax")]
    assert "not text in UTF-8" in found.message


def test_anchors_and_merge_keys_work():
    text = f"x-base: &base {http('a', 'method: GET')}\ntools:\n  - *base\n  - {{name: b, <<: *base}}"
    assert [(t.entry.name, t.entry.method) for t in served(text).tools] == [("a", "GET"), ("b", "GET")]


def test_a_variable_has_a_default_or_is_required():
    text = "variables:\n  firm: Example Ltd\n  desk: {required: true}\n  note:"
    assert served(text).variables == {"firm": "Example Ltd", "desk": None, "note": ""}


def bomb(first, form):
    """Forty levels: expanding it would never end."""
    levels = (f"x-{n}: &a{n} {form.replace('*', f'*a{n - 1}')}" for n in range(1, 40))
    return "\n".join([f"x-0: &a0 {first}", *levels])


PAST_A_LIMIT = {
    "bytes": ("#" * (2**20 + 1), "1 MB"),
    "65 deep": ("x-a: " + "[" * 64 + "]" * 64, "64 deep"),
    "brackets": ("x-a: " + "[" * 1_000_000, "64 deep"),
    "5,000 brackets": ("x-a: " + "[" * 5000 + "]" * 5000, "64 deep"),
    "dashes": ("x-a:\n" + "- " * 400_000, "64 deep"),
    "deep by aliases": (bomb("[a]", "[[*]]"), "64 deep"),
    "nodes": ("x-a: [" + "1," * 100_000 + "]", "100,000 nodes"),
    "alias bomb": (bomb("[a]", "[*, *, *, *, *, *, *, *, *]"), "100,000 nodes"),
    "merge bomb": (bomb("{a: b}", "{<<: [*, *, *, *, *]}"), "100,000 nodes"),
    "text bomb": (bomb("a" * 500_000, "[*, *]"), "20,000,000 characters"),
    "tools": (many_tools(5001), "5,000"),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_naming_it(case):
    text, limit = PAST_A_LIMIT[case]
    found = problem(text)
    assert (found.severity, found.code) == ("error", "too-large")
    assert limit in found.message


@pytest.mark.parametrize("text", ["#" * 2**20, "x-a: " + "[" * 63 + "]" * 63], ids=["bytes", "depth"])
def test_a_file_at_a_limit_passes(text):
    assert report(text).problems == []
