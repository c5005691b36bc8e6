"""`/admin/api/usage`: tokens and cost by preset and key, over time."""

import time
from typing import Annotated, Any

from litestar import Response, get
from msgspec import Meta, Struct
from msgspec.structs import replace

from presetd.contracts.store import Spent
from presetd.sessions.quota import DAY, HOUR, start_of
from presetd.web.answers import json
from presetd.web.context import Request, query_of, services


class UsageQuery(Struct):
    days: Annotated[int, Meta(ge=1, le=366)] = 30  # one day comes by the hour


class UsageList(Struct):
    starts: list[int]  # of each period, in Unix seconds; the last is the present one
    period: int
    data: list[Spent]  # `key` is its name, so that a key and the one that replaces it are one series


@get("/admin/api/usage")
async def get_usage(request: Request) -> Response[Any]:
    store, days = services(request).runs.store, query_of(request, UsageQuery).days
    period = HOUR if days == 1 else DAY
    end = start_of(period, time.time()) + period
    starts = list(range(end - days * DAY, end, period))
    spent = await store.spent_since(starts[0], period)
    names = {key.id: key.name for key in await store.list_keys()}
    rows = [replace(x, key=names.get(x.key, x.key), cost=round(x.cost, 10)) for x in spent]
    return json(UsageList(starts, period, rows))


ROUTES = [get_usage]
