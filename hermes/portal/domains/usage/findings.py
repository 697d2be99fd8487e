"""Hold a day against the days before it: for the day's sentence, and for findings."""

from collections.abc import Callable, Iterator
from datetime import date, timedelta
from operator import attrgetter

from hermes.portal.domains.shared.sessions import SessionRow, job_names, named, titles
from hermes.portal.domains.usage.reader import Scope
from hermes.portal.domains.usage.views import conversation_shares, day_title, row_of, runs_of
from hermes.portal.model import Finding
from hermes.portal.query import Query
from hermes.portal.sources.context import Context
from hermes.portal.store.ledger import Ledger, tally_of_days
from hermes.portal.store.session_index import SessionTable
from hermes.portal.store.spend import MAIN_TASK, Spend, total
from hermes.portal.text.numbers import compact, money, plural, share

BASELINE_DAYS = 30
SPIKE_FACTOR, SPIKE_LEAST_USD = 3, 2.0
SPIKE_NEEDS_DAYS = 4  # with fewer to compare with, no day is called unusual
SPIKE_SHOWN_DAYS = 7
_MOST_IMPLAUSIBLE = 5
_STANDS_OUT = 0.25  # of a day


def costs_before(ledger: Ledger, day: date) -> list[float]:
    """The costs of the days with spend in the month before, the lowest first."""
    before = ledger.between(day - timedelta(BASELINE_DAYS), day - timedelta(1)).by_day()
    return sorted(usd for own in before.values() if (usd := tally_of_days(own).spend.usd) > 0)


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
    if spend.usd <= 0:
        if not spend.total_tokens:
            return "No usage is recorded for this day."
        unpaid = "no price" if spend.unpriced_tokens else "no charge"
        cause = _cause(scope, attrgetter("total_tokens"))
        return f"{compact(spend.total_tokens)} tokens with {unpaid}: {cause}."
    costs = costs_before(timeless.ledger, day)
    usual, days = _median(costs), len(costs)
    if not days:
        against = f"with no spend in the {BASELINE_DAYS} days before"
    else:
        ratio = spend.usd / usual
        size = f"{ratio:,.1f} times" if ratio >= 1.25 else "below" if ratio < 0.8 else "close to"
        against = f"{size} the usual {money(usual)}"
    omitted = f", not counting {compact(spend.unpriced_tokens)} tokens with no price"
    cost = money(spend.usd) + (omitted if spend.unpriced_tokens else "")
    return f"{cost}, {against}: {_cause(scope, attrgetter('usd'))}."


def _cause(scope: Scope, size: Callable[[Spend], float]) -> str:
    """The job, chat or kind of side call that took most; with none that stands out, the model."""
    whole, ledger = size(scope.tally.spend), scope.ledger

    def part(spend: Spend) -> str:
        return share(size(spend) / whole)

    def where(profile: str) -> str:
        return f" in {profile}" if len(scope.tables) > 1 else ""

    # A side call is also part of its chat. Where it took most of the day, it is the cause.
    tasks = {name: e.spend for name, e in ledger.split("task").items() if name != MAIN_TASK}
    if size(side := total(tasks.values())) > whole / 2:
        task = max(tasks, key=lambda name: size(tasks[name]))
        return f"side calls made {part(side)} of it, led by {task} at {part(tasks[task])}"
    shares = conversation_shares(scope)
    chat = max(shares, key=lambda each: size(each.spend))
    (title,) = titles(scope.context, [row_of(scope, chat)])
    most, cause = chat.spend, f"“{title}”{where(chat.profile)} made {part(chat.spend)} of it"
    for table in scope.tables:
        for job, tally in scope.ledger_of(table).split("job").items():
            if size(tally.spend) >= size(most) * 0.999:  # a job's only run is that job
                name, most = job_names(scope.context, table).get(job) or job, tally.spend
                runs = plural(len(runs_of(scope, table, job)), "run")
                cause = (
                    f"the job “{name}”{where(table.profile.name)} made {part(most)} of it in {runs}"
                )
    if size(most) < whole * _STANDS_OUT:
        cause = f"it is spread over {plural(len(shares), 'conversation')}"
    model, tally = max(ledger.split("model").items(), key=lambda pair: size(pair[1].spend))
    return f"{cause}, and {part(tally.spend)} went to {model}" if named(model) else cause


def spikes(context: Context, table: SessionTable) -> Iterator[Finding]:
    today, profile = table.zone.day(context.now()), table.profile.name
    recent = table.ledger.between(today - timedelta(SPIKE_SHOWN_DAYS - 1), today)
    for day, own in recent.by_day().items():
        if not day or (usd := tally_of_days(own).spend.usd) < SPIKE_LEAST_USD:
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
    ids = {each for day in table.ledger.days for each in day.implausible}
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
