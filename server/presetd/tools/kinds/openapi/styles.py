"""How a parameter's value is written, by its `style` and `explode`."""

import json
from collections.abc import Callable, Iterator
from typing import Any, Self

from msgspec import Struct

from presetd.tools.kinds.http.url import as_text, escape

# Swagger 2 has these in paths and headers too.
_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
# The first of each place is its default.
STYLES = {
    "path": ("simple", "label", "matrix", *_DELIMITERS),
    "query": ("form", "deepObject", *_DELIMITERS),
    "header": ("simple", "form", *_DELIMITERS),
    "cookie": ("form", "simple"),
}


class Style(Struct, frozen=True):
    name: str
    explode: bool
    as_json: bool = False

    @classmethod
    def of(cls, raw: dict[str, Any], place: str, as_json: bool = False) -> Self:
        name = str(raw.get("style") or STYLES.get(place, ("none",))[0])
        return cls(name, raw.get("explode", name == "form") is True, as_json)

    def pairs(self, name: str, value: Any) -> list[tuple[str, str]]:
        """For a query, a form or a cookie. Each name is as written, and each value is encoded."""
        value = self._content(value)
        if self.name == "deepObject":
            return list(_nested(name, value))
        if self.explode and isinstance(value, dict):
            return [pair for key, each in value.items() for pair in self._repeated(key, each)]
        if self.explode:
            return self._repeated(name, value)
        return [(name, self.joined(value, escape))]

    def in_path(self, name: str, value: Any) -> str:
        value = self._content(value)
        items = _items(value, self.explode, escape)
        if self.name not in ("label", "matrix"):
            return self.joined(value, escape)
        if self.name == "label":
            return "." + ("." if self.explode else ",").join(items)
        if self.explode and isinstance(value, dict):
            return "".join(f";{item}" for item in items)
        return "".join(f";{escape(name)}={item}" for item in (items if self.explode else [",".join(items)]))

    def in_header(self, value: Any) -> str:
        return self.joined(self._content(value), str)

    def joined(self, value: Any, encode: Callable[[str], str]) -> str:
        delimiter = encode(_DELIMITERS[self.name]) if self.name in _DELIMITERS else ","
        return delimiter.join(_items(value, self.explode, encode))

    def _content(self, value: Any) -> Any:
        return json.dumps(value, separators=(",", ":")) if self.as_json else value

    def _repeated(self, name: str, value: Any) -> list[tuple[str, str]]:
        values = value if isinstance(value, list) else [value]
        return [(name, escape(as_text(each))) for each in values if each is not None]


def _items(value: Any, explode: bool, encode: Callable[[str], str]) -> list[str]:
    if isinstance(value, dict):
        between = "=" if explode else ","
        return [f"{encode(k)}{between}{encode(as_text(v))}" for k, v in value.items() if v is not None]
    values = value if isinstance(value, list) else [value]
    return [encode(as_text(each)) for each in values if each is not None]


def _nested(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """OpenAPI defines one level. Deeper ones follow the convention of the services that use them."""
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _nested(f"{name}[{key}]", each)
    elif value is not None:
        yield name, escape(as_text(value))
