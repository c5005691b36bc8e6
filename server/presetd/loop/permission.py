"""Whether a call may be sent now. What was taken away or tightened since a run began holds for it too."""

from presetd.errors import Refusal
from presetd.tools.entry import Approval
from presetd.tools.loaded import LoadedTool
from presetd.tools.registry import REGISTRY
from presetd.tools.source import strictest
from presetd.tools.toolbox import Toolbox


class Denied(Exception):
    """Nobody can approve the call. The message says why."""


def approval_needed(tool: LoadedTool, present: Toolbox | Refusal) -> Approval:
    """Every call passes here just before it starts, so each further limit on calls belongs here.

    `tool` is from the run's own revision. `present` is what the run's preset id serves now, or why it serves
    nothing. Raises Denied.
    """
    now = present.get(tool.name) if isinstance(present, Toolbox) else None
    if now and now.tool.name == tool.tool.name:
        return strictest([tool.approval, now.approval])
    if tool.name == REGISTRY:  # it changes only the session
        return tool.approval
    if isinstance(present, Refusal):
        raise Denied("the preset was deleted" if present.status == 404 else "the preset's file has an error")
    raise Denied("the preset no longer has this tool")
