"""On Windows, a file that anyone has open cannot be replaced, and even `stat` opens it.

Hermes saves a file by replacing it, so these look and read in ways that let it.
"""

import ctypes
import os
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import byref, wintypes
from pathlib import Path
from typing import Any, NamedTuple

assert sys.platform == "win32"

import msvcrt  # noqa: E402

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_security = ctypes.WinDLL("advapi32", use_last_error=True)
_network = ctypes.WinDLL("iphlpapi")
for _function in (_kernel.CreateFileW, _kernel.FindFirstFileW, _kernel.OpenProcess):
    _function.restype = wintypes.HANDLE

_INVALID = wintypes.HANDLE(-1).value
_READ, _SHARE_ALL, _EXISTING, _OVERLAPPED = wintypes.DWORD(0x80000000), 7, 3, 0x40000000
_REQUEST_OPLOCK, _IO_PENDING = 0x90240, 997
_READ_AND_HANDLE_LOCK = struct.pack("HHII", 1, 12, 3, 1)
_QUERY_PROCESS, _QUERY_TOKEN, _TOKEN_USER = 0x1000, 8, 1
_ACCESS_DENIED, _STILL_ACTIVE = 5, 259
_CONNECTIONS_WITH_PID = 4
_YEAR_1970 = 116_444_736_000_000_000  # in tenths of a microsecond since 1601


class Listed(NamedTuple):
    attributes: int
    size: int
    modified_ns: int


def listed(path: Path | str) -> Listed:
    """A file as its folder lists it, which does not open it. Raises `OSError`."""
    data = wintypes.WIN32_FIND_DATAW()
    search = _kernel.FindFirstFileW(os.fspath(path), byref(data))
    if search == _INVALID:
        raise ctypes.WinError(ctypes.get_last_error())
    _kernel.FindClose(wintypes.HANDLE(search))
    written = data.ftLastWriteTime.dwHighDateTime << 32 | data.ftLastWriteTime.dwLowDateTime
    size = data.nFileSizeHigh << 32 | data.nFileSizeLow
    return Listed(data.dwFileAttributes, size, (written - _YEAR_1970) * 100)


def open_shared(path: Path) -> int:
    """A descriptor that lets others rename or delete the file, as a log's rotation does."""
    return msvcrt.open_osfhandle(_create(path, 0), os.O_RDONLY | os.O_NOINHERIT)


@contextmanager
def writers_waiting(path: Path) -> Iterator[None]:
    """Hold an opportunistic lock: a save of the file then waits for us, where it would fail.

    Wine and some network drives grant none.
    """
    handle = wintypes.HANDLE(_create(path, _OVERLAPPED))
    answer, request = ctypes.create_string_buffer(24), ctypes.create_string_buffer(32)
    lock = _READ_AND_HANDLE_LOCK
    _kernel.DeviceIoControl(handle, _REQUEST_OPLOCK, lock, len(lock), answer, 24, None, request)
    is_granted = ctypes.get_last_error() == _IO_PENDING
    try:
        yield
    finally:
        if is_granted:  # the kernel writes to both buffers until the request has ended
            _kernel.CancelIoEx(handle, request)
            _kernel.GetOverlappedResult(handle, request, byref(wintypes.DWORD()), True)
        _kernel.CloseHandle(handle)


def _create(path: Path, flags: int) -> int:
    handle: int = _kernel.CreateFileW(str(path), _READ, _SHARE_ALL, None, _EXISTING, flags, None)
    if handle == _INVALID:
        raise ctypes.WinError(ctypes.get_last_error())
    return handle


def process_start(pid: int) -> float | None:
    """When a process began, or None if it may not be asked. Raises `ProcessLookupError`.

    It opens a handle for queries only, since `os.kill(pid, 0)` would interrupt the process.
    """
    with ExitStack() as held:
        if not (handle := _process(pid, held)):
            if ctypes.get_last_error() == _ACCESS_DENIED:
                return None
            raise ProcessLookupError(pid)
        code, times = wintypes.DWORD(), [ctypes.c_uint64() for _ in range(4)]
        if _kernel.GetExitCodeProcess(handle, byref(code)) and code.value != _STILL_ACTIVE:
            raise ProcessLookupError(pid)
        is_known = _kernel.GetProcessTimes(handle, *map(byref, times))
        return (times[0].value - _YEAR_1970) / 1e7 if is_known else None


def is_other_user(connection: socket.socket) -> bool:
    """Whether a process of another user holds the other end of a loopback connection."""
    ports = connection.getpeername()[1], connection.getsockname()[1]
    size = wintypes.DWORD(1_000_000)
    table = ctypes.create_string_buffer(size.value)
    if _network.GetExtendedTcpTable(
        table, byref(size), 0, connection.family, _CONNECTIONS_WITH_PID, 0
    ):
        return False
    # Each row's local port, remote port and process.
    row = struct.Struct("=8xH6xH2xI" if connection.family == socket.AF_INET else "=20xH22xH6xI")
    (count,) = struct.unpack_from("I", table)
    for local, remote, pid in row.iter_unpack(table.raw[4 : 4 + count * row.size]):
        if pid and (socket.ntohs(local), socket.ntohs(remote)) == ports:
            return _user_of(pid) != _user_of(os.getpid())
    return False


def _user_of(pid: int) -> bytes:
    """Its security id. It is empty for another user's process, which may not be opened."""
    with ExitStack() as held:
        token, user = wintypes.HANDLE(), (ctypes.c_void_p * 32)()
        if not _security.OpenProcessToken(_process(pid, held), _QUERY_TOKEN, byref(token)):
            return b""
        held.callback(_kernel.CloseHandle, token)
        size = wintypes.DWORD(ctypes.sizeof(user))
        if not _security.GetTokenInformation(token, _TOKEN_USER, user, size, byref(size)):
            return b""
        identity = ctypes.c_void_p(user[0])
        return ctypes.string_at(identity, _security.GetLengthSid(identity))


def _process(pid: int, held: ExitStack) -> Any:
    if handle := wintypes.HANDLE(_kernel.OpenProcess(_QUERY_PROCESS, False, pid)):
        held.callback(_kernel.CloseHandle, handle)
    return handle
