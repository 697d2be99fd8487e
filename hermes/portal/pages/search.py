"""Search across the domains."""

import re
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future
from dataclasses import replace
from functools import partial
from urllib.parse import quote

from hermes.portal.domains import Registry
from hermes.portal.domains.base import search_hits
from hermes.portal.domains.parts import Part, assemble
from hermes.portal.model import Collection, Count, Field, Link, Paged, Picker, Record, merged
from hermes.portal.pages.domain import View
from hermes.portal.pages.manual import manual_hits
from hermes.portal.query import FROM, TO, BadQuery, Filter, Query
from hermes.portal.sources.background import finished
from hermes.portal.sources.cache import Cache
from hermes.portal.sources.config import zone_of
from hermes.portal.sources.sqlite import shared_connections
from hermes.portal.text.mask import MARK_OFF, MARK_ON, mask
from hermes.portal.text.urls import under

HITS_PER_DOMAIN = 20
MAX_WORDS = 32
_FIRST, _MANUAL = "sessions", "docs"  # conversations are what people look for most
_PATIENCE_SECONDS, _SHORT_PATIENCE_SECONDS = 2.0, 0.1
_UNFINISHED_SECONDS = 60  # how long a page that reloads can pick up the search that it began
_NO_MARKS = str.maketrans("", "", MARK_ON + MARK_OFF)
_MARKED_WORD = re.compile(rf"\w*{MARK_ON}[^{MARK_OFF}]*{MARK_OFF}\w*")
FILTERS = (
    Filter("q", "Search", "The words to find; all of them must occur", control="box"),
    Filter("domain", "In", "Search one domain only"),
    Filter("profile", "Profile", "One profile only"),
    Filter("role", "Role", "Messages of one role only, such as `user`, `assistant` or `tool`"),
    FROM,
    TO,
)


def search_view(registry: Registry, query: Query, base: str = "") -> View:
    """`base` is the path under which the portal is served."""
    text, only, context = query.get("q"), query.get("domain") or query.collection, registry.context
    # The form then has one control for this, and not a hidden second one.
    query = replace(query.where(domain=only), collection="")
    query = query if only or query.suffix else replace(query, sort="")
    if only not in ("", _MANUAL, *registry.keys):
        raise BadQuery(f"domain must be one of {', '.join(registry.keys)}, not {only!r}")
    if len(text.split()) > MAX_WORDS:
        raise BadQuery(f"q must have at most {MAX_WORDS} words")
    limit = query.limit or HITS_PER_DOMAIN
    keys = [only] if only else [*registry.keys, _MANUAL]
    paging = replace(query, limit=limit)
    if query.suffix or only or not text or context.waits_for_scans:
        found = {key: _hits(registry, key, paging) for key in keys}
    else:
        found = _hits_so_far(registry, keys, paging)
    pending = [key for key in keys if key not in found]
    if not only and _MANUAL in found and not found[_MANUAL].records:
        del found[_MANUAL]
    ranked = sorted(found.values(), key=lambda group: group.key != _FIRST)
    shown = [group for group in ranked if only or _has_news(group)]
    if not query.suffix and not only and len(shown) > 1:
        shown = [replace(group, records=group.records[:8]) for group in shown]
    if not query.suffix:
        shown = [group.but(records=[*map(_opened_at_word, group.records)]) for group in shown]
    elif query.suffix == ".csv" and not only and shown:
        shown = [_all_in_one(shown)]
    groups = {key: found[key].records if key in found else [] for key in (*registry.keys, *found)}
    return View(
        "/search",
        f"Search: {mask(text)}" if text else "Search",
        zone_of(context),
        {
            "query": mask(text),
            "limit": limit,
            "order": registry.keys,
            "counts": {key: len(records) for key, records in groups.items()},
            "groups": groups,
            "totals": {key: group.count.value for key, group in found.items()},
            "bounded": [key for key, group in found.items() if group.count.at_least],
            "next": {key: group.next and under(base, group.next) for key, group in found.items()},
            "notes": {key: group.notes for key, group in found.items() if group.notes},
        },
        query,
        crumbs=[Link(query.where(domain="").url("/search"), "All results")] if only else (),
        collections=shown or [_nothing(text, ranked, bool(pending), context.now())],
        progress=f"Still searching: {', '.join(pending)}." if pending else "",
        filters=FILTERS,
        pickers=() if query.suffix else _pickers(registry, query),
    )


