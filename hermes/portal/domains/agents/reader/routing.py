"""Every place in a profile that chooses a provider, and where Hermes then sends the call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from hermes.portal.sources.config import Config
from hermes.portal.sources.jobs import Job
from hermes.portal.sources.release import Release
from hermes.portal.text.urls import Distance, distance, host_of, shown_endpoint
from hermes.portal.text.values import as_flag, as_mapping, as_text, as_texts

# Each provider, then its other names. 0.19 refuses those with * for side tasks.
_PROVIDERS = """
alibaba dashscope* alibaba-cloud* qwen-dashscope*
alibaba-coding-plan alibaba_coding* alibaba-coding* alibaba_coding_plan* dashscope-coding*
anthropic claude claude-code claude-oauth*
arcee arcee-ai* arceeai*
azure-foundry azure* azure-ai* azure-ai-foundry*
bedrock aws* aws-bedrock* amazon* amazon-bedrock*
copilot github github-copilot github-model github-models
copilot-acp github-copilot-acp copilot-acp-agent
custom ollama* local* vllm* llamacpp* llama.cpp* llama-cpp*
deepinfra deep-infra deepinfra-ai
deepseek deepseek-chat*
fireworks fireworks-ai fw
gemini google google-gemini google-ai-studio
gmi gmi-cloud gmicloud
huggingface hf* hugging-face* huggingface-hub*
kilocode kilo* kilo-code* kilo-gateway*
kimi-coding kimi moonshot kimi-for-coding*
kimi-coding-cn kimi-cn moonshot-cn
lmstudio lm-studio* lm_studio*
minimax mini-max*
minimax-cn minimax-china minimax_cn
minimax-oauth minimax_oauth* minimax-oauth-io* minimax-portal* minimax-global*
nous nous-portal* nousresearch*
novita novita-ai novitaai
nvidia nvidia-nim*
ollama-cloud ollama_cloud*
openai-codex codex openai_codex*
opencode-go go* opencode_go* opencode-go-sub*
opencode-zen opencode* opencode_zen* zen*
openrouter or*
qwen-oauth qwen* qwen-portal* qwen-cli*
stepfun step* stepfun-coding-plan*
tencent-tokenhub tencent tokenhub tencent-cloud tencentmaas
upstage solar
vertex google-vertex* vertex-ai* gcp-vertex* vertexai*
xai grok x-ai x.ai
xai-oauth x-ai-oauth* grok-oauth* xai-grok-oauth*
xiaomi mimo* xiaomi-mimo*
zai glm z-ai z.ai zhipu
"""
_WITH_ONE_NAME = """
actual ai-gateway alibaba-cn alibaba-coding-plan-cn alibaba-token-plan alibaba-token-plan-cn
commandcode commandcode-anthropic meta-ai nebius-token-factory openai-api router solstice
tencent-tokenplan
"""
_NAMES = {name: name for name in _WITH_ONE_NAME.split()} | {
    name: line.split()[0] for line in _PROVIDERS.splitlines() for name in line.split()
}

Reach = Literal["local", "remote", "automatic", "unknown", "unusable"]

_PLACES = ("On this machine", "On another machine of a private network", "On the internet")
_TAKE_NO_ADDRESS = ("xai-oauth", "qwen-oauth", "minimax-oauth", "copilot-acp", "bedrock", "vertex")
_IGNORE_MODEL_ADDRESS = (*_TAKE_NO_ADDRESS, "nous", "openai-codex", "copilot", "solstice")
_ANTHROPIC_HOSTS = (".anthropic.com", ".claude.com", ".azure.com")
_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")  # noqa: S104

Role = Literal["main", "side task", "subagents", "fallback", "mixture", "channel", "job", "service"]

OTHER_SIDE_TASKS = "auxiliary"
SIDE_TASKS = frozenset(
    """vision web_extract compression skills_hub approval mcp title_generation memory_query_rewrite
    tts_audio_tags triage_specifier kanban_decomposer profile_describer goal_judge curator monitor
    background_review moa_reference moa_aggregator""".split()  # noqa: SIM905
)
FOLLOWS_MAIN = "Goes where the main model goes"
_RUN_AS_AGENTS = ("curator", "background_review")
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


def built_in(name: str) -> str:
    """The provider that a lower-case name stands for, or ""."""
    return _NAMES.get(name) or _NAMES.get(f"{name}*", "")


def named_endpoints(config: Config) -> dict[str, str]:
    """The address behind each name under `providers` and `custom_providers`."""
    return {name: address for name, _, address in reversed(list(_entries(config)))}


def named_endpoint(config: Config, provider: str) -> str:
    """The address of the entry that a provider names. None can take a built-in provider's name."""
    if provider != "custom" and built_in(provider) == provider:
        return ""
    wanted = _slug(provider.removeprefix("custom:"))
    for name, own, address in _entries(config):
        is_named = wanted in (_slug(name), _slug(first_text(own, "name")))
        if wanted and is_named and as_flag(own.get("enabled"), True):
            return address
    return ""


