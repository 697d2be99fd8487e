"""Which call started each subagent. No column says so: its first message is the call's goal."""

import json
from bisect import bisect_left
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from hermes.portal.readers.state_db.messages import first_words, tool_calls
from hermes.portal.readers.state_db.outcomes import arguments_of
from hermes.portal.readers.state_db.session_rows import Session
from hermes.portal.readers.values import as_mapping, as_text
from hermes.portal.sources.schema import Database
from hermes.portal.text.times import epoch_time

DELEGATE = "delegate_task"
_COMPARED = 200  # characters; compaction cuts longer arguments


class Caller(NamedTuple):
    at: float
    session: str
    message: int
    call: int  # its place among the message's calls


def callers_of(
    db: Database, chain: Sequence[str], subagents: Sequence[Session], copies: Container[int]
) -> dict[str, Caller]:
    """Where the goal does not decide, the call nearest in time does."""
    every: list[Caller] = []
    by_goal: dict[str, list[Caller]] = {}
    for caller, goals in sorted(_delegations(db, chain)):
        if caller.message not in copies:
            every.append(caller)
            for goal in goals:
                by_goal.setdefault(goal, []).append(caller)
    given: dict[str, list[Session]] = {}
    for each in sorted(subagents, key=lambda e: e.started_at or 0) if every else ():
        given.setdefault(first_words(db, each.id)[:_COMPARED], []).append(each)
    found = {}
    for goal, sessions in given.items():
        calls = by_goal.get(goal, [])
        for place, each in enumerate(sessions):
            in_order = len(calls) == len(sessions)
            found[each.id] = calls[place] if in_order else _nearest(calls or every, each)
    return found


def _nearest(calls: Sequence[Caller], subagent: Session) -> Caller:
    began = subagent.started_at or 0
    after = bisect_left(calls, began, key=lambda each: each.at)
    return min(calls[max(after - 1, 0) : after + 1], key=lambda each: abs(each.at - began))


def _delegations(db: Database, chain: Sequence[str]) -> Iterator[tuple[Caller, list[str]]]:
    if not {"tool_calls", "timestamp"} <= db.columns("messages"):
        return
    sql = (
        "SELECT timestamp, session_id, rowid, tool_calls FROM messages"
        " WHERE session_id IN (SELECT value FROM json_each(?)) AND instr(tool_calls, ?)"
    )
    for stamp, session, rowid, stored in db.all(sql, (json.dumps(chain), f'"{DELEGATE}"')):
        for place, call in enumerate(tool_calls(stored)):
            if call.name == DELEGATE:
                arguments = arguments_of(call.arguments)
                tasks = listed if isinstance(listed := arguments.get("tasks"), list) else []
                goals = (as_text(as_mapping(each).get("goal")) for each in tasks or [arguments])
                caller = Caller(epoch_time(stamp) or 0, as_text(session), rowid, place)
                yield caller, [goal.strip()[:_COMPARED] for goal in goals if goal]
