"""A profile's model routes as records."""

from hermes.portal.domains.agents.comparison import safe_name
from hermes.portal.domains.agents.snapshot import Agent
from hermes.portal.model import Collection, Count, Field, Record, Source, Status, Tone
from hermes.portal.paging import paged
from hermes.portal.readers.agents.routing import OTHER_SIDE_TASKS, Route, further_than_main
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import source
from hermes.portal.text.endpoints import shown_endpoint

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
    return Collection.of(
        paged(routes, lambda route: _route(context, agent, route, route in leaving)),
        "routes: the main model, and each other place that chooses a provider",
        description=_answer(routes[0], leaving),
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


def _answer(main: Route, leaving: list[Route]) -> str:
    if main.reach == "local":
        return "" if leaving else "By these settings, every call to a model stays on this machine."
    if main.reach == "remote" and not leaving:
        return f"What you and the agent write is sent to {main.endpoint or main.provider}."
    return ""


def _warning(main: Route, leaving: list[Route]) -> str:
    if not leaving:
        return ""
    names = list(dict.fromkeys(map(_mention, leaving)))
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED:] = [f"{len(names) - _MOST_NAMED} more"]
    kept, place = ("local", "machine") if main.reach == "local" else ("on your network", "network")
    return f"The main model is {kept}, but text can leave the {place} through: {', '.join(names)}."


def _mention(route: Route) -> str:
    if route.role == "side task" and route.reach == "automatic" and not route.provider:
        return "side tasks with no provider of their own"
    return f"{route.name} ({route.reach})"


def _route(context: Context, agent: Agent, route: Route, leaves: bool) -> Record:
    ignored = shown_endpoint(route.target.ignored)
    said = (route.target.reason, route.endpoint, ignored and f"Hermes does not use {ignored}")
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
        status=Status(route.reach, "warn" if leaves else TONES[route.reach]),
        fields=[
            Field("role", "Role", route.role, column=False),
            Field("model", "Model", route.model or None),
            Field("provider", "Provider", route.provider or None),
            Field("endpoint", "Endpoint", route.endpoint or None, column=False),
            Field("reach", "Reach", route.reach, column=False),
        ],
    )
