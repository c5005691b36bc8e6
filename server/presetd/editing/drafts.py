"""A text that may take a file's place, checked beside the folder's other files."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from presetd.editing import permissions
from presetd.editing.diffs import lines_of
from presetd.presets.check.checker import SHARED, check, is_policy, stem_of
from presetd.presets.check.decoding import as_meant
from presetd.presets.check.entries import handler_name, long_form, tag_of
from presetd.presets.folder import Snapshot
from presetd.presets.policy import Policy
from presetd.presets.preset import Preset, Sources
from presetd.presets.problems import Problem, errors
from presetd.presets.spec import PresetSpec
from presetd.presets.yaml.document import read
from presetd.presets.yaml.nodes import KeyPath, Node, Place, Problems
from presetd.tools.registry import REGISTRY, ToolRegistry
from presetd.util import charsets


class Verdict(Struct, frozen=True):
    file: str
    problems: list[Problem]
    root: Node | None
    preset: Preset | None = None
    breaks: list[str] = []  # the presets that work with the present shared file, and not with this one


def judge(folder: Snapshot, preset_id: str, source: bytes | None, *, as_editor: bool) -> Verdict:
    """No source stands for the file's removal."""
    name = folder.name_of(preset_id)
    root = read(source or b"", Problems(name))
    # Before the checker, whose findings would tell which files and environment variables the server has.
    if as_editor and root and (refused := _overreach(folder, preset_id, root)):
        return Verdict(name, refused, root)
    if lost := _lost_characters(name, folder.files.get(name), source):
        return Verdict(name, lost, root)
    if preset_id not in SHARED:
        files = {n: content for n, content in folder.files.items() if stem_of(n) in SHARED or is_policy(n)}
        checked = check(files | {name: source or b""}, folder.site, folder.report).presets[preset_id]
        return Verdict(name, checked.problems, root, checked.preset)
    report = check({**folder.files, name: source or b""}, folder.site, folder.report)
    breaks = [i for i, now in folder.report.presets.items() if now.preset and not report.presets[i].preset]
    caused = errors(problem for broken in breaks for problem in report.presets[broken].problems)
    own = [problem for problem in report.problems if problem.file == name]
    return Verdict(name, list(dict.fromkeys(own + caused)), root, None, breaks)


def _lost_characters(name: str, present: bytes | OSError | None, source: bytes | None) -> list[Problem]:
    """The editor shows U+FFFD for bytes that it can't read. Saving that would replace them for good."""
    problems = Problems(name)
    if source and "\ufffd".encode() in source and isinstance(present, bytes) and not charsets.intact(present):
        message = "The file has bytes here that aren't text. Type what was meant in place of `\ufffd`."
        for number, line in enumerate(lines_of(charsets.shown(source)), 1):
            if "\ufffd" in line:
                problems.add((number, line.index("\ufffd") + 1), "yaml-syntax", message)
    return problems.found


def _overreach(folder: Snapshot, preset_id: str, root: Node) -> list[Problem]:
    name = folder.name_of(preset_id)
    problems, reading = Problems(name), Problems(name)
    before = read(folder.files.get(name, b""), reading)
    served, checked = None, folder.report.presets.get(preset_id)
    if checked and not checked.preset and (serving := folder.serving.get(preset_id)):
        served = read(msgspec.json.decode(serving.sources, type=Sources).text.encode(), Problems(name))
    if reading.found:
        before = served
    if folder.report.shared.policy.in_force is None:
        problems.add((1, 1), permissions.CODE, "_policy.yaml has an error, so an admin must fix that first.")
    elif before is None:
        problems.add((1, 1), permissions.CODE, "The saved file can't be read, so an admin must fix it.")
    else:
        shared = {name: entry.node for name, entry in folder.report.shared.tools.entries.items()}
        found = list(permissions.overreach(before, root, shared))
        policy = folder.report.shared.policy.in_force or Policy()
        # A typo in the saved file may hide a guard that is still being served.
        for earlier in filter(None, (before, served)):
            found += permissions.on_guards(earlier, root, policy.handlers)
        for place, message in found:
            problems.add(place, permissions.CODE, message)
    return sorted(set(problems.found))


def form_data(preset_id: str, root: Node) -> dict[str, Any]:
    """`model: 3.10` is text. Lists keep their empty items, so that an index means the same in an edit."""
    data: dict[str, Any] = root.data()
    if preset_id in SHARED:
        return data
    return data | {k: v for k, v in as_meant(PresetSpec, root).data().items() if not isinstance(v, list)}


def handler_names(root: Node) -> list[str | None]:
    return [handler_name(long_form(item, "type"), Problems("")) for item in root.items("handlers")]


def is_lazy(folder: Snapshot, root: Node) -> bool:
    """Also for a file that has errors elsewhere."""
    shared = folder.report.shared.tools.entries
    names = (tag_of(long_form(item, "use"), "use") for item in root.items("tools"))
    return any(isinstance(shared[n].settings, ToolRegistry) if n in shared else n == REGISTRY for n in names)


class Fields:
    """Tells which field of a file a problem is about."""

    def __init__(self, root: Node | None) -> None:
        self._values: dict[Place, KeyPath] = {}
        self._keys: dict[Place, KeyPath] = {}
        for path, node in _walk(root, ()) if root else ():
            self._values.setdefault(node.place, path)
            self._keys.setdefault(node.key_at or node.at, path)
            if node.key_at and self._keys[node.key_at] == path[:-1]:
                self._keys[node.key_at] = path  # a list's item starts where its first key does

    def path_of(self, problem: Problem) -> KeyPath:
        place = (problem.line, problem.column)
        first, second = (
            (self._keys, self._values) if problem.code == "unknown-key" else (self._values, self._keys)
        )
        return first.get(place) or second.get(place, ())


def _walk(node: Node, path: KeyPath) -> Iterator[tuple[KeyPath, Node]]:
    if isinstance(node.value, dict | list):
        for step, child in node.value.items() if isinstance(node.value, dict) else enumerate(node.value):
            yield (*path, step), child
            yield from _walk(child, (*path, step))
