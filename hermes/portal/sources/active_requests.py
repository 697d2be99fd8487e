"""Which threads are answering a request, and since when."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_TURN_SECONDS = 0.02

_turn, _turn_ends = threading.Lock(), 0.0
_began: dict[int, float] = {}


@contextmanager
def answering() -> Iterator[None]:
    """Mark this thread as busy with a request."""
    _began[threading.get_ident()] = time.perf_counter()
    has_turn = _take_turn()
    try:
        yield
    finally:
        if has_turn:
            _turn.release()
        _began.pop(threading.get_ident(), None)


def _take_turn() -> bool:
    """Quick requests go one at a time, since threads that fight over the interpreter all lose.

    Nobody waits for one that has proved slow.
    """
    global _turn_ends
    while not _turn.acquire(timeout=max(0.0, _turn_ends - time.perf_counter())):
        if time.perf_counter() >= _turn_ends:
            return False
    _turn_ends = time.perf_counter() + _TURN_SECONDS
    return True


@contextmanager
def waiting() -> Iterator[None]:
    """A request that waits for a job does not count, or the job would pause for it."""
    began = _began.pop(threading.get_ident(), None)
    try:
        yield
    finally:
        if began is not None:
            _began[threading.get_ident()] = began


def asked_at() -> float:
    """When this thread's request began, else now. Whatever was read since is new enough."""
    return _began.get(threading.get_ident()) or time.perf_counter()


def any_active() -> bool:
    return bool(_began)
