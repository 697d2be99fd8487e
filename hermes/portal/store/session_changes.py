"""Ask a store what its sessions hold and what has changed. Each read is one short transaction."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, starmap
from typing import NamedTuple

from hermes.portal.sources.sqlite import Database, Store, Table
from hermes.portal.store.copies import copied_rows, copies_version
from hermes.portal.store.messages import MESSAGES
from hermes.portal.store.session_index import SessionTable, StoreFacts
from hermes.portal.store.session_rows import (
    SESSIONS,
    USAGE,
    Raw,
    Session,
    among,
    is_reply,
    message_figures,
    parse_session,
    read_outlines,
    read_raw,
)
from hermes.portal.text.times import EARLIEST, Zone, epoch_time
from hermes.portal.text.values import as_number, as_text

SLICE = 500  # sessions in one query
BUCKET = 100  # rowids under one digest
_NUMERIC = ("_tokens", "_count", "_usd", "_at", "_seen")
_MANY_MESSAGES = 20_000
COUNTED_UP_TO = 1000  # sessions; in a larger store, the sweep finds those that were deleted
_WATCHED_USAGE = 200  # the newest rows; no index has last_seen, so the sweep sees to the others
_FIRST_SCHEMA_WITH_MARKS = 16
_ROUNDING_USD = 1e-6


@dataclass(frozen=True)
class History:
    """What is known of one session's rows up to `last_id`. It is built once, then extended."""

    last_id: int = -(2**63)
    rows: int = 0
    version: object = None  # of its copies
    copies: Mapping[int, int] = field(default_factory=dict)  # each copy's original
    replies: Sequence[float] = ()  # the times of assistant rows in order, copies left out


def read_history(db: Database, session: Session, known: History | None) -> History:
    continues = _compressed_parent(db, session)
    version = copies_version(db, session, continues)
    if known and known.version == version:
        older = "SELECT count(*) FROM messages WHERE session_id = ? AND rowid <= ?"
        if db.value(older, (session.id, known.last_id)) == known.rows:
            return _extended(db, session.id, known)
    copies = copied_rows(db, session.id, continues).originals if version else {}
    return _extended(db, session.id, History(version=version, copies=copies))


def _compressed_parent(db: Database, session: Session) -> str:
    """The lineage is not built yet. An unmarked subagent passes too, but repeats no row."""
    if not session.parent or session.marker:
        return ""
    sql = f"SELECT {db.column('sessions', 'end_reason')} FROM sessions WHERE id = ?"
    return session.parent if db.value(sql, [session.parent]) == "compression" else ""


def _extended(db: Database, session_id: str, known: History) -> History:
    at = db.column("messages", "timestamp")
    sql = f"SELECT rowid, {is_reply(db)}, {at} FROM messages WHERE session_id = ? AND +rowid > ?"
    if not (rows := db.all(sql, (session_id, known.last_id))):
        return known
    own = (stamp for row, replied, stamp in rows if replied and row not in known.copies)
    replies = array("d", sorted([*known.replies, *filter(None, map(epoch_time, own))]))
    last_id = max(row[0] for row in rows)
    return replace(known, last_id=last_id, rows=known.rows + len(rows), replies=replies)


@dataclass(frozen=True)
class Position:
    """How far a store had got when it was read."""

    schema: int = -1
    sessions: int = 0
    session: int = 0
    message: int = 0
    usage: int = 0
    usage_seen: float = EARLIEST


@dataclass(frozen=True)
class Known:
    """What is held in memory."""

    table: SessionTable
    position: Position = Position()
    ids: dict[int, str] = field(default_factory=dict)  # by rowid
    histories: Mapping[str, History] = field(default_factory=dict)

    def differs(self, rowid: int, raw: Raw) -> bool:
        return rowid not in self.ids or self.table.sessions[self.ids[rowid]].digest != hash(raw)


@dataclass
class Changes:
    sessions: dict[int, Session | None] = field(default_factory=dict)  # None: the row is gone
    histories: dict[str, History] = field(default_factory=dict)


def slices(items: Sequence[int], size: int = SLICE) -> Iterator[Sequence[int]]:
    return (items[at : at + size] for at in range(0, len(items), size))


