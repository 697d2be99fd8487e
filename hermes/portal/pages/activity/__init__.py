"""Activity: what the agent did in a period, in all profiles."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from hermes.portal.domains import Registry
from hermes.portal.domains.parts import Part, assemble, built
from hermes.portal.model import Collection, Count, Finding, Link, Picker, Source
from hermes.portal.pages.activity import actions, problems
from hermes.portal.pages.activity.actions import Summary, timeline
from hermes.portal.pages.activity.reader import CALL_FILTERS, FILTERS, PATH, Period
from hermes.portal.pages.domain import View
from hermes.portal.query import Query
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import source
from hermes.portal.store.outcomes import OUTCOMES
from hermes.portal.store.session_table import session_tables

__all__ = ["FILTERS", "activity_findings", "activity_lines", "activity_view"]

T = TypeVar("T")

_KEPT_SECONDS = 2.0
_READING = "Reading sessions…"
_PERIODS = {"8h": "8 hours", "7d": "7 days", "30d": "30 days", "all": "All time"}
_LISTS: dict[str, tuple[str, Callable[[Period], Collection]]] = {
    "actions": ("All actions", actions.all_actions),
    "timeline": ("Timeline", timeline),
    "notable": ("Notable actions", actions.notable_actions),
    "problems": ("Problems", problems.problems),
    "now": ("Now", problems.now),
    "approvals": ("Waiting for approval", problems.approvals),
    "conversations": ("By conversation or job", actions.conversations),
    "files": ("Files changed", actions.files),
    "tools": ("Tools", actions.tools),
    "servers": ("MCP servers", actions.servers),
    "people": ("People", problems.people),
}
_OF_CALLS = ("actions", "notable", "conversations", "files", "tools", "servers")
_PREVIEWS = {"notable": 12, "problems": 8, "timeline": 0}


class Found(NamedTuple):
    findings: Sequence[Finding]
    progress: str  # what is still being read; blank when nothing is


def activity_view(registry: Registry, query: Query) -> View:
    period, now = Period(registry.context, query), registry.context.now()
    sources, alone = _sources(period), bool(query.collection)
    overview = built(lambda: Summary(period).overview())
    overview = overview.but(key="overview", title="Activity", as_of=now, sources=sources)
    collections = [overview]
    if query.collection != "overview":
        collections = assemble(_parts(period), query, PATH, now, sources)
    return View(
        PATH,
        collections[0].title if alone else "Activity",
        period.zone,
        {
            "domain": "activity",
            "filters": dict(query.pairs()),
            "collections": collections,
            "overview": overview,
            "zone": period.zone.name,
            "updating": bool(period.progress),
        },
        query,
        section="activity",
        crumbs=[Link(query.url(PATH), "Activity")] if alone else (),
        overview=None if alone else overview,
        collections=collections if alone or query.suffix else _timeline_first(collections),
        filters=FILTERS,
        pickers=() if query.suffix else _pickers(period),
        progress=period.progress,
    )


def activity_findings(registry: Registry, since: str = "", wait: bool = True) -> Found:
    """The events of a period (by default a day), folded by cause, and what still waits."""
    context = registry.context
    if not (wait or registry["sessions"].current(patience=0)):
        return Found((), _READING)

    def find() -> Found:
        period = Period(context, Query().where(since=since))
        progress = period.progress
        return Found([e for r in period.reports for e in problems.findings(period, r)], progress)

    if since:  # any text may be asked for, so only the usual period is kept
        return find()
    return _kept(context, "activity findings", find, lambda found: not found.progress)


def activity_lines(registry: Registry, wait: bool = True) -> Collection:
    """The last 24 hours in three lines."""
    context = registry.context

    def lines() -> Collection | None:
        if (period := Period(context, Query())).progress:
            return None
        return built(lambda: Summary(period).lines()).but(sources=_sources(period))

    found = None
    if wait or registry["sessions"].current(patience=0):
        found = _kept(context, "activity lines", lines, lambda found: found is not None)
    found = found or Collection(Count(None, "unavailable -- still being read"))
    return found.but(
        key="activity",
        title="What the agent did",
        heading="In the last 24 hours",
        href=PATH,
        half=True,
        as_of=context.now(),
    )


def _kept(context: Context, key: str, build: Callable[[], T], is_whole: Callable[[T], bool]) -> T:
    found = context.cache.get(key, build, version=session_tables(context), max_age=_KEPT_SECONDS)
    if not is_whole(found):
        context.cache.drop(key)
    return found


def _parts(period: Period) -> list[Part]:
    query, keys = period.query, list(_LISTS)
    if not (query.suffix or query.collection):
        # The page opens on what is notable, unless the filters already ask for certain calls.
        if any(map(query.get, CALL_FILTERS)):
            keys = ["actions", "timeline", "conversations", "files", "tools"]
        elif not period.scope.names_sessions:
            keys = [*keys[2:], "timeline", "actions"]
    is_narrowed = period.scope.names_sessions or any(map(query.get, CALL_FILTERS))
    return [
        Part(
            key,
            _LISTS[key][0],
            partial(_LISTS[key][1], period),
            preview=_PREVIEWS.get(key, 6),
            main_preview=_PREVIEWS.get(key, 0),
            half=key in ("files", "tools"),
            narrowed=is_narrowed and key in _OF_CALLS,
        )
        for key in keys
    ]


def _timeline_first(collections: Sequence[Collection]) -> list[Collection]:
    return sorted(collections, key=lambda each: each.key != "timeline" or not each.rows.total)


def _sources(period: Period) -> list[Source]:
    return [
        source(f"{report.profile.name} {name}", report.profile.path / name)
        for report in period.reports
        for name in ("state.db", "logs")
    ]


def _pickers(period: Period) -> list[Picker]:
    query, profiles = period.query, [each.name for each in period.context.profiles()]

    def menu(key: str, label: str, options: dict[str, str], otherwise: str = "All") -> Picker:
        selected = query.get(key)
        extra = {selected: selected} if selected and selected not in options else {}
        return Picker(key, list((options | extra).items()), otherwise, selected, label)

    tools = sorted({tool for each in period.reports for tool in set(each.calls.tool)})
    is_dated = any(map(query.get, ("from", "to", "until")))
    return [
        menu("since", "Period", _PERIODS, "Any" if is_dated else "24 hours"),
        *([menu("profile", "Profile", {each: each for each in profiles})] if profiles[1:] else []),
        menu("tool", "Tool", {each: each for each in tools}),
        menu("outcome", "Outcome", {each: actions.STATUSES[each].word for each in OUTCOMES}),
    ]
