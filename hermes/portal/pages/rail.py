"""What surrounds every page: navigation, the profile switch and the right rail. It never waits."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from hermes.portal.domains import KEYS, Domain, Registry
from hermes.portal.domains.agents.reader.kanban import board_href
from hermes.portal.model import Collection, Link
from hermes.portal.pages.attention import badge
from hermes.portal.pages.domain import Frame, Tab, View, profile_tabs
from hermes.portal.pages.favorites import as_it_is_now, favorite_href
from hermes.portal.query import PROFILE, Query
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import signature
from hermes.portal.state import Favorite, Favorites
from hermes.portal.text.mask import mask
from hermes.portal.text.urls import url

RAIL_FAVORITES = 8
_NAVIGATION = {
    "Overview": ("home", "attention", "activity"),
    "Chats": ("sessions", "usage"),
    "Operation": ("cron", "health", "logs", "agents", "board"),
    "Abilities": ("memory", "skills", "plugins"),
    "Your files": ("vault", "graph"),
    "More": ("favorites", "docs"),
}
_LABELS = {"attention": "Needs attention", "favorites": "Favourites", "docs": "Manual"}
_TAKE_PROFILE = ("attention", "activity")
_ALWAYS_USED = ("sessions", "usage", "health", "agents")
_RECOUNT_SECONDS = 5.0
_WATCHED = ("cron/jobs.json", "memories/MEMORY.md", "memories/USER.md", "config.yaml")


def glance(domain: Domain, patience: float = 0.0) -> Collection | None:
    """A domain's overview of all profiles, or None while it is being read for the first time."""
    try:
        held = domain.current(patience)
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
    asked = view.query.get("profile")
    profile = asked or (view.star.profile if view.star else "")
    alarms = badge(registry)
    unused, board = _in_use(registry) or (None, "")
    spend = glance(usage) if "usage" in registry and (usage := registry.at_hand("usage")) else None
    reading = (alarms is None or unused is None) and not context.waits_for_scans

    def href(key: str, domain: Domain | None) -> str:
        """The profile scope stays as it is."""
        if domain and domain.per_profile:
            shows_all = len(context.profiles()) > 1 and not _shows_one_profile(view, registry)
            return context.href(key, None, profile or ("*" if shows_all else ""))
        takes_profile = key in _TAKE_PROFILE or (domain and PROFILE in domain.filters)
        return url(key, profile=asked if takes_profile and asked != "*" else None)

    def tab(key: str) -> Tab:
        if key == "board":
            return Tab(key, "Task board", board)
        domain = registry.at_hand(key) if key in registry else None
        return Tab(
            key,
            domain.title if domain else _LABELS.get(key, key.title()),
            "/" if key == "home" else href(key, domain),
            alarms if key == "attention" and alarms and alarms.value else None,
            key == view.section,
            key in (unused or ()),
        )

    # A program may register domains of its own, or only some of ours.
    own = [key for key in registry.keys if key not in KEYS]
    absent = {key for key in KEYS if key not in registry} | (set() if board else {"board"})
    groups = _NAVIGATION | {"More": (*own, *_NAVIGATION["More"])}
    newest = saved.favorites[::-1][:RAIL_FAVORITES]
    return Frame(
        now=context.now(),
        navigation={
            heading: [tab(key) for key in keys if key not in absent]
            for heading, keys in groups.items()
        },
        profiles=_profile_switch(view, registry, profile),
        spend=[field for field in spend.metrics if field.key.startswith("spent_")] if spend else [],
        favorites=[
            Link(favorite_href(favorite), mask(favorite.title or favorite.id))
            for starred in newest
            if (favorite := as_it_is_now(registry, starred))
        ],
        starred=_saved_star(view, saved.favorites),
        cannot_star=saved.error if saved.newer else favorites.why_not_writable(),
        banner=_banner(context),
        reading=reading or ("usage" in registry and spend is None),
    )


def is_unused(overview: Collection) -> bool:
    return not (overview.count.value or overview.incomplete)


def _in_use(registry: Registry) -> tuple[list[str], str] | None:
    """The domains that have nothing in any home, and the address of the task board, if any."""

    def find() -> tuple[list[str], str]:
        optional = (domain for domain in registry if domain.key not in _ALWAYS_USED)
        unused = [domain.key for domain in optional if is_unused(domain.overview())]
        return unused, board_href(registry.context) if "agents" in registry else ""

    if registry.starting:
        return None
    patience = None if registry.context.waits_for_scans else 0.0
    found = registry.context.cache.latest(
        "in use", find, max_age=_RECOUNT_SECONDS, patience=patience
    )
    return found.value if found else None


def _saved_star(view: View, saved: Sequence[Favorite]) -> Favorite | None:
    stars = [replace(view.star, id=name) for name in view.star_ids if view.star]
    return next((favorite for favorite in saved if any(map(favorite.same, stars))), None)


def _profile_switch(view: View, registry: Registry, shown: str) -> list[Tab]:
    context, per_profile = registry.context, _shows_one_profile(view, registry)
    shown = shown or (context.default_profile if per_profile else "*")
    if not view.record and any(declared.key == "profile" for declared in view.filters):
        return profile_tabs(context, view.path, view.query, shown)
    tabs = profile_tabs(context, url(view.section), Query(), shown)
    if per_profile:
        return tabs
    return [tab._replace(href=url("agents", tab.key.strip("*") or None)) for tab in tabs]


def _shows_one_profile(view: View, registry: Registry) -> bool:
    return view.section in registry and registry[view.section].per_profile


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
