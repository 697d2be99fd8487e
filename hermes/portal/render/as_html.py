"""Draw a whole page: the frame around it, its heading and its collections."""

import re
from collections.abc import Sequence
from dataclasses import replace
from html import escape

from hermes import __version__
from hermes.portal.model import Collection, Record
from hermes.portal.pages.domain import Frame, Tab, View
from hermes.portal.render import pieces
from hermes.portal.render.assets import asset_url
from hermes.portal.render.pieces import Clock
from hermes.portal.render.records import folded
from hermes.portal.render.section import (
    about,
    by_use,
    controls,
    export_href,
    in_words,
    notes,
    section,
)
from hermes.portal.text.markdown import MAX_RENDERED, markdown_html
from hermes.portal.text.mask import mask

MAX_MARKDOWN_ON_A_PAGE = 1_000_000
_FACTS_AT_A_GLANCE = 12
_ADDRESS = re.compile(r'<[a-z][^<>]*? (?:href|src|action)="(?=/(?!/))')
_SHORTCUTS = {
    "/ or Ctrl K": "Search and jump",
    "j and k": "Next and previous row",
    "[ and ]": "Previous and next page",
    "s": "Star this record",
    "t": "Switch theme",
    "r": "Read everything again",
    "?": "Show these shortcuts",
}
_DIALOGS = (
    '<dialog id="palette" aria-label="Search and jump"><input type="text" role="combobox"'
    ' aria-label="Search and jump" aria-expanded="true" aria-controls="choices" autocomplete="off"'
    ' placeholder="Search, or jump to a page…"><ul id="choices" role="listbox"'
    ' aria-label="Results"></ul></dialog>'
    '<dialog id="shortcuts" aria-label="Keyboard shortcuts"><h2>Keyboard shortcuts</h2><dl>'
    + "".join(f"<dt><kbd>{keys}</kbd></dt><dd>{does}</dd>" for keys, does in _SHORTCUTS.items())
    + '</dl><form method="dialog"><button class="button">Close</button></form></dialog>'
    '<div id="toast" role="status"></div>'
)


def to_html(view: View, frame: Frame, base: str = "") -> str:
    page = _page(_within_limit(view), frame)
    if not base:
        return page
    # Text is escaped, so this can match only in our own tags.
    return _ADDRESS.sub(rf"\g<0>{base}", page).replace("<html", f'<html data-base="{base}"', 1)


def _within_limit(view: View) -> View:
    """Markdown takes far more time and memory than its text, so a page draws only so much."""
    room = MAX_MARKDOWN_ON_A_PAGE

    def limited(record: Record) -> Record:
        nonlocal room
        is_markdown = record.format == "markdown"
        room -= min(len(record.body), MAX_RENDERED) if is_markdown else 0
        kind = "plain" if is_markdown and room < 0 else record.format
        children = list(map(limited, record.children))
        return record if room >= 0 else replace(record, format=kind, children=children)

    collections = [own.but(records=list(map(limited, own.records))) for own in view.collections]
    return replace(view, collections=collections) if room < 0 else view


def _page(view: View, frame: Frame) -> str:
    clock = Clock(frame.now, view.zone)
    names = [view.title, *(crumb.label for crumb in view.crumbs[:1]), "Hermes Portal"]
    busy = " data-busy" if view.progress or frame.reading else ""
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(mask(' · '.join(names)))}</title>"
        f'<link rel="icon" href="{asset_url("favicon.svg")}">'
        f'<link rel="stylesheet" href="{asset_url("app.css")}">'
        f'<script src="{asset_url("app.js")}"></script></head>'
        f'<body{busy}><a class="skip" href="#navigation">Skip to navigation</a>'
        f'<main id="main" data-page="{escape(view.section)}">{_main(view, frame, clock)}</main>'
        f"{_top(frame)}{_navigation(frame)}{_rail(frame, clock)}{_DIALOGS}</body></html>"
    )


def _tab(tab: Tab, inner: str = "", icon: bool = False) -> str:
    marks = (' aria-current="page"' if tab.current else "") + (
        f' data-icon="{escape(tab.key)}"' if icon else ""
    )
    marks += ' class="unused" title="Not used in this home"' if tab.dimmed else ""
    return f'<a href="{escape(tab.href)}"{marks}>{escape(tab.label)}{inner}</a>'


def _navigation(frame: Frame) -> str:
    def count(tab: Tab) -> str:
        if not (tab.figure and (status := tab.figure.status)):
            return ""
        return f'<b class="{status.tone}" title="{tab.figure.label}">{tab.figure.raw}</b>'

    inner = "".join(
        f'<div role="group" aria-label="{heading}">'
        f"{''.join(_tab(tab, count(tab), icon=True) for tab in tabs)}</div>"
        for heading, tabs in frame.navigation.items()
        if tabs
    )
    logo = f'<img src="{asset_url("favicon.svg")}" alt="" width="22" height="22">'
    brand = f'<a class="brand" href="/">{logo}Hermes Portal</a>'
    return f'<nav class="side" id="navigation" aria-label="Domains">{brand}{inner}</nav>'


def _top(frame: Frame) -> str:
    switch = ""
    if frame.profiles:
        current = next((tab.label for tab in frame.profiles if tab.current), "Profile")
        switch = (
            f'<details class="menu switch"><summary class="button" data-icon="agents">'
            f"{escape(current)}</summary><div>{''.join(map(_tab, frame.profiles))}</div></details>"
        )
    buttons = "".join(
        f'<button class="icon scripted" id="{key}" data-icon="{key}" aria-label="{label}"'
        f' title="{label}"></button>'
        for key, label in (("refresh", "Refresh"), ("theme", "Switch theme"), ("help", "Shortcuts"))
    )
    return (
        '<header class="top"><form action="/search" role="search" data-icon="search">'
        '<input type="search" name="q" placeholder="Search" aria-label="Search">'
        f'<kbd class="scripted">/</kbd></form>{switch}{buttons}</header>'
    )


