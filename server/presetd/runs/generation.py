"""Gets one complete generation from a model or its fallbacks, under the retry rule."""

from functools import partial
from typing import Literal

from msgspec.structs import replace

from presetd import events as e
from presetd.config.settings import ModelSettings
from presetd.contracts.provider import News
from presetd.domain.messages import Channel, Reply, Request, ToolChoice
from presetd.domain.views import Boundary
from presetd.errors import GenerationError
from presetd.events.run import answering
from presetd.events.turn import Turn
from presetd.loop import retry_report as report
from presetd.loop.agent import Agent
from presetd.loop.model_settings import for_model, is_sent, refused_in, remember_refused, without_refused
from presetd.loop.retries import Again, GiveUp, after_failure
from presetd.runs.lease import Hold
from presetd.sessions.packing import Unpacker

MAX_UNFORCED = 1024
LONGEST_NAME = 100

# The models that have refused `tool_choice: required`.
_unforced: set[tuple[str, str | None, str]] = set()


class Generation:
    def __init__(self, hold: Hold, agent: Agent, model: str, *, live: bool) -> None:
        self.model = model  # the one that was asked last
        self.held: dict[Channel, list[str]] = {}  # what the caller has not been given
        self.error = GenerationError("failed", "")  # the last failure
        self.tool_choice: ToolChoice = "auto"  # what was sent last
        self._hold, self._agent, self._live = hold, agent, live
        self._output: Literal["none", "held", "visible"] = "none"
        self._settings = ModelSettings()  # what was sent last

    async def complete(self, request: Request) -> Reply | GiveUp:
        unpack = partial(Unpacker(self._hold.log.store).request, request)
        request, retries = await self._hold.patiently(unpack), 0
        while True:
            try:
                reply = await self._attempt(request)
            except GenerationError as error:
                self.error = error.with_traceback(None)  # its frames would keep the session in memory
            else:
                # An error may quote a user's words, so other runs learn only from a request that worked.
                if refused := refused_in(self._hold.run, self.model):
                    self._agent.refused_settings[self.model] = refused
                return reply
            refused = [name for name in self.error.settings if is_sent(self._settings, name)]
            if refused and self._output == "none" and not self._hold.run.activity:
                await self._hold.write(partial(self._report_retry, fallback=None))
                await self._hold.write(partial(self._drop_settings, names=refused))
                continue
            fallback = self._agent.preset.models[self.model].fallback
            verdict = after_failure(
                self.error,
                output=self._output,
                activity=self._hold.run.activity,
                retries=retries,
                max_retries=self._agent.limits.max_retries,
                seconds_left=self._hold.seconds_left(),
                has_fallback=fallback is not None,
            )
            if isinstance(verdict, GiveUp):
                return verdict
            if isinstance(verdict, Again):
                await self._hold.write(partial(self._report_retry, fallback=None))
                await self._hold.pause(verdict.wait)
                retries += 1
            else:
                await self._hold.write(partial(self._report_retry, fallback=fallback))
                retries = 0

    @property
    def cause(self) -> str:
        return self._agent.secrets.blank(str(self.error)).encode(errors="replace").decode()

    def report(self, turn: Turn, boundary: Boundary) -> None:
        error = self.error
        completion: report.Completion = (
            "failed" if error.in_stream else "missing" if error.fault == "cut" else None
        )
        report.generation(turn, self.cause, completion, boundary)

    async def _attempt(self, request: Request) -> Reply:
        self.model = answering(self.model, self._hold.run.fallbacks)
        provider, entry = self._agent.providers[self.model], self._agent.preset.models[self.model]
        if loading := provider.loading():
            await self._hold.excuse(loading)
        self.held, self._output, self.tool_choice = {}, "none", request.tool_choice
        request = for_model(request, self._agent.preset, self.model)
        request = await self._without_refused(request)
        self._settings = request.settings
        if request.tool_choice != "required":
            return await provider.generate(request, self._show)
        name = (entry.provider, entry.base_url, entry.model)
        if name not in _unforced:
            try:
                return await provider.generate(request, self._show)
            except GenerationError as error:
                if error.fault != "required_refused" or self._hold.run.activity or self._hold.run.round_shown:
                    raise
            if len(_unforced) < MAX_UNFORCED:
                _unforced.add(name)
        return await self._attempt(replace(request, tool_choice="auto"))

    async def _without_refused(self, request: Request) -> Request:
        settings = without_refused(request, self._hold.run, self.model).settings
        refused = self._agent.refused_settings.get(self.model, ())
        if names := [name for name in refused if is_sent(settings, name)]:
            await self._hold.write(partial(self._drop_settings, names=names))
        return without_refused(request, self._hold.run, self.model)

    async def _show(self, channel: News, text: str) -> None:
        if channel == "hosted_tool" or channel == "unknown_event":
            acted = e.SideEffectSeen(channel, text[:LONGEST_NAME])
            await self._hold.write(lambda turn: turn.emit(acted))
        elif self._live:
            self._output = "visible"
            await self._hold.show(channel, text)
        else:
            self._output = "held"
            self.held.setdefault(channel, []).append(text)

    def _drop_settings(self, turn: Turn, names: list[str]) -> None:
        remember_refused(turn, self.model, names)
        model, listed = self._agent.preset.models[self.model].model, " and ".join(f"`{n}`" for n in names)
        turn.note(f"{model} refused {listed}, so the request was sent without. Remove the setting.")

    def _report_retry(self, turn: Turn, fallback: str | None) -> None:
        self.report(turn, "still_open")
        if fallback is not None:
            models = self._agent.preset.models
            turn.emit(e.FellBack(self.model, fallback))
            turn.note(
                f"{models[fallback].model} answers in place of {models[self.model].model}. {self.cause}"
            )
