"""Jobs by days: how the last week's runs went, and when the next ones are due."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from itertools import islice, takewhile

from hermes.portal.domains.cron.jobs import job_href, job_record
from hermes.portal.domains.cron.runs import report_href
from hermes.portal.domains.cron.statuses import status_of
from hermes.portal.domains.shared.job_cost import recent_cost_field
from hermes.portal.domains.shared.job_statuses import OUTCOMES
from hermes.portal.model import Field, Record, Status
from hermes.portal.readers.cron import job_status, runs
from hermes.portal.readers.cron.details import JobDetails
from hermes.portal.readers.cron.jobs import Job
from hermes.portal.readers.cron.warnings import default_model
from hermes.portal.sources.context import Context
from hermes.portal.text.times import Zone

PAST_DAYS, COMING_DAYS = 7, 2  # the past ones end with today
_MOST_READ = 100  # reports of one job; older runs count by their execution alone
_MOST_SLOTS = 1440 * (COMING_DAYS + 1)
_MARKS = {name: OUTCOMES[name] for name in (*runs.FAILURES, "undelivered")} | {
    "missed": Status("missed", "warn"),
    "undelivered": Status("not sent", "warn"),
    "unknown": OUTCOMES["unknown"],
    "running": OUTCOMES["running"],
    "queued": Status("queued", "info"),
    "ok": OUTCOMES["ok"],
    "silent": Status("silent", "idle"),
}  # worst first
_HINT = "The day's worst outcome, and the time or number of the runs still to come"


def week_record(context: Context, known: JobDetails, job: Job, zone: Zone, merged: bool) -> Record:
    """`zone` sets the days, which all rows share."""
    now, today = context.time_of(known.profile), zone.day(context.now())
    days = [today + timedelta(n) for n in range(1 - PAST_DAYS, COMING_DAYS + 1)]
    past = _past(context, known, zone, zone.midnight(days[0]))
    end = zone.midnight(days[-1] + timedelta(1))
    slots = () if known.never else islice(job_status.coming_runs(job, known.zone, now), _MOST_SLOTS)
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
    model = "script" if job.no_agent else job.model or default_model(context, known.profile)
    cost = recent_cost_field(context, known.profile, known.id, PAST_DAYS)
    fields = [
        *(each._replace(column=merged and each.key == "profile") for each in record.fields),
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
) -> dict[date, list[tuple[str, runs.Run | None]]]:
    found: dict[date, list[tuple[str, runs.Run | None]]] = {}
    for number, run in enumerate(takewhile(lambda e: (e.at or 0) >= start, runs.runs_of(known))):
        if number < _MOST_READ:
            outcome = runs.outcome_of(context, run)
        else:
            outcome = runs.STORED_OUTCOMES.get(
                run.execution.status if run.execution else "", "unknown"
            )
        found.setdefault(zone.day(run.at or 0), []).append((outcome, run))
    late = [known.job.next_run_at or 0] if known.job and "overdue" in known.problems else []
    for at in (*known.missed, *late):
        found.setdefault(zone.day(at), []).append(("missed", None))
    return found


def _outcomes(
    context: Context, known: JobDetails, day: Sequence[tuple[str, runs.Run | None]]
) -> tuple[str, Status | None, str]:
    """A cell's words, colour and link."""
    counts = Counter(outcome for outcome, _ in day)
    worst = next((each for each in _MARKS if each in counts), None)
    if not worst:
        return "", None, ""
    mark, run = _MARKS[worst], next(run for outcome, run in day if outcome == worst)
    size = len(day) if worst == "ok" else counts[worst]  # silent runs went well too
    report = runs.report_of(run) if run and size == 1 else None
    href = (
        report_href(context, known, report)
        if report
        else job_href(context, known, collection="runs")
    )
    return f"{size:,} {mark.word}" if day[1:] else mark.word, Status("", mark.tone), href
