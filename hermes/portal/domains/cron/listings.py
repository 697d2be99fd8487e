"""The overview and the collections of the cron page, under one query."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from hermes.portal.domains.cron import jobs, reports, runs, week
from hermes.portal.domains.parts import tile, unavailable
from hermes.portal.model import Collection, Count, Field, Record, Status, Tone
from hermes.portal.paging import paged
from hermes.portal.query import Filter, Query
from hermes.portal.readers.config import zone_of
from hermes.portal.readers.cron.details import JobDetails
from hermes.portal.readers.cron.executions import KEPT_BY_HERMES
from hermes.portal.readers.cron.job_status import PROBLEMS
from hermes.portal.readers.cron.jobs import Job
from hermes.portal.readers.cron.runs import newest_first
from hermes.portal.readers.cron.verdicts import ProfileCron
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable, common_failure
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.times import exact_time

STATUS = Filter(
    "status",
    "Status",
    "Jobs with any problem, with one kind, active or paused; and their runs",
    choices=("problem", *PROBLEMS, "active", "paused"),
)
_NO_JOBS = "Ask the agent to schedule something, or run `hermes cron create`."
_SCHEDULERS: dict[str, tuple[Tone, str]] = {
    "stopped": ("bad", "The scheduler is stopped, so no job will start."),
    "failing": ("bad", "The scheduler is failing, so no job will start."),
    "paused": ("warn", "Work is paused, so no job will start."),
    "unknown": ("info", "The files do not show whether a scheduler runs."),
    "running": ("ok", ""),
}  # worst first


@dataclass(frozen=True)
class Listing:
    context: Context
    crons: Sequence[ProfileCron]
    query: Query
    kept: Callable[[Hashable, Callable[[], Any]], Any]  # keeps a value as long as the snapshot

    def overview(self) -> Collection:
        if stand_in := self._without_jobs():
            return stand_in
        own, query = self._jobs(), self.query
        active = [each for each in own if jobs.is_active(each)]
        readable = [each for each in self.crons if not each.history.problem]
        by_id = (known for cron in readable for known in cron.by_id.values())
        executions = sum(len(each.executions) for each in by_id if self._wanted(each))

        troubled, paused = sum(map(jobs.has_trouble, own)), sum(map(jobs.is_paused, own))
        faults = "Failed, overdue, not delivered, missed a run, or cannot run as it is set up."
        scheduler = self._scheduler(active)
        return Collection(
            Count(len(own), "jobs defined in cron/jobs.json"),
            description=self._answer(len(active), troubled, str(scheduler.value)),
            notes=self._notes(),
            incomplete=self._gaps(),
            extra_counts=[
                Count(executions if readable else None, "executions kept in executions.db"),
                Count(sum(each.job.enabled for each in own if each.job), "enabled jobs"),
                Count(sum(bool(each.job.script) for each in own if each.job), "jobs with a script"),
            ],
            metrics=[
                tile(query, "/cron", "jobs", "Jobs", len(own), "", collection="jobs"),
                tile(
                    query.where(status=query.get("status") or "problem"),
                    "/cron",
                    "with_problems",
                    "With a problem",
                    troubled,
                    faults,
                    collection="jobs",
                )._replace(status=Status("", "bad") if troubled else None),
                tile(
                    query.where(status=query.get("status") or "paused"),
                    "/cron",
                    "paused",
                    "Paused",
                    paused,
                    "Paused jobs raise no alarm.",
                    collection="jobs",
                ),
                self._next_run(active),
                scheduler,
            ],
        )

    def jobs(self) -> Collection:
        listed = [(each, each.job) for each in self._jobs() if each.job]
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
            return week.week_record(context, *pair, zone, merged)

        listed = [(each, each.job) for each in self._jobs() if each.job]
        return self._without_jobs() or Collection.of(
            paged(listed, record),
            f"jobs, with the kept runs of the last {week.PAST_DAYS} days and those due next",
            heading="Job",
            empty=_NO_JOBS,
            incomplete=self._gaps(),
        )

    def reports(self) -> Collection:
        def find() -> object:
            every = (each for cron in self.crons for each in cron.by_id.values())
            return reports.latest_spoken(self.context, filter(self._wanted, every))

        found = self.kept(("reports", self.query.get("profile"), self.query.get("status")), find)
        return Collection.of(
            paged(
                found,
                lambda pair: reports.whole_report(self.context, pair[0], pair[1], self._merged),
            ),
            "jobs, each with its latest report that is not silent, newest first",
            display="thread",
            empty="No job has reported anything yet.",
            incomplete=self._gaps(),
        )

    def runs(self) -> Collection:
        each_profile = [
            self.kept(("runs", e.profile), partial(runs.all_runs, e)) for e in self.crons
        ]
        if not any(each_profile) and (
            stand_in := _stand_in([e.history.problem for e in self.crons])
        ):
            return replace(stand_in, empty="No job has left a report either.")
        found = (
            each_profile[0]
            if len(each_profile) == 1
            else newest_first(run for own in each_profile for run in own)
        )
        if self.query.get("status"):
            found = [run for run in found if self._wanted(run.owner)]
        kept = f"executions, of which Hermes keeps {KEPT_BY_HERMES:,} in a profile"
        rules = {
            kept if cron.history.executions else "runs known by their reports": None
            for cron, own in zip(self.crons, each_profile, strict=True)
            if own
        }
        return Collection.of(
            runs.run_rows(found, lambda run: runs.run_record(self.context, run, self._merged)),
            f"{', and '.join(rules) or 'runs'}, newest first",
            display="series",
            heading="Job",
            empty="No job has run yet.",
            notes=self._notes(),
            incomplete=self._gaps(),
        )

    def incidents(self) -> Collection:
        return runs.incidents_of(self.context, self.crons, self._wanted)

    def deleted(self) -> Collection:
        by_id = (each for cron in self.crons for each in cron.by_id.values())
        gone = [each for each in by_id if not each.job and self._wanted(each)]
        gone.sort(key=lambda each: -(each.last_seen or 0))
        return Collection.of(
            paged(gone, lambda each: jobs.unlisted_record(self.context, each, self._merged)),
            "jobs with reports or executions that were not found in jobs.json, latest first",
            heading="Job",
            empty="A job that is removed, or has done its last run, stays here with its reports.",
        )

    @property
    def _merged(self) -> bool:
        return self.query.get("profile") == "*"

    def _wanted(self, known: JobDetails) -> bool:
        status = self.query.get("status")
        if status in ("active", "paused"):
            return jobs.is_active(known) if status == "active" else jobs.is_paused(known)
        return (
            not status
            or status in known.problems
            or (status == "problem" and jobs.has_trouble(known))
        )

    def _jobs(self) -> list[JobDetails]:
        return jobs.soonest_first(e for cron in self.crons for e in cron.jobs if self._wanted(e))

    def _notes(self) -> list[str]:
        notes = [note for cron in self.crons for note in cron.notes]
        for profile in (cron.profile for cron in self.crons if cron.profile.is_copy):
            when = exact_time(self.context.time_of(profile), zone_of(self.context, profile))
            notes.append(f"{profile.name} is a copy, judged as of {when}.")
        return notes

    def _gaps(self) -> list[str]:
        return [f"{each}." for cron in self.crons for each in cron.problems]

    def _answer(self, active: int, troubled: int, scheduler: str) -> str:
        said = f"{plural(active, 'job')} {'is' if active == 1 else 'are'} active"
        if troubled:
            said += f", and {troubled:,} {'has' if troubled == 1 else 'have'} a problem"
        elif active and scheduler == "running" and not self._gaps():
            said += ", with no problem"
        held = _SCHEDULERS[scheduler][1] if active else ""
        return f"{said}. {held}".strip()

    def _without_jobs(self) -> Collection | None:
        return _stand_in([each.file.problem for each in self.crons], _NO_JOBS)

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
        needed = {each.profile for each in active}
        states = {each.scheduler for each in self.crons if each.profile in needed or not needed}
        worst = next((each for each in _SCHEDULERS if each in states), None)
        hint = "The loop that starts due jobs; the worst among profiles with active jobs."
        status = Status("", _SCHEDULERS[worst][0]) if worst and needed else None
        return Field("scheduler", "Scheduler", worst, href="/health", hint=hint, status=status)


def _stand_in(problems: Sequence[Unreadable | None], if_missing: str = "") -> Collection | None:
    """None when any profile's source was read."""
    failure = common_failure(problems)
    if not failure:
        return None
    return replace(unavailable(failure), empty=if_missing if failure.missing else "")
