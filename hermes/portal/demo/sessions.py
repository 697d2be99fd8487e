"""Write each demo profile's `state.db`: chats, cron runs, subagents, their spend and calls."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import accumulate, cycle, product
from operator import attrgetter
from random import Random

from hermes.portal.demo import chats
from hermes.portal.demo.chats import MAYA, VISITS, Script, Turn, began, chat_key, write_rest
from hermes.portal.demo.cron import runs_of
from hermes.portal.demo.story import DAYS, JOBS, PROFILES, Demo, run_session_id
from hermes.portal.store.spend import Spend, share_out
from hermes.portal.text.times import DAY

SCHEMA = """
CREATE TABLE schema_version (version INTEGER);
INSERT INTO schema_version VALUES (22);
CREATE TABLE sessions (
    id TEXT PRIMARY KEY, source TEXT, title TEXT, model TEXT, model_config TEXT, session_key TEXT,
    parent_session_id TEXT, started_at REAL, ended_at REAL, end_reason TEXT, cwd TEXT,
    user_id TEXT, origin_json TEXT, git_branch TEXT, system_prompt TEXT, archived INTEGER DEFAULT 0,
    system_prompt_hash TEXT, tool_names TEXT,
    message_count INTEGER DEFAULT 0, tool_call_count INTEGER DEFAULT 0,
    api_call_count INTEGER DEFAULT 0,
    input_tokens INTEGER DEFAULT 0, output_tokens INTEGER DEFAULT 0,
    cache_read_tokens INTEGER DEFAULT 0, cache_write_tokens INTEGER DEFAULT 0,
    reasoning_tokens INTEGER DEFAULT 0, billing_provider TEXT, billing_mode TEXT,
    billing_base_url TEXT,
    estimated_cost_usd REAL, actual_cost_usd REAL, cost_status TEXT
);
CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT, role TEXT, content TEXT, timestamp REAL,
    tool_calls TEXT, tool_call_id TEXT, tool_name TEXT, reasoning TEXT, reasoning_content TEXT,
    active INTEGER DEFAULT 1, compacted INTEGER DEFAULT 0, display_kind TEXT,
    display_metadata TEXT
);
CREATE INDEX messages_by_session ON messages (session_id, timestamp);
CREATE TABLE session_model_usage (
    session_id TEXT, model TEXT, billing_provider TEXT DEFAULT '', billing_mode TEXT DEFAULT '',
    task TEXT DEFAULT '', api_call_count INTEGER DEFAULT 0, input_tokens INTEGER DEFAULT 0,
    output_tokens INTEGER DEFAULT 0, cache_read_tokens INTEGER DEFAULT 0,
    cache_write_tokens INTEGER DEFAULT 0, reasoning_tokens INTEGER DEFAULT 0,
    estimated_cost_usd REAL DEFAULT 0, actual_cost_usd REAL DEFAULT 0, cost_status TEXT,
    billing_base_url TEXT DEFAULT '', first_seen REAL, last_seen REAL
);
CREATE INDEX usage_by_session ON session_model_usage (session_id);
CREATE TABLE system_prompts (hash TEXT PRIMARY KEY, prompt TEXT);
CREATE VIRTUAL TABLE messages_fts USING fts5 (content);
"""
TRIGRAMS = "CREATE VIRTUAL TABLE messages_fts_trigram USING fts5 (content, tokenize = 'trigram');"

# What both search indexes hold for a row of `messages`.
SEARCHED = "ifnull(content, '') || ' ' || ifnull(tool_name, '') || ' ' || ifnull(tool_calls, '')"


# Provider, and dollars for a million tokens of input, output, cache read and cache write.
_MODELS = {
    "claude-sonnet-4.5": ("anthropic", (3, 15, 0.3, 3.75)),
    "claude-opus-4.5": ("anthropic", (5, 25, 0.5, 6.25)),
    "gpt-5": ("openai", (1.25, 10, 0.125, 0)),
    "gemini-2.5-flash": ("gemini", (0.3, 2.5, 0.03, 0)),
    "qwen3-32b": ("custom", (0, 0, 0, 0)),
}
_ENDPOINTS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "gemini": "https://generativelanguage.googleapis.com/v1beta",
    "custom": "http://127.0.0.1:11434/v1",
}
_MAIN = {"default": "claude-sonnet-4.5", "coder": "claude-opus-4.5", "airlock-trial": "qwen3-32b"}
_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_PER_CALL = (1400, 520, 21_000, 2600)
_STEP_SECONDS = 14
_SETTINGS = 'monthly_budget_usd = 100\n\n[prices."qwen3-32b"]\ninput = 0.1\noutput = 0.3\n'
_SKILLS = [
    "backup-audit",
    "renew-certificates",
    "meeting-notes",
    "daily-briefing",
    "weekly-review",
    "compare-sources",
    "quarterly-vat",
    "invoice-chaser",
    "case-study",
    "sketch-a-diagram",
    "inbox-sweep",
    "client-proposal",
]
_PROMPT = (
    "You are a careful assistant for a small studio. Check your work before you report it.\n" * 60,
    "# Project Context\n" + "Run the tests before each commit.\n" * 220,
    "<available_skills>\n",
    *(f"    - {name}: What it is for, and when to open it, in one line.\n" for name in _SKILLS),
    "</available_skills>\n",
    "MEMORY (your personal notes)\n" + "A fact worth keeping.\n" * 70,
    "USER PROFILE (who the user is)\n" + "Maya likes short answers.\n" * 20,
    "Conversation started: today",
)
# The characters in each tool's description.
_TOOLS = {
    "terminal": 3900, "read_file": 1300, "memory": 2800, "skill_view": 900, "skill_manage": 2500,
    "tool_call": 800, "delegate_task": 4400, "browser_exec": 7200, "execute_code": 3000,
    "text_to_speech": 1800, "vision_analyze": 900,
}  # fmt: skip
_FOLDERS = {"default": "/home/maya/studio", "coder": "/home/maya/code/tidewater"}
_REVIEW = (
    "conversation turn: session={} model={} msg='Review the conversation above'"
    " origin=background_review"
)
_REVIEWED_FROM = 7  # calls
_STARTING_BYTES = 120_000
# As Hermes 0.22 indexes messages. SQLite has trigrams from 3.34 on.
_INDEXES = """
UPDATE schema_version SET version = 31;
DROP TABLE messages_fts;
CREATE VIEW messages_fts_src AS SELECT id, tool_name, tool_calls,
    iif(role = 'tool', substr(content, 1, 8192), content) AS content FROM messages;
