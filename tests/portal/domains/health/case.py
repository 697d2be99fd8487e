"""A home on a machine whose processes, commands, ports and disk the test decides."""

from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

from hermes.portal.domains import Registry
from hermes.portal.domains.health import build_domain
from hermes.portal.sources import machine
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.machine import Disk, Machine, Process
from tests.support import Case

NOW = 1_780_000_000.0
HOUR = 3600
GATEWAY = ("/venv/bin/python", "/venv/bin/hermes", "gateway", "run")


def ago(seconds):
    return datetime.fromtimestamp(NOW - seconds, UTC).isoformat()


class HealthCase(Case):
    def setUp(self):
        super().setUp()
        self.processes, self.outputs, self.listeners, self.open_ports = {}, {}, [], set()
        self.ran, self.probed, self.disk = [], [], Disk(10**11, 10**10)
        replaced = {
            "platform": "linux",
            "system_folder": self.tmp / "system",
            "process": lambda _, pid: self.processes.get(pid),
            "working_in": lambda *_: {},
            "listeners": lambda _, pids: [x for x in self.listeners if x.pid in pids],
            "disk": lambda *_: self.disk,
        }
        self.enterContext(patch.multiple(Machine, **replaced))
        self.enterContext(patch.object(machine, "output_of", self._output_of))
        self.enterContext(patch.object(machine, "answers", self._answers))
        # The other domains have no say here, and would only be read for nothing.
        alone = patch("tests.support.Registry", lambda it: Registry(it, [build_domain(it)]))
        self.enterContext(alone)
        self.enterContext(
            patch("hermes.portal.pages.attention.activity_findings", lambda *_: ([], ""))
        )

    def _output_of(self, command, _env):
        self.ran.append(command)
        if command[0] not in self.outputs:
            raise Unreadable(Path(command[0]), "the command was not found", missing=True)
        return self.outputs[command[0]]

    def _answers(self, host, port):
        if machine.loopback_for(host) is None:
            return None
        self.probed.append(port)
        return port in self.open_ports

    def health(self):
        return self.portal(now=lambda: NOW)

    def rows(self, key, url="/health.json"):
        return self.health().by_id(url, key)

    def found(self):
        """Each finding by profile and kind, after checking that its link resolves."""
        portal = self.health()
        findings = portal.findings()
        for each in findings:
            portal.text(each["href"])
        return {(x["values"]["profile"], x["values"]["kind"]): x for x in findings}

    def state(self, word="running", home=None, **keys):
        record = {"pid": 500, "start_time": 777, "gateway_state": word, "updated_at": ago(HOUR)}
        (home or self.home).write("gateway_state.json", record | keys)

    def alive(self, pid=500, ticks=777, command=GATEWAY, since=2 * HOUR):
        self.processes[pid] = Process(pid, command, NOW - since, ticks)

    def tick(self, beat, success=None, home=None):
        for name, age in (("heartbeat", beat), ("last_success", success or beat)):
            (home or self.home).write(f"cron/ticker_{name}", str(NOW - age))

    def job(self, home=None, **keys):
        job = {"id": "a1", "next_run_at": ago(-HOUR)} | keys
        (home or self.home).write("cron/jobs.json", {"jobs": [job]})
