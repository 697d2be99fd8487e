"""A job's page: what it is, how its runs went, what they said and what they cost."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from hermes.portal.domains.cron.reader.reports import (
    Report,
    ReportFile,
    error_summary,
    read_report,
)
from hermes.portal.domains.cron.reader.scheduler import (
    KEPT_BY_HERMES,
    LONGEST_RUN_SECONDS,
    Incident,
)
from hermes.portal.domains.cron.reader.verdicts import (
    JobDetails,
    ProfileCron,
    Run,
    last_failure,
    run_of,
    script_path,
)
from hermes.portal.domains.cron.views.jobs import (
    ERROR_CHARS,
    command_for,
    failure_reason,
    job_record,
    log_href,
    profile_field,
    reasons_of,
    sentence,
)
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.domains.shared.files import source_record
from hermes.portal.domains.shared.sessions import job_cost_fields, job_cost_trend, session_rows
from hermes.portal.domains.shared.statuses import OUTCOMES
from hermes.portal.domains.skills.reader.lookup import job_skills
from hermes.portal.model import Collection, Count, Field, Link, Record, Status, paged, rows_of
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import source
from hermes.portal.sources.jobs import Job
from hermes.portal.store.session_rows import Session
from hermes.portal.store.session_table import session_table
from hermes.portal.text.mask import mask, preview
from hermes.portal.text.numbers import duration
from hermes.portal.text.times import exact_time
from hermes.portal.text.urls import shown_endpoint, url

_LOG_MARGIN_SECONDS = 2
_LATE_SECONDS = 300  # as Hermes counts it
_DELIVERY_SECONDS = 60  # a report is written before it is sent

INCIDENT_STATUS = {
    "detected": Status("detected", "bad"),
    "alerted": Status("alerted", "bad"),
    "resolved": Status("resolved", "idle"),
    "closed": Status("silenced", "idle"),
}
LISTED_CHARS = 4000

_PROMPT_CHARS = 400
# The status and the explanation say these better; they stay in the list's `values`.
_LEFT_OUT = ("enabled", "zone", "last_status", "warnings")


def gaps_of(crons: Iterable[ProfileCron]) -> list[str]:
    return [gap for cron in crons for gap in cron.gaps]


def run_log_href(run: Run, session: str = "") -> str:
    """The job's log records from the time of one run."""
    known, at = run.owner, run.at
    if not at:
        return log_href(known, session=session)
    if run.execution and run.ended_at:
        return log_href(known, at - _LOG_MARGIN_SECONDS, run.ended_at + 1, session)
    # Only one end of it is known, so the runs on either side set the other.
    others = [other.at for other in known.runs() if other.at]
    start, end = at - _LOG_MARGIN_SECONDS, at + LONGEST_RUN_SECONDS + 1
    if not run.execution:
        start = max([at - LONGEST_RUN_SECONDS, *(other + 1 for other in others if other < at)])
        end = at + _DELIVERY_SECONDS
    end = min([end, *(other - _LOG_MARGIN_SECONDS for other in others if other > at)])
    return log_href(known, start, end, session)


def run_record(run: Run, merged: bool = False) -> Record:
    known, execution, report = run.owner, run.execution, run.report
    outcome, error = run.outcome, run.error
    took = (
        max(0.0, round(run.ended_at - run.at, 3)) if execution and run.at and run.ended_at else None
    )
    due = execution.due_at if execution else None
    late = max(round(run.at - due, 1), 0) if run.at and due else None
    hint = "When it began; for a run known only by its report, when it finished"
    return Record(
        (execution and execution.id) or (report.id if report else f"{known.id}/{run.at}"),
        known.name,
        preview(error_summary(error, 160), 160)
        or ("" if outcome == "silent" else run.summary.opening),
        badges=[
            "run by hand" if execution and execution.source == "direct" else "",
            f"{duration(late)} late" if late and late > _LATE_SECONDS else "",
        ],
        href=known.href(report),
        status=OUTCOMES[outcome],
        zone=known.zone,
        fields=[
            profile_field(known, merged),
            Field("at", "When", run.at, "time", hint=hint),
            Field("duration", "Took", took, "duration", column=bool(execution)),
            Field("scheduled_at", "Due", due, "time", column=False),
            Field("late_seconds", "Late by", late, "duration", column=False),
            Field("log", "Log", "lines", href=run_log_href(run)),
            Field("job", "Job", known.id, column=False),
            Field("outcome", "Outcome", outcome, column=False),
            Field("error", "Error", error or None, column=False),
        ],
    )


