"""JSON Schemas, for providers that take only a part of the language."""

from typing import Any
from urllib.parse import unquote

MAX_INLINED = 200

_STRICT_KEYWORDS = {"type", "title", "description", "enum", "anyOf", "items"}
_OBJECT_KEYWORDS = {"type", "title", "description", "properties", "required", "additionalProperties"}
BRANCHES = ("allOf", "anyOf", "oneOf")
_NOT_AT_THE_TOP = frozenset((*BRANCHES, "not", "enum", "const"))


def is_strict(schema: Any, depth: int = 0) -> bool:
    """Whether a schema keeps to what every provider's strict mode takes. Anything more may get a 400."""
    if not isinstance(schema, dict) or depth > 5:
        return False
    kind = schema.get("type")
    if kind == "object":
        properties = schema.get("properties", {})
        inner = list(properties.values())
        closed = schema.get("additionalProperties") is False and schema.keys() <= _OBJECT_KEYWORDS
        fits = closed and bool(inner) and set(schema.get("required", ())) == properties.keys()
    else:
        inner = [schema.get("items")] if kind == "array" else schema.get("anyOf", [])
        typed = isinstance(kind, str) or bool(inner)
        fits = depth > 0 and typed and schema.keys() <= _STRICT_KEYWORDS
    return fits and all(is_strict(part, depth + 1) for part in inner)


def without_references(schema: dict[str, Any]) -> Any:
    """Each `$ref` is written out. One that recurs, leads elsewhere or is one too many keeps only its type."""
    left = MAX_INLINED

    def inlined(node: Any, within: tuple[str, ...]) -> Any:
        nonlocal left
        if isinstance(node, list):
            return [inlined(item, within) for item in node]
        if not isinstance(node, dict):
            return node
        own = {
            key: inlined(value, within)
            for key, value in node.items()
            # With any other value, it is a property of that name.
            if not (key in ("$schema", "$id", "$ref") and isinstance(value, str))
            and not (key in ("$defs", "definitions") and node is schema)
        }
        if not isinstance(reference := node.get("$ref"), str):
            return own
        target = target_of(schema, reference)
        left -= 1
        if reference in within or left < 0:
            return {"type": target.get("type", "object")} | own
        return inlined(target, (*within, reference)) | own

    return inlined(schema, ("#",))


def without_branches(schema: dict[str, Any]) -> dict[str, Any]:
    """One object with the properties of all branches. Calls are still validated against the whole schema."""
    if _NOT_AT_THE_TOP.isdisjoint(schema):
        return schema
    forms: dict[str, list[Any]] = {}
    required: list[str] = []
    seen = set()
    parts: list[tuple[Any, bool]] = [(schema, True)]  # each with whether every call must fit it
    for part, binding in parts:
        if not isinstance(part, dict) or (id(part), binding) in seen:
            continue
        seen.add((id(part), binding))
        for name, form in part.get("properties", {}).items():
            known = forms.setdefault(name, [])
            if form not in (*known, {}, True):
                known.append(form)
        if binding and isinstance(part.get("required"), list):
            required += part["required"]
        if isinstance(part.get("$ref"), str):
            parts.append((target_of(schema, part["$ref"]), binding))
        parts += ((each, binding and key == "allOf") for key in BRANCHES for each in part.get(key, ()))
    flat = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_TOP}
    flat["properties"] = {
        name: {"anyOf": each} if len(each) > 1 else next(iter(each), {}) for name, each in forms.items()
    }
    flat["properties"] |= {name: form for name, form in schema.get("properties", {}).items() if form}
    return flat | {"required": list(dict.fromkeys(required))} if required else flat


def target_of(schema: dict[str, Any], reference: str) -> dict[str, Any]:
    start, *steps = unquote(reference).split("/")
    node: Any = schema if start == "#" else None
    for step in steps:
        node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else {}
