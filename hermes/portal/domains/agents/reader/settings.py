"""What Hermes makes of config.yaml: permissions, settings that it ignores, and MCP servers."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from hermes.portal.domains.agents.reader.profiles import Agent, shell_hooks
from hermes.portal.domains.agents.reader.routing import (
    Route,
    is_complete,
    platform_settings,
    webhooks,
)
from hermes.portal.domains.logs.reader.scan import Logged, Matches, records_holding
from hermes.portal.sources.config import Config, named_zone, zone_name
from hermes.portal.text.urls import Distance, distance, origin, shown_endpoint
from hermes.portal.text.values import as_flag, as_mapping, as_text, as_texts

BACKENDS = ("local", "docker", "ssh", "singularity", "modal", "daytona", "vercel_sandbox")
_YES = ("1", "true", "yes", "on")
_APPROVES = ("approve", "off", "allow", "yes")
_WEBHOOK_TOOLSETS = {"hermes-webhook", "web", "search", "vision", "clarify", "no_mcp"}

# Lists that are empty by default, and whether an entry allows more.
LISTS = {
    "command_allowlist": True,
    "approvals.deny": False,
    "terminal.env_passthrough": True,
    "agent.disabled_toolsets": False,
}
State = Literal["connected", "failing", "unknown"]
_TEXTS = ("MCP server '", "MCP OAuth setup failed")
_NAME = r"'(?P<name>[^'\n]*)'"
_CAUSE = r": (?P<cause>.*)"
# The first match counts. Hermes logs nothing when a retry works, so a retry leaves it unknown.
_LINES: Sequence[tuple[State, str]] = (
    ("connected", rf"MCP server {_NAME} \((?!lazy)\w+\): registered \d+"),
    ("connected", rf"MCP server {_NAME}.*(?:: revived|→ connected\)|passed health check)"),
    ("failing", rf"MCP server {_NAME}.*→ parked\){_CAUSE}"),
    ("failing", rf"MCP server {_NAME}:? (?P<cause>.*?),? parking.*→ parked\)"),
    ("unknown", rf"MCP server {_NAME}.*→ (?:degraded|suspect)\)(?:{_CAUSE})?"),
    ("failing", rf"MCP server {_NAME} failed [^:]*{_CAUSE}"),
    ("failing", rf"(?:Failed to connect to|Skipping suspicious) MCP server {_NAME}.*?{_CAUSE}"),
    ("failing", rf"MCP OAuth setup failed for {_NAME}{_CAUSE}"),
    ("failing", rf"MCP server {_NAME}: lazy reconnect [^:]* failed[^:]*{_CAUSE}"),
    ("unknown", rf"MCP server {_NAME} (?:connection lost|\w[\w ]* failed)[^:]*{_CAUSE}"),
    ("unknown", rf"MCP server {_NAME}: (?:attempting revival|connection marked suspect)"),
)
_RETRY_SECONDS = 120  # a failing server is retried for ever, and each round takes about this long
Why = Literal["zone", "no zones", "shape", "spelling", "fallback", "server", "address", "provider"]
_SHAPES: dict[str, tuple[type, ...]] = {
    "model": (str, int, float, dict),
    "timezone": (str,),
    "custom_providers": (list,),
    **dict.fromkeys(("fallback_providers", "fallback_model"), (list, dict)),
    **dict.fromkeys(("auxiliary", "delegation", "mcp_servers", "providers"), (dict,)),
    **dict.fromkeys(("approvals", "terminal", "memory", "stt", "tts"), (dict,)),
}
_EMPTY_AS_TEXT = ("[]", "{}", "null", "None", "none")  # nothing is lost by ignoring these
_SHAPE_NAMES: dict[type, str] = {dict: "a mapping", list: "a list"}


class Permission(NamedTuple):
    key: str  # the setting
    value: str | list[str]
    default: str
    risky: bool | None  # laxer than the default; None for a value that is not understood
    kind: str = ""  # for a setting that each platform has under its own key

    @property
    def is_default(self) -> bool:
        return (", ".join(as_texts(self.value)) or "none") == self.default


def _says_yes(value: object) -> bool:
    return value.strip().lower() in _YES if isinstance(value, str) else bool(value)


def _says_approve(value: object) -> bool:
    return _says_yes(value) or as_text(value).strip().lower() in ("approve", "enabled")


class Switch(NamedTuple):
    key: str
    default: bool
    safer: bool
    read: Callable[[object], bool] = _says_yes  # where Hermes uses `bool`, a quoted "false" is on
    is_new: bool | None = None  # when only 0.22 has it, or only 0.19

    def is_on(self, config: Config) -> bool:
        given = config.get(self.key)
        return self.default if given is None else self.read(given)


SWITCHES = (
    Switch("security.redact_secrets", True, True),
    Switch("security.tirith_enabled", True, True, bool, is_new=False),
    Switch("security.tirith_fail_open", True, False, bool, is_new=False),
    Switch("security.protected_instruction_files", True, True, lambda on: on is not False, True),
    Switch("security.allow_private_urls", False, False),
    Switch("browser.allow_private_urls", False, False),
    Switch("browser.allow_unsafe_evaluate", False, False),
    Switch("delegation.subagent_auto_approve", False, False),
    Switch("hooks_auto_accept", False, False),
    Switch("skills.inline_shell", False, False, bool),
    Switch("skills.guard_agent_created", False, True),
    Switch("skills.write_approval", False, True, _says_approve),
    Switch("memory.write_approval", False, True, _says_approve),
    Switch("approvals.mcp_reload_confirm", True, True, bool),
    Switch("approvals.destructive_slash_confirm", True, True, bool),
    Switch("privacy.redact_pii", False, True, bool),
)


def approval_mode(config: Config) -> str:
    """Blank when it is not set. A word that Hermes does not know means `manual`."""
    given = config.get("approvals.mode")
    mode = "off" if given is False else as_text(given).strip().lower()
    return mode if given is None or mode in ("smart", "off") else "manual"


def unattended_modes(config: Config) -> dict[str, bool]:
    """For each kind of session with nobody to ask, whether it runs dangerous commands."""
    newer = () if config.release.has_new_rules is False else ("single_query", "unattended")
    keys = (f"approvals.{kind}_mode" for kind in ("cron", *newer))
    return {key: config.text(key).lower() in _APPROVES for key in keys}


def switches_of(config: Config) -> list[Switch]:
    return [switch for switch in SWITCHES if switch.is_new in (None, config.release.has_new_rules)]


def terminal_backend(config: Config) -> str:
    return config.text("terminal.backend").lower() or "local"


def permissions_of(config: Config) -> list[Permission]:
    readers = (_commands, _hooks, _lists, _toolsets, _switches, sender_rules)
    return [permission for read in readers for permission in read(config)]


def _commands(config: Config) -> Iterator[Permission]:
    mode, backend = approval_mode(config) or "smart", terminal_backend(config)
    yield Permission("approvals.mode", mode, "smart", mode == "off")
    for key, approves in unattended_modes(config).items():
        yield Permission(key, "approve" if approves else "deny", "deny", approves)
    yield Permission("terminal.backend", backend, "local", False if backend in BACKENDS else None)
    if backend == "docker":
        volumes = as_texts(config.get("terminal.docker_volumes"))
        yield Permission("terminal.docker_volumes", volumes, "none", False)
    if config.get("terminal.sudo_password"):
        yield Permission("terminal.sudo_password", "set", "none", True)


def _hooks(config: Config) -> Iterator[Permission]:
    events = dict.fromkeys(hook.event for hook in shell_hooks(config))
    posts = [f"{route.name} to {origin(route.address)}" for route in webhooks(config)]
    yield Permission("hooks", [*events, *posts], "none", False)


def _lists(config: Config) -> Iterator[Permission]:
    for key, allows in LISTS.items():
        given = config.get(key)
        understood = not given or isinstance(given, list)
        yield Permission(
            key, as_texts(given), "none", allows and bool(given) if understood else None
        )


def _switches(config: Config) -> Iterator[Permission]:
    for switch in switches_of(config):
        on, words = switch.is_on(config), ("off", "on")
        risky = on not in (switch.default, switch.safer)
        yield Permission(switch.key, words[on], words[switch.default], risky)


def _toolsets(config: Config) -> Iterator[Permission]:
    """Every platform has the terminal and files by default, but for webhooks."""
    for platform, given in {"cli": None, **config.section("platform_toolsets")}.items():
        default = f"hermes-{platform}".replace("api_server", "api-server")
        names = as_texts(given) if isinstance(given, list) else [default]
        risky = platform == "webhook" and not _WEBHOOK_TOOLSETS.issuperset(names)
        yield Permission(f"platform_toolsets.{platform}", names, default, risky, "toolsets")


def sender_rules(config: Config) -> Iterator[Permission]:
    """Who may write to the agent. The gateway turns each top-level setting into a variable."""
    keys = [key for key in map(str, config.settings) if key.endswith("_ALLOW_ALL_USERS")]
    if config.release.has_new_rules is not False:
        is_on_top = config.get("allow_all_users") is not None
        keys.append("allow_all_users" if is_on_top else "gateway.allow_all_users")
    for key in (*keys, "HERMES_YOLO_MODE"):
        if (given := config.get(key)) is not None:
            on, kind = _says_yes(given), "yolo" if key == "HERMES_YOLO_MODE" else "everyone"
            yield Permission(key, "on" if on else "off", "off", on, kind)
    for key, senders in sender_lists(config).items():
        value = "everyone" if "*" in senders else f"{len(senders)} listed"
        yield Permission(key, value, "none", "*" in senders, "senders")


def sender_lists(config: Config) -> dict[str, set[str]]:
    lists = {
        key: own for key, own in config.settings.items() if str(key).endswith("_ALLOWED_USERS")
    }
    for section, _, own in platform_settings(config):
        for name in ("allow_from", "group_allow_from", "allowed_users"):
            lists[f"{section}.{name}"] = own.get(name)
    found = {
        key: set(",".join(as_texts(own)).replace(",", " ").split()) for key, own in lists.items()
    }
    return {key: senders for key, senders in found.items() if senders}


class McpServer(NamedTuple):
    name: str
    transport: str
    enabled: bool
    state: State = "unknown"
    record: Logged | None = None  # the one that gives the state
    error: str = ""  # the last one since it was connected
    failing_since: float | None = None


def mcp_servers(config: Config) -> list[McpServer]:
    found = []
    for name, given in config.section("mcp_servers").items():
        own = as_mapping(given)
        transport = "url" if own.get("url") else "command" if own.get("command") else ""
        found.append(McpServer(str(name), transport, as_flag(own.get("enabled"), True)))
    return found


def mcp_log(agent: Agent) -> Matches:
    has_servers = mcp_servers(agent.config)
    return records_holding(agent.context, agent.profile, *_TEXTS) if has_servers else Matches()


def connections(agent: Agent) -> list[McpServer]:
    """Each server, with what the logs last said of it."""
    key, records = ("mcp connections", agent.profile), mcp_log(agent).records
    lines = agent.context.cache.get(key, lambda: list(_mcp_lines(records)), version=records)
    servers = {server.name: server for server in mcp_servers(agent.config)}
    retried_before = agent.now - _RETRY_SECONDS
    for state, said, record in lines:
        if not ((server := servers.get(said["name"])) and server.enabled):
            continue
        server = server._replace(error=said.get("cause") or server.error)
        if state == "connected":
            server = server._replace(error="", failing_since=None)
        elif state == "failing":
            server = server._replace(failing_since=server.failing_since or record.at)
        # A retry that no failure has followed in time may have worked.
        is_awaited = server.state == "failing" and (record.at or 0) >= retried_before
        if state != "unknown" or not is_awaited:
            server = server._replace(state=state, record=record)
        servers[server.name] = server
    return list(servers.values())


def _mcp_lines(records: Sequence[Logged]) -> Iterator[tuple[State, dict[str, str], Logged]]:
    for record in records:
        for state, line in _LINES:
            if said := re.match(line, record.message):
                yield state, said.groupdict(), record
                break


class Ignored(NamedTuple):
    why: Why
    key: str
    value: str = ""  # safe to show: a name, a shape or an endpoint
    route: Route | None = None


def ignored_settings(agent: Agent) -> Iterator[Ignored]:
    context, config = agent.context, agent.config
    if (zone := zone_name(context, config)) and not named_zone(zone):
        key = "HERMES_TIMEZONE" if context.env.get("HERMES_TIMEZONE", "").strip() else "timezone"
        yield Ignored("zone" if named_zone("Europe/London") else "no zones", key, zone)
    yield from wrong_shapes(config)
    # `models` and `provider` are left out: one letter apart, they mean something else.
    known = {_plain(key): key for key in _SHAPES if key not in ("model", "providers")}
    for key, value in config.settings.items():
        if value and known.get(_plain(key), key) != key:
            yield Ignored("spelling", str(key), known[_plain(key)])
    for key in ("fallback_providers", "fallback_model"):
        given = config.get(key)
        entries = given if isinstance(given, list) else [as_mapping(given)]
        if any(map(_is_incomplete, entries)):
            yield Ignored("fallback", key)
    for server in mcp_servers(config):
        if server.enabled and not server.transport:
            yield Ignored("server", f"mcp_servers.{server.name}")
    for route in agent.routes:
        if route.reach == "unusable":
            yield Ignored("provider", route.key, route.provider, route)
        elif _would_stay_closer(route):
            yield Ignored("address", route.key, shown_endpoint(route.target.ignored), route)


def wrong_shapes(config: Config) -> Iterator[Ignored]:
    for key, known in _SHAPES.items():
        value = config.get(key)
        if value and value not in _EMPTY_AS_TEXT and not isinstance(value, known):
            yield Ignored("shape", key, _SHAPE_NAMES.get(type(value), "a single value"))


def _is_incomplete(entry: object) -> bool:
    own = as_mapping(entry)
    is_blank = not any(own.values()) if own else not entry
    return not is_blank and not is_complete(own)


def _would_stay_closer(route: Route) -> bool:
    """Hermes's own setup leaves hosted addresses behind, and those do no harm."""
    meant, real = distance(route.target.ignored), route.target.distance
    return meant is not None and meant < (Distance.INTERNET if real is None else real)


def _plain(key: object) -> str:
    return re.sub(r"[\s_-]|s$", "", str(key).lower())
