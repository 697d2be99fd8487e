"""Messages across sessions: the newest ones, and a search of every profile."""

import heapq
from collections.abc import Sequence
from functools import partial
from itertools import chain, islice, repeat
from typing import NamedTuple

from hermes.portal.domains.parts import MAX_SORTED_RECORDS
from hermes.portal.domains.sessions.views.lists import Selection, overlaps
from hermes.portal.domains.sessions.views.transcript import message_query
from hermes.portal.domains.shared.sessions import SessionRow, titles
from hermes.portal.model import Collection, Count, Field, Paged, Record, Source, merged, paged
from hermes.portal.query import DEFAULT_LIMIT, Query, moments
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.sqlite import Database, Store
from hermes.portal.store import search as fts
from hermes.portal.store.copies import copies_in
from hermes.portal.store.messages import Message, Row, newest_messages, parse_message, read_rows
from hermes.portal.store.session_index import SessionTable
from hermes.portal.text.mask import MARGIN, excerpt, highlight, mask, matching, preview
from hermes.portal.text.search_words import folded, search_words

_PREVIEW = 160
_KEPT_CHARACTERS = 50_000
MAX_HITS = 20_000  # in one profile; an export or a deep page stops here
_LEADING_TITLES = 5
_FOUND_BY = {fts.WORDS: "", fts.TRIGRAMS: "part of a word", fts.SCAN: "found by a scan"}


class Pointer(NamedTuple):
    table: SessionTable
    id: int
    at: float = 0.0


class Located(NamedTuple):
    table: SessionTable
    message: Message
    title: str  # of its session
    href: str


def message_href(context: Context, profile: str, message: Message, mark: str = "") -> str:
    page = context.href("sessions", message.session_id, profile, mark=mark or None)
    path, _, rest = page.partition("?")
    return f"{path}?{message_query(message)}{rest and '&'}{rest}#message-{message.id}"


def locate(
    context: Context, page: Sequence[Pointer], longest: int | None = None, mark: str = ""
) -> list[Located]:
    """Read the messages, with their sessions' titles. One that has just gone is left out."""
    messages: dict[tuple[SessionTable, int], Message] = {}
    for table in {pointer.table for pointer in page}:
        ids = [pointer.id for pointer in page if pointer.table is table]
        rows = _rows(context.store(table.path), ids, longest)
        messages |= {(table, row[0]): parse_message(row) for row in rows}
    found = [(pointer.table, messages[pointer[:2]]) for pointer in page if pointer[:2] in messages]
    owners = {(table, message.session_id) for table, message in found}
    held = [
        SessionRow(table, table.sessions[name]) for table, name in owners if name in table.sessions
    ]
    named = zip(held, titles(context, held), strict=True)
    names = {(row.table, row.session.id): title for row, title in named}

    def located(table: SessionTable, message: Message) -> Located:
        if title := names.get((table, message.session_id)):
            return Located(
                table, message, title, message_href(context, table.profile.name, message, mark)
            )
        return Located(table, message, "A session that is gone", "")

    return [located(table, message) for table, message in found]


def _rows(store: Store, ids: Sequence[int], longest: int | None) -> list[Row]:
    key, read = (tuple(ids), longest), partial(read_rows, ids=ids, longest=longest)
    rows = store.cache.get(key, lambda: store.read(read), version=store.token())
    if sum(len(cell) for row in rows for cell in row if isinstance(cell, str)) > _KEPT_CHARACTERS:
        store.cache.drop(key)
    return rows


def message_fields(found: Located, labelled: bool) -> list[Field]:
    message = found.message
    return [
        Field("profile", "Profile", found.table.profile.name, column=labelled),
        Field("session", "Session", message.session_id, column=False),
        Field("message", "Message", message.id, column=False),
        Field("role", "Role", message.role),
        Field("state", "State", message.state, column=False),
        Field("at", "When", message.at, "time"),
    ]


def recent_messages(selection: Selection) -> Collection:
    def records(page: Sequence[Pointer]) -> list[Record]:
        return [
            Record(
                f"message-{found.message.id}",
                found.title,
                preview(fts.said(found.message), _PREVIEW),
                [] if found.message.state == "live" else [found.message.state],
                message_fields(found, selection.labelled),
                href=found.href,
            )
            for found in locate(selection.context, page, _PREVIEW * 4 + MARGIN)
        ]

    pointers = merged(
        [_newest(selection, table) for table in selection.tables], lambda pointer: -pointer.at
    )
    definition = "messages" + (" in the matching sessions" if selection.narrowed else "")
    return Collection.of(
        pointers.map(records), f"{definition}, newest first", heading="Message", empty="None yet."
    )


def _newest(selection: Selection, table: SessionTable) -> Paged[Pointer]:
    if (count := selection.messages(table)) is None:
        raise Unreadable(table.path, "it has no table messages")
    sessions = list(selection.ids(table)) if selection.narrowed else None
    # Where each page ended, so that an export never skips over what it has already read.
    resumes = {0: table.facts.last_message + 1}

    def read(offset: int, limit: int, db: Database) -> list[Pointer]:
        start = offset if offset in resumes else 0
        rows = newest_messages(db, resumes[start], offset - start, limit, sessions, count)
        return [Pointer(table, *row) for row in rows]

    def fetch(offset: int, limit: int) -> list[Pointer]:
        page = selection.context.store(table.path).read(partial(read, offset, limit))
        if page:
            resumes[offset + len(page)] = page[-1].id
        return page

    return Paged(count, fetch)


