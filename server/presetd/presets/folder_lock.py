"""Lets one server at a time change the presets folder."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from presetd.errors import Refusal
from presetd.util.atomic import locked

LOCK_SECONDS = 30.0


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
