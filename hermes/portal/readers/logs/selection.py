"""A set of log records, held as numbers in blocks. Their text is read only when it is shown."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from math import inf
from typing import NamedTuple

from hermes.portal.readers.logs.files import LogFile
from hermes.portal.readers.logs.index import RANKS, BlockIndex

_FIRST_RECORDS = 1000  # these are found without sorting all


class Picked(NamedTuple):
    """Some records of one block, in file order."""

    profile: str
    file: LogFile
    part: BlockIndex
    numbers: Sequence[int]


class Entry(NamedTuple):
    block: Picked
    number: int


class Selection:
    """Its blocks stand in file order, a file's oldest first."""

    def __init__(self, blocks: Iterable[Picked] = ()) -> None:
        self.blocks = [each for each in blocks if each.numbers]
        self.size = sum(len(each.numbers) for each in self.blocks)

    @classmethod
    def union(cls, selections: Iterable["Selection"]) -> "Selection":
        return cls(chain.from_iterable(each.blocks for each in selections))

    def where(self, keep: Callable[[Picked], Sequence[int]]) -> "Selection":
        return Selection(Picked(*each[:3], keep(each)) for each in self.blocks)

    def from_level(self, level: str) -> "Selection":
        least = RANKS[level]

        def keep(block: Picked) -> Sequence[int]:
            index, numbers = block.part, block.numbers
            if len(numbers) == len(index.ranks):
                return index.from_rank(least)
            return array("H", [n for n in numbers if index.ranks[n] >= least])

        return self.where(keep)

    def between(self, start: float, end: float = inf) -> "Selection":
        """Those from `start` until just before `end`. One with no time is in no period."""

        def keep(block: Picked) -> Sequence[int]:
            index = block.part
            if not index.newest or index.newest < start or index.oldest >= end:
                return ()
            if start <= index.oldest and index.newest < end and 0 not in index.times:
                return block.numbers
            times = index.times
            return array("H", [n for n in block.numbers if times[n] and start <= times[n] < end])

        return self.where(keep)

    def times(self) -> Iterator[float]:
        dated = (each for each in self.blocks if each.part.newest)
        return filter(
            None, chain.from_iterable(map(e.part.times.__getitem__, e.numbers) for e in dated)
        )

    @cached_property
    def first_at(self) -> float | None:
        return min(self.times(), default=None)

    @cached_property
    def last_at(self) -> float | None:
        return max(self.times(), default=None)

    def last_written(self, offset: int, limit: int) -> list[Entry]:
        """A page of one file's records, from its end."""
        found: list[Entry] = []
        for block in reversed(self.blocks):
            if offset < len(block.numbers):
                wanted = block.numbers[::-1][offset : offset + limit - len(found)]
                found += (Entry(block, number) for number in wanted)
            offset = max(0, offset - len(block.numbers))
            if len(found) == limit:
                break
        return found

    def newest(self, offset: int, limit: int) -> list[Entry]:
        """A page in order of time, with undated records last."""
        few = offset + limit <= _FIRST_RECORDS < self.size
        return (self._newest_few if few else self._newest_all)(offset, limit)

    def ordered(
        self, key: Callable[[BlockIndex, int], float], descending: bool
    ) -> Callable[[int, int], list[Entry]]:
        """Sort all, and give the function that fetches a page. Ties keep the last written first."""
        blocks, keys, places = self.blocks[::-1], array("d"), array("Q")
        for place, block in enumerate(blocks):
            numbers = block.numbers[::-1]
            keys.extend([key(block.part, number) for number in numbers])
            places.extend([place << 16 | number for number in numbers])
        order = sorted(range(len(keys)), key=keys.__getitem__, reverse=descending)
        places = array("Q", map(places.__getitem__, order))
        return lambda offset, limit: [
            Entry(blocks[each >> 16], each & 0xFFFF) for each in places[offset : offset + limit]
        ]

    @cached_property
    def _newest_all(self) -> Callable[[int, int], list[Entry]]:
        return self.ordered(BlockIndex.at, descending=True)

    @cached_property
    def _newest_few(self) -> Callable[[int, int], list[Entry]]:
        times: list[float] = []
        for block in sorted(self.blocks, key=lambda each: -each.part.newest):
            times += filter(None, map(block.part.at, block.numbers))
            if len(times) >= _FIRST_RECORDS:
                return self.between(sorted(times)[-_FIRST_RECORDS])._newest_all
        return self._newest_all
