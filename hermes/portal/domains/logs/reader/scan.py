"""Walk a profile's logs in the background, and after that only what is appended."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property, partial
from itertools import chain, pairwise
from sys import intern
from typing import BinaryIO, Generic, NamedTuple, TypeVar

from hermes.portal.domains.logs.reader.files import (
    Block,
    LogFile,
    LogFolder,
    blocks,
    log_files,
    open_log,
)
from hermes.portal.sources.background import SMALL_SHARE, Steps, finished
from hermes.portal.sources.cache import Cache
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.store.writer_zone import writer_zone
from hermes.portal.text.log_records import own_head
from hermes.portal.text.times import Zone, iso_time
from hermes.portal.text.urls import with_query

P = TypeVar("P")
R = TypeVar("R")

MAX_BYTES = 256_000_000  # of one profile, the last written first; Hermes keeps about 110 MB at most
_SMALL_BYTES = 4_000_000  # a request waits for this much, so that its page is whole at once
_PATIENCE_SECONDS = 2.0
_MARK_BYTES = 256


class Scanned(NamedTuple, Generic[P]):
    """One file: what was taken from each of its blocks, from byte `start` on."""

    file: LogFile
    parts: tuple[P, ...] = ()
    start: int = 0
    problem: Unreadable | None = None


@dataclass(frozen=True)
class _Progress(Generic[P]):
    scanned: Scanned[P]
    resume: int  # the start of the last block, which may yet grow
    settled: int  # how many parts lie before it
    mark: bytes  # the file's first bytes and those before `resume`, to notice a rewrite


class LogScan(ABC, Generic[P, R]):
    """A file is known by its inode, so a rotation costs no second reading."""

    def __init__(self, context: Context, profile: Profile) -> None:
        self.context, self.profile = context, profile
        self.zone = writer_zone(context, profile).info
        self._files: dict[object, _Progress[P]] = {}
        self._done: tuple[LogFolder, R] | None = None
        self._bytes_read = self._bytes_to_read = 0

    @abstractmethod
    def take(self, block: Block, before: P | None, /) -> P:
        """What to keep of a block, given what was kept of the one before."""

    @abstractmethod
    def gather(self, folder: LogFolder, files: Sequence[Scanned[P]]) -> Generator[None, None, R]:
        """The result for all files, the last written first."""

    def listing(self) -> LogFolder:
        """The files to walk."""
        return log_files(self.context, self.profile)

    @property
    def fraction(self) -> float | None:
        """How far a first or a long pass has got."""
        if (
            not self.context.jobs.is_running(self)
            or self._done
            and self._bytes_to_read <= _SMALL_BYTES
        ):
            return None
        return min(self._bytes_read / max(self._bytes_to_read, 1), 0.99)

    def latest(self, wait: bool = False) -> tuple[R | None, bool]:
        """The newest result, and whether a newer one is on its way."""
        context = self.context
        folder = self.listing()
        zone = writer_zone(context, self.profile).info
        if zone != self.zone and not context.jobs.is_running(self):
            self.zone, self._files, self._done = zone, {}, None  # every time that was read is wrong
        for _ in range(2):  # a pass that was under way may have begun too early
            if self._done and self._done[0] == folder:
                break
            patience = _PATIENCE_SECONDS if self._unread(folder) <= _SMALL_BYTES else 0.0
            if context.skips_long_reads and not (patience or wait):
                return self._done and self._done[1], True
            job = context.jobs.start(self, partial(self._steps, folder), SMALL_SHARE)
            if not finished(job, None if wait or context.waits_for_scans else patience):
                return self._done and self._done[1], True
            if isinstance(job.exception(), CancelledError):  # by a refresh
                return self._done and self._done[1], True
            job.result()
        return self._done and self._done[1], False

    def _unread(self, folder: LogFolder) -> int:
        read = {key: each.scanned.file.size for key, each in self._files.items()}
        return sum(abs(e.size - read.get(e.identity, 0)) for e in folder.files if not e.packed)

    def _steps(self, folder: LogFolder) -> Steps:
        self._bytes_read, self._bytes_to_read = 0, min(self._unread(folder), MAX_BYTES)
        room, kept, files = MAX_BYTES, {}, list[Scanned[P]]()
        for file in sorted(folder.files, key=lambda each: -each.modified):
            start = file.size if file.packed else max(0, file.size - room)
            room -= file.size - start
            try:
                if start and start == file.size:
                    files.append(Scanned(file, start=start))
                    continue
                kept[file.identity] = progress = yield from self._read(file, start)
                files.append(progress.scanned)
            except Unreadable as error:
                files.append(Scanned(file, problem=error.again()))
        result = yield from self.gather(folder, files)
        self._files, self._done = kept, (folder, result)

    def _read(self, file: LogFile, start: int) -> Generator[None, None, _Progress[P]]:
        known = self._files.get(file.identity)
        was = known.scanned.file if known else None
        if known and was and (was.size, was.modified) == (file.size, file.modified):
            scanned = known.scanned._replace(file=file)
            return _Progress(scanned, known.resume, known.settled, known.mark)
        with open_log(self.context.files, file) as opened:
            parts, resume = list[P](), start
            # Past the limit, the oldest part is dropped by starting over, and that seldom.
            grew = (
                known
                and was
                and file.size > was.size
                and start - known.scanned.start < MAX_BYTES / 8
            )
            if known and grew and _mark(opened, known.resume) == known.mark:
                parts += known.scanned.parts[: known.settled]
                start, resume = known.scanned.start, known.resume
            settled = len(parts)
            for block in blocks(opened, resume, file.size, mid_record=not parts):
                start = start if parts else block.start
                parts.append(self.take(block, parts[-1] if parts else None))
                self._bytes_read += block.end - block.start
                if not block.is_last:
                    resume, settled = block.end, len(parts)
                yield
            scanned = Scanned(file, tuple(parts), start)
            return _Progress(scanned, resume, settled, _mark(opened, resume))


def _mark(file: BinaryIO, position: int) -> bytes:
    size = min(position, _MARK_BYTES)
    file.seek(0)
    opening = file.read(size)
    file.seek(position - size)
    return opening + file.read(size)


MAX_MATCH_BYTES = 40_000_000  # of memory for one question; past it the oldest records are left out
_RECORD_BYTES = 300  # what a record takes besides its message
_MAX_QUESTIONS = 256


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


def records_holding(context: Context, profile: Profile, *texts: str) -> Matches:
    """Each record that holds one of the texts as written, once, whichever files repeat it.

    A text may span the head, as in "ERROR cron.scheduler:". The result is the same object
    until a log changes, and its `records` until a matching one does.
    """
    scans = context.shared(("log matches", profile), lambda: Cache(_MAX_QUESTIONS))
    found, pending = scans.get(texts, lambda: _MatchScan(context, profile, texts)).latest()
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
    return path + with_query("", [("about", each) for each in texts if each]).replace("?", "&", 1)


_MatchPart = list[Logged]


class _MatchScan(LogScan[_MatchPart, Matches]):
    def __init__(self, context: Context, profile: Profile, texts: Sequence[str]) -> None:
        super().__init__(context, profile)
        self._texts = [each for each in texts if each]
        self._last, self._held, self._cut = Matches(), list[_MatchPart](), False
        self._room = MAX_MATCH_BYTES

    def take(self, block: Block, _before: _MatchPart | None) -> _MatchPart:
        name = self.profile.name
        part = [
            Logged(*block.record(span, self.zone)[:5], name, "", block.position(span[0]))
            for span in block.spans_holding(self._texts)
        ]
        self._held += [part] if part else []
        self._room -= _weight(part)
        if self._room < 0:
            self._drop_oldest()
        return part

    def _drop_oldest(self) -> None:
        self._held = sorted(filter(None, self._held), key=lambda part: -(part[-1].at or 0))
        while self._held and self._room < MAX_MATCH_BYTES // 10:
            self._room += _weight(oldest := self._held.pop())
            self._cut = True
            oldest.clear()

    def gather(
        self, folder: LogFolder, files: Sequence[Scanned[_MatchPart]]
    ) -> Generator[None, None, Matches]:
        self._held = [part for each in files for part in each.parts if part]
        self._room = MAX_MATCH_BYTES - sum(map(_weight, self._held))
        found: dict[object, Logged] = {}
        for file, parts, _, _ in sorted(files, key=lambda each: each.file.order):
            seen = Counter[object]()
            for part in filter(None, parts):
                if part[0].file != file.name:
                    part[:] = [each._replace(file=file.name) for each in part]
                for each in part:
                    # Twice in one file, it happened twice.
                    same = each.at or file.name, _line(each)
                    seen[same] += 1
                    found.setdefault((same, seen[same]), each)
                yield
        records = tuple(sorted(_without_undated_repeats(found.values()), key=lambda e: e.at or 0))
        problems = (*folder.problems, *(each.problem for each in files if each.problem))
        cut = self._cut or any(each.start and not each.file.packed for each in files)
        if records == self._last.records:
            records = self._last.records
        self._last = Matches(records, problems, cut)
        return self._last


def _without_undated_repeats(records: Collection[Logged]) -> Iterator[Logged]:
    """The gateway also prints its records, with no time, into gateway.error.log."""
    undated = any(not each.at for each in records)
    dated = Counter(_line(each) for each in records if undated and each.at and each.logger)
    for each in records:
        if each.at or not dated[_line(each)]:
            yield each
        else:
            dated[_line(each)] -= 1


def _line(record: Logged) -> tuple[str, str, str]:
    return record.level, record.logger, record.message.partition("\n")[0]


def _weight(part: _MatchPart) -> int:
    return sum(len(each.message) + _RECORD_BYTES for each in part)


_HEAD = r"\0*\ufeff?(\d{4}-\d\d-\d\d[ T][\d:,.+Z-]{8,30}) INFO (?:\[([^\]\n]{1,200})\] )?[\w.]+: "
_CALL = (
    r"API call #(\d{1,9}): model=(.{0,200}?) provider=(\S{0,200}) in=(\d{1,12}) out=(\d{1,12})"
    r" total=\d+ latency=(\d{1,9}(?:\.\d+)?)s(?: cache=(\d{1,12})/)?"
)
_TURN = r"conversation turn: session=(\S+) .*? msg=['\"](Review the conversation above)?"
_KEPT_SECONDS = 2.0


class Call(NamedTuple):
    at: float
    number: int  # counted from 1 by each process, and by each review
    model: str
    provider: str
    prompt: int  # cached tokens included
    output: int
    seconds: float
    cached: int
    background: bool = False  # made by a review, whose usage Hermes stores nowhere


class CallSum(NamedTuple):
    calls: int = 0
    seconds: float = 0.0
    prompt: int = 0
    cached: int = 0
    output: int = 0
    unrecorded: int = 0  # the tokens of background calls


Event = Call | bool  # a call, or the start of a turn: True when that is a review
Key = tuple[date, str, str]  # the day, the model and the provider
Sums = dict[Key, CallSum]


@dataclass(eq=False)
class _CallPart:
    begins: float | None
    events: dict[str, list[Event]] = field(default_factory=dict)  # by session
    sums: Sums = field(default_factory=dict)
    reviewed: set[str] = field(default_factory=set)


@dataclass(frozen=True, eq=False)
class CallLog:
    parts: Sequence[_CallPart] = ()  # oldest first
    sums: Mapping[Key, CallSum] = field(default_factory=dict)
    problems: Sequence[Unreadable] = ()
    pending: bool = False  # a large log is being read, so this is empty or behind

    @cached_property
    def begins(self) -> float | None:
        """The time of the oldest line that has not rotated away."""
        return next((each.begins for each in self.parts if each.begins), None)

    def of(self, session_id: str) -> list[Call]:
        """A session's calls, oldest first."""
        own = (each.events.get(session_id, ()) for each in self.parts)
        return list(_attributed(chain.from_iterable(own)))


