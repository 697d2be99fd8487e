"""A crawl of the demo, with prices set and one further home missing. The pages must agree."""

import re
import tempfile
import time
import unittest
from datetime import UTC, datetime, timedelta
from html import unescape
from pathlib import Path
from urllib.parse import parse_qs, quote

from hermes.portal.demo import build_demo
from hermes.portal.text import known_secrets
from tests.support import Client

COST = "completed_cost_usd"
SPLITS = ("by-day", "by-month", "by-model", "by-provider", "by-source", "by-task", "by-profile")
# Their rows are only a part of what they link to: one link of a chain, or the logged calls.
PARTS = ("sessions", "model-calls")
NARROWING = ("tool", "outcome", "kind", "model", "provider", "source", "task", "job")
MENU = re.compile(r'<select name="(\w+)">(.*?)</select>')
OPTION = re.compile(r'<option value="([^"]+)"[^>]*>([^<]*)</option>')
TILE = re.compile(r'<dd>(?:<span[^>]*>)?<a href="([^"]*collection=[^"]*)">([\d,]+)</a>')
SPEND = re.compile(r">(Today|Yesterday|30 days)(?:</span>)?</dt><dd>(?:<[^>]+>)*([^<]+)")
TALLY = re.compile(r'class="tally"[^>]*>([\d,]+)')


def as_json(href):
    path, _, query = href.partition("#")[0].partition("?")
    return f"{path}.json?{query}"


