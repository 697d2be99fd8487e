"""The figures at the top of a usage page: totals, prices, the month and logged calls."""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from hermes.portal.domains.logs.reader.scan import CallSum, add_up
from hermes.portal.domains.shared.sessions import (
    blanked,
    cost_field,
    cost_fields,
    named,
    token_fields,
)
from hermes.portal.domains.usage.reader import Scope
from hermes.portal.model import Collection, Count, Field, Finding, Record, paged
from hermes.portal.sources.files import source
from hermes.portal.store.prices import Quote, find_price, saved_lists
from hermes.portal.store.spend import Spend, total
from hermes.portal.text.numbers import compact, money, plural, share

_PRICE_LABELS = ("Input", "Output", "Cache read", "Cache write")


def quote_for(scope: Scope, model: str) -> Quote | None:
    quotes = (find_price(scope.context, table.profile, model) for table in scope.tables)
    return next(filter(None, quotes), None) if model else None


def what_if_field(scope: Scope) -> Field:
    other = scope.query.get("price_as")
    quote = quote_for(scope, other)
    return Field(
        "what_if_cost_usd",
        f"Priced as {other}" if other else "Priced as another model",
        quote.cost(scope.tally.spend) if quote and "total_tokens" not in scope.unknown else None,
        "money",
        scope.query.url("/usage", collection="prices"),
        bool(other),
        "All the same tokens, at the prices of the model that `price_as` names",
    )


def price_notes(scope: Scope) -> list[str]:
    other, settings = scope.query.get("price_as"), scope.context.settings().path
    lacking = other and not quote_for(scope, other)
    notes = [f"No price is known for {other}. Add one to {settings}."] if lacking else []
    needed = [table for table in scope.tables if lacking or table.total.unpriced_tokens]
    lists = (saved_lists(scope.context, table.profile) for table in needed)
    problems = (problem for saved in lists for problem in saved.problems)
    return [*notes, *(f"{each.path}: {each.cause}. Its prices are not used." for each in problems)]


def prices(scope: Scope) -> Collection:
    """The price behind each completed or what-if cost, and where it is written."""
    grouped: dict[tuple[str, Quote | None], list[Spend]] = {}
    for table in scope.tables:
        for (model, provider), spend in scope.ledger_of(table).unpriced().items():
            quote = find_price(scope.context, table.profile, model, provider)
            grouped.setdefault((model, quote), []).append(spend)
    rows = [(model, quote, total(spends), "") for (model, quote), spends in grouped.items()]
    rows.sort(key=lambda row: -row[2].total_tokens)
    if other := scope.query.get("price_as"):
        rows.insert(0, (other, quote_for(scope, other), scope.tally.spend, "all tokens"))

    def record(row: tuple[str, Quote | None, Spend, str]) -> Record:
        model, quote, spend, badge = row
        amounts = zip(_PRICE_LABELS, quote.price if quote else [None] * 4, strict=True)
        fields = [
            Field("source", "Source", quote and quote.path.name, shown="" if quote else "no price"),
            Field("entry", "Listed as", quote and quote.entry, column=False),
            *(
                Field(f"{label.lower().replace(' ', '_')}_usd", label, usd, "money")
                for label, usd in amounts
            ),
            Field("total_tokens", "Tokens", spend.total_tokens, "tokens"),
            Field("cost_usd", "Cost", quote and quote.cost(spend), "money"),
        ]
        href = "" if badge else scope.href(model, by="model")
        return Record(model, model, badges=[badge], fields=fields, href=href)

    paths = [scope.context.settings().path, *(row[1].path for row in rows if row[1])]
    return Collection.of(
        paged(rows, record),
        "models with tokens that Hermes left unpriced, and the one that `price_as` names",
        description=f"Dollars for a million tokens. Set or correct a price in `{paths[0]}`.",
        sources=[source(path.name, path) for path in dict.fromkeys(paths)],
        heading="Model",
        empty="None is needed: Hermes left no token unpriced.",
    )


