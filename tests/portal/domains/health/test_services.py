import plistlib
import random
import shlex
from pathlib import Path

from hermes.portal.domains.health.reader import MAX_PROBES
from hermes.portal.sources.machine import Listener
from tests.portal.domains.health.case import HealthCase
from tests.support import SECRET_TAIL, Home

UNIT = "hermes-gateway.service"


def shown(unit=UNIT, active="active", sub="running", pid=500, code=0, status=0):
    return (
        f"Id={unit}\nLoadState=loaded\nActiveState={active}\nSubState={sub}\nMainPID={pid}\n"
        f"ExecMainCode={code}\nExecMainStatus={status}\nNRestarts=2\n"
    )


class ServiceCase(HealthCase):
    def setUp(self):
        super().setUp()
        self.user = Home(Path(self.env["HOME"]))

    def unit(self, name=UNIT, words="gateway run", home=None, more="", folder=None):
        text = f"[Service]\nExecStart=/bin/hermes {words}\n"
        text += f'Environment="HERMES_HOME={home or self.home.path}"\n{more}'
        return self.user.write(f"{folder or '.config/systemd/user'}/{name}", text)

    def agent(self, label, **keys):
        variables = {"HERMES_HOME": str(self.home.path)}
        plist = {"Label": label, "EnvironmentVariables": variables} | keys
        return self.user.write(f"Library/LaunchAgents/{label}.plist", plistlib.dumps(plist))


class Services(ServiceCase):
    def test_with_no_service_no_command_runs(self):
        self.unit("syncthing.service")
        self.assertEqual((self.rows("services"), self.ran), ({}, []))

    def test_one_systemctl_call_gives_every_state(self):
        other = "hermes-gateway-coder.service"
        self.unit()
        self.unit(other, home=self.home.profile("coder").path)
        self.outputs["systemctl"] = f"{shown(other, 'failed', 'failed', 0, 2, 9)}\n{shown()}"
        portal = self.health()
        rows = portal.by_id("/health.json", "services")
        facts = {k: (v["profile"], v["state"], v["last_exit"]) for k, v in rows.items()}
        self.assertEqual(
            facts, {UNIT: ("default", "running", None), other: ("coder", "failed", -9)}
        )
        self.assertEqual(portal.overview("/health.json")["services_running"], 1)
        self.assertEqual(len(self.ran), 1)
        finding = self.found()["coder", "service_failed"]
        self.assertIn("by signal 9", finding["subtitle"])
        words = shlex.split(finding["values"]["command"])
        self.assertEqual(words, ["systemctl", "--user", "restart", "--", other])

    def test_a_gateway_that_was_told_to_stop_has_not_failed(self):
        self.unit()
        self.state("stopped")
        self.outputs["systemctl"] = shown(UNIT, "failed", "failed", 0, 1, 1)
        self.assertEqual(self.found(), {})

    def test_the_remedy_for_a_dead_gateway_uses_its_service(self):
        self.state()
        self.unit(folder="../system/etc/systemd/system")
        command = self.found()["default", "gateway_down"]["values"]["command"]
        self.assertEqual(command, f"sudo {self.command('default gateway start --system')}")
        self.unit()
        command = self.found()["default", "gateway_down"]["values"]["command"]
        self.assertEqual(command, self.command("default gateway start"))

    def test_a_missing_command_is_a_note_and_not_zero(self):
        self.unit()
        portal = self.health()
        self.assertIn("systemctl: the command was not found", portal.text("/health"))
        self.assertIsNone(portal.overview("/health.json")["services_running"])
        self.assertEqual(self.found(), {})

    def test_a_launchd_agent_that_died_of_a_signal_has_failed(self):
        self.agent("ai.hermes.gateway")
        self.outputs["launchctl"] = "-\t-11\tai.hermes.gateway\n"
        self.assertIn("by signal 11", self.found()["default", "service_failed"]["subtitle"])

    def test_launchd_agents(self):
        for label in ("ai.hermes.gateway", "ai.hermes.backup", "com.nousresearch.x", "com.other"):
            self.agent(label)
        self.outputs["launchctl"] = (
            "PID\tStatus\tLabel\n500\t0\tai.hermes.gateway\n-\t78\tai.hermes.backup\n"
        )
        self.assertEqual(
            {key: (row["state"], row["last_exit"]) for key, row in self.rows("services").items()},
            {
                "ai.hermes.gateway": ("running", 0),
                "ai.hermes.backup": ("failed", 78),
                "com.nousresearch.x": ("not loaded", None),
            },
        )

    def test_a_bad_plist_costs_only_itself(self):
        self.agent("ai.hermes.gateway")
        self.user.write("Library/LaunchAgents/ai.hermes.broken.plist", "<plist><dict>")
        self.assertEqual(list(self.rows("services")), ["ai.hermes.gateway"])
        self.assertIn(
            "ai.hermes.broken.plist", self.found()["default", "source_unreadable"]["title"]
        )

    def test_output_is_the_last_forty_lines_masked(self):
        lines = "".join(f"line {number} ghp_{SECRET_TAIL}\n" for number in range(100))
        out, err = self.home.write("logs/out.log", lines), self.home.path / "logs/err.log"
        self.agent("ai.hermes.gateway", StandardOutPath=str(out), StandardErrorPath=str(err))
        portal, page = self.health(), "/health/ai.hermes.gateway.json"
        titles = [each["title"] for each in portal.records(page, "stdout")]
        self.assertEqual([each.split()[1] for each in titles], [str(x) for x in range(60, 100)])
        self.assertNotIn("Zq81", portal.text(page))
        self.assertIn(
            "err.log does not exist", portal.collection(page, "stderr")["count"]["definition"]
        )

    def test_output_never_leads_to_a_credential_file(self):
        secrets = self.home.write(".env", "PLAIN=hunter2\n")
        self.agent("ai.hermes.gateway", StandardOutPath=str(secrets))
        page = self.health().text("/health/ai.hermes.gateway.json")
        self.assertIn("holds credentials", page)
        self.assertNotIn("hunter2", page)

    def test_a_unit_shows_its_journal_and_not_its_environment(self):
        self.unit(words="gateway run --pin hunter2", more="Environment=PIN=hunter2\n")
        self.outputs["journalctl"] = "one\ntwo\n"
        portal, page = self.health(), f"/health/{UNIT}.json"
        self.assertEqual([each["title"] for each in portal.records(page, "stdout")], ["one", "two"])
        self.assertNotIn("hunter2", portal.text(page) + portal.text("/health.json"))

    def test_a_service_of_another_home_is_listed_and_left_alone(self):
        self.unit(words="dashboard --port 9119", home=self.tmp / "elsewhere")
        self.outputs = {"systemctl": shown(UNIT, "failed"), "journalctl": "private"}
        self.assertIsNone(self.rows("services")[UNIT]["profile"])
        self.assertNotIn("private", self.health().text(f"/health/{UNIT}"))
        self.assertEqual((self.probed, self.found()), ([], {}))

    def test_a_unit_with_a_bom_crlf_a_continued_line_and_a_drop_in(self):
        path = self.unit(words="dashboard \\\n  --port 9001")
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
        more = "[Service]\nEnvironment=API_SERVER_PORT=9002 SMTP_PORT=25\n#Environment=PORT=1\n"
        self.user.write(f".config/systemd/user/{UNIT}.d/override.conf", more)
        self.assertEqual(self.rows("services")[UNIT]["ports"], ["9001", "9002"])

    def test_no_unit_text_breaks_the_page(self):
        chance = random.Random(5)
        pieces = ["Environment=", "ExecStart=", "Description=", "StandardOutput=file:", "\n", "\n"]
        pieces += [
            '"',
            "\\",
            "\0",
            "%h",
            "HERMES_HOME=",
            "PORT=",
            " --port ",
            "7",
            "<script>x",
            " ",
        ]
        for _ in range(25):
            self.unit(more="".join(chance.choices(pieces, k=25)))
            portal = self.health()
            page = portal.text("/health") + portal.text(f"/health/{UNIT}")
            self.assertNotIn("<script>x", page)
            self.assertNotIn("reader failed", page)


