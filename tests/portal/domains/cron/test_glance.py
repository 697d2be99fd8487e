"""Jobs by day, the latest reports, scripts and search."""

from tests.portal.domains.cron.fixtures import NOON, CronCase, at, execution, healthy
from tests.support import DAY, SECRET_TAIL


class Glance(CronCase):
    def test_each_day_has_its_worst_outcome_or_its_coming_slot(self):
        self.jobs(healthy(model="m1"))
        self.executions(
            execution(-7),
            execution(-2, "failed"),
            execution(-2, id="x"),
            execution(-1),
            execution(0),
        )
        self.report(12, "[SILENT]")
        seven = NOON.replace(hour=7).timestamp()  # an id that differed would name another zone
        self.home.session("cron_a1_20260513_070000", started_at=seven, estimated_cost_usd=2)
        values = self.listed("week")[0]["values"]
        days = [values[f"2026-05-{day:02}"] for day in range(7, 16)]
        self.assertEqual(days, [*[None] * 4, "1 failed", "silent", "ok", "07:00", "07:00"])
        self.assertEqual((values["model"], values["cost_7_days_usd"]), ("m1", 2))

    def test_a_next_run_is_never_said_to_be_in_the_past(self):
        self.jobs(healthy(next_run_at=at(seconds=-70)))
        self.assertIn(">due now<", self.client().text("/cron"))

    def test_the_page_opens_on_days_and_exports_keep_the_jobs(self):
        self.jobs(healthy())
        client = self.client()
        page = client.text("/cron")
        self.assertLess(page.index("Jobs by day"), page.index("Delivers to"))
        self.assertEqual(client.json("/cron.json")["collections"][0]["key"], "jobs")
        self.assertNotIn("2026-05-07", client.text("/cron.csv"))

    def test_the_latest_reports_are_whole_and_none_is_silent(self):
        long = "High water. " * 1000 + "The end."
        self.report(11, "Older")
        self.report(12, long)
        self.report(13, "[SILENT]")
        self.report(13, "NO_REPLY", job="b2")
        self.assertEqual([each["body"] for each in self.listed("reports")], [long])

    def test_search_finds_an_answer_and_not_its_prompt(self):
        self.report(13, "A quokka at six")
        cron = self.client().registry["cron"]
        self.assertEqual([e.id for e in cron.search("Quokka")], ["a1/2026-05-13_07-00-09"])
        self.assertEqual(cron.search("Boilerplate"), [])

    def test_a_script_is_shown_masked_and_only_from_inside_its_folder(self):
        self.home.write("scripts/watch.sh", f"echo quokka ghp_{SECRET_TAIL}")
        self.home.write("notes.txt", "quokka")
        for script, shown in (("watch.sh", True), ("../notes.txt", False)):
            self.jobs(healthy(script=script))
            page = self.client().text("/cron/a1")
            self.assertEqual(("quokka" in page, "Zq81" in page), (shown, False))

    def test_unpriced_runs_give_no_trend(self):
        for day in range(4):
            spend = {"input_tokens": 900, "estimated_cost_usd": 1 if day < 2 else 0}
            began = NOON.timestamp() - (4 - day) * DAY
            self.home.session(f"cron_a1_2026051{day}_070000", started_at=began, **spend)
        record = self.client().json("/cron/a1.json")["record"]
        self.assertIsNone(record["values"]["trend"])
        self.assertIn(["Trend", "2 unpriced"], record["fields"])
