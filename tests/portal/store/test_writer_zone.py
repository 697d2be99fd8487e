from datetime import datetime
from zoneinfo import ZoneInfo

from tests.support import Case, Home


class LogTimes(Case):
    def setUp(self):
        super().setUp()
        self.env["TZ"] = "Asia/Tokyo"

    def chat(self, local, zone, delay=0.0, prefix=""):
        when = datetime.fromisoformat(local).replace(tzinfo=ZoneInfo(zone))
        self.home.session(f"{prefix}{when:%Y%m%d_%H%M%S}_a1", started_at=when.timestamp() + delay)

    def logged(self, *local):
        lines = (f"{stamp}:00,000 INFO agent: hello\n" for stamp in local)
        self.home.write("logs/agent.log", "".join(lines))
        records = self.portal().records("/logs.json", "records")
        return sorted(record["values"]["at"][:16] for record in records)

    def test_they_follow_the_writer_not_the_portal(self):
        self.chat("2026-06-01 10:00", "Asia/Kolkata", delay=0.4)
        self.assertEqual(self.logged("2026-06-01 10:30"), ["2026-06-01T05:00"])

    def test_a_change_of_clocks_between_two_chats(self):
        self.chat("2026-03-01 10:00", "Europe/Berlin")
        self.chat("2026-04-02 10:00", "Europe/Berlin")
        self.chat("2026-11-01 10:00", "Europe/Berlin")
        self.chat("2026-03-27 10:00", "Europe/Berlin")
        times = self.logged("2026-03-28 12:00", "2026-03-29 12:00")
        self.assertEqual(times, ["2026-03-28T11:00", "2026-03-29T10:00"])

    def test_a_machine_whose_zone_was_changed(self):
        self.chat("2026-06-01 10:00", "UTC")
        self.chat("2026-06-05 10:00", "America/Bogota")
        times = self.logged("2026-06-01 12:00", "2026-06-05 09:00")
        self.assertEqual(times, ["2026-06-01T12:00", "2026-06-05T14:00"])

    def test_a_row_that_was_written_late_does_not_outweigh_a_prompt_one(self):
        self.chat("2026-06-01 10:00", "UTC")
        self.chat("2026-06-02 10:00", "UTC", delay=3700)
        self.assertEqual(self.logged("2026-06-02 12:00"), ["2026-06-02T12:00"])

    def test_a_cron_run_counts_only_with_no_configured_zone(self):
        self.chat("2026-06-01 10:00", "America/Bogota", prefix="cron_job_")
        self.assertEqual(self.logged("2026-06-01 10:00"), ["2026-06-01T15:00"])
        self.home.write("config.yaml", "timezone: America/Bogota")
        self.assertEqual(self.logged("2026-06-01 10:00"), ["2026-06-01T01:00"])

    def test_the_hour_that_comes_twice(self):
        self.chat("2026-10-01 10:00", "Europe/Berlin")
        self.chat("2026-11-01 10:00", "Europe/Berlin")
        self.home.write("logs/errors.log", "2026-10-25 02:20:00,000 INFO agent: hello\n")
        times = self.logged(*(f"2026-10-25 {at}" for at in ("02:40", "02:10", "02:20", "03:05")))
        self.assertEqual([at[11:] for at in times], ["00:40", "01:10", "01:20", "02:05"])

    def test_jobs_show_a_change_of_clocks_after_the_last_chat(self):
        self.chat("2026-03-01 09:00", "Europe/Berlin", prefix="cron_job_")
        self.chat("2026-03-01 10:00", "Europe/Berlin")
        self.chat("2026-04-02 09:00", "Europe/Berlin", prefix="cron_job_")
        self.assertEqual(self.logged("2026-04-02 12:00"), ["2026-04-02T10:00"])

    def test_a_home_with_only_script_jobs(self):
        job = {"id": "j", "last_run_at": "2026-06-01T09:00:00-05:00"}
        self.home.write("cron/jobs.json", {"jobs": [job]})
        self.assertEqual(self.logged("2026-06-01 10:00"), ["2026-06-01T15:00"])

    def test_a_further_home_has_its_own_zone(self):
        first, self.home = self.home, Home(self.tmp / "laptop")
        first.write("portal/settings.toml", f"[homes.laptop]\npath = '{self.home.path}'\n")
        self.chat("2026-06-01 10:00", "America/Bogota")
        self.home.profile("work").write("logs/agent.log", "2026-06-01 10:00:00,000 INFO a: b\n")
        self.home = first
        self.chat("2026-06-01 10:00", "UTC")
        (record,) = self.portal().records("/logs.json?profile=laptop.work", "records")
        self.assertEqual(record["values"]["at"][:16], "2026-06-01T15:00")
