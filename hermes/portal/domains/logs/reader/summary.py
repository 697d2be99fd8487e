"""A profile's whole logs: its distinct records, their signatures, and their text on demand."""

import hashlib
import re
from array import array
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from functools import cache, cached_property, partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from hermes.portal.domains.logs.reader.files import (
    PAGE_BYTES,
    Block,
    LogFile,
    LogFolder,
    block_between,
    blocks,
    log_files,
    open_log,
)
from hermes.portal.domains.logs.reader.index import (
    RANKS,
    BlockIndex,
    Entry,
    Event,
    Pattern,
    Picked,
    Selection,
    index_block,
)
from hermes.portal.domains.logs.reader.scan import LogScan, Scanned, records_holding
from hermes.portal.sources.background import Steps, finished
from hermes.portal.sources.cache import Cache
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.sources.jobs import read_jobs
from hermes.portal.store.writer_zone import writer_zone
from hermes.portal.text import known_secrets
from hermes.portal.text.log_records import (
    LogRecord,
    record_of,
    signatures_of,
    without_time_and_level,
)
from hermes.portal.text.mask import Masked, mask, matching

IndexedFile = Scanned[BlockIndex]


@dataclass(frozen=True, eq=False)
class Signature:
    """Errors, or warnings, of one logger that differ only in numbers and ids."""

    profile: str
    is_error: bool
    logger: str
    text: str
    records: Selection
    files: frozenset[str]  # those that only repeat its records too
    watched_since: float | None  # how far back its files were read without a gap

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
        return sorted(found, key=lambda each: (-each.records.size, -(each.records.last_at or 0)))

    @property
    def problems(self) -> list[Unreadable]:
        return [*self.folder.problems, *(each.problem for each in self.files if each.problem)]

    def records_in(self, own: IndexedFile) -> Selection:
        return Selection(Picked(self.profile, own.file, e, range(len(e.ranks))) for e in own.parts)


def logs_of(context: Context, profile: Profile, wait: bool = False) -> ProfileLogs:
    """The same object for as long as no file changes. It never raises."""
    found, pending = _scan(context, profile).latest(wait)
    if found:
        return replace(found, pending=True) if pending else found
    folder = log_files(context, profile)
    files = tuple(
        Scanned[BlockIndex](e) for e in sorted(folder.files, key=lambda each: -each.modified)
    )
    return ProfileLogs(profile.name, folder, files, is_read=False, pending=True)


def share_read(context: Context, profile: Profile) -> float | None:
    """How far a long pass over the logs has got; None when there is none. It starts nothing."""
    return _scan(context, profile).fraction


def _scan(context: Context, profile: Profile) -> "_IndexScan":
    return context.shared(("log index", profile), lambda: _IndexScan(context, profile))


class _IndexScan(LogScan[BlockIndex, ProfileLogs]):
    def __init__(self, context: Context, profile: Profile) -> None:
        super().__init__(context, profile)
        self._patterns: dict[Pattern, Pattern] = {}
        self._distinct: dict[tuple[BlockIndex, ...], Sequence[int]] = {}

    def take(self, block: Block, before: BlockIndex | None) -> BlockIndex:
        return index_block(block, before, self.zone, self._patterns)

    def gather(
        self, folder: LogFolder, files: Sequence[IndexedFile]
    ) -> Generator[None, None, ProfileLogs]:
        name, blocks = self.profile.name, list[Picked]()
        earlier, distinct = list[BlockIndex](), {}
        for own in sorted(files, key=lambda each: each.file.order):
            for index in own.parts:
                key = (index, *filter(index.overlaps, earlier if index.newest else ()))
                kept = self._distinct.get(key)
                distinct[key] = kept = _not_repeated(*key) if kept is None else kept
                blocks.append(Picked(name, own.file, index, kept))
                yield
            earlier += own.parts
        blocks = list(_without_undated_repeats(blocks))
        by_pattern = yield from _signatures(blocks, _watched_since(files))
        self._distinct = distinct
        self._patterns = {pattern: pattern for each in earlier for pattern in each.patterns}
        return ProfileLogs(name, folder, tuple(files), Selection(blocks), by_pattern)


