from hermes.portal.doctor import examine
from hermes.portal.domains.cron.reader.reports import MAX_REPORT_BYTES
from tests.portal.domains.cron.fixtures import NOON, CronCase, at, execution, healthy

PAGE, REPORT = "/cron/a1.json", "/cron/a1%2F2026-05-13_07-00-09"
SESSION, BEGAN = "cron_a1_20260513_070000", NOON.timestamp() - 5 * 3600


class HistoryCase(CronCase):
    def setUp(self):
        super().setUp()
        self.jobs(healthy())


class Runs(HistoryCase):
    def test_executions_are_joined_to_their_reports_by_time(self):
        self.executions(execution(-2, "unknown"), execution(-1), execution(0))
        self.report(13, "[SILENT]")
        found = [
            (e["status"], e["href"], e["values"]["duration"]) for e in self.listed("runs-a1", PAGE)
        ]
        expected = [("nothing to report", REPORT, 9), ("ok", "", 9), ("interrupted", "", None)]
        self.assertEqual(found, expected)
        self.assertIn('class="strip"', self.client().text("/cron/a1"))

    def test_without_a_store_the_reports_are_the_runs(self):
        self.report(12, failed=True)
        self.report(13)
        for key, url in (("runs", "/cron.json"), ("runs-a1", PAGE)):
            self.assertEqual([each["status"] for each in self.listed(key, url)], ["ok", "failed"])

    def test_a_damaged_store_is_named_and_never_counted_as_none(self):
        self.home.write("cron/executions.db", "not a store " * 100)
        for key in ("runs", "incidents"):
            found = self.client().collection("/cron.json", key)
            self.assertIsNone(found["count"]["value"])
            self.assertIn("executions.db", found["notes"][0])
        self.assertEqual([each.kind for each in self.findings()], ["source_unreadable"])
        self.report(13)
        self.assertEqual(len(self.listed("runs")), 1)

    def test_a_bad_time_or_a_missing_column_costs_only_that_value(self):
        self.executions(execution(0), execution(-1, claimed_at="soon", started_at=b"\xff"))
        self.executions(script="ALTER TABLE executions DROP COLUMN error")
        found = self.client().collection("/cron.json", "runs")
        self.assertEqual([each["values"]["at"] for each in found["records"]], [at(hours=-5), None])
        self.assertRegex(" ".join(found["notes"]), "executions.error is missing.*not a time")

    def test_a_new_execution_is_seen_without_a_refresh(self):
        self.executions(execution(-1))
        domain = self.client().registry["cron"]
        domain.read()
        self.executions(execution(0))
        self.assertEqual(len(domain.read()["default"].history.executions), 2)

    def test_incidents_are_unknown_until_a_release_records_them(self):
        self.executions()
        self.assertIsNone(self.client().collection(PAGE, "incidents")["count"]["value"])
        self.executions(
            script="CREATE TABLE cron_incidents (id, job_id, state); INSERT INTO cron_incidents "
            "VALUES ('i1', 'a1', 'alerted'), ('i2', 'a1', 'closed'), ('i3', 'b2', 'alerted')"
        )
        self.assertEqual([each["id"] for each in self.listed("incidents", PAGE)], ["i1", "i2"])
        self.assertEqual(len(self.listed("incidents")), 3)


class Reports(HistoryCase):
    def test_the_response_comes_first_rendered_and_markup_stays_text(self):
        self.report(13, "High at **six** <script>x</script>")
        html = self.client().text(REPORT)
        self.assertLess(html.index("<strong>six</strong>"), html.index("Boilerplate"))
        self.assertNotIn("<script>x", html + self.client().text("/cron/a1"))

    def test_a_long_response_is_clipped_in_the_list_and_whole_on_its_page(self):
        self.report(13, "wave " * 2000 + "ends")
        self.assertNotIn("ends", self.listed("output", PAGE)[0]["body"])
        self.assertIn("wave ends", self.client().text(REPORT))

    def test_odd_files_cost_only_themselves(self):
        saved = self.report(13)
        saved.write_bytes(b"\xef\xbb\xbf" + saved.read_bytes().replace(b"\n", b"\r\n"))
        self.report(12, "x" * MAX_REPORT_BYTES)
        leak = self.report(11)
        leak.unlink()
        leak.symlink_to(self.home.write("private.md", "zebrafinch"))
        self.home.write("cron/output/a1/.tmp.md", "")
        (self.home.path / "cron/output/linked").symlink_to(self.home.path)
        clean, large, linked = (each["body"] for each in self.listed("output", PAGE))
        self.assertEqual(clean, "High at six")
        self.assertIn("larger than the limit", large)
        self.assertIn("a link that leaves", linked)
        self.assertIn("it is a link", self.client().collection("/cron.json", "jobs")["notes"][0])
        for url in ("/cron/linked%2Fprivate", "/cron/a1%2F..%2F..%2F..%2Fprivate", "/cron/b2"):
            self.assertEqual(self.client().request(url).status, 404)

    def test_a_deleted_job_keeps_its_name_and_reports(self):
        self.jobs()
        self.report(13)
        (gone,) = self.listed("deleted")
        self.assertEqual((gone["title"], gone["href"]), ("Tides", "/cron/a1"))
        self.assertEqual([each["href"] for each in self.listed("output", PAGE)], [REPORT])


class Sessions(HistoryCase):
    def test_cost_includes_subagents_and_a_report_links_to_its_session(self):
        self.home.session(SESSION, source="cron", started_at=BEGAN, estimated_cost_usd=1)
        self.home.session("kid", parent_session_id=SESSION, started_at=BEGAN, estimated_cost_usd=4)
        self.report(13)
        client = self.client()
        self.assertEqual(client.json(PAGE)["record"]["values"]["cost_per_run_usd"], 5)
        self.assertEqual(client.by_id(PAGE, "cost")["2026-05-13"]["estimated_cost_usd"], 5)
        self.assertEqual(list(client.by_id(PAGE, "sessions")), [SESSION])
        links = client.json(f"{REPORT}.json")["record"]["links"]
        self.assertEqual(links[0], [f"/sessions/{SESSION}", "Its session"])

    def test_a_deleted_job_that_left_only_sessions_has_a_page(self):
        self.home.profile("work").session("cron_b2_20260501_070000", source="cron")
        self.assertEqual(self.client().json("/cron/b2.json")["record"]["status"], "deleted")
        self.assertEqual(len(self.listed("sessions", "/cron/b2.json?profile=work")), 1)


class Doctor(HistoryCase):
    def drift(self):
        found = (each.observation for each in examine(self.client().registry).remarks)
        return [each.subject for each in found if each.severity == "drift"]

    def test_an_older_release_is_not_drift_and_changed_formats_are(self):
        self.report(13)
        self.assertEqual(self.drift(), [])
        self.executions(script="ALTER TABLE executions RENAME COLUMN job_id TO job")
        self.jobs(healthy(next_run_at=1778742000))
        self.report(13).rename(self.home.path / "cron/output/a1/run-1.md")
        self.assertCountEqual(
            self.drift(), ["executions.job_id", "jobs.next_run_at", "cron.output"]
        )
        self.home.write("cron/jobs.json", {"tasks": []})
        self.assertIn("jobs.json", self.drift())
