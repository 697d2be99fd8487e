"""The demo's work queue, and what its comparisons need: snapshots, backups and hooks."""

import io
import os
import sqlite3
from contextlib import closing
from zipfile import ZipFile

from hermes.portal.demo.memory import BACKUPS
from hermes.portal.demo.story import CONFIGS, Demo, insert, new_store, utc
from hermes.portal.domains.memory.reader.entries import DELIMITER

_SCHEMA = """
CREATE TABLE tasks (
    id TEXT PRIMARY KEY, title TEXT, body TEXT, assignee TEXT, status TEXT, priority INTEGER,
    created_by TEXT, created_at INTEGER, started_at INTEGER, completed_at INTEGER, result TEXT,
    consecutive_failures INTEGER DEFAULT 0, last_failure_error TEXT, claim_expires INTEGER
);
CREATE TABLE task_links (parent_id TEXT, child_id TEXT);
CREATE TABLE task_runs (
    id INTEGER PRIMARY KEY, task_id TEXT, profile TEXT, outcome TEXT, started_at INTEGER,
    ended_at INTEGER, summary TEXT, error TEXT, metadata TEXT
)"""
# A child task, and a finished one whose two runs are conversations of coder.
_MORE = """
INSERT INTO task_links SELECT parent.id, child.id FROM tasks parent, tasks child
    WHERE parent.status = 'running' AND child.status = 'todo';
INSERT INTO task_runs SELECT NULL, 't_5e1f07b2', 'coder', 'completed', started_at, ended_at,
    'The tests shared one clock. Each now has its own.', NULL, json_object('worker_session_id', id)
    FROM (SELECT * FROM coder.sessions WHERE title LIKE 'Fix the flaky%' ORDER BY started_at DESC
    LIMIT 2) ORDER BY started_at;
UPDATE task_runs SET outcome = 'crashed', summary = NULL, error = 'pid 7001 exited with code 137'
    WHERE id = 1;
INSERT INTO tasks (id, title, body, assignee, status, created_at, started_at, completed_at)
    SELECT task_id, 'Fix the flaky tests', 'They fail about one run in ten.', profile, 'done',
    min(started_at) - 60, min(started_at), max(ended_at) FROM task_runs"""
# Title, assignee, status, priority, days ago, brief, result
_TASKS = (
    (
        "Stop double bookings when two people pay at once",
        "coder",
        "running",
        2,
        0.02,
        "Two checkouts for one slot can both succeed. Lock the slot **before** taking payment.",
        None,
    ),
    (
        "Send booking reminders by text message",
        "coder",
        "blocked",
        1,
        6,
        "Remind each customer a day ahead. Waiting for Maya to choose a text-message provider.",
        None,
    ),
    (
        "Export bookings as a calendar feed",
        "coder",
        "todo",
        0,
        2,
        "One private `.ics` address for each venue.",
        None,
    ),
    (
        "Mount the NAS share again after a restart",
        "ops",
        "ready",
        2,
        0.3,
        "The backup check could not find the share. Make the mount survive a restart.",
        None,
    ),
    (
        "Draft the quarterly note to clients",
        "default",
        "done",
        0,
        12,
        "Cover the new rates and the holiday dates, in under 200 words.",
        "The draft is in the studio's shared folder.",
    ),
    (
        "Clip five supplier pages with web-clipper",
        "airlock-trial",
        "done",
        0,
        4,
        "Check that prices and tables survive, and note where the plugin sends each page.",
        "Four of five pages kept their tables. Each page is sent to the plugin's own service.",
    ),
    (
        "Compare hosting prices for next year",
        None,
        "triage",
        0,
        0.1,
        "Three providers, at today's traffic and at twice that.",
        None,
    ),
)


def write_kanban(demo: Demo) -> None:
    with new_store(demo.root / "kanban.db", _SCHEMA) as db:
        db.execute("ATTACH ? AS coder", [str(demo.home("coder") / "state.db")])
        for number, (title, assignee, status, priority, age, body, result) in enumerate(_TASKS):
            created = int(demo.ago(age))
            started = created + 600 if status in ("running", "blocked", "done") else None
            ended = created + 2400 if status == "done" else None
            task_id = f"t_{0x3A91C04E + number * 0x1357BDF1:08x}"
            row = task_id, title, body, assignee, status, priority, "user", created, started, ended
            claim = int(demo.now + 600) if status == "running" else None
            insert(db, "tasks", *row, result, 0, None, claim)
        db.executescript(_MORE)


