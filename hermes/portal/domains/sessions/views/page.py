"""A session's page: its facts, its related sessions, its usage, its calls and its prompt."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise

from hermes.portal.domains.logs.reader.scan import Call, CallLog, call_log
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.domains.sessions.views.transcript import (
    call_anchor,
    subagent_callers,
    transcript,
)
from hermes.portal.domains.shared.sessions import (
    SessionRow,
    blanked,
    cost_field,
    cost_fields,
    named,
    session_rows,
    titles,
    token_fields,
)
from hermes.portal.model import Collection, Count, Field, Link, Record, Source, Status, paged
from hermes.portal.query import Query
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import source
from hermes.portal.sources.sqlite import Database
from hermes.portal.store.conversation import Result, largest_result, prompt_parts, read_visits
from hermes.portal.store.messages import message_ids
from hermes.portal.store.secrets import flagged_sessions, scan_conversation
from hermes.portal.store.session_index import unknown_keys
from hermes.portal.store.session_rows import Session
from hermes.portal.store.spend import MAIN_TASK, Line, Spend, total
from hermes.portal.text.numbers import compact, plural
from hermes.portal.text.times import exact_time

JUMP_TOKENS = 1000
_MOST_JUMPS = 50
_PARTS = {
    "base": "Identity and guidance",
    "skills": "List of skills",
    "project_context": "Project files, such as AGENTS.md",
    "memory": "Memory",
    "user_profile": "User profile",
    "tools": "Tool descriptions",
}
_FAMILY_COST = "Cost with related"
_NO_SENDER = ("cli", "tui", "cron", "subagent")
_PARENTS = {
    "continuation": "← Earlier part",
    "subagent": "← Called by",
    "branch": "← Branched from",
    "reset": "← Before the reset",
}
_NO_TOOLS = (
    "Sent with every call. Tool descriptions are sent too, and are often larger than all of this."
    " They are left out here, because Hermes did not store them for this session."
)


def session_page(context: Context, held: SessionRow, query: Query) -> Detail:
    table, session = held
    profile, lineage = table.profile.name, table.lineage
    root, chain = lineage.ancestor(session.id), lineage.chain(session.id)
    family = list(lineage.descendants(root))
    covered, with_secrets = _covered(held), flagged_sessions(context, table)
    flagged = any(link.id in with_secrets for link in covered)
    with suppress(Unreadable):  # the transcript says so, and shows nothing
        scan_conversation(context, table, session.id)
    title = titles(context, [held])[0]

    record = Record(
        session.id,
        title,
        badges=[
            lineage.relation.get(session.id, ""),
            _place_in_chain(chain, session.id),
            "archived" if session.archived else "",
            "implausible cost" if any(link.spend.implausible for link in covered) else "",
        ],
        fields=blanked(_facts(context, held, root, len(family)), unknown_keys([table])),
        links=_neighbours(context, held),
        href=context.href("sessions", session.id, profile),
        status=Status("holds a secret", "warn") if flagged else None,
        zone=table.zone,
    )
    parts = [
        Part("messages", "Transcript", partial(transcript, context, held, query), narrowed=False),
        Part(
            "family",
            "Related sessions",
            partial(_family, context, held, family),
            preview=12,
            narrowed=False,
        ),
        Part("usage", "Usage by model", partial(_usage, context, held), preview=12, narrowed=False),
        Part("calls", "Calls to the model", partial(_calls, context, held), narrowed=False),
        Part("prompt", "System prompt", partial(_prompt, context, held), narrowed=False),
    ]
    sources = [Source("state.db", str(table.path), True)]
    # A star keeps the newest part's id, since Hermes prunes the oldest first.
    return Detail(record, parts, profile, sources=sources, unused=("at", "role"), ids=chain[::-1])


def _covered(held: SessionRow) -> list[Session]:
    """A chain's last link stands for all of it, as in the list of conversations."""
    chain = held.table.chain(held.session.id)
    return chain if chain[-1].id == held.session.id else [held.session]


def _place_in_chain(chain: Sequence[str], session: str) -> str:
    if session != chain[-1]:
        return f"part {chain.index(session) + 1} of {len(chain)}"
    return f"{len(chain)} parts" if len(chain) > 1 else ""


