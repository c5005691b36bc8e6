"""Reads `.env` into the environment, and says what is wrong with one that can't be read."""

import io
import os
import sys
from pathlib import Path

import click
from dotenv.parser import parse_stream

from presetd.presets.problems import printable
from presetd.util import charsets

FILE = Path(".env")


def load_dotenv() -> None:
    """A variable that is set already stays. No message quotes a value, which may be a secret."""
    values = {}
    for binding in parse_stream(io.StringIO(_text(), newline=None)):
        if binding.error:
            text = binding.original.string
            line = binding.original.line + text[: -len(text.lstrip())].count("\n")
            click.echo(f".env:{line}: This is skipped. Write NAME=VALUE, and close each quote.", err=True)
        elif binding.key and binding.value is not None:
            values[binding.key] = binding.value
    for name, value in values.items():
        try:
            os.environ.setdefault(name, value)
        except UnicodeEncodeError:
            raise click.ClickException(
                f"{printable(name)} in .env has a character that this locale ({sys.getfilesystemencoding()}) "
                "lacks. Set PYTHONUTF8=1, or use a UTF-8 locale such as LC_ALL=C.UTF-8."
            ) from None
        except (OSError, ValueError):
            raise click.ClickException(f"`{printable(name)}` in .env can't be a variable's name.") from None


def _text() -> str:
    try:
        text = charsets.intact(FILE.read_bytes())
    except (FileNotFoundError, IsADirectoryError):  # a virtual environment is often called .env
        return ""
    except OSError as error:
        raise click.ClickException(f"Can't read .env: {error.strerror}.") from None
    if text is None:
        raise click.ClickException(
            f"Can't read .env, as it is not text in {charsets.DETECTED}. Save it as UTF-8."
        )
    return text
