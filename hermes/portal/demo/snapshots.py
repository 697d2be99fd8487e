"""What the demo's comparisons need: snapshots, backups, hooks and Airlock's files."""

import json
import os
import sqlite3
import zipfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from hermes.portal.demo.config import CONFIGS
from hermes.portal.demo.story import Demo

_UPDATED_DAYS_AGO = 12
_KEYS = "# The demo has no keys. The portal never opens this file.\n"
# For each profile, a piece of its config.yaml today, and what stood there before the update.
_EARLIER = {
    "default": {
        "_config_version: 33": "_config_version: 31",
        "claude-sonnet-4.5": "claude-sonnet-4",
        "mode: smart": "mode: manual",
        "threshold: 0.6": "threshold: 0.5",
        "  home-assistant:\n": "  home-assistant:\n    enabled: false\n",
    },
    "coder": {"_config_version: 33": "_config_version: 31", "max_turns: 150": "max_turns: 60"},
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


def write(demo: Demo) -> None:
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