def call_log(context: Context, profile: Profile, zone: Zone) -> CallLog:
    """Days are those of `zone`. A new line shows within two seconds."""
    key = "model calls", profile.path, zone

    def read() -> CallLog:
        found, pending = context.shared((key,), lambda: _CallScan(context, profile, zone)).latest()
        return replace(found or CallLog(), pending=True) if pending or not found else found

    if (log := context.cache.get(key, read, max_age=_KEPT_SECONDS)).pending:
        context.cache.drop(key)
    return log


def add_up(sums: Iterable[CallSum]) -> CallSum:
    return CallSum(*map(sum, zip(*sums, strict=True)))


def _by_key(pairs: Iterable[tuple[Key, CallSum]]) -> Sums:
    grouped: dict[Key, list[CallSum]] = {}
    for key, each in pairs:
        grouped.setdefault(key, []).append(each)
    return {key: add_up(own) for key, own in grouped.items()}


def _attributed(events: Iterable[Event]) -> Iterator[Call]:
    """A review logs under the session's id, counts from 1, and may overlap the next turn."""
    turns: list[tuple[bool, list[Call]]] = [(False, [])]
    for each in events:
        if isinstance(each, bool):
            turns.append((each, []))
        else:
            turns[-1][1].append(each)
    due = None  # the number of the review's next call
    for is_review, calls in turns:
        if is_review:
            due = 1
        elif calls and all(a.number + 1 == b.number for a, b in pairwise(calls)):
            due = None  # one count alone, so the review is over
        for call in calls:
            if call.number == due:
                due = call.number + 1
                yield call._replace(background=True)
            else:
                yield call


