"""Decodes one handler, tool or model, choosing its class by `type` or `use`."""

import re
from collections.abc import Collection

from msgspec.structs import replace

from presetd.contracts.handler import HandlerEntry
from presetd.handlers import HANDLERS
from presetd.handlers.python import PythonHandler
from presetd.presets.check.decoding import as_meant, decode
from presetd.presets.check.python_handlers import class_findings
from presetd.presets.check.references import environment_findings
from presetd.presets.problems import quoted
from presetd.presets.yaml import pasted_mcp
from presetd.presets.yaml.nodes import Node, Problems
from presetd.providers.entry import ModelEntry
from presetd.tools import BUILT_INS, KINDS
from presetd.tools.entry import Site, ToolEntry
from presetd.tools.fixed import fixed_findings
from presetd.tools.source import ToolSource

SEPARATOR = r"[\s_.-]"


def long_form(item: Node, key: str) -> Node:
    """`- clock` is short for `- use: clock`."""
    return item if item.text is None else replace(item, value={key: item}, typed=None)


def tag_of(item: Node, key: str) -> str | None:
    return child.text if (child := item.get(key)) else None


def with_tag(item: Node, key: str, tag: str) -> Node:
    return replace(item, value={**item.value, key: replace(item.value[key], value=tag)})


def _bare(name: str) -> str:
    return re.sub(SEPARATOR, "", name).lower()


def handler_name(item: Node, problems: Problems) -> str | None:
    """The key in HANDLERS that an item means."""
    written = tag_of(item, "type")
    if written is None:
        message = "Write a handler as its name, or as a mapping with `type: NAME` beside its settings."
        problems.add(item.place, "invalid-value", message)
        return None
    for name, kind in HANDLERS.items():
        if _bare(written) in map(_bare, (name, *kind.aliases)):
            return name
    message = f"There is no handler {quoted(written)}.{problems.suggest(written, HANDLERS)}"
    problems.add(item.find("type").place, "unknown-handler", message)
    return None


def controls_loop(name: str, item: Node) -> bool:
    """Read from the text, so that a conflict is found whatever is wrong with the other settings."""
    kind = HANDLERS[name]
    if kind is PythonHandler:
        return as_meant(PythonHandler, item).find("controlsLoop").value is True
    return kind.decides_repetition


def read_handler(name: str, item: Node, site: Site, problems: Problems) -> tuple[HandlerEntry | None, Node]:
    handler, node = decode(HANDLERS[name], with_tag(item, "type", name), problems)
    problems.add_findings(node, environment_findings(handler))
    if handler is not None and handler.admin_only:  # a guard is checked whatever the tools are
        problems.add_findings(node, handler.findings([]))
    if isinstance(handler, PythonHandler):
        findings, file_versions = class_findings(handler, site)
        problems.add_findings(node, findings)
        problems.file_versions |= file_versions
    return handler, node


def read_model(item: Node, problems: Problems) -> tuple[ModelEntry | None, Node]:
    entry, node = decode(ModelEntry, item, problems)
    if entry is not None:
        problems.add_findings(node, [*entry.findings(), *environment_findings(entry)])
    return entry, node


def read_tool(
    item: Node, site: Site, problems: Problems, shared_names: Collection[str] = ()
) -> tuple[ToolEntry | None, Node]:
    """A tool with a `type`, or a built-in. `shared_names` only serve to suggest what was meant."""
    kind, use = tag_of(item, "type"), tag_of(item, "use")
    if kind is not None and kind.lower() in KINDS:
        entry, node = decode(KINDS[kind.lower()], with_tag(item, "type", kind.lower()), problems)
    elif kind is None and use in BUILT_INS:
        entry, node = decode(BUILT_INS[use], item, problems)
    else:
        _report_unknown_tool(item, problems, [*BUILT_INS, *shared_names])
        return None, item
    if entry is not None:
        in_files, file_versions = entry.file_findings(site)
        problems.file_versions |= file_versions
        problems.add_findings(node, [*entry.findings(site), *in_files, *environment_findings(entry)])
        problems.add_findings(node, fixed_findings(ToolSource(entry), entry.schemas()))
    return entry, node


def _report_unknown_tool(item: Node, problems: Problems, usable: list[str]) -> None:
    kind, use = tag_of(item, "type"), tag_of(item, "use")
    # With only a `url`, it may as well be an HTTP tool that lacks its `type`.
    is_foreign = kind in pasted_mcp.TRANSPORTS or not (kind or use or item.get("url"))
    if is_foreign and (pasted := pasted_mcp.advice(item.data(), problems.file)):
        problems.add(item.place, "invalid-value", pasted)
    elif kind is not None:
        advice = f" Write {quoted('use: ' + kind)}." if kind in usable else problems.suggest(kind, KINDS)
        problems.add(
            item.find("type").place, "unknown-tool", f"There is no tool type {quoted(kind)}.{advice}"
        )
    elif use is not None:
        advice = f" Write `type: {use}`." if use in KINDS else problems.suggest(use, usable)
        message = f"{quoted(use)} is neither a built-in tool nor an entry of _tools.yaml.{advice}"
        problems.add(item.find("use").place, "unknown-tool", message)
    else:
        message = (
            f"A tool needs `type` ({', '.join(KINDS)}), "
            f"or `use` ({', '.join(BUILT_INS)}, or a name in _tools.yaml)."
        )
        problems.add(item.place, "invalid-value", message)
