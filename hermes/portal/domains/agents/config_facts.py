"""The facts of config.yaml. Only allow-listed settings show their values."""

from collections.abc import Hashable, Iterator, Sequence

from hermes.portal.domains.agents.comparison import Fact, digest
from hermes.portal.readers.agents import permissions
from hermes.portal.readers.agents.hooks import shell_hooks
from hermes.portal.readers.agents.provider_names import named_endpoints
from hermes.portal.readers.agents.routing import routes_of
from hermes.portal.readers.config import Config
from hermes.portal.readers.values import as_flag, as_mapping, as_text, as_texts
from hermes.portal.text.endpoints import HIDDEN, origin, shown_endpoint

LOOSENED = "Approvals loosened"
WEAKENED = "Protection switched off"
PLAIN_SETTINGS = (
    *("_config_version", "timezone", "toolsets", "agent.max_turns", "agent.reasoning_effort"),
    *("model.context_length", "model.api_mode", "context.engine", "cron.provider"),
    *("compression.enabled", "compression.threshold", "approvals.timeout"),
    *("memory.provider", "memory.memory_enabled", "memory.user_profile_enabled"),
    *("memory.memory_char_limit", "memory.user_char_limit", "sessions.auto_prune"),
    *("skills.external_dirs", "skills.disabled", "plugins.disabled", "updates.pre_update_backup"),
)
_SHOWN_WHOLE = (
    *(*PLAIN_SETTINGS, *permissions.LISTS, *(each.key for each in permissions.SWITCHES)),
    *("approvals.mode", "approvals.cron_mode", "terminal.backend"),
)


def config_facts(config: Config) -> list[Fact]:
    readers = (_routes, _approvals, _mcp_servers, _commands, _switched_on, _plain_settings)
    facts = [fact for read in readers for fact in read(config)]
    return facts + [
        Fact(("other", key), key, hidden=digest(value), by_name_only=True)
        for key, value in _leaves(config.settings)
        if key not in _SHOWN_WHOLE
    ]


def _leaves(
    section: dict[object, object], prefix: str = "", depth: int = 3
) -> Iterator[tuple[str, object]]:
    for key, value in section.items():
        if isinstance(value, dict) and depth > 1:
            yield from _leaves(value, f"{prefix}{key}.", depth - 1)
        elif value not in (None, "", [], {}):
            yield f"{prefix}{key}", value


def destination(address: str, provider: str = "") -> dict[Hashable, str]:
    """The power to send text to a host or a hosted provider."""
    if address:
        return {("endpoint", origin(address)): "New endpoint"}
    return {("provider", provider.lower()): "New provider"} if provider else {}


def _routes(config: Config) -> Iterator[Fact]:
    for route in routes_of(config):
        shown = {"model": route.model, "provider": route.provider, "endpoint": route.endpoint}
        if any(shown.values()):
            yield Fact(
                route.key,
                route.key,
                {**shown, "route": route.reach},
                unshown(route.address),
                powers=destination(
                    route.address, route.provider if route.reach in ("remote", "unknown") else ""
                ),
            )
    for name, address in named_endpoints(config).items():
        shown, key = {"endpoint": shown_endpoint(address)}, f"providers.{name}"
        yield Fact(key, key, shown, unshown(address), powers=destination(address))


def unshown(address: str) -> str:
    """A digest of an address, when there is more to it than is shown."""
    return "" if address.rstrip("/") == shown_endpoint(address) else digest(address)


def _approvals(config: Config) -> Iterator[Fact]:
    """These count when unset too, since removing a line can loosen them."""
    mode = permissions.approval_mode(config)
    stricter_than = {"manual": ("smart", "off"), "off": ()}.get(mode, ("off",))
    yield _guard("approvals.mode", mode or "not set", stricter_than, LOOSENED)

    denies = not permissions.cron_approves(config)
    yield _guard(
        "approvals.cron_mode", "deny" if denies else "approve", ["deny"] if denies else [], LOOSENED
    )

    backend = permissions.terminal_backend(config)
    sandbox = ["sandbox"] if backend != "local" else []
    yield _guard("terminal.backend", backend, sandbox, "Commands run on this machine")

    for switch in permissions.SWITCHES:
        protects = switch.key.startswith(("security.", "browser.", "privacy."))
        on = switch.is_on(config)
        safe = ["safer"] if on == switch.safer else []
        yield _guard(switch.key, "on" if on else "off", safe, WEAKENED if protects else LOOSENED)

    for each in permissions.sender_rules(config):
        powers: dict[Hashable, str] = {each.key: LOOSENED} if each.risky else {}
        yield Fact(each.key, each.key, {"": str(each.value)}, powers=powers)

    # A command pattern can quote a password, so these lists are only counted.
    for key, allows in permissions.LISTS.items():
        if patterns := sorted(set(as_texts(config.get(key)))):
            held: dict[Hashable, str] = {(key, digest(one)): LOOSENED for one in patterns}
            guards, powers = ({}, held) if allows else (held, {})
            shown = {"patterns": str(len(patterns))}
            yield Fact(key, key, shown, digest(patterns), powers=powers, guards=guards)


def _guard(key: str, value: str, guards: Sequence[str], flag: str) -> Fact:
    return Fact(key, key, {"": value}, guards=dict.fromkeys(guards, flag))


def _mcp_servers(config: Config) -> Iterator[Fact]:
    for name, given in as_mapping(config.get("mcp_servers")).items():
        own, key = as_mapping(given), f"mcp_servers.{name}"
        enabled = as_flag(own.get("enabled"), True)
        yield Fact(
            key,
            key,
            {"enabled": "yes" if enabled else "no"},
            digest(
                [own.get(part) or None for part in ("command", "args", "url", "env", "headers")]
            ),
            if_added="New MCP server",
            if_altered="MCP server altered",
            powers={key: "New MCP server"} if enabled else {},
        )


def _commands(config: Config) -> Iterator[Fact]:
    hooks = shell_hooks(config)
    for section in ("hooks", "quick_commands"):
        for name, given in as_mapping(config.get(section)).items():
            if given:
                key = f"{section}.{name}"
                lines = [each.command for each in hooks if f"hooks.{each.event}" == key]
                yield Fact(
                    key,
                    key,
                    {"": "\n".join(lines)},
                    digest(given),
                    if_added="New script",
                    if_altered="Script altered",
                )


def _switched_on(config: Config) -> Iterator[Fact]:
    enabled = config.get("plugins.enabled")
    for name in as_texts(enabled if isinstance(enabled, list) else None):
        yield Fact(("plugin", name), "plugins.enabled", {"": name}, if_added="New plugin")
    for surface, toolsets in as_mapping(config.get("platform_toolsets")).items():
        if toolsets is not None:
            key = f"platform_toolsets.{surface}"
            yield Fact(key, key, {"": _written(toolsets)})


def _plain_settings(config: Config) -> Iterator[Fact]:
    for key in PLAIN_SETTINGS:
        if (value := config.get(key)) not in (None, "", [], {}):
            yield Fact(
                key, key, {"": _written(value)}, digest(value) if isinstance(value, dict) else ""
            )


def _written(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list):
        return ", ".join(sorted(set(as_texts(value)))) or "none"
    return as_text(value).strip() or HIDDEN
