"""Find backups, and read their memory files. Nothing is extracted to disk."""

import io
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeVar

from hermes.portal.readers.memory.entries import KINDS, MAX_MEMORY_BYTES, Memories, parse_memories
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, entries, signature
from hermes.portal.sources.home import Home, Profile, user_home
from hermes.portal.text.numbers import byte_size
from hermes.portal.text.times import epoch_time, iso_time

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

T = TypeVar("T")

MAX_INDEX_BYTES = 30_000_000  # about 200,000 members
MAX_ARCHIVE_MEMORY_BYTES = 5_000_000

_KIND_OF = {f"memories/{kind.file_name}": kind.key for kind in KINDS}
_MEMBER = re.compile(
    r"(?:\./)?(?:\.?hermes/)?(?:profiles/(?!default/)([a-z0-9][a-z0-9_-]{0,63})/)?(.*[^/])", re.S
)
_NAMED_TIME = re.compile(r"(\d{4}-\d\d-\d\d)-(\d{6})")
_STORED, _DEFLATED, _ENCRYPTED = 0, 8, 0x1


@dataclass(frozen=True)
class Backup:
    """One archive. With a `problem`, what it holds is unknown."""

    path: Path
    size: int | None
    modified: float | None
    copies: Mapping[str, Memories] = field(default_factory=dict)  # by `<profile>/<kind>`
    skipped: Sequence[str] = ()  # a note for each memory member that was not read
    problem: Unreadable | None = None
    profiles: frozenset[str] = frozenset()  # those of which it holds a file

    @property
    def name(self) -> str:
        return self.path.name.removesuffix(".zip")

    @property
    def taken_at(self) -> float | None:
        """The machine-local time in its name, which survives copying; else the file's own."""
        named = _NAMED_TIME.search(self.path.name)
        return (iso_time(f"{named[1]}T{named[2]}") if named else None) or self.modified


def backups_folder(root: Profile) -> Path:
    return root.path / "backups"


def read_backups(context: Context, root: Profile | None = None) -> list[Backup]:
    """A home's, newest first. Raises `Unreadable` when its folder for them cannot be listed."""
    root = root or context.roots()[0]
    paths = list(_made_by_hand(context, root))
    try:
        paths += _archives(backups_folder(root), "")
    except Unreadable as error:
        if not (error.missing and paths):
            raise
    found = []
    for path in {each.name: each for each in paths}.values():
        try:
            found.append(context.cached(path, _parse))
        except Unreadable as error:
            found.append(replace(_unopened(path), problem=error))
    return sorted(found, key=lambda each: each.taken_at or 0, reverse=True)


def _made_by_hand(context: Context, root: Profile) -> Iterator[Path]:
    """`hermes backup` writes to the user's own folder, and does not say which home it packed."""
    user = user_home(context.env)
    if root.path.name == ".hermes":
        user = root.path.parent
    elif root.other or context.options.demo or _is_another_home(user / ".hermes", root):
        return
    with suppress(Unreadable):
        yield from _archives(user, "hermes-backup-")


def _is_another_home(path: Path, root: Profile) -> bool:
    return Home(path).found and os.path.realpath(path) != os.path.realpath(root.path)


def _archives(folder: Path, prefix: str) -> list[Path]:
    named = (each for each in entries(folder) if each.name.startswith(prefix))
    return [Path(e) for e in named if e.name.lower().endswith(".zip") and e.name[0] != "."]


class _Capped(io.RawIOBase):
    """`zipfile` loads the whole member list in one read, of whatever size the archive claims."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def read(self, size: int = -1) -> bytes:
        if size > MAX_INDEX_BYTES:
            raise ValueError(f"its member list is over the limit of {byte_size(MAX_INDEX_BYTES)}")
        return self._file.read(size)

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def seekable(self) -> bool:
        return True


def _unopened(path: Path) -> Backup:
    stamp = signature(path)
    return (
        Backup(path, stamp.size, epoch_time(stamp.modified)) if stamp else Backup(path, None, None)
    )


def read_archive(files: Files, path: Path, work: Callable[["ZipFile"], T]) -> T:
    """Raises `Unreadable`."""
    from zipfile import BadZipFile, ZipFile

    with files.open(path) as file:
        try:
            archive = ZipFile(_Capped(file))
        except BadZipFile:
            raise _Damaged(path, "it is half written, damaged or not a zip archive") from None
        except Exception as error:  # damage surfaces as any of half a dozen classes
            raise _Damaged(path, str(error)) from None
        with archive:
            return work(archive)


def members_of(archive: "ZipFile") -> Iterator[tuple[str, str, "ZipInfo"]]:
    """Each file, after its profile and its path in that profile."""
    for member in archive.infolist():
        if named := _MEMBER.fullmatch(member.filename.replace("\\", "/")):
            yield named[1] or "default", named[2], member


def read_member(archive: "ZipFile", member: "ZipInfo", limit: int) -> bytes:
    """Raises `Unreadable`."""
    path = Path(member.filename)
    if member.file_size > limit:
        raise Unreadable(path, f"it is larger than the limit of {byte_size(limit)}")
    if member.flag_bits & _ENCRYPTED:
        raise Unreadable(path, "it is encrypted")
    # Only these two methods unpack a bounded amount at a time, whatever size is claimed.
    if member.compress_type not in (_STORED, _DEFLATED):
        raise Unreadable(path, "it is packed by a method that Hermes does not use")
    try:
        with archive.open(member) as packed:
            return packed.read(member.file_size + 1)
    except Exception as error:
        raise Unreadable(path, str(error) or "it is cut short") from None


class _Damaged(Unreadable):
    """It stays unreadable until the file changes."""


def _parse(files: Files, path: Path) -> Backup:
    """Damage is returned rather than raised, so a bad archive is not read again and again."""
    try:
        return read_archive(files, path, lambda archive: _with_memories(_unopened(path), archive))
    except _Damaged as error:
        return replace(_unopened(path), problem=error.again())


def _with_memories(backup: Backup, archive: "ZipFile") -> Backup:
    copies, skipped, profiles, room = {}, [], set(), MAX_ARCHIVE_MEMORY_BYTES
    for profile, name, member in members_of(archive):
        profiles.add(profile)
        if name not in _KIND_OF:
            continue
        try:
            if room < member.file_size <= MAX_MEMORY_BYTES:
                limit = byte_size(MAX_ARCHIVE_MEMORY_BYTES)
                cause = f"the archive's memories together pass the limit of {limit}"
                raise Unreadable(backup.path, cause)
            data = read_member(archive, member, MAX_MEMORY_BYTES)
        except Unreadable as error:
            skipped.append(f"{backup.path}: {member.filename} was left out: {error.cause}.")
            continue
        room -= len(data)
        copies[f"{profile}/{_KIND_OF[name]}"] = parse_memories(data)
    return replace(backup, copies=copies, skipped=skipped, profiles=frozenset(profiles))
