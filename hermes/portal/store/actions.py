"""Tool calls by filter, their use in a month, and those that wrote to memory or a skill."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress
from math import inf
from typing import Any, NamedTuple

from hermes.portal.sources.config import read_config
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.sources.sqlite import Database
from hermes.portal.store.calls import OK, Calls, CallScan, RecentCallScan, calls_since
from hermes.portal.store.message_scan import scan_of
from hermes.portal.store.messages import tool_calls
from hermes.portal.store.outcomes import (
    BIT,
    OUTCOMES,
    RENAMED_TOOLS,
    Verdict,
    arguments_of,
    description_of,
    inner_calls,
    judge,
    judge_part,
    new_text_of,
    operations_of,
    rank_of,
    target_of,
)
from hermes.portal.store.session_changes import slices
from hermes.portal.store.session_index import SessionTable
from hermes.portal.store.session_rows import among
from hermes.portal.store.session_table import session_table
from hermes.portal.text.mask import mask, matching
from hermes.portal.text.search_words import folded
from hermes.portal.text.times import DAY
from hermes.portal.text.values import as_mapping, as_text

LONGEST_TARGET = 2000  # characters
MOST_SEARCHED = 5000  # calls whose text is read for one request
_LONGEST_RESULT = 200_000
_WRITING_TOOLS = ("memory", "skill_manage")
_ENTRY_SEPARATOR = "\n§\n"
# Hermes's words when it will not save for lack of room, or because of the file's state.
_MEMORY_REFUSAL = re.compile(
    r"exceed the (?:char )?limit|would put memory at|over the limit|consolidation failed"
    r"|Refusing to write"
)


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
    server: str = ""  # an MCP server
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
    description: str = ""  # what was done to what, masked
    why: str = ""  # of a call that did not succeed
    arguments: str = ""  # of a destructive call, not masked


class Tally(NamedTuple):
    """Some calls: how many had each outcome, and the newest of them."""

    outcomes: Counter[int]
    newest: int


class Actions:
    """Calls by their numbers, newest first. Each tally is made when first asked for."""

    def __init__(
        self, table: SessionTable, calls: Calls, numbers: Iterable[int] = (), is_cut: bool = False
    ) -> None:
        self.table, self.calls, self.numbers = table, calls, array("i", numbers)
        self.is_cut = is_cut  # a search for words stopped before the oldest call

    @cached_property
    def notable(self) -> list[int]:
        """The worst first."""
        reasons = self.calls.reasons
        chosen = (number for number in self.numbers if reasons[number])
        return sorted(chosen, key=lambda number: rank_of(reasons[number]))

    @cached_property
    def outcomes(self) -> Counter[int]:
        return Counter(map(self.calls.outcome.__getitem__, self.numbers))

    @cached_property
    def by_tool(self) -> dict[str, Counter[int]]:
        """How many calls had each outcome."""
        found = defaultdict[str, Counter[int]](Counter)
        for number in self.numbers:
            found[self.calls.tool[number]][self.calls.outcome[number]] += 1
        return found

    @cached_property
    def by_conversation(self) -> dict[tuple[str, str], Tally]:
        """By ("job", its id), or else by ("conversation", its last session)."""
        lineage, found = self.table.lineage, dict[tuple[str, str], Tally]()
        for number in self.numbers:
            session = self.calls.session[number]
            job = lineage.job.get(session)
            group = ("job", job) if job else ("conversation", lineage.owner(session))
            if group not in found:
                found[group] = Tally(Counter(), number)
            found[group].outcomes[self.calls.outcome[number]] += 1
        return found

    @cached_property
    def by_quarter_hour(self) -> Counter[tuple[float, int]]:
        """By start and outcome. Hours and days begin on such a quarter in every time zone."""
        at, outcome = self.calls.at, self.calls.outcome
        return Counter((at[n] // 900 * 900, outcome[n]) for n in self.numbers if at[n])

    @cached_property
    def files(self) -> dict[str, tuple[int, int]]:
        """For each path, how many calls changed it, and the last of them."""
        chosen = bytearray(self.calls.count)
        for number in self.numbers:
            chosen[number] = 1
        found: dict[str, tuple[int, int]] = {}
        for number, path in zip(self.calls.edit_call, self.calls.edit_path, strict=False):
            if number < len(chosen) and chosen[number]:
                found[path] = found.get(path, (0, 0))[0] + 1, number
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
    chosen = (call for call in range(calls.count - 1, -1, -1) if since <= at[call] < until)
    if covers:
        sessions = set(filter(covers, set(calls.session)))
        chosen = (call for call in chosen if calls.session[call] in sessions)
    if scope.tool:
        chosen = (call for call in chosen if calls.tool[call] == scope.tool)
    if scope.server:
        servers = configured_servers(context, table.profile)
        tools = {tool for tool in set(calls.tool) if server_of(tool, servers) == scope.server}
        chosen = (call for call in chosen if calls.tool[call] in tools)
    if scope.outcome:
        code = list(map(str, OUTCOMES)).index(scope.outcome)
        chosen = (call for call in chosen if calls.outcome[call] == code)
    if scope.notable:
        bits, wanted = BIT.get(scope.notable, 0xFF), scope.notable != "no"
        chosen = (call for call in chosen if bool(calls.reasons[call] & bits) == wanted)
    numbers = sorted(chosen, key=at.__getitem__, reverse=True)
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
    for number in numbers:
        tool, why = calls.tool[number], ""
        arguments, place = _stored_arguments(calls, number, db)
        if calls.outcome[number] != OK and calls.result[number]:
            sql = f"SELECT substr(content, 1, {_LONGEST_RESULT}) FROM messages WHERE rowid = ?"
            verdict = judge(tool, as_text(db.value(sql, [calls.result[number]])))
            why = (verdict if place is None else judge_part(tool, verdict, place)).why
        target = mask(target_of(tool, arguments), LONGEST_TARGET)
        description = mask(description_of(tool, arguments), LONGEST_TARGET)
        is_destructive = calls.reasons[number] & BIT["destructive"]
        found[number] = Texts(target, description, why, arguments if is_destructive else "")
    return found


def _stored_arguments(calls: Calls, number: int, db: Database) -> tuple[str, int | None]:
    """A call's arguments, and its place if it is one of several that share a result."""
    stored = db.value("SELECT tool_calls FROM messages WHERE rowid = ?", [calls.message[number]])
    place = calls.position[number]
    for call in tool_calls(stored):
        parts = inner_calls(call.name, call.arguments)
        if place < len(parts):
            return parts[place][1], place if len(parts) > 1 else None
        place -= len(parts)
    return "{}", None


