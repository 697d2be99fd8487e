"""What a healthy, busy Hermes logs, in the formats of 0.19 and 0.22. The values are invented."""

import random

SESSION = "20260513_070000_a1b2c3"
CHAT = "agent:main:telegram:dm:1001"
TELEGRAM = "hermes_plugins.telegram_platform.adapter: [Telegram]"
LOOP = f"[{SESSION}] agent.conversation_loop:"
TOOL = f"[{SESSION}] agent.tool_executor:"
ROUTE = "provider=openrouter base_url=https://openrouter.ai/api/v1 model=m1"
ANSWER = f"INFO {LOOP} API call #1: model=m1 provider=nous in=900 out=40 total=940 latency=1.0s"

START = [
    "WARNING hermes_state: state.db: linked SQLite 3.40.1 (interpreter /opt/venv/bin/python) is "
    "vulnerable to the WAL-reset corruption bug (https://sqlite.org/wal.html#walresetbug)",
    "WARNING tools.registry: Could not import tool module tools.browser_dialog_tool: No module "
    "named 'websockets'",
    "WARNING cli: Background MCP discovery previously exited with no connected servers; retrying",
    "INFO gateway.run: Starting Hermes Gateway...",
    "WARNING hermes.security_audit: Security posture audit found 1 issue(s)",
    "WARNING gateway.run: No env user allowlists configured. Messaging platforms default to",
    f"WARNING {TELEGRAM} Discovering Telegram API fallback IPs via DNS-over-HTTPS…",
    f"WARNING {TELEGRAM} Connecting to Telegram (attempt 1/8)…",
    f"WARNING {TELEGRAM} Connected to Telegram (polling mode)",
    "INFO gateway.run: ✓ telegram connected",
    f"WARNING {TELEGRAM} Telegram polling conflict (1/5) — previous session still held open",
    f"INFO {TELEGRAM} Telegram polling confirmed healthy: getUpdates progressing (generation 2)",
]
STOP = ["WARNING gateway.run: Shutdown context: signal=SIGTERM under_systemd=yes parent_pid=1"]
TURN_OPENS = [
    "INFO gateway.run: inbound message: platform=telegram user=Ada chat=1001 msg='hello'",
    "WARNING tools.registry: check_fn _check_kanban_mode returned False; dependent tools will be "
    "unavailable this turn",
    "WARNING agent.auxiliary_client: Auxiliary Nous client unavailable: no Nous authentication "
    "found (run: hermes auth).",
    f"INFO [{SESSION}] agent.turn_context: conversation turn: session={SESSION} model=m1 "
    "provider=openrouter platform=telegram history=4 msg='hello'",
]
# Each goes wrong in the ordinary course of things, and the turn is answered all the same.
MISHAPS = [
    [f'WARNING {TOOL} Tool terminal returned error (0.1s): {{"output": "", "exit_code": 1}}'],
    [f'WARNING {TOOL} Tool terminal returned error (0s): {{"output": "No space left on device"}}'],
    [f'WARNING {TOOL} Tool read_file returned error (0.0s): {{"error": "File not found: /a"}}'],
    [f'WARNING {TOOL} Tool web_extract returned error (2.0s): {{"error": "HTTP 403"}}'],
    ["WARNING tools.browser_tool: browser 'click' failed (rc=1): no such element"],
    ["WARNING tools.url_safety: Blocked request to private/internal address: localhost"],
    ["WARNING hermes.lint.lsp: lsp[pyright] spawn/initialize failed for /srv/shop: TimeoutError: "],
    [
        f"ERROR [{SESSION}] agent.chat_completion_helpers: Streaming failed before delivery: "
        "Error code: 529 - overloaded",
        f"WARNING {LOOP} API call failed (attempt 1/3) error_type=APIStatusError {ROUTE} "
        "summary=HTTP 529: overloaded",
        f"WARNING {LOOP} Retrying API call in 2.4s (attempt 1/3) {ROUTE} error=overloaded",
    ],
    [f"WARNING agent.stream_diag: Stream drop on attempt 1/3 — retrying. depth=0 {ROUTE}"],
    [f"WARNING {LOOP} Empty response (no content or reasoning) — retry 1/3 in 1.0s (model=m1)"],
    ["WARNING agent.message_sanitization: Repaired malformed tool_call arguments for patch"],
    [f"WARNING {TELEGRAM} MarkdownV2 parse failed, falling back to plain text: bad entity"],
    [f"WARNING {TELEGRAM} Telegram flood control, waiting 3.0s"],
    [
        f"WARNING {TELEGRAM} Telegram network error, scheduling reconnect: Bad Gateway",
        f"WARNING {TELEGRAM} Telegram network error (attempt 1/10), reconnecting in 5s. Error: 502",
        f"INFO {TELEGRAM} Telegram polling restarted after network error (attempt 1)",
    ],
    ["WARNING gateway.run: Unauthorized user: 77 (Stranger) on telegram"],
    ["WARNING gateway.run: Unrecognized slash command /strat from telegram — replying"],
    ["WARNING gateway.run: Dropping watch notification with no routing metadata for process p1"],
]
TURN_ENDS = [
    ANSWER,
    f"INFO {LOOP} Turn ended: reason=text_response(finish_reason=stop) model=m1 session={SESSION}",
    f"INFO gateway.run: response ready: platform=telegram chat=1001 session={CHAT} time=2.0s",
]
HEALTHY_LINES = [*TURN_OPENS, *(line for lines in MISHAPS for line in lines), *TURN_ENDS]


def healthy_day(start, seed=0):
    """Pairs of a Unix time and a line from its level on: 48 turns and 6 restarts in 24 hours."""
    dice, logged = random.Random(seed), []
    for turn in range(48):
        mishaps = [line for lines in dice.sample(MISHAPS, 6) for line in lines]
        lines = [*(STOP + START if turn % 8 == 0 else ()), *TURN_OPENS, *mishaps, *TURN_ENDS]
        began = start + turn * 1800 + dice.randrange(600)
        logged += [(began + second, line) for second, line in enumerate(lines)]
    return logged
