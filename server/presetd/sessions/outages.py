"""How long runs and their callers wait for a database that fails."""

import time

from presetd.errors import Outage, StoreError

CALLER_SECONDS = 60.0
RUN_SECONDS = 600.0
RETRY_SECONDS = 0.5


class Failures:
    """The failures in a row of one piece of work."""

    def __init__(self) -> None:
        self._first: float | None = None

    def seconds(self) -> float:
        """Since the first of them. Call it at each."""
        self._first = self._first or time.monotonic()
        return time.monotonic() - self._first

    def worth_telling(self, error: StoreError) -> bool:
        """An outage tends to pass by itself. A full disk doesn't, so callers hear of it at once."""
        return self.seconds() >= CALLER_SECONDS or not isinstance(error, Outage)

    def clear(self) -> None:
        self._first = None
