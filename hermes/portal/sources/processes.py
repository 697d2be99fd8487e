"""Look a process up by its id, without ever signalling it."""

import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from hermes.portal.sources.commands import output_of

PROC = Path("/proc")
MAX_PID = 2**31 - 1
_HERMES_PROGRAM = re.compile(rb"(?:^|[\0/])(?:hermes|hermes_cli[./]main(?:\.py)?)(?:\0|$)")


@dataclass(frozen=True)
class Process:
    """A process that exists. What the system hides about it is left empty."""

    pid: int
    command: tuple[str, ...] = ()
    started_at: float | None = None
    start_ticks: int | None = None  # Linux only: clock ticks since boot

    def began_as(self, start_time: int | None) -> bool | None:
        """Whether Hermes's `start_time` fingerprint is this process's; None when one is unknown."""
        if start_time is None:
            return None
        if self.start_ticks is not None:
            return self.start_ticks == start_time
        # Elsewhere it is hundredths of an epoch second, and ps knows only whole seconds.
        return None if self.started_at is None else abs(self.started_at - start_time / 100) < 2


def from_proc(pid: int) -> Process | None:
    """Linux: read /proc."""
    folder = PROC / str(pid)
    try:
        # The name in brackets may itself hold spaces and brackets.
        status = (folder / "stat").read_bytes().rpartition(b")")[2].split()
        words = (folder / "cmdline").read_bytes().decode("utf-8", "replace").split("\0")
        state, ticks = status[0], int(status[19])
    except (OSError, ValueError, IndexError):
        return Process(pid) if _is_hidden(pid) else None
    if state in (b"Z", b"X"):
        return None
    boot = _boot_time()
    started_at = None if boot is None else boot + ticks / os.sysconf("SC_CLK_TCK")
    return Process(pid, tuple(filter(None, words)), started_at, ticks)


def open_files(pid: int) -> set[str]:
    """Linux: the paths and sockets that a process holds. Raises `OSError`."""
    held = set()
    with os.scandir(PROC / str(pid) / "fd") as links:
        for link in links:
            with suppress(OSError):
                held.add(os.readlink(link.path))  # noqa: PTH115
    return held


def working_in(root: Path) -> dict[int, str]:
    """Linux: each Hermes process that holds a log of this root open, with that log's folder."""
    prefix, found = f"{os.path.realpath(root)}/", {}
    with suppress(OSError), os.scandir(PROC) as listed:
        for pid in (int(entry.name) for entry in listed if entry.name.isdecimal()):
            with suppress(OSError):
                if _HERMES_PROGRAM.search((PROC / f"{pid}/cmdline").read_bytes()):
                    inside = (each for each in open_files(pid) if each.startswith(prefix))
                    for path in sorted(map(Path, inside)):
                        if path.parent.name == "logs":
                            found[pid] = path.parent.relative_to(prefix).as_posix()
    return found


def from_ps(pid: int, env: Mapping[str, str]) -> Process | None:
    """macOS and the BSDs: ask ps. Raises `Unreadable`."""
    columns = ["-o", "state=", "-o", "lstart=", "-o", "command="]
    words = output_of(["ps", "-ww", "-p", str(pid), *columns], env, fine=(0, 1)).split()
    if not words or words[0].startswith("Z"):
        return None
    try:
        began = datetime.strptime(" ".join(words[2:6]), "%b %d %H:%M:%S %Y").replace(tzinfo=UTC)
    except ValueError:
        return Process(pid)
    return Process(pid, tuple(words[6:]), began.timestamp())


def from_windows(pid: int) -> Process | None:
    """Windows: open a query-only handle, since `os.kill(pid, 0)` would interrupt the target."""
    if sys.platform != "win32":
        return Process(pid)
    import ctypes
    from ctypes import byref, wintypes

    query_limited, access_denied, still_active = 0x1000, 5, 259
    kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    kernel.OpenProcess.restype = wintypes.HANDLE
    handle = wintypes.HANDLE(kernel.OpenProcess(query_limited, False, pid))
    if not handle:
        return Process(pid) if ctypes.get_last_error() == access_denied else None
    try:
        code, times = wintypes.DWORD(), [ctypes.c_uint64() for _ in range(4)]
        if kernel.GetExitCodeProcess(handle, byref(code)) and code.value != still_active:
            return None
        if not kernel.GetProcessTimes(handle, *map(byref, times)):
            return Process(pid)
        return Process(pid, started_at=times[0].value / 1e7 - 11_644_473_600)  # counted from 1601
    finally:
        kernel.CloseHandle(handle)


def _is_hidden(pid: int) -> bool:
    """/proc can be mounted so that other users' processes do not show."""
    try:
        os.getpgid(pid)
    except PermissionError:
        return True
    except OSError:
        return False
    return True


@cache
def _boot_time() -> float | None:
    try:
        return float((PROC / "stat").read_text().partition("\nbtime ")[2].split()[0])
    except (OSError, ValueError, IndexError):
        return None
