"""settings.toml, and the further homes that it names."""

import os
import shlex
import time

from hermes.portal.text.controls import shell_word
from tests.support import DAY, ON_WINDOWS, SECRET_TAIL, Case, Home

FAILED = {"id": "a1", "name": "digest", "last_status": "error", "last_error": "no route"}


class Settings(Case):
    def read(self, content):
        self.home.write("portal/settings.toml", content)
        return self.context().settings()

    def test_as_people_save_it(self):
        text = 'Monthly_Budget_USD = 5\r\n[prices."a.b"]\r\ninput = 1\r\noutput = 2\r\n'
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            found = self.read(text.encode(encoding))
            self.assertEqual((found.monthly_budget_usd, found.problems), (5, ()))
            self.assertEqual(found.prices, {"a.b": (1, 2, 1, 1)})

    def test_a_mistake_is_named_and_costs_only_its_key(self):
        for text, named in (
            ("budget = 1", "budget is not a setting"),
            ("monthly_budget_usd = nan", "monthly_budget_usd must be a number"),
            ("[prices.m]\ninput = -1\noutput = 1", 'prices."m".input must be a number'),
            ("[prices.m]\ninput = 1", 'prices."m" needs output'),
            ("[homes.laptop]\ncopy = true", "homes.laptop: path"),
            ("homes = 3", "homes must be a table"),
        ):
            found = self.read(f'ignore = ["x"]\n{text}')
            self.assertEqual((found.ignore, found.prices, found.homes), (("x",), {}, ()))
            self.assertIn(named, found.problems[0])

    def test_an_edit_applies_at_once(self):
        self.home.write("cron/jobs.json", [FAILED])
        portal = self.portal()
        (failed,) = portal.findings("cron_failed")
        self.read("\nignore = [")
        self.assertIn("settings.toml", portal.findings("settings_invalid")[0]["title"])
        self.read(f"ignore = [{failed['values']['key']!r}]")
        self.assertEqual(portal.findings("cron_failed") + portal.findings("settings_invalid"), [])


class SeveralHomes(Case):
    def setUp(self):
        super().setUp()
        self.laptop = Home(self.tmp / "laptop")
        self.home.session("a", input_tokens=10**6, estimated_cost_usd=1)
        self.laptop.profile("work").session("a", input_tokens=10**6, estimated_cost_usd=2)

    def named(self, more="", path="../../laptop"):
        self.home.write("portal/settings.toml", f'[homes.laptop]\npath = "{path}"\n{more}')
        return self.portal()

    def test_one_total_and_one_search(self):
        self.laptop.profile("work").message("a", "a walnut")
        portal = self.named()
        self.assertEqual(portal.overview("/usage.json?profile=*")["estimated_cost_usd"], 3)
        (hit,) = portal.json("/search.json?q=walnut")["groups"]["sessions"]
        self.assertIn(
            "a walnut", portal.text(hit["href"].replace("\x02", "")).replace("<mark>", "")
        )
        self.assertEqual(hit["values"]["profile"], "laptop.work")

    def test_a_command_is_for_its_own_home(self):
        command = self.named('command = "ssh laptop hermes"').context.hermes_command
        self.assertEqual(command("laptop.work", "status"), "ssh laptop hermes -p work status")
        remote_line = shell_word(shlex.join(["-p", "work", "it's; b"]))
        self.assertEqual(command("laptop.work", "it's; b"), f"ssh laptop hermes {remote_line}")
        if not ON_WINDOWS:  # shlex stands for both shells
            received = " ".join(shlex.split(command("laptop.work", "a; b"))[2:])
            self.assertEqual(shlex.split(received), ["hermes", "-p", "work", "a; b"])
        self.assertEqual(command("default", "status"), self.command("default status"))

    def test_a_home_that_is_gone_costs_only_itself_and_says_so(self):
        portal = self.named(path="unplugged")
        overview = portal.json("/usage.json?profile=*")["overview"]
        self.assertEqual(overview["values"]["estimated_cost_usd"], 1)
        self.assertIn("unplugged", overview["incomplete"][0])
        self.assertEqual(
            portal.findings("source_unreadable")[0]["values"]["profile"], "laptop.default"
        )

    def test_a_copy_is_judged_as_of_its_newest_write(self):
        written = int(time.time() - 2 * DAY)
        for path in self.laptop.path.rglob("*"):
            os.utime(path, (written, written))
        portal = self.named("copy = true")
        self.assertEqual(portal.context.time_of(portal.context.profile("laptop.work")), written)
        self.assertEqual(
            [each["values"]["kind"] for each in portal.findings() if each["status"] != "info"],
            ["copy_stale"],
        )
        self.assertIn("laptop is a copy, as of", portal.text("/usage?profile=laptop.work"))

    def test_no_link_leads_to_another_homes_credentials(self):
        secret = self.laptop.write("mcp-tokens/notes.md", f"walnut {SECRET_TAIL}")
        (self.home.path / "memories").mkdir()
        (self.home.path / "memories/MEMORY.md").symlink_to(secret)
        self.assertNotIn("walnut", self.named().text("/memory.json"))
