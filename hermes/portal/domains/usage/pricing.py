"""Put known prices on the tokens that Hermes left unpriced, or on all of them."""

from collections.abc import Iterator

from hermes.portal.domains.usage.scope import Scope
from hermes.portal.model import Collection, Field, Record
from hermes.portal.paging import paged
from hermes.portal.readers.prices import Quote
from hermes.portal.readers.state_db.ledger import Ledger
from hermes.portal.readers.state_db.session_index import SessionTable
from hermes.portal.readers.state_db.spend import Spend, total
from hermes.portal.sources.files import source

_PRICE_LABELS = ("Input", "Output", "Cache read", "Cache write")

Priced = tuple[str, Quote | None, Spend]


def _unpriced(scope: Scope, table: SessionTable, ledger: Ledger) -> Iterator[Priced]:
    if ledger.tally().spend.unpriced_tokens:
        for (model, provider), spend in ledger.unpriced().items():
            yield model, scope.prices(table).quote(model, provider), spend


def completed(scope: Scope, table: SessionTable, ledger: Ledger) -> Spend:
    """The ledger's spend, with a cost on each unpriced token whose price is known."""
    whole = ledger.tally().spend
    added = [
        Spend(usd=quote.cost(spend), unpriced_tokens=-spend.unpriced_tokens)
        for _, quote, spend in _unpriced(scope, table, ledger)
        if quote
    ]
    return total([whole, *added])


def completed_spend(scope: Scope) -> Spend:
    return total(completed(scope, table, scope.ledger_of(table)) for table in scope.tables)


def quote_for(scope: Scope, model: str) -> Quote | None:
    quotes = (scope.prices(table).quote(model) for table in scope.tables)
    return next(filter(None, quotes), None) if model else None


def price_fields(scope: Scope) -> list[Field]:
    spend, other = scope.tally.spend, scope.query.get("price_as")
    whole, quote = completed_spend(scope), quote_for(scope, other)
    href = scope.query.url("/usage", collection="prices")
    return [
        Field(
            "completed_cost_usd",
            "With known prices",
            None if "estimated_cost_usd" in scope.unknown else whole.cost,
            "money",
            href,
            whole.unpriced_tokens != spend.unpriced_tokens,
            "The estimate, plus unpriced tokens at your own prices or those of Hermes's lists",
        ),
        Field(
            "what_if_cost_usd",
            f"Priced as {other}" if other else "Priced as another model",
            quote.cost(spend) if quote and "total_tokens" not in scope.unknown else None,
            "money",
            href,
            bool(other),
            "All the same tokens, at the prices of the model that `price_as` names",
        ),
    ]


def price_notes(scope: Scope) -> list[str]:
    other, settings = scope.query.get("price_as"), scope.context.settings().path
    lacking = other and not quote_for(scope, other)
    notes = [f"No price is known for {other}. Add one to {settings}."] if lacking else []
    problems = (each for table in scope.tables for each in scope.prices(table).problems)
    return [*notes, *(f"{each.path}: {each.cause}. Its prices are not used." for each in problems)]


def prices(scope: Scope) -> Collection:
    """The price behind each completed or what-if cost, and where it is written."""
    grouped: dict[tuple[str, Quote | None], list[Spend]] = {}
    for table in scope.tables:
        for model, quote, spend in _unpriced(scope, table, scope.ledger_of(table)):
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
