"""A served portal fails no write of the agent's, and changes no file. Windows is the hard case."""

import json
import re
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from tests.support import PROJECT, Case, fingerprint, insert

PAGES = ("/cron.json", "/sessions.json", "/attention.json", "/search.json?q=walnut", "/health")
ROUNDS, SAVES = 3, 25


class BesideAWriter(Case):
    def test_with_a_write_ahead_log(self):
        self.write_while_it_serves("WAL")

    def test_with_a_rollback_journal(self):
        self.write_while_it_serves("DELETE")

    def write_while_it_serves(self, journal_mode):
        self.home.session("a")
        self.home.sql(f"PRAGMA journal_mode = {journal_mode}")
        self.home.write("logs/agent.log", "")
        self.save_jobs("first")
        with self.no_file_changes():
            self.serve()
            self.wait_for("/cron.json", "first")
        stop = threading.Event()
        reader = threading.Thread(target=self.browse, args=[stop])
        reader.start()
        try:
            for number in range(ROUNDS):
                self.write_a_round(f"round{number}")
        finally:
            stop.set()
            reader.join()
        # The agent's last connection removes its WAL, unless a reader had the store open then.
        self.home.message("a", "goodbye")
        with self.no_file_changes():
            self.wait_for("/sessions/a.json?limit=500", "goodbye")

    def test_a_log_can_be_rotated_while_it_is_read(self):
        log = self.home.write("logs/agent.log", "old")
        with self.context().files.open(log) as file:
            log.rename(log.with_name("agent.log.1"))
            self.assertEqual(file.read(), b"old")

    @contextmanager
    def no_file_changes(self):
        before = fingerprint(self.home.path)
        yield
        for page in PAGES:
            self.get(page)
        self.assertEqual(fingerprint(self.home.path), before)

    def write_a_round(self, name):
        """Any write that fails raises."""
        with closing(self.home.connect()) as db:
            db.execute("PRAGMA busy_timeout = 1000")  # as long as Hermes waits
            for _ in range(SAVES):
                row = {"session_id": "a", "role": "user", "timestamp": time.time()}
                insert(db, "messages", content=f"walnut {name}", **row)
                time.sleep(0.005)
            for _ in range(SAVES):
                self.save_jobs(name)
            log = self.home.path / "logs" / "agent.log"
            log.rename(log.with_name(f"agent.log.{name}"))
            self.home.write("logs/agent.log", f"2026-01-01 10:00:00,000 INFO agent: {name}\n")
            self.wait_for("/cron.json", name)
            self.wait_for("/sessions/a.json?limit=500", name)

    def save_jobs(self, name):
        draft = self.home.write("cron/.jobs.tmp", json.dumps({"jobs": [{"id": "j", "name": name}]}))
        draft.replace(draft.with_name("jobs.json"))

    def serve(self):
        words = ["-m", "hermes.portal", "--hermes-home", self.home.path, "--port", "0"]
        process = self.enterContext(
            subprocess.Popen(
                [sys.executable, *words, "--no-state"],
                env=self.process_env(),
                cwd=PROJECT,
                stdout=subprocess.PIPE,
            )
        )
        self.addCleanup(process.kill)
        self.port = int(re.search(rb":(\d+),", process.stdout.readline())[1])

    def get(self, page):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as link:
            link.request("GET", page)
            return link.getresponse().read().decode()

    def browse(self, stop):
        while not stop.is_set():
            for page in PAGES:
                self.get(page)

    def wait_for(self, page, word):
        give_up = time.monotonic() + 60
        while word not in self.get(page):
            self.assertLess(time.monotonic(), give_up, f"{page} never showed {word}")
            time.sleep(0.05)
