"""Rewrites the slips of schema generators, where each has one meaning in JSON Schema 2020-12."""

from typing import Any

_NESTED = ("allOf", "anyOf", "oneOf", "items", "prefixItems", "additionalProperties")
_NAMED = ("properties", "patternProperties", "$defs", "definitions")
_MAY_BE_NULL = ("default", "const")


def modernized(node: Any) -> Any:
    if isinstance(node, list):
        return [modernized(each) for each in node]
    if not isinstance(node, dict):
        return node
    # Go and C# write an unset field as null.
    schema = {key: value for key, value in node.items() if value is not None or key in _MAY_BE_NULL}
    schema.pop("$schema", None)
    _list_required(schema)
    for key, value in schema.items():
        if key in _NESTED:
            schema[key] = modernized(value)
        elif key in _NAMED and isinstance(value, dict):
            schema[key] = {name: modernized(inner) for name, inner in value.items()}
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"], schema["items"] = schema["items"], schema.pop("additionalItems", {})
    return schema


def _list_required(schema: dict[str, Any]) -> None:
    """Draft 3 writes `required: true` in the property itself."""
    if isinstance(schema.get("required"), bool):
        del schema["required"]
    listed = schema.get("required", [])
    if isinstance(properties := schema.get("properties"), dict) and isinstance(listed, list):
        marked = [name for name, p in properties.items() if isinstance(p, dict) and p.get("required") is True]
        if marked:
            schema["required"] = listed + [name for name in marked if name not in listed]
