"""Each profile's activity in a period. A source that cannot be read costs only its own part."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from math import inf
from pathlib import Path, PureWindowsPath
from typing import Any, Generic, NamedTuple, TypeVar

from hermes.portal.domains.base import unknown_profile_note
from hermes.portal.domains.parts import unavailable
from hermes.portal.domains.shared.findings import home_notes
from hermes.portal.domains.shared.sessions import SessionRow, titles, unread
from hermes.portal.model import Collection, Count, Field, Rows
from hermes.portal.pages.activity.turns import (
    Problem,
    Refusal,
    Turns,
    folded,
    judge_turns,
    logged_events,
)
from hermes.portal.query import FROM, SINCE, TO, Filter, Query, midnight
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
from hermes.portal.store.outcomes import OUTCOMES, REASONS, new_text_of, operations_of
from hermes.portal.store.session_index import SessionTable
from hermes.portal.store.session_table import session_table
from hermes.portal.store.tasks import (
    Reply,
    Tasks,
    last_messages,
    last_replies,
    message_at,
    read_tasks,
)
from hermes.portal.text.mask import preview
from hermes.portal.text.times import DAY, Zone, epoch_time, exact_time, since_moment
from hermes.portal.text.values import as_mapping, as_text

T = TypeVar("T")

PATH = "/activity"
DEFAULT_SINCE = "24h"
_YES, _NO = ("yes", "1", "true"), ("no", "0", "false")
FILTERS = (
    SINCE,
    Filter("until", "Until", "The end of the period, written like `since`", "since", "none"),
    replace(FROM, control="none"),
    replace(TO, control="none"),
    Filter("profile", "Profile", "One profile; the default is all"),
    Filter("tool", "Tool", "Calls of one tool"),
    Filter("server", "MCP server", "Calls of one MCP server's tools", control="none"),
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
CALL_FILTERS = ("tool", "server", "outcome", "notable", "q")
OTHER_LISTS = ("problems", "now", "approvals", "people")  # which `CALL_FILTERS` do not narrow
_ROUNDED_SECONDS = 10  # so that "24h" names the same calls for a few requests
_OLD_STORE = (
    "{} was written by an older Hermes. It holds no undelivered replies, background subagents or"
    " names of people, and its calls carry the time at which their turn was saved."
)
_LONGEST_LIMIT = 8 * DAY  # a subscription's longest window is a week
_CHECKPOINTS_KEPT = 7 * DAY  # by default, after a folder's last one
_CHECKPOINT_DELAY = 300  # seconds from a stored call to its checkpoint, at most


class Approval(NamedTuple):
    path: Path
    action: str
    summary: str
    origin: str
    at: float | None
    payload: Mapping[str, Any]

    @property
    def id(self) -> str:
        return self.path.stem  # Hermes finds it by this name

    @property
    def subsystem(self) -> str:
        return self.path.parent.name


class Parsed(NamedTuple, Generic[T]):
    found: list[T]
    unreadable: list[Unreadable]


def _read_folders(context: Context, parse: Callable[[Files, Path], T], *folders: Path) -> Parsed[T]:
    """Each JSON file in them."""
    found, problems = [], []
    for folder in folders:
        try:
            paths = [Path(entry.path) for entry in entries(folder) if entry.name.endswith(".json")]
        except Unreadable as error:
            problems.append(error)
            continue
        for path in paths:
            try:
                found.append(context.cached(path, parse))
            except Unreadable as error:
                problems.append(error)
    return Parsed(found, [error for error in problems if not error.missing])


def _approval(files: Files, path: Path) -> Approval:
    if not isinstance(stored := files.read_json(path), dict):
        raise Unreadable(path, "it does not hold an object")
    return Approval(
        path,
        as_text(stored.get("action")),
        as_text(stored.get("summary")),
        as_text(stored.get("origin")),
        epoch_time(stored.get("created_at")),
        as_mapping(stored.get("payload")),
    )


def changes_of(report: "Report", approval: Approval) -> Iterator[tuple[str, str]]:
    """For each step, the text that it would remove and the text that it would add."""
    for step in operations_of(approval.payload):
        old = as_text(step.get("old_text") or step.get("old_string"))
        new = as_text(step.get("new_string") or step.get("file_content")) or new_text_of(step)
        if approval.subsystem == "memory" and old:
            # `old_text` only picks the entry. Hermes 0.22 notes which one it picked.
            entry = as_text(step.get("matched_entry")) or _entry_holding(report, approval, old)
            old, new = entry, entry.replace(old, new, 1) if step.get("action") == "patch" else new
        yield old, new


def _entry_holding(report: "Report", approval: Approval, words: str) -> str:
    name = "USER.md" if approval.payload.get("target") == "user" else "MEMORY.md"
    try:
        text = report.context.files.read_text(report.profile.path / "memories" / name)
    except Unreadable:
        return words
    held = {entry.strip() for entry in re.split(r"\r?\n§\r?\n", text) if words.strip() in entry}
    return held.pop() if len(held) == 1 else words


class Checkpoints(NamedTuple):
    """Hermes copied this folder before changing it, in the turns between these times."""

    folder: str
    first_at: float
    last_at: float


def _checkpoints(files: Files, path: Path) -> Checkpoints:
    stored = as_mapping(files.read_json(path))
    first, last = (epoch_time(stored.get(key)) or 0 for key in ("created_at", "last_touch"))
    return Checkpoints(as_text(stored.get("workdir")), first, last)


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
        self.now = context.time_of(profile)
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
        return self.actions_in(self.scope)

    def actions_in(self, scope: Scope) -> Actions:
        """`scope` differs from the report's own only in its filters of calls."""

        def choose() -> Actions:
            covers = self.covers if scope.names_sessions else None
            return select(self.context, self.table, self.calls, scope, covers)

        kept = self.context.shared(("actions", self.profile), lambda: Cache(6))
        get = partial(kept.get, scope, choose, version=(self._version, self.table.lineage))
        return self._or(Actions(self.table, self.calls), get)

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

    def href(self, session: str, message: int = 0) -> str:
        """Blank when the store no longer has that session."""
        if session not in self.table.sessions:
            return ""
        path = self.context.href("sessions", session, self.profile.name, message=message or None)
        return f"{path}#message-{message}" if message else path

    def name_of(self, session: str) -> str:
        """The title of the chat or cron run that a session works for."""
        owner = self.table.lineage.owner(session)
        known = self.table.sessions.get(owner)
        return titles(self.context, [SessionRow(self.table, known)])[0] if known else owner

    @cached_property
    def tasks(self) -> Tasks:
        return self._read_or(Tasks([], [], [], []), read_tasks)

    @cached_property
    def turns(self) -> Turns:
        # Until the last message is read, any turn may look as if it had no answer.
        is_read = self.calls.unanswered and self.fraction is None
        read = partial(last_messages, self.calls)
        unanswered = self._read_or(list[Mark](), read) if is_read else []
        return judge_turns(
            self.table, self.calls, unanswered, self.tasks, self.events.failures, self.now
        )

    @cached_property
    def problems(self) -> list[Problem]:
        held = [problem for problem in self.turns.problems if self.scope.holds(problem.at)]
        return [problem for problem in held if self.covers(problem.session)]

    @cached_property
    def folded_problems(self) -> list[Problem]:
        return folded(self.problems)

    @cached_property
    def approvals(self) -> Parsed[Approval]:
        folder = self.profile.path / "pending"
        return _read_folders(self.context, _approval, folder / "memory", folder / "skills")

    @cached_property
    def last_replies(self) -> list[Reply]:
        """The last one of each session that was active while a usage limit can have lasted."""
        active = self._active_between(self.now - _LONGEST_LIMIT)
        return self._read_or([], partial(last_replies, active))

    def message_of(self, problem: Problem) -> int:
        """Its own message, or the nearest one for a problem that is stored apart from them."""
        if problem.message or problem.session not in self.table.sessions:
            return problem.message
        kind = {"undelivered": "reply", "subagent_lost": "delegation"}.get(problem.kind, "question")
        find = partial(message_at, problem.session, problem.dispatched_at or problem.at, kind)
        return self._read_or((0, 0.0), find)[0]

    def had_checkpoints(self, call: int, paths: Sequence[str]) -> bool | None:
        """Whether checkpoints were on for all of the paths when a call ran; None if unknown."""
        (projects, unreadable), at = self.checkpoints, self.calls.at[call]
        if projects:
            # Hermes takes one in a turn, before the turn's first change.
            _, began = self._read(partial(message_at, self.calls.session[call], at, "question"))
            folders = [
                project.folder
                for project in projects
                if project.folder
                and project.first_at - _CHECKPOINT_DELAY <= at
                and min(began, at) <= project.last_at
            ]
            places = map(PureWindowsPath, paths)  # it takes both slashes
            outside = [path for path in places if not any(map(path.is_relative_to, folders))]
            if not outside:
                return True
            is_unplaced = folders and not any(path.root for path in outside)
            if is_unplaced or self.now - at > _CHECKPOINTS_KEPT:
                return None
        return None if unreadable else False

    @cached_property
    def checkpoints(self) -> Parsed[Checkpoints]:
        folder = self.profile.path / "checkpoints/store/projects"
        return _read_folders(self.context, _checkpoints, folder)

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
            for refusal in self.events.refusals:
                if scope.holds(refusal.record.at) and scope.user in ("", refusal.user):
                    senders.setdefault((refusal.platform, refusal.user), []).append(refusal)
        return [
            Person(platform, user, own[-1].name, 0, 0, own[-1].record.at, own)
            for (platform, user), own in senders.items()
        ]

    @cached_property
    def _visits(self) -> Sequence[Visit]:
        active = self._active_between(self.scope.since, self.scope.until)
        return self._read_or([], partial(read_visits, active))

    @cached_property
    def _users_conversations(self) -> set[str]:
        owner = self.table.lineage.owner
        return {owner(visit.session) for visit in self._visits if visit.user == self.scope.user}

    def _read(self, work: Callable[[Database], T]) -> T:
        return self.context.store(self.table.path).read(work)

    def _active_between(self, since: float, until: float = inf) -> list[str]:
        return [
            session.id
            for session in self.table.sessions.values()
            if (session.last_active or 0) >= since and (session.first_message_at or 0) < until
        ]

    def _read_or(self, otherwise: T, work: Callable[[Database], T]) -> T:
        return otherwise if self.store_problem else self._or(otherwise, partial(self._read, work))

    def _or(self, otherwise: T, read: Callable[[], T]) -> T:
        try:
            return read()
        except Unreadable as error:
            self.unreadable += [] if error.missing else [error]
            return otherwise


