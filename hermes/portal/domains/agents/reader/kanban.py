"""The agents' work queue: kanban.db and any further boards, shared by all profiles."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hermes.portal.sources.config import read_config
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import entries
from hermes.portal.sources.home import Profile, exists, user_home
from hermes.portal.sources.sqlite import Database, Table
from hermes.portal.store.outcomes import arguments_of
from hermes.portal.store.session_table import session_table
from hermes.portal.store.spend import Spend
from hermes.portal.text.times import epoch_time
from hermes.portal.text.urls import url
from hermes.portal.text.values import as_int, as_text

DEFAULT_BOARD = "default"
FINISHED = ("done", "archived")
STATUSES = {"triage", "todo", "scheduled", "ready", "running", "blocked", "review", *FINISHED}
_LISTED = (
    *("id", "title", "assignee", "status", "priority", "created_by"),
    *("created_at", "started_at", "completed_at"),
)
_STAMPS = dict.fromkeys(("created_at", "started_at", "completed_at"), epoch_time)
_LATER = ("consecutive_failures", "claim_expires")
TASKS = Table("tasks", (*_LISTED, "body", "result"), (*_LATER, "last_failure_error"), _STAMPS)
LINKS = Table("task_links", ("parent_id", "child_id"), in_every_release=False)
EVENTS = Table("task_events", ("task_id", "kind", "created_at"), in_every_release=False)
RUNS = Table(
    "task_runs",
    (
        "id",
        "task_id",
        "profile",
        "outcome",
        "started_at",
        "ended_at",
        "summary",
        "error",
        "metadata",
    ),
    in_every_release=False,
)
TABLES = (TASKS, LINKS, EVENTS, RUNS)
FAILED_OUTCOMES = ("crashed", "timed_out", "spawn_failed", "reclaimed", "stale", "failed")
_CRASHES_IN_A_ROW = 3  # Hermes gives up after two, when it counts them
_FIRST_WORDS = """
    SELECT id, (
        SELECT substr(content, 1, 200) FROM messages
        WHERE session_id = sessions.id AND role = 'user' ORDER BY timestamp LIMIT 1
    ) FROM sessions WHERE started_at BETWEEN ? AND ? ORDER BY started_at
