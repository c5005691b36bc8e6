"""The part of `presetd check` that loads tools: what each entry gives, and the faults that loading shows."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from presetd.config.redaction import Secrets
from presetd.presets.check.checker import Checked, Report
from presetd.presets.check.entries import long_form
from presetd.presets.check.references import named
from presetd.presets.preset import Preset
from presetd.presets.problems import printable, quoted
from presetd.presets.yaml.document import read
from presetd.presets.yaml.nodes import Node, Problems
from presetd.tools.entry import Site
from presetd.tools.kinds.files import Files
from presetd.tools.loading import NOT_LOADED
from presetd.tools.registry import REGISTRY, ToolRegistry
from presetd.tools.source import ToolSource
from presetd.tools.toolbox import Toolbox
from presetd.tools.toolset import count_findings
from presetd.util.texts import counted

if TYPE_CHECKING:
    from aiohttp import ClientSession


class Listed(Struct, frozen=True):
    """The tools of one entry, as the model calls them."""

    preset: str
    line: int
    entry: str
    names: list[str]

    def __str__(self) -> str:
        count = counted(len(self.names), "tool")
        return "\n  ".join([f"{self.preset}, line {self.line}: {count} from {self.entry}", *self.names])


def with_loading(report: Report, site: Site, connect: bool) -> tuple[Report, list[Listed]]:
    """Without `connect`, only entries that are read from a file are loaded, and nothing is listed."""
    listed: list[Listed] = []
    chosen = [
        (checked, checked.preset)
        for checked in report.presets.values()
        if checked.preset and any(_is_loaded(source, connect) for source in checked.preset.tools)
    ]
    if not chosen:
        return report, listed
    presets, problems = dict(report.presets), set(report.problems)

    async def load() -> None:
        from presetd.runs.http_client import open_http

        async with open_http() as http:
            for checked, preset in chosen:
                found = Problems(checked.file)
                listed.extend(await _load(checked, preset, site, http, connect, found))
                if any(problem.code == "many-tools" for problem in found.found):
                    problems.difference_update(p for p in checked.problems if p.code == "many-tools")
                problems.update(found.found)
                presets[preset.id] = replace(checked, problems=checked.problems + found.found)

    with redirect_stdout(sys.stderr):  # a Python tool may print as it is imported
        asyncio.run(load())
    return replace(report, presets=presets, problems=sorted(problems)), listed if connect else []


def _is_loaded(source: ToolSource, connect: bool) -> bool:
    entry = source.entry
    if connect:
        # Loading `files` makes its folder, and the registry builds a search index.
        return not isinstance(entry, Files | ToolRegistry)
    return not entry.known_in_advance and entry.is_inert()


async def _load(
    checked: Checked, preset: Preset, site: Site, http: "ClientSession", connect: bool, problems: Problems
) -> list[Listed]:
    root = read(checked.source, Problems("")) or Node({})
    pairs = list(zip(preset.tools, _items(root, "tools", "use"), strict=True))
    loaded = [(source, item) for source, item in pairs if _is_loaded(source, connect)]
    others = [name for source in preset.tools if not _is_loaded(source, connect) for name in source.names()]
    of_handlers = [tool.name for handler in preset.handlers for tool in handler.tools]
    secrets = Secrets(text for source in preset.tools for text in source.entry.secrets())
    toolbox = await Toolbox.load([source for source, _ in loaded], site, http, secrets, others + of_handlers)

    legal = {id(each.tool): each.name for each in toolbox.all()}
    listed = []
    for outcome, (source, item) in zip(toolbox.outcomes, loaded, strict=True):
        for finding in outcome.findings:
            # A plain check passes where the document isn't at hand, as it does without secrets.
            lenient = outcome.missing and finding.code == NOT_LOADED and not connect
            message = secrets.blank(finding.message).replace("Going on without", "Runs go on without", 1)
            place = item.find(*finding.path).place
            problems.add(place, finding.code, message, "warning" if lenient else finding.severity)
        if not outcome.missing:
            entry = source.label() if not source.entry.known_in_advance else _kind(source)
            names = [legal[id(tool)] for tool in outcome.tools]
            listed.append(Listed(preset.id, item.at[0], printable(entry), names))

    given = {*others, *(each.name for each in toolbox.all())} - {REGISTRY}
    if not all(source.entry.known_in_advance for source, _ in loaded):
        for finding in count_findings(len(given), len(of_handlers), preset.lazy):
            problems.add(root.find("tools").place, finding.code, finding.message, finding.severity)
    unloaded = [source for source in preset.tools if not _is_loaded(source, connect)]
    if not toolbox.incomplete and all(source.entry.known_in_advance for source in unloaded):
        known = [*toolbox.legal, *given, *of_handlers, *([REGISTRY] if preset.lazy else [])]
        for handler, item in zip(preset.handlers, _items(root, "handlers", "type"), strict=True):
            for path, tool in named(handler, "tool"):
                if tool not in known:
                    message = f"This preset has no tool {quoted(tool)}.{problems.suggest(tool, set(known))}"
                    problems.add(item.find(*path).place, "unknown-tool", message)
    return listed


def _kind(source: ToolSource) -> str:
    config = source.entry.__struct_config__
    return f"`use: {source.shared_use.use}`" if source.shared_use else f"`{config.tag_field}: {config.tag}`"


def _items(root: Node, key: str, tag: str) -> Iterator[Node]:
    return (long_form(item, tag) for item in root.items(key) if item.value not in (None, ""))
