"""Hold a day against the days before it: for the day's sentence, and for findings."""

from collections.abc import Iterator
from datetime import date, timedelta

from hermes.portal.domains.shared.session_records import SessionRow, titles
from hermes.portal.domains.usage.scope import Scope
from hermes.portal.domains.usage.spenders import conversation_shares, row_of
from hermes.portal.domains.usage.splits import day_title
from hermes.portal.model import Finding
from hermes.portal.query import Query
from hermes.portal.readers.state_db.ledger import Ledger
from hermes.portal.readers.state_db.session_index import SessionTable
from hermes.portal.sources.context import Context
from hermes.portal.text.numbers import compact, money, plural, share

BASELINE_DAYS = 30
SPIKE_FACTOR, SPIKE_LEAST_USD = 3, 2.0
SPIKE_NEEDS_DAYS = 4  # with fewer to compare with, no day is called unusual
SPIKE_SHOWN_DAYS = 7
_MOST_IMPLAUSIBLE = 5


def costs_before(ledger: Ledger, day: date) -> list[float]:
    """The costs of the days with spend in the month before, the lowest first."""
    before = ledger.between(day - timedelta(BASELINE_DAYS), day - timedelta(1)).by_day()
    return sorted(usd for own in before.values() if (usd := own.tally().spend.usd) > 0)


def _median(costs: list[float]) -> float:
    return (costs[len(costs) // 2] + costs[(len(costs) - 1) // 2]) / 2 if costs else 0.0


def _is_spike(usd: float, costs: list[float]) -> bool:
    """Where spend is always uneven, the median alone would cry wolf."""
    if len(costs) < SPIKE_NEEDS_DAYS:
        return False
    usual, busy = _median(costs), costs[(len(costs) - 1) * 3 // 4]
    return usd > max(usual * SPIKE_FACTOR, usual + SPIKE_LEAST_USD, busy * 2)


def on_day(scope: Scope, day: date) -> Scope:
    return scope.where(days="", to=day.isoformat(), **{"from": day.isoformat()})


def sentence(timeless: Scope, day: date) -> str:
    """What the day cost against the days before, and what drove it."""
    scope = on_day(timeless, day)
    spend = scope.tally.spend
    if not spend.usd:
        used = f"{compact(spend.total_tokens)} tokens were used, none with a price"
        return f"{used if spend.total_tokens else 'No model was used'} on this day."
    costs = costs_before(timeless.ledger, day)
    usual, days = _median(costs), len(costs)
    if not days:
        against = f"with no spend in the {BASELINE_DAYS} days before"
    else:
        ratio = spend.usd / usual
        size = f"{ratio:,.1f} times" if ratio >= 1.25 else "below" if ratio < 0.8 else "close to"
        against = f"{size} the {money(usual)} median of the {plural(days, 'active day')} before"
    top = conversation_shares(scope)[0]
    (title,) = titles(scope.context, [row_of(scope, top)])
    model, tally = next(iter(scope.ledger.split("model").items()))
    where = f" in {top.profile}" if len(scope.tables) > 1 else ""
    driver = f"“{title}”{where} made {share(top.spend.usd / spend.usd)} of it"
    return (
        f"{money(spend.usd)}, {against}: {driver},"
        f" and {share(tally.spend.usd / spend.usd)} went to {model}."
    )


def spikes(context: Context, table: SessionTable) -> Iterator[Finding]:
    today, profile = table.zone.day(context.now()), table.profile.name
    recent = table.ledger.between(today - timedelta(SPIKE_SHOWN_DAYS - 1), today)
    for day, own in recent.by_day().items():
        if not day or (usd := own.tally().spend.usd) < SPIKE_LEAST_USD:
            continue
        if _is_spike(usd, costs := costs_before(table.ledger, day)):
            yield Finding(
                "spend_spike",
                "warning",
                profile,
                f"{day_title(day)} cost {money(usd)}, {usd / _median(costs):,.1f} times the usual",
                context.href("usage", day.isoformat(), profile),
                sentence(Scope(context, [table], Query()), day),
                table.zone.midnight(day),
                "If it was not meant, choose a cheaper model.default or lower agent.max_turns"
                " in config.yaml.",
            )


def implausible_costs(context: Context, table: SessionTable) -> Iterator[Finding]:
    ids = {each for day in table.ledger.days for each in day.implausible()}
    sessions = sorted((table.sessions[each] for each in ids), key=lambda each: -each.spend.usd)
    held = [SessionRow(table, each) for each in sessions[:_MOST_IMPLAUSIBLE]]
    others = f" {len(ids):,} sessions have such a cost." if len(ids) > len(held) else ""
    for (_, session), title in zip(held, titles(context, held), strict=True):
        spend = session.spend
        yield Finding(
            "cost_implausible",
            "warning",
            table.profile.name,
            f"“{title}” has an implausible cost of {money(spend.usd)}",
            context.href("sessions", session.id, table.profile.name),
            f"It used {compact(spend.total_tokens)} tokens. Totals include the stored figure."
            + others,
            session.started_at,
            f"Check that the price of {session.model} is in the unit that Hermes expects, and"
            " compare with the provider's bill.",
        )
