"""One server with a folder of its own, and a client that checks every answer."""

import asyncio
import io
import json
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

from tests.benchmarks.growth import caller
from tests.benchmarks.growth.model import text_of
from tests.benchmarks.serving import Serving, admin_client

SECONDS = 600


class Stage(AsyncExitStack):
    def __init__(self, model):
        super().__init__()
        self.model = model
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        (self.folder / "presets").mkdir()
        self.write("_models.yaml", {"default": self.model_entry()})
        self.write("agent.yaml", {})
        self.write(f"{caller.PRESET}.yaml", {})

    def model_entry(self, **more):
        return {"model": "scripted", "baseUrl": f"{self.model.url}/v1", **more}

    def write(self, name, content):
        (self.folder / "presets" / name).write_text(json.dumps(content))

    async def start(self, database="presetd.db", prelude=""):
        self.server = Serving(self.folder, database, prelude)
        await asyncio.to_thread(self.server.__enter__)
        self.push(self.server)
        self.http = await self.enter_async_context(admin_client(SECONDS))

    async def get(self, path):
        async with self.http.get(self.server.url + path, raise_for_status=True) as response:
            return await response.json()

    async def post(self, path, body, status=200):
        async with self.http.post(
            self.server.url + path, data=io.BytesIO(json.dumps(body).encode())
        ) as response:
            assert response.status == status, await response.text()
            return await response.json()

    async def longest_wait(self, work):
        """The seconds that a second caller waits at most while that work is done."""
        key = await self.post("/admin/api/keys", {"name": "second", "role": "app"}, 201)
        async with caller.second_caller(self.server.port, key["secret"]) as wait:
            await work()
        return wait.seconds

    async def turn(self, message="say 100", preset="agent", *, characters=100, begun=None, **fields):
        """The run. `begun` is called with the first text."""
        body = {"message": message, "stream": True, **fields}
        received = bytearray()
        async with self.http.post(f"{self.server.url}/v1/presets/{preset}/chat", json=body) as response:
            async for data in response.content.iter_any():
                received += data
                if begun and b"text.delta" in received:
                    begun = begun()
        assert response.status == 200, received
        if body["stream"]:
            events = [json.loads(line[6:]) for line in received.splitlines() if line.startswith(b"data: ")]
            run = events[-1]["run"]
            assert "".join(each["text"] for each in events if each["type"] == "text.delta") == run["text"]
        else:
            run = json.loads(received)
        assert (run["stop_reason"], run["text"]) == ("answered", text_of(characters)), run
        return run
