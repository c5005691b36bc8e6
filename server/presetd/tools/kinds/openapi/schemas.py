"""Turns a document's schemas into JSON Schema 2020-12, as they hold for a request.

Only known keywords with values of the right type pass, so the result is valid whatever the document says.
"""

import json
import re
from typing import Any

from presetd.tools.kinds.openapi.document import Document, mapping, sequence
from presetd.util.patterns import BadPattern, check_pattern

Schema = dict[str, Any]

MAX_DEFINED = 100_000  # characters of one tool's `$defs`
_MAX_INLINED = 4000  # larger parts go to `$defs`, so that no document expands without bound
_MAX_NESTED = 12
_REFERENCE = re.compile(r'"\$ref": "#/\$defs/([\w.-]+)"')

_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_NOTES = {"description", "title", "nullable", "default", "example", "examples", "readOnly", "deprecated"}


class Schemas:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._names: dict[int, str] = {}  # by the identity of a part of the document
        self._parts: dict[str, Any] = {}
        self._done: dict[str, tuple[Schema, int, list[str]]] = {}  # with its size and what it refers to
        self._open: list[str] = []
        self._joined: dict[tuple[int, int], Schema] = {}

    def convert(self, raw: Any) -> Schema:
        if not isinstance(raw, dict):
            return {"not": {}} if raw is False else {}
        if not (isinstance(raw.get("$ref"), str) or "allOf" in raw):
            return self._keywords(raw)
        # `allOf` around one `$ref` is how 3.0 gives a reference a description.
        [only, *others] = sequence(raw.get("allOf")) or [raw]
        ref = mapping(only).get("$ref")
        beside = (raw.keys() | mapping(only).keys()) - _NOTES - {"$ref" if only is raw else "allOf"}
        if others or not isinstance(ref, str) or beside - {"$ref"} or ("$ref" in raw and only is not raw):
            return self._shared(raw, "part")
        schema = self._shared(self._document.lookup(ref), ref.rpartition("/")[2])
        notes = self._keywords({key: raw[key] for key in ("description", "default") if key in raw})
        return (_or_null(schema) if _is_nullable(raw) else schema) | notes

    def with_definitions(self, schema: Schema) -> tuple[Schema, bool]:
        """The schema with its `$defs`, nearest first, and whether the farthest had to be left open."""
        definitions: dict[str, Schema] = {}
        waiting, size, cut = _REFERENCE.findall(json.dumps(schema)), 0, False
        for name in waiting:
            if name in definitions:
                continue
            if size > MAX_DEFINED:
                definitions[name], cut = {}, True
                continue
            definitions[name], length, further = self._define(name)
            size += length
            waiting += further
        return (schema | {"$defs": definitions} if definitions else schema), cut

    def flatten(self, raw: Any) -> Schema:
        """A part of the document with its `$ref` and `allOf` merged into it. What it holds stays raw."""
        seen: set[int] = set()

        def parts(node: Any) -> list[Schema]:
            if not isinstance(node, dict) or id(node) in seen:
                return []
            seen.add(id(node))
            bases = [self._target(node), *sequence(node.get("allOf"))]
            return [*(part for base in bases for part in parts(base)), node]

        merged: Schema = {}
        for part in parts(raw):
            for key, value in part.items():
                # A base that lists its own subtypes would send validation round in a circle.
                if key in ("oneOf", "anyOf") and any(id(self._target(v)) in seen for v in sequence(value)):
                    continue
                if key not in ("$ref", "allOf"):
                    merged[key] = self._merge(key, merged[key], value) if key in merged else value
        return merged

    def writable(self, flat: Schema) -> tuple[dict[str, Any], list[str]]:
        """An object's raw properties and the required names, without those that only a response has."""
        given = mapping(flat.get("properties"))
        kept = {name: raw for name, raw in given.items() if self.flatten(raw).get("readOnly") is not True}
        required = [str(name) for name in sequence(flat.get("required"))]
        required += (name for name, raw in kept.items() if mapping(raw).get("required") is True)
        return kept, [name for name in dict.fromkeys(required) if name in kept or name not in given]

    def _target(self, node: Any) -> Any:
        ref = mapping(node).get("$ref")
        return self._document.lookup(ref) if isinstance(ref, str) else None

    def _merge(self, key: str, old: Any, new: Any) -> Any:
        if key == "properties":
            old, new = mapping(old), mapping(new)
            return old | {name: self._join(old[name], v) if name in old else v for name, v in new.items()}
        if key == "items":
            return self._join(old, new)
        if key == "required":
            return sequence(old) + sequence(new)
        if key in _COUNTS + _BOUNDS and _is_number(old) and _is_number(new):
            return max(old, new) if "min" in key.lower() else min(old, new)
        return new

    def _join(self, old: Any, new: Any) -> Schema:
        """The same object each time, or a recursive schema would never be met again."""
        return self._joined.setdefault((id(old), id(new)), {"allOf": [old, new]})

    def _shared(self, raw: Any, hint: str) -> Schema:
        if (name := self._names.get(id(raw))) is None:
            name = re.sub(r"[^A-Za-z0-9_.-]", "_", hint) or "part"
            while name in self._parts:
                name += f"_{len(self._parts)}"
            self._names[id(raw)], self._parts[name] = name, raw
        if name not in self._open and len(self._open) < _MAX_NESTED:
            schema, size, further = self._define(name)
            if size <= _MAX_INLINED and not further:
                return schema
        return {"$ref": f"#/$defs/{name}"}

    def _define(self, name: str) -> tuple[Schema, int, list[str]]:
        if name not in self._done:
            self._open.append(name)
            try:
                schema = self._keywords(self.flatten(self._parts[name]))
            finally:
                self._open.pop()
            text = json.dumps(schema)
            self._done[name] = schema, len(text), _REFERENCE.findall(text)
        return self._done[name]

    def _keywords(self, raw: Schema) -> Schema:
        schema = _scalar_keywords(raw)
        properties, required = self.writable(raw)
        if properties:
            schema["properties"] = {name: self.convert(each) for name, each in properties.items()}
        if required:
            schema["required"] = required
        if patterns := mapping(raw.get("patternProperties")):
            schema["patternProperties"] = {p: self.convert(v) for p, v in patterns.items() if _is_pattern(p)}
        extra = raw.get("additionalProperties")
        if isinstance(extra, bool | dict) and all(map(_is_pattern, patterns)):
            schema["additionalProperties"] = extra if isinstance(extra, bool) else self.convert(extra)
        if first := sequence(raw.get("prefixItems")) or sequence(raw.get("items")):
            schema["prefixItems"] = [self.convert(each) for each in first]
        # Some providers refuse an array without `items`.
        if "items" in raw or "array" in _types(schema):
            schema["items"] = self.convert(raw.get("items"))
        # The choices of real documents overlap, and the service tells them apart by a discriminator.
        if choices := sequence(raw.get("oneOf")) or sequence(raw.get("anyOf")):
            schema["anyOf"] = [self.convert(each) for each in choices]
        return _or_null(schema) if _is_nullable(raw) else schema


