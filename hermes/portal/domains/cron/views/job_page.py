"""A job's page: what it is, how its runs went, what they said and what they cost."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from hermes.portal.domains.cron.reader.reports import (
    Report,
    ReportFile,
    error_summary,
    read_report,
    report_summary,
)
from hermes.portal.domains.cron.reader.scheduler import (
    ENDED_INCIDENTS,
    KEPT_BY_HERMES,
    LONGEST_RUN_SECONDS,
    OPEN_INCIDENTS,
    Incident,
)
from hermes.portal.domains.cron.reader.verdicts import (
    JobDetails,
    ProfileCron,
    Run,
    last_failure,
    outcome_of,
    report_of,
    run_of,
    runs_of,
    script_path,
)
from hermes.portal.domains.cron.views.jobs import (
    ERROR_CHARS,
    command_for,
    failure_reason,
    job_href,
    job_name,
    job_record,
    log_href,
    reasons,
    reasons_of,
    sentence,
    unlisted_record,
)
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.domains.shared.files import source_record
from hermes.portal.domains.shared.sessions import job_cost_fields, job_cost_trend, session_rows
from hermes.portal.domains.shared.statuses import OUTCOMES
from hermes.portal.domains.skills.reader.lookup import job_skills
from hermes.portal.model import Collection, Count, Field, Link, Record, Status, paged, rows_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import source
from hermes.portal.sources.jobs import Job
from hermes.portal.store.session_index import SessionTable
from hermes.portal.store.session_rows import Session
from hermes.portal.text.mask import mask, preview
from hermes.portal.text.numbers import duration
from hermes.portal.text.times import exact_time
from hermes.portal.text.urls import shown_endpoint, url

_LOG_MARGIN_SECONDS = 2
_LATE_SECONDS = 300  # as Hermes counts it
_DELIVERY_SECONDS = 60  # a report is written before it is sent

LISTED_CHARS = 4000
_MOST_SILENT = 50
_NO_REPORTS = "Hermes saves a report after each run."

_PROMPT_CHARS = 400
# The status and the explanation say these better; they stay in the list's `values`.
_LEFT_OUT = ("enabled", "zone", "last_status", "warnings")


def gaps_of(crons: Iterable[ProfileCron]) -> list[str]:
    return [gap for cron in crons for gap in cron.gaps]


def all_runs(cron: ProfileCron) -> list[Run]:
    """A profile's executions; its reports when it has none."""
    every = (run for known in cron.by_id.values() for run in runs_of(known))
    return [run for run in every if run.execution or not cron.history.executions]


