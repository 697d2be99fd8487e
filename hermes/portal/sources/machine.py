"""The machine around a home: its processes, commands, sockets and disks."""

import ipaddress
import os
import re
import socket
import struct
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import user_home

if sys.platform == "win32":
    from hermes.portal.sources import windows

COMMAND_SECONDS = 3.0


def output_of(command: Sequence[str], env: Mapping[str, str], fine: Sequence[int] = (0,)) -> str:
    """What the command prints. Raises `Unreadable` unless its exit status is among `fine`."""
    import shutil
    import subprocess

    name = Path(command[0])
    # Cron and service managers give a short PATH, which often lacks the sbin folders.
    folders = [env["PATH"], "/usr/bin:/bin:/usr/sbin:/sbin"] if "PATH" in env else []
    program = shutil.which(command[0], path=os.pathsep.join(folders))
    if program is None:
        raise Unreadable(name, "the command was not found", missing=True)
    try:
        done = subprocess.run(
            [program, *command[1:]],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=COMMAND_SECONDS,
            env={**env, "LC_ALL": "C", "TZ": "UTC"},
        )
    except subprocess.TimeoutExpired:
        raise Unreadable(name, f"it gave no answer within {COMMAND_SECONDS:g} s") from None
    except (OSError, ValueError) as error:
        raise Unreadable.because(name, error) from None
    if done.returncode not in fine:
        said = done.stderr.strip().partition("\n")[0].rstrip(".")
        raise Unreadable(name, said or f"it exited with status {done.returncode}")
    return done.stdout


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
                    inside = (file for file in open_files(pid) if file.startswith(prefix))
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
    if sys.platform == "win32":
        with suppress(ProcessLookupError):
            return Process(pid, started_at=windows.process_start(pid))
    return None


def _is_hidden(pid: int) -> bool:
    """/proc can be mounted so that other users' processes do not show."""
    try:
        os.getpgid(pid)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


@cache
def _boot_time() -> float | None:
    try:
        return float((PROC / "stat").read_text().partition("\nbtime ")[2].split()[0])
    except (OSError, ValueError, IndexError):
        return None


PROBE_SECONDS = 0.25
NO_USER = -1  # of a socket that has lost its owner, or whose owner has no number
_SOCK_DIAG, _BY_FAMILY = 4, 20  # see sock_diag(7)
_LISTENING = "0A"
_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "*": "127.0.0.1", "::": "::1"}

Address = tuple[str, int]


class Listener(NamedTuple):
    pid: int
    host: str
    port: int


def loopback_for(host: str) -> str | None:
    """The loopback address at which something bound to `host` answers. No name is looked up."""
    host = host.strip().strip("[]").lower()
    if host in ("", "localhost"):
        return "127.0.0.1"
    if host in _EVERY_ADDRESS:
        return _EVERY_ADDRESS[host]
    try:
        return host if ipaddress.ip_address(host).is_loopback else None
    except ValueError:
        return None


def is_shared(host: str) -> bool:
    """Whether other machines could reach something bound to `host`."""
    return host.strip("[]") in _EVERY_ADDRESS or loopback_for(host) is None


def answers(host: str, port: int) -> bool | None:
    """Connect, send nothing and hang up. None, with no attempt, when it is not on loopback."""
    address = loopback_for(host)
    if address is None:
        return None
    try:
        socket.create_connection((address, port), PROBE_SECONDS).close()
    except OSError:
        return False
    return True


def listeners_from_proc(pid: int) -> list[Listener]:
    """Linux: match the process's sockets with the kernel's tables. Raises `Unreadable`."""
    try:
        held = open_files(pid)
    except FileNotFoundError:
        return []
    except OSError as error:
        raise Unreadable.because(PROC / str(pid) / "fd", error) from None
    # Our own tables, not the process's: a port in another network namespace is not ours to probe.
    return [
        Listener(pid, *_endpoint(cells[1]))
        for cells in _table_rows()
        if cells[3] == _LISTENING and f"socket:[{cells[9]}]" in held
    ]


