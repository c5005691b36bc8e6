"""Reads a case's attachments, as those of a request are read."""

import base64
import mimetypes
from pathlib import Path

from presetd.domain.messages import Attachment
from presetd.presets.cases import InlineFile
from presetd.runs.attachments import attachment, invalid, refuse_too_many

MAX_FILE_BYTES = 20 * 1024 * 1024


def read_files(files: list[str | InlineFile], folder: Path) -> tuple[Attachment, ...]:
    """Raises Refusal."""
    refuse_too_many(len(files), "attachments")
    return tuple(_from_path(file, folder) if isinstance(file, str) else _inline(file) for file in files)


def _inline(file: InlineFile) -> Attachment:
    data = file.data or base64.b64encode(file.text.encode()).decode()
    return attachment(file.media_type, data, file.name, file.name or "attachments")


def _from_path(name: str, folder: Path) -> Attachment:
    try:
        path = (folder / name).resolve()
        if not (path.is_relative_to(folder.resolve()) and path.is_file()):
            raise invalid(name, "is not a file inside the presets folder")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise invalid(name, "is larger than 20 MB, the limit")
        data = base64.b64encode(path.read_bytes()).decode()
    except (OSError, ValueError, RuntimeError) as error:
        raise invalid(name, f"can't be read: {error}") from None
    return attachment(mimetypes.guess_type(name)[0] or "", data, Path(name).name, name)
