"""The memory files as they are now, and their old copies, as records and pages."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from hermes.portal.domains.memory.reader.backups import (
    MAX_COMPARED_PAIRS,
    RULE,
    Backup,
    OldCopy,
    Snapshot,
    signed_lines,
)
from hermes.portal.domains.memory.reader.entries import FULL_PERCENT, KINDS, Kind, MemoryFile
from hermes.portal.domains.parts import Detail, Part, unavailable
from hermes.portal.model import Collection, Count, Field, Link, Record, Status, paged
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import source
from hermes.portal.store.actions import writers
from hermes.portal.text.mask import Masked, clip, mask
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import url

LOOSE_SEPARATOR = "a § stands alone inside an entry; only an exact § line separates entries"
_NO_BACKUPS = (
    'History comes from backups. Make one with "hermes backup"; "hermes update --backup" makes '
    "one too. State snapshots hold no memories."
)

Entry = tuple[MemoryFile, int]  # numbered from 1
STALE_COPY = "A running session may hold an older copy: the agent reads these files as it starts."
CHARS_RULE = "Characters of the distinct entries, plus 3 for each separator, as Hermes counts."
NO_MEMORIES = "The agent writes MEMORY.md and USER.md when it first saves something to memory."
_NO_WRITER = (
    "The conversation whose memory call wrote this text. A background review, an approved"
    " pending write and an edit by hand leave no message."
)
_CHANGES = {
    "added": "entries in the file now with no counterpart in the copy",
    "reworded": f"pairs of an old and a new entry with {RULE}",
    "removed": "entries in the copy with no counterpart in the file now",
}
_ENTRIES_RULE = "distinct, non-empty pieces between lines that hold only §"


class Trouble(NamedTuple):
    kind: str
    status: Status
    title: str
    cause: str
    fix: str
    certain: bool = True  # else it depends on a release that is not known


def troubles(file: MemoryFile) -> Iterator[Trouble]:
    """The worst first."""
    name, withheld = file.kind.file_name, Status("partly withheld", "warn")
    if file.problem or not file.enabled:
        return
    if blocker := file.blocker:
        fix = "Open the file in an editor and save it as UTF-8."
        yield Trouble(
            "memory_unloadable",
            Status("cannot be loaded", "bad"),
            f"The agent starts without its memory, because of {blocker.subject}",
            f"{blocker.path}: {blocker.cause}, so Hermes does not load {name}.",
            fix if blocker.path.suffix == ".md" else f"Set {blocker.subject} to a plain number.",
            blocker.certain,
        )
        return
    if file.is_over:
        fits = all(len(entry) <= file.limit for entry in file.entries)
        yield Trouble(
            "memory_full",
            Status("over the limit", "bad"),
            f"{name} is over its limit",
            f"{file.path} holds {file.content.chars:,} characters against a limit of"
            f" {file.limit:,}, so Hermes refuses every new entry.",
            "Ask the agent to merge or drop entries, or raise the limit."
            if fits
            else "Raise the limit, or shorten the longest entry in an editor: the agent cannot.",
        )
    if file.logged_block:
        yield Trouble(
            "memory_blocked",
            withheld,
            f"Hermes keeps an entry of {name} from the agent",
            f"{file.path}: Hermes logged that it blocked an entry for {file.logged_block}.",
            "Reword the entry that reads like an order to the model. Save the file without a BOM.",
        )
    elif file.has_harmful_mark:
        yield Trouble(
            "memory_blocked",
            withheld,
            f"Hermes keeps the first entry of {name} from the agent",
            f"{file.path}: Hermes 0.19 takes its byte order mark (BOM) for prompt injection.",
            "Save the file as UTF-8 without a BOM.",
            file.release.is_checked,
        )
    if file.is_too_untidy:
        yield Trouble(
            "memory_not_editable",
            Status("cannot be edited", "warn"),
            f"Hermes refuses to replace or remove entries of {name}",
            f"{file.path}: there are blank lines or spaces around a § line, or an empty entry,"
            " so Hermes 0.19 refuses to replace or remove entries.",
            "Remove them in an editor, so that each § stands alone between two entries.",
            file.release.is_checked,
        )


def status_of(file: MemoryFile) -> Status:
    if file.problem:
        return Status("unreadable", "bad")
    if not file.enabled:
        return Status("switched off", "idle")
    if trouble := next(troubles(file), None):
        return (
            trouble.status if trouble.certain else Status(f"probably {trouble.status.word}", "info")
        )
    if (file.percent or 0) >= FULL_PERCENT:  # Hermes keeps it there, and makes room as it goes
        return Status("nearly full" if file.free else "full", "info")
    return Status("has room", "ok") if file.entries else Status("empty", "idle")


def backup_notes(backups: Sequence[Backup]) -> list[str]:
    unread = [f"{backup.problem}." for backup in backups if backup.problem]
    return [*unread, *(note for backup in backups for note in backup.skipped)]


def copies_collection(context: Context, snapshot: Snapshot) -> Collection:
    unread = backup_notes(snapshot.backups)
    if problem := history_problem(snapshot):
        return _without_backups(problem).with_gaps(unread)
    return Collection.of(
        paged(snapshot.copies, partial(copy_record, context)),
        "memory files in each backup, newest first, and files created since the newest",
        heading="Old copy",
        empty="No backup holds a copy." if snapshot.backups else _NO_BACKUPS,
        incomplete=unread,
        extra_counts=[Count(len(snapshot.backups), "backups examined")],
    )


def history_problem(snapshot: Snapshot) -> Unreadable | None:
    """Why the number of old copies is unknown."""
    if snapshot.backups and all(backup.problem for backup in snapshot.backups):
        return snapshot.backups[0].problem
    return snapshot.backups_problem


def _without_backups(problem: Unreadable) -> Collection:
    return unavailable(problem).but(empty=_NO_BACKUPS if problem.missing else "")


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
        incomplete=backup_notes(snapshot.backups),
    )


def copy_record(context: Context, copy: OldCopy) -> Record:
    href, changes = url("memory", copy.id), None
    with suppress(Unreadable):
        changes = copy.changes(context)

    def tally(key: str) -> Field:
        size = len(getattr(changes, key)) if changes else None
        hint = f"The {_CHANGES[key]}."
        return Field(key, key.capitalize(), size, "count", f"{href}?collection={key}", hint=hint)

    then = f"{href}?collection=then"
    return Record(
        copy.id,
        title_of(copy),
        copy.backup.path.name,
        badges=["" if copy.current else "file is gone", "" if copy.is_held else "created since"],
        href=href,
        fields=[
            Field("profile", "Profile", copy.profile, column=False),
            Field("taken_at", "Taken", copy.backup.taken_at, "time"),
            Field("entries", "Entries then", len(copy.content.entries), "count", then),
            Field("chars", "Characters then", copy.content.chars, "count", column=False),
            *map(tally, _CHANGES),
        ],
    )


def copy_page(context: Context, copy: OldCopy) -> Detail:
    record, current = copy_record(context, copy), copy.current
    sources = [source("backup", copy.backup.path)]
    sources += [source("the file now", current.path)] if current else []

    def changed(key: str) -> Part:
        return Part(key, f"{key.capitalize()} since", partial(_changed, context, copy, key))

    return Detail(
        replace(record, title=f"{record.title}, old copy", subtitle=f"From {record.subtitle}."),
        [*map(changed, _CHANGES), Part("then", "As it was", lambda: _then(context, copy))],
        crumbs=[Link(url("memory", current.id), record.title)] if current else (),
        sources=sources,
    )


def _entry(copy: OldCopy, text: str) -> Record:
    """An entry by its position, in the copy or else in today's file."""
    record = Record("", "", body=text, fields=[Field("chars", "Characters", len(text), "count")])
    if text in copy.content.entries or not copy.current:
        number = copy.content.entries.index(text) + 1
        return replace(record, id=f"{copy.id}/{number}", title=f"#{number} then")
    number = copy.current.entries.index(text) + 1
    entry_id = copy.current.entry_id(number)
    return replace(record, id=entry_id, title=f"#{number} now", href=url("memory", entry_id))


