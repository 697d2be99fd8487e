"""Draw records as a table, with a sortable column for each field."""

from collections.abc import Callable
from html import escape

from hermes.portal.model import Collection, Field, Record
from hermes.portal.render import pieces
from hermes.portal.render.pieces import NUMERIC, Clock

_NEVER_CUT = 24  # characters; a longer cell may end in an ellipsis

# Given a field key and whether big values lead, the address that sorts by it and the order now.
Sorter = Callable[[str, bool], tuple[str, str]]


def table(collection: Collection, clock: Clock, sorter: Sorter | None) -> str:
    columns: dict[str, Field] = {}
    for record in collection.records:
        for each in record.fields:
            if each.column:
                columns.setdefault(each.key, each)
    has_status = any(record.status for record in collection.records)
    head = _heading(Field("title", collection.heading, None), sorter, "name")
    head += '<th scope="col">Status</th>' if has_status else ""
    head += "".join(_heading(each, sorter, _css(each)) for each in columns.values())
    rows = "".join(_row(each, columns, has_status, clock.of(each)) for each in collection.records)
    # A table that scrolls must be reachable by keyboard, which any link in it sees to.
    stop = "" if "<a " in rows else ' tabindex="0"'
    return (
        f'<div class="scroll"{stop} role="group" aria-label="{escape(collection.title)}">'
        f'<table class="rows"><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table></div>'
    )


def _css(field: Field) -> str:
    return "num" if field.unit in (*NUMERIC, "time") else "text"


def _heading(field: Field, sorter: Sorter | None, css: str) -> str:
    href, order = sorter(field.key, css == "num") if sorter else ("", "")
    label = pieces.link(href, pieces.labelled(field))
    return f'<th scope="col" class="{css}"{order and f" aria-sort={order}"}>{label}</th>'


def _row(record: Record, columns: dict[str, Field], has_status: bool, clock: Clock) -> str:
    own = {each.key: each for each in record.fields}
    cells = [f'<td class="state">{pieces.status(record)}</td>'] if has_status else []
    for key, column in columns.items():
        value = pieces.figure(own[key], clock) if key in own else ""
        text = own[key].text(clock.zone) if key in own and column.unit == "text" else ""
        marks = f'class="{_css(column)}" data-label="{escape(column.label)}"'
        marks += f' title="{escape(text)}"' if len(text) > _NEVER_CUT else ""
        cells.append(f"<td {marks}>{value}</td>")
    name = pieces.title(record) + pieces.badges(record)
    if record.star:
        name = pieces.star(*record.star, starred=True) + name
    if record.subtitle:
        name += f'<div class="sub">{pieces.marked(record.subtitle)}</div>'
    more = pieces.body(record) + "".join(map(folded, record.children))
    if more and record.folded:
        more = f'<details class="more"><summary>Details</summary>{more}</details>'
    first = f'<th scope="row" class="name">{name}{more}{pieces.links(record.links)}</th>'
    return f"<tr{' class=under' if record.under else ''}>{first}{''.join(cells)}</tr>"


def folded(record: Record) -> str:
    inner = pieces.body(record) + pieces.links(record.links)
    return f'<details class="more"><summary>{escape(record.title)}</summary>{inner}</details>'
