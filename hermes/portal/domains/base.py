"""The one mechanism behind all domains: a snapshot of the sources, and views built from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from math import inf
from typing import ClassVar, Generic, Self, TypeVar, cast

from hermes.portal.domains.parts import Detail, Part, assemble, built
from hermes.portal.model import Collection, Field, Finding, Observation, Picker, Record, Source
from hermes.portal.query import Filter, Query, parse_query
from hermes.portal.sources.background import asked_at
from hermes.portal.sources.cache import Cache, Kept
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.sources.sqlite import DeclaredStore
from hermes.portal.text.urls import url

S = TypeVar("S")
T = TypeVar("T")

MAX_AGE_SECONDS = 2.0
_RENEWAL_WAIT_SECONDS = 1.5  # after this, a request takes the old snapshot, marked as updating
_LIVE_WAIT_SECONDS = 0.25
ALL_PROFILES = Query({"profile": ("*",)})


class SnapshotDomain(ABC, Generic[S]):
    """An adapter fills in the first two blocks; callers use the rest."""

    key: ClassVar[str]
    title: ClassVar[str]
    summary: ClassVar[str]
    filters: ClassVar[Sequence[Filter]] = ()
    search_filters: ClassVar[Sequence[str]] = ("profile",)  # those that `find` applies
    per_profile: ClassVar[bool] = False  # shows one profile at a time; declare PROFILE too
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

    def filters_for(self, where: str) -> list[Filter]:
        """The filters of a "list" page or of a "record" page."""
        return [each for each in self.filters if each.where in (where, "both")]

    def shown_profile(self, query: Query) -> str:
        """The name of the profile that a list shows; `*` is all of them."""
        return query.get("profile") or (self.context.default_profile if self.per_profile else "*")

    def chosen(self, query: Query) -> list[Profile]:
        """The profiles that a list covers. An unknown name gives none."""
        name = self.shown_profile(query)
        return [each for each in self.context.profiles() if name in ("*", each.name)]

    def candidates(self, query: Query) -> list[Profile]:
        """Where to look for a record: the profile asked for, else each, the default first."""
        name, default = query.get("profile") or "*", self.context.default_profile
        named = [each for each in self.context.profiles() if name in ("*", each.name)]
        return sorted(named, key=lambda each: each.name != default)

    def current(self) -> tuple[S, float]:
        """The snapshot, and when it was read."""
        if self.live:
            return self._cache.get("live", self._read_live, version=asked_at())
        waits = self.context.patient or self.last_snapshot() is None
        found = self._latest(None if waits else _RENEWAL_WAIT_SECONDS)
        return found[:2] if found else self.current()  # a refresh came in between

    def current_for_list(self, _query: Query, /) -> tuple[S, float]:
        """A snapshot that holds at least what the domain's page shows for this query."""
        return self.current()

    def current_for(self, _record_id: str, _query: Query, /) -> tuple[S, float]:
        """A snapshot that is current at least for one record."""
        return self.current()

    def at_hand(self, patience: float = 0.0) -> tuple[S, float] | None:
        """Like `current`, but None rather than a long wait for the first read."""
        if not self.live:
            return found[:2] if (found := self._latest(patience)) else None
        if self._cache.peek("live"):
            patience = max(patience, _LIVE_WAIT_SECONDS)
        live = self._cache.latest("live", self._read_live, version=asked_at(), patience=patience)
        return live.value if live else None

    def is_updating(self) -> bool:
        """Whether the snapshot at hand is out of date. A newer one is then on its way."""
        return not self.live and bool((found := self._latest(1e-6)) and found.updating)

    def last_snapshot(self) -> S | None:
        """The snapshot however old, without reading anything."""
        return cast("S | None", self._cache.peek("snapshot"))

    def derived(
        self, snapshot: S, key: Hashable, derive: Callable[[], T], max_age: float = inf
    ) -> T:
        """Derive something once for each snapshot. What depends on the clock needs a `max_age`."""
        # The id comes first, so that two snapshots are never compared in full.
        return self._cache.get(key, derive, version=(id(snapshot), snapshot), max_age=max_age)

    def snapshot(self) -> S:
        return self.current()[0]

    def forget(self) -> None:
        self._cache.clear()

    def domain(self) -> Self:
        return self

    def overview(
        self, query: Query | None = None, held: tuple[S, float] | None = None
    ) -> Collection:
        """The overview under a query; without one, for all profiles."""
        if query is not None:
            return self._overview(query, held)
        everything = ALL_PROFILES if self.per_profile else Query()
        try:
            held = held or self.current()
            if not self.progress(held[0]):  # every page's rail asks for this one
                build = partial(self._overview, everything, held)
                kept = self.derived(held[0], "overview", build, MAX_AGE_SECONDS)
                return kept if kept.as_of >= held[1] else kept.but(as_of=held[1])
        except Exception:
            held = None  # it is tried again below, where a failure becomes a note
        return self._overview(everything, held)

    def _overview(self, asked: Query, held: tuple[S, float] | None) -> Collection:
        def build() -> Collection:
            snapshot, as_of = held or self.current()
            whole = self.summarise(snapshot, asked)
            return whole.but(as_of=whole.as_of or as_of)

        found = built(build)
        return found.but(
            key="overview",
            title=self.title,
            as_of=found.as_of or self.context.now(),
            sources=found.sources or self.sources(asked),
            notes=[*found.notes, self._unknown_profile(asked)],
        )

    def figure_in(self, overview: Collection) -> Field:
        """The one figure that stands for the domain."""
        count = overview.count
        plain = Field("count", count.definition, count.value, "count", shown=count.text)
        return next((each for each in overview.metrics if each.key == self.headline), plain)

    def profile_figure(self, query: Query, held: tuple[S, float]) -> Field:
        """That figure for a profile's tab. A page asks for one for each profile."""

        def build() -> Field:
            return self.figure_in(self.overview(query, held))

        if len(query.filters) > 1 or self.live or self.progress(held[0]):
            return build()
        return self.derived(held[0], ("figure", query.get("profile")), build, MAX_AGE_SECONDS)

    def collections(
        self,
        filters: Query | Mapping[str, str] | None = None,
        held: tuple[S, float] | None = None,
    ) -> list[Collection]:
        query = self._query(filters)
        try:
            snapshot, as_of = held or self.current()
            parts = self.listings(snapshot, query)
        except Exception as error:
            return self._failed(error, query)
        found = assemble(parts, query, url(self.key), as_of, self.sources(query))
        if note := self._unknown_profile(query):
            found = [each.but(notes=[note, *each.notes], empty=note) for each in found]
        if not query.collection and (menu := next(self._menus(snapshot, query, "list"), None)):
            found[0] = found[0].but(picker=menu)
        return found

    def pickers(self, snapshot: S, query: Query, where: str = "list") -> list[Picker]:
        """A menu for each filter that has options. A value that it lacks is still shown."""
        return list(self._menus(snapshot, query, where))

    def _menus(self, snapshot: S, query: Query, where: str) -> Iterator[Picker]:
        for each in self.filters_for(where):
            if each.control != "menu":
                continue
            try:
                options = list(self.options(snapshot, each.key, query))
            except Unreadable:
                options = []
            options = options or [(choice, choice) for choice in each.choices]
            selected = query.get(each.key)
            if selected and selected not in dict(options):
                options.append((selected, selected))
            if options:
                yield Picker(each.key, options, "All", selected, each.label)

    def open(self, record_id: str, query: Query) -> tuple[Detail, list[Collection]] | None:
        """A record with its sections. A failure gives a page with a note, not a missing page."""
        try:
            snapshot, as_of = self.current_for(record_id, query)
            detail = self.page(snapshot, record_id, query)
        except Exception as error:
            return Detail(Record(record_id, record_id, "Unavailable")), self._failed(error, query)
        if detail is None:
            return None
        sources = detail.sources or self.sources(query.where(profile=detail.profile))
        return detail, assemble(detail.parts, query, url(self.key, record_id), as_of, sources)

    def lookup(self, record_id: str, query: Query | None = None) -> Detail | None:
        """A record's page with none of its sections built. It may raise."""
        query = query or Query()
        return self.page(self.current_for(record_id, query)[0], record_id, query)

    def detail(self, record_id: str) -> Record | None:
        found = self.lookup(record_id)
        return found.record if found else None

    def detail_sections(self, record_id: str) -> list[Collection]:
        found = self.open(record_id, Query())
        return found[1] if found else []

    def hits(self, text: str, query: Query) -> Collection:
        found = built(lambda: self.find(self.snapshot(), text, query))
        return found if found.sources else found.but(sources=self.overview().sources)

    def search(self, query: str, limit: int = 20) -> list[Record]:
        return (
            list(self.hits(query, Query(limit=limit)).rows.fetch(0, limit)) if query.strip() else []
        )

    def findings(self, snapshot: S) -> list[Finding]:
        if self.progress(snapshot):
            return list(self.inspect(snapshot))
        return self.derived(
            snapshot, "findings", lambda: list(self.inspect(snapshot)), MAX_AGE_SECONDS
        )

    def _latest(self, patience: float | None) -> Kept[S] | None:
        def read() -> S:
            # An equal snapshot stays the same object, and so keeps what was derived from it.
            return self._cache.same("last read", self.read())

        return self._cache.latest("snapshot", read, max_age=MAX_AGE_SECONDS, patience=patience)

    def _read_live(self) -> tuple[S, float]:
        as_of = self.context.now()
        return self.read(), as_of

    def _query(self, filters: Query | Mapping[str, str] | None) -> Query:
        if isinstance(filters, Query):
            return filters
        return parse_query((filters or {}).items(), self.filters)

    def _failed(self, error: Exception, query: Query) -> list[Collection]:
        def fail() -> Collection:
            raise error

        parts, plain = [Part(self.key, self.title, fail)], Query(suffix=query.suffix)
        return assemble(parts, plain, url(self.key), self.context.now(), self.sources(query))

    def _unknown_profile(self, query: Query) -> str:
        name = self.shown_profile(query)
        if name in ("*", "default") or self.chosen(query):
            return ""
        names = ", ".join(each.name for each in self.context.profiles())
        return f"There is no profile named {name!r}. The profiles are: {names}."
