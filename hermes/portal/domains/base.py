"""The one mechanism behind all domains: a snapshot of the sources, and views built from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from math import inf
from typing import ClassVar, Generic, NamedTuple, Self, TypeVar, overload

from hermes.portal.domains.parts import Detail, Part, assemble, built
from hermes.portal.model import Collection, Field, Finding, Observation, Picker, Record, Source
from hermes.portal.query import Filter, Query, parse_query
from hermes.portal.sources.background import asked_at
from hermes.portal.sources.cache import Cache
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.sources.sqlite import DeclaredStore, shared_connections
from hermes.portal.text.urls import url

S = TypeVar("S")
T = TypeVar("T")

MAX_AGE_SECONDS = 2.0
_RENEWAL_WAIT_SECONDS = 1.5  # after this, a request takes the old snapshot, marked as updating
_LIVE_WAIT_SECONDS = 0.25
ALL_PROFILES = Query({"profile": ("*",)})


class Held(NamedTuple, Generic[S]):
    snapshot: S
    as_of: float
    updating: bool = False  # it is out of date, and a newer one is on its way


class SnapshotDomain(ABC, Generic[S]):
    """An adapter fills in the abstract methods, and those of the hooks that it needs."""

    key: ClassVar[str]
    title: ClassVar[str]
    summary: ClassVar[str]
    filters: ClassVar[Sequence[Filter]] = ()
    search_filters: ClassVar[Sequence[str]] = ("profile",)  # those that `find` applies
    per_profile: ClassVar[bool] = False  # shows one profile at a time; declare PROFILE too
    in_home: ClassVar[bool] = True  # False when its files lie outside the homes
    live: ClassVar[bool] = False  # `read` is cheap, and is called for every request
    headline: ClassVar[str] = ""  # the overview metric that stands for the domain; else its count

    def __init__(self, context: Context) -> None:
        self.context = context
        self._cache = Cache(256, context.now, context.jobs)

    @abstractmethod
    def read(self) -> S:
        """Read the sources. A bad one is kept in the snapshot, for its part to raise."""

    @abstractmethod
    def summarise(self, snapshot: S, query: Query) -> Collection:
        """The overview: the headline count, rival counts and metrics. It must be cheap."""

    @abstractmethod
    def listings(self, snapshot: S, query: Query) -> Sequence[Part]:
        """The domain's collections, the main one first."""

    @abstractmethod
    def page(self, snapshot: S, record_id: str, query: Query) -> Detail | None:
        """A record's page, or None when there is no such record."""

    @abstractmethod
    def find(self, snapshot: S, text: str, query: Query) -> Collection:
        """Search hits in all profiles, each with an `href`."""

    @abstractmethod
    def sources(self, query: Query) -> Sequence[Source]:
        """What the domain reads, for collections that name no sources of their own."""

    # Hooks

    def read_part(self, _query: Query, _record_id: str, /) -> S | None:
        """A cheaper snapshot that holds all that one page shows: a record's, or else a list."""
        return None

    def options(self, _snapshot: S, _key: str, _query: Query, /) -> Sequence[tuple[str, str]]:
        """The values and labels that a filter's menu offers."""
        return ()

    def inspect(self, _snapshot: S, /) -> Iterable[Finding]:
        """What needs attention, in all profiles."""
        return ()

    def begin_scans(self, _snapshot: S, /) -> None:
        """Set going the long scans that only findings need."""
        return

    def progress(self, _snapshot: S, /) -> str:
        """What is still being counted or scanned; blank when nothing is."""
        return ""

    def picture(self, _record_id: str, /) -> tuple[bytes, str] | None:
        """A record's picture and its media type. Raises `Unreadable`."""
        return None

    def stores(self) -> Iterable[DeclaredStore]:
        """For doctor: the SQLite stores that this domain's readers declare."""
        return ()

    def audit(self, _snapshot: S, /) -> Iterable[Observation]:
        """For doctor: what was read from files, compared with what is on disk."""
        return ()

    def sample(self) -> S | None:
        """For doctor: a snapshot of only some files, where there can be very many."""
        return None

    def figure(self, snapshot: S, query: Query) -> Field:
        """The one figure that stands for the domain, in a profile's tab."""

        def build() -> Field:
            return figure_in(self, self.overview(query, Held(snapshot, self.context.now())))

        if len(query.filters) > 1 or self.progress(snapshot):
            return build()
        return self.derived(snapshot, ("figure", query.get("profile")), build, MAX_AGE_SECONDS)

    # For adapters

    def shown_profile(self, query: Query) -> str:
        """The name of the profile that a list shows; `*` is all of them."""
        return query.get("profile") or (self.context.default_profile if self.per_profile else "*")

    def chosen(self, query: Query) -> list[Profile]:
        """The profiles that a list covers. An unknown name gives none."""
        name = self.shown_profile(query)
        return [profile for profile in self.context.profiles() if name in ("*", profile.name)]

    def candidates(self, query: Query) -> list[Profile]:
        """Where to look for a record: the profile asked for, else each, the default first."""
        name, default = query.get("profile") or "*", self.context.default_profile
        named = [profile for profile in self.context.profiles() if name in ("*", profile.name)]
        return sorted(named, key=lambda profile: profile.name != default)

    def derived(
        self, snapshot: S, key: Hashable, derive: Callable[[], T], max_age: float = inf
    ) -> T:
        """Derive something once for each snapshot. What depends on the clock needs a `max_age`."""
        # The id comes first, so that two snapshots are never compared in full.
        return self._cache.get(key, derive, version=(id(snapshot), snapshot), max_age=max_age)

    # For callers

    @overload
    def current(self) -> Held[S]: ...
    @overload
    def current(self, patience: float) -> Held[S] | None: ...
    def current(self, patience: float | None = None) -> Held[S] | None:
        """The snapshot. With `patience`, None rather than a longer wait for the first read."""
        cache, was_read = self._cache, self._cache.peek("snapshot") is not None
        if self.live and patience is None:
            return cache.get("snapshot", self._read_now, version=asked_at())
        if self.live:
            wait = max(patience or 0.0, _LIVE_WAIT_SECONDS) if was_read else patience
            live = cache.latest("snapshot", self._read_now, version=asked_at(), patience=wait)
            return live and live.value

        def read() -> S:
            # An equal snapshot stays the same object, and so keeps what was derived from it.
            return cache.same("last read", self.read())

        takes_old = patience is None and was_read and not self.context.waits_for_scans
        wait = _RENEWAL_WAIT_SECONDS if takes_old else patience
        max_age = inf if self.context.only_findings else MAX_AGE_SECONDS
        if found := cache.latest("snapshot", read, max_age=max_age, patience=wait):
            return Held(*found)
        return self.current() if patience is None else None  # a refresh came in between

    def snapshot(self) -> S:
        return self.current().snapshot

    def forget(self) -> None:
        self._cache.clear()

    def domain(self) -> Self:
        return self

    def overview(self, query: Query | None = None, held: Held[S] | None = None) -> Collection:
        """The overview under a query; without one, for all profiles."""
        if query is not None:
            return _overview(self, query, held)
        everything = ALL_PROFILES if self.per_profile else Query()
        try:
            held = held or self.current()
            if not self.progress(held.snapshot):  # every page's rail asks for this one
                build = partial(_overview, self, everything, held)
                kept = self.derived(held.snapshot, "overview", build, MAX_AGE_SECONDS)
                return kept if kept.as_of >= held.as_of else kept.but(as_of=held.as_of)
        except Exception:
            held = None  # it is tried again below, where a failure becomes a note
        return _overview(self, everything, held)

    def collections(
        self, filters: Query | Mapping[str, str] | None = None, held: Held[S] | None = None
    ) -> list[Collection]:
        query = (
            filters
            if isinstance(filters, Query)
            else parse_query((filters or {}).items(), self.filters)
        )
        try:
            snapshot, as_of, _ = held or self.current()
            parts = self.listings(snapshot, query)
        except Exception as error:
            return _failed(self, error, query)
        found = assemble(parts, query, url(self.key), as_of, self.sources(query))
        if note := unknown_profile_note(self.context, self.shown_profile(query)):
            found = [listing.but(notes=[note, *listing.notes], empty=note) for listing in found]
        if not query.collection and (menu := next(pickers(self, snapshot, query, "list"), None)):
            found[0] = found[0].but(picker=menu)
        return found

    def detail(self, record_id: str) -> Record | None:
        found = find_record(self, record_id, Query())
        return found.record if found else None

    def detail_sections(self, record_id: str) -> list[Collection]:
        found = open_record(self, record_id, Query())
        return found[1] if found else []

    def search(self, query: str, limit: int = 20) -> list[Record]:
        if not query.strip():
            return []
        return list(search_hits(self, query, Query(limit=limit)).rows.fetch(0, limit))

    def _read_now(self) -> Held[S]:
        as_of = self.context.now()
        return Held(self.read(), as_of)


