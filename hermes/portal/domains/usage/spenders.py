"""Who spent it: sessions, conversations and cron jobs."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice

from hermes.portal.domains.shared.job_cost import per_run_field, trend_field
from hermes.portal.domains.shared.session_records import (
    SessionRow,
    blanked,
    cost_field,
    job_names,
    named,
    titles,
)
from hermes.portal.domains.usage.scope import Scope
from hermes.portal.domains.usage.splits import share_field
from hermes.portal.model import Collection, Field, Record, Rows
from hermes.portal.paging import Paged, paged
from hermes.portal.readers.state_db.ledger import highest_cost_first
from hermes.portal.readers.state_db.session_index import SessionTable
from hermes.portal.readers.state_db.session_rows import Session
from hermes.portal.readers.state_db.spend import Spend, total
from hermes.portal.readers.state_db.tally import Share, Tally
from hermes.portal.text.urls import url


def top_sessions(scope: Scope) -> Collection:
    ledger = scope.ledger
    resumable: dict[int, Iterator[Share]] = {}  # so that an export walks the list once

    def fetch(offset: int, limit: int) -> list[Share]:
        rest = resumable.pop(offset, None) or islice(ledger.shares(), offset, None)
        resumable[offset + limit] = rest
        return list(islice(rest, limit))

    shares = Paged(ledger.tally().sessions, fetch)
    definition = "sessions, each with its spend under these filters, the highest cost first"
    return Collection.of(_rows(scope, shares), definition, heading="Session", empty="None yet.")


def conversation_shares(scope: Scope) -> list[Share]:
    """Spend by chat or cron run, with its subagents and continuations; the highest cost first."""
    grouped: dict[tuple[str, str], list[Spend]] = {}
    for table in scope.tables:
        for profile, session, spend in scope.ledger_of(table).shares():
            grouped.setdefault((profile, table.lineage.owner(session)), []).append(spend)
    shares = (Share(*key, total(spends)) for key, spends in grouped.items())
    return sorted(shares, key=lambda share: highest_cost_first(share.spend))


def by_conversation(scope: Scope) -> Collection:
    rows = _rows(scope, paged(conversation_shares(scope), lambda share: share))
    definition = "chats and cron runs, each with its subagents and continuations"
    return Collection.of(rows, definition, heading="Conversation", empty="None.")


def row_of(scope: Scope, share: Share) -> SessionRow:
    table = scope.table(share.profile)
    return SessionRow(table, table.sessions[share.session])


def _rows(scope: Scope, shares: Paged[Share]) -> Rows:
    def records(page: Sequence[Share]) -> list[Record]:
        held = [row_of(scope, share) for share in page]
        labelled, default = len(scope.tables) > 1, scope.context.default_profile
        return [
            _record(share, each.session, title, share.profile == default, labelled, scope.unknown)
            for share, each, title in zip(page, held, titles(scope.context, held), strict=True)
        ]

    return shares.sortable(
        {
            "estimated_cost_usd": lambda share: share.spend.cost,
            "total_tokens": lambda share: share.spend.total_tokens,
            "api_calls": lambda share: share.spend.calls,
            "started_at": lambda share: row_of(scope, share).session.started_at,
        }
    ).map(records)


@lru_cache(maxsize=256)
def _record(
    share: Share,
    session: Session,
    title: str,
    is_default: bool,
    labelled: bool,
    unknown: frozenset[str],
) -> Record:
    fields = [
        Field("profile", "Profile", share.profile, column=labelled),
        Field("source", "Source", named(session.source)),
        Field("model", "Model", named(session.model), column=not labelled),
        Field("started_at", "Started", session.started_at, "time"),
        Field("api_calls", "API calls", share.spend.calls, "count"),
        Field("total_tokens", "Tokens", share.spend.total_tokens, "tokens"),
        cost_field(share.spend),
    ]
    badges = ["implausible cost"] if session.spend.implausible else []
    href = url("sessions", session.id, profile=None if is_default else share.profile)
    return Record(session.id, title, "", badges, blanked(fields, unknown), href=href)


def by_job(scope: Scope) -> Collection:
    whole = scope.tally.spend
    jobs = [
        (table, job, tally)
        for table in scope.tables
        for job, tally in scope.ledger_of(table).split("job").items()
    ]
    jobs.sort(key=lambda each: highest_cost_first(each[2].spend))
    names = {table: job_names(scope.context, table) for table in {each[0] for each in jobs}}

    def record(each: tuple[SessionTable, str, Tally]) -> Record:
        table, job, tally = each
        runs, name, profile = runs_of(scope, table, job), names[table].get(job), table.profile.name
        fields = [
            Field("profile", "Profile", profile, column=len(scope.tables) > 1),
            Field(
                "runs",
                "Runs",
                len(runs),
                "count",
                scope.context.href("sessions", None, profile, job=job),
            ),
            Field("total_tokens", "Tokens", tally.spend.total_tokens, "tokens"),
            per_run_field(table, tally.spend, runs),
            trend_field(table, job),
            cost_field(tally.spend, href=scope.href(job=job, profile=profile)),
            share_field(tally.spend, whole)._replace(column=False),
        ]
        return Record(
            job,
            name or f"Job {job}",
            badges=[] if name else ["deleted"],
            fields=blanked(fields, scope.unknown),
            href=scope.context.href("cron", job, profile),
        )

    definition = "cron jobs with a run, deleted ones and each run's subagents included"
    empty = "No cron job has used a model."
    return Collection.of(paged(jobs, record), definition, heading="Job", empty=empty)


def runs_of(scope: Scope, table: SessionTable, job: str) -> Sequence[str]:
    """The job's runs that have spend of their own under the filters."""
    runs, ledger = table.lineage.runs.get(job, []), scope.ledger_of(table)
    if ledger is table.ledger:
        return runs
    spenders = (each for day in ledger.narrowed("job", job).days for each in day.entries)
    return list(set(map(table.lineage.owner, spenders)))
