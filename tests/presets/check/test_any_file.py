"""Properties of the checker, on seeded random files."""

import itertools
import json
import random
import re
from pathlib import Path

from presetd.presets.check.checker import restore
from presetd.presets.schema import schemas
from presetd.util import charsets
from tests.presets.files import MODELS, SITE, report
from tests.support.client import ok
from tests.support.provider import say

STARTERS = [path.read_bytes() for path in sorted((Path(__file__).parents[3] / "presets").glob("*.yaml"))]
PIECES = [
    *(text.encode() for text in "[]{},:#'\"|>!&*?%@`\t\n\r\0\ufeff\xa0\x85\u2028😀"),
    *(
        b": ",
        b"- ",
        b"  ",
        b"\r\n",
        b"\n---\n",
        b"\n...\n",
        b"&a ",
        b"*a",
        b"<<: ",
        b"? ",
        b"!!str ",
        b"\xff",
    ),
    *(b"${", b"{{", b'"\\ud800"', b'"\\U99999999"', b"!%ff ", b"%TAG ! !\n", b"%YAML 9.9\n", b"1e999", b"~"),
]
TEXTS = [
    *("a", "b", "default", "clock", "*", "write_file", "a.b", "größe 😀", "two\nlines", " ", "\0", "("),
    *("{{ user }}", "{{ a }}", "${PRESETD_UNSET}", "${PRESETD_UNSET:-a}", "$$", "{a}"),
]
ODD = [None, "", True, -1, 0, 0.5, 10**30, 1e300, [], {}, [[]], {"": None}, *TEXTS]
JSON_SCHEMAS = [
    {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]},
    {"properties": {"a": {"$ref": "#"}, "b": True}},
    *(
        {key: value}
        for key in ("$schema", "$id", "$ref", "properties")
        for value in ("#", "//[", 1, {"a": 1})
    ),
]


def damaged(random, source):
    for _ in range(random.randint(1, 4)):
        at = random.randint(0, len(source))
        end = at + random.choice([0, 0, 1, 20, len(source)])
        source = source[:at] + b"".join(random.choices(PIECES, k=random.randint(0, 3))) + source[end:]
    return source


class Writer:
    """Writes presets from the schema, so that a new key is covered. It gets some of the values wrong."""

    def __init__(self, seed, url):
        self.random = random.Random(seed)
        self.schema = schemas()["preset.schema.json"]
        # What reaches outside the process is never random.
        self.fixed = {
            "url": [f"{url}/x", f"{url}/{{a}}?u={{{{ user }}}}"],
            "baseUrl": [url],
            "provider": ["openai_compatible"],
            "api": ["chat"],
            "root": ["../workspace"],
            "method": ["get", "POST"],
            "fallback": ["default"],
            "function": ["tool.py:act"],
            "parameters": JSON_SCHEMAS,
            "outputSchema": JSON_SCHEMAS,
        }

    def preset(self):
        return json.dumps(self.mapping(self.schema), indent=1, ensure_ascii=False)

    def mapping(self, schema):
        due = [*schema.get("required", ()), "type", "use", "baseUrl", "tools"]
        keys = [key for key in schema["properties"] if key in due or self.random.random() < 0.25]
        return {key: self.value(schema["properties"][key], key) for key in keys}

    def value(self, schema, key=None):
        choose = self.random.choice
        if key in self.fixed:
            return choose(self.fixed[key])
        if key in ("type", "use") and "default" in schema:
            return schema["default"]
        if self.random.random() < 0.04:
            return choose(ODD)
        if "$ref" in schema:
            return self.mapping(self.schema["$defs"][schema["$ref"].rpartition("/")[2]])
        if "allOf" in schema:
            cases = [case["then"] for case in schema["allOf"] if "$ref" in case["then"]]
            return self.value(
                choose([case for case in cases if not re.search("(?i)mcp|openapi", case["$ref"])])
            )
        if "anyOf" in schema:
            return self.value(choose(schema["anyOf"]))
        if "enum" in schema:
            return choose(schema["enum"])
        kind, count = schema.get("type", ["any"])[0], self.random.randint(0, 2)
        if kind == "array":
            return [self.value(schema.get("items", {})) for _ in range(count)]
        if kind == "object":
            return {choose(TEXTS): self.value(schema.get("additionalProperties") or {}) for _ in range(count)}
        numbers = [1, 30, 10**30]
        return choose({"string": TEXTS, "boolean": [True, False], "any": ODD}.get(kind, numbers))


def assert_sound(source):
    """As a preset, as each shared file and as a test file."""
    lines = re.split(r"\r\n?|\n", charsets.shown(source))
    for name, found in (
        ("clerk.yaml", report(source)),
        ("_models.yaml", report("", models=source)),
        ("_tools.yaml", report("", tools=source)),
        ("clerk.test.yaml", report("", **{"clerk.test": source})),
    ):
        for problem in found.problems:
            assert "can't be checked" not in problem.message, (problem, source)
            if problem.file == name:
                assert 1 <= problem.line <= len(lines), (problem, source)
                assert 1 <= problem.column <= len(lines[problem.line - 1]) + 1, (problem, source)
        if preset := found.presets["clerk"].preset:
            assert restore("clerk", preset.sources, SITE) == preset, source


def test_the_checker_never_raises_and_points_into_a_damaged_file(seed=1, count=400):
    chance = random.Random(seed)
    for _ in range(count):
        assert_sound(damaged(chance, chance.choice([*STARTERS, MODELS.encode(), b""])))


def test_the_checker_never_raises_and_points_into_a_file_of_odd_values(seed=1, count=200):
    writer = Writer(seed, "http://localhost/v1")
    for _ in range(count):
        assert_sound(writer.preset().encode())


def test_whatever_the_checker_accepts_the_server_loads_and_runs(site, provider, seed=1, count=60):
    provider.respond = lambda body: say("Hello.")
    (site.folder / "tool.py").write_text("def act(a: str): ...")
    writer = Writer(seed, provider.url)
    texts = (writer.preset() for _ in range(100 * count))
    accepted = list(itertools.islice((text for text in texts if report(text).presets["clerk"].preset), count))
    for number, text in enumerate(accepted):
        site.write(f"p{number}.yaml", text)
    server = site.start()

    listed = ok(server.get("/v1/presets"))["data"]
    assert len(listed) == count
    for preset in listed:
        variables = dict.fromkeys(preset["variables"], "x")
        answer = server.send_chat("Hi", preset["id"], variables=variables, user="u")
        text = accepted[int(preset["id"][1:])]
        assert answer.json().get("stop_reason") not in (None, "internal_error"), (answer.text, text)
    assert len(provider.requests) > count / 2
