"""A form's edits, made in a file's text. A result counts only if it parses to the intended data."""

import re
import time
from collections.abc import Iterator
from copy import deepcopy
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from presetd.editing.form.spans import Entry, Span, spans_of
from presetd.editing.form.splices import Splicer
from presetd.errors import Refusal
from presetd.presets.problems import errors
from presetd.presets.yaml.document import read_whole
from presetd.presets.yaml.nodes import KeyPath, Problems
from presetd.presets.yaml.syntax import LINE_BREAK, MAX_DEPTH
from presetd.presets.yaml.writing import Writer

LONGEST_SECONDS = 10.0
BOM = "\ufeff"

_SHORT_FORMS = {"tools": "use", "handlers": "type"}
_ABSENT = object()


class Edit(Struct, forbid_unknown_fields=True):
    op: Literal["set", "delete", "insert", "move", "rename"]
    path: Annotated[tuple[str | Annotated[int, Meta(ge=0)], ...], Meta(min_length=1, max_length=MAX_DEPTH)]
    value: Any = None


def edited(source: str, edits: list[Edit]) -> str:
    """Raises Refusal, and then nothing is changed."""
    deadline = time.monotonic() + LONGEST_SECONDS
    text = source.removeprefix(BOM)
    problems = Problems("")
    data = _data(text, problems)
    if data is None:
        raise _refused(f"Line {problems.found[0].line}: {problems.found[0].message}")
    try:
        for edit in edits:
            for step in list(_steps(data, edit)):
                if time.monotonic() > deadline:
                    raise _refused(f"These edits take over {LONGEST_SECONDS:g} s.")
                data = _applied(data, step)
                text = _written(text, step, data)
    except RecursionError:
        raise _refused("The value is nested too deep.") from None
    return BOM * source.startswith(BOM) + text


def _refused(why: str) -> Refusal:
    return Refusal(422, "edit_refused", f"{why} Make this change in the YAML view.")


def _data(text: str, problems: Problems) -> Any:
    root = read_whole(text.encode(), problems)
    return None if root is None or errors(problems.found) else root.data()


def _same(a: Any, b: Any) -> bool:
    """Unlike `==`, it tells `true` from 1."""
    return a == b and msgspec.json.encode(a, order="sorted") == msgspec.json.encode(b, order="sorted")


def _at(data: Any, path: KeyPath) -> Any:
    for step in path:
        if isinstance(data, dict) and step in data:  # noqa: SIM114
            data = data[step]
        elif isinstance(data, list) and isinstance(step, int) and step < len(data):
            data = data[step]
        else:
            return _ABSENT
    return data


def _steps(data: Any, edit: Edit) -> Iterator[Edit]:
    """An edit as the smallest ones that make it, so that what stays of a whole new value keeps its lines."""
    path, new = edit.path, edit.value
    old = _at(data, path)
    if edit.op == "insert" and isinstance(path[-1], str):
        yield Edit("insert", (*path, len(old) if isinstance(old, list) else 0), new)
    elif edit.op != "set":
        yield from ([edit] if edit.op != "delete" or old is not _ABSENT else [])
    elif _same(old, new):
        return
    elif old and new and isinstance(old, dict) and isinstance(new, dict):
        for key in new:
            yield from _steps(data, Edit("set", (*path, key), new[key]))
        yield from (Edit("delete", (*path, key)) for key in old if key not in new)
    elif old and new and isinstance(old, list) and isinstance(new, list):
        shorter = min(len(old), len(new))
        tail = next((n for n in range(shorter) if not _same(old[-n - 1], new[-n - 1])), shorter)
        both = shorter - tail
        for index in range(both):
            yield from _steps(data, Edit("set", (*path, index), new[index]))
        yield from [Edit("delete", (*path, both))] * (len(old) - shorter)
        yield from (Edit("insert", (*path, index), new[index]) for index in range(both, len(new) - tail))
    else:
        yield edit


