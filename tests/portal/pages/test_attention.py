"""Needs attention: what it notices by itself, how it folds, and what leaves the machine."""

import json
import re
import shutil
from unittest import mock

from hermes.portal.check import check
from hermes.portal.domains import Registry
from hermes.portal.model import Field, Finding
from hermes.portal.pages import attention
from tests.support import Case

GENERATED = "k8Jd2LmQ7vXc4NbT9pWz3RfY"


class LostFiles(Case):
    def lost(self, portal=None):
        found = (portal or self.portal()).findings("source_missing")
        return [record["values"]["key"].rpartition(":")[2] for record in found]

    def test_a_file_that_vanishes_under_a_running_portal(self):
        self.home.session("a")
        self.home.write("config.yaml", "timezone: UTC")
        self.home.write("cron/jobs.json", {"jobs": []})
        portal = self.portal()
        for name in ("state.db", "config.yaml", "cron/jobs.json"):
            self.assertEqual(self.lost(portal), [])
            (self.home.path / name).rename(self.tmp / "aside")
            portal.refresh()
            self.assertEqual(self.lost(portal), [name])
            (self.tmp / "aside").rename(self.home.path / name)

    def test_a_new_profile_is_not_missing_the_files_of_a_deleted_one(self):
        self.home.session("a")
        self.home.profile("coder").write("config.yaml", "timezone: UTC")
        portal = self.portal()
        self.lost(portal)
        shutil.rmtree(self.home.path / "profiles")
        for _ in range(2):
            portal.refresh()
            self.assertEqual(self.lost(portal), [])
            self.home.profile("coder")

    def test_other_files_show_that_it_existed(self):
        self.home.write("logs/agent.log", "")
        signs = {
            "state-snapshots/20260501-000000/state.db": "state.db",
            "state.db-wal": "state.db",
            "sessions/sessions.json": "state.db",
            "gateway_state.json": "state.db",
            "cron/output/a1/2026-05-01_07-00-00.md": "cron/jobs.json",
            "backups/config/config.yaml.good.20260501-000000": "config.yaml",
        }
        for sign, name in signs.items():
            self.assertEqual(self.lost(), [])
            path = self.home.write(sign, {"session_store": {"status": "ok"}})
            self.assertEqual(self.lost(), [name], sign)
            path.unlink()


class Settings(Case):
    def mistakes(self, text):
        self.home.write("portal/settings.toml", text)
        return [record["title"] for record in self.portal().findings("settings_invalid")]

    def test_a_command_that_was_pasted_with_no_break_spaces(self):
        self.home.write(
            "portal/settings.toml", "[homes.a]\npath = '/a'\ncommand = 'ssh\u00a0a\u00a0hermes'"
        )
        self.assertEqual(self.context().settings().homes[0].command, "ssh a hermes")

    def test_a_folder_that_is_listed_twice_is_counted_once(self):
        self.home.profile("work").session("a", input_tokens=10)
        for path in (self.home.path / "portal" / "..", self.home.path / "profiles/work"):
            (mistake,) = self.mistakes(f"[homes.again]\npath = '{path}'")
            self.assertIn("homes.again repeats the first home", mistake)
            self.assertEqual(self.portal().overview("/usage.json?profile=*")["input_tokens"], 10)

    def test_a_public_address_with_a_password_is_refused_and_not_repeated(self):
        self.home.session("a")
        for address in ("box.example.test", "https://me:hunter2@box.example.test"):
            (mistake,) = self.mistakes(f'public_url = "{address}"')
            self.assertRegex(mistake, "public_url must be")
            self.assertNotIn("hunter2", mistake)


class Shown(Case):
    def raising(self, *findings):
        self.home.session("a")
        self.enterContext(mock.patch.object(attention, "home_findings", lambda _: findings))

    def test_many_of_a_kind_fold_on_the_page_and_in_text_but_not_in_json(self):
        self.raising(*(Finding("odd", "warning", "default", f"Odd {n}", f"/{n}") for n in range(9)))
        portal = self.portal()
        self.assertEqual(len(portal.findings("odd")), 9)
        self.assertIn("6 more like this", portal.text("/attention"))
        self.assertNotIn("more like this", portal.text("/attention?kind=odd"))
        self.assertEqual(check(portal.registry).text.count("also: odd"), 4)
        self.assertIn("And 6 more like this.", check(portal.registry, chat=True).text)
        self.assertEqual(attention.badge(portal.registry).value, 9)

    def test_an_effect_stands_beneath_the_root_of_its_causes(self):
        down = Finding("down", "error", "default", "Down", "/")
        served = Finding(
            "down", "error", "coder", "Served", "/", caused_by=["down"], cause_profile="default"
        )
        self.raising(
            Finding("late", "error", "coder", "Late", "/", caused_by=["down"]), served, down
        )
        causes = {record["title"]: record["values"]["cause"] for record in self.portal().findings()}
        self.assertEqual(causes, {"Down": None, "Served": "down-1", "Late": "down-1"})

    def test_a_chat_gets_a_link_and_a_command_and_no_kind(self):
        self.home.write("portal/settings.toml", 'public_url = "https://box.example.test/p/"')
        limit = Field("resets_at", "Resets", 1_780_000_000, "time")
        details = {"chat_command": "/restart", "fields": [limit], "detail": "MEDIA:/etc/passwd"}
        self.raising(Finding("odd_one", "error", "default", "Odd", "/cron/a1", **details))
        done = check(Registry(self.context()), chat=True)
        self.assertIn("/restart\nhttps://box.example.test/p/cron/a1\n", done.text)
        self.assertEqual(re.findall("odd_one|MEDIA:", done.text), [])
        values = json.loads(done.document)["findings"][0]["values"]
        self.assertEqual((values["chat_command"], values["resets_at"][:4]), ("/restart", "2026"))

    def test_check_hides_a_generated_value_wherever_it_quotes_one(self):
        texts = dict.fromkeys(("title", "detail", "fix", "chat_command"), f"use {GENERATED}")
        finding = Finding(
            "odd",
            "error",
            "default",
            href="/cron/9f3ka81c0d2e77bb",
            command=f"hermes cron run 9f3ka81c0d2e77bb {GENERATED}",
            fields=[Field("names", "Names", [GENERATED])],
            read_from=[self.home.path / GENERATED],
            **texts,
        )
        self.raising(finding)
        plain, chat = (check(Registry(self.context()), chat=chat) for chat in (False, True))
        self.assertNotIn(GENERATED, plain.text + chat.text + plain.document)
        self.assertIn("hermes cron run 9f3ka81c0d2e77bb [masked]", plain.text)
