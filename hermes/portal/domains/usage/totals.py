"""The figures at the top of a usage page: totals, prices, the month and logged calls."""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from difflib import get_close_matches
from itertools import starmap
from typing import NamedTuple

from hermes.portal.domains.logs.reader.scan import CallSum, add_up
from hermes.portal.domains.shared.sessions import (
    COST,
    blanked,
    cost_field,
    cost_fields,
    cost_text,
    named,
    token_fields,
)
from hermes.portal.domains.usage.reader import WITH_PAGES, Scope
from hermes.portal.domains.usage.views import whole_days_note
from hermes.portal.model import Collection, Count, Field, Record, paged
from hermes.portal.sources.files import source
from hermes.portal.store.prices import Quote, find_price, saved_lists
from hermes.portal.store.spend import MAIN_TASK, UNKNOWN_NAME, Spend, total
from hermes.portal.text.numbers import compact, money, plural, share

_PRICE_LABELS = ("Input", "Output", "Cache read", "Cache write")
_UNRECORDED = Field(
    "unrecorded_tokens",
    "Reviews not counted",
    None,
    "tokens",
    hint="Reviews of chats before Hermes 0.22. Only its log has their tokens, so no total does",
)
_LEAST_DAYS = 7  # the first days of a month are too few to set its pace
_WORTH_NAMING = 0.1  # of the total
# A key, a label, and how many days ago the period begins and ends.
_RECENT = (
    ("today", "Today", 0, 0),
    ("yesterday", "Yesterday", 1, 1),
    ("last_30", "30 days", 29, 0),
)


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
        scope.list_href("prices"),
        bool(other),
        "All the same tokens, at the prices of the model that `price_as` names",
    )


def unused_prices(everyone: Scope) -> dict[str, str]:
    """Each price in the settings that fits no model in use, with the nearest model that is."""
    settings = everyone.context.settings()
    if not settings.prices:
        return {}
    models = {model.lower(): model for model in everyone.ledger.split("model")}
    providers = {name.lower() for name in everyone.ledger.split("provider")}
    models.pop(UNKNOWN_NAME, None)
    routes = {f"{provider}/{model}" for provider in providers for model in models}
    unused = {}
    for name in settings.prices:
        if name.lower() not in models and name.lower() not in routes:
            nearest = get_close_matches(name.lower(), models, 1, 0)
            unused[name] = models[nearest[0]] if nearest else ""
    return unused


def price_notes(scope: Scope) -> list[str]:
    other, settings = scope.query.get("price_as"), scope.context.settings().path
    lacking = other and not quote_for(scope, other)
    notes = [f"No price is known for {other}. Add one to {settings}."] if lacking else []
    for table in scope.tables:
        if lacking or table.total.unpriced_tokens:
            problems = saved_lists(scope.context, table.profile).problems
            notes += [
                f"{error.path}: {error.cause}. Its prices are not used." for error in problems
            ]
    return notes


def _price_field(label: str, usd: float | None) -> Field:
    """With all its digits, since cents would show 0.075 as $0.07."""
    dollars, _, digits = f"{usd or 0:,.9f}".rstrip("0").partition(".")
    shown = "" if usd is None else f"${dollars}.{digits:0<2}"
    return Field(f"{label.lower().replace(' ', '_')}_usd", label, usd, "money", shown=shown)


def prices(scope: Scope) -> Collection:
    """The price behind each completed or what-if cost, and where it is written."""
    grouped: dict[tuple[str, Quote | None], list[Spend]] = {}
    for table, ledger in scope.ledgers.items():
        for (model, provider), spend in ledger.unpriced().items():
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
            *starmap(_price_field, amounts),
            Field("total_tokens", "Tokens", spend.total_tokens, "tokens"),
            Field("cost_usd", "Cost", quote and quote.cost(spend), "money"),
        ]
        href = "" if badge else scope.href(model, by="model")
        return Record(model, model, badges=[badge], fields=fields, href=href)

    paths = [scope.context.settings().path, *(row[1].path for row in rows if row[1])]
    return Collection.of(
        paged(rows, record),
        "models with tokens for which Hermes stored no cost, and the one that `price_as` names",
        description=f"Dollars for a million tokens. Set or correct a price in `{paths[0]}`.",
        sources=[source(path.name, path) for path in dict.fromkeys(paths)],
        heading="Model",
        empty="None is needed: Hermes stored a cost for every token.",
    )


