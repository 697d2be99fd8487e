"""Ask a portal for 10,000 pages over 8 connections while an agent does all it can to its store.

    python tools/soak.py [--requests N] [--only WORDS]

It runs on an ordinary home, as a user who may not write there (this needs root), without the
portal's own lock, and beside a writer whose locks are hidden, as in Docker on a Mac (this needs a
C compiler). A store with a rollback journal, where a reader blocks the writer, is tried as the
owner and as that user. Linux only. Exit 1 on any fault.
"""

import argparse
import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

from harness import LOOPBACK, PROJECT, environment

from hermes.portal.demo.sessions import SCHEMA, TRIGRAMS

CONNECTIONS = 8
SESSIONS = 400  # more than a store that the portal simply reads whole
TOKENS = 1000  # each session's share; the writer only moves tokens about
NOBODY = 65534
_PATHS = (
    *("/usage.json", "/usage.json?days=7", "/sessions.json?limit=20", "/sessions", "/"),
    *("/sessions/s1.json", "/search.json?q=walnut", "/attention.json", "/metrics"),
    *("/sessions.csv?collection=sessions", "/activity.csv?since=all"),
)
_GROWTH = {"threads": 16, "descriptors": 8, "megabytes": 15}

# Runs as the portal. It drops root after the imports, since Python itself may lie in root's home,
# and reports every file that it opens for writing or removes.
_WATCHED_PORTAL = """
import encodings.idna, os, pkgutil, shutil, sys, tempfile, tomllib, hermes.portal.cli
from hermes.portal.render.assets import ASSETS, asset
for module in pkgutil.walk_packages(hermes.portal.__path__, "hermes.portal."):
    module.name.endswith(("__main__", ".windows")) or __import__(module.name)
[asset(name) for name in ASSETS]
home, user = sys.argv[1], int(sys.argv[2])
hermes.portal.sources.sqlite.AVAILABLE &= sys.argv[3] == "True"
def watch(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)
    if (writes or event in ("os.remove", "os.rename", "os.mkdir")) and home in str(arguments[0]):
        print("WROTE", event, arguments[0], file=sys.stderr, flush=True)
sys.addaudithook(watch)
if user:
    os.setgid(user), os.setuid(user)
sys.exit(hermes.portal.cli.main(["--hermes-home", home, "--port", "0", "--no-state"]))
"""

# Preloaded into the writer: every lock that it asks for is granted, and nobody else sees it.
_HIDDEN_LOCKS = """
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>
int fcntl(int file, int command, ...) {
    va_list rest;
    va_start(rest, command);
    struct flock *lock = va_arg(rest, struct flock *);
    va_end(rest);
    if (command == F_GETLK) lock->l_type = F_UNLCK;
    if (command == F_GETLK || command == F_SETLK || command == F_SETLKW) return 0;
    return syscall(SYS_fcntl, file, command, lock);
}
int fcntl64(int, int, ...) __attribute__((alias("fcntl")));
"""


class Run(NamedTuple):
    name: str
    user: int = 0
    our_lock: bool = True
    hidden_locks: bool = False
    journal: str = "WAL"


RUNS = (
    Run("As the owner"),
    Run("As nobody, read-only", user=NOBODY),
    Run("Without our lock", our_lock=False),
    Run("Beside hidden locks", our_lock=False, hidden_locks=True),
    Run("With a rollback journal", journal="DELETE"),
    Run("With a rollback journal, as nobody", user=NOBODY, journal="DELETE"),
)


def writer_environment(run, folder):
    if not run.hidden_locks:
        return environment()
    library = str(Path(folder, "hidden_locks.so"))
    compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-o", library, "-"]
    subprocess.run(compiler, input=_HIDDEN_LOCKS, text=True, check=True)
    return environment({"LD_PRELOAD": library})


def create_store(path, journal):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(
            f"{SCHEMA} {TRIGRAMS} CREATE TRIGGER indexed AFTER INSERT ON messages BEGIN"
            " INSERT INTO messages_fts (rowid, content) VALUES (new.id, new.content); END; BEGIN"
        )
        sql = "INSERT INTO sessions (id, source, started_at, input_tokens) VALUES (?, 'cli', ?, ?)"
        db.executemany(sql, [(f"s{n}", time.time() - n * 600, TOKENS) for n in range(SESSIONS)])
        db.commit()
        db.execute(f"PRAGMA journal_mode = {journal}")


def write(path, commits):
    """The agent. Like Hermes it waits a second for a lock, so a longer stall is a failed write."""
    dice = random.Random()
    with closing(sqlite3.connect(path, isolation_level=None, timeout=1)) as db:
        db.execute("PRAGMA synchronous = OFF")
        for number in range(1, commits + 1):
            db.execute("BEGIN IMMEDIATE")
            for session, change in zip(dice.sample(range(SESSIONS), 2), (7, -7), strict=True):
                move = "UPDATE sessions SET input_tokens = input_tokens + ? WHERE id = ?"
                db.execute(move, (change, f"s{session}"))
                say = "INSERT INTO messages (session_id, content, timestamp) VALUES (?, ?, ?)"
                db.execute(say, (f"s{session}", "a walnut", time.time()))
            db.execute("DELETE FROM messages WHERE id < (SELECT max(id) - 2000 FROM messages)")
            db.execute("COMMIT")
            if number % 10 == 0:
                db.execute(f"PRAGMA wal_checkpoint({dice.choice(('PASSIVE', 'TRUNCATE'))})")
            if number % 25 == 0:
                db.execute("VACUUM")
            time.sleep(0.005)


