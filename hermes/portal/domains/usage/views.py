"""Spend split by day, model, source and more, and who spent it. Each split adds up."""

from bisect import bisect_left, bisect_right
from calendar import monthrange
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date
from functools import lru_cache, partial

from hermes.portal.domains.shared.sessions import (
    COST,
    ESTIMATE,
    SessionRow,
    blanked,
    cost_field,
    cost_fields,
    job_names,
    named,
    per_run_field,
    titles,
    token_fields,
    trend_field,
)
from hermes.portal.domains.usage.reader import WITH_PAGES, Scope
from hermes.portal.model import (
    Collection,
    Count,
    Field,
    Paged,
    Record,
    Rows,
    paged,
    rows_of,
    streamed,
)
from hermes.portal.store.ledger import (
    Day,
    Share,
    Tally,
    highest_cost_first,
    sums_of_days,
    tally_of_days,
)
from hermes.portal.store.message_scan import ToolUse, scan_of
from hermes.portal.store.session_index import SessionTable
from hermes.portal.store.session_rows import Session
from hermes.portal.store.spend import Spend, total
from hermes.portal.text.times import exact_time
from hermes.portal.text.urls import url

ALLOCATION = (
    "An allocation: Hermes stores no spend by day, so what a session spent on each model is"
    " shared among the days on which it used that model, by its replies on each."
)
_STACKED = 5
_MEANINGS = {
    "model": "models used, by usage rows; what those leave stays with the session's model",
    "provider": "providers billed, by usage rows; what those leave stays with the session's",
    "source": "places that sessions came from",
    "task": "tasks: the main loop, and each kind of side call",
    "folder": "working folders of sessions",
}
_UNUSED = "No model has been used yet."


def share_field(spend: Spend, whole: Spend) -> Field:
    value = round(spend.usd / whole.usd, 4) if whole.usd and spend.cost is not None else None
    return Field("cost_share", "Share", value, "share", hint="Of the cost")


