"""Everything that the memory domain read, and the part of it that a query asks for."""

from collections.abc import Iterator, Mapping, Sequence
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
    with_logged_blocks,
)
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable, common_failure
from hermes.portal.sources.home import Profile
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
    is_held: bool = True  # False when the file was created after the newest backup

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
    backups_problem: Unreadable | None  # why no home's backups could be listed
    backup_faults: Sequence[tuple[str, Backup | Unreadable]]  # each with its home's first profile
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
    files = {
        each.id: with_logged_blocks(context, profile, each)
        for profile in profiles
        for each in memory_files(context, profile)
    }
    backups, copies = list[Backup](), list[OldCopy]()
    problems, faults = list[Unreadable | None](), list[tuple[str, Backup | Unreadable]]()
    for root in context.roots():
        try:
            own = read_backups(context, root)
        except Unreadable as error:
            problems.append(error.again())
            faults += [] if error.missing else [(root.name, error.again())]
            continue
        problems.append(None)
        backups += own
        faults += [(root.name, each) for each in own if each.problem]
        copies += _copies(root, own, files)
    return Snapshot(
        list(files.values()),
        [survey_folder(each) for each in profiles],
        backups,
        common_failure(problems),
        faults,
        copies,
        [
            (profile.name, each)
            for profile in profiles
            for each in state_snapshots(context, profile)
        ],
    )


def _copies(
    root: Profile, backups: Sequence[Backup], files: Mapping[str, MemoryFile]
) -> Iterator[OldCopy]:
    newest = next((each for each in backups if not each.problem), None)
    own = [
        each
        for each in files.values()
        if each.profile.rpartition(".")[0] == root.name.rpartition(".")[0]
    ]
    for backup in backups:
        held = {root.sibling_name(key): content for key, content in backup.copies.items()}
        later = [
            each.id for each in own if backup is newest and not backup.skipped and each.entries
        ]
        for file_id in sorted(
            {*held, *later}, key=lambda k: (k.rpartition("/")[0] != root.name, k)
        ):
            profile, _, kind = file_id.partition("/")
            content = held.get(file_id, Memories())
            yield OldCopy(
                backup, profile, _KINDS[kind], content, files.get(file_id), file_id in held
            )
