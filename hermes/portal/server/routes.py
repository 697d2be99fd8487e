"""Request in, response out. No socket is needed.

Pages are imported on first use, here and in `cli`, or the first list would come a third later.
"""

import json
import re
import sys
import threading
import time
import traceback
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import unquote, urlencode

from hermes.portal.domains import Domain, Registry
from hermes.portal.domains.base import filters_for, find_record
from hermes.portal.model import Link, Record
from hermes.portal.pages.domain import View, domain_view, record_view, with_gaps
from hermes.portal.query import MAX_LIMIT, BadQuery, DoesNotApply, Filter, Query, parse_query
from hermes.portal.render.as_json import to_json
from hermes.portal.render.assets import ASSETS, asset
from hermes.portal.server import guards
from hermes.portal.server.guards import Refusal, Request, Response, json_body, respond
from hermes.portal.sources.background import answering
from hermes.portal.sources.config import zone_of
from hermes.portal.sources.errors import Unreadable
from hermes.portal.state import Favorite, Favorites, Full, NewerVersion
from hermes.portal.text.controls import printable, without_controls
from hermes.portal.text.mask import aliased, has_alias, mask, preview, resolved
from hermes.portal.text.times import iso_stamp

_REST_SECONDS = 2.0


def look_for_secrets(registry: Registry) -> None:
    context = registry.context
    if "sessions" not in registry:
        return
    if context.is_small():
        _scan(registry)
    elif not (context.waits_for_scans or registry.starting):
        context.cache.latest("secret scan", partial(_scan, registry), max_age=_REST_SECONDS)


def _scan(registry: Registry) -> None:
    sessions = registry["sessions"]
    with suppress(Exception):  # the list of secrets meets the same failure, and shows it
        sessions.begin_scans(sessions.snapshot())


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
    held = any(favorite.same(saved) for saved in favorites.read().favorites)
    if star or (star is None and not held):
        favorite = _with_title(favorite, registry)
    if not 0 < len(favorite.id) <= MAX_ID_LENGTH:
        raise _bad(f"id must have 1 to {MAX_ID_LENGTH} characters")
    if any(unicodedata.category(sign) == "Cc" for sign in favorite.id):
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
        "favorites": [
            {"domain": favorite.domain, "id": aliased(favorite.id)} for favorite in saved.favorites
        ],
        "note": note,
    }


def _parse(body: bytes, registry: Registry) -> tuple[Favorite, bool | None]:
    try:
        asked = json.loads(body)
    except (ValueError, RecursionError):
        raise _bad("the body is not valid UTF-8 JSON") from None
    if not isinstance(asked, dict):
        raise _bad("the body must be a JSON object with domain, id and action")
    action = str(asked.get("action")).strip().lower()
    if action not in _ACTIONS:
        raise _bad("action must be add, remove or toggle")
    domain, record_id, profile = asked.get("domain"), asked.get("id"), asked.get("profile") or ""
    if not isinstance(domain, str) or domain not in registry:
        raise _bad(f"domain must be one of {', '.join(domain.key for domain in registry)}")
    if not isinstance(record_id, str) or not record_id or not isinstance(profile, str):
        raise _bad("id must be text that is not empty, and profile must be text")
    return Favorite(domain, resolved(record_id), profile=profile.strip("*")), _ACTIONS[action]


def _with_title(favorite: Favorite, registry: Registry) -> Favorite:
    """The title comes from the record, never from the request."""
    try:
        query = Query().where(profile=favorite.profile)
        found = find_record(registry[favorite.domain], favorite.id, query)
    except Exception as error:
        raise Refusal(HTTPStatus.NOT_FOUND, f"the record cannot be read: {error}") from None
    if found is None:
        raise Refusal(HTTPStatus.NOT_FOUND, f"{favorite.domain} has no such record")
    return replace(favorite, title=printable(preview(found.record.title, MAX_TITLE_LENGTH)))


def _bad(reason: str) -> Refusal:
    return Refusal(HTTPStatus.BAD_REQUEST, reason)


REFRESH_SECONDS = 2.0
_AUTHORITY = re.compile(r"^https?://[^/?#]*", re.I)
SUFFIXES = (".json", ".csv", ".md")


