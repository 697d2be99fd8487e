"""The demo's jobs, with their executions, incidents and reports."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from hermes.portal.demo.story import DAYS, Demo, Job, insert, jobs_of, new_store, utc
from hermes.portal.text.times import DAY, iso_stamp

BACKUP_ERROR = "RuntimeError: /mnt/nas/backups is not mounted"
DELIVERY_ERROR = "chat not found"
_UNDELIVERED = {"last_status": "delivery_failed", "last_delivery_error": DELIVERY_ERROR}
_BACKUP_FAILURES = (0, 12)  # counted back from its newest run
TRACEBACK = (
    'Traceback (most recent call last):\n  File "cron/scheduler.py", line 2587, in run_job\n'
)
_KEPT_REPORTS = 14
_DISK_WATCH, _REMINDER = "d07e52b9a6c1", "8f3a61c0d47e"
_DISK_SCRIPT = """#!/bin/sh
# Print how full each disk is. Hermes sends whatever this prints.
df -h --output=target,pcent,size /srv /home | awk 'NR > 1 { print $1, $2, "of", $3 }'
"""
_SCHEMA = """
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
    began: float
    ended: float
    job_id: str
    error: str = ""
    answer: str = ""


def runs_of(demo: Demo, job: Job) -> list[Run]:
    """Oldest first."""
    slots, responses = demo.runs(job), _RESPONSES[job.name]
    runs = []
    for back, at in enumerate(reversed(slots)):
        error = BACKUP_ERROR if job.name == "Backup check" and back in _BACKUP_FAILURES else ""
        answer = error or responses[back % len(responses)]
        runs.append(Run(at, at + 70 + back * 7 % 45, job.id, error, answer))
    return runs[::-1]


def write_jobs(demo: Demo) -> None:
    for profile in ("default", "coder"):
        jobs, runs = [], []
        for job in jobs_of(profile):
            own = runs_of(demo, job)
            jobs.append(_agent_job(demo, job, own))
            runs += own
            _write_reports(demo, job, own)
        if profile == "default":
            disk_runs = _write_disk_runs(demo)
            jobs += _other_jobs(demo, disk_runs)
            runs += disk_runs
        demo.write(demo.home(profile) / "cron/jobs.json", {"jobs": jobs})
        _write_history(demo, profile, sorted(runs))
    note = (
        "# Cron job removed before firing (run time outside grace window)\n\n"
        f"- name: VAT return\n- scheduled run time: {iso_stamp(demo.ago(2.01))}\n"
    )
    demo.write(demo.root / _report_path(_REMINDER, demo.ago(2)), note)


def _job(demo: Demo, job_id: str, name: str, prompt: str, **schedule: object) -> dict[str, Any]:
    return {
        "id": job_id,
        "name": name,
        "prompt": prompt,
        "schedule": schedule,
        "enabled": True,
        "state": "scheduled",
        "deliver": "telegram",
        "created_at": iso_stamp(demo.ago(DAYS)),
    }


def _after(runs: list[Run], coming: float) -> dict[str, Any]:
    last = runs[-1]
    return {
        "repeat": {"times": None, "completed": len(runs)},
        "next_run_at": iso_stamp(coming),
        "last_run_at": iso_stamp(last.ended),
        "last_status": "error" if last.error else "ok",
        "last_error": last.error or None,
        "failure_streak": 1 if last.error else 0,
    }


def _agent_job(demo: Demo, job: Job, runs: list[Run]) -> dict[str, Any]:
    weekday, days = ("*", 1) if job.weekday is None else (job.weekday + 1, 7)
    return {
        **_job(demo, job.id, job.name, job.prompt, kind="cron", expr=f"0 {job.hour} * * {weekday}"),
        **_after(runs, runs[-1].began + days * DAY),
        "skills": [job.skill],
        "deliver": "telegram" if job.profile == "default" else "local",
        **(_UNDELIVERED if job.name == "Invoice reminders" else {}),
    }


def _other_jobs(demo: Demo, disk_runs: list[Run]) -> Iterator[dict[str, Any]]:
    yield {
        **_job(demo, _DISK_WATCH, "Disk watch", "", kind="interval", minutes=720),
        **_after(disk_runs, disk_runs[-1].ended + DAY / 2),
        "created_at": iso_stamp(disk_runs[0].began - DAY / 2),
        "script": "disk_watch.sh",
        "no_agent": True,
    }
    at = iso_stamp((demo.now // DAY + 12) * DAY + 10 * 3600)
    prompt = "Remind me to renew the studio's domain before it lapses."
    yield {
        **_job(demo, "2b94f7e1c835", "Renew the studio's domain", prompt, kind="once", run_at=at),
        "repeat": {"times": 1, "completed": 0},
        "next_run_at": at,
    }
    prompt = "Draft the studio's newsletter from last month's finished work."
    yield {
        **_job(demo, "6ac0d8e3b517", "Newsletter draft", prompt, kind="cron", expr="30 16 1 * *"),
        "enabled": False,
        "state": "paused",
        "paused_at": iso_stamp(demo.ago(DAYS - 1)),
        "paused_reason": "Until Tidewater has launched",
    }


def _write_reports(demo: Demo, job: Job, runs: list[Run]) -> None:
    for run in runs[-_KEPT_REPORTS:]:
        title = job.name
        ending = f"**Response Characters:** {len(run.answer)}\n## Response\n\n{run.answer}"
        if run.error:
            title, ending = f"{title} (FAILED)", f"## Error\n\n```\n{TRACEBACK}{run.error}\n```"
        _write_report(demo, job.profile, run, title, f"\n## Prompt\n\n{job.prompt}\n\n{ending}")


def _write_disk_runs(demo: Demo) -> list[Run]:
    demo.write(demo.root / "scripts/disk_watch.sh", _DISK_SCRIPT)
    runs = []
    for back in reversed(range(_KEPT_REPORTS)):
        at = demo.ago(back / 2) - 4500
        runs.append(run := Run(at, at + 1, _DISK_WATCH))
        output = f"/srv     {64 - back // 4}% of 2.0 TB\n/home    48% of 500 GB"
        rest = f"**Mode:** no_agent (script)\n\n---\n\n{output}"
        _write_report(demo, "default", run, "Disk watch", rest)
    return runs


def _report_path(job_id: str, at: float) -> str:
    return f"cron/output/{job_id}/{utc(at):%Y-%m-%d_%H-%M-%S}.md"


def _write_report(demo: Demo, profile: str, run: Run, title: str, rest: str) -> None:
    header = f"**Job ID:** {run.job_id}\n**Run Time:** {utc(run.ended):%Y-%m-%d %H:%M:%S}"
    path = demo.home(profile) / _report_path(run.job_id, run.ended)
    demo.write(path, f"# Cron Job: {title}\n\n{header}\n{rest}\n")


def _write_history(demo: Demo, profile: str, runs: list[Run]) -> None:
    with new_store(demo.home(profile) / "cron/executions.db", _SCHEMA) as db:
        for run in runs:
            began, ended = iso_stamp(run.began), iso_stamp(run.ended)
            ids = f"{run.job_id}{int(run.began):x}", run.job_id
            status = "failed" if run.error else "completed"
            times, error = (began, began, ended), run.error or None
            insert(db, "executions", *ids, "builtin", status, *times, error, None, began, None)
            if error:
                # The next run goes well, if there has been one.
                closed = iso_stamp(run.ended + DAY) if run.ended < demo.ago(2) else None
                state = "resolved" if closed else "alerted"
                insert(db, "cron_incidents", *ids, state, "agent", ended, ended, closed, error)
