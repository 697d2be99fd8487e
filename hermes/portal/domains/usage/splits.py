"""Spend split by day, model, provider, source, task and profile. Each split adds up."""

from calendar import monthrange
from collections.abc import Mapping, Sequence
from datetime import date
from functools import lru_cache, partial

from hermes.portal.domains.shared.session_records import blanked, cost_field, token_fields
from hermes.portal.domains.usage.scope import Scope
from hermes.portal.model import Collection, Field, Record, Unit, rows_of
from hermes.portal.paging import paged
from hermes.portal.readers.state_db.ledger import (
    Day,
    highest_cost_first,
    sums_of_days,
    tally_of_days,
)
from hermes.portal.readers.state_db.spend import Spend, total
from hermes.portal.readers.state_db.tally import Tally
from hermes.portal.text.urls import url

ALLOCATION = (
    "An allocation: Hermes stores no spend by day, so what a session spent on each model is"
    " shared among the days on which it used that model, by its replies on each."
)
_STACKED = 5
_PLOTTED: tuple[tuple[str, str, Unit], ...] = (
    ("part", "usd", "money"),
    ("tokens", "total_tokens", "tokens"),
)
_MEANINGS = {
    "model": "models used, by usage rows; what those leave stays with the session's model",
    "provider": "providers billed, by usage rows; what those leave stays with the session's",
    "source": "places that sessions came from",
    "task": "tasks: the main loop, and each kind of side call",
    "folder": "working folders of sessions",
}
_UNUSED = "No model has been used yet."


def spend_fields(spend: Spend, sessions: int, narrow: bool = False) -> list[Field]:
    """The figures of any slice of spend. A `narrow` table shows only the main ones."""
    return [
        Field("sessions", "Sessions", sessions, "count", column=not narrow),
        Field("api_calls", "API calls", spend.calls, "count", column=not narrow),
        Field("total_tokens", "Tokens", spend.total_tokens, "tokens"),
        Field("cache_hit_share", "Cache hits", spend.cache_share, "share", column=not narrow),
        cost_field(spend),
        *token_fields(spend, column=False),
    ]


def share_field(spend: Spend, whole: Spend) -> Field:
    value = round(spend.usd / whole.usd, 4) if whole.usd and spend.cost is not None else None
    return Field("cost_share", "Share", value, "share", hint="Of the estimated cost")


def _figures(tally: Tally) -> tuple[Spend, int, int, int]:
    return tally.spend, tally.sessions, tally.unpriced, tally.included


# Kept by value, so a day that has not changed is masked and drawn once.
@lru_cache(maxsize=128)
def _record(
    name: str,
    title: str,
    figures: tuple[Spend, int, int, int],
    href: str,
    narrow: bool,
    more: tuple[Field, ...],
    unknown: frozenset[str],
) -> Record:
    spend, sessions, unpriced, included = figures
    fields = [
        *spend_fields(spend, sessions, narrow),
        *more,
        Field("unpriced_sessions", "Unpriced", unpriced, "count", column=False),
        Field("included_sessions", "Included", included, "count", column=False),
    ]
    badges = (
        [f"+ {unpriced:,} unpriced"] if unpriced and spend.usd and spend.unpriced_tokens else []
    )
    return Record(name, title, badges=badges, fields=blanked(fields, unknown), href=href)


def day_title(day: date) -> str:
    return f"{day:%a} {day.day} {day:%b %Y}"


def by_day(scope: Scope) -> Collection:
    dimension = "profile" if len(scope.tables) > 1 else "model"
    # Only a chart needs each day's parts.
    names = () if scope.query.suffix else tuple(scope.ledger.split(dimension))
    filters = scope.timeless.query.url("")

    def record(pair: tuple[date | None, tuple[Day, ...]]) -> Record:
        *others, last = days = pair[1]
        draw = partial(_day_record, days, filters, dimension, names, scope.unknown)
        return last.cache.get((*others, filters, dimension, names, scope.unknown), draw)

    zones = " and ".join(dict.fromkeys(table.zone.name for table in scope.tables))
    return Collection.of(
        paged(list(scope.ledger.by_day().items()), record),
        f"days with a session, in {zones or 'no zone'}. {ALLOCATION}",
        description=f"Days in {zones}, shared out by each session's replies." if zones else "",
        display="series",
        plot=[each.key for each in _stack({}, names)],
        heading="Day",
        empty=_UNUSED,
    )