def own_run_record(run: Run) -> Record:
    """On its job's page, a run is known by its time."""
    record = run_record(run)
    title = exact_time(run.at, run.owner.zone) if run.at else "At an unknown time"
    return replace(record, title=title, href=record.href if run.report else "")


def incidents_of(crons: Sequence[ProfileCron], jobs: Iterable[JobDetails]) -> Collection:
    sources = [source(f"executions of {cron.profile.name}", cron.history.path) for cron in crons]
    if crons and all(cron.history.incidents is None for cron in crons):
        for problem in (cron.history.problem for cron in crons):
            if problem and not problem.missing:
                raise problem.again()
        unknown = Count(None, "unavailable -- this release of Hermes records no incidents")
        return Collection(unknown, sources=sources, empty="Failures are listed among the runs.")
    found = [(known, incident) for known in jobs for incident in known.incidents]
    found.sort(key=lambda pair: (pair[1].state in ("resolved", "closed"), -(pair[1].last_at or 0)))
    return Collection.of(
        paged(found, lambda pair: _incident_record(*pair, len(crons) > 1)),
        "distinct failures as Hermes groups them, open ones first",
        heading="Job",
        empty="Hermes has recorded no incident.",
        incomplete=gaps_of(crons),
        sources=sources,
    )


def _incident_record(known: JobDetails, incident: Incident, merged: bool) -> Record:
    return Record(
        incident.id,
        known.name,
        preview(incident.error, 200),
        href=known.href(),
        status=INCIDENT_STATUS.get(incident.state, OUTCOMES["unknown"]),
        zone=known.zone,
        fields=[
            profile_field(known, merged),
            Field("kind", "Kind", incident.kind or None),
            Field("first_at", "First", incident.first_at, "time"),
            Field("last_at", "Last", incident.last_at, "time"),
            Field("closed_at", "Closed", incident.closed_at, "time", column=False),
            Field("state", "State", incident.state or None, column=False),
            Field("job", "Job", known.id, column=False),
        ],
    )


def reports_of(known: JobDetails, latest: bool = False) -> Collection:
    """All of them, folded; or the latest alone, open."""
    files = known.reports[:1] if latest else known.reports
    return Collection.of(
        paged(files, lambda file: _listed_report(known, file, folded=not latest)),
        "the newest report" if latest else "report files that Hermes has kept, newest first",
        display="thread",
        empty="Hermes saves a report after each run.",
        sources=[source("reports", known.profile.path / "cron/output" / known.id)],
    )


def whole_report(known: JobDetails, file: ReportFile, merged: bool) -> Record:
    """Among those of other jobs."""
    record = _report_record(known, file, None)[0]
    at, outcome = record.fields
    profile = profile_field(known, merged)
    return replace(
        record,
        title=known.name,
        subtitle="" if record.body else record.subtitle,
        fields=[profile, at, outcome._replace(column=False)],
    )


def report_page(known: JobDetails, place: int) -> Detail:
    file, profile = known.reports[place], known.profile.name
    record, report = _report_record(known, file, None)
    older, newer = known.reports[place + 1 : place + 2], known.reports[max(0, place - 1) : place]
    after, until = (older and older[0].at) or 0, file.at or 0
    # A report's time is cut to the second.
    sessions = [run for run in sessions_of(known) if after + 1 <= (run.started_at or 0) < until + 1]
    session = sessions[0].id if sessions else ""
    links = (
        [Link(known.context.href("sessions", session, profile), "Its session")] if session else []
    )
    links.append(Link(run_log_href(run_of(known, file), session), "Its log records"))
    for label, neighbours in (("Older report", older), ("Newer report", newer)):
        links += [Link(known.href(file), label) for file in neighbours]
    asked = Record("prompt", "Prompt, as the agent got it", body=report.prompt, folded=True)
    whole = replace(
        record,
        title=f"{known.name}, {record.title}",
        subtitle="",
        fields=[*record.fields, Field("path", "File", str(file.path), copy=True)],
        links=links,
        children=[asked] if report.prompt else [],
    )
    crumbs = [Link(known.href(), known.name)]
    return Detail(whole, (), profile, crumbs, [source("report", file.path)])


