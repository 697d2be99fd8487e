"""What Hermes 0.22 writes down about its jobs, and whose clock the times are on."""

from unittest.mock import patch

from hermes.portal.domains.cron.reader.reports import MAX_SEARCHED_CHARS
from hermes.portal.query import Query
from hermes.portal.sources.files import Files
from tests.portal.domains.cron.fixtures import NOON, CronCase, at, execution, healthy

COLUMNS = ";".join(
    f"ALTER TABLE executions ADD {name}"
    for name in ("delivery_outcome", "scheduled_instant", "progress_at")
)
FAILED = healthy(last_status="error", last_error="No route")
SKIPPED = healthy(last_run_at=at(-2, hours=-5, seconds=9))
TRACEBACK = (
    'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    g()\nOSError: first\n\n'
    "The above exception was the direct cause of the following exception:\n\n"
    'Traceback (most recent call last):\n  File "b.py", line 2, in h\n    f()\n    ^^^\n'
    "RuntimeError: HTTP 401"
)


class CurrentCase(CronCase):
    def setUp(self):
        super().setUp()
        self.home.written_by("0.22")
        self.executions(script=COLUMNS)

    def told(self):
        return [(finding.kind, finding.severity) for finding in self.findings()]

    def log(self, *lines):
        stamped = (
            f"2026-05-13 09:0{number}:00,000 WARNING cron.jobs: {line}\n"
            for number, line in enumerate(lines)
        )
        self.home.write("logs/errors.log", "".join(stamped))


class Removals(CurrentCase):
    def note(self, title):
        self.jobs()
        text = f"# Cron job removed {title}\n\n- job id: a1\n- name: Call the dentist\n"
        self.home.write("cron/output/a1/2026-05-13_11-00-00.md", text)

    def test_a_one_off_that_was_too_late(self):
        self.note("before firing (run time outside grace window)")
        (found,) = self.findings()
        self.assertEqual(found.title, "Call the dentist was deleted without running")
        self.assertEqual((found.kind, found.happened_at), ("cron_removed", NOON.timestamp() - 3600))
        self.assertEqual(self.listed("output", "/cron/a1.json")[0]["values"]["outcome"], "removed")

    def test_a_one_off_whose_run_died_is_dated_by_its_removal(self):
        self.executions(execution(-3, "unknown"))
        self.note("without producing output")
        (found,) = self.findings()
        self.assertEqual(found.title, "Call the dentist was interrupted")
        self.assertEqual(found.happened_at, NOON.timestamp() - 3600)

    def test_a_removal_that_only_the_log_records(self):
        self.jobs()
        self.report(12)
        self.assertEqual(self.told(), [])
        self.log("Job 'Tides': one-shot dispatch limit reached (1/1) — removing it WITHOUT firing.")
        self.assertEqual(self.told(), [("cron_removed", "error")])

    def test_a_late_one_off_is_about_to_be_deleted(self):
        due = at(minutes=-3)
        job = {"id": "a1", "schedule": {"kind": "once", "run_at": due}, "next_run_at": due}
        self.assertEqual(self.problems(job), ["never_runs"])
        self.assertEqual(len(self.client().findings("gateway_down")), 1)
        self.home.written_by("0.19")
        self.assertEqual(self.problems(job), [])

    def test_a_failing_job_that_its_owner_removed_is_no_alarm(self):
        self.jobs()
        self.executions(execution(-1, "failed"), execution(0, "failed"))
        self.assertEqual(self.told(), [])


