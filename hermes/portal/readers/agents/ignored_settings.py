"""The settings in config.yaml that have no effect, and why."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from hermes.portal.readers.agents.mcp import mcp_servers
from hermes.portal.readers.agents.provider_names import first_text
from hermes.portal.readers.agents.routing import Route
from hermes.portal.readers.config import Config, named_zone, zone_name
from hermes.portal.readers.values import as_mapping
from hermes.portal.sources.context import Context
from hermes.portal.text.endpoints import Distance, distance, shown_endpoint

Why = Literal["zone", "no zones", "shape", "spelling", "fallback", "server", "address", "provider"]

_SHAPES: dict[str, tuple[type, ...]] = {
    "model": (str, int, float, dict),
    "timezone": (str,),
    "custom_providers": (list,),
    **dict.fromkeys(("fallback_providers", "fallback_model"), (list, dict)),
    **dict.fromkeys(("auxiliary", "delegation", "mcp_servers", "providers"), (dict,)),
    **dict.fromkeys(("approvals", "terminal", "memory", "stt", "tts"), (dict,)),
}
_SHAPE_NAMES: dict[type, str] = {dict: "a mapping", list: "a list"}


class Ignored(NamedTuple):
    why: Why
    key: str
    value: str = ""  # safe to show: a name, a shape or an endpoint
    route: Route | None = None


def ignored_settings(
    context: Context, config: Config, routes: Sequence[Route]
) -> Iterator[Ignored]:
    if (zone := zone_name(context, config)) and not named_zone(zone):
        key = "HERMES_TIMEZONE" if context.env.get("HERMES_TIMEZONE", "").strip() else "timezone"
        yield Ignored("zone" if named_zone("Europe/London") else "no zones", key, zone)
    yield from wrong_shapes(config)
    # `models` and `provider` are left out: one letter apart, they mean something else.
    known = {_plain(key): key for key in _SHAPES if key not in ("model", "providers")}
    for key, value in config.settings.items():
        if value and known.get(_plain(key), key) != key:
            yield Ignored("spelling", str(key), known[_plain(key)])
    for key in ("fallback_providers", "fallback_model"):
        given = config.get(key)
        entries = given if isinstance(given, list) else [as_mapping(given)]
        if any(map(_is_incomplete, entries)):
            yield Ignored("fallback", key)
    for server in mcp_servers(config):
        if server.enabled and not server.transport:
            yield Ignored("server", f"mcp_servers.{server.name}")
    for route in routes:
        if route.reach == "unusable":
            yield Ignored("provider", route.key, route.provider, route)
        elif _would_stay_closer(route):
            yield Ignored("address", route.key, shown_endpoint(route.target.ignored), route)


def wrong_shapes(config: Config) -> Iterator[Ignored]:
    for key, known in _SHAPES.items():
        if (value := config.get(key)) and not isinstance(value, known):
            yield Ignored("shape", key, _SHAPE_NAMES.get(type(value), "a single value"))


def _is_incomplete(entry: object) -> bool:
    own = as_mapping(entry)
    is_blank = not any(own.values()) if own else not entry
    return not is_blank and not (first_text(own, "provider") and first_text(own, "model"))


def _would_stay_closer(route: Route) -> bool:
    """Hermes's own setup leaves hosted addresses behind, and those do no harm."""
    meant, real = distance(route.target.ignored), route.target.distance
    return meant is not None and meant < (Distance.INTERNET if real is None else real)


def _plain(key: object) -> str:
    return re.sub(r"[\s_-]|s$", "", str(key).lower())