# Kept by value, so a row that has not changed is masked and drawn once. Without these caches and
# the tools by day, the page takes a fifth longer or more.
@lru_cache(maxsize=128)
def _split_record(
    name: str,
    title: str,
    tally: Tally,
    href: str,
    narrow: bool,
    more: tuple[Field, ...],
    unknown: frozenset[str],
) -> Record:
    """A `narrow` table shows only the main figures."""
    spend, without_price = tally.spend, tally.without_price
    fields = [
        Field("sessions", "Sessions", tally.sessions, "count", column=not narrow),
        Field("api_calls", "API calls", spend.calls, "count", column=not narrow),
        Field("total_tokens", "Tokens", spend.total_tokens, "tokens"),
        Field("cache_hit_share", "Cache hits", spend.cache_share, "share", column=not narrow),
        *cost_fields(spend),
        *token_fields(spend, column=False),
        *more,
        Field("unpriced_sessions", "No stored cost", tally.unpriced, "count", column=False),
        Field("included_sessions", "Included", tally.included, "count", column=False),
    ]
    is_partial = without_price and spend.usd and spend.unpriced_tokens
    badges = [f"+ {without_price:,} unpriced"] if is_partial else []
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
    description = f"Days in {zones}, shared out by each session's replies." if zones else ""
    if scope.has_start:
        first = scope.tables[0]
        description += f" Only replies since {exact_time(scope.start(first), first.zone)} count."
    return Collection.of(
        paged(list(scope.ledger.by_day().items()), record),
        f"days with a session, in {zones or 'no zone'}. {ALLOCATION}",
        description=description,
        display="series",
        plot=[field.key for field in _stack({}, names)],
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
    parts = _stack({key[1]: tally for key, tally in sums.items() if key[0] == dimension}, names)
    return _split_record(name, title, tally_of_days(days), href, False, parts, unknown)


def by_month(scope: Scope) -> Collection:
    narrow, query = not scope.query.collection, scope.query

    def record(pair: tuple[date | None, Tally]) -> Record:
        first, tally = pair
        name, title, href = "unknown", "Unknown month", ""
        if first:
            last = first.replace(day=monthrange(first.year, first.month)[1])
            name, title = first.isoformat()[:7], f"{first:%B %Y}"
            first, last = max(first, query.day("from") or first), min(last, query.day("to") or last)
            href = scope.href(**{"from": first.isoformat(), "to": last.isoformat()})
        return _split_record(name, title, tally, href, narrow, (), scope.unknown)

    rows = paged(list(scope.ledger.by_month().items()), record)
    return Collection.of(
        rows, "calendar months, each the sum of its days", heading="Month", empty=_UNUSED
    )


def _stack(tallies: Mapping[str, Tally], names: Sequence[str]) -> tuple[Field, ...]:
    spends = {name: tally.spend for name, tally in tallies.items()}
    parts = [(name, spends.pop(name, Spend())) for name in names[:_STACKED]]
    parts += [("Others", total(spends.values()))] if len(names) > _STACKED else []
    costs, tokens = [], []
    for number, (name, spend) in enumerate(parts):
        shown = cost_field(spend).shown
        costs.append(Field(f"part_{number}", name, spend.usd, "money", column=False, shown=shown))
        tokens.append(Field(f"tokens_{number}", name, spend.total_tokens, "tokens", column=False))
    return (*costs, *tokens)


def _part_record(scope: Scope, name: str, tally: Tally, href: str) -> Record:
    narrow, share = not scope.query.collection, share_field(tally.spend, scope.tally.spend)
    return _split_record(name, name, tally, href, narrow, (share,), scope.unknown)


def by_dimension(scope: Scope, dimension: str) -> Collection:
    tallies = scope.ledger.split(dimension)

    def record(name: str) -> Record:
        has_page = dimension in WITH_PAGES
        href = scope.href(name, by=dimension) if has_page else scope.href(**{dimension: name})
        return _part_record(scope, name, tallies[name], href)

    rows = paged(list(tallies), record)
    return Collection.of(rows, _MEANINGS[dimension], heading=dimension.title(), empty=_UNUSED)


def by_profile(everyone: Scope, record_id: str | None) -> Collection:
    tallies = {table.profile.name: ledger.tally() for table, ledger in everyone.ledgers.items()}

    def record(name: str) -> Record:
        href = everyone.href(record_id if tallies[name].sessions else None, profile=name)
        return _part_record(everyone, name, tallies[name], href)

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
    whole = None if scope.unknown else spend.total_tokens
    records = []
    for field, meaning in zip(blanked(token_fields(spend), scope.unknown), meanings, strict=True):
        share = field.value / whole if whole and isinstance(field.value, int) else None
        tokens = field._replace(key="tokens", label="Tokens")
        fields = [tokens, Field("share", "Share", share, "share")]
        name = field.label.removesuffix(" tokens")
        records.append(Record(field.key, name, meaning, fields=fields))
    return Collection.of(rows_of(records), "parts that add up to the total tokens", heading="Part")


def top_sessions(scope: Scope) -> Collection:
    shares = streamed(scope.ledger.tally().sessions, scope.ledger.shares)
    definition = "sessions, each with its spend under these filters, the highest cost first"
    return Collection.of(_rows(scope, shares), definition, heading="Session", empty="None yet.")


def conversation_shares(scope: Scope) -> list[Share]:
    """Spend by chat or cron run, with its subagents and continuations; the highest cost first."""
    grouped: dict[tuple[str, str], list[Spend]] = {}
    for table, ledger in scope.ledgers.items():
        for profile, session, spend in ledger.shares():
            grouped.setdefault((profile, table.lineage.owner(session)), []).append(spend)
    shares = (Share(*key, total(spends)) for key, spends in grouped.items())
    return sorted(shares, key=lambda share: highest_cost_first(share.spend))


def by_conversation(scope: Scope) -> Collection:
    rows = _rows(scope, rows_of(conversation_shares(scope)))
    definition = "chats and cron runs, each with its subagents and continuations"
    return Collection.of(rows, definition, heading="Conversation", empty="None.")


def row_of(scope: Scope, share: Share) -> SessionRow:
    table = next(table for table in scope.tables if table.profile.name == share.profile)
    return SessionRow(table, table.sessions[share.session])


def _rows(scope: Scope, shares: Paged[Share]) -> Rows:
    def records(page: Sequence[Share]) -> list[Record]:
        held = [row_of(scope, share) for share in page]
        labelled, default = len(scope.tables) > 1, scope.context.default_profile
        return [
            _spender_record(
                share, row.session, title, share.profile == default, labelled, scope.unknown
            )
            for share, row, title in zip(page, held, titles(scope.context, held), strict=True)
        ]

    return shares.sortable(
        {
            COST: lambda share: share.spend.cost,
            ESTIMATE: lambda share: share.spend.estimate,
            "total_tokens": lambda share: share.spend.total_tokens,
            "api_calls": lambda share: share.spend.calls,
            "started_at": lambda share: row_of(scope, share).session.started_at,
        }
    ).map(records)


@lru_cache(maxsize=256)
def _spender_record(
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
        *cost_fields(share.spend),
    ]
    badges = ["implausible cost"] if session.spend.implausible else []
    href = url("sessions", session.id, profile=None if is_default else share.profile)
    return Record(session.id, title, "", badges, blanked(fields, unknown), href=href)


def by_job(scope: Scope, with_rest: bool = False) -> Collection:
    """`with_rest` adds a row for what no job spent, so that the rows add up to the total."""
    whole, labelled = scope.tally.spend, len(scope.tables) > 1
    spends = {
        (table, job): tally.spend
        for table, ledger in scope.ledgers.items()
        for job, tally in ledger.split("job").items()
    }
    names = {table: job_names(scope.context, table) for table in {table for table, _ in spends}}
    profiles_with = Counter(job for _, job in spends)

    def record(key: tuple[SessionTable, str] | None) -> Record:
        if key is None:
            return _rest_record(scope)
        table, job = key
        spend, name, profile = spends[key], names[table].get(job), table.profile.name
        runs = runs_of(scope, table, job)
        # A cloned profile has jobs with the same ids.
        own = scope.where(profile=profile) if profiles_with[job] > 1 else scope
        all_runs = len(runs) == len(table.lineage.runs.get(job, ()))
        runs_href = scope.context.href("sessions", None, profile, job=job) if all_runs else ""
        fields = [
            Field("profile", "Profile", profile, column=labelled),
            Field("runs", "Runs", len(runs), "count", runs_href),
            Field("total_tokens", "Tokens", spend.total_tokens, "tokens"),
            per_run_field(table, spend, runs),
            trend_field(table, job),
            *cost_fields(spend, href=own.href(job=job)),
            share_field(spend, whole)._replace(column=False),
        ]
        return Record(
            job,
            name or f"Job {job}",
            badges=[] if name else ["deleted"],
            fields=blanked(fields, scope.unknown),
            href=scope.context.href("cron", job, profile),
        )

    keys = sorted(spends, key=lambda key: highest_cost_first(spends[key]))
    rows = paged(keys, record)
    definition = "cron jobs with a run, deleted ones and each run's subagents included"
    if with_rest and scope.ledger.narrowed("job", "").days:
        rows = paged([*keys, None], record)
        definition += ", and one row for the rest"
    return Collection.of(rows, definition, heading="Job", empty="No cron job has used a model.")


def _rest_record(scope: Scope) -> Record:
    spend = scope.ledger.narrowed("job", "").tally().spend
    fields = [
        Field("total_tokens", "Tokens", spend.total_tokens, "tokens"),
        *cost_fields(spend),
        share_field(spend, scope.tally.spend)._replace(column=False),
    ]
    return Record("(none)", "Not from a cron job", fields=blanked(fields, scope.unknown))


def runs_of(scope: Scope, table: SessionTable, job: str) -> Sequence[str]:
    """The job's runs that have spend of their own under the filters."""
    runs, ledger = table.lineage.runs.get(job, []), scope.ledgers[table]
    if ledger is table.ledger:
        return runs
    spenders = (name for day in ledger.narrowed("job", job).days for name in day.entries)
    return list(set(map(table.lineage.owner, spenders)))


def by_tool(scope: Scope) -> Collection:
    calls: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    for table in scope.tables:
        scan = scan_of(scope.context, table, ToolUse)
        if scan.problem:
            raise scan.problem.again()
        if scan.fraction is not None:
            counting = f"unavailable -- still counting, {scan.fraction:.0%} done"
            return Collection(Count(None, counting), empty="Reload in a moment.")
        first, last = scope.period(table)
        start = (first or date.min).toordinal() if first or last else 0
        end = (last or date.max).toordinal()
        key, by_day = ("tools by day", table.profile.name), scan.by_day
        tools = scope.context.cache.get(key, partial(_days_by_tool, by_day), version=by_day)
        for tool, (days, counts, volumes) in tools.items():
            span = slice(bisect_left(days, start), bisect_right(days, end))
            if count := sum(counts[span]):
                calls[tool] += count
                sizes[tool] += sum(volumes[span])

    def record(tool: str) -> Record:
        profile = scope.query.get("profile") or scope.context.default_profile
        size, hint = sizes[tool], "Results are sent back as input"
        fields = [
            Field("calls", "Calls", calls[tool], "count"),
            Field("result_bytes", "Results", size, "bytes", hint=hint),
            Field("mean_result_bytes", "Mean", size // calls[tool], "bytes"),
        ]
        href = url("search", q=tool, domain="sessions", role="tool", profile=profile)
        return Record(tool, tool, fields=fields, href=href if named(tool) else "")

    return Collection.of(
        paged(sorted(calls, key=lambda tool: (-sizes[tool], tool)), record),
        "tools that returned a result; a result that compaction copied counts once",
        notes=[
            "Tool use follows the profile and the period only." if scope.narrowing else "",
            whole_days_note(scope),
        ],
        heading="Tool",
        empty="No tool has been called.",
    )


def whole_days_note(scope: Scope) -> str:
    return "This list counts whole days, the first one too." if scope.has_start else ""


def _days_by_tool(
    by_day: Mapping[tuple[date | None, str], tuple[int, int]],
) -> dict[str, list[tuple[int, ...]]]:
    """Each tool's days in order, with 0 for an unknown one; its calls on each; and its bytes."""
    rows: dict[str, list[tuple[int, ...]]] = {}
    for (day, tool), figures in by_day.items():
        rows.setdefault(tool, []).append((day.toordinal() if day else 0, *figures))
    return {tool: list(zip(*sorted(own), strict=True)) for tool, own in rows.items()}
