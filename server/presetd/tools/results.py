"""What a tool gives, as text that a model can be sent."""

import json

from presetd.config.redaction import Secrets
from presetd.util.cutting import head

MAX_CHARACTERS = 50_000
MAX_BYTES = 16 * 1024 * 1024
SIZE_LIMIT = "the limit of 16 MB"


def presentable(text: str, secrets: Secrets) -> str:
    """Secrets go first: a cut through one would leave its start unrecognised."""
    text = secrets.blank(text)
    if len(text) > MAX_CHARACTERS:
        kept = head(text, MAX_CHARACTERS)
        marker = f"[Cut: these are the first {len(kept):,} of {len(text):,} characters.]"
        text = f"{kept}\n{marker}"
    return text.encode(errors="replace").decode()


def compact_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def describe_binary(size: int, media_type: str = "") -> str:
    return f"[Binary data, not shown: {f'{media_type}, ' if media_type else ''}{size:,} bytes.]"
