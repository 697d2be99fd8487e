"""A profile's whole logs: its distinct records, their signatures, and the secrets in them."""

import hashlib
from array import array
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from hermes.portal.readers.logs.blocks import Block
from hermes.portal.readers.logs.files import LogFile, LogFolder, log_files
from hermes.portal.readers.logs.index import RANKS, BlockIndex, Pattern, index_block
from hermes.portal.readers.logs.scan import LogScan, Scanned
from hermes.portal.readers.logs.selection import Picked, Selection
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.text.signatures import signatures_of

IndexedFile = Scanned[BlockIndex]


@dataclass(frozen=True, eq=False)
class Signature:
    """Errors, or warnings, of one logger that differ only in numbers and ids."""

    profile: str
    is_error: bool
    logger: str
    text: str
    records: Selection
    files: frozenset[str]  # those that only repeat its records too
    watched_since: float | None  # how far back its files were read without a gap

    @cached_property
    def id(self) -> str:
        digest = hashlib.sha256(f"{self.logger}\n{self.text}".encode(errors="replace")).hexdigest()
        return f"{'signature' if self.is_error else 'warning'}-{digest[:12]}"


@dataclass(frozen=True, eq=False)
class ProfileLogs:
    profile: str
    folder: LogFolder
    files: tuple[IndexedFile, ...]  # the last written first
    records: Selection = field(default_factory=Selection)  # each once, whichever files repeat it
    by_pattern: dict[Pattern, Signature] = field(default_factory=dict)
    is_read: bool = True  # False until the first pass ends; only its files are then known
    pending: bool = False  # a pass is under way

    @cached_property
    def signatures(self) -> list[Signature]:
        """Of errors and of warnings, the most frequent first."""
        found = dict.fromkeys(self.by_pattern.values())
        return sorted(found, key=lambda each: (-each.records.size, -(each.records.last_at or 0)))

    @property
    def problems(self) -> list[Unreadable]:
        return [*self.folder.problems, *(each.problem for each in self.files if each.problem)]

    def records_in(self, own: IndexedFile) -> Selection:
        return Selection(Picked(self.profile, own.file, e, range(len(e.ranks))) for e in own.parts)


def logs_of(context: Context, profile: Profile, wait: bool = False) -> ProfileLogs:
    """The same object for as long as no file changes. It never raises."""
    found, pending = _scan(context, profile).latest(wait)
    if found:
        return replace(found, pending=True) if pending else found
    folder = log_files(context, profile)
    files = tuple(
        Scanned[BlockIndex](e) for e in sorted(folder.files, key=lambda each: -each.modified)
    )
    return ProfileLogs(profile.name, folder, files, is_read=False, pending=True)


def share_read(context: Context, profile: Profile) -> float | None:
    """How far a long pass over the logs has got; None when there is none. It starts nothing."""
    return _scan(context, profile).fraction


def _scan(context: Context, profile: Profile) -> "_IndexScan":
    return context.shared(("log index", profile), lambda: _IndexScan(context, profile))


class _IndexScan(LogScan[BlockIndex, ProfileLogs]):
    def __init__(self, context: Context, profile: Profile) -> None:
        super().__init__(context, profile)
        self._patterns: dict[Pattern, Pattern] = {}
        self._distinct: dict[tuple[BlockIndex, ...], Sequence[int]] = {}

    def take(self, block: Block, before: BlockIndex | None) -> BlockIndex:
        return index_block(block, before, self.zone, self._patterns)

    def gather(
        self, folder: LogFolder, files: Sequence[IndexedFile]
    ) -> Generator[None, None, ProfileLogs]:
        name, blocks = self.profile.name, list[Picked]()
        earlier, distinct = list[BlockIndex](), {}
        for own in sorted(files, key=lambda each: each.file.order):
            for index in own.parts:
                key = (index, *filter(index.overlaps, earlier if index.newest else ()))
                kept = self._distinct.get(key)
                distinct[key] = kept = _not_repeated(*key) if kept is None else kept
                blocks.append(Picked(name, own.file, index, kept))
                yield
            earlier += own.parts
        blocks = list(_without_undated_repeats(blocks))
        by_pattern = yield from _signatures(blocks, _watched_since(files))
        self._distinct = distinct
        self._patterns = {pattern: pattern for each in earlier for pattern in each.patterns}
        return ProfileLogs(name, folder, tuple(files), Selection(blocks), by_pattern)


