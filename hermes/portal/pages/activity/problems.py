"""Problems in words, what is running, the writes that wait, and the people who wrote in."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from zlib import crc32

from hermes.portal.domains.logs.reader.scan import record_href
from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.model import Collection, Field, Finding, Record, Status, paged, rows_of
from hermes.portal.pages.activity.reader import (
    QUIET_SECONDS,
    Approval,
    Period,
    Person,
    Problem,
    Report,
)
from hermes.portal.sources.files import source
from hermes.portal.store.actions import Texts
from hermes.portal.text.mask import mask, preview
from hermes.portal.text.numbers import plural


class _Wording(NamedTuple):
    status: str
    finding: str  # its kind; blank when it is only listed
    noun: str
    happened: str
    fix: str = ""


_WORDING = {
    "loop": _Wording(
        "loop", "tool_loop", "", "", "Fix what makes the call fail, or tell the agent another way."
    ),
    "max_iterations": _Wording(
        "iteration limit",
        "turn_failed",
        "turn",
        "stopped at the iteration limit",
        "Read the summary at its end. If the work was sound, raise agent.max_turns in config.yaml.",
    ),
    "provider_error": _Wording(
        "provider error",
        "turn_failed",
        "turn",
        "got no answer from the model",
        "Check the provider's account, key and status, then ask again.",
    ),
    "undelivered": _Wording(
        "not delivered",
        "reply_undelivered",
        "reply",
        "did not arrive",
        "The text is in the conversation. Check that the bot may still write to that chat.",
    ),
    "subagent_lost": _Wording(
        "subagent lost",
        "subagent_lost",
        "subagent",
        "never reported back",
        "This happens when Hermes exits while a subagent works. Check what it did, then ask again.",
    ),
    "unfinished": _Wording("unfinished", "", "turn", "ended without an answer"),
}
_HTTP_STATUS = re.compile(r"HTTP \d{3}")


def problems(period: Period) -> Collection:
    found = [(report, each) for report in period.reports for each in report.folded_problems]
    found.sort(key=lambda pair: -pair[1].at)

    def records(page: Sequence[tuple[Report, Problem]]) -> list[Record]:
        names = period.names([(report, each.session) for report, each in page])
        return [_record(period, *pair, name) for pair, name in zip(page, names, strict=True)]

    return period.collection(
        paged(found, lambda pair: pair).map(records),
        f"problems {period.words}: each call that failed 3 or more times in a turn, and each other"
        " kind once for a session",
        reads_logs=True,
        heading="Problem",
        empty="No loop, failed or unfinished turn, lost subagent or undelivered reply was found.",
    )


def _record(period: Period, report: Report, problem: Problem, name: str) -> Record:
    wording, texts = _WORDING[problem.kind], _texts(report, problem)
    tool = None if problem.call is None else report.calls.tool[problem.call]
    is_minor = problem.recovered or not wording.finding
    place = problem.message or int(problem.at)
    return Record(
        f"{report.profile.name}:{problem.session}:{problem.kind}:{place}:{problem.call or 0}",
        _title(report, problem, texts, problem.repeats),
        preview(texts.why, 200),
        href=_href(period, report, problem),
        status=Status(wording.status, "idle" if is_minor else "warn"),
        fields=[
            period.conversation_field(name),
            period.profile_field(report),
            Field("at", "When", problem.at, "time"),
            Field("session", "Session", problem.session or None, column=False),
            Field("problem", "Problem", problem.kind, column=False),
            Field("tool", "Tool", tool, column=False),
            Field("repeats", "Times", problem.repeats, "count", column=False),
        ],
    )


def _texts(report: Report, problem: Problem) -> Texts:
    if problem.call is None:
        return Texts(why=problem.why)
    return report.texts([problem.call])[problem.call]


def _title(report: Report, problem: Problem, texts: Texts, times: int) -> str:
    if problem.call is not None:
        tool, target = report.calls.tool[problem.call], preview(texts.target, 60)
        what = f"The command {target}" if tool == "terminal" else f"The call {tool} {target}"
        ending = ", then worked" if problem.recovered else ""
        return f"{what.strip()} failed {times:,} times{ending}"
    wording = _WORDING[problem.kind]
    counted = plural(times, wording.noun, "replies" if wording.noun == "reply" else "")
    where = f" on {problem.platform}" if problem.platform else ""
    return f"{f'A {wording.noun}' if times == 1 else counted}{where} {wording.happened}"


def _href(period: Period, report: Report, problem: Problem) -> str:
    own = period.session_href(report, problem.session, problem.message)
    return own or (record_href(period.context, problem.record) if problem.record else "")


def findings(period: Period, report: Report) -> Iterator[Finding]:
    """One for each cause in a profile."""
    yield from _problem_findings(period, report)
    yield from _waiting_findings(period, report)
    for error in (*report.unreadable, *report.approvals.unreadable):
        yield unreadable_finding(error, report.profile.name, period.href())


def _problem_findings(period: Period, report: Report) -> Iterator[Finding]:
    groups: dict[tuple[str, str], list[tuple[Problem, Texts]]] = {}
    loop_in: dict[str, str] = {}
    # Loops come first, since one may be why its turn ran into the limit.
    for each in sorted(report.problems, key=lambda each: (each.kind != "loop", each.at)):
        if each.recovered or not _WORDING[each.kind].finding:
            continue
        texts = _texts(report, each)
        if each.call is not None:
            cause = loop_in[each.session] = f"{report.calls.tool[each.call]}:{_tag(texts.target)}"
        elif each.kind == "max_iterations":
            cause = loop_in.get(each.session, "")
        elif each.kind == "subagent_lost":
            cause = ""
        elif status := _HTTP_STATUS.match(each.why):
            cause = status[0].replace(" ", "_")
        else:
            cause = each.platform + _tag(re.sub(r"\d+", "", preview(each.why)))
        groups.setdefault((each.kind, cause), []).append((each, texts))
    for (kind, cause), own in groups.items():
        yield _finding(period, report, kind, cause, own)


def _finding(
    period: Period, report: Report, kind: str, cause: str, own: Sequence[tuple[Problem, Texts]]
) -> Finding:
    (first, _), (last, texts) = own[0], own[-1]
    sessions, wording = {each.session for each, _ in own}, _WORDING[kind]
    title = _title(report, last, texts, sum(each.repeats for each, _ in own))
    (name,) = period.names([(report, last.session)])
    where = f"“{name}”" if len(sessions) == 1 else plural(len(sessions), "session")
    why = preview(texts.why, 160).rstrip(".")
    if kind == "provider_error":
        title, why = f"{title}: {preview(why, 100)}", ""
    jobs = {report.table.lineage.job.get(each, "") for each in sessions}
    job = jobs.pop() if len(jobs) == 1 else ""
    explained_by = ("tool_loop", cause) if kind == "max_iterations" and cause else None
    explained_by = explained_by or (("cron_failed", job) if kind == "provider_error" else None)
    by_kind, by_subject = explained_by if explained_by and explained_by[1] else ("", "")
    listed = period.href("problems", profile=report.profile.name)
    return Finding(
        wording.finding,
        "warning",
        report.profile.name,
        title,
        (len(sessions) == 1 and _href(period, report, last)) or listed,
        ": ".join(filter(None, (f"In {where}" if name else "", why))) + "." if name or why else "",
        since=first.began or first.at or None,
        fix=wording.fix,
        caused_by=[by_kind] if by_kind else (),
        cause_subject=by_subject,
        subject=cause if kind == "loop" else f"{kind}:{cause}".rstrip(":"),
        happened_at=last.at,
    )


def _waiting_findings(period: Period, report: Report) -> Iterator[Finding]:
    name = report.profile.name
    if waiting := report.approvals.waiting:
        commands = " or ".join(sorted({f"/{each.subsystem} pending" for each in waiting}))
        yield Finding(
            "approval_waiting",
            "info",
            name,
            f"{plural(len(waiting), 'change waits', 'changes wait')} for your approval",
            period.href("approvals", profile=name, since=""),
            "Hermes has not saved them to its memory or skills yet.",
            # The newest, so that a new request counts as new while older ones wait.
            since=max(each.at or 0 for each in waiting) or None,
            fix=f"Send {commands} in a chat with the agent.",
            subject="pending",
        )
    # A person's first message is refused too, before they are paired.
    let_in = {(e.platform, e.user): e.last_at or 0 for e in report.people} if report.refused else {}
    strangers = [e for e in report.refused if let_in.get(e[:2], 0) <= (e.last_at or 0)]
    for platform in sorted({each.platform for each in strangers}):
        own = [each for each in strangers if each.platform == platform]
        named = ", ".join(
            preview(f"{e.name} ({e.user})" if e.name else e.user, 60) for e in own[:3]
        )
        yield Finding(
            "sender_refused",
            "info",
            name,
            f"Hermes refused {plural(len(own), 'unknown sender')} on {platform}",
            period.href("people", profile=name),
            f"{named}{' and others' if own[3:] else ''}.",
            since=min(each.refusals[0].record.at or 0 for each in own) or None,
            fix="Nothing reached the agent. Pair them only if you know them.",
            subject=platform,
            happened_at=max(each.last_at or 0 for each in own),
        )


def _tag(masked: str) -> str:
    """A short name for a text, the same in every run."""
    return f"{crc32(masked.encode(errors='replace')):08x}"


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
