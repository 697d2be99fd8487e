"""Search across the domains."""

from dataclasses import replace
from functools import partial

from hermes.portal.domains import Domain, Registry
from hermes.portal.domains.parts import Part, assemble
from hermes.portal.model import Collection, Count, Link, Picker
from hermes.portal.pages.view import View
from hermes.portal.query import FROM, TO, BadQuery, Filter, Query
from hermes.portal.readers.config import zone_of
from hermes.portal.sources.store import shared_connections
from hermes.portal.text.mask import mask

HITS_PER_DOMAIN = 20
MAX_WORDS = 32
FILTERS = (
    Filter("q", "Search", "The words to find; all of them must occur", control="box"),
    Filter("domain", "In", "Search one domain only"),
    Filter("profile", "Profile", "Messages of one profile only"),
    Filter("role", "Role", "Messages of one role only, such as `user`, `assistant` or `tool`"),
    FROM,
    TO,
)


def search_view(registry: Registry, query: Query) -> View:
    text, only, context = query.get("q"), query.get("domain") or query.collection, registry.context
    if only and only not in registry:
        raise BadQuery(f"domain must be one of {', '.join(d.key for d in registry)}, not {only!r}")
    if len(text.split()) > MAX_WORDS:
        raise BadQuery(f"q must have at most {MAX_WORDS} words")
    limit = query.limit or HITS_PER_DOMAIN
    paging = replace(query, limit=limit, collection="")
    found = {}
    for key in [only] if only else registry.keys:
        part = _part(registry[key], text, query)
        with shared_connections():
            (found[key],) = assemble([part], paging, "/search", context.now())
    # Conversations are what people look for most, so they lead the page.
    ranked = sorted(found.values(), key=lambda each: each.key != "sessions")
    shown = [each for each in ranked if each.records or only]
    if not query.suffix and not only and len(shown) > 1:
        shown = [replace(each, records=each.records[:8]) for each in shown]
    keys = registry.keys
    groups = {key: found[key].records if key in found else [] for key in keys}
    return View(
        "/search",
        f"Search: {mask(text)}" if text else "Search",
        zone_of(context),
        {
            "query": mask(text),
            "limit": limit,
            "order": keys,
            "counts": {key: len(records) for key, records in groups.items()},
            "groups": groups,
            "totals": {key: each.count.value for key, each in found.items()},
            "bounded": [key for key, each in found.items() if each.count.at_least],
            "next": {key: each.next for key, each in found.items()},
            "notes": {key: each.notes for key, each in found.items() if each.notes},
        },
        query,
        crumbs=[Link(query.where(domain="").url("/search"), "All results")] if only else (),
        collections=shown or [_nothing(text, ranked, context.now())],
        filters=FILTERS,
        pickers=() if query.suffix else _pickers(registry, query),
    )


def _part(domain: Domain, text: str, query: Query) -> Part:
    if not text:
        return Part(domain.key, domain.title, lambda: Collection(Count(0, "no words were given")))
    return Part(domain.key, domain.title, partial(domain.hits, text, query))


def _nothing(text: str, searched: list[Collection], now: float) -> Collection:
    unread = [each for each in searched if any(source.present for source in each.sources)]
    return Collection(
        Count(0, "hits in all domains"),
        key="hits",
        title="Results",
        as_of=now,
        notes=[note for each in unread if each.count.value is None for note in each.notes],
        empty="Nothing holds all of those words. Try fewer, or part of a word."
        if text
        else "Type some words to search conversations, jobs, logs, memory, skills and notes.",
    )


def _pickers(registry: Registry, query: Query) -> list[Picker]:
    menus = {
        "domain": [(each.key, each.title) for each in registry],
        "profile": [(each.name, each.name) for each in registry.context.profiles()],
        "role": [(role, role) for role in ("user", "assistant", "tool")],
    }
    return [
        Picker(each.key, menus[each.key], "All", query.get(each.key), each.label)
        for each in FILTERS
        if each.key in menus
    ]