_UNRECORDED = "Tokens that Hermes used to review chats. Only its log has them, so no total does"


def _by_model(scope: Scope) -> dict[str, CallSum] | str:
    """Or why the log cannot tell."""
    if narrowed := [key for key in scope.narrowing if key not in ("model", "provider")]:
        return f"the log does not name a call's {narrowed[0]}"
    model, provider = scope.query.get("model"), scope.query.get("provider")
    grouped: dict[str, list[CallSum]] = {}
    for table, log in scope.logs.items():
        if log.pending and not log.parts:
            return "agent.log is still being read"
        first, last = scope.period(table)
        since, until = first or date.min, last or date.max
        for (day, name, billed), each in log.sums.items():
            if since <= day <= until and model in ("", name) and provider in ("", billed):
                grouped.setdefault(name, []).append(each)
    return {name: add_up(own) for name, own in grouped.items()}


def unrecorded_field(scope: Scope) -> Field:
    found = _by_model(scope)
    tokens = None if isinstance(found, str) or not found else add_up(found.values()).unrecorded
    href = scope.query.url("/usage", collection="model-calls")
    return Field(
        "unrecorded_tokens", "Background reviews", tokens, "tokens", href, bool(tokens), _UNRECORDED
    )


def model_calls(scope: Scope) -> Collection:
    sources = [source("agent.log", e.profile.path / "logs" / "agent.log") for e in scope.tables]
    if isinstance(found := _by_model(scope), str):
        return Collection(Count(None, f"unavailable -- {found}"), sources=sources)

    def record(pair: tuple[str, CallSum]) -> Record:
        name, own = pair
        cached = own.cached / own.prompt if own.prompt else None
        fields = [
            Field("calls", "Calls", own.calls, "count"),
            Field("mean_seconds", "Mean time", own.seconds / own.calls, "duration"),
            Field("mean_prompt_tokens", "Mean prompt", own.prompt // own.calls, "tokens"),
            Field("cache_hit_share", "Cache hits", cached, "share"),
            Field(
                "unrecorded_tokens",
                "Background reviews",
                own.unrecorded,
                "tokens",
                hint=_UNRECORDED,
            ),
        ]
        stored = name in scope.ledger.split("model")
        return Record(
            name, name, fields=fields, href=scope.href(name, by="model") if stored else ""
        )

    begins = [table.zone.day(log.begins) for table, log in scope.logs.items() if log.begins]
    return Collection.of(
        paged(sorted(found.items(), key=lambda pair: -pair[1].calls), record),
        "models with calls in agent.log and its rotations",
        description=f"From the log, which goes back to {min(begins)}." if begins else "",
        sources=sources,
        incomplete=[f"{e.path}: {e.cause}." for log in scope.logs.values() for e in log.problems],
        heading="Model",
        empty="The log holds no call. Hermes logs them at the level INFO.",
    )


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
        spend = ledger.between(first, today).tally().spend
        lately = ledger.between(since, today).tally().spend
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


_RECENT = (
    ("today", "Today", 0, 0),
    ("yesterday", "Yesterday", 1, 1),
    ("last_30", "30 days", 29, 0),
)


def headline_costs(spend: Spend, href: str = "") -> list[Field]:
    """The total of Hermes's estimates stays a number, even when it stored none."""
    cost, estimate = cost_fields(spend, href=href)
    return [cost, estimate._replace(value=spend.stored_usd)]


def total_fields(scope: Scope) -> Sequence[Field]:
    tally = scope.tally
    spend = tally.spend
    sessions = scope.query.url("/usage", collection="top-sessions")
    tokens = scope.query.url("/usage", collection="tokens")
    fields = [
        *headline_costs(spend, sessions),
        Field(
            "actual_cost_usd",
            "Actual cost reported",
            spend.actual or None,
            "money",
            column=bool(spend.actual),
            hint="What providers reported for the same calls; never added to the estimate",
        ),
        what_if_field(scope),
        Field("total_tokens", "Tokens", spend.total_tokens, "tokens", tokens),
        Field(
            "cache_hit_share",
            "Cache hits",
            spend.cache_share,
            "share",
            tokens,
            hint="The share of all prompt tokens that a cache served",
        ),
        unrecorded_field(scope),
        Field("api_calls", "API calls", spend.calls, "count", sessions, column=False),
        *token_fields(spend, column=False),
        Field("prompt_tokens", "Prompt tokens", spend.prompt_tokens, "tokens", column=False),
        Field(
            "unpriced_sessions",
            "Unpriced sessions",
            tally.unpriced,
            "count",
            scope.query.url("/usage", collection="top-sessions", sort="estimated_cost_usd"),
            column=False,
            hint="Tokens were used, no cost is stored, and no subscription covers them",
        ),
        Field(
            "sessions_without_price",
            "Sessions with no price",
            tally.without_price,
            "count",
            column=False,
        ),
        Field(
            "uncounted_sessions",
            "No usage recorded",
            tally.uncounted,
            "count",
            column=False,
            hint="Sessions in which a model replied, and Hermes recorded no tokens",
        ),
        Field(
            "included_sessions",
            "On a subscription",
            tally.included,
            "count",
            column=bool(tally.included),
            hint="Sessions that a subscription covers",
        ),
    ]
    return blanked(fields, scope.unknown)


def answer(scope: Scope) -> str:
    """What it all came to, and the model that took most."""
    tally = scope.tally
    spend, sessions = tally.spend, plural(tally.sessions, "session")
    if scope.unknown or not (spend.usd or spend.total_tokens):
        return f"No usage is known for {sessions}." if tally.sessions else "No model was used."
    models = scope.ledger.split("model")
    model, most = next(iter(models.items()))
    if spend.usd > 0:
        whole, part = f"cost {money(spend.usd)}", most.spend.usd / spend.usd
    else:
        whole = f"used {compact(spend.total_tokens)} tokens"
        part = most.spend.total_tokens / (spend.total_tokens or 1)
    where = f", {share(part) if len(models) > 1 else 'all'} with {model}" if named(model) else ""
    days = [each.on for each in scope.ledger.days if each.on]
    ends = [f"{day.day} {day:%b %Y}" for day in dict.fromkeys(days[:1] + days[-1:])]
    when = f" {'from' if ends[1:] else 'on'} {' to '.join(ends)}" if ends else ""
    return f"{sessions} {whole}{when}{where}."


def omissions(scope: Scope) -> str:
    """One statement of all that the estimate leaves out."""
    tally, parts = scope.tally, []
    if tokens := tally.spend.unpriced_tokens:
        whose = (
            plural(tally.without_price, "unpriced session")
            if tally.without_price
            else "unpriced calls"
        )
        parts.append(f"{whose} ({compact(tokens)} tokens with no price)")
    priceless = tokens
    advice = " You can give a model its price in `settings.toml`." if priceless else ""
    if tally.uncounted:
        parts.append(f"{plural(tally.uncounted, 'session')} with replies but no recorded usage")
    return f"The estimate omits {' and '.join(parts)}.{advice}" if parts else ""


def recent_spend(scope: Scope) -> Iterator[Field]:
    """For the rail and the home page. Each profile's days are those of its own zone."""
    timeless, now = scope.timeless, scope.context.now()
    ledgers = [(timeless.ledger_of(table), table.zone.day(now)) for table in scope.tables]
    for key, label, first, last in _RECENT:
        spans = [own.between(on - timedelta(first), on - timedelta(last)) for own, on in ledgers]
        spend = total(each.tally().spend for each in spans)
        day = next((each.days[0].on for each in spans if each.days and first == last), None)
        href = timeless.href(day.isoformat()) if day else timeless.href(days=str(first + 1))
        field = cost_field(spend, f"spent_{key}", label, href)._replace(column=False)
        yield field._replace(value=None) if "estimated_cost_usd" in scope.unknown else field
