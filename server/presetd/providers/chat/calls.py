"""Puts the fragments of Chat Completions tool calls together, however a provider numbers them."""

from typing import Any

import msgspec
from msgspec import Struct

from presetd.domain.messages import ToolCall
from presetd.util.texts import as_text

_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])


def is_json_object(text: str) -> bool:
    try:
        _OBJECT.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


class Function(Struct, frozen=True, gc=False):
    name: str | None = None
    arguments: Any = None


class Fragment(Struct, gc=False):
    index: int | None = None
    id: str | int | None = None
    function: Function | None = None
    extra_content: Any = None


class _Call(Struct):
    id: str = ""
    name: str = ""
    arguments: list[str] = []
    kept: dict[str, Any] = {}

    def is_followed_by(self, id: str, name: str, arguments: str) -> bool:
        """Whether a fragment in this call's place starts another. Some repeat the id and name on each."""
        if not name or not self.name:
            return False
        if id and self.id and id != self.id:
            return True
        if name != self.name:
            return bool(id or self.arguments)  # with neither, it is the rest of the name
        return arguments.lstrip().startswith("{") and is_json_object("".join(self.arguments))


class Calls:
    def __init__(self) -> None:
        self._calls: list[_Call] = []
        self._by_index: dict[int, _Call] = {}
        self._by_id: dict[str, _Call] = {}

    def add(self, fragment: Fragment) -> None:
        function = fragment.function or Function()
        id, name, arguments = str(fragment.id or ""), function.name or "", as_text(function.arguments)
        if not (id or name or arguments or fragment.extra_content):
            return

        call = self._find(fragment.index, id, name)
        if call is None or call.is_followed_by(id, name, arguments):
            call = _Call()
            self._calls.append(call)
        if fragment.index is not None:
            self._by_index[fragment.index] = call
        if id and not call.id:
            call.id = id
            self._by_id[id] = call
        if name != call.name:
            call.name += name
        if arguments:
            call.arguments.append(arguments)
        if fragment.extra_content is not None:
            call.kept["extra_content"] = fragment.extra_content

    def whole(self) -> tuple[ToolCall, ...]:
        texts = ("".join(call.arguments) for call in self._calls)
        return tuple(
            ToolCall(call.id, call.name, text if text.strip() else "{}")
            for call, text in zip(self._calls, texts, strict=True)
        )

    def kept(self) -> list[dict[str, Any]]:
        """Each call's opaque fields, by position, since the run may give it another id."""
        return [call.kept for call in self._calls]

    def _find(self, index: int | None, id: str, name: str) -> _Call | None:
        latest = self._calls[-1] if self._calls else None
        if index is None:
            return self._by_id.get(id, latest)
        call = self._by_index.get(index)
        if call is None:
            return None if id or name else latest
        return self._by_id.get(id, call) if id and id != call.id and not name else call
