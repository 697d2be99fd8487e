"""Where a profile's calls really went, by its usage rows and its logs."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from hermes.portal.domains.agents.reader.profiles import Agent
from hermes.portal.domains.agents.reader.routing import (
    FOLLOWS_MAIN,
    HOSTED,
    OTHER_SIDE_TASKS,
    Route,
    Target,
    at,
    built_in,
    for_model,
)
from hermes.portal.domains.logs.reader.scan import Logged, Matches, records_holding
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.sqlite import Database, Table
from hermes.portal.store.spend import MAIN_TASK
from hermes.portal.text.times import EARLIEST, LATEST, epoch_time
from hermes.portal.text.urls import origin, shown_endpoint
from hermes.portal.text.values import as_int, as_text

_ROUTE = ("billing_provider", "billing_base_url", "model", "api_call_count")
_USAGE = Table("session_model_usage", ("session_id", *_ROUTE, "task", "last_seen"))
_SESSIONS = Table("sessions", ("id", *_ROUTE, "started_at"))
_NOT_RECORDED = Target("unknown", "Hermes did not record the endpoint")
_TEXTS = (
    *("Fallback provider resolved: ", "Fallback activated: ", "': fallback resolved to "),
    *("Primary provider ", "trying fallback", " — using fallback "),
)
_SWITCH = re.compile(
    r"(?:Fallback provider resolved: |Fallback activated: .* → |Job '(?P<job>.*)': fallback "
    r"resolved to |Primary provider .*Falling (?:through to fallback:|back to) "
    r"|Profile .* — using fallback )(?P<to>.*?)(?:\. Top up|$)"
)
_CAUSE = re.compile(
    r"(?:Primary provider|Job '.*': primary(?: provider)?|Profile \S+:) (.*?)(?: —|,|\.) "
    r"(?:trying fallback|Falling |using fallback)"
)


class Use(NamedTuple):
    """The calls for one task to one model at one endpoint."""

    task: str
    provider: str
    model: str
    target: Target
    calls: int | None
    last_at: float | None
    session: str  # the one with the last call

    @property
    def endpoint(self) -> str:
        return shown_endpoint(self.target.address)

    def route_in(self, routes: Sequence[Route]) -> Route:
        """The one that is set for its task."""
        key = "model" if self.task == MAIN_TASK else f"auxiliary.{self.task}"
        by_key = {route.key: route for route in routes}
        return by_key.get(key) or by_key.get(OTHER_SIDE_TASKS) or routes[0]

    def took(self, route: Route) -> bool:
        if route.address and self.target.address:
            same_place = origin(route.address) == origin(self.target.address)
        else:
            same_place = _provider(route.provider) == _provider(self.provider)
        return same_place and _bare(route.model) in ("", _bare(self.model))


def endpoints_used(agent: Agent) -> list[Use]:
    """Newest first. Raises `Unreadable`."""
    return agent.context.read_store(agent.profile.store_path, "endpoints used", _read)


def gone_remote(agent: Agent) -> list[Use]:
    """The calls that left this machine since the config changed, though their route is local."""
    routes = agent.routes
    if not any(route.reach == "local" for route in routes):
        return []
    since, found = agent.config.changed_at or 0, []
    # The calls of subagents, jobs and channels are stored as the main model's.
    chosen = [route for route in routes if route.role in ("subagents", "job", "channel")]
    for use in _if_readable(agent):
        has_left = use.target.reach == "remote" and (use.last_at or 0) > since
        is_chosen = use.task == MAIN_TASK and any(map(use.took, chosen))
        if has_left and not is_chosen and use.route_in(routes).reach == "local":
            found.append(use)
    return found


def is_by_hand(use: Use, strays: Sequence[Use], routes: Sequence[Route]) -> bool:
    """Hermes takes no main model that config.yaml does not name, so a person chose it."""
    if use.task == MAIN_TASK:
        named = (route.model for route in routes if route.role in ("main", "fallback"))
        return bool(use.model) and _bare(use.model) not in map(_bare, named)
    turns = (turn for turn in strays if turn.task == MAIN_TASK and turn.endpoint == use.endpoint)
    follows = use.route_in(routes).target.reason == FOLLOWS_MAIN
    return follows and any(is_by_hand(turn, strays, routes) for turn in turns)


def _main_last_answered(agent: Agent) -> float:
    """The time of the last call that no other route accounts for, or 0."""
    main, *rest = agent.routes
    others = [route for route in rest if route.role not in ("side task", "service")]
    for use in _if_readable(agent):
        if use.task == MAIN_TASK and (use.took(main) or not any(map(use.took, others))):
            return use.last_at or 0
    return 0


def _if_readable(agent: Agent) -> list[Use]:
    """An unreadable store has a finding of its own."""
    try:
        return endpoints_used(agent)
    except Unreadable:
        return []


def _read(db: Database) -> list[Use]:
    rows, without_usage = list[Any](), ""
    if "session_id" in db.columns(_USAGE.name):
        rows += _grouped(db, db.select(_USAGE), "task", "last_seen", "session_id")
        task = db.column(_USAGE.name, "task")
        known = f"SELECT session_id FROM {_USAGE.name} WHERE session_id NOTNULL"
        known += f" AND coalesce({task}, '') = ''"
        # By way of the index, since a session's row holds its whole system prompt.
        without_usage = f" WHERE rowid IN (SELECT rowid FROM sessions WHERE id NOT IN ({known}))"
    rows += _grouped(db, db.select(_SESSIONS) + without_usage, "NULL", "started_at", "id")
    merged: dict[object, Use] = {}
    for use in sorted(map(_use, rows), key=lambda use: -(use.last_at or 0)):
        if not (use.provider or use.target.address or use.calls):
            continue  # a session that never called a model
        key = use.task, use.provider, use.model, use.endpoint
        if newer := merged.get(key):
            use = newer._replace(calls=(newer.calls or 0) + (use.calls or 0) or None)
        merged[key] = use
    return list(merged.values())


def _grouped(db: Database, rows: str, task: str, time: str, session: str) -> list[Any]:
    last = f"max(CASE WHEN {time} BETWEEN {EARLIEST} AND {LATEST} THEN {time} END)"
    route = f"{task}, billing_provider, billing_base_url, model"
    figures = f"total(api_call_count), {last}, {session}"
    return db.all(f"SELECT {route}, {figures} FROM ({rows}) GROUP BY 1, 2, 3, 4")


def _use(row: Sequence[object]) -> Use:
    task, provider, address, model = (as_text(cell).strip() for cell in row[:4])
    if address.lower().startswith("http"):
        target = for_model(at(address), model)
    else:
        is_hosted = built_in(provider.lower()) not in ("", "custom", "lmstudio")
        target = HOSTED if is_hosted else _NOT_RECORDED
    calls, last = as_int(row[4]) or None, epoch_time(row[5])
    return Use(task or MAIN_TASK, provider, model, target, calls, last, as_text(row[6]))


def _provider(name: str) -> str:
    return built_in(name.lower()) or name.lower()


def _bare(model: str) -> str:
    """Hermes adds or drops the maker's prefix, and swaps dots for dashes, to suit the provider."""
    return model.rpartition("/")[2].lower().replace(".", "-")


def fallback_log(agent: Agent) -> Matches:
    has_fallback = any(route.key == "fallback.1" for route in agent.routes)
    return records_holding(agent.context, agent.profile, *_TEXTS) if has_fallback else Matches()


def switches_of(agent: Agent) -> tuple[list[Logged], str, str]:
    """Each switch since the main model last answered, the last one's model, and its cause."""
    # A job with a provider of its own says nothing of the main model.
    own_route = {route.key for route in agent.routes if route.role == "job" and route.provider}
    records = fallback_log(agent).records
    since = _main_last_answered(agent) if records else 0
    found, to, cause = [], "", ""
    for record in (record for record in records if (record.at or 0) > since):
        if said := _CAUSE.match(record.message):
            cause = said[1]
        said = _SWITCH.match(record.message)
        if said and f"job.{said['job']}" not in own_route:
            found.append(record)
            to = said["to"]
    return found, to, cause