class Period:
    """It serves one request."""

    def __init__(self, context: Context, query: Query) -> None:
        self.context, self.query = context, query
        name = query.get("profile") or "*"
        profiles = [profile for profile in context.profiles() if name in ("*", profile.name)]
        self.zone = zone_of(context, context.profile(name))
        self.missing_homes, _ = home_notes(context, name)
        self.narrows_calls = any(map(query.get, CALL_FILTERS))
        self.scope = _scope(query, self.zone, context.now())
        self.reports = [Report(context, profile, self.scope) for profile in profiles]
        old = (report for report in self.reports if report.tasks.is_old_store)
        self.notes = [_OLD_STORE.format(report.table.path) for report in old]
        self.notes.append(unknown_profile_note(context, query.get("profile")))

    @property
    def words(self) -> str:
        """Such as "in the last 24 hours"."""
        since, until = self.scope.since, self.scope.until
        start, end = (exact_time(min(at, 4e9), self.zone) for at in (since, until))
        if until < inf:
            return f"from {start} to {end}" if since else f"before {end}"
        asked = self.query.get("since") or DEFAULT_SINCE
        if asked.lower() == DEFAULT_SINCE and not self.query.get("from"):
            return "in the last 24 hours"
        return f"since {start}" if since else "in all stored history"

    @property
    def progress(self) -> str:
        done = [report.fraction for report in self.reports if report.fraction is not None]
        if done:
            return f"Reading tool calls, {min(done):.0%} done…"
        reads_logs = any(report.events.found.pending for report in self.reports)
        return "Reading the logs…" if reads_logs else ""

    def collection(
        self, rows: Rows, definition: str, reads_logs: bool = False, **details: Any
    ) -> Collection:
        """A list that comes from the stores, with all that it leaves out."""
        failure = common_failure(report.store_problem for report in self.reports)
        if failure and not rows.total:
            return unavailable(failure)
        gaps = self.gaps(reads_logs)
        count = Count(rows.total, definition, at_least=bool(gaps))
        if gaps:
            details["empty"] = "None in what could be read."
        return Collection(count, rows, incomplete=gaps, notes=self.notes, **details)

    def gaps(self, reads_logs: bool) -> list[str]:
        """Why a list may leave something out."""
        gaps = [*self.missing_homes]
        for report in self.reports:
            logs = report.events.found
            gaps += unread(filter(None, [report.store_problem, *report.unreadable]))
            if report.fraction is not None or (reads_logs and logs.pending):
                gaps.append(f"The profile {report.profile.name} is still being read.")
            if self.scope.words and report.actions.is_cut:
                gaps.append("The search stopped before the oldest calls. Choose a shorter period.")
            if not reads_logs:
                continue
            gaps += [*unread(logs.problems), *report.tasks.lacking]
            if logs.cut and (not logs.records or (logs.records[0].at or 0) > self.scope.since):
                gaps.append(f"The oldest logs of {report.profile.name} are past the size limit.")
        return list(dict.fromkeys(gaps))

    def href(self, collection: str = "", **filters: str) -> str:
        """This page, narrowed further."""
        if collection in OTHER_LISTS:
            filters |= dict.fromkeys(CALL_FILTERS, "")
        return self.query.where(**filters).url(PATH, collection=collection)

    def profile_field(self, report: Report) -> Field:
        return Field("profile", "Profile", report.profile.name, column=len(self.reports) > 1)

    def session_fields(
        self, report: Report, session: str, at: float, label: str = "When", href: str = ""
    ) -> list[Field]:
        """Where and when something happened. `label` is that of the time."""
        name = report.name_of(session)
        return [
            Field("conversation", "Conversation", name or None, href=href, shown=preview(name, 26)),
            self.profile_field(report),
            Field("at", label, at, "time"),
            Field("session", "Session", session or None, column=False),
        ]


def _scope(query: Query, zone: Zone, now: float) -> Scope:
    now -= now % _ROUNDED_SECONDS
    first, last, notable = query.day("from"), query.day("to"), query.get("notable")
    default = "all" if first or last or query.get("until") else DEFAULT_SINCE
    since = since_moment(query.get("since") or default, now, zone) or 0.0
    until = since_moment(query.get("until"), now, zone) or inf
    return Scope(
        max(since, midnight(first, zone)) if first else since,
        min(until, midnight(last, zone, days_later=1)) if last else until,
        query.get("session"),
        query.get("conversation"),
        query.get("job"),
        query.get("user"),
        query.get("tool"),
        query.get("server"),
        query.get("outcome"),
        "yes" if notable in _YES else "no" if notable in _NO else notable,
        query.get("q"),
    )
