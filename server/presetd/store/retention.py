"""Erases what is older than `--retention-days`, for as long as a server runs."""

import asyncio
import logging
import time

from presetd.contracts.store import Store
from presetd.errors import StoreError

EVERY_SECONDS = 3600
DAY_SECONDS = 24 * 3600

log = logging.getLogger(__name__)


async def keep_only(store: Store, days: int | None) -> None:
    while True:
        try:
            await store.sweep_blobs()  # what an interrupted erasure has left
            if days and (erased := await store.prune(time.time() - days * DAY_SECONDS)):
                log.info("Sessions erased by --retention-days %d: %d.", days, erased)
        except StoreError as error:
            log.error("Old sessions can't be erased for now. %s", error)
        await asyncio.sleep(EVERY_SECONDS)
