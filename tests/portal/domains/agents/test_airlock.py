from hermes.portal.domains.agents.reader.profiles import MAX_REPORT_BYTES
from tests.support import SECRET_TAIL, Case


class Airlock(Case):
    def items(self):
        self.client = self.portal()
        return {each["title"]: each for each in self.client.records("/agents.json", "airlock")}

    def test_a_quarantine_profile_is_marked_with_its_commands_and_comparison(self):
        self.home.profile("airlock-1"), self.home.profile("airlocked")
        portal = self.portal()
        cards = portal.by_id("/agents.json", "stores")
        self.assertEqual([name for name in cards if cards[name]["quarantine"]], ["airlock-1"])
        self.assertEqual(list(portal.by_id("/agents.json", "changes")), ["airlock-1/default"])
        values = portal.json("/agents/airlock-1.json")["record"]["values"]
        self.assertRegex(values["setup_command"], "hermes -p airlock-1 setup$")
        self.assertRegex(values["run_command"], "hermes -p airlock-1 chat$")
        create = portal.collection("/agents.json", "quarantine")["values"]["create_command"]
        self.assertRegex(create, "hermes -p default profile create airlock-2$")

    def test_a_report_is_rendered_masked_and_without_its_own_markup(self):
        text = f"## Drift\r\n\r\nghp_{SECRET_TAIL} <img src=x onerror=y> ![a](http://x.example/a)"
        self.home.write("airlock/reports/May/drift #1.MD", text)
        href = self.items()["May/drift #1.MD"]["href"]
        page = self.client.text(href)
        self.assertRegex(page, r"<h\d[^>]*>Drift</h\d>")
        self.assertNotIn(SECRET_TAIL, page)
        self.assertNotRegex(page, '<img src=(x|"http)')

    def test_a_snapshot_is_listed_and_nothing_in_it_is_opened(self):
        for name in ("config.yaml", "notes.md", "deep/.env"):
            self.home.write(f"airlock/snapshots/first/{name}", "hunter2")
        item = self.items()["first"]
        self.assertEqual((item["values"]["files"], item["values"]["bytes"]), (3, 21))
        page = self.client.text(item["href"])
        self.assertIn("deep/.env", page)
        self.assertNotIn("hunter2", page)

    def test_a_link_that_leaves_the_folder_is_not_followed(self):
        outside = self.home.write("private.txt", "hunter2")
        self.home.write("airlock/reports/plain.md", "").with_name("link.md").symlink_to(outside)
        href = self.items()["link.md"]["href"]
        page = self.client.text(href)
        self.assertIn("a link that leaves", page)
        self.assertNotIn("hunter2", page)

    def test_a_linked_snapshot_folder_is_not_entered(self):
        outside = self.home.write("private/diary.txt", "").parent
        self.home.write("airlock/snapshots/plain", "").with_name("link").symlink_to(outside)
        href = self.items()["link"]["href"]
        self.assertNotIn("diary", self.client.text(href))

    def test_a_report_over_the_limit_is_refused_with_the_cause(self):
        self.home.write("airlock/reports/big.md", "x" * (MAX_REPORT_BYTES + 1))
        href = self.items()["big.md"]["href"]
        self.assertIn("larger than the limit", self.client.text(href))
