"""A job's page: what it is, how its runs went, what they said and what they cost."""

from collections.abc import Callable
from dataclasses import replace

from hermes.portal.domains.cron.jobs import (
    command_for,
    job_href,
    job_record,
    log_href,
    reasons,
    unlisted_record,
)
from hermes.portal.domains.cron.reasons import ERROR_CHARS, failure_reason, reasons_of, sentence
from hermes.portal.domains.cron.reports import reports_of
from hermes.portal.domains.cron.runs import incidents_of, own_run_record, run_rows
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.domains.shared.job_cost import job_cost_fields, job_cost_trend
from hermes.portal.domains.shared.session_records import session_rows
from hermes.portal.domains.shared.source_files import source_record
from hermes.portal.model import Collection, Count, Field, Link, Record, rows_of
from hermes.portal.readers.cron.details import JobDetails
from hermes.portal.readers.cron.executions import KEPT_BY_HERMES
from hermes.portal.readers.cron.jobs import Job
from hermes.portal.readers.cron.runs import last_failure, runs_of
from hermes.portal.readers.cron.verdicts import ProfileCron
from hermes.portal.readers.cron.warnings import script_path
from hermes.portal.readers.skills.for_jobs import job_skills
from hermes.portal.readers.state_db.session_index import SessionTable
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import source
from hermes.portal.text.endpoints import shown_endpoint
from hermes.portal.text.mask import preview
from hermes.portal.text.urls import url

_PROMPT_CHARS = 400
# The status and the explanation say these better; they stay in the list's `values`.
_LEFT_OUT = ("enabled", "zone", "last_status", "warnings")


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
    record = _listed(context, cron, known, known.job) if known.job else _unlisted(context, known)
    if isinstance(table, SessionTable) and table.runs(known.id):
        fields = [*record.fields, *job_cost_fields(context, table, known.id)]
        record = replace(record, fields=sorted(fields, key=lambda each: each.key == "prompt"))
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
            lambda: incidents_of(context, [cron], lambda each: each is known),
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
        run_rows(runs, lambda run: own_run_record(context, run)),
        f"{kept if known.executions else 'runs known by their reports'}, newest first",
        extra_counts=[
            Count(known.job.completed if known.job else None, "runs as jobs.json counts them"),
            Count(None if problem else len(known.executions), "executions"),
            Count(len(known.reports), "reports"),
        ],
        display="series",
        heading="Run",
        empty="No run of it is on record.",
        incomplete=[f"{each}." for each in cron.problems],
    )


def _unlisted(context: Context, known: JobDetails) -> Record:
    record = unlisted_record(context, known)
    gone = "No longer in jobs.json: it was removed, or had run as often as it was meant to."
    fields = [*record.fields, Field("id", "Id", known.id, copy=True)]
    why = gone if known.deleted else "jobs.json cannot be read, so only its history is shown."
    if failure := last_failure(context, known):
        reason = failure_reason(failure, None)
        fields.insert(0, Field("reason", f"Its last run {reason.headline}", reason.detail))
    links = [Link(log_href(context, known), "Its log records")]
    return replace(record, subtitle=why, fields=fields, links=links)


def _listed(context: Context, cron: ProfileCron, known: JobDetails, job: Job) -> Record:
    record, why = job_record(context, known, job), reasons(known, job)
    first, earlier = next(iter(reasons_of(known, job)), None), job.last_failure
    command = command_for(context, known, first) if first else ""
    script = job_href(context, known, collection="script") if job.script else ""
    fields = [
        Field("reason", "Why", " ".join(why) or None),
        Field("fix", "What to do", first.fix if first else None),
        Field("command", "Command", command or None, copy=True),
        *(each for each in record.fields if each.key not in _LEFT_OUT),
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
    for other in (cron.by_id[each] for each in job.context_from if each in cron.by_id):
        name = other.job.name if other.job else other.id
        links.append(Link(context.href("cron", other.id, profile), f"Reads the output of {name}"))
    # The command line can narrow the skills domain, which may then lack this profile's skills.
    if job.skills and options.all_profiles and options.profile in (None, profile):
        found = job_skills(context, cron.profile, job.skills)
        names = dict.fromkeys(each.skill.card.name for each in found if each.skill)
        links += [Link(url("skills", name, profile=profile), f"Skill {name}") for name in names]
    return links
