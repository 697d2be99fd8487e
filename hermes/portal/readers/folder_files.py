"""List the files of a skill or a plugin by name, size and time. None of them is opened."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hermes.core.skill_walk import PRUNED
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import entries

MAX_FILES = 5000


class FolderFile(NamedTuple):
    relative: str
    size: int | None  # None for a link that does not lead to a file
    modified: float | None


@dataclass(frozen=True)
class Listing:
    files: tuple[FolderFile, ...]
    problems: tuple[Unreadable, ...]
    cut: bool  # there are more than MAX_FILES


def list_files(
    folder: Path, pruned: Collection[str] = PRUNED, visit: Callable[[str], object] = len
) -> Listing:
    """Every file below a folder, in the order of its path's parts. Folder links are not entered."""
    files, problems = list[FolderFile](), list[Unreadable]()
    waiting = [(str(folder), "")]
    while waiting and len(files) <= MAX_FILES:
        path, prefix = waiting.pop()
        visit(path)
        try:
            found = [entry for entry in entries(Path(path)) if entry.name not in pruned]
        except Unreadable as error:
            problems.append(error.again())
            continue
        for entry in found:
            if entry.is_dir(follow_symlinks=False):
                waiting.append((entry.path, f"{prefix}{entry.name}/"))
            elif len(files) <= MAX_FILES:
                visit(entry.path)
                files.append(_describe(entry, prefix))
    files.sort(key=lambda each: each.relative.split("/"))
    return Listing(tuple(files[:MAX_FILES]), tuple(problems), len(files) > MAX_FILES)


def _describe(entry: os.DirEntry[str], prefix: str) -> FolderFile:
    try:
        status = entry.stat()
        size = status.st_size if entry.is_file() else None
    except OSError:
        return FolderFile(prefix + entry.name, None, None)
    return FolderFile(prefix + entry.name, size, status.st_mtime)