"""
_NO_MOVE = "('commented', 'respawn_guarded')"

Hold = Literal[
    "crashing",
    "claim expired",
    "no assignee",
    "no profile",
    "not started",
    "gave up",
    "blocked",
    "parked",
]
_GRACE = 1800  # the dispatcher looks every minute, and Hermes's own diagnostics allow this long
_LONG = 86_400


class Run(NamedTuple):
    id: str
    profile: str
    outcome: str  # blank while it runs
    started_at: float | None
    ended_at: float | None
    summary: str
    error: str
    session: str
    spend: Spend | None = None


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
    claim_expires: float | None
    moved_at: float | None  # the last thing that happened to it, or to a task that it waited for
    failed_runs: list[Run]  # its last ones, newest first
    waits_for_parent: bool = False
    hold: Hold | None = None  # why it will not move by itself


class TaskText(NamedTuple):
    body: str = ""
    result: str = ""
    error: str = ""


@dataclass(frozen=True)
class Board:
    root: Profile  # of its home
    own_name: str
    path: Path
    tasks: tuple[Task, ...] = ()
    notes: tuple[str, ...] = ()
    problem: Unreadable | None = None

    @property
    def name(self) -> str:
        return self.root.sibling_name(self.own_name)

    @property
    def damage(self) -> Unreadable | None:
        """Why a board that exists cannot be read."""
        return self.problem if self.problem and not self.problem.missing else None


def find_boards(context: Context) -> Iterator[Board]:
    """Unread. Of each home: the default board, whether it exists or not, then the others."""
    for root in context.roots():
        home = _moved(context, root, "HERMES_KANBAN_HOME") or root.path
        default = _moved(context, root, "HERMES_KANBAN_DB") or home / "kanban.db"
        yield Board(root, DEFAULT_BOARD, default)
        try:
            folders = entries(home / "kanban" / "boards")
        except Unreadable:
            continue
        for folder in folders:
            name, path = folder.name, Path(folder.path, "kanban.db")
            is_board = name != DEFAULT_BOARD and not name.startswith(("_", "."))
            if is_board and path != default and exists(path):
                yield Board(root, name, path)


def read_boards(context: Context) -> Iterator[Board]:
    for board in find_boards(context):
        try:
            yield context.read_store(board.path, ("kanban", board), partial(_read, board))
        except Unreadable as error:
            yield replace(board, problem=error)


def board_href(context: Context) -> str:
    """Blank when no board has a task: a gateway makes an empty one in every home."""
    has_tasks = any(board.tasks for board in read_boards(context))
    return url("agents", collection="tasks") if has_tasks else ""


def runs_of(context: Context, board: Board, task: Task) -> list[Run]:
    """Newest first. Raises `Unreadable`."""
    return context.store(board.path).read(lambda db: _runs(db, board, task.id))


def with_spend(context: Context, task: Task, run: Run) -> Run:
    """Give a run its conversation and that one's spend. Raises `Unreadable`."""

    def find_worker(db: Database) -> str:
        period = [run.started_at or 0, run.ended_at or context.now()]
        for key, words in db.all(_FIRST_WORDS, period):
            if as_text(words).split()[:4] == ["work", "kanban", "task", task.id]:
                return as_text(key)
        return ""

    if not (profile := context.profile(run.profile)):
        return run
    table = session_table(context, profile)
    # Only a run that ends well names its session.
    session = run.session or context.store(table.path).read(find_worker)
    if session not in table.sessions:
        return run
    first = table.chain(session)[0].id
    return run._replace(session=first, spend=table.spend_with_children(first))


def _runs(db: Database, board: Board, task_id: str) -> list[Run]:
    if not db.columns(RUNS.name) >= {"id", "task_id"}:
        return []
    rows = db.all(f"{db.select(RUNS)} WHERE task_id = ? ORDER BY id DESC", [task_id])
    return [
        Run(
            as_text(key),
            board.root.sibling_name(as_text(profile).strip().lower()),
            as_text(outcome),
            epoch_time(started),
            epoch_time(ended),
            as_text(summary),
            as_text(error),
            as_text(arguments_of(as_text(metadata)).get("worker_session_id")),
        )
        for key, _, profile, outcome, started, ended, summary, error, metadata in rows
    ]


def task_texts(context: Context, board: Board, task_id: str = "") -> dict[str, TaskText]:
    """The long texts of one task or of all, which are not kept in memory. Raises `Unreadable`."""

    def query(db: Database) -> list[Any]:
        select = db.select(TASKS, ("id", "body", "result", "last_failure_error"))
        return db.all(f"{select} WHERE ? IN (CAST(id AS TEXT), '')", [task_id])

    rows = context.store(board.path).read(query)
    return {as_text(row[0]): TaskText(*map(as_text, row[1:])) for row in rows}


def _read(board: Board, db: Database) -> Board:
    if not db.tables():  # Hermes creates the file a moment before its tables
        return board
    tasks = [_task(db, board, row) for row in db.all(db.select(TASKS, (*_LISTED, *_LATER)))]
    by_id = {task.id: task for task in tasks}
    has_events = db.columns(EVENTS.name).issuperset(EVENTS.required)
    moves = [(key, at, False) for key, at in _last_events(db)] if has_events else []
    for parent_id, child in db.all(db.select(LINKS)) if db.columns(LINKS.name) else ():
        if parent := by_id.get(as_text(parent_id)):
            moves.append((child, parent.completed_at, parent.status not in FINISHED))
    for key, at, waits in moves:
        if task := by_id.get(as_text(key)):
            by_id[task.id] = task._replace(
                moved_at=max(task.moved_at or 0, epoch_time(at) or 0) or None,
                waits_for_parent=task.waits_for_parent or waits,
            )
    return replace(board, tasks=tuple(by_id.values()), notes=tuple(db.lacking(TASKS)))


