"""The one runner of background work: one job for each key, in short steps between requests."""

import threading
import time
from collections.abc import Callable, Generator, Hashable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager
from typing import Any

_began: dict[int, float] = {}
_last_answer = 0.0
# Requests come in groups. Without this wait, a list takes three times as long while logs are read.
_NEXT_REQUEST_SECONDS = 0.01


@contextmanager
def answering() -> Iterator[None]:
    """Mark this thread as busy with a request."""
    global _last_answer
    _began[threading.get_ident()] = time.perf_counter()
    try:
        yield
    finally:
        _last_answer = time.perf_counter()
        _began.pop(threading.get_ident(), None)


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
    """Whether a request is under way, or one has just ended."""
    return bool(_began) or time.perf_counter() < _last_answer + _NEXT_REQUEST_SECONDS


Steps = Generator[None, None, Any]

# For long scans of files. Without it, a large home's Activity takes a quarter longer to fill.
SMALL_SHARE = 1 / 32
_WORK_SECONDS = 0.004  # a job always gets this much between pauses
_PAUSE_TIMES = 10  # and then all jobs give way to requests for this many times as long as it worked
_LONGEST_PAUSE_SECONDS = 0.4
_STALLED_SECONDS = 0.5  # a step that takes longer loses the turn


class _Job(Future[Any]):
    def __init__(self, work: Callable[[], object], share: float, turns: "_Turns") -> None:
        super().__init__()
        self.work, self.share, self.turns = work, share, turns
        self.is_cancelled = False
        self.used = 0.0  # processor time over its share
        self.waiters = 0
        self.wake = threading.Event()


class _Turns:
    """The turn goes to the job that has used least, so a short one never waits for a long one.

    Without turns, the first home page of a large home takes eight times as long.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queue: list[_Job] = []
        self._holder: _Job | None = None
        self._held_since = self._pause_ends = 0.0
        self.pressing: list[_Job] = []  # once for each reason to run out of turn

    def take(self, job: _Job) -> None:
        """Hand the turn on, and wait for the next. A job that is waited for needs none."""
        with self._lock:
            self._queue.append(job)
        while True:
            with self._lock:
                job.wake.clear()
                if job.waiters or job.is_cancelled:
                    break
                stalled = time.monotonic() - self._held_since > _STALLED_SECONDS
                if job in self._queue and (self._holder in (None, job) or stalled):
                    self._hand_on()
                if self._holder is job:
                    return
                if job not in self._queue:  # it lost the turn before it woke
                    self._queue.append(job)
            job.wake.wait(_STALLED_SECONDS)
        self.leave(job)

    @contextmanager
    def working(self, job: _Job) -> Iterator[float]:
        """After the pause that the last work has earned. It gives the time at which to stop."""
        while (any_active() or self.pressing) and time.monotonic() < self._pause_ends:
            if job.waiters:  # its pause would be a request's too
                break
            time.sleep(0.002)
        began = time.monotonic()
        if job is self._holder:
            self._held_since = began
        try:
            yield began + _WORK_SECONDS
        finally:
            now = time.monotonic()
            self._pause_ends = now + min((now - began) * _PAUSE_TIMES, _LONGEST_PAUSE_SECONDS)

    def leave(self, job: _Job) -> None:
        with self._lock:
            if job in self._queue:
                self._queue.remove(job)
            if self._holder is job:
                self._hand_on()

    def wait_for(self, job: _Job, seconds: float | None) -> None:
        with self._lock:
            job.waiters += 1
        self.pressing.append(job)
        job.wake.set()
        try:
            wait([job], seconds)
        finally:
            self.pressing.remove(job)
            with self._lock:
                job.waiters -= 1

    def _hand_on(self) -> None:
        self._holder = min(self._queue, key=lambda job: job.used, default=None)
        self._held_since = time.monotonic()
        if self._holder:
            self._queue.remove(self._holder)
            self._holder.wake.set()


class JobRunner:
    def __init__(self) -> None:
        self._lock, self._turns = threading.Lock(), _Turns()
        self._jobs: dict[Hashable, list[_Job]] = {}  # the running one, and at most one behind it

    def start(self, key: Hashable, work: Callable[[], object], share: float = 1) -> Future[Any]:
        """Run `work`, unless this key's job is under way.

        Long work is a generator. Where it yields, it gives way and can be cancelled. Among long
        jobs, it gets time in proportion to its `share`.
        """
        with self._lock:
            jobs = self._jobs.setdefault(key, [])
            if not jobs:
                threading.Thread(target=self._run, args=[key], name="job", daemon=True).start()
            if not jobs or (len(jobs) == 1 and jobs[0].is_cancelled):
                jobs.append(_Job(work, share, self._turns))
            elif jobs[-1].is_cancelled:  # it has not begun, so the newer work can take its place
                jobs[-1].work, jobs[-1].is_cancelled = work, False
            return jobs[-1]

    def is_running(self, key: Hashable) -> bool:
        return any(not job.is_cancelled for job in self._jobs.get(key, ()))

    def cancel_all(self) -> None:
        with self._lock:
            for jobs in self._jobs.values():
                for job in jobs:
                    job.is_cancelled = True
                    job.wake.set()

    def _run(self, key: Hashable) -> None:
        with self._lock:
            jobs = self._jobs[key]
        more = True
        while more:
            job, result, failure = jobs[0], None, None
            try:
                result = _result_of(job)
            except Exception as error:
                failure = error
            self._turns.leave(job)
            with self._lock:
                del jobs[0]
                if not (more := bool(jobs)):
                    del self._jobs[key]
            if failure:
                job.set_exception(failure)
            else:
                job.set_result(result)


def _result_of(job: _Job) -> object:
    turns, began = job.turns, time.thread_time()
    turns.take(job)
    turns.pressing.append(job)
    try:
        steps = job.work()
    finally:
        turns.pressing.remove(job)
    if not isinstance(steps, Generator):
        return steps
    while True:
        try:
            with turns.working(job) as ends:
                next(steps)
                while time.monotonic() < ends and not job.is_cancelled:
                    next(steps)
        except StopIteration as end:
            return end.value
        job.used = (time.thread_time() - began) / job.share
        turns.take(job)
        if job.is_cancelled:
            steps.close()
            raise CancelledError


def finished(future: Future[Any], seconds: float | None) -> bool:
    """Wait for a job, for at most this long; with None, until it ends."""
    if seconds != 0 and not future.done():
        assert isinstance(future, _Job), "it comes from `JobRunner.start`"
        with waiting():
            future.turns.wait_for(future, seconds)
    return future.done()