def _scalar_keywords(raw: Schema) -> Schema:
    schema: Schema = {}
    written = [str(each).lower().replace("none", "null") for each in _types(raw)]
    if types := [each for each in dict.fromkeys(written) if each in _TYPES]:
        schema["type"] = types if len(types) > 1 else types[0]
    if text := raw.get("description") or raw.get("title"):
        schema["description"] = clean(text)
    if isinstance(raw.get("format"), str):
        schema["format"] = raw["format"]
    if _is_pattern(raw.get("pattern")):
        schema["pattern"] = raw["pattern"]
    if values := sequence(raw.get("enum")) or ([raw["const"]] if "const" in raw else []):
        schema["enum"] = [_as_typed(value, types) for value in values]
    if raw.get("default") is not None:
        schema["default"] = _as_typed(raw["default"], types)
    schema |= {key: raw[key] for key in _COUNTS if type(raw.get(key)) is int and raw[key] >= 0}
    schema |= {key: raw[key] for key in _BOUNDS if _is_number(raw.get(key))}
    for bound, flag in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if raw.get(flag) is True and bound in schema:
            schema[flag] = schema.pop(bound)
    # In binary floating point, 19.99 is no multiple of 0.01.
    if type(raw.get("multipleOf")) is int and raw["multipleOf"] > 0:
        schema["multipleOf"] = raw["multipleOf"]
    if raw.get("uniqueItems") is True:
        schema["uniqueItems"] = True
    return schema


def clean(text: Any) -> str:
    """JSON can spell half of a surrogate pair, which no request can carry."""
    return str(text or "").strip().encode(errors="replace").decode()


def _is_nullable(raw: Schema) -> bool:
    return raw.get("nullable", raw.get("x-nullable")) is True


def _or_null(schema: Schema) -> Schema:
    if "$ref" in schema:
        return {"anyOf": [schema, {"type": "null"}]}
    more: dict[str, tuple[Any, Any]] = {"type": (_types(schema), "null"), "enum": (schema.get("enum"), None)}
    more["anyOf"] = (schema.get("anyOf"), {"type": "null"})
    return schema | {key: [*has, null] for key, (has, null) in more.items() if has and null not in has}


def _types(schema: Schema) -> list[Any]:
    written = schema.get("type")
    return [written] if isinstance(written, str) else sequence(written)


def _as_typed(value: Any, types: list[str]) -> Any:
    """`type: string` with `enum: [1, 2]` would let nothing pass, and nor would the reverse."""
    if types == ["string"] and isinstance(value, int | float):
        return json.dumps(value)
    if types in (["integer"], ["number"], ["boolean"]) and re.fullmatch(_LITERAL, str(value)):
        return json.loads(str(value))
    return value


_LITERAL = r"true|false|-?(0|[1-9][0-9]{0,17})"


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) != float("inf")


def _is_pattern(pattern: Any) -> bool:
    """One in another dialect, such as `\\Qa\\E` or `/^a$/`, is left for the service to check."""
    if not isinstance(pattern, str) or pattern.startswith("/^") or "[[:" in pattern:
        return False
    try:
        check_pattern(pattern)
    except BadPattern:
        return False
    return True