class _CallScan(LogScan[_CallPart, CallLog]):
    def __init__(self, context: Context, profile: Profile, zone: Zone) -> None:
        super().__init__(context, profile)
        self._day = zone.day
        self._reviews: dict[tuple[str, tuple[_CallPart, ...]], Sums] = {}

    def listing(self) -> LogFolder:
        folder = super().listing()
        files = tuple(each for each in folder.files if each.rotation[0] == "agent.log")
        skipped = tuple(each for each in folder.skipped if each.path.name.startswith("agent.log"))
        return replace(folder, files=files, skipped=skipped)

    def take(self, block: Block, _before: _CallPart | None) -> _CallPart:
        text, first, last = block.text, block.first, block.last
        head = own_head(text, first, last, self.zone)
        part, calls = _CallPart(head[0] if head else None), []
        line = re.compile(f"{_HEAD}(?:{_CALL}|{_TURN})", re.A)
        # Each of these is found many times faster than the pattern of a whole line.
        hits = (re.compile(e).finditer(text, first, last) for e in ("API call #", "n turn: "))
        for start in sorted({text.rfind("\n", 0, e.start()) + 1 for e in chain(*hits)}):
            if not (found := line.match(text, start, last)):
                continue
            stamp, tag, number, model, provider, prompt, output, seconds, cached = found.groups()[
                :9
            ]
            if not number:
                part.events.setdefault(found[10], []).append(bool(found[11]))
                part.reviewed.update([found[10]] if found[11] else [])
            elif at := iso_time(stamp, self.zone):
                amounts = int(prompt), int(output), float(seconds), int(cached or 0)
                calls.append(
                    call := Call(at, int(number), intern(model), intern(provider), *amounts)
                )
                part.events.setdefault(tag or "", []).append(call)
        part.sums = _by_key(
            (self._key(e), CallSum(1, e.seconds, e.prompt, e.cached, e.output)) for e in calls
        )
        return part

    def gather(
        self, folder: LogFolder, files: Sequence[Scanned[_CallPart]]
    ) -> Generator[None, None, CallLog]:
        parts = [part for each in sorted(files, key=lambda e: e.file.order) for part in each.parts]
        holding: dict[str, list[_CallPart]] = {name: [] for each in parts for name in each.reviewed}
        for part in parts:
            for session in part.events.keys() & holding.keys():
                holding[session].append(part)
        reviews = {}
        for session, own in holding.items():
            if (sums := self._reviews.get(key := (session, tuple(own)))) is None:
                calls = (each for each in CallLog(own).of(session) if each.background)
                sums = _by_key(
                    (self._key(e), CallSum(unrecorded=e.prompt + e.output)) for e in calls
                )
                yield
            reviews[key] = sums
        self._reviews = reviews
        every = chain((each.sums for each in parts), reviews.values())
        problems = (*folder.problems, *(each.problem for each in files if each.problem))
        return CallLog(parts, _by_key(pair for each in every for pair in each.items()), problems)

    def _key(self, call: Call) -> Key:
        return self._day(call.at), call.model, call.provider
