"""Ways in which a job stops working while jobs.json still says `ok`."""

import os

from tests.portal.domains.cron.fixtures import NOON, CronCase, at, execution, healthy

SKIPPED = "deliver=origin but no origin or home channels — skipping delivery"


class Runs(CronCase):
    def test_a_deleted_one_off_that_failed_is_an_event(self):
        self.jobs()
        self.report(13, "```\nRuntimeError: no route\n```", failed=True)
        (found,) = self.findings()
        self.assertEqual((found.title, found.severity), ("Tides failed", "error"))
        self.assertEqual((found.detail, found.command), ("RuntimeError: no route.", ""))
        self.assertEqual(found.happened_at, NOON.timestamp() - 5 * 3600 + 9)
        self.report(13)
        self.assertEqual(self.findings(), [])

    def test_a_deleted_one_off_that_reached_nobody(self):
        self.jobs()
        self.report(13, "Call the dentist")
        line = "2026-05-{} 07:00:10,000 WARNING cron.scheduler: Job 'a1': delivery error: no chat\n"
        self.home.write("logs/agent.log", line.format(12))
        self.assertEqual(self.findings(), [])
        self.home.write("logs/agent.log", line.format(13))
        (found,) = self.findings()
        self.assertEqual(
            (found.kind, found.detail), ("cron_undelivered", "delivery error: no chat.")
        )

    def test_interrupted_runs_until_one_succeeds(self):
        self.jobs(healthy(last_run_at=at(-2, hours=-5, seconds=9)))
        self.executions(execution(-2), execution(-1, "unknown"), execution(0, "unknown"))
        self.assertEqual(
            [e.title for e in self.findings()], ["Tides was interrupted 2 times in a row"]
        )
        (row,) = self.listed()
        self.assertEqual(row["status"], "interrupted")
        self.assertEqual(row["values"]["last_success_at"], at(-2, hours=-5, seconds=9))
        self.assertEqual(self.problems(healthy(last_run_at=at(hours=-1))), [])

    def test_a_run_that_died_with_its_gateway_is_not_running(self):
        self.jobs(healthy())
        run = execution(0, "running", started_at=at(minutes=-5), finished_at=None, pid=4_000_000)
        self.executions(run, script="ALTER TABLE executions ADD pid")
        self.assertEqual(self.listed()[0]["status"], "running")
        self.home.write("gateway_state.json", {"pid": 4_000_000, "gateway_state": "running"})
        self.assertEqual(self.listed()[0]["status"], "interrupted")

    def test_an_empty_answer_fails_though_hermes_stored_ok(self):
        self.executions(execution(0))
        self.report(13, "(empty)")
        self.assertEqual(self.problems(healthy()), ["failed"])
        self.assertEqual(self.listed("runs")[0]["status"], "failed")
        self.assertIsNone(self.listed()[0]["values"]["last_success_at"])

    def test_a_finding_shows_the_end_of_a_long_error(self):
        error = "Script exited with code 1\n" + "copying one more part\n" * 200 + "FATAL: disk full"
        self.executions(execution(0, "failed", error=error))
        self.jobs(healthy(last_status="error", last_error=error))
        self.assertIn("FATAL: disk full", self.findings()[0].detail)
        self.assertIn("FATAL: disk full", self.listed("runs")[0]["subtitle"])

    def test_a_report_with_no_chat_to_go_to(self):
        self.assertEqual(self.problems(healthy(deliver="origin")), [])
        line = "2026-05-{} 07:00:09,000 INFO cron.scheduler: Job 'Tides'{}\n"
        log = line.format(12, f": {SKIPPED}")
        self.home.write("logs/agent.log", log)
        self.assertIn("only saved", self.findings()[0].detail)
        log += line.format(13, " has deliver=origin but no origin; falling back to slack")
        self.home.write("logs/agent.log", log)
        self.assertEqual(self.findings(), [])

    def test_each_run_links_to_its_own_log_records(self):
        self.jobs(healthy())
        self.executions(execution(-1, "failed"), execution(0, "failed"))
        self.report(13, "x", failed=True)
        line = "2026-05-{} 07:00:05,000 ERROR cron.scheduler: Job '{}' failed: {}\n"
        lines = ((12, "Tides", "older"), (13, "Other", "foreign"), (13, "Tides", "own"))
        self.home.write("logs/agent.log", "".join(line.format(*each) for each in lines))
        client = self.client()
        links = client.json("/cron/a1%2F2026-05-13_07-00-09.json")["record"]["links"]
        page = client.text(next(href for href, label in links if label == "Its log records"))
        self.assertEqual(
            [w for w in ("older", "foreign", "own") if f"failed: {w}" in page], ["own"]
        )


