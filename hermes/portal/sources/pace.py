"""Share one interpreter: requests take turns, and background work gives way to them."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_WORK_SECONDS = 0.004  # background work always gets this much between pauses
_PAUSE_SECONDS = 0.04  # and then pauses for at most this long
_TURN_SECONDS = 0.02

_turn, _turn_ends = threading.Lock(), 0.0
_answering: dict[int, float] = {}  # when each thread took up its request


class _Worker(threading.Thread):
    resumed = 0.0


def in_background(work: Callable[[], object], name: str) -> None:
    _Worker(target=work, name=name, daemon=True).start()


@contextmanager
def answering() -> Iterator[None]:
    """Mark this thread as busy with a request."""
    _answering[threading.get_ident()] = time.perf_counter()
    has_turn = _take_turn()
    try:
        yield
    finally:
        if has_turn:
            _turn.release()
        _answering.pop(threading.get_ident(), None)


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


def asked_at() -> float:
    """When this thread's request began, else now. Whatever was read since is new enough."""
    return _answering.get(threading.get_ident()) or time.perf_counter()


def wait_for(done: threading.Event, seconds: float | None) -> bool:
    """Wait for background work without making it give way to the one who waits."""
    me = threading.get_ident()
    since = _answering.pop(me, None)
    try:
        return done.wait(seconds)
    finally:
        if since is not None:
            _answering[me] = since


def breathe() -> None:
    """Pause while a request is being answered. Call it in long loops, never in a store read."""
    if not _answering or not isinstance(worker := threading.current_thread(), _Worker):
        return
    started = time.monotonic()
    if started - worker.resumed > _WORK_SECONDS:
        while _answering and time.monotonic() - started < _PAUSE_SECONDS:
            time.sleep(0.002)
        worker.resumed = time.monotonic()
