"""A session's transcript, paged: results paired with calls, and subagents with their callers."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from hermes.portal.domains.sessions import turns
from hermes.portal.domains.shared.session_records import SessionRow, titles
from hermes.portal.model import Collection, Link, Record
from hermes.portal.paging import Paged
from hermes.portal.query import DEFAULT_LIMIT, Query
from hermes.portal.readers.state_db.copies import History, compacted_rows, read_history
from hermes.portal.readers.state_db.messages import (
    Message,
    Row,
    delegation_calls,
    message_ids,
    parse_message,
    read_rows,
)
from hermes.portal.readers.state_db.outcomes import judge
from hermes.portal.sources.cache import Cache
from hermes.portal.sources.context import Context
from hermes.portal.sources.schema import Database
from hermes.portal.text.mask import MARGIN

_LOOK_BACK = 12  # rows before a page, in which the call behind its first results may lie
_HISTORIES_KEPT = 32
_COMPACTED = "Context compacted: from here on, the model saw a summary of the turns above"


@dataclass(frozen=True)
class _Outline:
    """What one transaction tells of the whole session, and the rows of its likeliest page."""

    ids: list[int]
    history: History
    delegations: Sequence[tuple[int, float]]
    start: int
    rows: list[Row]


def transcript(context: Context, held: SessionRow, query: Query) -> Collection:
    table, session = held
    store, limit = context.store(table.path), query.limit or DEFAULT_LIMIT
    exporting, wanted = query.suffix in (".md", ".csv"), query.number("message")
    whole = exporting or bool(query.get("full"))
    read = partial(_read_page, longest=None if whole else turns.TURN_CHARACTERS + MARGIN)
    children = table.lineage.children.get(session.id, ())
    subagents = [e for e in children if table.lineage.relation[e] == "subagent"]
    histories = context.shared(
        ("histories", table.path, table.zone), lambda: Cache(_HISTORIES_KEPT)
    )

    def survey(db: Database) -> _Outline:
        ids, history = message_ids(db, session.id), History()
        if compacted_rows(db, session.id):
            renew = partial(read_history, db, session.id, table.zone)
            history = histories.update(session.id, renew, max_age=0)
        start = query.offset
        if start is None:
            start = min(bisect_left(ids, wanted or 0), max(len(ids) - 1, 0)) // limit * limit
        delegations = delegation_calls(db, session.id) if subagents else []
        return _Outline(ids, history, delegations, start, read(db, ids, start, limit))

    outline = store.read(survey)
    href = context.href("sessions", session.id, table.profile.name)
    plain = turns.Setting(href + ("&" if "?" in href else "?"), readable=not query.suffix)
    callers = _callers(context, held, subagents, outline.delegations)

    def fetch(offset: int, count: int) -> list[Record]:
        rows = outline.rows
        if (offset, count) != (outline.start, limit):
            rows = store.read(lambda db: read(db, outline.ids, offset, count))
        first = outline.ids[offset]

        def records() -> list[Record]:
            messages = [parse_message(row) for row in rows]
            return [
                turns.turn(e, _as_asked(setting, e.id == wanted, whole, exporting or not wanted))
                for e, setting in _settings(messages, outline, first, plain, callers)
            ]

        # An open transcript is asked for again and again while its rows stay the same.
        asked = rows, first, outline.history, plain, callers, wanted
        return records() if whole else context.cache.get("transcript", records, version=asked)

    lost = wanted is not None and wanted not in outline.ids
    return Collection.of(
        Paged(len(outline.ids), fetch),
        "rows of this session, compacted and rewound ones included, in the order written",
        display="thread",
        start=outline.start,
        notes=[f"This session has no message {wanted}." if lost else "", *table.facts.notes],
        empty="Nothing was said in this session.",
    )


def _as_asked(setting: turns.Setting, wanted: bool, whole: bool, every_row: bool) -> turns.Setting:
    if not (wanted or whole):
        return setting
    return setting._replace(wanted=wanted, whole=whole and (wanted or every_row))


def _read_page(
    db: Database, ids: list[int], offset: int, limit: int, longest: int | None
) -> list[Row]:
    return read_rows(db, ids[max(0, offset - _LOOK_BACK) : offset + limit], longest)


def _settings(
    messages: Sequence[Message],
    outline: _Outline,
    first_id: int,
    plain: turns.Setting,
    callers: Mapping[int, tuple[Link, ...]],
) -> list[tuple[Message, turns.Setting]]:
    history, ids = outline.history, outline.ids
    calls: dict[str, tuple[int, int, str]] = {}
    answers: dict[int, tuple[int, int, str]] = {}
    failed: dict[int, frozenset[str]] = {}
    for each in messages:
        calls |= {call.id: (each.id, n, call.name) for n, call in enumerate(each.calls) if call.id}
        if each.role == "tool" and (call := calls.pop(each.call_id, None)):
            answers[each.id] = call
            if judge(call[2], each.text).outcome == "failed":
                failed[call[0]] = failed.get(call[0], frozenset()) | {each.call_id}
    after = bisect_right(ids, history.last_compacted) if history.last_compacted else len(ids)
    boundary = ids[after] if after < len(ids) else None
    found = []
    for each in messages:
        if each.id >= first_id:
            caller, number, tool = answers.get(each.id, (None, 0, ""))
            on_page = caller is not None and caller >= first_id
            setting = turns.Setting(
                plain.base,
                plain.readable,
                under=turns.call_anchor(caller or 0, number) if on_page else "",
                tool=tool,
                copy_of=history.copies.get(each.id),
                divider=_COMPACTED if each.id == boundary else "",
                failed=failed.get(each.id, plain.failed),
                subagents=callers.get(each.id, ()),
            )
            found.append((each, setting))
    return found


def _callers(
    context: Context,
    held: SessionRow,
    subagents: Sequence[str],
    delegations: Sequence[tuple[int, float]],
) -> dict[int, tuple[Link, ...]]:
    """No column ties a subagent to its call, so each goes to the one nearest in time."""
    table, links = held.table, dict[int, tuple[Link, ...]]()
    own = [SessionRow(table, table.sessions[each]) for each in subagents] if delegations else []
    for (_, session), title in zip(own, titles(context, own), strict=True):
        began = session.started_at or 0
        _, caller = min((abs(at - began), rowid) for rowid, at in delegations)
        href = context.href("sessions", session.id, table.profile.name)
        links[caller] = (*links.get(caller, ()), Link(href, f"Subagent: {title}"))
    return links
