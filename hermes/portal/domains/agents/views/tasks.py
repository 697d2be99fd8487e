"""Kanban tasks as records, and why one will not move by itself."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from hermes.portal.domains.agents.comparison.changes import safe_name
from hermes.portal.domains.agents.reader.kanban import (
    DEFAULT_BOARD,
    FAILED_OUTCOMES,
    FINISHED,
    Board,
    Hold,
    Run,
    Task,
    TaskText,
    runs_of,
    task_texts,
    with_spend,
)
from hermes.portal.domains.agents.reader.profiles import Profiles
from hermes.portal.domains.parts import Detail, Part, unavailable
from hermes.portal.domains.shared.sessions import cost_fields
from hermes.portal.model import (
    Collection,
    Count,
    Field,
    Finding,
    Record,
    Severity,
    Source,
    Status,
    Tone,
    paged,
    rows_of,
)
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable, common_failure
from hermes.portal.sources.files import source
from hermes.portal.sources.home import DEFAULT
from hermes.portal.store.spend import total
from hermes.portal.text.mask import mask, matching, preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import url

PREFIX = "task/"
_STOPPAGES = ("work_paused", "gateway_down", "gateway_frozen", "gateway_stuck")
_DISPATCHER = "The dispatcher, which starts tasks, runs in the gateway."

MAX_SHOWN_CHARS = 200_000
_TONES: dict[str, Tone] = {
    "done": "ok",
    "completed": "ok",
    "blocked": "warn",
    "running": "info",
    "review": "info",
}


class Words(NamedTuple):
    state: str
    severity: Severity
    why: str
    fix: str
    command: str  # after `hermes kanban`


WORDS: dict[Hold, Words] = {
    "crashing": Words(
        "crashing",
        "warning",
        "Its worker fails, and Hermes starts it again each time",
        "Read the worker's output and correct the cause, or block the task.",
        "log ID",
    ),
    "claim expired": Words(
        "stuck",
        "warning",
        "Marked as running, but the worker has stopped reporting",
        f"Put the task back in the queue. {_DISPATCHER}",
        "reclaim ID",
    ),
    "no assignee": Words(
        "stranded",
        "info",  # it may only be a backlog
        "Assigned to nobody",
        "Assign a profile.",
        "assign ID default",
    ),
    "no profile": Words(
        "stranded",
        "warning",
        "Assigned to a profile that does not exist",
        "Assign a profile that exists.",
        "assign ID default",
    ),
    "not started": Words(
        "stranded",
        "warning",
        "Nothing is left to wait for, but no worker has started",
        f"{_DISPATCHER} See what it would do.",
        "dispatch --dry-run",
    ),
    "gave up": Words(
        "blocked",
        "warning",
        "Hermes stopped trying after failures",
        "Correct the cause of the last failure, then unblock the task.",
        "unblock ID",
    ),
    "blocked": Words(
        "blocked",
        "info",
        "Waiting for a person",
        "Read what the task needs, then unblock it.",
        "show ID",
    ),
    "parked": Words(
        "waiting",
        "info",
        "In triage or scheduled for over a day",
        "Specify a task that is in triage, and unblock a scheduled one.",
        "show ID",
    ),
}


def task_finding(context: Context, board: Board, task: Task, hold: Hold) -> Finding:
    words, detail = WORDS[hold], f"{WORDS[hold].why}."
    since = task.claim_expires if hold == "claim expired" else task.moved_at
    if hold == "crashing":
        runs, since = task.failed_runs, task.failed_runs[-1].started_at
        detail += f" {plural(len(runs), 'run')} in a row failed: “{preview(runs[0].error, 200)}”."
    command = ["kanban", "--board", board.own_name]
    command += [task.id if word == "ID" else word for word in words.command.split()]
    return Finding(
        f"task_{words.state}",
        words.severity,
        board.root.name,
        f"The kanban task “{preview(task.title, 70) or task.id}” is {words.state}",
        url("agents", task_id(task)),
        detail,
        since,
        words.fix,
        context.hermes_command(board.root, *command),
        caused_by=_STOPPAGES if hold in ("claim expired", "not started") else (),
        subject=f"{board.own_name}:{task.id}",
        read_from=[board.path],
        # A task that fails again and again ends up stuck, stranded or blocked.
        replaces=["task_crashing"] if task.failed_runs or hold == "gave up" else [],
        chat_command="" if board.root.other else f"/{' '.join(command)}",
    )


def task_id(task: Task) -> str:
    return f"{PREFIX}{safe_name(task.board)}/{safe_name(task.id)}"


def tasks_collection(context: Context, all_profiles: Profiles, assignee: str = "") -> Collection:
    """The tasks of one profile, or everyone's."""
    owner = context.profile(assignee) or DEFAULT
    add = f"`{context.hermes_command(owner, 'kanban', 'create', 'TITLE')}` adds a task."
    broken = [board.damage for board in all_profiles.boards if board.damage]
    if error := common_failure(board.problem for board in all_profiles.boards):
        return unavailable(error).but(empty=add if error.missing else "")
    tasks = [task for task in all_profiles.tasks if assignee in ("", task.assignee)]
    tasks.sort(key=lambda task: (task.status in FINISHED, not task.hold, -(task.created_at or 0)))
    whose = f" assigned to {assignee}" if assignee else ""
    return Collection(
        Count(len(tasks), f"kanban tasks{whose}, archived ones included, open first", bool(broken)),
        paged(
            tasks,
            partial(task_record, context, show_assignee=not assignee),
            {"title": lambda task: task.title, "created_at": lambda task: task.created_at},
        ),
        extra_counts=[
            Count(sum(task.status not in FINISHED for task in tasks), "not done or archived")
        ],
        sources=_sources(all_profiles.boards),
        notes=[note for board in all_profiles.boards for note in board.notes],
        incomplete=[f"{error}." for error in broken],
        heading="Task",
        empty=f"No task is{whose or ' queued'}. {add}",
    )


