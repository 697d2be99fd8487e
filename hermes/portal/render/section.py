"""Draw one collection, and a page's filters: count, rule, notes, records and paging."""

from dataclasses import replace
from html import escape

from hermes.portal.domains.parts import can_sort
from hermes.portal.model import Collection, Count, Field, Picker
from hermes.portal.pages.domain import View
from hermes.portal.query import DEFAULT_LIMIT, Filter, Query
from hermes.portal.render import pieces
from hermes.portal.render.charts import chart
from hermes.portal.render.pieces import Clock
from hermes.portal.render.records import Sorter, cards, diff, lanes, table, thread
from hermes.portal.text.controls import printable
from hermes.portal.text.mask import aliased, mask


def controls(view: View) -> str:
    menus = {picker.query_key: picker for picker in view.pickers}
    inputs, days = list[str](), list[str]()
    hidden = [("collection", view.query.collection), ("sort", view.query.sort)]
    for declared in view.filters:
        values = view.query.all(declared.key)
        if declared.key in menus:
            inputs.append(_menu(menus[declared.key]))
        elif declared.control == "box":
            (days if declared.kind == "date" else inputs).append(_box(declared, view.query))
        else:
            hidden += [(declared.key, value) for value in values[:1]]
        hidden += [(declared.key, value) for value in values[1:]]
    if days:  # they wrap as one
        inputs.append(f"<div>{''.join(days)}</div>")
    form = ""
    if inputs:
        kept = (
            f'<input type="hidden" name="{k}" value="{escape(aliased(v))}">' for k, v in hidden if v
        )
        form = (
            f'<form class="filters" action="{escape(view.path)}" aria-label="Filters"'
            ' autocomplete="off">'
            f'{"".join([*inputs, *kept])}<button class="button">Apply</button></form>'
        )
    return form + _chips(view)


def _menu(picker: Picker) -> str:
    # An option whose value is itself a secret cannot be offered.
    options = "".join(
        f'<option value="{escape(value)}"{" selected" if value == picker.selected else ""}>'
        f"{escape(mask(label))}</option>"
        for value, label in [("", picker.all_label), *picker.options]
        if mask(value) == value
    )
    select = f'<select name="{picker.query_key}">{options}</select>'
    return f"<label><span>{escape(picker.label)}</span>{select}</label>"


def _box(declared: Filter, query: Query) -> str:
    kind = declared.kind if declared.kind in ("number", "date") else "search"
    # The browser checks these before it sends the form, and shows its message beside the field.
    limits = {
        "from": f' min="2000-01-01" max="{query.get("to") or "2100-01-01"}"',
        "to": f' min="{query.get("from") or "2000-01-01"}" max="2100-01-01"',
    }.get(
        declared.key, f' min="1" max="{declared.most}"' if kind == "number" else ' maxlength="1000"'
    )
    value = escape(printable(query.get(declared.key)))
    box = f'<input type="{kind}" name="{declared.key}" value="{value}"{limits}>'
    return f"<label><span>{escape(declared.label)}</span>{box}</label>"


def _chips(view: View) -> str:
    chips = []
    labels = {(p.query_key, value): label for p in view.pickers for value, label in p.options}
    for declared in view.filters:
        for value in view.query.all(declared.key):
            if declared.key == "q" or (declared.key == "profile" and (view.tabs or view.record)):
                continue
            rest = tuple(other for other in view.query.all(declared.key) if other != value)
            query = replace(view.query, filters={**view.query.filters, declared.key: rest})
            href = escape(query.url(view.path, collection=query.collection, sort=query.sort))
            shown = labels.get((declared.key, value), value)
            name = f"{escape(declared.label)}: {escape(mask(shown))}"
            chips.append(
                f'<a class="chip on" href="{href}" aria-label="Remove {name}">{name} ×</a>'
            )
    return f'<p class="links active">{"".join(chips)}</p>' if chips else ""


_VISIBLE_NOTES = 3
_GALLERY_AT_A_GLANCE = 12
_DISPLAYS = {"cards": cards, "lanes": lanes, "diff": diff, "thread": thread}