class Crawl(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        known_secrets.forget()
        folder = Path(
            cls.enterClassContext(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        )
        context = build_demo(folder / "demo", time.time())
        with (context.root / "portal" / "settings.toml").open("a", encoding="utf-8") as settings:
            settings.write(f"\n[homes.laptop]\npath = '{folder / 'unplugged'}'\n")
        cls.portal = Client(context)
        cls.portal.findings()
        in_home = [f"/{domain.key}" for domain in cls.portal.registry if domain.in_home]
        cls.pages = [*in_home, "/activity", "/attention"]

    def lists(self, page):
        return self.portal.json(f"{page}.json?profile=*")["collections"]

    def test_the_total_cost_is_the_same_wherever_it_stands(self):
        portal = self.portal
        overview = portal.overview("/usage.json?profile=*")
        self.assertGreater(overview[COST], overview["estimated_cost_usd"])
        tables = [("/usage.json?profile=*", key) for key in (*SPLITS, "top-sessions")]
        tables += [("/sessions.json?profile=*", "sessions"), ("/agents.json", "stores")]
        for address, key in tables:
            rows = portal.records(address, key)
            total = sum(row["values"][COST] or 0 for row in rows)
            self.assertAlmostEqual(total, overview[COST], 4, key)
        samples = re.findall(
            r"^hermes_model_completed_cost_usd.* (\S+)$", portal.text("/metrics"), re.M
        )
        self.assertAlmostEqual(sum(map(float, samples)), overview[COST], 4)

    def test_a_row_and_its_page_have_the_same_figures(self):
        compared = 0
        for page in self.pages:
            for listed in self.lists(page):
                for row in listed["records"][:8]:
                    own_page = f"{page}/{quote(row['id'], safe='')}"
                    if row["href"].partition("?")[0] != own_page or listed["key"] in PARTS:
                        continue
                    header = self.portal.json(as_json(row["href"]))["record"]["values"]
                    for key in header.keys() & row["values"].keys():
                        if isinstance(row["values"][key], int | float):
                            compared += 1
                            with self.subTest(row["href"], collection=listed["key"], key=key):
                                self.assertAlmostEqual(header[key], row["values"][key], 6)
        self.assertGreater(compared, 200)

    def test_recent_spend_is_the_same_on_home_in_the_rail_and_on_usage(self):
        days = self.portal.by_id("/usage.json?profile=*&days=30", "by-day")
        today = datetime.fromtimestamp(self.portal.context.now(), UTC).date()
        costs = {
            "Today": days.get(str(today), {}).get(COST) or 0,
            "Yesterday": days[str(today - timedelta(1))][COST],
            "30 days": sum(day[COST] or 0 for day in days.values()),
        }
        for page, places in (("/", 2), ("/cron", 1)):
            shown = SPEND.findall(self.portal.text(page))
            self.assertEqual(len(shown), 3 * places)
            for label, text in shown:
                dollars = float(text.strip("<$*")) if "$" in text else 0
                self.assertAlmostEqual(dollars, costs[label], delta=0.011, msg=f"{page} {label}")

    def test_each_count_on_activity_is_the_size_of_the_list_that_it_opens(self):
        tiles = TILE.findall(self.portal.text("/activity?since=7d"))
        self.assertGreater(len(tiles), 5)
        for href, count in tiles:
            self.assertEqual(TALLY.search(self.portal.text(unescape(href)))[1], count, href)

    def test_the_badge_is_one_number(self):
        findings = self.portal.findings()
        alarms = sum(finding["values"]["severity"] != "info" for finding in findings)
        for page in ("/", *self.pages, "/attention?severity=info", "/docs", "/search?q=a"):
            (badge,) = re.findall(r"Needs attention<b [^>]*>(\d+)</b>", self.portal.text(page))
            self.assertEqual(int(badge), alarms, page)

    def test_each_link_to_a_message_lands_on_it(self):
        hits = self.portal.json("/search.json?q=backup")["groups"]["sessions"]
        rows = [
            row
            for page in self.pages
            for listed in self.lists(page)
            for row in listed["records"][:12]
        ]
        links = {row["href"] for row in (*hits, *rows) if "message=" in row["href"]}
        self.assertGreater(len(links), 30)
        for link in links:
            address, _, anchor = link.partition("#")
            (message,) = parse_qs(address.partition("?")[2])["message"]
            html = self.portal.text(address)
            target = anchor or f"message-{message}"
            self.assertIn(f'id="{target}"', html, link)
            self.assertIn("data-wanted", html, link)

    def test_each_filter_value_gives_the_count_that_it_promises(self):
        promised = 0
        for page in self.pages:
            for key, options in MENU.findall(self.portal.text(f"{page}?profile=*")):
                for value, label in OPTION.findall(options):
                    if promise := re.search(r"\(([\d,]+)\)$", label):
                        promised += 1
                        address = f"{page}?profile=*&{key}={quote(unescape(value))}"
                        shown = TALLY.search(self.portal.text(address))
                        self.assertEqual(shown[1], promise[1], address)
        self.assertGreater(promised, 20)

    def test_no_tool_outcome_or_kind_that_is_offered_gives_an_empty_list(self):
        for page in ("/activity?collection=actions", "/attention?", "/usage?profile=*"):
            for key, options in MENU.findall(self.portal.text(page)):
                for value, _ in OPTION.findall(options) if key in NARROWING else ():
                    address = f"{page}&{key}={quote(unescape(value))}"
                    self.assertNotEqual(TALLY.search(self.portal.text(address))[1], "0", address)

    def test_each_list_and_day_that_covers_the_missing_home_names_it(self):
        addresses = [
            f"{page}.csv?profile=*&collection={listed['key']}"
            for page in self.pages
            for listed in self.lists(page)
        ]
        for address in (*addresses, self.lists("/usage")[0]["records"][0]["href"]):
            header = self.portal.request(address).headers.get("Hermes-Unavailable", "")
            self.assertIn("laptop", header, address)

    def test_each_view_that_covers_the_missing_home_names_it(self):
        for page in (*self.pages, "/index", "/search"):
            for suffix in ("", ".json", ".csv", ".md"):
                reply = self.portal.request(f"{page}{suffix}?profile=*&q=backup")
                self.assertIn("laptop", reply.headers.get("Hermes-Unavailable", ""), page + suffix)
                if suffix != ".csv":
                    self.assertIn("The home laptop", reply.text, page + suffix)

    def test_a_view_of_one_readable_profile_is_whole(self):
        for address in ("/sessions?profile=default", "/usage?profile=coder", "/docs", "/vault"):
            self.assertNotIn("Hermes-Unavailable", self.portal.request(address).headers, address)
