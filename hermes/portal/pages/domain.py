"""What a page consists of, and the pages of a domain and of a record."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from hermes.portal.domains import Domain
from hermes.portal.domains.base import (
    filters_for,
    findings_of,
    held_for,
    open_record,
    pickers,
)
from hermes.portal.domains.parts import Detail
from hermes.portal.domains.shared.findings import home_notes
from hermes.portal.domains.shared.sessions import unread
from hermes.portal.model import Collection, Field, Link, Picker, Record
from hermes.portal.query import Filter, Query
from hermes.portal.sources.config import zone_of
from hermes.portal.sources.context import Context
from hermes.portal.state import Favorite
from hermes.portal.store.session_table import session_tables
from hermes.portal.text.times import Zone
from hermes.portal.text.urls import url

# These read no state.db, but for sessions, whose first list must not wait for every store.
_WITHOUT_STORES = ("sessions", "health", "logs", "memory", "plugins", "skills")
_UNREAD = ("source_unreadable", "source_busy", "source_missing")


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
    # Whose files it covers: a profile, `*` for all, or blank for none. See `with_gaps`.
    scope: str = "*"
    gaps: Sequence[str] = ()  # what its domain could not read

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


def list_view(
    key: str,
    title: str,
    zone: Zone,
    query: Query,
    overview: Collection,
    listed: Callable[[], Sequence[Collection]],
    document: Mapping[str, object],
    **details: Any,
) -> View:
    """An overview above its lists, or the one list that the query names."""
    collections = [overview] if query.collection == "overview" else listed()
    whole = {
        "domain": key,
        "filters": {name: ",".join(values) for name, values in query.filters.items()},
        "collections": collections,
        "overview": overview,
        "zone": zone.name,
        **document,
    }
    view = View(
        url(key), title, zone, whole, query, section=key, collections=collections, **details
    )
    if not query.collection:
        return replace(view, overview=overview)
    crumbs = [Link(query.url(view.path), title)]
    return replace(view, title=collections[0].title, summary="", crumbs=crumbs)


def menu(declared: Filter, query: Query, labels: Mapping[str, str]) -> Picker:
    """`labels` are by value. A chosen value that they lack is still shown."""
    options, selected = dict(labels), query.get(declared.key)
    if selected:
        options.setdefault(selected, selected)
    return Picker(declared.key, list(options.items()), declared.blank, selected, declared.label)


def domain_view(domain: Domain, query: Query) -> View:
    try:
        held = held_for(domain, query)
    except Exception:
        held = None  # the calls below try again, and turn the failure into a note
    overview, updating = domain.overview(query, held), bool(held and held.updating)
    scope = domain.shown_profile(query) if domain.in_home else ""
    tabs = _tabs_with_figures(domain, query, held.snapshot) if domain.per_profile and held else []
    figures = {tab.key: tab.figure.raw for tab in tabs if tab.figure}
    view = list_view(
        domain.key,
        domain.title,
        _zone(domain, query.get("profile")),
        query,
        overview,
        lambda: domain.collections(query, held),
        {"profiles": figures, "updating": updating},
        summary=domain.summary,
        tabs=tabs,
        filters=filters_for(domain, "list"),
        scope=scope,
        gaps=[*overview.incomplete, *(_unreadable(domain, held.snapshot, scope) if held else ())],
    )
    if query.suffix or not held:
        return view
    progress = "Updating…" if updating else domain.progress(held.snapshot)
    menus = list(pickers(domain, held.snapshot, query, "list"))
    return replace(view, pickers=menus, progress=progress)


def _unreadable(domain: Domain, snapshot: object, scope: str) -> list[str]:
    """What the domain's own findings say that it could not read."""
    try:
        findings = [] if domain.live else findings_of(domain, snapshot)
    except Exception:
        return []  # Needs attention names the failure
    own = (finding for finding in findings if scope in ("", "*", finding.profile))
    return [found.detail or found.title for found in own if found.kind in _UNREAD]


def with_gaps(view: View, context: Context) -> View:
    """Every view passes through here, so that each of its lists names all that the view lacks."""
    gaps, copies = home_notes(context, view.scope)
    gaps += view.gaps
    if view.scope and view.section not in _WITHOUT_STORES:
        stores = session_tables(context).items()
        gaps += unread(store for name, store in stores if view.scope in ("*", name))
    if not (gaps or copies):
        return view

    def marked(value: Any) -> Any:
        if isinstance(value, Collection):
            return value.but(notes=[*copies, *value.notes]).with_gaps(gaps)
        return list(map(marked, value)) if isinstance(value, list) else value

    document = {key: marked(value) for key, value in view.document.items()}
    collections, overview = marked(list(view.collections)), marked(view.overview)
    return replace(view, document=document, collections=collections, overview=overview)


def record_view(domain: Domain, record_id: str, query: Query) -> View | None:
    if not (found := open_record(domain, record_id, query)):
        return None
    detail, sections = found
    path, record = url(domain.key, record_id), detail.record
    record.mask_again()
    scope = detail.profile if domain.per_profile else ""
    home = domain.context.href(domain.key, None, scope or domain.context.default_profile)
    crumbs = [Link(home, domain.title), *detail.crumbs]
    if query.collection:
        crumbs.append(Link(query.url(path), record.title))
    return View(
        path,
        record.title,
        record.zone or _zone(domain, detail.profile),
        {"domain": domain.key, "record": record, "sections": sections},
        query,
        section=domain.key,
        crumbs=crumbs,
        record=record,
        collections=sections,
        filters=[
            declared
            for declared in filters_for(domain, "record")
            if declared.key not in detail.unused
        ],
        pickers=() if query.suffix else _record_pickers(domain, query, detail),
        star=Favorite(domain.key, next(iter(detail.ids), record_id), profile=detail.profile),
        star_ids=[record_id, *detail.ids],
        scope="*" if query.get("profile") == "*" and detail.profile in ("", "*") else "",
    )


def _record_pickers(domain: Domain, query: Query, detail: Detail) -> list[Picker]:
    if not any(declared.control == "menu" for declared in filters_for(domain, "record")):
        return []
    try:
        own = query.where(profile=detail.profile, **detail.implied)
        menus = pickers(domain, domain.snapshot(), own, "record")
        return [menu for menu in menus if menu.query_key not in detail.implied]
    except Exception:
        return []  # the page already carries the failure as a note


def _zone(domain: Domain, profile: str) -> Zone:
    return zone_of(domain.context, domain.context.profile(profile))


def profile_tabs(context: Context, path: str, query: Query, shown: str) -> list[Tab]:
    """The same list for each profile, and then for all. With one profile there are none."""
    names = [profile.name for profile in context.profiles()]

    def tab(name: str) -> Tab:
        href = query.where(profile=name).url(path, collection=query.collection, sort=query.sort)
        return Tab(name, "All profiles" if name == "*" else name, href, current=name == shown)

    return list(map(tab, (*names, "*"))) if len(names) > 1 else []


def _tabs_with_figures(domain: Domain, query: Query, snapshot: object) -> list[Tab]:
    tabs = profile_tabs(domain.context, url(domain.key), query, domain.shown_profile(query))
    return [
        tab._replace(figure=domain.figure(snapshot, query.where(profile=tab.key))) for tab in tabs
    ]
