"""Keep a profile's tool calls in step with its store: those of a recent period, or all."""

from bisect import bisect_right
from collections.abc import Container
from typing import Any

from hermes.portal.readers.activity.calls import Calls, Row
from hermes.portal.readers.state_db.copies import read_history
from hermes.portal.readers.state_db.message_scan import MessageScan, scan_of
from hermes.portal.readers.state_db.messages import MESSAGES, not_rewound
from hermes.portal.readers.state_db.session_index import SessionTable
from hermes.portal.readers.values import as_text
from hermes.portal.sources.cache import Cache
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.schema import Database
from hermes.portal.text.times import DAY, epoch_time

_WHOLE_RESULT = 200_000  # characters; Hermes keeps none so long, and both ends tell the outcome
_END, _OPENING = 4000, 40
_NEEDED = ("session_id", "role", "content", "timestamp", "tool_calls")


class CallScan(MessageScan):
    """All calls. `version` moves on with every slice."""

    slice_rows = 500
    long_columns = ("tool_calls",)  # of the other texts, SQLite hands over only a bounded part
    version = 0

    def clear(self) -> None:
        self.calls = self.new_calls()
        self.version += 1
        self._histories = Cache(200)

    def new_calls(self) -> Calls:
        return Calls(self.profile.path.as_posix())

    def wanted(self, _db: Database, /) -> str:
        return "role IN ('user', 'assistant', 'tool')"

    def read(self, db: Database, rowids: str) -> list[Any]:
        db.select(MESSAGES)
        if lacking := [each for each in _NEEDED if each not in db.columns("messages")]:
            raise Unreadable(db.path, f"the column messages.{lacking[0]} is missing")
        # substr() stops at the NUL that opens an image, so none is fetched.
        ends = f"substr(content, 1, {_END}) || substr(content, -{_END})"
        text = (
            f"CASE WHEN role != 'tool' THEN substr(content, 1, {_OPENING})"
            f" WHEN length(content) > {_WHOLE_RESULT} THEN {ends}"
            f" ELSE substr(content, 1, {_WHOLE_RESULT}) END"
        )
        size = "CASE role WHEN 'tool' THEN length(CAST(content AS BLOB)) END"
        ignored = f"NOT {not_rewound(db)} OR {db.column('messages', 'observed', '0')}"
        rows = db.all(
            f"SELECT rowid, session_id, role, timestamp, {text}, tool_calls,"
            f" {db.column('messages', 'tool_call_id')}, {size}, {ignored}"
            f" FROM messages WHERE rowid {rowids} AND {self.wanted(db)} ORDER BY rowid"
        )
        copies = {
            each: self._copies(db, as_text(each), rows[-1][0]) for each in {r[1] for r in rows}
        }
        return [row for row in rows if row[0] not in copies[row[1]]]

    def consume(self, rows: list[Any]) -> list[int]:
        add = self.calls.add
        for number, session, role, stamp, text, calls, call_id, size, ignored in rows:
            at, session, text = epoch_time(stamp) or 0.0, as_text(session), as_text(text)
            add(Row(number, session, role, at, text, calls, call_id, size or 0, ignored))
        self.version += 1
        return []

    def _copies(self, db: Database, session: str, _up_to: int) -> Container[int]:
        return read_history(db, session, self.zone, None).copies


class RecentCallScan(CallScan):
    """The turns of the last `reach` seconds. The index finds them, whatever the store's size."""

    reach = DAY + 3600

    def clear(self) -> None:
        super().clear()
        self.begins = self._context.now() - self.reach
        self._chosen: tuple[list[int], int] | None = None  # rowids, of the store up to this one

    def is_outdated(self) -> bool:
        return not self.reach - 600 <= self._context.now() - self.begins <= 2 * self.reach

    def next_rows(self, db: Database, after: int, goal: int) -> tuple[str, int]:
        if self._chosen is None:
            self._chosen = self._recent_rows(db), self._table.facts.last_message
        rowids, known = self._chosen
        if after >= known:
            return super().next_rows(db, after, goal)
        first, end = bisect_right(rowids, after), bisect_right(rowids, min(goal, known))
        part = rowids[first : min(end, first + self.slice_rows)]
        last = part[-1] if first + len(part) < end else min(goal, known)
        return f"IN ({','.join(map(str, part))})", last

    def _recent_rows(self, db: Database) -> list[int]:
        if not set(_NEEDED) <= db.columns("messages"):
            return []
        own = "FROM messages WHERE session_id = ?1"
        # From the start of the turn that was under way, so that a loop is counted whole.
        asked = f"SELECT timestamp {own} AND timestamp <= ?2 AND role = 'user'"
        start = f"ifnull(({asked} ORDER BY timestamp DESC LIMIT 1), 0)"
        sql = f"SELECT rowid {own} AND timestamp >= {start}"
        active = (
            e.id for e in self._table.sessions.values() if (e.last_active or 0) >= self.begins
        )
        return sorted(row[0] for each in active for row in db.all(sql, (each, self.begins)))


class MonthCallScan(RecentCallScan):
    reach = 32 * DAY


def calls_since(context: Context, table: SessionTable, since: float) -> CallScan:
    """The smallest scan that reaches back that far, started; for a patient context, finished."""
    age = context.now() - since
    kind = next((e for e in (RecentCallScan, MonthCallScan) if age <= e.reach - 600), CallScan)
    return scan_of(context, table, kind)
