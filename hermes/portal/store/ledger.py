"""Spend by day. Each day keeps its own sums, so a new message redoes one day, not all."""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, timedelta
from functools import cached_property, lru_cache
from itertools import groupby, product
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from hermes.portal.sources.cache import Cache
from hermes.portal.store.session_rows import Session
from hermes.portal.store.spend import MAIN_TASK, Line, Spend, share_out, total
from hermes.portal.text.times import Zone

NO_FOLDER = "(none)"
_MARKS = {marks: marks for marks in product((False, True), repeat=5)}  # one tuple for all alike
_UNMARKED = (0, 0, 0, 0, 0)
_NONE_SPANNING: frozenset[Any] = frozenset()  # even an empty one takes 200 bytes
_STORED_WITHIN = 30  # seconds; a reply is stored just after its call is counted
_RUN = 8  # days of one month whose sums are kept together, for any period that holds them
_number = attrgetter("number")


Key = tuple[str, str]  # a dimension and a name in it, such as ("task", "main")
Weights = dict[date | None, int]
Route = tuple[str, str]  # a model and its provider
K = TypeVar("K")
V = TypeVar("V")


class Entry(NamedTuple):
    """The part of one session's spend that falls on one day."""

    profile: str
    session: str
    source: str
    job: str
    folder: str
    marks: tuple[bool, ...]  # unpriced by Hermes, included, estimated, uncounted, with no price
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

    @property
    def without_price(self) -> int:
        return self._marked(4)

    def _marked(self, mark: int) -> int:
        return self.counts[mark + 1] + sum([marks[mark] for _, _, marks in self.spanning])


def merge(tallies: Sequence[Tally]) -> Tally:
    if len(tallies) == 1:
        return tallies[0]
    spends, counts, spanning = zip(*tallies, strict=True) if tallies else ((), (), ())
    summed = tuple(map(sum, zip((0, *_UNMARKED), *counts, strict=True)))
    return Tally(total(spends), summed, frozenset().union(*spanning) or _NONE_SPANNING)


def allocate(
    profile: str, session: Session, job: str, replies: Sequence[float], zone: Zone
) -> dict[date | None, Entry]:
    """Share a session among its days. `replies` are times, and may be left out within one day."""
    bill, uncounted = session.bill, session.spend.uncounted_replies > 0
    without_price = bill.unpriced and bill.spend.unpriced_tokens > 0
    marks = _MARKS[bill.unpriced, bill.included, bill.estimated, uncounted, without_price]
    head = (profile, session.id, session.source, job, session.cwd or NO_FOLDER, marks)
    weights = [_by_day(_call_times(line, session, replies), zone) for line in bill.lines]
    if len(days := {day for own in weights for day in own}) == 1:
        return {days.pop(): Entry(*head, False, bill.lines)}
    lines: dict[date | None, list[Line]] = {}
    for line, own in zip(bill.lines, weights, strict=True):
        for day, spend in zip(own, share_out(line.spend, list(own.values())), strict=True):
            lines.setdefault(day, []).append(line._replace(spend=spend))
    return {day: Entry(*head, True, tuple(own)) for day, own in lines.items()}


def part_since(
    entry: Entry, session: Session, replies: Sequence[float], start: float, zone: Zone
) -> Entry:
    """The part of a day's entry from a moment of that day on. It may have no lines."""
    day, lines = zone.day(start), []
    for line in entry.lines:
        whole = next(
            own for own in session.bill.lines if own[:3] == line[:3] and own.seen == line.seen
        )
        times = [at for at in _call_times(whole, session, replies) if zone.day(at) == day]
        if later := sum(at >= start for at in times):
            _, spend = share_out(line.spend, [len(times) - later, later])
            lines.append(line._replace(spend=spend))
    return entry._replace(lines=tuple(lines))


def _call_times(line: Line, session: Session, replies: Sequence[float]) -> Sequence[float]:
    """The moments among which a line's spend is shared, in order."""
    if line.seen:
        first, last = line.seen
        own = replies[bisect_left(replies, first) : bisect_right(replies, last + _STORED_WITHIN)]
        # The upgrade to usage rows dated all the calls of an open session at its start.
        if first < last or line.task != MAIN_TASK or line.spend.calls <= max(len(own), 1):
            return own or line.seen
    began = session.started_at or session.first_message_at
    return replies or ([began] if began else [])


