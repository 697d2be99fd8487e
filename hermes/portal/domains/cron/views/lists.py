"""The overview and the collections of the cron page, and its search."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from itertools import chain, starmap, takewhile
from math import inf
from operator import attrgetter
from typing import NamedTuple

from hermes.portal.domains.cron.reader import scheduler
from hermes.portal.domains.cron.reader.reports import (
    MAX_SEARCHED_CHARS,
    ReportFile,
    searched_answer,
)
from hermes.portal.domains.cron.reader.scheduler import KEPT_BY_HERMES, PROBLEMS
from hermes.portal.domains.cron.reader.verdicts import (
    FAILURES,
    STORED_OUTCOMES,
    JobDetails,
    ProfileCron,
    Run,
    default_model,
    run_of,
)
from hermes.portal.domains.cron.views import job_page
from hermes.portal.domains.cron.views.jobs import job_record, status_of
from hermes.portal.domains.parts import tile, unavailable
from hermes.portal.domains.shared.sessions import recent_cost_field
from hermes.portal.domains.shared.statuses import OUTCOMES
from hermes.portal.model import Collection, Count, Field, Record, Status, Tone, paged
from hermes.portal.query import Filter, Query, moments, within
from hermes.portal.sources.config import zone_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable, common_failure
from hermes.portal.sources.jobs import Job
from hermes.portal.text.mask import Masked, excerpt, matching, preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.search_words import search_words
from hermes.portal.text.times import Zone

PAST_DAYS, COMING_DAYS = 7, 2  # the past ones end with today
_MOST_READ = 100  # reports of one job; older runs count by their execution alone
_MARKS = {
    **{name: OUTCOMES[name] for name in FAILURES},
    "undelivered": Status("not sent", "warn"),
    "missed": Status("missed", "warn"),
    "unknown": OUTCOMES["unknown"],
    "running": OUTCOMES["running"],
    "queued": Status("queued", "info"),
    "ok": OUTCOMES["ok"],
    "silent": Status("silent", "idle"),
    "skipped": OUTCOMES["skipped"],
}  # worst first
Outcomes = list[tuple[str, Run | None]]  # of one day; a missed time has no run
_MOST_SILENT = 50
_HINT = "The day's worst outcome, and the time or number of the runs still to come"

STATUS = Filter(
    "status",
    "Status",
    "Jobs with any problem, with one kind, active, with a run to come, or paused; and their runs",
    choices=("problem", *PROBLEMS, "active", "scheduled", "paused"),
)
_NO_JOBS = "Ask the agent to schedule something, or run `hermes cron create`."
_SCHEDULERS: dict[str, tuple[Tone, str]] = {
    "stopped": ("bad", "The scheduler is stopped, so no job will start."),
    "failing": ("bad", "The scheduler is failing, so no job will start."),
    "paused": ("warn", "Work is paused, so no job will start."),
    "unknown": ("info", "The files do not show whether a scheduler runs."),
    "running": ("ok", ""),
}  # worst first

MAX_SEARCHED_REPORTS = 5000


def week_record(known: JobDetails, zone: Zone, merged: bool) -> Record:
    """`zone` sets the days, which all rows share."""
    job, now, today = known.job, known.now, zone.day(known.context.now())
    assert job
    days = [today + timedelta(n) for n in range(1 - PAST_DAYS, COMING_DAYS + 1)]
    past, end = _past(known, job, zone, days[0]), zone.midnight(days[-1] + timedelta(1))
    coming: dict[date, list[float]] = defaultdict(list)
    if job.is_active and not known.never:
        for at in takewhile(lambda at: at < end, scheduler.coming_runs(job, known.zone, now)):
            if at > now:
                coming[zone.day(at)].append(at)

    def cell(day: date) -> Field:
        label = "Today" if day == today else f"{day:%a} {day.day}"
        empty = Field(day.isoformat(), label, None, hint=_HINT)
        if past[day]:
            return _worst(known, past[day], empty)
        if due := coming[day]:
            words = f"{len(due):,} due" if due[1:] else f"{zone.local(due[0]):%H:%M}"
            return empty._replace(value=words)
        return empty._replace(shown="·")

    record = job_record(known, merged)
    model = "script" if job.no_agent else job.model or default_model(known)
    cost = recent_cost_field(known.context, known.profile, known.id, PAST_DAYS)
    fields = [
        *(field._replace(column=merged and field.key == "profile") for field in record.fields),
        *map(cell, days),
        Field("model", "Model", model or None, column=False),
        cost._replace(label=f"{PAST_DAYS}-day cost", hint="With its subagents"),
    ]
    # The days need the width of the status column, and carry its colour themselves.
    status = status_of(known)
    badges = [] if status.tone == "ok" else [status.word]
    return replace(record, subtitle=model, badges=badges, status=None, fields=fields, body="")


def _past(known: JobDetails, job: Job, zone: Zone, first: date) -> dict[date, Outcomes]:
    found: dict[date, Outcomes] = defaultdict(list)
    for number, run in enumerate(known.runs()):
        if (day := zone.day(run.at or 0)) < first:
            break
        status = run.execution.status if run.execution else ""
        outcome = run.outcome if number < _MOST_READ else STORED_OUTCOMES.get(status, "unknown")
        found[day].append((outcome, run))
    late = [job.next_run_at or 0] if "overdue" in known.problems else []
    for at in (*known.missed, *late):
        found[zone.day(at)].append(("missed", None))
    return found


def _worst(known: JobDetails, day: Outcomes, cell: Field) -> Field:
    worst = min((outcome for outcome, _ in day), key=list(_MARKS).index)
    runs, mark = [run for outcome, run in day if outcome == worst], _MARKS[worst]
    size = len(day if worst == "ok" else runs)  # silent runs went well too
    report = runs[0].report if runs[0] and size == 1 else None
    return cell._replace(
        value=f"{size:,} {mark.word}" if day[1:] else mark.word,
        href=known.href(report) if report else known.href(collection="runs"),
        status=Status("", mark.tone),
    )


class Listing:
    """The collections of some profiles, under one query."""

    def __init__(self, context: Context, crons: Sequence[ProfileCron], query: Query) -> None:
        self._context, self._crons, self._query = context, crons, query
        self._merged = query.get("profile") == "*"
        self._gaps = job_page.gaps_of(crons)
        self._notes = [note for cron in crons for note in (*cron.file.notes, *cron.history.notes)]
        every = (known for cron in crons for known in cron.by_id.values())
        self._every = [known for known in every if has_status(known, query.get("status"))]
        self._listed = soonest_first(known for known in self._every if known.job)

    def overview(self) -> Collection:
        if stand_in := self._without_jobs():
            return stand_in
        stored = [known.job for known in self._listed if known.job]
        active = [known for known in self._listed if has_status(known, "active")]
        readable = any(not cron.history.problem for cron in self._crons)
        executions = sum(len(known.executions) for known in self._every)
        troubled = sum(has_status(known, "problem") for known in self._listed)
        paused = sum(job.is_paused for job in stored)
        faults = "Failed, overdue, not delivered, missed a run, or cannot run as it is set up."
        problems = self._tile("with_problems", "With a problem", "problem", troubled, faults)
        scheduler = self._scheduler(active)
        return Collection(
            Count(len(stored), "jobs defined in cron/jobs.json"),
            description=self._answer(len(active), troubled, str(scheduler.value)),
            notes=self._notes,
            incomplete=self._gaps,
            extra_counts=[
                Count(executions if readable else None, "executions kept in executions.db"),
                Count(sum(job.enabled for job in stored), "enabled jobs"),
                Count(sum(bool(job.script) for job in stored), "jobs with a script"),
            ],
            metrics=[
                tile(self._query, "/cron", "jobs", "Jobs", len(stored), collection="jobs"),
                problems._replace(status=Status("", "bad") if troubled else None),
                self._tile(
                    "paused", "Paused", "paused", paused, "Jobs that you pause raise no alarm."
                ),
                _next_run(active),
                scheduler,
            ],
        )

    def jobs(self) -> Collection:
        return self._without_jobs() or Collection.of(
            paged(self._listed, partial(job_record, merged=self._merged)),
            "jobs in cron/jobs.json, the soonest first and the paused last",
            heading="Job",
            empty=_NO_JOBS,
            notes=self._notes,
        )

    def week(self) -> Collection:
        own = self._crons[0].profile if self._crons and not self._merged else None
        record = partial(week_record, zone=zone_of(self._context, own), merged=self._merged)
        return self._without_jobs() or Collection.of(
            paged(self._listed, record),
            f"jobs, with the kept runs of the last {PAST_DAYS} days and those due next",
            heading="Job",
            empty=_NO_JOBS,
        )

    def reports(self) -> Collection:
        found = []
        for known in self._every:
            for file in known.reports[:_MOST_SILENT]:
                if known.summary(file).outcome != "silent":
                    found.append((known, file))
                    break
        found.sort(key=lambda pair: -(pair[1].at or 0))
        return Collection.of(
            paged(found, lambda pair: job_page.whole_report(*pair, self._merged)),
            "jobs, each with its latest report that is not silent, newest first",
            empty="No job has reported anything yet.",
            display="thread",
        )

    def runs(self) -> Collection:
        """A profile's executions; its reports when it has none."""
        by_reports = {cron.profile for cron in self._crons if not cron.history.executions}
        every = (run for known in self._every for run in known.runs())
        found = [run for run in every if run.execution or run.owner.profile in by_reports]
        found.sort(key=lambda run: -(run.at or 0))
        unread = _stand_in([cron.history.problem for cron in self._crons])
        if unread and not any(cron.reports.by_job for cron in self._crons):
            return unread.but(empty="No job has left a report either.")
        kept = f"executions, of which Hermes keeps {KEPT_BY_HERMES:,} in a profile"
        rules = sorted({kept if run.execution else "runs known by their reports" for run in found})
        return Collection.of(
            paged(found, partial(job_page.run_record, merged=self._merged)),
            f"{', and '.join(rules) or 'runs'}, newest first",
            heading="Job",
            empty="No job has run yet.",
            display="series",
            notes=self._notes,
        )

    def incidents(self) -> Collection:
        return job_page.incidents_of(self._crons, self._every)

    def deleted(self) -> Collection:
        gone = [known for known in self._every if not known.job]
        gone.sort(key=lambda known: -(known.last_seen or 0))
        return Collection.of(
            paged(gone, partial(job_record, merged=self._merged)),
            "jobs with reports or executions that were not found in jobs.json, latest first",
            heading="Job",
            empty="A job that is removed, or has done its last run, stays here with its reports.",
        )

    def _tile(self, key: str, label: str, status: str, size: int, hint: str) -> Field:
        """Under another status filter, no list holds just the jobs that it counts."""
        query = self._query.where(status=status)
        found = tile(query, "/cron", key, label, size, hint, collection="jobs")
        return found if self._query.get("status") in ("", status) else found._replace(href="")

    def _answer(self, active: int, troubled: int, scheduler: str) -> str:
        said = plural(active, "job is active", "jobs are active")
        if troubled:
            said += f", and {plural(troubled, 'has', 'have')} a problem"
        elif active and scheduler == "running" and not self._gaps:
            said += ", with no problem"
        held = _SCHEDULERS[scheduler][1] if active else ""
        return f"{said}. {held}".strip()

    def _without_jobs(self) -> Collection | None:
        return _stand_in([cron.file.problem for cron in self._crons], _NO_JOBS)

    def _scheduler(self, active: Sequence[JobDetails]) -> Field:
        needed = {known.profile for known in active}
        states = {cron.scheduler for cron in self._crons if cron.profile in needed or not needed}
        worst = next((state for state in _SCHEDULERS if state in states), None)
        hint = "The loop that starts due jobs; the worst among profiles with active jobs."
        status = Status("", _SCHEDULERS[worst][0]) if worst and needed else None
        return Field("scheduler", "Scheduler", worst, href="/health", hint=hint, status=status)


