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
from hermes.portal.sources.sqlite import Database
from hermes.portal.store import search as fts
from hermes.portal.store.copies import alone_in_their_chats, copies_in
from hermes.portal.store.messages import Message, newest_messages, parse_message, read_rows
from hermes.portal.store.session_index import SessionTable
from hermes.portal.store.session_rows import Session
from hermes.portal.text.mask import MARGIN, excerpt, highlight, mask, matching, preview
from hermes.portal.text.search_words import folded, search_words

_PREVIEW = 160
MAX_HITS = 20_000  # in one profile; an export or a deep page stops here
_LEADING_TITLES = 5
_FOUND_BY = {fts.WORDS: "", fts.TRIGRAMS: "part of a word", fts.SCAN: "found by a scan"}


class _Pointer(NamedTuple):
    table: SessionTable
    id: int  # of a message; 0 for the title of `session`
    at: float = 0.0
    via: str = ""
    session: str = ""


def _message_records(
    context: Context, page: Sequence[_Pointer], labelled: bool, text: str = ""
) -> dict[_Pointer, Record]:
    """The hits for a text, or else previews. A message that has just gone is left out."""
    messages: dict[tuple[SessionTable, int], Message] = {}
    longest = None if text else _PREVIEW * 4 + MARGIN
    for table in {pointer.table for pointer in page}:
        ids = [pointer.id for pointer in page if pointer.table is table]
        rows = context.store(table.path).read(partial(read_rows, ids=ids, longest=longest))
        messages |= {(table, row[0]): parse_message(row) for row in rows}
    owners = {(table, message.session_id) for (table, _), message in messages.items()}
    held = [
        SessionRow(table, table.sessions[name]) for table, name in owners if name in table.sessions
    ]
    named = zip(held, titles(context, held), strict=True)
    names = {(row.table, row.session.id): title for row, title in named}
    mark = text if mask(text) == text else ""

    def record(pointer: _Pointer) -> Record:
        message, profile = messages[pointer[:2]], pointer.table.profile.name
        title, state = (
            names.get((pointer.table, message.session_id)),
            "" if message.state == "live" else message.state,
        )
        if text:
            line = excerpt(fts.searched_text(message), search_words(text))
        else:
            line = preview(fts.said(message), _PREVIEW)
        return Record(
            f"message-{message.id}",
            title or "A session that is gone",
            line,
            (pointer.via and f"via {pointer.via}", state),
            _fields(profile, labelled, message.session_id, message.at, message),
            href=_href(context, profile, message, mark) if title else "",
            plain_badges=(_FOUND_BY.get(pointer.via, ""), state),
        )

    return {pointer: record(pointer) for pointer in page if pointer[:2] in messages}


def _href(context: Context, profile: str, message: Message, mark: str) -> str:
    page = context.href("sessions", message.session_id, profile, mark=mark or None)
    path, _, rest = page.partition("?")
    return f"{path}?{message_query(message)}{rest and '&'}{rest}#message-{message.id}"


def _fields(
    profile: str, labelled: bool, session: str, at: float | None, message: Message | None = None
) -> list[Field]:
    return [
        Field("profile", "Profile", profile, column=labelled),
        Field("session", "Session", session, column=False),
        Field("message", "Message", message and message.id, column=False),
        Field("role", "Role", message and message.role),
        Field("state", "State", message and message.state, column=False),
        Field("at", "When", at, "time"),
    ]


def recent_messages(selection: Selection) -> Collection:
    def records(page: Sequence[_Pointer]) -> list[Record]:
        return list(_message_records(selection.context, page, selection.labelled).values())

    own = [_newest(selection, table) for table in selection.tables]
    rows = merged(own, lambda pointer: -pointer.at).map(records)
    definition = "messages" + (" in the matching sessions" if selection.narrowed else "")
    return Collection.of(rows, f"{definition}, newest first", heading="Message", empty="None yet.")


def _newest(selection: Selection, table: SessionTable) -> Paged[_Pointer]:
    if (count := selection.messages(table)) is None:
        raise Unreadable(table.path, "it has no table messages")
    sessions = list(selection.ids(table)) if selection.narrowed else None
    # Where each page ended, so that an export never skips over what it has already read.
    resumes = {0: table.facts.last_message + 1}

    def read(offset: int, limit: int, db: Database) -> list[_Pointer]:
        start = offset if offset in resumes else 0
        rows = newest_messages(db, resumes[start], offset - start, limit, sessions, count)
        return [_Pointer(table, *row) for row in rows]

    def fetch(offset: int, limit: int) -> list[_Pointer]:
        page = selection.context.store(table.path).read(partial(read, offset, limit))
        if page:
            resumes[offset + len(page)] = page[-1].id
        return page

    return Paged(count, fetch)