def held_for(domain: SnapshotDomain[S], query: Query, record_id: str = "") -> Held[S]:
    """A snapshot that is current at least for one page."""
    as_of, part = domain.context.now(), domain.read_part(query, record_id)
    return domain.current() if part is None else Held(part, as_of)


def find_record(domain: SnapshotDomain[S], record_id: str, query: Query) -> Detail | None:
    """A record's page with none of its sections built. It may raise."""
    return domain.page(held_for(domain, query, record_id).snapshot, record_id, query)


def open_record(
    domain: SnapshotDomain[S], record_id: str, query: Query
) -> tuple[Detail, list[Collection]] | None:
    """A record with its sections. A failure gives a page with a note, not a missing page."""
    with shared_connections():
        try:
            snapshot, as_of, _ = held_for(domain, query, record_id)
            detail = domain.page(snapshot, record_id, query)
        except Exception as error:
            record = Record(record_id, record_id, "Unavailable")
            return Detail(record), _failed(domain, error, query)
        if detail is None:
            return None
        sources = detail.sources or domain.sources(query.where(profile=detail.profile))
        return detail, assemble(detail.parts, query, url(domain.key, record_id), as_of, sources)


def search_hits(domain: SnapshotDomain[S], text: str, query: Query) -> Collection:
    found = built(lambda: domain.find(domain.snapshot(), text, query))
    if domain.live and found.sources:
        return found  # `with_gaps` names a store that cannot be read
    overview = domain.overview()
    return found.with_gaps(overview.incomplete).but(sources=found.sources or overview.sources)


