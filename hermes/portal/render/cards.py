"""Draw records as cards, as the lanes of a board, or as the entries of a diff."""

from html import escape

from hermes.portal.model import Collection, Record
from hermes.portal.render import pieces
from hermes.portal.render.pieces import Clock
from hermes.portal.render.table import folded

_SIDES = {"+": "added", "-": "removed"}


def cards(collection: Collection, clock: Clock) -> str:
    inner = "".join(_card(each, clock.of(each)) for each in collection.records)
    return f'<ul class="cards">{inner}</ul>'


def lanes(collection: Collection, clock: Clock) -> str:
    grouped: dict[str, list[Record]] = {name: [] for name in collection.lanes}
    for record in collection.records:
        grouped.setdefault(record.group, []).append(record)
    inner = "".join(
        f'<div class="lane"><h3>{escape(name or "No lane")} '
        f'<span class="dim">{len(own)}</span></h3>'
        f"<ul>{''.join(_card(each, clock.of(each)) for each in own)}</ul></div>"
        for name, own in grouped.items()
    )
    label = escape(collection.title)
    return f'<div class="lanes scroll" tabindex="0" role="group" aria-label="{label}">{inner}</div>'


def diff(collection: Collection, clock: Clock) -> str:
    """Each record's body is lines that open with "+" (now), "-" (before) or a space."""
    inner = "".join(_change(each, clock.of(each)) for each in collection.records)
    return f'<ul class="diff">{inner}</ul>'


def _head(record: Record) -> str:
    title = pieces.link(record.href, pieces.marked(record.title), "title")
    subtitle = f'<p class="sub">{pieces.marked(record.subtitle)}</p>' if record.subtitle else ""
    return (
        f'<div class="head">{title}{pieces.status(record)}{pieces.badges(record)}</div>{subtitle}'
    )


def _figures(record: Record, clock: Clock) -> str:
    known = (each for each in record.fields if each.value not in (None, "") or each.shown)
    return pieces.facts([each for each in known if each.column], clock, "pairs")


def _card(record: Record, clock: Clock) -> str:
    accent = f' data-accent="{escape(record.accent)}"' if record.accent else ""
    rest = pieces.body(record) + _figures(record, clock) + pieces.links(record.links)
    children = "".join(map(folded, record.children))
    return f'<li class="card"{accent}>{_head(record)}{rest}{children}</li>'


def _change(record: Record, clock: Clock) -> str:
    lines = "".join(
        f'<div class="{_SIDES.get(line[:1], "same")}"><span>{escape(line[:1])}</span>'
        f"<span>{escape(line[1:].removeprefix(' '))}</span></div>"
        for line in record.body.splitlines()
    )
    changed = f'<div class="lines">{lines}</div>' if lines else ""
    return f"<li>{_head(record)}{_figures(record, clock)}{changed}{pieces.links(record.links)}</li>"
