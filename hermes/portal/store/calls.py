"""Every tool call once, with its outcome, kept in step with the store. Texts stay there."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from sys import intern
from typing import Any, NamedTuple

from hermes.portal.sources.cache import Cache
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.sqlite import Database
from hermes.portal.store.copies import Copies
from hermes.portal.store.message_scan import MessageScan, scan_of
from hermes.portal.store.messages import (
    FAILED_TURN,
    MESSAGES,
    SUMMARIES,
    Failure,
    ToolCall,
    failure_of,
    tool_calls,
)
from hermes.portal.store.outcomes import (
    FILE_TOOLS,
    OUTCOMES,
    Notable,
    Verdict,
    arguments_of,
    changed_files,
    inner_calls,
    judge,
    judge_part,
    with_result,
)
from hermes.portal.store.session_index import SessionTable
from hermes.portal.store.session_rows import among
from hermes.portal.text.times import DAY, EARLIEST, LATEST
from hermes.portal.text.values import as_text

OK, FAILED, BLOCKED, STAGED, UNANSWERED = range(len(OUTCOMES))
LOOP_REPEATS = 3
_CODES = {outcome: code for code, outcome in enumerate(OUTCOMES)}
_AT_THE_LIMIT = "You've reached the maximum number"
# What stands in for an answer. Some releases store it with no `display_kind`.
_FAILED_NOTICES = (
    "Your request was not processed. Send it",
    "This turn did not complete. Some actions",
)
# Hermes adds these in a person's name. They ask for no answer, and begin no turn.
_ASIDES = (
    *SUMMARIES,
    *("[System: ", "[Your active task list", "[Cron delivery", "[IMPORTANT: MCP servers"),
)
_WHOLE_RESULT = 200_000  # characters; Hermes keeps none so long, and both ends tell the outcome
_END, _OPENING = 4000, 40
_NEEDED = ("session_id", "role", "content", "timestamp", "tool_calls")
# substr() stops at the NUL that opens an image, so none is fetched.
_TEXT = f"""CASE
    WHEN role != 'tool' THEN substr(content, 1, {_OPENING})
    WHEN length(content) <= {_WHOLE_RESULT} THEN substr(content, 1, {_WHOLE_RESULT})
    ELSE substr(content, 1, {_END}) || substr(content, -{_END}) END"""
_MOMENT = (
    f"CASE WHEN timestamp + 0 BETWEEN {EARLIEST} AND {LATEST - 1} THEN timestamp + 0 ELSE 0 END"
)


class Mark(NamedTuple):
    """A place in a transcript."""

    session: str
    message: int
    at: float


@dataclass(slots=True)
class Repeat:
    """One call that failed in a turn, and how often."""

    call: int  # the last failure
    began: float
    failures: int = 1
    recovered: bool = False  # the same call then succeeded
    in_a_row: int = 1  # failures since the turn last changed a file


# A stored call's id, and the number and the arguments of each tool that it runs.
Waiting = tuple[str, list[tuple[int, str]]]


class Calls:
    """Columns by call number, in the order stored. One thread adds; any reads up to `count`.

    Messages are added in their order, without copies. A time that is unknown is 0.
    """

    def __init__(self, home: str) -> None:
        self.count = 0
        self.message, self.result, self.at = array("q"), array("q"), array("d")
        self.position = array("I")  # in its message
        self.outcome, self.reasons = bytearray(), bytearray()
        self.session: list[str] = []
        self.tool: list[str] = []
        self.edit_call, self.edit_path = array("q"), list[str]()  # one for each file it changed
        self.wrapped = array("q")  # the calls that went through `tool_call`
        self.skill_views: list[tuple[int, str]] = []  # a call, and the skill that it opened
        self.loops: list[Repeat] = []
        self.limits: list[Mark] = []  # where a turn ran into the iteration limit
        self.failed_turns: list[tuple[Mark, Failure]] = []
        self.last_asked: dict[str, float] = {}  # by session: when its last turn began
        # By session: its last message and that one's time, unless it is an answer.
        self.unanswered: dict[str, tuple[int, float]] = {}
        self._waiting: dict[str, list[Waiting]] = {}
        self._failed: dict[str, dict[int, Repeat]] = {}  # in each session's current turn
        self._still_failing: dict[int, list[Repeat]] = {}  # loops, by their call as it was written
        self._notable = Notable(home)

    def add_words(self, session: str, message: int, at: float, asks: bool, opening: str) -> None:
        """A person's message, or the agent's answer."""
        if opening.startswith(_ASIDES):
            return
        self._waiting.pop(session, None)
        self._failed.pop(session, None)
        if not asks:
            self.unanswered.pop(session, None)
            return
        self.unanswered[session] = message, at
        if opening.startswith(_AT_THE_LIMIT):
            self.limits.append(Mark(session, message, at))
        else:
            self.last_asked[session] = at

    def add_calls(self, session: str, message: int, at: float, made: Sequence[ToolCall]) -> None:
        self.unanswered[session] = message, at
        self._waiting[session] = waiting = []
        first = self.count
        for call_id, name, given in made:
            waiting.append((call_id, parts := list[tuple[int, str]]()))
            for tool, arguments in inner_calls(name, given):
                parts.append((self.count, arguments))
                if name == "tool_call":
                    self.wrapped.append(self.count)
                self.message.append(message)
                self.position.append(self.count - first)
                self.at.append(at)
                self.session.append(session)
                self.tool.append(intern(tool))
                self.result.append(0)
                self.outcome.append(UNANSWERED)
                self.reasons.append(self._notable.of_call(tool, arguments))
                self.count += 1

    def add_result(self, session: str, message: int, at: float, call_id: str, text: str) -> None:
        """It belongs to a call in the session's last reply."""
        self.unanswered[session] = message, at
        waiting = self._waiting.get(session, [])
        for call in waiting:
            if call[0] == call_id or not (call[0] and call_id):
                break
        else:
            return
        waiting.remove(call)
        parts = call[1]
        for place, (number, arguments) in enumerate(parts):
            tool, self.result[number] = self.tool[number], message
            verdict = judge(tool, text)
            verdict = judge_part(tool, verdict, place) if len(parts) > 1 else verdict
            self.answered(number, arguments, verdict)

    def answered(self, number: int, arguments: str, verdict: Verdict) -> None:
        tool, outcome = self.tool[number], _CODES[verdict.outcome]
        bits = with_result(self.reasons[number], tool, verdict)
        if outcome == OK and tool in FILE_TOOLS:
            for path in changed_files(arguments, verdict):
                self.edit_call.append(number)
                self.edit_path.append(intern(path))
                bits |= self._notable.of_file(path)
            for repeat in self._failed.get(self.session[number], {}).values():
                repeat.in_a_row = 0
        elif outcome == OK and tool == "skill_view":
            self.skill_views.append((number, intern(as_text(arguments_of(arguments).get("name")))))
        self.outcome[number], self.reasons[number] = outcome, bits
        if outcome == FAILED or (outcome == OK and self.session[number] in self._failed):
            self._note_repeat(number, arguments, outcome == OK)
        if outcome == OK and self._still_failing:
            for loop in self._still_failing.pop(hash((tool, arguments)), ()):
                loop.recovered = True

    def waiting_in(self, session: str) -> int | None:
        """The first call that a session still has no result for."""
        return next((parts[0][0] for _, parts in self._waiting.get(session, [])[:]), None)

    def _note_repeat(self, number: int, arguments: str, succeeded: bool) -> None:
        failed = self._failed.setdefault(self.session[number], {})
        same = hash((self.tool[number], repr(sorted(arguments_of(arguments).items()) or arguments)))
        if repeat := failed.get(same):
            repeat.recovered = succeeded
            if not succeeded:
                repeat.call, repeat.failures = number, repeat.failures + 1
                repeat.in_a_row += 1
                if repeat.failures == LOOP_REPEATS:
                    self.loops.append(repeat)
                    written = hash((self.tool[number], arguments))
                    self._still_failing.setdefault(written, []).append(repeat)
        elif not succeeded:
            failed[same] = Repeat(number, self.at[number])


