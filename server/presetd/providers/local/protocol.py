"""What the server and a model's worker process say to each other, one JSON value a line."""

from typing import Any, Literal

from msgspec import Struct

from presetd.domain.messages import Request
from presetd.errors import Fault


class Generate(Struct, frozen=True, tag=True):
    job: int
    request: Request


class Cancel(Struct, frozen=True, tag=True):
    job: int


class Loaded(Struct, frozen=True, tag=True):
    failure: str | None = None


class Text(Struct, frozen=True, tag=True):
    job: int
    text: str


class Done(Struct, frozen=True, tag=True):
    job: int
    call: dict[str, Any] | None
    input_tokens: int
    output_tokens: int
    finish: Literal["stop", "max_tokens"]


class Failed(Struct, frozen=True, tag=True):
    job: int
    fault: Fault
    message: str


Order = Generate | Cancel
Report = Text | Done | Failed
