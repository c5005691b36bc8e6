import random
from copy import deepcopy

import pytest

from presetd.editing.diffs import diff, lines_of
from presetd.editing.form.edits import Edit, edited
from presetd.errors import Refusal
from presetd.presets.yaml.document import read_whole
from presetd.presets.yaml.nodes import Problems


def edit(source, op, path, value=None):
    return edited(source, [Edit(op, tuple(int(s) if s.isdigit() else s for s in path.split(".")), value)])


def parsed(source):
    problems = Problems("")
    root = read_whole(source.encode(), problems)
    assert not problems.found, source
    return root.data()


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        ("title: a  # why\n", ("set", "title", "fix #67"), 'title: "fix #67"  # why\n'),
        ("title:   'a'\n", ("set", "title", "it's"), "title:   'it''s'\n"),
        ("title: a\n", ("set", "title", "no"), 'title: "no"\n'),
        ("title: a\n", ("set", "title", "3.10"), 'title: "3.10"\n'),
        ("title: # later\n", ("set", "title", "a"), "title: a # later\n"),
        ("", ("set", "systemPrompt", "Hi: there"), "systemPrompt: |-\n  Hi: there\n"),
        ("---\n# new\n", ("set", "limits.maxRounds", 3), "---\n# new\nlimits:\n  maxRounds: 3\n"),
        ("a: | # c\n    x\n    y\n\nb: 1\n", ("set", "a", "x\nz\n"), "a: | # c\n    x\n    z\n\nb: 1\n"),
        ("a: x # c\nb: 1\n", ("set", "a", "x\ny"), "a: |- # c\n  x\n  y\nb: 1\n"),
        ("a: x\n    # deep\n", ("set", "a", "x\ny"), 'a: "x\\ny"\n    # deep\n'),
        ("a: |\n  x", ("set", "b", 1), "a: |-\n  x\nb: 1"),
        ("\ufeff---\r\na: 1\r\nb: 2", ("set", "c", [1]), "\ufeff---\r\na: 1\r\nb: 2\r\nc:\r\n  - 1"),
        ("m: {a: 1} # c\n", ("set", "m.b", "${K}"), 'm: {a: 1, b: "${K}"} # c\n'),
        ("tools: []\n", ("insert", "tools", "clock"), "tools:\n  - clock\n"),
        ("tools:\n- a\n", ("insert", "tools.0", {"use": "b"}), "tools:\n- use: b\n- a\n"),
        ("tools: # c\n  - a\nb: 1\n", ("delete", "tools.0"), "tools: [] # c\nb: 1\n"),
        ("tools:\n  - clock # c\n", ("set", "tools.0.x", 1), "tools:\n  - use: clock # c\n    x: 1\n"),
        ("t:\n  - a\n  # of b\n  - b\n", ("move", "t.1", 0), "t:\n  # of b\n  - b\n  - a\n"),
        ("m:\n  a: 1 # c\n  b: 2\n", ("set", "m", {"a": 1, "c": 3}), "m:\n  a: 1 # c\n  c: 3\n"),
        ("x-a: &a {k: 1}\nm:\n  <<: *a\n", ("set", "m.k", 2), "x-a: &a {k: 1}\nm:\n  <<: *a\n  k: 2\n"),
        ("a: 1\n", ("delete", "limits.maxRounds"), "a: 1\n"),
        ("m:\n  a:  1 # c\n  b: 2\n", ("rename", "m.a", "no"), 'm:\n  "no":  1 # c\n  b: 2\n'),
        ("m: {'a': {k: 1}, b: 2}\r\n", ("rename", "m.a", "c"), "m: {'c': {k: 1}, b: 2}\r\n"),
        ("t:\n  - a: |\n      x\n    b:\n", ("rename", "t.0.a", "*s"), 't:\n  - "*s": |\n      x\n    b:\n'),
        ("a: 1\n", ("set", "a", True), "a: true\n"),
    ],
)
def test_an_edit_writes_what_a_person_would(before, change, after):
    assert edit(before, *change) == after


@pytest.mark.parametrize(
    ("source", "change"),
    [
        ("a: &a {k: 1}\nb: *a\n", ("set", "a.k", 2)),
        ("x-a: &a {k: 1}\nm: {<<: *a}\n", ("delete", "m.k")),
        ("a: [1\n", ("set", "b", 1)),
        ("a: 1\na: 2\n", ("set", "a", 3)),
        ("a: [1]\n", ("set", "a.5", 1)),
        ("a: [1]\n", ("move", "a.0", 1)),
        ("a: text\n", ("set", "a.b", 1)),
        ("a: 1\n", ("set", "a", "x" * 2_000_000)),
        ("a: 1\nb: 2\n", ("rename", "a", "b")),
        ("a: [1]\n", ("rename", "a.0", "b")),
        ("a: 1\n", ("rename", "a", 2)),
        ("x-a: &a {k: 1}\nm: {<<: *a}\n", ("rename", "m.k", "n")),
    ],
    ids=range(12),
)
def test_an_edit_that_would_give_other_data_is_refused(source, change):
    with pytest.raises(Refusal, match="YAML view"):
        edit(source, *change)


