"""What the gateway of Hermes 0.22 writes down about its own troubles."""

import json
import os

from hermes.portal.check import check, read_earlier
from tests.portal.domains.health.case import HOUR, NOW, HealthCase, ago

OLD, NEW = "a1" * 20, "b2" * 20


class CurrentCase(HealthCase):
    def setUp(self):
        super().setUp()
        self.alive(since=20 * HOUR)

    def told(self):
        return {kind: found["values"]["severity"] for (_, kind), found in self.found().items()}


class Troubles(CurrentCase):
    def test_a_gateway_that_saves_no_chats(self):
        self.state(session_store={"status": "unknown"})
        self.assertEqual(self.told(), {})
        line = "{},000 WARNING gateway.run: SQLite session store {}\n"
        events = ((9, "not available: x"), (8, "recovered"), (3, "not available: x"))
        stamped = (line.format(ago(n * HOUR)[:19].replace("T", " "), text) for n, text in events)
        self.home.write("logs/errors.log", "".join(stamped))
        for status in ("unavailable", "retrying"):
            self.state(session_store={"status": status})
            found = self.found()["default", "gateway_not_saving"]
            self.assertEqual(found["values"]["since"], ago(3 * HOUR))
        overview = self.health().json("/health.json")["overview"]
        self.assertEqual(overview["description"], "The gateway cannot save chats.")

    def test_old_code_after_an_update(self):
        def install(name, text, age=HOUR):
            os.utime(self.home.write(f"hermes-agent/.git/{name}", text), (NOW - age,) * 2)

        self.state(code_sha=OLD)
        self.assertEqual(self.told(), {})
        install("HEAD", "ref: refs/heads/main\n")
        install("packed-refs", f"# pack\n{OLD} refs/heads/a\n{NEW} refs/heads/main\n")
        self.assertEqual(self.told(), {"gateway_outdated": "warning"})
        install("refs/heads/main", f"{OLD}\n")
        self.assertEqual(self.told(), {})
        install("HEAD", f"{NEW}\n", age=60)
        self.assertEqual(self.told(), {"gateway_outdated": "info"})
        self.state(code_sha=OLD, argv=["/opt/hermes/.venv/bin/hermes"])
        self.assertEqual(self.told(), {})

    def test_a_kill_is_an_alarm_when_there_is_something_to_do(self):
        self.state()
        kill = {"ts": ago(HOUR), "tag": "gateway.previous_unclean_exit", "state_db_integrity": "ok"}
        for entries, severity in (
            ([kill | {"tag": "gateway.exit_clean"}], None),
            ([kill | {"ts": ago(30 * HOUR), "suspected_oom": True}], None),
            ([kill], "info"),
            ([kill] * 3, "warning"),
            ([kill | {"suspected_oom": True}], "warning"),
            ([kill | {"state_db_integrity": "Page 4: never used"}], "error"),
        ):
            lines = ["{cut short", *map(json.dumps, entries), ""]
            self.home.write("logs/gateway-exit-diag.log", "\n".join(lines))
            self.assertEqual(self.told().get("gateway_killed"), severity, entries)

    def test_the_lifecycle_file_alone_shows_a_kill(self):
        self.state()
        flags = {"prior_unclean_exit": True, "prior_suspected_oom": True, "started_at": ago(HOUR)}
        self.home.write("state/gateway.lifecycle.json", {"phase": "running", "pid": 500} | flags)
        self.assertIn("memory", self.found()["default", "gateway_killed"]["title"])


class Platforms(CurrentCase):
    def test_an_outage_is_dated_by_hermes(self):
        entry = {"state": "retrying", "updated_at": ago(30), "retrying_since": ago(5 * HOUR)}
        self.state(platforms={"telegram": entry, "slack": {"state": "connected"}})
        values = self.found()["default", "platform_down"]["values"]
        self.assertEqual((values["since"], values["chat_command"]), (ago(5 * HOUR), "/restart"))
        self.state(platforms={"irc": {"state": "retrying", "needs_attention": True}})
        self.assertFalse(self.found()["default", "platform_down"]["values"].get("chat_command"))

    def test_a_degraded_gateway_is_judged_by_its_platforms(self):
        self.state("degraded", platforms={"slack": {"state": "fatal"}})
        self.assertEqual(self.told(), {"platform_down": "warning"})
        self.state("degraded", platforms={"slack": {"state": "connected"}})
        self.assertEqual(self.told(), {})

    def test_a_platform_is_unknown_when_its_gateway_is(self):
        self.processes.clear()
        self.state(platforms={"telegram": {"state": "connected"}})
        self.tick(5)
        (row,) = self.health().records("/health.json", "platforms")
        self.assertEqual((row["status"], row["values"]["state"]), ("unknown", "unknown"))
        self.assertIsNone(self.health().overview("/health.json")["platforms_connected"])


class DesktopApp(HealthCase):
    def test_a_ticker_with_no_gateway_is_healthy(self):
        self.job()
        self.tick(5)
        row = self.rows("gateways")["default"]
        self.assertEqual((row["state"], self.found()), ("stopped", {}))
        self.assertEqual(self.health().overview("/health.json")["ticker"], "ticking")
        self.tick(HOUR)
        self.assertIn(("default", "gateway_down"), self.found())

    def test_its_ticks_do_not_vouch_for_a_dead_gateway(self):
        self.state()
        self.tick(5)
        self.home.write("cron/ticker_heartbeat", f"{NOW - 5} 612")
        self.assertEqual(set(self.found()), {("default", "gateway_down")})


class Alerts(CurrentCase):
    def check(self):
        """The first two words of each thing that a repeated check tells."""
        portal, report = self.health(), self.tmp / "report.json"
        told = check(portal.registry, read_earlier(report))
        report.write_text(told.document, encoding="utf-8")
        return [" ".join(line.split()[:2]) for line in told.text.splitlines() if line[0] != " "]

    def test_a_platforms_outage_does_not_end_with_its_gateway(self):
        down = {"telegram": {"state": "fatal"}}
        self.state(platforms=down)
        self.assertEqual(self.check(), ["warning platform_down"])
        self.processes.clear()
        self.assertEqual(self.check(), ["error gateway_down"])
        self.state("stopped", platforms=down)
        self.assertNotIn("resolved platform_down", self.check())
        self.alive()
        self.state(platforms={"telegram": {"state": "connected"}})
        self.assertIn("resolved platform_down", self.check())

    def test_a_gateway_that_crashes_at_each_start_is_told_once(self):
        self.home.write("gateway-starts.log", "\n".join(str(NOW - 100 * n) for n in range(5)))
        self.state()
        told = []
        for step in (self.processes.clear, self.alive, self.processes.clear, self.alive):
            step()
            told += self.check()
        self.assertEqual(told, ["error gateway_down"])
