"""`presetd copy-database`: moves from SQLite to PostgreSQL."""

from pathlib import Path

import click

from presetd.cli._running import run
from presetd.store import is_postgres
from presetd.store.sealing import KEY_VARIABLE, key_file_of


@click.command()
@click.argument("file")
@click.argument("url")
def command(file: str, url: str) -> None:
    """Copy the SQLite FILE into the empty PostgreSQL database at URL."""

    async def work() -> dict[str, int]:
        if is_postgres(file) or not is_postgres(url):
            raise click.UsageError("Give the SQLite file first, and then a postgresql:// URL.")
        from presetd.store.copying import sqlite_to_postgres

        return await sqlite_to_postgres(Path(file), url)

    counts = run(work())
    click.echo(", ".join(f"{name}: {counts[name]:,}" for name in ("sessions", "runs", "keys")))
    if counts["sealed_variables"]:
        click.echo(
            f"Some runs hold secret variables. Keep their {KEY_VARIABLE} or, if it was not set, "
            f"set it to the content of {key_file_of(Path(file))}."
        )
    click.echo("Copied. Start the servers with that URL as --database.")
