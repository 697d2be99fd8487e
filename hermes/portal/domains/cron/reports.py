"""A job's reports, rendered with the response first."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from hermes.portal.domains.cron.jobs import job_href, job_name
from hermes.portal.domains.cron.runs import report_href, run_log_href
from hermes.portal.domains.parts import Detail
from hermes.portal.domains.shared.job_statuses import OUTCOMES
from hermes.portal.model import Collection, Field, Link, Record
from hermes.portal.paging import paged
from hermes.portal.readers.cron.details import JobDetails
from hermes.portal.readers.cron.reports import ReportFile, read_report, report_summary
from hermes.portal.readers.cron.runs import outcome_of, run_of
from hermes.portal.readers.state_db.session_rows import Session
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import source
from hermes.portal.text.cron_reports import Report
from hermes.portal.text.mask import mask
from hermes.portal.text.times import exact_time

LISTED_CHARS = 4000
_MOST_SILENT = 50
_NO_REPORTS = "Hermes saves a report after each run."


def reports_of(context: Context, known: JobDetails, latest: bool = False) -> Collection:
    """All of them, folded; or the latest alone, open."""
    files = known.reports[:1] if latest else known.reports
    return Collection.of(
        paged(files, lambda file: _listed(context, known, file, folded=not latest)),
        "the newest report" if latest else "report files that Hermes has kept, newest first",
        display="thread",
        empty=_NO_REPORTS,
        sources=[source("reports", known.profile.path / "cron" / "output" / known.id)],
    )


def latest_spoken(
    context: Context, jobs: Iterable[JobDetails]
) -> list[tuple[JobDetails, ReportFile]]:
    """Each job's newest report that is not silent, newest first."""
    found = []
    for known in jobs:
        files = known.reports[:_MOST_SILENT]
        spoken = (e for e in files if report_summary(context, e, known.prompt).outcome != "silent")
        found += [(known, file)] if (file := next(spoken, None)) else []
    return sorted(found, key=lambda pair: -(pair[1].at or 0))


def whole_report(context: Context, known: JobDetails, file: ReportFile, merged: bool) -> Record:
    record = _record(context, known, file, None)[0]
    fields = [each._replace(column=each.key == "at") for each in record.fields]
    return replace(
        record,
        title=job_name(context, known),
        subtitle="" if record.body else record.subtitle,
        fields=[Field("profile", "Profile", known.profile.name, column=merged), *fields],
    )


def report_page(
    context: Context, known: JobDetails, place: int, began: Sequence[Session]
) -> Detail:
    """`began` holds the sessions that the job began, newest first."""
    file, profile = known.reports[place], known.profile.name
    record, report = _record(context, known, file, None)
    older, newer = known.reports[place + 1 : place + 2], known.reports[max(0, place - 1) : place]
    after, until = (older and older[0].at) or 0, file.at or 0
    # A report's time is cut to the second.
    sessions = [each for each in began if after + 1 <= (each.started_at or 0) < until + 1]
    links = [
        Link(context.href("sessions", each.id, profile), "Its session") for each in sessions[:1]
    ]
    log = run_log_href(context, run_of(known, file), sessions[0].id if sessions else "")
    links.append(Link(log, "Its log records"))
    for label, neighbours in (("Older report", older), ("Newer report", newer)):
        links += [Link(report_href(context, known, each), label) for each in neighbours]
    path, name = file.folder / file.name, job_name(context, known)
    asked = Record("prompt", "Prompt, as the agent got it", body=report.prompt, folded=True)
    whole = replace(
        record,
        title=f"{name}, {record.title}",
        subtitle="",
        fields=[*record.fields, Field("path", "File", str(path), copy=True)],
        links=links,
        children=[asked] if report.prompt else [],
    )
    crumbs = [Link(job_href(context, known), name)]
    return Detail(whole, (), profile, crumbs, [source("report", path)])


def _listed(context: Context, known: JobDetails, file: ReportFile, folded: bool) -> Record:
    record, report = _record(context, known, file, LISTED_CHARS)
    clipped = len(report.answer) > LISTED_CHARS
    links = [Link(record.href, "Read all of it")] if clipped and not folded else []
    fields = [each._replace(column=False) for each in record.fields]  # its title is its time
    subtitle = record.subtitle if folded or not record.body else ""
    return replace(record, folded=folded, links=links, fields=fields, subtitle=subtitle)


def _record(
    context: Context, known: JobDetails, file: ReportFile, most: int | None
) -> tuple[Record, Report]:
    try:
        report = read_report(context.files, file, known.prompt)
    except Unreadable as error:
        report = Report("", "unknown", f"{error}.", verbatim=True)
    outcome = outcome_of(context, run_of(known, file))
    absent = (
        "The report is cut short, or has a form that is not known."
        if report.outcome == "unknown"
        else ""
    )
    record = Record(
        f"{known.id}/{file.stem}",
        exact_time(file.at, known.zone) if file.at else file.stem,
        report.opening or absent,
        body=mask(report.answer, most),
        format="code" if report.verbatim else "markdown",
        href=report_href(context, known, file),
        status=OUTCOMES[outcome],
        zone=known.zone,
        fields=[Field("at", "Finished", file.at, "time"), Field("outcome", "Outcome", outcome)],
    )
    return record, report
