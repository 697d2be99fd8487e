"""Rows of `messages` as plain values: text without images, who wrote it, and tool calls."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from hermes.portal.sources.sqlite import Database, Table
from hermes.portal.store.outcomes import inner_calls
from hermes.portal.store.session_rows import among
from hermes.portal.text.times import epoch_time
from hermes.portal.text.values import as_mapping, as_text

FAILED_TURN, MODEL_ONLY = "failed_turn", "model_only"
SUMMARY = "Summary of earlier turns"
# A summary may also be joined to the first message that is kept.
SUMMARIES = ("[CONTEXT COMPACTION", "[CONTEXT SUMMARY]:", "[PRIOR CONTEXT")
_MID_TURN, _MID_TURN_END = "[OUT-OF-BAND USER MESSAGE", "\n[/OUT-OF-BAND USER MESSAGE]"
_BACKLOG_END = "\n[New message]\n"
_NOT_FROM_A_PERSON = "\n\n[INTERNAL NOTIFICATION — "
_ATTACHED = r"\n\n(?:--- (?:Context Warnings|Attached Context) ---\n|\[Image attached(?: at)?: )"
_THOUGHT = r"(?is)\s*<(think|thinking|reasoning|thought|reasoning_scratchpad)>(.*?)(?:</\1>\s*|\Z)"


class _Rule(NamedTuple):
    label: str
    openings: tuple[str, ...]
    until: str = ""  # a pattern for all that stands before the own words; with none, there are none
    resumes: str = ""  # where Hermes's text goes on after them


_NOTE = r".*?\](?:\n+|\Z)"
_INSTRUCTION = r".*\nThe user has provided the following instruction alongside[^:\n]*: "
_BUNDLE_INSTRUCTION = r"(?>[^\n]*? skill bundle,)(?:(?!\n\[Loaded as).)*?\nUser instruction: "
_SKILL_END = r".*\n(?:Resolve any relative paths|Load any of these|\[Skill setup note)[^\n]*\n\n"
_SKILL = "[IMPORTANT: The user has invoked the ", "[SYSTEM: The user has invoked the "
_TYPED_ALIKE = r"\[IMPORTANT: [^\n\[\]]*\] +\S"  # Hermes ends the line after its bracket
_SCHEDULED = "You are running as a scheduled cron job"

# The first rule that fits counts. What it leaves is tried again, since notes can stack.
_RULES = (
    _Rule(SUMMARY, SUMMARIES[:2], r".*?--- END OF CONTEXT SUMMARY[^\n]*\s*"),
    _Rule(SUMMARY, SUMMARIES[2:], r"[^\n]*\n", "\n\n[END OF PRIOR CONTEXT"),
    _Rule("Skill instructions", _SKILL, _BUNDLE_INSTRUCTION, "\n\n[Loaded as part of the "),
    _Rule("Skill instructions", _SKILL, _INSTRUCTION, "\n\n[Runtime note:"),
    _Rule("Skill instructions", ('[IMPORTANT: The "',), _SKILL_END),
    _Rule("Skill instructions", ("[IMPORTANT: The user launched this CLI session",)),
    _Rule("Skills not found", ("[IMPORTANT: The following skill(s)",), _NOTE),
    _Rule("Cron instructions", (f"[IMPORTANT: {_SCHEDULED}", f"[SYSTEM: {_SCHEDULED}"), _NOTE),
    _Rule("Cron delivery", ("[Cron delivery", '[Cronjob "', "Cronjob Response: ")),
    _Rule("Loop", ("[/loop wakeup #", "[Heartbeat — recurring instruction")),
    _Rule(
        "/learn", ("[/learn] The user wants",), r".*?\nTHE REQUEST:\n", "\n\nThe request is open"
    ),
    _Rule("/plan", ("[/plan — plan mode]",), r".*?\nTask to plan:\n", "\n\nWrite the plan for"),
    _Rule("/init", ("[/init] The user wants",), r".*\nUSER NOTES — [^\n]*\n"),
    _Rule("Request repeated after compaction", ("[STILL IN PROGRESS — ",)),
    _Rule("Discussion", ('[Discussion: "',)),
    _Rule("Subagent's result", ("[ASYNC DELEGATION ",)),
    _Rule(
        "Background process",
        ("[IMPORTANT: Background process ", "[SYSTEM: Background process ", "[Background process "),
    ),
    _Rule("Task list", ("[Your active task list was preserved", "[Planning state preserved")),
    _Rule("Goal reminder", ("[Continuing toward ", "[Goal set]", "[The work looks complete, but")),
    _Rule("Limit on tool calls", ("You've reached the maximum number of tool-calling iterations",)),
    _Rule(
        "Request to continue",
        (
            "You just executed tool calls but returned an empty response",
            "Your previous turn indicated a tool call but none was included",
            "Continue from the compressed conversation context above.",
        ),
    ),
    _Rule(
        "In reply to", ('[Replying to: "', '[Replying to your previous message: "'), r'.*?"\]\n+'
    ),
    _Rule(
        "Earlier in the channel",
        ("[Observed Telegram group context",),
        r".*?\n\[Current addressed message[^\n]*\n",
    ),
    _Rule("Earlier in the channel", ("[Thread context — ",), r".*?\[End of thread context\]\s*"),
    _Rule(
        "Attachment",
        (
            *("[The user sent a", "[The user attached an image", "[The user attempted to send a"),
            *("[User attached ", "[If you need a closer look", "[You can examine it with"),
            *("[voice message could not be", "[Observed Telegram attachment", "[User sent a"),
        ),
        _NOTE,
    ),
    _Rule("Voice input", ("[Voice input — ",), r".*?\] "),
    _Rule("Sent during the turn", (_MID_TURN,), r"[^\n]*\n", _MID_TURN_END),
    _Rule("Model changed", ("[Note: model was just switched", "[System: The active model"), _NOTE),
    _Rule(
        "Note from Hermes",
        (
            *("[System note: ", "[Triggering message id: ", "[Session was just handed off"),
            *("[The user reacted ", "[Voice channel now: ", "[USER INITIATED SKILLS RELOAD:"),
            *("[Runtime note: ", "[Note: this message came from", "[Skills pruned during"),
        ),
        _NOTE,
    ),
    _Rule("Note from Hermes", ("Gateway message origin (JSON",), r".*?\n\n"),
    _Rule(
        "Note from Hermes",
        (
            "[System: ",
            "[SYSTEM: ",
            "[SYSTEM NOTICE",
            "[SYSTEM]",
            "[This message was recalled/withdrawn",
        ),
    ),
    _Rule("Note from Hermes", ("[IMPORTANT: ",), _NOTE),
)
_OPENINGS = tuple(opening for rule in _RULES for opening in rule.openings)
_MOST_NOTES = 20  # in one message; any more stay with its words
# Releases after 0.19 name the rows that nobody typed. A `steer` row was typed.
_KINDS = {
    "hidden": "Note from Hermes",
    "internal_notification": "Note from Hermes",
    "auto_continue": "Request to continue",
    "model_switch": "Model changed",
    "personality_switch": "Personality changed",
    "async_delegation_complete": "Subagent's result",
    "process_complete": "Background process",
    FAILED_TURN: "Failed turn",
    MODEL_ONLY: "Earlier messages, joined for the model",
}


_FEW_MESSAGES = 20_000  # up to here, finding them by session beats walking back through all

MESSAGES = Table(
    "messages",
    ("id", "session_id", "role", "content", "timestamp", "tool_calls", "tool_call_id", "tool_name"),
    ("reasoning", "reasoning_content", "active", "compacted", "display_kind", "display_metadata"),
    stamps={"timestamp": epoch_time},
)
GAP = "\u2060…\u2060"  # stands for the middle of a text that was not read whole
_LARGE_BYTES = 50_000  # larger content is fetched one row at a time
_BATCH_ROWS, _BATCH_BYTES = 500, 4_000_000
_OPENING_ROWS = 10  # a chat's first typed words are looked for in this many of the user's
MULTIMODAL = "\0json:"

Row = tuple[Any, ...]


class Added(NamedTuple):
    label: str
    text: str


class Parts(NamedTuple):
    own: str  # what the speaker said
    added: tuple[Added, ...] = ()
    thought: str = ""  # reasoning that a model left at the start of its reply
    interjections: tuple[str, ...] = ()  # what a person typed while this tool ran


def parts_of(role: str, text: str, kind: str = "") -> Parts:
    """`kind` is the row's `display_kind`."""
    if role == "tool":
        return _result_parts(text)
    if kind in _KINDS and not text.startswith(SUMMARIES):
        return Parts("", (Added(_KINDS[kind], text),))
    if role == "user" or text.startswith(SUMMARIES):
        return _said_parts(text)
    if "<" in text[:20] and (thought := re.match(_THOUGHT, text)):
        return Parts(text[thought.end() :], thought=thought[2].strip())
    return Parts(text)


