"""What a session sends to its model: the parts of its system prompt, and large tool results."""

import re
from typing import NamedTuple

from hermes.portal.readers.values import as_text
from hermes.portal.sources.schema import Database

_RULE = "^═+\n"
# In the order in which Hermes writes them. Each runs up to the next that is present.
_OPENINGS = (
    ("skills", "^<available_skills>"),
    ("base", "(?<=</available_skills>)"),
    ("project_context", "^# Project Context$"),
    ("memory", rf"(?:{_RULE}|^)MEMORY \(your personal notes\)"),
    ("user_profile", rf"(?:{_RULE}|^)USER PROFILE \(who the user is\)"),
    ("base", "^Conversation started:"),
)


class Result(NamedTuple):
    message: int
    tool: str
    size: int  # in bytes


def prompt_parts(db: Database, session_id: str) -> dict[str, int]:
    """The characters in each part. They add up to the whole, and are none with no prompt."""
    text, sizes = _system_prompt(db, session_id), dict[str, int]()
    name, start = "base", 0
    for following, opening in _OPENINGS:
        if found := re.compile(opening, re.M).search(text, start):
            sizes[name] = sizes.get(name, 0) + found.start() - start
            name, start = following, found.start()
    sizes[name] = sizes.get(name, 0) + len(text) - start
    return {name: size for name, size in sizes.items() if size}


def _system_prompt(db: Database, session_id: str) -> str:
    own = db.column("sessions", "system_prompt")
    # Newer releases store each prompt once, apart.
    if "system_prompt_hash" in db.columns("sessions") and "prompt" in db.columns("system_prompts"):
        own = f"ifnull({own}, (SELECT prompt FROM system_prompts WHERE hash = system_prompt_hash))"
    return as_text(db.value(f"SELECT {own} FROM sessions WHERE id = ?", [session_id]))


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