def has_status(known: JobDetails, status: str) -> bool:
    """One of the filter's choices; a blank one takes deleted jobs too."""
    if not (status and (job := known.job)):
        return not status
    if status == "scheduled":
        return scheduler.needs_scheduler(job, known.now)
    if status == "problem":
        return bool(known.problems or known.warnings)
    return {"active": job.is_active, "paused": job.is_paused}.get(status, status in known.problems)


def soonest_first(jobs: Iterable[JobDetails]) -> list[JobDetails]:
    """Jobs that will not fire come last, whatever time they have kept."""

    def place(known: JobDetails) -> tuple[bool, float]:
        return not has_status(known, "active"), (known.job and known.job.next_run_at) or inf

    return sorted(jobs, key=place)


def _next_run(active: Sequence[JobDetails]) -> Field:
    field = Field("next_run_at", "Next run", None, "time")
    for known in active:
        at = known.job and known.job.next_run_at
        if at and not (known.never or "overdue" in known.problems):
            shown = "due now" if at <= known.now else ""
            return field._replace(
                value=at, href=known.href(), hint=preview(known.name), shown=shown
            )
    return field


def _stand_in(problems: Sequence[Unreadable | None], if_missing: str = "") -> Collection | None:
    """None when any profile's source was read."""
    failure = common_failure(problems)
    if not failure:
        return None
    return unavailable(failure).but(empty=if_missing if failure.missing else "")


