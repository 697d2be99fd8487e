"""List the files below a folder by name, size and time, opening none and following no link."""

import stat
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import entries

MAX_ENTRIES = 20_000


class Listed(NamedTuple):
    name: str  # relative to the folder, with forward slashes
    is_folder: bool
    size: int
    modified: float


@dataclass(frozen=True)
class Tree:
    """A missing folder is an empty tree. With `notes`, something was left out."""

    items: tuple[Listed, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def files(self) -> list[Listed]:
        return [each for each in self.items if not each.is_folder]


def file_tree(folder: Path) -> Tree:
    items: list[Listed] = []
    notes = []
    waiting = [""]
    for prefix in waiting:  # breadth first, so that a bound cuts the deepest entries
        try:
            found = entries(folder / prefix)
        except Unreadable as error:
            notes += [] if error.missing else [f"{error}."]
            continue
        for entry in found:
            if len(items) >= MAX_ENTRIES:
                notes.append(f"{folder}: only its first {MAX_ENTRIES:,} entries are listed.")
                return Tree(tuple(items), tuple(notes))
            if entry.name in ("__pycache__", ".git", ".DS_Store"):
                continue
            try:
                status = entry.stat(follow_symlinks=False)
            except OSError as error:
                notes.append(f"{Unreadable.because(Path(entry.path), error)}.")
                continue
            is_folder = stat.S_ISDIR(status.st_mode)
            items.append(Listed(prefix + entry.name, is_folder, status.st_size, status.st_mtime))
            waiting += [f"{prefix}{entry.name}/"] * is_folder
    return Tree(tuple(items), tuple(notes))
