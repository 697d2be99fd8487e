"""Count tool results and their size, by day and tool."""

from collections.abc import Mapping
from datetime import date
from typing import Any

from hermes.portal.readers.state_db.copies import Copies
from hermes.portal.readers.state_db.message_scan import MessageScan
from hermes.portal.readers.state_db.messages import MESSAGES, tool_calls
from hermes.portal.readers.state_db.spend import UNKNOWN_NAME
from hermes.portal.readers.values import as_text
from hermes.portal.sources.schema import Database
from hermes.portal.text.times import epoch_time

_REMEMBERED_SESSIONS = 1000
_COLUMNS = ("tool_name", "tool_calls", "tool_call_id", "session_id", "timestamp")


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
        copied = (self._copies.of(db, self._table, each) for each in sessions)
        copies = {row for each in copied for row in each.originals}
        return [row for row in rows if row[0] not in copies]

    def consume(self, rows: list[Any]) -> list[int]:
        by_day = dict(self.by_day)
        for _, name, calls, call_id, session, stamp, size in rows:
            if calls:
                _keep(self._latest_calls, session, calls)
            if size is None:
                continue
            # Hermes 0.13 leaves the name out of a result, so it comes from the call.
            made = () if name else tool_calls(self._latest_calls.get(session))
            tool = as_text(name) or next((c.name for c in made if c.id == call_id), UNKNOWN_NAME)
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
