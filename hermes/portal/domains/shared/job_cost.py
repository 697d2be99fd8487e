"""What a cron job costs, its subagents included: for `by-job` and for the job's page."""

from collections.abc import Sequence
from datetime import date, timedelta

from hermes.portal.domains.shared.session_records import blanked, cost_field, unknown_keys
from hermes.portal.model import Collection, Field, Record
from hermes.portal.paging import paged
from hermes.portal.readers.state_db.ledger import Day, tally_of_days
from hermes.portal.readers.state_db.session_index import SessionTable
from hermes.portal.readers.state_db.session_table import session_table
from hermes.portal.readers.state_db.spend import Spend
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import source
from hermes.portal.sources.home import Profile

TREND_RUNS = 7


def per_run_field(table: SessionTable, spend: Spend, runs: Sequence[str]) -> Field:
    """An unpriced run would pull the mean down as if it were free."""
    if spend.unpriced_tokens or spend.uncounted_replies:
        runs = [each for each in runs if table.sessions[each].spend.cost is not None]
    value = spend.usd / len(runs) if spend.cost is not None and runs else None
    hint = "Cost divided by the runs that have a price"
    return Field("cost_per_run_usd", "Per run", value, "money", hint=hint)


def trend_field(table: SessionTable, job_id: str) -> Field:
    """The newest runs' cost against that of as many before them."""
    ids = table.lineage.runs.get(job_id, [])
    size = min(TREND_RUNS, len(ids) // 2)
    spends = [table.spend_with_children(each) for each in ids[: size * 2]]
    hint = f"The cost of the last {TREND_RUNS} runs against the {TREND_RUNS} before, or fewer"
    if unpriced := sum(bool(each.unpriced_tokens or each.cost is None) for each in spends):
        return Field("trend", "Trend", None, "share", hint=hint, shown=f"{unpriced} unpriced")
    newer, older = (sum(each.usd for each in own) for own in (spends[:size], spends[size:]))
    change = round(newer / older - 1, 4) if older else None
    shown = "" if change is None else "steady" if abs(change) < 0.005 else f"{change:+,.0%}"
    return Field("trend", "Trend", change, "share", hint=hint, shown=shown)


def recent_cost_field(context: Context, profile: Profile, job_id: str, days: int) -> Field:
    key, label = f"cost_{days}_days_usd", f"Cost, {days} days"
    try:
        table = session_table(context, profile)
    except Unreadable:
        return Field(key, label, None, "money")
    first = table.zone.day(context.now()) - timedelta(days - 1)
    spend = table.ledger.narrowed("job", job_id).between(first, None).tally().spend
    href = context.href("usage", None, profile.name, job=job_id, days=days)
    return next(iter(blanked([cost_field(spend, key, label, href)], unknown_keys([table]))))


def job_cost_fields(context: Context, table: SessionTable, job_id: str) -> list[Field]:
    """All-time cost, that of the last 30 days, cost per run and trend."""
    ledger, profile = table.ledger.narrowed("job", job_id), table.profile.name
    spend = ledger.tally().spend
    fields = [
        cost_field(spend, href=context.href("usage", None, profile, job=job_id)),
        recent_cost_field(context, table.profile, job_id, 30),
        per_run_field(table, spend, table.lineage.runs.get(job_id, ())),
        trend_field(table, job_id),
    ]
    return list(blanked(fields, unknown_keys([table])))


def job_cost_trend(context: Context, table: SessionTable, job_id: str) -> Collection:
    """The job's spend by day, as a chart."""
    by_day = table.ledger.narrowed("job", job_id).by_day()

    def record(pair: tuple[date, Sequence[Day]]) -> Record:
        day, tally = pair[0].isoformat(), tally_of_days(pair[1])
        fields = [
            Field("sessions", "Sessions", tally.sessions, "count"),
            Field("total_tokens", "Tokens", tally.spend.total_tokens, "tokens"),
            cost_field(tally.spend),
        ]
        href = context.href("usage", day, table.profile.name, job=job_id)
        return Record(day, day, fields=blanked(fields, unknown_keys([table])), href=href)

    return Collection.of(
        paged([(day, own) for day, own in by_day.items() if day], record),
        "days on which the job or its subagents used a model",
        display="series",
        plot=["estimated_cost_usd", "total_tokens"],
        heading="Day",
        empty="This job has used no model.",
        sources=[source("state.db", table.path)],
    )
