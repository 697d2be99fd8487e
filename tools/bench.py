"""Measure the portal against Hermes's own dashboard and its first release, on Linux.

    python tools/bench.py FOLDER [--scale 1|10] [--journal wal|delete]
                                 [--only prepare|views|waits|grow]

FOLDER keeps the dashboard and the generated homes (12 GB) for the next run. The report is
Markdown. Exit 1 when a target is missed. Only the install uses the network.
"""

import argparse
import compileall
import fcntl
import json
import random
import shutil
import socket
import sqlite3
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench_home import ROUNDS, Prose, build_home
from bench_servers import LISTS, Agent, dashboard, portal
from harness import PROJECT, run_portal
from upstream_check import without_network

PEER = "hermes-agent[web]==0.19.0"
FIRST_RELEASE = "1798a39"
SCALES, JOURNALS = (1, 10), ("wal", "delete")
IDLE_SHARE, TIMES_DOCTOR = 0.01, 3
POLL_SECONDS = 3
_CREATE_STORE = (
    "import hermes_state, pathlib, sys; hermes_state.SessionDB(pathlib.Path(sys.argv[1])).close()"
)


@dataclass(frozen=True)
class Home:
    """The portal's home, the dashboard's copy of it, and what there is to ask for."""

    scale: int
    path: Path
    copy: Path
    facts: dict

    def some(self, name):
        """Other chats and words in each run, and none of them twice."""
        return random.sample(self.facts[name], ROUNDS)

    def target(self, smaller, larger):
        return smaller if self.scale == SCALES[0] else larger

    def warm(self):
        """So that neither server waits for the disk."""
        for folder in (self.path, self.copy):
            subprocess.run(
                ["cat", *folder.glob("**/state.db")], stdout=subprocess.DEVNULL, check=True
            )

    def use_journal(self, mode):
        """The dashboard's copy stays in WAL mode, which the dashboard would set again."""
        for path in self.path.glob("**/state.db"):
            with closing(sqlite3.connect(path)) as db:
                db.execute(f"PRAGMA journal_mode = {mode}")


def prepare(folder, python, scale):
    home, copy, template = folder / f"home{scale}", folder / f"peer{scale}", folder / "template.db"
    if not (home / "expected.json").exists():
        shutil.rmtree(home, ignore_errors=True)
        env = {"HOME": str(folder), "HERMES_HOME": str(folder / "scratch")}
        subprocess.run([python, "-c", _CREATE_STORE, template], env=env, check=True)
        (home / "expected.json").write_text(json.dumps(build_home(template, home, scale)))
    if not (copy / "complete").exists():
        shutil.copytree(home, copy, dirs_exist_ok=True)
        (copy / "complete").touch()
    if not (choices := folder / f"choices{scale}.json").exists():
        choices.write_text(json.dumps(things_to_ask(home)))
    facts = json.loads((home / "expected.json").read_text()) | json.loads(choices.read_text())
    return Home(scale, home, copy, facts)


def things_to_ask(home):
    """Chats of about 50 messages, and words of the home's own text by how often they stand."""
    with closing(sqlite3.connect(home / "state.db")) as db:
        db.execute("CREATE VIRTUAL TABLE temp.words USING fts5vocab(main, messages_fts, row)")
        (messages,) = db.execute("SELECT count(*) FROM messages").fetchone()
        prose = set(Prose().words)
        counts = db.execute("SELECT term, doc FROM words WHERE doc > 20")
        shares = {word: count / messages for word, count in counts if word in prose}
        chats = db.execute(
            "SELECT id FROM sessions WHERE message_count BETWEEN 45 AND 55"
            " AND parent_session_id IS NULL AND end_reason = 'cli_close'"
        )
        return {
            "chats": [name for (name,) in chats],
            "rare_words": [word for word, share in shares.items() if 1800 < 1 / share < 2200],
            "common_words": [word for word, share in shares.items() if share > 0.1],
        }


def first_release(folder):
    if not (code := folder / FIRST_RELEASE).exists():
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "hermes"], cwd=PROJECT)
        code.mkdir()
        subprocess.run(["tar", "-x", "-C", code], input=archive, check=True)
    return code


class Report:
    def __init__(self):
        self.missed = 0

    def table(self, title, *headings):
        print(f"\n### {title}\n\n| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")

    def row(self, *cells, holds=True):
        self.missed += not holds
        print(f"| {' | '.join(map(str, cells))}{'' if holds else ' MISSED'} |", flush=True)

    def times_better(self, name, pair, target="", show=None):
        ratio = pair[1] / pair[0]
        self.row(
            name, *map(show or ms, pair), f"{ratio:,.1f}", target, holds=ratio >= (target or 0)
        )


def ms(seconds):
    return f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f}"


def megabytes(size):
    return f"{size / 1e6:.0f}"