def _holding(
    calls: Calls, numbers: Sequence[int], words: str, db: Database
) -> tuple[list[int], int]:
    """The calls that hold the words, and how many had to be read."""

    def searched(number: int) -> str:
        tool, arguments = calls.tool[number], _stored_arguments(calls, number, db)[0]
        return f"{tool} {mask(description_of(tool, arguments), LONGEST_TARGET)}"

    # SQLite rules out most rows by a run of plain letters. It cannot see those letters under an
    # accent or an escape, nor the words that we add to the description of a memory call.
    plain = max(re.findall("[a-z0-9]+", folded(words)), key=len, default="")
    rowids = among(calls.message[number] for number in numbers)
    sql = (
        f"SELECT rowid FROM messages WHERE rowid {rowids} AND (tool_calls LIKE ?"
        r" OR instr(tool_calls, '\u') OR length(tool_calls) < length(CAST(tool_calls AS BLOB)))"
    )
    likely = {rowid for (rowid,) in db.all(sql, [f"%{plain}%"])}
    candidates = [n for n in numbers if calls.message[n] in likely or calls.tool[n] == "memory"]
    return matching(candidates, words, searched), len(candidates)


def configured_servers(context: Context, profile: Profile) -> list[str]:
    return list(map(str, as_mapping(read_config(context, profile.path).get("mcp_servers"))))


