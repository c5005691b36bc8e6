"""Does what the loop decides, and commits each outcome together with the next decision."""

import asyncio
import logging
from functools import partial

from presetd import events as e
from presetd.contracts.handler import Consult
from presetd.domain.messages import Reply, Request
from presetd.errors import Refusal, StoreError, ToolError, UnknownOutcome, UnsetVariable
from presetd.events.turn import Turn
from presetd.loop import refusals
from presetd.loop.agent import Agent, Agents
from presetd.loop.checks import CheckReply, Checks
from presetd.loop.finish import fail, time_out
from presetd.loop.loop import Work, advance, finish_round
from presetd.loop.preload import Preload, take_preload
from presetd.loop.recovery import recover
from presetd.loop.replies import has_usable_end, take_advice, take_reply
from presetd.loop.retries import GiveUp, back_off
from presetd.loop.tool_calls import Attempt, Outcome, finish_call
from presetd.runs.current_run import current_run
from presetd.runs.generation import Generation
from presetd.runs.lease import Hold, Step, Superseded
from presetd.sessions.quota import over_quota
from presetd.util.validation import without_blocking

log = logging.getLogger(__name__)


class Driver:
    _agent: Agent
    _checks: Checks

    def __init__(self, hold: Hold, agents: Agents) -> None:
        self.hold = hold
        self.leaving = False  # the server is stopping: start nothing, and leave the run to the next
        self.calling = False
        self._agents = agents
        self._results: dict[str, Step] = {}  # what the last calls returned, by id

    async def drive(self) -> None:
        current_run.set(self.hold.run_id)
        try:
            if ending := await self._ending():
                await self.hold.write(ending)
        except Superseded:
            pass
        except StoreError as error:
            # The run stays as it was last committed, and is taken up once the database works again.
            log.error("The run %s can't go on for now. %s", self.hold.run_id, error)
            self.hold.log.failure = error
            self.hold.log.wake()

    async def _ending(self) -> Step | None:
        """Drive the run. If something breaks in, the step that ends the run on it."""
        try:
            self._agent = agent = await self._agents.of_run(self.hold.log.row.preset, self.hold.run.started)
        except Refusal as refusal:
            return partial(fail, handlers=(), reason="internal_error", message=str(refusal))
        self._checks = Checks(agent, self._agents)
        failed = partial(fail, handlers=agent.handlers)
        try:
            async with self.hold.deadline(agent.limits.deadline_seconds):
                await agent.load()
                run = self.hold.run
                size = sum(map(len, agent.variables(run).values()))
                obstacle = await without_blocking(partial(agent.obstacle, run), size)
                step: Step = partial(self._begin, obstacle)
                while work := await self.hold.write(partial(self._then_advance, step)):
                    step = await self._perform(work)
        except TimeoutError:
            return self._time_out
        except UnsetVariable as error:
            return partial(failed, reason="misconfigured", message=str(error))
        except (Superseded, StoreError):
            raise
        except Exception:
            log.exception("The run %s broke.", self.hold.run_id)
            return partial(failed, reason="internal_error", message="The server broke. Its log says how.")
        return None

    def _begin(self, obstacle: str | None, turn: Turn) -> None:
        if self.hold.seconds_left() <= 0:
            raise TimeoutError
        if obstacle:
            fail(turn, self._agent.handlers, "misconfigured", obstacle)
            return
        for note in self._agent.toolbox.notes:
            if note not in turn.run.notes:
                turn.note(note)
        recover(turn, self._agent)

    def _time_out(self, turn: Turn) -> None:
        """The deadline may have passed while a call's result waited for the database."""
        for call in turn.run.round_calls("running"):
            if record := self._results.get(call.id):
                record(turn)
        time_out(turn, handlers=self._agent.handlers, seconds=self._agent.limits.deadline_seconds)

    def _then_advance(self, step: Step, turn: Turn) -> Work | None:
        step(turn)
        if not self.leaving:
            return advance(turn, self._agent, self._checks)
        if (
            turn.run.status == "running"
            and turn.run.phase == "checking"
            and self._checks.is_current(turn.run)
        ):
            finish_round(turn, self._agent, self._checks)
        if turn.run.status == "running":
            turn.emit(e.RunResumed(None))
        return None

    async def _perform(self, work: Work) -> Step:
        self.calling = isinstance(work, list)
        self._results.clear()
        if isinstance(work, CheckReply):
            await self._checks.update(self.hold.run)
            return lambda turn: None
        if isinstance(work, Preload):
            return await self._preload(work)
        check_quota = partial(over_quota, self.hold.log.store, self.hold.run.started.payer)
        if not self.calling and (over := await self.hold.patiently(check_quota)):
            return partial(fail, handlers=self._agent.handlers, reason="quota", message=str(over))
        if isinstance(work, Request):
            return await self._generate(work)
        if isinstance(work, Consult):
            return await self._consult(work)
        if len(work) == 1:
            return await self._call(work[0])
        reads = [asyncio.create_task(self._call_and_record(attempt)) for attempt in work]
        try:
            await asyncio.gather(*reads)
        finally:
            for read in reads:
                read.cancel()
        return lambda turn: None

    async def _preload(self, preload: Preload) -> Step:
        found: list[str] = []
        try:
            found = await self._agent.tools_for(preload.query)
        except ToolError as error:
            log.warning("The run %s goes on without preloaded tools. %s", self.hold.run_id, error)
        return partial(take_preload, agent=self._agent, found=found)

    async def _generate(self, request: Request) -> Step:
        agent = self._agent
        live = self.hold.run.started.stream and not agent.holds_text
        generation = Generation(self.hold, agent, agent.preset.model, live=live)
        outcome = await generation.complete(request)
        if isinstance(outcome, Reply):
            if has_usable_end(outcome):
                await self._checks.take(self.hold.run, outcome.message)
            return partial(
                take_reply,
                agent=agent,
                checks=self._checks,
                generation=generation,
                request=request,
                reply=outcome,
            )
        return partial(refusals.give_up, agent=agent, generation=generation, verdict=outcome)

    async def _consult(self, consult: Consult) -> Step:
        agent, request = self._agent, consult.request
        generation = Generation(self.hold, agent, consult.model or agent.preset.model, live=False)
        outcome = await generation.complete(request)
        if isinstance(outcome, Reply):
            return partial(take_advice, agent=agent, generation=generation, request=request, reply=outcome)

        def give_up(turn: Turn, verdict: GiveUp = outcome) -> None:
            generation.report(turn, verdict.boundary)
            turn.emit(e.Consulted(error=generation.cause, overflowed=verdict.reason == "context_overflow"))

        return give_up

    async def _call(self, attempt: Attempt) -> Step:
        agent = self._agent
        if attempt.repeats:
            await self.hold.pause(back_off(attempt.repeats - 1))
            if self._checks.present(self.hold.run) is not attempt.allowed_by:  # edited during the pause
                return partial(Turn.emit, event=e.CallFinished(attempt.call, "pending"))
        await self.hold.confirm()
        outcome: Outcome
        try:
            outcome = await agent.call(attempt.tool, attempt.arguments, attempt.context)
        except (ToolError, UnknownOutcome) as error:
            outcome = error.with_traceback(None)  # its frames would keep the session in memory
        except UnsetVariable as error:
            return partial(_lack_variable, agent=agent, call_id=attempt.call, message=str(error))
        record = partial(
            finish_call, call_id=attempt.call, outcome=outcome, max_retries=agent.limits.max_retries
        )
        if not isinstance(outcome, UnknownOutcome):
            self._results[attempt.call] = record
        return record

    async def _call_and_record(self, attempt: Attempt) -> None:
        await self.hold.write(await self._call(attempt))


def _lack_variable(turn: Turn, agent: Agent, call_id: str, message: str) -> None:
    turn.emit(e.CallFinished(call_id, "failed", message))
    fail(turn, agent.handlers, "misconfigured", message)
