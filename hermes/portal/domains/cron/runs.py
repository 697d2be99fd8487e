"""Runs, from executions.db or else from the reports, and the incidents."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from hermes.portal.domains.cron.jobs import job_href, job_name
from hermes.portal.model import Collection, Count, Field, Record, Rows, Status
from hermes.portal.paging import paged
from hermes.portal.readers.cron import job_status
from hermes.portal.readers.cron.executions import UNFINISHED, Execution, Incident
from hermes.portal.readers.cron.reports import ReportFile, report_summary
from hermes.portal.readers.cron.verdicts import JobDetails, ProfileCron
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import source
from hermes.portal.text.mask import preview
from hermes.portal.text.times import exact_time

OUTCOMES = {
    "ok": Status("ok", "ok"),
    "silent": Status("nothing to report", "ok"),
    "failed": Status("failed", "bad"),
    "blocked": Status("blocked", "bad"),
    "undelivered": Status("ran, not delivered", "warn"),
    "interrupted": Status("interrupted", "warn"),
    "unfinished": Status("never finished", "warn"),
    "running": Status("running", "info"),
    "unknown": Status("unknown", "idle"),
}
LONGEST_STREAK = 50
_STORED_OUTCOMES = {"completed": "ok", "failed": "failed", "unknown": "interrupted"}
_DELIVERY_SECONDS = 300  # a run is stamped only once its report has been sent


class Run(NamedTuple):
    """It has an execution, or else a report."""

    owner: JobDetails
    execution: Execution | None
    report: ReportFile | None
    at: float | None


def runs_of(known: JobDetails) -> list[Run]:
    """Newest first."""
    if known.executions:
        return [Run(known, each, None, each.started_at) for each in known.executions]
    return [Run(known, None, each, each.at) for each in known.reports]


def all_runs(cron: ProfileCron) -> list[Run]:
    """A profile's executions; its reports when it has none."""
    owners = (
        each for each in cron.by_id.values() if each.executions or not cron.history.executions
    )
    return newest_first(run for each in owners for run in runs_of(each))


def newest_first(runs: Iterable[Run]) -> list[Run]:
    return sorted(runs, key=lambda run: -(run.at or 0))


def report_href(context: Context, known: JobDetails, file: ReportFile) -> str:
    return context.href("cron", f"{known.id}/{file.stem}", known.profile.name)


def report_of(run: Run) -> ReportFile | None:
    """No column links an execution to its report, so it is the one written while it ran."""
    if not (execution := run.execution):
        return run.report
    if not (execution.started_at and execution.finished_at) or execution.status == "unknown":
        return None
    reports, latest = run.owner.reports, execution.finished_at + 1
    place = bisect_left(reports, -latest, key=lambda each: -(each.at or 0))
    within = (each for each in reports[place : place + 1] if (each.at or 0) >= int(run.at or 0))
    return next(within, None)


def outcome_of(context: Context, run: Run) -> str:
    known, execution, report = run.owner, run.execution, report_of(run)
    outcome: str = report_summary(context, report, known.prompt).outcome if report else "unknown"
    if execution and execution.status in UNFINISHED:
        return "running" if job_status.is_under_way(run.at, context.now()) else "unfinished"
    if execution:
        stored = _STORED_OUTCOMES.get(execution.status, "unknown")
        refines = (stored, outcome) in (("ok", "silent"), ("failed", "blocked"))
        outcome = outcome if refines else stored
    return "undelivered" if outcome == "ok" and _was_not_delivered(run) else outcome


def failing_since(context: Context, known: JobDetails) -> tuple[int, float | None]:
    """How many of its newest finished runs failed in a row, and when the first of them began."""
    streak, since = 0, None
    for run in runs_of(known)[:LONGEST_STREAK]:
        outcome = outcome_of(context, run)
        if outcome in ("failed", "blocked"):
            streak, since = streak + 1, run.at
        elif outcome != "running":
            break
    return streak, since


def run_rows(runs: Sequence[Run], make: Callable[[Run], Record]) -> Rows:
    return paged(
        runs,
        make,
        {
            "at": lambda run: run.at,
            "duration": _duration,
            "profile": lambda r: r.owner.profile.name,
        },
    )


