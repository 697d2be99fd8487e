"""What is wrong with the memories: findings for the operator, and observations for doctor."""

from collections.abc import Iterator

from hermes.portal.domains.memory.reader.backups import Snapshot
from hermes.portal.domains.memory.reader.entries import MemoryFile, MemoryFolder
from hermes.portal.domains.memory.views import LOOSE_SEPARATOR, troubles
from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.model import Finding, Observation
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import signature
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import url

BACKUP_GRACE_SECONDS = 600  # a zip has no member list until its last byte is written


def findings(context: Context, snapshot: Snapshot) -> Iterator[Finding]:
    found = (finding for file in snapshot.files for finding in _file_findings(context, file))
    yield from {finding.key: finding for finding in found}.values()  # one cause may stop both files
    archives = url("memory", collection="archives")
    for profile, fault in snapshot.backup_faults:
        if isinstance(fault, Unreadable):
            yield unreadable_finding(fault, profile, archives)
        elif abs(context.now() - (fault.modified or 0)) > BACKUP_GRACE_SECONDS:
            yield Finding(
                "backup_unreadable",
                "warning",
                profile,
                f"The backup {fault.path.name} cannot be read",
                archives,
                detail=f"{fault.problem}.",
                since=fault.modified,
                fix="Do not count on restoring from it: make a new backup, and delete this one.",
                command=context.hermes_command(profile, "backup"),
                subject=fault.path.name,
            )


def _file_findings(context: Context, file: MemoryFile) -> Iterator[Finding]:
    href, blocker = url("memory", file.id), file.blocker
    if file.problem:
        yield unreadable_finding(file.problem, file.profile, href)
    for trouble in troubles(file):
        yield Finding(
            trouble.kind,
            "error" if blocker else "warning",
            file.profile,
            trouble.title,
            url("memory", profile=file.profile) if blocker else href,
            detail=trouble.cause,
            since=found.modified
            if (found := signature(blocker.path if blocker else file.path))
            else None,
            fix=trouble.fix,
            subject=blocker.subject if blocker else file.kind.file_name,
        )
    if file.enabled and file.is_full and not blocker:
        yield _full(context, file)


def _full(context: Context, file: MemoryFile) -> Finding:
    used = file.content.chars
    origin = "the default limit" if file.limit_is_default else "its limit"
    state = "over its limit" if used > file.limit else f"{file.percent}% full"
    roomier = -(-max(used, file.limit, 1) * 3 // 200) * 100  # half as much again, in hundreds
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
        command=context.hermes_command(file.profile, *setting),
        subject=file.kind.file_name,
    )


def observations(snapshot: Snapshot) -> Iterator[Observation]:
    for folder in snapshot.folders:
        own = [file for file in snapshot.files if file.profile == folder.profile]
        yield from _folder_observations(folder, own)
    for file in snapshot.files:
        where, name = str(file.path), file.kind.file_name
        if file.problem:
            yield Observation("drift", where, name, file.problem.cause)
        elif file.content.bad_encoding:
            detail = f"{file.content.bad_encoding}, so Hermes loads neither memory file"
            yield Observation("warn", where, name, detail)
        elif file.content.loose_separator:
            yield Observation("warn", where, name, LOOSE_SEPARATOR)
    for backup in snapshot.backups:
        causes = [backup.problem.cause] if backup.problem else []
        causes += [note.removeprefix(f"{backup.path}: ") for note in backup.skipped]
        for cause in causes:
            yield Observation("warn", str(backup.path), "memory.snapshots", cause)
    for _, pair in snapshot.state_snapshots:
        if pair.problem:
            yield Observation(
                "warn", str(pair.problem.path), "memory.snapshots", pair.problem.cause
            )


def _folder_observations(folder: MemoryFolder, files: list[MemoryFile]) -> Iterator[Observation]:
    where, unread = str(folder.path), ", ".join(folder.unread[:5])
    if folder.unread and not files:
        detail = f"{plural(len(folder.unread), 'Markdown file')} on disk and none read: {unread}"
        yield Observation("drift", where, "memory.files", detail)
    elif files:
        entries = plural(sum(len(file.entries) for file in files), "entry", "entries")
        read = sum(not file.problem for file in files)
        on_disk = plural(len(files) + len(folder.unread), "Markdown file")
        detail = f"{read} of {on_disk} read, with {entries}"
        yield Observation("info", where, "memory.files", detail + (unread and f"; not {unread}"))
