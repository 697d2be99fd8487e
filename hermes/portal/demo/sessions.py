"""Write each demo profile's `state.db`: chats, cron runs, subagents, their spend and calls."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from random import Random
from typing import Any, NamedTuple

from hermes.portal.demo import chats, story
from hermes.portal.demo.chats import Script
from hermes.portal.demo.cron import runs_of
from hermes.portal.demo.skills import skills_of
from hermes.portal.demo.story import Demo, LogLine, insert, utc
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


_ANTHROPIC = "anthropic", "https://api.anthropic.com"
_GEMINI = "gemini", "https://generativelanguage.googleapis.com/v1beta"
_SIDE_MODEL = "gemini-2.5-flash"
# Provider, address, and dollars for a million tokens of input, output, cache read and cache write.
_MODELS = {
    "claude-sonnet-4.5": (*_ANTHROPIC, (3, 15, 0.3, 3.75)),
    "claude-opus-4.5": (*_ANTHROPIC, (5, 25, 0.5, 6.25)),
    "gpt-5": ("openai", "https://api.openai.com/v1", (1.25, 10, 0.125, 0)),
    _SIDE_MODEL: (*_GEMINI, (0.3, 2.5, 0.03, 0)),
    "qwen3-32b": ("custom", "http://127.0.0.1:11434/v1", (0, 0, 0, 0)),
}
_MAIN = {"default": "claude-sonnet-4.5", "coder": "claude-opus-4.5", "airlock-trial": "qwen3-32b"}
_PER_CALL = {
    "input_tokens": 1400,
    "output_tokens": 520,
    "cache_read_tokens": 21_000,
    "cache_write_tokens": 2600,
}
_STEP_SECONDS = 14
_SETTINGS = 'monthly_budget_usd = 100\n\n[prices."qwen3-32b"]\ninput = 0.1\noutput = 0.3\n'
_PROMPT = (
    "You are a careful assistant for a small studio. Check your work before you report it.\n" * 60,
    "# Project Context\n" + "Run the tests before each commit.\n" * 220,
    "<available_skills>\n",
    *(f"    - {skill.name}: {skill.description}\n" for skill in skills_of("default")),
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
_REVIEW = "background_review"
_PROMPT_HASH, _TOOLS_HASH = "1" * 64, "2" * 64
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

Row = dict[str, Any]


class Chat(NamedTuple):
    script: Script
    began: float
    source: str
    size: float  # of its prompts, against a usual one
    subject: str = ""  # stands for {client} and {part} in the script
    name: str = ""  # its id, where that is not made from its time
    parent: str | None = None
    ended_by: str = "agent_close"
    falls_back: bool = False  # a second model takes its last call
    compacted: bool = False
    person: tuple[str, str] = chats.MAYA  # who writes, when it is through Telegram

    @property
    def id(self) -> str:
        return self.name or f"{utc(self.began):%Y%m%d_%H%M%S}_{int(self.began * 7919) % 16**6:06x}"

    def fill(self, text: str) -> str:
        return text.replace("{client}", self.subject).replace("{part}", self.subject)


class ModelCall(NamedTuple):
    at: float
    model: str
    size: float  # against a usual one
    task: str = ""


def write_sessions(demo: Demo) -> None:
    demo.write(demo.root / "portal/settings.toml", _SETTINGS, 20)
    dice = Random(7)
    plans = {"default": _studio, "coder": _coding, "airlock-trial": _trial}
    tools = [
        {"function": {"name": name, "description": "." * size}} for name, size in _TOOLS.items()
    ]
    for profile, plan in plans.items():
        every = [*plan(demo, dice), *_runs(demo, profile, dice)]
        prompt = "".join(part for part in _PROMPT if profile == "coder" or "Project" not in part)
        with story.new_store(demo.home(profile) / "state.db", SCHEMA) as db:
            insert(db, "system_prompts", _PROMPT_HASH, prompt)
            insert(db, "system_prompts", _TOOLS_HASH, json.dumps({"tools": tools}))
            for chat in sorted(every, key=lambda chat: chat.began):
                _store(demo, db, profile, chat)
            if profile == "default":
                chats.write_rest(demo, db)
            with suppress(sqlite3.OperationalError):
                db.executescript(_INDEXES)


def _working_days(
    demo: Demo, dice: Random, scripts: Sequence[Script], subjects: Sequence[str], most: int
) -> Iterator[tuple[Script, float, str]]:
    """Up to `most` chats on each weekday, and always one in the last hours."""
    times = [demo.now - dice.uniform(900, 5400)]
    for back in range(story.DAYS):
        midnight = (demo.now // DAY - back) * DAY
        for _ in range(dice.randint(1, most)):
            at = midnight + dice.uniform(8, 18) * 3600
            if utc(at).weekday() < 5 and at < demo.now - 7200:
                times.append(at)
    topics = list(product(scripts, subjects))
    dice.shuffle(topics)
    for number, at in enumerate(times):
        again, place = divmod(number, len(topics))
        script, subject = topics[place]
        yield Script(script.title + (f" #{again + 1}" if again else ""), script.turns), at, subject


def _studio(demo: Demo, dice: Random) -> Iterator[Chat]:
    for script, at, client in _working_days(demo, dice, chats.STUDIO, chats.CLIENTS, 2):
        source = "cli" if dice.random() < 0.3 else "telegram"
        yield Chat(script, at, source, dice.uniform(1.5, 3), client)
    quote, slow_site, _, notes, *_ = chats.STUDIO
    launch = Script("Launch plan for {client}", quote.turns + notes.turns)
    first = Chat(launch, demo.ago(2.1), "telegram", 2, "Harbour Bakery", ended_by="compression")
    yield first
    rest = Script(f"{launch.title} #2", slow_site.turns)
    yield Chat(rest, demo.ago(1.1), "telegram", 2, first.subject, parent=first.id, compacted=True)
    # Joined here, so that no scanner takes this file itself for a leak.
    token = "gh" + "p_" + "".join(dice.choices("ABCDEFGHJKLMNPQRSTabcdefghkmnpqrst23456789", k=36))
    yield Chat(chats.pasted_token(token), demo.ago(5.2), "telegram", 1)
    for visit in chats.VISITS:
        yield Chat(
            visit.script, visit.began(demo), "telegram", 0.5, name=visit.id, person=visit.person
        )


def _coding(demo: Demo, dice: Random) -> Iterator[Chat]:
    for script, at, part in _working_days(demo, dice, chats.CODE, chats.PARTS, 1):
        yield Chat(script, at, "cli", dice.uniform(3, 4.5), part, falls_back=dice.random() < 0.2)
    yesterday = (demo.now // DAY - 1) * DAY  # an expensive day is a finding until the next ends
    big = Chat(chats.MIGRATION, yesterday + 36_000, "cli", 5)
    yield big
    for number, area in enumerate(("models", "views", "tests")):
        yield Chat(chats.subtask(area), big.began + 60 + number, "subagent", 3, parent=big.id)


def _trial(demo: Demo, _dice: Random) -> Iterator[Chat]:
    for number, client in enumerate(chats.CLIENTS[:3], 1):
        yield Chat(chats.TRIAL, demo.ago(number * 0.7), "cli", 1, client)


def _runs(demo: Demo, profile: str, dice: Random) -> Iterator[Chat]:
    for job in story.jobs_of(profile):
        ask = f"[IMPORTANT: You are running as a scheduled cron job.]\n\n{job.prompt}"
        opens_skill = chats.Call("skill_view", {"name": job.skill}, {"success": True})
        for run in runs_of(demo, job):
            script = Script("", (chats.Turn(ask, run.answer, (opens_skill,)),))
            name, size = story.run_session_id(job, run.began), dice.uniform(1, 1.6)
            yield Chat(script, run.began, "cron", size, name=name, ended_by="cron_complete")


def _store(demo: Demo, db: sqlite3.Connection, profile: str, chat: Chat) -> None:
    rows, model, calls = _messages(chat), _MAIN[profile], []
    at, sent = chat.began, _STARTING_BYTES
    for row in rows:
        insert(db, "messages", session_id=chat.id, timestamp=at, **row)
        if row["role"] == "assistant":
            calls.append(ModelCall(at - 1, model, chat.size * sent / _STARTING_BYTES))
        sent += len(row.get("content", ""))
        if row.get("content") != chats.SUMMARY:  # the copy after it is stored at the same time
            at += _STEP_SECONDS
    if chat.falls_back:
        calls[-1] = calls[-1]._replace(model="gpt-5")
    if len(calls) >= _REVIEWED_FROM:
        calls.append(ModelCall(at, model, chat.size, _REVIEW))
        review = f"conversation turn: session={chat.id} msg='Review the conversation above'"
        demo.log(profile, _loop_line(at - 7, f"{review} origin={_REVIEW}", chat))
    if profile != "coder" and chat.script.title:
        calls.append(ModelCall(chat.began, _SIDE_MODEL, 0.05, "title_generation"))
    if chat.compacted or chat.ended_by == "compression":
        calls.append(ModelCall(at, _SIDE_MODEL, 3, "compression"))
    session = _route(model) | _store_usage(demo, db, profile, chat, calls)
    if chat.source == "cli":
        session["cwd"] = _FOLDERS.get(profile)
    if chat.source == "telegram":
        session["user_id"], name = chat.person
        session["origin_json"] = json.dumps({"user_name": name})
        session["session_key"], session["tool_names"] = chats.chat_key(chat.person), _TOOLS_HASH
    insert(
        db,
        "sessions",
        id=chat.id,
        source=chat.source,
        title=chat.fill(chat.script.title) or None,
        parent_session_id=chat.parent,
        started_at=chat.began,
        ended_at=at,
        end_reason=chat.ended_by,
        message_count=len(rows),
        system_prompt_hash=_PROMPT_HASH,
        **session,
    )


def _store_usage(
    demo: Demo, db: sqlite3.Connection, profile: str, chat: Chat, calls: list[ModelCall]
) -> Counter[str]:
    """Log the calls and store their usage rows. Returns the sums for the session's own row."""
    own, by_route = Counter[str](), defaultdict[tuple[str, str], Counter[str]](Counter)
    for number, (at, model, size, task) in enumerate(calls, 1):
        provider, _, prices = _MODELS[model]
        usage: Row = {column: int(usual * size) for column, usual in _PER_CALL.items()}
        _, output, cached, _ = tokens = list(usage.values())
        prompt = sum(tokens) - output
        usd = sum(count * price for count, price in zip(tokens, prices, strict=True)) / 1e6
        usage |= {"api_call_count": 1, "estimated_cost_usd": usd}
        by_route[model, task].update(usage)
        if not task:
            own.update(usage)
        if model != _SIDE_MODEL:
            text = (
                f"API call #{1 if task else number}: model={model} provider={provider} in={prompt}"
                f" out={output} total={sum(tokens)} latency={1 + output / 400 + at % 17 / 10:.1f}s"
                f" cache={cached}/{prompt} ({cached / prompt:.0%})"
            )
            demo.log(profile, _loop_line(at, text, chat))
    for (model, task), sums in by_route.items():
        row = _route(model) | sums
        insert(
            db, "session_model_usage", session_id=chat.id, task=task, last_seen=chat.began, **row
        )
    return own