def all_rowids(db: Database, held: Iterable[int] = ()) -> list[int]:
    stored = db.all(db.select(SESSIONS, ("rowid",)))
    return sorted({*held, *(rowid for (rowid,) in stored)})


def read_changes(db: Database, known: Known, rowids: Iterable[int]) -> Changes:
    changes, zone = Changes(), known.table.zone
    for part in slices(list(rowids)):
        found = read_raw(db, part)
        changes.sessions |= {
            rowid: None for rowid in part if rowid not in found and rowid in known.ids
        }
        for rowid, raw in found.items():
            if not known.differs(rowid, raw):
                continue
            changes.sessions[rowid] = session = parse_session(raw)
            # Most sessions lie within one day, and need no look at their messages.
            if session.messages and _spans_days(session, zone):
                before = known.histories.get(session.id)
                changes.histories[session.id] = read_history(db, session, before)
    return changes


def _spans_days(session: Session, zone: Zone) -> bool:
    times = [*filter(None, (session.started_at, session.first_message_at, session.last_active))]
    return bool(times) and zone.day(min(times)) != zone.day(max(times))


def read_outline(
    known: Known, now: float, shown: int, store: Store
) -> tuple[SessionTable, list[Session]]:
    """A table in outline, and the whole rows that the first page of a list shows.

    It costs a third of a whole table, and every count that needs no spend is exact.
    """
    (_, facts), (outlines, doubted) = store.read(
        lambda db: (survey(db, known, now), read_outlines(db))
    )
    table = known.table.updated(facts, outlines, {})
    links = (link for _, last in table.chats[:shown] for link in table.lineage.chain(last))
    first = (table.sessions[name].rowid for name in (*links, *table.lineage.newest_first[:shown]))
    whole: list[Session] = []
    for part in slices(sorted({*first, *doubted})):
        whole += map(parse_session, store.read(partial(read_raw, rowids=part)).values())
    return table, whole


def relatives_unchanged(known: Known, session_id: str, db: Database) -> bool:
    """Whether a session and its relatives are as they are held, with no new one among them."""
    sessions, lineage = known.table.sessions, known.table.lineage
    if session_id not in sessions:
        return False
    family = islice(lineage.descendants(lineage.ancestor(session_id)), BUCKET)
    rowids = [sessions[name].rowid for name in family]
    # A new session with no parent is nobody's relative, unless one of these has lost its parent.
    parent = db.column(SESSIONS.name, "parent_session_id")
    tied = f"SELECT 1 FROM sessions NOT INDEXED WHERE rowid > ? AND ({parent} != '' OR id = ?)"
    lost = sessions[lineage.ancestor(session_id)].parent
    if len(rowids) == BUCKET or db.all(f"{tied} LIMIT 1", [known.position.session, lost]):
        return False
    found = read_raw(db, rowids)
    return len(found) == len(rowids) and not any(starmap(known.differs, found.items()))


def bucket_digests(db: Database, buckets: Sequence[int]) -> dict[int, int]:
    """A hash of all that is stored of each `BUCKET` sessions, their usage rows included.

    SQLite does nearly all the work, so this leaves the interpreter to the requests.
    """

    def summed(table: Table) -> str:
        names = [
            name for name in (*table.required, *table.optional) if name in db.columns(table.name)
        ]
        # Writing numbers out as text would take most of the time, so they are summed by place.
        numbers = [
            f"total({name} * (rowid % 997 + 1))" for name in names if name.endswith(_NUMERIC)
        ]
        texts = [f"ifnull({name}, '')" for name in names if not name.endswith(_NUMERIC)] or ["''"]
        return ", ".join([*numbers, "group_concat(" + " || ',' || ".join(texts) + ")"])

    own = "FROM sessions WHERE rowid >= ? AND rowid < ?"
    queries = [f"SELECT {summed(SESSIONS)} {own}"]
    if "session_id" in db.columns(USAGE.name) and "id" in db.columns(SESSIONS.name):
        theirs = f"FROM {USAGE.name} WHERE session_id IN (SELECT id {own})"
        queries.append(f"SELECT {summed(USAGE)} {theirs}")

    def digest(first: int) -> int:
        return hash(tuple(db.all(sql, (first, first + BUCKET))[0] for sql in queries))

    return {bucket: digest(bucket * BUCKET) for bucket in buckets}


