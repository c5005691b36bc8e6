"""Gives a model's arguments the types that the schema asks for, where only one reading is possible."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from difflib import get_close_matches
from itertools import islice, product
from typing import Any

import msgspec
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from presetd.errors import ToolError
from presetd.util.validation import Validator, plainly_fits, time_left

Schema = dict[str, Any]
Shape = list[Schema]  # one way to satisfy a schema: every part holds, with one branch of each union

MAX_SHAPES = 20_000  # unions inside unions multiply
MAX_SPELLING_CHECKS = 20

_TYPES: dict[type, tuple[str, ...]] = {
    str: ("string",),
    int: ("integer", "number"),
    float: ("number",),
    bool: ("boolean",),
    list: ("array",),
    dict: ("object",),
    type(None): ("null",),
}
_COMBINED = frozenset({"$ref", "$dynamicRef", "allOf", "anyOf", "oneOf"})
_OTHERS = ("additionalProperties", "unevaluatedProperties")
_ANYTHING: Schema = {"additionalProperties": True}
_NOTHING: Schema = {"not": {}}
_ONE_WORD = re.compile(r"[^\s,;|\[\]{}\"']+")
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.000")


class Coercion:
    """Reads one call. A value with no reading, or with two, stays as it is for the validator to refuse."""

    def __init__(self, schema: Schema, validator: Validator) -> None:
        self._schema = schema
        self._validator = validator
        # The version 3.10 must become "3.10", which the float alone no longer tells.
        self._spellings: dict[float, set[str]] = defaultdict(set)

    def decode(self, text: str) -> Any:
        def remember(spelling: str) -> float:
            number = msgspec.json.decode(spelling, type=float)
            self._spellings[number].add(spelling)
            return number

        return msgspec.json.Decoder(float_hook=remember).decode(text)

    def arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        """Raises ToolError for a misspelt name, and whatever the validator raises."""
        return dict(self._value(given, [self._schema], top=True))

    def _value(self, value: Any, schemas: list[Any], *, top: bool = False) -> Any:
        if not schemas:
            return value
        time_left()
        if len(schemas) == 1 and plainly_fits(value, schemas[0]):
            return value
        every = self._shapes(schemas)
        shapes = [shape for shape in every if _takes(shape, value)]
        if len(every) == 1 and shapes:
            return self._inside(value, shapes[0], every, top)
        if fitting := [shape for shape in shapes if self._fits(value, shape)]:
            return self._inside(value, _merged(fitting, value), every, top)
        for readings in ([value], list(self._readings(value)), _as_list(value)):
            found = {msgspec.json.encode(each): each for each in self._tried(readings, every, top)}
            if found:
                return found.popitem()[1] if len(found) == 1 else value
        return value

    def _tried(self, readings: list[Any], shapes: list[Shape], top: bool) -> Iterator[Any]:
        for reading, shape in product(readings, shapes):
            if _takes(shape, reading):
                with suppress(ToolError):
                    if self._fits(coerced := self._inside(reading, shape, shapes, top), shape):
                        yield coerced

    def _readings(self, value: Any) -> Iterator[Any]:
        """What else a value may stand for."""
        if isinstance(value, str):
            text = value.strip()
            with suppress(msgspec.DecodeError):
                inner = self.decode(text.lower() if text.lower() in ("true", "false") else text)
                if not isinstance(inner, str) and not _MAYBE_THOUSANDS.fullmatch(text):
                    yield inner
        elif isinstance(value, float):
            yield from self._spellings[value]
        elif isinstance(value, int):
            yield msgspec.json.encode(value).decode()

    def _inside(self, value: Any, shape: Shape, every: list[Shape], top: bool) -> Any:
        if isinstance(value, dict):
            return self._object(value, shape, every, top)
        if isinstance(value, list):
            return [self._value(item, _item_schemas(shape, index)) for index, item in enumerate(value)]
        if isinstance(value, float) and not all(_allows(part, float) for part in shape):
            return int(value)
        return value

    def _object(self, given: dict[str, Any], shape: Shape, every: list[Shape], top: bool) -> dict[str, Any]:
        kept, undeclared = {}, []
        for name, value in given.items():
            schemas = [schema for part in shape for schema in self._property_schemas(part, name)]
            if not schemas and _lists_all(shape, top) and name not in _names(*every):
                undeclared.append(name)
                continue
            value = self._value(value, schemas)
            blank = value is None or value in ("", "null")
            if blank and not _requires(shape, name) and not self._fits(value, schemas):
                continue
            kept[name] = value
        if undeclared:
            _refuse_misspelt(undeclared, _names(shape) - given.keys())
        return kept

    def _property_schemas(self, part: Schema, name: str) -> list[Any]:
        found = [part["properties"][name]] if name in part.get("properties", ()) else []
        for pattern, schema in part.get("patternProperties", {}).items():
            # The validator does the matching, since it knows how patterns are read.
            if not self._fits({name: None}, [{"patternProperties": {pattern: False}}]):
                found.append(schema)
        if not found and "additionalProperties" in part:
            found.append(part["additionalProperties"])
        return found

    def _shapes(self, schemas: Iterable[Any]) -> list[Shape]:
        shapes: list[Shape] = [[]]
        for schema in schemas:
            if not isinstance(schema, dict):
                schema = {} if schema else _NOTHING
            shapes = [[*shape, schema] for shape in shapes]
            for choices in self._choices(schema) if not _COMBINED.isdisjoint(schema) else ():
                time_left()
                if len(shapes) * len(choices) > MAX_SHAPES:
                    raise OverflowError
                shapes = [shape + choice for shape in shapes for choice in choices]
        return shapes

    def _choices(self, schema: Schema) -> Iterator[list[Shape]]:
        if "$ref" in schema or "$dynamicRef" in schema:
            yield self._shapes([self._target(schema)])
        yield self._shapes(schema.get("allOf", ()))
        for key in ("anyOf", "oneOf"):
            if key in schema:
                yield [shape for branch in schema[key] for shape in self._shapes([branch])]

    def _target(self, schema: Schema) -> Any:
        resolver = Registry().resolver_with_root(DRAFT202012.create_resource(self._schema))
        try:
            return resolver.lookup(schema["$ref"]).contents
        except (Unresolvable, LookupError, ValueError, TypeError):
            return _ANYTHING  # the validator judges it

    def _fits(self, value: Any, schemas: list[Any]) -> bool:
        return all(self._validator.fits(value, schema) for schema in schemas)


def _takes(shape: Shape, value: Any) -> bool:
    """Only the type is looked at. A float that is exactly a whole number may stand for an integer."""
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return all(_allows(part, type(value)) or (whole and _allows(part, int)) for part in shape)


def _allows(part: Schema, kind: type) -> bool:
    if (written := part.get("type")) is not None:
        return any(name in _TYPES[kind] for name in ([written] if isinstance(written, str) else written))
    listed = [part["const"]] if "const" in part else part.get("enum")
    return listed is None or any(type(each) is kind or (kind, type(each)) == (int, float) for each in listed)


def _merged(fitting: list[Shape], value: Any) -> Shape:
    """One shape for a value that fits several. If one of them takes any name, no name is dropped."""
    parts = [part for shape in fitting for part in shape]
    takes_any = isinstance(value, dict) and not all(any("properties" in p for p in s) for s in fitting)
    return [*parts, _ANYTHING] if takes_any else parts


def _as_list(value: Any) -> list[Any]:
    """A lone value as a list of one. Text such as "a, b" may mean one item or two, so it has no reading."""
    is_word = isinstance(value, str) and value != "null" and _ONE_WORD.fullmatch(value)
    return [[value]] if is_word or isinstance(value, int | float) else []


def _item_schemas(shape: Shape, index: int) -> list[Any]:
    found = []
    for part in shape:
        first, rest = part.get("prefixItems", ()), part.get("items")
        if isinstance(rest, list):  # a tuple, as drafts before 2020 write it
            first, rest = rest, part.get("additionalItems")
        if (schema := first[index] if index < len(first) else rest) is not None:
            found.append(schema)
    return found


def _lists_all(shape: Shape, top: bool) -> bool:
    """Empty `properties` mean "no arguments" at the top, and "any object" further in."""
    listing = any("properties" in part if top else part.get("properties") for part in shape)
    return listing and not any(key in part for part in shape for key in _OTHERS)


def _required(part: Schema) -> list[str]:
    return names if isinstance(names := part.get("required"), list) else []


def _requires(shape: Shape, name: str) -> bool:
    return any(name in _required(part) for part in shape)


def _names(*shapes: Shape) -> set[str]:
    """Every name that the schema mentions, also under a condition."""
    names: set[str] = set()
    parts = [part for shape in shapes for part in shape]
    for part in parts:
        names.update(part.get("properties", ()), _required(part))
        inner = [part.get(key) for key in ("if", "then", "else")]
        for key in ("dependentSchemas", "dependentRequired", "dependencies"):
            names.update(part.get(key, ()))
            inner += ({"required": v} if isinstance(v, list) else v for v in part.get(key, {}).values())
        parts += (each for each in inner if isinstance(each, dict))
    return names


def _refuse_misspelt(undeclared: list[str], unused: set[str]) -> None:
    """Dropping `dryRun` where the tool takes `dry_run` would run a call that the model didn't mean."""
    by_letters = {_letters(name): name for name in sorted(unused)}
    for name in islice(undeclared, MAX_SPELLING_CHECKS):
        for close in get_close_matches(_letters(name), by_letters, 1, 0.8):
            raise ToolError(
                f"There is no argument `{name[:100]}`, so nothing ran. Did you mean `{by_letters[close]}`?"
            )


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name[:100].casefold()))
