"""The presets folder, read and checked once, for a command that works on its presets."""

import sys
from pathlib import Path

import click

from presetd.cli._text import inert
from presetd.presets.check.checker import Report, check
from presetd.presets.folder import Folder
from presetd.presets.problems import printable, quoted, suggestion
from presetd.tools.entry import Site


def read_folder(folder: Path, site: Site) -> Report:
    try:
        return check(Folder(folder).scan(), site)
    except OSError as error:
        advice = "Name another with --presets, or run `presetd init`."
        message = f"Can't read the folder {printable(str(folder))}: {error.strerror}. {advice}"
        raise click.ClickException(message) from error


def no_such_preset(preset_id: str, report: Report) -> click.ClickException:
    message = f"There is no preset {quoted(preset_id)}.{suggestion(preset_id, report.presets)}"
    return click.ClickException(printable(message))


def show(text: str = "", *, indent: int = 0, end: str = "\n", color: str | None = None) -> None:
    """Prints text from files, models and tools. Lines after the first are indented."""
    encoding = sys.stdout.encoding or "utf-8"
    safe = (
        inert(text).replace("\n", "\n" + " " * indent).encode(encoding, "backslashreplace").decode(encoding)
    )
    click.echo(click.style(safe, fg=color) + end if color else safe + end, nl=False)
