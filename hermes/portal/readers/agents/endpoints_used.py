"""Where a profile's calls really went, by its store, held against its routes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from hermes.portal.readers.agents.provider_names import built_in
from hermes.portal.readers.agents.providers import HOSTED, Target, at, for_model
from hermes.portal.readers.agents.routing import Route
from hermes.portal.readers.config import read_config
from hermes.portal.readers.state_db.spend import MAIN_TASK
from hermes.portal.readers.values import as_int, as_text
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.sources.schema import Database, Table
from hermes.portal.text.endpoints import origin, shown_endpoint
from hermes.portal.text.times import EARLIEST, LATEST, epoch_time

_ROUTE = ("billing_provider", "billing_base_url", "model", "api_call_count")
_USAGE = Table("session_model_usage", ("session_id", *_ROUTE, "task", "last_seen"))
_SESSIONS = Table("sessions", ("id", *_ROUTE, "started_at"))
_NOT_RECORDED = Target("unknown", "Hermes did not record the endpoint")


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

    @property
    def route_key(self) -> str:
        return "model" if self.task == MAIN_TASK else f"auxiliary.{self.task}"

    def took(self, route: Route) -> bool:
        if route.address and self.target.address:
            same_place = origin(route.address) == origin(self.target.address)
        else:
            same_place = _provider(route.provider) == _provider(self.provider)
        return same_place and _bare(route.model) in ("", _bare(self.model))


def endpoints_used(context: Context, profile: Profile) -> list[Use]:
    """Newest first. Raises `Unreadable`."""
    return context.read_store(profile.store_path, "endpoints used", _read)


def gone_remote(context: Context, profile: Profile, routes: Sequence[Route]) -> list[Use]:
    """The calls that left this machine since the config changed, though their route is local."""
    local = {e.key for e in routes if e.reach == "local" and e.role in ("main", "side task")}
    if not local:
        return []
    since, found = read_config(context, profile.path).changed_at or 0, []
    # The calls of subagents, jobs and channels are stored as the main model's.
    chosen = [each for each in routes if each.role in ("subagents", "job", "channel")]
    for use in _if_readable(context, profile):
        has_left = use.target.reach == "remote" and (use.last_at or 0) > since
        is_chosen = use.task == MAIN_TASK and any(map(use.took, chosen))
        if use.route_key in local and has_left and not is_chosen:
            found.append(use)
    return found


def main_last_answered(context: Context, profile: Profile, routes: Sequence[Route]) -> float:
    """The time of the last call that no other route accounts for, or 0."""
    others = [each for each in routes[1:] if each.role not in ("side task", "service")]
    turns = (each for each in _if_readable(context, profile) if each.task == MAIN_TASK)
    own = (e for e in turns if e.took(routes[0]) or not any(map(e.took, others)))
    return max((each.last_at or 0 for each in own), default=0)


def _if_readable(context: Context, profile: Profile) -> list[Use]:
    """An unreadable store has a finding of its own."""
    try:
        return endpoints_used(context, profile)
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
    for use in sorted(map(_use, rows), key=lambda each: -(each.last_at or 0)):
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
    task, provider, address, model = (as_text(each).strip() for each in row[:4])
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
