"""What every domain speaks and every renderer draws. No I/O."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from hermes.portal.text import known_secrets, numbers
from hermes.portal.text.mask import Masked, aliased, mask
from hermes.portal.text.times import Zone, epoch_time, exact_time, iso_stamp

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
            return lambda descending: rows_of(unknown_last(self, key, descending))

        return Paged(self.total, self.fetch, {name: order(key) for name, key in sort_keys.items()})


def rows_of(items: Sequence[Item]) -> Paged[Item]:
    """Page things that already exist."""
    return Paged(len(items), lambda offset, limit: items[offset : offset + limit])


def paged(
    items: Sequence[Item],
    make: Callable[[Item], Shown],
    sort_keys: Mapping[str, Callable[[Item], Any]] | None = None,
) -> Paged[Shown]:
    """Make each when its page is asked for. Long lists name their `sort_keys`."""
    return rows_of(items).sortable(sort_keys or {}).map(lambda page: list(map(make, page)))


def streamed(total: int, start: Callable[[], Iterable[Item]]) -> Paged[Item]:
    """Page an iterator, which an export then walks only once. It serves one request only."""
    resumable: dict[int, Iterator[Item]] = {}

    def fetch(offset: int, limit: int) -> list[Item]:
        rest = resumable.pop(offset, None) or islice(start(), offset, None)
        resumable[offset + limit] = rest
        return list(islice(rest, limit))

    return Paged(total, fetch)


def merged(parts: Sequence[Paged[Item]], key: Callable[[Item], Any]) -> Paged[Item]:
    """Interleave lists that are each in the order of `key`."""
    if len(parts) == 1:
        return parts[0]
    return streamed(sum(part.total for part in parts), lambda: heapq.merge(*parts, key=key))


def unknown_last(items: Iterable[Item], key: Callable[[Item], Any], descending: bool) -> list[Item]:
    """Sort by a key that may be None, a number or text, whose case is ignored."""
    keyed = [(key(item), item) for item in items]
    known = [pair for pair in keyed if pair[0] is not None]
    if all(isinstance(value, int | float) for value, _ in known):
        known.sort(key=lambda pair: pair[0], reverse=descending)
    else:
        known.sort(key=lambda pair: str(pair[0]).casefold(), reverse=descending)
    return [item for _, item in known] + [item for value, item in keyed if value is None]


Unit = Literal["text", "count", "money", "tokens", "bytes", "time", "duration", "share"]
Tone = Literal["ok", "warn", "bad", "info", "idle"]
Display = Literal["rows", "cards", "series", "thread", "lanes", "diff"]
# Source has line numbers. Typed text is plain, but for fenced code and links.
BodyFormat = Literal["plain", "typed", "markdown", "code", "source", "diff"]
Severity = Literal["error", "warning", "info"]
Value = str | int | float | bool | Sequence[str] | None

_ABSURD = 1e30  # a figure beyond it is damage, and could not be drawn
_NUMBER_FORMATS: dict[str, Callable[[float], str]] = {
    "count": lambda number: f"{number:,}" if isinstance(number, int) else f"{number:,.2f}",
    "money": numbers.money,
    "tokens": numbers.compact,
    "bytes": numbers.byte_size,
    "duration": numbers.duration,
    "share": numbers.share,
}


class Count(NamedTuple):
    """A number and the rule that produced it. None is unknown; `at_least` marks a bounded count."""

    value: int | None
    definition: str
    at_least: bool = False

    @property
    def text(self) -> str:
        more = "+" if self.at_least else ""
        return numbers.UNKNOWN if self.value is None else f"{self.value:,}{more}"

    def masked(self) -> "Count":
        return Count(self.value, mask(self.definition), self.at_least)


class Source(NamedTuple):
    label: str
    location: str
    present: bool
    detail: str = ""

    def masked(self) -> "Source":
        return Source(mask(self.label), mask(self.location), self.present, mask(self.detail))


class Status(NamedTuple):
    """Colour always comes with a word."""

    word: str
    tone: Tone


class Link(NamedTuple):
    href: str
    label: str


class Field(NamedTuple):
    """One figure, from which columns, tiles, gauges, charts, CSV and JSON are all drawn."""

    key: str
    label: str
    value: Value  # a time is epoch seconds, a share a fraction
    unit: Unit = "text"
    href: str = ""
    column: bool = True  # False keeps it out of tables, cards and tiles, but not out of JSON
    hint: str = ""  # the rule behind the figure
    shown: str = ""  # words that stand in for the formatted value, such as "unpriced"
    copy: bool = False  # an id, path or command that people will want to paste
    gauge: bool = False  # a share of a budget: drawn as a bar that warns when nearly full
    status: Status | None = None  # for a figure that is bad: its colour, and a word beside it
    folded: bool = False  # among a page's tiles: one click away, not on the first screen

    @property
    def is_known(self) -> bool:
        """Whether it has anything to show."""
        return bool(self.shown) or self.value not in (None, "", [])

    @property
    def raw(self) -> Value:
        """The value as JSON and CSV carry it."""
        if self.unit == "time":
            moment = epoch_time(self.value)
            return None if moment is None else iso_stamp(moment)
        if isinstance(self.value, float):
            return round(self.value, 10) if math.isfinite(self.value) else None
        return self.value

    def text(self, zone: Zone) -> str:
        value = self.value
        if self.shown or value is None:
            return self.shown or numbers.UNKNOWN
        if self.unit == "time":
            moment = epoch_time(value)
            return numbers.UNKNOWN if moment is None else exact_time(moment, zone)
        if isinstance(value, str):
            return value or numbers.UNKNOWN
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, (int, float)):
            write = _NUMBER_FORMATS.get(self.unit, str)
            return write(value) if math.isfinite(value) else numbers.UNKNOWN
        return ", ".join(value) or numbers.UNKNOWN

    def masked(self) -> "Field":
        value = self.value
        if isinstance(value, str):
            value = mask(value)
        elif isinstance(value, (int, float)):
            value = value if -_ABSURD < value < _ABSURD else None
        elif value is not None:
            value = [mask(str(item)) for item in value]
        texts = self.label, self.shown, self.hint
        if value == self.value and _hold_no_secret(texts, known_secrets.version()):
            return self
        label, shown, hint = mask(self.label), mask(self.shown), mask(self.hint)
        return self._replace(value=value, label=label, shown=shown, hint=hint)


@lru_cache(maxsize=1024)
def _hold_no_secret(texts: tuple[str, ...], _known_version: int) -> bool:
    """The same few labels and hints come with every record."""
    return all(mask(text) == text for text in texts)


@dataclass(frozen=True)
class Record:
    """One thing in a collection. It masks all its text but its id and its addresses."""

    id: str
    title: str
    subtitle: str = ""
    badges: Sequence[str] = ()
    fields: Sequence[Field] = ()
    links: Sequence[Link] = ()
    body: str = ""
    group: str = ""  # its lane, its speaker in a thread, or its side of a diff
    href: str = ""
    status: Status | None = None
    format: BodyFormat = "plain"
    children: Sequence["Record"] = ()
    folded: bool = False  # in a thread: one line that unfolds
    under: str = ""  # the id of the record, or child, that it is drawn beneath
    divider: str = ""  # in a thread: the words on a rule above it
    zone: Zone | None = None  # when its times belong to another zone than the page's
    accent: str = ""  # the key of a curated tile's gradient
    star: tuple[str, str, str] | None = None  # a favourite's domain, id and profile
    targets: Mapping[str, str] | None = None  # Markdown and wiki link targets to addresses
    title_markdown: str = ""  # drawn in the title's place
    plain_badges: Sequence[str] | None = None  # our own words, drawn in the place of `badges`
    marks: Sequence[str] | None = None  # in a thread: the address asks for it, and for these words
    # Renderers keep their output here, so a record that a domain reuses is drawn once.
    drawn: dict[object, Any] = field(default_factory=dict, init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        own = self.__dict__
        own["_known_version"] = known_secrets.version()
        own["id"], own["under"] = aliased(self.id), self.under and aliased(self.under)
        own["title"], own["subtitle"] = mask(self.title), mask(self.subtitle)
        own["body"], own["group"] = mask(self.body), mask(self.group)
        if self.title_markdown:
            own["title_markdown"] = mask(self.title_markdown)
        own["badges"] = tuple(map(mask, filter(None, self.badges)))
        own["fields"] = tuple(map(Field.masked, self.fields))
        own["links"] = tuple([Link(href, mask(label)) for href, label in self.links])
        if self.status:
            own["status"] = Status(mask(self.status.word), self.status.tone)

    def mask_again(self) -> None:
        """A record may be kept for longer than it takes a scan to find one of its words secret."""
        if self.__dict__["_known_version"] != known_secrets.version():
            self.__post_init__()
            self.__dict__["drawn"] = {}
        for child in self.children:
            child.mask_again()

    @property
    def values(self) -> dict[str, Value]:
        return {own.key: own.raw for own in self.fields}


Rows = Paged[Record]


class Picker(NamedTuple):
    query_key: str
    options: Sequence[tuple[str, str]]  # value, label
    all_label: str
    selected: str
    label: str


# How each of a collection's values is masked, and each item of its lists.
_MASKED: dict[str, Callable[[Any], Any]]
_MASKED = {"title": mask, "description": mask, "empty": mask, "count": Count.masked}
_MASKED_LISTS: dict[str, Callable[[Any], Any]] = {
    "extra_counts": Count.masked,
    "notes": mask,
    "incomplete": mask,
    "metrics": Field.masked,
    "lanes": mask,
    "sources": Source.masked,
}


@dataclass(frozen=True)
class Collection:
    """A counted set of records. Adapters give the first block; the base class adds the second."""

    count: Count
    rows: Rows = field(default_factory=lambda: rows_of(()))
    description: str = ""
    sources: Sequence[Source] = ()
    extra_counts: Sequence[Count] = ()
    notes: Sequence[str] = ()
    metrics: Sequence[Field] = ()
    display: Display = "rows"
    heading: str = "Name"  # of the first column
    empty: str = ""  # why there is nothing, and what to do about it
    plot: Sequence[str] = ()  # series: the field keys to stack; none draws a strip of statuses
    lanes: Sequence[str] = ()  # lanes: their order, empty ones included
    start: int = 0  # where the list opens when no offset is asked for

    key: str = ""
    title: str = ""
    as_of: float = 0.0
    records: Sequence[Record] = ()
    href: str = ""  # this collection alone
    next: str | None = None
    previous: str | None = None
    picker: Picker | None = None
    half: bool = False  # narrow enough to share a row with another
    folded: bool = False  # on a page: one line that unfolds

    incomplete: Sequence[str] = ()  # why its figures leave something out; these are notes too

    def __post_init__(self) -> None:
        self._mask(self.__dict__)

    def _mask(self, names: Iterable[str]) -> None:
        own = self.__dict__
        for name in names:
            if name in _MASKED:
                own[name] = _MASKED[name](own[name])
            elif name in _MASKED_LISTS:
                own[name] = list(map(_MASKED_LISTS[name], own[name]))
        own["notes"] = list(dict.fromkeys(filter(None, [*self.incomplete, *self.notes])))

    def but(self, **changes: Any) -> "Collection":
        """Like `dataclasses.replace`, but it masks only the changes, which is far cheaper."""
        made = object.__new__(Collection)
        made.__dict__.update(self.__dict__, **changes)
        made._mask(changes)
        return made

    def with_gaps(self, causes: Sequence[str]) -> "Collection":
        """The same, saying that it leaves out what these causes name."""
        return self.but(incomplete=dict.fromkeys([*self.incomplete, *causes]))

    @classmethod
    def of(cls, rows: Rows, definition: str, **details: Any) -> "Collection":
        """A collection whose count is the size of its rows."""
        return cls(Count(rows.total, definition), rows, **details)

    @property
    def values(self) -> dict[str, Value]:
        return {metric.key: metric.raw for metric in self.metrics}


@dataclass(frozen=True)
class Finding:
    """Something an operator should know: what is wrong, since when, the evidence and the remedy."""

    kind: str
    severity: Severity
    profile: str
    title: str
    href: str
    detail: str = ""
    since: float | None = None
    fix: str = ""  # in words
    command: str = ""  # ready to paste, with text from the home shell-quoted
    caused_by: Sequence[str] = ()  # kinds in the same profile that would explain this one
    subject: str = ""  # what it is about, such as a job's id: never a count, a time or a secret
    cause_subject: str = ""  # when only a cause with this subject explains it
    cause_profile: str = ""  # when the cause lies in another profile, as a shared gateway does
    happened_at: float | None = None  # for a past event, its last time; None while still wrong
    # The files or folders that it was read from. While one of them cannot be read, nobody can
    # tell whether it has ended. Of a `source_unreadable`, the one that cannot be read.
    read_from: Sequence[Path] = ()
    replaces: Sequence[str] = ()  # milder kinds in the same profile that it hides while it lasts
    chat_command: str = ""  # what to send in a chat with the agent, such as /restart
    fields: Sequence[Field] = ()  # figures of this kind alone, such as when a limit resets

    @property
    def key(self) -> str:
        """The same for the same trouble, across runs and restarts."""
        return Masked(f"{self.kind}:{self.profile}:{mask(self.subject or self.href)}")


class Observation(NamedTuple):
    """What doctor found in one of a home's files."""

    severity: Literal["drift", "warn", "info"]
    source: str
    subject: str
    detail: str