def run_writers(path, env, stop, done, faults):
    """Run writers one after another: some end cleanly, some are killed, some get a new file."""
    while not stop.is_set():
        for fate in ("closed", "killed", "closed", "replaced"):
            commits = "100000" if fate == "killed" else "60"
            command = [sys.executable, __file__, "--write", path, commits]
            with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as writer:
                with suppress(subprocess.TimeoutExpired):
                    writer.wait(1.5 if fate == "killed" else None)
                if writer.returncode:
                    faults[f"a writer died with code {writer.returncode}"] += 1
                writer.kill()
                if complaint := writer.stderr.read():
                    faults[f"a write failed: {complaint.splitlines()[-1]}"] += 1
            if fate == "replaced":
                with closing(sqlite3.connect(path)) as db:
                    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                shutil.copyfile(path, spare := path.parent.with_name("spare.db"))
                spare.replace(path)
            done[fate] += 1
            time.sleep(0.2)


def ask(port, count, faults):
    with closing(HTTPConnection(LOOPBACK, port, timeout=60)) as link:
        for path in random.choices(_PATHS, k=count):
            link.request("GET", path)
            answer = link.getresponse()
            body = answer.read()
            if answer.status != 200:
                faults[f"{path} answered {answer.status}"] += 1
            elif path == "/usage.json":
                overview = json.loads(body)["overview"]
                if (tokens := overview["values"].get("input_tokens")) != SESSIONS * TOKENS:
                    faults[f"a torn total: {tokens} {overview['notes']}"] += 1


def resources(pid):
    time.sleep(1)
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    return {
        "threads": int(status["Threads"]),
        "descriptors": len(list(Path(f"/proc/{pid}/fd").iterdir())),
        "megabytes": int(status["VmRSS"].split()[0]) // 1024,
    }


def contents(home):
    return {file.name: file.read_bytes() for file in home.iterdir()}


@contextmanager
def watched_portal(home, run, faults):
    command = [sys.executable, "-c", _WATCHED_PORTAL, str(home), str(run.user), str(run.our_lock)]
    with tempfile.TemporaryFile("w+") as errors:
        env = environment({"HOME": str(home.parent)})
        pipes = {"stdout": subprocess.PIPE, "stderr": errors, "text": True}
        with subprocess.Popen(command, cwd=PROJECT, env=env, **pipes) as portal:
            try:
                ports = (re.search(r"http://[\d.]+:(\d+)", line) for line in portal.stdout)
                yield portal.pid, int(next(filter(None, ports))[1])
            finally:
                portal.kill()
        errors.seek(0)
        faults.update(f"the portal said: {line.strip()}" for line in errors)


def soak(run, requests):
    faults, done, stop = Counter(), Counter(), threading.Event()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(CONNECTIONS + 1) as pool:
        Path(folder).chmod(0o755)
        (home := Path(folder, "home")).mkdir()
        create_store(path := home / "state.db", run.journal)
        with watched_portal(home, run, faults) as (pid, port):

            def load(count):
                share = count // CONNECTIONS
                for client in [pool.submit(ask, port, share, faults) for _ in range(CONNECTIONS)]:
                    client.result()

            agent = pool.submit(
                run_writers, path, writer_environment(run, folder), stop, done, faults
            )
            try:
                load(max(200, requests // 5))  # fills the bounded caches
                before = resources(pid)
                load(requests)
                after = resources(pid)
            finally:
                stop.set()
            agent.result()
            time.sleep(1)
            # With the agent gone, whatever changes is the portal's doing.
            write(path, 1)
            with closing(sqlite3.connect(path)) as db:
                if (verdict := db.execute("PRAGMA integrity_check").fetchone()[0]) != "ok":
                    faults[f"the store is damaged: {verdict}"] += 1
            quiet = contents(home)
            load(200)
            if list(quiet) != ["state.db"] or contents(home) != quiet:
                faults[f"the home was changed: {list(quiet)}, then {list(contents(home))}"] += 1
    faults.update(f"{key} grew" for key, most in _GROWTH.items() if after[key] - before[key] > most)
    print(f"{run.name}: {requests:,} requests")
    print("  writers:", ", ".join(f"{count} {fate}" for fate, count in done.items()))
    print("  portal: ", ", ".join(f"{key} {before[key]} to {after[key]}" for key in before))
    print("".join(f"  FAULT, {count} times: {fault}\n" for fault, count in faults.items()), end="")
    return not faults


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--write", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--only", default="", help="the runs whose name holds these words")
    arguments = parser.parse_args()
    if arguments.write:
        return write(arguments.write[0], int(arguments.write[1]))
    if os.geteuid():
        print("Not root, so the read-only run as another user is left out.")
    runs = [run for run in RUNS if arguments.only in run.name and not (run.user and os.geteuid())]
    results = [soak(run, arguments.requests) for run in runs]
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
