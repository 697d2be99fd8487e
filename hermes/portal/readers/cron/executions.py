"""Read cron/executions.db: each attempt at a run (Hermes 0.19 and later), and the incidents."""

from dataclasses import dataclass
from datetime import tzinfo
from functools import partial
from pathlib import Path
from sys import intern
from typing import Any, NamedTuple

from hermes.portal.readers.config import machine_zone
from hermes.portal.readers.values import as_int, as_text
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.sources.schema import Database, Table
from hermes.portal.text.cron_reports import error_summary
from hermes.portal.text.times import iso_time

KEPT_BY_HERMES = 1000  # finished rows, across all jobs
MAX_ROWS = 5000
MAX_ERROR_CHARS = 2000
UNFINISHED = ("claimed", "running")
STATUSES = (*UNFINISHED, "completed", "failed", "unknown")
OPEN_INCIDENTS, ENDED_INCIDENTS = ("detected", "alerted"), ("resolved", "closed")
_NO_JOB = "no-job-id"

EXECUTIONS = Table(
    "executions",
    ("id", "job_id", "source", "status", "claimed_at", "started_at", "finished_at", "error"),
    ("delivery_outcome", "pid"),
    stamps=dict.fromkeys(("claimed_at", "started_at", "finished_at"), iso_time),
)
INCIDENTS = Table(
    "cron_incidents",
    ("id", "job_id", "state", "failure_type", "first_seen_at", "last_seen_at", "error"),
    ("closed_at",),
    stamps=dict.fromkeys(("first_seen_at", "last_seen_at"), iso_time),
    in_every_release=False,
)


class Execution(NamedTuple):
    id: str
    job_id: str
    source: str
    status: str
    started_at: float | None  # when it was claimed, if it never started
    finished_at: float | None
    error: str  # masked
    delivery: str
    pid: int | None = None  # of the process that ran it


class Incident(NamedTuple):
    id: str
    job_id: str
    state: str
    kind: str
    first_at: float | None
    last_at: float | None
    closed_at: float | None
    error: str  # masked


@dataclass(frozen=True, eq=False)
class History:
    """With a `problem` (`problem.missing` when there is no store) nothing is known."""

    path: Path
    executions: tuple[Execution, ...] = ()  # newest first
    incidents: tuple[Incident, ...] | None = None  # None when the release records none
    pruned_before: float | None = None  # older executions may have been dropped
    notes: tuple[str, ...] = ()
    problem: Unreadable | None = None


def history_path(profile: Profile) -> Path:
    return profile.path / "cron" / "executions.db"


def read_history(context: Context, profile: Profile) -> History:
    """The same object until the store changes. It never raises."""
    path = history_path(profile)
    try:
        return context.read_store(path, "executions", partial(_history, machine_zone(context).info))
    except Unreadable as error:
        problem = error.again()
    return context.cache.get(
        ("no executions", path), lambda: History(path, problem=problem), version=problem
    )


def _history(machine: tzinfo | None, db: Database) -> History:
    if not db.tables() and not db.value("PRAGMA schema_version"):
        raise Unreadable(db.path, "it has no tables yet", missing=True)
    rows, notes = _newest_rows(db, EXECUTIONS)
    if "job_id" not in db.columns(EXECUTIONS.name):
        raise Unreadable(db.path, "the column executions.job_id is missing")
    executions = [_execution(row, machine) for row in rows]
    executions.sort(key=lambda each: -(each.started_at or each.finished_at or 0))
    if undated := sum(each.started_at is None for each in executions):
        notes.append(f"{db.path}: the start of {undated:,} of its executions is not a time.")
    finished = [each.started_at for each in executions if each.status not in UNFINISHED]
    full = len(finished) >= KEPT_BY_HERMES
    pruned_before = min(filter(None, finished), default=None) if full else None
    incidents = None
    if db.columns(INCIDENTS.name):
        rows, more = _newest_rows(db, INCIDENTS)
        incidents, notes = tuple(_incident(row, machine) for row in rows), notes + more
    return History(db.path, tuple(executions), incidents, pruned_before, tuple(notes))


def _newest_rows(db: Database, table: Table) -> tuple[list[Any], list[str]]:
    rows = db.all(f"{db.select(table)} ORDER BY rowid DESC LIMIT ?", [MAX_ROWS + 1])
    notes = db.lacking(table)
    if len(rows) > MAX_ROWS:
        notes.append(f"{db.path}: only the newest {MAX_ROWS:,} rows of {table.name} are read.")
    return rows[:MAX_ROWS], notes


def _execution(row: tuple[object, ...], machine: tzinfo | None) -> Execution:
    identity, job_id, source, status, claimed, started, finished, error, delivery, pid = row
    return Execution(
        as_text(identity),
        intern(as_text(job_id) or _NO_JOB),
        intern(as_text(source)),
        intern(as_text(status).lower()),
        iso_time(started, machine) or iso_time(claimed, machine),
        iso_time(finished, machine),
        error_summary(as_text(error), MAX_ERROR_CHARS),
        intern(as_text(delivery).lower()),
        as_int(pid),
    )


def _incident(row: tuple[object, ...], machine: tzinfo | None) -> Incident:
    identity, job_id, state, kind, first, last, error, closed = row
    return Incident(
        as_text(identity),
        as_text(job_id) or _NO_JOB,
        as_text(state).lower(),
        as_text(kind),
        iso_time(first, machine),
        iso_time(last, machine),
        iso_time(closed, machine),
        error_summary(as_text(error), MAX_ERROR_CHARS),
    )