def _route(model: str) -> Row:
    provider, address, prices = _MODELS[model]
    return {
        "model": model,
        "billing_provider": provider,
        "billing_base_url": address,
        "cost_status": "estimated" if any(prices) else "unknown",
    }


def _loop_line(at: float, text: str, chat: Chat) -> LogLine:
    return LogLine(at, "INFO", "agent.conversation_loop", text, chat.id)


def _messages(chat: Chat) -> list[Row]:
    rows: list[Row] = []
    for number, turn in enumerate(chat.script.turns):
        if number == 1 and chat.compacted:
            kept = [{"role": "user", "content": chats.SUMMARY}, rows[-1]]
            rows = [row | {"active": 0, "compacted": 1} for row in rows] + kept
        rows.append({"role": "user", "content": chat.fill(turn.ask)})
        for step, call in enumerate(turn.calls):
            name, reasoning = f"call_{number}_{step}", "" if step else turn.reasoning
            function = {"name": call.tool, "arguments": chat.fill(json.dumps(call.arguments))}
            made = json.dumps([{"id": name, "type": "function", "function": function}])
            result = chat.fill(json.dumps(call.result, ensure_ascii=False))
            rows += [
                {"role": "assistant", "tool_calls": made, "reasoning": reasoning},
                {"role": "tool", "content": result, "tool_name": call.tool, "tool_call_id": name},
            ]
        rows.append({"role": "assistant", "content": chat.fill(turn.answer)})
    return rows