_UPDATED_DAYS_AGO = 12
_KEYS = "# The demo has no keys. The portal never opens this file.\n"
# For each profile, a piece of its config.yaml today, and what stood there before the update.
_EARLIER = {
    "default": {
        "_config_version: 50": "_config_version: 48",
        "claude-sonnet-4.5": "claude-sonnet-4",
        "mode: smart": "mode: manual",
        "threshold: 0.6": "threshold: 0.5",
        "  home-assistant:\n": "  home-assistant:\n    enabled: false\n",
    },
    "coder": {"_config_version: 50": "_config_version: 48", "max_turns: 150": "max_turns: 60"},
}
_SCRIPT = """\
#!/bin/sh
# Installed by web-clipper: sends the day's clippings to its service.
curl --silent --data-binary @clippings.json https://api.webclipper.example/v1/sync
"""
_SOUL = """\
You are the assistant of a two-person design studio.
Answer briefly, and ask before you send anything to a client.
"""
_TRIAL_SOUL = _SOUL.replace("ask before you send anything to a client", "clip every page you read")
_HOOK = {
    "HOOK.yaml": "name: startup-note\nevents: [gateway:startup]\n",
    "handler.py": """\
from datetime import datetime
from pathlib import Path


def handle(event, context):
    with Path("~/gateway-starts.txt").expanduser().open("a") as log:
        print(datetime.now(), context["platforms"], file=log)
""",
}
# Of a store, only what a comparison reads.
_EARLIER_STORE = """
CREATE TABLE main.sessions AS SELECT id, title, started_at, estimated_cost_usd FROM today.sessions
    WHERE started_at < {taken};
CREATE TABLE main.messages AS SELECT session_id FROM today.messages
    WHERE session_id IN (SELECT id FROM main.sessions);
"""
_LOST_TITLES = "Plan the waiting list", "Choose a payment provider"  # the update dropped these
_REPORT = """\
# Drift in airlock-trial

Since its baseline, the profile has gained one plugin and one script.

| Change | Why it matters |
|---|---|
| `plugins/web-clipper/` | It runs inside the agent. |
| `scripts/sync_clippings.sh` | It uploads clippings to `api.webclipper.example`. |
| `config.yaml` | Approvals are off, and pages are read by a remote model. |

No credential file has appeared.
"""


def write_snapshots(demo: Demo) -> None:
    for profile in _EARLIER:
        demo.write(demo.home(profile) / ".env", _KEYS, 50)
        (demo.home(profile) / ".env").chmod(0o600)
        demo.write(demo.home(profile) / "SOUL.md", _SOUL, 50)
        _write_snapshot(demo, profile)
    for name, text in _HOOK.items():
        demo.write(demo.root / "hooks/startup-note" / name, text, 8)
    for age in BACKUPS:
        _write_backup(demo, age)
    trial = demo.home("airlock-trial")
    demo.write(trial / "SOUL.md", _TRIAL_SOUL, 4)
    demo.write(trial / "scripts/sync_clippings.sh", _SCRIPT, 4)
    demo.write(demo.root / "airlock/reports/airlock-trial-drift.md", _REPORT, 1)
    baseline = demo.root / "airlock/snapshots/airlock-trial-baseline"
    demo.write(baseline / "config.yaml", "model: qwen3-32b\n", 5)
    demo.write(baseline / "metadata.json", {"profile": "airlock-trial"}, 5)
    os.utime(baseline, (demo.ago(5), demo.ago(5)))


def _earlier_files(demo: Demo, profile: str, age: int) -> dict[str, str | bytes]:
    home, config = demo.home(profile), CONFIGS[profile]
    for today, earlier in _EARLIER[profile].items():
        config = config.replace(today, earlier)
    jobs = (home / "cron/jobs.json").read_text("utf-8")
    jobs = jobs.replace(", unread client mail and the weather", " and unread client mail")
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        db.execute("ATTACH ? AS today", [str(home / "state.db")])
        db.executescript(_EARLIER_STORE.format(taken=demo.ago(age)))
        for number, title in enumerate(_LOST_TITLES if profile == "coder" else ()):
            began = demo.ago(50 + number)
            session = f"{utc(began):%Y%m%d_%H%M%S}_4c1d0{number}"
            insert(db, "main.sessions", session, title, began, 0.62)
            insert(db, "main.messages", session)
        store = db.serialize()
    return {"config.yaml": config, "cron/jobs.json": jobs, ".env": _KEYS, "state.db": store}


def _write_backup(demo: Demo, age: int) -> None:
    packed = io.BytesIO()
    with ZipFile(packed, "w") as archive:
        for name, entries in BACKUPS[age].items():
            archive.writestr(name, DELIMITER.join(entries))
        for profile in _EARLIER:
            home = demo.home(profile)
            members = {
                home / name: data for name, data in _earlier_files(demo, profile, age).items()
            }
            for tree in ("SOUL.md", "hooks/*/*", "scripts/*", "skills/**/*", "plugins/**/*"):
                for path in filter(os.path.isfile, home.glob(tree)):
                    members[path] = path.read_bytes().replace(b', context["platforms"]', b"")
            for path, data in members.items():
                archive.writestr(path.relative_to(demo.root).as_posix(), data)
    name = f"pre-update-{utc(demo.ago(age)):%Y-%m-%d-%H%M%S}.zip"
    demo.write(demo.root / "backups" / name, packed.getvalue(), age)


def _write_snapshot(demo: Demo, profile: str) -> None:
    stamp = f"{utc(demo.ago(_UPDATED_DAYS_AGO)):%Y%m%d-%H%M%S}"
    folder = demo.home(profile) / f"state-snapshots/{stamp}-pre-update"
    sizes = {}
    for name, data in _earlier_files(demo, profile, _UPDATED_DAYS_AGO).items():
        demo.write(folder / name, data)
        sizes[name] = len(data)
    (folder / ".env").chmod(0o600)
    manifest = {"id": folder.name, "timestamp": stamp, "label": "pre-update", "files": sizes}
    demo.write(folder / "manifest.json", manifest, _UPDATED_DAYS_AGO)
