"""Work that outlasts a turn: replies to deliver, subagents and goals."""

import json
from typing import Any, NamedTuple

from hermes.portal.sources.sqlite import Database, Table
from hermes.portal.text.times import epoch_time
from hermes.portal.text.values import as_int, as_mapping, as_text, as_texts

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


class Task(NamedTuple):
    session: str
    at: float
    state: str
    text: str  # its goal, or why it failed
    platform: str = ""
    noticed_at: float = 0.0  # when Hermes found a subagent gone
    turns: str = ""  # of a goal: used and allowed


class Tasks(NamedTuple):
    deliveries: list[Task]  # that were not delivered
    delegations: list[Task]  # that have no result
    goals: list[Task]  # that are active
    is_old_store: bool = False  # from before deliveries, background subagents and senders' names
    lacking: tuple[str, ...] = ()


def read_tasks(db: Database) -> Tasks:
    return Tasks(
        _deliveries(db),
        _delegations(db),
        _goals(db),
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
        task = _object(stored)
        goal = "; ".join(as_texts(task.get("goals")) or as_texts(task.get("goal")))
        at, noticed = epoch_time(began) or 0, epoch_time(ended) or 0
        found.append(Task(as_text(parent), at, state, goal, noticed_at=noticed))
    return found


def _goals(db: Database) -> list[Task]:
    if not {"key", "value"} <= db.columns("state_meta"):
        return []
    found = []
    # Only these keys are read: others hold prompts and launch settings.
    sql = "SELECT key, value FROM state_meta WHERE key >= 'goal:' AND key < 'goal;'"
    for key, stored in db.all(f"{sql} AND instr(value, 'active')"):
        if (goal := _object(stored)).get("status") == "active":
            at = epoch_time(goal.get("last_turn_at")) or epoch_time(goal.get("created_at")) or 0
            used, most = as_int(goal.get("turns_used")), as_int(goal.get("max_turns"))
            turns = f"{used or 0} of {most}" if most else ""
            text = as_text(goal.get("goal"))
            found.append(Task(key.removeprefix("goal:"), at, "active", text, turns=turns))
    return found


def _object(stored: object) -> dict[str, Any]:
    try:
        return as_mapping(json.loads(as_text(stored)))
    except (ValueError, RecursionError):
        return {}
