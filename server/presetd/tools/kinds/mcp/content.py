"""What an MCP server lists and answers, read so that one odd part doesn't spoil the rest."""

import json
from contextlib import suppress
from typing import Any

from msgspec import Struct

from presetd.config.redaction import Secrets
from presetd.tools.arguments import schema_findings
from presetd.tools.kinds.mcp.schemas import modernized
from presetd.tools.results import compact_json, describe_binary, presentable


class Listing(Struct, frozen=True):
    tools: dict[str, tuple[str, dict[str, Any]]]  # the description and the parameters, by name
    left_out: dict[str, str]
    instructions: str


def read_listing(items: list[Any], instructions: str, secrets: Secrets) -> Listing:
    """Slow: it checks each schema. A tool's hints are never read."""
    listing = Listing({}, {}, presentable(instructions.strip(), secrets))
    for place, item in enumerate(items, 1):
        name = item.get("name") if isinstance(item, dict) else None
        if not name or not isinstance(name, str):
            listing.left_out[f"#{place}"] = "It has no name."
            continue
        schema = item.get("inputSchema")
        schema = {} if schema is None else schema
        if fault := _fault(schema):
            with suppress(RecursionError):
                fault = _fault(schema := modernized(schema))
        if fault:
            listing.left_out[name] = f"Its `inputSchema` can't be used. {fault}"
        else:
            description = str(item.get("description") or item.get("title") or "")
            listing.tools.setdefault(name, (description, schema))
    return listing


def _fault(schema: Any) -> str | None:
    if not isinstance(schema, dict):
        return "It is not an object."
    try:
        return next((fault.message for fault in schema_findings(schema) if fault.severity == "error"), None)
    except Exception as error:  # such as a schema too deep to check
        return f"It can't be checked ({type(error).__name__})."


def result_text(result: dict[str, Any]) -> str:
    """Structured content is added unless a text already holds it, as most servers' does."""
    content = result.get("content") or []
    parts = [_part(block) for block in (content if isinstance(content, list) else [content])]
    structured = result.get("structuredContent")
    if structured is not None and not _repeats(parts, structured):
        parts.append(compact_json(structured))
    return "\n".join(parts)


def _part(block: Any) -> str:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "resource", "resource": {"text": str(text)} as resource}:
            return f"[{resource.get('uri')}]\n{text}"
        case {"type": "resource", "resource": {"blob": str(data)} as resource}:
            return f"[{resource.get('uri')}]\n{_binary(data, resource.get('mimeType'))}"
        case {"data": str(data)}:
            return _binary(data, block.get("mimeType"))
    return compact_json(block)


def _binary(base64: str, media_type: Any) -> str:
    return describe_binary(len(base64.rstrip("=")) * 3 // 4, str(media_type or ""))


def _repeats(parts: list[str], structured: Any) -> bool:
    values = [_parsed(part) for part in parts]
    match structured:
        # The Python SDK wraps what is no object, and gives a list's items as a text each.
        case {"result": value} if len(structured) == 1 and parts:
            return structured in values or value in (*parts, *values, parts, values)
    return structured in values


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