class Failures(CurrentCase):
    def test_a_traceback_is_shown_by_its_exception(self):
        self.jobs(healthy(last_status="error", last_error=f"Exit code 1\n{TRACEBACK}"))
        self.report(13, f"```\n{TRACEBACK}\n\n```", failed=True)
        self.assertEqual(self.listed("runs")[0]["subtitle"], "RuntimeError: HTTP 401")
        self.assertEqual(self.findings()[0].detail, "Exit code 1 RuntimeError: HTTP 401.")
        self.assertIn("b.py", self.listed("output", "/cron/a1.json")[0]["body"])

    def test_the_streak_reaches_past_the_history(self):
        self.jobs(FAILED | {"failure_streak": 212})
        self.assertEqual(self.findings()[0].title, "Tides failed 212 times in a row")

    def test_a_closed_incident_asks_for_silence_until_another_error(self):
        self.jobs(FAILED)
        table = "CREATE TABLE IF NOT EXISTS cron_incidents (id, job_id, state, last_seen_at, error)"
        for state, days, error, severity in (
            ("closed", -2, "Another", "error"),
            ("closed", -1, "No route", "info"),
            ("detected", -0.2, "No route at all", "error"),
        ):
            row = f"('i{days}', 'a1', '{state}', '{at(days)}', '{error}')"
            self.executions(script=f"{table}; INSERT INTO cron_incidents VALUES {row}")
            self.assertEqual(self.told(), [("cron_failed", severity)], days)

    def test_a_first_failure_that_hermes_retries_is_no_alarm_yet(self):
        retry = {"unreachable_retry": {"attempt": 1}, "next_run_at": at(minutes=4)}
        for streak, severity in ((1, "info"), (5, "error")):
            self.jobs(FAILED | retry | {"failure_streak": streak})
            self.assertEqual(self.told(), [("cron_failed", severity)])

    def test_slots_that_a_usage_limit_holds_are_not_missed(self):
        job = FAILED | {"last_run_at": SKIPPED["last_run_at"]}
        self.assertEqual(self.problems(job), ["failed", "missed"])
        self.assertEqual(self.problems(job | {"quota_hold_until": job["next_run_at"]}), ["failed"])
        self.assertEqual(self.listed()[0]["values"]["held_until"], job["next_run_at"])

    def test_a_gap_is_an_alarm_only_where_hermes_does_not_catch_up(self):
        self.jobs(SKIPPED)
        self.assertEqual(self.told(), [("cron_missed", "info")])
        self.home.write("config.yaml", "cron: {catch_up_missed: false}")
        self.assertEqual(self.told(), [("cron_missed", "warning")])

    def test_a_job_that_hermes_paused(self):
        self.jobs(healthy(enabled=False, paused_reason="Auto-paused by scheduler: no prompt"))
        self.assertEqual(self.told(), [("cron_never_runs", "warning")])

    def test_an_invalid_config_refuses_agent_jobs_only(self):
        self.home.write("scripts/ok.py", "")
        self.jobs(healthy(), healthy(id="b2", script="ok.py", no_agent=True))
        config = self.home.write("config.yaml", "model: [")
        (found,) = self.findings()
        self.assertEqual(
            (found.key, found.cause_subject), ("cron_invalid_config:default:a1", str(config))
        )
        self.home.written_by("0.19")
        self.assertEqual(self.told(), [])

    def test_an_unwritable_store_until_it_is_written(self):
        refusal = "Cron store /opt/data{}/cron is unwritable ([Errno 28] No space); it was skipped."
        self.jobs(healthy())
        self.log(refusal.format("/profiles/work"))
        self.assertEqual(self.told(), [])
        self.log(refusal.format(""))
        self.assertEqual([found.detail for found in self.findings()], ["[Errno 28] No space."])
        self.assertEqual(self.client().overview("/cron.json")["scheduler"], "failing")
        self.log(refusal.format(""), "Cron store /opt/data/cron is writable again; 1 skipped")
        self.assertEqual(self.told(), [])
        self.log(refusal.format(""))
        self.jobs(healthy(last_run_at=at(hours=-1)))
        self.assertEqual(self.told(), [])


