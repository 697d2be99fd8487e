"""Draw records as a table, as cards, lanes or a diff, or as a chat."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from html import escape, unescape
from itertools import groupby

from hermes.portal.model import Collection, Field, Record
from hermes.portal.render import pieces
from hermes.portal.render.pieces import Clock
from hermes.portal.text.search_words import word_spans

_NEVER_CUT = 24  # characters; a longer cell may end in an ellipsis

# Given a field key and whether big values lead, the address that sorts by it and the order now.
Sorter = Callable[[str, bool], tuple[str, str]]


def table(collection: Collection, clock: Clock, sorter: Sorter | None) -> str:
    columns: dict[str, Field] = {}
    for record in collection.records:
        for field in record.fields:
            if field.column:
                columns.setdefault(field.key, field)
    has_status = any(record.status for record in collection.records)
    head = _heading(Field("title", collection.heading, None), sorter, "name")
    head += '<th scope="col">Status</th>' if has_status else ""
    head += "".join(_heading(column, sorter, _css(column)) for column in columns.values())
    rows = "".join(
        _row(record, columns, has_status, clock.of(record)) for record in collection.records
    )
    # A table that scrolls must be reachable by keyboard, which any link in it sees to.
    stop = "" if "<a " in rows else ' tabindex="0"'
    return (
        f'<div class="scroll"{stop} role="group" aria-label="{escape(collection.title)}">'
        f'<table class="rows"><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table></div>'
    )


def _css(field: Field) -> str:
    return "text" if field.unit == "text" else "num"


def _heading(field: Field, sorter: Sorter | None, css: str) -> str:
    href, order = sorter(field.key, css == "num") if sorter else ("", "")
    label = pieces.link(href, pieces.labelled(field))
    return f'<th scope="col" class="{css}"{order and f" aria-sort={order}"}>{label}</th>'


def _row(record: Record, columns: dict[str, Field], has_status: bool, clock: Clock) -> str:
    own = {field.key: field for field in record.fields}
    cells = [f'<td class="state">{pieces.status(record)}</td>'] if has_status else []
    for key, column in columns.items():
        field = own.get(key)
        value = pieces.figure(field, clock) if field else ""
        text = field.text(clock.zone) if field and column.unit == "text" else ""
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


_SIDES = {"+": "added", "-": "removed"}


def cards(collection: Collection, clock: Clock) -> str:
    return f'<ul class="cards">{_cards(collection.records, clock)}</ul>'


def _cards(records: Sequence[Record], clock: Clock) -> str:
    return "".join(_card(record, clock.of(record)) for record in records)


def lanes(collection: Collection, clock: Clock) -> str:
    """A metric that is labelled like a lane gives its whole size, and the address of its cards."""
    sizes = {field.label: field for field in collection.metrics}
    grouped: dict[str, list[Record]] = {name: [] for name in collection.lanes}
    for record in collection.records:
        grouped.setdefault(record.group, []).append(record)
    inner = "".join(_lane(name, own, sizes.get(name), clock) for name, own in grouped.items())
    label = escape(collection.title)
    return f'<div class="lanes scroll" tabindex="0" role="group" aria-label="{label}">{inner}</div>'


def _lane(name: str, records: list[Record], size: Field | None, clock: Clock) -> str:
    count, more = f"{len(records):,}", ""
    if size and size.value != len(records):
        count = size.text(clock.zone)
        more = pieces.link(
            size.href, f"Showing {len(records):,} of {count}. Show all", "more-cards"
        )
    head = f'<h3>{escape(name or "No lane")} <span class="dim">{count}</span></h3>'
    return f'<div class="lane">{head}<ul>{_cards(records, clock)}</ul>{more}</div>'


def diff(collection: Collection, clock: Clock) -> str:
    """Each record's body is lines that open with "+" (now), "-" (before) or a space."""
    inner = "".join(_change(record, clock.of(record)) for record in collection.records)
    return f'<ul class="diff">{inner}</ul>'


def _head(record: Record) -> str:
    subtitle = f'<p class="sub">{pieces.marked(record.subtitle)}</p>' if record.subtitle else ""
    return f'<div class="head">{pieces.title(record)}{pieces.marks(record)}</div>{subtitle}'


def _figures(record: Record, clock: Clock) -> str:
    shown = [field for field in record.fields if field.column and field.is_known]
    return pieces.facts(shown, clock, "pairs")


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


PREFACE = "preface"  # the group of a child that is drawn before its parent's text
SPEAKER = "user"  # a child of this group is a turn of its own, so that no fold hides it
CALL = "call"
_HIT = '<mark class="hit">'
_SWITCH = '<label class="switch"><input type="checkbox" id="hide-calls"> Hide tool calls</label>'

_Nested = Mapping[str, Sequence[Record]]


