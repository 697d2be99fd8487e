"""A large mapping with a few entries added or replaced, made without copying it."""

from collections.abc import ItemsView, Iterator, Mapping, ValuesView
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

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