def section(collection: Collection, view: View, clock: Clock, said: set[str]) -> str:
    """`said` holds the notes already on the page, which are not repeated."""
    count, own = collection.count, _is_own(collection, view)
    title = pieces.link("" if view.query.collection else collection.href, escape(collection.title))
    tally = f'<span class="tally" title="{escape(count.definition)}">{count.text}</span>'
    # A borrowed chart or summary has no count that means anything.
    is_summary = not own and (collection.display == "series" or collection.heading == "Summary")
    head = f"<h2>{title}</h2>{'' if is_summary else tally}"
    more = about(collection, view, clock)
    tiles = pieces.tiles(collection.metrics, clock)
    if not (collection.rows.total or tiles or count.value):
        line = f"<header>{head}{_empty(collection)}{more}</header>{notes(collection, said)}"
        return f'<section class="panel none" id="{escape(collection.key)}">{line}</section>'
    head = f"<header>{head}{more}</header>"
    inner = (
        f'<p class="lead">{pieces.inline_code(collection.description)}</p>'
        if collection.description
        else ""
    )
    inner += notes(collection, said)
    inner += tiles
    if not collection.rows.total:
        inner += _empty(collection)
    else:
        pager = _pager(collection, main=own and collection is view.collections[0])
        inner += pager if collection.previous and collection.display == "thread" else ""
        inner += _records(collection, clock, _sorter(collection, view) if own else None) + pager
    css = "panel" + (" half" if collection.half and not view.query.collection else "")
    css += " bare" if collection.display == "cards" and collection.records else ""
    panel = f'<section class="{css}" id="{escape(collection.key)}">{head}{inner}</section>'
    if collection.folded:
        line = f"<summary>{escape(collection.title)} {tally}</summary>"
        return f'<details class="panel folded">{line}{panel}</details>'
    return panel


def by_use(view: View) -> tuple[list[Collection], list[Collection]]:
    """The collections to show, and the empty ones to fold away. The main one always shows."""
    first = {collection.count: collection for collection in reversed(view.collections)}
    used, unused = list[Collection](), list[Collection]()
    for collection in view.collections:
        if collection.count.value is None and collection is not first[collection.count]:
            continue  # those that are missing for one reason say so once
        has_tiles = any(field.column for field in collection.metrics)
        has_news = collection.count.value or collection.rows.total or collection.incomplete
        is_main = collection is view.collections[0]
        (used if is_main or has_news or has_tiles else unused).append(collection)
    return used, unused


def in_words(unavailable: Count) -> str:
    return unavailable.definition.replace("unavailable --", "Unavailable:") + "."


def about(collection: Collection, view: View, clock: Clock) -> str:
    """The rule behind each count, the sources and the exports, one click away."""
    counts = "".join(
        f"<li><b>{count.text}</b> {escape(count.definition)}</li>"
        for count in (collection.count, *collection.extra_counts)
    )
    counts += "".join(
        f"<li><b>{escape(field.label)}</b> {pieces.inline_code(field.hint)}</li>"
        for field in collection.metrics
        if field.hint
    )
    sources = "".join(
        f"<li>{escape(source.label)} <code>{escape(source.location)}</code> "
        f"{'' if source.present else '<span class=badge>MISSING</span>'}"
        f" {escape(source.detail)}</li>"
        for source in collection.sources
    )
    exports = ""
    if _is_own(collection, view) or collection is view.overview:
        exports = " · ".join(
            pieces.link(export_href(view, f".{name.lower()}", collection.key), name)
            for name in ("JSON", "CSV")
        )
    read = f"Read {pieces.moment(collection.as_of, clock, exact=True)}"
    return (
        f'<details class="about menu"><summary data-icon="about" title="Definitions and sources"'
        f' aria-label="Definitions and sources: {escape(collection.title)}"></summary>'
        f"<div><ul>{counts}</ul>"
        f"{sources and f'<p><b>Sources</b></p><ul>{sources}</ul>'}"
        f'<p class="foot"><span>{read}</span><span>{exports}</span></p></div></details>'
    )


