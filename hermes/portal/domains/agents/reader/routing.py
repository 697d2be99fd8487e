"""Every place in a profile that chooses a provider, and where its calls really went."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from hermes.portal.domains.agents.reader.providers import (
    ANY_KEY,
    HOSTED,
    ON_THIS_MACHINE,
    Choice,
    Reach,
    Target,
    agent_target,
    at,
    built_in,
    call_target,
    first_text,
    for_model,
    furthest,
    main_choice,
    main_target,
    unless_used,
    vision_target,
)
from hermes.portal.domains.logs.reader.scan import Logged, Matches, records_holding
from hermes.portal.sources.config import Config
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.sources.jobs import Job
from hermes.portal.sources.release import Release
from hermes.portal.sources.sqlite import Database, Table
from hermes.portal.store.spend import MAIN_TASK
from hermes.portal.text.times import EARLIEST, LATEST, epoch_time
from hermes.portal.text.urls import Distance, origin, shown_endpoint
from hermes.portal.text.values import as_flag, as_int, as_mapping, as_text, as_texts

Role = Literal["main", "side task", "subagents", "fallback", "mixture", "channel", "job", "service"]

OTHER_SIDE_TASKS = "auxiliary"
SIDE_TASKS = frozenset(
    """vision web_extract compression skills_hub approval mcp title_generation memory_query_rewrite
    tts_audio_tags triage_specifier kanban_decomposer profile_describer goal_judge curator monitor
    background_review moa_reference moa_aggregator""".split()  # noqa: SIM905
)
WEBHOOKS = "hooks.outbound"
FOLLOWS_MAIN = "Goes where the main model goes"
_RUN_AS_AGENTS = ("curator", "background_review")
_NOT_PINNED = Target(
    "automatic", "Tries the main model first, then any provider that Hermes has a key for"
)
# Section: its name, its providers on this machine, its hosted ones (* takes a base_url).
_SERVICES = {
    "stt": (
        "Speech to text",
        "local local_command",
        "groq mistral openai* xai* elevenlabs* deepinfra*",
    ),
    "tts": (
        "Text to speech",
        "neutts kittentts piper",
        "edge elevenlabs mistral openai* xai* minimax* gemini* deepinfra*",
    ),
    "image_gen": ("Images", "", "fal krea openai openai-codex openrouter nous xai deepinfra"),
    "video_gen": ("Video", "", "fal xai deepinfra"),
    "memory": ("Memory provider", "holographic", ""),
}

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


@dataclass(frozen=True)
class Route:
    key: str  # its place in config.yaml, or `job.<id>`
    role: Role
    name: str
    model: str
    provider: str
    target: Target = field(repr=False)

    @property
    def address(self) -> str:
        """It may hold a login; show `endpoint`."""
        return self.target.address

    @property
    def endpoint(self) -> str:
        return shown_endpoint(self.address)

    @property
    def reach(self) -> Reach:
        return self.target.reach


def routes_of(config: Config, jobs: Sequence[Job] = ()) -> list[Route]:
    """The main model first. With no known release, only what holds on both is stated."""
    if config.release.has_new_rules is not None:
        return _routes(config, jobs)
    old = _routes(replace(config, release=Release(has_new_rules=False)), jobs)
    new = _routes(replace(config, release=Release(has_new_rules=True)), jobs)
    earlier = {route.key: route for route in old}
    return [_agreed(earlier.get(route.key, route), route) for route in new]


def _agreed(old: Route, new: Route) -> Route:
    if old.reach in (new.reach, "automatic"):
        return old
    reason = "This depends on the release of Hermes, which is not known"
    return replace(new, target=Target("automatic", reason, new.address))


def _routes(config: Config, jobs: Sequence[Job]) -> list[Route]:
    choice = main_choice(config)
    is_mixture = choice.provider.lower() == "moa"
    target = _agent(config, choice) if is_mixture else main_target(config)
    main = _route("model", "main", "Main model", choice, target)
    return [
        main,
        *_fallbacks(config),
        *_mixtures(config),
        *_subagents(config, main),
        *_channels(config, main),
        *_jobs(config, jobs, main),
        *_services(config),
        *_webhooks(config),
        *_side_tasks(config, main),
    ]


def further_than_main(routes: list[Route]) -> list[Route]:
    """The routes that can send text further than a main model that is kept close."""
    limit = routes[0].target.distance
    if limit is None or limit == Distance.INTERNET:
        return []
    usable = (route for route in routes if route.reach != "unusable")
    return [
        route for route in usable if route.target.distance is None or route.target.distance > limit
    ]


def _agent(config: Config, choice: Choice) -> Target:
    """A mixture of agents (`moa`) sends the text to every model of the preset that it names."""
    if choice.provider.lower() != "moa":
        return agent_target(config, choice.provider, choice.address)
    preset = as_mapping(as_mapping(config.get("moa.presets")).get(choice.model))
    slots = _slots(preset)
    is_whole = "aggregator" in slots and len(slots) > 1  # or Hermes fills it with hosted models
    targets = [for_model(_agent(config, slot), slot.model) for slot in slots.values()]
    far = furthest(targets if is_whole else [HOSTED])
    return Target(far.reach, "A mixture of models, judged by the furthest", distance=far.distance)


def _slots(preset: dict[Any, Any]) -> dict[str, Choice]:
    given = enumerate(_mappings(preset.get("reference_models")), 1)
    slots = {f"reference {number}": own for number, own in given}
    slots["aggregator"] = as_mapping(preset.get("aggregator"))
    chosen = {name: Choice.of(own)._replace(address="") for name, own in slots.items()}
    return {
        k: slot
        for k, slot in chosen.items()
        if slot.model and slot.provider.lower() not in ("", "moa")
    }


def _mixtures(config: Config) -> Iterator[Route]:
    for preset, own in as_mapping(config.get("moa.presets")).items():
        for slot, choice in _slots(as_mapping(own)).items():
            key, name = f"moa.{preset}.{slot.replace(' ', '.')}", f"Mixture {preset}, {slot}"
            yield _route(key, "mixture", name, choice, _agent(config, choice))


def _fallbacks(config: Config) -> Iterator[Route]:
    given = _mappings(config.get("fallback_providers")) + _mappings(config.get("fallback_model"))
    distinct: dict[tuple[str, ...], Choice] = {}
    for choice in _complete(given):
        distinct.setdefault(tuple(part.lower().rstrip("/") for part in choice), choice)
    for number, choice in enumerate(distinct.values(), 1):
        # One set of rules applies when the main model cannot start, the other when it fails later.
        target = furthest([_agent(config, choice), _call(config, choice)])
        yield _route(f"fallback.{number}", "fallback", f"Fallback {number}", choice, target)


def _subagents(config: Config, main: Route) -> Iterator[Route]:
    own = as_mapping(config.get("delegation"))
    choice = Choice.of(own)
    if choice.address and choice.provider.lower() not in ("bedrock", "vertex", "google"):
        target = at(choice.address)
    elif choice.provider:
        target = unless_used(_agent(config, choice._replace(address="")), choice.address)
    elif first_text(own, "provider"):  # "auto" is not the same as none here
        target = ANY_KEY
    else:
        target = _following(main)
    if any(choice) or target == ANY_KEY:
        yield _route("delegation", "subagents", "Subagents", choice, target)


def platform_settings(config: Config) -> Iterator[tuple[str, str, dict[Any, Any]]]:
    """Each section that may be a platform's: its key, its name, and its settings with `extra`."""
    for prefix in ("gateway.platforms.", "gateway.", "platforms.", ""):
        sections = as_mapping(config.get(prefix[:-1])) if prefix else config.settings
        for platform, section in sections.items():
            own = as_mapping(section)
            yield f"{prefix}{platform}", platform, as_mapping(own.get("extra")) | own


