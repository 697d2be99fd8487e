"""Draw records as cards, as the lanes of a board, or as the entries of a diff."""

from html import escape

from hermes.portal.model import Collection, Field, Record
from hermes.portal.render import pieces
from hermes.portal.render.pieces import Clock
from hermes.portal.render.table import folded

_SIDES = {"+": "added", "-": "removed"}


def cards(collection: Collection, clock: Clock) -> str:
    inner = "".join(_card(each, clock.of(each)) for each in collection.records)
    return f'<ul class="cards">{inner}</ul>'


def lanes(collection: Collection, clock: Clock) -> str:
    """A metric that is labelled like a lane gives its whole size, and the address of its cards."""
    sizes = {each.label: each for each in collection.metrics}
    grouped: dict[str, list[Record]] = {name: [] for name in collection.lanes}
    for record in collection.records:
        grouped.setdefault(record.group, []).append(record)
    inner = "".join(_lane(name, own, sizes.get(name), clock) for name, own in grouped.items())
    label = escape(collection.title)
    return f'<div class="lanes scroll" tabindex="0" role="group" aria-label="{label}">{inner}</div>'


def _lane(name: str, records: list[Record], size: Field | None, clock: Clock) -> str:
    count, more = f"{len(records):,}", ""
    if size and size.value != len(records):
        whole = size.text(clock.zone)
        count, more = (
            whole,
            pieces.link(size.href, f"Showing {count} of {whole}. Show all", "more-cards"),
        )
    head = f'<h3>{escape(name or "No lane")} <span class="dim">{count}</span></h3>'
    inner = "".join(_card(each, clock.of(each)) for each in records)
    return f'<div class="lane">{head}<ul>{inner}</ul>{more}</div>'


def diff(collection: Collection, clock: Clock) -> str:
    """Each record's body is lines that open with "+" (now), "-" (before) or a space."""
    inner = "".join(_change(each, clock.of(each)) for each in collection.records)
    return f'<ul class="diff">{inner}</ul>'


def _head(record: Record) -> str:
    title = pieces.title(record)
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
