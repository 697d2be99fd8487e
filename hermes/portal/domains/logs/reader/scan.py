"""The one pass over a profile's logs, and two questions for it: matching records, model calls.

The pass cuts each file into blocks once, and after that reads only what is appended. A block that
is read answers every question that has been asked so far.
"""

import re
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, tzinfo
from functools import cached_property, partial
from itertools import chain, pairwise
from math import inf
from sys import intern
from typing import Any, BinaryIO, Generic, NamedTuple, TypeVar

from hermes.portal.domains.logs.reader.files import (
    Block,
    LogFile,
    LogFolder,
    block_between,
    blocks,
    log_files,
    open_log,
)
from hermes.portal.sources.background import SMALL_SHARE, Steps
from hermes.portal.sources.bookmarks import Bookmark, bookmarks
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.store.writer_zone import writer_zone
from hermes.portal.text.log_records import in_order, time_at
from hermes.portal.text.times import DAY, Zone, iso_time
from hermes.portal.text.urls import with_query

P = TypeVar("P")
R = TypeVar("R")

MAX_BYTES = 256_000_000  # of one profile, the last written first; Hermes keeps about 110 MB at most
MAX_MATCH_BYTES = 40_000_000  # of memory for one question; past it the oldest records are left out
_SMALL_BYTES = 4_000_000  # a request waits for this much, so that its page is whole at once
_MARK_BYTES = 512
_RECORD_BYTES = 300  # what a record takes besides its message
_KEPT_SECONDS = 2.0
_STAMP_OR_LINE_END = re.compile(rb"\d\d:\d\d:\d\d|\n")
_CALL_OR_TURN = re.compile(
    r"\0*(?P<stamp>\d{4}-\d\d-\d\d[ T][\d:,.+Z-]{8,30}) INFO "
    r"(?:\[(?P<tag>[^\]\n]{1,200})\] )?[\w.]+: "
    r"(?:API call #(?P<number>\d{1,9}): model=(?P<model>.{0,200}?) provider=(?P<provider>\S{0,200})"
    r" in=(?:(?P<prompt>\d{1,12})|\?) out=(?:(?P<output>\d{1,12})|\?) total=\S+"
    r" latency=(?P<seconds>\d{1,9}(?:\.\d+)?)s(?: cache=(?P<cached>\d{1,12})/)?"
    r"|conversation turn: session=(?P<session>\S+) .*? msg=['\"]"
    r"(?P<review>Review the conversation above)?(?:.*['\"] origin=(?P<origin>\w+)\r?$)?)",
    re.A | re.M,
)


class Scanned(NamedTuple, Generic[P]):
    """One file: what was taken from its blocks, from byte `start` on."""

    file: LogFile
    parts: tuple[P, ...] = ()
    start: int = 0
    problem: Unreadable | None = None


class Question(ABC, Generic[P, R]):
    """Something to learn from the logs: a part from each block, and one result from the parts."""

    is_slow = False  # it waits until the quick ones are answered
    digest_days = 30  # how far before its period a digest reads

    def __init__(self, profile: Profile, zone: tzinfo | None) -> None:
        self.profile, self.zone = profile, zone
        self.result: R | None = None
        self.answered_for: LogFolder | None = None

    @abstractmethod
    def take(self, file: LogFile, block: Block, before: P | None, /) -> P | None:
        """What to keep of a block, if anything, given what was kept of the one before."""

    @abstractmethod
    def gather(self, folder: LogFolder, files: Sequence[Scanned[P]]) -> Generator[None, None, R]:
        """The result for all files, the last written first."""

    def is_needed_again(self, _part: P, /) -> bool:
        """Whether the next `check` must read this part's block too."""
        return True


@dataclass(eq=False)
class _KeptBlock:
    start: int
    end: int
    newest: float | None = None
    parts: dict[str, Any] = field(default_factory=dict)  # by question; None where it kept nothing


class _KeptFile(NamedTuple):
    file: LogFile | None  # None when it comes from a bookmark
    start: int
    blocks: Sequence[_KeptBlock]  # the last may yet grow
    mark: int  # to notice a rewrite


