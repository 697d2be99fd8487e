"""What Hermes makes of the settings that limit the agent. The defaults are those of 0.19."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from hermes.portal.readers.agents.hooks import shell_hooks
from hermes.portal.readers.config import Config
from hermes.portal.readers.values import as_mapping, as_text, as_texts

BACKENDS = ("local", "docker", "ssh", "singularity", "modal", "daytona")
_YES = ("1", "true", "yes", "on")
_WEBHOOK_TOOLSETS = {"hermes-webhook", "web", "search", "vision", "clarify", "no_mcp"}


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
# Lists that are empty by default, and whether an entry allows more.
LISTS = {
    "command_allowlist": True,
    "approvals.deny": False,
    "terminal.env_passthrough": True,
    "agent.disabled_toolsets": False,
}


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
    return [each for read in readers for each in read(config)]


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
    events = dict.fromkeys(each.event for each in shell_hooks(config))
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
        if senders := [e.strip() for text in as_texts(given) for e in text.split(",") if e.strip()]:
            everyone = "*" in senders
            value = "everyone" if everyone else f"{len(senders)} listed"
            yield Permission(key, "senders", value, "none", everyone)