def first_text(own: dict[Any, Any], *keys: str) -> str:
    return next((text for key in keys if (text := as_text(own.get(key)).strip())), "")


def _entries(config: Config) -> Iterator[tuple[str, dict[Any, Any], str]]:
    listed = _mappings(config.get("custom_providers"), only_a_list=True)
    by_name = [(first_text(own, "name"), own) for own in listed]
    for name, own in (*config.section("providers").items(), *by_name):
        if isinstance(own, dict) and (address := first_text(own, "api", "url", "base_url")):
            yield str(name), own, address


def _slug(name: str) -> str:
    return name.strip().lower().replace(" ", "-")


class Target(NamedTuple):
    reach: Reach
    reason: str
    address: str = ""  # may hold a login
    distance: Distance | None = None
    ignored: str = ""  # an address that is set, and that Hermes does not use


class Choice(NamedTuple):
    """What one place in config.yaml asks for. "auto" is blank."""

    model: str = ""
    provider: str = ""
    address: str = ""

    @classmethod
    def of(cls, own: dict[Any, Any]) -> "Choice":
        model, provider = (_unless_auto(first_text(own, key)) for key in ("model", "provider"))
        return cls(model, provider, first_text(own, "base_url"))


HOSTED = Target("remote", "A hosted provider", distance=Distance.INTERNET)
ON_THIS_MACHINE = Target("local", _PLACES[0], distance=Distance.MACHINE)
ANY_KEY = Target("automatic", "No provider is set, so Hermes picks one that it has a key for")
_NOT_PINNED = Target(
    "automatic", "Tries the main model first, then any provider that Hermes has a key for"
)
_MAY_BE_REFUSED = Target("automatic", "Hermes may not accept this provider here")
_NO_ENDPOINT = Target(
    "automatic", "config.yaml has no endpoint for it: Hermes takes one from .env, or a hosted one"
)


def main_choice(config: Config) -> Choice:
    given = config.get("model")
    own = as_mapping(given)
    if isinstance(named := own.get("default"), dict):  # a whole pair saved where the id belongs
        own = {**own, "default": None, **named}
    # A managed model that is only a name replaces the whole section, older top-level keys too.
    replaced = config.managed and isinstance(config.managed.get("model"), str)
    top = {} if replaced else config.settings
    return Choice(
        first_text(own, "default", "model", "name") or as_text(given).strip(),
        _unless_auto(first_text(own, "provider") or first_text(top, "provider")),
        first_text(own, "base_url")
        or first_text(top, "base_url", "api_base")
        or first_text(own, "api_base"),
    )


def main_target(config: Config) -> Target:
    main = main_choice(config)
    return unless_used(agent_target(config, main.provider), main.address)


def agent_target(config: Config, provider: str, address: str = "") -> Target:
    """`address` is one given with the provider. model.base_url has stricter rules of its own."""
    name, main = provider.lower(), main_choice(config)
    known, main_name = built_in(name), main.provider.lower()
    if not as_flag(as_mapping(config.section("providers").get(name)).get("enabled"), True):
        return Target("unusable", "This provider is switched off under providers")
    if known != "vertex" and (named := named_endpoint(config, name)):
        return at(address or named)
    if name and not known:
        return _unrecognised(name)
    if address:
        return unless_used(HOSTED if known in _TAKE_NO_ADDRESS else at(address), address)
    if not name:
        return at(main.address) if main.address and not main_name else ANY_KEY
    if known == "custom":
        if name.startswith("llama") and config.release.has_new_rules:
            return ON_THIS_MACHINE._replace(reason="The llama.cpp server that Hermes runs")
        trusted = built_in(main_name) == "custom" or host_of(main.address) in _LOOPBACK
        return at(main.address) if main.address and trusted else _NO_ENDPOINT
    if main.address and built_in(main_name) == known:
        if main_name != known and config.release.has_new_rules:  # by another of its names
            return _not_predicted(main.address)
        if main_name == known and _uses_model_address(config, known, main.address):
            return at(main.address)
    return _by_default(known)


