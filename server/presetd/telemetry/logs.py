"""The log lines of runs. A cause in words may quote a message, so it stays in the run."""

import logging

from presetd import events as e
from presetd.domain.views import Retry
from presetd.runs.observer import Called, Leg, Sink

log = logging.getLogger("presetd.runs")


def _line(level: int, message: str, leg: Leg, **fields: object) -> None:
    log.log(level, message, extra={"fields": {"run": leg.run.id, "preset": leg.session.preset, **fields}})


class Lines(Sink):
    def began(self, leg: Leg, at: float) -> None:
        message = "Run resumed." if leg.run.epoch else "Run started."
        _line(logging.INFO, message, leg, owner=leg.session.owner, revision=leg.run.started.revision)

    def called(self, leg: Leg, call: Called) -> None:
        if call.status in ("failed", "unknown"):
            message = "Tool call failed." if call.status == "failed" else "Tool call has an unknown outcome."
            _line(
                logging.WARNING, message, leg, tool=call.tool, operation=leg.run.calls[call.id].operation_id
            )

    def retried(self, leg: Leg, retry: Retry) -> None:
        if retry.restart_boundary == "still_open":
            _line(logging.WARNING, "Trying again.", leg, scope=retry.retry_scope)

    def decided(self, leg: Leg, decided: e.Decided) -> None:
        call = leg.run.calls[decided.call]
        fields = {"tool": call.name, "operation": call.operation_id, "decision": decided.decision}
        _line(logging.INFO, "Call decided.", leg, **fields, by=decided.by)

    def stopped(self, leg: Leg, at: float) -> None:
        run = leg.run
        if isinstance(leg.stop, e.RunEnded):
            _line(
                logging.WARNING if run.status == "failed" else logging.INFO,
                "Run ended.",
                leg,
                status=run.status,
                stop_reason=run.stop_reason,
                seconds=round(max(at - run.created_at, 0), 3),
                input_tokens=run.usage.input_tokens,
                output_tokens=run.usage.output_tokens,
                cost=run.usage.cost,
            )
        elif leg.stop:
            _line(logging.INFO, "Run waits.", leg, stop_reason=leg.stop.reason)
        elif leg.driven and run.status == "running":
            _line(logging.INFO, "Run left to another process.", leg)