class LogScan:
    """A file is known by its inode, so a rotation costs no second reading."""

    def __init__(self, context: Context, profile: Profile, zone: tzinfo | None) -> None:
        self._context, self._profile, self._zone = context, profile, zone
        self._questions: dict[str, Question[Any, Any]] = {}
        self._wanted: dict[str, LogFolder] = {}  # who waits, and the files that it saw
        self._bytes_read = self._bytes_to_read = 0
        self._files = _from_bookmark(bookmarks(context).follow("logs", profile, self._bookmark))

    @classmethod
    def of(cls, context: Context, profile: Profile) -> "LogScan":
        """It starts over when the zone proves to be another, since every time is then wrong."""
        zone = writer_zone(context, profile).info
        create = partial(cls, context, profile, zone)
        return context.cache.get(("log scan", profile), create, version=zone)

    @property
    def fraction(self) -> float | None:
        """How far a long pass has got."""
        if self._bytes_to_read <= _SMALL_BYTES or not self._context.jobs.is_running(self):
            return None
        return min(self._bytes_read / self._bytes_to_read, 0.99)

    def ask(
        self,
        key: str,
        create: Callable[[Profile, tzinfo | None], Question[Any, R]],
        wait: bool = False,
    ) -> tuple[R | None, bool]:
        """The newest result, and whether a newer one is on its way. The key goes into bookmarks."""
        question = self._questions.get(key)
        question = question or self._questions.setdefault(key, create(self._profile, self._zone))
        folder = log_files(self._context, self._profile)
        is_behind = question.answered_for != folder
        is_small = wait or (is_behind and self._unread(folder, key) <= _SMALL_BYTES)
        if is_behind:
            if not is_small and self._context.skips_long_reads:
                return question.result, True
            self._wanted[key] = folder
        catch_up = partial(self._context.catch_up, self, share=SMALL_SHARE)
        while key in self._wanted:
            catch_up(lambda: self._steps if key in self._wanted else None, is_small)
            if not (wait or self._context.waits_for_scans):
                break
        if not self._context.waits_for_scans:  # a slow question gave way, and now goes on
            catch_up(lambda: self._steps if self._wanted else None, False)
        return question.result, key in self._wanted

    def _unread(self, folder: LogFolder, key: str) -> int:
        read = {
            identity: kept.start + sum(b.end - b.start for b in kept.blocks if key in b.parts)
            for identity, kept in self._files.copy().items()
        }
        files = (file for file in folder.files if not file.packed)
        return sum(abs(file.size - read.get(file.identity, 0)) for file in files)

    def _steps(self) -> Steps:
        """The job ends with the quick answers, since a request may be waiting for them."""
        if not self._waiting(is_slow=False):
            for _ in self._answer(self._waiting(is_slow=True)):
                if self._waiting(is_slow=False):
                    break  # what has been read is kept
                yield
        while quick := self._waiting(is_slow=False):
            yield from self._answer(quick)

    def _waiting(self, is_slow: bool) -> dict[str, LogFolder]:
        wanted = self._wanted.copy().items()
        return {key: seen for key, seen in wanted if self._questions[key].is_slow == is_slow}

    def _answer(self, waiting: Mapping[str, LogFolder]) -> Steps:
        folder = log_files(self._context, self._profile)
        unread = {key: self._unread(folder, key) for key in list(self._questions)}
        # Those that are not waiting come along if they are nearly up to date.
        asked = {
            key: self._questions[key]
            for key, size in unread.items()
            if key in waiting or (self._questions[key].result and size <= _SMALL_BYTES)
        }
        self._bytes_read = 0
        self._bytes_to_read = min(max((unread[key] for key in asked), default=0), MAX_BYTES)
        room, files = MAX_BYTES, list[tuple[Scanned[Any], Sequence[_KeptBlock]]]()
        for file in sorted(folder.files, key=lambda file: -file.modified):
            start = file.size if file.packed else max(0, file.size - room)
            room -= file.size - start
            try:
                kept = _KeptFile(file, start, (), 0)
                if start < file.size or not start:
                    kept = yield from self._read(file, start, asked)
                files.append((Scanned(file, start=kept.start), kept.blocks))
            except Unreadable as error:
                files.append((Scanned(file, problem=error.again()), ()))
        present = {file.identity for file in folder.files}
        self._files = {key: kept for key, kept in self._files.items() if key in present}
        for key, seen in waiting.items():
            question = asked[key]
            scanned = [own._replace(parts=_parts(held, key)) for own, held in files]
            question.result = yield from question.gather(folder, scanned)
            question.answered_for = folder
            if self._wanted[key] in (seen, folder):
                del self._wanted[key]

    def _read(
        self, file: LogFile, start: int, asked: Mapping[str, Question[Any, Any]]
    ) -> Generator[None, None, _KeptFile]:
        known = self._files.get(file.identity)
        is_same = known and known.file == file
        if known and is_same and all(asked.keys() <= b.parts.keys() for b in known.blocks):
            return known
        with open_log(self._context.files, file) as opened:
            held: list[_KeptBlock] = []
            # Past the limit, the oldest part is dropped by starting over, and that seldom.
            if known and start - known.start < MAX_BYTES / 8 and _still_fits(opened, file, known):
                held, start = list(known.blocks if is_same else known.blocks[:-1]), known.start
            for number, kept in enumerate(held):
                if lacking := self._lacking(kept, asked):
                    block = block_between(opened, kept.start, kept.end, kept.end >= file.size)
                    self._take(file, block, kept, held[number - 1] if number else None, lacking)
                    yield
            try:
                for block in blocks(opened, held[-1].end if held else start, file.size, not held):
                    kept = _KeptBlock(block.start, block.end, block.last_time(self._zone))
                    self._take(
                        file, block, kept, held[-1] if held else None, self._lacking(kept, asked)
                    )
                    held.append(kept)
                    yield
            finally:  # also when it gives way to a quick question
                start = held[0].start if held and start else start
                self._files[file.identity] = read = _KeptFile(
                    None, start, held, _mark(opened, held)
                )
        self._files[file.identity] = read = read._replace(file=file)
        return read

    def _lacking(
        self, kept: _KeptBlock, asked: Mapping[str, Question[Any, Any]]
    ) -> dict[str, Question[Any, Any]]:
        for key, question in asked.items():
            if (kept.newest or inf) < self._context.period_start - question.digest_days * DAY:
                kept.parts[key] = None
        return {key: question for key, question in asked.items() if key not in kept.parts}

    def _take(
        self,
        file: LogFile,
        block: Block,
        kept: _KeptBlock,
        before: _KeptBlock | None,
        asked: Mapping[str, Question[Any, Any]],
    ) -> None:
        for key, question in asked.items():
            kept.parts[key] = question.take(file, block, before and before.parts.get(key))
        self._bytes_read += block.end - block.start

    def _bookmark(self) -> Bookmark:
        """Where the blocks lie, and for each question those that it must read again."""

        def again(key: str, held: Sequence[_KeptBlock]) -> list[int]:
            def is_needed(parts: Mapping[str, Any]) -> bool:
                return key not in parts or bool(parts[key] and question.is_needed_again(parts[key]))

            question = self._questions[key]
            # The first tells how far back the file reaches.
            return [number for number, b in enumerate(held) if not number or is_needed(b.parts)]

        return {
            str(kept.file.inode): {
                "mark": kept.mark,
                "ends": [block.end for block in kept.blocks],
                "again": {key: again(key, kept.blocks) for key in self._questions},
            }
            for kept in self._files.values()
            if kept.file and kept.file.inode and not kept.start and len(kept.blocks) > 1
        }