def _channels(config: Config, main: Route) -> Iterator[Route]:
    found = {}
    for _, platform, own in platform_settings(config):
        for channel, given in as_mapping(own.get("channel_overrides")).items():
            key, name = f"channel.{platform}.{channel}", f"{platform} channel {channel}"
            found[key] = name, Choice.of(as_mapping(given))._replace(address="")
        for alias, given in as_mapping(own.get("model_routes")).items():
            if (choice := Choice.of(as_mapping(given))).model:
                found[f"model_routes.{alias}"] = f"API server model {alias}", choice
    for key, (name, choice) in found.items():
        if any(choice):
            target = at(choice.address) if choice.address else _chosen(config, choice, main)
            yield _route(key, "channel", name, choice, target)


def _jobs(config: Config, jobs: Sequence[Job], main: Route) -> Iterator[Route]:
    own = as_mapping(config.get("cron")) if config.release.has_new_rules else {}
    usual = Choice.of({"model": own.get("model"), "provider": own.get("model_provider")})
    if any(usual):
        name = "Jobs with no model of their own"
        yield _route("cron", "job", name, usual, _chosen(config, usual, main))
    for job in jobs:
        if (job.model or job.provider or job.base_url) and job.is_active and not job.no_agent:
            choice = Choice(job.model or usual.model, job.provider or usual.provider, job.base_url)
            yield _route(f"job.{job.id}", "job", job.name, choice, _chosen(config, choice, main))


