"""Sessions and their cost as records, and the snapshot of every `state.db` that domains share."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, timedelta
from functools import lru_cache, partial
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, TypeVar

from hermes.portal.domains.base import SnapshotDomain
from hermes.portal.domains.parts import Column
from hermes.portal.model import Collection, Field, Paged, Record, Rows, Source, paged, unknown_last
from hermes.portal.query import Query
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable, common_failure
from hermes.portal.sources.files import source
from hermes.portal.sources.home import Profile
from hermes.portal.sources.jobs import read_jobs
from hermes.portal.sources.sqlite import Database
from hermes.portal.store.ledger import tally_of_days
from hermes.portal.store.messages import first_words
from hermes.portal.store.session_index import SessionTable, unknown_keys
from hermes.portal.store.session_rows import Session
from hermes.portal.store.session_table import Tables, session_table, session_tables
from hermes.portal.store.spend import UNKNOWN_NAME, Spend
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import money, plural
from hermes.portal.text.urls import url

T = TypeVar("T")
Stores = Tables

COST, ESTIMATE = "completed_cost_usd", "estimated_cost_usd"
COST_HINT = (
    "Hermes's estimate, side calls included. Where it stored no cost, known prices are used;"
    " * marks a cost that uses your prices in settings.toml"
)
TITLE_LENGTH = 90
_OPENINGS_KEPT_SECONDS = 4
TREND_RUNS = 7
_FIRST_CHAT = "Hermes creates it with the profile's first chat."
PERIOD_OPTIONS = [
    ("1", "Today"),
    ("7", "Last 7 days"),
    ("30", "Last 30 days"),
    ("90", "Last 90 days"),
]


class SessionRow(NamedTuple):
    """A session, with the table that holds it."""

    table: SessionTable
    session: Session


def cost_field(spend: Spend, key: str = COST, label: str = "Cost", href: str = "") -> Field:
    """The one cost, in words where a bare zero would mislead."""
    shown = ""
    if spend.own_price_tokens and spend.cost is not None:
        shown = f"{money(spend.usd)}*"
    elif not spend.usd and spend.unpriced_tokens:
        shown = "unpriced"
    elif not spend.usd and spend.uncounted_replies:
        shown = "not recorded"
    elif not spend.usd and spend.included_tokens:
        shown = "included"
    return Field(key, label, spend.cost, "money", href, hint=COST_HINT, shown=shown)


def cost_fields(spend: Spend | None, label: str = "Cost", href: str = "") -> list[Field]:
    """The cost that pages show, and Hermes's own estimate for scripts. None is unknown."""
    cost = Field(COST, label, None, "money", href)
    if spend is not None:
        cost = cost_field(spend, COST, label, href)
    estimate = None if spend is None else spend.estimate
    return [cost, Field(ESTIMATE, "Hermes's estimate", estimate, "money", column=False)]


def cost_columns(spend_of: Callable[[T], Spend]) -> tuple[Column[T], ...]:
    return (
        Column(COST, "Cost", lambda item: spend_of(item).cost, "money"),
        Column(ESTIMATE, "Hermes's estimate", lambda item: spend_of(item).estimate, "money"),
    )


def cost_text(spend: Spend) -> str:
    """The cost for a sentence, where a * would explain nothing."""
    if spend.own_price_tokens and spend.cost is not None:
        return f"{money(spend.usd)} (with your prices)"
    return cost_field(spend).shown or money(spend.usd)


def token_fields(spend: Spend, column: bool = True) -> list[Field]:
    return [
        Field("input_tokens", "Input tokens", spend.input, "tokens", "", column),
        Field("cache_read_tokens", "Cache read tokens", spend.cache_read, "tokens", "", column),
        Field("cache_write_tokens", "Cache write tokens", spend.cache_write, "tokens", "", column),
        Field("output_tokens", "Output tokens", spend.output, "tokens", "", column),
    ]


def blanked(fields: Sequence[Field], unknown: frozenset[str]) -> Sequence[Field]:
    """The fields, with no value in those that `unknown_keys` names."""
    if not unknown:
        return fields
    return [
        field._replace(value=None, shown="") if field.key in unknown else field for field in fields
    ]


