"""Who talked to the agent through a chat platform."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hermes.portal.readers.state_db.session_rows import SESSIONS
from hermes.portal.readers.values import as_int, as_text
from hermes.portal.sources.schema import Database

_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


class Visit(NamedTuple):
    """One session of one person."""

    session: str
    platform: str
    user: str
    name: str
    tokens: int


def read_visits(sessions: Iterable[str] | None, db: Database) -> Sequence[Visit]:
    """Among some sessions, or all; oldest first. Newer releases give cron a `user_id` too."""
    columns = db.columns(SESSIONS.name)
    if not {"id", "user_id", "source"} <= columns:
        return []
    origin = db.column(SESSIONS.name, "origin_json")
    # In a group, `display_name` is the group's.
    name = f"CASE WHEN json_valid({origin}) THEN json_extract({origin}, '$.user_name') END"
    tokens = ", ".join(db.column(SESSIONS.name, each) for each in _TOKENS)
    sql = f"SELECT id, source, user_id, {name}, {tokens} FROM sessions"
    sql += " WHERE user_id != '' AND source NOT IN ('cron', 'subagent')"
    values = [] if sessions is None else [json.dumps(list(sessions))]
    sql += " AND id IN (SELECT value FROM json_each(?))" if values else ""
    return [
        Visit(as_text(session), as_text(source), as_text(user), as_text(named), _total(counts))
        for session, source, user, named, *counts in db.all(f"{sql} ORDER BY rowid", values)
    ]


def _total(counts: Iterable[object]) -> int:
    return sum(as_int(each) or 0 for each in counts)
