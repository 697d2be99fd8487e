"""Go back to the files for the text of indexed records: to show them, or to search them."""

from array import array
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import tzinfo
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from hermes.portal.readers.logs.blocks import Block, block_between, blocks
from hermes.portal.readers.logs.files import PAGE_BYTES, LogFile, open_log
from hermes.portal.readers.logs.index import BlockIndex, Event, Pattern, index_block
from hermes.portal.readers.logs.selection import Entry, Picked, Selection
from hermes.portal.readers.logs.summary import IndexedFile, ProfileLogs
from hermes.portal.readers.state_db.writer_zone import writer_zone
from hermes.portal.sources.background import Steps, finished
from hermes.portal.sources.cache import Cache
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.text import known_secrets
from hermes.portal.text.log_records import LogRecord, record_of, without_time_and_level
from hermes.portal.text.mask import Masked, mask, matching

_SEARCH_PATIENCE_SECONDS = 2.0
_KEPT_SEARCHES = 16


class Line(NamedTuple):
    """A record with its text."""

    record: LogRecord
    entry: Entry
    position: int  # in bytes

    @property
    def pattern(self) -> Pattern | None:
        patterns = self.entry.block.part.patterns
        return next((each for each, own in patterns.items() if self.entry.number in own), None)


def read_lines(context: Context, entries: Sequence[Entry]) -> list[Line]:
    """In the order given. Raises `Unreadable`."""
    found = {}
    by_block: dict[BlockIndex, list[Entry]] = {}
    for each in entries:
        by_block.setdefault(each.block.part, []).append(each)
    for index, own in by_block.items():
        block = _block(context, own[0].block)
        zone = _zone(context, own[0].block.profile)
        for each in sorted(own, key=lambda entry: entry.number):
            # Masked afresh too, in case the file was rewritten since it was indexed.
            record = record_of(mask(str(index.masked(block, each.number))), zone)
            position = block.position(index.span(block, each.number)[0])
            found[index, each.number] = Line(record, each, position)
    return [found[each.block.part, each.number] for each in entries]


def files_repeating(logs: ProfileLogs, entries: Iterable[Entry]) -> list[list[str]]:
    """For each record, the files that hold it."""
    near: dict[BlockIndex, list[tuple[str, set[Event]]]] = {}
    found = []
    for (_, file, index, _), number in entries:
        if index not in near:
            others = (each for each in logs.files if each.file.name != file.name)
            pairs = (
                (e.file.name, part) for e in others for part in filter(index.overlaps, e.parts)
            )
            near[index] = [(name, index.shared_events(part)) for name, part in pairs]
        names = {
            name
            for name, events in near[index]
            if (index.times[number], index.marks[number]) in events
        }
        found.append([file.name, *sorted(names)])
    return found


def records_before(context: Context, records: Selection, position: int) -> Selection:
    """Those of one file that begin before a byte. Raises `Unreadable`."""

    def keep(picked: Picked) -> Sequence[int]:
        index = picked.part
        if not index.start < position < index.end:
            return picked.numbers if position >= index.end else ()
        block = _block(context, picked)
        return [n for n in picked.numbers if block.position(index.span(block, n)[0]) < position]

    return records.where(keep)


def index_page(context: Context, profile: str, file: LogFile, before: int | None) -> IndexedFile:
    """A short stretch that ends at a byte, for a part of a file that no pass has read."""
    end, zone = min(before or file.size, file.size), _zone(context, profile)
    try:
        with open_log(context.files, file) as opened:
            read = list(blocks(opened, max(0, end - PAGE_BYTES), end, mid_record=True))
    except Unreadable as error:
        return IndexedFile(file, problem=error)
    parts = tuple(index_block(each, None, zone, {}) for each in read)
    return IndexedFile(file, parts, read[0].start if read else 0)


class TextSearch:
    """Which records hold all the words of `text`, and one of `about` exactly as written.

    Each block is searched once. What is masked is never found.
    """

    def __init__(self, context: Context, text: str, about: Sequence[str]) -> None:
        self._context, self._text, self._about = context, text, about
        self._found = WeakKeyDictionary[BlockIndex, Sequence[int]]()

    @classmethod
    def of(cls, context: Context, text: str, about: Sequence[str]) -> "TextSearch":
        kept = context.shared("log searches", lambda: Cache(_KEPT_SEARCHES))
        return kept.get(
            (text, *about), lambda: cls(context, text, about), version=known_secrets.version()
        )

    def run(self, records: Selection) -> bool:
        """Search the blocks of these records. False when that goes on in the background."""
        patience = None if self._context.patient else _SEARCH_PATIENCE_SECONDS
        for _ in range(2):  # a search that was under way may have been of other blocks
            if not (left := [each for each in records.blocks if each.part not in self._found]):
                break
            if not finished(self._context.jobs.start(self, partial(self._steps, left)), patience):
                return False
        return all(each.part in self._found for each in records.blocks)

    def keep(self, picked: Picked) -> Sequence[int]:
        found = self._found.get(picked.part, ())
        if not found or len(picked.numbers) == len(picked.part.ranks):
            return found
        return array("H", filter(set(found).__contains__, picked.numbers))

    def _steps(self, left: Sequence[Picked]) -> Steps:
        for picked in sorted(left, key=lambda each: -each.part.newest):
            found: Sequence[int] = ()
            with suppress(Unreadable):  # the next pass reports it, or finds the file gone
                found = self._search(picked.part, _block(self._context, picked))
            self._found[picked.part] = found
            yield

    def _search(self, index: BlockIndex, block: Block) -> Sequence[int]:
        def text_of(number: int) -> str:
            return Masked(without_time_and_level(index.masked(block, number)))

        # Folding the case of ASCII is many times faster, and rules out most blocks at once.
        narrow = Masked(block.text.encode("ascii", "replace").decode())
        numbers: Iterable[int] = range(len(index.ranks))
        if not self._kept([0], lambda _: narrow):
            numbers = sorted({*index.not_ascii, *index.hidden})
        return array("H", self._kept(numbers, text_of))

    def _kept(self, numbers: Iterable[int], text_of: Callable[[int], str]) -> list[int]:
        if self._about:
            numbers = [n for n in numbers if any(map(text_of(n).__contains__, self._about))]
        return matching(numbers, self._text, text_of) if self._text else list(numbers)


def _zone(context: Context, name: str) -> tzinfo | None:
    profile = context.profile(name)
    return writer_zone(context, profile).info if profile else None


def _block(context: Context, picked: Picked) -> Block:
    with open_log(context.files, picked.file) as opened:
        return block_between(opened, picked.part.start, picked.part.end)
