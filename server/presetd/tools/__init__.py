"""The kinds of entry that a preset's `tools` can list."""

from presetd.tools.entry import ToolEntry
from presetd.tools.kinds.clock import Clock
from presetd.tools.kinds.files import Files
from presetd.tools.kinds.http import HttpTool
from presetd.tools.kinds.mcp import McpTools
from presetd.tools.kinds.openapi import OpenApi
from presetd.tools.kinds.python import PythonTool
from presetd.tools.registry import ToolRegistry

KINDS: dict[str, type[ToolEntry]] = {
    "http": HttpTool,
    "python": PythonTool,
    "openapi": OpenApi,
    "mcp": McpTools,
}
BUILT_INS: dict[str, type[ToolEntry]] = {"tool_registry": ToolRegistry, "clock": Clock, "files": Files}
