"""A home with jobs, under a clock that stands still."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

from tests.support import Case, insert

NOON = datetime(2026, 5, 13, 12, tzinfo=UTC)  # a Wednesday
DAILY, WEEKLY = {"kind": "cron", "expr": "0 7 * * *"}, {"kind": "interval", "minutes": 10_080}
_SCHEMA = """
CREATE TABLE IF NOT EXISTS executions (id TEXT, job_id TEXT, source TEXT, status TEXT,
    claimed_at TEXT, started_at TEXT, finished_at TEXT, error TEXT)
"""


def at(days=0, **more):
    return (NOON + timedelta(days, **more)).isoformat()


def healthy(**changes):
    """A daily job that ran this morning."""
    stamps = {"last_run_at": at(hours=-5, seconds=9), "next_run_at": at(1, hours=-5)}
    return {"id": "a1", "name": "Tides", "schedule": DAILY, "last_status": "ok"} | stamps | changes


def execution(days, status="completed", **changes):
    """The daily job's run of some days from now."""
    began, ended = at(days, hours=-5), at(days, hours=-5, seconds=9)
    stamps = {"claimed_at": began, "started_at": began, "finished_at": ended}
    return {"id": f"e{days}", "job_id": "a1", "status": status} | stamps | changes


class CronCase(Case):
    def client(self):
        return self.portal(now=NOON.timestamp)

    def jobs(self, *jobs):
        self.home.write("cron/jobs.json", {"jobs": list(jobs)})

    def listed(self, key="jobs", url="/cron.json"):
        return self.client().records(url, key)

    def problems(self, job):
        self.jobs(job)
        return self.listed()[0]["values"]["problems"]

    def findings(self):
        domain = self.client().registry["cron"]
        return list(domain.inspect(domain.snapshot()))

    def executions(self, *rows, script=""):
        (self.home.path / "cron").mkdir(exist_ok=True)
        with closing(sqlite3.connect(self.home.path / "cron/executions.db")) as db, db:
            db.executescript(f"PRAGMA synchronous = OFF; {_SCHEMA}; {script}")
            for row in rows:
                insert(db, "executions", **row)

    def report(self, day, answer="High at six", job="a1", failed=False):
        title, heading = ("Tides (FAILED)", "Error") if failed else ("Tides", "Response")
        text = f"# Cron Job: {title}\n\n## Prompt\n\nBoilerplate\n\n## {heading}\n\n{answer}\n"
        return self.home.write(f"cron/output/{job}/2026-05-{day:02}_07-00-09.md", text)
