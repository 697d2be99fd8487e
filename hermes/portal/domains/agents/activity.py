"""A profile's sessions, jobs and store in brief; their own domains have the rest."""

from collections.abc import Sequence
from dataclasses import replace

from hermes.portal.domains.agents.snapshot import Agent
from hermes.portal.domains.parts import unavailable
from hermes.portal.domains.shared.job_statuses import PROBLEM_STATUS
from hermes.portal.domains.shared.session_records import session_rows
from hermes.portal.model import Collection, Count, Field, Record, Status, rows_of
from hermes.portal.paging import paged
from hermes.portal.readers.config import zone_of
from hermes.portal.readers.cron import job_status
from hermes.portal.readers.cron.jobs import Job
from hermes.portal.readers.state_db.session_table import session_table
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import signature, source
from hermes.portal.text.urls import url


def sessions_collection(context: Context, agent: Agent) -> Collection:
    table = session_table(context, agent.profile)
    return Collection.of(
        session_rows(context, table, table.newest_first),
        "sessions in this profile's state.db, newest first",
        sources=[source("state.db", table.path)],
        notes=table.facts.notes,
        heading="Session",
        empty=f"`{context.hermes_command(agent.profile, 'chat')}` starts the first.",
    )


def store_collection(context: Context, agent: Agent) -> Collection:
    table = session_table(context, agent.profile)
    main, wal = signature(table.path), signature(f"{table.path}-wal")
    listed = context.href("sessions", None, agent.name, collection="sessions")
    fields = [
        Field("sessions", "Sessions", len(table.sessions), "count", listed),
        Field("messages", "Messages", table.facts.messages, "count", hint="Every stored message"),
        Field("bytes", "Size", main.size if main else None, "bytes"),
        Field("wal_bytes", "Write-ahead log", wal.size if wal else None, "bytes"),
        Field("path", "Path", str(table.path), column=False),
    ]
    record = Record("state.db", "state.db", fields=fields, href=listed)
    return Collection.of(
        rows_of([record]),
        "store of this profile's sessions and messages",
        sources=[source("state.db", table.path)],
        notes=table.facts.notes,
        heading="File",
    )


def jobs_collection(context: Context, agents: Sequence[Agent], merged: bool) -> Collection:
    """The jobs of some profiles. When `merged`, ids and rows name the profile."""
    errors = [each.jobs.problem for each in agents if each.jobs.problem]
    broken = [each for each in errors if not each.missing]
    hint = f"`{context.hermes_command(agents[0].profile, 'cron', 'create')}` adds a job."
    if len(errors) == len(agents):
        return replace(unavailable((broken or errors)[0]), empty=hint if not broken else "")
    jobs = [(agent, job) for agent in agents for job in agent.jobs.jobs]
    return Collection(
        Count(len(jobs), "jobs in cron/jobs.json, paused ones included", bool(broken)),
        paged(jobs, lambda pair: _job(context, *pair, merged)),
        sources=[source("jobs.json", each.jobs.path, each.name) for each in agents],
        notes=[*(f"{each}." for each in broken), *(n for each in agents for n in each.jobs.notes)],
        heading="Job",
        empty=hint,
    )


def _job(context: Context, agent: Agent, job: Job, merged: bool) -> Record:
    zone = job_status.job_zone(job, zone_of(context, agent.profile))
    coming = job.next_run_at if job_status.is_active(job) else None
    return Record(
        f"{agent.name}/{job.id}" if merged else job.id,
        job.name,
        href=context.href("cron", job.id, agent.name),
        status=_status(job, context.time_of(agent.profile)),
        zone=zone,
        fields=[
            Field("profile", "Profile", agent.name, href=url("agents", agent.name), column=merged),
            Field("state", "State", job.state, column=False),
            Field("schedule", "Schedule", job.schedule.words(zone)),
            Field("last_run_at", "Last run", job.last_run_at, "time"),
            Field("next_run_at", "Next run", coming, "time"),
        ],
    )


def _status(job: Job, now: float) -> Status:
    """Only what jobs.json says, so never green: the job's own page also weighs its history."""
    if not job_status.is_active(job):
        return Status("paused" if job_status.is_paused(job) else "completed", "idle")
    if job_status.has_failed(job):
        return PROBLEM_STATUS["failed"]
    if job_status.is_overdue(job, now) and not job_status.is_running(job, (), now):
        return PROBLEM_STATUS["overdue"]
    if job_status.is_undelivered(job):
        return PROBLEM_STATUS["undelivered"]
    return Status("scheduled" if job.next_run_at else "no next run", "idle")
