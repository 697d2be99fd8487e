"""Scratch skills for the tests of the runner and of the prompt."""

import io
import socket
from contextlib import redirect_stderr, suppress

from tests.support import Case

ECHO = "import sys\nprint(sys.argv[1:])\n"
# It connects to the test, and outlasts a polite request to end.
STUBBORN = """\
import signal, socket, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
link = socket.create_connection(("127.0.0.1", int(sys.argv[2])))
time.sleep(20)
link.sendall(b"survived")
"""
WITH_A_STUBBORN_CHILD = f"""\
import subprocess, sys
subprocess.run([sys.executable, "-c", {STUBBORN!r}, *sys.argv[1:]])
"""


def manifest(name, /, **changes):
    words = dict.fromkeys(("title", "description", "primary_box", "raw_category"), "x")
    rest = {"tags": [], "entrypoint": "main.py", "args": {}, "related": []}
    return {"name": name, **words, **rest, **changes}


class RunnerCase(Case):
    def setUp(self):
        super().setUp()
        self.skills = self.home.path / "skills"

    def skill(self, folder="echo", script=ECHO, **changes):
        self.home.write(f"skills/{folder}/skill.json", manifest(folder, **changes))
        return self.home.write(f"skills/{folder}/main.py", script)

    def stubborn_skill(self, script=WITH_A_STUBBORN_CHILD):
        self.listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        self.listener.settimeout(60)
        self.skill("hang", script, args={"port": self.listener.getsockname()[1]})

    def wait_until_it_runs(self):
        self.link = self.enterContext(self.listener.accept()[0])

    def assert_it_was_ended(self):
        with suppress(ConnectionResetError):  # how Windows closes the socket of an ended process
            self.assertEqual(self.link.recv(99), b"")

    def warned(self, work):
        """What `work` returns, and the lines that it wrote to stderr."""
        with redirect_stderr(io.StringIO()) as said:
            return work(), said.getvalue().splitlines()
