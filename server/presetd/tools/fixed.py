"""`fixed`: the arguments that the server sets."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from presetd.config.redaction import WITHHELD
from presetd.config.settings import Finding
from presetd.config.substitution import ENVIRONMENT, VARIABLE, fill, variables_in
from presetd.contracts.tool import Tool
from presetd.errors import ToolError
from presetd.tools.arguments import declared
from presetd.tools.entry import ToolEntry
from presetd.tools.source import ToolSource
from presetd.util.validation import DanglingReference, Validator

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
        alone = [text for text in self._values.values() if isinstance(text, str) and VARIABLE.fullmatch(text)]
        self._needed = entry.needed_variables() | variables_in(alone)
        self._read = variables_in(self._values)

    def lacking(self, variables: Mapping[str, str]) -> list[str]:
        """The variables that a call needs and that have no value. Amid text, an undeclared name is text."""
        needed = self._needed | (self._read & variables.keys())
        return sorted(name for name in needed if not variables.get(name, "").strip())

    def values(self, variables: Mapping[str, str]) -> dict[str, Any]:
        """Raises ToolError for a call that must not be made."""
        if lacking := self.lacking(variables):
            raise ToolError(
                f"Nothing ran: this tool needs a value for `{lacking[0]}`, and the app has given none. "
                "No argument of yours can fix that, so tell the user."
            )
        return {name: self.value(name, variables) for name in self._values}

    def made_of(self, names: Iterable[str]) -> set[str]:
        """The arguments that read any of those variables."""
        return {name for name, written in self._values.items() if variables_in(written).intersection(names)}

    def varying(self) -> Iterator[tuple[str, set[str], str]]:
        """Each argument that reads variables, their names, and a text that is equal for equal checks."""
        for name, written in self._values.items() if self._read else ():
            if read := variables_in(written):
                yield name, read, repr((name, written, declared(self._parameters).get(name)))

    def value(self, name: str, variables: Mapping[str, str]) -> Any:
        value = _filled(self._values[name], variables)
        if any(variables.get(each) is WITHHELD for each in variables_in(self._values[name])):
            return value  # it is checked when the call is sent
        faults = _faults(self._parameters, name, value)
        if faults and isinstance(value, str):
            # A variable is always text, and the parameter may be a number or a boolean.
            with suppress(msgspec.DecodeError, UnicodeError):
                value = msgspec.json.decode(value, type=int | float | bool)
                faults = _faults(self._parameters, name, value)
        if faults:
            raise ToolError(f"The `fixed` value of `{name}` doesn't fit the tool's schema.")
        return value


def with_nested(tool: Tool) -> dict[str, Any]:
    """A schema of all that `fixed` can set."""
    if not tool.nested:
        return tool.parameters
    return tool.parameters | {"properties": tool.nested | declared(tool.parameters)}


def fixed_findings(source: ToolSource, schemas: Mapping[str, dict[str, Any]]) -> Iterator[Finding]:
    """Faults of the last part of `source`: its `shared_use`, or else its entry. `schemas` is by tool."""
    yield from name_findings(source, schemas)
    yield from value_findings(source, schemas)


def name_findings(source: ToolSource, schemas: Mapping[str, dict[str, Any]]) -> Iterator[Finding]:
    for path, (_, tools) in _written(source, schemas).items():
        if not any(_has(schemas[tool], path[-1]) for tool in tools):
            which = f"`{tools[0]}`" if len(tools) == 1 else "any of these tools"
            message = f"`fixed` names `{path[-1]}`, which is no parameter of {which}."
            if source.entry.takes_any_argument:
                message += " It is sent all the same. Check its spelling, or add it to `parameters`."
                yield Finding(path, "undeclared-argument", message, "warning")
            else:
                yield Finding(path, "invalid-value", f"{message} Fix or remove it.")


def value_findings(source: ToolSource, schemas: Mapping[str, dict[str, Any]]) -> Iterator[Finding]:
    """A value that reads a variable is checked when a run starts."""
    for path, (value, tools) in _written(source, schemas).items():
        if value is None or variables_in(value) or _reads_environment(value):
            continue
        for tool in (tool for tool in tools if _has(schemas[tool], path[-1])):
            if faults := _faults(schemas[tool], path[-1], _filled(value, {})):
                yield Finding(path, "invalid-value", f"The fixed value doesn't fit `{tool}`: {faults[0]}.")
                break


def _written(source: ToolSource, tools: Iterable[str]) -> dict[tuple[str, ...], tuple[Any, list[str]]]:
    """Each value by its path, with the tools that it reaches."""
    reached: dict[tuple[str, ...], tuple[Any, list[str]]] = {}
    for tool in filter(source.keeps, tools):
        for path, policy in source.policies(source.shared_use or source.entry, tool).items():
            for name, value in policy.fixed.items():
                reached.setdefault((*path, "fixed", name), (value, []))[1].append(tool)
    return reached


def _reads_environment(value: Any) -> bool:
    """The checker reports that as a misplaced placeholder, which says more than a wrong type."""
    return isinstance(value, str) and any(match["name"] for match in ENVIRONMENT.finditer(value))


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
    return fill(value.replace("$${", "${"), variables) if isinstance(value, str) else value
