"""One profile's activity in a scope. A source that cannot be read costs only its own part."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

from hermes.portal.readers.activity.actions import Actions, Scope, Texts, read_texts, select
from hermes.portal.readers.activity.approvals import Approvals, read_approvals
from hermes.portal.readers.activity.calls import Calls, Mark
from hermes.portal.readers.activity.logged import Refusal, logged_events
from hermes.portal.readers.activity.people import Visit, read_visits
from hermes.portal.readers.activity.problems import (
    Problem,
    Turns,
    folded,
    judge_turns,
    last_messages,
)
from hermes.portal.readers.activity.scan import calls_since
from hermes.portal.readers.activity.tasks import Tasks, read_tasks
from hermes.portal.readers.config import zone_of
from hermes.portal.readers.state_db.session_index import SessionTable
from hermes.portal.readers.state_db.session_table import session_table
from hermes.portal.sources.cache import Cache
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.sources.schema import Database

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
