"""`/v1/chat/completions` and `/v1/models`."""

from contextlib import nullcontext
from typing import Any, Literal

from litestar import Response, get, post
from msgspec import Struct

from presetd.presets.preset import Preset
from presetd.sessions.resends import KeyedResend
from presetd.web.answers import guarded, json
from presetd.web.auth.access import CHATTERS, check_limits, preset_of, presets_of
from presetd.web.context import Request, body_of, header_of, services
from presetd.web.disconnects import sdk_resend, watch_caller
from presetd.web.openapi import Api
from presetd.web.protocols.chat_completions.reply import Chunk, Completion, streamed, whole
from presetd.web.protocols.chat_completions.request import CompletionBody, ask_of

_SENDER_HEADERS = ("X-Session-Id", "X-User-Id", "X-Task")
_HEADERS = (*_SENDER_HEADERS, "Idempotency-Key")


class Model(Struct):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str
    name: str


class ModelList(Struct):
    object: Literal["list"]
    data: list[Model]


def _model(preset: Preset) -> Model:
    return Model(preset.id, "model", 0, "presetd", preset.spec.title or preset.id)


@get("/v1/models", roles=CHATTERS, api=Api(answer=ModelList, native=False))
async def list_models(request: Request) -> Response[Any]:
    """List the presets as OpenAI's models."""
    return json(ModelList("list", [_model(preset) for preset in presets_of(request)]))


@get("/v1/models/{id:str}", roles=CHATTERS, api=Api(answer=Model, native=False))
async def get_model(request: Request) -> Response[Any]:
    """Describe a preset as one of OpenAI's models."""
    return json(_model(preset_of(request, request.path_params["id"])))


@post(
    "/v1/chat/completions",
    roles=CHATTERS,
    checks_limits=True,  # after reading the body, which tells what a refused first try will resend
    middleware=[watch_caller],
    api=Api(body=CompletionBody, answer=Completion, stream=Chunk, headers=_HEADERS, native=False),
)
async def complete(request: Request) -> Response[Any]:
    """Chat with the preset that `model` names, in OpenAI's protocol."""
    key = header_of(request, "Idempotency-Key")
    async with nullcontext() if key else sdk_resend(request, _SENDER_HEADERS) as unkeyed:
        await check_limits(request)
        body = await body_of(request, CompletionBody)
        preset = preset_of(request, body.model)
        ask = ask_of(request, body, preset)
        resend = KeyedResend(ask.owner, preset.id, key, ask) if key else unkeyed
        feed = guarded(request, await services(request).runs.chat(preset, ask, request.auth, resend))
    if body.stream:
        return await streamed(feed, bool(body.stream_options and body.stream_options.include_usage))
    return await whole(feed)


ROUTES = [list_models, get_model, complete]