def _not_repeated(index: BlockIndex, *others: BlockIndex) -> Sequence[int]:
    """Hermes writes one record to agent.log, errors.log and gateway.log."""
    if not (repeated := index.shared_events(*others)):
        return range(len(index.ranks))
    return array("H", [n for n, event in enumerate(index.events()) if event not in repeated])


def _without_undated_repeats(blocks: Sequence[Picked]) -> Iterator[Picked]:
    """The gateway also prints its warnings and errors, with no time, into gateway.error.log."""
    undated = {
        each.part: {
            number
            for pattern, numbers in each.part.patterns.items()
            for number in numbers
            if pattern.logger and not each.part.at(number)
        }
        for each in blocks
        if each.part.own_heads < len(each.part.ranks)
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


def _signatures(
    blocks: Sequence[Picked], watched: dict[str, float]
) -> Generator[None, None, dict[Pattern, Signature]]:
    @cache  # thousands of signatures lie in the same few files
    def place(files: frozenset[LogFile]) -> tuple[frozenset[str], float | None]:
        families = {file.rotation[0] for file in files} & watched.keys()
        since = min(map(watched.__getitem__, families), default=None)
        return frozenset(file.name for file in files), since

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
        counts = {text: sum(len(e.numbers) for e in own) for text, own in texts.items()}
        grouped: dict[str, list[str]] = {}
        for text, shown in signatures_of(counts).items():
            grouped.setdefault(shown, []).append(text)
        for shown, members in grouped.items():
            held = [block for text in members for block in texts[text]]
            files, since = place(frozenset(block.file for block in held))
            signature = Signature(
                held[0].profile, is_error, logger, shown, Selection(held), files, since
            )
            by_pattern |= {Pattern(is_error, logger, text): signature for text in members}
            yield
    return by_pattern


def _watched_since(files: Sequence[IndexedFile]) -> dict[str, float]:
    """For a file with its rotated copies, the oldest time read before the first unread part."""
    since: dict[str, float] = {}
    broken = set()
    for file, parts, start, problem in sorted(files, key=lambda each: each.file.rotation):
        family = file.rotation[0]
        oldest = min((each.oldest for each in parts if each.oldest), default=None)
        if oldest and family not in broken:
            since[family] = oldest
        if problem or start:
            broken.add(family)
    return since


_SEARCH_PATIENCE_SECONDS = 2.0
_KEPT_SEARCHES = 16


class Line(NamedTuple):
    """A record with its text."""

    record: LogRecord
    entry: Entry
    position: int  # in bytes

    @property
    def pattern(self) -> Pattern | None:
        patterns = self.entry.block.part.patterns
        return next((each for each, own in patterns.items() if self.entry.number in own), None)


def read_lines(context: Context, entries: Sequence[Entry]) -> list[Line]:
    """In the order given. Raises `Unreadable`."""
    found = {}
    by_block: dict[BlockIndex, list[Entry]] = {}
    for each in entries:
        by_block.setdefault(each.block.part, []).append(each)
    for index, own in by_block.items():
        block = _block(context, own[0].block)
        zone = _zone(context, own[0].block.profile)
        for each in sorted(own, key=lambda entry: entry.number):
            # Masked afresh too, in case the file was rewritten since it was indexed.
            record = record_of(mask(str(index.masked(block, each.number))), zone)
            position = block.position(index.span(block, each.number)[0])
            found[index, each.number] = Line(record, each, position)
    return [found[each.block.part, each.number] for each in entries]


def files_repeating(logs: ProfileLogs, entries: Iterable[Entry]) -> list[list[str]]:
    """For each record, the files that hold it."""
    near: dict[BlockIndex, list[tuple[str, set[Event]]]] = {}
    found = []
    for (_, file, index, _), number in entries:
        if index not in near:
            others = (each for each in logs.files if each.file.name != file.name)
            pairs = (
                (e.file.name, part) for e in others for part in filter(index.overlaps, e.parts)
            )
            near[index] = [(name, index.shared_events(part)) for name, part in pairs]
        names = {
            name
            for name, events in near[index]
            if (index.times[number], index.marks[number]) in events
        }
        found.append([file.name, *sorted(names)])
    return found


def records_before(context: Context, records: Selection, position: int) -> Selection:
    """Those of one file that begin before a byte. Raises `Unreadable`."""

    def keep(picked: Picked) -> Sequence[int]:
        index = picked.part
        if not index.start < position < index.end:
            return picked.numbers if position >= index.end else ()
        block = _block(context, picked)
        return [n for n in picked.numbers if block.position(index.span(block, n)[0]) < position]

    return records.where(keep)


def index_page(context: Context, profile: str, file: LogFile, before: int | None) -> IndexedFile:
    """A short stretch that ends at a byte, for a part of a file that no pass has read."""
    end, zone = min(before or file.size, file.size), _zone(context, profile)
    try:
        with open_log(context.files, file) as opened:
            read = list(blocks(opened, max(0, end - PAGE_BYTES), end, mid_record=True))
    except Unreadable as error:
        return IndexedFile(file, problem=error)
    parts = tuple(index_block(each, None, zone, {}) for each in read)
    return IndexedFile(file, parts, read[0].start if read else 0)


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
        patience = None if self._context.waits_for_scans else _SEARCH_PATIENCE_SECONDS
        for _ in range(2):  # a search that was under way may have been of other blocks
            if not (left := [each for each in records.blocks if each.part not in self._found]):
                break
            if not finished(self._context.jobs.start(self, partial(self._steps, left)), patience):
                return False
        return all(each.part in self._found for each in records.blocks)

    def keep(self, picked: Picked) -> Sequence[int]:
        found = self._found.get(picked.part, ())
        if not found or len(picked.numbers) == len(picked.part.ranks):
            return found
        return array("H", filter(set(found).__contains__, picked.numbers))

    def _steps(self, left: Sequence[Picked]) -> Steps:
        for picked in sorted(left, key=lambda each: -each.part.newest):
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
        if self._about:
            numbers = [n for n in numbers if any(map(text_of(n).__contains__, self._about))]
        return matching(numbers, self._text, text_of) if self._text else list(numbers)


def _zone(context: Context, name: str) -> tzinfo | None:
    profile = context.profile(name)
    return writer_zone(context, profile).info if profile else None


def _block(context: Context, picked: Picked) -> Block:
    with open_log(context.files, picked.file) as opened:
        return block_between(opened, picked.part.start, picked.part.end)


_RUN_SESSION = re.compile(r"cron_(.+)_\d{8}_\d{6}")
# The scheduler names a job by its name in some lines and by its id in others.
_NAMED = re.compile(r"Job '(.+?)'(?::| failed| idle| not)|.{0,40}? job ([\w-]+):")
_STARTED = re.compile(r"Running job '(.+)' \(ID: (.+)\)")


def job_of(context: Context, profile: Profile, record: LogRecord) -> str:
    """Its id, or blank."""
    if session := _RUN_SESSION.fullmatch(record.session):
        return session[1]
    if record.logger != "cron.scheduler" or not (named := _NAMED.match(record.headline)):
        return ""
    name = named[1] or named[2]
    jobs = [e for e in read_jobs(context, profile.path).jobs if name in (e.name, e.id)]
    if len(jobs) == 1:
        return jobs[0].id
    # The job is gone or renamed, or two share the name.
    for each in reversed(records_holding(context, profile, "Running job '").records):
        started = _STARTED.match(each.message)
        if started and started[1] == name and (each.at or 0) <= (record.at or 0):
            return started[2]
    return name
