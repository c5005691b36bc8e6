"""`presetd test`: runs the cases of `ID.test.yaml`."""

import logging
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import click

from presetd.cli._folder import no_such_preset, read_folder, show
from presetd.cli._junit import Entry, junit
from presetd.cli._options import database_option, presets_option
from presetd.cli._running import run
from presetd.inspection.cases.bench import open_bench
from presetd.inspection.cases.outcome import Outcome
from presetd.presets.cases import Case
from presetd.presets.catalogue import site_of
from presetd.presets.check.checker import Report, tested_id
from presetd.presets.problems import Problem, errors, printable, quoted
from presetd.tools.entry import Site
from presetd.util.texts import counted

LONGEST_LINE = 2000


@click.command("test")
@click.argument("preset_ids", nargs=-1, metavar="[PRESET]...")
@click.option("-k", "keyword", metavar="TEXT", default="", help="Only cases whose `PRESET: name` holds this.")
@click.option("-v", "--verbose", is_flag=True, help="Show the transcript of every case.")
@click.option(
    "--junit", "junit_file", type=click.Path(dir_okay=False, path_type=Path), help="Also write JUnit XML."
)
@presets_option
@database_option
def command(
    preset_ids: tuple[str, ...],
    keyword: str,
    verbose: bool,
    junit_file: Path | None,
    folder: Path,
    database: str,
) -> None:
    """Run the test cases of some presets, by default of all. Exits 1 if one fails.

    No `write` tool really runs, and the database is not opened.
    """
    logging.basicConfig(format="%(message)s")
    logging.getLogger("presetd.providers").setLevel(logging.INFO)  # a download's progress
    site = site_of(folder, database)
    report = read_folder(folder, site)
    for preset_id in preset_ids:
        if preset_id not in report.cases:
            if preset_id not in report.presets:
                raise no_such_preset(preset_id, report)
            raise click.ClickException(f"{preset_id} has no cases. Write some in {preset_id}.test.yaml.")

    suites: dict[str, list[Entry]] = {}
    chosen: dict[str, list[Case]] = {}
    for preset_id in dict.fromkeys(preset_ids or report.cases):
        file, problems = report.cases[preset_id], _problems(report, preset_id)
        for problem in problems:
            show(str(problem), color="red" if problem.severity == "error" else "yellow")
        if faults := errors(problems):
            suites[preset_id] = [Entry(file.file, 0, "error", faults[0].message, "\n".join(map(str, faults)))]
        else:
            chosen[preset_id] = [c for c in file.cases if keyword.lower() in f"{preset_id}: {c.name}".lower()]
    if keyword and not suites and not any(chosen.values()):
        raise click.ClickException(f"No case matches {printable(quoted(keyword))}.")

    suites |= run(_run_all(report, site, chosen, verbose))
    faults_found = [entry.fault for entries in suites.values() for entry in entries]
    show(_summary(faults_found))
    if junit_file:
        try:
            junit_file.parent.mkdir(parents=True, exist_ok=True)
            junit_file.write_bytes(junit(suites))
        except OSError as error:
            raise click.ClickException(f"Can't write {junit_file}: {error.strerror}.") from error
    sys.exit(int(any(faults_found)))


def _problems(report: Report, preset_id: str) -> list[Problem]:
    checked = report.presets.get(preset_id)
    own = [problem for problem in report.problems if tested_id(problem.file) == preset_id]
    return errors(checked.problems if checked else ()) + (own or report.cases[preset_id].problems)


async def _run_all(
    report: Report, site: Site, chosen: dict[str, list[Case]], verbose: bool
) -> dict[str, list[Entry]]:
    suites: dict[str, list[Entry]] = {}
    numbers, total = count(1), sum(map(len, chosen.values()))
    for preset_id, cases in chosen.items():
        if not (cases and (preset := report.presets[preset_id].preset)):
            continue
        async with open_bench(preset, site) as bench:
            for case in cases:
                show(f"[{next(numbers)}/{total}] {preset_id}: {case.name} ... ", end="")
                outcome = await bench.run(case)
                suites.setdefault(preset_id, []).append(_report(outcome, verbose))
    return suites


def _report(outcome: Outcome, verbose: bool) -> Entry:
    failed, details = bool(outcome.failures), "\n".join(_details(outcome))
    took = f" ({outcome.seconds:.1f} s)" if outcome.seconds >= 1 else ""
    show(f"{'FAILED' if failed else 'ok'}{took}", color="red" if failed else "green")
    for warning in outcome.warnings:
        show(f"  warning: {warning}", color="yellow")
    if failed or verbose:
        show(f"  {details}", indent=2, end="\n\n")
    if not failed:
        return Entry(outcome.name, outcome.seconds)
    first = outcome.failures[0]
    message = f"{first.what}: expected {first.expected}, got {first.actual}"
    return Entry(outcome.name, outcome.seconds, "failure", message[:LONGEST_LINE], details)


def _details(outcome: Outcome) -> Iterator[str]:
    for failure in outcome.failures:
        yield failure.what
        yield _row("expected", failure.expected)
        yield _row("actual", failure.actual)
    if outcome.transcript:
        yield "transcript"
        yield from (_row(line.role, line.text) for line in outcome.transcript)


def _row(label: str, text: str) -> str:
    cut = f"{text[:LONGEST_LINE]}… ({len(text):,} characters)" if len(text) > LONGEST_LINE else text.rstrip()
    return f"  {label:10} " + cut.replace("\n", "\n" + " " * 13)


def _summary(faults: list[str]) -> str:
    if not faults:
        return "There are no cases. Write some in ID.test.yaml, beside the preset."
    broken = faults.count("error")
    unrun = f", {counted(broken, 'test file')} could not run" if broken else ""
    return f"{faults.count('')} passed, {faults.count('failure')} failed{unrun}."
