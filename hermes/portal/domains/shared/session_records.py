"""Sessions as records, for every domain that lists them."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from hermes.portal.model import Field, Record, Rows
from hermes.portal.paging import Paged, paged
from hermes.portal.readers.jobs import read_jobs
from hermes.portal.readers.messages import first_words
from hermes.portal.readers.session_index import SessionTable
from hermes.portal.readers.session_rows import Session
from hermes.portal.readers.spend import UNKNOWN_NAME, Spend
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.schema import Database
from hermes.portal.text.mask import preview
from hermes.portal.text.urls import url

TITLE_LENGTH = 90
_OPENINGS_KEPT_SECONDS = 4
_TOKEN_COLUMNS = {"input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"}


class Held(NamedTuple):
    """A session, with the table that holds it."""

    table: SessionTable
    session: Session


def cost_field(
    spend: Spend, key: str = "estimated_cost_usd", label: str = "Cost", href: str = ""
) -> Field:
    """An estimate that says "unpriced" or "included" where a bare zero would mislead."""
    words = "unpriced" if spend.unpriced_tokens else "included" if spend.included_tokens else ""
    hint = "Hermes's stored estimate, side calls included"
    return Field(key, label, spend.cost, "money", href, hint=hint, shown="" if spend.usd else words)


def token_fields(spend: Spend) -> list[Field]:
    return [
        Field("input_tokens", "Input tokens", spend.input, "tokens"),
        Field("cache_read_tokens", "Cache read tokens", spend.cache_read, "tokens"),
        Field("cache_write_tokens", "Cache write tokens", spend.cache_write, "tokens"),
        Field("output_tokens", "Output tokens", spend.output, "tokens"),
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


def titles(context: Context, held: Sequence[Held]) -> list[str]:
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
    kept: list[Any] = context.shared(("openings", table.path), lambda: [0.0, {}])
    if time.monotonic() > kept[0]:
        kept[:] = time.monotonic() + _OPENINGS_KEPT_SECONDS, {}
    known: dict[tuple[str, int], str] = kept[1]
    wanted = [key for key in map(_opening_key, sessions) if key not in known]

    def read(db: Database) -> list[str]:
        return [first_words(db, each) if count else "" for each, count in wanted]

    try:
        texts = context.store(table.path).read(read) if wanted else []
    except Unreadable:
        texts = [""] * len(wanted)  # the rows are still worth listing
    known.update(zip(wanted, (preview(text, TITLE_LENGTH) for text in texts), strict=True))
    return known


SORT_KEYS: dict[str, Callable[[Held], Any]] = {
    "title": lambda held: held.session.title or None,
    "profile": lambda held: held.table.profile.name,
    "source": lambda held: held.session.source,
    "model": lambda held: held.session.model,
    "started_at": lambda held: held.session.started_at,
    "messages": lambda held: held.session.messages,
    "total_tokens": lambda held: held.session.spend.total_tokens,
    "estimated_cost_usd": lambda held: held.session.spend.cost,
}


def session_rows(context: Context, table: SessionTable, sessions: Sequence[Session]) -> Rows:
    """Some sessions of one profile, in the order given."""
    return held_rows(context, paged(sessions, partial(Held, table)))


def held_rows(context: Context, held: Paged[Held], labelled: bool = False) -> Rows:
    """With `labelled`, each row shows its profile."""

    def records(page: Sequence[Held]) -> list[Record]:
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

    return held.sortable(SORT_KEYS).map(records)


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
    fields = [
        Field("profile", "Profile", profile, column=labelled),
        Field("source", "Source", named(session.source)),
        Field("model", "Model", named(session.model), column=not labelled),
        Field("provider", "Provider", named(session.provider), column=False),
        Field("messages", "Messages", session.messages, "count"),
        Field("total_tokens", "Tokens", session.spend.total_tokens, "tokens"),
        cost_field(session.spend),
        Field("started_at", "Started", session.started_at, "time"),
        Field("last_active_at", "Last active", session.last_active, "time", column=False),
        Field("parent", "Parent", session.parent or None, column=False),
        Field("relation", "Relation", relation, column=False),
        Field("job", "Job", job, column=False),
    ]
    badges = [relation if relation != session.source else "", "archived" * session.archived]
    return Record(
        session.id,
        title,
        "",
        [*filter(None, badges), *(["implausible cost"] if session.spend.implausible else [])],
        blanked(fields, unknown),
        href=url("sessions", session.id, profile=None if is_default else profile),
    )
