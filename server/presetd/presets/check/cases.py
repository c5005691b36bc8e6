"""Checks `ID.test.yaml`, by itself and against its preset."""

from collections.abc import Iterator

from msgspec import Struct

from presetd.config.settings import Finding
from presetd.presets.cases import Case
from presetd.presets.check.decoding import decode
from presetd.presets.check.shared import contained
from presetd.presets.preset import Preset
from presetd.presets.problems import Problem, errors, quoted, suggestion
from presetd.presets.yaml.document import read_any
from presetd.presets.yaml.nodes import KeyPath, Node, Problems
from presetd.tools.names import legal_names
from presetd.tools.registry import REGISTRY


class CaseFile(Struct, frozen=True):
    file: str
    source: bytes | OSError
    revision: str | None  # of the preset that it was checked against
    cases: list[Case]  # none when one of the problems is an error
    problems: list[Problem]


def check_cases(name: str, source: bytes | OSError, preset: Preset | None) -> CaseFile:
    """Without a preset, which may be broken just now, the names in the cases go unchecked."""
    problems = Problems(name)
    cases: list[Case] = []
    lines: dict[str, int] = {}
    with contained(problems, (1, 1)):
        for item in _items(source, problems):
            case, node = decode(Case, item, problems)
            if case is None:
                continue
            cases.append(case)
            problems.add_findings(node, [*case.findings(), *(_misfits(case, preset) if preset else ())])
            place = node.find("name").place
            if case.name in lines:
                where = f"on line {lines[case.name]} and on line {place[0]}"
                problems.add(place, "invalid-value", f"Two cases are named {quoted(case.name)}, {where}.")
            lines.setdefault(case.name, place[0])
    found = sorted(set(problems.found))
    return CaseFile(name, source, preset.revision if preset else None, [] if errors(found) else cases, found)


def _items(source: bytes | OSError, problems: Problems) -> list[Node]:
    root = read_any(source, problems)
    if root is None or root.value is None:
        return []
    if not isinstance(root.value, list):
        problems.add(root.at, "invalid-value", "The file must be a list of cases. Start each with `- name:`.")
        return []
    return [item for item in root.value if item.value is not None]


def _misfits(case: Case, preset: Preset) -> Iterator[Finding]:
    """Warnings, so that a change to the preset fails the cases that it concerns and no others."""
    steps = list(enumerate(case.steps()))
    given: list[tuple[KeyPath, dict[str, str]]] = [((), case.variables)]
    given += ((("messages", index), step.variables) for index, step in steps)
    for path, variables in given:
        for name in variables.keys() - preset.variable_names:
            message = f"The preset has no variable {quoted(name)}.{suggestion(name, preset.variable_names)}"
            yield Finding((*path, "variables", name), "unknown-key", message, "warning")
    if not preset.names_all_tools:
        return
    written = [name for source in preset.tools for name in source.names() if name != REGISTRY]
    own = {tool.name for handler in preset.handlers for tool in handler.tools}
    known = {*written, *legal_names(written, {REGISTRY, *own}), *own, *([REGISTRY] if preset.lazy else [])}
    named: list[tuple[KeyPath, str]] = [(("results", name), name) for name in case.results]
    named += ((("messages", index, "call"), step.call) for index, step in steps if step.call)
    expect = case.expect
    for index, call in enumerate(expect.all_calls()):
        if call.status not in ("failed", "skipped"):  # a model may ask for a tool that doesn't exist
            named.append((("expect", "calls", index), call.name))
    for key, names in (("neverCalls", expect.never_calls), ("waitsFor", expect.waits_for)):
        named += ((("expect", key, index), name) for index, name in enumerate(names))
    for path, name in named:
        if name not in known:
            message = f"The preset has no tool {quoted(name)}.{suggestion(name, known)}"
            yield Finding(path, "unknown-tool", message, "warning")
