"""A profile's whole logs: its distinct records, their signatures, and their text on demand."""

import hashlib
from array import array
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import tzinfo
from functools import cached_property, partial
from math import inf
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from hermes.portal.domains.logs.reader.files import (
    BLOCK_BYTES,
    Block,
    LogFile,
    LogFolder,
    block_between,
    blocks,
    log_files,
    open_log,
)
from hermes.portal.domains.logs.reader.index import (
    MAX_PATTERNS,
    RANKS,
    BlockIndex,
    Entry,
    Pattern,
    Picked,
    Selection,
    index_block,
    limit_patterns,
)
from hermes.portal.domains.logs.reader.scan import LogScan, Question, Scanned, problems_of
from hermes.portal.sources.background import Steps
from hermes.portal.sources.bookmarks import bookmarks
from hermes.portal.sources.cache import Cache
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.sources.sqlite import Database
from hermes.portal.store.writer_zone import writer_zone
from hermes.portal.text import known_secrets
from hermes.portal.text.log_records import (
    LogRecord,
    record_of,
    signatures_of,
    without_time_and_level,
)
from hermes.portal.text.mask import Masked, mask, matching

_KEPT_SEARCHES = 32

IndexedFile = Scanned[BlockIndex]


@dataclass(frozen=True, eq=False)
class Signature:
    """Errors, or warnings, of one logger that differ only in numbers, ids, addresses and paths."""

    profile: str
    is_error: bool
    logger: str
    text: str
    records: Selection
    files: Sequence[str]  # those that only repeat its records too

    @cached_property
    def id(self) -> str:
        digest = hashlib.sha256(f"{self.logger}\n{self.text}".encode(errors="replace")).hexdigest()
        return f"{'signature' if self.is_error else 'warning'}-{digest[:12]}"


@dataclass(frozen=True, eq=False)
class ProfileLogs:
    profile: str
    folder: LogFolder
    files: tuple[IndexedFile, ...]  # the last written first
    records: Selection = field(default_factory=Selection)  # each once, whichever files repeat it
    by_pattern: dict[Pattern, Signature] = field(default_factory=dict)
    is_read: bool = True  # False until the first pass ends; only its files are then known
    pending: bool = False  # a pass is under way

    @cached_property
    def signatures(self) -> list[Signature]:
        """Of errors and of warnings, the most frequent first."""
        found = dict.fromkeys(self.by_pattern.values())
        return sorted(found, key=lambda s: (-s.records.size, -(s.records.last_at or 0)))

    @property
    def problems(self) -> Sequence[Unreadable]:
        return problems_of(self.folder, self.files)

    def begin_of(self, signature: Signature) -> float:
        """How far back its files reach, with their rotated copies."""
        families = {file.rotation[0] for file in self.folder.files if file.name in signature.files}
        read = (own.parts for own in self.files if own.file.rotation[0] in families)
        return min((index.oldest for parts in read for index in parts if index.oldest), default=inf)

    def files_with(self, entry: Entry) -> list[str]:
        """A record's own file, and those that repeat it."""
        (_, file, index, _), number = entry
        if not index.at(number):
            return [file.name]
        event = index.stamps[number], index.marks[number]
        others = (own for own in self.files if own.file.name != file.name)
        repeating = (own for own in others if any(part.holds(*event) for part in own.parts))
        return [file.name, *sorted(own.file.name for own in repeating)]

    def records_in(self, own: IndexedFile) -> Selection:
        return Selection(
            Picked(self.profile, own.file, index, range(len(index.ranks))) for index in own.parts
        )


def logs_of(context: Context, profile: Profile, wait: bool = False) -> ProfileLogs:
    """The same object for as long as no file changes. It never raises."""
    found, pending = LogScan.of(context, profile).ask("index", partial(_Indexing, context), wait)
    if found:
        return replace(found, pending=True) if pending else found
    folder = log_files(context, profile)
    newest_first = sorted(folder.files, key=lambda file: -file.modified)
    files = tuple(Scanned[BlockIndex](file) for file in newest_first)
    return ProfileLogs(profile.name, folder, files, is_read=False, pending=True)


def share_read(context: Context, profile: Profile) -> float | None:
    """How far a long pass over the logs has got; None when there is none. It starts nothing."""
    return LogScan.of(context, profile).fraction


