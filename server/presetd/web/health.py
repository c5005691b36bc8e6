"""The routes that need no key."""

from typing import Any

from litestar import HttpMethod, Response, get, route

from presetd.errors import Refusal
from presetd.web.answers import json
from presetd.web.auth.access import ANYONE
from presetd.web.context import Request, services
from presetd.web.openapi import Api, document

_PROBE = (HttpMethod.GET, HttpMethod.HEAD)


@route("/healthz", http_method=_PROBE, roles=ANYONE, probe=True, api=Api(answer=dict[str, str]))
async def healthz() -> Response[Any]:
    """Tell that the process is alive."""
    return json({"status": "ok"})


@route("/readyz", http_method=_PROBE, roles=ANYONE, api=Api(answer=dict[str, str]))
async def readyz(request: Request) -> Response[Any]:
    """Tell whether the server takes runs: its database answers, and it is not stopping."""
    runs = services(request).runs
    if runs.supervisor.stopping:
        raise Refusal(503, "stopping", "This server is stopping.")
    await runs.store.get_revision("")
    return json({"status": "ready"})


@get("/openapi.json", roles=ANYONE, api=Api(answer=dict[str, Any]))
async def openapi(request: Request) -> Response[Any]:
    """Describe this API."""
    state = request.app.state
    if "openapi" not in state:
        state["openapi"] = document(request.app)
    return json(state["openapi"])


ROUTES = [healthz, readyz, openapi]
