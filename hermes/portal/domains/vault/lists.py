"""The vault's collections: notes, tasks, folders, tags, hubs and broken links."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from hermes.portal.domains.vault.links import targets_in
from hermes.portal.domains.vault.selection import TOP, Folder, Selection
from hermes.portal.model import Collection, Count, Field, Link, Record, Rows
from hermes.portal.paging import paged
from hermes.portal.query import Query
from hermes.portal.readers.vault.files import Omission
from hermes.portal.readers.vault.notes import Missing, Note, Vault
from hermes.portal.text.markdown import title_html
from hermes.portal.text.markdown_inline import plain_text
from hermes.portal.text.markdown_notes import NoteTargets, line_anchor
from hermes.portal.text.mask import Masked, mask, preview
from hermes.portal.text.notes import Task
from hermes.portal.text.urls import url
from hermes.portal.text.wiki_links import links_in

OPEN_TASKS = "open boxes and cards, without those in finished or archived cards or excluded notes"
FILLED_BOXES = "boxes that are ticked, in progress or cancelled"
BROKEN_LINKS = "distinct link targets that match no file, without those in excluded notes"
_BACKLINKS = "Other notes that link to this one or embed it."
_NAMED_SOURCES = 3
_LONGEST_TITLE = 400


def folder_field(note: Note) -> Field:
    folder, shown = note.folder or TOP, "" if note.folder else "Top level"
    return Field("folder", "Folder", folder, href=url("vault", folder=folder), shown=shown)


def backlinks_field(vault: Vault, path: str) -> Field:
    href = url("vault", path, collection="backlinks")
    count = len(vault.backlinks.get(path, ()))
    return Field("backlinks", "Backlinks", count, "count", href if count else "", hint=_BACKLINKS)


def note_fields(vault: Vault, note: Note) -> list[Field]:
    known = not note.problem
    return [
        folder_field(note),
        Field("tags", "Tags", note.tags if known else None),
        backlinks_field(vault, note.path),
        Field(
            "open_tasks",
            "Unticked",
            note.open_boxes if known else None,
            "count",
            hint="List items that start with [ ], outside code and comments.",
        ),
        Field("modified", "Changed", note.modified, "time"),
        Field("size", "Size", note.size, "bytes", column=False),
        Field("aliases", "Aliases", note.aliases if known else None, column=False),
    ]


def note_badges(vault: Vault, note: Note) -> list[str]:
    excluded = "excluded in Obsidian" if note.path in vault.excluded else ""
    return ["board" if note.board else "", excluded]


def note_record(vault: Vault, note: Note) -> Record:
    return Record(
        note.path,
        note.name,
        f"Not read: {note.problem}." if note.problem else "",
        badges=note_badges(vault, note),
        fields=note_fields(vault, note),
        href=url("vault", note.path),
    )


def note_rows(
    vault: Vault, notes: Sequence[Note], make: Callable[[Note], Record] | None = None
) -> Rows:
    return paged(
        notes,
        make or partial(note_record, vault),
        {
            "title": lambda note: note.name,
            "folder": lambda note: note.folder,
            "tags": lambda note: ", ".join(note.tags) or None,
            "backlinks": lambda note: len(vault.backlinks.get(note.path, ())),
            "open_tasks": lambda note: None if note.problem else note.open_boxes,
            "modified": lambda note: note.modified,
            "size": lambda note: note.size,
        },
    )


def notes_collection(own: Selection) -> Collection:
    order = "names that match first, then" if own.wanted.q else "the"
    return Collection.of(
        note_rows(own.vault, own.notes),
        f"Markdown notes, {order} most recently changed first",
        heading="Note",
        empty="This folder holds no Markdown notes. Is it the vault?",
    )


def line_record(vault: Vault, note: Note, line: int, text: str) -> Record:
    """A task or a card: titled by its Markdown, it opens its note at its line."""
    shown, targets = mask(text, _LONGEST_TITLE), targets_in(vault, note.path, links_in(text))
    words = title_words(shown, targets)
    return Record(
        f"{note.path}:{line}",
        words or "(no text)",
        href=f"{url('vault', note.path)}#{line_anchor(line)}",
        targets=targets,
        title_markdown=shown if words else "",
    )


def title_words(text: Masked, targets: NoteTargets) -> str:
    return preview(plain_text(title_html(text, targets).replace("<br>", " ")), _LONGEST_TITLE)


def tasks_collection(own: Selection) -> Collection:
    def record(pair: tuple[Note, Task]) -> Record:
        note, task = pair
        fields = [
            Field("note", "Note", note.path, href=url("vault", note.path), shown=note.name),
            Field("line", "Line", task.line, "count"),
            Field("modified", "Note changed", note.modified, "time"),
        ]
        return replace(line_record(own.vault, note, task.line, task.text), fields=fields)

    return Collection.of(
        paged(own.tasks, record),
        OPEN_TASKS,
        heading="Task",
        extra_counts=[
            Count(own.totals.open_boxes, "open boxes as written, those of all cards included"),
            Count(own.totals.checked_boxes, FILLED_BOXES),
        ],
        empty="No note has an open box.",
    )


def folders_collection(own: Selection, query: Query) -> Collection:
    def record(folder: Folder) -> Record:
        href = query.where(folder=folder.path).url("/vault")
        chosen = folder.path.lower() == query.get("folder").strip("/").lower()
        return Record(
            folder.path,
            "Top level" if folder.path == TOP else folder.path,
            "without the folders below it" if chosen and len(own.folders) > 1 else "",
            href=href,
            fields=[
                Field("notes", "Notes", folder.notes, "count", "" if chosen else href),
                Field("size", "Size", folder.size, "bytes"),
                Field("modified", "Changed", folder.modified, "time"),
            ],
        )

    return Collection.of(
        paged(own.folders, record),
        "folders at this level that hold notes; each note counts in one",
        heading="Folder",
        empty="There are no notes.",
    )


def tags_collection(own: Selection, query: Query) -> Collection:
    def record(pair: tuple[str, int]) -> Record:
        tag, notes = pair
        href = query.where(tag=tag).url("/vault")
        hint = "Notes with this tag, or with one nested under it."
        fields = [Field("notes", "Notes", notes, "count", href, hint=hint)]
        return Record(tag, f"#{tag}", fields=fields, href=href)

    return Collection.of(
        paged(own.tags, record),
        "distinct tags in properties and text, whatever their case",
        heading="Tag",
        empty="No note has a tag.",
    )


def hubs_collection(own: Selection) -> Collection:
    def record(note: Note) -> Record:
        fields = [folder_field(note), backlinks_field(own.vault, note.path)]
        return Record(note.path, note.name, fields=fields, href=url("vault", note.path))

    return Collection.of(
        paged(own.hubs, record),
        "notes that another note links to, the most linked first",
        heading="Note",
        empty="No note links to another.",
    )


def broken_collection(own: Selection, query: Query) -> Collection:
    def record(missing: Missing) -> Record:
        href = query.where(missing=missing.target).url("/vault")
        named = (own.vault.notes[path] for path in missing.sources[:_NAMED_SOURCES])
        return Record(
            missing.target,
            missing.target,
            href=href,
            fields=[Field("notes", "Linked from", len(missing.sources), "count", href)],
            links=[Link(url("vault", note.path), note.name) for note in named],
        )

    return Collection.of(
        paged(own.missing, record),
        BROKEN_LINKS,
        heading="Target",
        empty="Every link leads to a file.",
    )


def unread_collection(own: Selection) -> Collection:
    def record(omission: Omission) -> Record:
        href = url("vault", omission.path) if omission.path in own.vault.notes else ""
        fields = [Field("cause", "Cause", omission.cause)]
        return Record(omission.path or TOP, omission.path or TOP, fields=fields, href=href)

    return Collection.of(
        paged(own.omissions, record),
        "files, folders and links in the whole vault that were not read",
        heading="Path",
        empty="Everything was read.",
    )