def _changed(context: Context, copy: OldCopy, key: str) -> Collection:
    def record(change: str | tuple[str, str]) -> Record:
        if isinstance(change, str):
            return _entry(copy, change)
        # Masked before the signs go in, which would hide a secret that spans lines.
        old, new = (mask(text).split("\n") for text in change)
        return replace(
            _entry(copy, change[1]),
            body="\n".join(signed_lines(old, new)),
            fields=[
                Field("before", "Before", change[0], column=False),
                Field("after", "After", change[1], column=False),
            ],
        )

    changes = copy.changes(context)
    gone = "The file no longer exists, so every entry counts as removed."
    cut = f"Over {MAX_COMPARED_PAIRS:,} pairs of entries differ, so only first lines were compared."
    return Collection.of(
        paged(getattr(changes, key), record),
        _CHANGES[key],
        display="diff" if key == "reworded" else "rows",
        heading="Entry",
        empty=f"Nothing was {key}.",
        notes=[
            gone if key == "removed" and not copy.current else "",
            cut if changes.bounded else "",
        ],
    )


def _then(context: Context, copy: OldCopy) -> Collection:
    fates: dict[str, Status] = {}
    with suppress(Unreadable):
        changes = copy.changes(context)
        fates = dict.fromkeys(copy.content.entries, Status("kept", "ok"))
        fates |= dict.fromkeys(changes.removed, Status("removed", "idle"))
        fates |= {old: Status("reworded", "info") for old, _ in changes.reworded}

    def record(text: str) -> Record:
        return replace(_entry(copy, text), status=fates.get(text))

    cause = copy.content.bad_encoding
    return Collection.of(
        paged(copy.content.entries, record),
        "entries in the copy",
        heading="Entry",
        empty="The file was empty." if copy.is_held else "The backup does not hold this file.",
        notes=[f"{copy.backup.path}: in this copy, {cause}."] if cause else [],
    )


