"""Which rows of a session compaction stored again. The same words said later are no copy."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from hermes.portal.sources.cache import Cache
from hermes.portal.sources.context import Context
from hermes.portal.sources.sqlite import Database
from hermes.portal.store.messages import MESSAGES, MULTIMODAL, SUMMARIES, parts_of, tool_calls
from hermes.portal.store.session_index import SessionTable
from hermes.portal.store.session_rows import Session
from hermes.portal.text.times import epoch_time
from hermes.portal.text.values import as_text

_TOGETHER_SECONDS = 0.02  # between rows that were stored in one go; a model takes longer
_SLOW_DISK_SECONDS = 2.0  # the same at most, trusted only where the block's end is seen
_COMPARED = 200  # characters at each end of a text; compaction cuts longer arguments
_FIRST_ROWS = 500  # a continuation's copies are among these
_NO_LETTERS = re.compile(r"\\u[0-9a-f]{4}|[^0-9A-Za-z]")


class Copied(NamedTuple):
    originals: Mapping[int, int] = {}  # by the id of each copy
    # Releases after 0.19 flag the originals of carried rows as they flag rewound ones.
    carried: frozenset[int] = frozenset()
    found_elsewhere: frozenset[int] = frozenset()  # copies whose words a search sees in another row
    last_compacted: int | None = None


class _Row(NamedTuple):
    id: int
    role: str
    at: float
    same: int  # what a copy shares with its original, hashed
    is_summary: bool
    live: bool
    compacted: bool


class Copies:
    """Each session's copies, kept until it is compacted again."""

    def __init__(self) -> None:
        self._kept = Cache(1024)

    def of(self, db: Database, table: SessionTable, session: str) -> Copied:
        """For most sessions it costs one look-up."""
        if not (own := table.sessions.get(session)):
            return Copied()
        continues = own.parent if table.lineage.relation.get(session) == "continuation" else ""
        if not (version := copies_version(db, own, continues)):
            return Copied()
        read = partial(copied_rows, db, session, continues)
        return self._kept.get(session, read, version=(version, table.facts.generation))

    def found_elsewhere(self, table: SessionTable, db: Database, sessions: set[object]) -> set[int]:
        """The rows that a search leaves out. One query rules out most of the sessions."""
        names = [name for name in sessions if isinstance(name, str)]
        likely = {name for name in names if table.lineage.relation.get(name) == "continuation"}
        if {"session_id", "active"} <= db.columns("messages"):
            replaced = "SELECT 1 FROM messages WHERE session_id = value AND active = 0"
            sql = f"SELECT value FROM json_each(?) WHERE EXISTS ({replaced})"
            likely.update(name for (name,) in db.all(sql, [json.dumps(names)]))
        return {row for name in likely for row in self.of(db, table, name).found_elsewhere}


def alone_in_their_chats(table: SessionTable, sessions: Sequence[object]) -> set[object]:
    """The sessions whose compression chain stands only once in the list."""
    chats = [table.lineage.chain(as_text(session)) for session in sessions]
    times = Counter(chats)
    return {session for session, chat in zip(sessions, chats, strict=True) if times[chat] == 1}


def copies_in(context: Context, table: SessionTable) -> Copies:
    return context.shared((Copies, table.path), Copies)


def copies_version(db: Database, session: Session, continues: str) -> object:
    """Changes when the session's copies may have; None when it can have none."""
    replaced = 0
    if {"session_id", "active"} <= db.columns("messages"):
        sql = "SELECT count(*) FROM messages WHERE session_id = ? AND active = 0"
        replaced = db.value(sql, [session.id])
    if continues:
        return replaced, min(session.messages, _FIRST_ROWS)
    return replaced or None


def copied_rows(db: Database, session: str, continues: str = "") -> Copied:
    """`continues` is the session whose compression began this one.

    A copy stands in the block that compaction stored, or has its original's timestamp. Only a
    call's id and the start of its arguments are compared, and a result's id: the rest may be cut.
    """
    earlier, rows = _rows(db, continues) if continues else [], _rows(db, session)
    by_id = {row.id: row for row in (*earlier, *rows)}
    latest = {row.same: row.id for row in earlier}
    stamped = {(row.same, row.at): row.id for row in earlier}
    originals: dict[int, int] = {}
    previous: _Row | None = None
    block_end, inherited = 0, len(earlier)
    for run in _runs(rows):
        is_first = previous.compacted and not run[0].compacted if previous else bool(continues)
        if run[0].id > block_end and (is_first or any(row.is_summary for row in run)):
            onward = rows[(first := len(earlier) - inherited) : first + _FIRST_ROWS]
            block_end = _block_end(onward, earlier[-2:]) or run[-1].id
        answers_new_call = False
        for row in run:
            original = stamped.get((row.same, row.at)) if row.at else None
            if not row.live:
                stamped.setdefault((row.same, row.at), row.id)
            is_new = row.id > block_end or (row.role == "tool" and answers_new_call)
            if not (original or is_new):
                original = latest.get(row.same)
            if original is not None:
                originals[row.id] = originals.get(original, original)
            if row.role != "tool":
                answers_new_call = original is None and not row.is_summary
        latest.update((row.same, row.id) for row in run)
        earlier += run
        previous = run[-1]
    return _described(originals, by_id, rows)


