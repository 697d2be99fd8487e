"""Findings about spend, and the sentence that says why a day cost what it did."""

from collections.abc import Callable, Iterator
from datetime import date, timedelta
from difflib import SequenceMatcher
from operator import attrgetter
from pathlib import Path

from hermes.portal.domains.shared.sessions import SessionRow, cost_text, job_names, named, titles
from hermes.portal.domains.usage.reader import Scope
from hermes.portal.domains.usage.totals import this_month, unused_prices
from hermes.portal.domains.usage.views import conversation_shares, day_title, row_of, runs_of
from hermes.portal.model import Finding
from hermes.portal.query import Query
from hermes.portal.sources.context import Context
from hermes.portal.sources.home import DEFAULT
from hermes.portal.store.ledger import Ledger, tally_of_days
from hermes.portal.store.session_index import SessionTable
from hermes.portal.store.session_rows import Session
from hermes.portal.store.spend import MAIN_TASK, Spend, total
from hermes.portal.text.numbers import compact, money, plural, share
from hermes.portal.text.times import DAY

BASELINE_DAYS = 30
SPIKE_FACTOR, SPIKE_LEAST_USD = 3, 2.0
SPIKE_NEEDS_DAYS = 4  # with fewer to compare with, no day is called unusual
SPIKE_SHOWN_DAYS = 7
_MISSPELT = 0.6  # how alike two names are, from 0 to 1
_STANDS_OUT = 0.25  # of a day


def costs_before(ledger: Ledger, day: date) -> list[float]:
    """The costs of the days with spend in the month before, the lowest first."""
    before = ledger.between(day - timedelta(BASELINE_DAYS), day - timedelta(1)).by_day()
    return sorted(usd for own in before.values() if (usd := tally_of_days(own).spend.usd) > 0)


