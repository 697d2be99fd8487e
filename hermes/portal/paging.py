"""A list whose items become records only for the page that is shown."""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Shown = TypeVar("Shown")

_FIRST_SLICE, _SLICE = 8, 500


@dataclass(frozen=True)
class Paged(Generic[Shown]):
    """`total` things, of which `fetch(offset, limit)` gives some.

    The total and the page come from one set, so a count cannot become the size of a sample.
    `orders` names the keys it can be sorted by without fetching everything.
    """

    total: int
    fetch: Callable[[int, int], Sequence[Shown]]
    orders: Mapping[str, Callable[[bool], "Paged[Shown]"]] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Shown]:
        # Most who iterate stop after a page, so the slices start small.
        offset, size = 0, _FIRST_SLICE
        while offset < self.total:
            yield from self.fetch(offset, size)
            offset, size = offset + size, min(size * 8, _SLICE)

    def map(self, convert: Callable[[Sequence[Shown]], Sequence[Item]]) -> "Paged[Item]":
        """Convert a page at a time, so that one query can serve all its items."""

        def order(name: str) -> Callable[[bool], Paged[Item]]:
            return lambda descending: self.orders[name](descending).map(convert)

        return Paged(
            self.total,
            lambda offset, limit: convert(self.fetch(offset, limit)),
            {name: order(name) for name in self.orders},
        )

    def sortable(self, sort_keys: Mapping[str, Callable[[Shown], Any]]) -> "Paged[Shown]":
        """The same list, which can also be fetched whole and sorted by these keys."""

        def order(key: Callable[[Shown], Any]) -> Callable[[bool], Paged[Shown]]:
            return lambda descending: paged(unknown_last(list(self), key, descending), lambda e: e)

        return Paged(self.total, self.fetch, {name: order(key) for name, key in sort_keys.items()})


def merged(parts: Sequence[Paged[Item]], key: Callable[[Item], Any]) -> Paged[Item]:
    """Interleave lists that are each in the order of `key`. It serves one request only."""
    if len(parts) == 1:
        return parts[0]
    resumable: dict[int, Iterator[Item]] = {}

    def fetch(offset: int, limit: int) -> list[Item]:
        rest = resumable.pop(offset, None) or islice(heapq.merge(*parts, key=key), offset, None)
        resumable[offset + limit] = rest
        return list(islice(rest, limit))

    return Paged(sum(part.total for part in parts), fetch)


def paged(
    items: Sequence[Item],
    make: Callable[[Item], Shown],
    sort_keys: Mapping[str, Callable[[Item], Any]] | None = None,
) -> Paged[Shown]:
    """Page a sequence in memory. Long ones name their `sort_keys`; short ones need none."""

    def order(key: Callable[[Item], Any]) -> Callable[[bool], Paged[Shown]]:
        return lambda descending: paged(unknown_last(items, key, descending), make)

    return Paged(
        len(items),
        lambda offset, limit: [make(item) for item in items[offset : offset + limit]],
        {name: order(key) for name, key in (sort_keys or {}).items()},
    )


def unknown_last(items: Sequence[Item], key: Callable[[Item], Any], descending: bool) -> list[Item]:
    """Sort by a key that may be None, a number or text, whose case is ignored."""
    keyed = [(key(item), item) for item in items]
    known = [pair for pair in keyed if pair[0] is not None]
    if all(isinstance(value, int | float) for value, _ in known):
        known.sort(key=lambda pair: pair[0], reverse=descending)
    else:
        known.sort(key=lambda pair: str(pair[0]).casefold(), reverse=descending)
    return [item for _, item in known] + [item for value, item in keyed if value is None]