def _block_end(onward: Sequence[_Row], ending: Sequence[_Row]) -> int | None:
    """The carried rows end as the chat did before them. New turns may be stored in the same go."""
    wanted, newest = [row.same for row in ending], onward[0].at
    is_past_summary = False
    for place, row in enumerate(onward):
        if row.at > newest + _SLOW_DISK_SECONDS and not row.is_summary:
            break
        newest = max(newest, row.at)
        if is_past_summary and [last.same for last in onward[place - 1 : place + 1]] == wanted:
            return row.id
        is_past_summary = is_past_summary or row.is_summary
    return None


def _described(
    originals: Mapping[int, int], by_id: Mapping[int, _Row], own: Sequence[_Row]
) -> Copied:
    def is_searched(number: int) -> bool:
        return by_id[number].live or by_id[number].compacted

    seen = {
        (number, by_id[number].is_summary) for number in originals.values() if is_searched(number)
    }
    elsewhere = set()
    for copy, original in originals.items():
        if (words := (original, by_id[copy].is_summary)) in seen:
            elsewhere.add(copy)
        elif is_searched(copy):
            seen.add(words)
    last_copy = {original: copy for copy, original in originals.items()}
    replaced = (
        row.id for row in own if last_copy.get(originals.get(row.id, row.id), row.id) > row.id
    )
    carried = frozenset(number for number in replaced if not is_searched(number))
    compacted = [row.id for row in own if row.compacted]
    last = max([*compacted, *carried]) if compacted else None
    return Copied(originals, carried, frozenset(elsewhere), last)


def _runs(rows: Sequence[_Row]) -> Iterator[list[_Row]]:
    """The rows that were stored in one go. One that keeps an old timestamp joins the run."""
    run: list[_Row] = []
    newest = 0.0
    for row in rows:
        is_later = row.at > newest + _TOGETHER_SECONDS
        if run and (is_later or (run[-1].compacted and not row.compacted)):
            yield run
            run = []
        run.append(row)
        newest = max(newest, row.at)
    if run:
        yield run


def _rows(db: Database, session: str) -> list[_Row]:
    names = ("rowid", "role", "timestamp", "tool_call_id", "active", "compacted", "tool_calls")
    # As bytes, since text ends at the NUL that opens multimodal content. A result has its id.
    stored = f"CAST({db.column('messages', 'content')} AS BLOB)"
    unnamed = f"CASE WHEN ifnull({db.column('messages', 'tool_call_id')}, '') = '' THEN"
    ends = f"{unnamed} substr({stored}, 1, {4 * _COMPARED}) END, "
    ends += f"{unnamed} substr({stored}, -{_COMPARED}) END"
    sql = db.select(MESSAGES, names).replace(" FROM ", f", {ends} FROM ")
    return [
        _row(stored) for stored in db.all(f"{sql} WHERE session_id = ? ORDER BY rowid", [session])
    ]


def _row(stored: Sequence[Any]) -> _Row:
    number, role, stamp, call_id, active, compacted, calls, *ends = stored
    start, end = ((piece or b"").decode(errors="ignore") for piece in ends)
    is_summary = role != "tool" and start.startswith(SUMMARIES)
    if start.startswith(MULTIMODAL):  # compaction takes the pictures out
        start, end = start.partition("}")[0], ""
    elif is_summary and (kept := parts_of("user", start).own) and len(kept) < _COMPARED:
        start, end = kept, kept.encode()[-_COMPARED:].decode(errors="ignore")
    # Cut arguments are written out anew, with other spaces and escapes.
    made = tuple(
        (call.id, call.name, _NO_LETTERS.sub("", call.arguments[:_COMPARED])[:40])
        for call in tool_calls(calls)
    )
    same = hash((role, made or call_id or (start, end)))
    at = epoch_time(stamp) or 0
    return _Row(number, as_text(role), at, same, is_summary, active != 0, bool(compacted))