def _from_bookmark(bookmark: Bookmark) -> dict[object, _KeptFile]:
    files: dict[object, _KeptFile] = {}
    try:
        for inode, saved in bookmark.items():
            ends = sorted({0, *(max(0, int(end)) for end in saved["ends"])})
            held = [_KeptBlock(start, end) for start, end in pairwise(ends)]
            for key, again in saved["again"].items():
                for number in set(range(len(held))).difference(again):
                    held[number].parts[key] = None
            files[int(inode)] = _KeptFile(None, 0, held, saved["mark"])
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        return {}
    return files


def _parts(held: Sequence[_KeptBlock], key: str) -> tuple[Any, ...]:
    return tuple(block.parts[key] for block in held if block.parts[key])


def _still_fits(opened: BinaryIO, file: LogFile, known: _KeptFile) -> bool:
    """Whether the file has at most been renamed or appended to."""
    if not known.blocks or file.size < known.blocks[-1].end:
        return False
    was = known.file
    is_rewritten = was and was.size == file.size and was.modified != file.modified
    return not is_rewritten and _mark(opened, known.blocks) == known.mark


def _mark(opened: BinaryIO, held: Sequence[_KeptBlock]) -> int:
    """A sum of the times and line ends that open the first and the last block, and of no text."""
    found = []
    for block in (*held[:1], *held[-1:]):
        opened.seek(block.start if block is not held[0] else 0)
        opening = opened.read(min(_MARK_BYTES, block.end - opened.tell()))
        found += [(place.start(), place[0]) for place in _STAMP_OR_LINE_END.finditer(opening)]
    return zlib.crc32(repr(found).encode())