def _by_day(moments: Sequence[float], zone: Zone) -> Weights:
    counts: Weights = {}
    start = 0
    while start < len(moments):
        day = zone.day(moments[start])
        end = bisect_left(moments, zone.midnight(day + timedelta(1)), start + 1)
        counts[day], start = counts.get(day, 0) + end - start, end
    return counts or {None: 1}


def tally_of(entries: Iterable[Entry]) -> Tally:
    every = list(entries)
    single = [entry.marks for entry in every if not entry.spans_days]
    return Tally(
        total([line.spend for entry in every for line in entry.lines]),
        (len(single), *map(sum, zip(_UNMARKED, *single, strict=True))),
        frozenset(
            [(entry.profile, entry.session, entry.marks) for entry in every if entry.spans_days]
        )
        or _NONE_SPANNING,
    )


def sums_of(entries: Iterable[Entry]) -> dict[Key, Tally]:
    """One profile's entries by every dimension. Most are alike, and are added up only once."""
    alike: dict[object, list[Entry]] = {}
    for entry in entries:
        routes = [line[:3] for line in entry.lines]
        alike.setdefault((entry.source, entry.job, entry.folder, *routes), []).append(entry)
    found: dict[Key, list[Tally]] = {}
    for own in alike.values():
        first, whole = own[0], tally_of(own)
        for dimension in ("profile", "source", "job", "folder"):
            if name := getattr(first, dimension):
                found.setdefault((dimension, name), []).append(whole)
        spends: dict[Key, list[Spend]] = {}
        for place, line in enumerate(first.lines):
            spend = whole.spend
            if len(first.lines) > 1:
                spend = total([entry.lines[place].spend for entry in own])
            for key in (("model", line.model), ("provider", line.provider), ("task", line.task)):
                spends.setdefault(key, []).append(spend)
        for key, parts in spends.items():
            found.setdefault(key, []).append(Tally(total(parts), *whole[1:]))
    return {key: merge(own) for key, own in found.items()}