def server_of(tool: str, servers: Iterable[str]) -> str:
    """The MCP server that a tool belongs to, if any. `servers` are the configured names."""
    if tool.startswith("mcp__"):
        return tool.split("__")[1]
    if not tool.startswith("mcp_"):
        return ""
    # Older releases join the parts with one underscore, which a server's name may hold too.
    safe = (re.sub(r"\W", "_", server, flags=re.ASCII) for server in servers)
    named = (server for server in safe if tool.startswith(f"mcp_{server}_"))
    return max(named, key=len, default=tool.split("_")[1])


class MonthOfCalls(NamedTuple):
    """What a profile's sessions called in the last 30 days."""

    tools: Counter[str]  # a renamed tool is counted under both of its names
    skills: Counter[str]  # successful calls of `skill_view`, by the name that was asked for
    pending: bool = False  # a large store is still being read, so the counts are too low
    problem: Unreadable | None = None


def month_of_calls(context: Context, profile: Profile) -> MonthOfCalls:
    """It never raises."""
    since = context.time_of(profile) - 30 * DAY
    try:
        scan = calls_since(context, session_table(context, profile), since)
    except Unreadable as error:
        return MonthOfCalls(Counter(), Counter(), problem=error)
    pending, calls = scan.fraction is not None, scan.calls
    recent = [at >= since for at in calls.at]
    tools = Counter(compress(calls.tool, recent))
    # It has a description of its own, which is in use whenever another tool is called through it.
    if wrapped := sum(calls.at[number] >= since for number in calls.wrapped):
        tools["tool_call"] = wrapped
    for old, new in RENAMED_TOOLS.items():
        if both := tools[old] + tools[new]:
            tools[old] = tools[new] = both
    skills = Counter(name for number, name in calls.skill_views if calls.at[number] >= since)
    return MonthOfCalls(tools, skills, pending, scan.problem)


class Write(NamedTuple):
    """A call that Hermes applied: neither failed nor staged."""

    session: str
    message: int  # the assistant's row
    at: float | None
    action: str
    file: str = ""  # inside a skill, when the call names one


class EntryEdit(NamedTuple):
    """A step that Hermes applied to the memory entry which held `old_text`."""

    at: float | None
    old_text: str
    new_entry: str  # blank when it was removed


class RefusedWrite(NamedTuple):
    """Text that Hermes would not save to memory, and that the agent then gave up on."""

    file_name: str  # MEMORY.md or USER.md
    text: str  # not masked
    why: str  # in Hermes's words
    session: str
    message: int  # the assistant's row
    at: float


class _Writes(Calls):
    def __init__(self) -> None:
        super().__init__("")
        self.entries: dict[int, Write] = {}
        self.edits: dict[bool, list[EntryEdit]] = {True: [], False: []}  # True for USER.md
        self.skills: dict[str, list[Write]] = {}
        self.staged: dict[str, Write] = {}  # by the id under which it waits for approval
        self.refused: list[RefusedWrite] = []

    def answered(self, number: int, arguments: str, verdict: Verdict) -> None:
        tool, given, result = self.tool[number], arguments_of(arguments), verdict.result
        write = Write(self.session[number], self.message[number], self.at[number] or None, "")
        is_applied = verdict.outcome == "ok" and result.get("success") is True
        if verdict.outcome == "staged":
            self.staged[as_text(result.get("pending_id"))] = write
        if tool == "memory":
            self._note_refusal(write, given, verdict)
            if is_applied and "already exists" not in as_text(result.get("message")):
                self._note_entries(write, given, result)
        elif tool == "skill_manage" and is_applied:
            for step in operations_of(given):
                action, file = as_text(step.get("action")), as_text(step.get("file_path"))
                edits = self.skills.setdefault(as_text(step.get("name")), [])
                edits.append(write._replace(action=action, file=file))

    def _note_entries(
        self, write: Write, given: Mapping[str, Any], result: Mapping[str, Any]
    ) -> None:
        about_user = given.get("target") == "user"
        for place, step in enumerate(operations_of(given), 1):
            action, written = as_text(step.get("action")), new_text_of(step)
            if action == "patch":  # the call has only a span; the result has the whole entry
                in_batch = as_mapping(result.get("patched_entries_after")).get(str(place))
                written = as_text(in_batch or result.get("patched_entry_after"))
            written = "" if action == "remove" else written.strip()
            if action != "add":
                edit = EntryEdit(write.at, as_text(step.get("old_text")), written)
                self.edits[about_user].append(edit)
            for text in filter(None, written.split(_ENTRY_SEPARATOR)):
                self.entries[_entry_key(about_user, text)] = write._replace(action=action)

    def _note_refusal(self, write: Write, given: Mapping[str, Any], verdict: Verdict) -> None:
        """A second try is often reworded, so any text that its session saves ends a refusal."""
        name = "USER.md" if given.get("target") == "user" else "MEMORY.md"
        steps = operations_of(given)
        added = [new_text_of(step) for step in steps if step.get("action") == "add"]
        texts = [text.strip() for text in added or map(new_text_of, steps) if text.strip()]
        is_refused = verdict.outcome == "failed" and _MEMORY_REFUSAL.search(verdict.why)
        if not texts or not (is_refused or verdict.outcome in ("ok", "staged")):
            return
        kept = [
            refusal
            for refusal in self.refused
            if refusal.file_name != name
            or not (refusal.text in texts or (refusal.session == write.session and not is_refused))
        ]
        if is_refused:
            place = write.session, write.message, write.at or 0
            kept.append(RefusedWrite(name, texts[-1], verdict.why, *place))
        self.refused = kept