def _chosen(config: Config, choice: Choice, main: Route) -> Target:
    if choice.provider.lower() == "auto":
        choice = choice._replace(provider="")
    if choice.provider or choice.address:
        return for_model(_agent(config, choice), choice.model or main.model)
    return _following(main)


def _webhooks(config: Config) -> Iterator[Route]:
    """Hermes posts each of their events there, with the input of tools."""
    listed = config.get("hooks.outbound") if config.release.has_new_rules else None
    for number, own in enumerate(_mappings(listed) if isinstance(listed, list) else (), 1):
        address, events = first_text(own, "url"), own.get("events")
        if address.lower().startswith("http") and events and isinstance(events, list):
            name = f"Webhook for {', '.join(as_texts(events))}"
            yield _route(f"{WEBHOOKS}.{number}", "service", name, Choice(), at(address))


def _services(config: Config) -> Iterator[Route]:
    for section, (name, local, hosted) in _SERVICES.items():
        settings = as_mapping(config.get(section))
        speaks = section == "tts" and as_flag(config.get("voice.auto_tts"), False)
        provider = first_text(settings, "provider").lower() or ("edge" if speaks else "")
        if not provider or not as_flag(settings.get("enabled"), True):
            continue
        own = as_mapping(settings.get(provider))
        address = first_text(own, "base_url")
        lacks_key = (section, provider) == ("stt", "openai") and not own.get("api_key")
        lacks_key = lacks_key and not config.release.has_new_rules
        if provider in local.split():
            target = ON_THIS_MACHINE
        elif address and f"{provider}*" in hosted.split() and not lacks_key:
            target = at(address)
        elif provider in hosted.replace("*", "").split():
            target = unless_used(HOSTED, address)
        else:
            target = Target("unknown", "A plugin or a command, with settings of its own")
        choice = Choice(first_text(own, "model", "model_id"), provider)
        yield _route(section, "service", name, choice, target)


def _side_tasks(config: Config, main: Route) -> list[Route]:
    tasks = {str(k): v for k, v in as_mapping(config.get("auxiliary")).items() if type(v) is dict}
    older = as_mapping(config.get("curator.auxiliary"))
    if _complete([older]) and not _complete([tasks.get("curator", {})]):
        tasks["curator"] = older
    found = []
    stays = config.release.has_new_rules and main.provider
    unpinned = _following(main) if stays else _NOT_PINNED
    for task, own in tasks.items():
        key, choice = f"auxiliary.{task}", Choice.of(own)
        if task in _RUN_AS_AGENTS:
            is_pinned = choice.provider and choice.model
            target = _agent(config, choice) if is_pinned else _following(main, choice.address)
            if task == "background_review" and target.reach == "unusable":
                target = _following(main, choice.address)
        else:
            target = _side_task(config, task, own) or unpinned._replace(ignored=choice.address)
        found.append(_route(key, "side task", task, choice, target))
        chain = own.get("fallback_chain")
        for number, spare in enumerate(_complete(chain if type(chain) is list else []), 1):
            place, name = f"{key}.fallback_chain.{number}", f"{task}, fallback {number}"
            found.append(_route(place, "fallback", name, spare, _call(config, spare)))
    if SIDE_TASKS - tasks.keys():
        name = "Other side tasks" if found else "Side tasks"
        found.append(_route(OTHER_SIDE_TASKS, "side task", name, Choice(), unpinned))
    return sorted(found, key=lambda route: route.target == unpinned)


