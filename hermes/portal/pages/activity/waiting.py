"""What is running now, the writes that wait for approval, and the people who wrote in."""

from collections.abc import Iterator
from typing import NamedTuple

from hermes.portal.model import Collection, Field, Record, Status, rows_of
from hermes.portal.pages.activity.period import Period
from hermes.portal.paging import paged
from hermes.portal.readers.activity.approvals import Approval
from hermes.portal.readers.activity.problems import QUIET_SECONDS
from hermes.portal.readers.activity.report import Person, Report
from hermes.portal.readers.logs.matching import record_href
from hermes.portal.sources.files import source
from hermes.portal.text.mask import mask, preview
from hermes.portal.text.numbers import plural

_ORIGINS = {"assistant_tool": "a conversation", "background_review": "a background review"}


class _Running(NamedTuple):
    report: Report
    kind: str
    session: str
    at: float
    title: str
    status: Status
    message: int = 0
    note: str = ""


def now(period: Period) -> Collection:
    found = [e for report in period.reports for e in _running(report) if report.covers(e.session)]
    found.sort(key=lambda each: -each.at)
    names = period.names([(each.report, each.session) for each in found])
    records = [
        Record(
            f"{each.report.profile.name}:{each.kind}:{each.session}:{number}",
            preview(each.title, 140),
            each.note,
            href=period.session_href(each.report, each.session, each.message),
            status=each.status,
            fields=[
                period.conversation_field(name),
                period.profile_field(each.report),
                Field("at", "Last seen", each.at, "time"),
                Field("session", "Session", each.session or None, column=False),
                Field("kind", "Kind", each.kind, column=False),
            ],
        )
        for number, (each, name) in enumerate(zip(found, names, strict=True))
    ]
    return period.collection(
        rows_of(records),
        "turns and subagents with a message in the last 30 minutes and no answer yet, and"
        " active goals; the period does not narrow them",
        heading="Work",
        empty="No turn, subagent or goal is under way.",
    )


def _running(report: Report) -> Iterator[_Running]:
    # A killed turn looks the same as a working one, so neither is called running.
    waiting = Status("no answer yet", "info")
    for session, message, at in report.turns.running:
        title = "Waiting for the model"
        if (call := report.calls.waiting_in(session)) is not None:
            title = f"{report.calls.tool[call]}: {report.texts([call])[call].target}".rstrip(": ")
        yield _Running(report, "turn", session, at, title, waiting, message)
    for each in report.turns.subagents:
        yield _Running(report, "subagent", each.session, each.at, f"Subagent: {each.text}", waiting)
    for each in report.tasks.goals:
        is_quiet = report.context.time_of(report.profile) - each.at >= QUIET_SECONDS
        note = f"{each.turns} turns used." if each.turns else ""
        status = Status("active, idle", "idle") if is_quiet else Status("active", "info")
        yield _Running(report, "goal", each.session, each.at, f"Goal: {each.text}", status, 0, note)


def approvals(period: Period) -> Collection:
    found = [(report, each) for report in period.reports for each in report.approvals.waiting]
    found.sort(key=lambda pair: -(pair[1].at or 0))
    errors = (each for report in period.reports for each in report.approvals.unreadable)
    gaps = [f"{e.path}: {e.cause}. It is left out." for e in errors]
    return Collection.of(
        paged(found, lambda pair: _approval(period, *pair)),
        "changes to memory and skills that wait for approval, however old",
        heading="Change",
        empty="None in what could be read." if gaps else "No change waits for approval.",
        incomplete=gaps,
        sources=[
            source(f"{each.profile.name} pending", each.profile.path / "pending")
            for each in period.reports
        ],
    )


def _approval(period: Period, report: Report, waiting: Approval) -> Record:
    # Masked first: a sign before each line would hide a key of several lines from the mask.
    lines = (
        sign + line
        for change in waiting.changes
        for sign, text in zip("-+", change, strict=True)
        for line in mask(text, 20_000).splitlines()
    )
    command = f"/{waiting.subsystem} approve {waiting.id}"
    return Record(
        waiting.id,
        preview(waiting.summary, 200) or f"{waiting.action} {waiting.subsystem}".strip(),
        body="\n".join(lines),
        format="diff",
        folded=True,
        fields=[
            Field("subsystem", "Changes", waiting.subsystem, column=False),
            Field("action", "Action", waiting.action or None, column=False),
            Field("origin", "From", waiting.origin or None, shown=_ORIGINS.get(waiting.origin, "")),
            Field("command", "To approve, send in a chat", command, copy=True),
            period.profile_field(report),
            Field("at", "Asked", waiting.at, "time"),
        ],
    )


def people(period: Period) -> Collection:
    found = [(r, each) for r in period.reports for each in (*r.people, *r.refused)]
    found.sort(key=lambda pair: -(pair[1].last_at or 0))
    return period.collection(
        paged(found, lambda pair: _person(period, *pair)),
        f"people with a session that was active {period.words}, and senders that Hermes refused;"
        " tokens are those of their whole sessions, without subagents",
        reads_logs=True,
        heading="Person",
        empty="Nobody wrote through a chat platform.",
    )


def _person(period: Period, report: Report, person: Person) -> Record:
    refused, profile = bool(person.refusals), report.profile.name
    own = {"user": person.user, "profile": profile if len(period.reports) > 1 else ""}
    return Record(
        f"{profile}:{person.platform}:{person.user}{':refused' if refused else ''}",
        preview(person.name, 80) or person.user,
        f"{plural(len(person.refusals), 'message')} refused" if refused else "",
        href=record_href(period.context, person.refusals[-1].record)
        if refused
        else period.href(**own),
        status=Status("refused", "warn") if refused else None,
        fields=[
            Field("platform", "Platform", person.platform),
            Field("user", "User id", person.user),
            Field("name", "Name", person.name or None, column=False),
            period.profile_field(report),
            Field("sessions", "Sessions", person.sessions, "count"),
            Field("total_tokens", "Tokens", person.tokens, "tokens"),
            Field("at", "Last seen", person.last_at, "time"),
            Field("refused", "Refused", refused, column=False),
        ],
    )
