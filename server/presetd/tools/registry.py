"""`use: tool_registry`: lazy mode, in which the model loads the tools that it needs."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from presetd.config.settings import Finding
from presetd.contracts.tool import CallContext, Effect, Tool, ToolResult
from presetd.domain.messages import ToolSchema
from presetd.errors import ToolError
from presetd.search.ranking import Search
from presetd.search.words import Document
from presetd.tools.arguments import ACTIVE_TOOLS
from presetd.tools.entry import Site, ToolEntry
from presetd.tools.loaded import LoadedTool
from presetd.tools.names import no_such_tool
from presetd.tools.results import MAX_CHARACTERS, compact_json
from presetd.util.threads import pool

REGISTRY = "tool_registry"
CALL_TOOL = "call_tool"
MAX_NAMES = 10
_LINE_WIDTHS = (100, 60, 30, 0)  # descriptions give way, so that a long list loses no name
_SAMPLE = 100  # of a list whose names alone don't fit

# These are in every request of a lazy preset, so every word costs.
_DESCRIPTION = (
    "Search for the tool that does what the user asks, then activate it. search: find tools for `query`. "
    "activate: {}. list: all tools. details: the parameters of `names`. deactivate: unload `names`."
)
_ADVICE = 'Find tools with {"action": "search", "query": "…"}.'
_ACTIVATE = {
    "swap": "make `names` callable from your next step",
    "stable": f"get the parameters of `names`, then use them through {CALL_TOOL}",
}
_PARAMETERS = {
    "type": "object",
    "properties": {
        "action": {"type": "string", "enum": ["search", "activate", "list", "details", "deactivate"]},
        "query": {"type": "string", "description": "What the user wants done."},
        # The count is checked by the action, since `list` ignores `names`.
        "names": {"type": "array", "items": {"type": "string"}, "description": f"1 to {MAX_NAMES} tools."},
    },
    "required": ["action"],
}
_CALL_PARAMETERS = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "arguments": {"type": "object", "additionalProperties": True}},
    "required": ["name"],
    # Arguments put beside `name` are refused, or the tool would run without them.
    "additionalProperties": False,
}


class ToolRegistry(ToolEntry, tag_field="use", tag=REGISTRY, frozen=True, kw_only=True):
    """Turns on lazy mode: the model is sent only the tools that it activates."""

    mode: Annotated[
        Literal["swap", "stable"],
        Meta(description="`swap` adds active tools to the request. `stable` keeps the prompt cache."),
    ] = "swap"
    preload: Annotated[
        int,
        Meta(ge=0, le=10, description="Before each run, activate this many tools that best fit the message."),
    ] = 0

    never_skipped: ClassVar[tuple[str, ...]] = (REGISTRY,)

    def names(self) -> list[str]:
        return [REGISTRY]

    def is_inert(self) -> bool:
        return True

    def default_effect(self, name: str) -> Effect:
        # Not `read`: reads run side by side, and each call needs the list that the one before it left.
        return "idempotent"

    def findings(self, site: Site) -> Iterator[Finding]:
        if self.effect == "read":
            message = "The registry changes the active tools, so it is no `read`. Remove `effect`."
            yield Finding(("effect",), "invalid-value", message)
        if self.fixed:
            yield Finding(
                ("fixed",), "invalid-value", "The registry's arguments are the model's. Remove `fixed`."
            )


class Registry:
    """The registry of a preset's tools. It reads the mapping only when it is used."""

    def __init__(self, entry: ToolRegistry, tools: Mapping[str, LoadedTool]) -> None:
        self._tools = tools
        self.stable = entry.mode == "stable"
        self._preload = entry.preload
        self.search = Search(self._documents)
        description = _DESCRIPTION.format(_ACTIVATE[entry.mode])
        self.tool = Tool(REGISTRY, description, _PARAMETERS, self._run, entry.default_effect(REGISTRY))

    def _others(self) -> list[LoadedTool]:
        return [tool for tool in self._tools.values() if tool.name != REGISTRY]

    def _documents(self) -> tuple[Document, ...]:
        return tuple(
            Document.of(t.name, t.schema.description, t.schema.parameters, t.examples) for t in self._others()
        )

    async def _run(self, arguments: dict[str, Any], context: CallContext) -> ToolResult:
        return await pool(REGISTRY, 8).run(lambda: self._act(arguments, arguments[ACTIVE_TOOLS]))

    async def best_for(self, message: str) -> list[str]:
        """The tools to preload. One that is always loaded needs no activating, so it takes no place."""

        def find() -> list[str]:
            always = {tool.name for tool in self._others() if tool.always_loaded}
            found = self.search.find(message, self._preload + len(always))
            return [name for name in found if name not in always][: self._preload]

        return await pool(REGISTRY, 8).run(find) if message.strip() else []

    def _act(self, arguments: dict[str, Any], active: list[str]) -> ToolResult:
        action = arguments["action"]
        if action == "list":
            return ToolResult(_listing(self._others(), set(active)))
        if action == "search":
            if not arguments.get("query", "").strip():
                raise ToolError("`search` needs a `query`: a few words on what the tool should do.")
            found = (self._tools[name] for name in self.search.find(arguments["query"]))
            return ToolResult(compact_json({"tools": _lines(found, active, _LINE_WIDTHS[0])}))

        chosen = _choose(self._tools, action, arguments.get("names", []))
        if action == "details":
            return ToolResult(_whole({"tools": _details(chosen, active)}))
        answer, after = _switch(self._tools, action, chosen, active)
        if self.stable and action == "activate":
            return ToolResult(_whole(answer | {"tools": _details(chosen, after)}), after)
        return ToolResult(compact_json(answer), after)

    def schemas(self, active: Collection[str]) -> str:
        tools = [self._tools[name] for name in active if name in self._tools]
        if not (self.stable and tools):
            return ""
        return (
            f"These tools are active. Use them through {CALL_TOOL}: {compact_json(_details(tools, active))}"
        )


