"""Holds a run at the reply or the call during which a case's next step happens."""

import asyncio

from presetd import events as e
from presetd.inspection.cases.chat import calls_of
from presetd.presets.cases import Step
from presetd.sessions.log import SessionLog


class Pace:
    """The run's own deadline bounds each wait here."""

    def __init__(self) -> None:
        self.log: SessionLog | None = None  # from the first message on
        self._step = Step()
        self._replies = 0
        self._held = False
        self._news = asyncio.Event()
        self._moved_on = asyncio.Event()

    def watch(self, log: SessionLog) -> None:
        self.log = log
        log.readers.add(self._news)

    def aim_at(self, step: Step) -> None:
        """Let the run go on, as far as that step allows."""
        self._step, self._held = step, False
        self._moved_on.set()
        self._moved_on = asyncio.Event()

    async def settle(self) -> bool:
        """Wait until nothing moves. True if the run is held for the step, and False if it has stopped."""
        while log := self.log:
            self._news.clear()
            await log.refresh()  # its state is ahead of what is committed while a write is under way
            if log.failure:
                raise log.failure
            run = log.state.active
            if not run or run.status != "running":
                break
            if self._held and len(run.round_calls("running")) <= 1:
                return True
            await self._news.wait()
        return False

    async def before_reply(self) -> None:
        while self._step.during_reply == self._replies + 1:
            await self._hold()
        self._replies += 1

    async def before_call(self, operation_id: str) -> None:
        assert self.log
        number = [call.operation_id for call in calls_of(self.log.state)].index(operation_id) + 1
        while self._step.during_call == number:
            await self._hold()

    def attempts_before(self, tool: str, operation_id: str) -> int:
        """That tool's attempts before the call's latest. Reads run at once, so only the log has an order."""
        assert self.log
        runs = self.log.state.runs
        started = (
            runs[entry.run].calls[entry.event.call]
            for entry in self.log.entries
            if isinstance(entry.event, e.CallStarted)
        )
        own = [call.operation_id for call in started if call.name == tool]
        return max(index for index, each in enumerate(own) if each == operation_id)

    async def _hold(self) -> None:
        self._held = True
        self._news.set()
        await self._moved_on.wait()
