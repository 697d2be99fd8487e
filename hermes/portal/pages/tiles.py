"""The home page's curated tiles of skills."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from hermes.portal.domains import Registry
from hermes.portal.model import Collection, Count, Field, Link, Record, rows_of
from hermes.portal.query import Query
from hermes.portal.taxonomy import GROUPS, OTHER, Group
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import url

if TYPE_CHECKING:
    from hermes.portal.domains.skills.inventory import Box, Inventory

MAX_LINKS, MAX_UNGROUPED = 6, 6


def skill_tiles(registry: Registry) -> list[Collection]:
    """The groups that hold a skill, then the boxes that they leave out, if there are any."""
    domain, query = (
        registry["skills"],
        Query({"group": (OTHER,)}, "boxes", MAX_UNGROUPED, suffix=""),
    )
    if not (held := domain.at_hand()):
        return []
    snapshot, as_of = held
    inventory: Inventory = snapshot.select(Query())
    overview = domain.overview(held=held)
    if overview.count.value is None:
        return [replace(overview, key="groups", title="Skills by group", href=url("skills"))]
    (ungrouped,) = domain.collections(query, held)
    members = {e.key: snapshot.select(Query().where(group=e.key)).skills for e in GROUPS}
    total = len(inventory.skills)
    outside = total - len({skill.name for own in members.values() for skill in own})
    records = [_tile(e, inventory.boxes, len(members[e.key])) for e in GROUPS if members[e.key]]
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
    return [each for each in (tiles, rest) if each.rows.total]


def tile_styles() -> str:
    """The content policy allows no inline style, so each gradient is a rule."""
    return "".join(
        f'[data-accent="{group.key}"] {{ --gradient: {group.gradient}; }}\n' for group in GROUPS
    )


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