def listeners_from_lsof(pids: Sequence[int], env: Mapping[str, str]) -> list[Listener]:
    """macOS and the BSDs: one lsof for all the processes. Raises `Unreadable`."""
    command = ["lsof", "-nP", "-a", "-p", ",".join(map(str, pids)), "-iTCP", "-sTCP:LISTEN", "-Fpn"]
    found, pid = [], 0
    for line in output_of(command, env, fine=(0, 1)).splitlines():
        host, _, port = line[1:].rpartition(":")
        if line.startswith("p") and line[1:].isdecimal():
            pid = int(line[1:])
        elif line.startswith("n") and port.isdecimal():
            found.append(Listener(pid, host.strip("[]"), int(port)))
    return found


def listeners_from_netstat(pids: Sequence[int], env: Mapping[str, str]) -> list[Listener]:
    """Windows. The state's name is translated, so a listener is known by having no peer."""
    found = []
    # By its whole path: Windows would look in the current folder first, and that may be a home.
    netstat = env.get("SYSTEMROOT", r"C:\Windows") + r"\System32\netstat.exe"
    for line in output_of([netstat, "-ano"], env).splitlines():
        cells = line.split()
        if len(cells) >= 5 and cells[0] == "TCP" and cells[2].endswith(":0"):
            host, _, port = cells[1].rpartition(":")
            if port.isdecimal() and cells[-1] in map(str, pids):
                found.append(Listener(int(cells[-1]), host.strip("[]"), int(port)))
    return found


def peer_user(connection: socket.socket) -> int | None:
    """The user whose socket is at the other end, or None on a system that does not tell."""
    if sys.platform == "win32":
        return NO_USER if windows.is_other_user(connection) else None
    if sys.platform != "linux":
        return None
    try:
        theirs, ours = connection.getpeername()[:2], connection.getsockname()[:2]
    except OSError:
        return NO_USER
    user, inode = _ask_kernel(connection.family, theirs, ours) or _from_tables(theirs, ours)
    # The kernel gives root as the user of a socket that was closed.
    return user if inode else NO_USER


def _ask_kernel(family: int, theirs: Address, ours: Address) -> tuple[int, int] | None:
    """A socket's user and inode. This takes 0.2 ms, where reading the tables takes 10."""
    hosts = (socket.inet_pton(family, host) for host, _ in (theirs, ours))
    ends = struct.pack("!HH16s16s", theirs[1], ours[1], *hosts)
    question = struct.pack("=BBxxi", family, socket.IPPROTO_TCP, -1) + ends
    question += struct.pack("=Iq", 0, -1)  # on any interface, with no cookie
    header = struct.pack("=IHHII", 16 + len(question), _BY_FAMILY, 1, 0, 0)
    with suppress(OSError), socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _SOCK_DIAG) as link:
        link.send(header + question)
        answer = link.recv(4096)
        # With no such connection, the kernel answers with a listener on that port, if there is one.
        if struct.unpack_from("=H", answer, 4) == (_BY_FAMILY,) and answer[20:24] == ends[:4]:
            user, inode = struct.unpack_from("=II", answer, 80)
            return user, inode
    return None


def _from_tables(theirs: Address, ours: Address) -> tuple[int, int]:
    for cells in _table_rows():
        if (_endpoint(cells[1]), _endpoint(cells[2])) == (theirs, ours):
            return int(cells[7]), int(cells[9])
    return NO_USER, 0


def _table_rows() -> Iterator[list[str]]:
    for table in ("tcp", "tcp6"):
        with suppress(OSError), (PROC / "net" / table).open() as lines:
            yield from (row for row in map(str.split, lines) if len(row) > 9 and ":" in row[1])


def _endpoint(cell: str) -> Address:
    digits, _, port = cell.partition(":")
    words = (int(digits[at : at + 8], 16) for at in range(0, len(digits), 8))
    packed = b"".join(word.to_bytes(4, sys.byteorder) for word in words)
    host = socket.inet_ntop(socket.AF_INET if len(packed) == 4 else socket.AF_INET6, packed)
    return host.removeprefix("::ffff:"), int(port, 16)


