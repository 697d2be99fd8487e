"""Search titles and messages in every profile, as one list."""

import heapq
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import chain, islice, repeat
from typing import NamedTuple

from hermes.portal import fts
from hermes.portal.domains.sessions.recent import Located, Pointer, locate, message_fields, said
from hermes.portal.domains.sessions.selection import overlaps
from hermes.portal.domains.shared.session_records import SessionRow, titles
from hermes.portal.domains.shared.stores import moments
from hermes.portal.model import Collection, Count, Field, Record, Source
from hermes.portal.paging import Paged, merged, paged
from hermes.portal.query import DEFAULT_LIMIT, Query
from hermes.portal.readers.state_db.session_index import SessionTable
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.store import Store
from hermes.portal.text.mask import excerpt, highlight, mask

MAX_HITS = 20_000  # in one profile; an export or a deep page stops here
_LEADING_TITLES = 5
_REMEMBERED_HITS = 100
_KEPT_UP_TO = 10_000  # characters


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
    words = fts.search_words(text)
    reach = (query.offset or 0) + (query.limit or DEFAULT_LIMIT) + 1
    reach = MAX_HITS if query.suffix in (".csv", ".md") else min(reach, MAX_HITS)
    # An exact count is worth a little more than the page needs.
    wanted = max(reach, fts.BLOCK // 2 + 1)
    found: dict[SessionTable, _Best] = {}
    errors = []
    for table in tables if words else ():
        ask = fts.Ask(words, query.get("role"), moments(query, table.zone, context.now()))
        try:
            found[table] = _best(
                context.store(table.path), ask, wanted, None if query.sort else reach
            )
        except Unreadable as error:
            errors.append(error)
    titled = _title_hits(context, tables, words, query)
    if errors and not found and not titled.total:
        raise errors[0]
    notes += [note for best in found.values() for note in best.notes]
    notes += [f"{each.path}: {each.cause}. Its messages are left out." for each in errors]
    bounded = any(best.bounded for best in found.values())
    total = titled.total + sum(best.total for best in found.values())

    def fetch(offset: int, limit: int) -> list[Record]:
        own = (zip(best.hits, repeat(table), strict=False) for table, best in found.items())
        ranked = heapq.merge(*own, key=lambda pair: pair[0][:4])
        messages = (_Result(table, "", -hit[3], hit[4]) for hit, table in ranked)
        titles_first = iter(titled)
        results = chain(islice(titles_first, _LEADING_TITLES), messages, titles_first)
        page = list(islice(results, offset, offset + limit))
        return _records(context, page, words, labelled=len(tables) > 1)

    definition = "titles and messages that hold every word" + (", so far" if bounded else "")
    rows = Paged(total, fetch)
    sources = [Source("state.db", str(table.path), True) for table in found]
    count = Count(total, definition, bounded)
    return Collection(count, rows, sources=sources, notes=notes, heading="Found in")


def _best(store: Store, ask: fts.Ask, wanted: int, keep: int | None) -> _Best:
    def find() -> _Best:
        found = fts.find_messages(store, ask, wanted)
        ranking = f"The best of the newest {fts.BLOCK:,} hits come first, then older ones."
        in_blocks = len(found.hits) >= fts.BLOCK or not found.complete
        notes = [*found.notes, ranking if in_blocks else ""]
        return _Best(
            found.hits[:keep], len(found.hits), found.cut_short or not found.complete, notes
        )

    # Most profiles are idle, and need not be asked again for the next page or format.
    is_small = keep is not None and keep <= _REMEMBERED_HITS
    return store.cache.get((ask, wanted, keep), find, version=store.token()) if is_small else find()


def _title_hits(
    context: Context, tables: Sequence[SessionTable], words: Sequence[str], query: Query
) -> Paged[_Result]:
    """The latest to start first."""

    def own(table: SessionTable) -> Paged[_Result]:
        ids = table.lineage.titled(tuple(word.casefold() for word in words))
        if len(words) == 1 and words[0] in table.sessions and words[0] not in ids:
            ids = [words[0], *ids]
        if span := moments(query, table.zone, context.now()):
            ids = [each for each in ids if overlaps(table.sessions[each], span)]
        return paged(ids, partial(_Result, table))

    parts = [own(table) for table in tables if words and not query.get("role")]
    return merged(parts, lambda hit: -(hit.table.sessions[hit.session].started_at or 0))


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
    badges = (f"via {via}", "compacted" if message.state == "compacted" else "")
    fields = tuple(message_fields(found, labelled))
    draw = _kept_hit if len(text) <= _KEPT_UP_TO else _hit
    return draw(message.id, found.title, text, tuple(words), badges, fields, found.href)


def _hit(
    number: int,
    title: str,
    text: str,
    words: tuple[str, ...],
    badges: tuple[str, ...],
    fields: tuple[Field, ...],
    href: str,
) -> Record:
    return Record(f"message-{number}", title, excerpt(text, words), badges, fields, href=href)


_kept_hit = lru_cache(maxsize=128)(_hit)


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
    )
