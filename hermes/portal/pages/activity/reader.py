"""Each profile's activity in a period. A source that cannot be read costs only its own part."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, timedelta
from functools import cached_property, partial
from math import inf
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from hermes.portal.domains.logs.reader.scan import Logged, Matches, records_holding
from hermes.portal.domains.parts import unavailable
from hermes.portal.domains.shared.sessions import SessionRow, titles
from hermes.portal.model import Collection, Count, Field, Rows
from hermes.portal.query import FROM, SINCE, TO, Filter, Query
from hermes.portal.sources.cache import Cache
from hermes.portal.sources.config import zone_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable, common_failure
from hermes.portal.sources.files import Files, entries
from hermes.portal.sources.home import Profile
from hermes.portal.sources.sqlite import Database
from hermes.portal.store.actions import Actions, Scope, Texts, read_texts, select
from hermes.portal.store.calls import Calls, Mark, calls_since
from hermes.portal.store.conversation import Visit, read_visits
from hermes.portal.store.messages import not_rewound
from hermes.portal.store.outcomes import OUTCOMES, REASONS
from hermes.portal.store.session_index import SessionTable
from hermes.portal.store.session_table import session_table
from hermes.portal.store.tasks import Task, Tasks, read_tasks
from hermes.portal.text.mask import preview
from hermes.portal.text.times import Zone, epoch_time, exact_time, since_moment
from hermes.portal.text.values import as_mapping, as_text

SUBSYSTEMS = ("memory", "skills")


class Approval(NamedTuple):
    id: str
    subsystem: str
    action: str
    summary: str
    origin: str
    at: float | None
    changes: tuple[tuple[str, str], ...]  # each the text before and the text after


class Approvals(NamedTuple):
    waiting: list[Approval]
    unreadable: list[Unreadable]


def read_approvals(context: Context, profile: Profile) -> Approvals:
    found, problems = [], []
    for subsystem in SUBSYSTEMS:
        try:
            listed = entries(profile.path / "pending" / subsystem)
        except Unreadable as error:
            problems.append(error)
            continue
        for each in listed:
            try:
                if each.name.endswith(".json"):
                    found.append(context.cached(Path(each.path), _parse))
            except Unreadable as error:
                problems.append(error)
    return Approvals(found, [each for each in problems if not each.missing])


def _parse(files: Files, path: Path) -> Approval:
    if not isinstance(stored := files.read_json(path), dict):
        raise Unreadable(path, "it does not hold an object")
    payload = as_mapping(stored.get("payload"))
    batch = payload.get("operations")
    steps = map(as_mapping, batch) if batch and isinstance(batch, list) else [payload]
    return Approval(
        path.stem,  # Hermes finds it by this name
        path.parent.name,
        as_text(stored.get("action")),
        as_text(stored.get("summary")),
        as_text(stored.get("origin")),
        epoch_time(stored.get("created_at")),
        tuple(
            (
                as_text(each.get("old_text") or each.get("old_string")),
                as_text(each.get("new_string") or each.get("content") or each.get("file_content")),
            )
            for each in steps
        ),
    )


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


class Failure(NamedTuple):
    why: str
    record: Logged
    is_last: bool = False  # no later turn of its session is logged


class Refusal(NamedTuple):
    user: str
    name: str
    platform: str
    record: Logged


class Events(NamedTuple):
    failures: Sequence[Failure]
    refusals: Sequence[Refusal]
    found: Matches


def logged_events(context: Context, profile: Profile) -> Events:
    found = records_holding(
        context, profile, _TURN, _REFUSED, "[Telegram] Blocked ", *_GAVE_UP, *_ENDINGS
    )
    key, records = ("activity events", profile), found.records
    return Events(*context.cache.get(key, lambda: _events(records), version=records), found)


def _events(records: Sequence[Logged]) -> tuple[list[Failure], list[Refusal]]:
    failures, refusals, reviewed = list[Failure](), [], set[str]()
    last_failures: dict[str, int] = {}
    for each in records:
        line = each.message.partition("\n")[0]
        if line.startswith(_TURN):
            # A background review logs under the session's id, but nobody waits for its answer.
            is_review = line.partition(" msg=")[2].startswith(_REVIEW, 1)
            (reviewed.add if is_review else reviewed.discard)(each.session)
            if not is_review:
                last_failures.pop(each.session, None)
        elif sender := _SENDER.fullmatch(line):
            name = "" if sender[2] == "None" else sender[2]
            refusals.append(Refusal(sender[1], name, sender[3], each))
        elif sender := _BLOCKED.match(line):
            refusals.append(Refusal(sender[1], "", "telegram", each))
        elif each.session not in reviewed and (why := _why(each.level, line)):
            last_failures[each.session] = len(failures)
            failures.append(Failure(why, each))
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


Kind = Literal[
    "loop", "max_iterations", "provider_error", "undelivered", "subagent_lost", "unfinished"
]

QUIET_SECONDS = 1800  # with no message for this long, a turn is no longer taken to be running
_SETUP_SECONDS = 30  # a subagent's session may be opened before its task is recorded


class Problem(NamedTuple):
    kind: Kind
    session: str
    at: float
    message: int = 0
    why: str = ""  # in Hermes's words; for a lost subagent, its goal
    repeats: int = 1
    call: int | None = None  # a loop's last failure
    recovered: bool = False  # a loop's call succeeded in the end
    platform: str = ""
    record: Logged | None = None
    began: float | None = None


class Turns(NamedTuple):
    problems: list[Problem]
    running: list[Mark]
    subagents: list[Task]  # that are still at work


def last_messages(calls: Calls, db: Database) -> list[Mark]:
    """Where sessions end without an answer. `/undo` flags old rows, so that is asked each time."""
    marks = {at[0]: Mark(session, *at) for session, at in calls.unanswered.copy().items()}
    chosen = "rowid IN (SELECT value FROM json_each(?))"
    sql = f"SELECT rowid FROM messages WHERE {chosen} AND {not_rewound(db)}"
    return [marks[each] for (each,) in db.all(sql, [json.dumps(list(marks))])]


def judge_turns(
    table: SessionTable,
    calls: Calls,
    unanswered: Sequence[Mark],
    tasks: Tasks,
    failures: Sequence[Failure],
    now: float,
) -> Turns:
    """`failures` are the logged ones. Every event is a problem of its own."""
    problems = [*_from_calls(calls), *_undelivered(tasks.deliveries, now)]
    problems += [
        Problem("provider_error", record.session, record.at or 0, why=why, record=record)
        for why, record, _ in failures
    ]
    # By order, not by time: the logs may come from a machine in another time zone.
    explained = {each.record.session for each in failures if each.is_last}
    at_the_limit = {each.message for each in calls.limits}
    at_work = []
    for task in tasks.delegations:
        children = _subagents_of(table, task)
        explained.update(children)
        last = max([task.at, *(table.sessions[each].last_active or 0 for each in children)])
        # The state stays "running" until a later process notices that the owner is gone.
        if task.state == "unknown" or now - last >= QUIET_SECONDS:
            problems.append(Problem("subagent_lost", task.session, last, why=task.text))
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
    for each in sorted(problems, key=lambda each: -each.at):
        key = each.kind, each.session or each.why, each.call
        if newer := kept.get(key):
            each = newer._replace(repeats=newer.repeats + 1, began=each.at)  # noqa: PLW2901
        kept[key] = each
    return list(kept.values())


def _from_calls(calls: Calls) -> Iterator[Problem]:
    for loop in calls.loops:
        last = loop.call
        yield Problem(
            "loop",
            calls.session[last],
            calls.at[last],
            calls.message[last],
            repeats=loop.failures,
            call=last,
            recovered=loop.recovered,
            began=loop.began,
        )
    for mark in calls.limits:
        yield Problem("max_iterations", mark.session, mark.at, mark.message)


def _undelivered(deliveries: Iterable[Task], now: float) -> Iterator[Problem]:
    for each in deliveries:
        if each.state in ("failed", "abandoned") or now - each.at >= QUIET_SECONDS:
            yield Problem(
                "undelivered", each.session, each.at, 0, each.text, platform=each.platform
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
    family = (table.sessions.get(each) for each in table.lineage.descendants(mark.session))
    return max(
        [mark.at, *(each.last_active or 0 for each in family if each and each.id != mark.session)]
    )


T = TypeVar("T")

_REJUDGED_SECONDS = 5  # with nothing new, only the clock can end a turn


class Person(NamedTuple):
    platform: str
    user: str
    name: str
    sessions: int
    tokens: int
    last_at: float | None
    refusals: Sequence[Refusal] = ()


class Report:
    """It serves one request; what is slow to work out is kept by the context."""

    def __init__(self, context: Context, profile: Profile, scope: Scope) -> None:
        self.context, self.profile, self.scope = context, profile, scope
        self.unreadable: list[Unreadable] = []  # later reads of the store that failed
        self.store_problem: Unreadable | None = None
        self.fraction: float | None = None  # how far the first reading of a large store has got
        self.calls = Calls("")
        self._version: object = None
        try:
            self.table = session_table(context, profile)
            scan = calls_since(context, self.table, scope.since)
            # In this order, so that a scan which ends meanwhile is not taken for complete.
            self.fraction, self.store_problem = scan.fraction, scan.problem
            version, self.calls = scan.version, scan.calls
            # During a first reading, figures are renewed only when the calls have doubled.
            first = self.fraction is not None
            self._version = self.calls, first, self.calls.count.bit_length() if first else version
        except Unreadable as error:
            self.table = SessionTable(profile, zone_of(context, profile))
            self.store_problem = error
        self.events = logged_events(context, profile)

    @cached_property
    def actions(self) -> Actions:
        def choose() -> Actions:
            covers = self.covers if self.scope.names_sessions else None
            return select(self.context, self.table, self.calls, self.scope, covers)

        nothing = Actions(self.table, self.calls)
        if not self.calls.count:
            return nothing
        return self._or(nothing, lambda: self._kept("actions", choose, self.table.lineage))

    def texts(self, numbers: Iterable[int]) -> dict[int, Texts]:
        """Raises `Unreadable`."""
        return self._read(partial(read_texts, self.calls, list(numbers)))

    def covers(self, session: str) -> bool:
        """Whether the scope takes in a session."""
        scope, lineage = self.scope, self.table.lineage
        return (
            scope.session in ("", session)
            and scope.job in ("", lineage.job.get(session))
            and (
                not scope.conversation
                or lineage.owner(session) == lineage.owner(scope.conversation)
            )
            and (not scope.user or lineage.owner(session) in self._users_conversations)
        )

    @cached_property
    def tasks(self) -> Tasks:
        none = Tasks([], [], [])
        read = partial(self.context.read_store, self.table.path, "activity tasks", read_tasks)
        return none if self.store_problem else self._or(none, read)

    @cached_property
    def turns(self) -> Turns:
        # Until the last message is read, any turn may look as if it had no answer.
        is_read = self.calls.unanswered and self.fraction is None and not self.store_problem
        read = partial(self._kept_read, "last messages", partial(last_messages, self.calls))
        unanswered = self._or(list[Mark](), read) if is_read else []
        now = self.context.time_of(self.profile)
        facts = self.table, self.calls, unanswered, self.tasks, self.events.failures
        version = facts, now // _REJUDGED_SECONDS
        return self._kept("turns", lambda: judge_turns(*facts, now), version)

    @cached_property
    def problems(self) -> list[Problem]:
        held = (each for each in self.turns.problems if self.scope.holds(each.at))
        return [e for e in held if self.covers(e.session)] if self.scope.names_sessions else [*held]

    @cached_property
    def folded_problems(self) -> list[Problem]:
        return self._kept("folded", lambda: folded(self.problems), self.problems)

    @cached_property
    def approvals(self) -> Approvals:
        return read_approvals(self.context, self.profile)

    @cached_property
    def people(self) -> list[Person]:
        """Those with a session that was active in the period."""
        found: dict[tuple[str, str], Person] = {}
        for session, platform, user, name, tokens in self._visits:
            if self.covers(session):
                own = self.table.sessions.get(session)
                known = found.get((platform, user)) or Person(platform, user, "", 0, 0, None)
                found[platform, user] = known._replace(
                    name=name or known.name,
                    sessions=known.sessions + 1,
                    tokens=known.tokens + tokens,
                    last_at=max(known.last_at or 0, (own and own.last_active) or 0) or None,
                )
        return list(found.values())

    @cached_property
    def refused(self) -> list[Person]:
        scope, senders = self.scope, dict[tuple[str, str], list[Refusal]]()
        if not (scope.session or scope.conversation or scope.job):
            for each in self.events.refusals:
                if scope.holds(each.record.at) and scope.user in ("", each.user):
                    senders.setdefault((each.platform, each.user), []).append(each)
        return [
            Person(platform, user, own[-1].name, 0, 0, own[-1].record.at, own)
            for (platform, user), own in senders.items()
        ]

    @cached_property
    def active_sessions(self) -> list[str]:
        """Those with messages from before the period's end and from after its start."""
        scope, sessions = self.scope, self.table.sessions
        return [
            name
            for name, last in self.calls.last_active.copy().items()
            if last >= scope.since
            and (name not in sessions or (sessions[name].first_message_at or 0) < scope.until)
        ]

    @cached_property
    def _visits(self) -> Sequence[Visit]:
        if self.store_problem:
            return []
        is_all_time = (self.scope.since, self.scope.until) == (Scope.since, Scope.until)

        def read(db: Database) -> Sequence[Visit]:
            return read_visits(None if is_all_time else self.active_sessions, db)

        return self._or([], lambda: self._kept_read("visits", read))

    @cached_property
    def _users_conversations(self) -> set[str]:
        owner = self.table.lineage.owner
        return {owner(each.session) for each in self._visits if each.user == self.scope.user}

    def _read(self, work: Callable[[Database], T]) -> T:
        return self.context.store(self.table.path).read(work)

    def _kept(self, name: str, build: Callable[[], T], version: object) -> T:
        """For the last few scopes, until the calls or `version` change."""
        kept = self.context.shared(("activity", name, self.profile), lambda: Cache(4))
        return kept.get(self.scope, build, version=(self._version, version))

    def _kept_read(self, name: str, work: Callable[[Database], T]) -> T:
        token = self.context.store(self.table.path).token()
        return self._kept(name, partial(self._read, work), (token, self.table.lineage))

    def _or(self, otherwise: T, read: Callable[[], T]) -> T:
        try:
            return read()
        except Unreadable as error:
            self.unreadable += [] if error.missing else [error]
            return otherwise


