"""What generations cost a key, and whether it may have another. A day runs from midnight to midnight UTC."""

import math
import time

from presetd import events as e
from presetd.contracts.store import Spent, Store
from presetd.errors import Refusal
from presetd.events.turn import Change

HOUR = 3600
DAY = 24 * HOUR


def start_of(period: int, at: float) -> int:
    return int(at // period) * period


def spent_in(change: Change, preset: str) -> list[Spent]:
    return [
        Spent(payer.key, start_of(HOUR, entry.at), preset, event.tokens, _cost(event))
        for entry in change.entries
        if isinstance(event := entry.event, e.Replied | e.Consulted | e.Retried)
        and event.tokens
        and (payer := change.session.runs[entry.run].started.payer)
    ]


def _cost(event: e.Replied | e.Consulted | e.Retried) -> float:
    return 0.0 if isinstance(event, e.Retried) else event.usage.cost or 0.0


async def over_quota(store: Store, payer: e.Payer | None) -> Refusal | None:
    """A key without a limit costs no query."""
    if payer is None or payer.daily_tokens is None:
        return None
    today = start_of(DAY, now := time.time())
    if await store.tokens_since(payer.key, today) < payer.daily_tokens:
        return None
    message = f"This key has used its {payer.daily_tokens:,} tokens for today. It gets more at 00:00 UTC."
    # SDKs take so long a Retry-After for a mistake, and would try again at once.
    headers = {"retry-after": str(math.ceil(today + DAY - now)), "x-should-retry": "false"}
    return Refusal(429, "quota", message, headers=headers)