def _facts(context: Context, held: SessionRow, root: str, relatives: int) -> list[Field]:
    table, session = held
    profile, lineage, covered = table.profile.name, table.lineage, _covered(held)
    job, spend = lineage.job.get(session.id), total(link.spend for link in covered)
    last_active = max(link.last_active or 0 for link in covered) or None

    def among(key: str, label: str, name: str, column: bool = True) -> Field:
        href = context.href("sessions", None, profile, collection="sessions", **{key: name})
        return Field(key, label, named(name), href=href, column=column)

    def part(key: str) -> str:
        return context.href("sessions", session.id, profile, collection=key)

    family = cost_field(
        table.spend_with_children(root), "family_cost_usd", _FAMILY_COST, part("family")
    )
    own = cost_field(session.spend, "part_cost_usd", "Cost of the last part", part("family"))
    chain, sender = table.chain(session.id), _sender(context, held)
    folder = session.cwd or next((link.cwd for link in chain if link.cwd), "")
    is_chat = lineage.kind(session.id) in ("chat", "archived")
    resume = context.hermes_command(table.profile, "--resume", chain[-1].id) if is_chat else None
    return [
        Field("profile", "Profile", profile),
        Field("sender", "Sender", sender or None, column=bool(sender)),
        among("source", "Source", session.source),
        among("model", "Model", session.model),
        among("provider", "Provider", session.provider, column=False),
        Field("started_at", "Started", covered[0].started_at, "time"),
        Field("last_active_at", "Last active", last_active, "time"),
        Field("ended_at", "Ended", session.ended_at, "time", column=False),
        Field("end_reason", "Ended by", session.end_reason or None, column=False),
        Field(
            "messages", "Messages", sum(link.messages for link in covered), "count", column=False
        ),
        Field("api_calls", "API calls", spend.calls, "count", part("usage")),
        Field("total_tokens", "Tokens", spend.total_tokens, "tokens", part("usage")),
        *(field._replace(column=False) for field in token_fields(spend)),
        *cost_fields(spend, href=part("usage")),
        Field(
            "actual_cost_usd",
            "Actual cost",
            spend.actual or None,
            "money",
            column=bool(spend.actual),
        ),
        own._replace(column=len(covered) > 1, folded=True),
        family._replace(
            column=relatives > len(covered), hint="With its chain, branches and subagents"
        ),
        Field(
            "job",
            "Job",
            job,
            href=context.href("cron", job, profile) if job else "",
            column=bool(job),
        ),
        Field("parent", "Parent", session.parent or None, column=False),
        Field("relation", "Relation", lineage.relation.get(session.id), column=False),
        Field("cwd", "Folder", folder or None, column=bool(folder)),
        Field("git_branch", "Git branch", session.branch or None, column=bool(session.branch)),
        Field("id", "Id", session.id, copy=True),
        Field("resume", "Resume it with", resume, column=is_chat, copy=True),
    ]


def _sender(context: Context, held: SessionRow) -> str:
    table, session = held
    if session.source in _NO_SENDER:
        return ""
    visits = context.store(table.path).read(partial(read_visits, table.lineage.chain(session.id)))
    with_names = (f"{visit.name} ({visit.user})" for visit in visits if visit.name)
    return next(with_names, visits[0].user if visits else "")


def _neighbours(context: Context, held: SessionRow) -> list[Link]:
    table, session = held
    chain, steps = table.lineage.chain(session.id), []
    if session.parent in table.sessions:
        steps.append((session.parent, _PARENTS[table.lineage.relation[session.id]]))
    if session.id != chain[-1]:
        steps.append((chain[chain.index(session.id) + 1], "Continued in →"))
    names = titles(context, [SessionRow(table, table.sessions[other]) for other, _ in steps])
    return [
        Link(_meeting_place(context, held, other), f"{label}: {name}")
        for (other, label), name in zip(steps, names, strict=True)
    ]


