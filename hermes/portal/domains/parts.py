"""Turn an adapter's lazy parts into paged collections, so that a failure costs only its part."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, TypeVar

from hermes.portal.model import (
    Collection,
    Count,
    Field,
    Link,
    Record,
    Rows,
    Source,
    Unit,
    rows_of,
    unknown_last,
)
from hermes.portal.query import DEFAULT_LIMIT, BadQuery, DoesNotApply, Query
from hermes.portal.sources.errors import Unreadable
from hermes.portal.text.mask import aliased

Item = TypeVar("Item")

MAX_SORTED_RECORDS = 5000  # a longer list sorts only by the keys that its adapter names


@dataclass(frozen=True)
class Part:
    """A collection that is built only when asked for. `build` may raise `Unreadable`."""

    key: str
    title: str
    build: Callable[[], Collection]
    preview: int = 6  # records shown in HTML when another collection is the main one
    main_preview: int = 0  # the same for a main one that should leave room for the others
    half: bool = False
    folded: bool = False
    narrowed: bool = True  # False when the query's parameters choose it, and filter nothing
    also: str = ""  # a second key that `?collection=` accepts


@dataclass(frozen=True)
class Detail:
    """A record's page: the record and the sections behind it, the main one first."""

    record: Record
    parts: Sequence[Part] = ()
    profile: str = ""  # where the record was found, in a domain that shows one profile
    crumbs: Sequence[Link] = ()  # between the domain and the record
    sources: Sequence[Source] = ()  # for sections that name none; by default the domain's
    unused: Sequence[str] = ()  # the keys of the domain's filters that mean nothing here
    implied: Mapping[str, str] = field(default_factory=dict)  # filters that the record stands for
    ids: Sequence[str] = ()  # when several ids open it: a new star keeps the first, and any counts


class Column(NamedTuple, Generic[Item]):
    """Declared once, it gives both a row's field and the order by that field."""

    key: str
    label: str
    value: Callable[[Item], Any]
    unit: Unit = "text"

    def of(self, item: Item, column: bool = True) -> Field:
        return Field(self.key, self.label, self.value(item), self.unit, column=column)


def tile(
    query: Query, path: str, key: str, label: str, size: int | None, hint: str = "", **paging: str
) -> Field:
    """A count that links to the list behind it, under the same filters."""
    hint = hint and f"{hint[0].upper()}{hint[1:].rstrip('.')}."
    return Field(key, label, size, "count", query.url(path, **paging), hint=hint)


def unavailable(error: Exception) -> Collection:
    """Stand in for a collection that could not be built: unknown, never zero."""
    if not isinstance(error, Unreadable):
        cause = f"{type(error).__name__}: {error}"
        return Collection(Count(None, "unavailable -- its reader failed"), incomplete=[cause])
    state = "does not exist yet" if error.missing else "is unreadable"
    return Collection(
        Count(None, f"unavailable -- {error.path.name} {state}"),
        sources=[Source(error.path.name, str(error.path), not error.missing, error.cause)],
        notes=[f"{error.path}: {error.cause}."],
        empty=error.advice,
        incomplete=[] if error.missing else [f"{error.path}: {error.cause}."],
    )


def built(build: Callable[[], Collection]) -> Collection:
    try:
        return build()
    except BadQuery:
        raise
    except Exception as error:
        return unavailable(error)


def assemble(
    parts: Sequence[Part], query: Query, path: str, as_of: float, sources: Sequence[Source] = ()
) -> list[Collection]:
    """Build and page the parts that the query asks for."""
    chosen = [part for part in parts if query.collection in ("", part.key, part.also or part.key)]
    if query.collection and not chosen:
        keys = ", ".join(part.key for part in parts)
        raise DoesNotApply(
            "collection", f"collection must be one of {keys}, not {query.collection!r}"
        )
    collections = []
    for number, part in enumerate(chosen):
        limit = query.limit or DEFAULT_LIMIT
        if number and not query.suffix:
            limit = min(limit, part.preview)
        elif part.main_preview and not (query.suffix or query.collection or query.limit):
            limit = part.main_preview
        own = query if number == 0 else replace(query, sort="", offset=None)
        whole = built(part.build)
        collections.append(_page(whole, part, own, limit, path, as_of, whole.sources or sources))
    if query.ignored and collections:
        note = f"Ignored, since this page has no such filter: {', '.join(query.ignored)}."
        collections[0] = collections[0].but(notes=[note, *collections[0].notes])
    return collections


def _page(
    whole: Collection,
    part: Part,
    query: Query,
    limit: int,
    path: str,
    as_of: float,
    sources: Sequence[Source],
) -> Collection:
    def address(offset: int) -> str:
        paging = {"collection": part.key, "sort": query.sort, "limit": query.limit}
        return query.url(
            path + query.suffix, **paging, offset=offset, compact=1 if query.compact else None
        )

    start = whole.start if query.offset is None else query.offset
    try:
        rows = _sorted(whole.rows, query.sort)
        records = rows.fetch(start, limit) if start < rows.total else []
    except BadQuery:
        raise
    except Exception as error:
        whole, rows, records = unavailable(error), rows_of(()), []
    notes, empty = whole.notes, whole.empty
    narrowing = [f"{key} {value!r}" for key, value in query.pairs() if key != "profile"]
    if whole.count.value == 0 and narrowing and part.narrowed and "Nothing matches" not in empty:
        empty = f"Nothing matches {' and '.join(narrowing)}."
        notes = [*notes, empty]
    return whole.but(
        key=aliased(part.key),
        title=part.title,
        half=part.half,
        folded=part.folded and not query.collection,
        as_of=whole.as_of or as_of,
        sources=sources,
        notes=notes,
        empty=empty,
        rows=rows,
        records=records,
        start=start,
        href=whole.href or query.url(path, collection=part.key),
        next=address(start + limit) if start + limit < rows.total else None,
        previous=address(max(0, min(start, rows.total) - limit)) if start else None,
    )


def can_sort(rows: Rows, key: str) -> bool:
    return key in rows.orders or rows.total <= MAX_SORTED_RECORDS


def _sorted(rows: Rows, sort: str) -> Rows:
    key, descending = sort.removeprefix("-"), sort.startswith("-")
    if not sort or not rows.total:
        return rows
    if key in rows.orders:
        return replace(rows.orders[key](descending), orders=rows.orders)
    records = list(rows) if can_sort(rows, key) else []
    if not any(key == "title" or key in record.values for record in records):
        raise DoesNotApply(
            "sort", f"sort must name a column that this list can be sorted by, not {key!r}"
        )

    def value(record: Record) -> object:
        found = record.values.get(key, record.title if key == "title" else None)
        return None if found == "" else found

    return rows_of(unknown_last(records, value, descending))