def report_title(known: JobDetails, file: ReportFile) -> str:
    return exact_time(file.at, known.zone) if file.at else file.path.stem


def _listed_report(known: JobDetails, file: ReportFile, folded: bool) -> Record:
    record, report = _report_record(known, file, LISTED_CHARS)
    clipped = len(report.answer) > LISTED_CHARS
    links = [Link(record.href, "Read all of it")] if clipped and not folded else []
    fields = [field._replace(column=False) for field in record.fields]  # its title is its time
    subtitle = record.subtitle if folded or not record.body else ""
    return replace(record, folded=folded, links=links, fields=fields, subtitle=subtitle)


def _report_record(known: JobDetails, file: ReportFile, most: int | None) -> tuple[Record, Report]:
    report = read_report(known.context.files, file.path, known.prompt)
    outcome = run_of(known, file).outcome
    absent = "The report is cut short, or has a form that is not known."
    record = Record(
        file.id,
        report_title(known, file),
        report.opening or (absent if report.outcome == "unknown" else ""),
        body=mask(report.answer, most),
        format="code" if report.verbatim else "markdown",
        href=known.href(file),
        status=OUTCOMES[outcome],
        zone=known.zone,
        fields=[Field("at", "Finished", file.at, "time"), Field("outcome", "Outcome", outcome)],
    )
    return record, report


def job_page(cron: ProfileCron, known: JobDetails) -> Detail:
    job = known.job
    parts = [
        Part("latest", "Latest report", lambda: reports_of(known, latest=True)),
        Part(f"runs-{known.id}", "Runs", lambda: _runs(cron, known), 5, also="runs"),
        Part("cost", "Cost", lambda: _cost(known), preview=0),
        Part("output", "Reports", lambda: reports_of(known), preview=5),
        Part("sessions", "Sessions", lambda: _sessions(known), preview=5),
        Part("incidents", "Incidents", lambda: incidents_of([cron], [known])),
    ]
    if job and job.script:
        parts.insert(2, Part("script", "Script", lambda: _script(known, job)))
    record = _job_header(cron, known, job) if job else _unlisted(known)
    return Detail(record, parts, known.profile.name)


def sessions_of(known: JobDetails) -> Sequence[Session]:
    """Those that its runs began, newest first. There are none when the store cannot be read."""
    try:
        return session_table(known.context, known.profile).runs(known.id)
    except Unreadable:
        return []


def _cost_fields(known: JobDetails) -> list[Field]:
    if not sessions_of(known):
        return []
    return job_cost_fields(known.context, session_table(known.context, known.profile), known.id)


def _cost(known: JobDetails) -> Collection:
    table = session_table(known.context, known.profile)
    trend = job_cost_trend(known.context, table, known.id)
    return trend.but(sources=[source("sessions", table.path)])


def _sessions(known: JobDetails) -> Collection:
    table, script_only = (
        session_table(known.context, known.profile),
        known.job and known.job.no_agent,
    )
    return Collection.of(
        session_rows(known.context, table, table.runs(known.id)),
        "sessions that its runs began, newest first",
        sources=[source("sessions", table.path)],
        heading="Session",
        empty="A script job uses no model." if script_only else "It has begun no session.",
    )


def _script(known: JobDetails, job: Job) -> Collection:
    path, tree = script_path(known, job), known.profile.path / "scripts"
    return Collection.of(
        rows_of([source_record(known.context.files, path, tree, "script", job.script)]),
        "the script that it runs, as the file is now",
        display="thread",
        sources=[source("script", path)],
    )


