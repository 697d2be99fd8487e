"""Everything that the memory domain read, and the part of it that a query asks for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from hermes.portal.query import Query
from hermes.portal.readers.agents.snapshots import StateSnapshot, state_snapshots
from hermes.portal.readers.memory.backups import Backup, read_backups
from hermes.portal.readers.memory.entries import (
    KINDS,
    Kind,
    Memories,
    MemoryFile,
    MemoryFolder,
    memory_files,
    survey_folder,
)
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable, common_failure
from hermes.portal.text.rewording import Changes, changes_between

_KINDS = {kind.key: kind for kind in KINDS}
_changes = lru_cache(maxsize=256)(changes_between)


@dataclass(frozen=True)
class OldCopy:
    """A memory file as one backup holds it, beside the file as it is now."""

    backup: Backup
    profile: str
    kind: Kind
    content: Memories
    current: MemoryFile | None

    @property
    def file_id(self) -> str:
        return f"{self.profile}/{self.kind.key}"

    @property
    def id(self) -> str:
        return f"history/{self.backup.name}/{self.file_id}"

    def changes(self) -> Changes:
        """Raises `Unreadable` when today's file is: its entries are unknown, not removed."""
        if self.current and self.current.problem:
            raise self.current.problem.again()
        return _changes(self.content.entries, self.current.entries if self.current else ())


@dataclass(frozen=True)
class Snapshot:
    files: Sequence[MemoryFile]
    folders: Sequence[MemoryFolder]
    backups: Sequence[Backup]
    backups_problem: Unreadable | None
    copies: Sequence[OldCopy]
    state_snapshots: Sequence[tuple[str, StateSnapshot]]  # each with its profile

    def narrowed(self, query: Query) -> "Snapshot":
        def in_profile(name: str) -> bool:
            return query.get("profile") in ("", "*", name)

        def wanted(item: MemoryFile | OldCopy) -> bool:
            return in_profile(item.profile) and query.get("kind") in ("", item.kind.key)

        return replace(
            self,
            files=[each for each in self.files if wanted(each)],
            folders=[each for each in self.folders if in_profile(each.profile)],
            copies=[each for each in self.copies if wanted(each)],
            state_snapshots=[each for each in self.state_snapshots if in_profile(each[0])],
        )

    @property
    def readable(self) -> list[MemoryFile]:
        return [each for each in self.files if not each.problem]

    @property
    def absence(self) -> Unreadable | None:
        """Why even the number of files is unknown: no folder could be listed."""
        return common_failure(each.problem for each in self.folders)

    @property
    def read_failure(self) -> Unreadable | None:
        """Why the number of entries is unknown: there are files, but none could be read."""
        return common_failure(each.problem for each in self.files)


def read_snapshot(context: Context) -> Snapshot:
    profiles = context.profiles()
    files = {each.id: each for profile in profiles for each in memory_files(context, profile)}
    backups, problem = [], None
    try:
        backups = read_backups(context)
    except Unreadable as error:
        problem = error.again()
    copies = []
    for backup in backups:
        for file_id in sorted(backup.copies, key=lambda key: (not key.startswith("default/"), key)):
            profile, _, kind = file_id.partition("/")
            content = backup.copies[file_id]
            copies.append(OldCopy(backup, profile, _KINDS[kind], content, files.get(file_id)))
    return Snapshot(
        list(files.values()),
        [survey_folder(each) for each in profiles],
        backups,
        problem,
        copies,
        [
            (profile.name, each)
            for profile in profiles
            for each in state_snapshots(context, profile)
        ],
    )
