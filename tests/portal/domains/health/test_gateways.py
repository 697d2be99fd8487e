import json
import random

from hermes.portal.sources.gateway import is_gateway_command
from hermes.portal.sources.machine import Process
from tests.portal.domains.health.case import HOUR, NOW, HealthCase, ago
from tests.support import SECRET_TAIL


class Liveness(HealthCase):
    def verdict(self, profile="default"):
        return self.rows("gateways")[profile]["state"]

    def test_a_live_process_needs_no_pid_file(self):
        self.state()
        self.alive()
        self.assertEqual((self.verdict(), self.found()), ("running", {}))

    def test_a_killed_gateway_is_stopped_whatever_it_wrote(self):
        self.state()
        row = self.rows("gateways")["default"]
        self.assertEqual((row["state"], row["recorded"]), ("stopped", "running"))
        self.assertEqual(row["last_seen_at"], ago(HOUR))

    def test_a_reused_pid_is_not_the_gateway(self):
        self.state()
        self.alive(ticks=778)
        self.assertEqual(self.verdict(), "stopped")

    def test_without_a_start_time_the_command_line_decides(self):
        self.home.write("gateway.pid", "500\n")
        self.alive(command=("vim", "gateway.py"))
        self.assertEqual(self.verdict(), "stopped")
        self.alive()
        self.assertEqual(self.verdict(), "running")

    def test_which_command_lines_are_a_gateway(self):
        for line, expected in {
            "hermes gateway": True,
            "python -m hermes_cli.main --profile coder gateway run --replace": True,
            r"C:\Hermes\hermes.exe -p coder gateway run": True,
            "hermes -p other gateway run": False,
            "hermes gateway status": False,
            "tail -f hermes/logs/gateway.log": False,
        }.items():
            self.assertIs(is_gateway_command(tuple(line.split()), "coder"), expected, line)

    def test_off_linux_the_start_time_is_hundredths_of_a_second(self):
        self.state(start_time=int((NOW - HOUR) * 100) + 73)
        self.processes[500] = Process(500, started_at=NOW - HOUR)
        self.assertEqual(self.verdict(), "running")
        self.processes[500] = Process(500, started_at=NOW - 60)
        self.assertEqual(self.verdict(), "stopped")

    def test_a_process_that_the_system_hides_cannot_be_told(self):
        self.state()
        self.processes[500] = Process(500)
        self.assertEqual((self.verdict(), self.found()), ("unknown", {}))

    def test_across_a_container_boundary_only_a_heartbeat_settles_it(self):
        self.state(argv=["/opt/hermes/.venv/bin/hermes", "gateway", "run"])
        self.job()
        self.assertEqual(self.verdict(), "unknown")
        self.assertEqual(set(self.found()), {("default", "gateway_unknown")})
        self.assertIsNone(self.health().overview("/health.json")["gateways_running"])
        self.home.write("state/gateway.heartbeat", {"pid": 500, "updated_at": ago(200)})
        self.assertEqual(self.verdict(), "running")
        self.assertIn("Process 500 is inside a container", self.health().text("/health"))
        self.home.write("state/gateway.heartbeat", {"pid": 500, "updated_at": ago(201)})
        self.assertEqual(self.verdict(), "stopped")

    def test_a_stop_outranks_the_tick_just_before_it(self):
        self.tick(30)
        self.state("stopped", updated_at=ago(10))
        self.assertEqual(self.verdict(), "stopped")

    def test_one_gateway_serves_several_profiles(self):
        self.job(self.home.profile("coder"))
        self.home.profile("idle")
        self.home.profile("quiet")
        self.state(served_profiles=["default", "coder", "quiet"])
        self.alive()
        rows = self.rows("gateways")
        self.assertEqual(
            (rows["coder"]["state"], rows["coder"]["served_by"]), ("running", "default")
        )
        self.assertEqual((rows["idle"]["state"], self.found()), ("stopped", {}))
        self.processes.clear()
        found = self.found()
        self.assertEqual(set(found), {("default", "gateway_down"), ("coder", "gateway_down")})
        self.assertEqual(
            found["coder", "gateway_down"]["values"]["command"], self.command("default gateway run")
        )

    def test_files_as_editors_save_them(self):
        text = json.dumps({"pid": "500", "gateway_state": "Running", "platforms": None}, indent=1)
        self.home.write("gateway_state.json", "\ufeff" + text.replace("\n", "\r\n"))
        self.home.write("cron/ticker_heartbeat", f"\ufeff{NOW - 5} 500\r\n")
        self.alive()
        self.assertEqual(self.rows("gateways")["default"]["recorded"], "running")
        self.assertEqual(self.rows("tickers")["ticker/default"]["heartbeat_at"], ago(5))

    def test_no_value_in_a_state_file_breaks_the_page(self):
        chance = random.Random(3)
        odd = [None, True, -1, 2**70, 1e308, "", "<script>x", [], [[1]], {}, {"<script>x": 1}]
        odd += [{"a": {"state": "<script>x", "error_message": [], "updated_at": 1e99}}]
        keys = "pid start_time gateway_state updated_at exit_reason active_agents platforms argv"
        for _ in range(25):
            record = {key: chance.choice(odd) for key in keys.split()}
            for name in ("gateway_state.json", "state/gateway.heartbeat"):
                self.home.write(name, record)
            page = self.health().text("/health")
            self.assertNotIn("<script>x", page)
            self.assertNotIn("reader failed", page, record)


