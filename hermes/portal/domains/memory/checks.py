"""What is wrong with the memories: findings for the operator, and observations for doctor."""

from collections.abc import Iterator

from hermes.portal.domains.memory.snapshot import Snapshot
from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.model import Finding, Observation
from hermes.portal.readers.memory.entries import LOOSE_SEPARATOR, MemoryFile, MemoryFolder
from hermes.portal.text.commands import hermes_command
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import url

BACKUP_GRACE_SECONDS = 600  # a zip has no member list until its last byte is written


def findings(snapshot: Snapshot, now: float) -> Iterator[Finding]:
    for file in snapshot.files:
        if file.problem:
            yield unreadable_finding(file.problem, file.profile, url("memory", file.id))
        elif file.enabled and file.content.bad_encoding:
            yield _unloadable(file)
        elif file.enabled and file.is_full:
            yield _full(file)
    archives = url("memory", collection="archives")
    if snapshot.backups_problem and not snapshot.backups_problem.missing:
        yield unreadable_finding(snapshot.backups_problem, "default", archives)
    for backup in snapshot.backups:
        if backup.problem and abs(now - (backup.modified or 0)) > BACKUP_GRACE_SECONDS:
            yield Finding(
                "backup_unreadable",
                "warning",
                "default",
                f"The backup {backup.path.name} cannot be read",
                archives,
                detail=f"{backup.problem}.",
                since=backup.modified,
                fix="Do not count on restoring from it: make a new backup, and delete this one.",
                command="hermes backup",
            )


def _full(file: MemoryFile) -> Finding:
    used = file.content.chars
    origin = "the default limit" if file.limit_is_default else "its limit"
    state = "over its limit" if used > file.limit else f"{file.percent}% full"
    roomier = -(-max(used, file.limit) * 3 // 200) * 100  # half as much again, in hundreds
    setting = ["config", "set", file.kind.limit_setting, str(roomier)]
    return Finding(
        "memory_full",
        "warning",
        file.profile,
        f"{file.kind.file_name} is {state}",
        url("memory", file.id),
        detail=f"It holds {used:,} characters against {origin} of {file.limit:,}, "
        "and a new entry that does not fit is refused.",
        since=file.modified,
        fix="Ask the agent to merge or drop entries, or raise the limit.",
        command=hermes_command(file.profile, *setting),
    )


def _unloadable(file: MemoryFile) -> Finding:
    return Finding(
        "memory_unloadable",
        "warning",
        file.profile,
        f"Hermes cannot load {file.kind.file_name}",
        url("memory", file.id),
        detail=f"{file.path}: {file.content.bad_encoding}, so the agent starts without it.",
        since=file.modified,
        fix="Open the file in an editor and save it as UTF-8.",
    )


def observations(snapshot: Snapshot) -> Iterator[Observation]:
    for folder in snapshot.folders:
        own = [each for each in snapshot.files if each.profile == folder.profile]
        yield from _folder_observations(folder, own)
    for file in snapshot.files:
        where, name = str(file.path), file.kind.file_name
        if file.problem:
            yield Observation("drift", where, name, file.problem.cause)
        elif file.content.bad_encoding:
            detail = f"{file.content.bad_encoding}, so Hermes cannot load it"
            yield Observation("warn", where, name, detail)
        elif file.content.loose_separator:
            yield Observation("warn", where, name, LOOSE_SEPARATOR)
    for backup in snapshot.backups:
        causes = [backup.problem.cause] if backup.problem else []
        causes += [note.removeprefix(f"{backup.path}: ") for note in backup.skipped]
        for cause in causes:
            yield Observation("warn", str(backup.path), "memory.snapshots", cause)
    for _, each in snapshot.state_snapshots:
        if each.problem:
            yield Observation(
                "warn", str(each.problem.path), "memory.snapshots", each.problem.cause
            )


def _folder_observations(folder: MemoryFolder, files: list[MemoryFile]) -> Iterator[Observation]:
    where, unread = str(folder.path), ", ".join(folder.unread[:5])
    if folder.unread and not files:
        detail = f"{plural(len(folder.unread), 'Markdown file')} on disk and none read: {unread}"
        yield Observation("drift", where, "memory.files", detail)
    elif files:
        entries = plural(sum(len(each.entries) for each in files), "entry", "entries")
        read = sum(not each.problem for each in files)
        on_disk = plural(len(files) + len(folder.unread), "Markdown file")
        detail = f"{read} of {on_disk} read, with {entries}"
        yield Observation("info", where, "memory.files", detail + (unread and f"; not {unread}"))