class Day:
    """One profile's entries on one day. `on` is None for sessions whose time is unknown."""

    def __init__(self, on: date | None, entries: Mapping[str, Entry]) -> None:
        self.cache = Cache()
        self.on, self.entries, self.number = on, entries, on.toordinal() if on else 0
        self.run = (on.replace(day=1), (on.day - 1) // _RUN) if on else (None, 0)

    @cached_property
    def tally(self) -> Tally:
        return tally_of(self.entries.values())

    @cached_property
    def sums(self) -> Mapping[Key, Tally]:
        return sums_of(self.entries.values())

    @cached_property
    def ranked(self) -> list[Entry]:
        """The sessions that lie within this day, the highest cost first."""
        within = [entry for entry in self.entries.values() if not entry.spans_days]
        return sorted(within, key=lambda entry: _share_order(_share(entry)))

    @cached_property
    def spanning(self) -> list[Share]:
        return [_share(entry) for entry in self.entries.values() if entry.spans_days]

    @cached_property
    def implausible(self) -> list[tuple[str, str]]:
        """Each model and session with a cost that no price list could give."""
        return [
            (line.model, entry.session)
            for entry in self.entries.values()
            for line in entry.lines
            if line.spend.implausible
        ]

    @cached_property
    def unpriced(self) -> dict[Route, Spend]:
        lines = (line for entry in self.entries.values() for line in entry.lines)
        unpriced = (line for line in lines if line.spend.tokens_without_estimate)
        return _by_key((((line.model, line.provider), line.spend) for line in unpriced), total)

    def narrowed(self, dimension: str, name: str) -> "Day":
        def derive() -> Day:
            kept = {}
            for session, entry in self.entries.items():
                if dimension in Line._fields:
                    lines = [line for line in entry.lines if getattr(line, dimension) == name]
                    if lines:
                        kept[session] = entry._replace(lines=tuple(lines))
                elif getattr(entry, dimension) == name:
                    kept[session] = entry
            return Day(self.on, kept)

        return self.cache.get((dimension, name), derive)


class Ledger:
    """Days of one or more profiles, summed on demand."""

    def __init__(self, days: Iterable[Day], parts: Sequence["Ledger"] = ()) -> None:
        self.cache = Cache()
        self._parts = parts  # the ledgers that it combines, which have their own sums at hand
        self.days = sorted([day for day in days if day.entries], key=_number)

    def between(self, first: date | None, last: date | None) -> "Ledger":
        if first is None and last is None:
            return self
        start = bisect_left(self.days, (first or date.min).toordinal(), key=_number)
        end = bisect_right(self.days, (last or date.max).toordinal(), key=_number)
        return self.cache.get((start, end), lambda: Ledger(self.days[start:end]))

    def narrowed(self, dimension: str, name: str) -> "Ledger":
        own = (day.narrowed(dimension, name) for day in self.days)
        return self.cache.get((dimension, name), lambda: Ledger(own))

    def tally(self) -> Tally:
        return self._tally

    def split(self, dimension: str) -> dict[str, Tally]:
        """By model, provider, task, source, folder, job or profile; the highest cost first."""
        return self._splits.get(dimension, {})

    def unpriced(self) -> dict[Route, Spend]:
        """The spend that Hermes put no price on."""
        own = (pair for day in self.days for pair in day.unpriced.items())
        return self.cache.get("unpriced", lambda: _by_key(own, total))

    def by_day(self) -> dict[date | None, tuple[Day, ...]]:
        """Each profile's part of each day; newest first, with the unknown day last."""
        return {on: tuple(own) for on, own in groupby(self.days[::-1], attrgetter("on"))}

    def by_month(self) -> dict[date | None, Tally]:
        """By the first day of each; newest first, with the unknown month last."""
        runs = sorted(self._runs, key=lambda run: -run[0].number)
        return _by_key(((run[0].run[0], _kept(run, tally_of_days)) for run in runs), merge)

    def shares(self) -> Iterator[Share]:
        """Each session's spend in these days, the highest cost first."""

        def spanning() -> list[Share]:
            own = ((share[:2], share.spend) for day in self.days for share in day.spanning)
            return sorted((Share(*k, v) for k, v in _by_key(own, total).items()), key=_share_order)

        within = [map(_share, day.ranked) for day in self.days]
        return heapq.merge(self.cache.get("spanning", spanning), *within, key=_share_order)

    @cached_property
    def _runs(self) -> list[tuple[Day, ...]]:
        if self._parts:
            return [run for part in self._parts for run in part._runs]
        return [tuple(own) for _, own in groupby(self.days, attrgetter("run"))]

    @cached_property
    def _tally(self) -> Tally:
        return merge([_kept(run, tally_of_days) for run in self._runs])

    @cached_property
    def _splits(self) -> dict[str, dict[str, Tally]]:
        pairs = (pair for run in self._runs for pair in _kept(run, sums_of_days).items())
        sums = _by_key(pairs, merge)
        found: dict[str, dict[str, Tally]] = {}
        for key in sorted(sums, key=lambda key: (highest_cost_first(sums[key].spend), key)):
            dimension, name = key
            found.setdefault(dimension, {})[name] = sums[key]
        return found


@lru_cache(maxsize=4)
def combined(parts: tuple[Ledger, ...]) -> Ledger:
    return Ledger((day for part in parts for day in part.days), parts)


def tally_of_days(days: Sequence[Day]) -> Tally:
    return merge([day.tally for day in days])


def sums_of_days(days: Sequence[Day]) -> dict[Key, Tally]:
    return _by_key((pair for day in days for pair in day.sums.items()), merge)


def highest_cost_first(spend: Spend) -> tuple[float, int]:
    return -spend.usd, -spend.total_tokens


def _kept(run: tuple[Day, ...], add_up: Callable[[Sequence[Day]], V]) -> V:
    """With the run's last day, so that it goes when that day is replaced."""
    return run[-1].cache.get((add_up, run[:-1]), lambda: add_up(run))


def _by_key(pairs: Iterable[tuple[K, V]], add_up: Callable[[list[V]], V]) -> dict[K, V]:
    grouped: dict[K, list[V]] = {}
    for key, value in pairs:
        grouped.setdefault(key, []).append(value)
    return {key: add_up(own) for key, own in grouped.items()}


def _share(entry: Entry) -> Share:
    return Share(entry.profile, entry.session, total([line.spend for line in entry.lines]))


def _share_order(share: Share) -> tuple[float, int, str, str]:
    return -share.spend.usd, -sum(share.spend[:4]), share.profile, share.session
