"""The overview and the collections of the cron page, and its search."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import islice, takewhile
from typing import NamedTuple

from hermes.portal.domains.cron.reader import scheduler, verdicts
from hermes.portal.domains.cron.reader.reports import MAX_SEARCHED_CHARS, ReportFile, searched_text
from hermes.portal.domains.cron.reader.scheduler import KEPT_BY_HERMES, PROBLEMS
from hermes.portal.domains.cron.reader.verdicts import (
    JobDetails,
    ProfileCron,
    default_model,
    newest_first,
    outcome_of,
    run_of,
)
from hermes.portal.domains.cron.views import job_page, jobs
from hermes.portal.domains.cron.views.job_page import report_href
from hermes.portal.domains.cron.views.jobs import job_href, job_record, status_of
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
from hermes.portal.text.times import Zone, exact_time

PAST_DAYS, COMING_DAYS = 7, 2  # the past ones end with today
_MOST_READ = 100  # reports of one job; older runs count by their execution alone
_MOST_SLOTS = 1440 * (COMING_DAYS + 1)
_MARKS = {name: OUTCOMES[name] for name in (*verdicts.FAILURES, "undelivered")} | {
    "missed": Status("missed", "warn"),
    "undelivered": Status("not sent", "warn"),
    "unknown": OUTCOMES["unknown"],
    "running": OUTCOMES["running"],
    "queued": Status("queued", "info"),
    "ok": OUTCOMES["ok"],
    "silent": Status("silent", "idle"),
    "skipped": OUTCOMES["skipped"],
}  # worst first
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


def week_record(context: Context, known: JobDetails, job: Job, zone: Zone, merged: bool) -> Record:
    """`zone` sets the days, which all rows share."""
    now, today = context.time_of(known.profile), zone.day(context.now())
    days = [today + timedelta(n) for n in range(1 - PAST_DAYS, COMING_DAYS + 1)]
    past = _past(context, known, zone, zone.midnight(days[0]))
    end = zone.midnight(days[-1] + timedelta(1))
    slots = () if known.never else islice(scheduler.coming_runs(job, known.zone, now), _MOST_SLOTS)
    coming: dict[date, list[float]] = {}
    for at in takewhile(lambda at: at < end, slots):
        if at > now:
            coming.setdefault(zone.day(at), []).append(at)

    def cell(day: date) -> Field:
        label = "Today" if day == today else f"{day:%a} {day.day}"
        words, status, href = _outcomes(context, known, past.get(day, ()))
        if (due := coming.get(day)) and not words:
            words = f"{len(due):,} due" if due[1:] else f"{zone.local(due[0]):%H:%M}"
        return Field(
            day.isoformat(),
            label,
            words or None,
            "text",
            href,
            hint=_HINT,
            status=status,
            shown=words or "·",
        )

    record = job_record(context, known, job, merged)
    model = "script" if job.no_agent else job.model or default_model(context, known.profile, job)
    cost = recent_cost_field(context, known.profile, known.id, PAST_DAYS)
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


def _past(
    context: Context, known: JobDetails, zone: Zone, start: float
) -> dict[date, list[tuple[str, verdicts.Run | None]]]:
    found: dict[date, list[tuple[str, verdicts.Run | None]]] = {}
    for number, run in enumerate(
        takewhile(lambda run: (run.at or 0) >= start, verdicts.runs_of(known))
    ):
        if number < _MOST_READ:
            outcome = verdicts.outcome_of(context, run)
        else:
            outcome = verdicts.STORED_OUTCOMES.get(
                run.execution.status if run.execution else "", "unknown"
            )
        found.setdefault(zone.day(run.at or 0), []).append((outcome, run))
    late = [known.job.next_run_at or 0] if known.job and "overdue" in known.problems else []
    for at in (*known.missed, *late):
        found.setdefault(zone.day(at), []).append(("missed", None))
    return found


def _outcomes(
    context: Context, known: JobDetails, day: Sequence[tuple[str, verdicts.Run | None]]
) -> tuple[str, Status | None, str]:
    """A cell's words, colour and link."""
    counts = Counter(outcome for outcome, _ in day)
    worst = next((outcome for outcome in _MARKS if outcome in counts), None)
    if not worst:
        return "", None, ""
    mark, run = _MARKS[worst], next(run for outcome, run in day if outcome == worst)
    size = len(day) if worst == "ok" else counts[worst]  # silent runs went well too
    report = verdicts.report_of(run) if run and size == 1 else None
    href = (
        report_href(context, known, report)
        if report
        else job_href(context, known, collection="runs")
    )
    return f"{size:,} {mark.word}" if day[1:] else mark.word, Status("", mark.tone), href


