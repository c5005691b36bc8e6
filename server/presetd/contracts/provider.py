"""What the loop needs of a model."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from presetd.domain.messages import Channel, Reply, Request
from presetd.errors import Activity

News = Channel | Activity
Show = Callable[[News, str], Awaitable[None]]


class Provider(Protocol):
    def loading(self) -> Awaitable[None] | None:
        """What to wait for while the model downloads or loads, else None. The wait never raises."""

    def body(self, request: Request) -> dict[str, Any]:
        """Exactly what `generate` sends. It needs no key and holds no secret."""

    async def generate(self, request: Request, show: Show) -> Reply:
        """One attempt at one generation, with no retry.

        Text and reasoning go to `show` as they come, joined per upstream read and never empty.
        So does the first hosted activity or unknown event, by its name, since it forbids a retry.
        Raises GenerationError unless the end event came, and UnsetVariable for a missing `${NAME}`.
        """
