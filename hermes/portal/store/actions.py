"""The tool calls that filters leave, and those that wrote a memory entry or a skill."""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise, starmap
from math import inf
from operator import lt
from typing import NamedTuple, TypeVar

from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.sources.sqlite import Database
from hermes.portal.store.calls import OK, Calls, CallScan, unwrapped
from hermes.portal.store.message_scan import scan_of
from hermes.portal.store.messages import tool_calls
from hermes.portal.store.outcomes import BIT, OUTCOMES, Verdict, arguments_of, judge, target_of
from hermes.portal.store.session_changes import slices
from hermes.portal.store.session_index import SessionTable
from hermes.portal.store.session_table import session_table
from hermes.portal.text.mask import mask, matching
from hermes.portal.text.values import as_mapping, as_text

K = TypeVar("K")

LONGEST_TARGET = 2000  # characters
MOST_SEARCHED = 5000  # calls whose text is read for one request
_LONGEST_RESULT = 200_000


@dataclass(frozen=True)
class Scope:
    """What is asked for. A blank value narrows nothing."""

    since: float = 0.0
    until: float = inf
    session: str = ""
    conversation: str = ""
    job: str = ""
    user: str = ""
    tool: str = ""
    outcome: str = ""
    notable: str = ""  # "yes", "no" or one reason
    words: str = ""

    def holds(self, at: float | None) -> bool:
        return self.since <= (at or 0) < self.until

    @property
    def names_sessions(self) -> bool:
        return bool(self.session or self.conversation or self.job or self.user)


class Texts(NamedTuple):
    target: str = ""  # masked
    action: str = ""  # of a tool that has several, such as "add" or "remove"
    why: str = ""  # of a call that did not succeed


class Tally(NamedTuple):
    """Some calls: how many had each outcome, and the newest of them."""

    outcomes: Counter[int]
    newest: int

    @property
    def calls(self) -> int:
        return self.outcomes.total()