def _applied(data: Any, edit: Edit) -> Any:
    data = deepcopy(data)
    parent: Any = data
    *way, last = edit.path
    misfit = _refused(f"The file has no place `{'.'.join(map(str, edit.path))}`.")
    for depth, step in enumerate(way):
        child = _at(parent, (step,))
        if child is _ABSENT and not (isinstance(parent, dict) and isinstance(step, str)):
            raise misfit
        if child in (_ABSENT, None, ""):
            child = [] if isinstance(edit.path[depth + 1], int) else {}
        elif isinstance(child, str) and depth == 1 and way[0] in _SHORT_FORMS:
            child = {_SHORT_FORMS[str(way[0])]: child}
        parent[step] = child
        parent = child
    fits = isinstance(parent, list if isinstance(last, int) else dict)
    if not fits:
        raise misfit
    if isinstance(last, int) and last > len(parent) - (edit.op in ("delete", "move")):
        raise misfit
    if edit.op == "delete":
        del parent[last]
    elif edit.op == "rename":
        if not (isinstance(last, str) and last in parent and isinstance(edit.value, str)):
            raise misfit
        if edit.value in parent:
            raise _refused("That name is taken.")
        parent[edit.value] = parent.pop(last)
    elif edit.op == "move":
        if not (isinstance(last, int) and type(edit.value) is int and 0 <= edit.value < len(parent)):
            raise misfit
        parent.insert(edit.value, parent.pop(last))
    elif edit.op == "insert" or last == len(parent):
        parent.insert(last, edit.value)
    else:
        parent[last] = edit.value
    return data


def _written(text: str, edit: Edit, data: Any) -> str:
    for candidate in _candidates(text, edit, data):
        problems = Problems("")
        if _same(_data(candidate, problems), data):
            return candidate
    if too_large := next((problem for problem in problems.found if problem.code == "too-large"), None):
        raise _refused(too_large.message)
    raise _refused("The form can't change this alone, as when it is shared through an anchor or `<<`.")


def _candidates(text: str, edit: Edit, data: Any) -> Iterator[str]:
    """The best first. A block scalar can take in the comment below it, and needs the file's last line end."""
    newline = found[0] if (found := LINE_BREAK.search(text)) else "\n"
    unended = bool(text) and not text.endswith(("\n", "\r"))
    ended = text + newline * unended
    root = spans_of(ended)
    for block_scalars in (True, False):
        result = _spliced(Splicer(ended, newline, Writer(block_scalars)), root, edit, data)
        yield result.removesuffix(newline * unended)
        if unended and (stripped := _last_block_stripped(ended, root)):
            splicer = Splicer(stripped, newline, Writer(block_scalars))
            yield _spliced(splicer, spans_of(stripped), edit, data).removesuffix(newline)
    yield result


def _last_block_stripped(text: str, span: Span | None) -> str | None:
    """A block scalar at the very end of a file has no line end, and `|-` keeps it so once more follows."""
    while span and span.entries:
        span = span.entries[-1].value
    if span is None or not span.is_block:
        return None
    return text[: span.start] + re.sub(r"([|>]\d?)[-+]?", r"\1-", text[span.start :], count=1)


def _spliced(splicer: Splicer, root: Span | None, edit: Edit, data: Any) -> str:
    """Follows the path as far as the text spells it out. From there on, the new data is written."""
    if root is None:
        return splicer.begin(edit.path[0], data[edit.path[0]])
    parent = root
    owner: Entry | None = None
    for depth, step in enumerate(edit.path, 1):
        entry, last = parent.entry(step), depth == len(edit.path)
        value = _at(data, edit.path[:depth])
        if last and edit.op == "delete":
            return splicer.remove(parent, entry, owner) if entry else splicer.text
        if last and edit.op == "rename":
            return splicer.rename(parent, entry, edit.value) if entry else splicer.text
        if last and edit.op == "move":
            return splicer.move(parent, int(step), edit.value)
        if entry is None or (last and edit.op == "insert"):
            return splicer.add(parent, step, value)
        if last or not entry.value.entries:
            break
        parent, owner = entry.value, entry
    assert entry is not None
    return splicer.replace(parent, entry, value)