# Each page is imported when it is first asked for, so that a server starts at once.
_Parse = Callable[[Sequence[Filter]], Query]


class Page(NamedTuple):
    """A view across domains. It answers in every format."""

    view: Callable[["App", _Parse], View | None]


def _home(app: "App", parse: _Parse) -> View:
    from hermes.portal.pages.home import home_view, index_view

    return index_view(app.registry) if parse(()).suffix else home_view(app.registry)


def _search(app: "App", parse: _Parse) -> View:
    from hermes.portal.pages.search import FILTERS, search_view

    return search_view(app.registry, parse(FILTERS), app.policy.base_path)


def _attention(app: "App", parse: _Parse) -> View:
    from hermes.portal.pages.attention import FILTERS, attention_view

    return attention_view(app.registry, parse(FILTERS))


def _activity(app: "App", parse: _Parse) -> View:
    from hermes.portal.pages.activity import activity_view
    from hermes.portal.pages.activity.reader import FILTERS

    return activity_view(app.registry, parse(FILTERS))


def _favorites(app: "App", parse: _Parse) -> View:
    from hermes.portal.pages.favorites import favorites_view

    return favorites_view(app.registry, app.favorites, parse(()))


def _manual(app: "App", name: str) -> View | None:
    from hermes.portal.pages.manual import manual_view

    return manual_view(name, zone_of(app.registry.context))


def _metrics(app: "App", _request: Request) -> Response:
    from hermes.portal.pages.metrics import samples
    from hermes.portal.render.exports import to_prometheus

    return respond(to_prometheus(samples(app.registry)), "text/plain; version=0.0.4")


def _changes(app: "App", _request: Request) -> Response:
    from hermes.portal.pages.rail import change_mark

    return _json({"pulse": change_mark(app.registry.context)})


def _star(app: "App", request: Request) -> Response:

    return _json(change_favorite(request, app.registry, app.favorites))


# All but `/<domain>`, `/<domain>/<id>` and assets. A test holds the manual to this table.
ROUTES: dict[str, Page | Callable[["App", Request], Response]] = {
    "GET /index": Page(_home),
    "GET /search": Page(_search),
    "GET /attention": Page(_attention),
    "GET /activity": Page(_activity),
    "GET /favorites": Page(_favorites),
    "GET /docs": Page(lambda app, _: _manual(app, "index")),
    "GET /metrics": _metrics,
    "GET /pulse.json": _changes,
    "POST /favorites": _star,
    "POST /refresh": lambda app, _: _json(app.refresh()),
}


