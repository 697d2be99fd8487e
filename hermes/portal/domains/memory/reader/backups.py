"""Backups and state snapshots, and how the memories in them differ from today's."""

import io
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from hermes.portal.domains.memory.reader.entries import (
    KINDS,
    MAX_MEMORY_BYTES,
    Kind,
    Memories,
    MemoryFile,
    MemoryFolder,
    memory_files,
    parse_memories,
    survey_folder,
    with_logged_blocks,
)
from hermes.portal.query import Query
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable, common_failure
from hermes.portal.sources.files import Files, entries, signature
from hermes.portal.sources.home import Home, Profile, user_home
from hermes.portal.store.actions import EntryEdit, writers
from hermes.portal.store.writer_zone import writer_zone
from hermes.portal.text.numbers import byte_size
from hermes.portal.text.times import epoch_time, iso_time
from hermes.portal.text.values import as_int, as_text

MAX_MANIFEST_BYTES = 2_000_000
MAX_COMPARED_PAIRS = 100_000
RULE = (
    "a memory call that links them, the same first line or beginning, or at least 40% of their"
    " distinct words in common, not counting the commonest"
)
_SHARED_WORDS = 0.4
# Of English, German, Spanish, French and Portuguese. Unrelated entries share these too.
_COMMON_WORDS = frozenset(
    """user users s a an the is are was were be been has have had do does will of to in on at for
    from with by as and or but that this it its he she they his her their i my we our you your
    der die das ein eine ist sind und mit von zu im den für auf nutzer benutzer
    el la los las un una es de del en y con por para que su usuario
    le les une est et des du à au pour avec il elle utilisateur
    o os um uma é e em da no na com usuário""".split()  # noqa: SIM905
)
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Chinese characters are written without spaces.
_UNSPACED = (
    "\u0e00-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
_WORD = f"([{_UNSPACED}]+)|([^\\W_{_UNSPACED}]+)"
T = TypeVar("T")
MAX_INDEX_BYTES = 30_000_000  # about 200,000 members
MAX_ARCHIVE_MEMORY_BYTES = 5_000_000
_KIND_OF = {f"memories/{kind.file_name}": kind.key for kind in KINDS}
_MEMBER = re.compile(
    r"(?:\./)?(?:\.?hermes/)?(?:profiles/(?!default/)([a-z0-9][a-z0-9_-]{0,63})/)?(.*[^/])", re.S
)
_NAMED_TIME = re.compile(r"(\d{4}-\d\d-\d\d)-(\d{6})")
_ENCRYPTED = 0x1
_KINDS = {kind.key: kind for kind in KINDS}


@dataclass(frozen=True)
class StateSnapshot:
    """One folder of `state-snapshots`. With a `problem`, what it holds is unknown."""

    name: str  # the folder's
    path: Path
    taken_at: float | None
    label: str = ""
    files: Mapping[str, int | None] = field(default_factory=dict)  # relative path to bytes
    problem: Unreadable | None = None


def state_snapshots(context: Context, profile: Profile) -> list[StateSnapshot]:
    """Newest first. It never raises: a folder that cannot be listed is one item with a problem."""
    folder = profile.path / "state-snapshots"
    try:
        named = [entry for entry in entries(folder) if not entry.name.startswith(".")]
        paths = [Path(entry.path) for entry in named if not entry.is_file(follow_symlinks=False)]
    except Unreadable as error:
        return [] if error.missing else [StateSnapshot(folder.name, folder, None, problem=error)]
    return [_state_snapshot(context, path) for path in reversed(paths)]


def _state_snapshot(context: Context, folder: Path) -> StateSnapshot:
    try:
        return context.cached(folder / "manifest.json", _parse_manifest)
    except Unreadable as error:
        return StateSnapshot(
            folder.name, folder, _taken_at(folder.name), folder.name[16:], problem=error
        )


def _parse_manifest(files: Files, path: Path) -> StateSnapshot:
    manifest, folder = files.read_json(path, MAX_MANIFEST_BYTES), path.parent
    if not isinstance(manifest, dict) or not isinstance(manifest.get("files"), dict):
        raise Unreadable(path, "it does not list the snapshot's files")
    return StateSnapshot(
        folder.name,
        folder,
        _taken_at(as_text(manifest.get("timestamp"))) or _taken_at(folder.name),
        as_text(manifest.get("label")) or folder.name[16:],
        {name.replace("\\", "/"): as_int(size) for name, size in manifest["files"].items()},
    )


def _taken_at(name: str) -> float | None:
    return iso_time(f"{name[:8]}T{name[9:15]}", UTC)


class Changes(NamedTuple):
    """Each entry is in one place only. `reworded` holds pairs of old and new text."""

    added: Sequence[str]
    removed: Sequence[str]
    reworded: Sequence[tuple[str, str]]
    bounded: bool = False  # too much changed to compare by words, so only first lines were


def changes_between(
    before: Sequence[str], after: Sequence[str], edits: Sequence[EntryEdit] = ()
) -> Changes:
    """Pair each changed entry with its likeliest old form. Moving an entry is no change.

    `edits` are the stored calls made in between, and outrank the guess.
    """
    had, has = dict.fromkeys(before), dict.fromkeys(after)
    gone = [entry for entry in had if entry not in has]
    new = [entry for entry in has if entry not in had]
    bounded = len(gone) * len(new) > MAX_COMPARED_PAIRS
    fates = {old: _after_edits(old, edits) for old in gone}
    known = [(old, now) for old, now in fates.items() if now in has and now not in had]
    unexplained = [old for old in gone if fates[old] and fates[old] not in has]
    old_form: dict[str, str] = {}
    paired: set[str] = set()
    guess = _by_first_line if bounded else _likeliest_first
    for old, now in (*known, *guess(unexplained, new)):
        if old not in paired and now not in old_form:
            old_form[now] = old
            paired.add(old)
    return Changes(
        [entry for entry in new if entry not in old_form],
        [entry for entry in gone if entry not in paired],
        [(old_form[entry], entry) for entry in new if entry in old_form],
        bounded,
    )


def _after_edits(entry: str, edits: Sequence[EntryEdit]) -> str:
    """Blank if it was removed."""
    for edit in edits:
        if edit.old_text and edit.old_text in entry:
            entry = edit.new_entry
    return entry


def signed_lines(old: list[str], new: list[str]) -> list[str]:
    """Old lines after "-" and new ones after "+"; those shared at either end are shown once."""
    head = len(os.path.commonprefix([old, new]))
    tail = len(os.path.commonprefix([old[head:][::-1], new[head:][::-1]]))
    blocks = (
        (" ", old[:head]),
        ("-", old[head : len(old) - tail]),
        ("+", new[head : len(new) - tail]),
        (" ", old[len(old) - tail :]),
    )
    return [f"{sign} {line}" for sign, lines in blocks for line in lines]


def _likeliest_first(gone: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    described = [(entry, _first_line(entry), _words(entry)) for entry in new]
    candidates = []
    for old in gone:
        old_line, old_words = _first_line(old), _words(old)
        for now, line, words in described:
            shared = len(old_words & words)
            share = shared and shared / (len(old_words) + len(words) - shared)
            same_start = line == old_line or now.startswith(old) or old.startswith(now)
            if same_start or share >= _SHARED_WORDS:
                candidates.append((same_start, share, old, now))
    candidates.sort(key=lambda candidate: candidate[:2], reverse=True)
    return ((old, now) for _, _, old, now in candidates)


def _by_first_line(gone: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    olds = {_first_line(old): old for old in reversed(gone)}
    return ((olds[line], now) for now in new if (line := _first_line(now)) in olds)


def _first_line(entry: str) -> str:
    return entry.partition("\n")[0].strip()


def _words(entry: str) -> frozenset[str]:
    found = set[str]()
    for run, word in re.findall(_WORD, entry.lower()):
        found.update([run[at : at + 2] for at in range(len(run) - 1)] or [run or word])
    return frozenset(found) - _COMMON_WORDS


@dataclass(frozen=True)
class Backup:
    """One archive. With a `problem`, what it holds is unknown."""

    path: Path
    size: int | None = None
    modified: float | None = None
    copies: Mapping[str, Memories] = field(default_factory=dict)  # by `<profile>/<kind>`
    skipped: Sequence[str] = ()  # a note for each memory member that was not read
    problem: Unreadable | None = None
    profiles: frozenset[str] = frozenset()  # those of which it holds a file
    taken_at: float | None = None  # the time in its name, which survives copying; else `modified`

    @property
    def name(self) -> str:
        return self.path.name.removesuffix(".zip")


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
    for path in {path.name: path for path in paths}.values():
        try:
            backup = context.cached(path, _parse_backup)
        except Unreadable as error:
            backup = replace(_unopened(path), problem=error)
        named = _NAMED_TIME.search(path.name)
        at = named and iso_time(f"{named[1]}T{named[2]}", writer_zone(context, root).info)
        found.append(replace(backup, taken_at=at or backup.modified))
    return sorted(found, key=lambda backup: backup.taken_at or 0, reverse=True)


def _made_by_hand(context: Context, root: Profile) -> Iterator[Path]:
    """`hermes backup` writes to the user's own folder, and does not say which home it packed."""
    usual = root.path if root.path.name == ".hermes" else user_home(context.env) / ".hermes"
    is_another_homes = Home(usual).found and os.path.realpath(usual) != os.path.realpath(root.path)
    if usual == root.path or not (root.other or is_another_homes):
        with suppress(Unreadable):
            yield from _archives(usual.parent, "hermes-backup-")


def _archives(folder: Path, prefix: str) -> list[Path]:
    pattern = re.compile(rf"(?!\.){prefix}.*\.(?i:zip)")
    return [Path(entry) for entry in entries(folder) if pattern.fullmatch(entry.name)]


class _Capped(io.BufferedReader):
    """`zipfile` loads the whole member list in one read, of whatever size the archive claims."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > MAX_INDEX_BYTES:
            raise ValueError(f"its member list is over the limit of {byte_size(MAX_INDEX_BYTES)}")
        return super().read(size)


def _unopened(path: Path) -> Backup:
    stamp = signature(path)
    return Backup(path, stamp.size, epoch_time(stamp.modified)) if stamp else Backup(path)


def read_archive(files: Files, path: Path, work: Callable[[ZipFile], T]) -> T:
    """Raises `Unreadable`."""
    with _Capped(files.open(path)) as file:  # type: ignore[arg-type]
        try:
            archive = ZipFile(file)
        except BadZipFile:
            raise _Damaged(path, "it is half written, damaged or not a zip archive") from None
        except Exception as error:  # damage surfaces as any of half a dozen classes
            raise _Damaged(path, str(error)) from None
        with archive:
            return work(archive)


def members_of(archive: ZipFile) -> Iterator[tuple[str, str, ZipInfo]]:
    """Each file, after its profile and its path in that profile."""
    for member in archive.infolist():
        if named := _MEMBER.fullmatch(member.filename.replace("\\", "/")):
            yield named[1] or "default", named[2], member


def read_member(archive: ZipFile, member: ZipInfo, limit: int) -> bytes:
    """Raises `Unreadable`."""
    path = Path(member.filename)
    if member.file_size > limit:
        raise Unreadable(path, f"it is larger than the limit of {byte_size(limit)}")
    if member.flag_bits & _ENCRYPTED:
        raise Unreadable(path, "it is encrypted")
    # Only these two methods unpack a bounded amount at a time, whatever size is claimed.
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise Unreadable(path, "it is packed by a method that Hermes does not use")
    try:
        with archive.open(member) as packed:
            return packed.read(member.file_size + 1)
    except Exception as error:
        raise Unreadable(path, str(error) or "it is cut short") from None


class _Damaged(Unreadable):
    """It stays unreadable until the file changes."""


def _parse_backup(files: Files, path: Path) -> Backup:
    """Damage is returned rather than raised, so a bad archive is not read again and again."""
    try:
        return read_archive(files, path, lambda archive: _with_memories(_unopened(path), archive))
    except _Damaged as error:
        return replace(_unopened(path), problem=error.again())


def _with_memories(backup: Backup, archive: ZipFile) -> Backup:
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


_changes = lru_cache(maxsize=256)(changes_between)


@dataclass(frozen=True)
class OldCopy:
    """A memory file as one backup holds it, beside the file as it is now."""

    backup: Backup
    profile: str
    kind: Kind
    content: Memories
    current: MemoryFile | None
    is_held: bool = True  # False when the file was created after the newest backup

    @property
    def file_id(self) -> str:
        return f"{self.profile}/{self.kind.key}"

    @property
    def id(self) -> str:
        return f"history/{self.backup.name}/{self.file_id}"

    def changes(self, context: Context) -> Changes:
        """Raises `Unreadable` when today's file is: its entries are unknown, not removed."""
        if self.current and self.current.problem:
            raise self.current.problem.again()
        profile = context.profile(self.profile)
        edits = writers(context, profile).edits_of(self.kind.file_name) if profile else []
        later = tuple(edit for edit in edits if (edit.at or 0) >= (self.backup.taken_at or 0))
        return _changes(self.content.entries, self.current.entries if self.current else (), later)


@dataclass(frozen=True)
class Snapshot:
    files: Sequence[MemoryFile]
    folders: Sequence[MemoryFolder]
    backups: Sequence[Backup]
    backups_problem: Unreadable | None  # why no home's backups could be listed
    backup_faults: Sequence[tuple[str, Backup | Unreadable]]  # by home; its newest backup only
    copies: Sequence[OldCopy]

    def narrowed(self, query: Query) -> "Snapshot":
        def in_profile(name: str) -> bool:
            return query.get("profile") in ("", "*", name)

        def wanted(item: MemoryFile | OldCopy) -> bool:
            return in_profile(item.profile) and query.get("kind") in ("", item.kind.key)

        return replace(
            self,
            files=[file for file in self.files if wanted(file)],
            folders=[folder for folder in self.folders if in_profile(folder.profile)],
            copies=[copy for copy in self.copies if wanted(copy)],
        )

    @property
    def readable(self) -> list[MemoryFile]:
        return [file for file in self.files if not file.problem]

    @property
    def absence(self) -> Unreadable | None:
        """Why even the number of files is unknown: no folder could be listed."""
        return None if self.files else common_failure(folder.problem for folder in self.folders)

    @property
    def read_failure(self) -> Unreadable | None:
        """Why the number of entries is unknown: there are files, but none could be read."""
        return common_failure(file.problem for file in self.files)


def read_snapshot(context: Context) -> Snapshot:
    files, backups, copies = list[MemoryFile](), list[Backup](), list[OldCopy]()
    problems, faults = list[Unreadable | None](), list[tuple[str, Backup | Unreadable]]()
    for root in context.roots():
        in_home = {
            file.id: with_logged_blocks(context, profile, file)
            for profile in context.profiles()
            if profile.other == root.other
            for file in memory_files(context, profile)
        }
        files += in_home.values()
        try:
            own = read_backups(context, root)
        except Unreadable as error:
            problems.append(error.again())
            faults += [] if error.missing else [(root.name, error.again())]
            continue
        problems.append(None)
        backups += own
        faults += [(root.name, backup) for backup in own[:1] if backup.problem]
        copies += _copies(root, own, in_home)
    folders = list(map(survey_folder, context.profiles()))
    return Snapshot(files, folders, backups, common_failure(problems), faults, copies)


def _copies(
    root: Profile, backups: Sequence[Backup], files: Mapping[str, MemoryFile]
) -> Iterator[OldCopy]:
    newest = next((backup for backup in backups if not backup.problem), None)
    for backup in backups:
        held = {root.sibling_name(key): content for key, content in backup.copies.items()}
        keys = set(held)
        if backup is newest and not backup.skipped:
            keys |= {key for key, file in files.items() if file.entries}
        for key in sorted(keys, key=lambda key: (not key.startswith(f"{root.name}/"), key)):
            profile, _, kind = key.partition("/")
            content = held.get(key, Memories())
            yield OldCopy(backup, profile, _KINDS[kind], content, files.get(key), key in held)