def _meeting_place(context: Context, held: SessionRow, other: str) -> str:
    """The other session's address: at the call that started this one, or where it takes over."""
    table, session = held
    href = partial(context.href, "sessions", profile=table.profile.name)
    if other != session.parent:
        if ids := context.store(table.path).read(partial(message_ids, session_id=other)):
            return f"{href(other, message=ids[0])}#message-{ids[0]}"
    elif table.lineage.relation[session.id] == "subagent" and (
        caller := subagent_callers(context, table, other).get(session.id)
    ):
        anchor = call_anchor(caller.message, caller.call)
        return f"{href(caller.session, message=caller.message)}#{anchor}"
    return href(other)


def _family(context: Context, held: SessionRow, family: Sequence[str]) -> Collection:
    table, session = held
    members = [table.sessions[name] for name in family]
    beneath = {
        row.id: row.parent for row in members if table.lineage.relation.get(row.id) == "subagent"
    }

    def placed(record: Record) -> Record:
        here = Status("this one", "info") if record.id == session.id else None
        return replace(record, under=beneath.get(record.id, ""), status=here)

    rows = session_rows(context, table, members if len(members) > 1 else [])
    spend = table.spend_with_children(family[0])
    return Collection.of(
        rows.map(lambda page: [placed(record) for record in page]),
        "this session and those tied to it by compression, branching, a reset or delegation",
        metrics=[field._replace(column=False) for field in cost_fields(spend, _FAMILY_COST)],
        heading="Session",
        empty="No continuation, branch or subagent.",
    )


def _usage(context: Context, held: SessionRow) -> Collection:
    table, spends = held.table, dict[tuple[str, str, str], list[Spend]]()
    for link in _covered(held):
        for line in link.bill.lines:
            if any(line.spend):
                spends.setdefault((line.model, line.provider, line.task), []).append(line.spend)
    lines = [Line(*route, total(own)) for route, own in spends.items()]

    def record(pair: tuple[int, Line]) -> Record:
        number, line = pair
        fields = [
            Field("model", "Model", named(line.model), column=False),
            Field("provider", "Provider", named(line.provider), column=False),
            Field("task", "Task", line.task, column=False),
            Field("api_calls", "Calls", line.spend.calls, "count"),
            *(
                field._replace(label=field.label.removesuffix(" tokens"))
                for field in token_fields(line.spend)
            ),
            Field("total_tokens", "Tokens", line.spend.total_tokens, "tokens", column=False),
            *cost_fields(line.spend),
        ]
        return Record(
            f"usage-{number}",
            line.model,
            " · ".join(filter(None, (named(line.provider), line.task))),
            fields=blanked(fields, unknown_keys([table])),
            href=context.href("usage", line.model, table.profile.name, by="model"),
        )

    return Collection.of(
        paged(list(enumerate(lines, 1)), record),
        "models and tasks that were used; they add up to the totals above",
        heading="Model",
        empty="No model call is recorded.",
    )


