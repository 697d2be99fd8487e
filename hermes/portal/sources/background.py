"""The one runner of background work: one job for each key, in short steps."""

import threading
import time
from collections.abc import Callable, Generator, Hashable
from concurrent.futures import CancelledError, Future, wait
from dataclasses import dataclass, field
from typing import Any

from hermes.portal.sources.active_requests import any_active, waiting

Steps = Generator[None, None, Any]

_WORK_SECONDS = 0.004  # a job always gets this much between pauses
_PAUSE_SECONDS = 0.04  # and then pauses for requests for at most this long


@dataclass
class _Job:
    work: Callable[[], object]
    future: Future[Any] = field(default_factory=Future)
    cancelled: bool = False


class JobRunner:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs: dict[Hashable, list[_Job]] = {}  # the running one, and at most one behind it

    def start(self, key: Hashable, work: Callable[[], object]) -> Future[Any]:
        """Run `work`, unless this key's job is under way.

        Long work is a generator. Where it yields, it pauses for requests and can be cancelled.
        """
        with self._lock:
            jobs = self._jobs.setdefault(key, [])
            if not jobs:
                threading.Thread(target=self._run, args=[key], name="job", daemon=True).start()
            if not jobs or (len(jobs) == 1 and jobs[0].cancelled):
                jobs.append(_Job(work))
            elif jobs[-1].cancelled:  # it has not begun, so the newer work can take its place
                jobs[-1].work, jobs[-1].cancelled = work, False
            return jobs[-1].future

    def is_running(self, key: Hashable) -> bool:
        return any(not job.cancelled for job in self._jobs.get(key, ()))

    def cancel_all(self) -> None:
        with self._lock:
            for jobs in self._jobs.values():
                for job in jobs:
                    job.cancelled = True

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
            with self._lock:
                del jobs[0]
                if not (more := bool(jobs)):
                    del self._jobs[key]
            if failure:
                job.future.set_exception(failure)
            else:
                job.future.set_result(result)


def _result_of(job: _Job) -> object:
    steps, resumed = job.work(), time.monotonic()
    if not isinstance(steps, Generator):
        return steps
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value
        if job.cancelled:
            steps.close()
            raise CancelledError
        if (paused := time.monotonic()) - resumed > _WORK_SECONDS:
            while any_active() and time.monotonic() - paused < _PAUSE_SECONDS:
                time.sleep(0.002)
            resumed = time.monotonic()


def finished(future: Future[Any], seconds: float | None) -> bool:
    """Wait for a job, for at most this long; with None, until it ends."""
    if seconds != 0 and not future.done():
        with waiting():
            wait([future], seconds)
    return future.done()
