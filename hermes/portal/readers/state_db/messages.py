"""Read rows of `messages` as plain values: text without images, and tool calls by name."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from hermes.portal.readers.state_db.session_rows import marks
from hermes.portal.readers.values import as_mapping, as_text
from hermes.portal.sources.schema import Database, Table
from hermes.portal.text.times import epoch_time

_FEW_MESSAGES = 20_000  # up to here, finding them by session beats walking back through all
_FAILURE = re.compile(r'[{,] ?"(?:error": ?"[^"]|exit_code": ?-?[1-9]|success": ?false)')

MESSAGES = Table(
    "messages",
    ("id", "session_id", "role", "content", "timestamp", "tool_calls", "tool_call_id", "tool_name"),
    ("reasoning", "reasoning_content", "active", "compacted", "display_kind"),
    stamps={"timestamp": epoch_time},
)
SUMMARY_OPENINGS = ("[CONTEXT COMPACTION", "[CONTEXT SUMMARY]:")
INJECTED_OPENINGS = ("[IMPORTANT: ", "[SYSTEM: ", *SUMMARY_OPENINGS)
_KEPT_UP_TO = 2000  # characters
_MULTIMODAL = "\0json:"

Row = tuple[Any, ...]


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str


class Message(NamedTuple):
    id: int
    session_id: str
    role: str
    text: str
    at: float | None
    calls: tuple[ToolCall, ...]
    call_id: str  # of the call that this is the result of
    tool: str
    reasoning: str
    state: str  # live, compacted or rewound
    hidden: bool


def read_rows(db: Database, ids: Sequence[int], longest: int | None = None) -> list[Row]:
    """The rows in the order of `ids`, their content cut to `longest` characters."""
    select = db.select(MESSAGES, ("rowid", *MESSAGES.required[1:], *MESSAGES.optional))
    if longest and "content" in db.columns("messages"):
        # length() stops at the NUL that opens multimodal content, so that is never cut.
        cut = f"CASE WHEN length(content) > {longest} THEN substr(content, 1, {longest})"
        select = select.replace(" content,", f" {cut} ELSE content END,", 1)
    found = {row[0]: row for row in db.all(f"{select} WHERE rowid IN ({marks(ids)})", ids)}
    return [found[each] for each in ids if each in found]


def parse_message(row: Row) -> Message:
    number, session_id, role, content, at, calls, call_id, tool = row[:8]
    reasoning, reasoning_content, active, compacted, display = row[8:]
    return Message(
        number,
        as_text(session_id),
        as_text(role) or "unknown",
        content_text(content),
        epoch_time(at),
        tool_calls(calls),
        as_text(call_id),
        as_text(tool),
        as_text(reasoning) or as_text(reasoning_content),
        "live" if active != 0 else "compacted" if compacted else "rewound",
        display == "hidden",
    )


def not_rewound(db: Database, alias: str = "") -> str:
    """The SQL condition for rows that the user did not take back."""
    columns = db.columns("messages")
    if "active" not in columns:
        return "1"
    compacted = f" OR {alias}compacted = 1" if "compacted" in columns else ""
    return f"({alias}active IS NOT 0{compacted})"


def content_text(content: object) -> str:
    """A message's words, with a placeholder for each image or other attachment."""
    text = as_text(content)
    if not text.startswith(_MULTIMODAL):
        return text
    try:
        value = json.loads(text[len(_MULTIMODAL) :])
    except (ValueError, RecursionError):
        return "[an attachment that cannot be read]"
    if isinstance(value, dict) and isinstance(value.get("content"), list):
        value = value["content"]
    return "\n\n".join(filter(None, map(_part_text, value if isinstance(value, list) else [value])))


def _part_text(part: object) -> str:
    if not isinstance(part, dict):
        return as_text(part)
    kind = as_text(part.get("type"))
    if "image" in kind:
        return "![](attachment)"
    words = as_text(part.get("text")) or as_text(part.get("text_summary"))
    return words or as_text(part.get("content")) or f"[{kind[:40] or 'attachment'}]"


def tool_calls(stored: object) -> tuple[ToolCall, ...]:
    text = as_text(stored)
    return (_kept_calls if len(text) <= _KEPT_UP_TO else _calls)(text) if text else ()


def _calls(text: str) -> tuple[ToolCall, ...]:
    try:
        calls = json.loads(text)
    except (ValueError, RecursionError):
        return (ToolCall("", "unreadable call", text),)
    listed = calls if isinstance(calls, list) else [calls]
    return tuple(_tool_call(call) for call in listed if isinstance(call, dict))


_kept_calls = lru_cache(maxsize=256)(_calls)


def _tool_call(call: dict[str, Any]) -> ToolCall:
    function = as_mapping(call.get("function")) or call
    arguments = function.get("arguments") or ""
    return ToolCall(
        as_text(call.get("id")) or as_text(call.get("call_id")),
        as_text(function.get("name")) or "tool",
        arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False),
    )


def first_words(db: Database, session_id: str) -> str:
    """The first thing that a person typed in a session, if anyone did."""
    if not {"session_id", "role", "content"} <= db.columns("messages"):
        return ""
    asked = f"session_id = ? AND role = 'user' AND {not_rewound(db)}"
    order = db.column("messages", "timestamp", "rowid")
    sql = f"SELECT content FROM messages WHERE {asked} ORDER BY {order}, rowid LIMIT 5"
    texts = (content_text(content).strip() for (content,) in db.all(sql, [session_id]))
    typed = (text for text in texts if text and not text.startswith(INJECTED_OPENINGS))
    return next(typed, "").replace("![](attachment)", "[image]")


def has_failed(result: Message) -> bool:
    text = result.text
    return text.startswith("{") and bool(
        _FAILURE.search(text[:300]) or _FAILURE.search(text[-300:])
    )


def message_ids(db: Database, session_id: str) -> list[int]:
    select = db.select(MESSAGES, ("rowid",))
    return sorted(row[0] for row in db.all(f"{select} WHERE session_id = ?", [session_id]))


def delegation_calls(db: Database, session_id: str) -> list[tuple[int, float]]:
    """The id and time of each message that hands work to a subagent."""
    if not {"tool_calls", "timestamp"} <= db.columns("messages"):
        return []
    sql = "SELECT rowid, timestamp FROM messages WHERE session_id = ? AND tool_calls LIKE ?"
    rows = db.all(sql, (session_id, '%"delegate_task"%'))
    return sorted((rowid, epoch_time(stamp) or 0) for rowid, stamp in rows)


def newest_messages(
    db: Database, before: int, skip: int, limit: int, sessions: list[str] | None, count: int
) -> list[tuple[int, float]]:
    """Ids and times, in some sessions or in all. `count` is how many messages those hold."""
    sql = f"SELECT rowid, {db.column('messages', 'timestamp')} FROM messages WHERE rowid < ?"
    values: list[object] = [before]
    if sessions is not None:
        by_index = "" if count <= _FEW_MESSAGES else "+"
        sql += f" AND {by_index}session_id IN (SELECT value FROM json_each(?))"
        values.append(json.dumps(sessions))
    rows = db.all(f"{sql} ORDER BY rowid DESC LIMIT ? OFFSET ?", [*values, limit, skip])
    return [(rowid, epoch_time(stamp) or 0) for rowid, stamp in rows]
