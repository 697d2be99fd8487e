import io
import json
import re
import signal
import socket
import subprocess
import sys
import time
import unittest
from contextlib import closing, redirect_stdout
from http.client import HTTPConnection
from unittest import mock

from hermes import __version__
from hermes.portal import cli
from hermes.portal.domains.sessions import Sessions
from hermes.portal.store import message_scan, secrets
from hermes.portal.store.secrets import SecretScan
from tests.support import PROJECT, Case


class CommandLine(Case):
    def portal_says(self, *words):
        return self.run_module("hermes.portal", *words, "--hermes-home", self.home.path)

    def test_version(self):
        self.assertEqual(self.portal_says("--version").stdout, f"hermes-portal {__version__}\n")

    def test_a_mistake_gets_one_line(self):
        with socket.create_server(("127.0.0.1", 0)) as taken:
            for words, cause in (
                (["--port", taken.getsockname()[1]], "in use"),
                (["--port", "high"], "--port"),
                (["--colour"], "--colour"),
                (["--profile", "nope"], "no profile 'nope'"),
                (["check"], "no Hermes home"),
            ):
                done = self.portal_says(*words)
                self.assertEqual((bool(done.returncode), done.stderr.count("\n")), (True, 1), words)
                self.assertIn(cause, done.stderr)

    def test_list_names_counts_and_missing_sources(self):
        self.home.session("a")
        listing = self.portal_says("--list").stdout
        self.assertRegex(listing, r"1 +sessions")
        self.assertIn("[MISSING]", listing)

    def test_get_prints_a_view_without_terminal_codes(self):
        self.home.session("a", title="red \x1b[31m \x9b31m")
        for path in ("/sessions.json", "sessions.csv", "/sessions/a.md"):
            printed = self.portal_says("get", path).stdout
            self.assertEqual(
                ("red" in printed, re.findall("[\x1b\x9b]", printed)), (True, []), path
            )
        self.assertEqual(self.portal_says("get", "/nothing.json").returncode, 1)

    def test_get_waits_for_the_scans_that_its_view_shows_and_no_others(self):
        self.home.session("a")
        self.home.message("a", "done", role="tool", tool_name="terminal")

        def get(path):
            out = io.TextIOWrapper(io.BytesIO())
            with redirect_stdout(out):
                self.assertEqual(cli.main(["get", path, "--hermes-home", str(self.home.path)]), 0)
            return json.loads(out.buffer.getvalue())

        self.enterContext(mock.patch.object(message_scan, "SMALL_STORE", 0))
        self.enterContext(mock.patch.object(secrets, "SMALL_STORE", 0))
        self.enterContext(mock.patch("hermes.portal.sources.context.SMALL_STORES_BYTES", 0))
        scanned = self.enterContext(mock.patch.object(SecretScan, "read", return_value=[]))
        (tools,) = get("/usage.json?collection=by-tool")["collections"]
        self.assertEqual([each["id"] for each in tools["records"]], ["terminal"])
        get("/sessions.json?collection=conversations")
        get("/sessions/a.json")
        scanned.assert_not_called()
        self.assertEqual(get("/attention.json")["collections"][0]["values"]["pending"], 0)
        scanned.assert_called()

    def test_get_prints_the_home_page_whole_even_for_a_large_store(self):
        self.home.session("a", title="Walnuts")
        self.enterContext(mock.patch("hermes.portal.sources.context.SMALL_STORES_BYTES", 0))
        read = Sessions.read
        self.enterContext(
            mock.patch.object(Sessions, "read", lambda e: time.sleep(0.05) or read(e))
        )
        with redirect_stdout(out := io.TextIOWrapper(io.BytesIO())):
            cli.main(["get", "/", "--hermes-home", str(self.home.path)])
        self.assertIn(b"Walnuts", out.buffer.getvalue())
        self.assertNotIn("reading…", out.buffer.getvalue().decode())

    def test_check_fails_on_an_error_unless_it_is_ignored(self):
        self.home.write("cron/jobs.json", [{"id": "a", "last_status": "error"}])
        done = self.portal_says("check", "--json")
        kinds = {each["values"]["kind"] for each in json.loads(done.stdout)["findings"]}
        self.assertEqual((done.returncode, "cron_failed" in kinds), (1, True))
        self.assertEqual(self.portal_says("check", "--ignore", ",".join(kinds)).returncode, 0)

    @unittest.skipIf(sys.platform == "win32", "it sends a POSIX signal")
    def test_the_demo_serves_and_ctrl_c_removes_it(self):
        (scratch := self.tmp / "scratch").mkdir()
        with subprocess.Popen(
            [sys.executable, "-m", "hermes.portal", "--demo", "--port", "0"],
            cwd=PROJECT,
            env=self.process_env() | {"TMPDIR": str(scratch)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            try:
                port = int(re.search(r":(\d+),", process.stdout.readline())[1])
                with closing(HTTPConnection("127.0.0.1", port)) as link:
                    link.request("GET", "/")
                    self.assertIn("made up", link.getresponse().read().decode())
                self.assertTrue(list(scratch.iterdir()))
            finally:
                process.send_signal(signal.SIGINT)
            self.assertEqual((process.communicate()[1], process.returncode), ("", 0))
        self.assertEqual(list(scratch.iterdir()), [])
