"""The demo's work queue, and what its comparisons need: snapshots, backups and hooks."""

import json
import os
import sqlite3
import zipfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from hermes.portal.demo.story import CONFIGS, Demo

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


def write_kanban(demo: Demo) -> None:
    demo.root.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(demo.root / "kanban.db")) as db, db:
        db.execute("PRAGMA synchronous = OFF")
        db.executescript(_SCHEMA)
        for number, (title, assignee, status, priority, age, body, result) in enumerate(_TASKS):
            created = int(demo.ago(age))
            started = created + 600 if status in ("running", "blocked", "done") else None
            ended = created + 2400 if status == "done" else None
            task_id = f"t_{0x3A91C04E + number * 0x1357BDF1:08x}"
            row = task_id, title, body, assignee, status, priority, "user", created, started, ended
            claim = int(demo.now + 600) if status == "running" else None
            db.execute(f"INSERT INTO tasks VALUES ({'?, ' * 11}0, NULL, ?)", (*row, result, claim))
        db.commit()
        db.execute("ATTACH ? AS coder", [str(demo.home("coder") / "state.db")])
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
_EARLIER_PROMPTS = {"Morning briefing": "Summarise today's calendar and unread client mail."}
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
_LOST_SESSIONS = 3  # of coder, which the update dropped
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
        demo.write(demo.home(profile) / ".env", _KEYS, demo.ago(50))
        (demo.home(profile) / ".env").chmod(0o600)
        demo.write(demo.home(profile) / "SOUL.md", _SOUL, demo.ago(50))
        _write_snapshot(demo, profile)
    for name, text in _HOOK.items():
        demo.write(demo.root / "hooks" / "startup-note" / name, text, demo.ago(8))
    _fill_backups(demo)
    demo.write(demo.home("airlock-trial") / "SOUL.md", _TRIAL_SOUL, demo.ago(4))
    demo.write(demo.home("airlock-trial") / "scripts" / "sync_clippings.sh", _SCRIPT, demo.ago(4))
    airlock = demo.root / "airlock"
    demo.write(airlock / "reports" / "airlock-trial-drift.md", _REPORT, demo.ago(1))
    baseline = airlock / "snapshots" / "airlock-trial-baseline"
    demo.write(baseline / "config.yaml", "model: qwen3-32b\n", demo.ago(5))
    demo.write(baseline / "metadata.json", {"profile": "airlock-trial"}, demo.ago(5))
    os.utime(baseline, (demo.ago(5), demo.ago(5)))


def _earlier_files(demo: Demo, profile: str, taken: float) -> dict[str, bytes]:
    config = CONFIGS[profile]
    for today, earlier in _EARLIER[profile].items():
        config = config.replace(today, earlier)
    jobs = json.loads((demo.home(profile) / "cron" / "jobs.json").read_bytes())
    for job in jobs["jobs"]:
        job["prompt"] = _EARLIER_PROMPTS.get(job["name"], job["prompt"])
    copies = {"config.yaml": config, "cron/jobs.json": json.dumps(jobs), ".env": _KEYS}
    store = _earlier_store(demo, profile, taken)
    return {name: text.encode() for name, text in copies.items()} | {"state.db": store}


def _earlier_store(demo: Demo, profile: str, taken: float) -> bytes:
    """Only what a comparison reads of it."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        db.execute("ATTACH ? AS today", [str(demo.home(profile) / "state.db")])
        older = "SELECT id, title, started_at, estimated_cost_usd FROM today.sessions"
        db.execute(f"CREATE TABLE main.sessions AS {older} WHERE started_at < ?", [taken])
        theirs = "WHERE session_id IN (SELECT id FROM main.sessions)"
        db.execute(f"CREATE TABLE main.messages AS SELECT session_id FROM today.messages {theirs}")
        chats = "SELECT id FROM main.sessions WHERE id NOT LIKE 'cron%' ORDER BY started_at"
        for (key,) in db.execute(chats).fetchall()[: _LOST_SESSIONS * (profile == "coder")]:
            old = f"{key[:-6]}{key[-6:][::-1]}"
            db.execute("UPDATE main.sessions SET id = ? WHERE id = ?", (old, key))
            db.execute("UPDATE main.messages SET session_id = ? WHERE session_id = ?", (old, key))
        return db.serialize()


def _fill_backups(demo: Demo) -> None:
    """They hold the memories already."""
    trees = ("SOUL.md", "hooks/**/*", "scripts/*", "skills/**/*", "plugins/**/*")
    members: dict[Path, bytes] = {}
    for profile in _EARLIER:
        found = (path for tree in trees for path in demo.home(profile).glob(tree) if path.is_file())
        members |= {
            path: path.read_bytes().replace(b', context["platforms"]', b"") for path in found
        }
    for path in (demo.root / "backups").iterdir():
        taken = path.stat().st_mtime
        for profile in _EARLIER:
            earlier = _earlier_files(demo, profile, taken)
            members |= {demo.home(profile) / name: data for name, data in earlier.items()}
        with zipfile.ZipFile(path, "a") as archive:
            for member, data in members.items():
                archive.writestr(member.relative_to(demo.root).as_posix(), data)
        os.utime(path, (taken, taken))


def _write_snapshot(demo: Demo, profile: str) -> None:
    taken = demo.ago(_UPDATED_DAYS_AGO)
    copies = _earlier_files(demo, profile, taken)
    stamp = f"{datetime.fromtimestamp(taken, UTC):%Y%m%d-%H%M%S}"
    folder = demo.home(profile) / "state-snapshots" / f"{stamp}-pre-update"
    (folder / "cron").mkdir(parents=True)
    for name, data in copies.items():
        (folder / name).write_bytes(data)
    (folder / ".env").chmod(0o600)
    sizes = {name: len(data) for name, data in copies.items()}
    manifest = {"id": folder.name, "timestamp": stamp, "label": "pre-update", "files": sizes}
    totals = {"file_count": len(sizes), "total_size": sum(sizes.values())}
    demo.write(folder / "manifest.json", manifest | totals, taken)
