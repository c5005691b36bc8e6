"""Writes one file of the presets folder and commits it, or leaves all as it was. Every call blocks."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from presetd.atomic import locked, replace_file
from presetd.errors import Refusal
from presetd.presets.git import Git

LOCK_SECONDS = 30.0


def base_of(content: bytes) -> str:
    return sha256(content).hexdigest()


def is_writable(folder: Path) -> bool:
    return os.access(folder, os.W_OK | os.X_OK)


def read_only() -> Refusal:
    message = "This server doesn't change its presets. Download the file, and put it in place by other means."
    return Refusal(403, "read_only", message)


@contextmanager
def changing(folder: Path) -> Iterator[None]:
    """Keeps out other servers on the same folder, and turns the disk's failures into refusals."""
    try:
        with locked(folder, LOCK_SECONDS):
            yield
    except BlockingIOError:
        raise Refusal(409, "folder_busy", "Another server is changing the presets. Try again.") from None
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise read_only() from None
        raise Refusal(500, "write_failed", f"The file can't be written: {error.strerror}.") from None


def save(folder: Path, name: str, content: bytes | None, author: str, message: str) -> None:
    """No content deletes the file. A link is written through, and deleted itself."""
    git = Git(folder)
    versioned = git.is_repository()
    path = folder.resolve() / name
    link = path.readlink() if content is None and path.is_symlink() else None
    if content is not None:
        path = path.resolve()
    before, mode = (path.read_bytes(), path.stat().st_mode) if path.exists() else (None, 0)
    _put(path, content)
    try:
        if versioned:
            git.commit(path, author, message)
    except Refusal:
        if link:
            path.symlink_to(link)
        else:
            _put(path, before)
            if before is not None:
                path.chmod(mode)
        raise


def _put(path: Path, content: bytes | None) -> None:
    if content is None:
        path.unlink(missing_ok=True)
    else:
        replace_file(path, content)
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
