"""Work that outlasts a turn: replies to deliver, subagents, goals and loops."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from hermes.portal.sources.sqlite import Database, Table
from hermes.portal.store.calls import Calls, Mark, failure_sql
from hermes.portal.store.messages import Failure, failure_of, not_rewound
from hermes.portal.store.outcomes import arguments_of
from hermes.portal.store.session_rows import among
from hermes.portal.text.times import epoch_time
from hermes.portal.text.values import as_int, as_text, as_texts

DELIVERIES = Table(
    "delivery_obligations",
    ("session_key", "platform", "state", "last_error", "created_at"),
    in_every_release=False,
)
DELEGATIONS = Table(
    "async_delegations",
    ("parent_session_id", "state", "dispatched_at", "completed_at", "task_json"),
    in_every_release=False,
)
_MESSAGE_KINDS = {
    "question": "role = 'user'",
    "reply": "role = 'assistant'",
    "delegation": "instr(tool_calls, 'delegate_task')",
}


class Task(NamedTuple):
    session: str
    at: float
    state: str
    text: str  # its goal, or why it failed
    platform: str = ""
    noticed_at: float = 0.0  # when Hermes found a subagent gone
    turns: str = ""  # of a goal or a loop: how many it has used, and of how many
    due_at: float | None = None  # a loop's next turn


class Tasks(NamedTuple):
    deliveries: list[Task]  # that were not delivered
    delegations: list[Task]  # that have no result
    goals: list[Task]  # that are active
    loops: list[Task]  # made with `/loop`, and active
    is_old_store: bool = False  # from before deliveries, background subagents and senders' names
    lacking: tuple[str, ...] = ()


def read_tasks(db: Database) -> Tasks:
    return Tasks(
        _deliveries(db),
        _delegations(db),
        _goals(db),
        _loops(db),
        "session_key" not in db.columns("sessions"),
        (*db.lacking(DELIVERIES), *db.lacking(DELEGATIONS)),
    )


def _rows(db: Database, table: Table, condition: str) -> list[Any]:
    usable = "state" in db.columns(table.name)
    return db.all(f"{db.select(table)} WHERE {condition}") if usable else []


def _deliveries(db: Database) -> list[Task]:
    def session(key: object, at: float) -> str:
        if not {"session_key", "started_at"} <= db.columns("sessions"):
            return ""
        # A chat has many sessions over time: this is the one that was open then.
        sql = "SELECT id FROM sessions WHERE session_key = ? AND started_at <= ?"
        return as_text(db.value(f"{sql} ORDER BY started_at DESC LIMIT 1", (key, at)))

    owed = "state IN ('pending', 'attempting', 'failed', 'abandoned')"
    found = []
    for key, platform, state, error, stamp in _rows(db, DELIVERIES, owed):
        at = epoch_time(stamp) or 0
        found.append(Task(session(key, at), at, state, as_text(error), as_text(platform)))
    return found


def _delegations(db: Database) -> list[Task]:
    found = []
    rows = _rows(db, DELEGATIONS, "state IN ('running', 'finalizing', 'unknown')")
    for parent, state, began, ended, stored in rows:
        task = arguments_of(as_text(stored))
        goal = "; ".join(as_texts(task.get("goals")) or as_texts(task.get("goal")))
        at, noticed = epoch_time(began) or 0, epoch_time(ended) or 0
        found.append(Task(as_text(parent), at, state, goal, noticed_at=noticed))
    return found


def _goals(db: Database) -> list[Task]:
    found = []
    for session, goal in _active(db, "goal"):
        at = epoch_time(goal.get("last_turn_at")) or epoch_time(goal.get("created_at")) or 0
        turns = _turns(goal.get("turns_used"), goal.get("max_turns"))
        found.append(Task(session, at, "active", as_text(goal.get("goal")), turns=turns))
    return found


def _loops(db: Database) -> list[Task]:
    found = []
    for session, loop in _active(db, "loop"):
        at = epoch_time(loop.get("last_fired_at")) or epoch_time(loop.get("created_at")) or 0
        turns = _turns(loop.get("ticks_fired"), loop.get("times") or loop.get("max_ticks"))
        prompt, due_at = as_text(loop.get("prompt")), epoch_time(loop.get("next_due_at"))
        found.append(Task(session, at, "active", prompt, turns=turns, due_at=due_at))
    return found


def _turns(used: object, most: object) -> str:
    return " of ".join(map(str, (as_int(used) or 0, *filter(None, [as_int(most)]))))


def _active(db: Database, kind: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if not {"key", "value"} <= db.columns("state_meta"):
        return
    # Only these keys are read: others hold prompts and launch settings.
    sql = "SELECT key, value FROM state_meta WHERE key >= ? AND key < ? AND instr(value, 'active')"
    for key, stored in db.all(sql, [f"{kind}:", f"{kind};"]):
        if (state := arguments_of(as_text(stored))).get("status") == "active":
            yield key.partition(":")[2], state


def last_messages(calls: Calls, db: Database) -> list[Mark]:
    """Where sessions end without an answer. `/undo` flags old rows, so that is asked each time."""
    marks = {at[0]: Mark(session, *at) for session, at in calls.unanswered.copy().items()}
    sql = f"SELECT rowid FROM messages WHERE rowid {among(marks)} AND {not_rewound(db)}"
    return [marks[rowid] for (rowid,) in db.all(sql)]


class Reply(NamedTuple):
    session: str
    at: float
    failure: Failure | None  # when it only stands in for an answer


def last_replies(sessions: Iterable[str], db: Database) -> list[Reply]:
    """One row of each session, found by the index."""
    sql = f"SELECT timestamp, {failure_sql(db)} FROM messages"
    sql += " WHERE session_id = ? AND role = 'assistant' ORDER BY timestamp DESC LIMIT 1"
    return [
        Reply(session, epoch_time(at) or 0, None if failure is None else failure_of(failure))
        for session in sessions
        for at, failure in db.all(sql, [session])
    ]


def message_at(session: str, at: float, kind: str, db: Database) -> tuple[int, float]:
    """The row and time of a session's last message of a kind by then, or else of its next one."""
    own = f"SELECT rowid, timestamp FROM messages WHERE session_id = ? AND {_MESSAGE_KINDS[kind]}"
    rows = db.all(f"{own} AND timestamp <= ? ORDER BY timestamp DESC LIMIT 1", (session, at))
    rows = rows or db.all(f"{own} ORDER BY timestamp LIMIT 1", [session])
    return (rows[0][0], epoch_time(rows[0][1]) or 0) if rows else (0, 0)