def _side_task(config: Config, task: str, own: dict[Any, Any]) -> Target | None:
    """None when it has no provider of its own. An endpoint counts only with a provider or a key."""
    choice = Choice.of(own)
    if choice.address and first_text(own, "api_key", "key_env", "api_key_env"):
        return at(choice.address)
    if choice.provider.lower() == "openai":
        return at(choice.address) if choice.address else HOSTED
    if not choice.provider:
        return None
    if task == "vision":
        return vision_target(config, choice.provider, choice.address)
    return _call(config, choice)


def _call(config: Config, choice: Choice) -> Target:
    return call_target(config, choice.provider, choice.address) if choice.provider else _NOT_PINNED


def _following(main: Route, ignored: str = "") -> Target:
    return main.target._replace(reason=FOLLOWS_MAIN, ignored=ignored)


def _route(key: str, role: Role, name: str, choice: Choice, target: Target) -> Route:
    return Route(key, role, name, choice.model, choice.provider, for_model(target, choice.model))


def _complete(entries: Sequence[object]) -> list[Choice]:
    """Hermes skips a fallback that lacks a provider or a model."""
    given = (as_mapping(entry) for entry in entries)
    return [
        Choice.of(own) for own in given if first_text(own, "provider") and first_text(own, "model")
    ]


def _mappings(value: object) -> list[dict[Any, Any]]:
    return [
        item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)
    ]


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


def endpoints_used(context: Context, profile: Profile) -> list[Use]:
    """Newest first. Raises `Unreadable`."""
    return context.read_store(profile.store_path, "endpoints used", _read)


def gone_remote(
    context: Context, profile: Profile, config: Config, routes: Sequence[Route]
) -> list[Use]:
    """The calls that left this machine since the config changed, though their route is local."""
    if not any(route.reach == "local" for route in routes):
        return []
    since, found = config.changed_at or 0, []
    # The calls of subagents, jobs and channels are stored as the main model's.
    chosen = [route for route in routes if route.role in ("subagents", "job", "channel")]
    for use in _if_readable(context, profile):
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


def main_last_answered(context: Context, profile: Profile, routes: Sequence[Route]) -> float:
    """The time of the last call that no other route accounts for, or 0."""
    others = [route for route in routes[1:] if route.role not in ("side task", "service")]
    turns = (use for use in _if_readable(context, profile) if use.task == MAIN_TASK)
    own = (use for use in turns if use.took(routes[0]) or not any(map(use.took, others)))
    return max((use.last_at or 0 for use in own), default=0)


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


class Switches(NamedTuple):
    first: Logged
    last: Logged
    times: int
    to: str
    cause: str  # blank when the log gives none


def fallback_log(context: Context, profile: Profile, routes: Sequence[Route]) -> Matches:
    has_fallback = any(route.key == "fallback.1" for route in routes)
    return records_holding(context, profile, *_TEXTS) if has_fallback else Matches()


def switches_after(log: Matches, routes: Sequence[Route], since: float) -> Switches | None:
    """Away from the main model; a job with a provider of its own says nothing of that."""
    own_route = {route.key for route in routes if route.role == "job" and route.provider}
    found, to, cause = [], "", ""
    for record in (record for record in log.records if (record.at or 0) > since):
        if said := _CAUSE.match(record.message):
            cause = said[1]
        said = _SWITCH.match(record.message)
        if said and f"job.{said['job']}" not in own_route:
            found.append(record)
            to = said["to"]
    return Switches(found[0], found[-1], len(found), to, cause) if found else None