class Warnings(CronCase):
    def kinds(self, *jobs):
        self.jobs(*jobs)
        return [each.kind for each in self.findings()]

    def test_scripts(self):
        self.home.write("scripts/ok.py", "")
        self.home.write("outside.py", "")
        for script, kinds in (
            ("ok.py", []),
            (f"{self.home.path}/scripts/ok.py", []),
            ("/mounted/elsewhere/scripts/ok.py", []),
            ("gone.py", ["cron_missing_script"]),
            ("../outside.py", ["cron_script_outside"]),
            (None, ["cron_no_script"]),
        ):
            self.assertEqual(self.kinds(healthy(script=script, no_agent=True)), kinds, script)

    def test_a_failed_script_whose_error_went_to_the_agent(self):
        self.home.write("scripts/ok.py", "")
        path = self.report(13)
        said = "## Script Error\nThe data-collection script failed."
        path.write_text(path.read_text().replace("Boilerplate", said))
        self.assertEqual(self.kinds(healthy(script="ok.py")), ["cron_script_failed"])

    def test_a_new_default_model_stops_jobs_on_0_19_until_a_run_succeeds(self):
        self.home.written_by("0.19")
        config = self.home.write("config.yaml", "model:\n  default: m2\n")
        jobs = [healthy(id=name, model_snapshot="m1") for name in "ab"]
        self.jobs(
            *jobs, healthy(model="m1", model_snapshot="m1"), healthy(id="c", model_snapshot="M2")
        )
        os.utime(config, (NOON.timestamp(),) * 2)
        keys = [finding.key for finding in self.findings()]
        self.assertEqual(keys, [f"cron_model_changed:default:{name}" for name in "ab"])
        for version in (25, 31):
            self.home.sql(f"UPDATE schema_version SET version = {version}")
            self.assertEqual(self.findings(), [], version)
        self.home.written_by("0.19")
        os.utime(config, (NOON.timestamp() - 86_400,) * 2)
        self.assertEqual(self.findings(), [])

    def test_enabled_decides_until_0_22_heeds_the_label_too(self):
        self.assertEqual(self.problems(healthy(enabled="false", next_run_at=at(-1))), ["overdue"])
        for release, problems in (("0.19", ["overdue"]), ("0.22", [])):
            self.home.written_by(release)
            for mark in ({"state": "paused"}, {"paused_at": at(-2)}):
                self.assertEqual(self.problems(healthy(**mark, next_run_at=at(-1))), problems)

    def test_a_folder_that_the_curator_archived(self):
        job = healthy(workdir="/opt/data/skills/sea/tides/data")
        self.assertEqual(self.kinds(job), [])
        self.home.write("skills/.archive/tides/SKILL.md", "")
        self.assertEqual(self.kinds(job), ["cron_missing_folder"])
        self.assertIn("archived the skill tides", self.findings()[0].detail)
        self.home.write("skills/sea/tides/data/table.csv", "")
        self.assertEqual(self.kinds(job), [])


class LaterReleases(CronCase):
    def test_a_failure_to_start_counts_until_the_next_run(self):
        self.assertEqual(self.problems(healthy(last_fire_error={"at": at(-1), "detail": "x"})), [])
        self.jobs(healthy(last_fire_error={"at": at(hours=-1), "detail": "Gateway unreachable"}))
        self.assertEqual(self.findings()[0].detail, "Gateway unreachable.")

    def test_a_finished_one_off_is_run_again_by_resume(self):
        once = {"schedule": {"kind": "once", "run_at": at(hours=-5)}, "next_run_at": None}
        self.jobs(healthy(**once, state="completed", enabled=False, last_status="error"))
        (found,) = self.findings()
        self.assertTrue(found.command.endswith("cron resume a1 --run-now") and found.happened_at)

    def test_a_delivery_in_doubt_or_an_unknown_word_is_not_ok(self):
        for changes, status in (
            ({"last_status": "delivery_queued"}, "delivery queued"),
            ({"last_delivery_unverified": ["slack:1"]}, "delivery unverified"),
            ({"state": "hibernating"}, "unknown"),
            ({"schedule": "0 7 * * *"}, "unknown"),
            ({"last_status": "deferred"}, "unknown"),
        ):
            self.jobs(healthy(**changes))
            self.assertEqual(self.listed()[0]["status"], status)
        domain = self.client().registry["cron"]
        named = [
            each.subject for each in domain.audit(domain.snapshot()) if "deferred" in each.detail
        ]
        self.assertEqual(named, ["jobs.last_status"])