class Logged(NamedTuple):
    """A record, and where it begins."""

    at: float | None
    level: str
    session: str  # the bracketed tag, or blank
    logger: str
    message: str  # masked, with its traceback
    profile: str
    file: str
    position: int


@dataclass(frozen=True, eq=False)
class Matches:
    records: tuple[Logged, ...] = ()  # oldest first, and undated ones before those
    problems: tuple[Unreadable, ...] = ()  # logs that exist and could not be read
    cut: bool = False  # a limit left out older records
    pending: bool = False  # large logs are being read, so `records` may be empty or behind


def records_holding(context: Context, profile: Profile, *texts: str, days: int = 30) -> Matches:
    """Each record that holds one of the texts as written, once, whichever files repeat it.

    The texts are constants, never from a home. One may span the head, as in "ERROR cron:". The
    result is the same object until a log changes, and its `records` until a matching one does.
    A digest looks no further than `days` before its period.
    """
    key = f"texts {zlib.crc32(repr(texts).encode()):08x}"
    found, pending = LogScan.of(context, profile).ask(key, partial(_Matching, texts, days))
    return replace(found or Matches(), pending=True) if pending or not found else found


def record_href(context: Context, record: Logged) -> str:
    """The page of its file, opened at this record."""
    return context.href("logs", record.file, record.profile, byte=record.position + 1)


def lines_href(
    context: Context,
    profile: str,
    *texts: str,
    start: float | None = None,
    end: float | None = None,
) -> str:
    """The records that hold one of the texts, such as a session's id or "Job 'name'".

    `start` and `end` narrow them to one run.
    """
    period = {"start": start and int(start), "end": end and int(end) + 1}
    path = context.href("logs", None, profile, collection="records", **period)
    return path + with_query("", [("about", text) for text in texts if text]).replace("?", "&", 1)


class _Matching(Question[list[Logged], Matches]):
    def __init__(
        self, texts: Sequence[str], days: int, profile: Profile, zone: tzinfo | None
    ) -> None:
        super().__init__(profile, zone)
        self._texts, self.digest_days = [text for text in texts if text], days
        self._held: dict[object, list[Logged]] = {}  # by block
        self._room, self._cut = MAX_MATCH_BYTES, False

    def take(
        self, file: LogFile, block: Block, _before: list[Logged] | None
    ) -> list[Logged] | None:
        place = self.profile.name, file.name
        part = [
            Logged(*block.record(span, self.zone)[:5], *place, block.position(span[0]))
            for span in block.spans_holding(self._texts)
        ]
        if not part:
            return None
        self._room += _weight(self._held.get((file.identity, block.start), [])) - _weight(part)
        self._held[file.identity, block.start] = part
        if self._room < 0:
            self._drop_oldest()
        return part

    def _drop_oldest(self) -> None:
        for part in sorted(filter(None, self._held.values()), key=lambda part: part[-1].at or 0):
            if self._room < MAX_MATCH_BYTES // 10:
                self._room, self._cut = self._room + _weight(part), True
                part.clear()

    def gather(
        self, folder: LogFolder, files: Sequence[Scanned[list[Logged]]]
    ) -> Generator[None, None, Matches]:
        present = {id(part) for scanned in files for part in scanned.parts}
        self._held = {block: part for block, part in self._held.items() if id(part) in present}
        self._room = MAX_MATCH_BYTES - sum(map(_weight, self._held.values()))
        found: dict[object, Logged] = {}
        for file, parts, _, _ in sorted(files, key=lambda scanned: scanned.file.order):
            seen, at = Counter[object](), 0.0
            for part in parts:
                for record in part:
                    # Twice in one file, it happened twice.
                    same = record.at or file.name, _line(record)
                    seen[same] += 1
                    at = in_order(record.at or 0, at, self.zone)
                    has_moved = (at or None, file.name) != (record.at, record.file)
                    placed = record._replace(at=at or None, file=file.name) if has_moved else record
                    found.setdefault((same, seen[same]), placed)
                yield
        distinct = _without_undated_repeats(found.values())
        records = tuple(sorted(distinct, key=lambda record: record.at or 0))
        if self.result and records == self.result.records:
            records = self.result.records
        return Matches(records, problems_of(folder, files), self._cut or is_cut(files))