def _task(db: Database, board: Board, row: tuple[object, ...]) -> Task:
    task_id, title, assignee, status, priority, created_by, *stamps, failures, expires = row
    created, started, ended = map(epoch_time, stamps)
    owner, status = as_text(assignee).strip().lower(), as_text(status).strip().lower()
    runs = _runs(db, board, as_text(task_id)) if status in ("running", "ready") else []
    failed = takewhile(lambda run: run.outcome in ("", *FAILED_OUTCOMES), runs)
    return Task(
        board.name,
        as_text(task_id),
        as_text(title),
        owner and board.root.sibling_name(owner),
        status,
        as_int(priority),
        as_text(created_by),
        created,
        started,
        ended,
        as_int(failures),
        epoch_time(expires),
        max(created or 0, started or 0) or None,
        [run for run in failed if run.outcome],
    )


def _last_events(db: Database) -> list[Any]:
    """Of the open tasks only, since a board keeps every event."""
    own = f"task_id = open.id AND kind NOT IN {_NO_MOVE}"
    last = f"SELECT created_at FROM task_events WHERE {own} ORDER BY created_at DESC LIMIT 1"
    tasks = db.select(TASKS, ("id", "status"))
    return db.all(f"SELECT id, ({last}) FROM ({tasks}) AS open WHERE status NOT IN {FINISHED}")


def _moved(context: Context, root: Profile, variable: str) -> Path | None:
    """The portal's environment speaks for the first home only."""
    given = "" if root.other else context.env.get(variable, "").strip()
    if given == "~" or given.startswith(("~/", "~\\")):
        return user_home(context.env) / given[2:]
    return Path(given) if given else None


def with_holds(context: Context, board: Board) -> Board:
    """Each task's hold, as of now."""
    now, config = context.time_of(board.root), read_config(context, board.root.path)
    usual = board.root.sibling_name(config.text("kanban.default_assignee").lower())
    running = (task for task in board.tasks if task.status == "running")
    is_busy = any(not _has_lost_its_worker(task, now) for task in running)

    def hold_of(task: Task) -> Hold | None:
        waited = now - (task.moved_at or now)
        if _keeps_crashing(task, now):
            return "crashing"
        if task.status == "running":
            return "claim expired" if _has_lost_its_worker(task, now) else None
        if task.status == "blocked":
            return "gave up" if task.failures else None if task.waits_for_parent else "blocked"
        if task.status in ("triage", "scheduled"):
            return "parked" if waited > _LONG else None
        if waited < _GRACE or task.status not in ("todo", "ready", "review"):
            return None
        if task.status == "todo":
            return None if task.waits_for_parent else "not started"
        if not context.profile(task.assignee or (usual if task.status == "ready" else "")):
            return "no profile" if task.assignee else "no assignee"
        # A limit on workers can make it queue.
        return "not started" if waited > _LONG or not is_busy else None

    return replace(board, tasks=tuple(task._replace(hold=hold_of(task)) for task in board.tasks))


def _has_lost_its_worker(task: Task, now: float) -> bool:
    """The dispatcher renews a live worker's claim, and takes back a dead one's."""
    if task.claim_expires:
        return now - task.claim_expires > _GRACE
    return now - (task.moved_at or now) > _LONG


def _keeps_crashing(task: Task, now: float) -> bool:
    """Until a run has lasted much longer than the last one that failed."""
    if len(task.failed_runs) < _CRASHES_IN_A_ROW:
        return False
    last = task.failed_runs[0]
    started, ended = last.started_at or 0, last.ended_at or 0
    return now - ended < 2 * _GRACE + 2 * (ended - started)
