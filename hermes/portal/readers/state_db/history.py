"""Count a session's replies by day, each once."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date

from hermes.portal.readers.state_db.copies import copied_rows, copies_version
from hermes.portal.readers.state_db.session_rows import Session
from hermes.portal.sources.schema import Database
from hermes.portal.text.times import Zone, epoch_time


@dataclass(frozen=True)
class History:
    """What is known of one session's rows up to `last_id`. It is built once, then extended."""

    last_id: int = -(2**63)
    rows: int = 0
    version: object = None  # of its copies
    copies: Mapping[int, int] = field(default_factory=dict)  # each copy's original
    replies: Mapping[date, int] = field(default_factory=dict)  # assistant rows, copies left out


def read_history(db: Database, session: Session, zone: Zone, known: History | None) -> History:
    continues = _compressed_parent(db, session)
    version = copies_version(db, session, continues)
    if known and known.version == version:
        older = "SELECT count(*) FROM messages WHERE session_id = ? AND rowid <= ?"
        if db.value(older, (session.id, known.last_id)) == known.rows:
            return _extended(db, session.id, zone, known)
    copies = copied_rows(db, session.id, continues).originals if version else {}
    return _extended(db, session.id, zone, History(version=version, copies=copies))


def _compressed_parent(db: Database, session: Session) -> str:
    """The lineage is not built yet. An unmarked subagent passes too, but repeats no row."""
    if not session.parent or session.marker:
        return ""
    sql = f"SELECT {db.column('sessions', 'end_reason')} FROM sessions WHERE id = ?"
    return session.parent if db.value(sql, [session.parent]) == "compression" else ""


def _extended(db: Database, session_id: str, zone: Zone, known: History) -> History:
    role, at = db.column("messages", "role"), db.column("messages", "timestamp")
    sql = f"SELECT rowid, {role}, {at} FROM messages WHERE session_id = ? AND +rowid > ?"
    if not (rows := db.all(sql, (session_id, known.last_id))):
        return known
    replies = Counter(known.replies)
    for number, speaker, stamp in rows:
        if speaker == "assistant" and number not in known.copies and (moment := epoch_time(stamp)):
            replies[zone.day(moment)] += 1
    last_id = max(row[0] for row in rows)
    return replace(known, last_id=last_id, rows=known.rows + len(rows), replies=replies)
