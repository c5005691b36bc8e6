"""Values and counts as text."""

import msgspec


def as_text(value: object) -> str:
    """Text stays as it is, nothing is empty, and all else becomes JSON."""
    return "" if value is None else value if isinstance(value, str) else msgspec.json.encode(value).decode()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' if count != 1 else ''}"
