"""What surrounds a conversation's messages: its prompt, its subagents' callers, its people."""

import json
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from hermes.portal.sources.sqlite import Database
from hermes.portal.store.messages import ToolCall, first_words, tool_calls
from hermes.portal.store.outcomes import arguments_of
from hermes.portal.store.session_rows import SESSIONS, Session
from hermes.portal.text.times import epoch_time
from hermes.portal.text.values import as_int, as_mapping, as_text

DELEGATE = "delegate_task"
_COMPARED = 200  # characters; compaction cuts longer arguments
_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_RULE = "^═+\n"
# Each part runs up to the next that is present. Their order differs between releases.
_OPENINGS = (
    ("skills", "^<available_skills>"),
    ("base", "(?<=</available_skills>)"),
    ("project_context", "^# Project Context$"),
    ("base", r"^Workspace \(snapshot at session start"),
    ("memory", rf"(?:{_RULE}|^)MEMORY \(your personal notes\)"),
    ("user_profile", rf"(?:{_RULE}|^)USER PROFILE \(who the user is\)"),
    ("base", "^Active Hermes profile: "),
    ("base", r"^Conversation started:(?![\s\S]*^Conversation started:)"),
    ("base", "^# Hermes runtime environment$"),
)


class Result(NamedTuple):
    message: int
    tool: str
    size: int  # in bytes


def prompt_parts(db: Database, session_id: str) -> dict[str, int]:
    """The characters in each part of the system prompt, and in `tools` where they are stored."""
    text, sizes = system_prompt(db, session_id), Counter[str]()
    starts = [(0, "base")]
    for name, opening in _OPENINGS:
        if found := re.search(opening, text, re.M):
            starts.append((found.start(), name))
    for (start, name), (end, _) in pairwise([*sorted(starts), (len(text), "")]):
        sizes[name] += end - start
    sizes["tools"] = sum(tool_sizes(db, session_id).values())
    return dict(+sizes)


def system_prompt(db: Database, session_id: str) -> str:
    own = db.value(f"{db.select(SESSIONS, ('system_prompt',))} WHERE id = ?", [session_id])
    return as_text(own) or _stored_apart(db, session_id, "system_prompt_hash")


def tool_sizes(db: Database, session_id: str) -> dict[str, int]:
    """The characters of each tool's description, by its name. Empty where none is stored."""
    tools = arguments_of(_stored_apart(db, session_id, "tool_names")).get("tools")
    sizes = {}
    for tool in tools if isinstance(tools, list) else ():
        if name := as_text(as_mapping(as_mapping(tool).get("function")).get("name")):
            sizes[name] = len(json.dumps(tool, ensure_ascii=False))
    return sizes


def _stored_apart(db: Database, session_id: str, column: str) -> str:
    """Newer releases store each long text once, and a session's column holds its hash."""
    if column not in db.columns("sessions") or {"hash", "prompt"} - db.columns("system_prompts"):
        return ""
    hashed = f"SELECT {column} FROM sessions WHERE id = ?"
    sql = f"SELECT prompt FROM system_prompts WHERE hash = ({hashed})"
    return as_text(db.value(sql, [session_id]))


def largest_result(db: Database, session_id: str, start: float, end: float) -> Result | None:
    """Of the tool results that a session stored between two moments."""
    if not {"session_id", "role", "timestamp", "content"} <= db.columns("messages"):
        return None
    rows = db.all(
        f"SELECT rowid, {db.column('messages', 'tool_name')}, length(CAST(content AS BLOB))"
        " FROM messages WHERE session_id = ? AND timestamp BETWEEN ? AND ? AND role = 'tool'"
        " ORDER BY 3 DESC LIMIT 1",
        (session_id, start, end),
    )
    return next(
        (Result(row, as_text(tool) or "a tool", size or 0) for row, tool, size in rows), None
    )


class Caller(NamedTuple):
    at: float
    session: str
    message: int
    call: int  # its place among the message's calls


def callers_of(
    db: Database, chain: Sequence[str], subagents: Sequence[Session], copies: Container[int]
) -> dict[str, Caller]:
    """Where the goal does not decide, the call nearest in time does."""
    every: list[Caller] = []
    by_goal: dict[str, list[Caller]] = {}
    for caller, goals in sorted(_delegations(db, chain)):
        if caller.message not in copies:
            every.append(caller)
            for goal in goals:
                by_goal.setdefault(goal, []).append(caller)
    given: dict[str, list[Session]] = {}
    for subagent in sorted(subagents, key=lambda child: child.started_at or 0) if every else ():
        given.setdefault(first_words(db, subagent.id)[:_COMPARED], []).append(subagent)
    found = {}
    for goal, sessions in given.items():
        calls = by_goal.get(goal, [])
        for place, subagent in enumerate(sessions):
            in_order = len(calls) == len(sessions)
            found[subagent.id] = calls[place] if in_order else _nearest(calls or every, subagent)
    return found


def _nearest(calls: Sequence[Caller], subagent: Session) -> Caller:
    began = subagent.started_at or 0
    after = bisect_left(calls, began, key=lambda call: call.at)
    return min(calls[max(after - 1, 0) : after + 1], key=lambda call: abs(call.at - began))


def _delegations(db: Database, chain: Sequence[str]) -> Iterator[tuple[Caller, list[str]]]:
    if not {"tool_calls", "timestamp"} <= db.columns("messages"):
        return
    sql = (
        "SELECT timestamp, session_id, rowid, tool_calls FROM messages"
        " WHERE session_id IN (SELECT value FROM json_each(?)) AND instr(tool_calls, ?)"
    )
    for stamp, session, rowid, stored in db.all(sql, (json.dumps(chain), DELEGATE)):
        for place, call in enumerate(map(ToolCall.unwrapped, tool_calls(stored))):
            if call.name == DELEGATE:
                arguments = arguments_of(call.arguments)
                tasks = listed if isinstance(listed := arguments.get("tasks"), list) else []
                goals = (as_text(as_mapping(task).get("goal")) for task in tasks or [arguments])
                caller = Caller(epoch_time(stamp) or 0, as_text(session), rowid, place)
                yield caller, [goal.strip()[:_COMPARED] for goal in goals if goal]


class Visit(NamedTuple):
    """One session of one person."""

    session: str
    platform: str
    user: str
    name: str
    tokens: int


def read_visits(sessions: Iterable[str] | None, db: Database) -> Sequence[Visit]:
    """Among some sessions, or all; oldest first. Newer releases give cron a `user_id` too."""
    columns = db.columns(SESSIONS.name)
    if not {"id", "user_id", "source"} <= columns:
        return []
    origin = db.column(SESSIONS.name, "origin_json")
    # In a group, `display_name` is the group's.
    name = f"CASE WHEN json_valid({origin}) THEN json_extract({origin}, '$.user_name') END"
    tokens = ", ".join(db.column(SESSIONS.name, column) for column in _TOKENS)
    sql = f"SELECT id, source, user_id, {name}, {tokens} FROM sessions"
    sql += " WHERE user_id != '' AND source NOT IN ('cron', 'subagent')"
    values = [] if sessions is None else [json.dumps(list(sessions))]
    sql += " AND id IN (SELECT value FROM json_each(?))" if values else ""
    return [
        Visit(as_text(session), as_text(source), as_text(user), as_text(named), _total(counts))
        for session, source, user, named, *counts in db.all(f"{sql} ORDER BY rowid", values)
    ]


def _total(counts: Iterable[object]) -> int:
    return sum(as_int(count) or 0 for count in counts)
