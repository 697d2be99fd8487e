"""Keep one `SessionTable` for each profile in step with its store.

Hermes stamps no row with the time of its last change. So a request re-reads only the sessions with
new rows, which is quick, and a sweep in the background finds every other edit.
"""

import threading
import time
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial

from hermes.portal.sources.background import Steps, asked_at
from hermes.portal.sources.config import read_config, zone_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.sources.sqlite import Database, Store, Token
from hermes.portal.store.ledger import Day, Ledger, Route, part_since
from hermes.portal.store.prices import Quote, find_price, priced
from hermes.portal.store.session_changes import (
    BUCKET,
    SLICE,
    Changes,
    Known,
    Position,
    all_rowids,
    bucket_digests,
    last_prune,
    new_rows,
    read_changes,
    read_history,
    read_outline,
    relatives_unchanged,
    slices,
    survey,
)
from hermes.portal.store.session_index import SessionTable, StoreFacts
from hermes.portal.store.session_rows import Session, old_sessions, read_raw
from hermes.portal.text.times import DAY, UTC_ZONE, Zone
from hermes.portal.text.values import as_number

SMALL_SESSIONS, SMALL_MESSAGES = 250, 10_000  # up to here, every request sees every edit
SWEEP_SECONDS = 2.5
_SETTLED_SECONDS = 2.0
_BUCKETS_A_READ = 10
_SESSIONS_A_READ = 200  # in a store with no WAL, Hermes cannot write during a read
_RETENTION_DAYS = 90  # Hermes's default

Tables = Mapping[str, SessionTable | Unreadable]
Update = tuple[Position, StoreFacts, Changes]


def session_table(context: Context, profile: Profile, about: str = "") -> SessionTable:
    """The profile's sessions as of now, or at least one session's family. Raises `Unreadable`."""
    return _updater(context, profile).current(about)


def tables_for_list(context: Context, profile: str, shown: int) -> Tables:
    """Like `session_tables`, for the first `shown` rows of a profile or of `*`.

    A store that was never read gives only its outline, so that the first list comes quickly.
    """
    updaters = {profile.name: _updater(context, profile) for profile in context.profiles()}
    if not any(updater.is_unread for updater in updaters.values()):
        return session_tables(context)
    return {
        name: _or_why_not(partial(updater.outline, shown if profile in (name, "*") else 0))
        for name, updater in updaters.items()
    }


def _or_why_not(read: Callable[[], SessionTable]) -> SessionTable | Unreadable:
    try:
        return read()
    except Unreadable as error:
        return error.again()


def ledger_since(context: Context, table: SessionTable, start: float) -> Ledger:
    """Spend from a moment on. That day's is shared out by replies. Raises `Unreadable`."""

    def replies_of(session: Session) -> Sequence[float]:
        # Those of a session that lies on one side of the moment would change nothing.
        began = min(filter(None, (session.started_at, session.first_message_at)), default=0)
        last = session.last_active or 0
        if session.id in table.replies or not began < start <= last:
            return table.replies.get(session.id, ())
        read = partial(read_history, session=session, known=None)
        return context.read_store(table.path, ("replies", session.id), read).replies

    first = table.zone.day(start)
    entries = {}
    for day in table.ledger.between(first, first).days:
        for name, entry in day.entries.items():
            session = table.sessions[name]
            if (part := part_since(entry, session, replies_of(session), start, table.zone)).lines:
                entries[name] = part
    return Ledger([Day(first, entries), *table.ledger.between(first + timedelta(1), None).days])


def pruned_before(context: Context, profile: Profile) -> float | None:
    """Hermes has deleted the ended, unpinned sessions that were last active before this time.

    It is None when Hermes has never pruned the store.
    """
    try:
        swept_at = context.read_store(profile.store_path, "last prune", last_prune)
    except Unreadable:
        return None
    if swept_at is None:
        return None
    days = as_number(read_config(context, profile.path).get("sessions.retention_days"))
    return swept_at - DAY * (days if days is not None and days >= 0 else _RETENTION_DAYS)


def last_table(context: Context, profile: Profile) -> SessionTable:
    """The table as it was last read, which may be never."""
    return _updater(context, profile).table


def _updater(context: Context, profile: Profile) -> "_TableUpdater":
    return context.shared(("sessions", profile), lambda: _TableUpdater(context, profile))


