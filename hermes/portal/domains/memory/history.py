"""Old copies of the memory files, from the backups, and what has changed since each."""

from collections.abc import Sequence
from dataclasses import replace

from hermes.portal.domains.memory.snapshot import OldCopy, Snapshot
from hermes.portal.domains.parts import Detail, Part, unavailable
from hermes.portal.model import Collection, Count, Field, Link, Record, Status
from hermes.portal.paging import paged
from hermes.portal.readers.memory.backups import Backup
from hermes.portal.readers.memory.entries import KINDS
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import source
from hermes.portal.text.mask import mask
from hermes.portal.text.numbers import plural
from hermes.portal.text.rewording import MAX_COMPARED_PAIRS, RULE, Changes, signed_lines
from hermes.portal.text.urls import url

_NO_BACKUPS = (
    'History comes from backups. Make one with "hermes backup"; "hermes update --backup" makes '
    "one too."
)
_MEMORY_NAMES = {kind.file_name for kind in KINDS}


def backup_notes(backups: Sequence[Backup]) -> list[str]:
    unread = [f"{each.problem}." for each in backups if each.problem]
    return [*unread, *(note for each in backups for note in each.skipped)]


def copies_collection(snapshot: Snapshot) -> Collection:
    said, notes = _state_snapshots(snapshot)
    unread = backup_notes(snapshot.backups)
    if problem := history_problem(snapshot):
        absent = _without_backups(problem)
        return replace(absent, description=said, notes=[*absent.notes, *unread, *notes])
    return Collection.of(
        paged(snapshot.copies, copy_record),
        "memory files in each backup, newest first, and files created since the newest",
        description=said,
        heading="Old copy",
        empty="No backup holds a copy." if snapshot.backups else _NO_BACKUPS,
        notes=notes,
        incomplete=unread,
        extra_counts=[Count(len(snapshot.state_snapshots), "state snapshots examined")],
    )


def history_problem(snapshot: Snapshot) -> Unreadable | None:
    """Why the number of old copies is unknown."""
    if snapshot.backups and all(each.problem for each in snapshot.backups):
        return snapshot.backups[0].problem
    return snapshot.backups_problem


def _without_backups(problem: Unreadable) -> Collection:
    return replace(unavailable(problem), empty=_NO_BACKUPS if problem.missing else "")


def _state_snapshots(snapshot: Snapshot) -> tuple[str, list[str]]:
    """What the manifests say about memories: a sentence, and a note for each exception."""
    without, notes = 0, []
    for _, each in snapshot.state_snapshots:
        if each.problem:
            notes.append(f"{each.problem}, so what that state snapshot holds is unknown.")
        elif any(name.rpartition("/")[2] in _MEMORY_NAMES for name in each.files):
            notes.append(f"{each.path}: its manifest lists a memory file, which is not read here.")
        else:
            without += 1
    if not without:
        return "", notes
    verb = "holds no memories" if without == 1 else "hold no memories"
    return f"{plural(without, 'state snapshot')} {verb}.", notes


def archives_collection(snapshot: Snapshot) -> Collection:
    if snapshot.backups_problem:
        return _without_backups(snapshot.backups_problem)

    def record(backup: Backup) -> Record:
        held = None if backup.problem else len(backup.copies)
        return Record(
            backup.name,
            backup.path.name,
            badges=["unreadable"] if backup.problem else [],
            fields=[
                Field("taken_at", "Taken", backup.taken_at, "time"),
                Field("copies", "Memory files", held, "count", column=False),
                Field("bytes", "Size", backup.size, "bytes"),
            ],
        )

    return Collection.of(
        paged(snapshot.backups, record),
        "zip files in backups/, and ~/hermes-backup-*.zip; each covers all profiles",
        heading="Backup",
        empty=_NO_BACKUPS,
        notes=backup_notes(snapshot.backups),
    )


def copy_record(copy: OldCopy) -> Record:
    try:
        changes = copy.changes()
    except Unreadable:
        changes = None

    def tally(key: str, hint: str) -> Field:
        size = len(getattr(changes, key)) if changes else None
        href = url("memory", copy.id, collection=key)
        return Field(key, key.capitalize(), size, "count", href, hint=hint)

    then = url("memory", copy.id, collection="then")
    return Record(
        copy.id,
        f"{copy.profile} · {copy.kind.file_name}",
        copy.backup.path.name,
        badges=["" if copy.current else "file is gone", "" if copy.is_held else "created since"],
        href=url("memory", copy.id),
        fields=[
            Field("profile", "Profile", copy.profile, column=False),
            Field("taken_at", "Taken", copy.backup.taken_at, "time"),
            Field("entries", "Entries then", len(copy.content.entries), "count", then),
            Field("chars", "Characters then", copy.content.chars, "count", column=False),
            tally("added", "Entries in the file now that the copy lacks."),
            tally("reworded", f"An old and a new entry with {RULE}."),
            tally("removed", "Entries in the copy that the file now lacks."),
        ],
    )


