"""What a profile's agent may do, beside Hermes's defaults, and who can read its keys."""

from collections.abc import Iterator

from hermes.portal.domains.agents.comparison import safe_name
from hermes.portal.domains.agents.snapshot import Agent
from hermes.portal.model import Collection, Count, Field, Finding, Record, Status
from hermes.portal.paging import paged
from hermes.portal.readers.agents.credential_modes import readable_credentials
from hermes.portal.readers.agents.permissions import Permission, permissions_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import source
from hermes.portal.text.controls import shell_word
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import url

_MEANINGS = {
    "approvals.mode": "Who approves a dangerous command: you (manual), a model first (smart), "
    "or nobody (off)",
    "approvals.cron_mode": "What happens to a dangerous command in a cron job",
    "terminal.backend": "Where commands run; local is the agent's own machine",
    "terminal.docker_volumes": "Folders that the container shares with the machine",
    "terminal.sudo_password": "With it, the agent can run commands as root",
    "hooks": "Events on which Hermes runs a command from config.yaml",
    "command_allowlist": "Dangerous commands that never need approval",
    "approvals.deny": "Commands that are always refused",
    "terminal.env_passthrough": "Variables, keys included, that commands may read",
    "agent.disabled_toolsets": "Groups of tools that are off on every platform",
    "toolsets": "The groups of tools that the agent has on this platform",
    "security.redact_secrets": "Hide keys in tool output and logs",
    "security.tirith_enabled": "Check each command with the Tirith scanner",
    "security.tirith_fail_open": "Run a command even when the scanner fails",
    "security.allow_private_urls": "Let web tools reach this machine and its network",
    "browser.allow_private_urls": "Let the browser reach this machine and its network",
    "browser.allow_unsafe_evaluate": "Let the agent run any JavaScript in a page",
    "delegation.subagent_auto_approve": "Approve every dangerous command of a subagent",
    "hooks_auto_accept": "Run a new hook without asking first",
    "skills.inline_shell": "Run the commands in a skill's text when it loads",
    "skills.guard_agent_created": "Scan the skills that the agent writes",
    "skills.write_approval": "Ask before the agent changes a skill",
    "memory.write_approval": "Ask before the agent changes its memory",
    "approvals.mcp_reload_confirm": "Ask before MCP servers are reloaded",
    "approvals.destructive_slash_confirm": "Ask before a command such as /clear discards a chat",
    "privacy.redact_pii": "Hide senders' ids and phone numbers from the model",
    "yolo": "Skip all approvals in the gateway",
    "everyone": "Let anyone write to the agent",
    "senders": "Who may write to the agent without being paired",
}


def permissions_collection(agent: Agent) -> Collection:
    if agent.config.problem:
        raise agent.config.problem.again()
    found = sorted(permissions_of(agent.config), key=lambda e: (e.risky is False, e.is_default))
    return Collection.of(
        paged(found, _record),
        "settings that limit the agent: the laxer ones first, then those that you changed",
        description="From config.yaml, beside the defaults of Hermes 0.19. `.env` is never opened, "
        "so allow-lists and overrides in it are not shown.",
        extra_counts=[Count(sum(bool(each.risky) for each in found), "laxer than the default")],
        sources=[source("config.yaml", agent.config.path)],
        heading="Setting",
    )


def permission_findings(context: Context, agent: Agent) -> Iterator[Finding]:
    href = url("agents", agent.name, collection="permissions")
    if lax := [each for each in permissions_of(agent.config) if each.risky]:
        yield Finding(
            "permissions_loose",
            "info",
            agent.name,
            f"The agent may do more than by default, through {plural(len(lax), 'setting')}",
            href,
            " ".join(map(_sentence, lax)),
            fix="If that is what you want, nothing needs doing.",
            command=context.hermes_command(agent.profile, "config", "edit"),
            subject=",".join(sorted(each.key for each in lax)),
        )
    folder = agent.profile.path
    if paths := readable_credentials([folder, *(each.path for each in agent.snapshots)]):
        yield Finding(
            "credentials_readable",
            "warning",
            agent.name,
            f"Other users of this machine can read {plural(len(paths), 'credential file')}",
            url("agents", agent.name),
            f"In {folder}: {', '.join(each.relative_to(folder).as_posix() for each in paths)}.",
            fix="Make them private. If others do use this machine, rotate the keys too.",
            command=" ".join(["chmod 600", *(shell_word(str(each)) for each in paths)]),
            subject="credentials",
        )


def _sentence(found: Permission) -> str:
    if isinstance(found.value, list):
        return f"`{found.key}` has {plural(len(found.value), 'entry', 'entries')}."
    return f"`{found.key}` is {found.value}."


def _record(found: Permission) -> Record:
    status = Status("default", "idle") if found.is_default else Status("changed", "info")
    if found.risky is not False:
        status = Status("laxer" if found.risky else "unknown", "warn")
    return Record(
        safe_name(found.key),
        found.key,
        _MEANINGS[found.rule],
        status=status,
        fields=[
            Field("value", "Value", found.value, shown="" if found.value else "none"),
            Field("default", "Default", found.default),
            Field("risky", "Laxer than the default", found.risky, column=False),
        ],
    )
