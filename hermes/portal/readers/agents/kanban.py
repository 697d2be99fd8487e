"""The agents' work queue: kanban.db and any further boards, shared by all profiles."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from hermes.portal.readers.values import as_int, as_text
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import entries
from hermes.portal.sources.home import exists, user_home
from hermes.portal.sources.schema import Database, Table
from hermes.portal.text.times import epoch_time

DEFAULT_BOARD = "default"
FINISHED = ("done", "archived")
_LISTED = (
    *("id", "title", "assignee", "status", "priority", "created_by"),
    *("created_at", "started_at", "completed_at"),
)
_STAMPS = dict.fromkeys(("created_at", "started_at", "completed_at"), epoch_time)
TASKS = Table(
    "tasks", (*_LISTED, "body", "result"), ("consecutive_failures", "last_failure_error"), _STAMPS
)


class Task(NamedTuple):
    board: str
    id: str
    title: str
    assignee: str
    status: str
    priority: int | None
    created_by: str
    created_at: float | None
    started_at: float | None
    completed_at: float | None
    failures: int | None


class TaskText(NamedTuple):
    body: str = ""
    result: str = ""
    error: str = ""


@dataclass(frozen=True)
class Board:
    name: str
    path: Path
    tasks: tuple[Task, ...] = ()
    notes: tuple[str, ...] = ()
    problem: Unreadable | None = None


def board_paths(context: Context) -> dict[str, Path]:
    """The default board, whether it exists or not, then each further one that does."""
    home = _moved(context, "HERMES_KANBAN_HOME") or context.root
    paths = {DEFAULT_BOARD: _moved(context, "HERMES_KANBAN_DB") or home / "kanban.db"}
    try:
        folders = entries(home / "kanban" / "boards")
    except Unreadable:
        folders = []
    for folder in folders:
        path = Path(folder.path, "kanban.db")
        if not folder.name.startswith(("_", ".")) and exists(path) and path not in paths.values():
            paths.setdefault(folder.name, path)
    return paths


def read_boards(context: Context) -> list[Board]:
    return [_board(context, name, path) for name, path in board_paths(context).items()]


def task_texts(context: Context, board: Board, task_id: str | None = None) -> dict[str, TaskText]:
    """The long texts of one task or of all, which are not kept in memory. Raises `Unreadable`."""

    def query(db: Database) -> list[Any]:
        select = db.select(TASKS, ("id", "body", "result", "last_failure_error"))
        if task_id is None:
            return db.all(select)
        return db.all(f"{select} WHERE CAST(id AS TEXT) = ?", [task_id])

    rows = context.store(board.path).read(query)
    return {as_text(row[0]): TaskText(*map(as_text, row[1:])) for row in rows}


def _board(context: Context, name: str, path: Path) -> Board:
    try:
        return context.read_store(path, "kanban", lambda db: _read(db, name, path))
    except Unreadable as error:
        return Board(name, path, problem=error)


def _read(db: Database, name: str, path: Path) -> Board:
    if not db.tables():  # Hermes creates the file a moment before its tables
        return Board(name, path)
    rows = db.all(db.select(TASKS, (*_LISTED, "consecutive_failures")))
    return Board(name, path, tuple(_task(name, row) for row in rows), tuple(db.lacking(TASKS)))


def _task(board: str, row: tuple[object, ...]) -> Task:
    task_id, title, assignee, status, priority, created_by, created, started, ended, failures = row
    return Task(
        board,
        as_text(task_id),
        as_text(title),
        as_text(assignee).strip().lower(),
        as_text(status).strip().lower(),
        as_int(priority),
        as_text(created_by),
        epoch_time(created),
        epoch_time(started),
        epoch_time(ended),
        as_int(failures),
    )


def _moved(context: Context, variable: str) -> Path | None:
    given = context.env.get(variable, "").strip()
    if given == "~" or given.startswith(("~/", "~\\")):
        return user_home(context.env) / given[2:]
    return Path(given) if given else None
