"""The memory files as they are now: their lists, and the pages of a file and of an entry."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from hermes.portal.domains.memory import verdicts
from hermes.portal.domains.memory.history import copies_collection
from hermes.portal.domains.memory.snapshot import Snapshot
from hermes.portal.domains.parts import Detail, Part, unavailable
from hermes.portal.model import Collection, Field, Link, Record, Status
from hermes.portal.paging import paged
from hermes.portal.readers.activity.writers import writers
from hermes.portal.readers.memory.entries import KINDS, Kind, MemoryFile
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import source
from hermes.portal.text.mask import Masked, clip, mask
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import url

Entry = tuple[MemoryFile, int]  # numbered from 1

STALE_COPY = "A running session may hold an older copy: the agent reads these files as it starts."
CHARS_RULE = "Characters of the distinct entries, plus 3 for each separator, as Hermes counts."
NO_MEMORIES = "The agent writes MEMORY.md and USER.md when it first saves something to memory."
_NO_WRITER = (
    "The conversation whose memory call wrote this text. A background review, an approved"
    " pending write and an edit by hand leave no message."
)
_ENTRIES_RULE = "distinct, non-empty pieces between lines that hold only §"


def title_of(file: MemoryFile) -> str:
    return f"{file.profile} · {file.kind.file_name}"


def entries_of(files: Sequence[MemoryFile]) -> list[Entry]:
    return [(file, number + 1) for file in files for number in range(len(file.entries))]


def file_notes(files: Sequence[MemoryFile]) -> list[str]:
    notes: list[str] = []
    for file in files:
        notes += [each.cause for each in verdicts.troubles(file)]
        if file.content.loose_separator:
            notes.append(f"{file.path}: {verdicts.LOOSE_SEPARATOR}.")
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
        status=verdicts.status_of(file),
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
            Field("loaded", "Loaded", works, column=False, added=True),
            Field(
                "editable", "Agent can edit", works and file.is_editable, column=False, added=True
            ),
            Field("repeats", "Repeats dropped", file.content.repeats, "count", column=False),
            Field("modified_at", "Changed", file.modified, "time"),
            Field("path", "Path", str(file.path), column=False, copy=True),
        ],
    )


def entry_title(entry: Entry) -> str:
    return f"{title_of(entry[0])} #{entry[1]}"


def entry_record(context: Context, entry: Entry) -> Record:
    file, number = entry
    text, withheld = file.entries[number - 1], verdicts.withheld_for(file, number)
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
            Field(
                "withheld",
                "Withheld for",
                withheld and _as_shown(withheld, text),
                column=False,
                added=True,
            ),
        ],
    )


def _as_shown(words: str, text: str) -> str:
    """A part of a secret would not be masked by itself."""
    return words if mask(text) == text or words in mask(text) else "its wording"


def _writer(context: Context, file: MemoryFile, text: str) -> list[Field]:
    profile = context.profile(file.profile)
    found = writers(context, profile) if profile else None
    write = found.of_entry(file.kind.file_name, text) if found else None
    session = Field("written_in", "Written in", None, hint=_NO_WRITER, added=True)
    if write:
        href = context.href("sessions", write.session, file.profile, message=write.message)
        session = session._replace(value=write.session, href=f"{href}#message-{write.message}")
    elif found and found.pending:
        session = session._replace(shown="still searching")
    return [
        session,
        Field("written_at", "Written", write.at if write else None, "time", added=True),
    ]


def _unread_stores(context: Context, files: Sequence[MemoryFile]) -> list[str]:
    names = {file.profile for file in files}
    found = (writers(context, each).problem for each in context.profiles() if each.name in names)
    return [
        f"{each}, so who wrote the entries is unknown."
        for each in found
        if each and not each.missing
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


def file_page(context: Context, snapshot: Snapshot, file: MemoryFile) -> Detail:
    copies = [each for each in snapshot.copies if each.file_id == file.id]
    own = replace(snapshot, files=[file], copies=copies)
    others = [each for each in snapshot.files if each.kind == file.kind and each is not file]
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