class Searched(NamedTuple):
    known: JobDetails
    file: ReportFile | None  # without one, the job itself
    text: str  # raw


def _job_text(known: JobDetails) -> Searched:
    words = [known.name, known.id]
    if job := known.job:
        words += [job.prompt, job.script, *job.skills, job.last_error, job.last_delivery_error]
    return Searched(known, None, " · ".join(filter(None, words)))


def search_hits(crons: Sequence[ProfileCron], text: str, query: Query) -> Collection:
    """In these profiles' jobs, and in their reports of the days that were asked for."""
    every = soonest_first(known for cron in crons for known in cron.by_id.values())
    files: list[tuple[JobDetails, ReportFile]] = []
    for known in every:
        period = moments(query, known.zone, known.now)
        files += [(known, file) for file in known.reports if within(period, file.at)]
    files.sort(key=lambda pair: -(pair[1].at or 0))
    cut = len(files) > MAX_SEARCHED_REPORTS
    limits = [f"Only the newest {MAX_SEARCHED_REPORTS:,} reports are searched."] if cut else []

    def report(known: JobDetails, file: ReportFile) -> Searched:
        answer = searched_answer(known.context.files, file.path, known.prompt)
        if isinstance(answer, Masked):
            limits.append(f"A report is searched in its first {MAX_SEARCHED_CHARS:,} characters.")
        return Searched(known, file, answer)

    # One at a time, so that only the hits are held in memory.
    searched = chain(map(_job_text, every), starmap(report, files[:MAX_SEARCHED_REPORTS]))
    found = matching(searched, text, attrgetter("text"))
    rule = "jobs (name, id, prompt, script, skills, last error) and reports with every word"
    return Collection(
        Count(len(found), rule, at_least=cut),
        paged(found, partial(_hit, text)),
        heading="Job",
        notes=limits,
        incomplete=job_page.gaps_of(crons),
    )


def _hit(text: str, found: Searched) -> Record:
    known, file = found.known, found.file
    return Record(
        file.id if file else known.id,
        f"{known.name}, {job_page.report_title(known, file)}" if file else known.name,
        excerpt(found.text, search_words(text)),
        badges=["report" if file else ""],
        href=known.href(file),
        status=OUTCOMES[run_of(known, file).outcome] if file else status_of(known),
        fields=[Field("profile", "Profile", known.profile.name)],
    )
