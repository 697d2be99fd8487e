"""How turns ended: what the store and the logs show of failures, and what is still under way."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from hermes.portal.domains.logs.reader.scan import Logged, Matches, records_holding
from hermes.portal.sources.context import Context
from hermes.portal.sources.home import Profile
from hermes.portal.store.calls import Calls, Mark, Repeat
from hermes.portal.store.messages import Failure
from hermes.portal.store.session_index import SessionTable
from hermes.portal.store.spend import UNKNOWN_NAME
from hermes.portal.store.tasks import Reply, Task, Tasks

Kind = Literal[
    "loop", "max_iterations", "provider_error", "undelivered", "subagent_lost", "unfinished"
]

QUIET_SECONDS = 1800  # with no message for this long, a turn is no longer taken to be running
_SETUP_SECONDS = 30  # a subagent's session may be opened before its task is recorded
_SAME_TURN_SECONDS = 120  # between a logged failure and the row that Hermes stores for it
_TURN, _REVIEW, _REFUSED = (
    "conversation turn: ",
    "Review the conversation above",
    "Unauthorized user: ",
)
# Each is logged once Hermes has given up: retries and fallback models are behind it.
_GAVE_UP = (
    *("Non-retryable client error", "API call failed after", "Invalid API response after"),
    *("Context length exceeded", "Context overflow (", "Context compression failed after"),
    *("413 compression failed after", "413 payload too large", "Output-cap error"),
)
_ENDINGS = {
    "reason=empty_response_exhausted": "The model kept sending empty answers",
    "reason=all_retries_exhausted_no_response": "The provider did not answer",
    "reason=ollama_runtime_context_too_small": "The model's context window is too small",
}
_FAILURE = re.compile(rf"(?:\[[^\]]*\] ?)?((?:{'|'.join(map(re.escape, _GAVE_UP))}).*)")
_STATUS = re.compile(r"(?:Error code:|HTTP) (\d{3})\b[ :-]*(.*)")
_QUOTED_MESSAGE = re.compile(r"""['"]message['"]: (['"])(.*?)(?<!\\)\1""")
# With a list of allowed users, Telegram's adapter refuses a sender before the gateway sees them.
_BLOCKED = re.compile(r"\[Telegram\] Blocked (?:media from )?unauthorized user (\S+) in chat")
_SENDER = re.compile(rf"{_REFUSED}(.+?) \((.*)\) on (\S+)")


class LoggedFailure(NamedTuple):
    why: str
    record: Logged
    is_last: bool = False  # no later turn of its session is logged


class Refusal(NamedTuple):
    user: str
    name: str
    platform: str
    record: Logged


class Events(NamedTuple):
    failures: Sequence[LoggedFailure]
    refusals: Sequence[Refusal]
    found: Matches


def logged_events(context: Context, profile: Profile) -> Events:
    found = records_holding(
        context, profile, _TURN, _REFUSED, "[Telegram] Blocked ", *_GAVE_UP, *_ENDINGS, days=2
    )
    key, records = ("activity events", profile), found.records
    return Events(*context.cache.get(key, lambda: _events(records), version=records), found)


def _events(records: Sequence[Logged]) -> tuple[list[LoggedFailure], list[Refusal]]:
    failures, refusals, reviewed = list[LoggedFailure](), [], set[str]()
    last_failures: dict[str, int] = {}
    for record in records:
        line = record.message.partition("\n")[0]
        if line.startswith(_TURN):
            # A background review logs under the session's id, but nobody waits for its answer.
            is_review = line.partition(" msg=")[2].startswith(_REVIEW, 1)
            (reviewed.add if is_review else reviewed.discard)(record.session)
            if not is_review:
                last_failures.pop(record.session, None)
        elif sender := _SENDER.fullmatch(line):
            name = "" if sender[2] == "None" else sender[2]
            refusals.append(Refusal(sender[1], name, sender[3], record))
        elif sender := _BLOCKED.match(line):
            refusals.append(Refusal(sender[1], "", "telegram", record))
        elif record.session not in reviewed and (why := _why(record.level, line)):
            last_failures[record.session] = len(failures)
            failures.append(LoggedFailure(why, record))
    for number in last_failures.values():
        failures[number] = failures[number]._replace(is_last=True)
    return failures, refusals


def _why(level: str, line: str) -> str:
    if line.startswith("Turn ended"):
        return next((why for reason, why in _ENDINGS.items() if reason in line), "")
    if level != "ERROR" or not (failure := _FAILURE.match(line)):
        return ""
    text = failure[1].partition(" | provider=")[0]
    if not (status := _STATUS.search(text)):
        return text.removeprefix("Non-retryable client error: ")
    quoted = _QUOTED_MESSAGE.search(status[2])
    return f"HTTP {status[1]}: {quoted[2] if quoted else status[2]}".removesuffix(": ")


class Problem(NamedTuple):
    kind: Kind
    session: str
    at: float
    message: int = 0
    why: str = ""  # in Hermes's words; for a lost subagent, its goal
    repeats: int = 1
    loop: Repeat | None = None
    failure: Failure | None = None  # what Hermes stored of a failed turn
    platform: str = ""
    record: Logged | None = None
    dispatched_at: float = 0.0  # of a lost subagent

    @property
    def call(self) -> int | None:
        """A loop's last failure."""
        return self.loop.call if self.loop else None


class Turns(NamedTuple):
    problems: list[Problem]
    running: list[Mark]
    subagents: list[Task]  # that are still at work


