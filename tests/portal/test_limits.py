"""Input past each limit, given to a real portal that is short of memory and processor time."""

import json
import re
import socket
import subprocess
import sys
import unittest
import zipfile
from contextlib import closing
from http.client import HTTPConnection

from hermes.core import yaml_subset
from hermes.portal import query, state
from hermes.portal.domains.memory.reader import entries
from hermes.portal.server import guards, handler
from hermes.portal.sources import files, sqlite
from hermes.portal.text.markdown_blocks import MAX_NESTING
from tests.support import PROJECT, Case

GIGABYTE = 10**9
# The query deadline is shortened only so that the test need not wait for it.
CAPPED_PORTAL = """
import resource, sys, threading
threading.stack_size(1 << 20)
resource.setrlimit(resource.RLIMIT_DATA, (250_000_000, 250_000_000))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from hermes.portal import cli
from hermes.portal.sources.sqlite import Store
Store.read.__defaults__ = (0.3,)
cli.main(["--port", "0", "--hermes-home", sys.argv[1]])
"""


@unittest.skipUnless(sys.platform == "linux", "it needs resource limits and sparse files")
class PastTheLimits(Case):
    def start(self):
        command = [sys.executable, "-c", CAPPED_PORTAL, self.home.path]
        options = {"cwd": PROJECT, "env": self.process_env(), "stdout": subprocess.PIPE}
        process = self.enterContext(subprocess.Popen(command, text=True, **options))
        self.addCleanup(process.kill)
        self.address = "127.0.0.1", int(re.search(r":(\d+),", process.stdout.readline())[1])

    def ask(self, url, method="GET", **options):
        with closing(HTTPConnection(*self.address, timeout=60)) as link:
            link.request(method, url, **options)
            answer = link.getresponse()
            return answer.status, answer.read().decode()

    def assert_says(self, url, pattern):
        status, text = self.ask(url)
        self.assertEqual(status, 200, url)
        self.assertTrue(re.search(pattern, text), f"{url} does not say {pattern!r}")
        self.assertNotIn("MemoryError", text)

    def test_files(self):
        for name in ("cron/jobs.json", "memories/MEMORY.md", "skills/big/SKILL.md"):
            with self.home.write(name, "").open("wb") as file:
                file.truncate(3 * GIGABYTE)
        path = self.home.write("backups/hermes-backup-2026-01-01-000000.zip", "")
        archive = zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
        with archive, archive.open("memories/USER.md", "w") as member:
            for _ in range(300):
                member.write(bytes(10**6))
        self.start()
        self.assert_says("/cron.json", r"jobs\.json: it is larger than the limit of 10\.0 MB")
        self.assert_says("/memory.json", r"MEMORY\.md: it is larger than the limit of 1\.0 MB")
        self.assert_says("/memory.json", r"USER\.md[^\n]*1\.0 MB")
        self.assert_says("/skills.json", r"SKILL\.md[^\n]*1\.0 MB")

    def test_nesting_and_aliases(self):
        self.home.write("config.yaml", "a: " + "[" * 500_000)
        levels = (f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]" for n in range(30))
        self.home.profile("bomb").write("config.yaml", "\n".join(["l0: &l0 x", *levels]))
        self.home.session("a")
        self.home.message("a", "> " * 9000 + "deep", role="assistant")
        self.start()
        self.assert_says("/attention.json", r"line 1[^\n]*64")
        self.assert_says("/attention.json", r"bomb/config\.yaml[^\n]*alias")
        self.assertEqual(self.ask("/sessions/a")[1].count("<blockquote>"), MAX_NESTING)

    def test_a_query_that_never_ends(self):
        self.home.session("a")
        self.home.sql(
            "DROP TABLE messages; CREATE VIEW messages AS WITH RECURSIVE"
            " n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n) SELECT id FROM n"
        )
        self.start()
        self.assert_says("/sessions.json", r"state\.db: a query took over 0\.3 s")

    def test_requests_and_connections(self):
        self.start()
        for _ in range(handler.MAX_CONNECTIONS * 2):
            self.enterContext(socket.create_connection(self.address)).sendall(b"GET / HT")
        self.assertEqual(self.ask("/?" + "x" * 9000)[0], 414)
        self.assertEqual(self.ask("/search.json?q=" + "x" * 1001)[0], 400)
        headers = {"Content-Type": "application/json", "Content-Length": str(9 * GIGABYTE)}
        status, text = self.ask("/favorites.json", "POST", headers=headers)
        self.assertEqual(
            (status, json.loads(text)["error"]), (413, "the body is larger than 8,192 bytes")
        )


class InTheManual(unittest.TestCase):
    def test_each_limit_has_its_number(self):
        text = (PROJECT / "hermes/docs/limits.md").read_text(encoding="utf-8")
        for row, number in {
            "Request line": guards.MAX_REQUEST_LINE,
            "A parameter": query.MAX_VALUE_LENGTH,
            "Request body": guards.MAX_BODY_BYTES,
            "Idle or stalled socket": handler.IDLE_SECONDS,
            "Open connections": handler.MAX_CONNECTIONS,
            "A query": sqlite.QUERY_SECONDS,
            "A file, unless its domain says otherwise": files.MAX_FILE_BYTES / 1e6,
            "A memory file, also inside a backup": entries.MAX_MEMORY_BYTES / 1e6,
            "YAML nesting": yaml_subset.MAX_DEPTH,
            "YAML aliases": yaml_subset.MAX_ALIAS_EXPANSION,
            "Markdown nesting": MAX_NESTING,
            "Favourites": state.MAX_FAVORITES,
        }.items():
            self.assertRegex(text, rf"\| {row} \| {int(number):,}\b")