class _Indexing(Question[BlockIndex, ProfileLogs]):
    is_slow = True
    digest_days = 2

    def __init__(self, context: Context, profile: Profile, zone: tzinfo | None) -> None:
        super().__init__(profile, zone)
        self._context = context
        self._indexes: dict[object, BlockIndex] = {}
        self._patterns: dict[Pattern, Pattern] = {}
        self._distinct: dict[tuple[BlockIndex, ...], Sequence[int]] = {}

    def take(self, file: LogFile, block: Block, before: BlockIndex | None) -> BlockIndex:
        index = index_block(block, before, self.zone, self._patterns)
        self._indexes[file.identity, block.start] = index
        if len(self._patterns) > 3 * MAX_PATTERNS:
            self._patterns = limit_patterns(self._indexes.values())
        return index

    def is_needed_again(self, index: BlockIndex) -> bool:
        needed_from = history_of(self._context, self.profile).needed_from
        return bool(index.secrets) or index.newest >= needed_from

    def gather(
        self, folder: LogFolder, files: Sequence[IndexedFile]
    ) -> Generator[None, None, ProfileLogs]:
        name, blocks = self.profile.name, list[Picked]()
        earlier, distinct = list[BlockIndex](), {}
        for own in sorted(files, key=lambda own: own.file.order):
            for index in own.parts:
                key = (index, *filter(index.overlaps, earlier if index.newest else ()))
                kept = self._distinct.get(key)
                distinct[key] = kept = index.not_repeated_in(key[1:]) if kept is None else kept
                blocks.append(Picked(name, own.file, index, kept))
                yield
            earlier += own.parts
        self._indexes = {(block.file.identity, block.part.start): block.part for block in blocks}
        self._distinct, self._patterns = distinct, limit_patterns(earlier)
        blocks = list(_without_undated_repeats(blocks))
        by_pattern = yield from _signatures(blocks)
        return ProfileLogs(name, folder, tuple(files), Selection(blocks), by_pattern)


@dataclass
class History:
    """What the rules for findings must know of the records that the next `check` skips."""

    needed_from: float = 0.0  # records from this time on are read again
    seen: dict[str, int] = field(default_factory=dict)  # errors from before it: their last times
    lasting: dict[str, list[Any]] = field(default_factory=dict)  # by subject: kind, since, last


def history_of(context: Context, profile: Profile) -> History:
    """To be filled in for the next `check`."""
    return context.shared(("log history", profile), History)


def earlier_history(context: Context, profile: Profile) -> History:
    """That of the earlier `check`, if this one goes on from it."""
    make = partial(asdict, history_of(context, profile))
    saved = bookmarks(context).follow("log history", profile, make)
    try:
        lasting = {
            subject: [str(kind), float(since), float(last)]
            for subject, (kind, since, last) in saved["lasting"].items()
        }
        seen = {signature: int(last) for signature, last in saved["seen"].items()}
        return History(float(saved["needed_from"]), seen, lasting)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        return History()


def _without_undated_repeats(blocks: Sequence[Picked]) -> Iterator[Picked]:
    """The gateway also prints its warnings and errors, with no time, into gateway.error.log."""
    undated = {
        index: {
            number
            for pattern, numbers in index.patterns.items()
            for number in numbers
            if pattern.logger and not index.at(number)
        }
        for *_, index, _ in blocks
        if index.own_heads < len(index.ranks)
    }
    wanted = {index.text_of(number) for index, own in undated.items() for number in own}
    dated = Counter(
        index.text_of(number)
        for *_, index, numbers in (blocks if wanted else ())
        if index.newest and not wanted.isdisjoint(index.texts)
        for number in numbers
        if index.ranks[number] >= RANKS["WARNING"] and index.times[number]
    )
    for block in blocks:
        repeats = set()
        for number in sorted(undated.get(block.part, ())):
            if dated[text := block.part.text_of(number)]:
                dated[text] -= 1
                repeats.add(number)
        kept = (number for number in block.numbers if number not in repeats)
        yield block._replace(numbers=array("H", kept)) if repeats else block


def _signatures(blocks: Sequence[Picked]) -> Generator[None, None, dict[Pattern, Signature]]:
    found: dict[tuple[bool, str], dict[str, list[Picked]]] = {}
    for profile, file, index, numbers in blocks:
        kept = set(numbers) if len(numbers) < len(index.ranks) else None
        for pattern, own in index.patterns.items():
            picked = (
                own if kept is None else array("H", filter(kept.__contains__, own) if kept else ())
            )
            texts = found.setdefault(pattern[:2], {})
            texts.setdefault(pattern.text, []).append(Picked(profile, file, index, picked))
        yield
    by_pattern: dict[Pattern, Signature] = {}
    for (is_error, logger), texts in found.items():
        counts = {text: sum(len(block.numbers) for block in own) for text, own in texts.items()}
        grouped: dict[str, list[str]] = {}
        for text, shown in signatures_of(counts).items():
            grouped.setdefault(shown, []).append(text)
        for shown, members in grouped.items():
            held = [block for text in members for block in texts[text]]
            files = tuple(sorted({block.file.name for block in held}))
            signature = Signature(held[0].profile, is_error, logger, shown, Selection(held), files)
            by_pattern |= {Pattern(is_error, logger, text): signature for text in members}
            yield
    return by_pattern


class Line(NamedTuple):
    """A record with its text."""

    record: LogRecord
    entry: Entry
    position: int  # in bytes

    @property
    def pattern(self) -> Pattern | None:
        patterns = self.entry.block.part.patterns.items()
        return next((pattern for pattern, own in patterns if self.entry.number in own), None)


