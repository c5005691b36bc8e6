"""Merges two commits in git's object store, so no file changes before the result is checked. It blocks."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from msgspec import Struct

from presetd.editing.diffs import Hunk, diff
from presetd.editing.git.repository import Git
from presetd.presets.yaml.syntax import MAX_BYTES
from presetd.util import charsets

MAX_DIFFS = 50

Side = Literal["ours", "theirs"]

_CHANGE = re.compile(r":(\d+) (\d+) (\w+) (\w+) \w\0([^\0]*)\0")
_ABSENT = "000000"


class Differing(Struct):
    """A file that the two sides don't have alike."""

    path: str  # from the top of the repository
    conflict: bool  # git can't merge it, so it needs a choice
    absent: Side | None
    hunks: list[Hunk] | None  # from ours to theirs. None for a binary or large file, and past MAX_DIFFS


def changes(git: Git, old: str, new: str) -> dict[str, dict[Side, tuple[str, str]]]:
    """The mode and the id of each changed file: `ours` in the old commit, and `theirs` in the new one."""
    old = old or git.ask("hash-object", "-t", "tree", "--stdin")
    listed = os.fsdecode(git.run("diff-tree", "-r", "-z", "--no-renames", old, new))
    return {
        path: {"ours": (old_mode, old_id), "theirs": (new_mode, new_id)}
        for old_mode, new_mode, old_id, new_id, path in _CHANGE.findall(listed)
    }


def content_at(git: Git, commit: str, path: str) -> bytes | None:
    """A link counts as what it leads to. The checker refuses a file that is too large by its length alone."""
    asked = os.fsencode(f"{commit}:{path}\n")
    words = git.run("cat-file", "--batch-check", "--follow-symlinks", stdin=asked).split()
    if words[1] != b"blob":
        return None
    return (
        bytes(MAX_BYTES + 1) if int(words[2]) > MAX_BYTES else git.run("cat-file", "blob", words[0].decode())
    )


class Merge:
    def __init__(self, git: Git, ours: str, theirs: str) -> None:
        """`git` must be at the top of the repository."""
        self._git, self._ours, self._theirs = git, ours, theirs
        self.files = changes(git, ours, theirs)
        options = ("--write-tree", "-z", "--name-only", "--no-messages", "--allow-unrelated-histories")
        merged = git.run("merge-tree", *options, ours, theirs, success=(0, 1))
        self._tree, *names = os.fsdecode(merged).rstrip("\0").split("\0")
        # A file that is in the way of a folder is set aside as NAME~COMMIT.
        self._set_aside = {name for name in names if name not in self.files}
        self.conflicts = {re.sub(f"~({ours}|{theirs})$", "", name) for name in names} & self.files.keys()
        if names:
            # git names a renamed file by its new name alone, and the old one needs a choice too.
            base = git.ask("merge-base", ours, theirs)
            both = changes(git, base, ours).keys() & changes(git, base, theirs).keys()
            self.conflicts |= {path for path in both & self.files.keys() if self._absent(path)}

    def commit(self, choices: Mapping[str, Side], author: str, subject: str) -> str:
        """A commit that no branch has yet. Each chosen file is taken whole from its side."""
        entries = [f"0 {'0' * len(self._ours)}\t{path}\0" for path in self._set_aside]
        entries += (f"{' '.join(self.files[path][side])}\t{path}\0" for path, side in choices.items())
        with TemporaryDirectory() as temporary:
            git = Git(self._git.folder, index=Path(temporary, "index"))
            git.run("read-tree", self._tree)
            git.run("update-index", "-z", "--index-info", stdin=os.fsencode("".join(entries)))
            tree = git.run("write-tree").decode().strip()
        whose = {"ours": "the server's", "theirs": "the remote's"}
        body = "".join(f"\n{path}: {whose[side]} version" for path, side in sorted(choices.items()))
        signing = ["-S"] if self._git.ask("config", "--bool", "commit.gpgsign") == "true" else []
        arguments = ("commit-tree", *signing, "-p", self._ours, "-p", self._theirs, tree)
        message = os.fsencode(f"{subject}\n{body}".strip() + "\n")
        return self._git.run(*arguments, stdin=message, author=author).decode().strip()

    def differing(self, paths: list[str]) -> list[Differing]:
        return [
            Differing(
                path, path in self.conflicts, self._absent(path), self._diff(path) if at < MAX_DIFFS else None
            )
            for at, path in enumerate(paths)
        ]

    def _absent(self, path: str) -> Side | None:
        return next((side for side, (mode, _) in self.files[path].items() if mode == _ABSENT), None)

    def _diff(self, path: str) -> list[Hunk] | None:
        ours, theirs = (content_at(self._git, commit, path) or b"" for commit in (self._ours, self._theirs))
        return None if b"\0" in ours + theirs else diff(charsets.shown(ours), charsets.shown(theirs))
