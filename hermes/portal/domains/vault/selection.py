"""The notes that a query asks for, and the tallies over them, each worked out once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from hermes.portal.readers.vault.files import Omission, read_note
from hermes.portal.readers.vault.notes import Missing, Note, Vault, missing_key
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files
from hermes.portal.text.known_secrets import is_part_of_one
from hermes.portal.text.mask import matching
from hermes.portal.text.note_prose import drop_comments
from hermes.portal.text.notes import Task, tags_in
from hermes.portal.text.search_words import folded, search_words
from hermes.portal.text.wiki_links import fold

TOP = "/"  # the folder of the notes that are in no folder


class Wanted(NamedTuple):
    folder: str = ""
    tag: str = ""
    q: str = ""
    missing: str = ""


class Folder(NamedTuple):
    path: str
    notes: int
    size: int
    modified: float


class Totals(NamedTuple):
    size: int
    links: int
    open_boxes: int
    checked_boxes: int
    unread: int


@dataclass(frozen=True)
class Selection:
    vault: Vault
    wanted: Wanted
    files: Files

    @cached_property
    def notes(self) -> Sequence[Note]:
        """Newest first; under a search, those that it names come before the rest."""
        text = self.wanted.q
        return _searched(self.files, self.vault, self._filtered, text) if text else self._filtered

    @cached_property
    def _filtered(self) -> Sequence[Note]:
        vault, (folder, tag, _, missing) = self.vault, self.wanted
        if vault.problem:
            raise vault.problem.again()
        found = list(vault.notes.values())
        if missing:
            absent = vault.missing.get(missing_key(missing))
            found = [vault.notes[path] for path in absent.sources] if absent else []
        if folder == TOP:
            found = [each for each in found if not each.folder]
        elif folder:
            prefix = f"{fold(folder).strip('/')}/"
            found = [each for each in found if fold(each.path).startswith(prefix)]
        if tag:
            found = [each for each in found if self._has_tag(each.tags)]
        return sorted(found, key=lambda each: -each.modified)

    def _has_tag(self, tags: Sequence[str]) -> bool:
        return fold(self.wanted.tag).removeprefix("#") in _with_parents(tags)

    @cached_property
    def totals(self) -> Totals:
        notes = self.notes
        return Totals(
            sum(each.size for each in notes),
            sum(each.link_count for each in notes),
            sum(each.open_boxes for each in notes),
            sum(each.checked_boxes for each in notes),
            sum(bool(each.problem) for each in notes),
        )

    @cached_property
    def tasks(self) -> Sequence[tuple[Note, Task]]:
        """Each is filtered by its own words and tags, and by the tags in its note's properties."""
        found = [
            (note, task)
            for note in self._filtered
            if note.work and note.path not in self.vault.excluded
            for task in note.work
            if not self.wanted.tag
            or self._has_tag([*note.property_tags, *tags_in(f"{task.text}\n{task.details}")])
        ]
        text = self.wanted.q
        return matching(found, text, lambda pair: drop_comments(pair[1].text)) if text else found

    @cached_property
    def boards(self) -> Sequence[Note]:
        found = (each for each in self.notes if each.board)
        return sorted(found, key=lambda each: (each.path in self.vault.excluded, fold(each.path)))

    @cached_property
    def hubs(self) -> Sequence[Note]:
        backlinks = self.vault.backlinks
        linked = (each for each in self.notes if each.path in backlinks)
        return sorted(linked, key=lambda each: (-len(backlinks[each.path]), each.path))

    @cached_property
    def tags(self) -> Sequence[tuple[str, int]]:
        """Each tag that is written somewhere, with the notes that its filter finds."""
        written = {tag for each in self.notes for tag in each.tags}
        counts = Counter(tag for each in self.notes for tag in _with_parents(each.tags))
        return sorted(((tag, counts[tag]) for tag in written), key=lambda own: (-own[1], own[0]))

    @cached_property
    def folders(self) -> Sequence[Folder]:
        """The folders one level below the chosen one, which itself holds what is in none."""
        chosen = self.wanted.folder.strip("/")
        depth = chosen.count("/") + 2 if chosen else 1
        groups: dict[str, list[Note]] = {}
        for note in self.notes:
            groups.setdefault("/".join(note.folder.split("/")[:depth]) or TOP, []).append(note)
        return [
            Folder(path, len(own), sum(n.size for n in own), max(n.modified for n in own))
            for path, own in sorted(groups.items(), key=lambda pair: fold(pair[0]))
        ]

    @cached_property
    def missing(self) -> Sequence[Missing]:
        paths = {each.path for each in self.notes}
        narrowed = (
            Missing(target, [path for path in sources if path in paths])
            for target, sources in self.vault.missing.values()
        )
        kept = (each for each in narrowed if each.sources)
        return sorted(kept, key=lambda each: (-len(each.sources), fold(each.target)))

    @cached_property
    def omissions(self) -> Sequence[Omission]:
        return self.vault.omissions()


def _with_parents(tags: Sequence[str]) -> set[str]:
    found = set(tags)
    for tag in tags:
        parts = tag.split("/", 16)
        found.update("/".join(parts[:end]) for end in range(1, len(parts)))
    return found


def _searched(files: Files, vault: Vault, notes: Sequence[Note], text: str) -> list[Note]:
    words = [folded(word) for word in search_words(text)]
    holding = vault.holding(files, text)
    longest = max(words, key=len, default="")
    exact: list[Note] = []
    named: list[Note] = []
    others = []
    for note in notes:
        names = "\n".join((note.path, *note.aliases))
        if longest in folded(names) and matching([names], text, str):
            (exact if folded(note.name) == " ".join(words) else named).append(note)
        elif note.path in holding:
            others.append(note)
    # The index knows no symbols and no phrases, nor what has become known as a secret since.
    if not all(map(str.isalnum, words)) or any(map(is_part_of_one, words)):
        others = matching(others, text, partial(_text_of, files, vault))
    return [*exact, *named, *others]


def _text_of(files: Files, vault: Vault, note: Note) -> str:
    try:
        return read_note(files, vault.root, note.on_disk)
    except Unreadable:
        return ""
