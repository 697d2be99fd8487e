"""Scratch skills for the tests of the runner and of the prompt."""

import fcntl
import io
from contextlib import redirect_stderr

from tests.support import Case

ECHO = "import sys\nprint(sys.argv[1:])\n"
# Its child takes a lock, says so, and outlasts a polite request to end.
STUBBORN = """\
import fcntl, os, signal, sys, time
if os.fork() == 0:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    lock = open(sys.argv[2], "w")
    fcntl.flock(lock, fcntl.LOCK_EX)
    with open(sys.argv[4], "w") as ready:
        ready.write("ready")
    time.sleep(20)
    lock.write("survived")
    lock.flush()
    os._exit(0)
time.sleep(20)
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

    def stubborn_skill(self, ready):
        self.skill("hang", STUBBORN, args={"lock": str(self.tmp / "lock"), "ready": str(ready)})

    def assert_its_child_was_ended(self):
        with (self.tmp / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # waits until the child is gone, one way or the other
            self.assertEqual(lock.read(), "")

    def warned(self, work):
        """What `work` returns, and the lines that it wrote to stderr."""
        with redirect_stderr(io.StringIO()) as said:
            return work(), said.getvalue().splitlines()
