"""What is kept of each block of a log, and sets of records: a few numbers each, and no text."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property
from itertools import chain
from math import inf
from typing import NamedTuple

from hermes.portal.domains.logs.reader.files import Block, LogFile
from hermes.portal.text.log_records import LEVELS, in_order, own_head, pattern_of, record_of
from hermes.portal.text.mask import Masked, hide
from hermes.portal.text.secret_search import SecretKey, listed_secrets

RANKS = {level: rank for rank, level in enumerate(("", *LEVELS))}
_WARNING = RANKS["WARNING"]
MAX_PATTERNS = 2000  # of a profile's errors, and of its warnings; the oldest past it share one
OTHER_PATTERN = f"(older messages: more than {MAX_PATTERNS:,} kinds were logged)"
_FIRST_RECORDS = 1000  # these are found without sorting all
_MAX_LISTED_SECRETS = 100  # in one block


class Pattern(NamedTuple):
    is_error: bool  # else a warning
    logger: str
    text: str


class LoggedSecret(NamedTuple):
    key: SecretKey
    number: int  # of its record in the block
    position: int  # of that record, in bytes


@dataclass(eq=False)
class BlockIndex:
    """Its arrays go by a record's number in the block. Those about time are empty without any."""

    start: int
    end: int
    ranks: bytearray = field(default_factory=bytearray)
    times: "array[float]" = field(default_factory=lambda: array("d"))  # 0 for none
    # As stamped, which differs from `times` only in the hour that comes twice.
    stamps: Sequence[float] = ()
    # Short hashes of level and line, which need only tell apart the records of one moment.
    marks: "array[int]" = field(default_factory=lambda: array("I"))
    texts: "array[int]" = field(default_factory=lambda: array("q"))  # long ones, from WARNING up
    oldest: float = 0.0
    newest: float = 0.0
    patterns: dict[Pattern, "array[int]"] = field(default_factory=dict)
    hidden: dict[int, list[tuple[int, int]]] = field(default_factory=dict)  # what to mask
    secrets: list[LoggedSecret] = field(default_factory=list)
    not_ascii: "array[int]" = field(default_factory=lambda: array("H"))
    own_heads: int = 0  # records that open with a time and a level
    faults: tuple[str, ...] = ()
    banner_at: float = 0.0  # the time of the last MCP server's banner, which dates what follows
    last_moment: dict[int, int] = field(default_factory=dict)  # the texts logged at its last time
    _by_rank: dict[int, "array[int]"] = field(default_factory=dict)

    def from_rank(self, least: int) -> Sequence[int]:
        if least not in self._by_rank:
            self._by_rank[least] = array(
                "H", [n for n, rank in enumerate(self.ranks) if rank >= least]
            )
        return self._by_rank[least]

    def at(self, number: int) -> float:
        return self.times[number] if self.times else 0.0

    def events(self) -> Iterator[tuple[float, int]]:
        """What each record has in common with its repeat in another file, if any has a time."""
        return zip(self.stamps, self.marks, strict=True)

    def holds(self, stamp: float, mark: int) -> bool:
        is_near = self.oldest <= stamp <= self.newest and mark in self.marks
        return is_near and (stamp, mark) in self.events()

    def not_repeated_in(self, others: Sequence["BlockIndex"]) -> Sequence[int]:
        """Hermes writes one record to agent.log, errors.log and gateway.log."""
        if not others:
            return range(len(self.ranks))
        repeated = {event for other in others for event in other.events() if event[0]}
        return array("H", [n for n, event in enumerate(self.events()) if event not in repeated])

    def text_of(self, number: int) -> int:
        """The hash of a warning or an error."""
        return self.texts[bisect_left(self.from_rank(_WARNING), number)]

    def masked(self, block: Block, number: int) -> Masked:
        text = block.text[slice(*block.span(number))]
        return hide(text, self.hidden.get(number, ()), 0, len(text))

    def overlaps(self, other: "BlockIndex") -> bool:
        return bool(self.newest) and self.oldest <= other.newest and other.oldest <= self.newest


