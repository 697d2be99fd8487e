"""A job's runs, from executions.db or else from its reports, and how each one ended."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from hermes.portal.readers.cron import job_status
from hermes.portal.readers.cron.details import JobDetails, LastFailure
from hermes.portal.readers.cron.executions import UNFINISHED, Execution
from hermes.portal.readers.cron.reports import ReportFile, report_summary
from hermes.portal.sources.context import Context

FAILURES = ("failed", "blocked", "interrupted", "unfinished")
SUCCESSES = ("ok", "silent", "queued", "undelivered")
LONGEST_STREAK = 50
STORED_OUTCOMES = {"completed": "ok", "failed": "failed", "unknown": "interrupted"}
_DELIVERY_SECONDS = 300  # a run is stamped only once its report has been sent


class Run(NamedTuple):
    """It has an execution, or else a report."""

    owner: JobDetails
    execution: Execution | None
    report: ReportFile | None
    at: float | None

    @property
    def ended_at(self) -> float | None:
        """An interrupted run is stamped only when the scheduler next starts, so it has none."""
        if not self.execution:
            return self.at
        return None if self.execution.status == "unknown" else self.execution.finished_at

    @property
    def seconds(self) -> float | None:
        if self.execution and self.at and self.ended_at:
            return max(0.0, round(self.ended_at - self.at, 3))
        return None


def runs_of(known: JobDetails) -> Iterator[Run]:
    """Newest first. Hermes prunes executions across all jobs, so reports can reach further back."""
    yield from (Run(known, each, None, each.started_at) for each in known.executions)
    oldest = min((each.started_at or 0 for each in known.executions), default=float("inf"))
    yield from (Run(known, None, e, e.at) for e in known.reports if (e.at or 0) + 1 < oldest)


def newest_first(runs: Iterable[Run]) -> list[Run]:
    return sorted(runs, key=lambda run: -(run.at or 0))


def report_of(run: Run) -> ReportFile | None:
    """No column links an execution to its report, so it is the one written while it ran."""
    if not run.execution:
        return run.report
    if not (run.at and run.ended_at):
        return None
    reports = run.owner.reports
    place = bisect_left(reports, -run.ended_at - 1, key=lambda each: -(each.at or 0))
    return next((e for e in reports[place : place + 1] if (e.at or 0) >= int(run.at)), None)


def run_of(known: JobDetails, file: ReportFile) -> Run:
    """The run that wrote a report."""
    place = bisect_left(known.executions, -(file.at or 0) - 1, key=lambda e: -(e.started_at or 0))
    near = (Run(known, each, None, each.started_at) for each in known.executions[place : place + 2])
    return next((each for each in near if report_of(each) == file), Run(known, None, file, file.at))


def outcome_of(context: Context, run: Run) -> str:
    known, execution, report = run.owner, run.execution, report_of(run)
    if execution and execution.status in UNFINISHED:
        under_way = job_status.is_under_way(run.at, context.time_of(known.profile))
        return "running" if under_way else "unfinished"
    outcome: str = report_summary(context, report, known.prompt).outcome if report else "unknown"
    if execution:
        stored = STORED_OUTCOMES.get(execution.status, "unknown")
        refines = (stored, outcome) in (("ok", "silent"), ("ok", "failed"), ("failed", "blocked"))
        outcome = outcome if refines else stored
    return _delivery(run) if outcome == "ok" else outcome


def error_of(context: Context, run: Run) -> str:
    if run.execution and run.execution.error:
        return run.execution.error
    report = report_of(run)
    return report_summary(context, report, run.owner.prompt).opening if report else ""


def last_failure(context: Context, known: JobDetails) -> LastFailure | None:
    """How its last run failed, by whichever of jobs.json and its history knows of a later one."""
    job, finished = known.job, _finished(context, known)
    run, outcome = next(finished, (None, ""))
    stamped, at = (job and job.last_run_at) or 0, run and (run.ended_at or run.at)
    if job and job.fire_error and (job.fire_error.at or 0) > max(stamped, at or 0):
        return LastFailure("failed", *job.fire_error)
    recorded = None
    if job and job_status.has_failed(job):
        blocked = job.last_status == "blocked_config"
        recorded = LastFailure("blocked" if blocked else "failed", job.last_run_at, job.last_error)
    if not run or outcome not in FAILURES:
        return recorded
    if recorded and recorded.error and (at or 0) < stamped + 5:
        return recorded
    # jobs.json is stamped before an execution ends, and after a report has been sent.
    is_last = (at or 0) > stamped - (5 if run.execution else _DELIVERY_SECONDS)
    return LastFailure(outcome, at, error_of(context, run)) if is_last else recorded


def failing_since(context: Context, known: JobDetails) -> tuple[int, float | None]:
    """How many of its newest finished runs failed in a row, and when the first of them began."""
    streak, since = 0, None
    for run, outcome in _finished(context, known):
        if outcome not in FAILURES:
            break
        streak, since = streak + 1, run.at
    return streak, since


def last_success(context: Context, known: JobDetails) -> float | None:
    job = known.job
    stored_ok = job and job.last_status in ("ok", "delivery_failed", "delivery_queued")
    if job and stored_ok and job.last_run_at and not known.failure:
        return job.last_run_at
    stored = (
        run for run in runs_of(known) if not run.execution or run.execution.status == "completed"
    )
    good = (run for run in islice(stored, LONGEST_STREAK) if outcome_of(context, run) in SUCCESSES)
    found = next((run.ended_at for run in good), None)
    # A run that was interrupted, or never started, leaves the stamp of the one before it.
    if job and stored_ok and known.failure and (known.failure.at or 0) > (job.last_run_at or 0) + 5:
        return found or job.last_run_at
    return found


def _finished(context: Context, known: JobDetails) -> Iterator[tuple[Run, str]]:
    judged = ((run, outcome_of(context, run)) for run in runs_of(known))
    return islice((pair for pair in judged if pair[1] != "running"), LONGEST_STREAK)


def _delivery(run: Run) -> str:
    """The outcome of a run that had something to say."""
    if run.execution and run.execution.delivery:
        return {"failed": "undelivered", "queued": "queued"}.get(run.execution.delivery, "ok")
    known, job, ended = run.owner, run.owner.job, run.ended_at or 0
    if any((run.at or 0) - 1 <= at <= ended + 5 for at in known.unsent):
        return "undelivered"
    if known.delivery_error and report_of(run) == known.reports[0]:
        return "undelivered"
    # jobs.json knows it of the last run only.
    if not (job and job.last_run_at):
        return "ok"
    if run.execution:
        is_last = (run.at or ended) <= job.last_run_at <= ended + 5
    else:
        is_last = (
            run.report == known.reports[0] and abs(job.last_run_at - ended) < _DELIVERY_SECONDS
        )
    if is_last and (job_status.is_undelivered(job) or known.unsent):
        return "undelivered"
    return "queued" if is_last and job.delivery_doubt == "queued" else "ok"