def problems_of(folder: LogFolder, files: Iterable[Scanned[P]]) -> tuple[Unreadable, ...]:
    return (*folder.problems, *(scanned.problem for scanned in files if scanned.problem))


def is_cut(files: Iterable[Scanned[P]]) -> bool:
    """Whether the oldest part of the logs lies past the limit."""
    return any(scanned.start and not scanned.file.packed for scanned in files)


def _without_undated_repeats(records: Collection[Logged]) -> Iterator[Logged]:
    """The gateway also prints its records, with no time, into gateway.error.log."""
    has_undated = any(not record.at for record in records)
    dated = Counter(_line(r) for r in records if has_undated and r.at and r.logger)
    for record in records:
        if record.at or not dated[_line(record)]:
            yield record
        else:
            dated[_line(record)] -= 1


def _line(record: Logged) -> tuple[str, str, str]:
    return record.level, record.logger, record.message.partition("\n")[0]


def _weight(part: list[Logged]) -> int:
    return sum(len(record.message) + _RECORD_BYTES for record in part)


class Call(NamedTuple):
    at: float
    number: int  # counted from 1 by each process, and by each review
    model: str
    provider: str
    prompt: int  # cached tokens included
    output: int
    seconds: float
    cached: int
    has_usage: bool = True  # else the provider gave no figures, and the tokens here are 0
    background: bool = False  # made by a review or a side question
    unrecorded: bool = False  # the store lacks its usage, as with a review before 0.22


class _Turn(NamedTuple):
    background: bool = False
    unrecorded: bool = False


class CallSum(NamedTuple):
    calls: int = 0
    seconds: float = 0.0
    prompt: int = 0
    cached: int = 0
    output: int = 0
    unrecorded: int = 0  # the tokens of calls that the store lacks


Key = tuple[date, str, str]  # the day, the model and the provider
Sums = dict[Key, CallSum]


@dataclass(eq=False)
class _CallPart:
    begins: float | None
    last_call_at: float
    events: dict[str, list[Call | _Turn]] = field(default_factory=dict)  # by session
    sums: Sums = field(default_factory=dict)
    reviewed: set[str] = field(default_factory=set)  # sessions with an unrecorded review


@dataclass(frozen=True, eq=False)
class CallLog:
    parts: Sequence[_CallPart] = ()  # oldest first
    sums: Mapping[Key, CallSum] = field(default_factory=dict)
    problems: Sequence[Unreadable] = ()
    pending: bool = False  # a large log is being read, so this is empty or behind

    @cached_property
    def begins(self) -> float | None:
        """The time of the oldest line that has not rotated away."""
        return next((part.begins for part in self.parts if part.begins), None)

    def of(self, session_id: str) -> list[Call]:
        """A session's calls, oldest first."""
        own = (part.events.get(session_id, ()) for part in self.parts)
        return list(_attributed(chain.from_iterable(own)))


def call_log(context: Context, profile: Profile, zone: Zone) -> CallLog:
    """Days are those of `zone`. A new line shows within two seconds."""
    key = "model calls", profile.path, zone

    def read() -> CallLog:
        scan = LogScan.of(context, profile)
        found, pending = scan.ask(f"calls in {zone.name}", partial(_ModelCalls, zone))
        return replace(found or CallLog(), pending=True) if pending or not found else found

    if (log := context.cache.get(key, read, max_age=_KEPT_SECONDS)).pending:
        context.cache.drop(key)
    return log


