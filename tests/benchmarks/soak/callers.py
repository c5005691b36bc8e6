"""An app that hangs up and resends, and the person behind it who decides calls."""

import asyncio
import json
from collections import Counter
from random import Random

import aiohttp

from tests.benchmarks.soak.jobs import preset_of

JOB_SECONDS = 120
SDK_PAUSE_SECONDS = 0.5
WAYS = ["chat"] * 7 + ["openai", "openai sdk", "openai stateless"]


class Wrong(Exception):
    pass


class Job:
    """One message, followed until its run has ended or is left waiting."""

    def __init__(self, soak, number, session):
        self.number, self.session, self.preset = number, session, preset_of(number)
        self.run_id = None  # once the server has acknowledged it
        self.run = None  # as last seen
        self.approved, self.retried = set(), Counter()  # by item
        self._soak, self._random = soak, Random(f"{soak.seed} caller {number}")
        self._way = self._random.choice(WAYS)
        self._stream = self._random.random() < 0.6
        self._fate = self._random.choices((None, "hang-up", "cancel", "left waiting"), (82, 10, 3, 5))[0]
        self._text, self._last_event, self._sent = "", None, 0
        self._ended_in_stream = False

    async def do(self):
        try:
            async with asyncio.timeout(JOB_SECONDS):
                await self._begin()
                while not await self._settled():
                    pass
        except TimeoutError:
            self._soak.findings.append(f"job {self.number}: its run {self.run_id} never stopped: {self.run}")
        except Wrong as wrong:
            self._soak.findings.append(f"job {self.number}: {wrong}")

    async def _begin(self):
        # With no Idempotency-Key, a hang-up that crosses the answer on its way rightly starts a second run.
        if self._fate in ("hang-up", "cancel") and self._way != "openai sdk":
            try:
                await asyncio.wait_for(self._ask(), self._random.expovariate(1 / 0.05))
            except TimeoutError:
                self._soak.world.faults["hang-up"] += 1
        while not self.run_id:
            await self._ask()
        if self._fate == "cancel":
            self._soak.world.faults["cancel"] += 1
            await self._request("POST", f"/v1/runs/{self.run_id}/cancel")

    async def _ask(self):
        message, headers = f"Do job-{self.number}.", {"Idempotency-Key": str(self.number)}
        path, body = f"/v1/presets/{self.preset}/chat", {"message": message, "session": self.session}
        if self._way != "chat":
            path = "/v1/chat/completions"
            body = {"model": self.preset, "messages": [{"role": "user", "content": message}]}
            if self._way == "openai sdk":
                await asyncio.sleep(SDK_PAUSE_SECONDS if self._sent else 0)
                headers = {"x-stainless-retry-count": str(self._sent)}
            if self._way != "openai stateless":
                headers["X-Session-Id"] = self.session
        self._sent += 1
        await self._request("POST", path, json=body | {"stream": self._stream}, headers=headers)

    async def _settled(self):
        headers = {"Last-Event-ID": self._last_event} if self._last_event else {}
        if not self._ended_in_stream:
            self.run = None
            await self._request("GET", f"/v1/runs/{self.run_id}/events", headers=headers)
        if self.run is None:  # it still waits, and the stream has said so before
            await self._request("GET", f"/v1/runs/{self.run_id}")
        if self.run is None or self.run["status"] == "running":
            return False
        if self.run["status"] != "waiting":
            # A kill may have cut the stream. The next one has the rest of the text.
            if self._ended_in_stream and self.run["stop_reason"] == "answered":
                self._check_text()
            return self._ended_in_stream
        if self._fate == "left waiting":
            return True
        await self._decide()
        return False

    def _check_text(self):
        """A goal that goes on gives its answer more than once."""
        if not self._text or self._text.replace(self.run["text"], ""):
            raise Wrong(f"the stream gave {self._text!r} for {self.run['text']!r}")

    async def _decide(self):
        """As a careful person does: look the item up, and never send a decision again unseen."""
        status = "unknown" if self.run["stop_reason"] == "outcome_unknown" else "pending"
        call = next(call for call in self.run["tool_calls"] if call["status"] == status)
        item = call["arguments"]["item"]
        if status == "pending":
            decision = self._random.choices(("approve", "deny"), (4, 1))[0]
        elif await self._soak.world.has_written(item):
            decision = "succeeded"
        else:
            decision = self._random.choice(("retry", "failed"))
        self.approved |= {item} if decision == "approve" else set()
        self.retried[item] += decision == "retry"
        body = {"call": call["id"], "decision": decision}
        await self._request("POST", f"/v1/runs/{self.run_id}/decisions", json=body)

    async def _request(self, method, path, **options):
        """A connection may break only because its server was killed."""
        server = await self._soak.server()
        try:
            async with self._soak.http.request(method, server.url + path, **options) as response:
                if response.content_type == "text/event-stream":
                    return await self._read_stream(response)
                if not self._take(body := await response.json()):
                    raise Wrong(f"{method} {path} gave {response.status} {body}")
        except aiohttp.ClientError as error:
            if server not in self._soak.killed:
                raise Wrong(f"{method} {path} broke with no kill: {error!r}") from None

    async def _read_stream(self, response):
        event_id = None
        async for line in response.content:
            if line.startswith(b"id: "):
                event_id = line[4:].decode().strip()
            elif line.startswith(b"data: {") and line.endswith(b"\n"):
                data = json.loads(line[6:])
                self._take(data)
                self._last_event = event_id or self._last_event
                self._text += data["text"] if data.get("type") == "text.delta" else ""
                self._ended_in_stream |= data.get("type") == "run.ended"

    def _take(self, data):
        """Whether it names a run."""
        run = data if "stop_reason" in data else data.get("run")
        named = run["id"] if run else data.get("presetd", {}).get("run") or data.get("id")
        if named:
            named = named.removeprefix("chatcmpl-")
            if self.run_id not in (None, named):
                raise Wrong(f"it has two runs, {self.run_id} and {named}")
            self.run_id, self.run = named, run or self.run
        return bool(named)
