"""What a page consists of, in whatever format it is then drawn."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hermes.portal.model import Collection, Field, Link, Picker, Record
from hermes.portal.query import Filter, Query
from hermes.portal.state import Favorite
from hermes.portal.text.times import Zone


class Tab(NamedTuple):
    """A link with a figure: a profile of a domain, or a domain in the navigation."""

    key: str
    label: str
    href: str
    figure: Field | None = None
    current: bool = False
    dimmed: bool = False  # not set up


@dataclass(frozen=True)
class View:
    path: str
    title: str
    zone: Zone
    document: Mapping[str, object] = field(default_factory=dict)  # the JSON twin
    query: Query = field(default_factory=Query)
    summary: str = ""
    section: str = ""  # the navigation entry that it belongs to
    crumbs: Sequence[Link] = ()
    tabs: Sequence[Tab] = ()
    overview: Collection | None = None
    record: Record | None = None
    collections: Sequence[Collection] = ()
    filters: Sequence[Filter] = ()
    pickers: Sequence[Picker] = ()
    progress: str = ""  # what is still being read
    star: Favorite | None = None
    star_ids: Sequence[str] = ()  # other ids under which it may have been starred
    alarms: Field | None = None  # the count for the navigation, when the page has just made it

    def records(self) -> Iterator[Record]:
        """Every record that the page shows."""
        if self.record:
            yield self.record
        for collection in self.collections:
            yield from collection.records


@dataclass(frozen=True)
class Frame:
    """What surrounds every HTML page."""

    now: float
    navigation: Mapping[str, Sequence[Tab]]  # by heading
    profiles: Sequence[Tab]
    spend: Sequence[Field]
    favorites: Sequence[Link]
    starred: Favorite | None  # the saved star that stands for this page
    cannot_star: str
    banner: str  # Markdown
    reading: bool
