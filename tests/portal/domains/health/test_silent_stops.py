"""Ways in which a gateway stops working while its files still say `running`."""

import os
import sqlite3
from contextlib import closing

from tests.portal.domains.health.case import HOUR, NOW, HealthCase, ago


class Watched(HealthCase):
    """One portal looks again and again."""

    def setUp(self):
        super().setUp()
        self.now = NOW
        self.watcher = self.portal(now=lambda: self.now)

    def later(self, seconds):
        self.now += seconds
        return self.watcher.records("/health.json", "gateways")[0]["status"]

    def test_a_killed_gateway_is_stopped_at_once_with_its_ticker(self):
        self.state()
        self.alive()
        self.tick(5)
        self.job()
        self.assertEqual(self.later(0), "running")
        self.processes.clear()
        self.assertEqual(self.later(3), "not running")
        self.assertEqual(self.watcher.overview("/health.json")["ticker"], "stopped")

    def test_a_process_out_of_sight_runs_once_its_beat_advances(self):
        self.state()
        self.tick(30)
        self.assertEqual(self.later(0), "cannot tell")
        self.assertEqual(self.watcher.overview("/health.json")["ticker"], "cannot tell")
        self.tick(-30)
        self.assertEqual(self.later(30), "running")

    def test_a_state_that_is_stamped_again_and_again_still_lasts_too_long(self):
        self.alive()
        seen = []
        for minute in range(17):
            self.state("draining", updated_at=ago(-60 * minute))
            seen.append(self.later(60 if minute else 0))
        self.assertEqual(seen, ["draining"] * 16 + ["stuck draining"])


class Stops(HealthCase):
    def test_a_clean_stop_ends_the_ticker_unless_it_goes_on(self):
        self.job()
        self.tick(20)
        self.state("stopped", updated_at=ago(25))
        self.assertEqual(self.rows("tickers")["ticker/default"]["state"], "stale")
        self.state("stopped", updated_at=ago(HOUR))
        self.assertEqual(
            (self.rows("tickers")["ticker/default"]["state"], self.found()), ("ticking", {})
        )

    def test_a_gateway_that_a_signal_stopped_still_says_running(self):
        self.state(updated_at=ago(5))
        self.tick(30)
        marker = self.home.write(".clean_shutdown", "")
        os.utime(marker, (NOW - HOUR,) * 2)
        self.assertEqual(self.rows("gateways")["default"]["state"], "unknown")
        os.utime(marker, (NOW - 5,) * 2)
        said = self.found()["default", "gateway_down"]["subtitle"]
        self.assertEqual(("signal" in said, "crashed" in said), (True, False))

    def test_a_frozen_gateway(self):
        self.state()
        self.alive()
        self.tick(5)
        self.home.write("state/gateway.heartbeat", {"pid": 499, "updated_at": ago(HOUR)})
        self.assertEqual(self.found(), {})
        self.home.write("state/gateway.heartbeat", {"pid": 500, "updated_at": ago(HOUR)})
        command = self.found()["default", "gateway_frozen"]["values"]["command"]
        self.assertEqual(command, self.command("default gateway restart"))

    def test_a_platform_that_retries_for_long_by_its_stamp_or_by_the_log(self):
        self.alive(since=20 * HOUR)
        self.state(platforms={"telegram": {"state": "retrying", "updated_at": ago(12 * HOUR)}})
        self.assertEqual(set(self.found()), {("default", "platform_down")})
        self.state(platforms={"telegram": {"state": "retrying", "updated_at": ago(60)}})
        line = "{},000 INFO gateway.run: Reconnecting telegram (attempt {})...\n"
        for age, attempt, down in ((70, 2, False), (70, 140, True), (5 * HOUR, 140, False)):
            self.home.write(
                "logs/gateway.log", line.format(ago(age)[:19].replace("T", " "), attempt)
            )
            self.assertEqual(bool(self.found()), down, (age, attempt))

    def test_a_gateway_that_keeps_restarting(self):
        self.home.write("gateway-starts.log", "\n".join(str(NOW - 100 * n) for n in range(5)))
        self.assertEqual(set(self.found()), {("default", "gateway_restarting")})

    def test_a_run_by_hand_is_no_scheduler(self):
        self.job(last_run_at=ago(60))
        with closing(sqlite3.connect(self.home.path / "cron/executions.db")) as db, db:
            db.execute("CREATE TABLE executions (id, job_id, source, status, started_at)")
            rows = [(ago(age),) for age in (5 * HOUR, 70)]
            db.executemany(
                "INSERT INTO executions VALUES ('e', 'a1', 'direct', 'completed', ?)", rows
            )
            db.commit()
            self.assertEqual(set(self.found()), {("default", "gateway_down")})
            db.execute("UPDATE executions SET source = 'builtin'")
        self.assertEqual(self.found(), {})

    def test_the_roots_pause_binds_every_profile(self):
        self.state(served_profiles=["default", "coder"])
        self.alive()
        self.job(self.home.profile("coder"))
        os.utime(self.home.write("ESTOP", ""), (NOW - HOUR,) * 2)
        found = self.found()
        self.assertEqual(set(found), {("default", "work_paused"), ("coder", "work_paused")})
        values = found["coder", "work_paused"]["values"]
        self.assertEqual(
            (values["since"], values["command"]), (ago(HOUR), self.command("default resume"))
        )

    def test_a_parked_profile_is_paused_and_not_down(self):
        coder = self.home.profile("coder")
        self.job(coder)
        self.tick(HOUR, home=coder)
        coder.write("gateway.parked", "")
        ((key, found),) = self.found().items()
        self.assertEqual(key, ("coder", "work_paused"))
        self.assertEqual(found["values"]["command"], self.command("coder gateway start"))

    def test_a_named_profile_can_host_the_shared_gateway(self):
        doors = {"vera:telegram": {"state": "fatal"}, "slack": {"state": "connected"}}
        self.state(
            home=self.home.profile("host"),
            served_profiles=["default", "host", "vera"],
            platforms=doors,
        )
        self.state(home=self.home.profile("vera"), pid=7, platforms={"old": {"state": "fatal"}})
        self.alive()
        self.assertEqual({row["state"] for row in self.rows("gateways").values()}, {"running"})
        self.assertEqual(set(self.rows("platforms")), {"host/slack", "vera/telegram"})
        command = self.found()["vera", "platform_down"]["values"]["command"]
        self.assertEqual(command, self.command("host gateway restart"))

    def test_a_copy_is_judged_as_of_its_newest_write(self):
        copy = type(self.home)(self.tmp / "laptop")
        self.home.write(
            "portal/settings.toml", f"[homes.laptop]\npath = '{copy.path}'\ncopy = true\n"
        )
        self.state(home=copy)
        self.tick(5 * HOUR, home=copy)
        for path in copy.path.rglob("*"):
            os.utime(path, (NOW - 5 * HOUR,) * 2)
        self.assertEqual(
            (self.rows("gateways")["laptop.default"]["state"], self.found()), ("running", {})
        )
        self.state("stopped", home=copy)
        self.alive()
        self.assertEqual(self.rows("gateways")["laptop.default"]["state"], "stopped")

    def test_every_file_of_a_home_is_measured_once(self):
        names = ("kanban/boards/a/x", "new/x", "cron/x", "cron/output/a/x", "x", "profiles/coder/x")
        for name in names:
            self.home.write(name, b"x" * 1000)
        self.assertEqual(self.rows("disks")["default"]["hermes_bytes"], 6000)