class Findings(HealthCase):
    def test_a_home_never_used_is_all_clear(self):
        self.assertEqual(self.found(), {})

    def test_a_stopped_gateway_is_a_fault_only_with_jobs_to_fire(self):
        self.state("stopped")
        self.tick(2 * HOUR)
        for harmless in ({"enabled": False}, {"next_run_at": None}):
            self.job(**harmless)
            self.assertEqual(self.found(), {}, harmless)
        self.job()
        found = self.found()
        down, stale = found["default", "gateway_down"], found["default", "ticker_stale"]
        self.assertIn("1 scheduled job cannot start", down["subtitle"])
        self.assertEqual(
            (down["values"]["severity"], down["values"]["since"]), ("error", ago(HOUR))
        )
        self.assertEqual(stale["values"]["cause"], down["id"])

    def test_a_crash_is_a_fault_even_without_jobs(self):
        self.state(home=self.home.profile("work"))
        ((key, finding),) = self.found().items()
        self.assertEqual(key, ("work", "gateway_down"))
        self.assertEqual(finding["values"]["command"], self.command("work gateway run"))

    def test_a_failed_start_gives_its_masked_reason(self):
        self.state("startup_failed", exit_reason=f"bad token ghp_{SECRET_TAIL}")
        said = self.found()["default", "gateway_start_failed"]["subtitle"]
        self.assertIn("bad token", said)
        self.assertNotIn("Zq81", said + self.health().text("/health/default.json"))

    def test_jobs_that_run_on_time_without_a_gateway_are_no_fault(self):
        self.job(last_run_at=ago(HOUR))
        self.assertEqual(self.found(), {})
        self.job(last_run_at=ago(3 * HOUR), next_run_at=ago(HOUR))
        self.assertEqual(set(self.found()), {("default", "gateway_down")})

    def test_an_outside_scheduler_needs_no_ticker(self):
        self.state()
        self.alive()
        self.job()
        self.tick(HOUR)
        self.home.write("config.yaml", "cron:\n  provider: chronos\n")
        self.assertEqual(self.found(), {})

    def test_a_stale_ticker_in_a_live_gateway(self):
        self.state()
        self.alive()
        self.tick(200)
        self.assertEqual(self.found(), {})
        self.tick(201)
        values = self.found()["default", "ticker_stale"]["values"]
        self.assertEqual(
            (values["since"], values["command"]),
            (ago(201), self.command("default gateway restart")),
        )

    def test_a_gateway_that_has_just_started_is_given_time_to_tick(self):
        self.state()
        self.alive(since=20)
        self.job()
        self.tick(HOUR)
        self.assertEqual(self.found(), {})

    def test_a_failing_ticker_gives_its_error(self):
        self.job()
        self.tick(10, success=HOUR)
        self.home.write("cron/ticker_last_error", f"{NOW - 10}\nPermissionError: jobs.json\n")
        finding = self.found()["default", "ticker_stale"]
        self.assertEqual(finding["title"], "The job scheduler (ticker) is failing")
        self.assertIn("PermissionError: jobs.json", finding["subtitle"])
        self.assertEqual(self.health().overview("/health.json")["ticker"], "failing")

    def test_only_a_platform_of_the_running_gateway_is_a_fault(self):
        def fatal(age):
            return {"state": "fatal", "error_message": "revoked", "updated_at": ago(age)}

        self.alive()
        self.state(platforms={"slack": fatal(9 * HOUR), "email": {"state": "retrying"}})
        self.assertEqual(self.found(), {})
        self.assertFalse(self.rows("platforms")["default/slack"]["current"])
        self.state(platforms={"slack": fatal(HOUR)})
        self.assertIn("revoked", self.found()["default", "platform_down"]["subtitle"])

    def test_each_unreadable_file_is_named(self):
        self.home.write("gateway_state.json", '{"pid": 5')
        self.home.write("cron/ticker_heartbeat", "yesterday")
        self.home.write("state.db", "not a database" * 100)
        portal = self.health()
        titles = {each["title"].split()[0] for each in portal.findings("source_unreadable")}
        self.assertEqual(titles, {"gateway_state.json", "ticker_heartbeat", "state.db"})
        self.assertEqual(portal.by_id("/health.json", "gateways")["default"]["state"], "unknown")
        for key in ("platforms", "heartbeats"):
            self.assertIsNone(portal.collection("/health.json", key)["count"]["value"])

    def test_a_stamp_from_the_future_is_not_fresh(self):
        self.tick(-HOUR)
        self.assertEqual(self.rows("gateways")["default"]["state"], "stopped")
        self.assertIn("clock", self.found()["default", "source_unreadable"]["values"]["fix"])
