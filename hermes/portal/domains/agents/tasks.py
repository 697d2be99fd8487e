"""Kanban tasks as records."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from hermes.portal.domains.agents.snapshot import Profiles
from hermes.portal.domains.agents.task_holds import WORDS, task_id
from hermes.portal.domains.parts import Detail, Part, unavailable
from hermes.portal.model import Collection, Count, Field, Record, Source, Status, Tone, rows_of
from hermes.portal.paging import paged
from hermes.portal.readers.agents.kanban import (
    DEFAULT_BOARD,
    FINISHED,
    Board,
    Task,
    TaskText,
    task_texts,
)
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import source
from hermes.portal.sources.home import DEFAULT
from hermes.portal.text.mask import mask, matching, preview
from hermes.portal.text.urls import url

MAX_SHOWN_CHARS = 200_000
_TONES: dict[str, Tone] = {"done": "ok", "blocked": "warn", "running": "info", "review": "info"}


def tasks_collection(context: Context, all_profiles: Profiles, assignee: str = "") -> Collection:
    """The tasks of one profile, or everyone's."""
    owner = context.profile(assignee) or DEFAULT
    add = f"`{context.hermes_command(owner, 'kanban', 'create', 'TITLE')}` adds a task."
    readable = [each for each in all_profiles.boards if not each.problem]
    broken = [e.problem for e in all_profiles.boards if e.problem and not e.problem.missing]
    if not readable:
        error = broken[0] if broken else all_profiles.boards[0].problem
        assert error
        return replace(unavailable(error), empty=add if error.missing else "")
    tasks = [task for each in readable for task in each.tasks if assignee in ("", task.assignee)]
    tasks.sort(
        key=lambda task: (
            task.status in FINISHED,
            not all_profiles.hold_of(task),
            -(task.created_at or 0),
        )
    )
    whose = f" assigned to {assignee}" if assignee else ""
    return Collection(
        Count(len(tasks), f"kanban tasks{whose}, archived ones included, open first", bool(broken)),
        paged(
            tasks,
            lambda task: task_record(all_profiles, task, show_assignee=not assignee),
            {"title": lambda task: task.title, "created_at": lambda task: task.created_at},
        ),
        extra_counts=[Count(sum(e.status not in FINISHED for e in tasks), "not done or archived")],
        sources=_sources(all_profiles.boards),
        notes=[*(f"{each}." for each in broken), *(n for each in readable for n in each.notes)],
        heading="Task",
        empty=f"No task is{whose or ' queued'}. {add}",
    )


def task_record(all_profiles: Profiles, task: Task, show_assignee: bool = True) -> Record:
    owner = url("agents", task.assignee) if task.assignee in all_profiles.agents else ""
    failing = bool(task.failures) and task.status not in FINISHED
    hold = all_profiles.hold_of(task)
    status = Status(task.status or "unknown", "bad" if failing else _TONES.get(task.status, "idle"))
    if hold and WORDS[hold].state in ("stuck", "stranded"):
        status = Status(WORDS[hold].state, "warn")
    return Record(
        task_id(task),
        preview(task.title, 200) or task.id,
        WORDS[hold].why if hold else "",
        badges=[task.board if task.board != DEFAULT_BOARD else ""],
        href=url("agents", task_id(task)),
        status=status,
        fields=[
            Field("task", "Task id", task.id, column=False, copy=True),
            Field("status", "Status", task.status or None, column=False),
            Field("held", "Held because", hold, column=False, added=True),
            Field("board", "Board", task.board, column=False),
            Field("assignee", "Assignee", task.assignee or None, href=owner, column=show_assignee),
            Field("priority", "Priority", task.priority, "count"),
            Field("created_by", "Created by", task.created_by or None, column=False),
            Field("created_at", "Created", task.created_at, "time"),
            Field("started_at", "Started", task.started_at, "time", column=False),
            Field("completed_at", "Completed", task.completed_at, "time"),
            Field("failures", "Failures in a row", task.failures, "count", column=False),
        ],
    )


def task_page(context: Context, all_profiles: Profiles, record_id: str) -> Detail | None:
    for board in all_profiles.boards:
        for task in board.tasks:
            if task_id(task) == record_id:
                text = task_texts(context, board, task.id).get(task.id, TaskText())
                body = mask(text.body, MAX_SHOWN_CHARS)
                record = replace(task_record(all_profiles, task), body=body, format="markdown")
                part = Part("outcome", "Outcome", partial(_outcome, text))
                return Detail(record, [part], sources=_sources([board]))
    return None


def matching_tasks(context: Context, board: Board, text: str) -> list[Task]:
    """Raises `Unreadable`."""
    texts = task_texts(context, board) if board.tasks else {}
    return matching(
        board.tasks, text, lambda task: " ".join((task.id, task.title, *texts.get(task.id, ())))
    )


def _outcome(text: TaskText) -> Collection:
    told = (("result", "Result", text.result), ("error", "Last failure", text.error))
    records = [
        Record(key, title, body=mask(body, MAX_SHOWN_CHARS)) for key, title, body in told if body
    ]
    return Collection.of(
        rows_of(records),
        "of its result and its last failure are stored",
        display="cards",
        empty="It has no result or failure yet.",
    )


def _sources(boards: Iterable[Board]) -> Sequence[Source]:
    return [source("kanban.db", each.path, f"board {each.name}") for each in boards]
