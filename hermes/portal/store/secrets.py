"""Find credentials that are stored in plain text in messages. Only where they are is kept."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

from hermes.portal.sources.bookmarks import Bookmark, bookmarks
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import signature
from hermes.portal.sources.sqlite import Database
from hermes.portal.store.message_scan import SMALL_STORE, MessageScan, scan_of, scan_so_far
from hermes.portal.store.messages import MESSAGES, content_text, message_ids
from hermes.portal.store.session_changes import slices
from hermes.portal.store.session_index import SessionTable
from hermes.portal.store.session_rows import among
from hermes.portal.text.secret_search import SecretKey, answered_secret, secret_keys, value_alone
from hermes.portal.text.times import epoch_time
from hermes.portal.text.values import as_int, as_text

MAX_SECRETS = 5000  # distinct ones in one profile's messages, and as many in all else
MAX_PLACES = 500  # kept for each: its first sighting in each session or file, and its last
_ROWS_AT_ONCE = 100
_TEXTS = ("content", "tool_calls", "reasoning", "reasoning_content")
# It looks generated, and would put every call through the slow part of the search.
_CALL_ID = re.compile(r'id": ?"(?:call|toolu|fc)_\w+')

Where = Literal["message", "title", "prompt", "job", "report", "memory", "log"]


class Place(NamedTuple):
    profile: str
    at: float | None
    where: Where
    id: str  # of the session, job, report, memory entry or log file
    number: int = 0  # a message's row, or a log record's byte
    name: str = ""  # of the job or the memory file


class Sightings(NamedTuple):
    total: int
    places: tuple[Place, ...]

    def plus(self, place: Place) -> "Sightings":
        kept = self.places[: MAX_PLACES - 1]
        if len(kept) > 1 and kept[-1].id == kept[-2].id:
            kept = kept[:-1]
        return Sightings(self.total + 1, (*kept, place))


Found = Mapping[SecretKey, Sightings]


def with_sightings(before: Found, seen: Iterable[tuple[SecretKey, Place]]) -> Found:
    found = dict(before)
    for key, place in seen:
        if key in found or len(found) < MAX_SECRETS:
            found[key] = found.get(key, Sightings(0, ())).plus(place)
    return found


def numbers_in(listed: object) -> list[int]:
    """Of a list in a bookmark."""
    return sorted(filter(None, map(as_int, listed))) if isinstance(listed, list) else []


class SecretScan(MessageScan):
    """A check goes on from its bookmark, and a digest from the start of its period."""

    slice_rows = 500

    def __init__(self, context: Context, table: SessionTable) -> None:
        super().__init__(context, table)
        files = signature(table.path), signature(f"{table.path}-wal")
        self._written = [file.modified_ns for file in files if file]
        self._earlier = bookmarks(context).follow("secrets", self.profile, self._bookmark)

    def clear(self) -> None:
        self._skipped: tuple[int, list[int]] | None = None
        self._position: Bookmark = {}
        self.found: Found = {}
        self.sessions: frozenset[str] = frozenset()

    def next_rows(self, db: Database, after: int, goal: int) -> tuple[str, int]:
        skipped, again = self._skipped = self._skipped or self._rows_to_skip(db)
        if after >= (end := min(skipped, goal)):
            return super().next_rows(db, after, goal)
        part = [rowid for rowid in again if after < rowid <= end][: self.slice_rows]
        return among(part), part[-1] if len(part) == self.slice_rows else end

    def _rows_to_skip(self, db: Database) -> tuple[int, list[int]]:
        """The row up to which nothing need be read, but for those that held a secret."""
        table, mark = self._table, self._earlier
        last = table.facts.last_message
        if start := self._context.period_start:
            active = (own.id for own in table.sessions.values() if (own.last_active or 0) >= start)
            sql = "SELECT min(rowid) - 1 FROM messages WHERE session_id = ? AND timestamp >= ?"
            firsts = (db.value(sql, (session, start)) for session in active)
            return min((n for n in firsts if n is not None), default=last), []
        self._position = {"reached": last, "at": _time_before_recent(db, last)}
        reached, again = as_int(mark.get("reached")) or 0, numbers_in(mark.get("again"))
        stamp = _time_before_recent(db, reached)
        if not stamp or stamp != mark.get("at"):
            return 0, []
        is_unchanged = mark.get("written") == self._written
        return reached if is_unchanged else reached - MessageScan.recent_rows, again

    def _bookmark(self) -> Bookmark:
        if self.problem or not self.caught_up_once:
            return {}
        return {**self._position, "again": sorted(self._watched), "written": self._written}

    def read(self, db: Database, rowids: str) -> list[Any]:
        return _read_texts(db, rowids)

    def take_rewritten(self, rows: list[Any]) -> bool:
        self.watch(self.consume(rows))  # they held no secret before
        return True

    def consume(self, rows: list[Any]) -> set[int]:
        seen = [
            (key, Place(self.profile.name, row.at, "message", row.session, row.id))
            for row in rows
            for key in _keys_in(row)
        ]
        if seen:
            self.found = with_sightings(self.found, seen)
            self.sessions = self.sessions.union(place.id for _, place in seen)
        return {place.number for _, place in seen}


def _time_before_recent(db: Database, last: int) -> float | None:
    """It tells one store from another. A recent row would not do, since /retry deletes those."""
    sql = f"{db.select(MESSAGES, ('timestamp',))} WHERE rowid <= ? ORDER BY rowid DESC LIMIT 1"
    return epoch_time(db.value(sql, [last - MessageScan.recent_rows]))


class _Text(NamedTuple):
    id: int
    session: str
    at: float | None
    text: str
    question: str  # the reply before it, when a person pasted a generated value alone


def _read_texts(db: Database, rowids: str) -> list[_Text]:
    select = db.select(MESSAGES, ("rowid", "session_id", "timestamp", "role", *_TEXTS))
    found = []
    for rowid, session, stamp, role, content, calls, *thoughts in db.all(
        f"{select} WHERE rowid {rowids}"
    ):
        text = content_text(content)
        is_answer = role == "user" and value_alone(text)
        question = _reply_before(db, session, rowid) if is_answer else ""
        for other in (*thoughts, calls and _CALL_ID.sub("", as_text(calls))):
            # Far apart, so that a word in one is not taken to name a value in the next.
            if other:
                text += f"\n\n\n\n{as_text(other)}"
        found.append(_Text(rowid, as_text(session), epoch_time(stamp), text, question))
    return found


def _reply_before(db: Database, session: object, rowid: int) -> str:
    earlier = "session_id = ? AND rowid < ? AND role = 'assistant' AND content != ''"
    sql = f"SELECT content FROM messages WHERE {earlier} ORDER BY rowid DESC LIMIT 1"
    return content_text(db.value(sql, [session, rowid]))


def _keys_in(row: _Text) -> Sequence[SecretKey]:
    keys = secret_keys(row.text)
    answer = row.question and not keys and answered_secret(row.question, value_alone(row.text))
    return [answer] if answer else keys


def scan_conversation(context: Context, table: SessionTable, session: str) -> None:
    """Find the secrets of a conversation that the scan has not reached, before it is shown."""
    lineage, store = table.lineage, context.store(table.path)
    reached = scan_so_far(context, table, SecretScan).reached
    # A subagent is handed what its caller was told.
    links = dict.fromkeys((*lineage.chain(lineage.ancestor(session)), *lineage.chain(session)))

    def unread(db: Database) -> list[int]:
        return [rowid for link in links for rowid in message_ids(db, link) if rowid > reached]

    def scan() -> None:
        for part in slices(store.read(unread), _ROWS_AT_ONCE):
            for row in store.read(partial(_read_texts, rowids=among(part))):
                _keys_in(row)

    if reached < table.facts.last_message:
        table.cache.get(("scanned", *links), scan)


def flagged_sessions(context: Context, table: SessionTable) -> frozenset[str]:
    """The sessions known to hold a secret. Only a small store is scanned for this alone."""
    small = (table.facts.messages or 0) <= SMALL_STORE
    return (scan_of if small else scan_so_far)(context, table, SecretScan).sessions
