"""Find the TCP ports that given processes listen on, and knock on a loopback one."""

import ipaddress
import socket
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from hermes.portal.sources.commands import output_of
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.processes import PROC, open_files

PROBE_SECONDS = 0.25
_LISTENING = "0A"
_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "*": "127.0.0.1", "::": "::1"}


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
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        with socket.socket(family) as probe:
            probe.settimeout(PROBE_SECONDS)
            probe.connect((address, port))
    except OSError:
        return False
    return True


def from_proc(pid: int) -> list[Listener]:
    """Linux: match the process's sockets with the kernel's tables. Raises `Unreadable`."""
    try:
        held = open_files(pid)
    except FileNotFoundError:
        return []
    except OSError as error:
        raise Unreadable.because(PROC / str(pid) / "fd", error) from None
    # Our own tables, not the process's: a port in another network namespace is not ours to probe.
    return [Listener(pid, host, port) for name, host, port in _listening() if name in held]


def from_lsof(pids: Sequence[int], env: Mapping[str, str]) -> list[Listener]:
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


def from_netstat(pids: Sequence[int], env: Mapping[str, str]) -> list[Listener]:
    """Windows. The state's name is translated, so a listener is known by having no peer."""
    found = []
    for line in output_of(["netstat", "-ano"], env).splitlines():
        cells = line.split()
        if len(cells) >= 5 and cells[0] == "TCP" and cells[2].endswith(":0"):
            host, _, port = cells[1].rpartition(":")
            if port.isdecimal() and cells[-1] in map(str, pids):
                found.append(Listener(int(cells[-1]), host.strip("[]"), int(port)))
    return found


def _listening() -> Iterator[tuple[str, str, int]]:
    for table in ("tcp", "tcp6"):
        with suppress(OSError), (PROC / "net" / table).open() as lines:
            for cells in map(str.split, lines):
                if len(cells) > 9 and cells[3] == _LISTENING:
                    host, _, port = cells[1].partition(":")
                    yield f"socket:[{cells[9]}]", _kernel_address(host), int(port, 16)


def _kernel_address(digits: str) -> str:
    words = (int(digits[at : at + 8], 16) for at in range(0, len(digits), 8))
    return str(ipaddress.ip_address(b"".join(word.to_bytes(4, sys.byteorder) for word in words)))
