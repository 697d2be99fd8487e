"""Sessions as records, for every domain that lists them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from hermes.portal.domains.parts import Column
from hermes.portal.model import Field, Record, Rows
from hermes.portal.paging import Paged, paged, unknown_last
from hermes.portal.readers.cron.jobs import read_jobs
from hermes.portal.readers.state_db.messages import first_words
from hermes.portal.readers.state_db.session_index import SessionTable
from hermes.portal.readers.state_db.session_rows import Session
from hermes.portal.readers.state_db.spend import UNKNOWN_NAME, Spend
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.schema import Database
from hermes.portal.text.mask import preview
from hermes.portal.text.urls import url

T = TypeVar("T")

TITLE_LENGTH = 90
_OPENINGS_KEPT_SECONDS = 4
_TOKEN_COLUMNS = {"input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"}


class SessionRow(NamedTuple):
    """A session, with the table that holds it."""

    table: SessionTable
    session: Session


def cost_field(
    spend: Spend, key: str = "estimated_cost_usd", label: str = "Cost", href: str = ""
) -> Field:
    """An estimate that says "unpriced" or "included" where a bare zero would mislead."""
    words = "unpriced" if spend.unpriced_tokens else "included" if spend.included_tokens else ""
    words = "not recorded" if spend.uncounted_replies and not spend.unpriced_tokens else words
    hint = "Hermes's stored estimate, side calls included"
    return Field(key, label, spend.cost, "money", href, hint=hint, shown="" if spend.usd else words)


def token_fields(spend: Spend, column: bool = True) -> list[Field]:
    return [
        Field("input_tokens", "Input tokens", spend.input, "tokens", "", column),
        Field("cache_read_tokens", "Cache read tokens", spend.cache_read, "tokens", "", column),
        Field("cache_write_tokens", "Cache write tokens", spend.cache_write, "tokens", "", column),
        Field("output_tokens", "Output tokens", spend.output, "tokens", "", column),
    ]


def unknown_keys(tables: Iterable[SessionTable]) -> frozenset[str]:
    """The keys of the figures that a store has no column for."""
    missing = {column for table in tables for column in table.facts.missing}
    if missing & _TOKEN_COLUMNS:
        missing |= {"total_tokens", "prompt_tokens", "cache_hit_share"}
    return frozenset(missing | ({"api_calls"} if "api_call_count" in missing else set()))


def blanked(fields: Sequence[Field], unknown: frozenset[str]) -> Sequence[Field]:
    """The fields, with no value in those that `unknown_keys` names."""
    if not unknown:
        return fields
    return [each._replace(value=None, shown="") if each.key in unknown else each for each in fields]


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
    runs = {e.id: job for e in own if not e.parent and (job := table.lineage.job.get(e.id))}
    jobs = job_names(context, table) if runs else {}
    found: dict[str, str] = {
        each: preview(jobs.get(job) or f"Job {job}") for each, job in runs.items()
    }
    rest = [each for each in own if each.id not in runs]
    # A continuation opens with a summary, so the chain's first link speaks for it.
    firsts = [table.chain(each.id)[0] for each in rest]
    openings = _openings(context, table, [each for each in firsts if not each.title])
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
        return [first_words(db, each) if count else "" for each, count in wanted]

    try:
        texts = context.store(table.path).read(read) if wanted else []
    except Unreadable:
        texts = [""] * len(wanted)  # the rows are still worth listing
    known.update(zip(wanted, (preview(text, TITLE_LENGTH) for text in texts), strict=True))
    return known


_COLUMNS: tuple[Column[Session], ...] = (
    Column("source", "Source", lambda each: named(each.source)),
    Column("model", "Model", lambda each: named(each.model)),
    Column("provider", "Provider", lambda each: named(each.provider)),
    Column("messages", "Messages", lambda each: each.messages, "count"),
    Column("total_tokens", "Tokens", lambda each: each.spend.total_tokens, "tokens"),
    Column("estimated_cost_usd", "Cost", lambda each: each.spend.cost, "money"),
    Column("started_at", "Started", lambda each: each.started_at, "time"),
    Column("last_active_at", "Last active", lambda each: each.last_active, "time"),
)


def sort_keys(
    columns: Sequence[Column[T]], item: Callable[[SessionRow], T]
) -> dict[str, Callable[[SessionRow], Any]]:
    def key(column: Column[T]) -> Callable[[SessionRow], Any]:
        return lambda row: column.value(item(row))

    return {
        "profile": lambda row: row.table.profile.name,
        **{each.key: key(each) for each in columns},
    }


def fields_of(columns: Sequence[Column[T]], item: T, spend: Spend, *hidden: str) -> list[Field]:
    return [
        cost_field(spend) if each.unit == "money" else each.of(item, each.key not in hidden)
        for each in columns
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
        relation if relation != session.source else "",
        "archived" if session.archived else "",
    ]
    return Record(
        session.id,
        title,
        "",
        [*filter(None, badges), *(["implausible cost"] if session.spend.implausible else [])],
        blanked(fields, unknown),
        href=url("sessions", session.id, profile=None if is_default else profile),
    )
