"""Words and findings for the kanban tasks that will not move by themselves."""

from collections.abc import Iterator
from typing import NamedTuple

from hermes.portal.domains.agents.comparison import safe_name
from hermes.portal.domains.agents.snapshot import Profiles
from hermes.portal.model import Finding, Severity
from hermes.portal.readers.agents.held_tasks import Hold
from hermes.portal.readers.agents.kanban import Board, Task
from hermes.portal.sources.context import Context
from hermes.portal.text.mask import preview
from hermes.portal.text.urls import url

PREFIX = "task/"
_MOST_NAMED = 5
_STOPPAGES = ("work_paused", "gateway_down", "gateway_frozen", "gateway_stuck")
_DISPATCHER = "The dispatcher, which starts tasks, runs in the gateway."


class Words(NamedTuple):
    state: str
    severity: Severity
    why: str
    fix: str
    command: str  # after `hermes kanban`


WORDS: dict[Hold, Words] = {
    "claim expired": Words(
        *("stuck", "warning", "Marked as running, but the worker has stopped reporting"),
        *(f"Put the task back in the queue. {_DISPATCHER}", "reclaim ID"),
    ),
    "no assignee": Words(
        *("stranded", "warning", "Assigned to nobody"),
        *("Assign a profile.", "assign ID default"),
    ),
    "no profile": Words(
        *("stranded", "warning", "Assigned to a profile that does not exist"),
        *("Assign a profile that exists.", "assign ID default"),
    ),
    "not started": Words(
        *("stranded", "warning", "Nothing is left to wait for, but no worker has started"),
        *(f"{_DISPATCHER} See what it would do.", "dispatch --dry-run"),
    ),
    "gave up": Words(
        *("blocked", "warning", "Hermes stopped trying after failures"),
        *("Correct the cause of the last failure, then unblock the task.", "unblock ID"),
    ),
    "blocked": Words(
        *("blocked", "info", "Waiting for a person"),
        *("Read what the task needs, then unblock it.", "show ID"),
    ),
    "parked": Words(
        *("waiting", "info", "In triage or scheduled for over a day"),
        *("Specify a task that is in triage, and unblock a scheduled one.", "show ID"),
    ),
}


def task_findings(context: Context, all_profiles: Profiles) -> Iterator[Finding]:
    """One for each board and cause."""
    for board in all_profiles.boards:
        held: dict[Hold, list[Task]] = {}
        for task in sorted(board.tasks, key=lambda each: each.moved_at or 0):
            if hold := all_profiles.hold_of(task):
                held.setdefault(hold, []).append(task)
        yield from (_finding(context, board, hold, tasks) for hold, tasks in held.items())


def _finding(context: Context, board: Board, hold: Hold, tasks: list[Task]) -> Finding:
    words, first = WORDS[hold], tasks[0]
    names = [f"“{preview(each.title, 70) or each.id}”" for each in tasks[:_MOST_NAMED]]
    names += [f"and {len(tasks) - _MOST_NAMED:,} more"] if len(tasks) > _MOST_NAMED else []
    several = len(tasks) > 1
    what = f"{len(tasks):,} kanban tasks are" if several else f"The kanban task {names[0]} is"
    command = (first.id if each == "ID" else each for each in words.command.split())
    return Finding(
        f"task_{words.state}",
        words.severity,
        board.root.name,
        f"{what} {words.state}",
        url("agents", collection="tasks") if several else url("agents", task_id(first)),
        f"{words.why}: {', '.join(names)}." if several else f"{words.why}.",
        first.claim_expires if hold == "claim expired" else first.moved_at,
        words.fix,
        context.hermes_command(board.root, "kanban", "--board", board.own_name, *command),
        caused_by=_STOPPAGES if hold in ("claim expired", "not started") else (),
        subject=f"{board.own_name}:{hold.replace(' ', '_')}",
    )


def task_id(task: Task) -> str:
    return f"{PREFIX}{safe_name(task.board)}/{safe_name(task.id)}"
