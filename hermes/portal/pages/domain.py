"""What a page consists of, and the pages of a domain and of a record."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from hermes.portal.domains import Domain
from hermes.portal.domains.base import (
    Held,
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


def domain_view(domain: Domain, query: Query) -> View:
    path, is_html = url(domain.key), not query.suffix
    try:
        held = held_for(domain, query)
    except Exception:
        held = None  # the calls below try again, and turn the failure into a note
    updating = bool(held and held.updating)
    overview = domain.overview(query, held)
    scope = domain.shown_profile(query) if domain.in_home else ""
    gaps = [*overview.incomplete, *(_unreadable(domain, held, scope) if held else ())]
    collections = [overview] if query.collection == "overview" else domain.collections(query, held)
    tabs = _profile_tabs(domain, query, held) if domain.per_profile and held else []
    zone = _zone(domain, query.get("profile"))
    alone = bool(query.collection)
    return View(
        path,
        collections[0].title if alone else domain.title,
        zone,
        {
            "domain": domain.key,
            "filters": {key: ",".join(values) for key, values in query.filters.items()},
            "collections": collections,
            "overview": overview,
            "profiles": {tab.key: tab.figure.raw for tab in tabs if tab.figure},
            "zone": zone.name,
            "updating": updating,
        },
        query,
        summary="" if alone else domain.summary,
        section=domain.key,
        crumbs=[Link(query.url(path), domain.title)] if alone else (),
        tabs=tabs,
        overview=None if alone else overview,
        collections=collections,
        filters=filters_for(domain, "list"),
        pickers=list(pickers(domain, held.snapshot, query, "list")) if held and is_html else (),
        progress="Updating…"
        if updating
        else domain.progress(held.snapshot)
        if held and is_html
        else "",
        scope=scope,
        gaps=gaps,
    )


def _unreadable(domain: Domain, held: Held[object], scope: str) -> list[str]:
    """What the domain's own findings say that it could not read."""
    try:
        findings = [] if domain.live else findings_of(domain, held.snapshot)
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
            return value.with_gaps(gaps).but(notes=[*gaps, *copies, *value.notes])
        return list(map(marked, value)) if isinstance(value, list) else value

    document = {key: marked(value) for key, value in view.document.items()}
    collections = marked(list(view.collections))
    overview = marked(view.overview)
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
    context = domain.context
    return zone_of(context, context.profile(profile) if profile else None)


def _profile_tabs(domain: Domain, query: Query, held: Held[object]) -> list[Tab]:
    names = [profile.name for profile in domain.context.profiles()]
    if len(names) < 2:
        return []
    shown = domain.shown_profile(query)
    tabs = []
    for name in (*names, "*"):
        own = query.where(profile=name)
        figure = domain.figure(held.snapshot, own)
        href = (
            ""
            if query.suffix
            else own.url(url(domain.key), collection=query.collection, sort=query.sort)
        )
        tabs.append(Tab(name, "All profiles" if name == "*" else name, href, figure, name == shown))
    return tabs
