"""Measure what Hermes grows, and the disks that it grows on. No file is opened."""

import os
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hermes.portal.readers.graph.schema import graph_path
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import entries, signature
from hermes.portal.sources.home import Profile
from hermes.portal.sources.machine import machine_of

WALK_EVERY_SECONDS = 60.0
OTHERS_EVERY_SECONDS = 600.0  # such as Hermes's own code, which is large and seldom grows
MAX_WALKED = 20_000
_STORES = {"state.db": "Conversations", "cron/executions.db": "Cron runs"}
_FOLDERS = {
    "logs": "Logs",
    "state-snapshots": "State snapshots",
    "cron/output": "Cron reports",
    "sessions": "Transcript files",
    "checkpoints": "Checkpoints",
    "backups": "Backups",
    "kanban": "Kanban boards and workspaces",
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
    """The whole of a profile's folder, each file in one row. Other profiles have their own."""
    prefix = f"{profile.other.name}:" if profile.other else ""
    prefix += "" if profile.is_root else f"profiles/{profile.own_name}/"
    stores = {name: (what, profile.path / name) for name, what in _STORES.items()}
    if profile.is_root:
        stores["kanban.db"] = "Kanban tasks", profile.path / "kanban.db"
    if profile.is_root and not profile.other:
        stores["graph.db"] = "Code graph", graph_path(context)
    listed = {str(each.path) for each in context.profiles()}
    for key, (what, path) in stores.items():
        for suffix, label in (("", what), ("-wal", f"{what}, write-ahead log")):
            # SQLite keeps the WAL beside the real file, wherever a link to it lies.
            file = Path(f"{os.path.realpath(path)}{suffix}") if suffix else path
            if not (found := signature(file)):
                break
            listed.add(f"{path}{suffix}")
            size = Size(found.size, 1, found.modified)
            yield Stored(prefix + key + suffix, profile.name, label, file, size)
    names = [name for name in _FOLDERS if signature(profile.path / name)]
    with suppress(Unreadable):  # the row of other files then says why
        folders = (e.name for e in entries(profile.path) if e.is_dir(follow_symlinks=False))
        names += [name for name in folders if name not in (*names, "cron", "profiles")]
    listed.update(str(profile.path / name) for name in names)
    for name in (*names, "."):
        path, age = (
            profile.path / name,
            WALK_EVERY_SECONDS if name in _FOLDERS else OTHERS_EVERY_SECONDS,
        )
        walk = partial(_walk, path, listed)
        size = context.cache.get(("size", path), walk, version=listed, max_age=age)
        what = "Other files" if name == "." else _FOLDERS.get(name, name)
        if name in _FOLDERS or size.bytes or size.note:
            yield Stored(
                prefix + ("other-files" if name == "." else f"{name}/"),
                profile.name,
                what,
                path,
                size,
            )


def volumes_of(context: Context, profiles: Sequence[Profile]) -> list[Volume]:
    sharing: dict[int, list[Profile]] = {}
    for profile in (each for each in profiles if not each.is_copy):
        with suppress(OSError):
            sharing.setdefault(profile.path.stat().st_dev, []).append(profile)
    volumes = []
    for own in sharing.values():
        with suppress(Unreadable):
            disk = machine_of(context).disk(own[0].path)
            if disk.total:  # some network file systems report none
                volumes.append(Volume(own[0].path, tuple(each.name for each in own), *disk))
    return volumes


def _walk(top: Path, elsewhere: Container[str]) -> Size:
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
                    if entry.path in elsewhere:
                        continue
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