def findings_of(domain: SnapshotDomain[S], snapshot: S) -> list[Finding]:
    def inspect() -> list[Finding]:
        return list(domain.inspect(snapshot))

    if domain.progress(snapshot):
        return inspect()
    return domain.derived(snapshot, "findings", inspect, MAX_AGE_SECONDS)


def figure_in(domain: SnapshotDomain[S], overview: Collection) -> Field:
    """The one figure of its overview that stands for a domain."""
    count = overview.count
    plain = Field("count", count.definition, count.value, "count", shown=count.text)
    return next((metric for metric in overview.metrics if metric.key == domain.headline), plain)


def filters_for(domain: SnapshotDomain[S], where: str) -> list[Filter]:
    """The filters of a "list" page or of a "record" page."""
    return [declared for declared in domain.filters if declared.where in (where, "both")]


def pickers(domain: SnapshotDomain[S], snapshot: S, query: Query, where: str) -> Iterator[Picker]:
    """A menu for each filter that has options. A value that it lacks is still shown."""
    for declared in filters_for(domain, where):
        if declared.control != "menu":
            continue
        try:
            options = list(domain.options(snapshot, declared.key, query))
        except Unreadable:
            options = []
        options = options or [(choice, choice) for choice in declared.choices]
        selected = query.get(declared.key)
        if selected and selected not in dict(options):
            options.append((selected, selected))
        if options:
            yield Picker(declared.key, options, declared.blank, selected, declared.label)


def _overview(domain: SnapshotDomain[S], query: Query, held: Held[S] | None) -> Collection:
    def build() -> Collection:
        snapshot, as_of, _ = held or domain.current()
        whole = domain.summarise(snapshot, query)
        return whole.but(as_of=whole.as_of or as_of)

    found = built(build)
    return found.but(
        key="overview",
        title=domain.title,
        as_of=found.as_of or domain.context.now(),
        sources=found.sources or domain.sources(query),
        notes=[*found.notes, unknown_profile_note(domain.context, domain.shown_profile(query))],
    )


def _failed(domain: SnapshotDomain[S], error: Exception, query: Query) -> list[Collection]:
    def fail() -> Collection:
        raise error

    parts, plain = [Part(domain.key, domain.title, fail)], Query(suffix=query.suffix)
    return assemble(parts, plain, url(domain.key), domain.context.now(), domain.sources(query))


def unknown_profile_note(context: Context, name: str) -> str:
    if name in ("", "*", "default") or context.profile(name):
        return ""
    names = ", ".join(profile.name for profile in context.profiles())
    return f"There is no profile named {name!r}. The profiles are: {names}."
