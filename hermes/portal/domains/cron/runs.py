"""Runs and incidents as records."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from hermes.portal.domains.cron.jobs import job_href, job_name, log_href
from hermes.portal.domains.shared.job_statuses import OUTCOMES
from hermes.portal.model import Collection, Count, Field, Record, Rows, Status
from hermes.portal.paging import paged
from hermes.portal.readers.cron.details import JobDetails
from hermes.portal.readers.cron.executions import ENDED_INCIDENTS, OPEN_INCIDENTS, Incident
from hermes.portal.readers.cron.job_status import LONGEST_RUN_SECONDS
from hermes.portal.readers.cron.reports import ReportFile, report_summary
from hermes.portal.readers.cron.runs import Run, newest_first, outcome_of, report_of, runs_of
from hermes.portal.readers.cron.verdicts import ProfileCron
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import source
from hermes.portal.text.cron_reports import error_summary
from hermes.portal.text.mask import preview
from hermes.portal.text.times import exact_time

_LOG_MARGIN_SECONDS = 2
_DELIVERY_SECONDS = 60  # a report is written before it is sent


def all_runs(cron: ProfileCron) -> list[Run]:
    """A profile's executions; its reports when it has none."""
    every = (run for each in cron.by_id.values() for run in runs_of(each))
    return newest_first(run for run in every if run.execution or not cron.history.executions)


def run_log_href(context: Context, run: Run, session: str = "") -> str:
    """The job's log records from the time of one run."""
    if not run.at:
        return log_href(context, run.owner, session=session)
    start, end = run.at - _LOG_MARGIN_SECONDS, (run.ended_at or run.at + LONGEST_RUN_SECONDS) + 1
    others = (
        [each.at for each in runs_of(run.owner) if each.at]
        if not (run.execution and run.ended_at)
        else []
    )
    if not run.execution:
        start = max([run.at - LONGEST_RUN_SECONDS, *(at + 1 for at in others if at < run.at)])
        end = run.at + _DELIVERY_SECONDS
    end = min([end, *(at - _LOG_MARGIN_SECONDS for at in others if at > run.at)])
    return log_href(context, run.owner, start, end, session)


def report_href(context: Context, known: JobDetails, file: ReportFile) -> str:
    return context.href("cron", f"{known.id}/{file.stem}", known.profile.name)


def run_rows(runs: Sequence[Run], make: Callable[[Run], Record]) -> Rows:
    return paged(
        runs,
        make,
        {
            "at": lambda run: run.at,
            "duration": lambda run: run.seconds,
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
        preview(error_summary(error, 160), 160) or ("" if outcome == "silent" else opening),
        badges=["run by hand"] if execution and execution.source == "direct" else [],
        href=report_href(context, known, report) if report else job_href(context, known),
        status=OUTCOMES[outcome],
        zone=known.zone,
        fields=[
            Field("profile", "Profile", known.profile.name, column=merged),
            Field("at", "When", run.at, "time", hint=hint),
            Field("duration", "Took", run.seconds, "duration", column=bool(execution)),
            Field("log", "Log", "lines", href=run_log_href(context, run), added=True),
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
    found.sort(key=lambda pair: (pair[1].state in ENDED_INCIDENTS, -(pair[1].last_at or 0)))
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
        status=_incident_status(incident),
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


def _incident_status(incident: Incident) -> Status:
    if incident.state in OPEN_INCIDENTS:
        return Status(incident.state, "bad")
    return Status(incident.state if incident.state in ENDED_INCIDENTS else "unknown", "idle")
