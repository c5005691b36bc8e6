"""When hundreds of one caller's requests or runs move at once, others get the event loop in between."""

import asyncio
from weakref import WeakValueDictionary

AT_ONCE = 8  # for one caller, in one pass of the event loop


class Pacer:
    def __init__(self) -> None:
        self._queues: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def wait(self, key_name: str) -> None:
        if (queue := self._queues.get(key_name)) is None:
            queue = self._queues[key_name] = asyncio.Semaphore(AT_ONCE)
        async with queue:
            await asyncio.sleep(0)