PATH = "/activity"
DEFAULT_SINCE = "24h"
_YES, _NO = ("yes", "1", "true"), ("no", "0", "false")
FILTERS = (
    SINCE,
    Filter("until", "Until", "The end of the period, written like `since`", "since", "none"),
    Filter(FROM.key, FROM.label, FROM.help, "date", "none"),
    Filter(TO.key, TO.label, TO.help, "date", "none"),
    Filter("profile", "Profile", "One profile; the default is all"),
    Filter("tool", "Tool", "Calls of one tool"),
    Filter("outcome", "Outcome", "Calls that ended this way", choices=OUTCOMES),
    Filter(
        "notable",
        "Notable",
        "`yes`, `no` or one reason",
        control="none",
        choices=(*_YES, *_NO, *REASONS),
    ),
    Filter("q", "Command or path", "Words in a call's tool or target", control="box"),
    Filter("session", "Session", "One session", control="none"),
    Filter("conversation", "Conversation", "A chat or a run, with its subagents", control="none"),
    Filter("job", "Job", "The runs of one cron job", control="none"),
    Filter("user", "Person", "The chats of one user id", control="none"),
)
CALL_FILTERS = ("tool", "outcome", "notable", "q")
_ROUNDED_SECONDS = 10  # so that "24h" names the same calls for a few requests
_OLD_STORE = (
    "{} was written by an older Hermes. It holds no undelivered replies, background subagents or"
    " names of people, and its calls carry the time at which their turn was saved."
)