def index_block(
    block: Block, before: BlockIndex | None, zone: tzinfo | None, known: dict[Pattern, Pattern]
) -> BlockIndex:
    """`known` holds the patterns met so far, and gains the new ones."""
    made, spans = BlockIndex(block.start, block.end), block.spans
    if not spans:
        return made
    _place_secrets(made, block, spans)
    if not block.text.isascii():
        made.not_ascii.extend(n for n, (a, b) in enumerate(spans) if not block.text[a:b].isascii())
    moment = before.at(-1) if before else 0.0
    seen = dict(before.last_moment) if before else {}
    made.banner_at, stamps = before.banner_at if before else 0.0, array("d")
    for number, (start, end) in enumerate(spans):
        head = own_head(block.text, start, end, zone)
        made.own_heads += bool(head)
        stamp, level, line = head or (None, "", "")
        if not head or RANKS[level] >= _WARNING:
            record = record_of(made.masked(block, number), zone)
            stamp, level, line = record.at, record.level, f"{record.logger}: {record.headline}"
            if stamp and record.is_banner:
                made.banner_at = stamp
            if RANKS[level] >= _WARNING:
                pattern = Pattern(record.is_error, record.logger, pattern_of(record))
                made.patterns.setdefault(known.setdefault(pattern, pattern), array("H")).append(
                    number
                )
                made.texts.append(hash((level, line)))
        stamps.append(stamp or made.banner_at)
        at, text = in_order(stamps[-1], moment, zone), hash((level, line))
        if at != moment:
            moment, seen = at, {}
        # The same line twice in one millisecond is two events.
        seen[text] = repeat = seen.get(text, 0) + 1
        made.ranks.append(RANKS[level])
        made.times.append(at)
        made.marks.append((text + repeat) & 0xFFFFFFFF)
    made.stamps = made.times if stamps == made.times else stamps
    made.oldest, made.newest = min(filter(None, stamps), default=0.0), max(made.times)
    made.last_moment, made.faults = seen if moment else {}, block.faults()
    if not made.newest:
        del made.times[:], made.marks[:]
    return made


def limit_patterns(indexes: Iterable[BlockIndex]) -> dict[Pattern, Pattern]:
    """Keep the patterns that were logged last, and give them. The others' records share one."""
    kept: dict[Pattern, Pattern] = {}
    room = {True: MAX_PATTERNS, False: MAX_PATTERNS}  # so no warning pushes out an error
    for index in sorted(indexes, key=lambda index: -index.newest):
        limited: dict[Pattern, list[int]] = {}
        for pattern, numbers in sorted(index.patterns.items(), key=lambda pair: -pair[1][-1]):
            if pattern not in kept and room[pattern.is_error]:
                room[pattern.is_error] -= 1
                kept[pattern] = pattern
            name = kept.get(pattern) or Pattern(pattern.is_error, "", OTHER_PATTERN)
            limited.setdefault(name, []).extend(numbers)
        if limited.keys() != index.patterns.keys():
            index.patterns = {name: array("H", sorted(own)) for name, own in limited.items()}
    return kept


def _place_secrets(made: BlockIndex, block: Block, spans: Sequence[tuple[int, int]]) -> None:
    def number_at(index: int) -> int:
        return max(0, bisect_right(spans, (index, inf)) - 1)

    for first, last, *_ in block.secrets:
        if last > block.first and first < block.last:
            for number in range(number_at(first), number_at(last - 1) + 1):
                start = spans[number][0]
                made.hidden.setdefault(number, []).append((max(0, first - start), last - start))
    for secret, key in listed_secrets(block.text, block.secrets):
        if block.first <= secret.start < block.last and len(made.secrets) < _MAX_LISTED_SECRETS:
            number = number_at(secret.start)
            made.secrets.append(LoggedSecret(key, number, block.position(spans[number][0])))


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
        self.blocks = [block for block in blocks if block.numbers]
        self.size = sum(len(block.numbers) for block in self.blocks)

    @classmethod
    def union(cls, selections: Iterable["Selection"]) -> "Selection":
        return cls(chain.from_iterable(selection.blocks for selection in selections))

    def where(self, keep: Callable[[Picked], Sequence[int]]) -> "Selection":
        return Selection(Picked(*block[:3], keep(block)) for block in self.blocks)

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
        for block in self.blocks:
            if block.part.newest:
                yield from filter(None, map(block.part.times.__getitem__, block.numbers))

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
            Entry(blocks[place >> 16], place & 0xFFFF) for place in places[offset : offset + limit]
        ]

    @cached_property
    def _newest_all(self) -> Callable[[int, int], list[Entry]]:
        return self.ordered(BlockIndex.at, descending=True)

    @cached_property
    def _newest_few(self) -> Callable[[int, int], list[Entry]]:
        times: list[float] = []
        for block in sorted(self.blocks, key=lambda block: -block.part.newest):
            times += filter(None, map(block.part.at, block.numbers))
            if len(times) >= _FIRST_RECORDS:
                return self.between(sorted(times)[-_FIRST_RECORDS])._newest_all
        return self._newest_all
