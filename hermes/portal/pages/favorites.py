"""The page of starred records."""

from dataclasses import replace

from hermes.portal.domains import Registry
from hermes.portal.domains.parts import Part, assemble
from hermes.portal.model import Collection, Field, Record, Status, paged
from hermes.portal.pages.domain import View
from hermes.portal.query import Query
from hermes.portal.sources.config import zone_of
from hermes.portal.sources.files import source
from hermes.portal.state import Favorite, Favorites
from hermes.portal.text.mask import aliased, mask
from hermes.portal.text.times import iso_time
from hermes.portal.text.urls import url


def favorite_href(favorite: Favorite) -> str:
    return url(favorite.domain, favorite.id, profile=favorite.profile)


def as_it_is_now(registry: Registry, favorite: Favorite) -> Favorite | None:
    """With its record's present title; None only when the record is known to be gone."""
    if favorite.domain not in registry:
        return None
    try:
        domain = registry.at_hand(favorite.domain)
        if not (domain and (held := domain.current(patience=0))):
            return favorite
        found = domain.page(held.snapshot, favorite.id, Query().where(profile=favorite.profile))
    except Exception:
        return favorite
    return replace(favorite, title=found.record.title) if found else None


def favorites_view(registry: Registry, favorites: Favorites, query: Query) -> View:
    saved, refusal, context = favorites.read(), favorites.why_not_writable(), registry.context
    starred = saved.favorites

    def record(favorite: Favorite) -> Record:
        present = as_it_is_now(registry, favorite)
        return Record(
            favorite.id,
            (present or favorite).title or favorite.id,
            href=favorite_href(favorite) if present else "",
            status=None if present else Status("gone", "idle"),
            star=(favorite.domain, favorite.id, favorite.profile),
            fields=[
                Field("domain", "Domain", favorite.domain),
                Field("profile", "Profile", favorite.profile or None),
                Field("added_at", "Starred", iso_time(favorite.added_at), "time"),
            ],
        )

    def listing() -> Collection:
        return Collection.of(
            paged(starred[::-1], record),
            "records that were starred, newest first",
            sources=[source("favourites", favorites.path)] if favorites.path else [],
            notes=[saved.error, refusal and f"Stars cannot be saved: {refusal}."],
            empty="Nothing is starred yet. Open any record and press its star.",
        )

    return View(
        "/favorites",
        "Favourites",
        zone_of(context),
        {
            "writable": not refusal and not saved.newer,
            "path": str(favorites.path or ""),
            "error": saved.error,
            "count": len(starred),
            "favorites": [
                {
                    "domain": favorite.domain,
                    "id": aliased(favorite.id),
                    "title": mask(favorite.title),
                    "added_at": favorite.added_at,
                    "profile": favorite.profile,
                }
                for favorite in starred
            ],
        },
        query,
        summary="The records you starred. They are the only thing that the portal writes.",
        section="favorites",
        scope="",
        collections=assemble(
            [Part("favorites", "Starred", listing)], query, "/favorites", context.now()
        ),
    )
