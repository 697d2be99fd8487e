import csv
import io
import json
import random
import re
from html import unescape
from html.parser import HTMLParser
from urllib.parse import parse_qsl, urlencode, urlsplit

from hermes.portal.server.guards import Policy
from tests.support import Case, Client


class Addresses(Case):
    def setUp(self):
        super().setUp()
        self.home.session("a", title="Café")
        self.home.message("a", 'see <a href="/x">, src="/y"')

    def test_everything_lives_under_the_base_path_stripped_or_not(self):
        portal = self.portal(policy=Policy(base_path="/portal"))
        for path in (
            "/portal",
            "/portal/sessions/a",
            "/sessions/a",
            "/portal/docs",
            "/portal/usage",
        ):
            links = re.findall(r'<[^>]* (?:href|src|action)="(/[^"]*)"', portal.text(path))
            self.assertEqual({each.split("/")[1] for each in links}, {"portal"}, path)
        self.assertNotIn("/portal/x", portal.text("/portal/sessions/a"))
        self.assertEqual(
            portal.records("/sessions.json", "sessions")[0]["href"], "/portal/sessions/a"
        )
        self.assertIn(",/portal/sessions/a", portal.text("/portal/sessions.csv"))

    def test_the_wrong_method_and_a_whole_url(self):
        asked = ("/sessions", "POST"), ("/refresh.json", "GET"), ("http://host/usage.json", "GET")
        replies = [self.portal().request(*each) for each in asked]
        found = [(each.status, each.headers.get("Allow")) for each in replies]
        self.assertEqual(found, [(405, "GET, HEAD"), (405, "POST"), (200, None)])

    def test_compact_json_has_ids_and_values_only(self):
        whole, brief = (
            self.portal().collection(f"/sessions.json?{e}", "sessions") for e in ("", "compact=1")
        )
        self.assertEqual(brief["records"], [{"id": "a", "values": whole["records"][0]["values"]}])

    def test_only_the_pages_csv_link_asks_for_a_bom(self):
        portal = self.portal()
        link = unescape(re.search(r'href="([^"]*\.csv[^"]*)"', portal.text("/sessions"))[1])
        self.assertEqual([portal.text(e)[0] for e in (link, "/sessions.csv")], ["\ufeff", "i"])

    def test_a_star_creates_no_home_and_follows_a_link(self):
        vault, target = (
            self.tmp / "vault",
            self.home.write("dotfiles/stars.json", {"version": 1, "favorites": []}),
        )
        self.home.write("../vault/Note.md", "text")
        (self.tmp / "link.json").symlink_to(target)
        body = json.dumps({"domain": "vault", "id": "Note.md"}).encode()
        for state, saved in ((None, False), (self.tmp / "link.json", True)):
            portal = Client(self.context(self.tmp / "absent", vault=vault), state=state)
            reply = portal.request(
                "/favorites.json", "POST", body, {"Content-Type": "application/json"}
            )
            self.assertEqual((reply.status == 200, "Note.md" in target.read_text()), (saved, saved))
        self.assertFalse((self.tmp / "absent").exists())


class _Page(HTMLParser):
    """The links and the filter form of a page's main part."""

    def __init__(self, html):
        super().__init__()
        self.links, self.action, self.chosen, self.options, self._menu = [], "", [], {}, ""
        self.feed(html[html.index("<main") : html.index("</main>")])

    def handle_starttag(self, tag, pairs):
        own = dict(pairs)
        if tag == "a" and own.get("href", "").startswith("/"):
            self.links.append(own["href"].partition("#")[0])
        elif tag == "form" and own.get("class") == "filters":
            self.action = own["action"]
        elif tag == "select":
            self._menu = own["name"]
        elif tag == "option":
            self.options.setdefault(self._menu, []).append(own["value"])
            self.chosen += [(self._menu, own["value"])] if "selected" in own else []
        elif tag == "input" and own.get("name") and own.get("value"):
            self.chosen.append((own["name"], own["value"]))


class RandomVisits(Case):
    def test_no_link_or_form_fails_and_controls_agree_with_the_address(self):
        portal, dice = self.demo(), random.Random(4)
        portal.settle()
        for start in (*portal.registry.keys, "attention", "activity", "search?q=booking"):
            address = f"/{start}"
            for _ in range(14):
                page, asked = (
                    _Page(portal.text(address)),
                    dict(parse_qsl(urlsplit(address).query)[::-1]),
                )
                for key, value in page.chosen:
                    if key in page.options and key in asked:
                        self.assertEqual(value.casefold(), asked[key].casefold(), address)
                if exports := [each for each in page.links if ".csv?" in each]:
                    self.check_export(portal, exports[0])
                if page.options and dice.random() < 0.5:
                    key = dice.choice(list(page.options))
                    kept = [pair for pair in page.chosen if pair[0] != key]
                    address = (
                        f"{page.action}?{urlencode([*kept, (key, dice.choice(page.options[key]))])}"
                    )
                else:
                    pages = [e for e in page.links if not re.search(r"\.(json|csv|md)(\?|$)", e)]
                    filtered = [each for each in pages if "?" in each]
                    address = dice.choice(filtered or pages or [f"/{start}"])

    def check_export(self, portal, link):
        twin = portal.json(link.replace(".csv?", ".json?"))
        listed = next(iter(twin.get("collections") or twin.get("sections") or ()), None)
        rows = list(csv.DictReader(io.StringIO(portal.text(link)[1:], newline="")))
        if listed and listed["key"] != "overview" and listed["count"]["value"]:
            self.assertEqual(len(rows), listed["count"]["value"], link)
