"""What surrounds every page: navigation, the profile switch and the right rail. It never waits."""

from contextlib import suppress

from hermes.portal.domains import Domain, Registry
from hermes.portal.model import Collection, Field, Link
from hermes.portal.pages.favorites import favorite_href, still_exists
from hermes.portal.pages.view import Frame, Tab, View
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import signature
from hermes.portal.state import Favorites
from hermes.portal.text.mask import mask
from hermes.portal.text.urls import url

RAIL_FAVORITES = 8
READING = Field("count", "Still reading", None, "count", shown="reading…")
_PAGES = (("home", "Home", "/"), ("attention", "Needs attention", "/attention"))
_MORE = (("favorites", "Favourites", "/favorites"), ("docs", "Manual", "/docs"))
_WATCHED = ("cron/jobs.json", "memories/MEMORY.md", "memories/USER.md", "config.yaml")


def glance(domain: Domain, patience: float = 0.0) -> Collection | None:
    """A domain's overview of all profiles, or None while it is being read for the first time."""
    try:
        held = domain.at_hand(patience)
    except Exception:
        return domain.overview()
    return domain.overview(held=held) if held else None


def change_mark(context: Context) -> str:
    """A short value that changes when a conversation, job, memory or setting does."""
    marks: list[object] = []
    for profile in context.profiles():
        marks += [signature(f"{profile.path}/{name}") for name in _WATCHED]
        with suppress(Unreadable):
            marks.append(context.store(profile.store_path).token())
    return f"{hash(tuple(marks)) % 2**64:016x}"


def frame_for(view: View, registry: Registry, favorites: Favorites) -> Frame:
    context, saved = registry.context, favorites.read()
    profile = view.query.get("profile") or (view.star.profile if view.star else "")
    at_hand = {key: registry.at_hand(key) for key in registry.keys}
    overviews = {key: glance(domain) if domain else None for key, domain in at_hand.items()}
    domains = [
        Tab(
            key,
            domain.title if domain else key.title(),
            context.href(key, None, profile) if domain and domain.per_profile else url(key),
            domain.figure_in(overview) if domain and (overview := overviews[key]) else READING,
            key == view.section,
        )
        for key, domain in at_hand.items()
    ]
    newest = saved.favorites[::-1][:RAIL_FAVORITES]
    usage = overviews.get("usage")
    return Frame(
        now=context.now(),
        pages=[Tab(*page, current=page[0] == view.section) for page in (*_PAGES, *_MORE)],
        domains=domains,
        profiles=_profile_switch(view, registry, profile),
        spend=[each for each in usage.metrics if each.key.startswith("spent_")] if usage else [],
        favorites=[
            Link(favorite_href(each), mask(each.title or each.id))
            for each in newest
            if still_exists(registry, each)
        ],
        starred=any(view.star.same(each) for each in saved.favorites) if view.star else False,
        cannot_star=saved.error if saved.newer else favorites.why_not_writable(),
        banner=_banner(context),
        reading=None in overviews.values(),
    )


def _profile_switch(view: View, registry: Registry, shown: str) -> list[Tab]:
    names = [profile.name for profile in registry.context.profiles()]
    takes_profile = not view.record and any(each.key == "profile" for each in view.filters)
    per_profile = view.section in registry and registry[view.section].per_profile
    shown = shown or (registry.context.default_profile if per_profile else "*")

    def href(name: str) -> str:
        if takes_profile:
            return view.query.where(profile=name).url(view.path)
        if per_profile:
            return url(view.section, profile=name)
        return url("agents", None if name == "*" else name)

    return [
        Tab(name, "All profiles" if name == "*" else name, href(name), current=name == shown)
        for name in ("*", *names)
        if len(names) > 1
    ]


def _banner(context: Context) -> str:
    if context.options.demo:
        return "**Demo.** Everything here is made up, and is removed when the portal stops."
    if context.home.found:
        return ""
    tried = " and ".join(f"`{path}`" for path in context.home.tried)
    return (
        f"**No Hermes home was found** at {tried}. Point at one with `--hermes-home PATH`, "
        "or start with `--demo` to look around a made-up one."
    )
