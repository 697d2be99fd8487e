"""Every tool call once, with its outcome, in about 40 bytes each. Texts stay in the store."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hermes.portal.readers.activity import notable
from hermes.portal.readers.state_db.messages import SUMMARY_OPENINGS, ToolCall, tool_calls
from hermes.portal.readers.state_db.outcomes import OUTCOMES, Verdict, arguments_of, judge
from hermes.portal.readers.values import as_mapping, as_text

OK, FAILED, BLOCKED, STAGED, UNANSWERED = range(len(OUTCOMES))
LOOP_REPEATS = 3
_CODES = {outcome: code for code, outcome in enumerate(OUTCOMES)}
_OPEN_TURNS = 5000  # sessions that are followed at once
_AT_THE_LIMIT = "You've reached the maximum number"
# Hermes adds these in a person's name. They ask for no answer, and begin no turn.
_ASIDES = (
    *SUMMARY_OPENINGS,
    *("[System: ", "[Your active task list", "[Cron delivery", "[IMPORTANT: MCP servers"),
)


class Row(NamedTuple):
    id: int
    session: str
    role: str
    at: float  # 0 when unknown
    text: str  # a result's; of any other message, only its opening
    calls: Any
    call_id: Any
    size: int
    ignored: bool  # taken back, or only overheard in a group: no answer to it is owed


class Mark(NamedTuple):
    """A place in a transcript."""

    session: str
    message: int
    at: float


@dataclass
class Repeat:
    """One call that failed more than once in a turn."""

    call: int  # the last failure
    began: float
    failures: int = 1
    recovered: bool = False  # the same call then succeeded


class Waiting(NamedTuple):
    number: int
    id: str
    tool: str
    arguments: dict[str, Any]
    text: str


@dataclass(slots=True)
class _Turn:
    waiting: list[Waiting] = field(default_factory=list)
    failed: dict[int, Repeat] = field(default_factory=dict)


class Calls:
    """Columns by call number, in the order stored. One thread adds; any reads up to `count`."""

    def __init__(self, home: str) -> None:
        self.count = 0
        self.message, self.result, self.at = array("q"), array("q"), array("d")
        self.position, self.size = array("I"), array("I")  # in its message; of its result
        self.outcome, self.reasons = bytearray(), bytearray()
        self.session: list[str] = []
        self.tool: list[str] = []
        self.edits: list[tuple[int, str]] = []  # a call, and a file that it changed
        self.loops: list[Repeat] = []
        self.limits: list[Mark] = []  # where a turn ran into the iteration limit
        self.unanswered: dict[str, Mark] = {}  # by session, when its last message is no answer
        self.last_active: dict[str, float] = {}
        self._names: dict[str, str] = {}
        self._turns: dict[str, _Turn] = {}
        self._notable = notable.Notable(home)

    def add(self, row: Row) -> None:
        """Take in the next message, which is no copy."""
        session = self._names.setdefault(row.session, row.session)
        if row.role == "tool":
            self._add_result(row, session)
        elif made := tool_calls(row.calls) if row.calls else ():
            self._add_calls(row, session, made)
        elif row.ignored or row.text.startswith(_ASIDES):
            return
        elif row.role == "user":
            self._turns.pop(session, None)
            if row.text.startswith(_AT_THE_LIMIT):
                self.limits.append(Mark(session, row.id, row.at))
        else:
            self.unanswered.pop(session, None)
            self.last_active[session] = row.at
            return
        self.last_active[session] = row.at
        if not row.ignored:
            self.unanswered[session] = Mark(session, row.id, row.at)

    def waiting_in(self, session: str) -> int | None:
        """The first call that a session still has no result for."""
        turn = self._turns.get(session)
        return next((each.number for each in turn.waiting[:]), None) if turn else None

    def answered(self, call: Waiting, verdict: Verdict) -> None:
        """Take in the outcome of a call."""
        number = call.number
        bits = notable.with_result(self.reasons[number], call.tool, verdict)
        if call.tool in notable.FILE_TOOLS and verdict.outcome == "ok":
            paths = notable.changed_files(notable.named_files(call.arguments), verdict)
            self.edits += [(number, self._names.setdefault(each, each)) for each in paths]
            bits |= self._notable.of_files(paths)
        self.outcome[number], self.reasons[number] = _CODES[verdict.outcome], bits

    def _add_calls(self, row: Row, session: str, made: Sequence[ToolCall]) -> None:
        self._turns[session] = turn = self._turns.pop(session, None) or _Turn()
        if len(self._turns) > _OPEN_TURNS:
            del self._turns[next(iter(self._turns))]
        turn.waiting = []
        for position, call in enumerate(made):
            tool, arguments = unwrapped(call)
            turn.waiting.append(Waiting(self.count, call.id, tool, arguments, call.arguments))
            self.message.append(row.id)
            self.position.append(position)
            self.at.append(row.at)
            self.session.append(session)
            self.tool.append(self._names.setdefault(tool, tool))
            self.result.append(0)
            self.size.append(0)
            self.outcome.append(UNANSWERED)
            self.reasons.append(self._notable.of_call(tool, arguments))
            self.count += 1

    def _add_result(self, row: Row, session: str) -> None:
        if not (turn := self._turns.get(session)):
            return
        call_id = as_text(row.call_id)
        for call in turn.waiting:
            if call.id == call_id or not (call.id and call_id):
                break
        else:
            return
        turn.waiting.remove(call)
        verdict = judge(call.tool, row.text)
        self.result[call.number], self.size[call.number] = row.id, row.size
        self.answered(call, verdict)
        if verdict.outcome == "failed" or (turn.failed and verdict.outcome == "ok"):
            self._note_repeat(turn, call, verdict.outcome == "ok")

    def _note_repeat(self, turn: _Turn, call: Waiting, succeeded: bool) -> None:
        same = hash((call.tool, repr(sorted(call.arguments.items()) or call.text)))
        if repeat := turn.failed.get(same):
            repeat.recovered = succeeded
            if not succeeded:
                repeat.call, repeat.failures = call.number, repeat.failures + 1
                if repeat.failures == LOOP_REPEATS:
                    self.loops.append(repeat)
        elif not succeeded:
            turn.failed[same] = Repeat(call.number, self.at[call.number])


def unwrapped(call: ToolCall) -> tuple[str, dict[str, Any]]:
    """The tool and its arguments. With many tools, Hermes calls most through `tool_call`."""
    arguments = arguments_of(call.arguments)
    if call.name == "tool_call" and (inner := as_text(arguments.get("name"))):
        given = arguments.get("arguments")
        return inner, arguments_of(given) if isinstance(given, str) else as_mapping(given)
    return call.name, arguments