@dataclass(frozen=True)
class Listing:
    context: Context
    crons: Sequence[ProfileCron]
    query: Query

    def overview(self) -> Collection:
        if stand_in := self._without_jobs():
            return stand_in
        own, query = self._jobs(), self.query
        active = [known for known in own if jobs.is_active(known)]
        readable = any(not cron.history.problem for cron in self.crons)
        executions = sum(len(known.executions) for known in self._every())

        troubled, paused = sum(map(jobs.has_trouble, own)), sum(map(jobs.is_paused, own))
        faults = "Failed, overdue, not delivered, missed a run, or cannot run as it is set up."
        problems = self._tile("with_problems", "With a problem", "problem", troubled, faults)
        scheduler = self._scheduler(active)
        return Collection(
            Count(len(own), "jobs defined in cron/jobs.json"),
            description=self._answer(len(active), troubled, str(scheduler.value)),
            notes=self._notes(),
            incomplete=self._gaps(),
            extra_counts=[
                Count(executions if readable else None, "executions kept in executions.db"),
                Count(sum(known.job.enabled for known in own if known.job), "enabled jobs"),
                Count(
                    sum(bool(known.job.script) for known in own if known.job), "jobs with a script"
                ),
            ],
            metrics=[
                tile(query, "/cron", "jobs", "Jobs", len(own), "", collection="jobs"),
                problems._replace(status=Status("", "bad") if troubled else None),
                self._tile(
                    "paused", "Paused", "paused", paused, "Jobs that you pause raise no alarm."
                ),
                self._next_run(active),
                scheduler,
            ],
        )

    def jobs(self) -> Collection:
        listed = [(known, known.job) for known in self._jobs() if known.job]
        return self._without_jobs() or Collection.of(
            paged(listed, lambda pair: jobs.job_record(self.context, *pair, self._merged)),
            "jobs in cron/jobs.json, the soonest first and the paused last",
            heading="Job",
            empty=_NO_JOBS,
            notes=self._notes(),
            incomplete=self._gaps(),
        )

    def week(self) -> Collection:
        context, merged = self.context, self._merged
        zone = zone_of(context, self.crons[0].profile if self.crons and not merged else None)

        def record(pair: tuple[JobDetails, Job]) -> Record:
            return week_record(context, *pair, zone, merged)

        listed = [(known, known.job) for known in self._jobs() if known.job]
        return self._without_jobs() or Collection.of(
            paged(listed, record),
            f"jobs, with the kept runs of the last {PAST_DAYS} days and those due next",
            heading="Job",
            empty=_NO_JOBS,
            incomplete=self._gaps(),
        )

    def reports(self) -> Collection:
        found = job_page.latest_spoken(self.context, self._every())
        return Collection.of(
            paged(
                found,
                lambda pair: job_page.whole_report(self.context, pair[0], pair[1], self._merged),
            ),
            "jobs, each with its latest report that is not silent, newest first",
            display="thread",
            empty="No job has reported anything yet.",
            incomplete=self._gaps(),
        )

    def runs(self) -> Collection:
        every = newest_first(run for cron in self.crons for run in job_page.all_runs(cron))
        if not every and (stand_in := _stand_in([cron.history.problem for cron in self.crons])):
            return replace(stand_in, empty="No job has left a report either.")
        found = [run for run in every if self._wanted(run.owner)]
        kept = f"executions, of which Hermes keeps {KEPT_BY_HERMES:,} in a profile"
        rules = sorted({kept if run.execution else "runs known by their reports" for run in every})
        return Collection.of(
            paged(found, lambda run: job_page.run_record(self.context, run, self._merged)),
            f"{', and '.join(rules) or 'runs'}, newest first",
            display="series",
            heading="Job",
            empty="No job has run yet.",
            notes=self._notes(),
            incomplete=self._gaps(),
        )

    def incidents(self) -> Collection:
        return job_page.incidents_of(self.context, self.crons, self._wanted)

    def deleted(self) -> Collection:
        gone = [known for known in self._every() if not known.job]
        gone.sort(key=lambda known: -(known.last_seen or 0))
        return Collection.of(
            paged(gone, lambda known: jobs.unlisted_record(self.context, known, self._merged)),
            "jobs with reports or executions that were not found in jobs.json, latest first",
            heading="Job",
            empty="A job that is removed, or has done its last run, stays here with its reports.",
            incomplete=self._gaps(),
        )

    @property
    def _merged(self) -> bool:
        return self.query.get("profile") == "*"

    def _wanted(self, known: JobDetails) -> bool:
        status = self.query.get("status")
        if status == "scheduled":
            now = self.context.time_of(known.profile)
            return known.job is not None and scheduler.needs_scheduler(known.job, now)
        if status in ("active", "paused"):
            return jobs.is_active(known) if status == "active" else jobs.is_paused(known)
        return (
            not status
            or status in known.problems
            or (status == "problem" and jobs.has_trouble(known))
        )

    def _jobs(self) -> list[JobDetails]:
        return jobs.soonest_first(known for known in self._every() if known.job)

    def _tile(self, key: str, label: str, status: str, size: int, hint: str) -> Field:
        """Under another status filter, no list holds just the jobs that it counts."""
        found = tile(
            self.query.where(status=status), "/cron", key, label, size, hint, collection="jobs"
        )
        return found if self.query.get("status") in ("", status) else found._replace(href="")

    def _notes(self) -> list[str]:
        return [note for cron in self.crons for note in cron.notes]

    def _gaps(self) -> list[str]:
        return job_page.gaps_of(self.crons)

    def _every(self) -> list[JobDetails]:
        """The jobs that the query asks for, the deleted ones too."""
        return [
            known for cron in self.crons for known in cron.by_id.values() if self._wanted(known)
        ]

    def _answer(self, active: int, troubled: int, scheduler: str) -> str:
        said = f"{plural(active, 'job')} {'is' if active == 1 else 'are'} active"
        if troubled:
            said += f", and {troubled:,} {'has' if troubled == 1 else 'have'} a problem"
        elif active and scheduler == "running" and not self._gaps():
            said += ", with no problem"
        held = _SCHEDULERS[scheduler][1] if active else ""
        return f"{said}. {held}".strip()

    def _without_jobs(self) -> Collection | None:
        return _stand_in([cron.file.problem for cron in self.crons], _NO_JOBS)

    def _next_run(self, active: Sequence[JobDetails]) -> Field:
        for known in active:
            if (
                known.job
                and known.job.next_run_at
                and not (known.never or "overdue" in known.problems)
            ):
                href, hint = jobs.job_href(self.context, known), preview(known.job.name)
                return Field(
                    "next_run_at", "Next run", known.job.next_run_at, "time", href, hint=hint
                )
        return Field("next_run_at", "Next run", None, "time")

    def _scheduler(self, active: Sequence[JobDetails]) -> Field:
        needed = {known.profile for known in active}
        states = {cron.scheduler for cron in self.crons if cron.profile in needed or not needed}
        worst = next((state for state in _SCHEDULERS if state in states), None)
        hint = "The loop that starts due jobs; the worst among profiles with active jobs."
        status = Status("", _SCHEDULERS[worst][0]) if worst and needed else None
        return Field("scheduler", "Scheduler", worst, href="/health", hint=hint, status=status)


