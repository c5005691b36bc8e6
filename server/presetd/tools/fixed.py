"""`fixed`: the arguments that the server sets."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from presetd.errors import ToolError
from presetd.settings import Finding
from presetd.substitution import VARIABLE, fill
from presetd.tools.arguments import declared
from presetd.tools.entry import ToolEntry
from presetd.tools.source import ToolSource
from presetd.validation import DanglingReference, Validator

_CONTEXT = ("$schema", "$defs", "definitions")  # what one parameter's schema needs of the whole


class Fixed:
    """The values for one tool. An entry's tools that lack a parameter are not sent it."""

    def __init__(self, entry: ToolEntry, parameters: dict[str, Any], values: Mapping[str, Any]) -> None:
        self._parameters = parameters
        self._values = {
            name: value
            for name, value in values.items()
            if value is not None and (entry.takes_any_argument or _has(parameters, name))
        }

    def values(self, variables: Mapping[str, str]) -> dict[str, Any]:
        return {name: self._value(name, value, variables) for name, value in self._values.items()}

    def _value(self, name: str, written: Any, variables: Mapping[str, str]) -> Any:
        value = _filled(written, variables)
        faults = _faults(self._parameters, name, value)
        if faults and isinstance(value, str):
            # A variable is always text, and the parameter may be a number or a boolean.
            with suppress(msgspec.DecodeError, UnicodeError):
                value = msgspec.json.decode(value, type=int | float | bool)
                faults = _faults(self._parameters, name, value)
        if faults:
            raise ToolError(
                f"Nothing ran: the server sets `{name}`, and its value doesn't fit the tool's schema. "
                "No argument of yours can mend that, so tell the user."
            )
        return value


def variables_in(value: Any) -> set[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return {name for item in items for name in variables_in(item)}
    return {match["variable"] for match in VARIABLE.finditer(value)} if isinstance(value, str) else set()


def fixed_findings(source: ToolSource, schemas: Mapping[str, dict[str, Any]]) -> Iterator[Finding]:
    """Faults of the last part of `source`: its `shared_use`, or else its entry. `schemas` is by tool."""
    entry = source.entry
    reached: dict[tuple[str, ...], tuple[Any, list[str]]] = {}
    for tool in filter(source.keeps, schemas):
        for path, policy in source.policies(source.shared_use or entry, tool).items():
            for name, value in policy.fixed.items():
                reached.setdefault((*path, "fixed", name), (value, []))[1].append(tool)
    for path, (value, tools) in reached.items():
        name = path[-1]
        having = [tool for tool in tools if _has(schemas[tool], name)]
        if not having:
            which = f"`{tools[0]}`" if len(tools) == 1 else "any of these tools"
            message = f"`fixed` names `{name}`, which is no parameter of {which}."
            if entry.takes_any_argument:
                message += " It is sent all the same. Check its spelling, or add it to `parameters`."
                yield Finding(path, "undeclared-argument", message, "warning")
            else:
                yield Finding(path, "invalid-value", f"{message} Mend or remove it.")
        elif value is not None and not variables_in(value):
            for tool in having:
                if faults := _faults(schemas[tool], name, value):
                    message = f"The fixed value doesn't fit `{tool}`: {faults[0]}."
                    yield Finding(path, "invalid-value", message)
                    break


def _has(parameters: dict[str, Any], name: str) -> bool:
    return name in declared(parameters) or parameters.get("additionalProperties") is True


def _faults(parameters: dict[str, Any], name: str, value: Any) -> list[str]:
    alone: dict[str, Any] = {key: part for key, part in parameters.items() if key in _CONTEXT}
    alone["properties"] = {name: declared(parameters).get(name, {})}
    try:
        return Validator(alone).faults({name: value})
    except DanglingReference:  # a `$ref` to another parameter leaves the judging to the tool
        return []
    except ToolError as error:
        return [str(error).removesuffix(".")]


def _filled(value: Any, variables: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, variables) for item in value]
    return fill(value, variables) if isinstance(value, str) else value