def _logged_by_model(scope: Scope) -> dict[str, CallSum] | str:
    """Or why the log cannot tell."""
    if narrowed := [key for key in scope.narrowing if key not in WITH_PAGES]:
        return f"the log does not name a call's {narrowed[0]}"
    model, provider = scope.query.get("model"), scope.query.get("provider")
    grouped: dict[str, list[CallSum]] = {}
    for table, log in scope.logs.items():
        if log.pending and not log.parts:
            return "agent.log is still being read"
        first, last = scope.period(table)
        since, until = first or date.min, last or date.max
        for (day, name, billed), logged in log.sums.items():
            if since <= day <= until and model in ("", name) and provider in ("", billed):
                grouped.setdefault(name, []).append(logged)
    return {name: add_up(own) for name, own in grouped.items()}


def unrecorded_field(scope: Scope) -> Field:
    found, tokens = _logged_by_model(scope), None
    if found and not isinstance(found, str) and not scope.has_start:
        tokens = add_up(found.values()).unrecorded
    href = scope.list_href("model-calls")
    return _UNRECORDED._replace(value=tokens, href=href, column=bool(tokens))


def model_calls(scope: Scope) -> Collection:
    sources = [
        source("agent.log", table.profile.path / "logs" / "agent.log") for table in scope.tables
    ]
    if isinstance(found := _logged_by_model(scope), str):
        return Collection(Count(None, f"unavailable -- {found}"), sources=sources)

    has_unrecorded = any(logged.unrecorded for logged in found.values())

    def record(pair: tuple[str, CallSum]) -> Record:
        name, own = pair
        cached = own.cached / own.prompt if own.prompt else None
        fields = [
            Field("calls", "Calls", own.calls, "count"),
            Field("mean_seconds", "Mean time", own.seconds / own.calls, "duration"),
            Field("mean_prompt_tokens", "Mean prompt", own.prompt // own.calls, "tokens"),
            Field("cache_hit_share", "Cache hits", cached, "share"),
            _UNRECORDED._replace(value=own.unrecorded, column=has_unrecorded),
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
        notes=[whole_days_note(scope)],
        sources=sources,
        incomplete=[
            f"{error.path}: {error.cause}." for log in scope.logs.values() for error in log.problems
        ],
        heading="Model",
        empty="The log holds no call. Hermes logs them at the level INFO.",
    )


class Month(NamedTuple):
    spend: Spend
    forecast: float
    first_day: str


def this_month(scope: Scope) -> Month:
    """Each profile's month is the calendar month of its own zone."""
    now, spends, to_come, firsts = scope.context.now(), [], 0.0, []
    for table, ledger in scope.timeless.ledgers.items():
        zone, today = table.zone, table.zone.day(now)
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
    href = scope.timeless.href(**{"from": month.first_day})
    so_far = cost_field(month.spend, "month_cost_usd", "This month", href)
    at_end = month.spend._replace(usd=round(month.forecast, 4))
    forecast = cost_field(at_end, "month_forecast_usd", "Month forecast")._replace(
        hint=f"At this month's pace, or that of the last {_LEAST_DAYS} days early in a month",
        folded=True,
    )
    fields = [so_far, forecast]
    if month.spend.cost is None or COST in scope.unknown:
        fields = [field._replace(value=None, shown="", column=False) for field in fields]
    if budget is None:
        return fields
    spend = this_month(everyone).spend
    used = None
    if spend.cost is not None:
        used = spend.usd / budget if budget else float(spend.usd > 0)
    whose = ", all profiles" if len(everyone.tables) > len(scope.tables) else ""
    gauge = Field(
        "budget_share",
        f"Budget of {money(budget).removesuffix('.00')}{whose}",
        used,
        "share",
        everyone.href(**{"from": month.first_day}),
        hint="This month's cost in all profiles, against `monthly_budget_usd`",
        shown="unpriced" if used is None else "",
        gauge=True,
    )
    return [*fields, gauge]


def total_fields(scope: Scope, month: Sequence[Field] = ()) -> Sequence[Field]:
    """What it cost, then why; the other figures are folded."""
    tally = scope.tally
    spend = tally.spend
    sessions = scope.list_href("top-sessions")
    tokens = scope.list_href("tokens")
    cost, estimate = cost_fields(spend, href=sessions)
    main = scope.ledger.split("task").get(MAIN_TASK, tally).spend
    first = [
        cost,
        what_if_field(scope),
        *month,
        Field("total_tokens", "Tokens", spend.total_tokens, "tokens", tokens),
        Field(
            "mean_prompt_tokens",
            "Prompt per call",
            main.prompt_tokens // main.calls if main.calls > 0 else None,
            "tokens",
            hint="The mean, without side calls. Each call sends the tools and the whole chat again",
        ),
        Field(
            "cache_hit_share",
            "Cache hits",
            spend.cache_share,
            "share",
            tokens,
            hint="The share of all prompt tokens that a cache served, at a lower price",
        ),
    ]
    rest = [
        # The total of Hermes's estimates stays a number, even when it stored none.
        estimate._replace(value=spend.stored_usd, column=bool(spend.added_usd)),
        Field(
            "actual_cost_usd",
            "Actual cost reported",
            spend.actual or None,
            "money",
            column=bool(spend.actual),
            hint="What providers reported for the same calls; never added to the cost",
        ),
        Field("api_calls", "API calls", spend.calls, "count", sessions),
        *token_fields(spend),
        Field("prompt_tokens", "Prompt tokens", spend.prompt_tokens, "tokens", column=False),
        unrecorded_field(scope),
    ]
    for key, label, count in (
        ("unpriced_sessions", "Sessions with no stored cost", tally.unpriced),
        ("sessions_without_price", "Sessions with no price", tally.without_price),
        ("uncounted_sessions", "Sessions with no recorded tokens", tally.uncounted),
        ("included_sessions", "Sessions on a subscription", tally.included),
    ):
        rest.append(Field(key, label, count, "count", column=bool(count)))
    return blanked([*first, *(field._replace(folded=True) for field in rest)], scope.unknown)


def answer(scope: Scope) -> str:
    """What it all came to, and what took most of it."""
    tally = scope.tally
    spend, sessions = tally.spend, plural(tally.sessions, "session")
    if scope.unknown or not (spend.usd or spend.total_tokens):
        return f"No usage is known for {sessions}." if tally.sessions else "No model was used."

    def fraction(part: Spend) -> float:
        if spend.usd > 0:
            return part.usd / spend.usd
        return part.total_tokens / (spend.total_tokens or 1)

    whole = f"used {compact(spend.total_tokens)} tokens"
    if spend.usd > 0:
        whole = f"cost {cost_text(spend)}"
    days = [day.on for day in scope.ledger.days if day.on]
    if ends := [f"{day.day} {day:%b %Y}" for day in dict.fromkeys(days[:1] + days[-1:])]:
        whole += f" {'from' if ends[1:] else 'on'} {' to '.join(ends)}"
    models = scope.ledger.split("model")
    model, most = next(iter(models.items()))
    if named(model):
        whole += f", {share(fraction(most.spend)) if len(models) > 1 else 'all'} with {model}"
    jobs = total(job.spend for job in scope.ledger.split("job").values())
    side = total(own.spend for task, own in scope.ledger.split("task").items() if task != MAIN_TASK)
    causes = [
        f" {name} made {share(fraction(part))} of it."
        for name, part in (("Cron jobs", jobs), ("Side calls", side))
        if fraction(part) >= _WORTH_NAMING
    ]
    return f"{sessions} {whole}.{''.join(causes)}"


def omissions(scope: Scope) -> str:
    """One statement of all that the cost leaves out."""
    tally, parts, advice = scope.tally, [], ""
    if tokens := tally.spend.unpriced_tokens:
        count = tally.without_price
        whose = plural(count, "unpriced session") if count else "unpriced calls"
        parts.append(f"{whose} ({compact(tokens)} tokens with no price)")
        advice = " You can give a model its price in `settings.toml`."
    if tally.uncounted:
        parts.append(f"{plural(tally.uncounted, 'session')} with replies but no recorded usage")
    return f"The cost omits {' and '.join(parts)}.{advice}" if parts else ""


def pruning_note(scope: Scope) -> str:
    if not (days := list(filter(None, map(scope.pruned_until, scope.tables)))):
        return ""
    return (
        f"Totals are complete only after {max(days)}: Hermes prunes ended sessions that are older,"
        " with their spend (`sessions.retention_days` in config.yaml)."
    )


def recent_spend(scope: Scope) -> Iterator[Field]:
    """For the rail and the home page. Each profile's days are those of its own zone."""
    timeless, now = scope.timeless, scope.context.now()
    ledgers = [(ledger, table.zone.day(now)) for table, ledger in timeless.ledgers.items()]
    for key, label, first, last in _RECENT:
        spans = [own.between(on - timedelta(first), on - timedelta(last)) for own, on in ledgers]
        spend = total(span.tally().spend for span in spans)
        href = timeless.href(days=str(first + 1))
        if first == last and (day := next((span.days[0].on for span in spans if span.days), None)):
            href = timeless.href(day.isoformat())
        elif last:
            href = ""  # a day with no session has no page
        field = cost_field(spend, f"spent_{key}", label, href)._replace(column=False)
        yield field._replace(value=None, shown="") if COST in scope.unknown else field
