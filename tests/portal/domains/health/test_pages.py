import time
from unittest import mock
from unittest.mock import patch

from hermes.portal.demo import build_demo
from hermes.portal.doctor import examine
from hermes.portal.domains.health import reader
from hermes.portal.sources.machine import Disk, Machine
from tests.portal.domains.health.case import HOUR, NOW, HealthCase
from tests.support import DAY, PROJECT, Client, fingerprint

BACKENDS = (
    "CREATE TABLE gateway_heartbeats (backend_id, pid, started_at, last_heartbeat, profile, host);"
)


class Figures(HealthCase):
    def test_a_profile_that_needs_no_gateway_does_not_lack_one(self):
        self.state()
        self.alive()
        self.home.profile("trial").write("config.yaml", "model: m1")
        self.assertIn(">1 of 1<", self.health().text("/health"))


class Heartbeats(HealthCase):
    def backend(self, home, name, beat):
        home.add("gateway_heartbeats", backend_id=name, pid=7, started_at=NOW, last_heartbeat=beat)

    def test_none_kept_is_unavailable_rather_than_zero(self):
        portal = self.health()
        for key in ("heartbeats", "tickers"):
            self.assertIsNone(portal.collection("/health.json", key)["count"]["value"])
        self.assertIsNone(portal.overview("/health.json")["stale_heartbeats"])

    def test_backends_go_stale_after_ten_minutes_and_keep_distinct_ids(self):
        coder = self.home.profile("coder")
        for home in (self.home, coder):
            home.sql(BACKENDS)
        self.backend(self.home, "desk", NOW - 600)
        self.backend(self.home, "odd", "soon")
        self.backend(coder, "desk", NOW - 601)
        stale = {key: row["stale"] for key, row in self.rows("heartbeats").items()}
        self.assertEqual(stale, {"desk": False, "desk~coder": True, "odd": None})
        self.assertEqual(self.health().overview("/health.json")["stale_heartbeats"], 1)
        record = self.health().json("/health/desk~coder.json")["record"]
        self.assertEqual((record["values"]["profile"], self.found()), ("coder", {}))


class Storage(HealthCase):
    def test_sizes_add_up_beside_the_free_disk(self):
        self.home.write("kanban.db", b"x" * 100)
        self.home.write("kanban.db-wal", b"x" * 20)
        self.home.write("backups/a.zip", b"x" * 300)
        self.home.write("backups/old/b.zip", b"x" * 400)
        self.home.profile("backups").write("logs/agent.log", b"x" * 5)
        sizes = [(key, row["bytes"], row["files"]) for key, row in self.rows("storage").items()]
        expected = [("backups/", 700, 2), ("kanban.db", 100, 1), ("kanban.db-wal", 20, 1)]
        self.assertEqual(sizes, [*expected, ("profiles/backups/logs/", 5, 1)])
        disk = self.rows("disks")["default"]
        self.assertEqual(
            (disk["hermes_bytes"], disk["free_bytes"], disk["used"]), (825, 10**10, 0.9)
        )
        # A profile may share a folder's name, and each keeps its own page.
        self.assertEqual(
            self.health().json("/health/backups%2F.json")["record"]["title"], "Backups"
        )

    def test_a_link_is_not_followed(self):
        self.home.write("logs/agent.log", "12345")
        self.home.write("big/file", b"x" * 100_000)
        (self.home.path / "logs/loop").symlink_to("..")
        self.assertLess(self.rows("storage")["logs/"]["bytes"], 100)

    def test_a_walk_that_is_cut_short_says_so(self):
        for number in range(5):
            self.home.write(f"logs/{number}.log", "x")
        with patch.object(reader, "MAX_WALKED", 3):
            found = self.health().collection("/health.json", "storage")
        self.assertIn("at least", found["records"][0]["badges"])
        self.assertIn("only its first 3 entries", found["notes"][0])

    def test_a_full_disk_is_a_warning(self):
        self.disk = Disk(10**11, 150_000_000)
        self.assertIn("150.0 MB is free", self.found()["default", "disk_low"]["subtitle"])


class Pages(HealthCase):
    def test_no_home_is_unavailable(self):
        page = self.portal(self.tmp / "absent").json("/health.json")
        counts = {each["count"]["value"] for each in (page["overview"], *page["collections"])}
        self.assertEqual(counts, {None})

    def test_the_profile_filter(self):
        self.tick(5)
        self.home.profile("coder").write("config.yaml", "")
        self.tick(5, home=self.home.profile("coder"))
        self.assertEqual(list(self.rows("tickers", "/health.json?profile=coder")), ["ticker/coder"])
        nobody = self.health().collection("/health.json?profile=nobody", "gateways")
        self.assertEqual(nobody["count"]["value"], 0)
        self.assertIn("no profile named", nobody["notes"][0])

    def test_an_unchanged_home_gives_the_same_snapshot(self):
        self.tick(HOUR)
        domain = self.health().registry["health"]
        # The snapshot holds the disk's free bytes, which any other program can change.
        self.enterContext(mock.patch.object(Machine, "disk", return_value=Disk(10**12, 10**11)))
        self.assertEqual(domain.read(), domain.read())
        self.tick(5)
        self.assertEqual(domain.read().liveness[0].ticker.state, "ticking")

    def test_doctor_names_what_has_moved_and_not_what_is_absent(self):
        self.home.session("a")
        self.assertEqual(examine(self.health().registry).drift, [])
        self.home.sql(BACKENDS.replace("last_heartbeat", "last_beat"))
        self.home.write("cron/ticker_heartbeat", "2026-05-01T00:00:00Z")
        self.home.write("gateway_state.json", {"process_id": 5})
        subjects = {each.observation.subject for each in examine(self.health().registry).drift}
        expected = {"gateway_heartbeats.last_heartbeat", "ticker_heartbeat", "health.gateways"}
        self.assertEqual(subjects, expected)

    def test_the_demo_is_healthy_for_good_and_every_record_opens(self):
        context = build_demo(self.tmp / "demo", time.time() - 3 * DAY)
        portal, before = Client(context), fingerprint(context.root)
        self.assertEqual(portal.overview("/health.json")["gateways_running"], 2)
        self.assertEqual(portal.findings(), [])
        manual = (PROJECT / "hermes/docs/health.md").read_text("utf-8")
        for collection in portal.json("/health.json")["collections"]:
            self.assertTrue(collection["records"], collection["key"])
            self.assertIn(f"`{collection['key']}`", manual)
            for href in filter(None, (each["href"] for each in collection["records"])):
                self.assertNotIn("reader failed", portal.text(href))
        hits = portal.json("/search.json?q=dashboard")["groups"]["health"]
        self.assertEqual([each["id"] for each in hits], ["hermes-dashboard.service"])
        self.assertEqual((self.ran, self.probed), ([], []))
        self.assertEqual(fingerprint(context.root), before)
