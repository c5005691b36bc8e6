import random
from copy import deepcopy

import pytest
import yaml

from presetd.editing.form.edits import Edit, edited
from presetd.editing.merging import merged


def tool(name, more=""):
    return f"  - type: http\n    name: {name}\n    url: http://127.0.0.1/\n    method: POST\n{more}"


ASK = "    approval: approver\n"
TOOLS = "tools:\n" + tool("a") + tool("b") + tool("c")


@pytest.mark.parametrize(
    "base, mine, theirs, both",
    [
        (
            TOOLS,
            "tools:\n" + tool("a") + tool("b", ASK) + tool("c"),
            "tools:\n" + tool("b") + tool("c"),
            "tools:\n" + tool("b", ASK) + tool("c"),
        ),
        (
            TOOLS,
            "tools:\n" + tool("a", ASK) + tool("b") + tool("c"),
            "tools:\n" + tool("c") + tool("b") + tool("a"),
            "tools:\n" + tool("c") + tool("b") + tool("a", ASK),
        ),
        ("a: 1\nb: 1\n", "a: 2 # mine\nb: 1\n", "a: 1\nb: 3 # theirs\n", "a: 2 # mine\nb: 3 # theirs\n"),
        ("p: |\n  a\n  b\n", "p: |\n  A\n  b\n", "p: |\n  a\n  B\n", "p: |\n  A\n  B\n"),
        ("a: {b: 1, c: 1}", "a: {b: 2, c: 1}", "a: {b: 1, c: 3}", "a: {b: 2, c: 3}"),
        ("m: {a: 1}\n", "m: {a: 1, model: 3.10}\n", "m: {a: 2}\n", "m: {a: 2, model: 3.10}\n"),
        ("a: 1\n", "a: 2\n", "a: 2\nb: 1\n", "a: 2\nb: 1\n"),
    ],
)
def test_both_changes_stay_each_at_its_place(base, mine, theirs, both):
    assert merged(base, mine, theirs) == merged(base, theirs, mine) == both


def test_the_saved_file_keeps_its_line_ends():
    assert merged("a: 1\nb: 1\n", "a: 2\nb: 1\n", "\ufeffa: 1\r\nb: 3\r\n") == "\ufeffa: 2\r\nb: 3\r\n"


def test_two_new_keys_share_one_new_block():
    mine, theirs = "title: A\nlimits:\n  maxRounds: 3 # few\n", "title: A\nlimits:\n  maxCost: 2\n"
    assert merged("title: A\n", mine, theirs) == mine + "  maxCost: 2\n"


def test_both_spell_out_a_bare_tool():
    both = merged("tools: [clock]", "tools: [{use: clock, a: 1}]", "tools: [{use: clock, b: 2}]")
    assert both == "tools: [{use: clock, b: 2, a: 1}]"


@pytest.mark.parametrize(
    "base, mine, theirs",
    [
        ("a: 0\n", "a: 1\n", "a: true\n"),
        ("a: 0\n", "a: [\n", "a: 0\nb: 1\n"),
        ("a: 0 # c\n", "a: 0 # mine\n", "a: 0 # theirs\n"),
        (TOOLS, TOOLS + ASK, "tools:\n" + tool("a") + tool("b")),
        (TOOLS, TOOLS + ASK, TOOLS.replace("name: c", "name: d")),
        (TOOLS, TOOLS.replace("name: c", "name: e"), TOOLS.replace("name: c", "name: d")),
        ("t:\n- a: 1\n- a: 1\n", "t:\n- a: 1\n- a: 1\n  b: 2\n", "t:\n- a: 1\n"),
    ],
)
def test_what_is_not_certain_is_a_conflict(base, mine, theirs):
    assert merged(base, mine, theirs) is merged(base, theirs, mine) is None


def some_change(rng, who):
    """What it touches, and the change itself, which finds its place by name."""
    name, line, key = rng.choice("abcd"), rng.randrange(4), rng.choice(["maxRounds", "maxCost", "approval"])

    def named(data):
        return next(each for each in data["tools"] if each["name"] == name)

    def rewrite(data):
        data["systemPrompt"] = data["systemPrompt"].replace(f"Line {line}", f"Line of {who}")

    def to_front(data):
        data["tools"].sort(key=lambda each: each["name"] != name)

    return rng.choice(
        [
            (("tools", name, key), lambda data: named(data).update({key: who})),
            (("tools", name), lambda data: data["tools"].remove(named(data))),
            (("tools", name), to_front),
            (("tools", who), lambda data: data["tools"].append({"type": "http", "name": who, "url": "u"})),
            (("limits", key), lambda data: data.setdefault("limits", {}).update({key: who})),
            (("systemPrompt", line), rewrite),
            (("title",), lambda data: data.update(title=who)),
            (("description",), lambda data: data.update(description=who)),
        ]
    )


def test_a_combined_file_has_exactly_both_changes_or_there_is_a_conflict():
    start = {
        "title": "T",
        "description": "D",
        "systemPrompt": "".join(f"Line {n}\n" for n in range(4)),
        "tools": [{"type": "http", "name": name, "url": "u"} for name in "abcd"],
    }

    def after(*changes):
        data = deepcopy(start)
        for change in changes:
            change(data)
        return data

    for seed in range(300):
        rng = random.Random(seed)
        (my_place, mine), (their_place, theirs) = some_change(rng, "Ann"), some_change(rng, "Bob")
        flow = rng.choice([False, None])
        texts = [
            yaml.safe_dump(data, sort_keys=False, default_flow_style=flow)
            for data in (start, after(mine), after(theirs))
        ]
        both = merged(*texts)
        if both is None:
            same_place = all(a == b for a, b in zip(my_place, their_place, strict=False))
            assert same_place or "to_front" in (mine.__name__, theirs.__name__), seed
            continue
        results = []
        for order in ((mine, theirs), (theirs, mine)):
            try:
                results.append(after(*order))
            except StopIteration:  # the tool is gone, which is right only if both removed it
                assert texts[1] == texts[2], seed
                results.append(after(mine))
        assert yaml.safe_load(both) in results, seed
        assert both.count("limits") <= 1, seed
        for who in ("Ann", "Bob"):
            assert both.count(who) == "".join(texts).count(who), seed


def test_many_form_edits_of_different_tools_combine_and_comments_stay_with_their_tools():
    start = "tools:\n" + "".join(tool(f"{name} # about {name}") for name in "abcdefgh")

    def after(text, changes):
        for name, op in changes:
            index = [each["name"] for each in yaml.safe_load(text)["tools"]].index(name)
            edits = {
                "approve": Edit("set", ("tools", index, "approval"), "approver"),
                "redirect": Edit("set", ("tools", index, "url"), "http://127.0.0.1/new"),
                "remove": Edit("delete", ("tools", index)),
            }
            text = edited(text, [edits[op]])
        return text

    for seed in range(100):
        rng = random.Random(seed)
        changes = [
            (name, rng.choice(["approve", "redirect", "remove"])) for name in rng.sample("abcdefgh", 6)
        ]
        assert merged(start, after(start, changes[:3]), after(start, changes[3:])) == after(start, changes), (
            seed
        )
