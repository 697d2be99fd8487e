"""A profile's model routes and MCP servers as records."""

from hermes.portal.domains.agents.comparison import safe_name
from hermes.portal.domains.agents.snapshot import Agent
from hermes.portal.model import Collection, Count, Field, Record, Source, Status, Tone
from hermes.portal.paging import paged
from hermes.portal.readers.agents.routing import (
    OTHER_SIDE_TASKS,
    McpServer,
    Route,
    further_than_main,
    mcp_servers,
)
from hermes.portal.sources.files import source

_TONES: dict[str, Tone] = {
    "local": "ok",
    "remote": "info",
    "automatic": "idle",
    "unknown": "idle",
    "unusable": "warn",
}
_MOST_NAMED = 6


def routing_collection(agent: Agent) -> Collection:
    sources = _readable_config(agent)
    routes, leaving = agent.routes, further_than_main(agent.routes)
    return Collection.of(
        paged(routes, lambda route: _route(route, route in leaving)),
        "routes: the main model, subagents, side tasks and fallbacks",
        extra_counts=[Count(sum(each.reach == kind for each in routes), kind) for kind in _TONES],
        sources=sources,
        notes=[_warning(routes[0], leaving)],
        heading="Route",
    )


def mcp_collection(agent: Agent) -> Collection:
    sources = _readable_config(agent)
    return Collection.of(
        paged(mcp_servers(agent.config), _server),
        "entries of mcp_servers, by name only, as their commands and addresses can hold keys",
        sources=sources,
        heading="Server",
        empty="None is configured. `hermes mcp add` adds one.",
    )


def _warning(main: Route, leaving: list[Route]) -> str:
    if not leaving:
        return ""
    names = [_mention(each) for each in leaving[:_MOST_NAMED]]
    names += [f"{len(leaving) - _MOST_NAMED} more"] if len(leaving) > _MOST_NAMED else []
    kept, place = ("local", "machine") if main.reach == "local" else ("on your network", "network")
    return f"The main model is {kept}, but text can leave the {place} through: {', '.join(names)}."


def _mention(route: Route) -> str:
    name = "side tasks that are not pinned" if route.key == OTHER_SIDE_TASKS else route.name
    return f"{name} ({route.reach})"


def _route(route: Route, leaves: bool) -> Record:
    return Record(
        safe_name(route.key),
        route.name,
        " · ".join(filter(None, (route.target.reason, route.endpoint))),
        badges=[route.role if route.key.startswith("auxiliary.") else ""],
        status=Status(route.reach, "warn" if leaves else _TONES[route.reach]),
        fields=[
            Field("role", "Role", route.role, column=False),
            Field("model", "Model", route.model or None),
            Field("provider", "Provider", route.provider or None),
            Field("endpoint", "Endpoint", route.endpoint or None, column=False),
            Field("reach", "Reach", route.reach, column=False),
        ],
    )


def _server(server: McpServer) -> Record:
    return Record(
        safe_name(server.name),
        server.name,
        status=Status("enabled", "info") if server.enabled else Status("disabled", "idle"),
        fields=[
            Field("transport", "Reached by", server.transport or None),
            Field("enabled", "Enabled", server.enabled, column=False),
        ],
    )


def _readable_config(agent: Agent) -> list[Source]:
    if agent.config.problem:
        raise agent.config.problem.again()
    return [source("config.yaml", agent.config.path, "allow-listed settings only")]