class Period:
    """It serves one request."""

    def __init__(self, context: Context, query: Query) -> None:
        self.context, self.query = context, query
        name = query.get("profile") or "*"
        profiles = [each for each in context.profiles() if name in ("*", each.name)]
        self.zone = zone_of(context, context.profile(name))
        self.scope = _scope(query, self.zone, context.now())
        self.reports = [Report(context, each, self.scope) for each in profiles]
        self.notes = [
            _OLD_STORE.format(each.table.path) for each in self.reports if each.tasks.is_old_store
        ]
        if not profiles:
            names = ", ".join(each.name for each in context.profiles())
            self.notes.append(f"There is no profile named {name!r}. The profiles are: {names}.")

    @property
    def words(self) -> str:
        """Such as "in the last 24 hours"."""
        since, until = self.scope.since, self.scope.until
        start, end = (exact_time(min(each, 4e9), self.zone) for each in (since, until))
        if until < inf:
            return f"from {start} to {end}" if since else f"before {end}"
        asked = self.query.get("since") or ("" if self.query.get("from") else DEFAULT_SINCE)
        if asked.lower() == DEFAULT_SINCE and not self.query.get("from"):
            return "in the last 24 hours"
        return f"since {start}" if since else "in all stored history"

    @property
    def progress(self) -> str:
        done = [each.fraction for each in self.reports if each.fraction is not None]
        if done:
            return f"Reading tool calls, {min(done):.0%} done…"
        return "Reading the logs…" if any(e.events.found.pending for e in self.reports) else ""

    def collection(
        self, rows: Rows, definition: str, reads_logs: bool = False, **details: Any
    ) -> Collection:
        """A list that comes from the stores, with all that it leaves out."""
        failure = common_failure(each.store_problem for each in self.reports)
        if failure and not rows.total:
            return unavailable(failure)
        gaps = self.gaps(reads_logs)
        count = Count(rows.total, definition, at_least=bool(gaps))
        if gaps:
            details["empty"] = "None in what could be read."
        return Collection(count, rows, incomplete=gaps, notes=self.notes, **details)

    def gaps(self, reads_logs: bool) -> list[str]:
        """Why a list may leave something out."""
        gaps = []
        for each in self.reports:
            logs = each.events.found
            errors = [each.store_problem, *each.unreadable, *(logs.problems if reads_logs else ())]
            gaps += [f"{e.path}: {e.cause}. It is left out." for e in errors if e and not e.missing]
            gaps += each.tasks.lacking if reads_logs else ()
            if each.fraction is not None or (reads_logs and logs.pending):
                gaps.append(f"The profile {each.profile.name} is still being read.")
            if self.scope.words and each.actions.is_cut:
                gaps.append("The search stopped before the oldest calls. Choose a shorter period.")
            oldest = (logs.records[0].at or 0) if logs.records else inf
            if reads_logs and logs.cut and oldest > self.scope.since:
                gaps.append(f"The oldest logs of {each.profile.name} are past the size limit.")
        return list(dict.fromkeys(gaps))

    def href(self, collection: str = "", **filters: str) -> str:
        """This page, narrowed further."""
        return self.query.where(**filters).url(PATH, collection=collection)

    def profile_field(self, report: Report) -> Field:
        return Field("profile", "Profile", report.profile.name, column=len(self.reports) > 1)

    def conversation_field(self, name: str, href: str = "") -> Field:
        shown = preview(name, 26)
        return Field("conversation", "Conversation", name or None, href=href, shown=shown)

    def session_href(self, report: Report, session: str, message: int = 0) -> str:
        """Blank when the store no longer has that session."""
        if session not in report.table.sessions:
            return ""
        path = self.context.href("sessions", session, report.profile.name, message=message or None)
        return f"{path}#message-{message}" if message else path

    def names(self, places: Sequence[tuple[Report, str]]) -> list[str]:
        """The title of the chat or cron run that each session works for."""
        owners = [(each.table, each.table.lineage.owner(session)) for each, session in places]
        known = [(table, name) for table, name in dict.fromkeys(owners) if name in table.sessions]
        rows = [SessionRow(table, table.sessions[name]) for table, name in known]
        found = dict(zip(known, titles(self.context, rows), strict=True))
        return [found.get(each) or each[1] for each in owners]


def _scope(query: Query, zone: Zone, now: float) -> Scope:
    def midnight(day: date, later: int = 0) -> float:
        return zone.midnight(min(max(day, date(1999, 1, 1)), date(2102, 1, 1)) + timedelta(later))

    now -= now % _ROUNDED_SECONDS
    first, last, notable = query.day("from"), query.day("to"), query.get("notable")
    default = "all" if first or last or query.get("until") else DEFAULT_SINCE
    since = since_moment(query.get("since") or default, now, zone) or 0.0
    until = since_moment(query.get("until"), now, zone) or inf
    return Scope(
        max(since, midnight(first)) if first else since,
        min(until, midnight(last, 1)) if last else until,
        query.get("session"),
        query.get("conversation"),
        query.get("job"),
        query.get("user"),
        query.get("tool"),
        query.get("outcome"),
        "yes" if notable in _YES else "no" if notable in _NO else notable,
        query.get("q"),
    )
