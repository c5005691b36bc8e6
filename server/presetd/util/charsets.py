"""The one place where bytes from outside become text."""

import codecs
from contextlib import suppress

from msgspec import Struct

DETECTED = "UTF-8, UTF-16 or Windows-1252"  # for messages

_CANDIDATES = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
# Python has these too, but no file is saved in them, and some take quadratic time or give surrogates.
_NOT_CHARSETS = ("idna", "punycode", "raw-unicode-escape", "unicode-escape", "utf-7")
# As in browsers: what is labelled Latin-1 is Windows-1252, and "ASCII" is only the sender's default.
_LABELS = {"iso8859-1": "cp1252", "ascii": None}


class Decoded(Struct, frozen=True):
    text: str  # without a byte order mark
    encoding: str
    damaged_at: int | None = None  # where in the text the first U+FFFD stands for bytes that didn't fit


def decode(data: bytes, encoding: str | None = None) -> Decoded | None:
    """None for binary data. `encoding` is a result of `codec` or `declared`, and wins over detection."""
    found = encoding or _detect(data)
    # chardet finds no encoding for text with many control characters, such as a log in colour.
    name = "utf-8" if found in (None, "ascii") else codecs.lookup(str(found)).name
    try:
        text, damaged_at = data.decode(name), None
    except UnicodeDecodeError as error:
        if not found:
            return None
        text = data.decode(name, "replace")
        damaged_at = len(error.object[: error.start].decode(name, "replace").removeprefix("\ufeff"))
    return None if "\0" in text else Decoded(text.removeprefix("\ufeff"), name, damaged_at)


def _detect(data: bytes) -> str | None:
    # chardet loads 35 MB of language models even for plain ASCII, which a server with clean files is spared.
    with suppress(UnicodeDecodeError):
        if "\0" not in data.decode():
            return "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"
    import chardet

    return chardet.detect(data, include_encodings=_CANDIDATES, max_bytes=len(data) + 1)["encoding"]


def intact(data: bytes, encoding: str | None = None) -> str | None:
    """The text, or None if any of it would be lost."""
    decoded = decode(data, encoding)
    return decoded.text if decoded and decoded.damaged_at is None else None


def shown(data: bytes) -> str:
    """The best that can be shown of any bytes."""
    decoded = decode(data)
    return decoded.text if decoded else data.decode("utf-8-sig", "replace")


def editable(data: bytes) -> str:
    """For text that is saved again as UTF-8, where a file keeps the mark that it had."""
    return ("\ufeff" if data.startswith(codecs.BOM_UTF8) else "") + shown(data)


def codec(name: str) -> str | None:
    """Python's name for a character set, or None if there is no such set."""
    try:
        "a".encode(name)
        found = codecs.lookup(name).name
    except (LookupError, ValueError):
        return None
    return None if found in _NOT_CHARSETS else found


def declared(label: str | None) -> str | None:
    """The encoding that a media type's `charset` stands for, or None where it says nothing usable."""
    found = codec(label) if label else None
    return _LABELS.get(found, found) if found else None