def _vision(config: Config, choice: Choice) -> Target:
    """With an address, a provider that is not in Hermes's catalogue counts as `custom`."""
    name = choice.provider.lower()
    if not choice.address or built_in(name) == name != "vertex":
        return _call(config, choice)
    if (
        built_in(name.partition(":")[0]) == "custom"
        or name == "main"
        or named_endpoint(config, name)
    ):
        return at(choice.address)
    return _MAY_BE_REFUSED if f"{name}*" in _NAMES else _not_predicted(choice.address)


def _how_far(target: Target) -> tuple[int, int]:
    order = ("unusable", "local", "unknown", "automatic", "remote")
    return order.index(target.reach), target.distance or 0


def at(address: str) -> Target:
    far = distance(address)
    if far is None:
        return Target("automatic", "The host is not known until Hermes runs", address)
    return Target("local" if far == Distance.MACHINE else "remote", _PLACES[far], address, far)


def for_model(target: Target, model: str) -> Target:
    is_ollama = ":11434" in target.address or (":" in model and target.distance is not None)
    if is_ollama and model.endswith((":cloud", "-cloud")) and target.distance != Distance.INTERNET:
        reason = "Ollama passes its cloud models on to the internet"
        return Target("remote", reason, target.address, Distance.INTERNET)
    return target


def unless_used(target: Target, address: str) -> Target:
    """Note an address that is set, when the call goes to another host."""
    is_unused = target.distance is not None and address != target.address
    return target._replace(ignored=address) if is_unused else target


def _call_target(config: Config, given: str, address: str) -> Target:
    main, is_new = main_choice(config), config.release.has_new_rules
    name = given.removeprefix("custom:") or "custom"
    if name == "main":
        name = main.provider.lower() or "custom"
    known = built_in(name) if is_new else _NAMES.get(name, "")
    if known == "custom":
        if address:
            return at(address)
        # Some calls are handed the main model's endpoint, and others look `custom` up.
        custom = agent_target(config, "custom")
        is_shared = custom.address and custom.address == main_target(config).address
        return custom if is_shared else _NO_ENDPOINT
    if known in ("nous", "openai-codex", "xai-oauth") or (known == "openrouter" and not is_new):
        return HOSTED
    if named := named_endpoint(config, given) or named_endpoint(config, name):
        return at(address if address and is_new else named)
    if built_in(name) and not known:
        return Target("unusable", f"Hermes does not accept the provider {name} here")
    if not known:
        return _unrecognised(name)
    # 0.22 takes only some of the names that 0.19 refuses.
    if name not in _NAMES or known in ("qwen-oauth", "minimax-oauth", "vertex", "solstice"):
        return _MAY_BE_REFUSED
    if known in ("anthropic", "minimax", "minimax-cn"):
        meant = address or (main.address if built_in(main.provider.lower()) == known else "")
        return _not_predicted(meant) if meant and is_new else HOSTED
    if address and known not in _TAKE_NO_ADDRESS:
        return at(address)
    takes_model_address = known in ("azure-foundry", "actual")
    return agent_target(config, known) if takes_model_address else _by_default(known)


def _not_predicted(address: str) -> Target:
    """For a hosted provider that may or may not use the address that it is given."""
    if distance(address) == Distance.INTERNET:
        return HOSTED
    return Target("automatic", "Hermes may not use this endpoint: see where calls went", address)


def _uses_model_address(config: Config, provider: str, address: str) -> bool:
    if provider in ("openrouter", "xai"):
        return bool(config.release.has_new_rules)
    if provider == "anthropic":
        is_own = host_of(address).endswith(_ANTHROPIC_HOSTS)
        return is_own or address.lower().rstrip("/").removesuffix("/v1").endswith("/anthropic")
    return provider not in _IGNORE_MODEL_ADDRESS


def _by_default(provider: str) -> Target:
    if provider == "lmstudio":
        return ON_THIS_MACHINE._replace(reason="On this machine by default")
    return _NO_ENDPOINT if provider == "azure-foundry" else HOSTED