class App:
    registry: Registry
    favorites: Favorites

    def __init__(
        self, registry: Registry, favorites: Favorites, policy: guards.Policy | None = None
    ) -> None:
        self.registry, self.favorites, self.policy = registry, favorites, policy or guards.Policy()
        self._context = registry.context
        self._built_at = iso_stamp(self._context.now())
        self._refreshed, self._refresh_lock = -REFRESH_SECONDS, threading.Lock()

    def answer(self, request: Request) -> Response:
        request = _from_root(request, self.policy.base_path)
        with answering():
            try:
                guards.require_method(request)
                guards.require_known_host(request, self.policy)
                guards.require_known_user(request, self.policy)
                guards.require_password(request, self.policy)
                return self._post(request) if request.method == "POST" else self._page(request)
            except BadQuery as error:
                return self._refuse(request, Refusal(HTTPStatus.BAD_REQUEST, str(error)))
            except Refusal as refusal:
                return self._refuse(request, refusal)
            except Exception as error:
                print(printable(mask(traceback.format_exc())), file=sys.stderr)
                reason = f"the portal failed: {type(error).__name__}: {error}"
                return self._refuse(request, Refusal(HTTPStatus.INTERNAL_SERVER_ERROR, reason))

    def _page(self, request: Request) -> Response:
        try:
            return self._get(request)
        except DoesNotApply as error:
            # A page's form keeps its sort and its list, which the new filters may not have.
            kept = [pair for pair in request.pairs if pair[0] != error.key]
            if request.path.endswith(SUFFIXES) or kept == request.pairs:
                raise
        return self._page(replace(request, target=f"{request.path}?{urlencode(kept)}"))

    def _get(self, request: Request) -> Response:
        first, _, rest = request.path.removeprefix("/").partition("/")
        if first not in ASSETS:
            look_for_secrets(self.registry)
        name, suffix = _split_suffix(first)
        if first in self.registry and rest.partition("/")[2] == "picture":
            return _picture(self.registry[first], _decoded(rest.partition("/")[0]))
        if rest and "/" not in rest and first in self.registry:
            view, suffix = self._record(self.registry[first], _decoded(rest), request)
        elif rest and first == "docs":
            name, suffix = _split_suffix(rest)
            view = _manual(self, name)
        elif rest:
            view = None
        elif first in ASSETS or first == "favicon.ico":
            return _asset(first.replace(".ico", ".svg"), versioned="?v=" in request.target)
        elif name in self.registry:
            domain = self.registry[name]
            view = domain_view(
                domain, parse_query(request.pairs, filters_for(domain, "list"), suffix)
            )
        elif isinstance(page := ROUTES.get(f"GET /{name or 'index'}"), Page):
            view = page.view(self, lambda filters: parse_query(request.pairs, filters, suffix))
        elif callable(answer := ROUTES.get(f"GET /{first}")):
            return answer(self, request)
        elif f"POST /{name}" in ROUTES:
            raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, "this address takes POST", Allow="POST")
        else:
            view = None
        if view is None:
            raise Refusal(HTTPStatus.NOT_FOUND, f"there is nothing at {_decoded(request.path)}")
        return self._draw(view, suffix, bom=suffix == ".csv" and ("bom", "1") in request.pairs)

    def _record(self, domain: Domain, segment: str, request: Request) -> tuple[View | None, str]:
        """An id can end in a suffix, so the whole segment is tried as an id first."""
        filters = filters_for(domain, "record")
        if has_alias(segment):  # it was given out before a restart; listing gives it out again
            domain.collections(Query({"profile": ("*",)}, limit=MAX_LIMIT))
            segment = resolved(segment)
        record_id, suffix = _split_suffix(segment)
        if suffix:
            query = parse_query(request.pairs, filters, "")
            try:
                if find_record(domain, segment, query):
                    record_id, suffix = segment, ""
            except Exception:
                pass  # opening the record meets the same failure, and shows it
        return record_view(domain, record_id, parse_query(request.pairs, filters, suffix)), suffix

    def _draw(
        self, view: View, suffix: str, status: int = HTTPStatus.OK, bom: bool = False
    ) -> Response:
        view = with_gaps(view, self._context)
        for record in view.records():
            record.mask_again()
        base, headers = self.policy.base_path, _doubts(view, suffix)
        if suffix == ".json":
            document: dict[str, object] = {"built_at": self._built_at, **view.document}
            if causes := _incomplete(view, suffix):
                document["incomplete"] = causes
            text = to_json(document, view.zone, base, view.query.compact)
            response = respond(text, "application/json", status, headers)
        elif suffix == ".md":
            from hermes.portal.render.exports import to_markdown

            response = respond(to_markdown(view), "text/markdown", status, headers)
        elif suffix != ".csv":
            from hermes.portal.pages.rail import frame_for
            from hermes.portal.render.as_html import to_html

            frame = frame_for(view, self.registry, self.favorites)
            response = respond(
                without_controls(to_html(view, frame, base)), "text/html", status, headers
            )
        elif view.collections:
            from hermes.portal.render.exports import to_csv

            response = respond(to_csv(view.collections[0], base, bom), "text/csv", status, headers)
        else:
            raise Refusal(HTTPStatus.NOT_FOUND, "this page has no collection to export")
        return Response(
            status, response.body, response.headers, _incomplete(view, suffix), view.query.ignored
        )

    def _post(self, request: Request) -> Response:
        if not callable(answer := ROUTES.get(f"POST {request.path.removesuffix('.json')}")):
            name = _split_suffix(request.path.removeprefix("/").partition("/")[0])[0] or "index"
            reason = "only /favorites.json and /refresh.json take POST"
            if name in self.registry or ROUTES.keys() & {f"GET /{name}", f"GET {request.path}"}:
                raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, reason, Allow="GET, HEAD")
            raise Refusal(HTTPStatus.NOT_FOUND, reason)
        guards.require_same_site(request, self.policy)
        return answer(self, request)

    def refresh(self) -> dict[str, object]:
        with self._refresh_lock:
            if time.monotonic() - self._refreshed < REFRESH_SECONDS:
                reason = f"wait {REFRESH_SECONDS:g} seconds between refreshes"
                raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, reason, Retry_After="2")
            self._refreshed = time.monotonic()
        now, note = self._context.now(), "every source is read again when it is next asked for"
        forgotten = self.registry.forget()
        return {"ok": True, "forgotten": forgotten, "as_of": iso_stamp(now), "note": note}

    def _refuse(self, request: Request, refusal: Refusal) -> Response:
        status, reason, path = refusal.status, mask(str(refusal), 2000), request.path
        wants_json = request.method == "POST" or path.endswith(".json")
        if wants_json and status != HTTPStatus.MISDIRECTED_REQUEST:
            body = to_json({"ok": False, "error": reason})
            return respond(body, "application/json", status, refusal.headers)
        # Whoever was turned away at the door must not see the rail, and neither can a failure.
        if status not in (HTTPStatus.NOT_FOUND, HTTPStatus.BAD_REQUEST) or path.endswith(".csv"):
            return respond(printable(reason) + "\n", "text/plain", status, refusal.headers)
        record = Record(
            "error", status.phrase, f"{reason[:1].upper()}{reason[1:]}.", links=_WAYS_OUT
        )
        return self._draw(
            View("/", status.phrase, zone_of(self._context), record=record, scope=""), "", status
        )