def job_names(context: Context, table: SessionTable) -> dict[str, str]:
    return {job.id: job.name for job in read_jobs(context, table.profile.path).jobs}


def titles(context: Context, held: Sequence[SessionRow]) -> list[str]:
    """For each: its title, else its job's name, else the first words that a person typed."""
    untitled: dict[SessionTable, list[Session]] = {}
    for table, session in held:
        if not session.title:
            untitled.setdefault(table, []).append(session)
    found = {table: _stand_ins(context, table, own) for table, own in untitled.items()}
    return [
        _shown_title(session.title) if session.title else found[table][session.id]
        for table, session in held
    ]


@lru_cache(maxsize=512)
def _shown_title(title: str) -> str:
    return preview(title, 200)


def _stand_ins(context: Context, table: SessionTable, own: Sequence[Session]) -> dict[str, str]:
    runs = {
        session.id: job
        for session in own
        if not session.parent and (job := table.lineage.job.get(session.id))
    }
    jobs = job_names(context, table) if runs else {}
    found: dict[str, str] = {
        name: preview(jobs.get(job) or f"Job {job}") for name, job in runs.items()
    }
    rest = [session for session in own if session.id not in runs]
    # A continuation opens with a summary, so the chain's first link speaks for it.
    firsts = [table.chain(session.id)[0] for session in rest]
    openings = _openings(context, table, [first for first in firsts if not first.title])
    for session, first in zip(rest, firsts, strict=True):
        words = preview(first.title, 200) or openings[_opening_key(first)]
        found[session.id] = words or ("Untitled" if session.messages else "Empty session")
    return found


def _opening_key(session: Session) -> tuple[str, int]:
    return session.id, min(session.messages, 10)


def _openings(
    context: Context, table: SessionTable, sessions: Sequence[Session]
) -> dict[tuple[str, int], str]:
    known: dict[tuple[str, int], str]
    known = context.cache.get(("openings", table.path), dict, max_age=_OPENINGS_KEPT_SECONDS)
    wanted = [key for key in map(_opening_key, sessions) if key not in known]

    def read(db: Database) -> list[str]:
        return [first_words(db, name) if count else "" for name, count in wanted]

    try:
        texts = context.store(table.path).read(read) if wanted else []
    except Unreadable:
        texts = [""] * len(wanted)  # the rows are still worth listing
    known.update(zip(wanted, (preview(text, TITLE_LENGTH) for text in texts), strict=True))
    return known


_COLUMNS: tuple[Column[Session], ...] = (
    Column("source", "Source", lambda session: named(session.source)),
    Column("model", "Model", lambda session: named(session.model)),
    Column("provider", "Provider", lambda session: named(session.provider)),
    Column("messages", "Messages", lambda session: session.messages, "count"),
    Column("total_tokens", "Tokens", lambda session: session.spend.total_tokens, "tokens"),
    *cost_columns(attrgetter("spend")),
    Column("started_at", "Started", lambda session: session.started_at, "time"),
    Column("last_active_at", "Last active", lambda session: session.last_active, "time"),
)


def sort_keys(
    columns: Sequence[Column[T]], item: Callable[[SessionRow], T]
) -> dict[str, Callable[[SessionRow], Any]]:
    def key(column: Column[T]) -> Callable[[SessionRow], Any]:
        return lambda row: column.value(item(row))

    return {
        "profile": lambda row: row.table.profile.name,
        **{column.key: key(column) for column in columns},
    }


def fields_of(columns: Sequence[Column[T]], item: T, spend: Spend, *hidden: str) -> list[Field]:
    return [
        cost_field(spend)
        if column.key == COST
        else column.of(item, column.key not in (*hidden, ESTIMATE))
        for column in columns
    ]


SORT_KEYS = sort_keys(_COLUMNS, lambda row: row.session)


def session_rows(context: Context, table: SessionTable, sessions: Sequence[Session]) -> Rows:
    """Some sessions of one profile, in the order given."""
    return listed_rows(context, paged(sessions, partial(SessionRow, table)))


