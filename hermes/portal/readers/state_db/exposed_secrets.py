"""Find credentials that are stored in plain text in messages. Only where they are is kept."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from hermes.portal.readers.state_db.message_scan import (
    SMALL_STORE,
    MessageScan,
    scan_of,
    scan_so_far,
)
from hermes.portal.readers.state_db.messages import MESSAGES, content_text
from hermes.portal.readers.state_db.session_index import SessionTable
from hermes.portal.readers.values import as_text
from hermes.portal.sources.context import Context
from hermes.portal.sources.schema import Database
from hermes.portal.text.secret_search import SecretKey, secret_keys
from hermes.portal.text.times import epoch_time

MAX_SECRETS = 5000  # distinct ones in one profile's messages, and as many in all else
MAX_PLACES = 20  # kept for each: the first ones and the last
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
        return Sightings(self.total + 1, (*self.places[: MAX_PLACES - 1], place))


Found = Mapping[SecretKey, Sightings]


def with_sightings(before: Found, seen: Iterable[tuple[SecretKey, Place]]) -> Found:
    found = dict(before)
    for key, place in seen:
        if key in found or len(found) < MAX_SECRETS:
            found[key] = found.get(key, Sightings(0, ())).plus(place)
    return found


class SecretScan(MessageScan):
    slice_rows = 500

    def clear(self) -> None:
        self.found: Found = {}
        self.sessions: frozenset[str] = frozenset()

    def read(self, db: Database, rowids: str) -> list[Any]:
        select = db.select(MESSAGES, ("rowid", "session_id", "timestamp", *_TEXTS))
        return db.all(f"{select} WHERE rowid {rowids}")

    def consume(self, rows: list[Any]) -> set[int]:
        seen: list[tuple[SecretKey, Place]] = []
        for number, session, stamp, content, calls, reasoning, thoughts in rows:
            text = content_text(content)
            for other in (reasoning, thoughts, calls and _CALL_ID.sub("", as_text(calls))):
                # Far apart, so that a word in one is not taken to name a value in the next.
                if other:
                    text += f"\n\n\n\n{as_text(other)}"
            for key in secret_keys(text):
                at = epoch_time(stamp)
                seen.append(
                    (key, Place(self.profile.name, at, "message", as_text(session), number))
                )
        if seen:
            self.found = with_sightings(self.found, seen)
            self.sessions = self.sessions.union(place.id for _, place in seen)
        return {place.number for _, place in seen}


def flagged_sessions(context: Context, table: SessionTable) -> frozenset[str]:
    """The sessions known to hold a secret. Only a small store is scanned for this alone."""
    small = (table.facts.messages or 0) <= SMALL_STORE
    return (scan_of if small else scan_so_far)(context, table, SecretScan).sessions
