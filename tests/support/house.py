"""Python handlers for tests, each written into the presets folder from the body of its class."""

import json
from textwrap import dedent, indent

_HEAD = """\
import asyncio, json, pathlib
from presetd.api import *

def trace(*values):
    with (pathlib.Path(__file__).parents[1] / "trace.jsonl").open("a") as file:
        file.write(json.dumps(values) + "\\n")

"""


def handler(site, body, name="House", **keys):
    """The item of `handlers`. In `body`, `trace(...)` adds a row to `traced(site)`."""
    file = f"{name.lower()}.py"
    site.write(file, f"{_HEAD}class {name}(Handler):\n{indent(dedent(body), '    ')}\n")
    return {"type": "python", "class": f"{file}:{name}", **keys}


def traced(site):
    path = site.root / "trace.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def end_hooks_done(server):
    """Waits for the `on_end` hooks that a ThreadServer is running."""

    async def wait():
        runs = server.services.runs
        for log in list(runs.sessions.logs.values()):
            await runs.supervisor.wait_for_end_hooks(log)

    server.on_loop(wait())
