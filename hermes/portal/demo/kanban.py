"""The demo's work queue."""

import sqlite3
from contextlib import closing

from hermes.portal.demo.story import Demo

_SCHEMA = """
CREATE TABLE tasks (
    id TEXT PRIMARY KEY, title TEXT, body TEXT, assignee TEXT, status TEXT, priority INTEGER,
    created_by TEXT, created_at INTEGER, started_at INTEGER, completed_at INTEGER, result TEXT,
    consecutive_failures INTEGER DEFAULT 0, last_failure_error TEXT, claim_expires INTEGER
);
CREATE TABLE task_links (parent_id TEXT, child_id TEXT)"""
# Title, assignee, status, priority, days ago, brief, result
_TASKS = (
    (
        "Stop double bookings when two people pay at once",
        *("coder", "running", 2, 0.02),
        "Two checkouts for one slot can both succeed. Lock the slot **before** taking payment.",
        None,
    ),
    (
        "Send booking reminders by text message",
        *("coder", "blocked", 1, 6),
        "Remind each customer a day ahead. Waiting for Maya to choose a text-message provider.",
        None,
    ),
    (
        "Export bookings as a calendar feed",
        *("coder", "todo", 0, 2),
        "One private `.ics` address for each venue.",
        None,
    ),
    (
        "Mount the NAS share again after a restart",
        *("ops", "ready", 2, 0.3),
        "The backup check could not find the share. Make the mount survive a restart.",
        None,
    ),
    (
        "Draft the quarterly note to clients",
        *("default", "done", 0, 12),
        "Cover the new rates and the holiday dates, in under 200 words.",
        "The draft is in the studio's shared folder.",
    ),
    (
        "Clip five supplier pages with web-clipper",
        *("airlock-trial", "done", 0, 4),
        "Check that prices and tables survive, and note where the plugin sends each page.",
        "Four of five pages kept their tables. Each page is sent to the plugin's own service.",
    ),
    (
        "Compare hosting prices for next year",
        *(None, "triage", 0, 0.1),
        "Three providers, at today's traffic and at twice that.",
        None,
    ),
)


def write(demo: Demo) -> None:
    demo.root.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(demo.root / "kanban.db")) as db, db:
        db.execute("PRAGMA synchronous = OFF")
        db.executescript(_SCHEMA)
        for number, (title, assignee, status, priority, age, body, result) in enumerate(_TASKS):
            created = int(demo.ago(age))
            started = created + 600 if status in ("running", "blocked", "done") else None
            ended = created + 2400 if status == "done" else None
            task_id = f"t_{0x3A91C04E + number * 0x1357BDF1:08x}"
            row = (
                task_id,
                title,
                body,
                assignee,
                status,
                priority,
                "user",
                created,
                started,
                ended,
            )
            claim = int(demo.now + 600) if status == "running" else None
            db.execute(f"INSERT INTO tasks VALUES ({'?, ' * 11}0, NULL, ?)", (*row, result, claim))
        db.execute(
            "INSERT INTO task_links SELECT parent.id, child.id FROM tasks parent, tasks child"
            " WHERE parent.status = 'running' AND child.status = 'todo'"
        )
