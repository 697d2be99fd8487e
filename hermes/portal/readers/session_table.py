"""Keep one `SessionTable` for each profile in step with its store.

Hermes stamps no row with the time of its last change. So a request re-reads only the sessions with
new rows, which is quick, and a sweep in the background finds every other edit.
"""

import threading
import time
from collections.abc import Callable, Collection, Hashable
from functools import partial

from hermes.portal.readers import session_changes as ask
from hermes.portal.readers.config import zone_of
from hermes.portal.readers.session_changes import Changes, Known, Position
from hermes.portal.readers.session_index import SessionTable, StoreFacts
from hermes.portal.readers.session_rows import read_raw
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.sources.pace import breathe, in_background
from hermes.portal.sources.schema import Database
from hermes.portal.sources.store import Store
from hermes.portal.text.times import Zone

SMALL_SESSIONS, SMALL_MESSAGES = 250, 10_000  # up to here, every request sees every edit
SWEEP_SECONDS = 2.5

Update = tuple[Position, StoreFacts, Changes]


def session_table(context: Context, profile: Profile) -> SessionTable:
    """The profile's sessions as of now. Raises `Unreadable`."""
    store, zone = context.store(profile.store_path), zone_of(context, profile)
    create = partial(_Follower, store, profile, zone, context.now)
    return context.shared(("sessions", profile, store), create).current(zone)


def session_tables(context: Context) -> dict[str, SessionTable | Unreadable]:
    """Every profile's table, or why there is none."""
    tables: dict[str, SessionTable | Unreadable] = {}
    for profile in context.profiles():
        try:
            tables[profile.name] = session_table(context, profile)
        except Unreadable as error:
            tables[profile.name] = error.again()
    return tables


class _Follower:
    def __init__(
        self, store: Store, profile: Profile, zone: Zone, now: Callable[[], float]
    ) -> None:
        self._store, self._now, self._lock = store, now, threading.Lock()
        self._sweeping = False
        self._start_over(profile, zone)

    def current(self, zone: Zone) -> SessionTable:
        asked, token = time.monotonic(), self._store.token()
        with self._lock:
            table = self._known.table
            if zone != table.zone or self._store.identity() != self._identity:
                self._start_over(table.profile, zone)
            # A read that began after this request did, while it waited here, is new enough.
            if token != self._token and self._read_at <= asked:
                self._catch_up(())
            due = asked > self._swept_at + SWEEP_SECONDS and not self._sweeping
            if due and self._swept != self._token:
                self._sweeping = True
                in_background(self._sweep, "sweep")
            return self._known.table

    def _start_over(self, profile: Profile, zone: Zone) -> None:
        table = SessionTable(profile, zone)
        table.facts = StoreFacts(era=time.monotonic_ns())
        self._known, self._identity = Known(table), self._store.identity()
        self._token: Hashable = None
        self._swept: Hashable = None
        self._read_at = self._swept_at = 0.0

    def _catch_up(self, suspects: Collection[int], recount: bool = False) -> None:
        began, token = time.monotonic(), self._store.token()
        if update := self._store.read(partial(self._read_news, suspects, recount)):
            self._apply(update)
        else:
            self._compare_all()
            # The slices were read at different moments; this brings them all to one.
            if update := self._store.read(partial(self._read_news, (), False)):
                self._apply(update)
            self._swept, self._swept_at = token, began
        if self._is_small(self._known.position.sessions, self._known.table.facts):
            self._swept = token
        self._token, self._read_at = token, began

    def _read_news(self, suspects: Collection[int], recount: bool, db: Database) -> Update | None:
        known, now = self._known, self._now()
        if self._is_small(len(known.ids), known.table.facts):
            if len(rowids := ask.all_rowids(db, known)) > ask.SLICE:
                return None
            return *ask.survey(db, known, now), ask.read_changes(db, known, rowids)
        if not (found := ask.news(db, known, now)):
            return None
        position, facts, fresh = found
        if recount:
            position, facts = ask.survey(db, known, now)
        return position, facts, ask.read_changes(db, known, fresh.union(suspects))

    @staticmethod
    def _is_small(sessions: int, facts: StoreFacts) -> bool:
        return sessions <= SMALL_SESSIONS and (facts.messages or 0) <= SMALL_MESSAGES

    def _compare_all(self) -> None:
        known, whole = self._known, Changes()
        (position, facts), rowids = self._store.read(
            lambda db: (ask.survey(db, known, self._now()), ask.all_rowids(db, known))
        )
        for part in ask.slices(rowids):
            found = self._store.read(partial(ask.read_changes, known=known, rowids=part))
            whole.sessions |= found.sessions
            whole.histories |= found.histories
        self._apply((position, facts, whole))

    def _apply(self, update: Update) -> None:
        position, facts, changes = update
        known = self._known
        changed = {rowid: each for rowid, each in changes.sessions.items() if each}
        ids, histories, table = known.ids, known.histories, known.table
        replaced = {ids[rowid] for rowid in changes.sessions if rowid in ids}
        removed = replaced - {each.id for each in changed.values()}
        if removed or any(ids.get(rowid) != each.id for rowid, each in changed.items()):
            now_elsewhere = removed | {each.id for each in changed.values()}
            ids = {rowid: each for rowid, each in ids.items() if each not in now_elsewhere}
            ids |= {rowid: each.id for rowid, each in changed.items()}
        if changes.histories or removed:
            merged = {**histories, **changes.histories}
            histories = {k: v for k, v in merged.items() if k not in removed} if removed else merged
        if changes.sessions or facts != table.facts:
            replies = {each: history.replies for each, history in changes.histories.items()}
            table = table.updated(facts, list(changed.values()), replies, removed)
        self._known = Known(table, position, ids, histories)

    def _sweep(self) -> None:
        began, token = time.monotonic(), self._store.token()
        try:
            suspects: list[int] = []
            for part in ask.slices(list(self._known.ids)):
                breathe()
                found, known = self._store.read(partial(read_raw, rowids=part)), self._known
                suspects += [e for e in part if e not in found or known.differs(e, found[e])]
            with self._lock:
                self._catch_up(suspects, recount=True)
                self._swept = token
        except Unreadable:
            # The next request then reads everything, and so meets and reports the same failure.
            with self._lock:
                self._start_over(self._known.table.profile, self._known.table.zone)
        finally:
            self._swept_at, self._sweeping = began, False