class _Result(NamedTuple):
    table: SessionTable
    session: str = ""
    message: int | None = None
    via: str = ""


class _Best(NamedTuple):
    """The first hits of one store, and what is known of the rest."""

    hits: Sequence[fts.Hit]
    total: int
    bounded: bool
    notes: Sequence[str]


def search(
    context: Context, tables: Sequence[SessionTable], text: str, query: Query, notes: list[str]
) -> Collection:
    words = search_words(text)
    reach = (query.offset or 0) + (query.limit or DEFAULT_LIMIT) + 1
    is_export = query.suffix in (".csv", ".md")
    reach = MAX_HITS if is_export else min(reach, MAX_HITS)
    reach = max(reach, MAX_SORTED_RECORDS) if query.sort else reach
    counted = max(reach, fts.BLOCK)  # below this, the count is exact on every page
    found: dict[SessionTable, _Best] = {}
    errors = []
    for table in tables if words else ():
        ask = fts.Ask(
            words, query.get("role"), moments(query, table.zone, context.now()), shown=reach
        )
        try:
            uncounted = counted - sum(best.total for best in found.values())
            found[table] = _best(context, table, ask, max(reach, uncounted))
        except Unreadable as error:
            errors.append(error)
    titled = _title_hits(context, tables, text, query)
    if errors and not found and not titled.total:
        raise errors[0]
    notes += [note for best in found.values() for note in best.notes]
    unread = [f"{error.path}: {error.cause}. Its messages are left out." for error in errors]
    bounded = any(best.bounded for best in found.values())
    total = titled.total + sum(best.total for best in found.values())
    total = min(total, counted) if bounded and not is_export else total

    if query.sort and (bounded or total > MAX_SORTED_RECORDS):
        total, bounded = min(total, MAX_SORTED_RECORDS), True
        notes.append(f"Only the best {total:,} hits are sorted. Set From and To to reach others.")

    def fetch(offset: int, limit: int) -> list[Record]:
        own = (zip(best.hits, repeat(table), strict=False) for table, best in found.items())
        ranked = heapq.merge(*own, key=lambda pair: pair[0][:4])
        messages = (_Result(table, "", -hit[3], fts.VIAS[hit[4]]) for hit, table in ranked)
        titles_first = iter(titled)
        results = chain(islice(titles_first, _LEADING_TITLES), messages, titles_first)
        page = list(islice(results, offset, offset + limit))
        return _records(context, page, text, labelled=len(tables) > 1)

    definition = "titles and messages that hold every word" + (", so far" if bounded else "")
    rows = Paged(total, fetch)
    sources = [Source("state.db", str(table.path), True) for table in found]
    count = Count(total, definition, bounded)
    return Collection(
        count, rows, sources=sources, notes=notes, heading="Found in", incomplete=unread
    )


def _best(context: Context, table: SessionTable, ask: fts.Ask, wanted: int) -> _Best:
    copies = partial(copies_in(context, table).found_elsewhere, table)
    found = fts.find_messages(context.store(table.path), ask._replace(copies=copies), wanted)
    in_blocks = len(found.hits) >= fts.BLOCK or not found.complete
    ranking = f"The best of the newest {fts.BLOCK:,} hits come first, then older ones."
    notes = [*found.notes, ranking if in_blocks else ""]
    return _Best(
        found.hits[: ask.shown], len(found.hits), found.cut_short or not found.complete, notes
    )


def _title_hits(
    context: Context, tables: Sequence[SessionTable], text: str, query: Query
) -> Paged[_Result]:
    """The latest to start first."""
    words = search_words(text)

    def own(table: SessionTable) -> Paged[_Result]:
        ids = table.lineage.titled(tuple(map(folded, words)))
        ids = matching(ids, text, lambda session: table.sessions[session].title)
        if len(words) == 1 and words[0] in table.sessions and words[0] not in ids:
            ids = [words[0], *ids]
        if span := moments(query, table.zone, context.now()):
            ids = [name for name in ids if overlaps(table.sessions[name], span)]
        return paged(ids, partial(_Result, table))

    parts = [own(table) for table in tables if words and not query.get("role")]
    return merged(parts, lambda hit: -(hit.table.sessions[hit.session].started_at or 0))


def _records(context: Context, page: Sequence[_Result], text: str, labelled: bool) -> list[Record]:
    words = search_words(text)
    mark = text if mask(text) == text else ""
    pointers = [Pointer(hit.table, hit.message) for hit in page if hit.message is not None]
    located = {
        (found.table, found.message.id): found for found in locate(context, pointers, mark=mark)
    }
    records = []
    for hit in page:
        if hit.message is None:
            records.append(_title_record(context, hit, words, labelled))
        elif found := located.get((hit.table, hit.message)):
            records.append(_message_record(found, hit.via, words, labelled))
    return records


def _message_record(found: Located, via: str, words: Sequence[str], labelled: bool) -> Record:
    message = found.message
    compacted = "compacted" if message.state == "compacted" else ""
    return Record(
        f"message-{message.id}",
        found.title,
        excerpt(fts.searched_text(message), words),
        (f"via {via}", compacted),
        message_fields(found, labelled),
        href=found.href,
        plain_badges=(_FOUND_BY[via], compacted),
    )


def _title_record(context: Context, hit: _Result, words: Sequence[str], labelled: bool) -> Record:
    session, profile = hit.table.sessions[hit.session], hit.table.profile.name
    (title,) = titles(context, [SessionRow(hit.table, session)])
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
        plain_badges=["title"],
    )
