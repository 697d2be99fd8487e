"""Find the rows that compaction inserted again, and count a session's replies by day."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

from hermes.portal.sources.schema import Database
from hermes.portal.text.times import Zone, epoch_time


@dataclass(frozen=True)
class History:
    """What is known of one session's rows up to `last_id`. It is built once, then extended."""

    last_id: int = -(2**63)
    rows: int = 0
    compacted: int = 0
    last_compacted: int | None = None
    originals: Mapping[int, int] = field(default_factory=dict)  # by the hash of their content
    copies: Mapping[int, int] = field(default_factory=dict)  # each copy's original
    replies: Mapping[date, int] = field(default_factory=dict)  # assistant rows, copies left out


def sameness(db: Database, alias: str = "") -> str:
    """The columns that a copy shares with its original. A turn that only calls has no content."""
    names = ("role", "content", "tool_calls", "tool_call_id")
    return ", ".join(alias + name if name in db.columns("messages") else "NULL" for name in names)


def compacted_rows(db: Database, session_id: str) -> int:
    if not {"session_id", "active", "compacted"} <= db.columns("messages"):
        return 0
    flagged = "session_id = ? AND active = 0 AND compacted = 1"
    return int(db.value(f"SELECT count(*) FROM messages WHERE {flagged}", [session_id]))


def read_history(db: Database, session_id: str, zone: Zone, known: History | None) -> History:
    compacted = compacted_rows(db, session_id)
    if known and known.compacted == compacted:
        older = "SELECT count(*) FROM messages WHERE session_id = ? AND rowid <= ?"
        if db.value(older, (session_id, known.last_id)) == known.rows:
            return _extended(db, session_id, zone, known)
    return _extended(db, session_id, zone, History(compacted=compacted))


def _extended(db: Database, session_id: str, zone: Zone, known: History) -> History:
    role, at = db.column("messages", "role"), db.column("messages", "timestamp")
    # Content is read only for a session that has been compacted.
    more = f"active = 0 AND compacted = 1, {sameness(db)}" if known.compacted else "0"
    sql = f"SELECT rowid, {role}, {at}, {more} FROM messages WHERE session_id = ? AND +rowid > ?"
    rows = sorted(db.all(sql, (session_id, known.last_id)), key=lambda row: row[0])
    if not rows:
        return known
    originals, copies, replies = dict(known.originals), dict(known.copies), Counter(known.replies)
    last_compacted = known.last_compacted
    for number, speaker, stamp, is_compacted, *content in rows:
        key = hash(tuple(cell or "" for cell in content))
        if is_compacted:
            last_compacted = number
        if any(content[1:]) and key in originals:
            copies[number] = originals[key]
            continue
        if is_compacted:
            originals[key] = number
        if speaker == "assistant" and (moment := epoch_time(stamp)):
            replies[zone.day(moment)] += 1
    count = known.rows + len(rows)
    return History(rows[-1][0], count, known.compacted, last_compacted, originals, copies, replies)
