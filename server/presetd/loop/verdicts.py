"""Turns what a hook returned into the event that records it, if that hook may return it."""

import json
from collections.abc import Mapping
from typing import get_args

from msgspec.structs import replace

from presetd import api
from presetd import events as e
from presetd.domain.messages import ToolChoice
from presetd.handlers.bound import Bound
from presetd.loop.context import checked_text

_ALLOWED: dict[e.Hook, tuple[type, ...]] = {
    "on_message": (api.Replace, api.Stop),
    "before_request": (api.Amend, api.Stop),
    "after_reply": (api.Continue, api.Replace, api.Stop),
    "before_tool": (api.Replace, api.Deny, api.AskApproval),
    "after_tool": (api.Replace,),
    "after_round": (api.Continue, api.Stop),
    "on_end": (),
    "command": (str, api.Continue),
}
_APPROVALS: dict[str, e.Verdict] = {"caller": "approval", "approver": "approver"}


class BadVerdict(Exception):
    """The message says what the handler must do instead."""


def as_event(bound: Bound, hook: e.Hook, subject: str, verdict: object) -> e.HookRan:
    """Raises BadVerdict, or TypeError for a value of the wrong type inside it."""
    ran = e.HookRan(bound.name, hook, subject)
    if verdict is None:
        return ran
    if not isinstance(verdict, _ALLOWED[hook]):
        allowed = " or ".join([*(kind.__name__ for kind in _ALLOWED[hook]), "None"])
        what = f"the class {verdict.__name__} itself" if isinstance(verdict, type) else type(verdict).__name__
        raise BadVerdict(f"It returned {what}, and may return only {allowed}.")
    match verdict:
        case str():
            return replace(ran, text=checked_text(verdict))
        case api.Stop(note, reason):
            note = checked_text(note) or f"The handler {bound.name} stopped the run."
            return replace(ran, verdict="stop", text=note, reason=reason if bound.built_in else "handler")
        case api.Deny(reason):
            return replace(ran, verdict="deny", text=checked_text(reason))
        case api.AskApproval(by, reason) if by in _APPROVALS:
            return replace(ran, verdict=_APPROVALS[by], text=checked_text(reason))
        case api.Amend() if verdict.tool_choice in (None, *get_args(ToolChoice)):
            text = checked_text(verdict.instructions)
            return replace(ran, verdict="amend", text=text, tool_choice=verdict.tool_choice)
        case api.Continue(message) if checked_text(message).strip():
            if not bound.controls_loop and hook != "command":
                raise BadVerdict("To return Continue, its entry needs `controlsLoop: true`.")
            return replace(ran, verdict="continue", text=checked_text(message))
        case api.Replace(value) if hook == "before_tool":
            if not isinstance(value, Mapping):
                raise BadVerdict("Here Replace takes the call's arguments, as a dict.")
            return replace(ran, verdict="replace", text=json.dumps(dict(value), allow_nan=False))
        case api.Replace(value):
            if hook == "after_reply" and not bound.holds_text:
                raise BadVerdict("To replace a reply, its class needs `holds_text = True`.")
            return replace(ran, verdict="replace", text=checked_text(value))
    raise BadVerdict(f"{verdict!r} has a value that it doesn't take.")
