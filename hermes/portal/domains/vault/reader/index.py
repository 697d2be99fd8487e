"""Find the vault, and keep a compact index of it, parsing only the notes that changed."""

import os
import re
import stat
import sys
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from hermes.portal.domains.vault.reader.notes import (
    Board,
    ParsedNote,
    Task,
    board_of,
    open_work,
    parse_note,
)
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import (
    READ_FLAGS,
    Files,
    decode,
    entries,
    is_fresh,
    is_link,
    sample,
)
from hermes.portal.sources.home import user_home
from hermes.portal.text.mask import mask
from hermes.portal.text.note_syntax import Resolver, fold, without_extension
from hermes.portal.text.numbers import byte_size
from hermes.portal.text.values import as_mapping, as_texts

MAX_NOTE_BYTES = 2_000_000
MAX_ENTRIES = 200_000
_VARIABLES = ("HERMES_VAULT", "OBSIDIAN_VAULT_PATH")
_NOT_TEXT = re.compile(r"[\x00-\x08\x0e-\x1a\ufffd]")


class Location(NamedTuple):
    path: Path
    named_by: str  # the flag or variable; blank for the default


class VaultFile(NamedTuple):
    path: str  # inside the vault, with forward slashes and composed accents
    on_disk: str
    size: int
    modified: float
    stamp: int | None  # changes when the file does; None while it may change unseen


class Omission(NamedTuple):
    """Something in the vault that was not read. A fault is one that no rule or limit explains."""

    path: str
    cause: str
    is_fault: bool = False


def vault_location(context: Context) -> Location:
    if context.options.vault:
        return Location(context.options.vault, "--vault")
    home = user_home(context.env)
    for name in _VARIABLES:
        if given := context.env.get(name, "").strip():
            path = Path(given)
            path = home.joinpath(*path.parts[1:]) if path.parts[:1] == ("~",) else path
            return Location(path.absolute(), f"${name}")
    return Location(home / "Documents" / "Obsidian Vault", "")


def is_note(path: str) -> bool:
    return path[-3:].lower() == ".md"


def walk_vault(root: Path) -> Iterator[VaultFile | Omission]:
    """Every file that Obsidian would show. Raises `Unreadable` for the root alone."""
    waiting, seen = [("", "")], 0
    for prefix, disk_prefix in waiting:
        try:
            found = entries(root / disk_prefix)
        except Unreadable as error:
            if not prefix:
                raise
            if not error.missing:
                yield Omission(prefix, error.cause, is_fault=True)
            continue
        for name, entry in _named(found):
            if (seen := seen + 1) > MAX_ENTRIES:
                yield Omission(prefix, f"only the first {MAX_ENTRIES:,} entries are read")
                return
            path, on_disk = prefix + name, disk_prefix + entry.name
            status = _status(root, path, entry)
            if isinstance(status, Omission):
                yield status
            elif status and stat.S_ISDIR(status.st_mode):
                waiting.append((f"{path}/", f"{on_disk}/"))
            elif status:
                same = path if on_disk == path else on_disk  # one string rather than two
                yield VaultFile(path, same, status.st_size, status.st_mtime, _stamp(status))


def read_note(files: Files, root: Path, on_disk: str) -> str:
    """Raises `Unreadable`."""
    path = root / on_disk
    text = files.read_text(path, MAX_NOTE_BYTES, within=root)
    opening = text[:8000].rstrip("\0")
    # A stray NUL or two, as some exports leave, does not make a file binary.
    if "\0" in opening and len(_NOT_TEXT.findall(opening)) > 2 + len(opening) // 20:
        raise Unreadable(path, "it holds binary data rather than text")
    return text.replace("\0", "")


