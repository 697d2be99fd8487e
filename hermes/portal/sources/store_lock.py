"""Take SQLite's own shared lock, so that the agent cannot remove its WAL under a reader."""

import os
import struct
import sys

_PENDING_BYTE, _SHARED_FIRST, _SHARED_SIZE = 0x40000000, 0x40000002, 510
_IN_USE_BYTE = 128

if sys.platform == "linux":
    import fcntl

    AVAILABLE = sys.maxsize > 2**32

    def _ask(descriptor: int, command: int, kind: int, start: int, length: int) -> int:
        # A lock on the open file description outlives the closing of any other descriptor.
        request = struct.pack("hhqqi4x", kind, os.SEEK_SET, start, length, 0)
        return int(struct.unpack_from("h", fcntl.fcntl(descriptor, command, request))[0])

    def lock_shared(descriptor: int) -> bool:
        """False where a file system has no locks. Raises BlockingIOError for a writer's sake."""
        try:
            _ask(descriptor, fcntl.F_OFD_SETLK, fcntl.F_RDLCK, _PENDING_BYTE, 1)
            _ask(descriptor, fcntl.F_OFD_SETLK, fcntl.F_RDLCK, _SHARED_FIRST, _SHARED_SIZE)
            _ask(descriptor, fcntl.F_OFD_SETLK, fcntl.F_UNLCK, _PENDING_BYTE, 1)
        except BlockingIOError:
            raise
        except OSError:
            return False
        return True

    def index_is_in_use(descriptor: int) -> bool:
        """Whether a connection's lock on a -shm file shows. It only asks, and takes none."""
        return _ask(descriptor, fcntl.F_OFD_GETLK, fcntl.F_WRLCK, _IN_USE_BYTE, 1) != fcntl.F_UNLCK

else:
    AVAILABLE = False

    def lock_shared(_descriptor: int) -> bool:
        return False

    index_is_in_use = lock_shared
