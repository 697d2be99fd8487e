"""A list whose items become records only for the page that is shown."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Shown = TypeVar("Shown")

_SLICE = 500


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
        for offset in range(0, self.total, _SLICE):
            yield from self.fetch(offset, _SLICE)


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
