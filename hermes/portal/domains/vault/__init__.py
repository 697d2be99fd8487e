"""The vault domain: Obsidian notes, their links, tasks and boards."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal

from hermes.portal.domains.base import SnapshotDomain
from hermes.portal.domains.parts import Detail, Part, tile, unavailable
from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.domains.vault import views
from hermes.portal.domains.vault.reader.index import (
    Location,
    Note,
    Omission,
    Vault,
    read_note,
    read_picture,
    read_vault,
    sample_vault,
    vault_location,
)
from hermes.portal.domains.vault.reader.notes import body_of
from hermes.portal.domains.vault.views import TOP, Selection, Wanted
from hermes.portal.model import (
    Collection,
    Count,
    Field,
    Finding,
    Observation,
    Record,
    Source,
    paged,
)
from hermes.portal.query import DEFAULT_LIMIT, Filter, Query, moments, within
from hermes.portal.sources.cache import Cache
from hermes.portal.sources.config import zone_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import signature, source
from hermes.portal.text.mask import excerpt, highlight, mask
from hermes.portal.text.numbers import plural
from hermes.portal.text.search_words import search_words
from hermes.portal.text.urls import url

HOW_TO_POINT = "Point at one with --vault PATH, $HERMES_VAULT or $OBSIDIAN_VAULT_PATH."
_MOST_OBSERVED = 20


def findings(vault: Vault, location: Location) -> Iterator[Finding]:
    if vault.problem and not vault.problem.missing:
        yield unreadable_finding(vault.problem, "default", "/vault")
    elif vault.problem and location.named_by:
        detail = f"{location.named_by} names {vault.root}, which does not exist."
        title = "The vault was not found"
        yield Finding(
            "vault_missing",
            "info",
            "default",
            title,
            "/vault",
            detail,
            fix=HOW_TO_POINT,
            subject="vault",
        )
    # One finding, as a wrong owner can make thousands of notes unreadable at once.
    if faults := [omission for omission in vault.omissions() if omission.is_fault]:
        first = Unreadable(vault.root / faults[0].path, faults[0].cause)
        finding = unreadable_finding(first, "default", "/vault?collection=unread")
        title = f"{len(faults):,} files and folders in the vault cannot be read"
        yield replace(finding, title=title if len(faults) > 1 else finding.title, subject="vault")


def observations(vault: Vault, location: Location) -> Iterator[Observation]:
    def seen(severity: Literal["drift", "warn", "info"], subject: str, detail: str) -> Observation:
        return Observation(severity, str(vault.root), subject, detail)

    if problem := vault.problem:
        absent: Literal["warn", "info"] = "warn" if location.named_by else "info"
        yield seen(absent if problem.missing else "drift", "vault.notes", problem.cause)
        return
    notes = [note for note in vault.notes.values() if not note.problem]
    links = sum(note.link_count for note in notes)
    listed = plural(len(vault.notes) + vault.unsampled, "note")
    how = "read as a sample" if vault.unsampled else "read"
    read = f"{len(notes):,} of {listed} {how}, with {plural(links, 'link')}"
    yield seen("warn" if vault.notes and not notes else "info", "vault.notes", read)
    if not links and (bracketed := sum(note.has_brackets for note in notes)):
        yield seen(
            "drift", "vault.hubs", f"[[ is in {plural(bracketed, 'note')}, but no link was read"
        )
    if bad := [
        note.path for note in notes if note.bad_properties and note.path not in vault.excluded
    ]:
        detail = f"the properties of {plural(len(bad), 'note')} do not parse, such as {bad[0]}"
        yield seen("warn", "vault.tags", detail)
    omissions = vault.omissions()
    for omission in omissions[:_MOST_OBSERVED]:
        yield seen("warn", omission.path, omission.cause)
    if rest := omissions[_MOST_OBSERVED:]:
        yield seen("warn", "vault.unread", f"{len(rest):,} more were not read")


_MENU_LENGTH = 200
_KEPT = 8  # selections, and notes' pages, for each snapshot
_NAMED_OMISSIONS = 3
_NEWEST_SHOWN = 12


class VaultDomain(SnapshotDomain[Vault]):
    key = "vault"
    title = "Vault"
    search_filters = ("from", "to")
    in_home = False
    summary = "The Obsidian notes that the agent reads and writes: links, tags, tasks and boards."
    headline = "notes"
    filters = (
        Filter("q", "Search", "Notes, and tasks, that hold every word", control="box"),
        Filter("folder", "Folder", "Notes in a folder or below it; `/` for those in none"),
        Filter("tag", "Tag", "Notes, and tasks, with a tag or one nested under it"),
        Filter("missing", "Broken link", "Notes that link to this missing target"),
    )

    def read(self) -> Vault:
        return self.sample() if self.context.only_findings else read_vault(self.context)

    def sample(self) -> Vault:
        return sample_vault(self.context)

    def sources(self, _query: Query) -> Sequence[Source]:
        path, named_by = vault_location(self.context)
        return [source("vault", path, f"from {named_by}" if named_by else "the default place")]

    def options(self, snapshot: Vault, key: str, _query: Query, /) -> Sequence[tuple[str, str]]:
        whole = self._select(snapshot, Wanted())
        if key == "folder":
            paths = (folder.path for folder in whole.folders[:_MENU_LENGTH])
            return [(path, "Top level" if path == TOP else path) for path in paths]
        if key == "tag":
            return sorted((tag, f"#{tag}") for tag, _ in whole.tags[:_MENU_LENGTH])
        return ()

    def summarise(self, snapshot: Vault, query: Query) -> Collection:
        if snapshot.problem:
            return _without_vault(snapshot.problem)
        own = self._selected(snapshot, query)
        which = "that match the filters" if any(own.wanted) else "in the vault"
        faults = _not_read([omission for omission in own.omissions if omission.is_fault])
        skipped = _not_read([omission for omission in own.omissions if not omission.is_fault])
        return Collection(
            Count(len(own.notes), f"Markdown notes {which}"),
            description=f"{plural(len(own.notes), 'note')} {which}, with "
            f"{plural(len(own.tasks), 'open task')} and {plural(len(own.missing), 'broken link')}.",
            incomplete=faults,
            notes=skipped,
            extra_counts=[
                Count(len(own.notes) - own.totals.unread, "notes that could be read"),
                Count(own.totals.links, "wiki links, embeds and Markdown links, repeats included"),
                Count(len(own.tasks), f"open items: {views.OPEN_TASKS}"),
                Count(own.totals.checked_boxes, views.FILLED_BOXES),
                Count(len(snapshot.attachments), "attachments in the whole vault"),
            ],
            metrics=[
                tile(query, "/vault", "notes", "Notes", len(own.notes), collection="notes"),
                Field("size", "Size", own.totals.size, "bytes", hint="Notes, not attachments."),
                tile(
                    query,
                    "/vault",
                    "open_tasks",
                    "Open tasks",
                    len(own.tasks),
                    views.OPEN_TASKS,
                    collection="tasks",
                ),
                tile(query, "/vault", "tags", "Tags", len(own.tags), collection="tags"),
                tile(
                    query,
                    "/vault",
                    "broken_links",
                    "Broken links",
                    len(own.missing),
                    views.BROKEN_LINKS,
                    collection="broken",
                ),
                tile(query, "/vault", "boards", "Boards", len(own.boards), collection="boards"),
            ],
        )

    def listings(self, snapshot: Vault, query: Query) -> Sequence[Part]:
        own, folder = self._selected(snapshot, query), query.get("folder")
        main = f"folder-{folder}" if folder else "notes"
        shown = 0 if query.filters else _NEWEST_SHOWN
        parts = [
            Part(main, "Notes", partial(self._notes, own), main_preview=shown, also="notes"),
            Part("kanban", "Board", partial(views.first_board, own, query), DEFAULT_LIMIT),
            Part("tasks", "Open tasks", partial(views.tasks_collection, own)),
            Part("folders", "Folders", partial(views.folders_collection, own, query), half=True),
            Part("tags", "Tags", partial(views.tags_collection, own, query), half=True),
            Part("hubs", "Most linked", partial(views.hubs_collection, own), half=True),
            Part("broken", "Broken links", partial(views.broken_collection, own, query), half=True),
            Part("boards", "Boards", partial(views.boards_collection, own), half=True),
            Part(
                "unread",
                "Not read",
                partial(views.unread_collection, own),
                half=True,
                narrowed=False,
            ),
        ]
        if not (problem := snapshot.problem):
            return parts
        absent = _without_vault(problem)
        first = replace(parts[0], build=lambda: absent)
        return [first, *(replace(part, build=lambda: absent, half=True) for part in parts[1:])]

    def page(self, snapshot: Vault, record_id: str, query: Query) -> Detail | None:
        if snapshot.problem and not snapshot.problem.missing:
            raise snapshot.problem.again()
        kept = self.derived(snapshot, "pages", lambda: Cache(_KEPT))
        for path in (record_id, unicodedata.normalize("NFC", record_id)):
            if note := snapshot.notes.get(path):
                build = partial(views.note_page, self.context.files, snapshot, note, query)
                key = (path, query.suffix, query.collection) if note.board else path
                return kept.get(key, build, version=signature(snapshot.root / note.on_disk))
            if file := snapshot.attachments.get(path):
                return views.attachment_page(snapshot, file)
        return None

    def picture(self, record_id: str, /) -> tuple[bytes, str] | None:
        vault = self.snapshot()
        file = vault.attachments.get(record_id)
        return read_picture(self.context.files, vault.root, file) if file else None

    def find(self, snapshot: Vault, text: str, query: Query) -> Collection:
        def hit(note: Note) -> Record:
            return Record(
                note.path,
                highlight(mask(note.name), search_words(text)),
                self._excerpt(snapshot, note, text),
                fields=[
                    views.folder_field(note),
                    Field("modified", "Changed", note.modified, "time"),
                ],
                href=url("vault", note.path),
            )

        zone, now = zone_of(self.context), self.context.now()
        notes = self._select(snapshot, Wanted(q=text)).notes
        span = moments(query, zone, now)
        return Collection.of(
            paged([note for note in notes if within(span, note.modified)], hit),
            "notes whose path or aliases hold every word, then those whose text does",
            heading="Note",
        )

    def inspect(self, snapshot: Vault, /) -> Iterable[Finding]:
        return findings(snapshot, vault_location(self.context))

    def audit(self, snapshot: Vault, /) -> Iterable[Observation]:
        return observations(snapshot, vault_location(self.context))

    def _notes(self, own: Selection) -> Collection:
        found, text = views.notes_collection(own), own.wanted.q
        if not text:
            return found

        def with_excerpt(note: Note) -> Record:
            record = views.note_record(own.vault, note)
            return replace(record, subtitle=self._excerpt(own.vault, note, text))

        return replace(found, rows=views.note_rows(own.vault, own.notes, with_excerpt))

    def _excerpt(self, vault: Vault, note: Note, text: str) -> str:
        with suppress(Unreadable):
            content = read_note(self.context.files, vault.root, note.on_disk)
            return excerpt(body_of(content), search_words(text))
        return f"Not read: {note.problem}." if note.problem else ""

    def _selected(self, vault: Vault, query: Query) -> Selection:
        return self._select(vault, Wanted(*map(query.get, Wanted._fields)))

    def _select(self, vault: Vault, wanted: Wanted) -> Selection:
        if not any(wanted):  # kept apart, so that searches never push it out
            return self.derived(
                vault, "whole", lambda: Selection(vault, wanted, self.context.files)
            )
        kept = self.derived(vault, "some", lambda: Cache(_KEPT))
        return kept.get(wanted, lambda: Selection(vault, wanted, self.context.files))


def _without_vault(problem: Unreadable) -> Collection:
    found = unavailable(problem)
    if not problem.missing:
        return found
    return replace(
        found,
        count=Count(None, "unavailable -- no vault was found"),
        notes=[f"There is no vault at {problem.path}. {HOW_TO_POINT}"],
    )


def _not_read(omissions: Sequence[Omission]) -> list[str]:
    named = [f"Not read: {path}: {cause}." for path, cause, _ in omissions[:_NAMED_OMISSIONS]]
    rest = len(omissions) - len(named)
    return [*named, f"{rest:,} more are listed under “Not read”."] if rest else named


def build_domain(context: Context) -> VaultDomain:
    return VaultDomain(context)
