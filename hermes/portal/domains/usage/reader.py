"""The part of the ledger that one request asks about."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial

from hermes.portal.domains.logs.reader.scan import CallLog, call_log
from hermes.portal.query import Query, period
from hermes.portal.sources.context import Context
from hermes.portal.store.ledger import Ledger, Tally, combined, merge
from hermes.portal.store.session_index import SessionTable, unknown_keys
from hermes.portal.store.session_table import ledger_since, pruned_before
from hermes.portal.text.times import EARLIEST, since_moment
from hermes.portal.text.urls import url

PERIOD = ("days", "from", "to", "since")
DIMENSIONS = ("model", "provider", "source", "task", "folder", "job")
WITH_PAGES = ("model", "provider")
_PRUNING_KEPT_SECONDS = 2.0


@dataclass(frozen=True)
class Scope:
    context: Context
    tables: Sequence[SessionTable]
    query: Query

    def start(self, table: SessionTable) -> float:
        """The moment that `since` names, or 0."""
        since = self.query.get("since")
        moment = since_moment(since, self.context.now(), table.zone) if since else None
        return max(moment, EARLIEST) if moment else 0

    @property
    def has_start(self) -> bool:
        return any(map(self.start, self.tables))

    def period(self, table: SessionTable) -> tuple[date | None, date | None]:
        """The first and last day that count, in whole or in part."""
        first, last = period(self.query, table.zone, self.context.now())
        if start := self.start(table):
            first = max(first or date.min, table.zone.day(start))
        return first, last

    @cached_property
    def ledgers(self) -> dict[SessionTable, Ledger]:
        ledgers = {}
        for table in self.tables:
            start = self.start(table)
            ledger = ledger_since(self.context, table, start) if start else table.ledger
            if not self.query.filters.keys().isdisjoint(PERIOD):
                ledger = ledger.between(*self.period(table))
            for dimension in self.narrowing:
                ledger = ledger.narrowed(dimension, self.query.get(dimension))
            ledgers[table] = ledger
        return ledgers

    def pruned_until(self, table: SessionTable) -> date | None:
        """The day up to which Hermes has deleted old sessions, if the period begins by then."""
        read = partial(pruned_before, self.context, table.profile)
        key = "pruned before", table.profile
        moment = self.context.cache.get(key, read, max_age=_PRUNING_KEPT_SECONDS)
        if moment is None or moment < EARLIEST:
            return None
        day, (first, _) = table.zone.day(moment), self.period(table)
        return day if first is None or first <= day else None

    @cached_property
    def narrowing(self) -> list[str]:
        return [dimension for dimension in DIMENSIONS if dimension in self.query.filters]

    @cached_property
    def logs(self) -> dict[SessionTable, CallLog]:
        return {table: call_log(self.context, table.profile, table.zone) for table in self.tables}

    @cached_property
    def ledger(self) -> Ledger:
        ledgers = tuple(self.ledgers.values())
        return ledgers[0] if len(ledgers) == 1 else combined(ledgers)

    @cached_property
    def tally(self) -> Tally:
        """Each profile keeps its own sum, so a message in one redoes only that one."""
        return merge([ledger.tally() for ledger in self.ledgers.values()])

    @cached_property
    def unknown(self) -> frozenset[str]:
        return unknown_keys(self.tables)

    def where(self, **filters: str) -> "Scope":
        return Scope(self.context, self.tables, self.query.where(**filters))

    @cached_property
    def timeless(self) -> "Scope":
        return self.where(**dict.fromkeys(PERIOD, ""))

    def href(self, record_id: str | None = None, /, **filters: str) -> str:
        """A usage page under these filters and the given ones."""
        return url("usage", record_id, **dict(self.query.pairs()) | filters)

    def list_href(self, collection: str) -> str:
        return self.query.url("/usage", collection=collection)
