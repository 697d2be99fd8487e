"""The records of a profile's logs that hold a given text, and the addresses that show them."""

from collections import Counter
from collections.abc import Collection, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hermes.portal.readers.logs.blocks import Block
from hermes.portal.readers.logs.files import LogFolder
from hermes.portal.readers.logs.scan import LogScan, Scanned
from hermes.portal.sources.cache import Cache
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.text.urls import with_query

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


_Part = list[Logged]


class _MatchScan(LogScan[_Part, Matches]):
    def __init__(self, context: Context, profile: Profile, texts: Sequence[str]) -> None:
        super().__init__(context, profile)
        self._texts = [each for each in texts if each]
        self._last, self._held, self._cut = Matches(), list[_Part](), False
        self._room = MAX_MATCH_BYTES

    def take(self, block: Block, _before: _Part | None) -> _Part:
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
        self, folder: LogFolder, files: Sequence[Scanned[_Part]]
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


def _weight(part: _Part) -> int:
    return sum(len(each.message) + _RECORD_BYTES for each in part)