def _rail(frame: Frame, clock: Clock) -> str:
    spend = pieces.facts(frame.spend, clock, "pairs") or '<p class="dim">No figures yet.</p>'
    if any(field.text(clock.zone).endswith("*") for field in frame.spend):
        spend += '<p class="dim">* with your prices</p>'
    starred = "".join(
        f"<li>{pieces.link(href, escape(title))}</li>" for href, title in frame.favorites
    )
    hint = f"Stars cannot be saved: {frame.cannot_star}." if frame.cannot_star else ""
    hint = hint or ("" if starred else "Star a record to keep it here.")
    return (
        f'<aside class="rail" aria-label="At a glance"><h2>Spend, all profiles</h2>{spend}'
        f'<h2>Favourites</h2><div id="starred">{starred and f"<ul>{starred}</ul>"}'
        f"{hint and f'<p class=dim>{escape(hint)}</p>'}</div></aside>"
    )


def _main(view: View, frame: Frame, clock: Clock) -> str:
    said: set[str] = set()
    banner = (
        f'<div class="banner">{markdown_html(mask(frame.banner))}</div>' if frame.banner else ""
    )
    progress = (
        f'<p class="progress" role="status">{escape(view.progress)}</p>' if view.progress else ""
    )
    used, unused = by_use(view)

    def panels(collections: Sequence[Collection]) -> str:
        inner = "".join(section(collection, view, clock, said) for collection in collections)
        return f'<div class="panels">{inner}</div>'

    return "".join(
        [
            banner,
            _heading(view, frame, clock),
            _tabs(view.tabs, clock),
            progress,
            _overview(view.overview, clock, said) if view.overview else "",
            _record(view.record, clock) if view.record and not view.query.collection else "",
            controls(view),
            panels(used),
            _unused(unused, panels(unused)),
            f"<footer>Times are in {escape(view.zone.name)} · read-only · ",
            f"Hermes Portal {__version__}</footer>",
        ]
    )


def _unused(collections: Sequence[Collection], panels: str) -> str:
    if not collections:
        return ""
    names = escape(", ".join(collection.title for collection in collections))
    summary = f"<summary>Nothing in: {names}</summary>"
    return f'<details class="more unused-lists">{summary}{panels}</details>'


def _heading(view: View, frame: Frame, clock: Clock) -> str:
    trail = "".join(pieces.link(href, escape(mask(label))) for href, label in view.crumbs)
    crumbs = f'<nav class="crumbs" aria-label="Breadcrumb">{trail}</nav>' if trail else ""
    record, query = view.record, view.query
    marks = pieces.marks(record) if record else ""
    formats = {"JSON": ".json"} if view.document or view.path == "/index" else {}
    if view.star:
        formats["Markdown"] = ".md"
    elif formats and view.collections and view.collections[0].href.startswith(f"{view.path}?"):
        formats["CSV"] = ".csv"
    actions = "".join(
        pieces.link(export_href(view, suffix, query.collection), name, "button")
        for name, suffix in formats.items()
    )
    if view.overview:
        actions += about(view.overview, view, clock)
    if star := frame.starred or view.star:
        actions += pieces.star(
            star.domain, star.id, star.profile, bool(frame.starred), frame.cannot_star
        )
    summary = pieces.marked(record.subtitle if record else view.summary)
    summary = summary and (f"<p>{summary}</p>" if record else f' <p class="beside">{summary}</p>')
    return (
        f'{crumbs}<div class="heading"><div><h1>{escape(mask(view.title))}</h1>{marks}'
        f'{summary}</div><div class="actions">{actions}</div></div>'
    )


def _tabs(tabs: Sequence[Tab], clock: Clock) -> str:
    inner = "".join(
        _tab(tab, f"<span>{escape(tab.figure.text(clock.zone))}</span>" if tab.figure else "")
        for tab in tabs
    )
    return f'<nav class="tabs" aria-label="Sections">{inner}</nav>' if inner else ""


def _overview(overview: Collection, clock: Clock, said: set[str]) -> str:
    tiles = pieces.tiles(overview.metrics, clock)
    count, said_first = overview.count, overview.description
    lead = f'<p class="answer">{pieces.inline_code(said_first)}</p>' if said_first else ""
    if count.value is None:
        lead += f'<p class="answer">{escape(in_words(count))}</p>'
    elif not (tiles or lead):
        lead = f'<p class="answer"><b>{count.text}</b> {escape(count.definition)}</p>'
    return f'<div class="overview">{lead}{tiles}{notes(overview, said)}</div>'


def _record(record: Record, clock: Clock) -> str:
    known = [field for field in record.fields if field.is_known]
    is_long = len(known) > _FACTS_AT_A_GLANCE
    minor = [field for field in known if field.folded or (is_long and not field.column)]
    grid = pieces.facts(
        [field for field in known if field not in minor], clock, "facts", exact=True
    )
    if minor:
        rest = pieces.facts(minor, clock, "facts", exact=True)
        grid += f'<details class="more"><summary>More facts</summary>{rest}</details>'
    grid += pieces.links(record.links)
    text = pieces.body(record, top=2 if record.fields else 1) + "".join(
        map(folded, record.children)
    )
    return "".join(f'<div class="panel record">{part}</div>' for part in (grid, text) if part)
