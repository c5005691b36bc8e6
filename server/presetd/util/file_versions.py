"""Tells whether the files that an entry was loaded from have changed."""

from pathlib import Path

FileVersion = tuple[int, int, int, int] | None
FileVersions = dict[Path, FileVersion]


def file_version(path: Path) -> FileVersion:
    """Take it before reading. The inode and ctime show a swap or a copy that keeps the time and size."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size


def changed(file_versions: FileVersions) -> bool:
    # A copy, since a Python tool adds to its files when it imports one.
    return any(file_version(path) != taken for path, taken in file_versions.copy().items())
