"""Activity: what the agent did in a period, in all profiles."""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeVar

from hermes.portal.domains import Registry
from hermes.portal.domains.parts import Part, assemble, built
from hermes.portal.model import Collection, Count, Finding, Link, Picker, Source
from hermes.portal.pages.activity import actions, problems
from hermes.portal.pages.activity.actions import STATUSES, Summary, timeline
from hermes.portal.pages.activity.reader import (
    CALL_FILTERS,
    FILTERS,
    OTHER_LISTS,
    PATH,
    Period,
)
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
    "notable": ("Notable actions", actions.notable_actions),
    "problems": ("Problems", problems.problems),
    "now": ("Now", problems.now),
    "approvals": ("Waiting for approval", problems.approvals),
    "timeline": ("Timeline", timeline),
    "conversations": ("By conversation or job", actions.conversations),
    "files": ("Files changed", actions.files),
    "tools": ("Tools", actions.tools),
    "servers": ("MCP servers", actions.servers),
    "people": ("People", problems.people),
}
_TIME_FILTERS = ("since", "until", "from", "to")
_UNUSED_FILTERS = {
    "problems": CALL_FILTERS,
    "people": CALL_FILTERS,
    "now": (*CALL_FILTERS, *_TIME_FILTERS),
    "approvals": [declared.key for declared in FILTERS if declared.key != "profile"],
}
_PREVIEWS = {"notable": 8, "problems": 8, "timeline": 0}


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
    unused = _UNUSED_FILTERS.get(query.collection, ())
    offered = [declared for declared in FILTERS if declared.key not in unused]
    if given := [key for key in unused if query.get(key)]:
        note = f"Ignored, since this list has no such filter: {', '.join(given)}."
        collections[0] = collections[0].but(notes=[note, *collections[0].notes])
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
        collections=collections,
        filters=offered,
        pickers=() if query.suffix else _pickers(period, unused),
        scope=query.get("profile") or "*",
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
        by_profile = (problems.findings(period, report) for report in period.reports)
        return Found(list(chain.from_iterable(by_profile)), progress)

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
        elif period.scope.names_sessions:
            keys.remove("approvals")
        else:
            keys = [*keys[1:], "actions"]
    is_narrowed = period.scope.names_sessions or any(map(query.get, CALL_FILTERS))
    return [
        Part(
            key,
            _LISTS[key][0],
            partial(_LISTS[key][1], period),
            preview=_PREVIEWS.get(key, 6),
            main_preview=_PREVIEWS.get(key, 0),
            half=key in ("files", "tools"),
            narrowed=is_narrowed and key not in OTHER_LISTS,
        )
        for key in keys
    ]


def _sources(period: Period) -> list[Source]:
    return [
        source(f"{report.profile.name} {name}", report.profile.path / name)
        for report in period.reports
        for name in ("state.db", "logs")
    ]


def _pickers(period: Period, unused: Container[str]) -> list[Picker]:
    """A tool or an outcome is offered only if the other filters leave a call of it."""
    query, scope = period.query, period.scope

    def menu(key: str, label: str, options: dict[str, str], otherwise: str = "All") -> Picker:
        selected = query.get(key)
        extra = {selected: selected} if selected and selected not in options else {}
        return Picker(key, list((options | extra).items()), otherwise, selected, label)

    is_dated = any(map(query.get, ("from", "to", "until")))
    menus = [menu("since", "Period", _PERIODS, "Any" if is_dated else "24 hours")]
    if len(profiles := period.context.profiles()) > 1:
        menus.append(menu("profile", "Profile", {one.name: one.name for one in profiles}))
    if "tool" not in unused:
        tools, codes = set[str](), set[int]()
        for report in period.reports:
            tools.update(report.actions_in(replace(scope, tool="")).by_tool)
            codes.update(report.actions_in(replace(scope, outcome="")).outcomes)
        outcomes = (OUTCOMES[code] for code in sorted(codes))
        menus.append(menu("tool", "Tool", {tool: tool for tool in sorted(tools)}))
        menus.append(menu("outcome", "Outcome", {key: STATUSES[key].word for key in outcomes}))
    return [picker for picker in menus if picker.query_key not in unused]
