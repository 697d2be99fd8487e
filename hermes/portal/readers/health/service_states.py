"""Ask systemd or launchd how services are doing: one command for all of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from hermes.portal.readers.values import as_int
from hermes.portal.sources.machine import Machine

_PROPERTIES = "Id,LoadState,ActiveState,SubState,MainPID,ExecMainCode,ExecMainStatus,NRestarts"
_KILLED = ("2", "3")  # ExecMainCode, when ExecMainStatus is a signal's number
_SYSTEMD_WORDS = {"inactive": "stopped", "activating": "starting", "deactivating": "stopping"}


@dataclass(frozen=True)
class ServiceState:
    word: str = "unknown"
    pid: int | None = None
    last_exit: int | None = None  # negative for a signal
    restarts: int | None = None


def systemd_states(machine: Machine, units: Sequence[str], user: bool) -> dict[str, ServiceState]:
    """Raises `Unreadable`."""
    # A template has no state, and asking for one fails the whole command.
    asked = [unit for unit in units if "@." not in unit]
    if not asked:
        return {}
    scope = "--user" if user else "--system"
    text = machine.output("systemctl", scope, "show", f"--property={_PROPERTIES}", "--", *asked)
    blocks = [
        dict(line.partition("=")[::2] for line in block.splitlines())
        for block in text.strip().split("\n\n")
    ]
    states = {block.get("Id", ""): _systemd_state(block) for block in blocks}
    if len(blocks) == len(asked):  # an alias answers under its real name, but in its own place
        states = dict(zip(asked, map(_systemd_state, blocks), strict=True)) | states
    return states


def launchd_states(machine: Machine, labels: Sequence[str]) -> dict[str, ServiceState]:
    """Raises `Unreadable`."""
    states = dict.fromkeys(labels, ServiceState("not loaded"))
    for cells in (line.split(None, 2) for line in machine.output("launchctl", "list").splitlines()):
        if len(cells) == 3 and cells[2] in states:
            pid, status = as_int(cells[0]), as_int(cells[1])
            word = "running" if pid else "failed" if status else "stopped"
            states[cells[2]] = ServiceState(word, pid, status)
    return states


def _systemd_state(shown: dict[str, str]) -> ServiceState:
    active, sub = shown.get("ActiveState", ""), shown.get("SubState", "")
    if shown.get("LoadState") == "not-found":
        word = "not loaded"
    elif sub.startswith("auto-restart"):
        word = "restarting"
    elif active in ("active", "reloading"):
        word = "finished" if sub == "exited" else "running"
    else:
        word = _SYSTEMD_WORDS.get(active, active or "unknown")
    how, status = shown.get("ExecMainCode"), as_int(shown.get("ExecMainStatus"))
    last_exit = None if how == "0" or status is None else -status if how in _KILLED else status
    pid, restarts = as_int(shown.get("MainPID")) or None, as_int(shown.get("NRestarts"))
    return ServiceState(word, pid, last_exit, restarts)