def run_log_href(context: Context, run: Run, session: str = "") -> str:
    """The job's log records from the time of one run."""
    if not run.at:
        return log_href(context, run.owner, session=session)
    start, end = run.at - _LOG_MARGIN_SECONDS, (run.ended_at or run.at + LONGEST_RUN_SECONDS) + 1
    others = (
        [other.at for other in runs_of(run.owner) if other.at]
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


def run_record(context: Context, run: Run, merged: bool = False) -> Record:
    known, execution, report = run.owner, run.execution, report_of(run)
    outcome, error = outcome_of(context, run), execution.error if execution else ""
    opening = report_summary(context, report, known.prompt).opening if report else ""
    due = execution.due_at if execution else None
    late = max(round(run.at - due, 1), 0) if run.at and due else None
    hint = "When it began; for a run known only by its report, when it finished"
    return Record(
        (execution and execution.id) or f"{known.id}/{report.stem if report else run.at}",
        job_name(context, known),
        preview(error_summary(error, 160), 160) or ("" if outcome == "silent" else opening),
        badges=[
            "run by hand" if execution and execution.source == "direct" else "",
            f"{duration(late)} late" if late and late > _LATE_SECONDS else "",
        ],
        href=report_href(context, known, report) if report else job_href(context, known),
        status=OUTCOMES[outcome],
        zone=known.zone,
        fields=[
            Field("profile", "Profile", known.profile.name, column=merged),
            Field("at", "When", run.at, "time", hint=hint),
            Field("duration", "Took", run.seconds, "duration", column=bool(execution)),
            Field("scheduled_at", "Due", due, "time", column=False),
            Field("late_seconds", "Late by", late, "duration", column=False),
            Field("log", "Log", "lines", href=run_log_href(context, run)),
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
    sources = [source(f"executions of {cron.profile.name}", cron.history.path) for cron in crons]
    if crons and all(cron.history.incidents is None for cron in crons):
        for problem in (cron.history.problem for cron in crons):
            if problem and not problem.missing:
                raise problem.again()
        unknown = Count(None, "unavailable -- this release of Hermes records no incidents")
        return Collection(unknown, sources=sources, empty="Failures are listed among the runs.")
    found = [
        (cron.by_id[incident.job_id], incident)
        for cron in crons
        for incident in cron.history.incidents or ()
        if wanted(cron.by_id[incident.job_id])
    ]
    found.sort(key=lambda pair: (pair[1].state in ENDED_INCIDENTS, -(pair[1].last_at or 0)))
    return Collection.of(
        paged(found, lambda pair: _incident_record(context, *pair, len(crons) > 1)),
        "distinct failures as Hermes groups them, open ones first",
        heading="Job",
        empty="Hermes has recorded no incident.",
        incomplete=gaps_of(crons),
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
    words = {"resolved": "resolved", "closed": "silenced"}
    return Status(words.get(incident.state, "unknown"), "idle")


def reports_of(context: Context, known: JobDetails, latest: bool = False) -> Collection:
    """All of them, folded; or the latest alone, open."""
    files = known.reports[:1] if latest else known.reports
    return Collection.of(
        paged(files, lambda file: _listed_report(context, known, file, folded=not latest)),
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
        spoken = (
            file
            for file in files
            if report_summary(context, file, known.prompt).outcome != "silent"
        )
        found += [(known, file)] if (file := next(spoken, None)) else []
    return sorted(found, key=lambda pair: -(pair[1].at or 0))


def whole_report(context: Context, known: JobDetails, file: ReportFile, merged: bool) -> Record:
    record = _report_record(context, known, file, None)[0]
    fields = [field._replace(column=field.key == "at") for field in record.fields]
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
    record, report = _report_record(context, known, file, None)
    older, newer = known.reports[place + 1 : place + 2], known.reports[max(0, place - 1) : place]
    after, until = (older and older[0].at) or 0, file.at or 0
    # A report's time is cut to the second.
    sessions = [session for session in began if after + 1 <= (session.started_at or 0) < until + 1]
    links = [
        Link(context.href("sessions", session.id, profile), "Its session")
        for session in sessions[:1]
    ]
    log = run_log_href(context, run_of(known, file), sessions[0].id if sessions else "")
    links.append(Link(log, "Its log records"))
    for label, neighbours in (("Older report", older), ("Newer report", newer)):
        links += [Link(report_href(context, known, file), label) for file in neighbours]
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


def _listed_report(context: Context, known: JobDetails, file: ReportFile, folded: bool) -> Record:
    record, report = _report_record(context, known, file, LISTED_CHARS)
    clipped = len(report.answer) > LISTED_CHARS
    links = [Link(record.href, "Read all of it")] if clipped and not folded else []
    fields = [field._replace(column=False) for field in record.fields]  # its title is its time
    subtitle = record.subtitle if folded or not record.body else ""
    return replace(record, folded=folded, links=links, fields=fields, subtitle=subtitle)


def _report_record(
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


def job_page(
    context: Context, cron: ProfileCron, known: JobDetails, table: SessionTable | Unreadable
) -> Detail:
    def from_store(build: Callable[[SessionTable], Collection]) -> Callable[[], Collection]:
        def part() -> Collection:
            if isinstance(table, Unreadable):
                raise table.again()
            return replace(build(table), sources=[source("sessions", table.path)])

        return part

    def sessions(table: SessionTable) -> Collection:
        return Collection.of(
            session_rows(context, table, table.runs(known.id)),
            "sessions that its runs began, newest first",
            heading="Session",
            empty="A script job uses no model." if script_only else "It has begun no session.",
        )

    script_only = bool(known.job and known.job.no_agent)
    record = (
        _job_header(context, cron, known, known.job) if known.job else _unlisted(context, known)
    )
    if isinstance(table, SessionTable) and table.runs(known.id):
        fields = [*record.fields, *job_cost_fields(context, table, known.id)]
        record = replace(record, fields=sorted(fields, key=lambda field: field.key == "prompt"))
    trend = from_store(lambda table: job_cost_trend(context, table, known.id))
    parts = [
        Part("latest", "Latest report", lambda: reports_of(context, known, latest=True)),
        Part(f"runs-{known.id}", "Runs", lambda: _runs(context, cron, known), 5, also="runs"),
        Part("cost", "Cost", trend, preview=0),
        Part("output", "Reports", lambda: reports_of(context, known), preview=5),
        Part("sessions", "Sessions", from_store(sessions), preview=5),
        Part(
            "incidents",
            "Incidents",
            lambda: incidents_of(context, [cron], lambda candidate: candidate is known),
        ),
    ]
    if (job := known.job) and job.script:
        parts.insert(2, Part("script", "Script", lambda: _script(context, known, job)))
    return Detail(record, parts, known.profile.name)


def _script(context: Context, known: JobDetails, job: Job) -> Collection:
    path, tree = script_path(context, known.profile, job), known.profile.path / "scripts"
    return Collection.of(
        rows_of([source_record(context.files, path, tree, "script", job.script)]),
        "the script that it runs, as the file is now",
        display="thread",
        sources=[source("script", path)],
    )


def _runs(context: Context, cron: ProfileCron, known: JobDetails) -> Collection:
    problem, runs = cron.history.problem, list(runs_of(known))
    if problem and not problem.missing and not runs:
        raise problem.again()
    kept = f"executions, of the {KEPT_BY_HERMES:,} that Hermes keeps for all jobs together"
    kept += ", then older runs known by their reports" if runs and not runs[-1].execution else ""
    return Collection.of(
        paged(runs, lambda run: own_run_record(context, run)),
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


def _unlisted(context: Context, known: JobDetails) -> Record:
    record = unlisted_record(context, known)
    gone = "It is no longer in jobs.json."
    fields = [*record.fields, Field("id", "Id", known.id, copy=True)]
    why = gone if known.deleted else "jobs.json cannot be read, so only its history is shown."
    if failure := last_failure(context, known):
        reason = failure_reason(failure, None)
        fields.insert(0, Field("reason", f"It {reason.headline}", reason.detail))
    links = [Link(log_href(context, known), "Its log records")]
    return replace(record, subtitle=why, fields=fields, links=links)


def _job_header(context: Context, cron: ProfileCron, known: JobDetails, job: Job) -> Record:
    record, why = job_record(context, known, job), reasons(known, job)
    first, earlier = next(iter(reasons_of(known, job)), None), job.last_failure
    command = command_for(context, known, first) if first else ""
    script = job_href(context, known, collection="script") if job.script else ""
    fields = [
        Field("reason", "Why", " ".join(why) or None),
        Field("fix", "What to do", first.fix if first else None),
        Field("command", "Command", command or None, copy=True),
        *(field for field in record.fields if field.key not in _LEFT_OUT),
        Field("created_at", "Created", job.created_at, "time"),
        Field("paused_at", "Paused", job.paused_at, "time"),
        Field("model", "Model", job.model or None),
        Field("provider", "Provider", job.provider or None),
        Field("endpoint", "Endpoint", shown_endpoint(job.base_url) if job.base_url else None),
        Field("skills", "Skills", list(job.skills)),
        Field("toolsets", "Toolsets", list(job.toolsets)),
        Field("script", "Script", job.script or None, href=script, copy=True),
        Field("interpreter", "Interpreter", job.interpreter or None),
        Field("last_failure_at", "Last failure", earlier.at if earlier else None, "time"),
        Field("last_failure", "Its cause", sentence(earlier.detail) if earlier else None),
        Field("workdir", "Works in", job.workdir or None, copy=True),
        Field("id", "Id", job.stored_id or None, copy=True),
        Field("prompt", "Prompt", preview(job.prompt, _PROMPT_CHARS) or None),
    ]
    long = len(job.prompt) > _PROMPT_CHARS
    folds = [Record("prompt", "The whole prompt", body=job.prompt)] if long else []
    if preview(job.last_error, ERROR_CHARS) != job.last_error.strip():
        folds.append(Record("error", "The whole error", body=job.last_error, format="code"))
    return replace(
        record, fields=fields, body="", children=folds, links=_links(context, cron, known, job)
    )


def _links(context: Context, cron: ProfileCron, known: JobDetails, job: Job) -> list[Link]:
    profile, options = cron.profile.name, context.options
    links = [Link(log_href(context, known), "Its log records")]
    for other in (cron.by_id[job_id] for job_id in job.context_from if job_id in cron.by_id):
        name = other.job.name if other.job else other.id
        links.append(Link(context.href("cron", other.id, profile), f"Reads the output of {name}"))
    # The command line can narrow the skills domain, which may then lack this profile's skills.
    if job.skills and options.all_profiles and options.profile in (None, profile):
        found = job_skills(context, cron.profile, job.skills)
        names = dict.fromkeys(lookup.skill.card.name for lookup in found if lookup.skill)
        links += [Link(url("skills", name, profile=profile), f"Skill {name}") for name in names]
    return links
