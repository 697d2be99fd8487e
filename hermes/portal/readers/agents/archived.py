"""One profile as a backup holds it. Only what is compared is unpacked, and only into memory."""

import os
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from hermes.core.skill_walk import PRUNED
from hermes.portal.readers.agents.hooks import CODE_FOLDERS, SOUL
from hermes.portal.readers.memory.backups import Backup, members_of, read_archive, read_member
from hermes.portal.readers.state_db.holdings import Holdings, read_holdings
from hermes.portal.sources.context import Context
from hermes.portal.sources.credentials import is_credential
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import MAX_FILE_BYTES, Files, signature
from hermes.portal.sources.home import Home, Profile
from hermes.portal.sources.schema import Database
from hermes.portal.sources.store import MAX_COPY_BYTES
from hermes.portal.text.numbers import byte_size

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

MAX_COMPARED_BYTES = 2_000_000
MAX_UNPACKED_BYTES = 100_000_000
_FILES = ("config.yaml", "cron/jobs.json", SOUL, "memories/MEMORY.md", "memories/USER.md")
_FOLDERS = (*CODE_FOLDERS, "skills", "plugins")
_NOT_PACKED_FOLDERS = frozenset(("backups", "checkpoints", ".cache"))
_NOT_PACKED_SUFFIXES = (".pyc", ".pyo", ".db-wal", ".db-shm", ".db-journal")


class ArchivedFiles(Files):
    """Stands in for the disk. A member's path is the archive's, followed by its own."""

    def __init__(self, root: Path, contents: Mapping[Path, bytes | Unreadable]) -> None:
        super().__init__(Home(root))
        self._contents = contents

    def read_bytes(
        self,
        path: Path,
        limit: int = MAX_FILE_BYTES,
        within: Path | None = None,  # noqa: ARG002
    ) -> bytes:
        found = self._contents.get(path, Unreadable(path, "it does not exist", missing=True))
        if isinstance(found, Unreadable):
            raise found.again()
        if len(found) > limit:
            raise Unreadable(path, f"it is larger than the limit of {byte_size(limit)}")
        return found


@dataclass(frozen=True)
class Archived:
    path: Path
    sizes: Mapping[str, int]  # of every member, by its path in the profile
    files: ArchivedFiles
    holdings: Holdings | Unreadable

    def below(self, folder: str) -> dict[str, int]:
        """The sizes of a folder's files, by their path in it."""
        prefix = f"{folder}/"
        return {k.removeprefix(prefix): v for k, v in self.sizes.items() if k.startswith(prefix)}


def read_archived(context: Context, backup: Backup, profile: Profile) -> Archived:
    """Only the last one asked for is kept. Raises `Unreadable`."""
    unpack = partial(_unpack, backup.path, profile.own_name)
    return context.cache.get(
        "unpacked backup",
        partial(read_archive, context.files, backup.path, unpack),
        version=(backup.path, signature(backup.path), profile),
    )


def is_never_packed(profile: Profile, path: Path) -> bool:
    """`hermes backup` leaves out caches, and all that it could reach only through a link."""
    inside = Path(os.path.relpath(path, profile.path))
    linked = any(os.path.islink(profile.path / e) for e in (inside, *inside.parents[:-1]))  # noqa: PTH114
    cached = not _NOT_PACKED_FOLDERS.isdisjoint(inside.parts)
    return linked or cached or path.name.endswith(_NOT_PACKED_SUFFIXES)


def _unpack(path: Path, own_name: str, archive: "ZipFile") -> Archived:
    members = {
        name: member
        for owner, name, member in members_of(archive)
        if owner == own_name and PRUNED.isdisjoint(name.split("/"))
    }
    contents: dict[Path, bytes | Unreadable] = {}
    room = MAX_UNPACKED_BYTES
    for name, member in members.items():
        if name in _FILES or name.partition("/")[0] in _FOLDERS:
            try:
                if is_credential(PurePosixPath(name)):
                    raise Unreadable(path / name, "it holds credentials")
                data = read_member(archive, member, min(MAX_COMPARED_BYTES, room))
                contents[path / name], room = data, room - len(data)
            except Unreadable as error:
                contents[path / name] = Unreadable(path / name, error.cause)
    sizes = {name: member.file_size for name, member in members.items()}
    holdings = _holdings(path / "state.db", archive, members.get("state.db"))
    return Archived(path, sizes, ArchivedFiles(path, contents), holdings)


def _holdings(path: Path, archive: "ZipFile", member: "ZipInfo | None") -> Holdings | Unreadable:
    if not member:
        return Unreadable(path, "the backup has no copy of it", missing=True)
    try:
        data = bytearray(read_member(archive, member, MAX_COPY_BYTES))
        data[18:20] = b"\1\1"  # a store in memory cannot be in WAL mode
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.deserialize(data)
            connection.text_factory = partial(str, encoding="utf-8", errors="replace")
            return read_holdings(Database(path, connection, {}, 0))
    except (Unreadable, sqlite3.Error, UnicodeDecodeError) as error:
        return Unreadable(path, error.cause if isinstance(error, Unreadable) else str(error))
