"""From nodes to a `Settings` class, led by its types alone."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect
from msgspec.structs import replace

from presetd.config.scalars import THOUSANDS
from presetd.presets.yaml.nodes import KeyPath, Node, Problems

T = TypeVar("T")

_type_of: Callable[[type], inspect.Type] = cache(inspect.type_info)


def decode(kind: type[T], node: Node, problems: Problems) -> tuple[T | None, Node]:
    """The settings, and the nodes that they came from.

    Faulty keys are reported and left out, so that the rules of meaning still see the rest.
    """
    node = as_meant(kind, node)
    try:
        return msgspec.convert(node.data(), kind), node
    except msgspec.ValidationError as error:
        refusal = str(error)
    problems.incomplete = True

    # Only a faulty file pays for importing jsonschema.
    from presetd.presets.check.structure import report

    faulty = report(kind, node, problems)
    if not faulty:
        problems.add(node.place, "invalid-value", f"{refusal}.")
    node = _pruned(node, (), faulty)
    try:
        return msgspec.convert(node.data(), kind), node
    except msgspec.ValidationError:
        return None, node


def as_meant(kind: type, node: Node) -> Node:
    return _shaped(node, _type_of(kind))


def _pruned(node: Node, path: KeyPath, faulty: set[KeyPath]) -> Node:
    value: Any
    if isinstance(node.value, dict):
        kept = (key for key in node.value if (*path, key) not in faulty)
        value = {key: _pruned(node.value[key], (*path, key), faulty) for key in kept}
    elif isinstance(node.value, list):
        indexes = (index for index in range(len(node.value)) if (*path, index) not in faulty)
        value = [_pruned(node.value[index], (*path, index), faulty) for index in indexes]
    else:
        return node
    return replace(node, value=value, pruned=len(value) < len(node.value))


def _options(expected: inspect.Type) -> list[inspect.Type]:
    if isinstance(expected, inspect.Metadata):
        return _options(expected.type)
    if isinstance(expected, inspect.UnionType):
        return [option for member in expected.types for option in _options(member)]
    return [expected]


def _shaped(node: Node, expected: inspect.Type) -> Node:
    """The node as its writer means it: without empty values, and with text as typed where text is due."""
    options = _options(expected)
    for option in options:
        if isinstance(node.value, dict) and isinstance(option, inspect.StructType):
            fields = {field.encode_name: field.type for field in option.fields}
            given = {
                key: _shaped(child, fields[key]) if key in fields else child
                for key, child in node.value.items()
                if key not in fields or child.value not in (None, "")
            }
            return replace(node, value=given)
        if isinstance(node.value, dict) and isinstance(option, inspect.DictType):
            takes_null = any(
                isinstance(each, inspect.NoneType | inspect.AnyType) for each in _options(option.value_type)
            )
            items = (item for item in node.value.items() if takes_null or item[1].value is not None)
            return replace(node, value={key: _shaped(child, option.value_type) for key, child in items})
        if isinstance(node.value, list) and isinstance(option, inspect.CollectionType):
            children = (child for child in node.value if child.value is not None)
            return replace(node, value=[_shaped(child, option.item_type) for child in children])
    return node if node.text is None else replace(node, value=_scalar(node.value, node.text, options))


def _scalar(value: Any, text: str, options: list[inspect.Type]) -> Any:
    kinds = {type(option) for option in options}
    if isinstance(value, bool):
        if inspect.BoolType in kinds:
            return value
    elif isinstance(value, int | float):
        if inspect.FloatType in kinds:
            return value
        if inspect.IntType in kinds and value == int(value):
            return text if THOUSANDS.fullmatch(text) else int(value)
    for option in options:
        if isinstance(option, inspect.LiteralType):
            for choice in option.values:
                if str(choice).lower() == text.lower():
                    return choice
    return text if inspect.StrType in kinds else value
