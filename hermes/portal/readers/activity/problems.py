"""How turns went wrong, and what is still under way."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from hermes.portal.readers.activity.calls import Calls, Mark
from hermes.portal.readers.activity.logged import Failure
from hermes.portal.readers.activity.tasks import Task, Tasks
from hermes.portal.readers.logs.matching import Logged
from hermes.portal.readers.state_db.messages import not_rewound
from hermes.portal.readers.state_db.session_index import SessionTable
from hermes.portal.sources.schema import Database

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