def read_lines(context: Context, entries: Sequence[Entry]) -> list[Line]:
    """In the order given. Raises `Unreadable`."""
    found = {}
    by_block: dict[BlockIndex, list[Entry]] = {}
    for entry in entries:
        by_block.setdefault(entry.block.part, []).append(entry)
    for index, own in by_block.items():
        block = _block(context, own[0].block)
        for entry in sorted(own, key=lambda entry: entry.number):
            # Masked afresh too, in case the file was rewritten since it was indexed.
            record = record_of(mask(str(index.masked(block, entry.number))), None)
            record = record._replace(at=index.at(entry.number) or None)
            position = block.position(block.span(entry.number)[0])
            found[index, entry.number] = Line(record, entry, position)
    return [found[entry.block.part, entry.number] for entry in entries]


def records_before(context: Context, records: Selection, position: int) -> Selection:
    """Those of one file that begin before a byte. Raises `Unreadable`."""

    def keep(picked: Picked) -> Sequence[int]:
        index = picked.part
        if not index.start < position < index.end:
            return picked.numbers if position >= index.end else ()
        block = _block(context, picked)
        return [n for n in picked.numbers if block.position(block.span(n)[0]) < position]

    return records.where(keep)


def index_page(context: Context, name: str, file: LogFile, before: int | None) -> IndexedFile:
    """A short stretch that ends at a byte, for a part of a file that no pass has read."""
    end, profile = min(before or file.size, file.size), context.profile(name)
    zone = writer_zone(context, profile).info if profile else None
    try:
        with open_log(context.files, file) as opened:
            read = list(blocks(opened, max(0, end - BLOCK_BYTES), end, mid_record=True))
    except Unreadable as error:
        return IndexedFile(file, problem=error)
    parts = tuple(index_block(block, None, zone, {}) for block in read)
    return IndexedFile(file, parts, read[0].start if read and end > BLOCK_BYTES else 0)


class TextSearch:
    """Which records hold all the words of `text`, and one of `about` exactly as written.

    Each block is searched once. What is masked is never found.
    """

    def __init__(self, context: Context, text: str, about: Sequence[str]) -> None:
        self._context, self._text, self._about = context, text, about
        self._found = WeakKeyDictionary[BlockIndex, Sequence[int]]()

    @classmethod
    def of(cls, context: Context, text: str, about: Sequence[str]) -> "TextSearch":
        kept = context.shared("log searches", lambda: Cache(_KEPT_SEARCHES))
        return kept.get(
            (text, *about), lambda: cls(context, text, about), version=known_secrets.version()
        )

    def run(self, records: Selection) -> bool:
        """Search the blocks of these records. False when that goes on in the background."""

        def work_left() -> Callable[[], Steps] | None:
            left = [block for block in records.blocks if block.part not in self._found]
            return partial(self._steps, left) if left else None

        return self._context.catch_up(self, work_left, is_small=True) and not work_left()

    def keep(self, picked: Picked) -> Sequence[int]:
        found = self._found.get(picked.part, ())
        if not found or len(picked.numbers) == len(picked.part.ranks):
            return found
        return array("H", filter(set(found).__contains__, picked.numbers))

    def _steps(self, left: Sequence[Picked]) -> Steps:
        for picked in sorted(left, key=lambda block: -block.part.newest):
            found: Sequence[int] = ()
            with suppress(Unreadable):  # the next pass reports it, or finds the file gone
                found = self._search(picked.part, _block(self._context, picked))
            self._found[picked.part] = found
            yield

    def _search(self, index: BlockIndex, block: Block) -> Sequence[int]:
        def text_of(number: int) -> str:
            return Masked(without_time_and_level(index.masked(block, number)))

        # Folding the case of ASCII is many times faster, and rules out most blocks at once.
        narrow = Masked(block.text.encode("ascii", "replace").decode())
        numbers: Iterable[int] = range(len(index.ranks))
        if not self._kept([0], lambda _: narrow):
            numbers = sorted({*index.not_ascii, *index.hidden})
        return array("H", self._kept(numbers, text_of))

    def _kept(self, numbers: Iterable[int], text_of: Callable[[int], str]) -> list[int]:
        def is_about(text: str) -> bool:
            # Masking costs more than matching, so it comes second.
            return any(about in text and about in mask(text) for about in self._about)

        if self._about:
            numbers = [number for number in numbers if is_about(text_of(number))]
        return matching(numbers, self._text, text_of) if self._text else list(numbers)


def _block(context: Context, picked: Picked) -> Block:
    with open_log(context.files, picked.file) as opened:
        return block_between(opened, picked.part.start, picked.part.end)


def has_stale_index(context: Context, profile: Profile) -> bool:
    """Hermes leaves this mark when it gives up on a damaged search index, until it rebuilds it."""

    def read(db: Database) -> bool:
        marked = "SELECT 1 FROM state_meta WHERE key = 'fts_stale'"
        return "key" in db.columns("state_meta") and bool(db.all(marked))

    try:
        return context.read_store(profile.store_path, "stale index", read)
    except Unreadable:
        return False  # the sessions domain reports it
