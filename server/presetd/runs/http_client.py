"""The HTTP client that all runs share."""

import asyncio

import aiohttp
from aiohttp.helpers import get_env_proxy_for_url
from cachetools import LRUCache
from yarl import URL

MAX_HOSTS = 1024

_Proxy = tuple[URL | None, aiohttp.BasicAuth | None]


def open_http() -> aiohttp.ClientSession:
    # No cookie jar: one session's cookies must not reach another's calls.
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=(_Proxies(),),
    )


class _Proxies:
    """The environment's proxy, looked up once for each host. `trust_env` takes two threads a request."""

    def __init__(self) -> None:
        self._known: LRUCache[tuple[str, str | None], _Proxy] = LRUCache(MAX_HOSTS)

    async def __call__(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        place = (request.url.scheme, request.url.host)
        if (proxy := self._known.get(place)) is None:
            proxy = self._known[place] = await asyncio.to_thread(_look_up, request.url)
        request.update_proxy(*proxy, None)
        return await send(request)


def _look_up(url: URL) -> _Proxy:
    try:
        return get_env_proxy_for_url(url)
    except LookupError:
        return None, None
