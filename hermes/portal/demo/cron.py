"""The demo's jobs, with their executions, incidents and reports."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from typing import Any, NamedTuple

from hermes.portal.demo.story import DAYS, JOBS, Demo, Job
from hermes.portal.text.times import DAY, iso_stamp

BACKUP_ERROR = "RuntimeError: /mnt/nas/backups is not mounted"
DELIVERY_ERROR = "chat not found"
_UNDELIVERED = {"last_status": "delivery_failed", "last_delivery_error": DELIVERY_ERROR}
_BACKUP_FAILURES = (0, 12)  # counted back from its newest run
_TRACEBACK = (
    'Traceback (most recent call last):\n  File "cron/scheduler.py", line 2587, in run_job\n'
)
_KEPT_REPORTS = 14
_DISK_WATCH, _REMINDER = "d07e52b9a6c1", "8f3a61c0d47e"
_DISK_SCRIPT = """#!/bin/sh
# Print how full each disk is. Hermes sends whatever this prints.
df -h --output=target,pcent,size /srv /home | awk 'NR > 1 { print $1, $2, "of", $3 }'
"""
_SCHEMA = """
PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; BEGIN;
CREATE TABLE executions (id TEXT PRIMARY KEY, job_id TEXT, source TEXT, status TEXT,
    claimed_at TEXT, started_at TEXT, finished_at TEXT, error TEXT, delivery_outcome TEXT,
    scheduled_instant TEXT, progress_at TEXT);
CREATE TABLE cron_incidents (id TEXT PRIMARY KEY, job_id TEXT, state TEXT, failure_type TEXT,
    first_seen_at TEXT, last_seen_at TEXT, closed_at TEXT, error TEXT);