def copy_page(copy: OldCopy) -> Detail:
    record, current = copy_record(copy), copy.current
    sources = [source("backup", copy.backup.path)]
    sources += [source("the file now", current.path)] if current else []
    return Detail(
        replace(record, title=f"{record.title}, old copy", subtitle=f"From {record.subtitle}."),
        [
            Part("added", "Added since", lambda: _added(copy)),
            Part("reworded", "Reworded since", lambda: _reworded(copy)),
            Part("removed", "Removed since", lambda: _removed(copy)),
            Part("then", "As it was", lambda: _then(copy)),
        ],
        crumbs=[Link(url("memory", current.id), record.title)] if current else (),
        sources=sources,
    )


def _numbers(entries: Sequence[str]) -> dict[str, int]:
    return {entry: number for number, entry in enumerate(entries, 1)}


def _bound(changes: Changes) -> list[str]:
    note = (
        f"Over {MAX_COMPARED_PAIRS:,} pairs of entries differ, so only first lines were compared."
    )
    return [note] if changes.bounded else []


def _entry(copy: OldCopy, text: str, number: int, now: bool) -> Record:
    """An entry by its position, in today's file or in the copy."""
    entry_id = f"{copy.id}/{number}"
    if now and copy.current:
        entry_id = copy.current.entry_id(number)
    return Record(
        entry_id,
        f"#{number} {'now' if now else 'then'}",
        body=text,
        href=url("memory", entry_id) if now else "",
        fields=[Field("chars", "Characters", len(text), "count")],
    )


def _added(copy: OldCopy) -> Collection:
    changes, numbers = copy.changes(), _numbers(copy.current.entries if copy.current else ())
    return Collection.of(
        paged(changes.added, lambda text: _entry(copy, text, numbers[text], now=True)),
        "entries in the file now with no counterpart in the copy",
        heading="Entry",
        empty="Nothing was added.",
        notes=_bound(changes),
    )


def _removed(copy: OldCopy) -> Collection:
    changes, numbers = copy.changes(), _numbers(copy.content.entries)
    gone = "" if copy.current else "The file no longer exists, so every entry counts as removed."
    return Collection.of(
        paged(changes.removed, lambda text: _entry(copy, text, numbers[text], now=False)),
        "entries in the copy with no counterpart in the file now",
        heading="Entry",
        empty="Nothing was removed.",
        notes=[gone, *_bound(changes)],
    )


def _reworded(copy: OldCopy) -> Collection:
    changes, numbers = copy.changes(), _numbers(copy.current.entries if copy.current else ())

    def record(pair: tuple[str, str]) -> Record:
        # Masked before the signs go in, which would hide a secret that spans lines.
        old, new = (mask(text).split("\n") for text in pair)
        return replace(
            _entry(copy, "", numbers[pair[1]], now=True),
            body="\n".join(signed_lines(old, new)),
            fields=[
                Field("before", "Before", pair[0], column=False),
                Field("after", "After", pair[1], column=False),
            ],
        )

    return Collection.of(
        paged(changes.reworded, record),
        f"pairs of an old and a new entry with {RULE}",
        display="diff",
        empty="Nothing was reworded.",
        notes=_bound(changes),
    )


def _then(copy: OldCopy) -> Collection:
    numbers, fates = _numbers(copy.content.entries), _fates(copy)

    def record(text: str) -> Record:
        return replace(_entry(copy, text, numbers[text], now=False), status=fates.get(text))

    cause = copy.content.bad_encoding
    return Collection.of(
        paged(copy.content.entries, record),
        "entries in the copy",
        heading="Entry",
        empty="The file was empty." if copy.is_held else "The backup does not hold this file.",
        notes=[f"{copy.backup.path}: in this copy, {cause}."] if cause else [],
    )


def _fates(copy: OldCopy) -> dict[str, Status]:
    try:
        changes = copy.changes()
    except Unreadable:
        return {}
    return (
        dict.fromkeys(copy.content.entries, Status("kept", "ok"))
        | dict.fromkeys(changes.removed, Status("removed", "idle"))
        | {old: Status("reworded", "info") for old, _ in changes.reworded}
    )
