"""The home page: is all well, what did it cost, and what has it been doing?"""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from hermes.portal.domains import Domain, Registry
from hermes.portal.domains.base import figure_in
from hermes.portal.domains.shared.sessions import COST, ESTIMATE
from hermes.portal.model import Collection, Count, Field, Link, Record, Status, rows_of
from hermes.portal.pages.activity import activity_lines
from hermes.portal.pages.attention import (
    Attention,
    finding_record,
    findings_collection,
    gather,
    grouped,
)
from hermes.portal.pages.domain import View
from hermes.portal.pages.rail import glance, is_unused
from hermes.portal.query import Query
from hermes.portal.sources.config import zone_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import source
from hermes.portal.taxonomy import GROUPS, OTHER, Group
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import url

if TYPE_CHECKING:
    from hermes.portal.domains.skills.reader.inventory import Box

MAX_LINKS, MAX_UNGROUPED = 6, 6
PATIENCE_SECONDS = 1.0
_READING = Field("count", "Still reading", None, "count", shown="reading…")


def skill_tiles(registry: Registry) -> list[Collection]:
    """The groups that hold a skill, then the boxes that they leave out, if there are any."""
    domain = registry["skills"]
    if not (held := domain.current(patience=0)):
        return []
    snapshot, as_of, _ = held
    inventory = snapshot.select(Query())
    overview = domain.overview(held=held)
    if overview.count.value is None:
        return [replace(overview, key="groups", title="Skills by group", href=url("skills"))]
    query = Query({"group": (OTHER,)}, "boxes", MAX_UNGROUPED, suffix="")
    (ungrouped,) = domain.collections(query, held)
    members = {
        group.key: snapshot.select(Query().where(group=group.key)).skills for group in GROUPS
    }
    total = len(inventory.skills)
    outside = total - len({skill.name for own in members.values() for skill in own})
    records = [
        _tile(group, inventory.boxes, len(members[group.key]))
        for group in GROUPS
        if members[group.key]
    ]
    tiles = Collection.of(
        rows_of(records),
        "curated groups of the category folders that Hermes ships",
        key="groups",
        title="Skills by group",
        description=f"The groups cover {total - outside:,} of {plural(total, 'skill')}.",
        extra_counts=[Count(outside, "skills in boxes that no group names")],
        display="cards",
        records=records,
        as_of=as_of,
        href=url("skills"),
        sources=overview.sources,
    )
    rest = replace(ungrouped, key="ungrouped", title="Other skill folders", half=False)
    return [listing for listing in (tiles, rest) if listing.rows.total]


def _tile(group: Group, boxes: Mapping[str, "Box"], size: int) -> Record:
    present = sorted((boxes[name] for name in group.boxes if name in boxes), key=lambda b: -b.size)
    href = url("skills", group=group.key)
    return Record(
        group.key,
        f"{group.emoji} {group.title}",
        group.blurb,
        href=href,
        accent=group.key,
        fields=[Field("skills", "Skills", size, "count", href)],
        links=[
            Link(url("skills", box=box.name), f"{box.name} {box.size:,}")
            for box in present[:MAX_LINKS]
        ],
    )


def index_view(registry: Registry) -> View:
    """The home page's JSON twin. Scripts get every figure, so it waits for them."""
    for domain in registry:
        glance(domain)  # starts all the reads at once
    overviews = {domain.key: domain.overview() for domain in registry}
    document = {
        "counts": {key: overview.count.value for key, overview in overviews.items()},
        "domains": [
            {
                "key": domain.key,
                "title": domain.title,
                "summary": domain.summary,
                "overview": overviews[domain.key],
            }
            for domain in registry
        ],
    }
    cards = _domain_cards(registry, overviews)
    return View("/index", "Home", zone_of(registry.context), document, collections=[cards])


