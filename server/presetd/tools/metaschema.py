"""Tells whether something is a JSON Schema, quickly enough for a preset with thousands of tools."""

from functools import cache
from typing import Any
from urllib.parse import urlsplit

from jsonschema import Draft202012Validator, FormatChecker, SchemaError
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]

from presetd.util.patterns import BadPattern, check_pattern

_BASE = "https://json-schema.org/draft/2020-12/"
_RULELESS = {"$comment", "default", "deprecated"}

# jsonschema raises ValueError on an address that it can't split, also while it checks a call's arguments.
_FORMATS = FormatChecker(())
for _name in ("uri", "uri-reference"):
    _FORMATS.checks(_name, ValueError)(lambda text: not isinstance(text, str) or bool(urlsplit(text)))


@_FORMATS.checks("regex", BadPattern)
def _is_pattern(text: object) -> bool:
    if isinstance(text, str):
        check_pattern(text)
    return True


def check_schema(schema: dict[str, Any]) -> None:
    """Raises SchemaError."""
    named = isinstance(schema.get("$schema"), str) and _FORMATS.conforms(schema["$schema"], "uri")
    dialect: Any = validator_for(schema, Draft202012Validator) if named else Draft202012Validator
    if dialect is not Draft202012Validator or not _flat().is_valid(schema):
        try:
            dialect.check_schema(schema, format_checker=_FORMATS)
        except SchemaError as error:
            if isinstance(error.cause, BadPattern):
                error.message += f": {error.cause}"
            raise


@cache
def _flat() -> Validator:
    """The 2020-12 metaschema as one object. Following its references is most of jsonschema's time."""
    root = Draft202012Validator.META_SCHEMA
    parts = [root, *(REGISTRY.contents(_BASE + part["$ref"]) for part in root["allOf"])]
    definitions = {name: each for part in parts for name, each in part.get("$defs", {}).items()}
    flat: dict[str, Any] = {"type": root["type"]}

    def inlined(value: Any) -> Any:
        if isinstance(value, list):
            return [inlined(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "$dynamicRef" in value:
            return flat
        own = {key: inlined(item) for key, item in value.items() if key not in {"$ref", *_RULELESS}}
        return inlined(definitions[value["$ref"].rpartition("/")[2]]) | own if "$ref" in value else own

    flat["properties"] = {key: inlined(each) for part in parts for key, each in part["properties"].items()}
    return Draft202012Validator(flat, format_checker=_FORMATS)
