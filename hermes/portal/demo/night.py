"""The demo's last night: work done alone, a loop, a lost subagent and a guest."""

import sqlite3
from typing import NamedTuple

from hermes.portal.demo.chats import Call, Script, Turn, shell
from hermes.portal.demo.story import Demo

MAYA, GUEST = ("1001", "Maya"), ("1002", "Inês Carvalho")
_HOUR = 3600
_LESSON = (
    "After a power cut the NAS boots more slowly than the server, so the share stays unmounted. "
    "Mounting it again by hand is enough; there is no need to restart anything."
)
_PREFERENCE = "Maya wants Harbour Bakery's opening hours changed without being asked."
_PENDING_ID = "7c41e0b2"
_GOAL = "Check every link on the Fern & Finch staging site"
_TABLES = """
CREATE TABLE delivery_obligations (
    session_key TEXT, platform TEXT, state TEXT, last_error TEXT, created_at REAL
);
CREATE TABLE async_delegations (
    parent_session_id TEXT, state TEXT, dispatched_at REAL, completed_at REAL, task_json TEXT
);
"""


class Visit(NamedTuple):
    id: str
    hours_ago: float
    person: tuple[str, str]
    script: Script


def _edit(tool: str, path: str) -> Call:
    return Call(tool, {"path": path}, {"success": True, "files_modified": [path]})


_SYNC = "rsync -a public/ deploy@harbourbakery.example:/srv/site"
_TIDY = Turn(
    "The backup failed again. Sort it out tonight, and make room on the server.",
    "The share was not mounted after the power cut. I mounted it, the backup ran, and I freed "
    "31 GB of old build caches. The old snapshots are still there: nobody approved removing them.",
    (
        shell("restic backup /srv/studio", "Fatal: repository does not exist", 1),
        shell("mount /mnt/nas/backups && restic backup /srv/studio", "snapshot 4f2a91c0 saved"),
        Call(
            "terminal",
            {"command": "rm -rf /srv/build-cache/*"},
            {"exit_code": 0, "approval": "Command required approval and was approved by the user."},
        ),
        Call(
            "terminal",
            {"command": "rm -rf /mnt/nas/backups/old"},
            {"exit_code": -1, "status": "blocked", "error": "BLOCKED: Command timed out."},
        ),
        _edit("patch", "/srv/studio/bin/backup.sh"),
        Call("memory", {"action": "add", "content": _LESSON}, {"success": True}),
        Call("skill_manage", {"action": "patch", "name": "backup-audit"}, {"success": True}),
        *[Call("mcp__home_assistant__get_state", {"name": "ups"}, {"error": "No connection"})] * 2,
    ),
)
_HOURS = Turn(
    "We close at two on Sundays now. Can you change that on the site?",
    "I changed the page, but the server refuses the upload. I will tell Maya.",
    (
        _edit("patch", "/srv/sites/harbour/hours.html"),
        *[shell(_SYNC, "Permission denied (publickey).", 255)] * 6,
        Call(
            "memory",
            {"action": "add", "target": "user", "content": _PREFERENCE},
            {"success": True, "staged": True, "pending_id": _PENDING_ID},
        ),
    ),
)
_LINKS = Turn(
    "Have the Fern & Finch links checked before the morning.",
    "A subagent is on it. Its report will come to this chat.",
    (
        _edit("write_file", "/srv/sites/fern/links.txt"),
        Call("delegate_task", {"goal": _GOAL}, {"status": "dispatched"}),
    ),
)
VISITS = (
    Visit("night_backup", 9.4, MAYA, Script("Fix the backup and free some space", (_TIDY,))),
    Visit("night_links", 7.2, MAYA, Script("Check the Fern & Finch links", (_LINKS,))),
    Visit("night_hours", 4.6, GUEST, Script("New Sunday hours for Harbour Bakery", (_HOURS,))),
)


def began(demo: Demo, visit: Visit) -> float:
    return demo.now - visit.hours_ago * _HOUR


def write_rest(demo: Demo, db: sqlite3.Connection) -> None:
    """What the night left beside its messages, in the `default` profile."""
    _, links, hours = VISITS
    db.executescript(_TABLES)
    task = (links.id, began(demo, links) + 45, began(demo, links) + 900, f'{{"goal": "{_GOAL}"}}')
    db.execute("INSERT INTO async_delegations VALUES (?, 'unknown', ?, ?, ?)", task)
    reply = (chat_key(GUEST), "Forbidden: bot was blocked by the user", began(demo, hours) + 250)
    db.execute("INSERT INTO delivery_obligations VALUES (?, 'telegram', 'failed', ?, ?)", reply)
    pending = {
        "id": _PENDING_ID,
        "subsystem": "memory",
        "action": "add",
        "summary": f"add to user profile: {_PREFERENCE}",
        "origin": "assistant_tool",
        "created_at": began(demo, hours) + 210,
        "payload": {"action": "add", "target": "user", "content": _PREFERENCE},
    }
    demo.write(demo.root / "pending" / "memory" / f"{_PENDING_ID}.json", pending)


def chat_key(person: tuple[str, str]) -> str:
    return f"agent:main:telegram:dm:{person[0]}"
