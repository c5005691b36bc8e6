"""`type: python`: a class of the user's, written on `presetd.api`. `runs/python_handlers.py` loads it."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar

from msgspec import Meta, field

from presetd.config.settings import form_field
from presetd.handlers.base import BaseHandler


class PythonHandler(BaseHandler, tag="python", kw_only=True, frozen=True):
    """Runs the hooks, tools and commands of a Python class."""

    class_: Annotated[str, Meta(description="The class, as `file.py:Name` or `module:Name`.")] = field(
        name="class"
    )
    settings: Annotated[
        dict[str, Any], Meta(description="Values for the class's fields."), form_field("arguments")
    ] = {}
    controls_loop: Annotated[
        bool, Meta(description="It may return Continue. Then Agent Mode, Goal and Finish Check conflict.")
    ] = False
    timeout_seconds: Annotated[
        float, Meta(gt=0, description="How long a hook or a command may take, not counting `ctx.ask`.")
    ] = 10

    title: ClassVar[str] = "Python"
    may_repeat: ClassVar[bool] = True
    admin_only: ClassVar[bool] = True
    names_its_tools: ClassVar[bool] = False

    def label(self) -> str:
        return ":".join(self.parts())

    def parts(self) -> tuple[str, str]:
        """The file or module, and the class's name."""
        place, _, name = self.class_.rpartition(":")
        return place.strip(), name.strip()


def by_name(entries: Iterable[Any]) -> dict[str, Any]:
    """Each entry under its `type`, or a Python one under its class, with a number from the second on."""
    named, seen = {}, Counter[str]()
    for entry in entries:
        name = entry.label() if isinstance(entry, PythonHandler) else entry.__struct_config__.tag
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name}#{seen[name]}"] = entry
    return named
