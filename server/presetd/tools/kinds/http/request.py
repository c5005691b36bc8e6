"""One HTTP request of a tool: sent at most once, and known to have failed only when that is certain."""

import asyncio
from typing import Any

import aiohttp
from yarl import URL

from presetd.errors import ToolError, UnknownOutcome
from presetd.tools.failures import ResultCutOff, ResultTooLarge, of_status
from presetd.tools.results import MAX_BYTES, SIZE_LIMIT, describe_binary
from presetd.util import charsets

_BINARY = ("image/", "audio/", "video/", "font/", "application/pdf", "application/zip")
_TIMEOUT = aiohttp.ClientTimeout(total=None, connect=10)  # the tool's own timeout bounds the rest


async def send(method: str, url: str, headers: dict[str, str], body: Any) -> str:
    """The text of a 2xx response. `url` is encoded already. `body` is bytes, None, or a value for JSON."""
    content: dict[str, Any] = {"data" if isinstance(body, bytes) else "json": body}
    if body is None:
        content = {"skip_auto_headers": ("Content-Type",)}
    # A pooled connection that the other side has closed looks just like a request that was lost after
    # sending. So each call opens its own, which also keeps one user's cookies from another's calls.
    connector = aiohttp.TCPConnector(force_close=True)
    try:
        async with (
            aiohttp.ClientSession(
                connector=connector, timeout=_TIMEOUT, trust_env=True, middlewares=(_once,)
            ) as session,
            session.request(
                method, _exact(url), headers=headers, allow_redirects=False, **content
            ) as response,
        ):
            return await _result(response)
    except ValueError as error:  # aiohttp refuses the URL or a header
        cause = "the URL is not valid" if isinstance(error, aiohttp.InvalidURL) else error
        raise ToolError(f"Nothing was sent: {cause}") from None
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
        raise UnknownOutcome(f"The response broke off ({type(error).__name__}).") from None


async def _result(response: aiohttp.ClientResponse) -> str:
    """The status decides the outcome, whatever becomes of the body."""
    status = f"HTTP {response.status} {response.reason or ''}".strip()
    succeeded = 200 <= response.status < 300
    if 300 <= response.status < 400:
        raise of_status(response.status, f"{status}. Redirects are not followed.")
    try:
        text = await _read(response)
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
        report = f"The service answered {status}, but its response broke off ({type(error).__name__})."
        raise ResultCutOff(report) if succeeded else of_status(response.status, report) from None
    if text is None:
        report = f"The service answered {status}, but its response is over {SIZE_LIMIT}."
        raise ResultTooLarge(report) if succeeded else of_status(response.status, report)
    if not succeeded:
        raise of_status(response.status, f"{status}: {text}" if text else status)
    return text or status


async def _once(request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """aiohttp sends a GET, PUT or DELETE again after its own connection errors, but not after ours."""
    try:
        return await handler(request)
    except (
        aiohttp.ClientConnectorError,
        aiohttp.ConnectionTimeoutError,
        aiohttp.ClientHttpProxyError,
    ) as error:
        # Only a connector's own words are shown: the others hold the URL, and so perhaps a key.
        cause = error if isinstance(error, aiohttp.ClientConnectorError) else type(error).__name__
        raise ToolError(f"Nothing was sent: no connection to the service ({cause}).") from None
    except (aiohttp.ClientError, OSError) as error:
        raise UnknownOutcome(f"The connection was lost after sending ({type(error).__name__}).") from None


def _exact(url: str) -> URL:
    """yarl encodes the host. The rest goes as it is, or `%3B` in an argument would become `;`."""
    scheme, _, rest = url.partition("://")
    host = rest.replace("?", "/").partition("/")[0]
    return URL(f"{URL(f'{scheme}://{host}')}{rest[len(host) :]}", encoded=True)


async def _read(response: aiohttp.ClientResponse) -> str | None:
    """The body as text, or None when it is too large."""
    if (response.content_length or 0) > MAX_BYTES:
        return None
    data = bytearray()
    async for chunk in response.content.iter_any():
        data += chunk
        if len(data) > MAX_BYTES:
            return None
    media_type = response.content_type
    decoded = await asyncio.to_thread(charsets.decode, bytes(data), charsets.declared(response.charset))
    # Binary data may happen to be valid Windows-1252, or be labelled with a charset by default.
    doubtful = decoded and (decoded.damaged_at is not None or decoded.encoding == "cp1252")
    if decoded is None or (doubtful and media_type.startswith(_BINARY) and not media_type.endswith("xml")):
        return describe_binary(len(data), media_type)
    return decoded.text
