"""`ID.test.yaml`: a preset's test cases, as they are written and as they are checked."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from presetd.presets.decoding import decode
from presetd.presets.document import read_any
from presetd.presets.nodes import Node, Problems
from presetd.presets.preset import Preset
from presetd.presets.problems import Problem, errors, quoted, suggestion
from presetd.presets.shared import contained
from presetd.settings import Finding, Settings
from presetd.tools.names import legal_names
from presetd.tools.registry import REGISTRY

Arguments = Annotated[
    dict[str, Any] | str, Meta(description="The call's arguments. Text is passed on as it is, JSON or not.")
]


class ScriptedCall(Settings, kw_only=True, frozen=True):
    """One of several calls in a reply."""

    call: Annotated[str, Meta(description="The tool's name, as the model sees it.")]
    arguments: Arguments = {}


class ScriptedReply(Settings, kw_only=True, frozen=True):
    """What the model answers to one request."""

    text: Annotated[str, Meta(description="What it says.")] = ""
    call: Annotated[str, Meta(description="The tool that it calls.")] = ""
    arguments: Arguments = {}
    calls: Annotated[list[ScriptedCall], Meta(description="Several calls at once, in place of `call`.")] = []

    def all_calls(self) -> list[ScriptedCall]:
        return [ScriptedCall(call=self.call, arguments=self.arguments)] if self.call else self.calls


class Expect(Settings, kw_only=True, frozen=True):
    """What must hold after the last message."""

    status: Annotated[
        Literal["completed", "incomplete", "waiting", "failed", "cancelled"],
        Meta(description="The status of the last run."),
    ] = "completed"
    calls: Annotated[
        list[str],
        Meta(description="Tools that were called, in any order. A failed or skipped call doesn't count."),
    ] = []
    never_calls: Annotated[list[str], Meta(description="Tools that the model never asked for.")] = []
    contains: Annotated[list[str], Meta(description="Texts that the last answer holds, case included.")] = []
    judge: Annotated[str, Meta(description="Criteria that the preset's real model holds the answer to.")] = ""


class Case(Settings, kw_only=True, frozen=True):
    """One conversation, and what must come of it."""

    name: Annotated[str, Meta(description="What the case shows. `presetd test -k` matches it.")]
    messages: Annotated[list[str], Meta(min_length=1, description="What the user sends, in order.")]
    user: Annotated[str, Meta(description="The end user, as an app would name them.")] | None = None
    variables: Annotated[dict[str, str], Meta(description="Values for the preset's variables.")] = {}
    results: Annotated[
        dict[str, Any], Meta(description="What these tools answer instead of running: text, or data as JSON.")
    ] = {}
    replies: (
        Annotated[
            list[ScriptedReply], Meta(description="Played in order instead of the model. Each must be used.")
        ]
        | None
    ) = None
    expect: Expect = Expect()

    def findings(self) -> Iterator[Finding]:
        for index, reply in enumerate(self.replies or ()):
            if reply.call and reply.calls:
                message = "A reply takes `call` or `calls`, not both."
            elif reply.arguments and not reply.call:
                message = "`arguments` belong to a call. Add `call: TOOL` beside them."
            elif not (reply.text or reply.all_calls()):
                message = "A reply needs `text`, or `call` with a tool's name."
            else:
                continue
            yield Finding(("replies", index), "invalid-value", message)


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
    for name in case.variables:
        if name not in preset.variables:
            message = f"The preset has no variable {quoted(name)}.{suggestion(name, preset.variables)}"
            yield Finding(("variables", name), "unknown-key", message, "warning")
    if not all(source.entry.known_in_advance for source in preset.tools):
        return
    written = [name for source in preset.tools for name in source.names() if name != REGISTRY]
    own = {tool.name for handler in preset.handlers for tool in handler.tools}
    known = {*written, *legal_names(written, {REGISTRY, *own}), *own, *([REGISTRY] * preset.lazy)}
    named: list[tuple[tuple[str | int, ...], str]] = [(("results", name), name) for name in case.results]
    for key, names in (("calls", case.expect.calls), ("neverCalls", case.expect.never_calls)):
        named += ((("expect", key, index), name) for index, name in enumerate(names))
    for path, name in named:
        if name not in known:
            message = f"The preset has no tool {quoted(name)}.{suggestion(name, known)}"
            yield Finding(path, "unknown-tool", message, "warning")
