"""A text file of the `files` tools: its pages, and its bytes when it is written again."""

import codecs
import re
from hashlib import sha256

from presetd.errors import ToolError
from presetd.tools.results import MAX_CHARACTERS
from presetd.util import charsets
from presetd.util.cutting import head

_PAGE = MAX_CHARACTERS - 120  # leaves room to say where the next page starts


class TextFile:
    def __init__(self, data: bytes, encoding: str | None) -> None:
        """`encoding` is the entry's setting."""
        self.data, self._setting = data, encoding
        self.decoded = charsets.decode(data, encoding)
        self._raw = self.decoded.text if self.decoded else ""
        # Excel for Mac ends lines with a bare CR.
        self.text = self._raw if "\n" in self._raw else self._raw.replace("\r", "\n")

    @property
    def version(self) -> str:
        return sha256(self.data).hexdigest()[:32]

    def page(self, line: int, column: int) -> tuple[int, int, str]:
        """Where the page starts and ends in the text, and what tells the model how to read on."""
        text = self.text
        if line > (count := text.count("\n") + 1):
            raise ToolError(f"The file ends at line {count}. There is no more to read in it.")
        rest = text.split("\n", line - 1)[-1]
        if column - 1 > (length := len(rest.partition("\n")[0])):
            raise ToolError(f"Line {line} ends at column {length}.")
        start = len(text) - len(rest) + column - 1
        if len(text) - start <= MAX_CHARACTERS:
            return start, len(text), ""
        if end := text.rfind("\n", start, start + _PAGE) + 1:
            following = line + text.count("\n", start, end)
            return start, end, f"[Cut: the file goes on. Read on with start_line {following}.]"
        size = len(head(text[start:], _PAGE))
        note = f"[Cut: the line goes on. Read on with start_line {line} and start_column {column + size}.]"
        return start, start + size, note

    def rewritten(self, content: str) -> tuple[bytes, str]:
        """The content with this file's line ends and encoding, and a remark if the encoding can't stay."""
        content = self._with_line_ends(content)
        encoding = self.decoded.encoding if self.decoded else "utf-8"
        mark = ""
        if encoding.startswith("utf"):
            content = content.removeprefix("\ufeff")
            if self.data.startswith(codecs.BOM_UTF16_BE):  # Python's `utf-16` would swap the byte order
                encoding = "utf-16-be"
            if encoding != "utf-8-sig" and self.data.startswith("\ufeff".encode(encoding)):
                mark = "\ufeff"
        try:
            data = (mark + content).encode(encoding)
        except UnicodeEncodeError as error:
            if self._setting:
                raise ToolError(
                    f"Nothing was written: the files here are in {encoding}, which has no "
                    f"{error.object[error.start]!r}. Write the text without that character."
                ) from None
        else:
            if self._setting or encoding == "utf-8" or charsets.intact(data) == content:
                return data, ""
        # With the mark, the Windows programs that made the file still read it correctly.
        return content.encode("utf-8-sig"), f" It is now in UTF-8, as {encoding} can't hold this text."

    def _with_line_ends(self, content: str) -> str:
        ends = {end: self._raw.count(end) for end in ("\n", "\r\n")}
        ends["\n"] -= ends["\r\n"]
        if not any(ends.values()):
            return re.sub(r"\r?\n", "\r", content) if "\r" in self._raw else content
        # Excel ends rows with CRLF and lines within a cell with LF, so the model's own mix stays.
        if all(ends.values()) and "\r\n" in content:
            return content
        return re.sub(r"\r?\n", max(ends, key=ends.__getitem__), content)
