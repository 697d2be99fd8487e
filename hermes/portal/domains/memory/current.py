"""The memory files as they are now: their lists, and the pages of a file and of an entry."""

from collections.abc import Sequence
from dataclasses import replace

from hermes.portal.domains.memory.history import copies_collection
from hermes.portal.domains.memory.snapshot import Snapshot
from hermes.portal.domains.parts import Detail, Part, unavailable
from hermes.portal.model import Collection, Field, Link, Record, Status
from hermes.portal.paging import paged
from hermes.portal.readers.memory.entries import DELIMITER, KINDS, Kind, MemoryFile
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import source
from hermes.portal.text.mask import Masked, clip, mask
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import url

Entry = tuple[MemoryFile, int]  # numbered from 1

STALE_COPY = "A running session may hold an older copy: the agent reads these files as it starts."
CHARS_RULE = "Characters of the distinct entries, plus 3 for each separator, as Hermes counts."
NO_MEMORIES = "The agent writes MEMORY.md and USER.md when it first saves something to memory."
_ENTRIES_RULE = "distinct, non-empty pieces between lines that hold only §"


def title_of(file: MemoryFile) -> str:
    return f"{file.profile} · {file.kind.file_name}"


def entries_of(files: Sequence[MemoryFile]) -> list[Entry]:
    return [(file, number + 1) for file in files for number in range(len(file.entries))]


def file_notes(files: Sequence[MemoryFile]) -> list[str]:
    notes: list[str] = []
    for file in files:
        notes += file.notes
        if file.problem:
            notes.append(f"{file.problem}.")
        if cause := file.content.bad_encoding:
            notes.append(f"{file.path}: {cause}, so Hermes cannot load it.")
    return notes


def without_memories(error: Unreadable) -> Collection:
    return replace(unavailable(error), empty=NO_MEMORIES if error.missing else "")


def file_record(file: MemoryFile) -> Record:
    href, chars = url("memory", file.id), file.chars
    origin = "the default" if file.limit_is_default else "from config.yaml"
    free = None if chars is None else max(0, file.limit - chars - len(DELIMITER) * bool(chars))
    return Record(
        file.id,
        title_of(file),
        href=href,
        status=_status(file),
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
            Field("free", "Room for a new entry", free, "count", column=False),
            Field("repeats", "Repeats dropped", file.content.repeats, "count", column=False),
            Field("modified_at", "Changed", file.modified, "time"),
            Field("path", "Path", str(file.path), column=False, copy=True),
        ],
    )


def _status(file: MemoryFile) -> Status:
    if file.problem:
        return Status("unreadable", "bad")
    if not file.enabled:
        return Status("switched off", "idle")
    if file.content.bad_encoding:
        return Status("cannot be loaded", "bad")
    if file.content.chars > file.limit:
        return Status("over the limit", "bad")
    if file.is_full:
        return Status("full" if file.percent == 100 else "nearly full", "warn")
    return Status("has room", "ok") if file.entries else Status("empty", "idle")


def entry_record(entry: Entry) -> Record:
    file, number = entry
    text, entry_id = file.entries[number - 1], f"{file.id}/{number}"
    return Record(
        entry_id,
        f"{title_of(file)} #{number}",
        body=text,
        href=url("memory", entry_id),
        fields=[
            Field("profile", "Profile", file.profile, column=False),
            Field("file", "File", file.kind.file_name, href=url("memory", file.id), column=False),
            Field("number", "Position", number, "count", column=False),
            Field("chars", "Characters", len(text), "count"),
            Field(
                "share", "Of the limit", len(text) / file.limit if file.limit > 0 else None, "share"
            ),
        ],
    )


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
    )


def entries_collection(snapshot: Snapshot) -> Collection:
    if problem := snapshot.read_failure if snapshot.files else snapshot.absence:
        return without_memories(problem)
    return Collection.of(
        paged(entries_of(snapshot.files), entry_record),
        f"entries: {_ENTRIES_RULE}",
        heading="Entry",
        empty="The agent has saved nothing here. Ask it to remember something.",
        notes=file_notes(snapshot.files),
    )


def kinds_collection(snapshot: Snapshot) -> Collection:
    if not snapshot.files and snapshot.absence:
        return without_memories(snapshot.absence)

    def record(kind: Kind) -> Record:
        files = [each for each in snapshot.files if each.kind == kind]
        known = any(not each.problem for each in files)
        entries = sum(len(each.entries) for each in files) if known else None
        chars = sum(each.content.chars for each in files) if known else None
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

    present = [kind for kind in KINDS if any(each.kind == kind for each in snapshot.files)]
    return Collection.of(
        paged(present, record), "kinds of memory file in use", heading="Kind", empty=NO_MEMORIES
    )


def file_page(snapshot: Snapshot, file: MemoryFile) -> Detail:
    copies = [each for each in snapshot.copies if each.file_id == file.id]
    own = replace(snapshot, files=[file], copies=copies)
    others = [each for each in snapshot.files if each.kind == file.kind and each is not file]
    parts = [
        Part(
            "entries", "Entries", lambda: replace(entries_collection(own), description=STALE_COPY)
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


def entry_page(file: MemoryFile, number: int) -> Detail:
    record = entry_record((file, number))
    beside = [(file, other) for other in (number - 1, number + 1) if 0 < other <= len(file.entries)]
    neighbours = Collection.of(
        paged(beside, entry_record),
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
        sources=[source(file.kind.file_name, file.path)],
    )
