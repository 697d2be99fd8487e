"""Measure what Hermes grows, and the disks that it grows on. No file is opened."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hermes.portal.readers.graph.schema import graph_path
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import signature
from hermes.portal.sources.home import DEFAULT, Profile
from hermes.portal.sources.machine import machine_of

WALK_EVERY_SECONDS = 60.0
MAX_WALKED = 20_000
_STORES = {"state.db": "Conversations", "cron/executions.db": "Cron runs"}
_FOLDERS = {
    "logs": "Logs",
    "state-snapshots": "State snapshots",
    "cron/output": "Cron reports",
    "sessions": "Transcript files",
    "checkpoints": "Checkpoints",
}


class Size(NamedTuple):
    bytes: int | None
    files: int | None
    modified: float | None = None
    note: str = ""  # why the figures are unknown, or only a lower bound


@dataclass(frozen=True)
class Stored:
    id: str
    profile: str
    what: str
    path: Path
    size: Size


@dataclass(frozen=True)
class Volume:
    """A disk, with the profiles whose homes lie on it."""

    path: Path
    profiles: tuple[str, ...]
    total: int
    free: int


def stored_in(context: Context, profile: Profile) -> Iterator[Stored]:
    """The stores, their WALs and the growing folders that exist."""
    is_root = profile.name == DEFAULT
    prefix = "" if is_root else f"profiles/{profile.name}/"
    stores = {prefix + name: (what, profile.path / name) for name, what in _STORES.items()}
    if is_root:
        graph = graph_path(context)
        stores["kanban.db"] = "Kanban tasks", context.root / "kanban.db"
        stores["graph.db"] = "Code graph", graph
    for key, (what, path) in stores.items():
        for suffix, label in (("", what), ("-wal", f"{what}, write-ahead log")):
            # SQLite keeps the WAL beside the real file, wherever a link to it lies.
            file = Path(f"{os.path.realpath(path)}{suffix}") if suffix else path
            if not (found := signature(file)):
                break
            size = Size(found.size, 1, found.modified)
            yield Stored(key + suffix, profile.name, label, file, size)
    for name, what in (_FOLDERS | ({"backups": "Backups"} if is_root else {})).items():
        if signature(path := profile.path / name):
            size = context.cache.get(
                ("size", path), partial(_walk, path), max_age=WALK_EVERY_SECONDS
            )
            yield Stored(f"{prefix}{name}/", profile.name, what, path, size)


def volumes_of(context: Context, profiles: Sequence[Profile]) -> list[Volume]:
    sharing: dict[int, list[Profile]] = {}
    for profile in profiles:
        with suppress(OSError):
            sharing.setdefault(profile.path.stat().st_dev, []).append(profile)
    volumes = []
    for own in sharing.values():
        with suppress(Unreadable):
            disk = machine_of(context).disk(own[0].path)
            if disk.total:  # some network file systems report none
                volumes.append(Volume(own[0].path, tuple(each.name for each in own), *disk))
    return volumes


def _walk(top: Path) -> Size:
    total = files = seen = 0
    newest, note, folders = 0.0, "", [str(top)]
    while folders:
        folder = folders.pop()
        try:
            with os.scandir(folder) as found:
                for entry in found:
                    if (seen := seen + 1) > MAX_WALKED:
                        note = f"{top}: only its first {MAX_WALKED:,} entries were measured."
                        return Size(total, files, newest or None, note)
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                        continue
                    with suppress(FileNotFoundError):  # rotated away meanwhile
                        status = entry.stat(follow_symlinks=False)
                        total, files = total + status.st_size, files + 1
                        newest = max(newest, status.st_mtime)
        except OSError as error:
            note = f"{Unreadable.because(Path(folder), error)}, so it was not measured."
            if folder == str(top):
                return Size(None, None, None, note)
    return Size(total, files, newest or None, note)