def _stand_in(problems: Sequence[Unreadable | None], if_missing: str = "") -> Collection | None:
    """None when any profile's source was read."""
    failure = common_failure(problems)
    if not failure:
        return None
    return replace(unavailable(failure), empty=if_missing if failure.missing else "")


class Searched(NamedTuple):
    known: JobDetails
    file: ReportFile | None  # without one, the job itself
    text: str  # raw


def report_texts(context: Context, crons: Sequence[ProfileCron]) -> list[Searched]:
    """Newest first."""
    files = [
        (known, file) for cron in crons for known in cron.by_id.values() for file in known.reports
    ]
    files.sort(key=lambda pair: -(pair[1].at or 0))
    newest = files[:MAX_SEARCHED_REPORTS]
    return [
        Searched(known, file, searched_text(context, file, known.prompt)) for known, file in newest
    ]


def reports_asked_for(
    context: Context, reports: Sequence[Searched], query: Query
) -> list[Searched]:
    """Those of the profile and the days that were asked for."""
    profile, now = query.get("profile"), context.now()
    found = [report for report in reports if profile in ("", "*", report.known.profile.name)]
    if not (query.get("from") or query.get("to")):
        return found

    def is_in_period(report: Searched) -> bool:
        return within(moments(query, report.known.zone, now), report.file and report.file.at)

    return list(filter(is_in_period, found))


def search_hits(
    context: Context, crons: Sequence[ProfileCron], reports: Sequence[Searched], text: str
) -> Collection:
    every = jobs.soonest_first(known for cron in crons for known in cron.by_id.values())
    own = (Searched(known, None, jobs.searchable(context, known)) for known in every)
    found = matching([*own, *reports], text, lambda searched: searched.text)
    cut = sum(len(known.reports) for known in every) > MAX_SEARCHED_REPORTS
    limits = [f"Only the newest {MAX_SEARCHED_REPORTS:,} reports are searched."] if cut else []
    if any(isinstance(report.text, Masked) for report in reports):
        limits.append(f"A report is searched in its first {MAX_SEARCHED_CHARS:,} characters.")
    rule = "jobs (name, id, prompt, script, skills, last error) and reports with every word"
    return Collection(
        Count(len(found), rule, at_least=cut),
        paged(found, lambda searched: _hit(context, searched, text)),
        heading="Job",
        notes=limits,
        incomplete=job_page.gaps_of(crons),
    )


def _hit(context: Context, found: Searched, text: str) -> Record:
    known, file = found.known, found.file
    name, words = jobs.job_name(context, known), excerpt(found.text, search_words(text))
    fields = [Field("profile", "Profile", known.profile.name)]
    if not file:
        href = jobs.job_href(context, known)
        return Record(known.id, name, words, href=href, status=status_of(known), fields=fields)
    return Record(
        f"{known.id}/{file.stem}",
        f"{name}, {exact_time(file.at, known.zone) if file.at else file.stem}",
        words,
        badges=["report"],
        href=report_href(context, known, file),
        status=OUTCOMES[outcome_of(context, run_of(known, file))],
        fields=fields,
    )
