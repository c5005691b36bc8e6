"""`type: rules`: conditions under which a call is denied or waits for a person.

`loop/permission.py` asks it just before each call is sent. Its verdict is never stored, so a rule holds
for a call that was made, or even approved, before the rule was written.
"""

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from presetd.api import AskApproval, Call, Context, Deny
from presetd.config.settings import Finding, Settings
from presetd.handlers.base import BaseHandler
from presetd.util import conditions

NAMES = ("args", "tool", "user", "variables")


class Rule(Settings, kw_only=True, frozen=True, omit_defaults=True):
    """What becomes of the calls that it matches."""

    tools: Annotated[
        list[str], Meta(min_length=1, description="Names, or patterns such as `delete_*`. Default: all.")
    ] = []
    when: Annotated[
        str,
        Meta(
            max_length=2000,
            description="CEL over `args`, `tool`, `user` and `variables`. It matches unless it gives false.",
        ),
    ] = ""
    then: Annotated[
        Literal["approval", "approver", "deny"],
        Meta(description="Wait for the caller's approval, wait for an approver's, or deny the call."),
    ]
    message: Annotated[str, Meta(description="Why, for whoever decides. With `deny`, for the model.")] = ""

    def covers(self, names: Collection[str]) -> bool:
        patterns = self.tools or ["*"]
        return any(name == each or fnmatchcase(name, each) for each in patterns for name in names)

    def label(self) -> str:
        condition = f" when {' '.join(self.when.split())}" if self.when else ""
        return f"{', '.join(self.tools) or 'any tool'}{condition}"


class RulesHandler(BaseHandler, tag="rules", kw_only=True, frozen=True):
    """Denies tool calls, or has a person approve them, by conditions on the call and the user."""

    rules: Annotated[list[Rule], Meta(description="Of those that match, the strictest holds.")] = []

    title: ClassVar[str] = "Rules"
    may_repeat: ClassVar[bool] = True
    admin_only: ClassVar[bool] = True

    def label(self) -> str:
        return f"Rules ({'; '.join(f'{rule.then} for {rule.label()}' for rule in self.rules) or 'none'})"

    def verdicts(
        self, ctx: Context, call: Call, names: Collection[str], origin: str
    ) -> Iterator[Deny | AskApproval]:
        """One for each rule that matches. `names` are all that the tool goes by."""
        values = {
            "args": call.arguments,
            "tool": call.name,
            "user": ctx.user,
            "variables": dict(ctx.variables),
        }
        for rule in (rule for rule in self.rules if rule.covers(names)):
            held = conditions.holds(rule.when, values) if rule.when else True
            if held is False:
                continue
            which = f"{origin}'s rule for {rule.label()}"
            doubt = "" if held else " (its condition can't be worked out for this call, so it applies)"
            message = rule.message.strip().removesuffix(".")
            if rule.then == "deny":
                yield Deny(f"{message or f'{which} forbids it'}{doubt}")
            else:
                reason = f"{which}{doubt}{message and f': {message}'}"
                yield AskApproval("approver" if rule.then == "approver" else "caller", reason)

    def findings(self, tools: list[str]) -> Iterator[Finding]:
        for index, rule in enumerate(self.rules):
            if rule.when and (fault := conditions.fault(rule.when, NAMES)):
                yield Finding(("rules", index, "when"), "invalid-condition", fault)

    def idle(self, names: Collection[str], whose: str) -> Iterator[Finding]:
        """A warning for each name or pattern that matches none of those tools."""
        for index, rule in enumerate(self.rules):
            for place, pattern in enumerate(rule.tools):
                if not Rule(tools=[pattern], then=rule.then).covers(names):
                    message = f"`{pattern}` matches no tool of {whose}, so it guards nothing."
                    yield Finding(("rules", index, "tools", place), "idle-rule", message, "warning")

    def reads_variable(self, name: str) -> bool:
        read = (conditions.keys_read(rule.when, "variables") for rule in self.rules)
        return any(conditions.ANY in keys or name in keys for keys in read)

    def secrets_read(self, secret: Collection[str]) -> Iterator[tuple[int, str]]:
        """Each of those variables that a condition names, with the rule's index."""
        for index, rule in enumerate(self.rules):
            for name in sorted(conditions.keys_read(rule.when, "variables").intersection(secret)):
                yield index, name
