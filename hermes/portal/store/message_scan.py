"""Walk a store's messages once, in the background and in short slices, then only the new ones."""

import marshal
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date
from functools import partial
from typing import Any, TypeVar

from hermes.portal.sources.background import Steps
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.sqlite import Database, Store
from hermes.portal.store.copies import Copies
from hermes.portal.store.messages import MESSAGES, tool_calls
from hermes.portal.store.session_changes import slices
from hermes.portal.store.session_index import SessionTable
from hermes.portal.store.session_rows import among
from hermes.portal.store.spend import UNKNOWN_NAME
from hermes.portal.text.times import epoch_time
from hermes.portal.text.values import as_text

S = TypeVar("S", bound="MessageScan")

SMALL_STORE = 3000  # messages; a request waits for these, so that its page is whole at once
_REST_SECONDS = 2.0  # between looks at the new rows of a larger store
_SLICE_BYTES = 4_000_000  # a slice ends with the row that passes this
_TEXTS = ("content", "tool_calls", "reasoning", "reasoning_content")
_DISPLAY = ("display_kind", "display_metadata")
_COMPARED_BYTES = 4000  # of each text, and its length
_INDEX_ROWS = "messages_fts_docsize"  # one row for each indexed message, far quicker to count
_REMEMBERED_SESSIONS = 1000
_COLUMNS = ("tool_name", "tool_calls", "tool_call_id", "session_id", "timestamp")

_Digests = dict[int, tuple[object, int]]  # each row's time, and a hash of its texts