def judge_turns(
    table: SessionTable,
    calls: Calls,
    unanswered: Sequence[Mark],
    tasks: Tasks,
    failures: Sequence[LoggedFailure],
    now: float,
) -> Turns:
    """`failures` are the logged ones. Every event is a problem of its own."""
    problems = [
        *_from_calls(calls),
        *_failed_turns(calls, failures),
        *_undelivered(tasks.deliveries, now),
    ]
    # By order, not by time: the logs may come from a machine in another time zone.
    explained = {failure.record.session for failure in failures if failure.is_last}
    at_the_limit = {mark.message for mark in calls.limits}
    at_work = []
    for task in tasks.delegations:
        children = _subagents_of(table, task)
        explained.update(children)
        last = max([task.at, *(table.sessions[child].last_active or 0 for child in children)])
        # The state stays "running" until a later process notices that the owner is gone.
        if task.state == "unknown" or now - last >= QUIET_SECONDS:
            lost = Problem("subagent_lost", task.session, last, why=task.text)
            problems.append(lost._replace(dispatched_at=task.at))
        else:
            at_work.append(task._replace(at=last))
    running = []
    for mark in unanswered:
        continued = table.lineage.chain(mark.session)[-1] != mark.session
        if continued or mark.session in explained or mark.message in at_the_limit:
            continue
        if now - _last_sign_of_life(table, mark) < QUIET_SECONDS:
            running.append(mark)
        else:
            problems.append(Problem("unfinished", mark.session, mark.at, mark.message))
    return Turns(problems, running, at_work)


def folded(problems: Iterable[Problem]) -> list[Problem]:
    """One for each kind in a session, counted, newest first. Each loop stays on its own."""
    kept: dict[object, Problem] = {}
    for problem in sorted(problems, key=lambda problem: -problem.at):
        key = problem.kind, problem.session or problem.why, problem.call
        newer = kept.get(key)
        kept[key] = newer._replace(repeats=newer.repeats + 1) if newer else problem
    return list(kept.values())


def _from_calls(calls: Calls) -> Iterator[Problem]:
    for loop in calls.loops:
        place = calls.session[loop.call], calls.at[loop.call], calls.message[loop.call]
        yield Problem("loop", *place, repeats=loop.failures, loop=loop)
    for mark in calls.limits:
        yield Problem("max_iterations", mark.session, mark.at, mark.message)


def _failed_turns(calls: Calls, logged: Iterable[LoggedFailure]) -> list[Problem]:
    """The stored ones, and those that only the log has: Hermes stores none after a tool call."""
    stored: dict[str, list[Problem]] = {}
    for (session, message, at), failure in calls.failed_turns:
        problem = Problem("provider_error", session, at, message, failure.error, failure=failure)
        stored.setdefault(session, []).append(problem)
    only_logged = []
    for why, record, _ in logged:
        at, own = record.at or 0, stored.get(record.session, [])
        same = [
            place
            for place, problem in enumerate(own)
            if abs(problem.at - at) <= _SAME_TURN_SECONDS or problem.why == why
        ]
        for place in same:
            own[place] = own[place]._replace(why=own[place].why or why)
        if not same:
            only_logged.append(Problem("provider_error", record.session, at, 0, why, record=record))
    return [*only_logged, *(problem for own in stored.values() for problem in own)]


def provider_of(table: SessionTable, session: str, failure: Failure | None = None) -> str:
    """Blank when it is unknown."""
    if failure and failure.provider:
        return failure.provider
    known = table.sessions.get(session)
    return known.provider if known and known.provider != UNKNOWN_NAME else ""


def answered_since(table: SessionTable, failed: Reply, replies: Iterable[Reply]) -> bool:
    """Whether its session, or its provider in another, has had an answer after a failed turn."""
    provider = provider_of(table, failed.session, failed.failure)
    later = (reply.session for reply in replies if reply.at > failed.at and not reply.failure)
    return any(
        session == failed.session or not provider or provider_of(table, session) in ("", provider)
        for session in later
    )


def limit_resets_at(failure: Failure | None) -> float | None:
    """None unless the turn failed on a usage limit whose end is known."""
    return failure.resets_at if failure and failure.code.endswith("rate_limit") else None


def _undelivered(deliveries: Iterable[Task], now: float) -> Iterator[Problem]:
    for task in deliveries:
        if task.state in ("failed", "abandoned") or now - task.at >= QUIET_SECONDS:
            yield Problem(
                "undelivered", task.session, task.at, 0, task.text, platform=task.platform
            )


def _subagents_of(table: SessionTable, task: Task) -> list[str]:
    """The sessions that may be this task's: no column ties the two together."""
    lineage, until = table.lineage, task.noticed_at or float("inf")
    return [
        link
        for child in lineage.children.get(task.session, ())
        if lineage.relation.get(child) == "subagent"
        and task.at - _SETUP_SECONDS <= (table.sessions[child].started_at or 0) <= until
        for link in lineage.descendants(child)
    ]


def _last_sign_of_life(table: SessionTable, mark: Mark) -> float:
    """A session that waits for its subagents is silent while they work."""
    if mark.session not in table.lineage.children:
        return mark.at
    others = (name for name in table.lineage.descendants(mark.session) if name != mark.session)
    family = filter(None, map(table.sessions.get, others))
    return max([mark.at, *(session.last_active or 0 for session in family)])
