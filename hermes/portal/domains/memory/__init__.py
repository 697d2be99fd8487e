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
from hermes.portal.domains.parts import Detail, Part, tile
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
from hermes.portal.query import Filter, Query
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import source
from hermes.portal.sources.home import Profile
from hermes.portal.store.actions import refused_memory_writes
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

    _scanned: Sequence[Profile] = ()  # none until findings are asked for, since it reads the store

    def read(self) -> Snapshot:
        return read_snapshot(self.context)

    def sources(self, query: Query) -> Sequence[Source]:
        folders = [
            source(f"{profile.name} memories", memory_folder(profile))
            for profile in self.chosen(query)
        ]
        return folders + [source("backups", backups_folder(root)) for root in self.context.roots()]

    def options(self, snapshot: Snapshot, key: str, _query: Query, /) -> Sequence[tuple[str, str]]:
        if key == "kind":
            return [(kind.key, kind.file_name) for kind in KINDS]
        return [(folder.profile, folder.profile) for folder in snapshot.folders]

    def summarise(self, snapshot: Snapshot, query: Query) -> Collection:
        own = snapshot.narrowed(query)
        if own.absence:
            return views.without_memories(own.absence)
        files, readable = own.files, own.readable

        def total(sizes: Iterable[int]) -> int | None:
            return None if own.read_failure else sum(sizes)

        def counted(key: str, label: str, size: int | None, collection: str) -> Field:
            return tile(query, "/memory", key, label, size, collection=collection)

        entries = total(len(file.entries) for file in readable)
        chars = total(file.content.chars for file in readable)
        at_cap = total(file.percent == 100 for file in readable)
        nearly = total((file.percent or 0) >= FULL_PERCENT for file in readable)
        copies = None if views.history_problem(own) else len(own.copies)
        fullest = max(readable, key=lambda file: file.percent or 0, default=None)
        return Collection(
            Count(len(files), "MEMORY.md and USER.md files"),
            description=_answer(own),
            notes=views.file_notes(files),
            incomplete=views.unread(own),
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
                counted("files", "Files", len(files), "files")._replace(folded=True),
                counted("entries", "Entries", entries, "entries"),
                Field(
                    "fullest",
                    "Fullest file",
                    fullest.share if fullest else None,
                    "share",
                    url("memory", fullest.id) if fullest else "",
                    hint="Hermes keeps a busy agent's memory near its limit, and makes room.",
                ),
                Field("nearly_full", f"At {FULL_PERCENT}% or more", nearly, "count", folded=True),
                Field("at_cap", "At or over the limit", at_cap, "count", folded=True),
                counted("old_copies", "Old copies in backups", copies, "snapshots"),
            ],
        )

    def listings(self, snapshot: Snapshot, query: Query) -> Sequence[Part]:
        own = snapshot.narrowed(query)
        return [
            Part("files", "Files", lambda: views.files_collection(own), main_preview=12),
            Part("entries", "Entries", lambda: views.entries_collection(self.context, own)),
            Part("snapshots", "Old copies", lambda: views.copies_collection(self.context, own)),
            Part("kinds", "Kinds", lambda: views.kinds_collection(own), half=True),
            Part("archives", "Backups", lambda: views.archives_collection(own), narrowed=False),
        ]

    def page(self, snapshot: Snapshot, record_id: str, _query: Query) -> Detail | None:
        file_id, _, place = record_id.rpartition("/")
        for file in snapshot.files:
            if file.id == record_id:
                return views.file_page(self.context, snapshot, file)
            if file.id == file_id and (number := file.content.number_of(place)):
                return views.entry_page(self.context, file, number, record_id)
        copy = next((copy for copy in snapshot.copies if copy.id == record_id), None)
        return views.copy_page(self.context, copy) if copy else None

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
                views.title_of(copy),
                excerpt(entry, words),
                badges=["only in a backup"],
                href=url("memory", copy.id),
            )

        return Collection.of(
            paged(range(len(entries) + len(files) + len(forgotten)), hit),
            "entries and file names that hold every word, then entries that only a backup has",
            heading="Memory",
            incomplete=[*views.unread(own), *views.backup_notes(own.backups)],
        )

    def begin_scans(self, _snapshot: Snapshot, /) -> None:
        self._scanned = self.context.profiles()

    def progress(self, _snapshot: Snapshot, /) -> str:
        pending = [refused_memory_writes(self.context, own).pending for own in self._scanned]
        return "Searching for refused memory writes" if any(pending) else ""

    def inspect(self, snapshot: Snapshot, /) -> Iterable[Finding]:
        return findings.findings(self.context, snapshot)

    def audit(self, snapshot: Snapshot, /) -> Iterable[Observation]:
        return findings.observations(snapshot)


def _answer(own: Snapshot) -> str:
    """The files that need a look, or else that none does."""
    said = [
        f"{file.kind.file_name} of {file.profile}: {status.word}."
        for file in own.files
        if (status := views.status_of(file)).tone in ("warn", "bad") or "probably" in status.word
    ]
    if len(said) > _MAX_NAMED:
        return f"{len(said):,} of {len(own.files):,} memory files need attention."
    is_known = own.files and not views.unread(own)
    return " ".join(said) or ("No memory file needs attention." if is_known else "")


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