class CallScan(MessageScan):
    """All calls. `version` moves on with every slice."""

    long_columns = ("content", "tool_calls")
    version = 0

    def clear(self) -> None:
        self.calls = self.new_calls()
        self.version += 1
        self._copies, self._branches = Copies(), Cache()

    def new_calls(self) -> Calls:
        return Calls(self.profile.path.as_posix())

    def wanted(self, _db: Database, /) -> str:
        return "role IN ('user', 'assistant', 'tool')"

    def read(self, db: Database, rowids: str) -> list[Any]:
        db.select(MESSAGES)
        if lacking := [column for column in _NEEDED if column not in db.columns("messages")]:
            raise Unreadable(db.path, f"the column messages.{lacking[0]} is missing")
        overheard = db.column("messages", "observed", "0")  # in a group, and owed no answer
        call_id = db.column("messages", "tool_call_id")
        rows = db.all(
            f"SELECT rowid, session_id, {_MOMENT}, role, {_TEXT}, tool_calls, {call_id},"
            f" {overheard}, {failure_sql(db)} FROM messages"
            f" WHERE rowid {rowids} AND {self.wanted(db)} ORDER BY rowid"
        )
        sessions = {row[1] for row in rows}
        copies = {rowid for session in sessions for rowid in self._repeated(db, session)}
        return [row for row in rows if row[0] not in copies] if copies else rows

    def consume(self, rows: list[Any]) -> list[int]:
        calls = self.calls
        sessions = {name: intern(as_text(name)) for name in {row[1] for row in rows}}
        for number, name, at, role, text, stored, call_id, overheard, failure in rows:
            session = sessions[name]
            if role == "tool":
                calls.add_result(session, number, at, as_text(call_id), as_text(text))
            elif made := tool_calls(stored):
                calls.add_calls(session, number, at, made)
            elif not overheard:
                calls.add_words(session, number, at, role == "user", as_text(text))
                if failure is not None:
                    calls.failed_turns.append((Mark(session, number, at), failure_of(failure)))
        self.version += 1
        return []

    def _repeated(self, db: Database, session: str) -> Iterable[int]:
        """The rows of a session that tell of nothing new."""
        yield from self._copies.of(db, self._table, session).originals
        if self._table.lineage.relation.get(session) == "branch":
            parent = self._table.sessions[session].parent
            yield from self._branches.get(
                session,
                partial(_inherited, db, session, parent),
                version=self._table.sessions[session].messages,
            )