def survey(db: Database, known: Known, now: float) -> tuple[Position, StoreFacts]:
    """Count afresh, assuming nothing about what has changed."""
    db.select(SESSIONS)
    before, has_messages = known.table.facts, bool(db.columns(MESSAGES.name))
    count = db.value("SELECT count(*) FROM messages") if has_messages else None
    shrank = before.messages and count != before.messages + _newer_messages(db, known.position)
    has_version = "version" in db.columns("schema_version")
    version = db.value("SELECT max(version) FROM schema_version") if has_version else None
    notes = [note for table in (SESSIONS, MESSAGES, USAGE) for note in db.lacking(table)]
    position = replace(_position(db, Position()), sessions=_session_count(db))
    if "last_seen" in db.columns(USAGE.name):
        seen = db.value(f"SELECT max(last_seen) FROM {USAGE.name} WHERE last_seen <= ?", [now])
        position = replace(position, usage_seen=seen or EARLIEST)
    return position, StoreFacts(
        count,
        position.message,
        before.generation + bool(shrank),
        not isinstance(version, int) or version >= _FIRST_SCHEMA_WITH_MARKS,
        frozenset(SESSIONS.required) - db.columns(SESSIONS.name),
        (*notes, *([] if has_messages else [f"{db.path}: it has no table messages."])),
    )


def new_rows(
    db: Database, known: Known, now: float
) -> tuple[Position, StoreFacts, set[int]] | None:
    """The rowids of sessions with new rows, or None when all sessions must be compared."""
    before, table = known.position, known.table
    position = _position(db, before)
    if (
        position.schema != before.schema
        or not 0 <= position.message - before.message < _MANY_MESSAGES
    ):
        return None
    newer = "SELECT rowid FROM sessions WHERE rowid > ?"
    added = db.all(newer, [before.session]) if position.session > before.session else []
    position = replace(position, sessions=before.sessions + len(added))
    if position.session < before.session or (
        before.sessions <= COUNTED_UP_TO and position.sessions != _session_count(db)
    ):
        return None
    # The latest chat gets totals and a title without new rows, so it is always read again.
    ids, count = {name for _, name in table.chats[:1]}, table.facts.messages
    if position.message > before.message:
        writers = _writers(db, MESSAGES, before.message)
        ids.update(writers)
        count = None if count is None else count + len(writers)
    if position.usage > before.usage:
        ids.update(_writers(db, USAGE, before.usage))
    if {"last_seen", "session_id"} <= db.columns(USAGE.name):
        recent = f"SELECT session_id, last_seen FROM {USAGE.name} WHERE rowid > ?"
        bounds = (position.usage - _WATCHED_USAGE, before.usage_seen + 1e-6, now + 86_400)
        seen = db.all(f"{recent} AND last_seen BETWEEN ? AND ?", bounds)
        ids.update(name for name, _ in seen)
        latest = max((at for _, at in seen if at <= now), default=before.usage_seen)
        position = replace(position, usage_seen=latest)
    if len(ids) > SLICE:
        return None
    held = (table.sessions[name].rowid for name in ids if name in table.sessions)
    facts = replace(table.facts, messages=count, last_message=position.message)
    return position, facts, {position.session, *held, *(rowid for (rowid,) in added)}


def _writers(db: Database, table: Table, after: int) -> list[str]:
    """The session of each row after that one."""
    sql = f"{db.select(table, ('session_id',))} NOT INDEXED WHERE rowid > ?"
    return [name for (name,) in db.all(sql, [after])]


def _session_count(db: Database) -> int:
    return int(db.value("SELECT count(*) FROM sessions"))


def _position(db: Database, before: Position) -> Position:
    """The last rows of now, with the rest as it was before."""
    db.select(SESSIONS, ("rowid",))
    lasts = (
        f"ifnull((SELECT max(rowid) FROM {table.name}), 0)" if db.columns(table.name) else "0"
        for table in (SESSIONS, MESSAGES, USAGE)
    )
    ((session, message, usage),) = db.all(f"SELECT {', '.join(lasts)}")
    return Position(db.schema, before.sessions, session, message, usage, before.usage_seen)


