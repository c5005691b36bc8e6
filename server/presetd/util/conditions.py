"""Conditions in CEL. The library takes a third of a second to import, so only a first condition does."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

ANY = ""  # stands for a key that only the evaluation tells

_TYPES = {"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"}
_TIME_PARTS = "Date DayOfMonth DayOfWeek DayOfYear FullYear Hours Milliseconds Minutes Month Seconds"
_FUNCTIONS = {
    *("size", "contains", "startsWith", "endsWith", "matches", "timestamp", "duration", "dyn"),
    *("bytes", "double", "int", "string", "type", "uint"),
    *(f"get{part}" for part in _TIME_PARTS.split()),
}
_LOOP_NAME = re.compile(r"\.\s*(?:all|exists|exists_one|existsOne|filter|map)\s*\(\s*(\w+)")
_SYNTAX_ERROR = re.compile(r"ERROR: <input>:(\d+):(\d+): (?:Syntax error: )?(.*?)(?: expecting .*)?$", re.M)


@lru_cache(maxsize=4096)
def _compiled(condition: str) -> Any:
    import cel

    return cel.compile(condition)


def fault(condition: str, names: Collection[str]) -> str | None:
    """Why the condition can never be worked out from values with those names."""
    try:
        program = _compiled(condition)
    except ValueError as error:
        found = _SYNTAX_ERROR.search(str(error))
        where = f" at line {found[1]}, column {found[2]} of the condition: {found[3]}" if found else ""
        return f"This is not valid CEL{where}. Compare with `==`, and join with `&&` and `||`."
    if unknown := set(program.variables()) - {*names, *_TYPES, *_LOOP_NAME.findall(condition)}:
        known = ", ".join(f"`{name}`" for name in names)
        return f"There is no `{min(unknown)}` here. A condition reads {known}, and text goes in quotes."
    if unknown := {name for name in program.functions() if name[0].isalpha()} - _FUNCTIONS:
        return f"There is no function `{min(unknown)}` in standard CEL."
    return None


def holds(condition: str, values: Mapping[str, Any]) -> bool | None:
    """None where it gives no boolean, as for a missing key or a value of another type."""
    try:
        result = _compiled(condition).execute(values)
    except Exception:
        return None
    return result if isinstance(result, bool) else None


def keys_read(condition: str, name: str) -> set[str]:
    """The keys of the mapping `name` that the condition reads. With ANY, it may read all."""
    access = rf"""\b{name}\b(?:\.(\w+)\b(?!\s*\()|\[["']([\w-]+)["']\])?"""
    return {dotted or indexed for dotted, indexed in re.findall(access, condition)}
