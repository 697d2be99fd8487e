"""Where Hermes sends a call, given a provider and an address.

It has two sets of rules: one for whatever runs as an agent, and one for single calls such as side
tasks. Under each, some providers use the address and others ignore it.
"""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from hermes.portal.readers.agents.provider_names import (
    built_in,
    first_text,
    is_switched_off,
    named_endpoint,
    own_host,
)
from hermes.portal.readers.config import Config
from hermes.portal.readers.values import as_mapping, as_text
from hermes.portal.text.endpoints import Distance, distance, host_of

Reach = Literal["local", "remote", "automatic", "unknown", "unusable"]

_PLACES = ("On this machine", "On another machine of a private network", "On the internet")
_TAKE_NO_ADDRESS = ("xai-oauth", "qwen-oauth", "minimax-oauth", "copilot-acp", "bedrock", "vertex")
_IGNORE_MODEL_ADDRESS = (*_TAKE_NO_ADDRESS, "openrouter", "nous", "openai-codex", "copilot", "xai")
_NOT_FOR_SINGLE_CALLS = ("qwen-oauth", "minimax-oauth", "vertex")
_ANTHROPIC_HOSTS = (".anthropic.com", ".claude.com", ".azure.com")
_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")  # noqa: S104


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
    return max(targets, key=lambda each: (order.index(each.reach), each.distance or 0))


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
