"""What is known about Hermes's warnings and errors: which are routine, and what others mean.

Each pattern is searched for in "logger: signature", where a number is N and a path is PATH. A
record with no logger has its file's name there. What neither table names is judged all the same.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from hermes.portal.domains.logs.reader.index import MAX_PATTERNS
from hermes.portal.domains.logs.reader.summary import Signature
from hermes.portal.text.log_records import LogRecord

_ROUTINE = re.compile(
    # A tool's result went back to the model, which deals with it.
    r"Tool \S+ returned error|^tools\.(approval|url_safety|browser_tool\w*|vision_tools):"
    r"|^hermes\.lint\.|^agent\.lsp\.|auto-(denied|approved) dangerous command"
    r"|execute_code.* timed out|cwd .* is missing on disk|[Ss]crape failed|Firecrawl scrape"
    # Something optional is not set up.
    r"|check_fn |Could not import tool module|Auxiliary Nous client unavailable"
    r"|resolve_provider_client: (nous|openrouter|custom\S*) requested"
    r"|Auxiliary: marking \S+ unhealthy"
    r"|PAID lane engaged|Failed to fetch model metadata|Could not determine context length"
    r"|^tools\.tirith_security:|not installed, falling back|Copilot token (validation|exchange)"
    # Notices at each start and stop.
    r"|^hermes\.security_audit:|WAL-reset corruption bug|Background MCP discovery"
    r"|No (env )?user allowlists|No messaging platforms enabled|Shutdown context|approvals\.mode="
    r"|Docker backend is enabled|grants every sender|is explicitly disabled|is deprecated; "
    r"|Connect(ing|ed) to Telegram|Discovering Telegram API|^gateway\.session: .*stale sessions"
    r"|Ingested \S+ from environment|Auxiliary compression model|skipping project-context"
    r"|Synthetic event source|Dropping watch notification|Normal final-send NOT suppressed"
    # One attempt of several. When the last one fails, that has a line of its own.
    r"|API call failed \(|Retrying API call|Invalid API response \(retry|auto-recovery cycle"
    r"|Stream \w+ on attempt|Stream(ing)? (stale|died|failed (before|after))|API call stale"
    r"|Empty response .*retry N|superseded by a newer stream|dead connection\(s\)"
    r"|Send failed \(attempt|Network error on send|Connect attempt N"
    r"|flood control(, waiting| on send \(att)"
    r"|parse failed, falling back to plain|Reply target deleted|telegram_network:"
    r"|Attempting a reconnect|swallowed transient|Transient network error"
    # Hermes has repaired what the model wrote.
    r"|^agent\.message_sanitization:|(Repaired|Sanitized|Corrupted) .*tool_call|Pre-call sanitizer"
    r"|Removed duplicate tool call|Reasoning-only clean stop|re-prompting|Discarding bare tool-call"
    # What people did.
    r"|[Uu]nauthorized user|Unrecognized slash command|Turn ended with pending tool result"
    # Another domain judges these, and knows when they have ended.
    r"|Cron store .* is (un)?writable|exited UNCLEANLY|no longer exists — running without"
    r"|skill not found, skipping|exceeds its char limit|blocked at load time|is shadowed by"
    r"|^agent\.skill_commands:|Rebuilt .*FTS ind|FTS indexes rebuilt"
    # Raw output, in which a word such as "error" proves nothing.
    r"|^(gateway\.error|gateway-exit-diag|desktop|update)\.log\S*: "
    r"|^mcp-stderr\.log\S*: (?!.*\w(Error|Exception))"
)


@dataclass(frozen=True)
class Trouble:
    sign: str = ""  # a pattern; its group, if any, is the subject of the findings in `caused_by`
    ended_by: Sequence[str] = ()  # texts of a later record; {} stands for that subject
    grace: int = 0  # seconds in which such a record still belongs to the failure
    caused_by: Sequence[str] = ()
    # With a kind, all its signatures are one finding, in these words.
    kind: str = ""
    title: str = ""
    fix: str = "Open it, and read its newest record for the cause."
    command: str = "logs errors --since 24h"
    chat_command: str = ""
    least: int = 5  # records in 24 hours
    is_logged_once: bool = False  # so that silence does not show its end

    def subject_in(self, record: LogRecord) -> str:
        """The job, server, plugin, platform or tool that a record of it names."""
        found = re.search(self.sign, f"{record.logger}: {record.headline}")
        return next(filter(None, found.groups()), "") if found else ""


_STARTED, _ANSWERED = "Starting Hermes Gateway", "API call #"
UNKNOWN = Trouble()
DAMAGED_INDEX = Trouble(
    r"FTS indexes remain corrupt|FTS (?:rebuild|repair)|rebuild of stale FTS"
    r"|FTS search hit a corrupt",
    ended_by=("Rebuilt stale", "FTS indexes rebuilt"),
    kind="search_index_damaged",
    title="The search index of past chats is damaged",
    fix="Chats are still saved. Close other Hermes windows, and restart the gateway to rebuild it.",
    command="gateway restart",
    chat_command="/restart",
)
FAILED_JOB = Trouble(
    r"^cron\.\w+: (?:Job '(.+?)'[: ]|(?:Error processing|Delivery failed for) job (\S+):)",
    caused_by=("cron_failed", "cron_undelivered", "cron_script_failed"),
)
_TOOL_REFUSED = Trouble(
    r"Tool (web_search|web_extract|image_generate|text_to_speech|x_search) returned error"
    r".*(?i:api.key|credits|quota|payment required)",
    ended_by=("tool {} completed",),
    fix="Check the key and the credit of the service behind this tool.",
    command="tools",
)
# The first that fits counts.
_TROUBLES = (
    Trouble(
        r"No space left on device|database or disk is full",
        ended_by=("Turn ended: ",),
        grace=3600,
        caused_by=("disk_low",),
        kind="disk_full",
        title="Hermes could not write, because a disk is full",
        fix="Free some space, then restart the gateway.",
        least=1,
    ),
    Trouble(
        r"reported structural corruption|is structurally corrupt|schema repair could not recover",
        ended_by=(_STARTED, "state.db repaired via"),
        grace=120,
        caused_by=("source_unreadable",),
        kind="store_damaged",
        title="Hermes found its database of chats damaged",
        fix="Stop the gateway, and copy state.db with its -wal file to a safe place. Then follow "
        "the advice in the newest record.",
        least=1,
    ),
    Trouble(
        r"^gateway\.run: SQLite session store not available",
        ended_by=("SQLite session store recovered", _STARTED),
        grace=10,  # the store is opened just before a start is logged
        caused_by=("gateway_not_saving",),
        kind="chats_not_saved",
        title="The gateway cannot open its database, so it saves no chats",
        fix="Check the free space and the permissions of state.db, then restart the gateway.",
        command="gateway restart",
        chat_command="/restart",
        least=1,
        is_logged_once=True,
    ),
    Trouble(
        r"Session DB (?:append_message|creation|transcript append) failed|persistence failed"
        r"|transcript pending queue full",
        caused_by=("gateway_not_saving", "chats_not_saved", "disk_full", "store_damaged"),
        kind="messages_not_saved",
        title="Hermes keeps failing to save messages",
        fix="Check the free space, and whether another program holds state.db open.",
    ),
    DAMAGED_INDEX,
    Trouble(
        r"Telegram polling (?:bootstrap )?conflict|terminated by other getUpdates",
        ended_by=("polling confirmed healthy", "inbound message: platform=telegram"),
        grace=900,  # two pollers take turns, so each works for a while
        kind="polling_conflict",
        title="Another program takes this bot's Telegram messages",
        fix="Stop the other gateway, profile or machine that uses the same bot token, or give "
        "each its own bot.",
        command="gateway status",
    ),
    Trouble(
        r"OAuth state quarantined|refresh token .*is terminally invalid"
        r"|Model resolution failed .*(?i:token|login|credential|api.key)",
        ended_by=(_ANSWERED,),
        kind="login_expired",
        title="The login to the model's provider no longer works",
        fix="Log in again on the agent's machine. Until then, a chat can switch to another model.",
        command="model",
        chat_command="/model",
        least=1,
        is_logged_once=True,
    ),
    Trouble(
        r"Failed to generate context summary|deterministic fallback (?:context )?summary"
        r"|Context compression(?::| failed| stalled| made no)|hygiene auto-compress failed",
        ended_by=("context compression done",),
        grace=300,  # it is logged as done even when the summary was lost
        kind="compression_failing",
        title="Compressing long chats keeps failing, so they lose their earlier turns",
        fix="Check the model and provider under auxiliary.compression in config.yaml.",
        chat_command="/compress",
    ),
    _TOOL_REFUSED,
    # Other domains have a finding of their own for these.
    FAILED_JOB,
    Trouble(r"Cron tick (?:error|could not)", caused_by=("ticker_stale",)),
    Trouble(
        r"MCP server '(.+?)'|MCP (?:tool )?([^/ ]+)/\S+ .*failed",
        ended_by=("'{}' (stdio): registered", "'{}' (HTTP): registered", "'{}': revived"),
        caused_by=("mcp_failing",),
    ),
    Trouble(r"^mcp-stderr\.log\S*: ", ended_by=("): registered ",), caused_by=("mcp_failing",)),
    Trouble(
        r"Failed to load plugin '(.+?)'",
        ended_by=("Plugin discovery complete",),
        grace=60,  # the start in which it failed ends with this line too
        caused_by=("plugin_failed",),
    ),
    Trouble(
        r"(?:Reconnect |Fatal |✗ )(\w+)|\[(\w+)\] .*(?i:connect|polling|network error|socket)",
        ended_by=(
            "✓ {} ",
            "inbound message: platform={}",
            "[{}] Telegram polling resumed",
            "[{}] Telegram polling restarted",
            "[{}] Telegram polling confirmed",
            "[{}] Telegram polling recovered",
        ),
        caused_by=("platform_down",),
    ),
    Trouble(r"[Pp]rimary provider .*fail|Fallback activated", caused_by=("fallback_in_use",)),
    Trouble(
        r"Non-retryable client error|(?:API call failed|Invalid API response) after"
        r"|Agent turn failed",
        ended_by=(_ANSWERED,),
        caused_by=("usage_limit", "login_expired", "turn_failed"),
    ),
    Trouble(r"Agent error in session|Outer loop error", caused_by=("turn_failed",)),
    Trouble(
        r"send also failed|Failed to (?:deliver response|send Telegram message)"
        r"|plain-text fallback",
        caused_by=("platform_down", "reply_undelivered"),
    ),
)


def trouble_of(signature: Signature) -> Trouble | None:
    """None when it is routine."""
    return _trouble_of(signature.logger or signature.files[0], signature.text)


@lru_cache(maxsize=2 * MAX_PATTERNS)
def _trouble_of(origin: str, text: str) -> Trouble | None:
    line = f"{origin}: {text}"
    is_routine = _ROUTINE.search(line)
    # A tool's output may quote any trouble, so only one row outranks the routine ones.
    for trouble in [_TOOL_REFUSED] if is_routine else _TROUBLES:
        if re.search(trouble.sign, line):
            return trouble
    return None if is_routine else UNKNOWN
