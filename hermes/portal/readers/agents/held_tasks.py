"""The kanban tasks that will not move by themselves, by the rules of Hermes's dispatcher."""

from typing import Literal

from hermes.portal.readers.agents.kanban import Board, Task
from hermes.portal.readers.config import read_config
from hermes.portal.readers.values import as_text
from hermes.portal.sources.context import Context

Hold = Literal[
    "claim expired", "no assignee", "no profile", "not started", "gave up", "blocked", "parked"
]

_GRACE = 1800  # the dispatcher looks every minute, and Hermes's own diagnostics allow this long
_LONG = 86_400


def holds(context: Context, board: Board) -> dict[str, Hold]:
    """By task id."""
    now, profiles = context.time_of(board.root), {each.name for each in context.profiles()}
    named = as_text(read_config(context, board.root.path).get("kanban.default_assignee"))
    default_assignee = board.root.sibling_name(named.strip().lower())
    running = (each for each in board.tasks if each.status == "running")
    is_busy = any(not _has_lost_its_worker(each, now) for each in running)
    found = {}
    for task in board.tasks:
        waited = now - (task.moved_at or now)
        assignee = task.assignee or (default_assignee if task.status == "ready" else "")
        hold: Hold | None = None
        if task.status == "running":
            hold = "claim expired" if _has_lost_its_worker(task, now) else None
        elif task.status == "blocked":
            hold = "gave up" if task.failures else None if task.waits_for_parent else "blocked"
        elif task.status in ("triage", "scheduled"):
            hold = "parked" if waited > _LONG else None
        elif waited < _GRACE or task.status not in ("todo", "ready", "review"):
            continue
        elif task.status == "todo":
            hold = None if task.waits_for_parent else "not started"
        elif assignee not in profiles:
            hold = "no profile" if task.assignee else "no assignee"
        elif waited > _LONG or not is_busy:  # a limit on workers can make it queue
            hold = "not started"
        if hold:
            found[task.id] = hold
    return found


def _has_lost_its_worker(task: Task, now: float) -> bool:
    """The dispatcher renews a live worker's claim, and takes back a dead one's."""
    if task.claim_expires:
        return now - task.claim_expires > _GRACE
    return now - (task.moved_at or now) > _LONG
