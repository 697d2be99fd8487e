"""Problems in words, what is running, the writes that wait, and the people who wrote in."""

import re
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple
from zlib import crc32

from hermes.portal.domains.logs.reader.scan import record_href
from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.domains.shared.sessions import unread
from hermes.portal.model import Collection, Field, Finding, Record, Status, paged, rows_of
from hermes.portal.pages.activity.reader import Approval, Period, Person, Report, changes_of
from hermes.portal.pages.activity.turns import (
    QUIET_SECONDS,
    Problem,
    answered_since,
    limit_resets_at,
    provider_of,
)
from hermes.portal.sources.files import source
from hermes.portal.store.actions import Texts, writers
from hermes.portal.store.calls import LOOP_REPEATS
from hermes.portal.store.tasks import Reply, Task
from hermes.portal.text.mask import mask, preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.times import exact_time


class _Wording(NamedTuple):
    status: str
    finding: str  # its kind; blank when it is only listed
    noun: str
    happened: str
    fix: str = ""


# The worst first.
_WORDING = {
    "provider_error": _Wording(
        "failed turn",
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
    "max_iterations": _Wording(
        "iteration limit",
        "turn_failed",
        "turn",
        "stopped at the iteration limit",
        "Read the summary at its end. If the work was sound, raise agent.max_turns in config.yaml.",
    ),
    "loop": _Wording(
        "loop", "tool_loop", "", "", "Fix what makes the call fail, or tell the agent another way."
    ),
    "unfinished": _Wording("unfinished", "", "turn", "ended without an answer"),
}
# By the part of Hermes that a failed turn blames.
_FIXES = {
    "auth": "Renew the provider's key or sign in again with `hermes model`, then ask again.",
    "billing": "Add credit with the provider, or choose another model, then ask again.",
    "endpoint": "Check that your model server runs and can be reached, then ask again.",
    "disk": "Free some space on the agent's disk, then ask again.",
    "gateway": "The error is Hermes's own. Read errors.log at that time, then ask again.",
}
_LONG_LOOP = 5  # failures with no edit between them; the agent gives up on fewer by itself
_HTTP_STATUS = re.compile(r"HTTP \d{3}")
_ORIGINS = {"assistant_tool": "a conversation", "background_review": "a background review"}


def problems(period: Period) -> Collection:
    def rank(pair: tuple[Report, Problem]) -> tuple[bool, int, float]:
        report, problem = pair
        return not _needs_a_person(report, problem), list(_WORDING).index(problem.kind), -problem.at

    found = [(report, problem) for report in period.reports for problem in report.folded_problems]
    return period.collection(
        paged(sorted(found, key=rank), lambda pair: _problem(period, *pair)),
        f"problems {period.words}, worst first: each call that failed 3 or more times in a turn,"
        " and each other kind once for a session",
        reads_logs=True,
        heading="Problem",
        empty="No loop, failed or unfinished turn, lost subagent or undelivered reply was found.",
    )


def _needs_a_person(report: Report, problem: Problem) -> bool:
    """False once the model answers again, or the person or the agent has carried on."""
    table, calls, session = report.table, report.calls, problem.session
    if problem.kind == "provider_error":
        resets_at = limit_resets_at(problem.failure)
        if resets_at and resets_at <= report.now:
            return False
        failed = Reply(session, problem.at, problem.failure)
        return not answered_since(table, failed, report.last_replies)
    if problem.kind not in ("loop", "max_iterations"):
        return problem.kind != "unfinished"
    is_subagent = table.lineage.relation.get(session) == "subagent"  # its parent hears of it
    went_on = calls.last_asked.get(table.lineage.chain(session)[-1], 0) > problem.at
    if not (loop := problem.loop):
        return not (went_on or is_subagent)
    if loop.recovered or went_on or is_subagent:
        return False
    hit_the_limit = any(mark.session == session and mark.at >= problem.at for mark in calls.limits)
    # Nobody watches a cron job give up.
    too_many = LOOP_REPEATS if session in table.lineage.job else _LONG_LOOP
    return hit_the_limit or loop.in_a_row >= too_many


def _problem(period: Period, report: Report, problem: Problem) -> Record:
    wording, texts = _WORDING[problem.kind], _texts(report, problem)
    tool = None if problem.call is None else report.calls.tool[problem.call]
    place = problem.message or int(problem.at)
    return Record(
        f"{report.profile.name}:{problem.session}:{problem.kind}:{place}:{problem.call or 0}",
        _title(report, problem, texts, problem.repeats),
        preview(texts.why, 200),
        href=_href(report, problem),
        status=Status(wording.status, "warn" if _needs_a_person(report, problem) else "idle"),
        fields=[
            *period.session_fields(report, problem.session, problem.at),
            Field("problem", "Problem", problem.kind, column=False),
            Field("tool", "Tool", tool, column=False),
            Field("repeats", "Times", problem.repeats, "count", column=False),
        ],
    )


def _texts(report: Report, problem: Problem) -> Texts:
    if problem.call is None:
        return Texts(why=problem.why or ("Hermes recorded no cause" if problem.failure else ""))
    return report.texts([problem.call])[problem.call]


def _title(report: Report, problem: Problem, texts: Texts, times: int) -> str:
    if problem.loop:
        tool, target = report.calls.tool[problem.loop.call], preview(texts.description, 60)
        what = f"The command {target}" if tool == "terminal" else f"The call {tool} {target}"
        ending = ", then worked" if problem.loop.recovered else ""
        return f"{what.strip()} failed {times:,} times{ending}"
    wording = _WORDING[problem.kind]
    counted = plural(times, wording.noun, "replies" if wording.noun == "reply" else "")
    where = f" on {problem.platform}" if problem.platform else ""
    return f"{f'A {wording.noun}' if times == 1 else counted}{where} {wording.happened}"


def _href(report: Report, problem: Problem) -> str:
    own = report.href(problem.session, report.message_of(problem))
    return own or (record_href(report.context, problem.record) if problem.record else "")


def findings(period: Period) -> list[Finding]:
    """One for each cause in a profile."""
    found: list[Finding] = []
    for report in period.reports:
        found += _problem_findings(period, report)
        found += _limit_findings(report)
        found += _approval_findings(period, report)
        found += _sender_findings(period, report)
        for error in (*report.unreadable, *report.approvals.unreadable):
            found.append(unreadable_finding(error, report.profile.name, period.href()))
    return found


def _problem_findings(period: Period, report: Report) -> Iterator[Finding]:
    groups: dict[tuple[str, str], list[tuple[Problem, Texts]]] = {}
    loop_in: dict[str, str] = {}
    # Loops come first, since one may be why its turn ran into the limit.
    for problem in sorted(report.problems, key=lambda problem: (not problem.loop, problem.at)):
        is_over = problem.loop and problem.loop.recovered
        if is_over or limit_resets_at(problem.failure) or not _WORDING[problem.kind].finding:
            continue
        texts = _texts(report, problem)
        if problem.loop:
            tool = report.calls.tool[problem.loop.call]
            cause = loop_in[problem.session] = f"{tool}:{_tag(texts.target)}"
        elif problem.kind == "max_iterations":
            cause = loop_in.get(problem.session, "")
        elif problem.kind == "subagent_lost":
            cause = ""
        elif status := _HTTP_STATUS.match(problem.why):
            cause = status[0].replace(" ", "_")
        else:
            cause = problem.platform + _tag(re.sub(r"\d+", "", preview(problem.why)))
        groups.setdefault((problem.kind, cause), []).append((problem, texts))
    for (kind, cause), own in groups.items():
        yield _finding(period, report, kind, cause, own)


def _finding(
    period: Period, report: Report, kind: str, cause: str, own: Sequence[tuple[Problem, Texts]]
) -> Finding:
    """It opens at the last of the problems that need a person, or else at the last of all."""
    urgent = next((pair for pair in reversed(own) if _needs_a_person(report, pair[0])), None)
    (first, _), (last, texts) = own[0], urgent or own[-1]
    sessions, wording = {problem.session for problem, _ in own}, _WORDING[kind]
    title = _title(report, last, texts, sum(problem.repeats for problem, _ in own))
    name = report.name_of(last.session)
    where = f"“{name}”" if len(sessions) == 1 else plural(len(sessions), "session")
    why = preview(texts.why, 160).rstrip(".")
    fix = _FIXES.get(last.failure.layer if last.failure else "", wording.fix)
    jobs = {report.table.lineage.job.get(session, "") for session in sessions}
    caused_by, cause_subject = ["tool_loop"], cause if kind == "max_iterations" else ""
    if kind == "provider_error":
        title, why = f"{title}: {preview(why, 100)}", ""
        fix = fix if urgent else "The model has answered since. Ask again if you still need it."
        caused_by, cause_subject = ["cron_failed"], jobs.pop() if len(jobs) == 1 else ""
    detail = ": ".join(filter(None, (name and f"In {where}", why)))
    return Finding(
        wording.finding,
        "warning" if urgent else "info",
        report.profile.name,
        title,
        _href(report, last) or period.href("problems", profile=report.profile.name),
        detail and f"{detail}.",
        since=(first.loop.began if first.loop else first.at) or None,
        fix=fix,
        caused_by=caused_by if cause_subject else (),
        cause_subject=cause_subject,
        subject=cause if kind == "loop" else f"{kind}:{cause}".rstrip(":"),
        happened_at=own[-1][0].at,
        read_from=[report.table.path, report.profile.path / "logs"],
    )


def _limit_findings(report: Report) -> Iterator[Finding]:
    table, profile, replies = report.table, report.profile, report.last_replies
    # A session's last reply outlasts the period, and the period has each of its failed turns.
    failed = [Reply(p.session, p.at, p.failure) for p in report.turns.problems if p.failure]
    held: dict[str, tuple[float, float]] = {}
    for reply in sorted([*failed, *replies], key=lambda reply: reply.at):
        resets_at = limit_resets_at(reply.failure) or 0
        if resets_at > report.now and not answered_since(table, reply, replies):
            provider = provider_of(table, reply.session, reply.failure)
            held[provider] = held.get(provider, (reply.at,))[0], resets_at
    for provider, (since, resets_at) in held.items():
        yield Finding(
            "usage_limit",
            "warning",
            profile.name,
            f"The usage limit of {provider or 'the provider'} is reached,"
            f" and resets at {exact_time(resets_at, table.zone)}",
            report.context.href("usage", None, profile.name, since="5h"),
            "The agent gets no answer from it until then.",
            since=since,
            fix="Wait for the reset, or send /model to choose another provider.",
            subject=provider or "provider",
            read_from=[table.path],
            chat_command="/usage",
            fields=[Field("resets_at", "Resets", resets_at, "time")],
        )


def _approval_findings(period: Period, report: Report) -> Iterator[Finding]:
    for approval in report.approvals.found:
        yield Finding(
            "approval_waiting",
            "info",
            report.profile.name,
            f"A change to the agent's {approval.subsystem} waits for your approval",
            period.href("approvals", profile=report.profile.name, since=""),
            f"{preview(approval.summary, 160).rstrip('.')}." if approval.summary else "",
            since=approval.at,
            fix="Approve it, or reject it.",
            subject=f"{approval.subsystem}:{approval.id}",
            read_from=[approval.path],
            chat_command=f"/{approval.subsystem} pending",
        )


def _sender_findings(period: Period, report: Report) -> Iterator[Finding]:
    strangers: dict[str, list[Person]] = {}
    # A person's first message is refused too, before they are paired.
    people = report.people if report.refused else []
    let_in = {(person.platform, person.user): person.last_at or 0 for person in people}
    for person in report.refused:
        if let_in.get((person.platform, person.user), 0) <= (person.last_at or 0):
            strangers.setdefault(person.platform, []).append(person)
    for platform, own in strangers.items():
        names = (f"{one.name} ({one.user})" if one.name else one.user for one in own[:3])
        yield Finding(
            "sender_refused",
            "info",
            report.profile.name,
            f"Hermes refused {plural(len(own), 'unknown sender')} on {platform}",
            period.href("people", profile=report.profile.name),
            f"{', '.join(preview(name, 60) for name in names)}{' and others' if own[3:] else ''}.",
            since=min(person.refusals[0].record.at or 0 for person in own) or None,
            fix="Nothing reached the agent. Pair them only if you know them.",
            subject=platform,
            happened_at=max(person.last_at or 0 for person in own),
            read_from=[report.profile.path / "logs"],
        )


def _tag(masked: str) -> str:
    """A short name for a text, the same in every run."""
    return f"{crc32(masked.encode(errors='replace')):08x}"


def now(period: Period) -> Collection:
    records = [
        record
        for report in period.reports
        for record in _running(period, report)
        if report.covers(str(record.values["session"]))
    ]
    records.sort(key=lambda record: str(record.values["at"]), reverse=True)
    return period.collection(
        rows_of(records),
        "turns and subagents with a message in the last 30 minutes and no answer yet, and"
        " active goals and loops; the period does not narrow them",
        heading="Work",
        empty="No turn, subagent, goal or loop is under way.",
    )


def _running(period: Period, report: Report) -> Iterator[Record]:
    numbers = count()

    def record(kind: str, task: Task, title: str, status: Status, message: int = 0) -> Record:
        note = f"Turns used: {task.turns}. " if task.turns else ""
        if task.due_at:
            note += f"Next due at {exact_time(task.due_at, report.table.zone)}. "
        return Record(
            f"{report.profile.name}:{kind}:{task.session}:{next(numbers)}",
            preview(title, 140),
            note and f"{note}Send /{kind} pause in its chat to stop it.",
            href=report.href(task.session, message),
            status=status,
            fields=[
                *period.session_fields(report, task.session, task.at, "Last seen"),
                Field("kind", "Kind", kind, column=False),
                Field("next_due_at", "Next turn", task.due_at, "time", column=False),
            ],
        )

    # A killed turn looks the same as a working one, so neither is called running.
    waiting = Status("no answer yet", "info")
    for session, message, at in report.turns.running:
        title = "Waiting for the model"
        if (call := report.calls.waiting_in(session)) is not None:
            title = f"{report.calls.tool[call]}: {report.texts([call])[call].description}"
        yield record("turn", Task(session, at, "", ""), title.rstrip(": "), waiting, message)
    for task in report.turns.subagents:
        yield record("subagent", task, f"Subagent: {task.text}", waiting)
    for kind, tasks in (("goal", report.tasks.goals), ("loop", report.tasks.loops)):
        for task in tasks:
            is_idle = report.now - (task.due_at or task.at) >= QUIET_SECONDS
            status = Status("active, idle", "idle") if is_idle else Status("active", "info")
            yield record(kind, task, f"{kind.capitalize()}: {task.text}", status)


def approvals(period: Period) -> Collection:
    found = [(report, waiting) for report in period.reports for waiting in report.approvals.found]
    found.sort(key=lambda pair: -(pair[1].at or 0))
    errors = (error for report in period.reports for error in report.approvals.unreadable)
    gaps = [*period.missing_homes, *unread(errors)]
    return Collection.of(
        paged(found, lambda pair: _approval(period, *pair)),
        "changes to memory and skills that wait for approval, however old and whoever asked",
        heading="Change",
        empty="None in what could be read." if gaps else "No change waits for approval.",
        incomplete=gaps,
        sources=[
            source(f"{report.profile.name} pending", report.profile.path / "pending")
            for report in period.reports
        ],
    )


def _approval(period: Period, report: Report, waiting: Approval) -> Record:
    # Masked first: a sign before each line would hide a key of several lines from the mask.
    lines = (
        sign + line
        for change in changes_of(report, waiting)
        for sign, text in zip("-+", change, strict=True)
        for line in mask(text, 20_000).splitlines()
    )
    command = f"/{waiting.subsystem} approve {waiting.id}"
    call = None
    if waiting.origin != "background_review":  # which stores no messages
        call = writers(period.context, report.profile).writes.staged.get(waiting.id)
    return Record(
        waiting.id,
        preview(waiting.summary, 200) or f"{waiting.action} {waiting.subsystem}".strip(),
        body="\n".join(lines),
        href=report.href(call.session, call.message) if call else "",
        format="diff",
        folded=True,
        fields=[
            Field("subsystem", "Changes", waiting.subsystem, column=False),
            Field("action", "Action", waiting.action or None, column=False),
            Field("origin", "From", waiting.origin or None, shown=_ORIGINS.get(waiting.origin, "")),
            Field("command", "To approve, send in a chat", command, copy=True),
            period.profile_field(report),
            Field("at", "Asked", waiting.at, "time"),
            Field("session", "Session", call.session if call else None, column=False),
        ],
    )


def people(period: Period) -> Collection:
    found = [(report, who) for report in period.reports for who in report.people + report.refused]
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
