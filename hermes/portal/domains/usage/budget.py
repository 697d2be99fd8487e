"""This month's cost, where it is heading, and the budget."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from hermes.portal.domains.usage.pricing import completed
from hermes.portal.domains.usage.scope import Scope
from hermes.portal.model import Field, Finding
from hermes.portal.readers.state_db.spend import Spend, total
from hermes.portal.text.numbers import compact, money, share

_LEAST_DAYS = 7  # the first days of a month are too few to set its pace


class Month(NamedTuple):
    spend: Spend
    forecast: float
    first_day: str


def this_month(scope: Scope) -> Month:
    """Each profile's month is the calendar month of its own zone."""
    timeless, now = scope.timeless, scope.context.now()
    spends, to_come, firsts = [], 0.0, []
    for table in scope.tables:
        ledger, zone, today = timeless.ledger_of(table), table.zone, table.zone.day(now)
        first = today.replace(day=1)
        end = zone.midnight((first + timedelta(31)).replace(day=1))
        since = min(first, today - timedelta(_LEAST_DAYS - 1))
        spend = completed(scope, table, ledger.between(first, today))
        lately = spend if since == first else completed(scope, table, ledger.between(since, today))
        to_come += lately.usd * (end - now) / (now - zone.midnight(since))
        spends.append(spend)
        firsts.append(first.isoformat())
    whole = total(spends)
    return Month(whole, whole.usd + to_come, min(firsts, default=""))


def month_fields(scope: Scope, everyone: Scope) -> list[Field]:
    month, budget = this_month(scope), scope.context.settings().monthly_budget_usd
    known = month.spend.cost is not None and "estimated_cost_usd" not in scope.unknown
    fields = [
        Field(
            "month_cost_usd",
            "This month",
            month.spend.usd if known else None,
            "money",
            scope.timeless.href(**{"from": month.first_day}),
            known,
            "The calendar month so far, with known prices on unpriced tokens",
        ),
        Field(
            "month_forecast_usd",
            "Month forecast",
            round(month.forecast, 4) if known else None,
            "money",
            column=known,
            hint=f"At this month's pace, or that of the last {_LEAST_DAYS} days early in a month",
        ),
    ]
    if budget is None:
        return fields
    spend = this_month(everyone).spend
    used = None if spend.cost is None else spend.usd / budget if budget else float(spend.usd > 0)
    gauge = Field(
        "budget_share",
        f"Budget of {money(budget).removesuffix('.00')}"
        + (", all profiles" if len(everyone.tables) > 1 else ""),
        used,
        "share",
        everyone.href(**{"from": month.first_day}),
        hint="This month's cost in all profiles, against `monthly_budget_usd`",
        shown="unpriced" if used is None else "",
        gauge=True,
    )
    return [*fields, gauge]


def over_budget(everyone: Scope) -> Iterator[Finding]:
    settings = everyone.context.settings()
    if (budget := settings.monthly_budget_usd) is None:
        return
    spend, forecast, first_day = this_month(everyone)
    if forecast <= budget and spend.usd <= budget:
        return
    exceeded = spend.usd > budget
    cost = f"has cost {money(spend.usd)}" if exceeded else f"is on course for {money(forecast)}"
    detail = f"At this pace all profiles together will reach {money(forecast)}."
    if not exceeded:
        detail = f"All profiles have spent {money(spend.usd)}, {share(spend.usd / budget)} of it."
    if spend.unpriced_tokens:
        detail += f" That leaves out {compact(spend.unpriced_tokens)} tokens with no price."
    yield Finding(
        "budget_exceeded" if exceeded else "budget_forecast",
        "error" if exceeded else "warning",
        "default",
        f"This month {cost}, over the budget of {money(budget)}",
        everyone.href(**{"from": first_day}),
        detail,
        fix=f"See which jobs and models cost most, or raise monthly_budget_usd in {settings.path}.",
        subject=first_day[:7],
    )
