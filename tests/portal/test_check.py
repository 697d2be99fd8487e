"""`check` and `get` as scripts use them."""

import json
import subprocess
import sys
import unittest

from tests.support import PROJECT, Case, iso


class ScriptCase(Case):
    def portal_says(self, *words):
        return self.run_module("hermes.portal", *words, "--hermes-home", self.home.path)

    def jobs(self, status, name="digest", count=1):
        once = {"schedule": {"kind": "once", "run_at": iso(-0.5)}, "last_run_at": iso(-0.5)}
        done = {"name": name, "state": "completed", "enabled": False, "last_status": status}
        self.home.write("cron/jobs.json", [{"id": f"a{n}"} | once | done for n in range(count)])

    def shell(self, line):
        command = f'set -o pipefail; p() {{ "$0" -m hermes.portal "$@"; }}; {line}'
        env = self.process_env() | {"HERMES_HOME": str(self.home.path)}
        words = ["bash", "-c", command, sys.executable]
        return subprocess.run(words, cwd=PROJECT, env=env, capture_output=True, encoding="utf-8")


class Alerts(ScriptCase):
    def test_each_trouble_is_told_once_and_so_is_its_end(self):
        seen, told = self.tmp / "seen.json", []
        for status in ("error", "error", "ok", "ok"):
            hourly = {"id": "a", "schedule": {"kind": "interval", "minutes": 60}}
            self.home.write("cron/jobs.json", [hourly | {"last_status": status}])
            done = self.portal_says("check", "--json", "--changed-since", seen)
            seen.write_text(done.stdout)
            about_it = [
                line.split()[0] for line in done.stderr.splitlines() if "cron_failed" in line
            ]
            told.append((about_it, done.returncode))
        self.assertEqual(told, [(["error"], 1), ([], 0), (["resolved"], 0), ([], 0)])

    def test_the_period_and_the_bar(self):
        self.jobs("error")
        self.home.write("portal/settings.toml", "nonsense = 1")
        ignore = "--ignore", "cron_failed"
        asked = ("--since", "1d"), ("--since", "1h"), ignore, (*ignore, "--fail-on", "warning")
        runs = [self.portal_says("check", *each) for each in asked]
        self.assertEqual([each.returncode for each in runs], [1, 0, 0, 1])
        self.assertNotIn("All clear", runs[1].stdout)

    def test_all_clear_names_what_was_checked_and_is_not_said_of_nobody(self):
        self.jobs("ok")
        self.assertRegex(self.portal_says("check").stdout, r"All clear\. Checked: .*cron")
        self.assertIn("no profile named", self.portal().text("/attention?profile=nope"))

    def test_a_link_to_nowhere_is_unreadable(self):
        self.jobs("ok")
        for name in ("state.db", "profiles"):
            (self.home.path / name).symlink_to(self.tmp / "gone")
            details = [each["subtitle"] for each in self.portal().findings("source_unreadable")]
            self.assertIn(f"{name}: it is a link that leads nowhere", " ".join(details))


@unittest.skipUnless(sys.platform == "linux", "it needs a POSIX shell and /dev/full")
class Pipes(ScriptCase):
    def test_a_reader_that_leaves_changes_no_exit_code(self):
        self.jobs("error", count=500)
        done = self.shell("p check --json | head -1")
        self.assertEqual((done.returncode, done.stderr), (1, ""))

    def test_a_full_disk_is_one_line(self):
        done = self.shell("p get /docs.json > /dev/full")
        self.assertEqual((done.returncode, done.stderr.count("\n")), (1, 1))

    def test_json_is_utf8_whatever_the_locale(self):
        self.jobs("error", "日报")
        done = self.shell("PYTHONIOENCODING=cp1252 p check --json")
        self.assertIn("日报", json.loads(done.stdout)["findings"][0]["title"])


class Get(ScriptCase):
    def test_an_unreadable_source_is_said_and_fails(self):
        self.home.write("state.db", "not a database " * 99)
        done = self.portal_says("get", "/usage.csv")
        self.assertEqual((done.returncode, "state.db" in done.stderr), (3, True))

    def test_an_ignored_parameter_is_named(self):
        self.home.session("a")
        done = self.portal_says("get", "/sessions.json?walnut=1")
        self.assertEqual(done.stderr, "warning: the parameter walnut was ignored\n")
        self.assertIn("walnut", json.loads(done.stdout)["collections"][0]["notes"][0])
