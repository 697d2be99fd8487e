"""The one door to the machine around a home: its processes, commands, ports and disks."""

import sys
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from hermes.portal.sources import commands, processes, sockets
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import user_home
from hermes.portal.sources.processes import Process
from hermes.portal.sources.sockets import Listener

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
        if not 0 < pid <= processes.MAX_PID:
            return None
        if self.platform == "linux":
            return processes.from_proc(pid)
        if self.platform == "win32":
            return processes.from_windows(pid)
        return self._answer(("ps", pid), lambda: processes.from_ps(pid, self._context.env))

    def working_in(self, root: Path) -> dict[int, str]:
        """Hermes processes that log to this root, such as a dashboard started by hand."""
        if self.platform != "linux":
            return {}
        return self._answer(("working", root), lambda: processes.working_in(root))

    def output(self, *command: str) -> str:
        """What a command prints. Raises `Unreadable`."""
        return self._answer(command, lambda: commands.output_of(command, self._context.env))

    def listeners(self, pids: Sequence[int]) -> list[Listener]:
        """The ports that these processes listen on. Raises `Unreadable`."""

        def ask() -> list[Listener]:
            if self.platform == "linux":
                return [each for pid in pids for each in sockets.from_proc(pid)]
            lister = sockets.from_netstat if self.platform == "win32" else sockets.from_lsof
            return lister(pids, self._context.env)

        return self._answer(("listeners", *pids), ask) if pids else []

    def answers(self, host: str, port: int) -> bool | None:
        """Whether a port accepts a connection; None when it is not on loopback."""
        address = sockets.loopback_for(host)
        return self._answer(("probe", address, port), lambda: sockets.answers(host, port))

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
        return [Listener(*each) for each in self._stage.get("listeners", ()) if each[0] in pids]

    def answers(self, _host: str, port: int) -> bool | None:
        return any(each[2] == port for each in self._stage.get("listeners", ()))

    def disk(self, path: Path) -> Disk:
        if "disk" not in self._stage:
            raise Unreadable(path, "its disk is not known", missing=True)
        return Disk(*self._stage["disk"])


def machine_of(context: Context) -> Machine:
    kind = StagedMachine if context.options.demo else Machine
    return context.shared("machine", lambda: kind(context))
