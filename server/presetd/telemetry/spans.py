"""OpenTelemetry spans, by the GenAI semantic conventions."""

from importlib.metadata import version
from typing import Any

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from presetd.runs.observer import Called, Generated, Leg, Sink
from presetd.telemetry.tracing import trace_headers

LONGEST_ID = 200
# Where the conventions have another name for a provider than presetd has.
_PROVIDERS = {"azure": "azure.ai.openai", "gemini": "gcp.gemini", "mistral": "mistral_ai"}


def _nanoseconds(at: float) -> int:
    return int(at * 1e9)


def _end(span: Span, at: float, error: str | None) -> None:
    if error:
        span.set_attribute("error.type", error)
        span.set_status(StatusCode.ERROR)
    span.end(_nanoseconds(at))


class Spans(Sink):
    def __init__(self) -> None:
        service = Resource.create({"service.name": "presetd", "service.version": version("presetd")})
        # It is not made the global provider, so no library adds spans that may hold text.
        self._provider = TracerProvider(
            resource=service.merge(OTELResourceDetector().detect()), shutdown_on_exit=False
        )
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("presetd", version("presetd"))
        self._propagator = TraceContextTextMapPropagator()

    def close(self) -> None:
        """Send the last spans, within the exporter's timeout."""
        self._provider.shutdown()

    def began(self, leg: Leg, at: float) -> None:
        attributes = {
            "gen_ai.agent.name": leg.session.preset,
            "gen_ai.agent.version": leg.run.started.revision,
        }
        leg.span = self._start(leg, "invoke_agent", leg.session.preset, at, attributes)

    def generated(self, leg: Leg, generation: Generated) -> None:
        model, usage = generation.model, generation.usage
        attributes: dict[str, Any] = {}
        if model:
            attributes["gen_ai.provider.name"] = _PROVIDERS.get(model.provider, model.provider)
            attributes["gen_ai.request.model"] = model.model
        if usage.input_tokens or usage.output_tokens:
            attributes["gen_ai.usage.input_tokens"] = usage.input_tokens
            attributes["gen_ai.usage.output_tokens"] = usage.output_tokens
            attributes["gen_ai.usage.cache_read.input_tokens"] = usage.cached_tokens
        if usage.cost is not None:
            attributes["presetd.cost"] = usage.cost
        name = model.model if model else ""
        span = self._start(leg, "chat", name, generation.start, attributes, SpanKind.CLIENT)
        _end(span, generation.end, generation.error)

    def called(self, leg: Leg, call: Called) -> None:
        if call.start is None:
            return
        attributes = {
            "gen_ai.tool.name": call.tool,
            "gen_ai.tool.call.id": call.id[:LONGEST_ID],
            "gen_ai.tool.type": "function",
        }
        span = self._start(leg, "execute_tool", call.tool, call.start, attributes)
        _end(span, call.end, None if call.status == "succeeded" else call.status)

    def stopped(self, leg: Leg, at: float) -> None:
        if leg.span:
            run = leg.run
            leg.span.set_attribute("presetd.run.status", run.status)
            if run.stop_reason:
                leg.span.set_attribute("presetd.run.stop_reason", run.stop_reason)
            _end(leg.span, at, run.stop_reason if run.status == "failed" else None)

    def _start(
        self,
        leg: Leg,
        operation: str,
        target: str,
        at: float,
        attributes: dict[str, Any],
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> Span:
        if leg.span:
            parent = set_span_in_context(leg.span, Context())
        else:
            parent = self._propagator.extract(trace_headers.get() or {})
        common = {
            "gen_ai.operation.name": operation,
            "gen_ai.conversation.id": leg.session.id,  # its name is the caller's text
            "presetd.run.id": leg.run.id,
        }
        name = f"{operation} {target}".rstrip()
        return self._tracer.start_span(name, parent, kind, common | attributes, start_time=_nanoseconds(at))
