"""The figures at the top of a usage page, and those of the rail."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from hermes.portal.domains.shared.session_records import blanked, cost_field, named, token_fields
from hermes.portal.domains.usage.calls import unrecorded_field
from hermes.portal.domains.usage.pricing import completed_spend, price_fields
from hermes.portal.domains.usage.scope import Scope
from hermes.portal.model import Field
from hermes.portal.readers.state_db.spend import Spend, total
from hermes.portal.text.numbers import compact, money, plural, share

_RECENT = (
    ("today", "Today", 0, 0),
    ("yesterday", "Yesterday", 1, 1),
    ("last_30", "30 days", 29, 0),
)


def headline_cost(spend: Spend, href: str = "") -> Field:
    """A total stays a number, even when all that it sums is unpriced."""
    return cost_field(spend, label="Estimated cost", href=href)._replace(value=spend.usd)


def totals(scope: Scope) -> Sequence[Field]:
    tally = scope.tally
    spend = tally.spend
    sessions = scope.query.url("/usage", collection="top-sessions")
    tokens = scope.query.url("/usage", collection="tokens")
    fields = [
        headline_cost(spend, sessions),
        Field(
            "actual_cost_usd",
            "Actual cost reported",
            spend.actual or None,
            "money",
            column=bool(spend.actual),
            hint="What providers reported for the same calls; never added to the estimate",
        ),
        *price_fields(scope),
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
        whose = plural(tally.unpriced, "unpriced session") if tally.unpriced else "unpriced calls"
        parts.append(f"{whose} ({compact(tokens)} tokens with no price)")
    priceless = tokens and completed_spend(scope).unpriced_tokens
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
