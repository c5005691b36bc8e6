"""What a draft's model would be sent first."""

from typing import Any

from litestar import Response, post
from msgspec.structs import replace

from presetd.editing.unsaved import loadable
from presetd.inspection.explain import Question, explain
from presetd.web.admin.drafts import checked_draft, snapshot
from presetd.web.admin.files import PRESET
from presetd.web.answers import json
from presetd.web.auth.access import EDITORS
from presetd.web.context import Request, body_of


class PreviewBody(Question, frozen=True, kw_only=True):
    source: str


@post(f"{PRESET}/preview", roles=EDITORS)
async def preview(request: Request) -> Response[Any]:
    body = await body_of(request, PreviewBody)
    draft = await checked_draft(request, request.path_params["id"], body.source)
    folder = await snapshot(request)
    preset = loadable(draft, folder)
    explanation = await explain(preset, folder.site, body)
    if len(preset.tools) < len(draft.tools):
        note = (
            "A new tool that runs code, makes a folder or opens a connection is left out until it is saved."
        )
        explanation = replace(explanation, notes=[*explanation.notes, note])
    return json(explanation)


ROUTES = [preview]
