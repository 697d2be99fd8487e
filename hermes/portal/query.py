"""What a request asks for: filters, paging and order, checked once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import Literal

from hermes.portal.text.times import UTC_ZONE, Zone, since_moment
from hermes.portal.text.urls import with_query

DEFAULT_LIMIT, MAX_LIMIT = 50, 500
MAX_VALUE_LENGTH = 1000
MAX_DAYS = 36_500
_EVERYWHERE = ("collection", "limit", "offset", "sort", "compact", "bom")


class BadQuery(ValueError):
    """A parameter is malformed. The message names it."""


class DoesNotApply(BadQuery):
    """A sort or a collection that this list lacks, as after a change of filter."""

    def __init__(self, key: str, reason: str) -> None:
        super().__init__(reason)
        self.key = key


@dataclass(frozen=True)
class Filter:
    """A query parameter, declared once for the server, the pickers and the manual."""

    key: str
    label: str
    help: str
    kind: Literal["text", "number", "date", "since"] = "text"
    control: Literal["menu", "box", "none"] = "menu"  # a menu's options come from the domain
    repeats: bool = False
    where: Literal["list", "record", "both"] = "list"
    choices: Sequence[str] = ()  # when only these values make sense
    most: int = 2**62
    blank: str = "All"  # the label of a menu's empty choice


PROFILE = Filter("profile", "Profile", "One profile, or `*` for all", control="none", where="both")
DAYS = Filter("days", "Period", "The last N days, today included", "number", most=MAX_DAYS)
FROM = Filter("from", "From", "The first day, as YYYY-MM-DD", "date", "box")
SINCE_FORMS = "90m, 8h, 7d, a date, a date and time, or all"
SINCE = Filter("since", "Since", "`90m`, `8h`, `7d`, a date, a date and time, or `all`", "since")
TO = Filter("to", "To", "The last day, as YYYY-MM-DD", "date", "box")


@dataclass(frozen=True)
class Query:
    filters: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    collection: str = ""
    limit: int | None = None
    offset: int | None = None
    sort: str = ""  # a field key, with "-" in front for descending
    suffix: str = ".json"  # the layout that links to further pages keep; "" is HTML
    ignored: tuple[str, ...] = ()  # parameters that mean nothing at this address
    compact: bool = False  # JSON with ids and values only

    def get(self, key: str) -> str:
        return self.filters.get(key, ("",))[0]

    def all(self, key: str) -> tuple[str, ...]:
        return self.filters.get(key, ())

    def number(self, key: str) -> int | None:
        return int(self.get(key)) if key in self.filters else None

    def day(self, key: str) -> date | None:
        return date.fromisoformat(self.get(key)) if key in self.filters else None

    def where(self, **filters: str) -> "Query":
        """The same query with filters set, or removed when given as blank."""
        merged = {**self.filters, **{key: (value,) for key, value in filters.items()}}
        kept = {key: values for key, values in merged.items() if values[0]}
        return replace(self, filters=kept)

    def pairs(self) -> list[tuple[str, str]]:
        return [(key, value) for key, values in self.filters.items() for value in values]

    def url(self, path: str, **paging: object) -> str:
        """The path with these filters and the given paging parameters."""
        extra = [(key, str(value)) for key, value in paging.items() if value not in (None, "")]
        return with_query(path, self.pairs() + extra)


def parse_query(
    pairs: Iterable[tuple[str, str]], declared: Sequence[Filter], suffix: str = ".json"
) -> Query:
    """Check a request's parameters. Blank values are dropped, and undeclared keys only noted."""
    given: dict[str, list[str]] = {}
    for key, value in pairs:
        if value.strip():
            given.setdefault(key, []).append(value.strip())
    filters = {}
    for wanted in declared:
        if values := given.get(wanted.key):
            kept = dict.fromkeys(values if wanted.repeats else values[:1])
            filters[wanted.key] = tuple(_checked(wanted, value) for value in kept)
    if "from" in filters and "to" in filters and filters["from"] > filters["to"]:
        raise BadQuery("from must not be later than to")
    first = {key: values[0] for key, values in given.items()}
    limit = min(_whole("limit", first["limit"], 1), MAX_LIMIT) if "limit" in first else None
    offset = _whole("offset", first["offset"], 0) if "offset" in first else None
    ignored = tuple(key[:40] for key in given if key not in filters and key not in _EVERYWHERE)
    collection, sort, compact = (first.get(key, "") for key in ("collection", "sort", "compact"))
    return Query(
        filters, collection, limit, offset, sort, suffix, ignored[:20], compact not in ("", "0")
    )


def _checked(declared: Filter, value: str) -> str:
    key = declared.key
    if len(value) > MAX_VALUE_LENGTH:
        raise BadQuery(f"{key} is longer than {MAX_VALUE_LENGTH:,} characters")
    if declared.kind == "number" and _whole(key, value, 1) > declared.most:
        raise BadQuery(f"{key} must be at most {declared.most:,}")
    if declared.kind == "date" and not is_day(value):
        raise BadQuery(f"{key} must be a date such as 2026-05-31, not {value!r}")
    if declared.kind == "since" and since_moment(value, 0, UTC_ZONE) is None:
        raise BadQuery(f"{key} must be {SINCE_FORMS}, not {value!r}")
    if not declared.choices:
        return value
    for choice in declared.choices:
        if choice.casefold() == value.casefold():
            return choice
    raise BadQuery(f"{key} must be one of {', '.join(declared.choices)}, not {value!r}")


def is_day(text: str) -> bool:
    try:
        return date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False


def _whole(key: str, value: str, least: int) -> int:
    if not (value.isascii() and value.isdigit() and len(value) <= 18) or int(value) < least:
        raise BadQuery(f"{key} must be a whole number from {least} up, not {value!r}")
    return int(value)


def period(query: Query, zone: Zone, now: float) -> tuple[date | None, date | None]:
    """The first and last day that `days`, `from` and `to` allow."""
    first, days = query.day("from"), query.number("days")
    if days:
        first = max(first or date.min, zone.day(now) - timedelta(days - 1))
    return first, query.day("to")


def moments(query: Query, zone: Zone, now: float) -> tuple[float, float] | None:
    """The period as the moments at which it begins and ends; None for all time."""
    first, last = period(query, zone, now)
    if not (first or last):
        return None
    return midnight(first or date.min, zone), midnight(last or date.max, zone, days_later=1)


def midnight(day: date, zone: Zone, days_later: int = 0) -> float:
    """A day far outside the years that we read would overflow."""
    return zone.midnight(min(max(day, date(1999, 1, 1)), date(2102, 1, 1)) + timedelta(days_later))


def within(span: tuple[float, float] | None, moment: float | None) -> bool:
    return not span or (moment is not None and span[0] <= moment < span[1])