def _named(found: list[os.DirEntry[str]]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    taken = {entry.name for entry in found}
    for entry in found:
        if not _is_hidden(entry.name):
            composed = unicodedata.normalize("NFC", entry.name)
            yield entry.name if composed in taken else composed, entry
            taken.add(composed)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "node_modules"


def _status(root: Path, path: str, entry: os.DirEntry[str]) -> os.stat_result | Omission | None:
    leads_elsewhere = False
    try:
        if leads_elsewhere := is_link(entry):
            real, top = Path(os.path.realpath(entry.path)), os.path.realpath(root)
            if not real.is_relative_to(top):
                return Omission(path, "it is a link that leaves the vault")
            if any(map(_is_hidden, real.relative_to(top).parts)):
                return Omission(path, "it is a link to a hidden file")
            if entry.is_dir():
                return Omission(path, "it is a link to a folder that is read under its own name")
        status = entry.stat()
    except OSError as error:
        if leads_elsewhere:
            return Omission(path, "it is a link that leads nowhere")
        problem = Unreadable.because(Path(entry.path), error)
        return None if problem.missing else Omission(path, problem.cause, is_fault=True)
    if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
        return status
    return Omission(path, "it is not a regular file")


def _stamp(status: os.stat_result) -> int | None:
    if is_fresh(status.st_ctime_ns):
        return None
    return hash((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


_SETTINGS = ".obsidian/app.json"
_MOST_REPEATS = 3
_REPEAT = re.compile(r"(?<!\\)[*+]|,\d*\}")
_REPEATED_GROUP = re.compile(r"(?<!\\)\)[*+{]")


def excluded_notes(
    files: Files, root: Path, paths: Collection[str]
) -> tuple[frozenset[str], list[Omission]]:
    """The paths that a filter matches, and what could not be applied."""
    try:
        files.admit(root / _SETTINGS, within=root)
        settings = as_mapping(files.read_json(root / _SETTINGS))
    except Unreadable as error:
        return frozenset(), [] if error.missing else [Omission(_SETTINGS, error.cause)]
    patterns, causes = [], []
    for written in filter(None, map(str.strip, as_texts(settings.get("userIgnoreFilters")))):
        try:
            patterns.append(_pattern(written))
        except (re.error, OverflowError, RecursionError) as error:
            causes.append(f"the filter {written} is not applied ({error})")
    matched = (path for pattern in patterns for path in paths if pattern.search(path))
    return frozenset(matched), [Omission(_SETTINGS, "; ".join(causes))] if causes else []


def _pattern(written: str) -> re.Pattern[str]:
    """A filter is the beginning of a path, or a regular expression between slashes."""
    if len(written) < 3 or not written[0] == "/" == written[-1]:
        return re.compile(f"^{re.escape(fold(written))}", re.I)
    # Matching cannot be interrupted, so a pattern that might take hours is never started.
    if _REPEATED_GROUP.search(written) or len(_REPEAT.findall(written)) > _MOST_REPEATS:
        raise re.error("it could take too long to match")
    return re.compile(written[1:-1], re.I)


MAX_PICTURE_BYTES = 20_000_000
_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".bmp")
_OTHER_KIND = "it is not a PNG, JPEG, GIF, WebP, AVIF or BMP picture"
# The bytes go out unmasked, so a name alone must not make a file a picture.
_OPENING = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)"
    rb"|(?P<avif>.{4}ftypavi[fs])|(?P<bmp>BM.{4}\0{4})",
    re.S,
)


def picture_refusal(file: VaultFile) -> str:
    """Why the file is not shown, by its name and size; blank when it can be."""
    if not file.path.lower().endswith(_SUFFIXES):
        return _OTHER_KIND
    too_large = f"it is larger than the limit of {byte_size(MAX_PICTURE_BYTES)}"
    return too_large if file.size > MAX_PICTURE_BYTES else ""


def read_picture(files: Files, root: Path, file: VaultFile) -> tuple[bytes, str]:
    """Its bytes and its media type. Raises `Unreadable`."""
    path = root / file.on_disk
    if refusal := picture_refusal(file):
        raise Unreadable(path, refusal)
    data = files.read_bytes(path, MAX_PICTURE_BYTES, within=root)
    if not (opening := _OPENING.match(data)):
        raise Unreadable(path, _OTHER_KIND)
    return data, f"image/{opening.lastgroup}"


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
    note_tags: tuple[str, ...] = ()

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
    excluded: frozenset[str] = frozenset()  # the notes that Obsidian's settings exclude
    unsampled: int = 0  # notes that a sample passed over

    def omissions(self) -> list[Omission]:
        """What was skipped, and the notes that are listed but could not be read."""
        unread = (
            Omission(note.path, note.problem, _is_fault(note.problem))
            for note in self.notes.values()
            if note.problem
        )
        return [*self.skipped, *unread]

    def searched_text(self, files: Files, note: Note) -> str:
        """A note that has not changed since it was admitted is opened at a fifth of the cost.

        On Windows the two stamps never agree, so there each note is opened with all care.
        """
        path = f"{self.root}/{note.on_disk}"
        try:
            if not note.problem and note.stamp and _stamp(os.lstat(path)) == note.stamp:
                with os.fdopen(os.open(path, READ_FLAGS), "rb", buffering=0) as file:
                    return decode(file.read(note.size)).replace("\0", "")
            return read_note(files, self.root, note.on_disk)
        except (Unreadable, OSError):
            return ""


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
    """The whole vault is listed, and a sample of its notes read, with those that will fail."""
    root = vault_location(context).path
    try:
        found = list(walk_vault(root))
    except Unreadable as error:
        return Vault(root, error.again())
    notes = [file for file in found if isinstance(file, VaultFile) and is_note(file.path)]
    chosen = sample(sorted(notes, key=lambda note: note.modified))
    readable = (note for note in notes if os.access(f"{root}/{note.on_disk}", os.R_OK))
    passed = set(readable).difference(chosen)
    vault = _renewed(context.files, Vault(root), (file for file in found if file not in passed))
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
        note_tags=_one_copy(_shared(parsed.note_tags)),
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