class RecentCallScan(CallScan):
    """The turns of the last `reach` seconds. The index finds them, whatever the store's size."""

    reach = DAY + 3600

    def clear(self) -> None:
        super().clear()
        self.begins = self._context.now() - self.reach
        self._chosen: tuple[Sequence[int], int] | None = None  # rowids, of the store up to this one

    def is_outdated(self) -> bool:
        return not self.reach - 600 <= self._context.now() - self.begins <= 2 * self.reach

    def next_rows(self, db: Database, after: int, goal: int) -> tuple[str, int]:
        if self._chosen is None:
            self._chosen = array("q", self._recent_rows(db)), self._table.facts.last_message
        rowids, known = self._chosen
        if after >= known:
            return super().next_rows(db, after, goal)
        first, end = bisect_right(rowids, after), bisect_right(rowids, min(goal, known))
        part = rowids[first : min(end, first + self.slice_rows)]
        last = part[-1] if first + len(part) < end else min(goal, known)
        return among(part), last

    def _recent_rows(self, db: Database) -> list[int]:
        if not set(_NEEDED) <= db.columns("messages"):
            return []
        own = "FROM messages WHERE session_id = ?1"
        # From the start of the turn that was under way, so that a loop is counted whole.
        asked = f"SELECT timestamp {own} AND timestamp <= ?2 AND role = 'user'"
        start = f"ifnull(({asked} ORDER BY timestamp DESC LIMIT 1), 0)"
        sql = f"SELECT rowid {own} AND timestamp >= {start}"
        sessions = self._table.sessions.values()
        active = (session.id for session in sessions if (session.last_active or 0) >= self.begins)
        return sorted(row[0] for name in active for row in db.all(sql, (name, self.begins)))


class MonthCallScan(RecentCallScan):
    reach = 32 * DAY


def failure_sql(db: Database) -> str:
    """A failed turn's `display_metadata`, which may be blank; NULL for any other message."""
    kind, metadata = (
        db.column("messages", "display_kind"),
        db.column("messages", "display_metadata"),
    )
    notices = " OR ".join(f"substr(content, 1, {len(n)}) = '{n}'" for n in _FAILED_NOTICES)
    is_failed = f"role = 'assistant' AND ({kind} = '{FAILED_TURN}' OR {notices})"
    return f"CASE WHEN {is_failed} THEN ifnull({metadata}, '') END"


def _inherited(db: Database, branch: str, parent: str) -> list[int]:
    """The calls that `/branch` copied: the branch's first ones, while they follow its parent's."""
    sql = f"SELECT rowid, substr(tool_calls, 1, {_END}) FROM messages"
    sql += " WHERE session_id = ? AND tool_calls != '' ORDER BY rowid"
    own = db.all(sql, [branch])
    earlier = (made for number, made in db.all(sql, [parent]) if number < own[0][0])
    return [number for number, _ in takewhile(lambda row: row[1] in earlier, own)]


def calls_since(context: Context, table: SessionTable, since: float) -> CallScan:
    """The scan, started, and finished if the context waits for scans."""
    age = context.now() - since
    for kind in (RecentCallScan, MonthCallScan):
        if age <= kind.reach - 600:
            return scan_of(context, table, kind)
    return scan_of(context, table, CallScan)
