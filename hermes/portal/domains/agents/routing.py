"""A profile's model routes as records."""

from collections.abc import Iterable

from hermes.portal.domains.agents.comparison import safe_name
from hermes.portal.domains.agents.snapshot import Agent
from hermes.portal.model import Collection, Count, Field, Record, Source, Status, Tone
from hermes.portal.paging import paged
from hermes.portal.readers.agents.endpoints_used import gone_remote
from hermes.portal.readers.agents.routing import OTHER_SIDE_TASKS, Route, further_than_main
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import source
from hermes.portal.text.endpoints import host_of, shown_endpoint

TONES: dict[str, Tone] = {
    "local": "ok",
    "remote": "info",
    "automatic": "idle",
    "unknown": "idle",
    "unusable": "bad",
}
_MOST_NAMED = 6


def routing_collection(context: Context, agent: Agent) -> Collection:
    routes, leaving = agent.routes, further_than_main(agent.routes)
    sources = [*config_sources(agent), source("jobs.json", agent.jobs.path)]
    jobs = agent.jobs.problem
    left = {each.route_key for each in gone_remote(context, agent.profile, routes)}
    return Collection.of(
        paged(
            routes, lambda route: _route(context, agent, route, route in leaving, route.key in left)
        ),
        "routes: the main model, and each other place that chooses a provider",
        description="" if leaving or left else _answer(routes),
        extra_counts=[Count(sum(each.reach == kind for each in routes), kind) for kind in TONES],
        sources=sources,
        incomplete=[f"{jobs}."] if jobs and not jobs.missing else [],
        notes=[_warning(routes[0], leaving)],
        heading="Route",
    )


def config_sources(agent: Agent) -> list[Source]:
    """Raises `Unreadable` when config.yaml is."""
    config = agent.config
    if config.problem:
        raise config.problem.again()
    managed = [source("managed config.yaml", config.managed.path)] if config.managed else []
    return [source("config.yaml", config.path, "allow-listed settings only"), *managed]


def _answer(routes: list[Route]) -> str:
    if routes[0].reach == "local":
        return "By these settings, every call to a model stays on this machine."
    remote = (host_of(each.address) or each.provider for each in routes if each.reach == "remote")
    names = _some(remote)
    return f"By these settings, text is sent to: {names}." if names else ""


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    if len(distinct) > _MOST_NAMED:
        distinct[_MOST_NAMED:] = [f"{len(distinct) - _MOST_NAMED} more"]
    return ", ".join(distinct)


def _warning(main: Route, leaving: list[Route]) -> str:
    if not leaving:
        return ""
    names = _some(map(_mention, leaving))
    kept, place = ("local", "machine") if main.reach == "local" else ("on your network", "network")
    return f"The main model is {kept}, but text can leave the {place} through: {names}."


def _mention(route: Route) -> str:
    if route.role == "side task" and route.reach == "automatic" and not route.provider:
        return "side tasks with no provider of their own"
    return f"{route.name} ({route.reach})"


def _route(context: Context, agent: Agent, route: Route, leaves: bool, has_left: bool) -> Record:
    ignored = shown_endpoint(route.target.ignored)
    said = (route.target.reason, route.endpoint, ignored and f"Hermes does not use {ignored}")
    status = Status(route.reach, "warn" if leaves else TONES[route.reach])
    is_job, is_named = route.role == "job", route.key != OTHER_SIDE_TASKS
    return Record(
        safe_name(route.key),
        route.name,
        " · ".join(filter(None, said)),
        badges=[
            route.role if is_named and route.role in ("side task", "job") else "",
            "managed" if agent.config.is_managed(route.key) else "",
        ],
        href=context.href("cron", route.key.removeprefix("job."), agent.name) if is_job else "",
        status=Status("local, but a call left", "warn") if has_left else status,
        fields=[
            Field("role", "Role", route.role, column=False),
            Field("model", "Model", route.model or None),
            Field("provider", "Provider", route.provider or None),
            Field("endpoint", "Endpoint", route.endpoint or None, column=False),
            Field("reach", "Reach", route.reach, column=False),
        ],
    )
