"""The kinds of entry that a preset's `tools` can list. Each module in `kinds/` is found by itself."""

from collections.abc import Iterator
from importlib import import_module
from pkgutil import iter_modules

from presetd.tools import kinds
from presetd.tools.entry import ToolEntry
from presetd.tools.registry import ToolRegistry

# Menus and messages list these modules' kinds first, and the others by name.
_FIRST = ("http", "python", "openapi", "mcp")


def _entry_classes() -> Iterator[type[ToolEntry]]:
    yield ToolRegistry  # not in `kinds/`, since the toolbox and the loop depend on it
    others = (each.name for each in iter_modules(kinds.__path__) if each.name not in _FIRST)
    for name in (*_FIRST, *others):
        module = import_module(f"{kinds.__name__}.{name}")
        for value in vars(module).values():
            if (
                isinstance(value, type)
                and value.__module__ == module.__name__
                and issubclass(value, ToolEntry)
            ):
                yield value


def _by_tag(field: str) -> dict[str, type[ToolEntry]]:
    classes = (each for each in _entry_classes() if each.__struct_config__.tag_field == field)
    return {str(each.__struct_config__.tag): each for each in classes}


KINDS = _by_tag("type")
BUILT_INS = _by_tag("use")
