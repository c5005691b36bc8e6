"""Changes files all at once, and one writer at a time."""

import errno
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def locked(folder: Path, seconds: float) -> Iterator[None]:
    """Keeps out other threads and servers that lock the folder. Raises BlockingIOError after `seconds`."""
    import fcntl  # Windows lacks it, and `presetd check` must run there

    descriptor, deadline = os.open(folder, os.O_RDONLY), time.monotonic() + seconds
    try:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if time.monotonic() >= deadline:
                raise BlockingIOError(errno.EAGAIN, "Another writer is busy in the folder")
            time.sleep(0.01)
        yield
    finally:
        os.close(descriptor)


def replace_file(path: Path, content: bytes) -> None:
    """It blocks. A file that is there keeps its mode."""
    # A dot file, so that no scan of the folder takes it for a preset.
    draft = path.with_name(f".{secrets.token_hex(16)}.tmp")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
