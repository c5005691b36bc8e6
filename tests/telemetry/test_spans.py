import os
import signal
import sys

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from presetd.telemetry.tracing import span_sink
from tests.support.client import ok
from tests.support.collector import collector
from tests.support.provider import call, error, say

TRACE, PARENT = "ab" * 16, "cd" * 8


def attributes(thing):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in thing.attributes}


def spans_of(server, bodies, service="presetd"):
    """Stopping the server sends the last ones."""
    assert server.kill(signal.SIGTERM) == 0
    groups = [group for body in bodies for group in ExportTraceServiceRequest.FromString(body).resource_spans]
    assert {attributes(group.resource)["service.name"] for group in groups} == {service}
    return [span for group in groups for scope in group.scope_spans for span in scope.spans]


def test_a_run_is_a_tree_under_the_callers_span_and_holds_no_text(site, provider):
    site.models(default={"fallback": "backup"}, backup={"provider": "mistral", "apiKey": "PRIVATE"})
    site.preset(tools=["clock"], systemPrompt="PRIVATE", limits={"maxRetries": 0})
    provider.script(error(500, "PRIVATE"), call("current_time", id="abcdefghi"), call("PRIVATE"))
    provider.script(say("PRIVATE", usage=(30, 5, 20)))
    with collector() as (url, bodies):
        server = site.spawn(env={"OTEL_EXPORTER_OTLP_ENDPOINT": url})
        headers = {"traceparent": f"00-{TRACE}-{PARENT}-01"}
        run = server.chat("PRIVATE", session="PRIVATE", user="PRIVATE", headers=headers)
        *steps, root = spans = spans_of(server, bodies)

    assert b"PRIVATE" not in b"".join(bodies)
    assert [span.name for span in spans] == [
        "chat default",
        "chat backup",
        "execute_tool current_time",
        "chat backup",
        "chat backup",
        "invoke_agent agent",
    ]
    assert {(span.trace_id.hex(), attributes(span)["presetd.run.id"]) for span in spans} == {
        (TRACE, run["id"])
    }
    assert root.parent_span_id.hex() == PARENT
    assert {span.parent_span_id for span in steps} == {root.span_id}
    times = [at for span in steps for at in (span.start_time_unix_nano, span.end_time_unix_nano)]
    times = [root.start_time_unix_nano, *times, root.end_time_unix_nano]
    assert times == sorted(times) and times[1] < times[2]
    assert [attributes(span).get("error.type") for span in spans] == ["provider_error", *[None] * 5]
    assert attributes(steps[2])["gen_ai.tool.call.id"] == "abcdefghi"
    assert attributes(steps[-1]) == attributes(steps[-1]) | {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "mistral_ai",
        "gen_ai.request.model": "backup",
        "gen_ai.usage.input_tokens": 30,
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.usage.cache_read.input_tokens": 20,
    }


def test_a_wait_ends_the_span_and_a_bad_or_unsampled_parent_does_no_harm(site, provider):
    site.preset(tools=[{"use": "clock", "approval": True}])
    provider.script(say("Unseen."), call("current_time"), error(400))
    with collector() as (url, bodies):
        server = site.spawn(env={"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_SERVICE_NAME": "desk"})
        server.chat("Hi", headers={"traceparent": f"00-{TRACE}-{PARENT}-00"})
        ok(server.decide(server.chat("Time?", headers={"traceparent": "nonsense"}), "approve"), 502)
        roots = [span for span in spans_of(server, bodies, "desk") if span.name == "invoke_agent agent"]

    assert [(attributes(s)["presetd.run.status"], s.status.code, s.parent_span_id) for s in roots] == [
        ("waiting", 0, b""),
        ("failed", 2, b""),
    ]


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": ""}, None),
        ({"OTEL_SDK_DISABLED": "TRUE"}, None),
        ({"OTEL_TRACES_EXPORTER": "none"}, None),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "http/protobuf"),
        ({}, "presetd[otel]"),
    ],
)
def test_the_extra_is_imported_only_when_asked_for(monkeypatch, caplog, settings, warning):
    monkeypatch.setattr(os, "environ", {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1"} | settings)
    monkeypatch.setitem(sys.modules, "presetd.telemetry.spans", None)
    with span_sink() as sink:
        assert sink is None
    assert warning in caplog.text if warning else not caplog.text
