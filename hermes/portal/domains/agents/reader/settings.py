"""What Hermes makes of config.yaml: permissions, settings that it ignores, and MCP servers."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from hermes.portal.domains.agents.reader.profiles import shell_hooks
from hermes.portal.domains.agents.reader.providers import first_text
from hermes.portal.domains.agents.reader.routing import Route
from hermes.portal.domains.logs.reader.scan import Logged, Matches, records_holding
from hermes.portal.sources.config import Config, named_zone, zone_name
from hermes.portal.sources.context import Context
from hermes.portal.sources.home import Profile
from hermes.portal.text.urls import Distance, distance, shown_endpoint
from hermes.portal.text.values import as_flag, as_mapping, as_text, as_texts

BACKENDS = ("local", "docker", "ssh", "singularity", "modal", "daytona")
_YES = ("1", "true", "yes", "on")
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
    ("connected", rf"MCP server {_NAME} \(\w+\): registered \d+"),
    ("failing", rf"MCP server {_NAME} failed [^:]*{_CAUSE}"),
    ("failing", rf"(?:Failed to connect to|Skipping suspicious) MCP server {_NAME}.*?{_CAUSE}"),
    ("failing", rf"MCP OAuth setup failed for {_NAME}{_CAUSE}"),
    ("failing", rf"MCP server {_NAME}: lazy reconnect [^:]* failed[^:]*{_CAUSE}"),
    ("unknown", rf"MCP server {_NAME} (?:connection lost|\w[\w ]* failed)[^:]*{_CAUSE}"),
    ("unknown", rf"MCP server {_NAME}: attempting revival"),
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
_SHAPE_NAMES: dict[type, str] = {dict: "a mapping", list: "a list"}


class Permission(NamedTuple):
    key: str  # the setting
    rule: str  # the same for each platform's setting of one kind
    value: str | list[str]
    default: str
    risky: bool | None  # laxer than the default; None for a value that is not understood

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

    def is_on(self, config: Config) -> bool:
        given = config.get(self.key)
        return self.default if given is None else self.read(given)


SWITCHES = (
    Switch("security.redact_secrets", True, True),
    Switch("security.tirith_enabled", True, True, bool),
    Switch("security.tirith_fail_open", True, False, bool),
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


def cron_approves(config: Config) -> bool:
    mode = as_text(config.get("approvals.cron_mode")).strip().lower()
    return mode in ("approve", "off", "allow", "yes")


def terminal_backend(config: Config) -> str:
    return as_text(config.get("terminal.backend")).strip().lower() or "local"


def permissions_of(config: Config) -> list[Permission]:
    readers = (_commands, _lists, _toolsets, _switches, sender_rules)
    return [permission for read in readers for permission in read(config)]


def _single(key: str, value: str | list[str], default: str, risky: bool | None) -> Permission:
    return Permission(key, key, value, default, risky)


def _commands(config: Config) -> Iterator[Permission]:
    mode, unasked = approval_mode(config) or "smart", cron_approves(config)
    backend = terminal_backend(config)
    yield _single("approvals.mode", mode, "smart", mode == "off")
    yield _single("approvals.cron_mode", "approve" if unasked else "deny", "deny", unasked)
    yield _single("terminal.backend", backend, "local", False if backend in BACKENDS else None)
    if backend == "docker":
        volumes = as_texts(config.get("terminal.docker_volumes"))
        yield _single("terminal.docker_volumes", volumes, "none", False)
    if config.get("terminal.sudo_password"):
        yield _single("terminal.sudo_password", "set", "none", True)
    events = dict.fromkeys(hook.event for hook in shell_hooks(config))
    yield _single("hooks", list(events), "none", False)


def _lists(config: Config) -> Iterator[Permission]:
    for key, allows in LISTS.items():
        given = config.get(key)
        understood = not given or isinstance(given, list)
        yield _single(key, as_texts(given), "none", allows and bool(given) if understood else None)


def _switches(config: Config) -> Iterator[Permission]:
    for switch in SWITCHES:
        on, words = switch.is_on(config), ("off", "on")
        risky = on not in (switch.default, switch.safer)
        yield _single(switch.key, words[on], words[switch.default], risky)


def _toolsets(config: Config) -> Iterator[Permission]:
    """Every platform has the terminal and files by default, but for webhooks."""
    for platform, given in {"cli": None, **as_mapping(config.get("platform_toolsets"))}.items():
        default = f"hermes-{platform}".replace("api_server", "api-server")
        names = as_texts(given) if isinstance(given, list) else [default]
        risky = platform == "webhook" and not _WEBHOOK_TOOLSETS.issuperset(names)
        yield Permission(f"platform_toolsets.{platform}", "toolsets", names, default, risky)


def sender_rules(config: Config) -> Iterator[Permission]:
    """Who may write to the agent. The gateway turns each top-level setting into a variable."""
    lists = {}
    for key, given in config.settings.items():
        if str(key).endswith("_ALLOW_ALL_USERS") or key == "HERMES_YOLO_MODE":
            on, rule = _says_yes(given), "yolo" if key == "HERMES_YOLO_MODE" else "everyone"
            yield Permission(key, rule, "on" if on else "off", "off", on)
        elif str(key).endswith("_ALLOWED_USERS"):
            lists[key] = given
    for prefix in ("", "platforms.", "gateway.platforms."):
        sections = as_mapping(config.get(prefix[:-1])) if prefix else config.settings
        for platform, section in sections.items():
            own = as_mapping(as_mapping(section).get("extra")) | as_mapping(section)
            for name in ("allow_from", "group_allow_from", "allowed_users"):
                lists[f"{prefix}{platform}.{name}"] = own.get(name)
    for key, given in lists.items():
        if senders := [
            name.strip() for text in as_texts(given) for name in text.split(",") if name.strip()
        ]:
            everyone = "*" in senders
            value = "everyone" if everyone else f"{len(senders)} listed"
            yield Permission(key, "senders", value, "none", everyone)


@dataclass(frozen=True)
class McpServer:
    name: str
    transport: str
    enabled: bool


class Connection(NamedTuple):
    state: State = "unknown"
    record: Logged | None = None  # the one that gives the state
    error: str = ""  # the last one since it was connected
    failing_since: float | None = None


def mcp_servers(config: Config) -> list[McpServer]:
    found = []
    for name, given in as_mapping(config.get("mcp_servers")).items():
        own = as_mapping(given)
        transport = "url" if own.get("url") else "command" if own.get("command") else ""
        found.append(McpServer(str(name), transport, as_flag(own.get("enabled"), True)))
    return found


def mcp_log(context: Context, profile: Profile, config: Config) -> Matches:
    return records_holding(context, profile, *_TEXTS) if mcp_servers(config) else Matches()


def connections(context: Context, profile: Profile, log: Matches) -> Mapping[str, Connection]:
    key, records = ("mcp connections", profile), log.records
    settled, retried = context.cache.get(key, lambda: _states(records), version=records)
    # A retry that no failure has followed in time may have worked.
    old = context.time_of(profile) - _RETRY_SECONDS
    return settled | {
        name: settled[name]._replace(state="unknown", record=record)
        for name, record in retried.items()
        if settled[name].state != "failing" or (record.at or 0) < old
    }


def _states(records: Sequence[Logged]) -> tuple[dict[str, Connection], dict[str, Logged]]:
    """Each server's last outcome, and the last retry since then."""
    settled, retried = dict[str, Connection](), dict[str, Logged]()
    lines = [(state, re.compile(line)) for state, line in _LINES]
    for record in records:
        found = ((state, said) for state, line in lines if (said := line.match(record.message)))
        for state, said in found:
            name = said["name"]
            before = settled.get(name, Connection())
            error = said.groupdict().get("cause") or before.error
            if state == "unknown":
                settled[name], retried[name] = before._replace(error=error), record
                break
            retried.pop(name, None)
            failing = Connection(state, record, error, before.failing_since or record.at)
            settled[name] = failing if state == "failing" else Connection(state, record)
            break
    return settled, retried