def medians(rounds):
    return [median(side) for side in zip(*rounds, strict=True)]


def views(home):
    """Each view's name, both servers' addresses for each round, and its target."""

    def rounds(ours, theirs, values):
        return [(ours.format(value), theirs.format(value)) for value in values]

    search = "/search.json?domain=sessions&profile=default&q={}", "/api/sessions/search?q={}"
    messages = "/sessions/{}.json?collection=messages&limit=500", "/api/sessions/{}/messages"
    usage = "/usage.json?days={}", "/api/analytics/usage?days={}"
    periods = random.sample(range(16, 45), ROUNDS)
    return [
        ("Session list", [LISTS] * ROUNDS, home.target(3.5, 12)),
        ("A transcript not opened before", rounds(*messages, home.some("chats")), 1.5),
        ("Search, a rare word", rounds(*search, home.some("rare_words")), home.target(4, 6)),
        ("Search, a common word", rounds(*search, home.some("common_words")), home.target(8, 25)),
        ("Usage, about 30 days", rounds(*usage, periods), home.target(25, 50)),
    ]


def compare_views(report, python, home):
    starts = []
    for _ in range(5):
        with dashboard(python, home.copy) as theirs:
            pass
        with portal(python, home.path) as ours:
            starts.append((ours.start_seconds, theirs.start_seconds))
    report.times_better("Launch to the first list, ms", medians(starts), home.target(3.5, 2))
    with ExitStack() as stack:
        agents = [stack.enter_context(closing(Agent(path))) for path in (home.path, home.copy)]
        servers = [
            stack.enter_context(portal(python, home.path)),
            stack.enter_context(dashboard(python, home.copy)),
        ]

        def timed(side, path):
            agents[side].commit()
            return servers[side].seconds(path)

        await_scans(servers[0])
        for name, rounds, target in views(home):
            for server in servers:
                server.rest()
            times = [[timed(side, path) for side, path in enumerate(paths)] for paths in rounds]
            report.times_better(f"{name}, ms", medians(times), target)
        peaks = [server.peak_bytes() for server in servers]
        report.times_better("Peak memory, scans included, MB", peaks, 1.5, megabytes)
        one, many = (servers[0].per_second("/sessions.json", links) for links in (1, 100))
        cells = f"{one:,.0f} / {many:,.0f}", "", f"{many / one:.2f}", 0.5
        report.row("Lists a second, 1 / 100 connections", *cells, holds=many >= one / 2)


def compare_first_search(report, python, home, released):
    """A new server for each search. The page may come before slow domains; JSON waits for all."""

    def first(path, code):
        with portal(python, home.path, code) as server:
            server.rest()
            return server.seconds(path)

    words = iter(home.some("rare_words"))
    for name, path in (("as a page", "/search"), ("as JSON", "/search.json")):
        addresses = [f"{path}?q={next(words)}" for _ in range(3)]
        times = [[first(address, code) for code in (PROJECT, released)] for address in addresses]
        report.times_better(f"The first search {name}, ms", medians(times), home.target(2, 4))


def compare_commands(report, home):
    """Between two checks, the agent has 20 short chats."""

    def run(*words):
        began = time.perf_counter()
        done = run_portal(*words, "--hermes-home", home.path, "--vault", home.path / "vault")
        if not done.stdout:
            raise RuntimeError(f"{words[0]} printed nothing: {done.stderr}")
        return time.perf_counter() - began, done.stdout

    with tempfile.TemporaryDirectory() as folder, closing(Agent(home.path)) as agent:
        seen = Path(folder, "seen.json")

        def check():
            for _ in range(20):
                agent.commit()
            seconds, text = run("check", "--json", "--changed-since", seen)
            seen.write_text(text)
            return seconds

        first = check()
        rounds = [(run("doctor")[0], check(), run("digest")[0]) for _ in range(5)]
    doctor, *others = medians(rounds)
    report.row("A first check, ms", ms(first), ms(doctor), f"{first / doctor:.1f}", "")
    for name, seconds in zip(("A repeated check, ms", "digest, ms"), others, strict=True):
        cells = ms(seconds), ms(doctor), f"{seconds / doctor:.1f}", TIMES_DOCTOR
        report.row(name, *cells, holds=seconds <= TIMES_DOCTOR * doctor)


def is_scanning(server):
    actions, attention = (
        json.loads(server.get(path))["collections"][0]
        for path in ("/activity.json?collection=actions&limit=1", "/attention.json?limit=1")
    )
    return bool(actions["incomplete"] or attention["values"]["pending"])


def await_scans(server):
    """Ask as an open page does. Return how long the scans took, and list times meanwhile."""
    began, lists = time.perf_counter(), []
    while is_scanning(server):
        lists += [server.seconds(LISTS[0]) for _ in range(5)]
        time.sleep(POLL_SECONDS)
    return time.perf_counter() - began, lists


