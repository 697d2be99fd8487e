import threading
import time
import unittest
from concurrent.futures import CancelledError, ThreadPoolExecutor
from itertools import count
from unittest import mock

from hermes.portal.sources import background
from hermes.portal.sources.background import SMALL_SHARE, JobRunner, finished
from hermes.portal.sources.cache import Cache


class Keeping(unittest.TestCase):
    def setUp(self):
        self.time, self.build = 1000.0, count(1).__next__
        self.cache = Cache(8, lambda: self.time, JobRunner())

    def test_a_value_lasts_while_its_version_and_age_hold(self):
        found = [self.cache.get("a", self.build, version=each, max_age=60) for each in "xxy"]
        self.time += 61
        found.append(self.cache.get("a", self.build, version="y", max_age=60))
        self.assertEqual(found, [1, 1, 2, 3])

    def test_it_is_built_once_however_many_ask(self):
        def slowly():
            threading.Event().wait(0.05)
            return self.build()

        with ThreadPoolExecutor(8) as pool:
            self.assertEqual(set(pool.map(lambda _: self.cache.get("a", slowly), range(8))), {1})

    def test_a_failure_is_not_kept_and_the_previous_value_is_offered(self):
        self.cache.get("a", lambda: [1])
        self.assertRaises(KeyError, self.cache.get, "a", mock.Mock(side_effect=KeyError), version=2)
        self.assertEqual(self.cache.update("a", lambda old: [*old, 2], version=2), [1, 2])

    def test_the_longest_unused_go_first(self):
        for key in range(50):
            self.cache.get("used", self.build)
            self.cache.get(key, self.build)
        self.assertEqual([self.cache.peek(key) for key in ("used", 0, 49)], [1, None, 51])

    def test_an_old_value_says_that_it_is_updating(self):
        go = threading.Event()
        self.addCleanup(go.set)

        def latest(patience):
            return self.cache.latest("a", lambda: go.wait() and 2, max_age=60, patience=patience)

        self.cache.get("a", self.build)
        self.assertEqual(latest(0), (1, 1000, False))
        self.time += 100
        self.assertEqual(latest(0), (1, 1000, True))
        go.set()
        self.assertEqual(latest(None), (2, 1100, False))


@mock.patch("hermes.portal.sources.background._STALLED_SECONDS", 60)
@mock.patch("hermes.portal.sources.background._WORK_SECONDS", -1)
class Turns(unittest.TestCase):
    def setUp(self):
        self.runner, self.go = JobRunner(), threading.Event()
        self.addCleanup(self.go.set)

    def hold_the_turn(self):
        began = threading.Event()
        self.runner.start("holder", lambda: (began.set(), self.go.wait()))
        began.wait()

    def test_a_job_waits_its_turn_until_someone_waits_for_it(self):
        self.hold_the_turn()
        idle, wanted = (self.runner.start(key, lambda: 7) for key in "ab")
        self.assertEqual((finished(wanted, 30), idle.done()), (True, False))
        self.go.set()
        self.assertEqual(idle.result(30), 7)

    def test_a_stalled_job_holds_up_no_other(self):
        self.hold_the_turn()
        with mock.patch("hermes.portal.sources.background._STALLED_SECONDS", 0.01):
            self.assertEqual(self.runner.start("next", lambda: 7).result(30), 7)

    def test_the_larger_share_ends_first_and_the_smaller_still_moves(self):
        order, clock = [], threading.local()

        def steps(name):
            for number in range(100):
                order.append(name)
                clock.used = number + 1
                yield

        self.hold_the_turn()
        with mock.patch.object(time, "thread_time", lambda: getattr(clock, "used", 0)):
            small = self.runner.start("small", lambda: steps("small"), SMALL_SHARE)
            large = self.runner.start("large", lambda: steps("large"))
            while len(small.turns._queue) < 2:
                time.sleep(0.001)
            self.go.set()
            small.result(30), large.result(30)
        self.assertEqual(order[:104].count("small"), 4)


class Jobs(unittest.TestCase):
    def test_twenty_refreshes_leave_one_job(self):
        runner, go, begun = JobRunner(), threading.Event(), []
        self.addCleanup(go.set)

        def scan(number):
            begun.append(number)
            go.wait()
            yield
            return number

        first = runner.start("scan", lambda: scan(0))
        self.assertIs(runner.start("scan", lambda: scan(-1)), first)
        for number in range(1, 21):
            runner.cancel_all()
            last = runner.start("scan", lambda number=number: scan(number))
        go.set()
        self.assertEqual((last.result(), begun), (20, [0, 20]))
        self.assertIsInstance(first.exception(), CancelledError)


class Pauses(unittest.TestCase):
    def test_jobs_expect_another_request_just_after_one(self):
        with mock.patch.object(background, "time") as clock:
            clock.perf_counter.return_value = 0
            with background.answering():
                pass
            self.assertTrue(background.any_active())
            clock.perf_counter.return_value = 1
            self.assertFalse(background.any_active())

    def test_only_a_job_that_nobody_waits_for_gives_way_to_requests(self):
        for waiters, pauses in ((0, True), (1, False)):
            turns = background._Turns()
            job = background._Job(list, 1, turns)
            job.waiters, turns._pause_ends = waiters, 1
            with mock.patch.object(background, "time") as clock, background.answering():
                clock.monotonic.side_effect = lambda: clock.sleep.call_count
                clock.perf_counter.return_value = 0
                with turns.working(job):
                    self.assertEqual(clock.sleep.called, pauses)