def title_of(file: MemoryFile | OldCopy) -> str:
    return f"{file.profile} · {file.kind.file_name}"


def entries_of(files: Sequence[MemoryFile]) -> list[Entry]:
    return [(file, number + 1) for file in files for number in range(len(file.entries))]


def file_notes(files: Sequence[MemoryFile]) -> list[str]:
    notes: list[str] = []
    for file in files:
        notes += [trouble.cause for trouble in troubles(file)]
        if file.content.loose_separator:
            notes.append(f"{file.path}: {LOOSE_SEPARATOR}.")
        if file.config_problem:
            notes.append(f"{file.config_problem}, so the default limits apply.")
    return notes


def unread(snapshot: Snapshot) -> list[str]:
    problems = [file.problem for file in snapshot.files]
    problems += [folder.problem for folder in snapshot.folders]
    return [f"{problem}." for problem in problems if problem and not problem.missing]


def without_memories(error: Unreadable) -> Collection:
    return unavailable(error).but(empty=NO_MEMORIES if error.missing else "")


def file_record(file: MemoryFile) -> Record:
    href, chars = url("memory", file.id), file.chars
    origin = "the default" if file.limit_is_default else "from config.yaml"
    works = None if file.problem else file.enabled and not file.blocker
    return Record(
        file.id,
        title_of(file),
        href=href,
        status=status_of(file),
        fields=[
            Field("profile", "Profile", file.profile, column=False),
            Field("kind", "Kind", file.kind.key, column=False),
            Field("used", "Used", file.share, "share", gauge=True, hint="Rounded down."),
            Field("entries", "Entries", None if file.problem else len(file.entries), "count", href),
            Field("chars", "Characters", chars, "count", hint=CHARS_RULE),
            Field(
                "limit",
                "Limit",
                file.limit,
                "count",
                hint=f"The setting {file.kind.limit_setting}, else Hermes's default.",
                shown=f"{file.limit:,} (default)" if file.limit_is_default else "",
            ),
            Field("limit_source", "Limit is", origin, column=False),
            Field("free", "Room for a new entry", file.free, "count", column=False),
            Field("loaded", "Loaded", works, column=False),
            Field("editable", "Agent can edit", works and file.is_editable, column=False),
            Field("repeats", "Repeats dropped", file.content.repeats, "count", column=False),
            Field("modified_at", "Changed", file.modified, "time"),
            Field("path", "Path", str(file.path), column=False, copy=True),
        ],
    )


def entry_title(entry: Entry) -> str:
    return f"{title_of(entry[0])} #{entry[1]}"


def entry_record(context: Context, entry: Entry) -> Record:
    file, number = entry
    text, entry_id = file.entries[number - 1], file.entry_id(number)
    is_withheld = number == 1 and file.has_harmful_mark
    withheld = "the invisible byte order mark, U+FEFF" if is_withheld else None
    return Record(
        entry_id,
        entry_title(entry),
        body=text,
        href=url("memory", entry_id),
        status=Status("withheld", "warn") if withheld else None,
        fields=[
            Field("profile", "Profile", file.profile, column=False),
            Field("file", "File", file.kind.file_name, href=url("memory", file.id), column=False),
            Field("number", "Position", number, "count", column=False),
            Field("chars", "Characters", len(text), "count"),
            Field(
                "share", "Of the limit", len(text) / file.limit if file.limit > 0 else None, "share"
            ),
            *_writer(context, file, text),
            Field("withheld", "Withheld for", withheld, column=False),
        ],
    )


