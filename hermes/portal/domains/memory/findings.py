"""What is wrong with the memories: findings for the operator, and observations for doctor."""

from collections.abc import Iterator
from math import ceil

from hermes.portal.domains.memory.reader.backups import Snapshot
from hermes.portal.domains.memory.reader.entries import MemoryFile, MemoryFolder
from hermes.portal.domains.memory.views import LOOSE_SEPARATOR, troubles
from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.model import Finding, Observation
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.gateway import modified_at
from hermes.portal.sources.home import Profile
from hermes.portal.store.actions import refused_memory_writes
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import url

BACKUP_GRACE_SECONDS = 600  # a zip has no member list until its last byte is written


def findings(context: Context, snapshot: Snapshot) -> Iterator[Finding]:
    found = [finding for file in snapshot.files for finding in _file_findings(context, file)]
    # One cause may stop both files, and is certain for the one that it lies in.
    found.sort(key=lambda finding: finding.severity != "info")
    yield from {finding.key: finding for finding in found}.values()
    for profile in context.profiles():
        yield from _refused_writes(context, profile, snapshot)
    archives = url("memory", collection="archives")
    for name, fault in snapshot.backup_faults:
        if isinstance(fault, Unreadable):
            yield unreadable_finding(fault, name, archives)
        elif abs(context.now() - (fault.modified or 0)) > BACKUP_GRACE_SECONDS:
            yield Finding(
                "backup_unreadable",
                "warning",
                name,
                f"The newest backup, {fault.path.name}, cannot be read",
                archives,
                detail=f"{fault.problem}.",
                since=fault.modified,
                fix="Do not count on restoring from it. Make a new backup.",
                command=context.hermes_command(name, "backup"),
                subject=fault.path.name,
                read_from=[fault.path.parent],
            )


def _file_findings(context: Context, file: MemoryFile) -> Iterator[Finding]:
    href, blocker, home = url("memory", file.id), file.blocker, file.path.parent.parent
    if file.problem:
        yield unreadable_finding(file.problem, file.profile, href)
    changed_at = modified_at(blocker.path if blocker else file.path)
    for trouble in troubles(file):
        yield Finding(
            trouble.kind,
            "info" if not trouble.certain else "error" if blocker else "warning",
            file.profile,
            trouble.title if trouble.certain else f"{trouble.title}, probably",
            href,
            detail=trouble.cause,
            since=changed_at,
            fix=trouble.fix,
            command=_raise_limit(context, file) if trouble.kind == "memory_full" else "",
            subject=blocker.subject if blocker else file.kind.file_name,
            read_from=[
                file.path,
                home / "config.yaml",
                *([home / "logs"] if file.logged_block else ()),
            ],
            replaces=("memory_full", "memory_blocked", "memory_not_editable") if blocker else (),
        )


def _raise_limit(context: Context, file: MemoryFile) -> str:
    roomier = ceil(max(file.content.chars, file.limit, 1) * 1.5 / 100) * 100
    setting = file.kind.limit_setting
    return context.hermes_command(file.profile, "config", "set", setting, str(roomier))


def _refused_writes(context: Context, profile: Profile, snapshot: Snapshot) -> Iterator[Finding]:
    files = {file.kind.file_name: file for file in snapshot.files if file.profile == profile.name}
    refused = refused_memory_writes(context, profile).writes
    for write in {(write.file_name, write.session): write for write in refused}.values():
        file = files.get(write.file_name)
        if file and any(write.text in entry for entry in file.entries):
            continue
        href = context.href("sessions", write.session, profile.name, message=write.message)
        lacks_room = file and len(write.text) > (file.free or 0)
        yield Finding(
            "memory_write_refused",
            "warning",
            profile.name,
            f"The agent could not save something to its memory, {write.file_name}",
            f"{href}#message-{write.message}",
            detail=f"Not saved: {preview(write.text, 200)} Hermes said: {preview(write.why, 200)}",
            since=write.at,
            fix="If it matters, ask the agent to make room and save it again, or raise the limit.",
            command=_raise_limit(context, file) if file and lacks_room else "",
            subject=f"{write.file_name}/{write.session}",
            happened_at=write.at,
            read_from=[profile.store_path],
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
            detail = f"{file.content.bad_encoding}, so Hermes does not load it"
            yield Observation("warn", where, name, detail)
        elif file.content.loose_separator:
            yield Observation("warn", where, name, LOOSE_SEPARATOR)
    for backup in snapshot.backups:
        causes = [backup.problem.cause] if backup.problem else []
        causes += [note.removeprefix(f"{backup.path}: ") for note in backup.skipped]
        for cause in causes:
            yield Observation("warn", str(backup.path), "memory.snapshots", cause)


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
