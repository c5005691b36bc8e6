"""Decides whether a call that gave no ordinary result has failed, has succeeded or has an unknown outcome.

A model sends a failed `write` again, so a call counts as failed only when it has changed nothing.
"""

import re
from collections.abc import Iterator

from presetd.contracts.tool import Effect
from presetd.errors import ToolError, UnknownOutcome

# A 302 or a 303 is missing here because it is the usual answer to a form that was accepted.
_NOT_CARRIED_OUT = {301, 307, 308, *range(400, 500), 501, 503}

# Exceptions are matched by `module.Class`, since presetd doesn't import the libraries that tools use.
_NEVER_CONNECTED = re.compile(r".*\.(ConnectionRefusedError|NewConnectionError|ClientConnectorError)")
_TIMED_OUT_OR_BROKEN = re.compile(
    r""".*\.\w*(Timeout|TimedOut|DeadlineExceeded|Disconnected|IncompleteRead|ConnectionClosed)\w*
      | .*\.(ConnectionResetError|ConnectionAbortedError|BrokenPipeError|SSLEOFError|BadStatusLine)
      | (urllib3|requests)\b.*\.(ProtocolError|ChunkedEncodingError)
      | http(x|core)\w*\b.*\.(ReadError|WriteError|RemoteProtocolError)
      | aiohttp\b.*\.(ClientOSError|ClientPayloadError|BadHttpMessage)""",
    re.VERBOSE,
)


class ResultTooLarge(ToolError):
    """The call was carried out, but its result is past a limit."""


class ResultCutOff(UnknownOutcome):
    """The call was carried out, but its result did not arrive whole."""


class UnclearAnswer(UnknownOutcome):
    """The answer doesn't tell whether the call was carried out, and a repeat would get the same one."""


def settle(error: ToolError | UnknownOutcome, effect: Effect) -> str:
    """The result of a call that counts as succeeded all the same. For any other, raises its outcome."""
    if (isinstance(error, ResultTooLarge) and effect != "read") or (
        isinstance(error, ResultCutOff) and effect == "write"
    ):
        return f"{error} The call succeeded, so do not send it again. Its result can't be shown."
    if isinstance(error, UnclearAnswer) and effect != "write":
        raise ToolError(str(error))
    raise error


def of_status(status: int, report: str) -> ToolError | UnknownOutcome:
    """The outcome of an HTTP status other than 2xx."""
    if status in _NOT_CARRIED_OUT:
        return ToolError(report)
    return UnclearAnswer(report) if status < 400 else UnknownOutcome(report)


def of_exception(error: BaseException) -> ToolError | UnknownOutcome:
    """The outcome of an exception from a tool's own code."""
    is_ours = isinstance(error, ToolError | UnknownOutcome)
    report = str(error) if is_ours else f"{type(error).__name__}: {error}".removesuffix(": ")
    if any(map(_is_timeout_or_broken_connection, _with_causes(error))):
        return UnknownOutcome(report)
    return error if isinstance(error, ToolError | UnknownOutcome) else ToolError(report)


def _with_causes(error: BaseException) -> Iterator[BaseException]:
    """Libraries often wrap an error without `from`, so the one that was being handled counts too."""
    waiting: list[object] = [error]
    seen = set()
    while waiting:
        each = waiting.pop()
        if isinstance(each, BaseException) and id(each) not in seen:
            seen.add(id(each))
            yield each
            waiting += (each.__cause__, each.__context__, *each.args)
            waiting += each.exceptions if isinstance(each, BaseExceptionGroup) else ()


def _is_timeout_or_broken_connection(error: BaseException) -> bool:
    names = [f"{kind.__module__}.{kind.__name__}" for kind in type(error).__mro__]
    if any(map(_NEVER_CONNECTED.fullmatch, names)):  # urllib3 derives it from its timeout
        return False
    if type(error).__name__ == "ConnectionError":  # refused or broken: only a cause can tell
        return not (error.__cause__ or error.__context__)
    return any(map(_TIMED_OUT_OR_BROKEN.fullmatch, names))
