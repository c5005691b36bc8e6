"""A model connection, as `_models.yaml` and a preset's `model` write it."""

import os
from collections.abc import Iterator
from typing import Annotated, Any
from urllib.parse import urlsplit

from msgspec import Meta

from presetd.config.settings import Finding, Reads, Settings, form_field
from presetd.config.substitution import labelled
from presetd.providers.table import PROVIDERS, Api, Name, Row

_ENVIRONMENT = Reads(environment=True)
_SECRET = Reads(environment=True, secret=True)

BASE_URL_HINT = "The model needs a `baseUrl`: the API's address with its version, as in https://host/v1."
OLLAMA_HINT = "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, and set `contextWindow` to the same number."


def is_http_address(text: str) -> bool:
    try:
        parts = urlsplit(text.strip())
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


class Price(Settings, kw_only=True, frozen=True):
    """What a million tokens cost, in your currency."""

    input: Annotated[float, Meta(ge=0, description="A million input tokens.")] = 0
    cached: (
        Annotated[float, Meta(ge=0, description="A million cached input tokens. Default: as input.")] | None
    ) = None
    cache_write: (
        Annotated[float, Meta(ge=0, description="A million tokens written to a cache. Default: as input.")]
        | None
    ) = None
    output: Annotated[float, Meta(ge=0, description="A million output tokens.")] = 0


class ModelEntry(Settings, kw_only=True, frozen=True):
    """A connection to one model."""

    provider: Annotated[Name, Meta(description="Picks the protocol and its defaults.")] = "openai_compatible"
    model: Annotated[str, Meta(description="The provider's name for the model."), _ENVIRONMENT] = ""
    base_url: (
        Annotated[
            str, Meta(description="The API's address with its version, as in https://host/v1."), _ENVIRONMENT
        ]
        | None
    ) = None
    api_key: Annotated[str, Meta(description="The provider's key. Write it as ${NAME}."), _SECRET] | None = (
        None
    )
    headers: Annotated[dict[str, str], Meta(description="More headers for every request."), _SECRET] = {}
    api: Annotated[Api, Meta(description="The wire protocol, in place of the provider's own.")] | None = None
    context_window: (
        Annotated[int, Meta(ge=1, description="How many tokens the model takes in one request.")] | None
    ) = None
    forces_tools: Annotated[bool, Meta(description="Whether `tool_choice: required` works.")] | None = None
    fallback: (
        Annotated[
            str,
            Meta(description="The entry of _models.yaml that takes over when this one fails."),
            form_field("model"),
        ]
        | None
    ) = None
    price: Price | None = None
    extra: Annotated[
        dict[str, Any], Meta(description="More fields of every request to this model, sent as written.")
    ] = {}

    @property
    def row(self) -> Row:
        return PROVIDERS[self.provider]

    @property
    def is_ollama(self) -> bool:
        return self.provider == "ollama" or ":11434" in (self.base_url or "")

    def shares_server(self, other: "ModelEntry") -> bool:
        """Whether both have the same `provider` and `baseUrl`, so that one takes the other's fields."""
        first, second = ((each.base_url or each.row.base_url or "").rstrip("/") for each in (self, other))
        return self.provider == other.provider and first == second

    @property
    def key(self) -> str:
        """`apiKey`, unresolved, or else the provider's usual variable."""
        if self.api_key or not self.row.key_variable:
            return self.api_key or ""
        return f"${{{self.row.key_variable}{'' if self._needs_usual_key else ':-'}}}"

    @property
    def _needs_usual_key(self) -> bool:
        """A proxy may need no key, and `headers` may hold one."""
        at_home = self.row.base_url and not self.base_url
        keyed = self.api_key or {"authorization", "x-api-key"} & {name.lower() for name in self.headers}
        return bool(self.row.needs_key and at_home and not keyed)

    def findings(self) -> Iterator[Finding]:
        """Faults that the schema can't see."""
        if not self.model:
            yield Finding(
                (), "invalid-value", "A model entry needs `model`, the provider's name for the model."
            )
        if self.row.protocol == "local":
            connection = {
                "baseUrl": self.base_url,
                "apiKey": self.api_key,
                "headers": self.headers,
                "api": self.api,
            }
            for key in (key for key, value in connection.items() if value):
                advice = "Remove it, or set `provider: openai_compatible`."
                yield Finding((key,), "invalid-value", f"The embedded model takes no `{key}`. {advice}")
        elif not (self.base_url or self.row.base_url):
            yield Finding((), "invalid-value", BASE_URL_HINT)
        elif self.base_url and "${" not in self.base_url and not is_http_address(self.base_url):
            yield Finding(("baseUrl",), "invalid-value", BASE_URL_HINT)
        if self.is_ollama and not self.context_window:
            message = f"Ollama's window is often only 4k tokens, and it drops what doesn't fit. {OLLAMA_HINT}"
            yield Finding((), "no-context-window", message, "warning")
        if self._needs_usual_key and not os.environ.get(name := str(self.row.key_variable)):
            message = f"{name} is not set here. A run on this model needs it, or an `apiKey`."
            yield Finding(("provider",), "unset-variable", message, "warning")

    def secrets(self) -> list[str]:
        """The settings, unresolved, whose `${NAME}`s may be secrets."""
        return [f"apiKey: {self.key}", self.base_url or "", *labelled(self.headers.items())]