def export_href(view: View, suffix: str, key: str) -> str:
    """The same rows in the same order, in another format."""
    main = view.collections[0].key if view.collections else ""
    sort = view.query.sort if key in ("", main) else ""
    if suffix == ".csv":
        # A page of several domains' hits gives them all.
        first = main if view.section else ""
        return view.query.url(view.path + suffix, collection=key or first, sort=sort, bom=1)
    return view.query.url(view.path + suffix, collection=key, sort=sort)


def notes(collection: Collection, said: set[str]) -> str:
    fresh = [note for note in collection.notes if note not in said and note != collection.empty]
    said.update(fresh)
    items = [f"<li>{pieces.inline_code(note)}</li>" for note in fresh]
    if len(items) > _VISIBLE_NOTES + 1:
        rest = items[_VISIBLE_NOTES:]
        more = f"<summary>{len(rest):,} more notes</summary><ul>{''.join(rest)}</ul>"
        items[_VISIBLE_NOTES:] = [f"<li><details>{more}</details></li>"]
    return f'<ul class="notes">{"".join(items)}</ul>' if items else ""


def _is_own(collection: Collection, view: View) -> bool:
    """False for a collection that the page borrows from another."""
    return collection.href.partition("?")[0] == view.path


def _empty(collection: Collection) -> str:
    if collection.count.value is None:
        reason = in_words(collection.count)
        return f'<p class="empty">{escape(reason)} {pieces.inline_code(collection.empty)}</p>'
    if collection.count.value:
        return ""
    return f'<p class="empty">{pieces.inline_code(collection.empty or "None.")}</p>'


def _records(collection: Collection, clock: Clock, sorter: Sorter | None) -> str:
    if draw := _DISPLAYS.get(collection.display):
        if sorter and draw is cards and collection.rows.total > _GALLERY_AT_A_GLANCE:
            return _sort_links(collection, sorter) + draw(collection, clock)
        return draw(collection, clock)
    drawn = chart(collection, clock) if collection.display == "series" else ""
    return drawn + (table(collection, clock, sorter) if collection.records else "")


def _sort_links(collection: Collection, sorter: Sorter) -> str:
    """Cards have no column heads to click."""
    fields = (field for record in collection.records[:1] for field in record.fields if field.column)
    chips = []
    for field in (Field("title", collection.heading, None), *fields):
        href, order = sorter(field.key, field.unit != "text")
        arrow = {"ascending": " ↑", "descending": " ↓"}.get(order, "")
        chips += [pieces.link(href, escape(field.label) + arrow, "chip")] if href else []
    return f'<p class="links sorting">Sort by {"".join(chips)}</p>' if chips else ""


def _sorter(collection: Collection, view: View) -> Sorter:
    current = view.query.sort if collection is view.collections[0] else ""

    def sorter(key: str, big_first: bool) -> tuple[str, str]:
        if collection.rows.total < 2 or not can_sort(collection.rows, key):
            return "", ""
        order = {key: "ascending", f"-{key}": "descending"}.get(current, "")
        descending = order == "ascending" or (not order and big_first)
        paging = {"collection": collection.key, "sort": ("-" if descending else "") + key}
        return view.query.url(view.path, **paging, limit=view.query.limit), order

    return sorter


def _pager(collection: Collection, main: bool) -> str:
    shown, start = len(collection.records), collection.start
    if shown == collection.rows.total or not (shown or (main and collection.display != "series")):
        return ""
    span = f"{start + 1:,}–{start + shown:,}" if start and shown else f"{shown:,}"
    label = f"<span>Showing {span} of {collection.count.text}</span>"
    previewed = not main or (
        not start and shown < DEFAULT_LIMIT and "limit=" not in str(collection.next)
    )
    if previewed or (collection.next and f"offset={start + shown}" not in collection.next):
        return f'<p class="pager">{label}{pieces.link(collection.href, "Show all", "button")}</p>'
    steps = [("Previous", collection.previous), ("Next", collection.next)]
    if collection.next and collection.display == "thread":
        last = (collection.rows.total - 1 - start) // shown * shown + start
        steps.append(("Last", collection.next.rpartition("offset=")[0] + f"offset={last}"))
    buttons = "".join(pieces.link(href, name, "button") for name, href in steps if href)
    return f'<p class="pager">{label}{buttons}</p>'