def _said_parts(text: str) -> Parts:
    added: list[Added] = []
    while text.startswith(_OPENINGS) and len(added) < _MOST_NOTES:
        if re.match(_TYPED_ALIKE, text):
            break
        note, text = _first_note(text)
        added.append(note)
    backlog, marker, rest = text.partition(_BACKLOG_END)
    if marker and backlog.startswith("["):
        added.append(Added("Earlier in the channel", backlog + marker))
        text = rest
    if _NOT_FROM_A_PERSON in text:
        return Parts("", (*added, Added("Note from Hermes", text)))
    if attached := re.search(_ATTACHED, text):
        added.append(Added("Attachment", text[attached.start() :].lstrip()))
        text = text[: attached.start()]
    return Parts(text, tuple(added))


def _first_note(text: str) -> tuple[Added, str]:
    rules = [rule for rule in _RULES if text.startswith(rule.openings)]
    for rule in rules:
        if (
            rule.until
            and rule.label == rules[0].label
            and (before := re.match(rule.until, text, re.S))
        ):
            own = text[before.end() :]
            end = own.find(rule.resumes) if rule.resumes else -1
            own, after = (own, "") if end < 0 else (own[:end], own[end:])
            return Added(rule.label, before[0].rstrip() + after), own
    return Added(rules[0].label, text), ""