def _median(costs: list[float]) -> float:
    return (costs[len(costs) // 2] + costs[(len(costs) - 1) // 2]) / 2 if costs else 0.0


def _is_spike(usd: float, costs: list[float]) -> bool:
    """Where spend is always uneven, the median alone would raise false alarms."""
    if len(costs) < SPIKE_NEEDS_DAYS:
        return False
    usual, busy = _median(costs), costs[(len(costs) - 1) * 3 // 4]
    return usd > max(usual * SPIKE_FACTOR, usual + SPIKE_LEAST_USD, busy * 2)


def on_day(scope: Scope, day: date) -> Scope:
    return scope.where(to=day.isoformat(), **{"from": day.isoformat()})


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
    cost = cost_text(spend) + (omitted if spend.unpriced_tokens else "")
    return f"{cost}, {against}: {_cause(scope, attrgetter('usd'))}."


def _cause(scope: Scope, size: Callable[[Spend], float]) -> str:
    """The job, chat or kind of side call that took most; with none that stands out, the model."""
    whole, ledger = size(scope.tally.spend), scope.ledger

    def part(spend: Spend) -> str:
        return share(size(spend) / whole)

    def where(profile: str) -> str:
        return f" in {profile}" if len(scope.tables) > 1 else ""

    # A side call is also part of its chat. Where it took most of the day, it is the cause.
    tasks = {name: tally.spend for name, tally in ledger.split("task").items() if name != MAIN_TASK}
    if size(side := total(tasks.values())) > whole / 2:
        task = max(tasks, key=lambda name: size(tasks[name]))
        return f"side calls made {part(side)} of it, led by {task} at {part(tasks[task])}"
    shares = conversation_shares(scope)
    chat = max(shares, key=lambda candidate: size(candidate.spend))
    (title,) = titles(scope.context, [row_of(scope, chat)])
    most, cause = chat.spend, f"“{title}”{where(chat.profile)} made {part(chat.spend)} of it"
    for table, own in scope.ledgers.items():
        for job, tally in own.split("job").items():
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
    now, profile = context.now(), table.profile.name
    for day, parts in table.last_days(now, SPIKE_SHOWN_DAYS - 1).by_day().items():
        if not day or (spend := tally_of_days(parts).spend).usd < SPIKE_LEAST_USD:
            continue
        if _is_spike(spend.usd, costs := costs_before(table.ledger, day)):
            times = spend.usd / _median(costs)
            yield Finding(
                "spend_spike",
                "warning",
                profile,
                f"{day_title(day)} cost {cost_text(spend)}, {times:,.1f} times the usual",
                context.href("usage", day.isoformat(), profile),
                sentence(Scope(context, [table], Query()), day),
                table.zone.midnight(day),
                "If you did not expect it, stop the chat or pause the job that is named, or"
                " choose a cheaper model.",
                subject=day.isoformat(),
                happened_at=min(now, table.zone.midnight(day + timedelta(1))),
                read_from=[table.path, context.settings().path],
            )


def implausible_costs(context: Context, table: SessionTable) -> Iterator[Finding]:
    """One for each model. Once no more such costs come, nothing is left to correct."""
    by_model: dict[str, list[Session]] = {}
    for model, name in sorted({pair for day in table.ledger.days for pair in day.implausible}):
        by_model.setdefault(model, []).append(table.sessions[name])
    for model, sessions in by_model.items():
        worst = max(sessions, key=lambda session: abs(session.spend.usd))
        (title,) = titles(context, [SessionRow(table, worst)])
        latest = max(session.last_active or 0 for session in sessions)
        yield Finding(
            "cost_implausible",
            "warning" if context.time_of(table.profile) - latest < DAY else "info",
            table.profile.name,
            f"Hermes stored an implausible cost for {model} in {plural(len(sessions), 'session')}",
            context.href("sessions", worst.id, table.profile.name),
            f"“{title}” cost {money(worst.spend.usd)} for {compact(worst.spend.total_tokens)}"
            " tokens. Totals include the stored figure.",
            min((session.started_at for session in sessions if session.started_at), default=None),
            "Check that the model's price is in the unit that Hermes expects, and compare with"
            " the provider's bill.",
            subject=model,
            read_from=[table.path],
        )


def over_budget(everyone: Scope) -> Iterator[Finding]:
    settings = everyone.context.settings()
    if (budget := settings.monthly_budget_usd) is None:
        return
    spend, forecast, first_day = this_month(everyone)
    if exceeded := spend.usd > budget:
        cost = f"has cost {cost_text(spend)}"
        detail = f"At this pace all profiles together will reach {money(forecast)}."
    elif forecast > budget:
        cost = f"is on course for {money(forecast)}"
        detail = f"All profiles have spent {cost_text(spend)}, {share(spend.usd / budget)} of it."
    else:
        return
    if spend.unpriced_tokens:
        detail += f" That leaves out {compact(spend.unpriced_tokens)} tokens with no price."
    yield Finding(
        "budget_exceeded" if exceeded else "budget_forecast",
        "error" if exceeded else "warning",
        DEFAULT,
        f"This month {cost}, over the budget of {money(budget)}",
        everyone.href(**{"from": first_day}),
        detail,
        fix=f"See which jobs and models cost most, or raise monthly_budget_usd in {settings.path}.",
        subject=first_day[:7],
        read_from=_settings_and_stores(everyone.context),
        replaces=["budget_forecast"] if exceeded else [],
    )


def prices_for_no_model(everyone: Scope) -> Iterator[Finding]:
    """Only a likely misspelling is an alarm, since a price may be kept for `price_as`."""
    context = everyone.context
    for name, nearest in unused_prices(everyone).items():
        is_alike = SequenceMatcher(None, name.lower(), nearest.lower()).ratio() >= _MISSPELT
        is_needed = is_alike and everyone.ledger.split("model")[nearest].spend.unpriced_tokens
        yield Finding(
            "price_unused",
            "warning" if is_needed else "info",
            DEFAULT,
            f"The price for {name} matches no model in use",
            everyone.list_href("prices"),
            f"The nearest model in use is {nearest}." if nearest else "",
            fix=f"If the name is misspelt, correct it in {context.settings().path}.",
            subject=name,
            read_from=_settings_and_stores(context),
        )


def _settings_and_stores(context: Context) -> list[Path]:
    """With the further homes, whose profiles are not listed while they are missing."""
    settings = context.settings()
    stores = (profile.store_path for profile in context.profiles())
    return [settings.path, *stores, *(home.root for home in settings.homes)]