def thread(collection: Collection, clock: Clock) -> str:
    earlier: set[str] = set()
    nested: dict[str, list[Record]] = {}
    turns = []
    for record in collection.records:
        if record.under in earlier:
            nested.setdefault(record.under, []).append(record)
        else:
            turns.append(record)
        turns += (child for child in record.children if child.group == SPEAKER)
        earlier.update((record.id, *(child.id for child in record.children)))
    items = []
    for _, alike in groupby(turns, _likeness):
        first = (run := list(alike))[0]
        if first.divider:
            items.append(f'<li class="divider">{escape(first.divider)}</li>')
        inner = _together(run, nested, clock.of(first))
        items.append(f'<li data-group="{escape(first.group)}">{inner}</li>')
    has_calls = any(child.group == CALL for record in turns for child in record.children)
    # The script adds what comes after the last page, from the offset at which that begins.
    place = "" if collection.next else f' data-offset="{collection.start}"'
    return f'{_SWITCH if has_calls else ""}<ol class="thread"{place}>{"".join(items)}</ol>'


def _calls(record: Record) -> list[Record]:
    return [child for child in (record, *record.children) if child.group == CALL]


def _likeness(record: Record) -> object:
    """Equal for calls that repeat each other with no word between."""
    calls = _calls(record)
    if not record.divider and (record.group == CALL or (calls and not record.body)):
        return record.badges, [(call.title, call.body, call.links) for call in calls]
    return record.id


def _together(run: Sequence[Record], nested: _Nested, clock: Clock) -> str:
    inner = "".join(_entry(record, nested, clock) for record in run)
    if len(run) == 1:
        return inner
    calls = [call for record in run for call in _calls(record)]
    tally = Counter(call.status for call in calls if call.status)
    head = f"<b>{escape(', '.join(dict.fromkeys(call.title for call in calls)))}</b>"
    head += f'<span class="badge">{len(run):,} times</span>{pieces.badges(run[0])}' + "".join(
        f'<span class="status {status.tone}">{count:,} {escape(status.word)}</span>'
        for status, count in tally.items()
    )
    times = " to ".join(clock.zone.local(at).strftime("%H:%M:%S") for at in _times(run))
    line = f'{head}<span class="sub">{escape(calls[0].subtitle)}</span>'
    line += f'<span class="meta">{times}</span>' if times else ""
    return _fold('class="fold call"', line, inner)


def _fold(attributes: str, line: str, inner: str) -> str:
    state = " open" if _HIT in inner else ""
    return f"<details {attributes}{state}><summary>{line}</summary><div>{inner}</div></details>"


def _marked(html: str, words: Sequence[str] | None) -> str:
    """Mark the words in the text between the tags, whatever format it was drawn from."""

    def mark(between: re.Match[str]) -> str:
        text, position, out = unescape(between[0]), 0, []
        for start, end in word_spans(text, words or ()):
            hit = escape(text[max(start, position) : end])
            out.append(f"{escape(text[position:start])}{_HIT}{hit}</mark>")
            position = end
        return "".join(out) + escape(text[position:]) if out else between[0]

    return re.sub(r"(?<=>)[^<]+", mark, html) if words else html


def _times(run: Sequence[Record]) -> Iterator[float]:
    for field in (*run[0].fields, *run[-1].fields):
        if field.unit == "time" and isinstance(field.value, float | int):
            yield field.value


def _entry(record: Record, nested: _Nested, clock: Clock, meta: str = "") -> str:
    """`meta` is its parent's, for a call whose parent has no heading to carry it."""
    is_steps = bool(record.children) and not (record.body or record.folded)
    meta = _meta(record, clock) or meta
    before = [child for child in record.children if child.group == PREFACE]
    after = [child for child in record.children if child.group not in (PREFACE, SPEAKER)]
    parts = [
        *(_entry(child, nested, clock) for child in before),
        _marked(pieces.body(record), record.marks),
    ]
    for _, alike in groupby((*after, *nested.get(record.id, ())), _likeness):
        run = list(alike)
        if len(run) == 1 and is_steps:
            parts.append(_entry(run[0], nested, clock, meta))
        else:
            parts.append(_together(run, nested, clock))
    inner = "".join(parts)
    head = f"<b>{escape(record.title)}</b>{pieces.marks(record)}"
    links = pieces.links(record.links)
    anchor = f'id="{escape(record.id)}"' + ("" if record.marks is None else " data-wanted")
    subtitle = f'<span class="sub">{escape(record.subtitle)}</span>' if record.subtitle else ""
    if record.group == CALL:  # its links lead to other chats, and so stay in sight
        return _fold(f'class="fold call" {anchor}', head + subtitle, meta + inner) + links
    if record.folded:
        return _fold(f'class="fold" {anchor}', head + subtitle, meta + inner + links)
    if is_steps:
        return f'<div class="steps" {anchor}>{inner}{links}</div>'
    header = f'<div class="head">{head}{subtitle}{meta}</div>'
    return f'<article class="turn" {anchor}>{header}{inner}{links}</article>'


def _meta(record: Record, clock: Clock) -> str:
    shown = (field for field in record.fields if field.column and field.value is not None)
    inner = "".join(f"<span>{pieces.figure(field, clock, exact=True)}</span>" for field in shown)
    if record.href:
        inner += f'<a href="{escape(record.href)}" class="permalink" aria-label="Permalink">#</a>'
    return f'<span class="meta">{inner}</span>' if inner else ""
