"""Search titles and messages in every profile, as one list."""

from collections.abc import Sequence
from typing import NamedTuple

from hermes.portal import fts
from hermes.portal.domains.sessions.recent import Located, Pointer, locate, message_fields, said
from hermes.portal.domains.sessions.selection import overlaps
from hermes.portal.domains.shared.session_records import Held, titles
from hermes.portal.domains.shared.stores import moments
from hermes.portal.model import Collection, Count, Field, Record
from hermes.portal.paging import Paged
from hermes.portal.query import DEFAULT_LIMIT, Query
from hermes.portal.readers.session_index import SessionTable
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.text.mask import excerpt, highlight, mask

MAX_HITS = 20_000  # in one profile; an export or a deep page stops here
_LEADING_TITLES = 5
_FIRST, _LAST = (-1, 0, 0.0, 0), (99, 0, 0.0, 0)


class _Result(NamedTuple):
    order: tuple[int, int, float, int]
    table: SessionTable
    session: str
    message: int | None = None
    via: str = ""


def search(
    context: Context, tables: Sequence[SessionTable], text: str, query: Query, notes: list[str]
) -> Collection:
    words = fts.search_words(text)
    exporting = query.suffix in (".csv", ".md")
    reach = MAX_HITS if exporting else (query.offset or 0) + (query.limit or DEFAULT_LIMIT) + 1
    wanted = min(max(reach, fts.BLOCK // 2 + 1), MAX_HITS)
    results, bounded, errors = _title_hits(context, tables, words, query), False, []
    for table in tables if words else ():
        ask = fts.Ask(words, query.get("role"), moments(query, table.zone, context.now()))
        try:
            found = fts.find_messages(context.store(table.path), ask, wanted)
        except Unreadable as error:
            errors.append(error)
            continue
        results += [_Result(e.order, table, e.session, e.id, e.via) for e in found.hits]
        bounded = bounded or found.cut_short or not found.complete
        notes += found.notes
        if len(found.hits) >= fts.BLOCK or not found.complete:
            notes.append(f"The best of the newest {fts.BLOCK:,} hits come first, then older ones.")
    if errors and len(errors) == len(tables) and not results:
        raise errors[0]
    notes += [f"{each.path}: {each.cause}. Its messages are left out." for each in errors]
    results.sort(key=lambda each: each.order)
    rows = Paged(len(results), lambda offset, limit: results[offset : offset + limit])
    labelled = len(tables) > 1
    return Collection(
        Count(
            len(results), "titles and messages that hold every word" + ", so far" * bounded, bounded
        ),
        rows.map(lambda page: _records(context, page, words, labelled)),
        notes=notes,
        heading="Found in",
    )


def _title_hits(
    context: Context, tables: Sequence[SessionTable], words: Sequence[str], query: Query
) -> list[_Result]:
    if query.get("role") or not words:
        return []
    first, *rest = (word.casefold() for word in words)
    held = []
    for table in tables:
        span = moments(query, table.zone, context.now())
        ids = [
            e
            for title, e in table.lineage.titles
            if first in title and all(w in title for w in rest)
        ]
        if not rest and words[0] in table.sessions and words[0] not in ids:
            ids.insert(0, words[0])
        own = (table.sessions[each] for each in ids)
        held += [Held(table, each) for each in own if not span or overlaps(each, span)]
    held.sort(key=lambda each: -(each.session.last_active or 0))
    return [
        _Result(_FIRST if number < _LEADING_TITLES else _LAST, table, session.id)
        for number, (table, session) in enumerate(held)
    ]


def _records(
    context: Context, page: Sequence[_Result], words: Sequence[str], labelled: bool
) -> list[Record]:
    pointers = [Pointer(each.table, each.message) for each in page if each.message is not None]
    located = {(each.table, each.message.id): each for each in locate(context, pointers)}
    records = []
    for each in page:
        if each.message is None:
            records.append(_title_record(context, each, words, labelled))
        elif found := located.get((each.table, each.message)):
            records.append(_message_record(found, each.via, words, labelled))
    return records


def _message_record(found: Located, via: str, words: Sequence[str], labelled: bool) -> Record:
    message = found.message
    text = f"{message.tool}: {said(message)}" if message.tool else said(message)
    return Record(
        f"message-{message.id}",
        found.title,
        excerpt(text, words),
        [f"via {via}", "compacted" if message.state == "compacted" else ""],
        message_fields(found, labelled),
        href=found.href,
    )


def _title_record(context: Context, hit: _Result, words: Sequence[str], labelled: bool) -> Record:
    session, profile = hit.table.sessions[hit.session], hit.table.profile.name
    (title,) = titles(context, [Held(hit.table, session)])
    return Record(
        f"session-{session.id}",
        title,
        highlight(mask(title), words),
        ["via title"],
        [
            Field("profile", "Profile", profile, column=labelled),
            Field("session", "Session", session.id, column=False),
            Field("message", "Message", None, column=False),
            Field("role", "Role", None),
            Field("state", "State", None, column=False),
            Field("at", "When", session.last_active, "time"),
        ],
        href=context.href("sessions", session.id, profile),
    )
