"""Measure the portal against Hermes's own dashboard, side by side, on Linux.

    python tools/bench.py FOLDER [--rounds N]

FOLDER keeps the dashboard and the generated homes (12 GB) for the next run. The report is
Markdown. Exit 1 when a target is missed. Only the install uses the network.
"""

import argparse
import fcntl
import json
import shutil
import socket
import struct
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from bench_home import COMMON_WORD, RARE_WORD, build_home
from bench_servers import Agent, dashboard, portal
from upstream_check import without_network

PEER = "hermes-agent[web]==0.19.0"
SCALES = (1, 10)
LEAST_SECONDS = 5  # behind each median, so that quick views get many rounds
PAGE_GROWTH, IDLE_SHARE = 3, 0.01
_LIST = "/sessions.json?collection=conversations&limit=20", "/api/sessions?limit=20"
_CREATE_STORE = (
    "import hermes_state, pathlib, sys; hermes_state.SessionDB(pathlib.Path(sys.argv[1])).close()"
)


def views(facts):
    """Each view's name, our address, the dashboard's, and the target at each scale."""
    session, search = facts["normal_session"], "/search.json?domain=sessions&q="
    messages = f"/sessions/{session}.json?collection=messages&limit=500"
    return [
        ("Session list", *_LIST, (4, 10)),
        ("A session's messages", messages, f"/api/sessions/{session}/messages", (3, 3)),
        ("Search, rare word", search + RARE_WORD, f"/api/sessions/search?q={RARE_WORD}", (5, 20)),
        (
            "Search, common word",
            search + COMMON_WORD,
            f"/api/sessions/search?q={COMMON_WORD}",
            (8, 25),
        ),
        ("Usage, 30 days", "/usage.json?days=30", "/api/analytics/usage?days=30", (30, 50)),
        ("Usage, all time", "/usage.json", "/api/analytics/usage?days=36500", (30, 50)),
    ]


def pages(facts):
    giant, last = facts["giant_session"], facts["giant_session_messages"] - 50
    domains = "agents cron graph health logs memory plugins sessions skills usage vault"
    return {
        **{path: path for path in ("/", "/attention", *(f"/{each}" for each in domains.split()))},
        "A session": f"/sessions/{facts['normal_session']}",
        "Last page of 5,000 messages": f"/sessions/{giant}?collection=messages&offset={last}",
        "A day": f"/usage/{giant[:4]}-{giant[4:6]}-{giant[6:8]}",
        "A model": "/usage/gpt-5",
        "A job": "/cron/000000000007",
        "A log": "/logs/agent.log",
        "A profile": "/agents/default",
        "A skill": "/skills/skill-00007",
        "A note": "/vault/Folder%2007%2FNote%2000507.md",
        "Search, rare word": f"/search?q={RARE_WORD}",
        "Search, common word": f"/search?q={COMMON_WORD}",
    }


class Report:
    def __init__(self):
        self.missed = 0

    def table(self, title, *headings):
        print(f"\n### {title}\n\n| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")

    def row(self, *cells, holds=True):
        self.missed += not holds
        print(f"| {' | '.join(map(str, cells))}{'' if holds else ' MISSED'} |", flush=True)


def ms(seconds):
    return f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f}"


def prepare(folder, python, scale):
    """The portal's home and the dashboard's copy of it, which the dashboard writes to."""
    home, copy, template = folder / f"home{scale}", folder / f"peer{scale}", folder / "template.db"
    if not (home / "expected.json").exists():
        shutil.rmtree(home, ignore_errors=True)
        env = {"HOME": str(folder), "HERMES_HOME": str(folder / "scratch")}
        subprocess.run([python, "-c", _CREATE_STORE, template], env=env, check=True)
        (home / "expected.json").write_text(json.dumps(build_home(template, home, scale)))
    if not (copy / "complete").exists():
        shutil.copytree(home, copy, dirs_exist_ok=True)
        (copy / "complete").touch()
    return home, copy, json.loads((home / "expected.json").read_text())