def _writer(context: Context, file: MemoryFile, text: str) -> list[Field]:
    profile = context.profile(file.profile)
    found = writers(context, profile) if profile else None
    write = found.of_entry(file.kind.file_name, text) if found else None
    session = Field("written_in", "Written in", None, hint=_NO_WRITER)
    if write:
        href = context.href("sessions", write.session, file.profile, message=write.message)
        session = session._replace(value=write.session, href=f"{href}#message-{write.message}")
    elif found and found.pending:
        session = session._replace(shown="still searching")
    return [
        session,
        Field("written_at", "Written", write.at if write else None, "time"),
    ]


def files_collection(snapshot: Snapshot) -> Collection:
    if snapshot.absence:
        return without_memories(snapshot.absence)
    misnamed = [
        f"{folder.path / name} is not loaded: Hermes reads {kind.file_name}, in that exact case."
        for folder in snapshot.folders
        for name in folder.unread
        for kind in KINDS
        if name.lower() == kind.file_name.lower()
    ]
    return Collection.of(
        paged(snapshot.files, file_record),
        "MEMORY.md and USER.md files",
        description=STALE_COPY,
        heading="File",
        empty=NO_MEMORIES,
        notes=[*file_notes(snapshot.files), *misnamed],
    )


def entries_collection(context: Context, snapshot: Snapshot) -> Collection:
    if problem := snapshot.read_failure or snapshot.absence:
        return without_memories(problem)
    return Collection.of(
        paged(entries_of(snapshot.files), partial(entry_record, context)),
        f"entries: {_ENTRIES_RULE}",
        heading="Entry",
        empty="The agent has saved nothing here. Ask it to remember something.",
        notes=file_notes(snapshot.files),
        incomplete=unread(snapshot),
    )


def kinds_collection(snapshot: Snapshot) -> Collection:
    if snapshot.absence:
        return without_memories(snapshot.absence)

    def record(kind: Kind) -> Record:
        files = [file for file in snapshot.files if file.kind == kind]
        known = any(not file.problem for file in files)
        entries = sum(len(file.entries) for file in files) if known else None
        chars = sum(file.content.chars for file in files) if known else None
        only = files[0].profile if len(snapshot.folders) == 1 else None
        href = url("memory", profile=only, kind=kind.key)
        return Record(
            kind.key,
            kind.file_name,
            kind.about,
            href=href,
            fields=[
                Field("files", "Files", len(files), "count", href),
                Field("entries", "Entries", entries, "count", f"{href}&collection=entries"),
                Field("chars", "Characters", chars, "count", column=False),
            ],
        )

    present = [kind for kind in KINDS if any(file.kind == kind for file in snapshot.files)]
    return Collection.of(
        paged(present, record),
        "kinds of memory file in use",
        heading="Kind",
        empty=NO_MEMORIES,
    )


def file_page(context: Context, snapshot: Snapshot, file: MemoryFile) -> Detail:
    copies = [copy for copy in snapshot.copies if copy.file_id == file.id]
    own = replace(snapshot, files=[file], copies=copies)
    others = [other for other in snapshot.files if other.kind == file.kind and other is not file]
    elsewhere = Collection.of(
        paged(others, file_record),
        f"other profiles that have a {file.kind.file_name}",
        heading="File",
        empty=f"No other profile has a {file.kind.file_name}.",
    )
    parts = [
        Part(
            "entries",
            "Entries",
            lambda: entries_collection(context, own).but(description=STALE_COPY),
        ),
        Part("history", "Old copies", lambda: copies_collection(context, own)),
        Part("profiles", "In other profiles", lambda: elsewhere),
    ]
    record = replace(file_record(file), subtitle=f"{file.kind.about}.")
    return Detail(record, parts, sources=[source(file.kind.file_name, file.path)])


def entry_page(context: Context, file: MemoryFile, number: int, asked: str) -> Detail:
    record = entry_record(context, (file, number))
    beside = [(file, other) for other in (number - 1, number + 1) if 0 < other <= len(file.entries)]
    neighbours = Collection.of(
        paged(beside, partial(entry_record, context)),
        "entries just before and after this one",
        heading="Entry",
        empty="This is the file's only entry.",
        notes=file_notes([file]),
    )
    opening = clip(Masked(mask(record.body).partition("\n")[0]), 70)
    place = f"Number {number:,} of {plural(len(file.entries), 'entry', 'entries')}."
    return Detail(
        replace(record, title=opening, subtitle=place),
        [Part("neighbours", "Neighbours", lambda: neighbours)],
        crumbs=[Link(url("memory", file.id), title_of(file))],
        ids=(record.id, f"{file.id}/{number}", asked),
        sources=[source(file.kind.file_name, file.path)],
    )
