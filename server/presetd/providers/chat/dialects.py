"""Learns a model's dialect of Chat Completions from its refusals. A gateway or vLLM can serve any model."""

import re
from typing import Any

from msgspec.structs import replace

from presetd.errors import GenerationError
from presetd.providers.table import PROVIDERS, Row

# A chat template that raises gives a 500 on some servers.
_STATUSES = (400, 422, 500)
# No change undoes another, so the tries come to an end.
_CHANGES: dict[str, dict[str, Any]] = {
    r"role .?user.? after role .?tool|roles must alternate": {"user_after_result": False},
    r"tool call id.{0,120}length (of )?9|tool_calls\[\d+\]\.id.{0,20}too long": {
        "call_id": PROVIDERS["mistral"].call_id
    },
    r"stream_options": {"stream_options": False},
    r"use .?max_completion_tokens": {"max_tokens_field": "max_completion_tokens"},
    r"reasoning_content.{0,60}(missing|passed back)|missing .?reasoning_content": {
        "message_stand_in": PROVIDERS["deepseek"].message_stand_in
    },
    r"missing a .?thought_signature": {"call_stand_in": PROVIDERS["gemini"].call_stand_in},
}


def corrected(dialect: Row, error: GenerationError) -> Row:
    """The dialect, with the changes that the error asks for."""
    if error.status in _STATUSES and error.fault in ("failed", "transient"):
        for words, change in _CHANGES.items():
            if re.search(words, str(error), re.IGNORECASE):
                dialect = replace(dialect, **change)
    return dialect