def _hits(registry: Registry, key: str, query: Query) -> Collection:
    text, domain = query.get("q"), None if key == _MANUAL else registry[key]

    def build() -> Collection:
        if not text:
            return Collection(Count(0, "no words were given"))
        hits = search_hits(domain, text, query) if domain else manual_hits(text)
        applied = ("q", "domain", *(domain.search_filters if domain else ()))
        idle = [own.label for own in FILTERS if query.get(own.key) and own.key not in applied]
        note = f"These hits have no such field, and are not narrowed by: {', '.join(idle)}."
        return hits.but(notes=[note, *hits.notes]) if idle and hits.rows.total else hits

    part = Part(key, domain.title if domain else "Manual", build)
    with shared_connections():
        return assemble([part], query, "/search", registry.context.now())[0]


def _hits_so_far(registry: Registry, keys: Sequence[str], query: Query) -> dict[str, Collection]:
    """Messages, and each other domain that answers soon. The page reloads until it has all."""
    context = registry.context
    searches, address = (
        context.shared("searches", Cache),
        query.url("", limit=query.limit, offset=query.offset),
    )
    jobs: dict[str, Future[Collection]] = searches.get(address, dict, max_age=_UNFINISHED_SECONDS)
    first, others = [key for key in keys if key == _FIRST], [key for key in keys if key != _FIRST]
    for turn in (first, others):  # apart, so that messages have the processor to themselves
        is_patient = context.is_small() or turn is first
        ends = time.monotonic() + (_PATIENCE_SECONDS if is_patient else _SHORT_PATIENCE_SECONDS)
        for key in turn:
            if key not in jobs:
                jobs[key] = context.jobs.start((address, key), partial(_hits, registry, key, query))
        for key in turn:
            finished(jobs[key], max(ends - time.monotonic(), 0))
    done = [key for key in keys if jobs[key].done()]
    if len(done) == len(keys):
        searches.drop(address)
    return {
        key: jobs[key].result()
        for key in done
        if not isinstance(jobs[key].exception(), CancelledError)
    }


def _has_news(group: Collection) -> bool:
    """Hits, or a word on what was not searched."""
    has_limit = group.key == _FIRST and group.count.value == 0 and set(group.notes) - {group.empty}
    return bool(group.records or group.incomplete or has_limit)


def _opened_at_word(hit: Record) -> Record:
    """A browser marks the word that follows `#:~:text=`, and scrolls to it."""
    if hit.subtitle.translate(_NO_MARKS) == hit.title:  # it was found by its title
        return replace(hit, title=hit.subtitle, subtitle="")
    marked = _MARKED_WORD.search(hit.subtitle)
    if not marked or "#" in hit.href or not hit.href:
        return hit
    word = quote(marked[0].translate(_NO_MARKS), safe="")
    return replace(hit, href=f"{hit.href}#:~:text={word.replace('-', '%2D')}")


def _all_in_one(groups: Sequence[Collection]) -> Collection:
    def labelled(group: Collection) -> Paged[Record]:
        named = Field("domain", "In", group.key)
        return group.rows.map(
            lambda page: [replace(hit, fields=[*hit.fields, named]) for hit in page]
        )

    rows = merged([*map(labelled, groups)], lambda _: 0)
    causes = [cause for group in groups for cause in group.incomplete]
    return Collection.of(rows, "hits in all domains", key="hits", incomplete=causes)


def _nothing(text: str, searched: list[Collection], is_pending: bool, now: float) -> Collection:
    unread = [group for group in searched if any(source.present for source in group.sources)]
    empty = "Nothing holds all of those words. Try fewer, or part of a word."
    if not text:
        empty = "Type some words to search conversations, jobs, logs, memory, skills and notes."
    return Collection(
        Count(0, "hits in all domains", is_pending),
        key="hits",
        title="Results",
        as_of=now,
        notes=[note for group in unread if group.count.value is None for note in group.notes],
        empty="Nothing so far." if is_pending else empty,
    )


def _pickers(registry: Registry, query: Query) -> list[Picker]:
    menus = {
        "domain": [*((domain.key, domain.title) for domain in registry), (_MANUAL, "Manual")],
        "profile": [(profile.name, profile.name) for profile in registry.context.profiles()],
        "role": [(role, role) for role in ("user", "assistant", "tool")],
    }
    return [
        Picker(declared.key, menus[declared.key], "All", query.get(declared.key), declared.label)
        for declared in FILTERS
        if declared.key in menus
    ]
