"""Keep a compact index of the vault, parsing only the notes that changed."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from hermes.portal.readers.sampling import sample
from hermes.portal.readers.vault.exclusions import excluded_notes
from hermes.portal.readers.vault.files import (
    Omission,
    VaultFile,
    is_note,
    read_note,
    vault_location,
    walk_vault,
)
from hermes.portal.readers.vault.word_index import WordIndex
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files
from hermes.portal.text.mask import mask
from hermes.portal.text.note_boards import Board, board_of, open_work
from hermes.portal.text.notes import ParsedNote, Task, parse_note
from hermes.portal.text.wiki_links import Resolver, fold, without_extension

_BRACKETED_WORD = re.compile(r"\[\[[^\W\d_]")  # not the [[1, 2], [3, 4]] of a matrix
_EXPECTED = ("larger than the limit", "binary data", "holds credentials")


class Note(NamedTuple):
    """What lists need of a note. Its text is read again when a page shows it."""

    path: str
    on_disk: str
    size: int
    modified: float
    stamp: int | None
    problem: str = ""  # why it could not be read
    targets: tuple[str, ...] = ()  # of its links, distinct, as written
    link_count: int = 0
    has_brackets: bool = False
    tags: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    work: tuple[Task, ...] = ()  # open tasks and cards
    open_boxes: int = 0
    checked_boxes: int = 0
    board: Board | None = None
    bad_properties: bool = False
    property_tags: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return without_extension(self.path.rpartition("/")[2])

    @property
    def folder(self) -> str:
        return self.path.rpartition("/")[0]


class Missing(NamedTuple):
    """A link target that no file answers to."""

    target: str
    sources: Sequence[str]


@dataclass(frozen=True, eq=False)
class Vault:
    root: Path
    problem: Unreadable | None = None
    notes: Mapping[str, Note] = field(default_factory=dict)
    attachments: Mapping[str, VaultFile] = field(default_factory=dict)
    skipped: Sequence[Omission] = ()
    resolver: Resolver = field(default_factory=lambda: Resolver(()))
    backlinks: Mapping[str, Sequence[str]] = field(default_factory=dict)
    missing: Mapping[str, Missing] = field(default_factory=dict)  # by `missing_key`
    words: WordIndex = field(default_factory=WordIndex)  # handed on from one reading to the next
    excluded: frozenset[str] = frozenset()  # the notes that Obsidian's settings exclude
    unsampled: int = 0  # notes that a sample passed over

    def omissions(self) -> list[Omission]:
        """What was skipped, and the notes that are listed but could not be read."""
        unread = (
            Omission(each.path, each.problem, _is_fault(each.problem))
            for each in self.notes.values()
            if each.problem
        )
        return [*self.skipped, *unread]

    def holding(self, files: Files, text: str) -> set[str]:
        """The paths of the notes in which each word of a search begins a word."""

        def read(path: str) -> str:
            try:
                body = read_note(files, self.root, self.notes[path].on_disk)
            except Unreadable:
                return ""
            return mask(f"{without_extension(path)}\n{body}")

        stamps = {path: note.stamp for path, note in self.notes.items() if not note.problem}
        return self.words.holding(text, stamps, read)


def missing_name(target: str) -> str:
    """Masked, since it is an id, and an address without a scheme can carry a token."""
    return str(mask(without_extension(target)))


def missing_key(target: str) -> str:
    return fold(missing_name(target))


def read_vault(context: Context) -> Vault:
    """The vault as it is now: the same object as last time when nothing changed."""
    root = vault_location(context).path

    def renewed(old: Vault | None) -> Vault:
        try:
            return _renewed(context.files, old or Vault(root), walk_vault(root))
        except Unreadable as error:
            return old if old and old.problem == error else Vault(root, error.again())

    return context.cache.update("vault", renewed, max_age=0)


def sample_vault(context: Context) -> Vault:
    """The whole vault is listed, and a sample of its notes read."""
    root = vault_location(context).path
    try:
        found = list(walk_vault(root))
    except Unreadable as error:
        return Vault(root, error.again())
    notes = [each for each in found if isinstance(each, VaultFile) and is_note(each.path)]
    chosen = sample(sorted(notes, key=lambda each: each.modified))
    passed = set(notes).difference(chosen)
    vault = _renewed(context.files, Vault(root), (each for each in found if each not in passed))
    return replace(vault, unsampled=len(passed))


def summary_of(file: VaultFile | Note, parsed: ParsedNote) -> Note:
    board = board_of(parsed)
    open_boxes = sum(task.is_open for task in parsed.tasks)
    return Note(
        *file[:5],
        targets=_shared(link.target for link in parsed.links),
        link_count=len(parsed.links),
        has_brackets=bool(_BRACKETED_WORD.search(parsed.shown)),
        tags=_one_copy(_shared(parsed.tags)),
        aliases=tuple(parsed.aliases),
        work=tuple(open_work(parsed, board)),
        open_boxes=open_boxes,
        checked_boxes=len(parsed.tasks) - open_boxes,
        board=board,
        bad_properties=bool(parsed.problem),
        property_tags=_one_copy(_shared(parsed.property_tags)),
    )


def _renewed(files: Files, old: Vault, walk: Iterable[VaultFile | Omission]) -> Vault:
    notes, attachments, skipped = {}, {}, []
    for found in walk:
        if isinstance(found, Omission):
            skipped.append(found)
        elif not is_note(found.path):
            file = old.attachments.get(found.path)
            file = file if file == found else found
            attachments[file.path] = file
        elif note := _note(files, old.root, found, old.notes.get(found.path)):
            notes[note.path] = note
    excluded, unapplied = excluded_notes(files, old.root, notes)
    skipped += unapplied
    same_files = notes.keys() == old.notes.keys() and attachments == old.attachments
    same_files = same_files and excluded == old.excluded
    if same_files and notes == old.notes and skipped == old.skipped and not old.problem:
        return old
    if same_files and all(old.notes[path].targets == notes[path].targets for path in notes):
        resolver, backlinks, missing = old.resolver, old.backlinks, old.missing
    else:
        resolver = old.resolver if same_files else Resolver([*notes, *attachments])
        backlinks, missing = _linked(notes.values(), resolver, excluded)
    return Vault(
        old.root,
        notes=notes,
        attachments=attachments,
        skipped=skipped,
        resolver=resolver,
        backlinks=backlinks,
        missing=missing,
        words=old.words,
        excluded=excluded,
    )


def _note(files: Files, root: Path, file: VaultFile, known: Note | None) -> Note | None:
    settled = known and known.stamp is not None and known.stamp == file.stamp
    if known and settled and not (known.problem and _is_fault(known.problem)):
        return known
    try:
        text = read_note(files, root, file.on_disk)
    except Unreadable as error:
        return None if error.missing else Note(*file, problem=error.cause)
    return summary_of(file, parse_note(text))


def _linked(
    notes: Iterable[Note], resolver: Resolver, excluded: frozenset[str]
) -> tuple[Mapping[str, Sequence[str]], Mapping[str, Missing]]:
    incoming: dict[str, list[str]] = {}
    absent: dict[str, tuple[str, list[str]]] = {}
    for note in notes:
        for target in note.targets:
            path = resolver.resolve(target, note.path)
            if path == note.path or (not path and note.path in excluded):
                continue
            if path:
                sources = incoming.setdefault(path, [])
            else:
                sources = absent.setdefault(missing_key(target), (target, []))[1]
            if not sources or sources[-1] != note.path:
                sources.append(note.path)
    return incoming, {
        key: Missing(missing_name(target), own) for key, (target, own) in absent.items()
    }


def _shared(texts: Iterable[str]) -> tuple[str, ...]:
    """Distinct texts, each held once however many notes have it."""
    return tuple(map(sys.intern, dict.fromkeys(texts)))


@lru_cache(512)
def _one_copy(tags: tuple[str, ...]) -> tuple[str, ...]:
    """Many notes have the very same tags."""
    return tags


def _is_fault(cause: str) -> bool:
    return not any(words in cause for words in _EXPECTED)