def _calls(context: Context, held: SessionRow) -> Collection:
    table, session = held
    log = call_log(context, table.profile, table.zone)
    sources = [source("agent.log", table.profile.path / "logs" / "agent.log")]
    if log.pending and not log.parts:
        return Collection(Count(None, "unavailable -- agent.log is being read"), sources=sources)
    calls = log.of(session.id)
    own = [(place, call) for place, call in enumerate(calls, 1) if not call.background]
    measured = [pair for pair in own if pair[1].has_usage]
    growth = {place: (before, call) for (_, before), (place, call) in pairwise(measured)}
    causes = _causes(context, held, growth)

    def cause_href(place: int) -> str:
        message = causes[place].message
        page = context.href("sessions", session.id, table.profile.name, message=message)
        return f"{page}#message-{message}"

    def record(pair: tuple[int, Call]) -> Record:
        place, call = pair
        grew = call.prompt - growth[place][0].prompt if place in growth else None
        cause, href = (causes[place], cause_href(place)) if place in causes else (None, "")
        cached = call.cached / call.prompt if call.prompt else None
        fields = [
            Field("at", "When", call.at, "time"),
            Field("model", "Model", call.model, column=len(models) > 1),
            Field("prompt_tokens", "Prompt", call.prompt, "tokens"),
            Field("growth_tokens", "Growth", grew, "tokens", href),
            Field("cached_tokens", "Cached", call.cached, "tokens", column=False),
            Field(
                "uncached_tokens", "Not cached", call.prompt - call.cached, "tokens", column=False
            ),
            Field("cache_hit_share", "Cache hits", cached, "share"),
            Field("output_tokens", "Output", call.output, "tokens"),
            Field("seconds", "Time", call.seconds, "duration"),
            Field("background", "Background", call.background, column=False),
            Field("cause", "Result that grew it", cause and cause.message, column=False),
        ]
        if not call.has_usage:
            fields = [
                field._replace(value=None) if field.unit == "tokens" else field for field in fields
            ]
        subtitle = f"After a large result from {cause.tool}" if cause else ""
        badges = ["background review"] if call.background else []
        return Record(
            f"call-{place}", f"Call {place}", subtitle, badges, fields, href=href, zone=table.zone
        )

    models, metrics = {call.model for call in calls}, []
    for place, cause in list(causes.items())[:1]:
        before, call = growth[place]
        said = f"+{compact(size := call.prompt - before.prompt)} tokens from {cause.tool}"
        label = f"Largest jump, at call {place}"
        metrics = [Field("jump_tokens", label, size, "tokens", cause_href(place), shown=said)]
    gap = _gap(held, log, len(own))
    return Collection.of(
        paged(list(enumerate(calls, 1))[::-1], record),
        "calls in agent.log and its rotations, newest first; titles and summaries are not logged",
        sources=sources,
        notes=[gap] if calls else [],
        incomplete=[f"{problem.path}: {problem.cause}." for problem in log.problems],
        metrics=metrics,
        display="series",
        plot=("cached_tokens", "uncached_tokens", "seconds"),
        heading="Call",
        empty=gap or "None is logged.",
    )


def _causes(
    context: Context, held: SessionRow, growth: dict[int, tuple[Call, Call]]
) -> dict[int, Result]:
    """For the largest jumps, largest first: a result between the two calls that could fill it."""
    sizes = {place: call.prompt - before.prompt for place, (before, call) in growth.items()}
    jumps: Sequence[int] = sorted(
        (place for place, size in sizes.items() if size >= JUMP_TOKENS),
        key=lambda jump: -sizes[jump],
    )

    def read(db: Database) -> dict[int, Result]:
        spans = {place: [call.at for call in growth[place]] for place in jumps[:_MOST_JUMPS]}
        found = {place: largest_result(db, held.session.id, *span) for place, span in spans.items()}
        # A token is about four bytes, so this asks for a quarter of the jump.
        return {
            place: result
            for place, result in found.items()
            if result and result.size >= sizes[place]
        }

    with suppress(Unreadable):  # the calls are still worth showing
        return context.store(held.table.path).read(read) if jumps else {}
    return {}


def _gap(held: SessionRow, log: CallLog, logged: int) -> str:
    table, session = held
    stored = sum(line.spend.calls for line in session.bill.lines if line.task == MAIN_TASK)
    if logged >= stored:
        return ""
    lacks = f"The log lacks {stored - logged:,} of this session's {plural(stored, 'call')}"
    if log.begins and session.started_at and session.started_at < log.begins:
        return f"{lacks}: lines before {exact_time(log.begins, table.zone)} have rotated away."
    return f"{lacks}."


def _prompt(context: Context, held: SessionRow) -> Collection:
    table, session = held
    sizes = context.store(table.path).read(partial(prompt_parts, session_id=session.id))
    whole = sum(sizes.values())

    def record(name: str) -> Record:
        fields = [
            Field("chars", "Characters", sizes[name], "count"),
            Field("share", "Share", sizes[name] / whole, "share"),
        ]
        return Record(name, _PARTS[name], fields=fields)

    return Collection.of(
        paged(sorted(sizes, key=lambda name: -sizes[name]), record),
        "parts that add up to the stored system prompt and tool descriptions",
        description="Sent with every call." if "tools" in sizes else _NO_TOOLS,
        heading="Part",
        empty="None is stored.",
    )