def search(
    context: Context, tables: Sequence[SessionTable], text: str, query: Query, notes: list[str]
) -> Collection:
    words = search_words(text)
    reach = (query.offset or 0) + (query.limit or DEFAULT_LIMIT) + 1
    is_export = query.suffix in (".csv", ".md")
    reach = MAX_HITS if is_export else min(reach, MAX_HITS)
    reach = max(reach, MAX_SORTED_RECORDS) if query.sort else reach
    counted = max(reach, fts.BLOCK)  # below this, the count is exact on every page
    found: dict[SessionTable, fts.Found] = {}
    total, errors = 0, []
    for table in tables if words else ():
        span = moments(query, table.zone, context.now())
        lone = partial(alone_in_their_chats, table)
        copies = partial(copies_in(context, table).found_elsewhere, table)
        ask = fts.Ask(words, query.get("role"), span, copies, lone, reach)
        try:
            wanted = max(reach, counted - total)
            found[table] = fts.find_messages(context.store(table.path), ask, wanted)
            total += len(found[table].hits)
        except Unreadable as error:
            errors.append(error)
    # The other titles come after the last message, so this page cannot reach them.
    has_more = any(not best.complete for best in found.values())
    titled = _title_hits(context, tables, text, query, _LEADING_TITLES if has_more else None)
    if errors and not found and not titled.total:
        raise errors[0]
    notes += [note for best in found.values() for note in best.notes]
    unread = [f"{error.path}: {error.cause}. Its messages are left out." for error in errors]
    bounded = has_more or any(best.cut_short for best in found.values())
    if total >= fts.BLOCK:
        notes.append(f"The best of the newest {fts.BLOCK:,} hits come first, then older ones.")
    total += titled.total
    total = min(total, counted) if bounded and not is_export else total

    if query.sort and total >= MAX_SORTED_RECORDS:
        total, bounded = min(total, MAX_SORTED_RECORDS), True
        notes.append(f"Only the best {total:,} hits are sorted. Set From and To to reach others.")

    def fetch(offset: int, limit: int) -> list[Record]:
        own = (zip(best.hits, repeat(table), strict=False) for table, best in found.items())
        ranked = heapq.merge(*own, key=lambda pair: pair[0][:4])
        messages = (_Pointer(table, -hit[3], via=fts.VIAS[hit[4]]) for hit, table in ranked)
        titles_first = iter(titled)
        results = chain(islice(titles_first, _LEADING_TITLES), messages, titles_first)
        page = list(islice(results, offset, offset + limit))
        labelled = len(tables) > 1
        records = _message_records(context, [hit for hit in page if hit.id], labelled, text)
        records |= {hit: _title_record(context, hit, words, labelled) for hit in page if not hit.id}
        return [records[hit] for hit in page if hit in records]

    definition = "titles and messages that hold every word" + (", so far" if bounded else "")
    rows = Paged(total, fetch)
    sources = [Source("state.db", str(table.path), True) for table in found]
    count = Count(total, definition, bounded)
    return Collection(
        count, rows, sources=sources, notes=notes, heading="Found in", incomplete=unread
    )


def _title_hits(
    context: Context, tables: Sequence[SessionTable], text: str, query: Query, most: int | None
) -> Paged[_Pointer]:
    """The latest to start first."""
    words = search_words(text)

    def own(table: SessionTable) -> Paged[_Pointer]:
        def is_wanted(session: Session) -> bool:
            is_shown = (session.id,) == words or matching([session.title], text, str)
            return bool(is_shown) and (not span or overlaps(session, span))

        ids = table.lineage.titled(tuple(map(folded, words)))
        if len(words) == 1 and words[0] in table.sessions and words[0] not in ids:
            ids = [words[0], *ids]
        span = moments(query, table.zone, context.now())
        ids = list(islice((name for name in ids if is_wanted(table.sessions[name])), most))
        return paged(ids, lambda session: _Pointer(table, 0, session=session))

    parts = [own(table) for table in tables if words and not query.get("role")]
    return merged(parts, lambda hit: -(hit.table.sessions[hit.session].started_at or 0))


def _title_record(context: Context, hit: _Pointer, words: Sequence[str], labelled: bool) -> Record:
    session, profile = hit.table.sessions[hit.session], hit.table.profile.name
    (title,) = titles(context, [SessionRow(hit.table, session)])
    return Record(
        f"session-{session.id}",
        title,
        highlight(mask(title), words),
        ["via title"],
        _fields(profile, labelled, session.id, session.last_active),
        href=context.href("sessions", session.id, profile),
        plain_badges=["title"],
    )
