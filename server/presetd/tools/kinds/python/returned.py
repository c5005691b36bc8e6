"""What a Python function returns or yields, as text."""

import asyncio
import json
from collections import UserString
from collections.abc import AsyncIterable, Collection, Iterator, Mapping
from io import IOBase
from typing import IO, Any, cast

import msgspec

from presetd.errors import ToolError, UnknownOutcome
from presetd.tools.failures import ResultTooLarge, UnclearAnswer, of_exception
from presetd.tools.results import MAX_BYTES, SIZE_LIMIT, describe_binary
from presetd.util import charsets

MAX_ITEMS = 100_000  # a generator may never end


class _Items:
    """Each item is converted as it comes, since a generator may yield one object again and again."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self._size = 0

    def add(self, item: Any) -> None:
        try:
            self.values.append(_plain(item))
        except (TypeError, ValueError, RecursionError):
            self.values.append(repr(item))
        self._size += len(str(self.values[-1]))
        if self._size > MAX_BYTES or len(self.values) > MAX_ITEMS:
            limit = SIZE_LIMIT if self._size > MAX_BYTES else f"the limit of {MAX_ITEMS:,} items"
            raise UnclearAnswer(f"The tool was stopped before its end, as its result is over {limit}.")


def text_of(value: Any) -> str:
    """Runs a generator to its end, and raises what that raises."""
    if isinstance(value, IOBase):
        with value:
            value = cast(IO[Any], value).read(MAX_BYTES + 1)
    if isinstance(value, Iterator):
        value = _drain(value)
    if isinstance(value, bytes | bytearray | memoryview):
        # As `subprocess.check_output` and a response's `read` give it.
        value = charsets.intact(bytes(value), "utf-8") or (describe_binary(len(value)) if value else "")
    if isinstance(value, Exception):  # its text alone may read as a success
        value = repr(value)
    try:
        text = value if isinstance(value, str) else json.dumps(_plain(value), ensure_ascii=False)
    except (ToolError, UnknownOutcome):
        raise
    except Exception:
        # The call has had its effect, so a result that isn't JSON must not read as a failure.
        text = repr(value)
    if len(text) > MAX_BYTES:
        raise ResultTooLarge(f"The tool ran, but its result is over {SIZE_LIMIT}.")
    return text


async def collect(source: AsyncIterable[Any]) -> list[Any]:
    items = _Items()
    async for item in source:
        items.add(item)
        await asyncio.sleep(0)  # one that never awaits would block the server and escape its timeout
    return items.values


def _drain(source: Iterator[Any]) -> Any:
    """A list of the items. What a generator returns comes last, or alone if it yielded nothing."""
    items = _Items()
    while True:
        try:
            items.add(next(source))
        except StopIteration as end:
            if end.value is None:
                return items.values
            return [*items.values, end.value] if items.values else end.value


def _plain(value: Any) -> Any:
    return msgspec.to_builtins(value, str_keys=True, enc_hook=_convert)


def _convert(value: Any) -> Any:
    """For types that msgspec doesn't know. `str` of a table or an array leaves most of it out."""
    if isinstance(value, type):
        return str(value)
    if isinstance(value, Iterator):
        try:
            return _drain(value)
        except Exception as error:  # its own failure, and not a value that isn't JSON
            raise of_exception(error) from None
    if hasattr(value, "model_dump"):  # Pydantic
        return value.model_dump(mode="json")
    if hasattr(value, "__fields_set__"):  # Pydantic 1, which some SDKs still return
        return value.dict()
    if hasattr(value, "to_csv"):  # pandas
        return value.to_csv()
    if hasattr(value, "status_code") and hasattr(value, "text"):  # requests and httpx
        return {"status": value.status_code, "body": value.text}
    if hasattr(value, "to_dict"):  # many SDKs
        return value.to_dict()
    if hasattr(value, "tolist"):  # NumPy
        return value.tolist()
    if isinstance(value, Mapping) or (isinstance(value, Collection) and hasattr(value, "keys")):
        return dict(value)
    if isinstance(value, Collection) and not isinstance(value, str | UserString):
        return _drain(iter(value))
    if str(value) == object.__repr__(value) and hasattr(value, "__dict__"):
        return {name: each for name, each in vars(value).items() if not name.startswith("_")}
    return str(value)
