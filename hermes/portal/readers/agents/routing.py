"""Every place in a profile that chooses a provider, and where its calls go."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from hermes.portal.readers.agents.provider_names import first_text
from hermes.portal.readers.agents.providers import (
    ANY_KEY,
    HOSTED,
    ON_THIS_MACHINE,
    Choice,
    Reach,
    Target,
    agent_target,
    at,
    call_target,
    for_model,
    furthest,
    job_target,
    main_choice,
    main_target,
    unless_used,
    vision_target,
)
from hermes.portal.readers.config import Config
from hermes.portal.readers.cron.job_status import is_active
from hermes.portal.readers.cron.jobs import Job
from hermes.portal.readers.values import as_flag, as_mapping
from hermes.portal.text.endpoints import Distance, shown_endpoint

Role = Literal["main", "side task", "subagents", "fallback", "mixture", "channel", "job", "service"]

OTHER_SIDE_TASKS = "auxiliary"
SIDE_TASKS = frozenset(
    """vision web_extract compression skills_hub approval mcp title_generation memory_query_rewrite
    tts_audio_tags triage_specifier kanban_decomposer profile_describer goal_judge curator monitor
    background_review moa_reference moa_aggregator""".split()  # noqa: SIM905
)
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
    """The main model first."""
    main = main_route(config)
    return [
        main,
        *_fallbacks(config),
        *_mixtures(config),
        *_subagents(config, main),
        *_channels(config),
        *_jobs(config, jobs),
        *_services(config),
        *_side_tasks(config, main),
    ]


def main_route(config: Config) -> Route:
    choice = main_choice(config)
    is_mixture = choice.provider.lower() == "moa"
    target = _agent(config, choice) if is_mixture else main_target(config)
    return _route("model", "main", "Main model", choice, target)


def further_than_main(routes: list[Route]) -> list[Route]:
    """The routes that can send text further than a main model that is kept close."""
    limit = routes[0].target.distance
    if limit is None or limit == Distance.INTERNET:
        return []
    usable = (each for each in routes if each.reach != "unusable")
    return [e for e in usable if e.target.distance is None or e.target.distance > limit]


def _agent(config: Config, choice: Choice) -> Target:
    """A mixture of agents (`moa`) sends the text to every model of the preset that it names."""
    if choice.provider.lower() != "moa":
        return agent_target(config, choice.provider, choice.address)
    preset = as_mapping(as_mapping(config.get("moa.presets")).get(choice.model))
    slots = _slots(preset)
    is_whole = "aggregator" in slots and len(slots) > 1  # or Hermes fills it with hosted models
    targets = [for_model(_agent(config, each), each.model) for each in slots.values()]
    far = furthest(targets if is_whole else [HOSTED])
    return Target(far.reach, "A mixture of models, judged by the furthest", distance=far.distance)


def _slots(preset: dict[Any, Any]) -> dict[str, Choice]:
    given = enumerate(_mappings(preset.get("reference_models")), 1)
    slots = {f"reference {number}": own for number, own in given}
    slots["aggregator"] = as_mapping(preset.get("aggregator"))
    chosen = {name: Choice.of(own)._replace(address="") for name, own in slots.items()}
    return {k: e for k, e in chosen.items() if e.model and e.provider.lower() not in ("", "moa")}


def _mixtures(config: Config) -> Iterator[Route]:
    for preset, own in as_mapping(config.get("moa.presets")).items():
        for slot, choice in _slots(as_mapping(own)).items():
            key, name = f"moa.{preset}.{slot.replace(' ', '.')}", f"Mixture {preset}, {slot}"
            yield _route(key, "mixture", name, choice, _agent(config, choice))


def _fallbacks(config: Config) -> Iterator[Route]:
    given = _mappings(config.get("fallback_providers")) + _mappings(config.get("fallback_model"))
    distinct: dict[tuple[str, ...], Choice] = {}
    for choice in _complete(given):
        distinct.setdefault(tuple(each.lower().rstrip("/") for each in choice), choice)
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


def _channels(config: Config) -> Iterator[Route]:
    found = {}
    for section in (config.get("gateway.platforms"), config.get("platforms"), config.settings):
        for platform, own in as_mapping(section).items():
            for channel, given in as_mapping(as_mapping(own).get("channel_overrides")).items():
                found[platform, channel] = Choice.of(as_mapping(given))._replace(address="")
    for (platform, channel), choice in found.items():
        if choice.provider:
            key, name = f"channel.{platform}.{channel}", f"{platform} channel {channel}"
            yield _route(key, "channel", name, choice, _agent(config, choice))


def _jobs(config: Config, jobs: Sequence[Job]) -> Iterator[Route]:
    for job in jobs:
        if (job.provider or job.base_url) and is_active(job) and not job.no_agent:
            choice = Choice(job.model, job.provider, job.base_url)
            is_mixture = job.provider.lower() == "moa" and not job.base_url
            target = _agent(config, choice) if is_mixture else job_target(config, *choice[1:])
            yield _route(f"job.{job.id}", "job", job.name, choice, target)


def _services(config: Config) -> Iterator[Route]:
    for section, (name, local, hosted) in _SERVICES.items():
        settings = as_mapping(config.get(section))
        provider = first_text(settings, "provider").lower()
        if not provider or not as_flag(settings.get("enabled"), True):
            continue
        own = as_mapping(settings.get(provider))
        address = first_text(own, "base_url")
        lacks_key = (section, provider) == ("stt", "openai") and not own.get("api_key")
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
    for task, own in tasks.items():
        key, choice = f"auxiliary.{task}", Choice.of(own)
        if task in _RUN_AS_AGENTS:
            is_pinned = choice.provider and choice.model
            target = _agent(config, choice) if is_pinned else _following(main, choice.address)
            if task == "background_review" and target.reach == "unusable":
                target = _following(main, choice.address)
        else:
            target = _side_task(config, task, own)
        found.append(_route(key, "side task", task, choice, target))
        chain = own.get("fallback_chain")
        for number, spare in enumerate(_complete(chain if type(chain) is list else []), 1):
            place, name = f"{key}.fallback_chain.{number}", f"{task}, fallback {number}"
            found.append(_route(place, "fallback", name, spare, _call(config, spare)))
    if SIDE_TASKS - tasks.keys():
        name = "Other side tasks" if found else "Side tasks"
        found.append(_route(OTHER_SIDE_TASKS, "side task", name, Choice(), _NOT_PINNED))
    return sorted(found, key=lambda each: each.target == _NOT_PINNED)


def _side_task(config: Config, task: str, own: dict[Any, Any]) -> Target:
    choice = Choice.of(own)
    if choice.address and first_text(own, "api_key", "key_env", "api_key_env"):
        return at(choice.address)
    if choice.provider.lower() == "openai":
        return at(choice.address) if choice.address else HOSTED
    if choice.address and not choice.provider:
        reason = "Hermes ignores an endpoint that comes with neither a provider nor a key"
        return Target("automatic", reason, ignored=choice.address)
    if task == "vision" and choice.provider:
        return vision_target(config, choice.provider, choice.address)
    return _call(config, choice)


def _call(config: Config, choice: Choice) -> Target:
    return call_target(config, choice.provider, choice.address) if choice.provider else _NOT_PINNED


def _following(main: Route, ignored: str = "") -> Target:
    return main.target._replace(reason="Goes where the main model goes", ignored=ignored)


def _route(key: str, role: Role, name: str, choice: Choice, target: Target) -> Route:
    return Route(key, role, name, choice.model, choice.provider, for_model(target, choice.model))


def _complete(entries: Sequence[object]) -> list[Choice]:
    """Hermes skips a fallback that lacks a provider or a model."""
    given = (as_mapping(each) for each in entries)
    return [Choice.of(e) for e in given if first_text(e, "provider") and first_text(e, "model")]


def _mappings(value: object) -> list[dict[Any, Any]]:
    return [e for e in (value if isinstance(value, list) else [value]) if isinstance(e, dict)]
