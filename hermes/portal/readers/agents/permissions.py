"""What Hermes makes of the settings that limit the agent."""

from hermes.portal.readers.config import Config
from hermes.portal.readers.values import as_text

# Each switch with its default and its safer position.
SWITCHES = (
    ("approvals.mcp_reload_confirm", True, True),
    ("approvals.destructive_slash_confirm", True, True),
    ("delegation.subagent_auto_approve", False, False),
    ("hooks_auto_accept", False, False),
    ("memory.write_approval", False, True),
    ("security.redact_secrets", True, True),
    ("security.tirith_enabled", True, True),
    ("security.allow_private_urls", False, False),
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
