"""`/admin/api/playground`: chat with a preset's unsaved draft, and read a session as timelines."""

import time
from itertools import pairwise
from typing import Any

from litestar import Response, get, post
from msgspec import Struct, field
from msgspec.structs import replace

from presetd import events as e
from presetd.errors import Refusal
from presetd.presets.catalogue import no_such_preset
from presetd.presets.preset import Preset
from presetd.runs.timeline import Timeline, timelines
from presetd.views import State
from presetd.web.access import EDITORS, may_use, preset_of
from presetd.web.admin.drafts import checked_draft
from presetd.web.answers import answer, json
from presetd.web.context import Request, body_of, query_of, services, session_name
from presetd.web.presets import ChatBody, PresetView, ask_of, view_of

MOST_RUNS = 100


class DraftBody(Struct, forbid_unknown_fields=True):
    draft: str | None = None  # None: the saved preset


class DraftChatBody(ChatBody):
    draft: str | None = None


class Readiness(Struct):
    preset: PresetView | None = None
    refusal: str | None = None  # what a message would be told


class ConversationQuery(Struct):
    session: str
    seen: int | None = None  # a `version`: while that holds, the answer is null


class Conversation(Struct):
    version: int = 0
    runs: list[Timeline] = []  # the latest, oldest first
    earlier: int = 0  # how many are left out
    state: State = field(default_factory=State)
    goal_seconds: float = 0  # for how long the goal has been active, all told
    last_ended: str | None = None  # the run that can be retried, if it failed


async def _preset(request: Request, draft: str | None) -> Preset:
    preset_id = request.path_params["id"]
    return preset_of(request, preset_id) if draft is None else await checked_draft(request, preset_id, draft)


@post("/admin/api/playground/{id:str}/readiness", roles=EDITORS)
async def readiness(request: Request) -> Response[Any]:
    """A draft is broken for much of the time that it is typed, so that is an answer and not an error."""
    body = await body_of(request, DraftBody)
    try:
        preset = await _preset(request, body.draft)
    except Refusal as refusal:
        return json(Readiness(refusal=str(refusal)))
    return json(Readiness(view_of(preset)))


@post("/admin/api/playground/{id:str}/chat", roles=EDITORS, counted=True)
async def chat(request: Request) -> Response[Any]:
    body = await body_of(request, DraftChatBody)
    ask = replace(ask_of(request, body), draft=body.draft is not None)
    feed = await services(request).runs.chat(await _preset(request, body.draft), ask, request.auth)
    return await answer(request, feed, body.stream)


@get("/admin/api/playground/{id:str}", roles=EDITORS)
async def conversation(request: Request) -> Response[Any]:
    """One of the key's own sessions. It is empty until its first message."""
    runs, query = services(request).runs, query_of(request, ConversationQuery)
    preset_id = request.path_params["id"]
    if not may_use(request.auth, preset_id) or "\0" in preset_id:
        raise no_such_preset(preset_id)
    session_name(query.session)
    row = await runs.store.find_session(request.auth.name, preset_id, query.session)
    log = await runs.sessions.open(row) if row else None
    entries = log.entries if log else []
    if len(entries) == query.seen:
        return json(None)
    latest = timelines(row, entries, MOST_RUNS) if row else []
    earlier = len({entry.run for entry in entries}) - len(latest)
    last_ended = log.state.last_ended if log else None
    return json(Conversation(len(entries), latest, earlier, *_state_of(entries), last_ended))


def _state_of(entries: list[e.Entry]) -> tuple[State, float]:
    changes = [(x.at, x.event.state) for x in entries if isinstance(x.event, e.StateChanged)]
    state, seconds = State(), 0.0
    for (at, state), (until, _) in pairwise([*changes, (time.time(), State())]):
        if state.goal is None:
            seconds = 0
        elif state.goal.status == "active":
            seconds += until - at
    return state, seconds


ROUTES = [readiness, chat, conversation]