def _runs(cron: ProfileCron, known: JobDetails) -> Collection:
    problem, runs = cron.history.problem, list(known.runs())
    if problem and not problem.missing and not runs:
        raise problem.again()
    kept = f"executions, of the {KEPT_BY_HERMES:,} that Hermes keeps for all jobs together"
    kept += ", then older runs known by their reports" if runs and not runs[-1].execution else ""
    return Collection.of(
        paged(runs, own_run_record),
        f"{kept if known.executions else 'runs known by their reports'}, newest first",
        extra_counts=[
            Count(known.job.completed if known.job else None, "runs as jobs.json counts them"),
            Count(None if problem else len(known.executions), "executions"),
            Count(len(known.reports), "reports"),
        ],
        display="series",
        heading="Run",
        empty="No run of it is on record.",
        incomplete=cron.gaps,
    )


def _unlisted(known: JobDetails) -> Record:
    record = job_record(known)
    gone = "It is no longer in jobs.json."
    fields = [*record.fields, Field("id", "Id", known.id, copy=True), *_cost_fields(known)]
    why = gone if known.deleted else "jobs.json cannot be read, so only its history is shown."
    if failure := last_failure(known):
        reason = failure_reason(failure, None)
        fields.insert(0, Field("reason", f"It {reason.headline}", reason.detail))
    links = [Link(log_href(known), "Its log records")]
    return replace(record, subtitle=why, fields=fields, links=links)


def _job_header(cron: ProfileCron, known: JobDetails, job: Job) -> Record:
    record = job_record(known)
    first, earlier = next(iter(reasons_of(known, job)), None), job.last_failure
    command = command_for(known, first) if first else ""
    script = known.href(collection="script") if job.script else ""
    fields = [
        Field("reason", "Why", record.body.replace("\n", " ") or None),
        Field("fix", "What to do", first.fix if first else None),
        Field("command", "Command", command or None, copy=True),
        *(field for field in record.fields if field.key not in _LEFT_OUT),
        Field("created_at", "Created", job.created_at, "time"),
        Field("paused_at", "Paused", job.paused_at, "time"),
        Field("model", "Model", job.model or None),
        Field("provider", "Provider", job.provider or None),
        Field("endpoint", "Endpoint", shown_endpoint(job.base_url) or None),
        Field("skills", "Skills", job.skills),
        Field("toolsets", "Toolsets", job.toolsets),
        Field("script", "Script", job.script or None, href=script, copy=True),
        Field("interpreter", "Interpreter", job.interpreter or None),
        Field("last_failure_at", "Last failure", earlier.at if earlier else None, "time"),
        Field("last_failure", "Its cause", sentence(earlier.detail) if earlier else None),
        Field("workdir", "Works in", job.workdir or None, copy=True),
        Field("id", "Id", job.stored_id or None, copy=True),
        *_cost_fields(known),
        Field("prompt", "Prompt", preview(job.prompt, _PROMPT_CHARS) or None),
    ]
    long = len(job.prompt) > _PROMPT_CHARS
    folds = [Record("prompt", "The whole prompt", body=job.prompt)] if long else []
    if preview(job.last_error, ERROR_CHARS) != job.last_error.strip():
        folds.append(Record("error", "The whole error", body=job.last_error, format="code"))
    return replace(record, fields=fields, body="", children=folds, links=_links(cron, known, job))


def _links(cron: ProfileCron, known: JobDetails, job: Job) -> list[Link]:
    profile, options = cron.profile.name, known.context.options
    links = [Link(log_href(known), "Its log records")]
    for other in filter(None, map(cron.by_id.get, job.context_from)):
        links.append(Link(other.href(), f"Reads the output of {other.name}"))
    # The command line can narrow the skills domain, which may then lack this profile's skills.
    if job.skills and options.all_profiles and options.profile in (None, profile):
        found = job_skills(known.context, cron.profile, job.skills)
        names = dict.fromkeys(lookup.skill.card.name for lookup in found if lookup.skill)
        links += [Link(url("skills", name, profile=profile), f"Skill {name}") for name in names]
    return links
