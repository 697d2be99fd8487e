"""Read rows of `messages` as plain values: text without images, and tool calls by name."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from hermes.portal.readers.state_db.authorship import parts_of
from hermes.portal.readers.state_db.session_rows import marks
from hermes.portal.readers.values import as_mapping, as_text
from hermes.portal.sources.schema import Database, Table
from hermes.portal.text.times import epoch_time

_FEW_MESSAGES = 20_000  # up to here, finding them by session beats walking back through all

MESSAGES = Table(
    "messages",
    ("id", "session_id", "role", "content", "timestamp", "tool_calls", "tool_call_id", "tool_name"),
    ("reasoning", "reasoning_content", "active", "compacted", "display_kind"),
    stamps={"timestamp": epoch_time},
)
GAP = "\u2060…\u2060"  # stands for the middle of a text that was not read whole
_LARGE_BYTES = 50_000  # larger content is fetched one row at a time
_BATCH_ROWS, _BATCH_BYTES = 500, 4_000_000
_OPENING_ROWS = 10  # a chat's first typed words are looked for in this many of the user's
_KEPT_UP_TO = 2000  # characters
MULTIMODAL = "\0json:"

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
    kind: str  # its `display_kind`


def read_rows(db: Database, ids: Sequence[int], longest: int | None = None) -> list[Row]:
    """The rows in the order of `ids`. A long text keeps `longest` characters at each end."""
    select = db.select(MESSAGES, ("rowid", *MESSAGES.required[1:], *MESSAGES.optional))
    small = f"CASE WHEN length(CAST(content AS BLOB)) > {_LARGE_BYTES} THEN x'' ELSE content END"
    sql = f"{select.replace(', content,', f', {small},', 1)} WHERE rowid IN ({marks(ids)})"
    found = {row[0]: row for row in db.all(sql, ids)}
    rows = (found[each] for each in ids if each in found)
    return [(*e[:3], _large_text(db, e[0], longest), *e[4:]) if e[3] == b"" else e for e in rows]


def _large_text(db: Database, rowid: int, longest: int | None) -> str:
    text = content_text(db.value("SELECT content FROM messages WHERE rowid = ?", [rowid]))
    return text[:longest] + GAP + text[-longest:] if longest and len(text) > 2 * longest else text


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
        as_text(display),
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
    if not text.startswith(MULTIMODAL):
        return text
    try:
        value = json.loads(text[len(MULTIMODAL) :])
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
        return "[image]"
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
    listed = f"SELECT content, {db.column('messages', 'display_kind')} FROM messages"
    sql = f"{listed} WHERE {asked} ORDER BY {order}, rowid LIMIT 1 OFFSET ?"
    for skip in range(_OPENING_ROWS):  # one at a time, since the first nearly always does
        if not (rows := db.all(sql, [session_id, skip])):
            break
        if typed := parts_of("user", content_text(rows[0][0]), as_text(rows[0][1])).own.strip():
            return typed
    return ""


def message_ids(db: Database, session_id: str) -> list[int]:
    select = db.select(MESSAGES, ("rowid",))
    return sorted(row[0] for row in db.all(f"{select} WHERE session_id = ?", [session_id]))


def message_at(db: Database, session_id: str, at: float, role: str) -> int | None:
    if not {"timestamp", "role"} <= db.columns("messages"):
        return None
    sql = "SELECT min(rowid) FROM messages WHERE session_id = ? AND timestamp = ? AND role = ?"
    found: int | None = db.value(sql, (session_id, at, role))
    return found


def batch_size(db: Database, ids: Sequence[int], start: int) -> int:
    """How many rows to read whole from `start` on. A batch ends with the row that fills it."""
    texts = (db.column("messages", each) for each in ("content", "tool_calls", "reasoning"))
    size = " + ".join(f"ifnull(length(CAST({each} AS BLOB)), 0)" for each in texts)
    count = filled = 0
    for count, each in enumerate(ids[start : start + _BATCH_ROWS], 1):
        filled += db.value(f"SELECT {size} FROM messages WHERE rowid = ?", [each]) or 0
        if filled > _BATCH_BYTES:
            return count
    return count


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
