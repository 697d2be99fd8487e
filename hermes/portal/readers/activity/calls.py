"""Every tool call once, with its outcome, in about 50 bytes each. Texts stay in the store."""

import json
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from sys import intern
from typing import NamedTuple

from hermes.portal.readers.activity import notable
from hermes.portal.readers.state_db.authorship import SUMMARIES
from hermes.portal.readers.state_db.outcomes import OUTCOMES, Verdict, arguments_of
from hermes.portal.readers.values import as_text

OK, FAILED, BLOCKED, STAGED, UNANSWERED = range(len(OUTCOMES))
LOOP_REPEATS = 3
_CODES = {outcome: code for code, outcome in enumerate(OUTCOMES)}
_AT_THE_LIMIT = "You've reached the maximum number"
# Hermes adds these in a person's name. They ask for no answer, and begin no turn.
_ASIDES = (
    *SUMMARIES,
    *("[System: ", "[Your active task list", "[Cron delivery", "[IMPORTANT: MCP servers"),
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


Waiting = tuple[int, str, str]  # a call's number, its id and its arguments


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
        self.loops: list[Repeat] = []
        self.limits: list[Mark] = []  # where a turn ran into the iteration limit
        # By session: its last message and that one's time, unless it is an answer.
        self.unanswered: dict[str, tuple[int, float]] = {}
        self.last_active: dict[str, float] = {}
        self._waiting: dict[str, list[Waiting]] = {}
        self._failed: dict[str, dict[int, Repeat]] = {}  # in each session's current turn
        self._notable = notable.Notable(home)

    def add_words(self, session: str, message: int, at: float, asks: bool, opening: str) -> None:
        """A person's message, or the agent's answer."""
        if opening.startswith(_ASIDES):
            return
        self.last_active[session] = at
        self._waiting.pop(session, None)
        self._failed.pop(session, None)
        if not asks:
            self.unanswered.pop(session, None)
            return
        self.unanswered[session] = message, at
        if opening.startswith(_AT_THE_LIMIT):
            self.limits.append(Mark(session, message, at))

    def add_calls(
        self, session: str, message: int, at: float, made: Sequence[tuple[str, str, str]]
    ) -> None:
        """Each is an id, a tool and its arguments."""
        self.last_active[session], self.unanswered[session] = at, (message, at)
        self._waiting[session] = waiting = []
        for position, (call_id, name, given) in enumerate(made):
            tool, arguments = unwrapped(name or "tool", given)
            waiting.append((self.count, call_id, arguments))
            self.message.append(message)
            self.position.append(position)
            self.at.append(at)
            self.session.append(session)
            self.tool.append(intern(tool))
            self.result.append(0)
            self.outcome.append(UNANSWERED)
            self.reasons.append(self._notable.of_call(tool, arguments))
            self.count += 1

    def add_result(
        self, session: str, message: int, at: float, call_id: str, judge: Callable[[str], Verdict]
    ) -> None:
        """It belongs to a call in the session's last reply. `judge` is given that call's tool."""
        self.last_active[session], self.unanswered[session] = at, (message, at)
        waiting = self._waiting.get(session, [])
        for call in waiting:
            if call[1] == call_id or not (call[1] and call_id):
                break
        else:
            return
        waiting.remove(call)
        number, _, arguments = call
        self.result[number] = message
        self.answered(number, arguments, judge(self.tool[number]))

    def answered(self, number: int, arguments: str, verdict: Verdict) -> None:
        tool, outcome = self.tool[number], _CODES[verdict.outcome]
        bits = notable.with_result(self.reasons[number], tool, verdict)
        if outcome == OK and tool in notable.FILE_TOOLS:
            for path in notable.changed_files(arguments, verdict):
                self.edit_call.append(number)
                self.edit_path.append(intern(path))
                bits |= self._notable.of_file(path)
        self.outcome[number], self.reasons[number] = outcome, bits
        if outcome == FAILED or (outcome == OK and self.session[number] in self._failed):
            self._note_repeat(number, arguments, outcome == OK)

    def waiting_in(self, session: str) -> int | None:
        """The first call that a session still has no result for."""
        return next((each[0] for each in self._waiting.get(session, [])[:]), None)

    def _note_repeat(self, number: int, arguments: str, succeeded: bool) -> None:
        failed = self._failed.setdefault(self.session[number], {})
        same = hash((self.tool[number], repr(sorted(arguments_of(arguments).items()) or arguments)))
        if repeat := failed.get(same):
            repeat.recovered = succeeded
            if not succeeded:
                repeat.call, repeat.failures = number, repeat.failures + 1
                if repeat.failures == LOOP_REPEATS:
                    self.loops.append(repeat)
        elif not succeeded:
            failed[same] = Repeat(number, self.at[number])


def unwrapped(tool: str, arguments: str) -> tuple[str, str]:
    """With many tools, Hermes calls most of them through `tool_call`."""
    if tool != "tool_call" or not (inner := as_text(arguments_of(arguments).get("name"))):
        return tool, arguments
    given = arguments_of(arguments).get("arguments") or {}
    return inner, given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
