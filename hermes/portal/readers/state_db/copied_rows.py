"""Which rows of a session compaction stored again. The same words said later are no copy."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from hermes.portal.readers.state_db.authorship import SUMMARIES
from hermes.portal.readers.state_db.copies import compacted_rows
from hermes.portal.readers.state_db.messages import MESSAGES, tool_calls
from hermes.portal.readers.state_db.session_index import SessionTable
from hermes.portal.readers.values import as_text
from hermes.portal.sources.cache import Cache
from hermes.portal.sources.schema import Database
from hermes.portal.text.times import epoch_time

_TOGETHER_SECONDS = 0.02  # between rows that were stored in one go; a model takes longer
_COMPARED = 200  # characters; compaction cuts longer arguments
_FIRST_ROWS = 500  # a continuation's copies are among these
_NO_LETTERS = re.compile(r"\\u[0-9a-f]{4}|[^0-9A-Za-z]")


class _Row(NamedTuple):
    id: int
    role: str
    at: float
    same: int  # what a copy shares with its original, hashed
    is_summary: bool
    compacted: bool


class Copies:
    """Each session's copies, kept until it is compacted again."""

    def __init__(self) -> None:
        self._kept = Cache(256)

    def of(self, db: Database, table: SessionTable, session: str) -> Mapping[int, int]:
        """The id of each copy, with its original's. For most sessions it costs one look-up."""
        continues = table.lineage.relation.get(session) == "continuation"
        if not ((compacted := compacted_rows(db, session)) or continues):
            return {}
        own = table.sessions[session] if continues else None
        version = compacted, own and min(own.messages, _FIRST_ROWS)
        read = partial(copied_rows, db, session, own.parent if own else "")
        return self._kept.get(session, read, version=version)


def copied_rows(db: Database, session: str, continues: str = "") -> dict[int, int]:
    """`continues` is the session whose compression began this one.

    A copy stands in the block that compaction stored, or has its original's timestamp. Only a
    call's id and the start of its arguments are compared, and a result's id: the rest may be cut.
    """
    before = _rows(db, continues) if continues else []
    latest = {row.same: row.id for row in before}
    stamped = {(row.same, row.at): row.id for row in before}
    copies: dict[int, int] = {}
    previous: _Row | None = None
    for run in _runs(_rows(db, session)):
        is_first = previous.compacted and not run[0].compacted if previous else bool(continues)
        is_block = is_first or any(row.is_summary for row in run)
        answers_new_call = False
        for row in run:
            original = stamped.get((row.same, row.at)) if row.at else None
            stamped.setdefault((row.same, row.at), row.id)
            if original is None and is_block and not (row.role == "tool" and answers_new_call):
                original = latest.get(row.same)
            if original is not None:
                copies[row.id] = copies.get(original, original)
            if row.role != "tool":
                answers_new_call = original is None and not row.is_summary
        latest.update((row.same, row.id) for row in run)
        previous = run[-1]
    return copies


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
    select = db.select(MESSAGES, ("rowid", "role", "timestamp", "tool_call_id", "compacted"))
    content, calls = (db.column("messages", each) for each in ("content", "tool_calls"))
    more = f", substr({content}, 1, {_COMPARED}), {calls} FROM "
    sql = f"{select.replace(' FROM ', more)} WHERE session_id = ? ORDER BY rowid"
    return [_row(*each) for each in db.all(sql, [session])]


def _row(
    number: int, role: Any, stamp: Any, call_id: Any, compacted: Any, content: Any, calls: Any
) -> _Row:
    text = as_text(content)
    # Cut arguments are written out anew, with other spaces and escapes.
    made = tuple(
        (each.id, each.name, _NO_LETTERS.sub("", each.arguments[:_COMPARED])[:40])
        for each in tool_calls(calls)
    )
    same = hash((role, made or call_id or text))
    is_summary = role != "tool" and text.startswith(SUMMARIES)
    return _Row(number, as_text(role), epoch_time(stamp) or 0, same, is_summary, bool(compacted))
