"""The part of the ledger that one request asks about."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from hermes.portal.domains.logs.reader.scan import CallLog, call_log
from hermes.portal.query import Query, period
from hermes.portal.sources.context import Context
from hermes.portal.store.ledger import Ledger, Tally, combined, merge
from hermes.portal.store.session_index import SessionTable, unknown_keys
from hermes.portal.text.urls import url

PERIOD = ("days", "from", "to")
DIMENSIONS = ("model", "provider", "source", "task", "folder", "job")


@dataclass(frozen=True)
class Scope:
    context: Context
    tables: Sequence[SessionTable]
    query: Query

    def period(self, table: SessionTable) -> tuple[date | None, date | None]:
        return period(self.query, table.zone, self.context.now())

    def ledger_of(self, table: SessionTable) -> Ledger:
        ledger = table.ledger
        if not self.query.filters.keys().isdisjoint(PERIOD):
            ledger = ledger.between(*self.period(table))
        for dimension in self.narrowing:
            ledger = ledger.narrowed(dimension, self.query.get(dimension))
        return ledger

    @cached_property
    def narrowing(self) -> list[str]:
        return [each for each in DIMENSIONS if each in self.query.filters]

    @cached_property
    def logs(self) -> dict[SessionTable, CallLog]:
        return {each: call_log(self.context, each.profile, each.zone) for each in self.tables}

    @cached_property
    def ledger(self) -> Ledger:
        own = [self.ledger_of(table) for table in self.tables]
        return own[0] if len(own) == 1 else combined(tuple(own))

    @cached_property
    def tally(self) -> Tally:
        """Each profile keeps its own sum, so a message in one redoes only that one."""
        return merge([self.ledger_of(table).tally() for table in self.tables])

    @cached_property
    def unknown(self) -> frozenset[str]:
        return unknown_keys(self.tables)

    def table(self, profile: str) -> SessionTable:
        return next(each for each in self.tables if each.profile.name == profile)

    def where(self, **filters: str) -> "Scope":
        return Scope(self.context, self.tables, self.query.where(**filters))

    @cached_property
    def timeless(self) -> "Scope":
        return self.where(**dict.fromkeys(PERIOD, ""))

    def href(self, record_id: str | None = None, /, **filters: str) -> str:
        """A usage page under these filters and the given ones."""
        return url("usage", record_id, **self._filters | filters)

    @cached_property
    def _filters(self) -> dict[str, str]:
        return dict(self.query.pairs())
