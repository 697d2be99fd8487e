"""The demo's calls to models: their log lines, their system prompts, a price and a budget."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import accumulate

from hermes.portal.demo.story import PROFILES, Demo
from hermes.portal.readers.state_db.spend import Spend, share_out

_SETTINGS = 'monthly_budget_usd = 100\n\n[prices."qwen3-32b"]\ninput = 0.1\noutput = 0.3\n'
_PROMPT = (
    "You are a careful assistant for a small studio. Check your work before you report it.\n" * 60,
    "<available_skills>\n" + "  - a-skill: What it is for, in one line.\n" * 40,
    "</available_skills>\n",
    "# Project Context\n" + "Run the tests before each commit.\n" * 220,
    "MEMORY (your personal notes)\n" + "A fact worth keeping.\n" * 70,
    "USER PROFILE (who the user is)\n" + "Maya likes short answers.\n" * 20,
    "Conversation started: today",
)
_FOLDERS = {"default": "/home/maya/studio", "coder": "/home/maya/code/tidewater"}
_REVIEW = "conversation turn: session={} model={} msg='Review the conversation above'"
_REVIEWED_FROM = 7  # calls
_STARTING_BYTES = 120_000


def write(demo: Demo) -> None:
    demo.write(demo.root / "portal" / "settings.toml", _SETTINGS, demo.ago(20))
    for profile in PROFILES:
        prompt = "".join(e for e in _PROMPT if profile == "coder" or "Project" not in e)
        with closing(sqlite3.connect(demo.home(profile) / "state.db")) as db, db:
            db.execute("PRAGMA journal_mode = OFF")
            db.execute("UPDATE sessions SET system_prompt = ?", [prompt])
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
            replies = [(e[1], n) for e, n in zip(rows, sent, strict=False) if e[0] == "assistant"]
            if not replies or not count:
                continue
            replies += [(replies[-1][0] + 1, replies[-1][1])] * (count - len(replies))
            spends = share_out(Spend(*tokens), [size for _, size in replies])
            for number, ((at, _), spend) in enumerate(zip(replies, spends, strict=True), 1):
                yield at - 1, _call(number, model, provider, spend), session
            if count >= _REVIEWED_FROM:
                yield at + 2, _REVIEW.format(session, model), session
                yield at + 9, _call(1, model, provider, spend), session


def _call(number: int, model: str, provider: str, spend: Spend) -> str:
    prompt, seconds = spend.prompt_tokens, 1 + spend.output / 400 + spend.input % 17 / 10
    return (
        f"API call #{number}: model={model} provider={provider} in={prompt} out={spend.output}"
        f" total={spend.total_tokens} latency={seconds:.1f}s"
        f" cache={spend.cache_read}/{prompt} ({spend.cache_read / prompt:.0%})"
    )
