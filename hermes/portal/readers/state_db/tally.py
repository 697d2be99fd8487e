"""A session's spend on one day, and sums of such entries."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from itertools import product
from typing import Any, NamedTuple

from hermes.portal.readers.state_db.session_rows import Session
from hermes.portal.readers.state_db.spend import MAIN_TASK, Line, Spend, share_out, total
from hermes.portal.text.times import Zone

NO_FOLDER = "(none)"
_MARKS = {each: each for each in product((False, True), repeat=4)}  # one tuple for all alike
_UNMARKED = (0, 0, 0, 0)
_NONE_SPANNING: frozenset[Any] = frozenset()  # even an empty one takes 200 bytes
_STORED_WITHIN = 30  # seconds; a reply is stored just after its call is counted

Key = tuple[str, str]  # a dimension and a name in it, such as ("task", "main")
Weights = dict[date | None, int]


class Entry(NamedTuple):
    """The part of one session's spend that falls on one day."""

    profile: str
    session: str
    source: str
    job: str
    folder: str
    marks: tuple[bool, ...]  # the session is unpriced, included, estimated, uncounted
    spans_days: bool
    lines: tuple[Line, ...]


class Share(NamedTuple):
    """One session's spend within some days."""

    profile: str
    session: str
    spend: Spend


class Tally(NamedTuple):
    """A sum of entries. Sessions that span days are kept by name, so that each counts once."""

    spend: Spend
    counts: tuple[int, ...]  # of the others: all, then those with each mark
    spanning: frozenset[tuple[str, str, tuple[bool, ...]]]

    @property
    def sessions(self) -> int:
        return self.counts[0] + len(self.spanning)

    @property
    def unpriced(self) -> int:
        return self._marked(0)

    @property
    def included(self) -> int:
        return self._marked(1)

    @property
    def estimated(self) -> int:
        return self._marked(2)

    @property
    def uncounted(self) -> int:
        return self._marked(3)

    def _marked(self, mark: int) -> int:
        return self.counts[mark + 1] + sum([each[2][mark] for each in self.spanning])


def merge(tallies: Sequence[Tally]) -> Tally:
    if len(tallies) == 1:
        return tallies[0]
    spends, counts, spanning = zip(*tallies, strict=True) if tallies else ((), (), ())
    summed = tuple(map(sum, zip((0, 0, 0, 0, 0), *counts, strict=True)))
    return Tally(total(spends), summed, frozenset().union(*spanning) or _NONE_SPANNING)


def allocate(
    profile: str, session: Session, job: str, replies: Sequence[float], zone: Zone
) -> dict[date | None, Entry]:
    """Share a session among its days. `replies` are times, and may be left out within one day."""
    uncounted = session.spend.uncounted_replies > 0
    marks = _MARKS[session.bill.unpriced, session.bill.included, session.bill.estimated, uncounted]
    head = (profile, session.id, session.source, job, session.cwd or NO_FOLDER, marks)
    began = session.started_at or session.first_message_at
    usual = _by_day(replies, zone) or {zone.day(began) if began else None: 1}
    weights = [_own_days(line, replies, zone) or usual for line in session.bill.lines]
    if len(days := {day for own in weights for day in own}) == 1:
        return {days.pop(): Entry(*head, False, session.bill.lines)}
    lines: dict[date | None, list[Line]] = {}
    for line, own in zip(session.bill.lines, weights, strict=True):
        for day, spend in zip(own, share_out(line.spend, list(own.values())), strict=True):
            lines.setdefault(day, []).append(Line(*line[:3], spend))
    return {day: Entry(*head, True, tuple(own)) for day, own in lines.items()}


def _own_days(line: Line, replies: Sequence[float], zone: Zone) -> Weights:
    if not line.seen:
        return {}
    first, last = line.seen
    own = replies[bisect_left(replies, first) : bisect_right(replies, last + _STORED_WITHIN)]
    # The upgrade to usage rows dated all the calls of an open session at its start.
    if first == last and line.task == MAIN_TASK and line.spend.calls > max(len(own), 1):
        return {}
    return _by_day(own, zone) or dict.fromkeys(map(zone.day, line.seen), 1)


def _by_day(moments: Sequence[float], zone: Zone) -> Weights:
    counts: Weights = {}
    start = 0
    while start < len(moments):
        day = zone.day(moments[start])
        end = bisect_left(moments, zone.midnight(day + timedelta(1)), start + 1)
        counts[day], start = counts.get(day, 0) + end - start, end
    return counts


def tally_of(entries: Iterable[Entry]) -> Tally:
    every = list(entries)
    single = [entry.marks for entry in every if not entry.spans_days]
    return Tally(
        total([line.spend for entry in every for line in entry.lines]),
        (len(single), *map(sum, zip(_UNMARKED, *single, strict=True))),
        frozenset([(e.profile, e.session, e.marks) for e in every if e.spans_days])
        or _NONE_SPANNING,
    )


def sums_of(entries: Iterable[Entry]) -> dict[Key, Tally]:
    """One profile's entries by every dimension. Most are alike, and are added up only once."""
    alike: dict[object, list[Entry]] = {}
    for each in entries:
        routes = [line[:3] for line in each.lines]
        alike.setdefault((each.source, each.job, each.folder, *routes), []).append(each)
    found: dict[Key, list[Tally]] = {}
    for own in alike.values():
        first, whole = own[0], tally_of(own)
        for dimension in ("profile", "source", "job", "folder"):
            if name := getattr(first, dimension):
                found.setdefault((dimension, name), []).append(whole)
        spends: dict[Key, list[Spend]] = {}
        for place, line in enumerate(first.lines):
            spend = total([e.lines[place].spend for e in own]) if first.lines[1:] else whole.spend
            for key in (("model", line.model), ("provider", line.provider), ("task", line.task)):
                spends.setdefault(key, []).append(spend)
        for key, parts in spends.items():
            found.setdefault(key, []).append(Tally(total(parts), *whole[1:]))
    return {key: merge(own) for key, own in found.items()}