class MessageScan(ABC):
    """A subclass publishes its result by replacing an attribute, so readers need no lock.

    It starts over when messages were removed, or when a recent or a watched one was rewritten.
    """

    slice_rows = 1000
    recent_rows = 1000  # Hermes may still rewrite these in place
    long_columns: Sequence[str] = _TEXTS  # those that `read` fetches whole

    def __init__(self, context: Context, table: SessionTable) -> None:
        self._context, self._table, self.profile = context, table, table.profile
        self._key = type(self), table.profile
        if context.only_findings:  # it ends before a second pass could compare them
            self.recent_rows = 1
        self.problem: Unreadable | None = None
        self._rests_until = 0.0
        self._last_state: object = None  # the store's token and facts at the last pass
        self._start_over()

    @abstractmethod
    def clear(self) -> None:
        """Set the results to what they are before any row."""

    @abstractmethod
    def read(self, db: Database, rowids: str) -> list[Any]:
        """Fetch a slice; `rowids` is its `BETWEEN … AND …`, or what `next_rows` gives."""

    @abstractmethod
    def consume(self, rows: list[Any]) -> Collection[int]:
        """Take in a slice, outside any transaction. Return the rowids to watch for edits."""

    def next_rows(self, db: Database, after: int, goal: int) -> tuple[str, int]:
        """The SQL that chooses the next rowids, and the last one that it covers."""
        first = db.value("SELECT min(rowid) FROM messages WHERE rowid > ?", [after]) or goal
        last = min(goal, first + self.slice_rows - 1)
        return f"BETWEEN {first:d} AND {last:d}", last

    def take_rewritten(self, rows: list[Any]) -> bool:
        """Take in recent rows again, as `read` gave them. False if it must start over."""
        return not rows

    def is_outdated(self) -> bool:
        """Whether the next pass should start over, though no message has changed."""
        return False

    @property
    def running(self) -> bool:
        return not self.caught_up_once and self._context.jobs.is_running(self._key)

    @property
    def fraction(self) -> float | None:
        """How far the first pass has got; None once it is over."""
        if self.caught_up_once or self.problem:
            return None
        return min(self.reached / max(self._table.facts.last_message, 1), 0.99)

    def follow(self, table: SessionTable) -> None:
        """Catch up with the table."""
        context, is_small = self._context, (table.facts.messages or 0) <= SMALL_STORE
        self._table = table
        if is_small or context.waits_for_scans or time.monotonic() > self._rests_until:
            context.catch_up(self._key, self._work_left, is_small, is_first=not self.caught_up_once)

    def _work_left(self) -> Callable[[], Steps] | None:
        is_behind = self._last_state != (state := self._state()) or self.is_outdated()
        return partial(self._steps, state) if is_behind else None

    def _state(self) -> object:
        try:
            return self._context.store(self._table.path).token(), self._table.facts
        except Unreadable as error:
            return error.again()

    def _start_over(self) -> None:
        self.caught_up_once, self.zone = False, self._table.zone
        self._generation, self.reached = self._table.facts.generation, 0
        self._watched: _Digests = {}
        self._recent = {}
        self.clear()

    @property
    def _recent(self) -> _Digests:
        digests: _Digests = marshal.loads(self._packed_recent)
        return digests

    @_recent.setter
    def _recent(self, digests: _Digests) -> None:
        # As objects, those of 30 profiles would take a tenth of the portal's memory.
        self._packed_recent = marshal.dumps(digests)

    def _steps(self, state: object) -> Steps:
        try:
            store = self._context.store(self._table.path)
            for part in slices(list(self._watched | self._recent)):
                if not self._is_still_right(store, part):
                    self._start_over()
                    break
                yield
            while True:
                if self._generation < self._table.facts.generation or self.is_outdated():
                    self._start_over()
                if self.reached >= (goal := self._table.facts.last_message):
                    break
                self._advance(store, goal)
                yield
            self.problem, self.caught_up_once, self._last_state = None, True, state
        except Unreadable as error:
            self.problem = error
        except Exception as error:  # or the scan would claim to be running for ever
            cause = f"a scan failed ({type(error).__name__}: {error})"
            self.problem = Unreadable(self._table.path, cause)
        finally:
            self._rests_until = time.monotonic() + _REST_SECONDS

    def _advance(self, store: Store, goal: int) -> None:
        """Apart from `_steps`, so that a scan which waits for its turn holds no texts."""
        last, rows, recent = store.read(partial(self._slice, goal))
        self._recent = dict([*self._recent.items(), *recent.items()][-self.recent_rows :])
        self.watch(self.consume(rows))
        self.reached = last

    def watch(self, rowids: Collection[int]) -> None:
        if rowids:
            store = self._context.store(self._table.path)
            self._watched |= store.read(partial(_digests, among(rowids)))

    def _is_still_right(self, store: Store, rowids: Sequence[int]) -> bool:
        now, before = store.read(partial(_digests, among(rowids))), self._recent | self._watched
        changed = [rowid for rowid in rowids if now.get(rowid) != before[rowid]]
        for rowid in changed:
            if rowid in self._watched or rowid not in now or now[rowid][0] != before[rowid][0]:
                return False
        if changed:
            self._recent |= {rowid: now[rowid] for rowid in changed}
        return not changed or self.take_rewritten(
            store.read(partial(self.read, rowids=among(changed)))
        )

    def _slice(self, goal: int, db: Database) -> tuple[int, list[Any], _Digests]:
        rowids, last = self.next_rows(db, self.reached, goal)
        if (full := _full_at(db, rowids, self.long_columns)) is not None:
            rowids, last = self.next_rows(db, self.reached, full)
        first_recent = min(max(goal - self.recent_rows, self.reached) + 1, last)
        return last, self.read(db, rowids), _digests(f"BETWEEN {first_recent} AND {last}", db)


def _full_at(db: Database, rowids: str, columns: Sequence[str]) -> int | None:
    """The row at which a slice passes its size in bytes, if it does."""
    present = [column for column in columns if column in db.columns(MESSAGES.name)]
    if not present:
        return None
    size = " + ".join(f"ifnull(length(CAST({column} AS BLOB)), 0)" for column in present)
    whole = f"SELECT total({size}) FROM messages WHERE rowid {rowids}"
    # One sum is quicker, but only the running sum stops at the row that it looks for.
    if db.value(whole) <= _SLICE_BYTES:
        return None
    sums = f"SELECT rowid AS id, sum({size}) OVER (ORDER BY rowid ROWS UNBOUNDED PRECEDING) AS size"
    sql = f"SELECT id FROM ({sums} FROM messages WHERE rowid {rowids}) WHERE size > ? LIMIT 1"
    found: int | None = db.value(sql, [_SLICE_BYTES])
    return found


