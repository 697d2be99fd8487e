"""Hermes's model providers, and where it sends a call, given a provider and an address."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from hermes.portal.sources.config import Config
from hermes.portal.text.urls import Distance, distance, host_of
from hermes.portal.text.values import as_flag, as_mapping, as_text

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
_IGNORE_MODEL_ADDRESS = (*_TAKE_NO_ADDRESS, "nous", "openai-codex", "copilot")
_ANTHROPIC_HOSTS = (".anthropic.com", ".claude.com", ".azure.com")
_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")  # noqa: S104


def built_in(name: str) -> str:
    """The provider that a lower-case name stands for, or ""."""
    return _NAMES.get(name) or _NAMES.get(f"{name}*", "")


def named_endpoints(config: Config) -> dict[str, str]:
    """The address behind each name under `providers` and `custom_providers`."""
    return {name: _address(own) for name, own in reversed(_entries(config))}


def named_endpoint(config: Config, provider: str) -> str:
    """The address of the entry that a provider names. None can take a built-in provider's name."""
    if provider != "custom" and built_in(provider) == provider:
        return ""
    wanted = _slug(provider.removeprefix("custom:"))
    for name, own in _entries(config):
        is_named = wanted in (_slug(name), _slug(first_text(own, "name")))
        if wanted and is_named and as_flag(own.get("enabled"), True):
            return _address(own)
    return ""


def is_switched_off(config: Config, provider: str) -> bool:
    own = as_mapping(as_mapping(config.get("providers")).get(provider))
    return not as_flag(own.get("enabled"), True)


def first_text(own: dict[Any, Any], *keys: str) -> str:
    return next((text for key in keys if (text := as_text(own.get(key)).strip())), "")


def _entries(config: Config) -> list[tuple[str, dict[Any, Any]]]:
    listed = config.get("custom_providers")
    entries = [(str(k), as_mapping(v)) for k, v in as_mapping(config.get("providers")).items()]
    for own in map(as_mapping, listed if isinstance(listed, list) else ()):
        entries.append((first_text(own, "name"), own))
    return [(name, own) for name, own in entries if _address(own)]


def _address(own: dict[Any, Any]) -> str:
    return first_text(own, "api", "url", "base_url")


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
    if is_switched_off(config, name):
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


def call_target(config: Config, provider: str, address: str = "") -> Target:
    return unless_used(_call_target(config, provider.lower(), address), address)


def vision_target(config: Config, provider: str, address: str) -> Target:
    """With an address, a provider that is not in Hermes's catalogue counts as `custom`."""
    name = provider.lower()
    known = built_in(name)
    if not address or (known == name and known != "vertex"):
        return call_target(config, name, address)
    if (
        known == "custom"
        or name == "main"
        or name.startswith("custom:")
        or named_endpoint(config, name)
    ):
        return at(address)
    reason = "Whether Hermes uses the endpoint depends on the catalogue that it downloads"
    return Target("automatic", reason)


def furthest(targets: Iterable[Target]) -> Target:
    """Of several ways that a call may go, the one that takes it furthest."""
    order = ("unusable", "local", "unknown", "automatic", "remote")
    return max(targets, key=lambda target: (order.index(target.reach), target.distance or 0))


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
    if known in ("qwen-oauth", "minimax-oauth", "vertex"):
        return Target("automatic", "Hermes may not accept this provider here")
    if known in ("anthropic", "minimax", "minimax-cn"):
        meant = address or (main.address if built_in(main.provider.lower()) == known else "")
        return _not_predicted(meant) if meant and is_new else HOSTED
    if address and known not in _TAKE_NO_ADDRESS:
        return at(address)
    return agent_target(config, known) if known == "azure-foundry" else _by_default(known)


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
