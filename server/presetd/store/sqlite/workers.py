"""Which processes on one SQLite file are alive.

Each holds a lock on a file of its own, which the system frees when it dies and not before. So a crash is
seen at once, and a process that is only slow or stopped keeps its runs.
"""

from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from presetd.util.ids import new_id


class Workers:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._folder = folder
        self.own = new_id("worker")
        self._lock = FileLock(folder / self.own, thread_local=False)
        self._lock.acquire(timeout=5)

    def others_alive(self) -> list[str]:
        return [path.name for path in self._folder.glob("worker_*") if path.name != self.own and _held(path)]

    def close(self) -> None:
        self._lock.release()
        (self._folder / self.own).unlink(missing_ok=True)


def _held(path: Path) -> bool:
    try:
        with FileLock(path, blocking=False), suppress(OSError):
            path.unlink()
    except Timeout:
        return True
    return False