CREATE VIRTUAL TABLE messages_fts USING fts5 (
    content, tool_name, tool_calls, content='messages_fts_src', content_rowid='id');
INSERT INTO messages_fts (messages_fts) VALUES ('rebuild');
CREATE VIEW messages_fts_trigram_src AS SELECT id, content FROM messages WHERE role != 'tool'
    AND session_id IN (SELECT id FROM sessions WHERE source NOT IN ('cron', 'subagent'));
CREATE VIRTUAL TABLE messages_fts_trigram USING fts5 (
    content, content='messages_fts_trigram_src', content_rowid='id', tokenize='trigram');
INSERT INTO messages_fts_trigram (messages_fts_trigram) VALUES ('rebuild');
"""

Row = dict[str, object]


@dataclass(frozen=True)
class Chat:
    script: Script
    began: float
    source: str
    size: float  # of its prompts, against a usual one
    subject: str = ""
    id: str = ""
    parent: str = ""
    ended_by: str = "agent_close"
    fallback: str = ""  # a second model that took some of the calls
    compacted: bool = False
    person: tuple[str, str] = MAYA  # who writes, when it is through Telegram


def write_sessions(demo: Demo) -> None:
    dice = Random(7)
    plans = {
        "default": _studio(demo, dice),
        "coder": _coding(demo, dice),
        "airlock-trial": _trial(demo),
    }
    for profile, plan in plans.items():
        demo.home(profile).mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(demo.home(profile) / "state.db")) as db:
            db.executescript(f"PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; {SCHEMA}")
            for chat in sorted([*plan, *_runs(demo, profile, dice)], key=attrgetter("began")):
                _store(db, profile, chat, dice)
            if profile == "default":
                write_rest(demo, db)
            with suppress(sqlite3.OperationalError):
                db.executescript(_INDEXES)


def _working_hours(demo: Demo, dice: Random, counts: Sequence[int]) -> Iterator[float]:
    """When chats began, newest first: none at weekends, and always one in the last hours."""
    yield demo.now - dice.uniform(900, 5400)
    for back in range(DAYS):
        midnight = (demo.now // DAY - back) * DAY
        if datetime.fromtimestamp(midnight, UTC).weekday() < 5:
            times = [midnight + dice.uniform(8, 18) * 3600 for _ in range(dice.choice(counts))]
            yield from (at for at in sorted(times, reverse=True) if at < demo.now - 7200)


def _varied(
    dice: Random, scripts: Sequence[Script], subjects: Sequence[str]
) -> Iterator[tuple[Script, str]]:
    pairs = list(product(scripts, subjects))
    dice.shuffle(pairs)
    for number, (script, subject) in enumerate(cycle(pairs)):
        again = f" #{number // len(pairs) + 1}" if number >= len(pairs) else ""
        yield script._replace(title=script.title + again), subject


def _studio(demo: Demo, dice: Random) -> list[Chat]:
    topics, times = (
        _varied(dice, chats.STUDIO, chats.CLIENTS),
        _working_hours(demo, dice, (1, 1, 2)),
    )
    plan = [
        Chat(
            script, at, dice.choice(("telegram", "telegram", "cli")), dice.uniform(1.5, 3), subject
        )
        for at, (script, subject) in zip(times, topics, strict=False)
    ]
    launch = Script(
        "Launch plan for Harbour Bakery", (*chats.STUDIO[0].turns, *chats.STUDIO[3].turns)
    )
    first = Chat(launch, demo.ago(2.1), "telegram", 2, chats.CLIENTS[0], ended_by="compression")
    rest = Script(f"{launch.title} #2", chats.STUDIO[1].turns)
    second = Chat(
        rest, demo.ago(1.1), "telegram", 2, first.subject, parent=_id(first), compacted=True
    )
    # Joined here, so that no scanner takes this file itself for a leak.
    token = "gh" + "p_" + "".join(dice.choices("ABCDEFGHJKLMNPQRSTabcdefghkmnpqrst23456789", k=36))
    pasted = Chat(chats.pasted_token(token), demo.ago(5.2), "telegram", 1)
    last_night = [
        Chat(visit.script, began(demo, visit), "telegram", 0.5, id=visit.id, person=visit.person)
        for visit in VISITS
    ]
    return [*plan, first, second, pasted, *last_night]


def _coding(demo: Demo, dice: Random) -> list[Chat]:
    topics, times = _varied(dice, chats.CODE, chats.PARTS), _working_hours(demo, dice, (1,))
    plan = [
        Chat(
            script,
            at,
            "cli",
            dice.uniform(3, 4.5),
            subject,
            fallback="gpt-5" if dice.random() < 0.2 else "",
        )
        for at, (script, subject) in zip(times, topics, strict=False)
    ]
    yesterday = (demo.now // DAY - 1) * DAY  # an expensive day is a finding until the next ends
    big = Chat(chats.MIGRATION, yesterday + 36_000, "cli", 5)
    helpers = [
        Chat(chats.subtask(area), big.began + 60 + number, "subagent", 3, parent=_id(big))
        for number, area in enumerate(("models", "views", "tests"))
    ]
    return [*plan, big, *helpers]


def _trial(demo: Demo) -> list[Chat]:
    subjects = enumerate(chats.CLIENTS[:3], 1)
    return [
        Chat(chats.TRIAL, demo.ago(number * 0.7), "cli", 1, client) for number, client in subjects
    ]


def _runs(demo: Demo, profile: str, dice: Random) -> Iterator[Chat]:
    for job in (job for job in JOBS if job.profile == profile):
        ask = f"[IMPORTANT: You are running as a scheduled cron job.]\n\n{job.prompt}"
        calls = (chats.Call("skill_view", {"name": job.skill}, {"success": True}),)
        for run in runs_of(demo, job):
            script, size = Script("", (Turn(ask, run.answer, calls),)), dice.uniform(1, 1.6)
            name = run_session_id(job, run.began)
            yield Chat(script, run.began, "cron", size, id=name, ended_by="cron_complete")


def _id(chat: Chat) -> str:
    stamp = datetime.fromtimestamp(chat.began, UTC)
    return chat.id or f"{stamp:%Y%m%d_%H%M%S}_{int(chat.began * 7919) % 16**6:06x}"


def _usage(model: str, calls: int, dice: Random, size: float) -> Row:
    provider, prices = _MODELS[model]
    tokens = [int(count * calls * size * dice.uniform(0.8, 1.2)) for count in _PER_CALL]
    usd = sum(count * price for count, price in zip(tokens, prices, strict=True)) / 1e6
    billing = {"estimated_cost_usd": usd, "cost_status": "estimated" if usd else "unknown"}
    route = {"model": model, "billing_provider": provider, "api_call_count": calls}
    route["billing_base_url"] = _ENDPOINTS[provider]
    return {**route, **dict(zip(_TOKENS, tokens, strict=True)), **billing}


def _store(db: sqlite3.Connection, profile: str, chat: Chat, dice: Random) -> None:
    def fill(text: str) -> str:
        return text.replace("{client}", chat.subject).replace("{part}", chat.subject)

    session, rows = _id(chat), _messages(chat)
    for number, row in enumerate(rows):
        texts = {key: fill(value) for key, value in row.items() if isinstance(value, str)}
        is_copy = number > 0 and rows[number - 1].get("content") == chats.SUMMARY
        at = chat.began + (number - is_copy) * _STEP_SECONDS  # stored with the summary
        _insert(db, "messages", {**row, **texts, "session_id": session, "timestamp": at})
    calls = sum(row["role"] == "assistant" for row in rows)
    routes = [_usage(_MAIN[profile], calls, dice, chat.size)]
    routes += [_usage(chat.fallback, 1, dice, chat.size)] if chat.fallback else []
    summed = (*_TOKENS, "api_call_count", "estimated_cost_usd")
    totals = {
        key: sum(n for route in routes if isinstance(n := route[key], int | float))
        for key in summed
    }
    tasks = {"title_generation": 0.05} if profile != "coder" and chat.script.title else {}
    tasks |= {"compression": 3.0} if chat.compacted or chat.ended_by == "compression" else {}
    side = [_usage("gemini-2.5-flash", 1, dice, size) | {"task": t} for t, size in tasks.items()]
    if calls >= _REVIEWED_FROM:
        side.append(
            _usage(_MAIN[profile], 1, Random(calls), chat.size) | {"task": "background_review"}
        )
    for usage in (*routes, *side):
        _insert(
            db, "session_model_usage", {**usage, "session_id": session, "last_seen": chat.began}
        )
    facts: Row = {
        "id": session,
        "source": chat.source,
        "title": fill(chat.script.title) or None,
        "parent_session_id": chat.parent or None,
        "started_at": chat.began,
        "ended_at": chat.began + len(rows) * _STEP_SECONDS,
        "end_reason": chat.ended_by,
        "message_count": len(rows),
    }
    if chat.source == "telegram":
        user, name = chat.person
        origin = json.dumps({"user_name": name})
        facts |= {
            "user_id": user,
            "origin_json": origin,
            "session_key": chat_key(chat.person),
        }
    _insert(db, "sessions", routes[0] | totals | facts)


def _messages(chat: Chat) -> list[Row]:
    rows: list[Row] = []
    for number, turn in enumerate(chat.script.turns):
        if number == 1 and chat.compacted:
            kept: list[Row] = [{"role": "user", "content": chats.SUMMARY}, rows[-1]]
            rows = [*(row | {"active": 0, "compacted": 1} for row in rows), *kept]
        rows.append({"role": "user", "content": turn.ask})
        for step, call in enumerate(turn.calls):
            name = f"call_{number}_{step}"
            function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
            made = json.dumps([{"id": name, "type": "function", "function": function}])
            rows.append(
                {
                    "role": "assistant",
                    "tool_calls": made,
                    "reasoning": turn.reasoning if not step else "",
                }
            )
            result = json.dumps(call.result, ensure_ascii=False)
            rows.append(
                {"role": "tool", "content": result, "tool_name": call.tool, "tool_call_id": name}
            )
        rows.append({"role": "assistant", "content": turn.answer})
    return rows


def _insert(db: sqlite3.Connection, table: str, row: Row) -> None:
    marks = ", ".join("?" * len(row))
    db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", tuple(row.values()))


def write_calls(demo: Demo) -> None:
    """What goes with each call to a model: its price, the prompt and the tools' descriptions."""
    demo.write(demo.root / "portal" / "settings.toml", _SETTINGS, demo.ago(20))
    tools = [
        {"function": {"name": name, "description": "." * size}} for name, size in _TOOLS.items()
    ]
    for profile in PROFILES:
        prompt = "".join(part for part in _PROMPT if profile == "coder" or "Project" not in part)
        stored = {"1" * 64: prompt, "2" * 64: json.dumps({"version": "0.22.2", "tools": tools})}
        with closing(sqlite3.connect(demo.home(profile) / "state.db")) as db, db:
            db.execute("PRAGMA journal_mode = OFF")
            db.executemany("INSERT INTO system_prompts VALUES (?, ?)", stored.items())
            hashes = "system_prompt_hash = ?, tool_names = iif(source = 'telegram', ?, NULL)"
            db.execute(f"UPDATE sessions SET {hashes}", list(stored))
            db.execute("UPDATE sessions SET cwd = ? WHERE source = 'cli'", [_FOLDERS.get(profile)])


