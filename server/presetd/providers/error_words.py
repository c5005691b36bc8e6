"""The words in which providers report each kind of error. Few have a code for it."""

import re


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_WINDOW = "context[ _](size|window|length|limit)"
_INPUT = "(prompt|input|conversation|context|messages?|request|payload|entity|body)"

# Gemini words every rate limit as a spent quota. Only the name of a daily one tells them apart.
QUOTA_CODE = _any_of(
    "insufficient_quota|billing_error|spend_limit_reached|billing_hard_limit|RequestsPerDay|free-models-per-day"
)
QUOTA = _any_of(
    r"credit balance|(usage|spend|spending|monthly|billing)[ _]limit|spending cap",
    r"insufficient[ _](account )?(balance|credit|funds|quota)|(out of|no|available) credits",
    r"budget.{0,20}exceeded|exceeded.{0,20}budget|exceeded_current_quota",
    r"key limit exceeded|credits (are |is )?(depleted|exhausted)|exceeded.{0,30}credits|arrearage",
    r"billing_not_active|account is not active|free tier.{0,30}exhausted|calls / month",
)
OVERFLOW = _any_of(
    r"context_length_exceeded|exceed_context_size|max_model_len|context overflow|overflows.{0,20}context",
    r"maximum (context|prompt|input|sequence|model) length",
    rf"(exceed|(longer|larger|greater|more) than|too (long|large) for|\bfit).{{0,60}}{_WINDOW}",
    rf"{_WINDOW}.{{0,30}}(exceed|full|reached|too small)",
    rf"\b{_INPUT}[ _](is |was |are )?too[ _](long|large|big)",
    r"reduce the length of (the|your) (messages|prompt|input)",
    r"context.{0,10}overflows|>= n_ctx|max_tokens must be at least 1, got -|too many total text bytes",
    r"(request|payload) size.{0,20}exceed",
)
# A rate limit is put in these words too.
MANY_TOKENS = _any_of(
    r"\b(input|prompt|message)s?\b.{0,40}(token|length).{0,40}(exceed|too (long|large)|must be (<|less))",
    r"too many (input |prompt )?tokens|token limit.{0,20}exceeded|exceed.{0,30}token limit",
    r"(messages|input)\[\d+\]\.(content|output).{0,40}too long|range of input length|too large for model",
    r"(prompt|input) (token count )?.{0,20}exceeds (the )?(limit|max)",
    r"number of tokens.{0,40}exceed",
)
FILTER = _any_of(
    r"content[ _-]?(filter|policy|management|moderation|exists risk)|ResponsibleAI|usage polic|flagged",
    r"data_?inspection_?failed|inappropriate content|(unsafe|sensitive|prohibited)[ _]content",
    r"safety (system|filter|reason|setting|polic)|guardrail",
)
BAD_CALL = _any_of(
    r"tool_use_failed|output_parse_failed|malformed[ _](function|tool)[ _]call",
    r"(error parsing|failed to parse) tool call|tool call validation failed",
)
OVERLOAD = _any_of(r"overloaded|rate[ _]limit (is )?(reached|exceeded)|ThrottlingException|capacity exceeded")
TOOL_CHOICE = _any_of(r"tool[_ ]choice")

_PENALTIES = ("presence_penalty", "frequency_penalty", "repetition_penalty")
SAMPLING = {
    name: _any_of(rf"\b{name.replace('_', '[_ .-]?')}\b")
    for name in (
        "temperature",
        "top_p",
        "top_k",
        "min_p",
        "seed",
        "logit_bias",
        "reasoning_effort",
        *_PENALTIES,
    )
}

_WAIT = _any_of(r'(?:retry_?delay[\\"\s:]{1,9}|(?:try again|retry) (?:in|after) )((?:[\d.]+ ?[a-z]+ ?){1,3})')
_DURATION = re.compile(r"(\d{1,9}(?:\.\d{1,12})?) ?(ms|milli|s|m(?!o)|h)")
_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}


def wait_in(body: str) -> float | None:
    """The wait that an error asks for, as in `"retryDelay": "2s"` or "try again in 1m30s"."""
    waits = (_DURATION.findall(found.lower()) for found in _WAIT.findall(body))
    return max((sum(float(n) * _SECONDS[unit] for n, unit in wait) for wait in waits if wait), default=None)
