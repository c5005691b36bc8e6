"""Messages that the server answers itself."""

import re
from collections.abc import Collection

from msgspec import Struct

from presetd.presets.preset import Preset

BUILT_IN = ("new", "reset", "cancel", "approve", "deny")
# With words after them they are ordinary text: "/approve only if it is under 100" approves nothing.
ONLY_ALONE = ("new", "reset", "cancel", "approve")

_COMMAND = re.compile(r"\s*/([A-Za-z][A-Za-z0-9_-]*)(?:\s+|$)")


class Command(Struct, frozen=True):
    word: str  # in lower case, without the slash
    rest: str


def commands_of(preset: Preset) -> dict[str, tuple[str, ...]]:
    """Each command with the words that may follow it."""
    own = {word: words for handler in preset.handlers for word, words in handler.commands.items()}
    return dict.fromkeys(BUILT_IN, ()) | own


def parse(text: str, preset: Preset, more: Collection[str] = ()) -> Command | None:
    """`more` are the commands that only a loaded Python handler can tell of."""
    match = _COMMAND.match(text)
    if not match or (word := match[1].lower()) not in (*commands_of(preset), *more):
        return None
    rest = text[match.end() :].strip()
    return None if rest and word in ONLY_ALONE else Command(word, rest)


def hint_if_not_alone(text: str) -> str:
    """A sentence for a sender who may have meant a command, or nothing."""
    match = _COMMAND.match(text)
    word = match[1].lower() if match else ""
    return f" /{word} is a command only when it stands alone." if word in ONLY_ALONE else ""
