"""Lark grammars for the engine's constrained sampling."""

import json
from typing import Any

from presetd.domain.messages import ToolSchema

# Left free, a small model can write white space for ever. `lenient` skips the keywords that the
# engine can't enforce; the caller validates those.
_OPTIONS = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}
# The engine guesses which token ends a grammar, and for some models runs on to the token limit.
# So the JSON is one line, and its reader stops at the line's end.
END = "\n"
# Every call begins so. Given as part of the prompt, it costs no time to write.
CALL_START = '{"name": "'


def answer_grammar(schema: dict[str, Any]) -> str:
    return f"start: {_value(schema)} {json.dumps(END)}"


def call_grammar(tools: list[ToolSchema]) -> str:
    """Each tool's parameters are a schema apart, so that their `$ref`s resolve."""
    calls = []
    for tool in tools:
        opening = f'{{"name": {json.dumps(tool.name)}, "arguments": '.removeprefix(CALL_START)
        calls.append(f'{json.dumps(opening)} {_value({"type": "object", **tool.parameters})} "}}"')
    return f"start: ({' | '.join(calls)}) {json.dumps(END)}"


def _value(schema: dict[str, Any]) -> str:
    return f"%json {json.dumps({**_closed(schema), 'x-guidance': _OPTIONS})}"


def _closed(schema: dict[str, Any]) -> dict[str, Any]:
    """Keeps a small model from making up keys, unless the schema asks for some that it doesn't list."""
    listed = schema.get("properties")
    if listed is None or not set(schema.get("required", ())) <= set(listed):
        return schema
    return {"additionalProperties": False, **schema}
