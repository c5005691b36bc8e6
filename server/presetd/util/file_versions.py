"""Tells whether the files that an entry was loaded from have changed."""

from pathlib import Path

Stamp = tuple[int, int, int, int] | None
Stamps = dict[Path, Stamp]


def stamp(path: Path) -> Stamp:
    """Take it before reading. The inode and ctime show a swap or a copy that keeps the time and size."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size


def changed(stamps: Stamps) -> bool:
    # A copy, since a Python tool adds to its files when it imports one.
    return any(stamp(path) != taken for path, taken in stamps.copy().items())
