"""Prometheus metrics of this process."""

from collections.abc import Callable
from typing import Generic, TypeVar

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from presetd import events as e
from presetd.domain.views import Retry
from presetd.runs.observer import Called, Generated, Leg, Sink

M = TypeVar("M", Counter, Histogram)

MAX_SERIES = 2000  # of one metric
OTHER = "(other)"
SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)
# The values of all other labels come from short, fixed lists.
_OPEN_LABELS = ("preset", "model", "tool")


class _Series(dict[tuple[str, ...], M], Generic[M]):
    """A metric's series by their labels' values. It is bounded, and quicker than `labels`."""

    def __init__(self, metric: M, labels: list[str]) -> None:
        self._metric: M = metric
        self._labels = labels

    def __missing__(self, values: tuple[str, ...]) -> M:
        if len(self) >= MAX_SERIES:
            pairs = zip(self._labels, values, strict=True)
            return self._metric.labels(*(OTHER if label in _OPEN_LABELS else value for label, value in pairs))
        series = self[values] = self._metric.labels(*values)
        return series


class Metrics(Sink):
    def __init__(self, in_progress: Callable[[], int]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        gauge = Gauge("presetd_runs_in_progress", "Runs that this server drives.", registry=registry)
        gauge.set_function(in_progress)

        def counter(name: str, text: str, *more: str) -> _Series[Counter]:
            labels = ["preset", *more]
            return _Series(Counter(f"presetd_{name}", text, labels, registry=registry), labels)

        def seconds(name: str, text: str, *more: str) -> _Series[Histogram]:
            labels = ["preset", *more]
            metric = Histogram(f"presetd_{name}_seconds", text, labels, registry=registry, buckets=SECONDS)
            return _Series(metric, labels)

        self._runs = counter("runs", "Runs that have ended.", "status", "stop_reason")
        self._waits = counter("run_waits", "Stops of a run for a person's decision.", "stop_reason")
        self._tokens = counter("tokens", "Tokens that providers report. Input includes cached.", "type")
        self._cost = counter("cost", "What the tokens cost, by the models' prices.")
        self._calls = counter("tool_calls", "Outcomes of tool calls.", "tool", "status")
        self._retries = counter("retries", "Retries (still_open) and refusals to retry.", "scope", "boundary")
        self._run_time = seconds("run_duration", "A run's time, without its waits for a person.")
        self._first_text = seconds("time_to_first_text", "From a run's start to its first visible text.")
        self._model_time = seconds("generation_duration", "A complete generation's time.", "model")
        self._call_time = seconds("tool_call_duration", "The time of one attempt at a tool call.", "tool")

    def first_text(self, leg: Leg, at: float) -> None:
        self._first_text[leg.session.preset,].observe(leg.seconds(at))

    def generated(self, leg: Leg, generation: Generated) -> None:
        preset, usage = leg.session.preset, generation.usage
        counts = {"input": usage.input_tokens, "output": usage.output_tokens, "cached": usage.cached_tokens}
        for kind, count in counts.items():
            if count > 0:
                self._tokens[preset, kind].inc(count)
        if usage.cost and usage.cost > 0:
            self._cost[preset,].inc(usage.cost)
        if generation.error is None:
            model = generation.model.model if generation.model else OTHER
            self._model_time[preset, model].observe(generation.end - generation.start)

    def called(self, leg: Leg, call: Called) -> None:
        self._calls[leg.session.preset, call.tool, call.status].inc()
        if call.start is not None:
            self._call_time[leg.session.preset, call.tool].observe(call.end - call.start)

    def retried(self, leg: Leg, retry: Retry) -> None:
        self._retries[leg.session.preset, retry.retry_scope, retry.restart_boundary].inc()

    def stopped(self, leg: Leg, at: float) -> None:
        preset = leg.session.preset
        if isinstance(leg.stop, e.RunEnded):
            self._runs[preset, leg.stop.status, leg.stop.stop_reason].inc()
            if leg.driven:
                self._run_time[preset,].observe(leg.seconds(at))
        elif leg.stop:
            self._waits[preset, leg.stop.reason].inc()
