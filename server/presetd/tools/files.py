"""`use: files`: a folder that the model can read and write."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from msgspec import Meta

from presetd import charsets
from presetd.contracts.tool import CallContext, Effect, Tool, ToolResult
from presetd.errors import ToolError, UnsetVariable
from presetd.settings import Finding, Reads
from presetd.substitution import expand
from presetd.tools.entry import Overrides, Site, ToolEntry
from presetd.tools.folder import Folder
from presetd.tools.source import override_findings
from presetd.tools.threads import Pool, pool

if TYPE_CHECKING:
    from aiohttp import ClientSession

_FILE = {"type": "string", "description": "A relative path of a file."}
_FOLDER = {"type": "string", "description": "A relative path of a folder. Default: the top folder."}
_START = {"type": "integer", "minimum": 1, "description": "Default: 1."}
_TOOLS: dict[str, tuple[str, dict[str, Any], list[str]]] = {  # description, properties, required
    "list_files": ("List the files and folders in a folder.", {"path": _FOLDER}, []),
    "read_file": (
        "Read a text file.",
        {"path": _FILE, "start_line": _START, "start_column": _START},
        ["path"],
    ),
    "search_files": (
        "Find text in the names and contents of files, ignoring case.",
        {"query": {"type": "string", "minLength": 1, "description": "Plain text."}, "path": _FOLDER},
        ["query"],
    ),
    "write_file": (
        "Create a text file, or replace all of its content.",
        {"path": _FILE, "content": {"type": "string"}},
        ["path", "content"],
    ),
}


class Files(ToolEntry, tag_field="use", tag="files", frozen=True, kw_only=True):
    """Lists, reads, searches and writes the files in one folder."""

    root: Annotated[
        str,
        Meta(min_length=1, description="The folder. A relative path starts at the presets folder."),
        Reads(environment=True),
    ]
    read_only: Annotated[bool, Meta(description="Leave out `write_file`.")] = False
    encoding: Annotated[
        str,
        Meta(description=f"The files' character set, such as windows-1251. Without it: {charsets.DETECTED}."),
    ] = ""
    overrides: Overrides = {}

    never_skipped: ClassVar[tuple[str, ...]] = ("write_file",)

    def names(self) -> list[str]:
        return [name for name in _TOOLS if not self.read_only or self.default_effect(name) == "read"]

    def default_effect(self, name: str) -> Effect:
        return "write" if name == "write_file" else "read"

    def schemas(self) -> dict[str, dict[str, Any]]:
        return {name: {"properties": _TOOLS[name][1]} for name in self.names()}

    def findings(self, site: Site) -> Iterator[Finding]:
        yield from override_findings(self, self.names())
        if self.encoding and not charsets.codec(self.encoding):
            message = "`encoding` must name a character set, such as windows-1251, iso-8859-2 or shift_jis."
            yield Finding(("encoding",), "invalid-value", message)
        try:
            self._root(site)
        except ToolError as error:
            yield Finding(("root",), "invalid-value", str(error))
        except UnsetVariable:
            pass  # the checker warns of it, and loading checks the root again

    def _root(self, site: Site) -> Path:
        try:
            root = (site.folder / Path(expand(self.root)).expanduser()).resolve()
            is_file = root.is_file()
        except (OSError, ValueError, RuntimeError) as error:
            raise ToolError(f"`root` is not a usable path: {error}.") from None
        if is_file:
            raise ToolError("`root` is a file. Name a folder.")
        for path in (site.folder, *site.private):
            # Where a link lies counts as much as where it leads.
            places = (Path(os.path.realpath(path)), Path(os.path.realpath(path.parent), path.name))
            if any(place.is_relative_to(root) for place in places):
                what = "the presets" if path == site.folder else path.name
                raise ToolError(
                    f"`root` holds {what}, which the model must not reach. "
                    "Give it a folder of its own, such as ../workspace."
                )
        return root

    async def load(self, site: Site, http: "ClientSession") -> list[Tool]:
        def prepare() -> Path:
            root = self._root(site)
            if not self.read_only:
                root.mkdir(parents=True, exist_ok=True)
            elif not root.is_dir():
                raise ToolError(f"The folder {self.root} does not exist.")
            return root

        threads = pool(f"files in {self.root}", 8)
        root = await threads.run(prepare)
        return [self._tool(name, root, threads) for name in self.names()]

    def _tool(self, name: str, root: Path, threads: Pool) -> Tool:
        description, properties, required = _TOOLS[name]

        async def run(arguments: dict[str, Any], context: CallContext) -> ToolResult:
            folder = Folder(root, self.root, charsets.codec(self.encoding), context)
            try:
                result: ToolResult = await threads.run(lambda: getattr(folder, name)(**arguments))
                return result
            except OSError as error:  # its own text would show where the root is
                raise ToolError(f"{arguments.get('path', '.')}: {error.strerror}.") from None

        # A stray argument is refused: `append: true`, passed over, would replace the file.
        schema = {"type": "object", "properties": properties, "required": required}
        return Tool(
            name, description, schema | {"additionalProperties": False}, run, self.default_effect(name)
        )
