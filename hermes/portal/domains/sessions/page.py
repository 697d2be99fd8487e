"""A session's page: its facts, its transcript, its related sessions and its usage by model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from hermes.portal.domains.parts import Detail, Part
from hermes.portal.domains.sessions.calls import call_parts
from hermes.portal.domains.sessions.transcript import subagent_callers, transcript
from hermes.portal.domains.sessions.turns import call_anchor
from hermes.portal.domains.shared.session_records import (
    SessionRow,
    blanked,
    cost_field,
    named,
    session_rows,
    titles,
    token_fields,
    unknown_keys,
)
from hermes.portal.model import Collection, Field, Link, Record, Source, Status
from hermes.portal.paging import paged
from hermes.portal.query import Query
from hermes.portal.readers.activity.people import read_visits
from hermes.portal.readers.state_db.exposed_secrets import flagged_sessions, scan_conversation
from hermes.portal.readers.state_db.messages import message_ids
from hermes.portal.readers.state_db.spend import Line
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable

_FAMILY_COST = "Cost with related"
_NO_SENDER = ("cli", "tui", "cron", "subagent")
_PARENTS = {
    "continuation": "← Earlier part",
    "subagent": "← Called by",
    "branch": "← Branched from",
    "reset": "← Before the reset",
}


def session_page(context: Context, held: SessionRow, query: Query) -> Detail:
    table, session = held
    profile, lineage = table.profile.name, table.lineage
    root = lineage.ancestor(session.id)
    family = list(lineage.descendants(root))
    flagged = session.id in flagged_sessions(context, table)
    with suppress(Unreadable):  # the transcript says so, and shows nothing
        scan_conversation(context, table, session.id)
    title = titles(context, [held])[0]

    def record() -> Record:
        return Record(
            session.id,
            title,
            badges=[
                lineage.relation.get(session.id, ""),
                "archived" if session.archived else "",
                "implausible cost" if session.spend.implausible else "",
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
        *call_parts(context, held),
    ]
    kept = table.cache.get(("record", session.id, title, flagged), record)
    sources = [Source("state.db", str(table.path), True)]
    return Detail(
        kept, parts, profile, sources=sources, unused=("at", "role"), ids=lineage.chain(session.id)
    )


def _facts(context: Context, held: SessionRow, root: str, relatives: int) -> list[Field]:
    table, session = held
    profile, spend, lineage = table.profile.name, session.spend, table.lineage
    job = lineage.job.get(session.id)

    def among(key: str, label: str, name: str, column: bool = True) -> Field:
        href = context.href("sessions", None, profile, collection="sessions", **{key: name})
        return Field(key, label, named(name), href=href, column=column)

    def part(key: str) -> str:
        return context.href("sessions", session.id, profile, collection=key)

    family = cost_field(
        table.spend_with_children(root), "family_cost_usd", _FAMILY_COST, part("family")
    )
    chain, sender = table.chain(session.id), _sender(context, held)
    folder = session.cwd or next((each.cwd for each in chain if each.cwd), "")
    is_chat = lineage.kind(session.id) in ("chat", "archived")
    resume = context.hermes_command(table.profile, "--resume", chain[-1].id) if is_chat else None
    return [
        Field("profile", "Profile", profile),
        Field("sender", "Sender", sender or None, column=bool(sender)),
        among("source", "Source", session.source),
        among("model", "Model", session.model),
        among("provider", "Provider", session.provider, column=False),
        Field("started_at", "Started", session.started_at, "time"),
        Field("last_active_at", "Last active", session.last_active, "time"),
        Field("ended_at", "Ended", session.ended_at, "time", column=False),
        Field("end_reason", "Ended by", session.end_reason or None, column=False),
        Field("messages", "Messages", session.messages, "count", column=False),
        Field("api_calls", "API calls", spend.calls, "count", part("usage")),
        Field("total_tokens", "Tokens", spend.total_tokens, "tokens", part("usage")),
        *(each._replace(column=False) for each in token_fields(spend)),
        cost_field(spend, href=part("usage")),
        Field(
            "actual_cost_usd",
            "Actual cost",
            spend.actual or None,
            "money",
            column=bool(spend.actual),
        ),
        family._replace(column=relatives > 1, hint="With its chain, branches and subagents"),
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
    with_names = (f"{each.name} ({each.user})" for each in visits if each.name)
    return next(with_names, visits[0].user if visits else "")


def _neighbours(context: Context, held: SessionRow) -> list[Link]:
    table, session = held
    chain, steps = table.lineage.chain(session.id), []
    if session.parent in table.sessions:
        steps.append((session.parent, _PARENTS[table.lineage.relation[session.id]]))
    if session.id != chain[-1]:
        steps.append((chain[chain.index(session.id) + 1], "Continued in →"))
    names = titles(context, [SessionRow(table, table.sessions[each]) for each, _ in steps])
    return [
        Link(_meeting_place(context, held, each), f"{label}: {name}")
        for (each, label), name in zip(steps, names, strict=True)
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
    members = [table.sessions[each] for each in family]
    beneath = {e.id: e.parent for e in members if table.lineage.relation.get(e.id) == "subagent"}

    def placed(record: Record) -> Record:
        here = Status("this one", "info") if record.id == session.id else None
        return replace(record, under=beneath.get(record.id, ""), status=here)

    rows = session_rows(context, table, members if len(members) > 1 else [])
    spend = table.spend_with_children(family[0])
    return Collection.of(
        rows.map(lambda page: [placed(each) for each in page]),
        "this session and those tied to it by compression, branching, a reset or delegation",
        metrics=[cost_field(spend, label=_FAMILY_COST)._replace(column=False)],
        heading="Session",
        empty="No continuation, branch or subagent.",
    )


def _usage(context: Context, held: SessionRow) -> Collection:
    table, session = held
    lines = [each for each in session.bill.lines if any(each.spend)]

    def record(pair: tuple[int, Line]) -> Record:
        number, line = pair
        fields = [
            Field("model", "Model", named(line.model), column=False),
            Field("provider", "Provider", named(line.provider), column=False),
            Field("task", "Task", line.task, column=False),
            Field("api_calls", "Calls", line.spend.calls, "count"),
            *(e._replace(label=e.label.removesuffix(" tokens")) for e in token_fields(line.spend)),
            Field("total_tokens", "Tokens", line.spend.total_tokens, "tokens", column=False),
            cost_field(line.spend),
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
        "routes and tasks that this session used; they add up to its totals",
        heading="Model",
        empty="No model call is recorded.",
    )
