"""Where a profile's model calls go, from an allow-list of config.yaml."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from hermes.portal.readers.config import Config
from hermes.portal.readers.values import as_flag, as_mapping, as_text
from hermes.portal.text.endpoints import Distance, distance, shown_endpoint

Role = Literal["main", "side task", "subagents", "fallback"]
Reach = Literal["local", "remote", "automatic"]

OTHER_SIDE_TASKS = "auxiliary"
SIDE_TASKS = frozenset(
    """vision web_extract compression skills_hub approval mcp title_generation memory_query_rewrite
    tts_audio_tags triage_specifier kanban_decomposer profile_describer goal_judge curator monitor
    background_review moa_reference moa_aggregator""".split()  # noqa: SIM905
)
_ON_THIS_MACHINE = ("lmstudio", "lm-studio", "lm_studio")
_NEED_AN_ENDPOINT = ("custom", "local", "ollama", "vllm", "llamacpp", "llama.cpp", "llama-cpp")
_PLACES = ("On this machine", "On another machine of a private network", "On the internet")
_NOT_PINNED = (
    "Not pinned: the main model is tried first, then any provider that Hermes has a key for"
)


@dataclass(frozen=True)
class Route:
    key: str  # its place in config.yaml
    role: Role
    name: str
    model: str = ""
    provider: str = ""
    address: str = field(default="", repr=False)  # may hold a login; show `endpoint`
    distance: Distance | None = None  # None when Hermes decides as it runs
    reason: str = ""

    @property
    def endpoint(self) -> str:
        return shown_endpoint(self.address)

    @property
    def reach(self) -> Reach:
        if self.distance is None:
            return "automatic"
        return "local" if self.distance == Distance.MACHINE else "remote"


@dataclass(frozen=True)
class McpServer:
    name: str
    transport: str
    enabled: bool


def routes_of(config: Config) -> list[Route]:
    """The main model first, then subagents, side tasks and fallbacks."""
    main = main_route(config)
    return [main, *_subagents(config, main), *_side_tasks(config, main), *_fallbacks(config, main)]


def main_route(config: Config) -> Route:
    given = config.get("model")
    own = as_mapping(given)
    named = own.get("default")
    if isinstance(named, dict):  # a whole {provider, model} pair saved where the id belongs
        own = {**own, "default": None, **named}
    model = _first(own, "default", "model", "name") or as_text(given).strip()
    provider = _pinned(_first(own, "provider") or _first(config.settings, "provider"))
    address = _address(own) or _first(config.settings, "base_url", "api_base")
    return _placed(Route("model", "main", "Main model", model, provider, address), config, None)


def named_endpoints(config: Config) -> dict[str, str]:
    """The address behind each name under `providers` and `custom_providers`."""
    listed = {_first(each, "name"): each for each in _mappings(config.get("custom_providers"))}
    entries = {**listed, **as_mapping(config.get("providers"))}
    addresses = {str(name): _address(as_mapping(each)) for name, each in entries.items()}
    return {name: address for name, address in addresses.items() if address}


def mcp_servers(config: Config) -> list[McpServer]:
    found = []
    for name, given in as_mapping(config.get("mcp_servers")).items():
        own = as_mapping(given)
        transport = "url" if own.get("url") else "command" if own.get("command") else ""
        found.append(McpServer(str(name), transport, as_flag(own.get("enabled"), True)))
    return found


def further_than_main(routes: list[Route]) -> list[Route]:
    """The routes that can send text further than a main model that is kept close."""
    limit = routes[0].distance
    if limit is None or limit == Distance.INTERNET:
        return []
    return [each for each in routes if each.distance is None or each.distance > limit]


def _subagents(config: Config, main: Route) -> list[Route]:
    route = _route("delegation", "subagents", "Subagents", as_mapping(config.get("delegation")))
    if route.provider or route.address:
        return [_placed(route, config, main)]
    return [_following(route, main)] if route.model else []


def _side_tasks(config: Config, main: Route) -> list[Route]:
    found = []
    for task, own in as_mapping(config.get("auxiliary")).items():
        if not isinstance(own, dict):
            continue
        route = _route(f"auxiliary.{task}", "side task", str(task), own)
        placed = _placed(route, config, main)
        if not route.provider and not route.address:
            placed = replace(route, reason=_NOT_PINNED)
        elif placed.reach == "local" and not (route.provider or _first(own, "api_key", "key_env")):
            reason = "Hermes passes over an endpoint that comes with neither a provider nor a key"
            placed = replace(route, reason=reason)
        found.append(placed)
    if SIDE_TASKS - {each.name for each in found}:
        name = "Other side tasks" if found else "Side tasks"
        found.append(Route(OTHER_SIDE_TASKS, "side task", name, reason=_NOT_PINNED))
    return found


def _fallbacks(config: Config, main: Route) -> list[Route]:
    found: dict[tuple[str, str, str], Route] = {}
    for own in _mappings(config.get("fallback_providers")) + _mappings(
        config.get("fallback_model")
    ):
        number = len(found) + 1
        route = _route(f"fallback.{number}", "fallback", f"Fallback {number}", own)
        if _first(own, "provider") and route.model:
            same = route.provider.lower(), route.model.lower(), route.address.rstrip("/").lower()
            found.setdefault(same, _placed(route, config, main))
    return list(found.values())


def _placed(route: Route, config: Config, main: Route | None) -> Route:
    """Work out how far a route's calls travel."""
    provider = route.provider.lower()
    if not route.address:
        named = {_slug(name): address for name, address in named_endpoints(config).items()}
        route = replace(route, address=named.get(_slug(provider.removeprefix("custom:")), ""))
    if route.address:
        far = distance(route.address)
        if far is None:
            return replace(route, reason="The host is not known until Hermes runs")
        if route.model.endswith((":cloud", "-cloud")) and ":11434" in route.address:
            reason = "Ollama passes its cloud models on to the internet"
            return replace(route, distance=Distance.INTERNET, reason=reason)
        return replace(route, distance=far, reason=_PLACES[far])
    shares_endpoint = main and main.address and provider in (main.provider.lower(), "custom")
    if main and provider and (provider == "main" or shares_endpoint):
        return _following(route, main)
    if provider in _ON_THIS_MACHINE:
        return replace(route, distance=Distance.MACHINE, reason="On this machine by default")
    if not provider:
        return replace(
            route, reason="No provider is set, so Hermes picks one that it has a key for"
        )
    if provider in _NEED_AN_ENDPOINT or provider.startswith("custom:") or "${" in provider:
        return replace(route, reason="The endpoint is not in config.yaml")
    return replace(route, distance=Distance.INTERNET, reason="A hosted provider")


def _following(route: Route, main: Route) -> Route:
    reason = "Goes where the main model goes"
    return replace(route, address=main.address, distance=main.distance, reason=reason)


def _route(key: str, role: Role, name: str, own: dict[Any, Any]) -> Route:
    model, provider = _pinned(_first(own, "model")), _pinned(_first(own, "provider"))
    return Route(key, role, name, model, provider, _address(own))


def _address(own: dict[Any, Any]) -> str:
    return _first(own, "base_url", "api_base", "url", "api")


def _first(own: dict[Any, Any], *keys: str) -> str:
    return next((text for key in keys if (text := as_text(own.get(key)).strip())), "")


def _pinned(value: str) -> str:
    return "" if value.lower() == "auto" else value


def _slug(name: str) -> str:
    return name.strip().lower().replace(" ", "-")


def _mappings(value: object) -> list[dict[Any, Any]]:
    return [
        each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)
    ]