def listed_rows(context: Context, held: Paged[SessionRow], labelled: bool = False) -> Rows:
    """With `labelled`, each row shows its profile."""

    def records(page: Sequence[SessionRow]) -> list[Record]:
        return [
            _record(
                session,
                title,
                table.profile.name,
                labelled,
                table.lineage.relation.get(session.id),
                table.lineage.job.get(session.id),
                unknown_keys([table]),
                context.default_profile == table.profile.name,
            )
            for (table, session), title in zip(page, titles(context, page), strict=True)
        ]

    return sortable(context, held, SORT_KEYS).map(records)


def sortable(
    context: Context, held: Paged[SessionRow], keys: Mapping[str, Callable[[SessionRow], Any]]
) -> Paged[SessionRow]:
    """Also by the title that is shown, which for some must be read from their messages."""

    def by_title(descending: bool) -> Paged[SessionRow]:
        titled = list(zip(held.map(partial(titles, context)), held, strict=True))
        return paged(unknown_last(titled, itemgetter(0), descending), itemgetter(1))

    return Paged(held.total, held.fetch, {**held.sortable(keys).orders, "title": by_title})


def named(name: str) -> str | None:
    return None if name == UNKNOWN_NAME else name


# Kept by value, so a row that has not changed is masked and drawn once.
@lru_cache(maxsize=512)
def _record(
    session: Session,
    title: str,
    profile: str,
    labelled: bool,
    relation: str | None,
    job: str | None,
    unknown: frozenset[str],
    is_default: bool,
) -> Record:
    hidden = "provider", "last_active_at"
    fields = [
        Field("profile", "Profile", profile, column=labelled),
        *fields_of(_COLUMNS, session, session.spend, *hidden),
        Field("parent", "Parent", session.parent or None, column=False),
        Field("relation", "Relation", relation, column=False),
        Field("job", "Job", job, column=False),
    ]
    badges = [
        relation if relation and relation != session.source else "",
        "archived" if session.archived else "",
        "implausible cost" if session.spend.implausible else "",
    ]
    return Record(
        session.id,
        title,
        "",
        badges,
        blanked(fields, unknown),
        href=url("sessions", session.id, profile=None if is_default else profile),
    )


class StoreDomain(SnapshotDomain[Stores]):
    per_profile = True
    live = True

    def read(self) -> Stores:
        return session_tables(self.context)

    def sources(self, query: Query) -> list[Source]:
        return [
            source(f"{profile.name} state.db", profile.store_path) for profile in self.chosen(query)
        ]

    def tables(self, stores: Stores, query: Query) -> list[SessionTable]:
        """The readable stores that the query covers. With none, it raises the reason."""
        covered = self._covered(stores, query)
        errors = (store if isinstance(store, Unreadable) else None for store in covered)
        if error := common_failure(errors):
            advice = _FIRST_CHAT if error.missing else "`hermes-portal doctor` may tell more."
            raise Unreadable(error.path, error.cause, missing=error.missing, advice=advice)
        return [store for store in covered if isinstance(store, SessionTable)]

    @abstractmethod
    def figure_of(self, tables: Sequence[SessionTable], query: Query) -> Field:
        """The headline figure alone, which is far cheaper than the overview."""

    def figure(self, snapshot: Stores, query: Query) -> Field:
        try:
            return self.figure_of(self.tables(snapshot, query), query)
        except Unreadable:
            return Field(self.headline, self.title, None)

    def notes(self, stores: Stores, query: Query) -> list[str]:
        """What the figures leave out."""
        return [note for store in self._covered(stores, query) for note in store_notes(store)]

    def left_out(self, stores: Stores, query: Query) -> list[str]:
        return unread(self._covered(stores, query))

    def _covered(self, stores: Stores, query: Query) -> list[SessionTable | Unreadable]:
        name = self.shown_profile(query)
        return [store for profile, store in stores.items() if name in ("*", profile)]


def readable(stores: Stores) -> list[SessionTable]:
    return [store for store in stores.values() if isinstance(store, SessionTable)]


def unread(stores: Iterable[SessionTable | Unreadable]) -> list[str]:
    """Why the figures lack some of these stores."""
    return [
        note for store in stores if isinstance(store, Unreadable) for note in store_notes(store)
    ]


