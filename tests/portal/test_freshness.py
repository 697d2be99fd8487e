"""After an edit and a few seconds, a running portal says what a new one would."""

import re
import shutil
import sqlite3
import threading
import time
from contextlib import closing
from unittest import mock

from hermes.portal.demo import build_demo
from hermes.portal.domains.graph.reader import graph_path
from hermes.portal.sources.context import Context
from tests.support import DAY, SECRET_TAIL, Case, Client, Home

_READ_AT = re.compile(r'"(as_of|built_at)": "[^"]*"|counted 20[^"]*')
_ERROR = "2026-01-05 10:00:00,000 ERROR walnut: cracked\n"
KEY = f"ghp_{SECRET_TAIL}"


def change_graph(context):
    with closing(sqlite3.connect(graph_path(context), isolation_level=None)) as db:
        db.executescript("DELETE FROM edges WHERE id > 9; DELETE FROM nodes WHERE id > 9")


EDITS = {
    "agents": lambda home, _: home.write("config.yaml", "model: {default: walnut}"),
    "cron": lambda home, _: home.write("cron/jobs.json", [{"id": "walnut"}]),
    "graph": lambda _, context: change_graph(context),
    "health": lambda home, _: home.write("cron/ticker_heartbeat", "1700000000"),
    "logs": lambda home, _: home.write("logs/errors.log", _ERROR),
    "memory": lambda home, _: home.write("memories/MEMORY.md", "Likes walnuts"),
    "plugins": lambda home, _: home.write("plugins/walnut/plugin.yaml", "name: walnut"),
    "sessions": lambda home, _: home.sql("UPDATE sessions SET title = 'Walnut ' || id"),
    "skills": lambda home, _: home.write("skills/aa/SKILL.md", "---\nname: aa\n---\nWalnut"),
    "usage": lambda home, _: home.sql("UPDATE sessions SET input_tokens = input_tokens + 7"),
    "vault": lambda _, context: Home(context.options.vault).write("Walnut.md", "#nut"),
}


class Freshness(Case):
    def setUp(self):
        super().setUp()
        self.time = time.time()
        # Or files this new would never be kept, and nothing here could go stale.
        self.enterContext(mock.patch("hermes.portal.sources.files._CLOCK_TICK_NS", 0))

    # Folder sizes are the one exception: the page says how seldom they are measured.
    @mock.patch("hermes.portal.domains.health.reader.OTHERS_EVERY_SECONDS", 1)
    def test_every_domain_sees_an_edit(self):
        demo = build_demo(self.tmp / "demo", self.time)

        def start():
            client = Client(Context(demo.home, demo.options, demo.env, lambda: self.time))
            client.settle()
            return client

        def shown(client, key):
            return [_READ_AT.sub("", client.text(f"/{each}.json")) for each in (key, "attention")]

        running = start()
        self.assertEqual(tuple(EDITS), running.registry.keys)
        for key, edit in EDITS.items():
            with self.subTest(key):
                before = shown(running, key)
                edit(Home(demo.root), demo)
                self.time += 5
                if key in ("sessions", "usage"):  # an edit in place, which only a sweep finds
                    self.sweep(running)
                after = shown(running, key)
                self.assertNotEqual(after[0], before[0])
                self.assertEqual(after, shown(start(), key))

    def sweep(self, client):
        with mock.patch("hermes.portal.store.session_table.SWEEP_SECONDS", 0):
            client.text("/usage.json")
        for profile in client.context.profiles():
            client.context.jobs.start(("sweep", profile), lambda: None).result()

    def test_a_finding_that_only_time_brings(self):
        self.home.write("backups/pre-update-1.zip", "not a zip")
        running = self.portal(now=lambda: self.time)
        before = running.findings("backup_unreadable")
        self.time += DAY
        after = running.findings("backup_unreadable")
        self.assertEqual((len(before), len(after)), (0, 1))

    def test_the_home_page_says_when_it_is_updating(self):
        running, go = self.portal(now=lambda: self.time), threading.Event()
        self.addCleanup(go.set)
        self.enterContext(mock.patch("hermes.portal.pages.home.PATIENCE_SECONDS", 0))
        cron = running.registry["cron"]
        running.text("/attention")
        self.time += 10
        read = cron.read
        with mock.patch.object(cron, "read", lambda: go.wait() and read()):
            self.assertRegex(running.text("/"), r'class="progress"[^>]*>Updating')

    def test_a_scrubbed_or_restored_key_is_no_longer_listed(self):
        store, older = self.home.path / "state.db", self.tmp / "older.db"
        self.home.session("a")
        shutil.copyfile(store, older)
        running = self.portal()
        for remove in (
            lambda: self.home.sql("UPDATE messages SET content = 'gone' WHERE content LIKE 'ghp%'"),
            lambda: shutil.copyfile(older, store),
        ):
            self.home.message("a", KEY)
            self.home.message("a", "later")
            self.assertEqual(len(running.findings("secret_exposed")), 1)
            remove()
            for _ in range(9):
                self.home.message("a", "nothing to hide")
            self.assertEqual(running.findings("secret_exposed"), [])

    def test_a_title_is_masked_before_it_is_cut(self):
        self.home.session("a", title="x " * 92 + KEY)
        self.assertNotIn(SECRET_TAIL[:8], self.portal().text("/sessions.json"))