class Ignored(NamedTuple):
    why: Why
    key: str
    value: str = ""  # safe to show: a name, a shape or an endpoint
    route: Route | None = None


def ignored_settings(
    context: Context, config: Config, routes: Sequence[Route]
) -> Iterator[Ignored]:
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
    for route in routes:
        if route.reach == "unusable":
            yield Ignored("provider", route.key, route.provider, route)
        elif _would_stay_closer(route):
            yield Ignored("address", route.key, shown_endpoint(route.target.ignored), route)


def wrong_shapes(config: Config) -> Iterator[Ignored]:
    for key, known in _SHAPES.items():
        if (value := config.get(key)) and not isinstance(value, known):
            yield Ignored("shape", key, _SHAPE_NAMES.get(type(value), "a single value"))


def _is_incomplete(entry: object) -> bool:
    own = as_mapping(entry)
    is_blank = not any(own.values()) if own else not entry
    return not is_blank and not (first_text(own, "provider") and first_text(own, "model"))


def _would_stay_closer(route: Route) -> bool:
    """Hermes's own setup leaves hosted addresses behind, and those do no harm."""
    meant, real = distance(route.target.ignored), route.target.distance
    return meant is not None and meant < (Distance.INTERNET if real is None else real)


def _plain(key: object) -> str:
    return re.sub(r"[\s_-]|s$", "", str(key).lower())