def _not_repeated(index: BlockIndex, *others: BlockIndex) -> Sequence[int]:
    """Hermes writes one record to agent.log, errors.log and gateway.log."""
    if not (repeated := index.shared_events(*others)):
        return range(len(index.ranks))
    return array("H", [n for n, event in enumerate(index.events()) if event not in repeated])


def _without_undated_repeats(blocks: Sequence[Picked]) -> Iterator[Picked]:
    """The gateway also prints its warnings and errors, with no time, into gateway.error.log."""
    undated = {
        each.part: {
            number
            for pattern, numbers in each.part.patterns.items()
            for number in numbers
            if pattern.logger and not each.part.at(number)
        }
        for each in blocks
        if each.part.own_heads < len(each.part.ranks)
    }
    wanted = {index.text_of(number) for index, own in undated.items() for number in own}
    dated = Counter(
        index.text_of(number)
        for *_, index, numbers in (blocks if wanted else ())
        if index.newest and not wanted.isdisjoint(index.texts)
        for number in numbers
        if index.ranks[number] >= RANKS["WARNING"] and index.times[number]
    )
    for block in blocks:
        repeats = set()
        for number in sorted(undated.get(block.part, ())):
            if dated[text := block.part.text_of(number)]:
                dated[text] -= 1
                repeats.add(number)
        kept = (number for number in block.numbers if number not in repeats)
        yield block._replace(numbers=array("H", kept)) if repeats else block


def _signatures(
    blocks: Sequence[Picked], watched: dict[str, float]
) -> Generator[None, None, dict[Pattern, Signature]]:
    @cache  # thousands of signatures lie in the same few files
    def place(files: frozenset[LogFile]) -> tuple[frozenset[str], float | None]:
        families = {file.rotation[0] for file in files} & watched.keys()
        since = min(map(watched.__getitem__, families), default=None)
        return frozenset(file.name for file in files), since

    found: dict[tuple[bool, str], dict[str, list[Picked]]] = {}
    for profile, file, index, numbers in blocks:
        kept = set(numbers) if len(numbers) < len(index.ranks) else None
        for pattern, own in index.patterns.items():
            picked = (
                own if kept is None else array("H", filter(kept.__contains__, own) if kept else ())
            )
            texts = found.setdefault(pattern[:2], {})
            texts.setdefault(pattern.text, []).append(Picked(profile, file, index, picked))
        yield
    by_pattern: dict[Pattern, Signature] = {}
    for (is_error, logger), texts in found.items():
        counts = {text: sum(len(e.numbers) for e in own) for text, own in texts.items()}
        grouped: dict[str, list[str]] = {}
        for text, shown in signatures_of(counts).items():
            grouped.setdefault(shown, []).append(text)
        for shown, members in grouped.items():
            held = [block for text in members for block in texts[text]]
            files, since = place(frozenset(block.file for block in held))
            signature = Signature(
                held[0].profile, is_error, logger, shown, Selection(held), files, since
            )
            by_pattern |= {Pattern(is_error, logger, text): signature for text in members}
            yield
    return by_pattern


def _watched_since(files: Sequence[IndexedFile]) -> dict[str, float]:
    """For a file with its rotated copies, the oldest time read before the first unread part."""
    since: dict[str, float] = {}
    broken = set()
    for file, parts, start, problem in sorted(files, key=lambda each: each.file.rotation):
        family = file.rotation[0]
        oldest = min((each.oldest for each in parts if each.oldest), default=None)
        if oldest and family not in broken:
            since[family] = oldest
        if problem or start:
            broken.add(family)
    return since
