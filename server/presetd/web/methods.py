"""Answers OPTIONS. Litestar's own answer names only the method that was registered first on a path."""

from collections.abc import Iterable
from typing import Any

from litestar import HttpMethod, Response, route
from litestar.handlers import HTTPRouteHandler

from presetd.web.auth.access import CHATTERS


def options_routes(routes: Iterable[HTTPRouteHandler]) -> list[HTTPRouteHandler]:
    """They must be registered before the routes that they describe."""
    allowed: dict[str, set[str]] = {}
    for handler in routes:
        for path in handler.paths:
            allowed.setdefault(path, {"OPTIONS"}).update(handler.http_methods)
    return [_options(path, ", ".join(sorted(methods))) for path, methods in allowed.items()]


def _options(path: str, allowed: str) -> HTTPRouteHandler:
    @route(path, http_method=HttpMethod.OPTIONS, roles=CHATTERS)
    async def options() -> Response[Any]:
        return Response(b"", status_code=204, headers={"allow": allowed})

    return options