def idle_lists(server):
    """In the same rhythm as during the scans."""
    for _ in range(5):
        time.sleep(POLL_SECONDS)
        is_scanning(server)
        yield from (server.seconds(LISTS[0]) for _ in range(5))


def pages(facts):
    giant, last = facts["giant_session"], facts["giant_session_messages"] - 50
    lists = "attention activity agents cron graph health logs memory plugins sessions skills usage"
    return {
        **{f"/{name}": f"/{name}" for name in ("", *lists.split(), "vault")},
        "A session": f"/sessions/{facts['normal_sessions'][0]}",
        "A session's calls": f"/sessions/{facts['normal_sessions'][0]}?collection=calls",
        "Last page of 5,000 messages": f"/sessions/{giant}?collection=messages&offset={last}",
        "A day": f"/usage/{giant[:4]}-{giant[4:6]}-{giant[6:8]}",
        "A model": "/usage/gpt-5",
        "A job": "/cron/000000000007",
        "A log": "/logs/agent.log",
        "A profile": "/agents/default",
        "A skill": "/skills/skill-00007",
        "A note": "/vault/Folder%2007%2FNote%2000507.md",
        "Search, rare word": f"/search?q={facts['rare_words'][0]}",
        "Search, common word": f"/search?q={facts['common_words'][0]}",
    }


def grow(report, python, homes, rounds=9):
    with ExitStack() as stack:
        servers = [stack.enter_context(portal(python, home.path)) for home in homes]
        for server in servers:
            server.rest()
        scans, during = await_scans(large := servers[-1])
        await_scans(servers[0])
        report.table("HTML pages", "Page", "First hit, ms", "Warm, ms", "Growth")
        addresses = [pages(home.facts) for home in homes]
        for name in addresses[0]:
            asks = [(server, own[name]) for server, own in zip(servers, addresses, strict=True)]
            times = [[server.seconds(path) for server, path in asks] for _ in range(rounds + 1)]
            warm = medians(times[1:])
            cells = (" / ".join(map(ms, pair)) for pair in (times[0], warm))
            report.row(name, *cells, f"{warm[-1] / warm[0]:.1f}")
        report.table("The larger home in the background", "Measure", "Figure")
        report.row("The first scans of messages, logs and reports, s", f"{scans:.0f}")
        if during:
            pair = median(during), median(idle_lists(large))
            name = "Session list during the scans / after, ms"
            report.row(name, " / ".join(map(ms, pair)), holds=pair[0] <= 2 * pair[1])
        large.rest()  # some of those pages began scans of their own
        used = large.cpu_seconds()
        time.sleep(20)
        idle = (large.cpu_seconds() - used) / 20
        report.row("Share of a core when idle, over 20 s", f"{idle:.2%}", holds=idle < IDLE_SHARE)


def raise_loopback():
    """A new network namespace starts with its loopback interface down."""
    set_flags, up_and_running = 0x8914, 0x41
    with socket.socket() as control:
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up_and_running))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--scale", type=int, choices=SCALES, help="only this home")
    parser.add_argument("--journal", choices=JOURNALS, help="only this journal mode")
    parser.add_argument("--only", choices=("prepare", "views", "waits", "grow"))
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    folder, report = arguments.folder, Report()
    python = folder / "dashboard" / "bin" / "python"
    if not python.with_name("hermes").exists():
        subprocess.run([sys.executable, "-m", "venv", folder / "dashboard"], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", PEER], check=True)
    if arguments.isolated:
        raise_loopback()
    elif prefix := without_network():
        return subprocess.run([*prefix, sys.executable, *sys.argv, "--isolated"]).returncode
    else:
        parser.error("the dashboard is run with no network, and `unshare -n` is not allowed here")
    # As after an install. Compiling would add the same time to every command, and hide the rest.
    for code in (PROJECT, first_release(folder)):
        compileall.compile_dir(code / "hermes", quiet=1)
    scales = [arguments.scale] if arguments.scale else SCALES
    homes = [prepare(folder, python, scale) for scale in scales]
    for home in homes:
        for journal in [arguments.journal] if arguments.journal else JOURNALS:
            home.use_journal(journal)
            home.warm()
            title = f"{home.scale * 100_000:,} messages, journal_mode = {journal}"
            if arguments.only in (None, "views"):
                report.table(title, "View", "Portal", "Dashboard", "Times better", "Target")
                compare_views(report, python, home)
            if arguments.only in (None, "waits"):
                report.table(title, "Search", "Portal", FIRST_RELEASE, "Times better", "Target")
                compare_first_search(report, python, home, first_release(folder))
                report.table(title, "Command", "Itself", "doctor", "Times as long", "At most")
                compare_commands(report, home)
    if arguments.only in (None, "grow"):
        grow(report, python, homes)
    return 1 if report.missed else 0


if __name__ == "__main__":
    sys.exit(main())