class _WriteScan(CallScan):
    """SQLite passes over all other calls, which makes this far quicker than the whole scan."""

    slice_rows = 5000

    def wanted(self, db: Database) -> str:
        # With no closing quote, since inside `tool_call` that is escaped.
        calls = " OR ".join(f"""instr(tool_calls, '"{tool}')""" for tool in _WRITING_TOOLS)
        name = db.column("messages", "tool_name")  # 0.13 leaves it empty
        unnamed = f"""{name} IS NULL AND instr(substr(content, 1, 40), '"success"')"""
        return f"({calls} OR role = 'tool' AND ({name} IN {_WRITING_TOOLS} OR {unnamed}))"

    def new_calls(self) -> Calls:
        self.writes = _Writes()
        return self.writes


class _RecentWriteScan(_WriteScan, RecentCallScan):
    reach = 7 * DAY


class Writers(NamedTuple):
    writes: _Writes
    pending: bool = False  # a large store is still being read, so a write may be missing
    problem: Unreadable | None = None

    def of_entry(self, file_name: str, text: str) -> Write | None:
        """The last call that wrote this text to MEMORY.md or USER.md."""
        return self.writes.entries.get(_entry_key(file_name.upper().startswith("USER"), text))

    def edits_of(self, file_name: str) -> list[EntryEdit]:
        """Oldest first."""
        return self.writes.edits[file_name.upper().startswith("USER")][:]

    def of_skill(self, *names: str) -> list[Write]:
        """The edits under any of a skill's names, newest first."""
        found = (edit for name in set(names) for edit in self.writes.skills.get(name, ()))
        return sorted(found, key=lambda edit: -edit.message)


def writers(context: Context, profile: Profile) -> Writers:
    """It never raises, and is cheap enough for every request."""
    try:
        scan = scan_of(context, session_table(context, profile), _WriteScan)
    except Unreadable as error:
        return Writers(_Writes(), problem=error)
    return Writers(scan.writes, scan.fraction is not None, scan.problem)


class RefusedWrites(NamedTuple):
    writes: Sequence[RefusedWrite] = ()  # oldest first
    pending: bool = False
    problem: Unreadable | None = None


def refused_memory_writes(context: Context, profile: Profile) -> RefusedWrites:
    """Those of the last 7 days; no older message is read. It never raises."""
    try:
        scan = scan_of(context, session_table(context, profile), _RecentWriteScan)
    except Unreadable as error:
        return RefusedWrites(problem=error)
    pending, since = scan.fraction is not None, context.now() - scan.reach
    # Until all is read, the call that made up for a refusal may be still to come.
    writes = [] if pending else [write for write in scan.writes.refused if write.at >= since]
    return RefusedWrites(writes, pending, scan.problem)


def _entry_key(about_user: bool, text: str) -> int:
    return hash((about_user, *text.split()))
