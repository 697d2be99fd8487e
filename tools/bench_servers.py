"""The two servers of the benchmark, a stand-in for a busy agent, and how each is measured."""

import os
import selectors
import socket
import sqlite3
import subprocess
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path

from harness import LOOPBACK, PROJECT

LISTS = "/sessions.json?collection=conversations&limit=20", "/api/sessions?limit=20"
_TOKEN = "bench"
_PATIENCE_SECONDS = 300


class Agent:
    """Commits what a new chat does: a session, its usage row and a message."""

    def __init__(self, home):
        self._db = sqlite3.connect(home / "state.db", isolation_level=None, timeout=30)
        self._db.execute("PRAGMA synchronous = NORMAL")
        self._remove_own_rows()

    def commit(self):
        values = {"id": f"live_{time.time_ns()}", "now": time.time()}
        for sql in (
            "BEGIN IMMEDIATE",
            "INSERT INTO sessions (id, source, title, model, started_at, message_count,"
            " input_tokens, estimated_cost_usd)"
            " VALUES (:id, 'cli', :id, 'gpt-5', :now, 1, 900, .003)",
            "INSERT INTO session_model_usage (session_id, model, input_tokens, estimated_cost_usd,"
            " last_seen) VALUES (:id, 'gpt-5', 900, .003, :now)",
            "INSERT INTO messages (session_id, role, content, timestamp)"
            " VALUES (:id, 'user', 'and here is the next question', :now)",
            "COMMIT",
        ):
            self._db.execute(sql, values)

    def _remove_own_rows(self):
        """So that each run finds the same home."""
        for table in ("messages", "session_model_usage", "sessions"):
            column = "id" if table == "sessions" else "session_id"
            self._db.execute(f"DELETE FROM {table} WHERE {column} GLOB 'live_*'")

    def close(self):
        self._remove_own_rows()
        self._db.close()


class Server:
    """A server that has given its first session list. `start_seconds` is how long that took."""

    def __init__(self, command, home, first_list, code=PROJECT):
        with closing(socket.create_server((LOOPBACK, 0))) as probe:
            self.port = probe.getsockname()[1]
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(home.parent),
            "HERMES_HOME": str(home),
            "HERMES_DASHBOARD_SESSION_TOKEN": _TOKEN,
            "HERMES_DISABLE_LAZY_INSTALLS": "1",
        }
        words = [*map(str, command), "--host", LOOPBACK, "--port", str(self.port)]
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        self._link = HTTPConnection(LOOPBACK, self.port, timeout=_PATIENCE_SECONDS)
        began = time.perf_counter()
        self._process = subprocess.Popen(words, cwd=code, env=env, **quiet)
        while not self._is_up(first_list):
            if self._process.poll() is not None or time.perf_counter() > began + _PATIENCE_SECONDS:
                self.close()
                raise RuntimeError(f"{words[0]} did not start")
            time.sleep(0.005)
        self.start_seconds = time.perf_counter() - began

    def _is_up(self, path):
        with suppress(ConnectionRefusedError):
            return bool(self.get(path))
        return False

    def get(self, path):
        for last_try in (False, True):  # a server may have closed the connection while it was idle
            try:
                self._link.request("GET", path, headers={"X-Hermes-Session-Token": _TOKEN})
                answer = self._link.getresponse()
                break
            except (OSError, HTTPException):
                self._link.close()
                if last_try:
                    raise
        return _body(answer, path)

    def seconds(self, path):
        began = time.perf_counter()
        self.get(path)
        return time.perf_counter() - began

    def per_second(self, path, connections, seconds=5):
        """Answers a second, with a request always under way on every connection."""
        request = (
            f"GET {path} HTTP/1.1\r\nHost: {LOOPBACK}\r\nX-Hermes-Session-Token: {_TOKEN}\r\n\r\n"
        )
        with ExitStack() as stack:
            waiting = stack.enter_context(selectors.DefaultSelector())
            began, answered = time.perf_counter(), 0
            for _ in range(connections):
                link = stack.enter_context(socket.create_connection((LOOPBACK, self.port)))
                waiting.register(link, selectors.EVENT_READ)
                link.sendall(request.encode())
            while waiting.get_map():
                for key, _ in waiting.select():
                    answer = HTTPResponse(key.fileobj)
                    answer.begin()
                    answered += bool(_body(answer, path))
                    if time.perf_counter() < began + seconds:
                        key.fileobj.sendall(request.encode())
                    else:
                        waiting.unregister(key.fileobj)
            return answered / (time.perf_counter() - began)

    def rest(self):
        """Wait until it has done what it does after starting, or after a first hit."""
        used = -1
        while used < (used := self.cpu_seconds()) - 0.03:
            time.sleep(0.5)

    def peak_bytes(self):
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    def cpu_seconds(self):
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def close(self):
        self._link.close()
        self._process.kill()
        self._process.wait()


def _body(answer, path):
    body = answer.read()
    if answer.status != 200:
        raise RuntimeError(f"{path} answered {answer.status}: {body[:200]!r}")
    return body


def portal(python, home, code=PROJECT):
    """It runs in the dashboard's environment, so that both pay the same to start Python."""
    command = [python, "-m", "hermes.portal", "--no-state", "--vault", home / "vault"]
    return closing(Server(command, home, LISTS[0], code))


def dashboard(python, home):
    command = [python.with_name("hermes"), "dashboard", "--no-open", "--skip-build"]
    return closing(Server(command, home, LISTS[1]))
