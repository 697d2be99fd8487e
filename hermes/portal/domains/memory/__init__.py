"""The memory domain: what each agent remembers, how full it is, and how that has changed."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from hermes.portal.domains.base import SnapshotDomain
from hermes.portal.domains.memory import findings, views
from hermes.portal.domains.memory.reader.backups import (
    OldCopy,
    Snapshot,
    backups_folder,
    read_snapshot,
)
from hermes.portal.domains.memory.reader.entries import FULL_PERCENT, KINDS, memory_folder
from hermes.portal.domains.memory.views import status_of
from hermes.portal.domains.parts import Detail, Part, tile
from hermes.portal.model import (
    Collection,
    Count,
    Field,
    Finding,
    Observation,
    Record,
    Source,
    Status,
    paged,
)
from hermes.portal.query import Filter, Query
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import source
from hermes.portal.text.mask import excerpt, matching
from hermes.portal.text.search_words import search_words
from hermes.portal.text.urls import url

_MAX_NAMED = 3


class MemoryDomain(SnapshotDomain[Snapshot]):
    key = "memory"
    title = "Memory"
    summary = "What each agent remembers, how full its memory is, and what has changed."
    headline = "files"
    filters = (
        Filter("profile", "Profile", "The files of one profile"),
        Filter(
            "kind",
            "Kind",
            "`memory` for MEMORY.md, `user` for USER.md",
            choices=[kind.key for kind in KINDS],
        ),
    )

    def read(self) -> Snapshot:
        return read_snapshot(self.context)

    def sources(self, query: Query) -> Sequence[Source]:
        folders = [
            source(f"{profile.name} memories", memory_folder(profile))
            for profile in self.chosen(query)
        ]
        return [
            *folders,
            *(source("backups", backups_folder(root)) for root in self.context.roots()),
        ]

    def options(self, snapshot: Snapshot, key: str, _query: Query, /) -> Sequence[tuple[str, str]]:
        if key == "kind":
            return [(kind.key, kind.file_name) for kind in KINDS]
        return [(folder.profile, folder.profile) for folder in snapshot.folders]

    def summarise(self, snapshot: Snapshot, query: Query) -> Collection:
        own = snapshot.narrowed(query)
        if not own.files and own.absence:
            return views.without_memories(own.absence)
        files, readable = own.files, own.readable
        entries = None if own.read_failure else sum(len(file.entries) for file in readable)
        chars = None if own.read_failure else sum(file.content.chars for file in readable)
        at_cap = None if own.read_failure else sum(file.percent == 100 for file in readable)
        nearly = None if own.read_failure else sum(file.is_full for file in readable)
        copies = None if views.history_problem(own) else len(own.copies)
        fullest = max(readable, key=lambda file: file.percent or 0, default=None)

        by_use = {"collection": "files", "sort": "-used"}
        return Collection(
            Count(len(files), "MEMORY.md and USER.md files"),
            description=_answer(own),
            notes=views.file_notes(files),
            incomplete=views.unread(files),
            extra_counts=[
                Count(len(files), "memory files"),
                Count(entries, "entries in the files that could be read"),
                Count(chars, "characters, as Hermes counts them"),
                Count(
                    sum(folder.locks for folder in own.folders),
                    "lock files, which hold no memories",
                ),
                Count(copies, "old copies in backups"),
                Count(None if own.backups_problem else len(own.backups), "archives examined"),
            ],
            metrics=[
                tile(query, "/memory", "files", "Files", len(files), collection="files"),
                tile(query, "/memory", "entries", "Entries", entries, collection="entries"),
                Field(
                    "fullest",
                    "Fullest",
                    fullest.share if fullest else None,
                    "share",
                    url("memory", fullest.id) if fullest else "",
                    hint="The largest share of its limit that any file uses.",
                    gauge=True,
                ),
                tile(
                    query,
                    "/memory",
                    "nearly_full",
                    "Nearly full",
                    nearly,
                    f"Files at {FULL_PERCENT}% or more.",
                    **by_use,
                )._replace(status=Status("", "warn") if nearly else None),
                tile(
                    query,
                    "/memory",
                    "at_cap",
                    "At the limit",
                    at_cap,
                    "Files at or over their limit.",
                    **by_use,
                )._replace(status=Status("", "bad") if at_cap else None),
                tile(
                    query,
                    "/memory",
                    "old_copies",
                    "Old copies",
                    copies,
                    "Files in backups.",
                    collection="snapshots",
                ),
            ],
        )

    def listings(self, snapshot: Snapshot, query: Query) -> Sequence[Part]:
        own = snapshot.narrowed(query)
        return [
            Part("files", "Files", lambda: views.files_collection(own), main_preview=12),
            Part("entries", "Entries", lambda: views.entries_collection(self.context, own)),
            Part("snapshots", "Old copies", lambda: views.copies_collection(own)),
            Part("kinds", "Kinds", lambda: views.kinds_collection(own), half=True),
            Part("archives", "Backups", lambda: views.archives_collection(own), half=True),
        ]

    def page(self, snapshot: Snapshot, record_id: str, _query: Query) -> Detail | None:
        file_id, _, place = record_id.rpartition("/")
        for file in snapshot.files:
            if file.id == record_id:
                return views.file_page(self.context, snapshot, file)
            if file.id == file_id and (number := file.content.number_of(place)):
                return views.entry_page(self.context, file, number, record_id)
        copy = next((copy for copy in snapshot.copies if copy.id == record_id), None)
        return views.copy_page(copy) if copy else None

    def find(self, snapshot: Snapshot, text: str, query: Query) -> Collection:
        own, words = snapshot.narrowed(query), search_words(text)
        entries = matching(views.entries_of(own.files), text, lambda at: at[0].entries[at[1] - 1])
        files = matching(own.files, text, lambda file: file.kind.file_name)
        forgotten = matching(_forgotten(own).items(), text, lambda pair: pair[0][1])

        def hit(place: int) -> Record:
            if place < len(entries):
                file, number = entries[place]
                title, key = views.entry_title(entries[place]), file.entry_id(number)
                return Record(
                    key, title, excerpt(file.entries[number - 1], words), href=url("memory", key)
                )
            if (place := place - len(entries)) < len(files):
                file = files[place]
                return replace(views.file_record(file), subtitle=file.kind.about, fields=())
            (_, entry), copy = forgotten[place - len(files)]
            return Record(
                f"{copy.id}/{copy.content.entries.index(entry) + 1}",
                f"{copy.profile} · {copy.kind.file_name}",
                excerpt(entry, words),
                badges=["only in a backup"],
                href=url("memory", copy.id),
            )

        return Collection.of(
            paged(range(len(entries) + len(files) + len(forgotten)), hit),
            "entries and file names that hold every word, then entries that only a backup has",
            heading="Memory",
        )

    def inspect(self, snapshot: Snapshot, /) -> Iterable[Finding]:
        return findings.findings(self.context, snapshot)

    def audit(self, snapshot: Snapshot, /) -> Iterable[Observation]:
        return findings.observations(snapshot)


def _answer(own: Snapshot) -> str:
    """The files that need a look, or else that none does."""
    said = [
        f"{file.kind.file_name} of {file.profile} is {status.word}.".replace("is cannot", "cannot")
        for file in own.files
        if (status := status_of(file)).tone in ("warn", "bad")
    ]
    if len(said) > _MAX_NAMED:
        return f"{len(said):,} of {len(own.files):,} memory files need attention."
    return " ".join(said) or ("No memory file is full or unreadable." if own.files else "")


def _forgotten(snapshot: Snapshot) -> dict[tuple[str, str], OldCopy]:
    """Each entry that its file no longer has, by file id and text, with its newest copy."""
    kept = {(file.id, entry) for file in snapshot.files for entry in file.entries}
    found: dict[tuple[str, str], OldCopy] = {}
    for copy in snapshot.copies:
        for entry in copy.content.entries:
            if (copy.file_id, entry) not in kept:
                found.setdefault((copy.file_id, entry), copy)
    return found


def build_domain(context: Context) -> MemoryDomain:
    return MemoryDomain(context)
