import base64
import json

from hermes.portal.server.guards import Policy
from tests.support import Case, Client, fingerprint

JSON = {"Content-Type": "application/json"}


class Door(Case):
    def status(self, policy, **headers):
        return self.portal(policy=policy).request("/pulse.json", headers=headers).status

    def test_on_loopback_only_its_names_and_allowed_ones_pass(self):
        policy = Policy(allowed_hosts=["Box.example.test"])
        for host in ("localhost:1", "127.0.0.1", "[::1]:8087", "box.example.test:443"):
            self.assertEqual(self.status(policy, Host=host), 200, host)
        for host in (
            "other.test",
            "localhost.other.test",
            "192.0.2.7",
            "localhost:1@other.test",
            "",
        ):
            self.assertEqual(self.status(policy, Host=host), 421, host)
        self.assertIn("--allow-host", self.portal().request("/", headers={"Host": "x.test"}).text)

    def test_off_loopback_addresses_pass_but_strange_names_do_not(self):
        policy = Policy("0.0.0.0")
        self.assertEqual(
            [self.status(policy, Host=h) for h in ("192.0.2.7:1", "other.test")], [200, 421]
        )

    def test_a_password_guards_every_route(self):
        portal = self.portal(policy=Policy(password="sésame: open"))
        for url in ("/", "/app.js", "/metrics", "/nothing"):
            reply = portal.request(url)
            self.assertEqual(
                (reply.status, reply.headers["WWW-Authenticate"][:5]), (401, "Basic"), url
            )
        for given, status in (("me:guess", 401), ("anyone:sésame: open", 200), ("", 401)):
            basic = "Basic " + base64.b64encode(given.encode()).decode()
            self.assertEqual(
                portal.request("/app.js", headers={"Authorization": basic}).status, status
            )

    def test_every_answer_carries_the_content_policy(self):
        for url in ("/", "/sessions.json", "/nothing", "/sessions.json?limit=x"):
            headers = self.portal().request(url).headers
            self.assertRegex(headers["Content-Security-Policy"], "^default-src 'none'")
            self.assertNotRegex(headers["Content-Security-Policy"], "unsafe|http")
            self.assertEqual(headers["Cache-Control"], "no-store")

    def test_errors_keep_the_format_that_was_asked_for(self):
        portal = self.portal()
        for url, status in (
            ("/nothing.json", 404),
            ("/sessions/x/y.json", 404),
            ("/usage.json?days=0", 400),
        ):
            reply = portal.request(url)
            self.assertEqual((reply.status, json.loads(reply.text)["ok"]), (status, False), url)
        self.assertIn("<h1>Not Found", portal.request("/nothing").text)
        self.assertEqual(portal.request("/", "DELETE").status, 501)

    def test_overlong_requests_are_refused_by_name(self):
        portal = self.portal()
        for query, status, limit in (
            ("x" * 9000, 414, "8,192"),
            ("x" * 1001, 400, "1,000"),
            ("a+" * 40, 400, "32"),
        ):
            reply = portal.request(f"/search.json?q={query}")
            self.assertEqual((reply.status, limit in reply.text), (status, True), limit)


class Stars(Case):
    def setUp(self):
        super().setUp()
        self.home.session("a/b", title="Real title")
        self.client = self.portal()

    def star(self, headers=(), client=None, **changes):
        body = json.dumps({"domain": "sessions", "id": "a/b", "action": "add"} | changes).encode()
        return (client or self.client).request(
            "/favorites.json", "POST", body, JSON | dict(headers)
        )

    def test_refusals_write_nothing(self):
        before = fingerprint(self.home.path)
        replies = [
            self.star({"Origin": "http://other.test", "Host": "localhost"}),
            self.star({"Sec-Fetch-Site": "same-site"}),
            self.star({"Content-Type": "text/plain"}),
            self.star(pad="x" * 9000),
            self.star(domain="nope"),
            self.star(action="explode"),
            self.star(id="nope"),
            self.star(client=Client(self.context(), no_state=True)),
        ]
        self.assertEqual(
            [each.status for each in replies], [403, 403, 415, 413, 400, 400, 404, 409]
        )
        self.assertEqual(fingerprint(self.home.path), before)

    def test_a_star_takes_the_real_title_links_to_its_record_and_flips(self):
        self.assertTrue(json.loads(self.star(title="Forged").text)["starred"])
        self.assertEqual(
            self.portal().json("/favorites.json")["favorites"][0]["title"], "Real title"
        )
        self.assertIn('href="/sessions/a%2Fb"', self.client.text("/favorites"))
        self.assertFalse(json.loads(self.star(action="toggle").text)["starred"])

    def test_a_page_says_when_stars_cannot_be_saved(self):
        self.assertIn("Stars cannot be saved", Client(self.context(), no_state=True).text("/"))

    def test_refresh_names_every_domain_and_is_rate_limited(self):
        client = self.portal(now=lambda: 1_800_000_000.0)
        first, second = (client.request("/refresh.json", "POST") for _ in range(2))
        self.assertEqual((len(json.loads(first.text)["forgotten"]), second.status), (11, 429))
