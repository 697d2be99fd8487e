"""Activity: what the agent did in a period, in all profiles."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeVar

from hermes.portal.domains import Registry
from hermes.portal.domains.parts import Part, assemble, built
from hermes.portal.model import Collection, Count, Finding, Picker, Source
from hermes.portal.pages.activity import actions, problems
from hermes.portal.pages.activity.actions import STATUSES, Summary, timeline
from hermes.portal.pages.activity.reader import (
    CALL_FILTERS,
    FILTERS,
    OTHER_LISTS,
    PATH,
    Period,
)
from hermes.portal.pages.domain import View, list_view, menu
from hermes.portal.query import SINCE, Filter, Query
from hermes.portal.sources.files import source
from hermes.portal.store.outcomes import OUTCOMES
from hermes.portal.store.session_table import session_tables

T = TypeVar("T")

_KEPT_SECONDS = 2.0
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


def activity_view(registry: Registry, query: Query) -> View:
    period, now = Period(registry.context, query), registry.context.now()
    sources, unused = _sources(period), _UNUSED_FILTERS.get(query.collection, ())
    overview = built(lambda: Summary(period).overview())
    query = replace(query, ignored=(*query.ignored, *filter(query.get, unused)))
    offered = {declared.key: declared for declared in FILTERS if declared.key not in unused}
    return list_view(
        "activity",
        "Activity",
        period.zone,
        query,
        overview.but(key="overview", title="Activity", as_of=now, sources=sources),
        lambda: assemble(_parts(period), query, PATH, now, sources),
        {"updating": bool(period.progress)},
        filters=list(offered.values()),
        pickers=() if query.suffix else _pickers(period, offered),
        scope=query.get("profile") or "*",
        progress=period.progress,
    )


def activity_findings(
    registry: Registry, since: str = "", wait: bool = True
) -> tuple[list[Finding], str]:
    """The events of a period (by default a day) and what still waits; and what is being read."""
    found, progress = _in_period(registry, since, wait, problems.findings)
    return found or [], progress


def activity_lines(registry: Registry, wait: bool) -> Collection:
    """The last 24 hours in three lines, for the home page."""
    found, _ = _in_period(registry, "", wait, _lines)
    found = found or Collection(Count(None, "unavailable -- still being read"))
    return found.but(
        key="activity",
        title="What the agent did in 24 hours",
        heading="Summary",
        href=PATH,
        half=True,
        as_of=registry.context.now(),
    )


def _lines(period: Period) -> Collection | None:
    if period.progress:
        return None
    return built(lambda: Summary(period).lines()).but(sources=_sources(period))


def _in_period(
    registry: Registry, since: str, wait: bool, build: Callable[[Period], T]
) -> tuple[T | None, str]:
    """What `build` gives, and what is still being read."""
    context = registry.context
    if not (wait or registry["sessions"].current(patience=0)):
        return None, "Reading sessions…"

    def read() -> tuple[T, str]:
        period = Period(context, Query().where(since=since))
        return build(period), period.progress

    if since:  # any text may be asked for, so only the usual period is kept
        return read()
    found, progress = context.cache.get(
        build, read, version=session_tables(context), max_age=_KEPT_SECONDS
    )
    if progress:
        context.cache.drop(build)
    return found, progress


def _parts(period: Period) -> list[Part]:
    query, keys = period.query, list(_LISTS)
    if not (query.suffix or query.collection):
        # The page opens on what is notable, unless the filters already ask for certain calls.
        if period.narrows_calls:
            keys = ["actions", "timeline", "conversations", "files", "tools"]
        elif period.scope.names_sessions:
            keys.remove("approvals")
        else:
            keys = [*keys[1:], "actions"]
    is_narrowed = period.scope.names_sessions or period.narrows_calls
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


def _pickers(period: Period, offered: Mapping[str, Filter]) -> list[Picker]:
    """A tool or an outcome is offered only if the other filters leave a call of it."""
    query, scope, menus = period.query, period.scope, list[Picker]()
    if "since" in offered:
        blank = "Any" if any(map(query.get, ("from", "to", "until"))) else "24 hours"
        menus.append(menu(replace(SINCE, label="Period", blank=blank), query, _PERIODS))
    if len(profiles := period.context.profiles()) > 1:
        menus.append(menu(offered["profile"], query, {one.name: one.name for one in profiles}))
    if "tool" in offered:
        tools, codes = set[str](), set[int]()
        for report in period.reports:
            tools.update(report.actions_in(replace(scope, tool="")).by_tool)
            codes.update(report.actions_in(replace(scope, outcome="")).outcomes)
        outcomes = (OUTCOMES[code] for code in sorted(codes))
        menus.append(menu(offered["tool"], query, {tool: tool for tool in sorted(tools)}))
        menus.append(menu(offered["outcome"], query, {key: STATUSES[key].word for key in outcomes}))
    return menus