def home_view(registry: Registry) -> View:
    context = registry.context
    patience = PATIENCE_SECONDS if context.is_small() else 0
    waits = context.waits_for_scans
    page = View("/index", "Home", zone_of(context), query=Query(suffix=""), section="home")
    if registry.starting and not patience:
        return replace(page, progress="Starting…")
    give_up = time.monotonic() + patience
    for domain in registry:
        glance(domain)  # starts all the reads at once
    overviews = {
        domain.key: domain.overview()
        if waits
        else glance(domain, max(0.0, give_up - time.monotonic()))
        for domain in registry
    }
    attention = gather(registry, wait=waits)
    collections = [_alarms(context, attention)]
    if overviews.get("sessions"):
        recent = _borrowed(registry["sessions"], "conversations", "Recent conversations", 5)
        collections.append(replace(recent, records=[_brief(record) for record in recent.records]))
    collections.append(activity_lines(registry, waits or bool(patience)))
    if usage := overviews.get("usage"):
        collections.append(_spend(registry["usage"], usage))
    used = {key: own for key, own in overviews.items() if not (own and is_unused(own))}
    collections.append(_domain_cards(registry, used))
    if overviews.get("skills"):
        collections += skill_tiles(registry)
    return replace(page, collections=collections, progress=" ".join(attention.pending[:1]))


def _alarms(context: Context, attention: Attention) -> Collection:
    """One row for each cause, so that one dead gateway does not push all else off the page."""
    alarms = [finding for finding in attention.findings if finding.severity != "info"]
    records = []
    for group in grouped(alarms, shown=1):
        finding, more = group.finding, len(group.members) - 1
        said = f"{finding.profile} · and {more:,} more" if more else finding.profile
        records.append(replace(finding_record(finding), body="", subtitle=said, fields=()))
    return findings_collection(context, attention).but(
        count=Count(len(alarms), "errors and warnings in all profiles"),
        rows=rows_of(records),
        records=records[:3],
        metrics=(),
        key="attention",
        title="Needs attention",
        as_of=context.now(),
        href="/attention",
        half=True,
    )


def _spend(usage: Domain, overview: Collection) -> Collection:
    chart, lead = _borrowed(usage, "by-day", "Spend by day", 1, days="30"), ""
    if chart.count.value == 0:
        chart = _borrowed(usage, "by-day", "Spend by day", 1)
        lead = "Nothing in the last 30 days, so these are earlier ones." if chart.rows.total else ""
    spent = [
        field._replace(column=True) for field in overview.metrics if field.key.startswith("spent_")
    ]
    return chart.but(metrics=spent, records=(), description=lead)


def _borrowed(domain: Domain, key: str, title: str, limit: int, days: str = "") -> Collection:
    query = Query(collection=key, limit=limit, suffix="").where(profile="*", days=days)
    (found,) = domain.collections(query)
    return found.but(title=title, half=True, href=query.url(url(domain.key)))


def _brief(record: Record) -> Record:
    kept = [field for field in record.fields if field.key in ("last_active_at", COST, ESTIMATE)]
    where = [str(field.value) for field in record.fields if field.key in ("profile", "source")]
    return replace(record, fields=kept, subtitle=" · ".join(where), badges=())


def _domain_cards(registry: Registry, overviews: Mapping[str, Collection | None]) -> Collection:
    context = registry.context
    records = [_card(registry[key], overview) for key, overview in overviews.items()]
    return Collection.of(
        rows_of(records),
        "domains, each with its headline figure over all profiles",
        key="domains",
        title="Everything in this home",
        display="cards",
        incomplete=[cause for own in overviews.values() if own for cause in own.incomplete],
        records=records,
        as_of=context.now(),
        sources=[source("Hermes root", context.root)],
    )


def _card(domain: Domain, overview: Collection | None) -> Record:
    href = url(domain.key, profile="*" if domain.per_profile else None)
    if not overview:
        return Record(domain.key, domain.title, href=href, fields=[_READING])
    status, fields = None, [figure_in(domain, overview)._replace(column=not overview.description)]
    if overview.count.value is None:
        status, fields = Status("none yet", "idle"), []
    if overview.incomplete:
        status = Status("unreadable", "bad")
    return Record(
        domain.key, domain.title, overview.description, href=href, status=status, fields=fields
    )
