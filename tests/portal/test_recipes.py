"""The manual's recipes, run as it prints them, against stand-ins for `hermes` and `crontab`."""

import json
import re
import shutil
import subprocess
import sys
import unittest

from tests.support import PROJECT, Case, iso

# It takes only what Hermes 0.19 and 0.22 take, and keeps each call.
HERMES = """
import argparse, json, os, pathlib, sys
user, parser = pathlib.Path(os.environ["HOME"]), argparse.ArgumentParser()
commands = parser.add_subparsers(dest="command", required=True)
send = commands.add_parser("send")
send.add_argument("--to", required=True)
send.add_argument("--quiet", action="store_true")
send.add_argument("message", nargs="?")
cron = commands.add_parser("cron").add_subparsers(required=True).add_parser("create")
for name in ("schedule", "--name", "--script", "--deliver"):
    cron.add_argument(name)
cron.add_argument("--no-agent", action="store_true")
config = commands.add_parser("config").add_subparsers(dest="action", required=True)
config.add_parser("path")
config.add_parser("set").add_argument("pair", nargs=2)
commands.add_parser("gateway").add_argument("action", choices=["restart"])
call = vars(parser.parse_args())
if call.get("action") == "path":
    print(pathlib.Path(os.environ["HERMES_HOME"], "config.yaml"))
if call["command"] == "send":
    call["message"] = call["message"] or sys.stdin.read()
    if (user / "offline").exists():
        sys.exit(1)
with open(user / "calls", "a", encoding="utf-8") as calls:
    print(json.dumps(call), file=calls)
"""
CRONTAB = 'if [ "$1" = -l ]; then cat ~/crontab; else new=$(cat); echo "$new" > ~/crontab; fi'


@unittest.skipIf(sys.platform == "win32" or not shutil.which("sh"), "the recipes need a POSIX sh")
class Recipes(Case):
    def setUp(self):
        super().setUp()
        self.user = self.tmp / "a user"
        (programs := self.user / "my programs").mkdir(parents=True)
        (stand_in := self.tmp / "stand_in.py").write_text(HERMES, encoding="utf-8")
        scripts = {
            "hermes": f'exec "{sys.executable}" "{stand_in}" "$@"',
            "hermes-portal": f'cd "{PROJECT}"; exec "{sys.executable}" -m hermes.portal "$@"',
            "crontab": CRONTAB,
        }
        for name, script in scripts.items():
            (programs / name).write_text(f"#!/bin/sh\n{script}\n", encoding="utf-8")
            (programs / name).chmod(0o755)
        self.bare = self.env | {"HOME": str(self.user), "PATH": "/usr/bin:/bin"}
        self.in_hermes = self.bare | {"HERMES_HOME": str(self.home.path)}
        self.terminal = self.in_hermes | {"PATH": f"{programs}:/usr/bin:/bin"}
        self.job("error")

    def job(self, status):
        once = {"schedule": {"kind": "once", "run_at": iso(-0.5)}, "last_run_at": iso(-0.5)}
        hourly = {"schedule": {"kind": "interval", "minutes": 60}, "next_run_at": iso(0.02)}
        job = {"id": "a1", "name": "Tides", "last_status": status}
        self.home.write("cron/jobs.json", [job | once | hourly])

    def sh(self, script, env):
        words = ["sh", "-c", script]
        return subprocess.run(words, env=env, cwd=self.user, capture_output=True, encoding="utf-8")

    def paste(self, heading):
        manual = (PROJECT / "hermes/docs/alerts.md").read_text(encoding="utf-8")
        recipe = re.search(rf"## {heading}\n.*?```sh\n(.*?)```", manual, re.S)[1]
        done = self.sh(recipe, self.terminal)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return self.calls()

    def calls(self):
        (path := self.user / "calls").touch()
        lines = path.read_text(encoding="utf-8").splitlines()
        path.unlink()
        return list(map(json.loads, lines))

    def test_an_alert_is_sent_until_it_is_delivered_and_then_its_end(self):
        (crontab := self.user / "crontab").write_text("0 3 * * * backup\n", encoding="utf-8")
        for _ in range(2):
            self.assertEqual(len(self.paste("Get told when something breaks")), 1)
        own, added = crontab.read_text(encoding="utf-8").splitlines()
        self.assertEqual(own, "0 3 * * * backup")

        def sent():
            self.sh(added.split(maxsplit=5)[5], self.bare)
            return "".join(call["message"] for call in self.calls())

        (self.user / "offline").touch()
        self.assertEqual(sent(), "")
        (self.user / "offline").unlink()
        self.assertRegex(sent(), "Error: .*Tides")
        self.assertEqual(sent(), "")
        self.job("ok")
        self.assertRegex(sent(), "^Resolved: .*Tides.*\n$")

    def test_the_morning_digest(self):
        job = self.paste("Get a digest every morning")[-1]
        self.assertEqual((job["schedule"], job["no_agent"]), ("0 7 * * *", True))
        done = self.sh(f"sh '{self.home.path}/scripts/{job['script']}'", self.in_hermes)
        self.assertIn("Tides", done.stdout)

    def test_the_quick_command(self):
        *changes, last = self.paste("Ask for the digest with /digest")
        config = dict(call["pair"] for call in changes)
        self.assertEqual(
            (config["quick_commands.digest.type"], last["action"]), ("exec", "restart")
        )
        done = self.sh(config["quick_commands.digest.command"], self.in_hermes)
        self.assertIn("Tides", done.stdout)
