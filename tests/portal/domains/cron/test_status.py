import shlex

from tests.portal.domains.cron.fixtures import DAILY, NOON, WEEKLY, CronCase, at, execution, healthy
from tests.support import DAY

USED = {"times": 1, "completed": 1}
SKIPPED = healthy(last_run_at=at(-2, hours=-5, seconds=9))  # nothing yesterday, nor today


class Problems(CronCase):
    def test_a_healthy_job_raises_nothing(self):
        self.assertEqual(self.problems(healthy()), [])
        self.assertEqual((self.listed()[0]["status"], self.findings()), ("ok", []))

    def test_a_failure_is_dated_from_the_first_in_a_row(self):
        self.assertEqual(self.problems(healthy(last_status="ERROR", last_error="No")), ["failed"])
        self.executions(execution(-2), execution(-1, "failed"), execution(0, "failed"))
        (found,) = self.findings()
        self.assertEqual((found.title, found.severity), ("Tides failed 2 times in a row", "error"))
        self.assertEqual(found.since, NOON.timestamp() - DAY - 5 * 3600)
        self.assertEqual(found.command, self.command("default cron run a1"))

    def test_both_records_of_a_failed_delivery(self):
        self.executions(execution(-1), execution(0))
        for job in (healthy(last_delivery_error="gone"), healthy(last_status="delivery_failed")):
            self.assertEqual(self.problems(job), ["undelivered"])
            runs = [each["status"] for each in self.listed("runs")]
            self.assertEqual(runs, ["ran, not delivered", "ok"])

    def test_overdue_is_dated_and_stands_under_a_stopped_gateway(self):
        self.assertEqual(self.problems({"id": "a1", "next_run_at": at(minutes=-14)}), [])
        self.assertEqual(self.problems({"id": "a1", "next_run_at": at(-9)}), ["overdue"])
        self.home.write("cron/ticker_heartbeat", str(NOON.timestamp() - 9 * DAY))
        (found,) = self.findings()
        self.assertEqual(found.since, NOON.timestamp() - 9 * DAY)
        self.assertIn("gateway_down", found.caused_by)
        self.assertEqual(self.client().overview("/cron.json")["scheduler"], "stopped")

    def test_a_paused_job_is_exempt(self):
        for paused in ({"enabled": False}, {"enabled": None}, {"enabled": 0, "state": "error"}):
            job = SKIPPED | {"next_run_at": at(-1), "last_status": "error", "skills": ["x"]}
            self.assertEqual(self.problems(job | paused), [])
            self.assertEqual((self.listed()[0]["status"], self.findings()), ("paused", []))

    def test_a_run_under_way_is_not_overdue_but_one_that_hangs_is(self):
        job = {
            "id": "a1",
            "schedule": {"kind": "once", "run_at": at(hours=-4)},
            "next_run_at": at(hours=-4),
        }
        self.assertEqual(self.problems(job | {"run_claim": {"at": at(minutes=-40)}}), [])
        self.assertEqual(self.listed()[0]["status"], "running")
        self.executions(execution(0, "running", finished_at=None))
        self.assertEqual(self.problems(job), ["failed", "overdue"])
        self.assertEqual(self.listed("runs")[0]["status"], "never finished")

    def test_will_never_run(self):
        for job, never in (
            ({"schedule": {"kind": "once", "run_at": at(-2)}}, True),
            ({"schedule": {"kind": "cron", "expr": "0 0 30 2 *"}}, True),
            ({"schedule": {"kind": "cron", "expr": "0 25 * * *"}, "next_run_at": at(1)}, True),
            ({"schedule": {"kind": "interval", "minutes": "60"}, "next_run_at": at(1)}, True),
            ({"schedule": "0 7 * * *"}, True),
            ({"schedule": DAILY, "state": "error", "last_error": "No croniter"}, True),
            ({"schedule": WEEKLY, "state": "error"}, False),
            ({"schedule": WEEKLY, "state": "completed", "enabled": False}, True),
            ({"schedule": WEEKLY, "state": "completed", "enabled": False, "repeat": USED}, False),
            ({"schedule": {"kind": "once"}, "next_run_at": at(-1), "repeat": USED}, True),
            ({"next_run_at": "soon"}, True),
            ({}, True),
            ({"schedule": {"kind": "once", "run_at": at(2)}}, False),
            ({"schedule": {"kind": "once", "run_at": at(-2)}, "last_run_at": at(-2)}, False),
            ({"schedule": WEEKLY}, False),
            ({"schedule": {"kind": "cron", "expr": "0 9 L * *"}}, False),
        ):
            self.assertEqual(self.problems({"id": "a1"} | job), ["never_runs"] * never, job)

    def test_a_command_quotes_the_id(self):
        self.jobs(healthy(id="a; touch $(b)", last_status="error"))
        self.assertEqual(shlex.split(self.findings()[0].command)[-2:], ["run", "a; touch $(b)"])


