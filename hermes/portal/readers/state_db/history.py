"""The times of a session's replies, each once."""

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from hermes.portal.readers.state_db.copies import copied_rows, copies_version
from hermes.portal.readers.state_db.session_rows import Session
from hermes.portal.sources.schema import Database
from hermes.portal.text.times import epoch_time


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
    role, at = db.column("messages", "role"), db.column("messages", "timestamp")
    sql = f"SELECT rowid, {role}, {at} FROM messages WHERE session_id = ? AND +rowid > ?"
    if not (rows := db.all(sql, (session_id, known.last_id))):
        return known
    own = (stamp for row, who, stamp in rows if who == "assistant" and row not in known.copies)
    replies = array("d", sorted([*known.replies, *filter(None, map(epoch_time, own))]))
    last_id = max(row[0] for row in rows)
    return replace(known, last_id=last_id, rows=known.rows + len(rows), replies=replies)