def session_tables(context: Context) -> Tables:
    """Every profile's table, or why there is none. It is the same object until one changes."""

    def read(before: Tables | None) -> Tables:
        tables = {
            profile.name: _or_why_not(partial(session_table, context, profile))
            for profile in context.profiles()
        }
        return before if before is not None and before == tables else tables

    return context.cache.update("session tables", read, version=asked_at())


class _TableUpdater:
    _store: Store
    _known: Known

    def __init__(self, context: Context, profile: Profile) -> None:
        self._context, self._profile, self._lock = context, profile, threading.Lock()
        self._settled_until = 0.0
        self._inode: int | None = None
        self._quotes: dict[Route, Quote | None] = {}  # the prices that the table has used
        self.is_unread = True
        self._start_over(UTC_ZONE)

    @property
    def table(self) -> SessionTable:
        return self._known.table

    def current(self, about: str) -> SessionTable:
        asked, self.is_unread = asked_at(), False
        with self._lock:
            self._follow_prices()
            # A read that began after this request did, perhaps for another, is new enough.
            if self._read_at <= asked and self._token_now(asked) != self._token:
                if about and self._store.read(partial(relatives_unchanged, self._known, about)):
                    return self.table
                self._catch_up(())
            is_due = asked > self._swept_at + SWEEP_SECONDS and self._swept != self._token
            if is_due and not self._context.only_findings:
                self._context.jobs.start(("sweep", self._profile), self._sweep)
            return self.table

    def outline(self, shown: int) -> SessionTable:
        """Only once: whoever asks next has the whole table read, and kept."""
        if self.is_unread:
            with self._lock, suppress(Unreadable):  # a whole read, in slices, may still succeed
                self.is_unread = False
                self._token_now(asked_at())
                known = Known(SessionTable(self._profile, self.table.zone, self.table.facts))
                table, whole = read_outline(known, self._context.now(), shown, self._store)
                return table.updated(table.facts, self._priced(whole), {}) if whole else table
        return self.current("")

    def _priced(self, sessions: Iterable[Session]) -> list[Session]:
        """Every session enters a table through here, so no view can miss a price."""
        return [
            session._replace(bill=priced(session.bill, self._quote))
            if session.spend.tokens_without_estimate
            else session
            for session in sessions
        ]

    def _quote(self, model: str, provider: str) -> Quote | None:
        if (model, provider) not in self._quotes:
            quote = find_price(self._context, self._profile, model, provider)
            self._quotes[model, provider] = quote
        return self._quotes[model, provider]

    def _follow_prices(self) -> None:
        quotes = {route: find_price(self._context, self._profile, *route) for route in self._quotes}
        if quotes == self._quotes:
            return
        self._quotes, table = quotes, self.table
        stale = [own for own in table.sessions.values() if own.spend.tokens_without_estimate]
        table = table.updated(table.facts, self._priced(stale), table.replies)
        self._known = replace(self._known, table=table)

    def _token_now(self, asked: float) -> Token:
        if asked <= self._settled_until and (token := self._store.token()).inode == self._inode:
            return token
        # Look again at where the store lies, and at the zone that its days are in.
        self._store = self._context.store(self._profile.store_path)
        token, zone = self._store.token(), zone_of(self._context, self._profile)
        if (token.inode, zone) != (self._inode, self.table.zone):
            self._start_over(zone)
        self._inode, self._settled_until = token.inode, time.perf_counter() + _SETTLED_SECONDS
        return token

    def _start_over(self, zone: Zone) -> None:
        self._known = Known(
            SessionTable(self._profile, zone, StoreFacts(generation=time.monotonic_ns()))
        )
        self._digests: dict[int, int] = {}
        self._token: Hashable = None
        self._swept: Hashable = None
        self._read_at = self._swept_at = 0.0

    def _catch_up(self, suspects: Collection[int], recount: bool = False) -> None:
        began, token = time.perf_counter(), self._store.token()
        if update := self._store.read(partial(self._read_new_rows, suspects, recount)):
            self._apply(update)
        else:
            self._compare_all()
            # The slices were read at different moments; this brings them all to one.
            if update := self._store.read(partial(self._read_new_rows, (), False)):
                self._apply(update)
            self._swept, self._swept_at = token, began
            if len(self._known.ids) > SLICE and not self._context.waits_for_scans:
                # Digests that are taken before the next commit need no row read again.
                self._context.jobs.start(("sweep", self._profile), self._sweep)
        if self._is_small(self._known.position.sessions, self.table.facts):
            self._swept = token
        self._token, self._read_at = token, began

    def _read_new_rows(
        self, suspects: Collection[int], recount: bool, db: Database
    ) -> Update | None:
        known, now = self._known, self._context.now()
        if self._is_small(len(known.ids), known.table.facts):
            if len(rowids := all_rowids(db, known.ids)) > SLICE:
                return None
            return *survey(db, known, now), read_changes(db, known, rowids)
        if len(suspects) > SLICE or not (found := new_rows(db, known, now)):
            return None
        position, facts, fresh = found
        if recount:
            position, facts = survey(db, known, now)
        return position, facts, read_changes(db, known, fresh.union(suspects))

    @staticmethod
    def _is_small(sessions: int, facts: StoreFacts) -> bool:
        return sessions <= SMALL_SESSIONS and (facts.messages or 0) <= SMALL_MESSAGES

    def _compare_all(self) -> None:
        known, whole = self._known, Changes()
        (position, facts), rowids = self._store.read(
            lambda db: (survey(db, known, self._context.now()), all_rowids(db, known.ids))
        )
        for part in slices(rowids, _SESSIONS_A_READ):
            found = self._store.read(partial(self._read_slice, part))
            whole.sessions |= found.sessions
            whole.histories |= found.histories
        self._apply((position, facts, whole))

    def _read_slice(self, rowids: Sequence[int], db: Database) -> Changes:
        start = self._context.spend_start
        old = old_sessions(db, rowids, start) if start else {}
        found = read_changes(db, self._known, (rowid for rowid in rowids if rowid not in old))
        found.sessions |= old
        return found

    def _apply(self, update: Update) -> None:
        position, facts, changes = update
        known = self._known
        changed = {rowid: session for rowid, session in changes.sessions.items() if session}
        ids, histories, table = known.ids, known.histories, known.table
        replaced = {ids[rowid] for rowid in changes.sessions if rowid in ids}
        removed = replaced - {session.id for session in changed.values()}
        renumbered = {
            rowid: session.id for rowid, session in changed.items() if ids.get(rowid) != session.id
        }
        if stale := removed | {name for name in renumbered.values() if name in table.sessions}:
            ids = {rowid: name for rowid, name in ids.items() if name not in stale}
        ids = ids | renumbered if renumbered else ids
        if changes.histories or removed:
            merged = {**histories, **changes.histories}
            histories = {k: v for k, v in merged.items() if k not in removed} if removed else merged
        if changes.sessions or facts != table.facts:
            replies = {name: history.replies for name, history in changes.histories.items()}
            table = table.updated(facts, self._priced(changed.values()), replies, removed)
        for rowid in changes.sessions:
            self._digests.pop(rowid // BUCKET, None)
        self._known = Known(table, position, ids, histories)

    def _suspects(self) -> Steps:
        """The rowids of sessions that differ from what is held. It takes no lock."""
        digests, suspects = self._digests, list[int]()
        buckets = sorted({rowid // BUCKET for rowid in self._known.ids})
        for part in slices(buckets, _BUCKETS_A_READ):
            latest = self._store.read(partial(bucket_digests, buckets=part))
            if self._store.token() == self._swept:
                digests |= latest
            yield
            for bucket, digest in latest.items():
                if digests.get(bucket) != digest:
                    digests[bucket], first = digest, bucket * BUCKET
                    suspects += self._differing(range(first, first + BUCKET))
                    yield
        return suspects

    def _differing(self, bucket: range) -> list[int]:
        held = [rowid for rowid in bucket if rowid in self._known.ids]
        found, known = self._store.read(partial(read_raw, rowids=held)), self._known
        return [rowid for rowid in held if rowid not in found or known.differs(rowid, found[rowid])]

    def _sweep(self) -> Steps:
        began, token = time.perf_counter(), self._store.token()
        try:
            for _ in range(2):
                generation = self.table.facts.generation
                suspects = yield from self._suspects()
                with self._lock:
                    self._catch_up(suspects, recount=True)
                    if generation == self.table.facts.generation:
                        self._swept = token
                        break
                    self._digests = {}  # messages were removed, which no digest shows
        except Unreadable:
            # The next request then reads everything, and so meets and reports the same failure.
            with self._lock:
                self._start_over(self.table.zone)
        finally:
            self._swept_at = began