class Missed(CronCase):
    def test_a_skipped_week(self):
        for schedule in (WEEKLY, {"kind": "cron", "expr": "0 12 * * 2"}):
            job = healthy(schedule=schedule, last_run_at=at(-8), next_run_at=at(6))
            self.assertEqual(self.problems(job), ["missed"], schedule)

    def test_the_slots_are_named(self):
        self.jobs(SKIPPED)
        (found,) = self.findings()
        self.assertEqual(
            found.detail, "No run is recorded for 2026-05-12 07:00 UTC, nor for 1 later slot."
        )

    def test_any_later_sign_of_a_run_clears_it(self):
        self.home.session("cron_a1_20260513_070000", started_at=NOON.timestamp() - 5 * 3600)
        self.assertEqual(self.problems(SKIPPED), [])
        (self.home.path / "state.db").unlink()
        report = self.report(13)
        self.assertEqual(self.problems(SKIPPED), [])
        report.unlink()
        self.executions(execution(0, "unknown"))
        self.assertEqual(self.problems(SKIPPED), ["failed"])

    def test_nothing_is_claimed_of_the_time_before_a_full_history(self):
        busy = execution(0, job_id="busy", started_at=at(hours=-1))
        self.executions(*[busy] * 999)
        self.assertEqual(self.problems(SKIPPED), ["missed"])
        self.executions(busy)
        self.assertEqual(self.problems(SKIPPED), [])

    def test_another_zone_or_a_clock_change_is_no_miss(self):
        for last, coming in (
            ("2026-05-13T07:00:09+09:00", "2026-05-14T07:00:00+09:00"),
            ("2026-05-13T07:00:09+02:00", "2026-05-14T07:00:00+01:00"),
            ("2026-05-13T05:00:09+00:00", "2026-05-14T05:00:00+00:00"),
        ):
            self.assertEqual(self.problems(healthy(last_run_at=last, next_run_at=coming)), [], last)

    def test_a_slow_or_new_job_is_no_miss(self):
        slow = healthy(
            schedule={"kind": "cron", "expr": "*/5 * * * *"},
            last_run_at=at(minutes=-14),
            next_run_at=at(minutes=5),
        )
        self.assertEqual(self.problems(slow), [])
        self.assertEqual(self.problems(healthy(last_run_at=None, created_at=at(hours=-4))), [])


class Skills(CronCase):
    def test_only_a_skill_that_cannot_load_is_reported(self):
        for name in ("here", "off"):
            self.home.write(f"skills/sea/{name}/SKILL.md", f"---\nname: {name}\n---\n")
        self.home.write("config.yaml", "skills:\n  disabled: ['off']")
        self.home.write("skill-bundles/my-set.yaml", "skills: [here]")
        self.jobs(healthy(skills=["here", "sea/here", "gone", "off", "plugin:x", "my-set"]))
        found = [(each.key, shlex.split(each.command)[-1:]) for each in self.findings()]
        key = "cron_missing_skill:default:a1"
        self.assertEqual(found, [(f"{key}:gone", ["--remove-skill=gone"]), (f"{key}:off", [])])
        self.assertEqual(self.listed()[0]["status"], "skill missing")