"""
_RESPONSES = {
    "Morning briefing": (
        "**Two meetings today.**\n\n- 10:00 Saltmarsh Yoga, review of the booking flow\n"
        "- 15:30 Call with Okafor Joinery\n\nThree client mails are unread; the one from "
        "Fern & Finch asks for a quote by Friday. Dry until evening.",
        "**No meetings today**, so the morning is free for Tidewater.\n\n"
        "One client mail is unread: Kite Cycles approved the new timetable page. Showers at noon.",
        "**One meeting today.**\n\n- 11:00 Fern & Finch, kick-off for the shop\n\n"
        "No unread client mail. Bright and cold.",
    ),
    "Backup check": ("[SILENT]", "[SILENT]", "The backup is complete: 412 GB, up 1.3 GB."),
    "Invoice reminders": (
        "Two invoices are more than 14 days overdue.\n\n| Client | Invoice | Due | Days late |\n"
        "|---|---|--:|--:|\n| Okafor Joinery | 0142 | $1,850 | 23 |\n"
        "| Fern & Finch | 0147 | $640 | 16 |\n\nA reminder for each is in Drafts.",
        "One invoice is more than 14 days overdue: Saltmarsh Yoga, $920. A reminder is in Drafts.",
        "No invoice is more than 14 days overdue.",
    ),
    "Dependency audit": (
        "No new advisories among 214 packages.",
        "One moderate advisory, in `date-slots` 2.4.1. I opened an issue; 2.4.3 fixes it.",
        "[SILENT]",
    ),
}


class Run(NamedTuple):
    job_id: str
    began: float
    ended: float
    error: str = ""
    answer: str = ""


def runs_of(demo: Demo, job: Job) -> list[Run]:
    """Oldest first."""
    slots, responses = demo.runs(job), _RESPONSES[job.name]
    runs = []
    for back, at in enumerate(reversed(slots)):
        error = BACKUP_ERROR if job.name == "Backup check" and back in _BACKUP_FAILURES else ""
        answer = error or responses[back % len(responses)]
        runs.append(Run(job.id, at, at + 70 + back * 7 % 45, error, answer))
    return runs[::-1]


def write_jobs(demo: Demo) -> None:
    for profile in ("default", "coder"):
        jobs, runs = [], []
        for job in (job for job in JOBS if job.profile == profile):
            own = runs_of(demo, job)
            jobs.append(_agent_job(demo, job, own))
            runs += own
            _write_reports(demo, job, own)
        if profile == "default":
            jobs += _other_jobs(demo)
            demo.write(demo.home(profile) / "scripts" / "disk_watch.sh", _DISK_SCRIPT)
            runs += _write_other_runs(demo)
        document = {"jobs": jobs, "updated_at": iso_stamp(max(run.ended for run in runs))}
        demo.write(demo.home(profile) / "cron" / "jobs.json", document)
        _write_history(demo, profile, sorted(runs, key=lambda run: run.began))


def _job(demo: Demo, job_id: str, name: str, schedule: dict[str, Any]) -> dict[str, Any]:
    return {
        "id": job_id,
        "name": name,
        "schedule": schedule,
        "enabled": True,
        "state": "scheduled",
        "deliver": "telegram",
        "created_at": iso_stamp(demo.ago(DAYS)),
        "repeat": {"times": None, "completed": 0},
    }


def _after(runs: list[Run], coming: float) -> dict[str, Any]:
    return {
        "repeat": {"times": None, "completed": len(runs)},
        "next_run_at": iso_stamp(coming),
        "last_run_at": iso_stamp(runs[-1].ended),
        "last_status": "error" if runs[-1].error else "ok",
        "last_error": runs[-1].error or None,
        "failure_streak": int(bool(runs[-1].error)),
    }


def _agent_job(demo: Demo, job: Job, runs: list[Run]) -> dict[str, Any]:
    weekly = job.weekday is not None
    expression = f"0 {job.hour} * * {'*' if job.weekday is None else job.weekday + 1}"
    return {
        **_job(demo, job.id, job.name, {"kind": "cron", "expr": expression}),
        **_after(runs, runs[-1].began + DAY * (7 if weekly else 1)),
        "prompt": job.prompt,
        "skills": [job.skill],
        "deliver": "telegram" if job.profile == "default" else "local",
        **(_UNDELIVERED if job.name == "Invoice reminders" else {}),
    }


def _disk_runs(demo: Demo) -> list[Run]:
    starts = (demo.now - 4500 - back * DAY / 2 for back in reversed(range(_KEPT_REPORTS)))
    return [Run(_DISK_WATCH, at, at + 1) for at in starts]


def _other_jobs(demo: Demo) -> Iterator[dict[str, Any]]:
    runs, renewal = _disk_runs(demo), (demo.now // DAY + 12) * DAY + 10 * 3600
    yield {
        **_job(demo, _DISK_WATCH, "Disk watch", {"kind": "interval", "minutes": 720}),
        **_after(runs, runs[-1].ended + DAY / 2),
        "created_at": iso_stamp(runs[0].began - DAY / 2),
        "prompt": "",
        "script": "disk_watch.sh",
        "no_agent": True,
    }
    once = {"kind": "once", "run_at": iso_stamp(renewal)}
    yield {
        **_job(demo, "2b94f7e1c835", "Renew the studio's domain", once),
        "prompt": "Remind me to renew the studio's domain before it lapses.",
        "repeat": {"times": 1, "completed": 0},
        "next_run_at": once["run_at"],
    }
    yield {
        **_job(demo, "6ac0d8e3b517", "Newsletter draft", {"kind": "cron", "expr": "30 16 1 * *"}),
        "prompt": "Draft the studio's newsletter from last month's finished work.",
        "enabled": False,
        "state": "paused",
        "paused_at": iso_stamp(demo.ago(DAYS - 1)),
        "paused_reason": "Until Tidewater has launched",
    }


def _write_reports(demo: Demo, job: Job, runs: list[Run]) -> None:
    for run in runs[-_KEPT_REPORTS:]:
        ending = f"**Response Characters:** {len(run.answer)}\n## Response\n\n{run.answer}"
        if run.error:
            ending = f"## Error\n\n```\n{_TRACEBACK}{run.error}\n```"
        title = job.name + (" (FAILED)" if run.error else "")
        _write_report(demo, job.profile, run, title, f"\n## Prompt\n\n{job.prompt}\n\n{ending}")


def _write_other_runs(demo: Demo) -> list[Run]:
    """Those of the script job, and the note on a reminder that Hermes deleted for being late."""
    runs = _disk_runs(demo)
    for number, run in enumerate(runs):
        output = f"/srv     {61 + number // 4}% of 2.0 TB\n/home    48% of 500 GB"
        rest = f"**Mode:** no_agent (script)\n\n---\n\n{output}"
        _write_report(demo, "default", run, "Disk watch", rest)
    when = datetime.fromtimestamp(demo.ago(2), UTC)
    note = (
        "# Cron job removed before firing (run time outside grace window)\n\n"
        f"- name: VAT return\n- scheduled run time: {iso_stamp(demo.ago(2.01))}\n"
    )
    demo.write(demo.root / f"cron/output/{_REMINDER}/{when:%Y-%m-%d_%H-%M-%S}.md", note)
    return runs


def _write_report(demo: Demo, profile: str, run: Run, title: str, rest: str) -> None:
    when = datetime.fromtimestamp(run.ended, UTC)
    path = demo.home(profile) / f"cron/output/{run.job_id}/{when:%Y-%m-%d_%H-%M-%S}.md"
    header = f"**Job ID:** {run.job_id}\n**Run Time:** {when:%Y-%m-%d %H:%M:%S}"
    demo.write(path, f"# Cron Job: {title}\n\n{header}\n{rest}\n")


def _write_history(demo: Demo, profile: str, runs: list[Run]) -> None:
    failures = [run for run in runs if run.error]
    with closing(sqlite3.connect(demo.home(profile) / "cron" / "executions.db")) as db:
        db.executescript(_SCHEMA)
        for run in runs:
            status, began = "failed" if run.error else "completed", iso_stamp(run.began)
            row = (run.job_id, status, began, began, iso_stamp(run.ended), run.error or None)
            insert = "INSERT INTO executions VALUES (?, ?, 'builtin', ?, ?, ?, ?, ?, NULL, ?, NULL)"
            db.execute(insert, (f"{run.job_id}{int(run.began):x}", *row, began))
        for run in failures:
            seen, closed = iso_stamp(run.ended), iso_stamp(run.ended + DAY)
            state = ("alerted", None) if run is failures[-1] else ("resolved", closed)
            db.execute(
                "INSERT INTO cron_incidents VALUES (?, ?, ?, 'agent', ?, ?, ?, ?)",
                (f"{int(run.ended):x}", run.job_id, state[0], seen, seen, state[1], run.error),
            )
        db.commit()