class Ports(ServiceCase):
    def test_a_service_row_joins_the_probe_of_its_port(self):
        self.unit(words="dashboard --port 9119")
        self.outputs["systemctl"] = shown()
        self.assertIs(self.rows("services")[UNIT]["answers"], False)
        self.assertIn("port silent", self.health().text("/health"))
        self.open_ports, self.listeners = {9119}, [Listener(500, "127.0.0.1", 9119)]
        self.assertIs(self.rows("services")[UNIT]["answers"], True)
        self.assertEqual(list(self.rows("ports")), ["500-127.0.0.1:9119"])

    def test_only_declared_loopback_ports_are_probed(self):
        self.state()
        self.alive()
        self.listeners = [Listener(500, "0.0.0.0", 7000), Listener(999, "127.0.0.1", 22)]
        self.home.write(
            "config.yaml",
            "platforms:\n"
            "  api_server: {extra: {port: 8642}}\n"
            "  webhook: {host: 192.0.2.1, port: 8644}\n"
            "  line: {enabled: false, port: 8646}\n"
            "  irc: {port: 6667}\n",
        )
        rows = {key: (row["answers"], row["shared"]) for key, row in self.rows("ports").items()}
        expected = {
            "500-0.0.0.0:7000": (None, True),
            "0-127.0.0.1:8642": (False, False),
            "0-192.0.2.1:8644": (None, True),
        }
        self.assertEqual((rows, self.probed), (expected, [8642]))

    def test_the_port_of_a_stopped_gateway_is_not_probed(self):
        self.home.write("config.yaml", "platforms:\n  api_server: {port: 8642}\n")
        self.assertEqual((list(self.rows("ports")), self.probed), (["0-127.0.0.1:8642"], []))

    def test_probes_are_bounded_and_not_repeated(self):
        self.unit(more="".join(f"Environment=HERMES_{x}_PORT={9000 + x}\n" for x in range(40)))
        portal = self.health()
        self.assertEqual(len(portal.by_id("/health.json", "ports")), 40)
        portal.registry["health"].read()
        self.assertEqual(len(self.probed), MAX_PROBES)
