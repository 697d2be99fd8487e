"""The page of a note, read afresh from its file, and the page of an attachment."""

import json
from dataclasses import replace
from functools import partial
from typing import Any

from hermes.portal.domains.parts import Detail, Part, unavailable
from hermes.portal.domains.vault.boards import board_parts
from hermes.portal.domains.vault.links import page_targets, resolved_links, targets_in
from hermes.portal.domains.vault.lists import backlinks_field, note_badges, note_fields, note_rows
from hermes.portal.model import Collection, Count, Field, Link, Record, Source, Status
from hermes.portal.paging import paged
from hermes.portal.query import Query
from hermes.portal.readers.vault.files import VaultFile, read_note
from hermes.portal.readers.vault.notes import Note, Vault, missing_key, missing_name, summary_of
from hermes.portal.readers.vault.pictures import picture_refusal
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, source
from hermes.portal.text.markdown_notes import NoteTargets
from hermes.portal.text.mask import mask
from hermes.portal.text.notes import ParsedNote, parse_note, property_links
from hermes.portal.text.urls import url
from hermes.portal.text.wiki_links import NoteLink, without_extension

_TAG_LINKS = 30


def note_page(files: Files, vault: Vault, known: Note, query: Query) -> Detail:
    backlinks = Part("backlinks", "Backlinks", partial(_backlinks, vault, known.path), 20)
    sources = [source("note", vault.root / known.on_disk)]
    try:
        parsed = parse_note(read_note(files, vault.root, known.on_disk))
    except Unreadable as error:
        return _unread_page(vault, known, error.again(), backlinks, sources)
    note = summary_of(known, parsed)
    targets = page_targets(files, vault, note.path, parsed)
    text = Record("text", "The note as text", body=parsed.body, format="markdown", targets=targets)
    record = Record(
        note.path,
        note.name,
        badges=note_badges(vault, note),
        fields=note_fields(vault, note),
        links=[Link(url("vault", tag=tag), f"#{tag}") for tag in note.tags[:_TAG_LINKS]],
        href=url("vault", note.path),
    )
    parts = [
        Part("links-out", "Links out", partial(_links_out, vault, note), 20, half=True),
        Part("properties", "Properties", partial(_properties, parsed, targets), 50, half=True),
        backlinks,
    ]
    if note.board:
        record = replace(record, children=[text])
        parts[:0] = board_parts(vault, note, query)
    else:
        record = replace(record, body=text.body, format="markdown", targets=targets)
    return Detail(record, parts, crumbs=_crumbs(note.folder), sources=sources)


def attachment_page(vault: Vault, file: VaultFile) -> Detail:
    folder, _, name = file.path.rpartition("/")
    refusal, embed = picture_refusal(file), [NoteLink("", "", "", 0, 0, is_embed=True)]
    record = Record(
        file.path,
        name,
        f"An attachment. It is not shown, because {refusal}." if refusal else "",
        body="" if refusal else "![[#|The picture]]",
        format="markdown",
        targets=targets_in(vault, file.path, embed),
        href=url("vault", file.path),
        fields=[
            Field("size", "Size", file.size, "bytes"),
            Field("modified", "Changed", file.modified, "time"),
            backlinks_field(vault, file.path),
            Field("path", "Path", str(vault.root / file.on_disk), copy=True),
        ],
    )
    parts = [Part("backlinks", "Backlinks", partial(_backlinks, vault, file.path))]
    return Detail(record, parts, crumbs=_crumbs(folder))


def _unread_page(
    vault: Vault, known: Note, error: Unreadable, backlinks: Part, sources: list[Source]
) -> Detail:
    record = Record(
        known.path,
        known.name,
        f"Not read: {error.cause}.",
        fields=note_fields(vault, known._replace(problem=error.cause)),
        href=url("vault", known.path),
    )
    unknown = partial(unavailable, error)
    parts = [
        Part("links-out", "Links out", unknown),
        backlinks,
        Part("properties", "Properties", unknown),
    ]
    return Detail(record, parts, crumbs=_crumbs(known.folder), sources=sources)


def _crumbs(folder: str) -> list[Link]:
    parts = folder.split("/") if folder else []
    return [
        Link(url("vault", folder="/".join(parts[:end])), name) for end, name in enumerate(parts, 1)
    ]


def _links_out(vault: Vault, note: Note) -> Collection:
    found: dict[tuple[bool, str], tuple[str, bool]] = {}
    for target in note.targets:
        if path := vault.resolver.resolve(target, note.path):
            found[True, path] = path, True
        else:
            found.setdefault((False, missing_key(target)), (missing_name(target), False))

    def record(link: tuple[str, bool]) -> Record:
        path, resolved = link
        if not resolved:
            status = Status("not found", "warn")
        else:
            status = Status("note", "ok") if path in vault.notes else Status("attachment", "info")
        return Record(
            path,
            without_extension(path),
            badges=["this note"] if resolved and path == note.path else [],
            status=status,
            href=url("vault", path) if resolved else _linking_to(vault, path),
            fields=[Field("resolved", "Resolved", resolved, column=False)],
        )

    return Collection.of(
        paged(list(found.values()), record),
        "distinct targets of its links and embeds, itself included",
        heading="Target",
        empty="This note links to nothing in the vault.",
    )


def _linking_to(vault: Vault, missing: str) -> str:
    return url("vault", missing=missing) if missing_key(missing) in vault.missing else ""


def _backlinks(vault: Vault, path: str) -> Collection:
    notes = (vault.notes[each] for each in vault.backlinks.get(path, ()))
    return Collection.of(
        note_rows(vault, sorted(notes, key=lambda note: -note.modified)),
        "other notes that link here or embed it, the most recently changed first",
        heading="Note",
        empty="No other note links here.",
    )


def _properties(parsed: ParsedNote, targets: NoteTargets) -> Collection:
    def record(pair: tuple[Any, Any]) -> Record:
        name, value = str(pair[0]), pair[1]
        text, written = _masked_value(name, value), list(property_links(value))
        links, items = (
            resolved_links(targets, written),
            value if isinstance(value, list) else [value],
        )
        field = Field("value", "Value", text)
        if written and len(written) == len(items) and not isinstance(value, dict):
            field = field._replace(shown=_masked_value(name, [e.label for e in written]) or "")
        if len(items) == len(links) == 1:
            field = field._replace(href=links[0].href)
        return Record(mask(name), name, fields=[field], links=links)

    if parsed.problem:
        problem = f"The properties were not read: {parsed.problem}."
        return Collection(
            Count(None, "unavailable -- the properties do not parse"), notes=[problem]
        )
    return Collection.of(
        paged(list(parsed.properties.items()), record),
        "properties in the block that opens the note",
        heading="Property",
        empty="This note has no properties.",
    )


def _masked_value(name: str, value: object) -> str | None:
    """A value is masked beside its name, since `password: x` is known only by the name."""
    if value is None:
        return None
    items = value if isinstance(value, list) else [value]
    texts = (
        each if isinstance(each, str) else json.dumps(each, ensure_ascii=False, default=str)
        for each in items
    )
    return ", ".join(mask(f"{name}: {text}").removeprefix(f"{name}: ") for text in texts)