def task_record(context: Context, task: Task, show_assignee: bool = True) -> Record:
    owner = url("agents", task.assignee) if context.profile(task.assignee) else ""
    failing = bool(task.failures) and task.status not in FINISHED
    hold = task.hold
    status = Status(task.status or "unknown", "bad" if failing else _TONES.get(task.status, "idle"))
    if hold and WORDS[hold].state in ("crashing", "stuck", "stranded"):
        status = Status(WORDS[hold].state, "warn")
    more = (
        Field("task", "Task id", task.id, copy=True),
        Field("status", "Status", task.status or None),
        Field("held", "Held because", hold),
        Field("board", "Board", task.board),
        Field("created_by", "Created by", task.created_by or None),
        Field("started_at", "Started", task.started_at, "time"),
        Field("failures", "Failures in a row", task.failures, "count"),
    )
    return Record(
        task_id(task),
        preview(task.title, 200) or task.id,
        WORDS[hold].why if hold else "",
        badges=[task.board if task.board != DEFAULT_BOARD else ""],
        href=url("agents", task_id(task)),
        status=status,
        fields=[
            Field("assignee", "Assignee", task.assignee or None, href=owner, column=show_assignee),
            Field("priority", "Priority", task.priority, "count"),
            Field("created_at", "Created", task.created_at, "time"),
            Field("completed_at", "Completed", task.completed_at, "time"),
            *(field._replace(column=False) for field in more),
        ],
    )


def task_page(context: Context, all_profiles: Profiles, record_id: str) -> Detail | None:
    for board in all_profiles.boards:
        for task in board.tasks:
            if task_id(task) == record_id:
                return _task_page(context, board, task)
    return None


def _task_page(context: Context, board: Board, task: Task) -> Detail:
    text = task_texts(context, board, task.id).get(task.id, TaskText())
    row, runs, gaps = task_record(context, task), runs_of(context, board, task), []
    for place, run in enumerate(runs):
        try:
            runs[place] = with_spend(context, task, run)
        except Unreadable as error:
            gaps += [] if error.missing else [f"{error}."]
    # Two runs can name one conversation, which counts once.
    spends = {run.session: run.spend for run in runs if run.spend}
    cost = cost_fields(total(spends.values()) if spends else None, "Cost of its runs")
    fields = [field._replace(folded=not field.column) for field in (*cost, *row.fields)]
    body = mask(text.body, MAX_SHOWN_CHARS)
    listed = Collection.of(
        paged(runs, partial(_run_record, context)),
        "times that a worker was started for it, newest first; one whose conversation is not "
        "stored adds nothing to the task's cost",
        incomplete=list(dict.fromkeys(gaps)),
        heading="Run",
        empty="No run of it is on record.",
    )
    return Detail(
        replace(row, body=body, format="markdown", fields=fields),
        [Part("runs", "Runs", lambda: listed), Part("outcome", "Outcome", partial(_outcome, text))],
        sources=_sources([board]),
    )


def _run_record(context: Context, run: Run) -> Record:
    outcome, href = run.outcome or "running", context.href("sessions", run.session, run.profile)
    tone = "bad" if outcome in (*FAILED_OUTCOMES, "gave_up") else _TONES.get(outcome, "idle")
    return Record(
        run.id,
        f"Run {run.id}",
        preview(run.error or run.summary, 600),
        href=href if run.spend else "",
        status=Status(outcome.replace("_", " "), tone),
        fields=[
            Field("outcome", "Outcome", run.outcome or None, column=False),
            Field("session", "Conversation", run.session or None, column=False),
            *cost_fields(run.spend),
            Field("started_at", "Started", run.started_at, "time"),
            Field("ended_at", "Ended", run.ended_at, "time"),
        ],
    )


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
    return [source("kanban.db", board.path, f"board {board.name}") for board in boards]