T = TypeVar("T")

ASK_EVERY_SECONDS = 15.0
STAGE_FILE = "machine.json"


class Disk(NamedTuple):
    total: int
    free: int


class Machine:
    """Costly answers are kept for a while, because every page asks about health."""

    platform = sys.platform
    system_folder = Path("/")  # where etc/systemd and Library/LaunchAgents lie

    def __init__(self, context: Context) -> None:
        self._context = context

    def _answer(self, key: Hashable, ask: Callable[[], T]) -> T:
        def answer() -> T | Unreadable:
            try:
                return ask()
            except Unreadable as error:  # a missing command is an answer too
                return error.again()

        found = self._context.cache.get(("machine", key), answer, max_age=ASK_EVERY_SECONDS)
        if isinstance(found, Unreadable):
            raise found.again()
        return found

    def process(self, pid: int) -> Process | None:
        """None when there is no such process. Raises `Unreadable`."""
        if not 0 < pid <= MAX_PID:
            return None
        if self.platform == "linux":
            return from_proc(pid)
        if self.platform == "win32":
            return from_windows(pid)
        return self._answer(("ps", pid), lambda: from_ps(pid, self._context.env))

    def working_in(self, root: Path) -> dict[int, str]:
        """Hermes processes that log to this root, such as a dashboard started by hand."""
        if self.platform != "linux":
            return {}
        return self._answer(("working", root), lambda: working_in(root))

    def output(self, *command: str) -> str:
        """What a command prints. Raises `Unreadable`."""
        return self._answer(command, lambda: output_of(command, self._context.env))

    def listeners(self, pids: Sequence[int]) -> list[Listener]:
        """The ports that these processes listen on. Raises `Unreadable`."""

        def ask() -> list[Listener]:
            if self.platform == "linux":
                return [listener for pid in pids for listener in listeners_from_proc(pid)]
            lister = listeners_from_netstat if self.platform == "win32" else listeners_from_lsof
            return lister(pids, self._context.env)

        return self._answer(("listeners", *pids), ask) if pids else []

    def answers(self, host: str, port: int) -> bool | None:
        """Whether a port accepts a connection; None when it is not on loopback."""
        return self._answer(("probe", loopback_for(host), port), lambda: answers(host, port))

    def disk(self, path: Path) -> Disk:
        """Raises `Unreadable`."""
        import shutil

        try:
            usage = shutil.disk_usage(path)
        except OSError as error:
            raise Unreadable.because(path, error) from None
        return Disk(usage.total, usage.free)


class StagedMachine(Machine):
    """The demo's machine. It answers from a file, so nothing of the real one shows."""

    platform = "linux"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.system_folder = user_home(context.env)
        try:
            self._stage: dict[str, Any] = context.files.read_json(self.system_folder / STAGE_FILE)
        except Unreadable:
            self._stage = {}

    def process(self, pid: int) -> Process | None:
        found = self._stage.get("processes", {}).get(str(pid))
        return Process(pid, tuple(found["command"]), found["started_at"]) if found else None

    def working_in(self, _root: Path) -> dict[int, str]:
        return {}

    def output(self, *command: str) -> str:
        staged = self._stage.get("output", {})
        return str(staged.get(" ".join(command[:2])) or staged.get(command[0], ""))

    def listeners(self, pids: Sequence[int]) -> list[Listener]:
        return [Listener(*row) for row in self._stage.get("listeners", ()) if row[0] in pids]

    def answers(self, _host: str, port: int) -> bool | None:
        return any(row[2] == port for row in self._stage.get("listeners", ()))

    def disk(self, path: Path) -> Disk:
        if "disk" not in self._stage:
            raise Unreadable(path, "its disk is not known", missing=True)
        return Disk(*self._stage["disk"])


def machine_of(context: Context) -> Machine:
    kind = StagedMachine if context.options.demo else Machine
    return context.shared("machine", lambda: kind(context))
