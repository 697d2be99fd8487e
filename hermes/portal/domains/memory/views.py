"""The memory files as they are now, and their old copies, as records and pages."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from hermes.portal.domains.memory.reader.backups import (
    MAX_COMPARED_PAIRS,
    RULE,
    Backup,
    Changes,
    OldCopy,
    Snapshot,
    signed_lines,
)
from hermes.portal.domains.memory.reader.entries import BYTE_ORDER_MARK, KINDS, Kind, MemoryFile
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
_MAX_NAMED = 5
_WITHHELD = Status("partly withheld", "warn")
_NO_BACKUPS = (
    'History comes from backups. Make one with "hermes backup"; "hermes update --backup" makes '
    "one too."
)
_MEMORY_NAMES = {kind.file_name for kind in KINDS}
Entry = tuple[MemoryFile, int]  # numbered from 1
STALE_COPY = "A running session may hold an older copy: the agent reads these files as it starts."
CHARS_RULE = "Characters of the distinct entries, plus 3 for each separator, as Hermes counts."
NO_MEMORIES = "The agent writes MEMORY.md and USER.md when it first saves something to memory."
_NO_WRITER = (
    "The conversation whose memory call wrote this text. A background review, an approved"
    " pending write and an edit by hand leave no message."
)
_ENTRIES_RULE = "distinct, non-empty pieces between lines that hold only §"


class Trouble(NamedTuple):
    kind: str
    status: Status
    title: str
    cause: str
    fix: str


def troubles(file: MemoryFile) -> Iterator[Trouble]:
    """The worst first. How full it is is not among them."""
    name = file.kind.file_name
    if file.problem or not file.enabled:
        return
    if blocker := file.blocker:
        fix = "Open the file in an editor and save it as UTF-8."
        yield Trouble(
            "memory_unloadable",
            Status("cannot be loaded", "bad"),
            f"Hermes loads neither memory file, because of {blocker.subject}",
            f"{blocker.path}: {blocker.cause}, so the agent starts with neither memory file.",
            fix if blocker.path.suffix == ".md" else f"Set {blocker.subject} to a plain number.",
        )
        return
    if file.content.blocked:
        yield _blocked(file)
    elif file.logged_block:
        yield Trouble(
            "memory_blocked",
            _WITHHELD,
            f"Hermes keeps an entry of {name} from the agent",
            f"{file.path}: Hermes logged that it blocked an entry for {file.logged_block}.",
            "Reword the entry that reads like an order to the model.",
        )
    if not file.is_editable:
        cause = "an entry is longer than the whole limit"
        fix = "Shorten that entry in an editor, or raise the limit."
        if file.content.untidy:
            cause = "there are blank lines or spaces around a § line, or an empty entry"
            fix = "Remove them in an editor, so that each § stands alone between two entries."
        yield Trouble(
            "memory_not_editable",
            Status("cannot be edited", "warn"),
            f"Hermes refuses to replace or remove entries of {name}",
            f"{file.path}: {cause}, so Hermes refuses to replace or remove entries.",
            fix,
        )


def _blocked(file: MemoryFile) -> Trouble:
    blocked, name = file.content.blocked, file.kind.file_name
    numbers = ", ".join(f"#{number}" for number in list(blocked)[:_MAX_NAMED])
    numbers += f" and {len(blocked) - _MAX_NAMED:,} more" if len(blocked) > _MAX_NAMED else ""
    has_mark = blocked.get(1) == BYTE_ORDER_MARK
    cause = "a byte order mark (BOM) or wording" if has_mark else "wording or a hidden character"
    return Trouble(
        "memory_blocked",
        _WITHHELD,
        f"Hermes keeps {plural(len(blocked), 'entry', 'entries')} of {name} from the agent",
        f"{file.path}: Hermes takes {cause} in {numbers} for prompt injection.",
        "Save the file as UTF-8 without a BOM."
        if has_mark
        else "Reword it. The entry's page names the words.",
    )


def withheld_for(file: MemoryFile, number: int) -> str | None:
    found = file.content.blocked.get(number)
    if found == BYTE_ORDER_MARK:
        return f"the invisible byte order mark, {found}"
    return f"the invisible character {found}" if found and found.startswith("U+") else found


def status_of(file: MemoryFile) -> Status:
    if file.problem:
        return Status("unreadable", "bad")
    if not file.enabled:
        return Status("switched off", "idle")
    trouble = next(troubles(file), None)
    if file.content.chars > file.limit and not file.blocker:
        return Status("over the limit", "bad")
    if trouble:
        return trouble.status
    if file.is_full:
        return Status("full" if file.percent == 100 else "nearly full", "warn")
    return Status("has room", "ok") if file.entries else Status("empty", "idle")


def backup_notes(backups: Sequence[Backup]) -> list[str]:
    unread = [f"{backup.problem}." for backup in backups if backup.problem]
    return [*unread, *(note for backup in backups for note in backup.skipped)]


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
    if snapshot.backups and all(backup.problem for backup in snapshot.backups):
        return snapshot.backups[0].problem
    return snapshot.backups_problem


def _without_backups(problem: Unreadable) -> Collection:
    return replace(unavailable(problem), empty=_NO_BACKUPS if problem.missing else "")


def _state_snapshots(snapshot: Snapshot) -> tuple[str, list[str]]:
    """What the manifests say about memories: a sentence, and a note for each exception."""
    without, notes = 0, []
    for _, pair in snapshot.state_snapshots:
        if pair.problem:
            notes.append(f"{pair.problem}, so what that state snapshot holds is unknown.")
        elif any(name.rpartition("/")[2] in _MEMORY_NAMES for name in pair.files):
            notes.append(f"{pair.path}: its manifest lists a memory file, which is not read here.")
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


def title_of(file: MemoryFile) -> str:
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


def unread(files: Sequence[MemoryFile]) -> list[str]:
    return [f"{file.problem}." for file in files if file.problem]


def without_memories(error: Unreadable) -> Collection:
    return replace(unavailable(error), empty=NO_MEMORIES if error.missing else "")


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
    text, withheld = file.entries[number - 1], withheld_for(file, number)
    return Record(
        file.entry_id(number),
        entry_title(entry),
        body=text,
        href=url("memory", file.entry_id(number)),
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
            Field("withheld", "Withheld for", withheld and _as_shown(withheld, text), column=False),
        ],
    )


def _as_shown(words: str, text: str) -> str:
    """A part of a secret would not be masked by itself."""
    return words if mask(text) == text or words in mask(text) else "its wording"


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


def _unread_stores(context: Context, files: Sequence[MemoryFile]) -> list[str]:
    names = {file.profile for file in files}
    found = (
        writers(context, profile).problem for profile in context.profiles() if profile.name in names
    )
    return [
        f"{problem}, so who wrote the entries is unknown."
        for problem in found
        if problem and not problem.missing
    ]


def files_collection(snapshot: Snapshot) -> Collection:
    if not snapshot.files and snapshot.absence:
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
        incomplete=unread(snapshot.files),
    )


def entries_collection(context: Context, snapshot: Snapshot) -> Collection:
    if problem := snapshot.read_failure if snapshot.files else snapshot.absence:
        return without_memories(problem)
    return Collection.of(
        paged(entries_of(snapshot.files), partial(entry_record, context)),
        f"entries: {_ENTRIES_RULE}",
        heading="Entry",
        empty="The agent has saved nothing here. Ask it to remember something.",
        notes=[*file_notes(snapshot.files), *_unread_stores(context, snapshot.files)],
        incomplete=unread(snapshot.files),
    )


def kinds_collection(snapshot: Snapshot) -> Collection:
    if not snapshot.files and snapshot.absence:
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
        paged(present, record), "kinds of memory file in use", heading="Kind", empty=NO_MEMORIES
    )


def file_page(context: Context, snapshot: Snapshot, file: MemoryFile) -> Detail:
    copies = [copy for copy in snapshot.copies if copy.file_id == file.id]
    own = replace(snapshot, files=[file], copies=copies)
    others = [other for other in snapshot.files if other.kind == file.kind and other is not file]
    parts = [
        Part(
            "entries",
            "Entries",
            lambda: replace(entries_collection(context, own), description=STALE_COPY),
        ),
        Part("history", "Old copies", lambda: copies_collection(own)),
        Part(
            "profiles",
            "In other profiles",
            lambda: Collection.of(
                paged(others, file_record),
                f"other profiles that have a {file.kind.file_name}",
                heading="File",
                empty=f"No other profile has a {file.kind.file_name}.",
            ),
        ),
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
