"""Spend by day. Each day keeps its own sums, so a new message redoes one day, not all of them."""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from functools import lru_cache

from hermes.portal.readers.state_db.spend import Line, Spend, total
from hermes.portal.readers.state_db.tally import Entry, Share, Tally, merge, tally_of
from hermes.portal.sources.cache import Cache

_RUN = 16  # days whose sums are kept together, so that a new message redoes few of them

Route = tuple[str, str]  # a model and its provider


class Day:
    """One profile's entries on one day. `on` is None for sessions whose time is unknown."""

    def __init__(self, on: date | None, entries: Mapping[str, Entry]) -> None:
        self.cache = Cache()
        self.on, self.entries = on, entries

    def tally(self) -> Tally:
        return self.cache.get("tally", lambda: tally_of(self.entries.values()))

    def split(self, dimension: str) -> dict[str, Tally]:
        def derive() -> dict[str, Tally]:
            return {name: tally_of(own) for name, own in self._grouped(dimension).items()}

        return self.cache.get(dimension, derive)

    def shares(self, spanning: bool) -> list[Share]:
        """The sessions that lie within this day, or the others; the highest cost first."""

        def derive() -> list[Share]:
            own = (e for e in self.entries.values() if e.spans_days == spanning)
            found = (Share(e.profile, e.session, total(n.spend for n in e.lines)) for e in own)
            return sorted(found, key=_share_order)

        return self.cache.get(("shares", spanning), derive)

    def implausible(self) -> list[str]:
        """The sessions with a cost that no price list could give."""
        entries = self.entries.values()
        odd = (e.session for e in entries if any(line.spend.implausible for line in e.lines))
        return self.cache.get("implausible", lambda: list(odd))

    def unpriced(self) -> dict[Route, Spend]:
        lines = (line for entry in self.entries.values() for line in entry.lines)
        own = ((line[:2], line.spend) for line in lines if line.spend.unpriced_tokens)
        return self.cache.get("unpriced", lambda: _by_route(own))

    def narrowed(self, dimension: str, name: str) -> "Day":
        def derive() -> Day:
            own = self._grouped(dimension).get(name, ())
            return Day(self.on, {entry.session: entry for entry in own})

        return self.cache.get((dimension, name), derive)

    def _grouped(self, dimension: str) -> dict[str, list[Entry]]:
        groups: dict[str, list[Entry]] = {}
        for entry in self.entries.values():
            if dimension not in Line._fields:
                groups.setdefault(getattr(entry, dimension), []).append(entry)
                continue
            names = [getattr(line, dimension) for line in entry.lines]
            for name in set(names):
                own = tuple(line for line in entry.lines if getattr(line, dimension) == name)
                whole = len(own) == len(names)
                groups.setdefault(name, []).append(entry if whole else entry._replace(lines=own))
        return groups


class Ledger:
    """Days of one or more profiles, summed on demand."""

    def __init__(self, days: Iterable[Day], parts: Sequence["Ledger"] = ()) -> None:
        self.cache = Cache()
        self._parts = parts  # the ledgers that it combines, which have their own sums at hand
        self.days = [day for day in days if day.entries]

    def between(self, first: date | None, last: date | None) -> "Ledger":
        if first is None and last is None:
            return self
        since, until = first or date.min, last or date.max
        within = (day for day in self.days if day.on and since <= day.on <= until)
        return self.cache.get((since, until), lambda: Ledger(within))

    def narrowed(self, dimension: str, name: str) -> "Ledger":
        own = (day.narrowed(dimension, name) for day in self.days)
        return self.cache.get((dimension, name), lambda: Ledger(own))

    def tally(self) -> Tally:
        return self.cache.get("tally", lambda: merge([day.tally() for day in self.days]))

    def unpriced(self) -> dict[Route, Spend]:
        """The spend that Hermes put no price on."""
        own = (pair for day in self.days for pair in day.unpriced().items())
        return self.cache.get("unpriced", lambda: _by_route(own))

    def by_day(self) -> dict[date | None, "Ledger"]:
        """Newest first, with the unknown day last."""

        def derive() -> dict[date | None, Ledger]:
            grouped: dict[date | None, list[Day]] = {}
            for day in sorted(self.days, key=lambda day: day.on or date.min, reverse=True):
                grouped.setdefault(day.on, []).append(day)
            return {on: Ledger(days) for on, days in grouped.items()}

        return self.cache.get("days", derive)

    def by_month(self) -> dict[date | None, Tally]:
        """By the first day of each; newest first, with the unknown month last."""

        def derive() -> dict[date | None, Tally]:
            grouped: dict[date | None, list[Tally]] = {}
            for day in sorted(self.days, key=lambda day: day.on or date.min, reverse=True):
                grouped.setdefault(day.on and day.on.replace(day=1), []).append(day.tally())
            return {month: merge(own) for month, own in grouped.items()}

        return self.cache.get("months", derive)

    def split(self, dimension: str) -> dict[str, Tally]:
        """By model, provider, task, source, folder, job or profile; the highest cost first."""

        def derive() -> dict[str, Tally]:
            runs = (tuple(self.days[at : at + _RUN]) for at in range(0, len(self.days), _RUN))
            own = (_split_of_run(days, dimension) for days in runs)
            merged = _by_name([each.split(dimension) for each in self._parts] or own)
            merged.pop("", None)
            return dict(
                sorted(
                    merged.items(), key=lambda pair: (*highest_cost_first(pair[1].spend), pair[0])
                )
            )

        return self.cache.get(dimension, derive)

    def shares(self) -> Iterator[Share]:
        """Each session's spend in these days, the highest cost first."""

        def spanning() -> list[Share]:
            grouped: dict[tuple[str, str], list[Spend]] = {}
            for day in self.days:
                for share in day.shares(True):
                    grouped.setdefault(share[:2], []).append(share.spend)
            summed = (Share(*key, total(spends)) for key, spends in grouped.items())
            return sorted(summed, key=_share_order)

        within = (day.shares(False) for day in self.days)
        return heapq.merge(self.cache.get("spanning", spanning), *within, key=_share_order)


@lru_cache(maxsize=4)
def combined(parts: tuple[Ledger, ...]) -> Ledger:
    return Ledger((day for each in parts for day in each.days), parts)


@lru_cache(maxsize=128)
def _split_of_run(days: tuple[Day, ...], dimension: str) -> dict[str, Tally]:
    return _by_name(day.split(dimension) for day in days)


def _by_name(splits: Iterable[dict[str, Tally]]) -> dict[str, Tally]:
    grouped: dict[str, list[Tally]] = {}
    for split in splits:
        for name, tally in split.items():
            grouped.setdefault(name, []).append(tally)
    return {name: merge(own) for name, own in grouped.items()}


def _by_route(spends: Iterable[tuple[Route, Spend]]) -> dict[Route, Spend]:
    grouped: dict[Route, list[Spend]] = {}
    for route, spend in spends:
        grouped.setdefault(route, []).append(spend)
    return {route: total(own) for route, own in grouped.items()}


def highest_cost_first(spend: Spend) -> tuple[float, int]:
    return -spend.usd, -spend.total_tokens


def _share_order(share: Share) -> tuple[float, int, str, str]:
    return *highest_cost_first(share.spend), share.profile, share.session