def _digests(rowids: str, db: Database) -> _Digests:
    stored = (f"CAST({db.column('messages', name)} AS BLOB)" for name in (*_TEXTS, *_DISPLAY))
    texts = ", ".join(f"length({text}), substr({text}, 1, {_COMPARED_BYTES})" for text in stored)
    sql = f"SELECT rowid, {db.column('messages', 'timestamp')}, {texts} FROM messages"
    return {row[0]: (row[1], hash(row)) for row in db.all(f"{sql} WHERE rowid {rowids}")}


def scan_of(context: Context, table: SessionTable, kind: Callable[[Context, SessionTable], S]) -> S:
    """The profile's scan of one kind, started; finished, if the context waits for scans."""
    scan = scan_so_far(context, table, kind)
    scan.follow(table)
    return scan


def scan_so_far(
    context: Context, table: SessionTable, kind: Callable[[Context, SessionTable], S]
) -> S:
    """The scan as far as it has got. This starts nothing."""
    return context.shared((kind, table.profile), lambda: kind(context, table))


class MessageCounts(MessageScan):
    slice_rows, recent_rows = 10_000, 1
    long_columns = ()

    def clear(self) -> None:
        self.tool_messages: int | None = 0
        self.indexed: int | None = 0

    def read(self, db: Database, rowids: str) -> list[Any]:
        tools = f"SELECT count(*) FROM messages WHERE rowid {rowids} AND role = 'tool'"
        indexed = f"SELECT count(*) FROM {_INDEX_ROWS} WHERE rowid {rowids}"
        return [
            db.value(tools) if "role" in db.columns("messages") else None,
            db.value(indexed) if db.columns(_INDEX_ROWS) else None,
        ]

    def consume(self, rows: list[Any]) -> list[int]:
        tools, indexed = rows
        self.tool_messages = None if tools is None else (self.tool_messages or 0) + tools
        self.indexed = None if indexed is None else (self.indexed or 0) + indexed
        return []


class ToolUse(MessageScan):
    long_columns = ("tool_calls",)

    def clear(self) -> None:
        self.by_day: Mapping[tuple[date | None, str], tuple[int, int]] = {}  # calls, bytes
        self._latest_calls: dict[object, object] = {}
        self._copies = Copies()

    def read(self, db: Database, rowids: str) -> list[Any]:
        role, content = db.column("messages", "role"), db.column("messages", "content")
        size = f"CASE {role} WHEN 'tool' THEN ifnull(length(CAST({content} AS BLOB)), 0) END"
        listed = db.select(MESSAGES, ("rowid", *_COLUMNS))
        rows = db.all(listed.replace(" FROM ", f", {size} FROM ") + f" WHERE rowid {rowids}")
        sessions = {as_text(session) for *_, session, _, _ in rows}
        copied = (self._copies.of(db, self._table, name) for name in sessions)
        copies = {row for found in copied for row in found.originals}
        return [row for row in rows if row[0] not in copies and (row[2] or row[-1] is not None)]

    def consume(self, rows: list[Any]) -> list[int]:
        by_day = dict(self.by_day)
        for _, name, calls, call_id, session, stamp, size in rows:
            if calls:
                _keep(self._latest_calls, session, calls)
            if size is None:
                continue
            tool = as_text(name) or UNKNOWN_NAME
            if tool in (UNKNOWN_NAME, "tool_call"):  # then only the call names it
                made = tool_calls(self._latest_calls.get(session))
                tool = next((call.unwrapped().name for call in made if call.id == call_id), tool)
            at = epoch_time(stamp)
            place = (self.zone.day(at) if at else None, tool)
            count, volume = by_day.get(place, (0, 0))
            by_day[place] = (count + 1, volume + size)
        self.by_day = by_day
        return []


def _keep(recent: dict[object, object], key: object, value: object) -> None:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > _REMEMBERED_SESSIONS:
        del recent[next(iter(recent))]