def run_record(context: Context, run: Run, merged: bool = False) -> Record:
    known, execution, report = run.owner, run.execution, report_of(run)
    outcome, error = outcome_of(context, run), execution.error if execution else ""
    opening = report_summary(context, report, known.prompt).opening if report else ""
    hint = "When it began; for a run known only by its report, when it finished"
    return Record(
        (execution and execution.id) or f"{known.id}/{report.stem if report else run.at}",
        job_name(context, known),
        preview(error, 160) or ("" if outcome == "silent" else opening),
        badges=["run by hand"] if execution and execution.source == "direct" else [],
        href=report_href(context, known, report) if report else job_href(context, known),
        status=OUTCOMES[outcome],
        zone=known.zone,
        fields=[
            Field("profile", "Profile", known.profile.name, column=merged),
            Field("at", "When", run.at, "time", hint=hint),
            Field("duration", "Took", _duration(run), "duration", column=bool(execution)),
            Field("job", "Job", known.id, column=False),
            Field("outcome", "Outcome", outcome, column=False),
            Field("error", "Error", error or None, column=False),
        ],
    )


def own_run_record(context: Context, run: Run) -> Record:
    """On its job's page, a run is known by its time."""
    record = run_record(context, run)
    title = exact_time(run.at, run.owner.zone) if run.at else "At an unknown time"
    return replace(record, title=title, href=record.href if report_of(run) else "")


def incidents_of(
    context: Context, crons: Sequence[ProfileCron], wanted: Callable[[JobDetails], bool]
) -> Collection:
    sources = [source(f"executions of {each.profile.name}", each.history.path) for each in crons]
    if crons and all(each.history.incidents is None for each in crons):
        for problem in (each.history.problem for each in crons):
            if problem and not problem.missing:
                raise problem.again()
        unknown = Count(None, "unavailable -- this release of Hermes records no incidents")
        return Collection(unknown, sources=sources, empty="Failures are listed among the runs.")
    found = [
        (cron.by_id[each.job_id], each)
        for cron in crons
        for each in cron.history.incidents or ()
        if wanted(cron.by_id[each.job_id])
    ]
    found.sort(key=lambda pair: (pair[1].state == "closed", -(pair[1].last_at or 0)))
    return Collection.of(
        paged(found, lambda pair: _incident_record(context, *pair, len(crons) > 1)),
        "distinct failures as Hermes groups them, open ones first",
        heading="Job",
        empty="Hermes has recorded no incident.",
        sources=sources,
    )


def _incident_record(
    context: Context, known: JobDetails, incident: Incident, merged: bool
) -> Record:
    return Record(
        incident.id,
        job_name(context, known),
        preview(incident.error, 200),
        href=job_href(context, known),
        status=Status(incident.state or "unknown", "idle" if incident.state == "closed" else "bad"),
        zone=known.zone,
        fields=[
            Field("profile", "Profile", known.profile.name, column=merged),
            Field("kind", "Kind", incident.kind or None),
            Field("first_at", "First", incident.first_at, "time"),
            Field("last_at", "Last", incident.last_at, "time"),
            Field("closed_at", "Closed", incident.closed_at, "time", column=False),
            Field("state", "State", incident.state or None, column=False),
            Field("job", "Job", known.id, column=False),
        ],
    )


def _duration(run: Run) -> float | None:
    execution = run.execution
    # An interrupted run is stamped when the scheduler next starts.
    if execution and execution.status != "unknown" and run.at and execution.finished_at:
        return max(0.0, round(execution.finished_at - run.at, 3))
    return None


def _was_not_delivered(run: Run) -> bool:
    if run.execution and run.execution.delivery:
        return run.execution.delivery == "failed"
    # jobs.json knows it of the last run only.
    known, job = run.owner, run.owner.job
    if not (job and job.last_run_at and job_status.is_undelivered(job)):
        return False
    if not run.execution:
        is_last = run.report == known.reports[0]
        return is_last and abs(job.last_run_at - (run.at or 0)) < _DELIVERY_SECONDS
    ended = run.execution.finished_at or 0
    return (run.at or ended) <= job.last_run_at <= ended + 5