_WAYS_OUT = (Link("/", "Go to the home page"), Link("/search", "Search"))


def _from_root(request: Request, base: str) -> Request:
    """A proxy may send a whole URL, and may or may not strip the base path."""
    target = _AUTHORITY.sub("", request.target)
    if base and target.startswith(base) and target[len(base) : len(base) + 1] in ("", "/", "?"):
        target = target.removeprefix(base)
    target = target if target.startswith("/") else f"/{target}"
    return request if target == request.target else replace(request, target=target)


def _incomplete(view: View, suffix: str) -> tuple[str, ...]:
    shown = [view.overview, *(view.collections[:1] if suffix == ".csv" else view.collections)]
    return tuple(
        dict.fromkeys(
            cause for collection in shown if collection for cause in collection.incomplete
        )
    )


def _doubts(view: View, suffix: str) -> dict[str, str]:
    """An empty or short file would pass for the whole list, so the cause goes with it."""
    causes: Sequence[str] = _incomplete(view, suffix)
    if suffix == ".csv" and view.collections and view.collections[0].count.value is None:
        causes = view.collections[0].notes
    named = {"Hermes-Unavailable": causes, "Hermes-Ignored": view.query.ignored}
    return {name: ascii(mask(" ".join(own), 500))[1:-1] for name, own in named.items() if own}


def _json(document: object) -> Response:
    return respond(to_json(document), "application/json")


def _split_suffix(segment: str) -> tuple[str, str]:
    suffix = next((suffix for suffix in SUFFIXES if segment.endswith(suffix)), "")
    return segment.removesuffix(suffix), suffix


def _decoded(segment: str) -> str:
    try:
        return resolved(unquote(segment, errors="surrogatepass"))
    except UnicodeDecodeError:
        return unquote(segment)


def _picture(domain: Domain, record_id: str) -> Response:
    try:
        found = domain.picture(record_id)
    except Unreadable as error:
        raise Refusal(HTTPStatus.NOT_FOUND, f"{record_id} is not shown: {error.cause}") from None
    if not found:
        raise Refusal(HTTPStatus.NOT_FOUND, f"there is no picture {record_id}")
    return respond(*found, headers={"Content-Type": found[1]})


def _asset(name: str, versioned: bool) -> Response:
    caching = "private, max-age=31536000, immutable" if versioned else "no-cache"
    return respond(asset(name), ASSETS[name][0], headers={"Cache-Control": caching})
