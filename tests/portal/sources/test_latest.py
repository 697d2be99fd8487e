import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from hermes.portal.sources import latest
from hermes.portal.sources.latest import Latest


class Keeping(unittest.TestCase):
    def setUp(self):
        self.gate, self.reads = threading.Event(), 0
        self.gate.set()
        self.addCleanup(self.gate.set)
        self.latest = Latest(self.read, max_age=1000)

    def read(self):
        self.reads += 1
        number = self.reads
        self.gate.wait()
        return number

    def later(self, seconds):
        now = latest.time.monotonic() + seconds
        return mock.patch.object(latest, "time", mock.Mock(monotonic=lambda: now))

    def test_nothing_is_read_until_asked_and_then_only_once(self):
        self.assertEqual(self.reads, 0)
        with ThreadPoolExecutor(8) as pool:
            self.assertEqual(set(pool.map(lambda _: self.latest.get(), range(32))), {1})

    def test_an_onlooker_does_not_wait_for_the_first_read(self):
        self.gate.clear()
        self.assertIsNone(self.latest.peek())
        self.gate.set()
        self.assertEqual((self.latest.get(), self.latest.peek()), (1, 1))

    def test_an_old_result_serves_while_it_is_renewed(self):
        self.latest.get()
        self.gate.clear()
        with self.later(2000):
            self.assertEqual(self.latest.peek(), 1)
            self.gate.set()
            self.assertGreater(self.latest.peek(patience=60), 1)

    def test_a_failure_is_not_kept(self):
        flaky = Latest(mock.Mock(side_effect=[OSError("busy"), "read"]), max_age=1000)
        self.assertRaisesRegex(OSError, "busy", flaky.get)
        self.assertEqual(flaky.get(), "read")

    def test_forgetting_reads_again(self):
        self.latest.get()
        self.latest.forget()
        self.assertEqual(self.latest.get(), 2)