class Actions:
    """Calls by their numbers, newest first. Each tally is made when first asked for."""

    def __init__(
        self, table: SessionTable, calls: Calls, numbers: Iterable[int] = (), is_cut: bool = False
    ) -> None:
        self.table, self.calls, self.numbers = table, calls, array("i", numbers)
        self.is_cut = is_cut  # a search for words stopped before the oldest call

    @cached_property
    def notable(self) -> list[int]:
        reasons = self.calls.reasons
        return [each for each in self.numbers if reasons[each]]

    @cached_property
    def outcomes(self) -> Counter[int]:
        return Counter(map(self.calls.outcome.__getitem__, self.numbers))

    @cached_property
    def by_tool(self) -> dict[str, Tally]:
        return self._tallies(map(self.calls.tool.__getitem__, self.numbers))

    @cached_property
    def by_conversation(self) -> dict[tuple[str, str], Tally]:
        """By ("job", its id), or else by ("conversation", its last session)."""
        lineage, session = self.table.lineage, self.calls.session
        groups = {
            each: ("job", lineage.job[each])
            if each in lineage.job
            else ("conversation", lineage.owner(each))
            for each in set(map(session.__getitem__, self.numbers))
        }
        return self._tallies(map(groups.__getitem__, map(session.__getitem__, self.numbers)))

    @cached_property
    def by_quarter_hour(self) -> Counter[tuple[float, int]]:
        """By start and outcome. Hours and days begin on such a quarter in every time zone."""
        at, outcome = self.calls.at, self.calls.outcome
        return Counter((at[each] // 900 * 900, outcome[each]) for each in self.numbers if at[each])

    @cached_property
    def files(self) -> dict[str, tuple[int, int]]:
        """For each path, how many calls changed it, and the last of them."""
        chosen = bytearray(self.calls.count)
        for each in self.numbers:
            chosen[each] = 1
        found: dict[str, tuple[int, int]] = {}
        for number, path in zip(self.calls.edit_call, self.calls.edit_path, strict=False):
            if number < len(chosen) and chosen[number]:
                found[path] = found.get(path, (0, 0))[0] + 1, number
        return found

    def _tallies(self, keys: Iterable[K]) -> dict[K, Tally]:
        """`keys` has one for each call."""
        names = list(keys)
        newest = dict(zip(reversed(names), reversed(self.numbers), strict=True))
        outcomes = map(self.calls.outcome.__getitem__, self.numbers)
        found = {name: Tally(Counter(), newest[name]) for name in dict.fromkeys(names)}
        for (name, outcome), count in Counter(zip(names, outcomes, strict=True)).items():
            found[name].outcomes[outcome] = count
        return found


def select(
    context: Context,
    table: SessionTable,
    calls: Calls,
    scope: Scope,
    covers: Callable[[str], bool] | None,
) -> Actions:
    """The calls in a scope. `covers` chooses among sessions. Raises `Unreadable`."""
    at, since, until = calls.at, scope.since, scope.until
    chosen = (each for each in range(calls.count - 1, -1, -1) if since <= at[each] < until)
    if covers:
        sessions = set(filter(covers, set(calls.session)))
        chosen = (each for each in chosen if calls.session[each] in sessions)
    if scope.tool:
        chosen = (each for each in chosen if calls.tool[each] == scope.tool)
    if scope.outcome:
        code = [str(each) for each in OUTCOMES].index(scope.outcome)
        chosen = (each for each in chosen if calls.outcome[each] == code)
    if scope.notable:
        bits, wanted = BIT.get(scope.notable, 0xFF), scope.notable != "no"
        chosen = (each for each in chosen if bool(calls.reasons[each] & bits) == wanted)
    numbers: Sequence[int] = array("i", chosen)
    # Most stores are in order already, and a sort takes 20 times the memory.
    if any(starmap(lt, pairwise(map(at.__getitem__, numbers)))):
        numbers = sorted(numbers, key=at.__getitem__, reverse=True)
    if not scope.words:
        return Actions(table, calls, numbers)
    found, room = list[int](), inf if context.waits_for_scans else MOST_SEARCHED
    for part in slices(numbers):
        if room <= 0:
            return Actions(table, calls, found, is_cut=True)
        hits, searched = context.store(table.path).read(partial(_holding, calls, part, scope.words))
        found += hits
        room -= searched
    return Actions(table, calls, found)


def read_texts(calls: Calls, numbers: Iterable[int], db: Database) -> dict[int, Texts]:
    """One row at a time, since each may be large."""
    found = {}
    for each in numbers:
        why = ""
        if calls.outcome[each] != OK and calls.result[each]:
            sql = f"SELECT substr(content, 1, {_LONGEST_RESULT}) FROM messages WHERE rowid = ?"
            why = judge(calls.tool[each], as_text(db.value(sql, [calls.result[each]]))).why
        found[each] = _asked(calls, each, db)._replace(why=why)
    return found


def _asked(calls: Calls, number: int, db: Database) -> Texts:
    stored = db.value("SELECT tool_calls FROM messages WHERE rowid = ?", [calls.message[number]])
    for call in tool_calls(stored)[calls.position[number] :]:
        tool, arguments = unwrapped(call.name, call.arguments)
        target = mask(target_of(tool, arguments), LONGEST_TARGET)
        return Texts(target, as_text(arguments_of(arguments).get("action")))
    return Texts()


def _holding(
    calls: Calls, numbers: Sequence[int], words: str, db: Database
) -> tuple[list[int], int]:
    """The calls that hold the words, and how many had to be read."""
    # SQLite rules out most rows by a run of letters that JSON stores as it is.
    plain = max(re.findall("[a-z0-9]+", words.lower()), key=len, default="")
    rowids = ",".join(str(calls.message[each]) for each in numbers)
    sql = f"SELECT rowid FROM messages WHERE rowid IN ({rowids}) AND tool_calls LIKE ?"
    likely = {rowid for (rowid,) in db.all(sql, [f"%{plain}%"])}
    candidates = [each for each in numbers if calls.message[each] in likely]
    hits = matching(candidates, words, lambda e: f"{calls.tool[e]} {_asked(calls, e, db).target}")
    return hits, len(candidates)


def server_of(tool: str, servers: Iterable[str]) -> str:
    """The MCP server that a tool belongs to, if any. `servers` are the configured names."""
    if tool.startswith("mcp__"):
        return tool.split("__")[1]
    if not tool.startswith("mcp_"):
        return ""
    # Older releases join the parts with one underscore, which a server's name may hold too.
    safe = (re.sub(r"\W", "_", each, flags=re.ASCII) for each in servers)
    named = (each for each in safe if tool.startswith(f"mcp_{each}_"))
    return max(named, key=len, default=tool.split("_")[1])


_TOOLS = ("memory", "skill_manage")
_ENTRY_SEPARATOR = "\n§\n"


class Write(NamedTuple):
    """A call that Hermes applied: neither failed nor staged."""

    session: str
    message: int  # the assistant's row
    at: float | None
    action: str
    file: str = ""  # inside a skill, when the call names one


class _Writes(Calls):
    def __init__(self, home: str) -> None:
        super().__init__(home)
        self.entries: dict[int, Write] = {}
        self.skills: dict[str, list[Write]] = {}

    def answered(self, number: int, arguments: str, verdict: Verdict) -> None:
        if verdict.outcome != "ok" or verdict.result.get("success") is not True:
            return
        tool, given = self.tool[number], arguments_of(arguments)
        place = self.session[number], self.message[number], self.at[number] or None
        if tool == "skill_manage":
            edit = Write(*place, as_text(given.get("action")), as_text(given.get("file_path")))
            self.skills.setdefault(as_text(given.get("name")), []).append(edit)
        elif tool == "memory" and "already exists" not in as_text(verdict.result.get("message")):
            batch = given.get("operations")
            for step in map(as_mapping, batch) if batch and isinstance(batch, list) else [given]:
                if step.get("action") in ("add", "replace"):
                    for text in as_text(step.get("content")).split(_ENTRY_SEPARATOR):
                        key = _entry_key(given.get("target") == "user", text)
                        self.entries[key] = Write(*place, step["action"])


class _WriteScan(CallScan):
    """SQLite passes over all other calls, which makes this far quicker than the whole scan."""

    slice_rows = 5000

    def wanted(self, db: Database) -> str:
        calls = " OR ".join(f"""instr(tool_calls, '"{each}"')""" for each in _TOOLS)
        name = db.column("messages", "tool_name")  # 0.13 leaves it empty
        unnamed = f"""{name} IS NULL AND instr(substr(content, 1, 40), '"success"')"""
        return f"({calls} OR role = 'tool' AND ({name} IN {_TOOLS} OR {unnamed}))"

    def new_calls(self) -> Calls:
        self.writes = _Writes("")
        return self.writes


class Writers(NamedTuple):
    writes: _Writes
    pending: bool = False  # a large store is still being read, so a write may be missing
    problem: Unreadable | None = None

    def of_entry(self, file_name: str, text: str) -> Write | None:
        """The last call that wrote this text to MEMORY.md or USER.md."""
        return self.writes.entries.get(_entry_key(file_name.upper().startswith("USER"), text))

    def of_skill(self, *names: str) -> list[Write]:
        """The edits under any of a skill's names, newest first."""
        found = (edit for name in set(names) for edit in self.writes.skills.get(name, ()))
        return sorted(found, key=lambda each: -each.message)


def writers(context: Context, profile: Profile) -> Writers:
    """It never raises, and is cheap enough for every request."""
    try:
        scan = scan_of(context, session_table(context, profile), _WriteScan)
    except Unreadable as error:
        return Writers(_Writes(""), problem=error)
    return Writers(scan.writes, scan.fraction is not None, scan.problem)


def _entry_key(about_user: bool, text: str) -> int:
    return hash((about_user, *text.split()))