def compare(report, python, home, copy, facts, column, rounds):
    starts = []
    for _ in range(5):
        with dashboard(python, copy) as theirs:
            pass
        with portal(python, home) as ours:
            starts.append((ours.start_seconds, theirs.start_seconds))
    with ExitStack() as stack:
        agents = [stack.enter_context(closing(Agent(each))) for each in (home, copy)]
        theirs = stack.enter_context(dashboard(python, copy))
        ours = stack.enter_context(portal(python, home))

        def medians(paths, live):
            times = [], []
            enough = time.monotonic() + LEAST_SECONDS
            while len(times[0]) < rounds or time.monotonic() < enough:
                for server, agent, path, own in zip(
                    (ours, theirs), agents, paths, times, strict=True
                ):
                    if live:
                        agent.commit()
                    own.append(server.seconds(path))
            return median(times[0]), median(times[1])

        def row(name, first, repeated, live, target, show=ms):
            ratio = live[1] / live[0]
            both = [" / ".join(map(show, pair)) if pair else "" for pair in (first, repeated, live)]
            report.row(name, *both, f"{ratio:,.1f}", target[column], holds=ratio >= target[column])

        for name, *paths, target in views(facts):
            first = ours.seconds(paths[0]), theirs.seconds(paths[1])
            ours.rest()
            theirs.rest()
            row(f"{name}, ms", first, medians(paths, False), medians(paths, True), target)
        row("Start to first answer, ms", (), (), [*map(median, zip(*starts, strict=True))], (5, 5))
        gaps = [
            [
                1 / server.per_second(path, agent.commit if live else dict)
                for server, agent, path in zip((ours, theirs), agents, _LIST, strict=True)
            ]
            for live in (False, True)
        ]
        row("Lists a second, 8 connections", (), *gaps, (5, 10), lambda gap: f"{1 / gap:,.0f}")
        peaks = ours.peak_bytes(), theirs.peak_bytes()
        row("Peak memory, MB", (), (), peaks, (2, 2), lambda size: f"{size / 1e6:.0f}")


def is_scanning(server):
    return json.loads(server.get("/attention.json"))["collections"][0]["values"]["pending"]


def grow(report, python, homes, rounds):
    with ExitStack() as stack:
        servers = [stack.enter_context(portal(python, home)) for home, _, _ in homes]
        large, during = servers[-1], []
        while is_scanning(large):
            during += [large.seconds(_LIST[0]) for _ in range(5)]
            time.sleep(1)
        while is_scanning(servers[0]):
            time.sleep(1)
        report.table("HTML pages", "Page", "First hit, ms", "Warm, ms", "Growth", "At most")
        addresses = [pages(facts) for _, _, facts in homes]
        for name in addresses[0]:
            asks = [(server, own[name]) for server, own in zip(servers, addresses, strict=True)]
            times = [[server.seconds(path) for server, path in asks] for _ in range(rounds + 1)]
            warm = [median(own) for own in zip(*times[1:], strict=True)]
            cells = (" / ".join(map(ms, each)) for each in (times[0], warm))
            growth = warm[-1] / warm[0]
            report.row(name, *cells, f"{growth:.1f}", PAGE_GROWTH, holds=growth <= PAGE_GROWTH)
        report.table("The larger home in the background", "Measure", "Figure")
        after = median(large.seconds(_LIST[0]) for _ in range(rounds))
        if during:
            report.row(
                "Session list during the secret scan / after, ms",
                f"{ms(median(during))} / {ms(after)}",
            )
        time.sleep(10)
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
    parser.add_argument("--rounds", type=int, default=9, help="the fewest requests for a median")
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
    homes = [prepare(folder, python, scale) for scale in SCALES]
    for column, (scale, home) in enumerate(zip(SCALES, homes, strict=True)):
        headings = "Portal / dashboard", "First hit", "Repeated", "Live", "Times better", "Target"
        report.table(f"{scale * 100_000:,} messages", *headings)
        compare(report, python, *home, column, arguments.rounds)
    grow(report, python, homes, arguments.rounds)
    return 1 if report.missed else 0


if __name__ == "__main__":
    sys.exit(main())
