"""Answer `POST /favorites.json`."""

import json
import unicodedata
from dataclasses import replace
from http import HTTPStatus

from hermes.portal.domains import Registry
from hermes.portal.query import Query
from hermes.portal.server.guards import json_body
from hermes.portal.server.messages import Refusal, Request
from hermes.portal.state import Favorite, Favorites, Full, NewerVersion
from hermes.portal.text.aliases import aliased, resolved
from hermes.portal.text.controls import printable
from hermes.portal.text.mask import preview

MAX_ID_LENGTH, MAX_TITLE_LENGTH = 512, 200
_ACTIONS: dict[str, bool | None] = {
    **dict.fromkeys(("add", "star", "on", "true"), True),
    **dict.fromkeys(("remove", "unstar", "off", "false", "delete"), False),
    **dict.fromkeys(("toggle", "flip", "", "none")),
}


def change_favorite(
    request: Request, registry: Registry, favorites: Favorites
) -> dict[str, object]:
    if favorites.path is None:
        raise Refusal(HTTPStatus.CONFLICT, f"stars cannot be saved: {favorites.why_not_writable()}")
    favorite, star = _parse(json_body(request), registry)
    held = any(favorite.same(each) for each in favorites.read().favorites)
    if star or (star is None and not held):
        favorite = _with_title(favorite, registry)
    if not 0 < len(favorite.id) <= MAX_ID_LENGTH:
        raise _bad(f"id must have 1 to {MAX_ID_LENGTH} characters")
    if any(unicodedata.category(each) == "Cc" for each in favorite.id):
        raise _bad("id must not hold control characters")
    try:
        starred, saved, note = favorites.change(favorite, star)
    except Full as error:
        raise _bad(str(error)) from None
    except NewerVersion as error:
        raise Refusal(HTTPStatus.CONFLICT, str(error)) from None
    except OSError as error:
        reason = f"stars cannot be saved in {favorites.path}: {error.strerror or error}"
        raise Refusal(HTTPStatus.INTERNAL_SERVER_ERROR, reason) from None
    return {
        "ok": True,
        "starred": starred,
        "count": len(saved.favorites),
        "path": str(favorites.path),
        "favorites": [{"domain": each.domain, "id": aliased(each.id)} for each in saved.favorites],
        "note": note,
    }


def _parse(body: bytes, registry: Registry) -> tuple[Favorite, bool | None]:
    try:
        asked = json.loads(body.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        raise _bad("the body is not valid UTF-8 JSON") from None
    if not isinstance(asked, dict):
        raise _bad("the body must be a JSON object with domain, id and action")
    action = str(asked.get("action")).strip().lower()
    if action not in _ACTIONS:
        raise _bad("action must be add, remove or toggle")
    domain, record_id, profile = asked.get("domain"), asked.get("id"), asked.get("profile") or ""
    if not isinstance(domain, str) or domain not in registry:
        raise _bad(f"domain must be one of {', '.join(each.key for each in registry)}")
    if not isinstance(record_id, str) or not record_id or not isinstance(profile, str):
        raise _bad("id must be text that is not empty, and profile must be text")
    return Favorite(domain, resolved(record_id), profile=profile.strip("*")), _ACTIONS[action]


def _with_title(favorite: Favorite, registry: Registry) -> Favorite:
    """The title comes from the record, never from the request."""
    try:
        query = Query().where(profile=favorite.profile)
        found = registry[favorite.domain].lookup(favorite.id, query)
    except Exception as error:
        raise Refusal(HTTPStatus.NOT_FOUND, f"the record cannot be read: {error}") from None
    if found is None:
        raise Refusal(HTTPStatus.NOT_FOUND, f"{favorite.domain} has no such record")
    return replace(favorite, title=printable(preview(found.record.title, MAX_TITLE_LENGTH)))


def _bad(reason: str) -> Refusal:
    return Refusal(HTTPStatus.BAD_REQUEST, reason)
