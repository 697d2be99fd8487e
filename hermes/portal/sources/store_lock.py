"""Take SQLite's own shared lock, so that the agent cannot remove its WAL under a reader."""

import os
import struct
import sys

_PENDING_BYTE, _SHARED_FIRST, _SHARED_SIZE = 0x40000000, 0x40000002, 510

if sys.platform == "linux":
    import fcntl

    AVAILABLE = sys.maxsize > 2**32

    def _lock(descriptor: int, kind: int, start: int, length: int) -> None:
        # A lock on the open file description outlives the closing of any other descriptor.
        request = struct.pack("hhqqi4x", kind, os.SEEK_SET, start, length, 0)
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, request)

    def lock_shared(descriptor: int) -> None:
        """Raise BlockingIOError when a writer has the store, or is waiting to have it."""
        _lock(descriptor, fcntl.F_RDLCK, _PENDING_BYTE, 1)
        _lock(descriptor, fcntl.F_RDLCK, _SHARED_FIRST, _SHARED_SIZE)
        _lock(descriptor, fcntl.F_UNLCK, _PENDING_BYTE, 1)

else:
    AVAILABLE = False

    def lock_shared(descriptor: int) -> None:
        raise OSError(f"descriptor {descriptor} cannot be locked on this platform")
