"""The promises that hold for every domain, tried on the demo and on an empty home."""

import html
import re
import time

from hermes.portal.demo import build_demo
from tests.support import Case, Client, fingerprint

KEYS = ["agents", "cron", "graph", "health", "logs", "memory", "plugins", "sessions"]
KEYS += ["skills", "usage", "vault"]


def twin(href):
    path, _, query = href.partition("#")[0].partition("?")
    return f"{path}.json?{query}"


class EveryDomain(Case):
    def walk(self, portal, url, listed):
        """Hold each collection's count against its pages, and return some of the records' links."""
        links = []
        for collection in portal.json(url)[listed]:
            with self.subTest(url=url, collection=collection["key"]):
                self.assertTrue(collection["count"]["definition"] and collection["sources"])
                if collection["count"]["value"] is None:
                    self.assertRegex(collection["count"]["definition"], "^unavailable")
                    self.assertNotIn("reader failed", collection["count"]["definition"])
                    continue
                records = portal.records(f"{url}&collection={collection['key']}", collection["key"])
                links += [each["href"] for each in records[:1] + records[-1:] if each["href"]]
        return links

    def test_each_count_is_the_size_of_its_paged_records(self):
        portal = self.demo()
        before = fingerprint(self.tmp)
        portal.settle()
        self.assertEqual([each["key"] for each in portal.json("/index.json")["domains"]], KEYS)
        for key in KEYS:
            links = self.walk(portal, f"/{key}.json?profile=*&limit=97", "collections")
            self.assertTrue(links, f"the demo has nothing in {key}")
            for link in dict.fromkeys(links):
                self.assertEqual(portal.request(link).status, 200, link)
                if link.partition("?")[0].count("/") == 2:
                    self.walk(portal, twin(link) + "&limit=7&offset=0", "sections")
        self.assertEqual(fingerprint(self.tmp), before)

    def test_every_link_on_a_main_page_resolves(self):
        portal, links = self.demo(), set()
        for page in ("", "attention", "favorites", "docs", "search?q=the", *KEYS):
            found = re.findall(r'(?:href|src)="(/[^"#]*)', portal.text(f"/{page}"))
            links.update(
                {re.sub(r"=[^&]*|(?<=.)/[^?]*", "", each): each for each in found}.values()
            )
        self.assertEqual(
            [each for each in links if portal.request(html.unescape(each)).status != 200], []
        )

    def test_with_no_home_every_page_serves_and_invents_nothing(self):
        portal = self.portal(self.tmp / "absent")
        for key in KEYS:
            links = self.walk(portal, f"/{key}.json?", "collections")
            self.assertEqual([each for each in links if not each.endswith("skills%20root")], [])
            self.assertIn("--demo", portal.text(f"/{key}"))
        self.assertFalse((self.tmp / "absent").exists())

    def test_the_reference_methods_answer(self):
        for domain in self.demo().registry:
            record = next(
                e for c in domain.collections({}) for e in c.records if domain.detail(e.id)
            )
            self.assertTrue(all(each.key for each in domain.detail_sections(record.id)))
            self.assertEqual((domain.overview().key, domain.search("qzqzqz")), ("overview", []))

    def test_the_demo_has_its_own_faults_and_no_others_on_any_day(self):
        want = "cron_failed cron_missing_skill cron_undelivered error_new mcp_failing"
        want += " memory_write_refused plugin_failed"
        want += " reply_undelivered route_mismatch"
        want += " secret_exposed secret_exposed skill_shadowed spend_spike"
        want += " subagent_lost task_stranded tool_loop usage_limit"
        for day in range(0, 7, 2):
            now = time.time() + day * 86_400 + day * 14_000
            context = build_demo(self.tmp / f"demo{day}", now)
            context.now = lambda now=now: now
            found = [
                e["values"] for e in Client(context).findings() if e["values"]["severity"] != "info"
            ]
            self.assertEqual(sorted(each["kind"] for each in found), want.split(), day)

    def test_the_demo_shows_what_fills_a_call_what_a_task_cost_and_what_can_be_undone(self):
        portal = self.demo()
        (refused,) = portal.findings("memory_write_refused")
        self.assertRegex(refused["body"], "config set memory.memory_char_limit '?3300")
        self.assertTrue(portal.findings("usage_limit")[0]["values"]["resets_at"])
        self.assertEqual(portal.by_id("/agents.json", "stores")["default"]["release"], "0.22.2")
        prompt = portal.by_id("/sessions/night_backup.json", "prompt")
        self.assertEqual(max(prompt, key=lambda part: prompt[part]["chars"]), "tools")
        tools = portal.by_id("/agents/default.json", "tools")
        self.assertEqual(tools["browser_exec"]["calls"], 0)
        self.assertGreater(tools["terminal"]["calls"], 0)
        runs = portal.by_id("/agents/task%2Fdefault%2Ft_5e1f07b2.json", "runs").values()
        self.assertEqual({run["outcome"] for run in runs}, {"crashed", "completed"})
        self.assertTrue(all(run["session"] and run["completed_cost_usd"] for run in runs))
        files = portal.by_id("/activity.json", "files").values()
        self.assertEqual({file["checkpoints"] for file in files}, {"on", "off"})