BLOCKS = [
    "title: 'Clerk'   # shown to people\n",
    "description: >-\n  Files receipts 🧾\n  and links them.\n",
    "systemPrompt: | # keep it short\n    You file receipts.\n\n    # Rules\n    Be brief.\n",
    'model:\n  model: "m"\n  apiKey: ${K} # from .env\n  price: {input: 0.40, output: 2}\n',
    "variables: {company: Ünï Ltd, team: {required: true}}\n",
    "handlers:\n- {type: goal}\n# the judge\n- type: finish_check\n  requireTools: [a, b]\n",
    "tools:\n  - use: clock # time\n\n  # ours\n  - type: http\n    headers:\n      A: b\n    empty:\n",
    "list: [\n  one, # first\n  two,\n  three\n]\n",
    "nested:\n  - - a\n    - b\n  - []\n",
]
VALUES = [
    *(
        "plain",
        "fix #67",
        "a: b",
        "no",
        "12:30",
        "0x1F",
        "",
        " padded ",
        "'",
        '"\\',
        "- x",
        "${K}",
        "{{ a }}",
    ),
    *(
        "two\nlines",
        "ended\n",
        "twice\n\n",
        "  deep\nflat",
        "\nlate",
        "a\r\nb",
        "tab\there",
        "\u2028\x85\0",
        "🧾",
    ),
    *(0, -2.5, 1e30, True, None, [], {}, ["a", {"b": "c\nd"}], {"k: 1": [1], "use": "x"}),
]


def paths_in(data, path=()):
    for step in data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield (*path, step), data
        yield from paths_in(data[step], (*path, step))


def random_edit(rng, data):
    """Makes it in `data` too."""
    path, parent = rng.choice(list(paths_in(data)))
    value, last = deepcopy(rng.choice(VALUES)), path[-1]
    op = rng.choice(["set", "delete", "insert", "move" if isinstance(parent, list) else "set"])
    if op == "delete":
        del parent[last]
    elif op == "move":
        value = rng.randrange(len(parent))
        parent.insert(value, parent.pop(last))
    elif op == "insert" and isinstance(parent, list):
        last = rng.randrange(len(parent) + 1)
        parent.insert(last, value)
    else:
        op, last = "set", last if op == "set" else f"new{rng.randrange(99)}"
        parent[last] = value
    return Edit(op, (*path[:-1], last), deepcopy(value))


@pytest.mark.parametrize("seed", range(8))
def test_random_edits_give_the_intended_data_and_leave_other_lines_alone(seed):
    rng = random.Random(seed)
    for _ in range(60):
        blocks = rng.sample(BLOCKS, 4)
        newline, start = rng.choice(["\n", "\r\n"]), rng.choice(["", "\ufeff", "---\n", "\ufeff---\n"])
        parts = [start, *(f"# part {n}\n{block}\n" for n, block in enumerate(blocks)), "# the end\n"]
        parts = [part.replace("\n", newline) for part in parts]
        parts[-1] = parts[-1].removesuffix(rng.choice(["", newline]))
        source, data = "".join(parts), parsed("".join(parts))
        keys = list(data)

        change = random_edit(rng, data)
        result = edited(source, [change])
        assert parsed(result) == data, (source, change)
        assert result.startswith(parts[0]) and result.endswith(parts[-1])
        assert newline == "\n" or "\n" not in result.replace("\r\n", "")
        for key, block in zip(keys, blocks, strict=True):
            assert key == change.path[0] or block.replace("\n", newline) in result, (source, change)
        if change.op != "move":
            lost = [line for hunk in diff(source, result) for line in hunk.lines if line.kind == "removed"]
            assert len(lost) <= lines_at(source, change), (source, change, result)

        for _ in range(3):
            change, source = random_edit(rng, data), result
            result = edited(source, [change])
            assert parsed(result) == data, (source, change)
            if not data:
                break


def lines_at(source, change):
    """How many lines an edit may touch: from its own node's first to the next node's."""
    root = read_whole(source.encode(), Problems(""))
    *way, last = change.path
    parent = root.find(*way)
    node = parent.get(last)
    if node is None or change.op == "insert":
        return 1
    starts = {path: root.find(*path).place[0] for path, _ in paths_in(root.data())}
    first = (node.key_at or node.at)[0]
    later = [line for path, line in starts.items() if line > first and path[: len(way) + 1] != change.path]
    # A neighbour changes too where it takes over the dash, and a key where it is left empty.
    neighbour = change.op == "delete" and (len(parent.value) == 1 or parent.at == (node.key_at or node.at))
    return min([*later, len(lines_of(source)) + 1]) - first + neighbour + isinstance(last, int)
