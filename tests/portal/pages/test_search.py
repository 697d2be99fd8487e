import csv
import io
import re
import threading
from unittest import mock

from tests.support import Case


class AcrossDomains(Case):
    def setUp(self):
        super().setUp()
        self.home.session("a", title="Gäste und Disk space")
        self.home.write("memories/MEMORY.md", "Die Gäste need disk space")
        self.home.profile("work").write("memories/MEMORY.md", "space on the disk for Gaste")
        self.home.write("vault/Plans.md", "Gäste like C++")
        self.home.write("vault/Weather.md", "14 C, disk and space")
        self.client = self.portal(vault=self.home.path / "vault")

    def totals(self, asked):
        found = self.client.json(f"/search.json?{asked}")["totals"]
        return {key: count for key, count in found.items() if count and key != "docs"}

    def test_one_rule_for_accents_quotes_and_symbols(self):
        self.assertEqual(self.totals("q=Gaste"), {"sessions": 1, "memory": 2, "vault": 1})
        self.assertEqual(self.totals("q=%22disk+space%22"), {"sessions": 1, "memory": 1})
        self.assertEqual(self.totals("q=C%2B%2B"), {"vault": 1})

    def test_a_filter_applies_where_it_can_and_the_others_are_named(self):
        self.assertEqual(self.totals("q=Gaste&profile=work"), {"memory": 1, "vault": 1})
        self.assertEqual(self.totals("q=Gaste&to=2001-01-01"), {"memory": 2})
        notes = self.client.json("/search.json?q=Gaste&profile=work")["notes"]
        self.assertIn("not narrowed by: Profile", notes["vault"][0])
        self.assertNotIn("memory", notes)

    def test_the_csv_holds_every_domain(self):
        rows = csv.DictReader(io.StringIO(self.client.text("/search.csv?q=Gaste")))
        self.assertEqual([e["domain"] for e in rows], ["sessions", "memory", "memory", "vault"])

    def test_a_slow_domain_holds_up_no_other_and_joins_on_a_reload(self):
        go_on, vault = threading.Event(), self.client.registry["vault"]
        self.addCleanup(go_on.set)
        find = vault.find
        slow = mock.patch.object(vault, "find", side_effect=lambda *a: go_on.wait() and find(*a))
        asked = self.enterContext(slow)
        with mock.patch.object(self.client.context, "is_small", lambda: False):
            page = self.client.text("/search?q=Gaste")
        self.assertRegex(page, "Still searching: [^<]*vault")
        self.assertIn('href="/sessions/a"', page)
        go_on.set()
        page = self.client.text("/search?q=Gaste")
        self.assertEqual(("Still searching" in page, "Plans.md" in page), (False, True))
        self.assertEqual(asked.call_count, 1)

    def test_the_menu_shows_the_domain_that_a_link_chose(self):
        page = self.client.text("/search?q=Gaste&collection=memory")
        self.assertEqual(re.findall(r'value="(\w+)" selected', page), ["memory"])
        self.assertNotIn('name="collection"', page)

    def test_a_hit_opens_at_its_word(self):
        self.assertIn('"/vault/Plans.md#:~:text=G%C3%A4ste"', self.client.text("/search?q=gast"))

    def test_the_manual_is_searched(self):
        hits = self.client.json("/search.json?q=bm25")["groups"]["docs"]
        self.assertIn("/docs/search", [each["href"] for each in hits])