def _day_record(
    days: Sequence[Day], filters: str, dimension: str, names: Sequence[str], unknown: frozenset[str]
) -> Record:
    day = days[0].on
    name, title = (day.isoformat(), day_title(day)) if day else ("unknown", "Unknown day")
    href = url("usage", name) + filters if day else ""
    sums = sums_of_days(days) if names else {}
    parts = _stack({key[1]: each for key, each in sums.items() if key[0] == dimension}, names)
    return _record(name, title, _figures(tally_of_days(days)), href, False, parts, unknown)


def by_month(scope: Scope) -> Collection:
    narrow, timeless = not scope.query.collection, scope.timeless

    def record(pair: tuple[date | None, Tally]) -> Record:
        first, tally = pair
        name, title, href = "unknown", "Unknown month", ""
        if first:
            last = first.replace(day=monthrange(first.year, first.month)[1])
            name, title = first.isoformat()[:7], f"{first:%B %Y}"
            href = timeless.href(**{"from": first.isoformat(), "to": last.isoformat()})
        return _record(name, title, _figures(tally), href, narrow, (), scope.unknown)

    rows = paged(list(scope.ledger.by_month().items()), record)
    return Collection.of(
        rows, "calendar months, each the sum of its days", heading="Month", empty=_UNUSED
    )


def _stack(tallies: Mapping[str, Tally], names: Sequence[str]) -> tuple[Field, ...]:
    spends = {name: tally.spend for name, tally in tallies.items()}
    parts = [(name, spends.pop(name, Spend())) for name in names[:_STACKED]]
    parts += [("Others", total(spends.values()))] if len(names) > _STACKED else []
    return tuple(
        Field(f"{key}_{number}", name, getattr(spend, figure), unit, column=False)
        for key, figure, unit in _PLOTTED
        for number, (name, spend) in enumerate(parts)
    )


def by_dimension(scope: Scope, dimension: str) -> Collection:
    whole, narrow = scope.tally.spend, not scope.query.collection

    def record(pair: tuple[str, Tally]) -> Record:
        name, tally = pair
        if dimension in ("model", "provider"):
            href = scope.href(name, by=dimension)
        else:
            href = scope.href(**{dimension: name})
        more = (share_field(tally.spend, whole),)
        return _record(name, name, _figures(tally), href, narrow, more, scope.unknown)

    rows = paged(list(scope.ledger.split(dimension).items()), record)
    return Collection.of(rows, _MEANINGS[dimension], heading=dimension.title(), empty=_UNUSED)


def by_profile(everyone: Scope, record_id: str | None = None) -> Collection:
    whole, narrow = everyone.tally.spend, not everyone.query.collection
    tallies = {table.profile.name: everyone.ledger_of(table).tally() for table in everyone.tables}

    def record(name: str) -> Record:
        tally = tallies[name]
        href = everyone.href(record_id if tally.sessions else None, profile=name)
        more = (share_field(tally.spend, whole),)
        return _record(name, name, _figures(tally), href, narrow, more, everyone.unknown)

    names = sorted(tallies, key=lambda name: highest_cost_first(tallies[name].spend))
    definition = "profiles with a readable store, whichever one the page shows"
    return Collection.of(paged(names, record), definition, heading="Profile")


def by_kind(scope: Scope) -> Collection:
    spend = scope.tally.spend
    meanings = (
        "The part of the prompt that no cache served",
        "Prompt served from the cache",
        "Prompt written to the cache",
        "Replies, reasoning included",
    )
    records = []
    for each, meaning in zip(blanked(token_fields(spend), scope.unknown), meanings, strict=True):
        known = isinstance(each.value, int) and spend.total_tokens and not scope.unknown
        share = each.value / spend.total_tokens if known and isinstance(each.value, int) else None
        fields = [
            each._replace(key="tokens", label="Tokens"),
            Field("share", "Share", share, "share"),
        ]
        records.append(Record(each.key, each.label.removesuffix(" tokens"), meaning, fields=fields))
    return Collection.of(rows_of(records), "parts that add up to the total tokens", heading="Part")