def store_notes(store: SessionTable | Unreadable) -> Sequence[str]:
    if isinstance(store, Unreadable):
        return [] if store.missing else [f"{store.path}: {store.cause}. It is left out."]
    odd = (
        f"{store.path}: {column} makes no sense in {plural(len(ids), 'session')}, such as"
        f" {ids[0]}, and is left out there."
        for column, ids in store.lineage.odd.items()
    )
    return (*store.facts.notes, *odd)


def per_run_field(table: SessionTable, spend: Spend, runs: Sequence[str]) -> Field:
    """An unpriced run would pull the mean down as if it were free."""
    if spend.unpriced_tokens or spend.uncounted_replies:
        runs = [run for run in runs if table.sessions[run].spend.cost is not None]
    value = spend.usd / len(runs) if spend.cost is not None and runs else None
    hint = "Cost divided by the runs that have a price"
    return Field("cost_per_run_usd", "Per run", value, "money", hint=hint)


def trend_field(table: SessionTable, job_id: str) -> Field:
    """The newest runs' cost against that of as many before them."""
    ids = table.lineage.runs.get(job_id, [])
    size = min(TREND_RUNS, len(ids) // 2)
    spends = [table.spend_with_children(run) for run in ids[: size * 2]]
    hint = f"The cost of the last {TREND_RUNS} runs against the {TREND_RUNS} before, or fewer"
    if unpriced := sum(bool(spend.unpriced_tokens or spend.cost is None) for spend in spends):
        return Field("trend", "Trend", None, "share", hint=hint, shown=f"{unpriced} unpriced")
    newer, older = (sum(spend.usd for spend in own) for own in (spends[:size], spends[size:]))
    change = round(newer / older - 1, 4) if older else None
    shown = "" if change is None else "steady" if abs(change) < 0.005 else f"{change:+,.0%}"
    return Field("trend", "Trend", change, "share", hint=hint, shown=shown)


def recent_cost_field(context: Context, profile: Profile, job_id: str, days: int) -> Field:
    key, label = f"cost_{days}_days_usd", f"Cost, {days} days"
    try:
        table = session_table(context, profile)
    except Unreadable:
        return Field(key, label, None, "money")
    first = table.zone.day(context.now()) - timedelta(days - 1)
    spend = table.ledger.narrowed("job", job_id).between(first, None).tally().spend
    href = context.href("usage", None, profile.name, job=job_id, days=days)
    return blanked([cost_field(spend, key, label, href)], unknown_keys([table]))[0]


def job_cost_fields(context: Context, table: SessionTable, job_id: str) -> list[Field]:
    """All-time cost, that of the last 30 days, cost per run and trend."""
    ledger, profile = table.ledger.narrowed("job", job_id), table.profile.name
    spend = ledger.tally().spend
    fields = [
        *cost_fields(spend, href=context.href("usage", None, profile, job=job_id)),
        recent_cost_field(context, table.profile, job_id, 30),
        per_run_field(table, spend, table.lineage.runs.get(job_id, ())),
        trend_field(table, job_id),
    ]
    return list(blanked(fields, unknown_keys([table])))


def job_cost_trend(context: Context, table: SessionTable, job_id: str) -> Collection:
    """The job's spend by day, as a chart."""
    by_day = table.ledger.narrowed("job", job_id).by_day()

    def record(on: date) -> Record:
        day, tally = on.isoformat(), tally_of_days(by_day[on])
        fields = [
            Field("sessions", "Sessions", tally.sessions, "count"),
            Field("total_tokens", "Tokens", tally.spend.total_tokens, "tokens"),
            *cost_fields(tally.spend),
        ]
        href = context.href("usage", day, table.profile.name, job=job_id)
        return Record(day, day, fields=blanked(fields, unknown_keys([table])), href=href)

    return Collection.of(
        paged(list(filter(None, by_day)), record),
        "days on which the job or its subagents used a model",
        display="series",
        plot=[COST, "total_tokens"],
        heading="Day",
        empty="This job has used no model.",
        sources=[source("state.db", table.path)],
    )