# This tool never runs itself: a call of it is rewritten as a call of the tool that it names.
CALLER = ToolSchema(CALL_TOOL, f"Call a tool that you have activated with {REGISTRY}.", _CALL_PARAMETERS)


def activated_by(name: str, arguments: Any) -> list[str]:
    """The tools that a call, which has succeeded, asked to activate."""
    asked = name == REGISTRY and isinstance(arguments, dict) and arguments.get("action") == "activate"
    return list(arguments.get("names", ())) if asked else []


def _listing(tools: list[LoadedTool], active: Collection[str]) -> str:
    note: dict[str, Any] = {}
    for width in _LINE_WIDTHS:
        text = compact_json(note | {"tools": _lines(tools, active, width)})
        if len(text) <= MAX_CHARACTERS:
            return text
        note = {"note": f"The descriptions of {len(tools):,} tools don't fit, so they are cut. {_ADVICE}"}
    shown = sorted(tools, key=lambda tool: not _is_active(tool, active))[:_SAMPLE]
    note = {"note": f"The list doesn't fit: these are only {len(shown)} of {len(tools):,} tools. {_ADVICE}"}
    return compact_json(note | {"tools": _lines(shown, active, _LINE_WIDTHS[0])})


def _switch(
    tools: Mapping[str, LoadedTool], action: str, chosen: list[LoadedTool], active: list[str]
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The answer to `activate` or `deactivate`, and the new active list."""
    names = {tool.name for tool in chosen}
    changed = [tool.name for tool in chosen if not tool.always_loaded]
    if action == "activate":
        after = tuple(dict.fromkeys([*active, *changed]))
    else:
        after = tuple(name for name in active if name not in names)
    answer = {f"{action}d": changed, "active": [name for name in after if name in tools]}
    if always := [tool.name for tool in chosen if tool.always_loaded]:
        answer["always_loaded"] = always
    return answer, after


def _choose(tools: Mapping[str, LoadedTool], action: str, names: list[str]) -> list[LoadedTool]:
    if not 1 <= len(names) <= MAX_NAMES:
        message = f"`{action}` takes 1 to {MAX_NAMES} tool names in `names`, not {len(names)}."
        raise ToolError(message if names else f"{message} {_ADVICE}")
    if unknown := [name for name in names if name not in tools]:
        others = [name for name in tools if name != REGISTRY]
        raise ToolError(" ".join([*(no_such_tool(name, others) for name in unknown), "Nothing changed."]))
    return [tools[name] for name in dict.fromkeys(names)]


def _is_active(tool: LoadedTool, active: Collection[str]) -> bool:
    return tool.always_loaded or tool.name in active


def _line(tool: LoadedTool, description: str, active: Collection[str]) -> dict[str, Any]:
    return {"name": tool.name, "description": description, "active": _is_active(tool, active)}


def _lines(tools: Iterable[LoadedTool], active: Collection[str], width: int) -> list[dict[str, Any]]:
    return [_line(tool, _short(tool.schema.description, width), active) for tool in tools]


def _details(tools: list[LoadedTool], active: Collection[str]) -> list[dict[str, Any]]:
    return [_line(t, t.schema.description, active) | {"parameters": t.schema.parameters} for t in tools]


def _short(description: str, width: int) -> str:
    """The start of the first paragraph, on one line."""
    paragraph = " ".join(description.strip().partition("\n\n")[0].split())
    if len(paragraph) <= width:
        return paragraph
    return paragraph[: width - 1].rsplit(" ", 1)[0] + "…" if width else ""


def _whole(answer: dict[str, Any]) -> str:
    """A cut would take the later tools' schemas with it."""
    text = compact_json(answer)
    if len(text) > MAX_CHARACTERS and len(answer["tools"]) > 1:
        raise ToolError("These schemas don't fit in one result. Name fewer tools at a time. Nothing changed.")
    return text