def _result_parts(text: str) -> Parts:
    said: list[str] = []
    while text.endswith(_MID_TURN_END) and len(said) < _MOST_NOTES:
        if (start := text.rfind(f"\n\n{_MID_TURN}")) < 0:
            break
        said.insert(0, text[start + 2 : -len(_MID_TURN_END)].partition("\n")[2])
        text = text[:start]
    return Parts(text, interjections=tuple(said))


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str

    def unwrapped(self) -> "ToolCall":
        """What `tool_call` runs. Several tools are named together, and keep its arguments."""
        inner = inner_calls(self.name, self.arguments)
        names = ", ".join(dict.fromkeys(name for name, _ in inner))
        return ToolCall(self.id, names, inner[0][1] if len(inner) == 1 else self.arguments)


class Failure(NamedTuple):
    """Why a turn failed. Hermes may have stored none of it."""

    error: str
    layer: str  # such as provider, auth or billing
    code: str  # such as rate_limit
    provider: str
    model: str
    resets_at: float | None  # when a usage limit ends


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
    kind: str  # see `kind_of`
    failure: Failure | None = None  # only of a failed turn


def read_rows(db: Database, ids: Sequence[int], longest: int | None = None) -> list[Row]:
    """The rows in the order of `ids`. A long text keeps `longest` characters at each end."""
    select = db.select(MESSAGES, ("rowid", *MESSAGES.required[1:], *MESSAGES.optional))
    small = f"CASE WHEN length(CAST(content AS BLOB)) > {_LARGE_BYTES} THEN x'' ELSE content END"
    sql = f"{select.replace(', content,', f', {small},', 1)} WHERE rowid {among(ids)}"
    found = {row[0]: row for row in db.all(sql)}
    rows = (found[rowid] for rowid in ids if rowid in found)
    return [
        (*row[:3], _large_text(db, row[0], longest), *row[4:]) if row[3] == b"" else row
        for row in rows
    ]


def _large_text(db: Database, rowid: int, longest: int | None) -> str:
    text = content_text(db.value("SELECT content FROM messages WHERE rowid = ?", [rowid]))
    return text[:longest] + GAP + text[-longest:] if longest and len(text) > 2 * longest else text


def parse_message(row: Row) -> Message:
    number, session_id, role, content, at, calls, call_id, tool = row[:8]
    reasoning, reasoning_content, active, compacted, display, metadata = row[8:]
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
        kind_of(display, metadata),
        failure_of(metadata) if display == FAILED_TURN else None,
    )


def kind_of(display_kind: object, metadata: object) -> str:
    """A row's `display_kind`, or `model_only` where its `display_metadata` hides it from people."""
    return MODEL_ONLY if metadata and _object(metadata).get(MODEL_ONLY) else as_text(display_kind)


def failure_of(metadata: object) -> Failure:
    """From the `display_metadata` of a failed turn."""
    stored = _object(metadata)
    surface = as_mapping(stored.get("error_surface"))
    return Failure(
        as_text(stored.get("error")),
        as_text(surface.get("layer")),
        as_text(surface.get("code")),
        as_text(surface.get("provider")),
        as_text(surface.get("model")),
        epoch_time(surface.get("resets_at")),
    )


def _object(stored: object) -> dict[str, Any]:
    try:
        return as_mapping(json.loads(as_text(stored)))
    except (ValueError, RecursionError):
        return {}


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
    if not (text := as_text(stored)):
        return ()
    try:
        calls = json.loads(text)
    except (ValueError, RecursionError):
        return (ToolCall("", "unreadable call", text),)
    listed = calls if isinstance(calls, list) else [calls]
    return tuple(_tool_call(call) for call in listed if isinstance(call, dict))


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
    listed = db.select(MESSAGES, ("content", "display_kind", "display_metadata"))
    sql = f"{listed} WHERE {asked} ORDER BY {order}, rowid LIMIT 1 OFFSET ?"
    for skip in range(_OPENING_ROWS):  # one at a time, since the first nearly always does
        if not (rows := db.all(sql, [session_id, skip])):
            break
        content, kind, metadata = rows[0]
        if typed := parts_of("user", content_text(content), kind_of(kind, metadata)).own.strip():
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
    texts = (db.column("messages", name) for name in ("content", "tool_calls", "reasoning"))
    size = " + ".join(f"ifnull(length(CAST({column} AS BLOB)), 0)" for column in texts)
    count = filled = 0
    for count, rowid in enumerate(ids[start : start + _BATCH_ROWS], 1):
        filled += db.value(f"SELECT {size} FROM messages WHERE rowid = ?", [rowid]) or 0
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