def add_up(sums: Iterable[CallSum]) -> CallSum:
    return CallSum(*map(sum, zip(*sums, strict=True)))


def _by_key(pairs: Iterable[tuple[Key, CallSum]]) -> Sums:
    grouped: dict[Key, list[CallSum]] = {}
    for key, amounts in pairs:
        grouped.setdefault(key, []).append(amounts)
    return {key: add_up(own) for key, own in grouped.items()}


def _attributed(events: Iterable[Call | _Turn]) -> Iterator[Call]:
    """A review logs under the session's id, counts from 1, and may overlap the next turn."""
    turns: list[tuple[_Turn, list[Call]]] = [(_Turn(), [])]
    for event in events:
        if isinstance(event, _Turn):
            turns.append((event, []))
        else:
            turns[-1][1].append(event)
    due, review = None, _Turn()  # the number of the review's next call
    for turn, calls in turns:
        if turn.background:
            due, review = 1, turn
        elif calls and all(a.number + 1 == b.number for a, b in pairwise(calls)):
            due = None  # one count alone, so the review is over
        for call in calls:
            if call.number == due:
                due = call.number + 1
                yield call._replace(background=True, unrecorded=review.unrecorded)
            else:
                yield call


class _ModelCalls(Question[_CallPart, CallLog]):
    def __init__(self, days: Zone, profile: Profile, zone: tzinfo | None) -> None:
        super().__init__(profile, zone)
        self._day = days.day

    def take(self, file: LogFile, block: Block, before: _CallPart | None) -> _CallPart | None:
        if file.rotation[0] != "agent.log":
            return None
        text, first, last = block.text, block.first, block.last
        part, calls = (
            _CallPart(time_at(text, first, self.zone), before.last_call_at if before else 0),
            [],
        )
        # Each of these is found many times faster than the pattern of a whole line.
        hits = (
            re.compile(words).finditer(text, first, last) for words in ("API call #", "n turn: ")
        )
        for start in sorted({text.rfind("\n", 0, hit.start()) + 1 for hit in chain(*hits)}):
            if not (line := _CALL_OR_TURN.match(text, start, last)):
                continue
            if session := line["session"]:
                # Hermes began to name the origin when it began to store a review's usage.
                unrecorded = bool(line["review"]) and not line["origin"]
                turn = _Turn(unrecorded or bool(line["origin"]), unrecorded)
                part.events.setdefault(session, []).append(turn)
                if unrecorded:
                    part.reviewed.add(session)
            elif at := iso_time(line["stamp"], self.zone):
                part.last_call_at = in_order(at, part.last_call_at, self.zone)
                calls.append(_call(line, part.last_call_at))
                part.events.setdefault(line["tag"] or "", []).append(calls[-1])
        part.sums = _by_key(
            (self._key(call), CallSum(1, call.seconds, call.prompt, call.cached, call.output))
            for call in calls
        )
        return part

    def gather(
        self, folder: LogFolder, files: Sequence[Scanned[_CallPart]]
    ) -> Generator[None, None, CallLog]:
        oldest_first = sorted(files, key=lambda scanned: scanned.file.order)
        parts = [part for scanned in oldest_first for part in scanned.parts]
        sums, log = [pair for part in parts for pair in part.sums.items()], CallLog(parts)
        for session in {session for part in parts for session in part.reviewed}:
            sums += (
                (self._key(call), CallSum(unrecorded=call.prompt + call.output))
                for call in log.of(session)
                if call.unrecorded
            )
            yield
        problems = [
            problem
            for problem in problems_of(folder, files)
            if problem is folder.problem or problem.path.name.startswith("agent.log")
        ]
        return CallLog(parts, _by_key(sums), problems)

    def _key(self, call: Call) -> Key:
        return self._day(call.at), call.model, call.provider


def _call(line: re.Match[str], at: float) -> Call:
    prompt, output, cached = (int(line[name] or 0) for name in ("prompt", "output", "cached"))
    names = intern(line["model"]), intern(line["provider"])
    seconds, has_usage = float(line["seconds"]), bool(line["prompt"])
    return Call(at, int(line["number"]), *names, prompt, output, seconds, cached, has_usage)
