"""Checks texts as if they were the files of a presets folder."""

from pathlib import Path

from presetd.presets.check.checker import check
from presetd.tools.entry import Site

SITE = Site(Path("/srv/app/presets"), (Path("/srv/app/.env"), Path("/srv/data/presetd.db")))
MODELS = "default: {model: m, baseUrl: 'http://localhost/v1'}\n"


def report(preset, *, models=MODELS, tools="", **others):
    """The report on `clerk.yaml`, the shared files and any other presets, by id."""
    texts = {"clerk": preset, "_models": models, "_tools": tools, **others}
    return check({f"{k}.yaml": v.encode() if isinstance(v, str) else v for k, v in texts.items()}, SITE)


def served(preset, **files):
    checked = report(preset, **files).presets["clerk"]
    assert checked.preset, checked.problems
    return checked.preset


def problem(preset, **files):
    """The one problem in all the files."""
    found = report(preset, **files).problems
    assert len(found) == 1, found
    return found[0]


def places(problems):
    return [(each.line, each.column, each.code) for each in problems]


def http(name="send", more=""):
    return f"{{type: http, name: {name}, url: 'http://localhost/x'{more and ', ' + more}}}"


def many_tools(count):
    return "tools:\n" + "".join(f"  - {http(f't{n}')}\n" for n in range(count))
