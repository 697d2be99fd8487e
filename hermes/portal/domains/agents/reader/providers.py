"""Hermes's model providers, and where it sends a call, given a provider and an address."""

from collections.abc import Iterable
from functools import cache
from typing import Any, Literal, NamedTuple

from hermes.portal.sources.config import Config
from hermes.portal.text.urls import Distance, distance, host_of
from hermes.portal.text.values import as_flag, as_mapping, as_text

# Name, host, then other names. Those with * work for the main model, but not for side tasks.
_PROVIDERS = """
alibaba dashscope-intl.aliyuncs.com dashscope* alibaba-cloud* qwen-dashscope*
alibaba-coding-plan coding-intl.dashscope.aliyuncs.com alibaba_coding* alibaba-coding*
alibaba-coding-plan - alibaba_coding_plan* dashscope-coding*
anthropic api.anthropic.com claude claude-code claude-oauth*
arcee api.arcee.ai arcee-ai* arceeai*
azure-foundry - azure* azure-ai* azure-ai-foundry*
bedrock bedrock-runtime.us-east-1.amazonaws.com aws* aws-bedrock* amazon* amazon-bedrock*
copilot api.githubcopilot.com github github-copilot github-model github-models
copilot-acp - github-copilot-acp copilot-acp-agent
custom - ollama* local* vllm* llamacpp* llama.cpp* llama-cpp*
deepinfra api.deepinfra.com deep-infra deepinfra-ai
deepseek api.deepseek.com deepseek-chat*
fireworks api.fireworks.ai fireworks-ai fw
gemini generativelanguage.googleapis.com google google-gemini google-ai-studio
gmi api.gmi-serving.com gmi-cloud gmicloud
huggingface router.huggingface.co hf* hugging-face* huggingface-hub*
kilocode api.kilo.ai kilo* kilo-code* kilo-gateway*
kimi-coding api.moonshot.ai kimi moonshot kimi-for-coding*
kimi-coding-cn api.moonshot.cn kimi-cn moonshot-cn
lmstudio 127.0.0.1 lm-studio* lm_studio*
minimax api.minimax.io mini-max*
minimax-cn api.minimaxi.com minimax-china minimax_cn
minimax-oauth api.minimax.io minimax_oauth* minimax-oauth-io* minimax-portal* minimax-global*
nous inference-api.nousresearch.com nous-portal* nousresearch*
novita api.novita.ai novita-ai novitaai
nvidia integrate.api.nvidia.com nvidia-nim*
ollama-cloud ollama.com ollama_cloud*
openai-api api.openai.com
openai-codex chatgpt.com codex openai_codex*
opencode-go opencode.ai go* opencode_go* opencode-go-sub*
opencode-zen opencode.ai opencode* opencode_zen* zen*
openrouter - or*
qwen-oauth portal.qwen.ai qwen* qwen-portal* qwen-cli*
stepfun api.stepfun.ai step* stepfun-coding-plan*
tencent-tokenhub tokenhub.tencentmaas.com tencent tokenhub tencent-cloud tencentmaas
upstage api.upstage.ai solar
vertex - google-vertex* vertex-ai* gcp-vertex* vertexai*
xai api.x.ai grok x-ai x.ai
xai-oauth api.x.ai x-ai-oauth* grok-oauth* xai-grok-oauth*
xiaomi api.xiaomimimo.com mimo* xiaomi-mimo*
zai api.z.ai glm z-ai z.ai zhipu
"""

Reach = Literal["local", "remote", "automatic", "unknown", "unusable"]
_PLACES = ("On this machine", "On another machine of a private network", "On the internet")
_TAKE_NO_ADDRESS = ("xai-oauth", "qwen-oauth", "minimax-oauth", "copilot-acp", "bedrock", "vertex")
_IGNORE_MODEL_ADDRESS = (*_TAKE_NO_ADDRESS, "openrouter", "nous", "openai-codex", "copilot", "xai")
_NOT_FOR_SINGLE_CALLS = ("qwen-oauth", "minimax-oauth", "vertex")
_ANTHROPIC_HOSTS = (".anthropic.com", ".claude.com", ".azure.com")
_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")  # noqa: S104


def built_in(name: str, for_side_task: bool = False) -> str:
    """The provider that a lower-case name stands for, or ""."""
    names = _names()
    return names.get(name, "" if for_side_task else names.get(f"{name}*", ""))


def own_host(provider: str) -> str:
    return next((host.strip("-") for name, host, *_ in _rows() if name == provider), "")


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


@cache
def _rows() -> list[list[str]]:
    return [line.split() for line in _PROVIDERS.strip().splitlines()]


@cache
def _names() -> dict[str, str]:
    return {alias: name for name, _, *others in _rows() for alias in (name, *others)}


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
        trusted = built_in(main_name) == "custom" or host_of(main.address) in _LOOPBACK
        return at(main.address) if main.address and trusted else _NO_ENDPOINT
    if main.address and main_name == known and _uses_model_address(known, main.address):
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


def job_target(config: Config, provider: str, address: str) -> Target:
    """Hermes refuses a job whose address could draw a provider's key to another host."""
    name = provider.lower()
    if address and name != "custom":
        own, host = host_of(named_endpoint(config, name)) or own_host(name), host_of(address)
        if not own or not f".{host}".endswith(f".{own}"):
            return Target("unusable", "Hermes refuses a job whose base_url is not its provider's")
    return agent_target(config, _unless_auto(name), address)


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
    if model.endswith((":cloud", "-cloud")) and ":11434" in target.address:
        reason = "Ollama passes its cloud models on to the internet"
        return Target("remote", reason, target.address, Distance.INTERNET)
    return target


def unless_used(target: Target, address: str) -> Target:
    """Note an address that is set, when the call goes to another host."""
    is_unused = target.distance is not None and address != target.address
    return target._replace(ignored=address) if is_unused else target


def _call_target(config: Config, given: str, address: str) -> Target:
    main = main_choice(config)
    name = given.removeprefix("custom:") or "custom"
    if name == "main":
        name = main.provider.lower() or "custom"
    known = built_in(name, for_side_task=True)
    if known == "custom":
        if address:
            return at(address)
        # Some calls are handed the main model's endpoint, and others look `custom` up.
        custom = agent_target(config, "custom")
        is_shared = custom.address and custom.address == main_target(config).address
        return custom if is_shared else _NO_ENDPOINT
    if known in ("openrouter", "nous", "openai-codex", "xai-oauth"):
        return HOSTED
    if named := named_endpoint(config, given) or named_endpoint(config, name):
        return at(named)
    if known in _NOT_FOR_SINGLE_CALLS or (built_in(name) and not known):
        return Target("unusable", f"Hermes does not accept the provider {name} here")
    if not known:
        return _unrecognised(name)
    if address and known not in (*_TAKE_NO_ADDRESS, "anthropic", "minimax", "minimax-cn"):
        return at(address)
    return agent_target(config, known) if known == "azure-foundry" else _by_default(known)


def _uses_model_address(provider: str, address: str) -> bool:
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
    return Target("unknown", "Hermes 0.19 has no such provider; a plugin or a later release may")


def _unless_auto(value: str) -> str:
    return "" if value.lower() == "auto" else value
