"""What of a draft may be loaded while it is still being typed."""

from msgspec.structs import replace

from presetd.presets.folder import Snapshot
from presetd.presets.preset import Preset
from presetd.tools.entry import Policy, ToolEntry

_POLICY = {*Policy.__struct_fields__, "overrides", "include", "exclude", "editors"}


def loadable(draft: Preset, folder: Snapshot) -> Preset:
    """Without the entries that no saved file has, if loading them would have an effect."""
    saved = [entry.settings for entry in folder.report.shared.tools.entries.values() if entry.settings]
    saved += (source.entry for each in folder.serving.values() for source in each.tools)
    known = {_connection(entry) for entry in saved if not entry.is_inert()}
    tools = tuple(s for s in draft.tools if s.entry.is_inert() or _connection(s.entry) in known)
    return replace(draft, tools=tools)


def _connection(entry: ToolEntry) -> tuple[type, str]:
    return type(entry), repr(
        [getattr(entry, name) for name in entry.__struct_fields__ if name not in _POLICY]
    )
