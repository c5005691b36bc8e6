"""The presets that are being served, kept in step with their folder."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from presetd.errors import Refusal
from presetd.presets.check.checker import Files, Report, broken, check
from presetd.presets.folder import Folder, Snapshot
from presetd.presets.preset import Preset
from presetd.presets.problems import Problem, printable, quoted
from presetd.tools.entry import Site

T = TypeVar("T")

log = logging.getLogger(__name__)

# How long a changed file must stay the same before `watch` takes it, at most.
SETTLE_SECONDS = 0.1


def site_of(folder: Path, database: str) -> Site:
    """Links stay unresolved, so that a folder which is a link can be swapped."""
    private = [".env"] if "://" in database else [".env", database]
    return Site(folder.absolute(), tuple(Path(name).absolute() for name in private))


def no_such_preset(preset_id: str) -> Refusal:
    return Refusal(404, "preset_not_found", f"There is no preset {printable(quoted(preset_id))}.")


class Catalogue:
    def __init__(self, site: Site, interval: float = 0.5) -> None:
        self.site = site
        self.interval = interval  # seconds between two looks at the folder
        self._folder = Folder(site.folder)
        self._lock = asyncio.Lock()
        self._files: Files = {}
        self._report: Report = check({}, site)
        self._serving: dict[str, Preset] = {}
        self._folder_problems: list[Problem] = []

    def get(self, preset_id: str) -> Preset:
        """The preset's last good revision."""
        if preset := self._serving.get(preset_id):
            return preset
        if checked := self._report.presets.get(preset_id):
            raise broken(preset_id, checked.problems)
        raise no_such_preset(preset_id)

    def guarded(self, draft: Preset, by_editor: bool) -> Preset:
        """A draft under the present policy. An editor's also gets the guards that its preset has gained.

        Raises Refusal while there is no policy in force.
        """
        file = self._report.shared.policy
        if file.in_force is None:
            raise broken(draft.id, file.problems)
        served = self._serving.get(draft.id) if by_editor else None
        guards = [each for each in served.own_handlers if each.admin_only] if served else []
        gained = [each for each in guards if each not in draft.own_handlers]
        return file.in_force.after(gained).applied_to(draft)

    def presets(self) -> list[Preset]:
        return list(self._serving.values())

    def problems(self) -> list[Problem]:
        return self._folder_problems + self._report.problems

    async def refresh(self) -> None:
        """Serve the files as they are now."""
        async with self._lock:
            await self._take(await self._scan())

    async def watch(self) -> None:
        """Keep up with the folder until cancelled."""
        while True:
            await asyncio.sleep(self.interval)
            await self.look(min(self.interval, SETTLE_SECONDS))

    async def look(self, settle_seconds: float = SETTLE_SECONDS) -> Snapshot:
        """Take up the changes that have settled."""
        async with self._lock:
            first = await self._scan()
            if first != self._files:
                await asyncio.sleep(settle_seconds)
                await self._take(self._settled(first, await self._scan()))
            else:
                await self._take(first)
            return Snapshot(self.site, self._files, self._report, self._serving)

    async def change(self, work: Callable[[Snapshot], T]) -> T:
        """Let `work` change the folder, in a thread. Nothing that it writes is served before it ends."""
        from presetd.presets.folder_lock import changing  # only saving needs POSIX

        def locked() -> T:
            with changing(self.site.folder):
                files = self._folder.scan()
                return work(Snapshot(self.site, files, check(files, self.site, self._report), self._serving))

        async with self._lock:
            result = await asyncio.to_thread(locked)
            await self._take(await self._scan())
            return result

    def _settled(self, first: Files, second: Files) -> Files:
        """A file that is being saved is empty or gone for a moment, and both would count as a valid edit."""
        names = first.keys() | second.keys()
        sources = {n: (second if first.get(n) == second.get(n) else self._files).get(n) for n in names}
        return {name: source for name, source in sources.items() if source is not None}

    async def _scan(self) -> Files:
        try:
            files = await asyncio.to_thread(self._folder.scan)
        except OSError as error:
            message = f"The presets folder can't be read: {error.strerror}. What was loaded keeps serving."
            problem = Problem(printable(str(self.site.folder)), 1, 1, "error", "invalid-value", message)
            if problem not in self._folder_problems:
                log.error("%s", problem)
            self._folder_problems = [problem]
            return self._files
        self._folder_problems = []
        return files

    async def _take(self, files: Files) -> None:
        if files == self._files and not await asyncio.to_thread(self._report.is_stale):
            return
        report = await asyncio.to_thread(check, files, self.site, self._report)
        logged = set(self._report.problems)
        for problem in report.problems:
            if problem not in logged:
                log.log(logging.ERROR if problem.severity == "error" else logging.WARNING, "%s", problem)

        serving, policy = {}, report.shared.policy.in_force
        for preset_id, checked in report.presets.items():
            old, new = self._serving.get(preset_id), checked.preset
            if new and not (old and old.revision == new.revision):
                serving[preset_id] = new
                if self._files:
                    log.info("Serving %s at revision %s.", preset_id, new.revision)
            elif old and policy:
                serving[preset_id] = old = policy.applied_to(old)
                if not new and checked.problems != self._report.presets[preset_id].problems:
                    log.warning("%s keeps its last good revision, %s.", preset_id, old.revision)
        for preset_id in self._serving.keys() - serving.keys():
            why = "its file is gone" if policy else "the policy has an error"
            log.info("%s is no longer served: %s.", preset_id, why)
        self._files, self._report, self._serving = files, report, serving
