"""A large mapping or sorted list with a few entries changed, made without copying it."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, ItemsView, Iterable, Iterator, Mapping, Sequence, ValuesView
from itertools import chain, islice
from typing import Any, TypeVar, overload

K = TypeVar("K")
V = TypeVar("V")
Key = Callable[[V], Any]

_MOST_AMENDED = 200


def amended(base: Mapping[K, V], newer: Mapping[K, V]) -> Mapping[K, V]:
    """The values must be true ones. Past a few hundred changes, it is copied after all."""
    if not newer:
        return base
    if isinstance(base, _Amended):
        newer, base = {**base.newer, **newer}, base.base
    return _Amended(base, newer) if len(newer) <= _MOST_AMENDED < len(base) else {**base, **newer}


class _Amended(Mapping[K, V]):
    def __init__(self, base: Mapping[K, V], newer: Mapping[K, V]) -> None:
        self.base, self.newer = base, newer
        self._size = len(base) + sum(key not in base for key in newer)

    def __getitem__(self, key: K) -> V:
        return self.newer.get(key) or self.base[key]

    def __contains__(self, key: object) -> bool:
        return key in self.base or key in self.newer

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[K]:
        return iter({**self.base, **self.newer})

    def items(self) -> ItemsView[K, V]:
        return {**self.base, **self.newer}.items()

    def values(self) -> ValuesView[V]:
        return {**self.base, **self.newer}.values()


class SortedList(Sequence[V]):
    """An edited copy shares what lies behind its last edit, and most edits are at the front."""

    def __init__(self, rest: list[V], skipped: int = 0, front: Sequence[V] = ()) -> None:
        self._rest, self._skipped, self._front = rest, skipped, front

    def without(self, items: Iterable[V], key: Key[V] = lambda item: item) -> "SortedList[V]":
        orders = [key(each) for each in items]
        front, skipped = self._opened(orders, key)
        for order in orders:
            del front[bisect_left(front, order, key=key)]
        return SortedList(self._rest, skipped, front)

    def plus(self, items: Sequence[V], key: Key[V] = lambda item: item) -> "SortedList[V]":
        front, skipped = self._opened([key(each) for each in items], key)
        for each in items:
            insort(front, each, key=key)
        if len(front) > _MOST_AMENDED:
            return SortedList(front + self._rest[skipped:])
        return SortedList(self._rest, skipped, front)

    def _opened(self, orders: Sequence[Any], key: Key[V]) -> tuple[list[V], int]:
        """A copy of the front that reaches to all of these, and where the rest then begins."""
        rest, skipped = self._rest, self._skipped
        if orders and skipped < len(rest) and key(rest[skipped]) <= max(orders):
            skipped = bisect_right(rest, max(orders), skipped, key=key)
        return [*self._front, *rest[self._skipped : skipped]], skipped

    def __len__(self) -> int:
        return len(self._front) + len(self._rest) - self._skipped

    def __iter__(self) -> Iterator[V]:
        return chain(self._front, islice(self._rest, self._skipped, None))

    @overload
    def __getitem__(self, at: int) -> V: ...
    @overload
    def __getitem__(self, at: slice) -> Sequence[V]: ...
    def __getitem__(self, at: int | slice) -> V | Sequence[V]:
        front, shift = self._front, self._skipped - len(self._front)
        if isinstance(at, slice):
            places = range(len(self))[at]
            return [front[e] if e < len(front) else self._rest[e + shift] for e in places]
        place = range(len(self))[at]
        return front[place] if place < len(front) else self._rest[place + shift]