def _newer_messages(db: Database, since: Position) -> int:
    if not db.columns(MESSAGES.name):
        return 0
    return int(db.value("SELECT count(*) FROM messages WHERE rowid > ?", [since.message]))


class Held(NamedTuple):
    title: str
    started_at: float | None
    messages: int
    usd: float  # estimated, with its side calls
    idle_since: float | None = None  # its last activity, if it has ended and is not pinned
    stamps: str = ""  # the times of its messages, which tell them from as many other ones


Holdings = Mapping[str, Held]  # by session


class Loss(NamedTuple):
    sessions: Holdings  # those that are gone altogether
    messages: int  # these two include what the remaining sessions have lost
    usd: float


def last_prune(db: Database) -> float | None:
    if not db.columns("state_meta") >= {"key", "value"}:
        return None
    return epoch_time(
        as_number(db.value("SELECT value FROM state_meta WHERE key = 'last_auto_prune'"))
    )


def holdings_in(store: Store) -> Holdings:
    """A slice at a time, since a reader can block Hermes's writes."""
    holdings: dict[str, Held] = {}
    for part in slices(store.read(all_rowids)):
        holdings |= store.read(partial(read_holdings, rowids=part))
    return holdings


def read_holdings(db: Database, rowids: Sequence[int] = ()) -> Holdings:
    """Of some sessions, or else of all."""
    chosen = f"FROM sessions WHERE rowid {among(rowids)}" if rowids else "FROM sessions"
    names = "id", "title", "started_at", "estimated_cost_usd", "ended_at", "last_activity_at"
    columns = ", ".join(db.column(SESSIONS.name, name) for name in (*names, "pinned"))
    count, _, last, _ = message_figures(db)
    # Whole numbers are written out far more quickly than fractions.
    at = f"CAST({db.column('messages', 'timestamp')} * 1e6 AS INTEGER)"
    times = count.replace("count(*)", f"group_concat({at})")
    rows = db.all(f"SELECT {columns}, {count}, {last}, {times} {chosen}")
    side_calls = {}
    if db.columns(USAGE.name) >= {"task", "estimated_cost_usd"}:
        costs = f"SELECT session_id, total(estimated_cost_usd) FROM {USAGE.name}"
        own = f"task != '' AND session_id IN (SELECT id {chosen})"
        side_calls = dict(db.all(f"{costs} WHERE {own} GROUP BY session_id"))
    holdings = {}
    for key, title, started, usd, ended, touched, pinned, messages, last_message, stamps in rows:
        active = max(filter(None, map(epoch_time, (started, touched, last_message))), default=None)
        holdings[as_text(key)] = Held(
            as_text(title),
            epoch_time(started),
            messages,
            (as_number(usd) or 0) + (as_number(side_calls.get(key)) or 0),
            active if ended and not pinned else None,
            stamps or "",
        )
    return holdings


def without_pruned(then: Holdings, now: Holdings, pruned_before: float | None) -> Holdings:
    """The earlier sessions, less the old ones that Hermes has since deleted on purpose."""
    if pruned_before is None:
        return then
    return {
        key: held
        for key, held in then.items()
        if key in now or held.idle_since is None or held.idle_since >= pruned_before
    }


def _lost_messages(old: Held, new: Held) -> int:
    fewer = max(0, old.messages - new.messages)
    if not new.stamps or new.stamps.startswith(old.stamps):
        return fewer
    return max(fewer, (Counter(old.stamps.split(",")) - Counter(new.stamps.split(","))).total())


def loss_between(then: Holdings, now: Holdings) -> Loss:
    """Session by session, so that what has been added since hides nothing."""
    pairs = [(held, now.get(key, Held("", None, 0, 0))) for key, held in then.items()]
    return Loss(
        {key: held for key, held in then.items() if key not in now},
        sum(starmap(_lost_messages, pairs)),
        sum(old.usd - new.usd for old, new in pairs if old.usd - new.usd > _ROUNDING_USD),
    )
