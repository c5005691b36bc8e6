"""What a finish reason means. Servers make up their own, so only one known to mean success is a success."""

from presetd.errors import Fault, GenerationError
from presetd.messages import Finish
from presetd.providers.failures import excerpt

_FINISHES: dict[Finish, set[str]] = {
    "stop": {
        "stop",
        "stop_sequence",
        "end_turn",
        "eos",
        "eos_token",
        "complete",
        "completed",
        "tool_calls",
        "tool_call",
        "tool_use",
        "function_call",
    },
    "max_tokens": {
        "length",
        "max_tokens",
        "max_output_tokens",
        "model_length",
        "model_context_window_exceeded",
    },
    "content_filter": {
        "content_filter",
        "content_filtered",
        "refusal",
        "safety",
        "sensitive",
        "recitation",
        "blocklist",
        "prohibited_content",
        "spii",
        "guardrail_intervened",
    },
}
_TRANSIENT = {"network_error", "server_error", "timeout", "insufficient_system_resource"}
_BAD_CALLS = ("malformed_function_call", "malformed_tool_use", "unexpected_tool_call")


def is_bad_call(reason: str) -> bool:
    return any(name in reason.lower() for name in _BAD_CALLS)


def finish_of(reason: str) -> Finish:
    """Raises GenerationError for a reason that leaves no reply."""
    # Gemini adds the cause, as in "content_filter: RECITATION".
    name = reason.lower().partition(":")[0].strip()
    fault: Fault = "bad_call" if is_bad_call(reason) else "transient" if name in _TRANSIENT else "failed"
    for finish, names in _FINISHES.items():
        if name in names and fault == "failed":
            return finish
    message = f'The provider reported an error: the finish reason is "{excerpt(reason)}"'
    raise GenerationError(fault, message, in_stream=True)
