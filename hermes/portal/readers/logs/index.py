"""What is kept of each block of a log: a few numbers for each record, and no text."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from itertools import chain
from typing import NamedTuple

from hermes.portal.readers.logs.blocks import Block
from hermes.portal.text.log_records import LEVELS, LogRecord, own_head, record_of
from hermes.portal.text.mask import Masked, hide
from hermes.portal.text.secret_search import SecretKey, listed_secrets
from hermes.portal.text.signatures import pattern_of

RANKS = {level: rank for rank, level in enumerate(("", *LEVELS))}
_WARNING = RANKS["WARNING"]
MAX_PATTERNS = 10_000  # in one profile; records that would make another share one
OTHER_PATTERN = f"(other messages: more than {MAX_PATTERNS:,} kinds were logged)"
_MAX_LISTED_SECRETS = 100  # in one block

Event = tuple[float, int]  # what a record has in common with its repeat in another file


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
    offsets: "array[int]" = field(default_factory=lambda: array("I"))  # in characters
    ranks: bytearray = field(default_factory=bytearray)
    times: "array[float]" = field(default_factory=lambda: array("d"))  # 0 for none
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
    last_moment: dict[int, int] = field(default_factory=dict)  # the texts logged at its last time
    _by_rank: dict[int, "array[int]"] = field(default_factory=dict)

    def from_rank(self, least: int) -> Sequence[int]:
        if least not in self._by_rank:
            self._by_rank[least] = array("H", [n for n, e in enumerate(self.ranks) if e >= least])
        return self._by_rank[least]

    def at(self, number: int) -> float:
        return self.times[number] if self.times else 0.0

    def events(self) -> Iterator[Event]:
        """One for each record, if any has a time."""
        return zip(self.times, self.marks, strict=True)

    def shared_events(self, *others: "BlockIndex") -> set[Event]:
        if not others:
            return set()
        found = set(self.events()).intersection(chain.from_iterable(e.events() for e in others))
        return {each for each in found if each[0]}

    def text_of(self, number: int) -> int:
        """The hash of a warning or an error."""
        return self.texts[bisect_left(self.from_rank(_WARNING), number)]

    def span(self, block: Block, number: int) -> tuple[int, int]:
        last = number + 1 == len(self.offsets)
        end = block.last if last else block.first + self.offsets[number + 1]
        return block.first + self.offsets[number], end

    def masked(self, block: Block, number: int) -> Masked:
        text = block.text[slice(*self.span(block, number))]
        return hide(text, self.hidden.get(number, ()), 0, len(text))

    def overlaps(self, other: "BlockIndex") -> bool:
        return bool(self.newest) and self.oldest <= other.newest and other.oldest <= self.newest


def index_block(
    block: Block, before: BlockIndex | None, zone: tzinfo | None, known: dict[Pattern, Pattern]
) -> BlockIndex:
    """`known` holds the patterns met so far, and gains the new ones."""
    made, spans = BlockIndex(block.start, block.end), list(block.spans())
    if not spans:
        return made
    made.offsets.extend(start - block.first for start, _ in spans)
    _place_secrets(made, block, spans)
    if not block.text.isascii():
        made.not_ascii.extend(n for n, (a, b) in enumerate(spans) if not block.text[a:b].isascii())
    moment = before.at(-1) if before else 0.0
    seen = dict(before.last_moment) if before else {}
    for number, (start, end) in enumerate(spans):
        head = own_head(block.text, start, end, zone)
        made.own_heads += bool(head)
        at, level, line = head or (None, "", "")
        if not head or RANKS[level] >= _WARNING:
            record = record_of(made.masked(block, number), zone)
            at, level, line = record.at, record.level, f"{record.logger}: {record.headline}"
            if RANKS[level] >= _WARNING:
                made.patterns.setdefault(_pattern(record, known), array("H")).append(number)
                made.texts.append(hash((level, line)))
        at, text = at or 0.0, hash((level, line))
        if at != moment:
            moment, seen = at, {}
        # The same line twice in one millisecond is two events.
        seen[text] = repeat = seen.get(text, 0) + 1
        made.ranks.append(RANKS[level])
        made.times.append(at)
        made.marks.append((text + repeat) & 0xFFFFFFFF)
    made.oldest, made.newest = min(filter(None, made.times), default=0.0), max(made.times)
    made.last_moment, made.faults = seen if moment else {}, block.faults()
    if not made.newest:
        del made.times[:], made.marks[:]
    return made


def _pattern(record: LogRecord, known: dict[Pattern, Pattern]) -> Pattern:
    pattern = Pattern(record.is_error, record.logger, pattern_of(record))
    if pattern not in known and len(known) >= MAX_PATTERNS:
        pattern = Pattern(record.is_error, "", OTHER_PATTERN)
    return known.setdefault(pattern, pattern)


def _place_secrets(made: BlockIndex, block: Block, spans: Sequence[tuple[int, int]]) -> None:
    def number_at(index: int) -> int:
        return max(0, bisect_right(made.offsets, index - block.first) - 1)

    for first, last, *_ in block.secrets:
        if last > block.first and first < block.last:
            for number in range(number_at(first), number_at(last - 1) + 1):
                start = spans[number][0]
                made.hidden.setdefault(number, []).append((max(0, first - start), last - start))
    for secret, key in listed_secrets(block.text, block.secrets):
        if block.first <= secret.start < block.last and len(made.secrets) < _MAX_LISTED_SECRETS:
            number = number_at(secret.start)
            made.secrets.append(LoggedSecret(key, number, block.position(spans[number][0])))