class Runs(CurrentCase):
    def test_lateness_is_read_from_the_slot(self):
        self.jobs(healthy(last_dispatch={"lateness_seconds": 7200.0, "kind": "catch_up"}))
        self.executions(execution(-1), execution(0, scheduled_instant=at(hours=-7)))
        late, by_hand = self.listed("runs")
        self.assertEqual([run["values"]["late_seconds"] for run in (late, by_hand)], [7200, None])
        self.assertIn("late", late["badges"][0])
        self.assertEqual(self.listed()[0]["values"]["late_seconds"], 7200)

    def test_a_long_run_that_shows_progress_is_running(self):
        self.jobs(healthy())
        self.executions(execution(0, "running", finished_at=None, progress_at=at(minutes=-2)))
        self.assertEqual((self.listed()[0]["status"], self.told()), ("running", []))

    def test_a_run_that_another_scheduler_took_is_no_failure(self):
        self.jobs(healthy())
        self.executions(execution(0, "failed", error="Fire claim lost; execution was not started."))
        self.assertEqual((self.listed("runs")[0]["status"], self.told()), ("not started", []))

    def test_a_silent_run_is_no_evidence_that_delivery_works(self):
        self.jobs(healthy())
        self.executions(execution(-0.5, delivery_outcome="failed"))
        self.executions(execution(0, delivery_outcome="suppressed"))
        self.assertEqual(self.told(), [("cron_undelivered", "warning")])
        self.executions(execution(0.1, delivery_outcome="delivered"))
        self.assertEqual(self.told(), [])

    def test_a_report_with_no_chat_needs_no_log(self):
        self.executions(execution(0, delivery_outcome="not_configured"))
        self.assertEqual(self.problems(healthy(deliver="origin")), ["undelivered"])
        self.assertEqual(self.problems(healthy(deliver="local")), [])


class Reading(CronCase):
    def test_an_agent_in_utc_with_the_portal_in_tokyo(self):
        self.env["TZ"] = "Asia/Tokyo"
        self.home.session("20260513_060000_ab12", started_at=NOON.timestamp() - 6 * 3600)
        job = healthy()
        self.jobs(job | {key: job[key][:19] for key in ("last_run_at", "next_run_at")})
        self.executions(execution(0, started_at=at(hours=-5)[:19]))
        self.report(13)
        self.report(12, job="gone")
        line = "2026-05-13 07:00:05,000 INFO cron.scheduler: Job 'Tides' read the gauge\n"
        self.home.write("logs/agent.log", line)
        (row,), (run,) = self.listed(), self.listed("runs")
        self.assertEqual(
            (row["values"]["next_run_at"], row["values"]["problems"]), (job["next_run_at"], [])
        )
        self.assertEqual(run["values"]["at"], at(hours=-5))
        deleted = self.listed("deleted")[0]["values"]
        self.assertEqual(deleted["last_run_at"], at(-1, hours=-5, seconds=9))
        client = self.client()
        links = client.json(f"{run['href']}.json")["record"]["links"]
        href = next(href for href, label in links if label == "Its log records")
        self.assertIn("read the gauge", client.text(href))

    def test_jobs_json_is_opened_once_for_each_change_even_when_invalid(self):
        self.enterContext(patch("hermes.portal.sources.files.is_fresh", return_value=False))
        opened = self.enterContext(
            patch.object(Files, "open", autospec=True, side_effect=Files.open)
        )
        client = self.client()
        for times, content in enumerate(({"jobs": [healthy()]}, '{"jobs": ['), 1):
            path = self.home.write("cron/jobs.json", content)
            for key in ("cron", "health", "agents", "cron"):
                client.registry[key].read()
            self.assertEqual(sum(call.args[1] == path for call in opened.call_args_list), times)

    def test_a_key_across_the_end_of_what_is_searched_confirms_no_guess(self):
        self.jobs(healthy())
        self.report(13, "tide " * (MAX_SEARCHED_CHARS // 5 - 2) + "ghp_" + "Zq81" * 9)
        client = self.client()
        for word, hits in (("ghp_Zq8", 0), ("tide", 2)):
            found = client.json(f"/search.json?domain=cron&q={word}")
            self.assertEqual(found["totals"]["cron"], hits, word)

    def test_each_figure_that_is_a_link_counts_the_list_behind_it(self):
        self.jobs(healthy(), FAILED | {"id": "b2"}, healthy(id="c3", enabled=False), {"id": "d4"})
        client = self.client()
        for status in ("", "active", "paused", "failed"):
            domain = client.registry["cron"]
            figures = domain.overview(Query().where(status=status)).metrics[:3]
            for figure in (figure for figure in figures if figure.href):
                url = figure.href.replace("/cron", "/cron.json")
                self.assertEqual(len(client.records(url, "jobs")), figure.value, url)
        scheduled = client.by_id("/health.json", "gateways")["default"]["jobs"]
        self.assertEqual((scheduled, len(self.listed(url="/cron.json?status=scheduled"))), (2, 2))
