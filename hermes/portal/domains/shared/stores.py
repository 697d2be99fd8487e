"""Every profile's `state.db`, as the snapshot that the sessions and usage domains share."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from hermes.portal.domains.base import SnapshotDomain
from hermes.portal.domains.parts import Part
from hermes.portal.model import Collection, Field, Source
from hermes.portal.query import Query
from hermes.portal.readers.state_db.session_index import SessionTable
from hermes.portal.readers.state_db.session_table import Tables, session_tables
from hermes.portal.sources.errors import Unreadable, common_failure
from hermes.portal.sources.files import source
from hermes.portal.text.numbers import plural

Stores = Tables

_FIRST_CHAT = "Hermes creates it with the profile's first chat."
_PERIODS = ((1, "Today"), (7, "Last 7 days"), (30, "Last 30 days"), (90, "Last 90 days"))
PERIOD_OPTIONS = [(str(days), label) for days, label in _PERIODS]


class StoreDomain(SnapshotDomain[Stores]):
    per_profile: ClassVar[bool] = True
    live: ClassVar[bool] = True

    def read(self) -> Stores:
        return session_tables(self.context)

    def sources(self, query: Query) -> list[Source]:
        return [source(f"{e.name} state.db", e.store_path) for e in self.chosen(query)]

    def tables(self, stores: Stores, query: Query) -> list[SessionTable]:
        """The readable stores that the query covers. With none, it raises the reason."""
        covered = self._covered(stores, query)
        if error := common_failure(e if isinstance(e, Unreadable) else None for e in covered):
            advice = _FIRST_CHAT if error.missing else "`hermes-portal doctor` may tell more."
            raise Unreadable(error.path, error.cause, missing=error.missing, advice=advice)
        return [each for each in covered if isinstance(each, SessionTable)]

    @abstractmethod
    def figure_of(self, tables: Sequence[SessionTable], query: Query) -> Field:
        """The headline figure alone, which is far cheaper than the overview."""

    def profile_figure(self, query: Query, held: tuple[Stores, float]) -> Field:
        try:
            return self.figure_of(self.tables(held[0], query), query)
        except Unreadable:
            return Field(self.headline, self.title, None)

    def notes(self, stores: Stores, query: Query) -> list[str]:
        """What the figures leave out."""
        return [note for each in self._covered(stores, query) for note in store_notes(each)]

    def left_out(self, stores: Stores, query: Query) -> list[str]:
        return unread(self._covered(stores, query))

    def _covered(self, stores: Stores, query: Query) -> list[SessionTable | Unreadable]:
        name = self.shown_profile(query)
        return list(stores.values()) if name == "*" else [stores[name]] if name in stores else []


def readable(stores: Stores) -> list[SessionTable]:
    return [each for each in stores.values() if isinstance(each, SessionTable)]


def unread(stores: Iterable[SessionTable | Unreadable]) -> list[str]:
    """Why the figures lack some of these stores."""
    return [note for each in stores if isinstance(each, Unreadable) for note in store_notes(each)]


def marked_incomplete(parts: Sequence[Part], causes: Sequence[str]) -> Sequence[Part]:
    """Each list can be exported alone, so each says which stores it leaves out."""

    def build(part: Part) -> Collection:
        found = part.build()
        return found.but(incomplete=list(dict.fromkeys([*found.incomplete, *causes])))

    return [replace(each, build=partial(build, each)) for each in parts] if causes else parts


def store_notes(store: SessionTable | Unreadable) -> Sequence[str]:
    if isinstance(store, Unreadable):
        return [] if store.missing else [f"{store.path}: {store.cause}. It is left out."]
    odd = (
        f"{store.path}: {column} makes no sense in {plural(len(ids), 'session')}, such as"
        f" {ids[0]}, and is left out there."
        for column, ids in store.lineage.odd.items()
    )
    return (*store.facts.notes, *odd)
