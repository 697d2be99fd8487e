"""TCP sockets: the ports that processes listen on, and the user at the other end of one."""

import ipaddress
import socket
import struct
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from hermes.portal.sources.commands import output_of
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.processes import PROC, open_files

PROBE_SECONDS = 0.25
NO_USER = -1  # of a socket that has lost its owner, or cannot be found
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


def peer_user(connection: socket.socket) -> int | None:
    """The user whose socket is at the other end, or None on a system that does not tell."""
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


def _listening() -> Iterator[tuple[str, str, int]]:
    for cells in _table_rows():
        if cells[3] == _LISTENING:
            yield f"socket:[{cells[9]}]", *_endpoint(cells[1])


def _table_rows() -> Iterator[list[str]]:
    for table in ("tcp", "tcp6"):
        with suppress(OSError), (PROC / "net" / table).open() as lines:
            yield from (row for row in map(str.split, lines) if len(row) > 9 and ":" in row[1])


def _endpoint(cell: str) -> Address:
    host, _, port = cell.partition(":")
    return _kernel_address(host).removeprefix("::ffff:"), int(port, 16)


def _kernel_address(digits: str) -> str:
    words = (int(digits[at : at + 8], 16) for at in range(0, len(digits), 8))
    packed = b"".join(word.to_bytes(4, sys.byteorder) for word in words)
    return socket.inet_ntop(socket.AF_INET if len(packed) == 4 else socket.AF_INET6, packed)