def logged(demo: Demo, profile: str, since: float) -> Iterator[tuple[float, str, str]]:
    """The time, text and session of each line. A session's lines add up to its stored tokens."""
    with closing(sqlite3.connect(demo.home(profile) / "state.db")) as db:
        sessions = db.execute(
            "SELECT id, model, billing_provider, api_call_count, input_tokens, output_tokens,"
            " cache_read_tokens, cache_write_tokens FROM sessions WHERE started_at > ?",
            [since],
        )
        for session, model, provider, count, *tokens in sessions.fetchall():
            rows = db.execute(
                "SELECT role, timestamp, ifnull(length(content), 0) FROM messages"
                " WHERE session_id = ? ORDER BY id",
                [session],
            ).fetchall()
            sent = accumulate((size for _, _, size in rows), initial=_STARTING_BYTES)
            replies = [
                (row[1], n) for row, n in zip(rows, sent, strict=False) if row[0] == "assistant"
            ]
            if not replies or not count:
                continue
            replies += [(replies[-1][0] + 1, replies[-1][1])] * (count - len(replies))
            spends = share_out(Spend(*tokens), [size for _, size in replies])
            for number, ((at, _), spend) in enumerate(zip(replies, spends, strict=True), 1):
                yield at - 1, _call(number, model, provider, spend), session
            reviews = f"SELECT {', '.join(_TOKENS)} FROM session_model_usage WHERE session_id = ?"
            for review in db.execute(f"{reviews} AND task = 'background_review'", [session]):
                yield at + 2, _REVIEW.format(session, model), session
                yield at + 9, _call(1, model, provider, Spend(*review)), session


def _call(number: int, model: str, provider: str, spend: Spend) -> str:
    prompt, seconds = spend.prompt_tokens, 1 + spend.output / 400 + spend.input % 17 / 10
    return (
        f"API call #{number}: model={model} provider={provider} in={prompt} out={spend.output}"
        f" total={spend.total_tokens} latency={seconds:.1f}s"
        f" cache={spend.cache_read}/{prompt} ({spend.cache_read / prompt:.0%})"
    )
