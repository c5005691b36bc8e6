import json
import logging
import os
import re
import signal

import pytest

from presetd.cli import _logs
from tests.support.client import ok
from tests.support.provider import call, error, say
from tests.support.server import ADMIN_KEY

TOOL = '''
import asyncio, logging

async def note(text: str) -> str:
    """Take a note."""
    log = logging.getLogger("desk")
    log.warning("one\\n2030-01-01T00:00:00.000Z INFO forged\\r\\x1b[2K\\u2028\\ud800")
    asyncio.get_running_loop().call_soon(int, text)
    try:
        int(text)
    except ValueError as error:
        log.warning("No number: %s", error)
        raise
'''


@pytest.mark.parametrize("style", ["text", "json"])
def test_lines_name_their_run_and_hold_no_text_or_secret(site, provider, style):
    site.models(default={"apiKey": "${MODEL_KEY}"})
    site.write("desk.py", TOOL)
    site.preset(tools=[{"type": "python", "function": "desk.py:note", "effect": "read", "approval": True}])
    server = site.spawn("--log-format", style, env={"MODEL_KEY": "PRIVATE-key"})
    provider.script(call("PRIVATE"), call("note", {"text": "PRIVATE"}, id="PRIVATE"), say("PRIVATE"))
    provider.script(error(500, "PRIVATE"), error(400, "Bad input: PRIVATE, with PRIVATE-key"))
    run = ok(server.decide(server.chat("PRIVATE", session="PRIVATE", user="PRIVATE"), "approve"))
    failed = server.chat("PRIVATE", status=502)
    assert server.kill(signal.SIGTERM) == 0
    server.wait_for_output(f"Run ended.*{failed['id']}.*provider_error")

    output = "".join(server.output)
    assert "PRIVATE" not in output and ADMIN_KEY not in output
    assert "ValueError" in output and "Exception in callback" in output
    assert output.replace("\n", "").isprintable() and not re.search(r"(?m)^\s*2030", output)
    for message in ("Run started", "Run waits", "Call decided", "Run resumed", "forged", "Tool call failed"):
        assert re.search(f"{message}.*{run['id']}", output), message
    if style == "json":
        records = [json.loads(line) for line in server.output if run["id"] in line]
        ended = {
            "level": "info",
            "run": run["id"],
            "preset": "agent",
            "status": "completed",
            "input_tokens": 30,
        }
        assert records[-1] == records[-1] | ended
    else:
        assert f"INFO Run ended. run={run['id']} preset=agent status=completed stop_reason=answered" in output


def record(message="Broke.", error=None, **fields):
    return logging.makeLogRecord(
        {"msg": message, "exc_info": error and (None, error, None), "fields": fields}
    )


@pytest.mark.parametrize("as_json", [False, True])
def test_a_traceback_has_types_and_places_but_no_words(as_json):
    try:
        try:
            raise ExceptionGroup("PRIVATE", [KeyError("PRIVATE"), FileNotFoundError(2, "PRIVATE", "PRIVATE")])
        except Exception as group:
            group.add_note("PRIVATE")
            raise ValueError("PRIVATE") from group
    except ValueError as broken:
        text = _logs.Format(as_json).format(record(error=broken))
    assert "PRIVATE" not in text
    assert re.search(r"ValueError.*test_logs.py:\d+ in test_a.*KeyError.*No such file", text, re.DOTALL)


def test_a_value_cannot_forge_a_field():
    assert _logs.Format(False).format(record(owner="a status=failed")).endswith(' owner="a status=failed"')


def test_output_that_nobody_reads_holds_nothing_up(monkeypatch):
    monkeypatch.setattr(_logs, "MAX_WAITING", 5)
    reading, writing = os.pipe()
    writer = _logs.Writer(writing)
    for _ in range(100):
        writer.handle(record("x" * 100_000))
    monkeypatch.setattr(_logs, "MAX_WAITING", 100)
    writer.handle(record("Last."))

    with open(reading) as pipe:  # noqa: PTH123
        lines = list(iter(pipe.readline, "Last.\n"))
    writer.close()
    os.close(writing)
    dropped = sum(map(int, re.findall(r"dropped.*: (\d+)", "".join(lines))))
    assert dropped >= 90 and dropped + sum(line.startswith("x") for line in lines) == 100