def _unrecognised(name: str) -> Target:
    if "${" in name:
        return Target("automatic", "The provider is not known until Hermes runs")
    if name.startswith("custom:"):
        return Target("unusable", "No entry under providers or custom_providers has this name")
    return Target("unknown", "Not one of Hermes's own providers; a plugin may add it")


def _unless_auto(value: str) -> str:
    return "" if value.lower() == "auto" else value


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
    target = _agent(config, choice) if choice.provider.lower() == "moa" else main_target(config)
    main = _route("model", "main", "Main model", choice, target)
    return [
        main,
        *_fallbacks(config),
        *_mixtures(config),
        *_subagents(config, main),
        *_channels(config, main),
        *_jobs(config, jobs, main),
        *_services(config),
        *webhooks(config),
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
    preset = as_mapping(config.section("moa.presets").get(choice.model))
    slots = _slots(preset)
    is_whole = "aggregator" in slots and len(slots) > 1  # or Hermes fills it with hosted models
    targets = [for_model(_agent(config, slot), slot.model) for slot in slots.values()]
    far = max(targets, key=_how_far) if is_whole else HOSTED
    return Target(far.reach, "A mixture of models, judged by the furthest", distance=far.distance)


def _slots(preset: dict[Any, Any]) -> dict[str, Choice]:
    references = enumerate(_mappings(preset.get("reference_models")), 1)
    given = {f"reference {number}": own for number, own in references}
    given["aggregator"] = as_mapping(preset.get("aggregator"))
    slots = {}
    for name, own in given.items():
        model, provider, _ = Choice.of(own)
        if model and provider.lower() not in ("", "moa"):
            slots[name] = Choice(model, provider)
    return slots


def _mixtures(config: Config) -> Iterator[Route]:
    for preset, own in config.section("moa.presets").items():
        for slot, choice in _slots(as_mapping(own)).items():
            key, name = f"moa.{preset}.{slot.replace(' ', '.')}", f"Mixture {preset}, {slot}"
            yield _route(key, "mixture", name, choice, _agent(config, choice))


def _fallbacks(config: Config) -> Iterator[Route]:
    given = _complete(config.get("fallback_providers")) + _complete(config.get("fallback_model"))
    distinct: dict[tuple[str, ...], Choice] = {}
    for choice in given:
        distinct.setdefault(tuple(part.lower().rstrip("/") for part in choice), choice)
    for number, choice in enumerate(distinct.values(), 1):
        # One set of rules applies when the main model cannot start, the other when it fails later.
        target = max(_agent(config, choice), _call(config, choice), key=_how_far)
        yield _route(f"fallback.{number}", "fallback", f"Fallback {number}", choice, target)


def _subagents(config: Config, main: Route) -> Iterator[Route]:
    own = config.section("delegation")
    choice = Choice.of(own)
    if first_text(own, "provider") and not (choice.provider or choice.address):
        target = ANY_KEY  # "auto" is not none
    elif any(choice):
        target = _delegated(config, choice, main)
    else:
        return
    yield _route("delegation", "subagents", "Subagents", choice, target)


def _delegated(config: Config, choice: Choice, main: Route) -> Target:
    """An endpoint counts by itself, with no provider or key."""
    if choice.address and choice.provider.lower() not in ("bedrock", "vertex", "google"):
        return at(choice.address)
    if choice.provider:
        return unless_used(_agent(config, choice._replace(address="")), choice.address)
    return _following(main)


def platform_settings(config: Config) -> Iterator[tuple[str, str, dict[Any, Any]]]:
    """Each section that may be a platform's: its key, its name, and its settings with `extra`."""
    for prefix in ("gateway.platforms.", "gateway.", "platforms.", ""):
        sections = config.section(prefix[:-1]) if prefix else config.settings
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
    if proxy := config.text("gateway.proxy_url"):
        found["gateway.proxy_url"] = (
            "The Hermes that answers for the gateway",
            Choice(address=proxy),
        )
    for key, (name, choice) in found.items():
        if any(choice):
            target = at(choice.address) if choice.address else _chosen(config, choice, main)
            yield _route(key, "channel", name, choice, target)


def _jobs(config: Config, jobs: Sequence[Job], main: Route) -> Iterator[Route]:
    own = config.section("cron") if config.release.has_new_rules else {}
    usual = Choice.of({"model": own.get("model"), "provider": own.get("model_provider")})
    if any(usual):
        name = "Jobs with no model of their own"
        yield _route("cron", "job", name, usual, _chosen(config, usual, main))
    for job in jobs:
        if (job.model or job.provider or job.base_url) and job.is_active and not job.no_agent:
            provider = _unless_auto(job.provider or usual.provider)
            choice = Choice(job.model or usual.model, provider, job.base_url)
            yield _route(f"job.{job.id}", "job", job.name, choice, _chosen(config, choice, main))


def _chosen(config: Config, choice: Choice, main: Route) -> Target:
    if choice.provider or choice.address:
        return for_model(_agent(config, choice), choice.model or main.model)
    return _following(main)


def webhooks(config: Config) -> Iterator[Route]:
    """Hermes posts each of their events there, with the input of tools."""
    listed = config.get("hooks.outbound") if config.release.has_new_rules is not False else None
    for number, own in enumerate(_mappings(listed, only_a_list=True), 1):
        address, events = first_text(own, "url"), own.get("events")
        if address.lower().startswith("http") and events and isinstance(events, list):
            name = f"Webhook for {', '.join(as_texts(events))}"
            yield _route(f"hooks.outbound.{number}", "service", name, Choice(), at(address))


def _services(config: Config) -> Iterator[Route]:
    for section, (name, local, hosted) in _SERVICES.items():
        settings = config.section(section)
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
    tasks = {str(k): v for k, v in config.section("auxiliary").items() if type(v) is dict}
    older = config.section("curator.auxiliary")
    if is_complete(older) and not is_complete(tasks.get("curator", {})):
        tasks["curator"] = older
    found, unpinned = [], _unpinned(config, main)
    for task, own in tasks.items():
        key, choice = f"auxiliary.{task}", Choice.of(own)
        if task in _RUN_AS_AGENTS:
            target = _agent(config, choice)
            gives_up = task == "background_review" and target.reach == "unusable"
            if gives_up or not (choice.provider and choice.model):
                target = _following(main, choice.address)
        elif task == "review" or (task == "voice_chat" and choice.address and not choice.provider):
            target = _delegated(config, choice, main)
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


def _unpinned(config: Config, main: Route) -> Target:
    """Outside a turn, a side task knows the main model's provider and not its endpoint."""
    if not (config.release.has_new_rules and (name := main.provider.lower())):
        return _NOT_PINNED
    if name == "moa" or for_model(_call_target(config, name, ""), main.model).reach == main.reach:
        return _following(main)
    return Target("automatic", "Uses the main model's provider, but not always its endpoint")


def _side_task(config: Config, task: str, own: dict[Any, Any]) -> Target | None:
    """None when it has no provider of its own. An endpoint counts only with a provider or a key."""
    choice = Choice.of(own)
    if choice.address and first_text(own, "api_key", "key_env", "api_key_env"):
        return at(choice.address)
    if choice.provider.lower() == "openai":
        return at(choice.address) if choice.address else HOSTED
    if not choice.provider:
        return None
    return _vision(config, choice) if task == "vision" else _call(config, choice)


def _call(config: Config, choice: Choice) -> Target:
    if not choice.provider:
        return _NOT_PINNED
    return unless_used(
        _call_target(config, choice.provider.lower(), choice.address), choice.address
    )


def _following(main: Route, ignored: str = "") -> Target:
    return main.target._replace(reason=FOLLOWS_MAIN, ignored=ignored)


def _route(key: str, role: Role, name: str, choice: Choice, target: Target) -> Route:
    return Route(key, role, name, choice.model, choice.provider, for_model(target, choice.model))


def _complete(entries: object) -> list[Choice]:
    return [Choice.of(own) for own in _mappings(entries) if is_complete(own)]


def is_complete(own: dict[Any, Any]) -> bool:
    """Hermes skips a fallback that lacks a provider or a model."""
    return bool(first_text(own, "provider") and first_text(own, "model"))


def _mappings(value: object, only_a_list: bool = False) -> list[dict[Any, Any]]:
    """Those of a list. In some places Hermes takes a single one too."""
    items = value if isinstance(value, list) else [] if only_a_list else [value]
    return [item for item in items if isinstance(item, dict)]
