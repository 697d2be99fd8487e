"""The doors to the machine, tried on children and listeners that the tests start."""

import os
import socket
import subprocess
import sys
import time
import unittest
from pathlib import Path
from unittest.mock import patch

from hermes.portal.sources import machine as commands
from hermes.portal.sources import machine as processes
from hermes.portal.sources import machine as sockets
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.gateway import gateway_of
from hermes.portal.sources.machine import Listener, Machine
from tests.support import Case

CHILD = """\
import socket, sys
log = open(sys.argv[1], "w")
door = socket.create_server(("127.0.0.1", 0))
print(door.getsockname()[1], flush=True)
sys.stdin.read()
"""
PYTHON = Path(sys.executable)


@unittest.skipUnless(sys.platform == "linux", "it reads /proc")
class RealChild(Case):
    def test_a_gateway_is_running_until_its_process_dies(self):
        script, log = self.home.write("bin/hermes", CHILD), self.home.write("logs/agent.log", "")
        command = [sys.executable, script, log, "gateway", "run"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
            port = int(child.stdout.readline())
            ticks = int(Path(f"/proc/{child.pid}/stat").read_text().rpartition(")")[2].split()[19])

            def state(start_time):
                record = {"pid": child.pid, "start_time": start_time, "gateway_state": "running"}
                self.home.write("gateway_state.json", record)
                context = self.context()
                return gateway_of(context, context.profile("default")).state

            verdicts = [state(each) for each in (ticks, None, ticks + 1)]
            self.assertEqual(verdicts, ["running", "running", "stopped"])
            machine = Machine(self.context())
            self.assertEqual(machine.listeners([child.pid]), [(child.pid, "127.0.0.1", port)])
            self.assertEqual(machine.working_in(self.home.path), {child.pid: "logs"})
            self.assertIs(machine.answers("localhost", port), True)
            child.kill()
            os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)  # leave it a zombie
            self.assertEqual(state(ticks), "stopped")
        self.assertEqual(state(ticks), "stopped")


@unittest.skipUnless(sys.platform == "win32", "it asks Windows")
class RealChildOnWindows(Case):
    def test_a_process_is_seen_until_it_ends_and_is_not_disturbed(self):
        command = [sys.executable, self.home.write("hermes", CHILD), self.tmp / "log"]
        machine, before = Machine(self.context()), time.time()
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
            port = int(child.stdout.readline())
            self.assertTrue(before - 2 < machine.process(child.pid).started_at < time.time() + 2)
            self.assertIs(machine.answers("localhost", port), True)
        self.assertEqual(child.returncode, 0)
        self.assertIsNone(machine.process(child.pid))


class OtherSystems(Case):
    def test_ps(self):
        said = "Ss   Thu May 28 20:26:40 2026     /venv/bin/hermes gateway run\n"
        with patch.object(processes, "output_of", side_effect=[said, "", "Z" + said[2:]]):
            found, gone, zombie = (processes.from_ps(5, {}) for _ in range(3))
        self.assertEqual((found.started_at, found.command[1:]), (1_780_000_000, ("gateway", "run")))
        self.assertEqual((gone, zombie), (None, None))

    def test_lsof(self):
        with patch.object(sockets, "output_of", return_value="p5\nf9\nn*:80\np6\nn[::1]:81\n"):
            self.assertEqual(
                sockets.listeners_from_lsof([5, 6], {}), [(5, "*", 80), (6, "::1", 81)]
            )

    def test_netstat_in_any_language(self):
        said = (
            "  TCP  0.0.0.0:8642  0.0.0.0:0  ABHÖREN  5\r\n"
            "  TCP  127.0.0.1:8642  127.0.0.1:50000  HERGESTELLT  5\r\n"
            "  TCP  [::]:135  [::]:0  ABHÖREN  55\r\n"
        )
        with patch.object(sockets, "output_of", return_value=said):
            self.assertEqual(
                sockets.listeners_from_netstat([5], {}), [Listener(5, "0.0.0.0", 8642)]
            )


class Probes(unittest.TestCase):
    def test_a_port_that_is_bound_but_not_listening_gives_no_answer(self):
        with socket.socket() as ours:
            ours.bind(("127.0.0.1", 0))
            self.assertIs(sockets.answers(*ours.getsockname()), False)

    def test_off_loopback_no_socket_is_made(self):
        with patch("socket.socket") as made:
            for host in ("192.0.2.1", "box.example.test", "2001:db8::1", "127.0.0.1.example.test"):
                self.assertIsNone(sockets.answers(host, 80), host)
        made.assert_not_called()


class Commands(unittest.TestCase):
    def ask(self, code, *words):
        env = {**os.environ, "PATH": str(PYTHON.parent)}
        return commands.output_of([PYTHON.name, "-S", "-c", code, *words], env)

    def test_no_shell_reads_the_words(self):
        self.assertEqual(self.ask("import sys; print(sys.argv[1])", "$HOME; *").strip(), "$HOME; *")

    def test_a_failure_gives_its_first_line(self):
        with self.assertRaisesRegex(Unreadable, "no bus$"):
            self.ask("raise SystemExit('no bus.\\nmore')")

    def test_a_command_that_hangs_is_ended(self):
        quickly = patch.object(commands, "COMMAND_SECONDS", 0.05)
        with quickly, self.assertRaisesRegex(Unreadable, "no answer within 0.05 s"):
            self.ask("import time; time.sleep(60)")

    def test_a_missing_command(self):
        with self.assertRaisesRegex(Unreadable, "systemctl: the command was not found"):
            commands.output_of(["systemctl"], {})
