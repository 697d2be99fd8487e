import os
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from contextlib import closing
from pathlib import PureWindowsPath
from unittest import mock

from hermes.portal.sources import sqlite
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.sqlite import Table
from tests.support import ON_WINDOWS, Case, fingerprint
from tests.unprivileged import read_only

# Connections in one process share their locks, so the agent has to be another.
AGENT = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None, timeout=0)
db.execute("PRAGMA synchronous = OFF")
for line in sys.stdin:
    try:
        print(db.execute(line).fetchall(), flush=True)
    except sqlite3.Error as error:
        print(error, flush=True)
db.close()
"""
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
needs_locks = unittest.skipUnless(sqlite.AVAILABLE, "only 64-bit Linux has this lock")


def total(db):
    return db.value("SELECT sum(n) FROM t")


class StoreCase(Case):
    """A WAL store, cleanly closed, whose total is 1."""

    def setUp(self):
        super().setUp()
        self.path = self.home.path / ("odd #name%20.db" if ON_WINDOWS else "odd #name?%20.db")
        self.create(self.path, 1)
        self.store = self.context().store(self.path)
        self.enterContext(mock.patch.object(sqlite, "LOCK_WAIT_SECONDS", 0.05))

    def create(self, path, number):
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL")
            db.execute(f"CREATE TABLE t AS SELECT {number} AS n")

    def start_agent(self, *statements):
        command = [sys.executable, "-S", "-c", AGENT, self.path]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.agent = self.enterContext(subprocess.Popen(command, text=True, **pipes))
        for statement in statements:
            self.tell(statement)

    def tell(self, statement):
        print(statement, file=self.agent.stdin, flush=True)
        return self.agent.stdout.readline().strip()

    def crash_agent(self):
        self.start_agent("INSERT INTO t VALUES (2)")
        self.agent.kill()
        self.agent.wait()

    def beside(self, suffix):
        return self.path.with_name(self.path.name + suffix)


class EveryStateOfTheWal(StoreCase):
    def reads(self, expected):
        before = fingerprint(self.home.path)
        self.assertEqual(self.store.read(total), expected)
        self.assertEqual(fingerprint(self.home.path), before)
        if not ON_WINDOWS:  # which has no file modes
            with read_only(self.tmp):
                self.assertEqual(self.store.read(total), expected)

    def test_cleanly_closed(self):
        self.reads(1)

    def test_an_empty_wal_alone(self):
        self.beside("-wal").touch()
        self.reads(1)

    def test_an_index_alone(self):
        self.beside("-shm").write_bytes(bytes(32_768))
        self.reads(1)

    def test_a_live_agent(self):
        self.start_agent("INSERT INTO t VALUES (2)", "BEGIN IMMEDIATE", "INSERT INTO t VALUES (4)")
        self.reads(3)
        self.assertEqual(self.tell("COMMIT"), "[]")
        self.reads(7)

    def test_a_live_agent_that_has_emptied_its_wal(self):
        self.start_agent("INSERT INTO t VALUES (2)", "PRAGMA wal_checkpoint(TRUNCATE)")
        self.reads(3)

    def test_after_a_crash(self):
        self.crash_agent()
        self.reads(3)

    def test_after_a_crash_that_emptied_the_index(self):
        self.crash_agent()
        self.beside("-shm").write_bytes(b"")
        self.reads(3)

    def test_a_copy_that_left_out_the_index(self):
        self.crash_agent()
        self.beside("-shm").unlink()
        self.reads(3)
        too_big = mock.patch.object(sqlite, "MAX_COPY_BYTES", 100)
        with too_big, self.assertRaisesRegex(Unreadable, "starting Hermes once will recover it"):
            self.store.read(total)

    def test_a_store_without_a_wal(self):
        self.start_agent("PRAGMA journal_mode = DELETE", "INSERT INTO t VALUES (2)")
        self.reads(3)

    def test_one_private_copy_serves_a_state_and_is_then_removed(self):
        self.crash_agent()
        self.beside("-shm").unlink()
        (scratch := self.tmp / "scratch").mkdir()
        with mock.patch.object(tempfile, "tempdir", str(scratch)):
            copies = {self.store.read(lambda _: tuple(scratch.iterdir())) for _ in range(3)}
            self.assertEqual([len(each) for each in copies], [1])
            self.beside("-wal").unlink()
            self.assertEqual((self.store.read(total), list(scratch.iterdir())), (1, []))


class EveryStateWithoutOurLock(EveryStateOfTheWal):
    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch.object(sqlite, "AVAILABLE", False))

    def test_a_read_is_done_again_after_a_checkpoint_under_it(self):
        seen = []

        def work(db):
            seen.append(total(db))
            if len(seen) == 1:
                self.tell("PRAGMA wal_checkpoint")
            return len(seen)

        self.start_agent("INSERT INTO t VALUES (2)", "SELECT * FROM t")
        with mock.patch.object(sqlite, "LOCK_WAIT_SECONDS", 60):
            self.assertEqual(self.store.read(work), 2)


class WithoutAWal(StoreCase):
    def setUp(self):
        super().setUp()
        self.start_agent("PRAGMA journal_mode = DELETE")

    def test_reads_never_overlap(self):
        inside, most = [], []

        def work(_db):
            inside.append(1)
            time.sleep(0.01)
            most.append(len(inside))
            inside.pop()

        readers = [threading.Thread(target=self.store.read, args=[work]) for _ in range(4)]
        [each.start() for each in readers]
        [each.join() for each in readers]
        self.assertEqual(most, [1] * 4)

    def test_a_long_read_stops_for_a_writer(self):
        def work(db):
            if (found := total(db)) == 1:
                self.tell("PRAGMA busy_timeout = 30000")
                print("INSERT INTO t VALUES (2)", file=self.agent.stdin, flush=True)
                db.value(ENDLESS)
            return found

        with mock.patch.object(sqlite, "LOCK_WAIT_SECONDS", 60):
            self.assertEqual(self.store.read(work, seconds=20), 3)

    def test_a_locked_store_is_busy_until_nobody_has_written_it_for_long(self):
        self.tell("BEGIN EXCLUSIVE")
        for age, is_busy in ((5, True), (3600, False)):
            os.utime(self.path, (time.time() - age,) * 2)
            with self.assertRaises(Unreadable) as raised:
                self.store.read(total)
            self.assertEqual(raised.exception.busy, is_busy)
            self.assertNotIn("backup", raised.exception.advice)

    def test_a_killed_writers_half_done_work_is_left_out_and_left_alone(self):
        for statement in ("PRAGMA cache_size = 1", "BEGIN", "UPDATE t SET n = 7"):
            self.tell(statement)
        self.tell("CREATE TABLE big AS SELECT zeroblob(500000) AS b")
        self.agent.kill()
        self.agent.wait()
        os.utime(f"{self.path}-journal", (time.time() - 5,) * 2)
        before = fingerprint(self.home.path)
        self.assertEqual([self.store.read(total) for _ in range(2)], [1, 1])
        self.assertEqual(fingerprint(self.home.path), before)
        too_big = mock.patch.object(sqlite, "MAX_COPY_BYTES", 100)
        with too_big, self.assertRaises(Unreadable) as raised:
            self.store.read(total)
        self.assertIn("not damaged", raised.exception.advice)

    def test_a_lock_that_stays_is_waited_for_once(self):
        self.tell("BEGIN EXCLUSIVE")
        self.assertRaises(Unreadable, self.store.read, total)
        with mock.patch.object(time, "sleep", side_effect=AssertionError("it waited again")):
            self.assertRaises(Unreadable, self.store.read, total)


class Addresses(unittest.TestCase):
    def test_a_share_has_no_authority(self):
        for path, address in (
            (r"\\wsl.localhost\Ubuntu\a b.db", "file:////wsl.localhost/Ubuntu/a%20b.db"),
            (r"C:\hermes\state.db", "file:///C:/hermes/state.db"),
        ):
            self.assertEqual(sqlite.file_uri(PureWindowsPath(path)), address)


class BesideAnAgent(StoreCase):
    def test_a_read_sees_one_moment_and_does_not_stop_a_commit(self):
        def work(db):
            return total(db), self.tell("INSERT INTO t VALUES (4)"), total(db)

        self.start_agent("INSERT INTO t VALUES (2)")
        self.assertEqual(self.store.read(work), (3, "[]", 3))
        self.assertEqual(self.tell("PRAGMA wal_checkpoint(TRUNCATE)"), "[(0, 0, 0)]")
        self.assertEqual(self.tell("VACUUM"), "[]")

    def test_a_read_is_done_again_when_an_agent_starts_under_it(self):
        seen = []

        def work(db):
            seen.append(total(db))
            if len(seen) == 1:
                self.start_agent("INSERT INTO t VALUES (2)")
            return seen[-1]

        with mock.patch.object(sqlite, "LOCK_WAIT_SECONDS", 60):
            self.assertEqual((self.store.read(work), seen), (3, [1, 3]))

    @needs_locks
    def test_an_agent_that_leaves_cannot_take_its_wal_from_a_read_about_to_open_it(self):
        def connect_late(*arguments, connect=sqlite3.connect, **options):
            self.agent.stdin.close()
            self.agent.wait()
            return connect(*arguments, **options)

        self.start_agent("INSERT INTO t VALUES (2)")
        wal = self.beside("-wal").read_bytes()
        with mock.patch.object(sqlite3, "connect", connect_late):
            self.assertEqual(self.store.read(total), 3)
        self.assertEqual(self.beside("-wal").read_bytes(), wal)

    def test_a_slow_read_keeps_its_place_while_others_come_and_go(self):
        def work(db):
            first = total(db)
            other = threading.Thread(target=lambda: (self.store.token(), self.store.read(total)))
            other.start()
            other.join()
            self.store.token()
            self.tell("UPDATE t SET n = 0")
            return first, self.tell("PRAGMA wal_checkpoint(TRUNCATE)")[:3], total(db)

        self.start_agent("INSERT INTO t VALUES (2)")
        self.assertEqual(self.store.read(work), (3, "[(1", 3))  # 1: the checkpoint had to wait

    def test_a_lock_that_stays_is_named_and_not_remembered(self):
        self.start_agent("PRAGMA journal_mode = DELETE", "BEGIN EXCLUSIVE")
        with self.assertRaisesRegex(Unreadable, "locked"):
            self.store.read(total)
        self.tell("COMMIT")
        self.assertEqual(self.store.read(total), 1)

    def test_the_token_moves_with_every_commit_and_only_then(self):
        self.start_agent("INSERT INTO t VALUES (2)")
        tokens = set()
        for _ in range(20):
            self.tell("UPDATE t SET n = n + 1")
            tokens.add(self.store.token())
            self.store.read(total)
            tokens.add(self.store.token())
        self.assertEqual(len(tokens), 20)

    @unittest.skipUnless(sys.platform == "linux", "it reads /proc")
    def test_no_descriptor_is_left_open(self):
        self.start_agent("INSERT INTO t VALUES (2)")
        opened = set(os.listdir("/proc/self/fd"))  # noqa: PTH208
        self.store.read(lambda db: (self.store.token(), total(db)))
        self.assertLessEqual(len(os.listdir("/proc/self/fd")), len(opened))  # noqa: PTH208


class Failures(StoreCase):
    def test_a_query_has_a_deadline(self):
        with self.assertRaisesRegex(Unreadable, "a query took over 0.01 s"):
            self.store.read(lambda db: db.value(ENDLESS), seconds=0.01)

    def test_nothing_can_be_written(self):
        with self.assertRaisesRegex(Unreadable, "readonly"):
            self.store.read(lambda db: db.all("DELETE FROM t"))
        self.assertEqual(self.store.read(total), 1)

    def test_a_passing_disk_error_is_tried_again(self):
        work = mock.Mock(side_effect=[sqlite3.OperationalError("disk I/O error"), "read"])
        with mock.patch.object(sqlite, "LOCK_WAIT_SECONDS", 60):
            self.assertEqual(self.store.read(work), "read")

    def test_damage_names_the_file_and_the_cause(self):
        whole = self.path.read_bytes()
        for content, cause in (
            (b"plain text " * 999, "not a database"),
            (whole[:4096] + b"\xff" * 4096, "malformed"),
            (whole.replace(b"CREATE TABLE", b"CREATE \xff\xfe\xff\xfe\xff"), "malformed"),
        ):
            self.path.write_bytes(content)
            with self.assertRaisesRegex(Unreadable, f"odd #name.*{cause}"):
                self.store.read(total)

    def test_a_store_that_is_gone_is_missing_and_is_not_created(self):
        self.path.unlink()
        with self.assertRaises(Unreadable) as raised:
            self.store.read(total)
        self.assertTrue(raised.exception.missing)
        self.assertEqual(fingerprint(self.home.path), {})

    def test_a_replaced_store_is_read_afresh(self):
        before = self.store.token(), self.store.token().inode, self.store.read(total)
        self.create(self.tmp / "restored.db", 9)
        (self.tmp / "restored.db").replace(self.path)
        self.assertNotEqual(self.store.token(), before[0])
        self.assertNotEqual(self.store.token().inode, before[1])
        self.assertEqual(self.store.read(total), 9)

    def test_bad_bytes_cost_only_themselves(self):
        self.assertEqual(self.store.read(lambda db: db.value("SELECT 'a' || x'ff'")), "a\ufffd")

    def test_a_column_that_the_store_lacks_is_null_and_named(self):
        table = Table("t", ["n", "gone"], ["later"])
        rows, notes = self.store.read(lambda db: (db.all(db.select(table)), db.lacking(table)))
        self.assertEqual(rows, [(1, None, None)])
        self.assertEqual(["t.gone" in note for note in notes], [True])
