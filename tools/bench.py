"""Measure the portal against Hermes's own dashboard, side by side, on Linux.

    python tools/bench.py FOLDER [--scale 1|10] [--only prepare|compare|profile|grow]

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
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from bench_home import COMMON_WORDS, RARE_WORDS, ROUNDS, build_home
from bench_profile import PARTS
from bench_servers import LISTS, Agent, dashboard, portal
from harness import run_portal
from upstream_check import without_network

PEER = "hermes-agent[web]==0.19.0"
SCALES = (1, 10)
PAGE_GROWTH, IDLE_SHARE, SCAN_SECONDS = 3, 0.01, 30
POLL_SECONDS = 3
_CREATE_STORE = (
    "import hermes_state, pathlib, sys; hermes_state.SessionDB(pathlib.Path(sys.argv[1])).close()"
)


def views(facts):
    """Each view's name, both servers' addresses for each round, and the target at each scale.

    No view asks for a chat, word or period twice. The dashboard searches only one profile.
    """

    def rounds(ours, theirs, values):
        return [(ours.format(each), theirs.format(each)) for each in values[1 : ROUNDS + 1]]

    search = "/search.json?domain=sessions&q={}", "/api/sessions/search?q={}"
    own = search[0] + "&profile=default", search[1]
    messages = "/sessions/{}.json?collection=messages&limit=500", "/api/sessions/{}/messages"
    usage = "/usage.json?days={}", "/api/analytics/usage?days={}"
    return [
        ("Session list", [LISTS] * ROUNDS, (5, 12)),
        ("A transcript not opened before", rounds(*messages, facts["normal_sessions"]), (3, 3)),
        ("Search, a rare word", rounds(*search, RARE_WORDS), (5, 15)),
        ("Search, a common word", rounds(*search, COMMON_WORDS), (8, 25)),
        ("A rare word in one profile", rounds(*own, RARE_WORDS), ("", "")),
        ("A common word in one profile", rounds(*own, COMMON_WORDS), ("", "")),
        ("Usage, about 30 days", rounds(*usage, range(22, 99)), (30, 50)),
    ]


def pages(facts):
    giant, last = facts["giant_session"], facts["giant_session_messages"] - 50
    domains = "agents cron graph health logs memory plugins sessions skills usage vault"
    return {
        **{
            path: path
            for path in ("/", "/attention", "/activity", *(f"/{each}" for each in domains.split()))
        },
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
        "Search, rare word": f"/search?q={RARE_WORDS[0]}",
        "Search, common word": f"/search?q={COMMON_WORDS[0]}",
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


def compare(report, python, home, copy, facts, column):
    def row(name, pair, targets, show=ms):
        ratio, target = pair[1] / pair[0], targets[column]
        report.row(name, *map(show, pair), f"{ratio:,.1f}", target, holds=ratio >= (target or 0))

    starts = []
    for _ in range(5):
        with dashboard(python, copy) as theirs:
            pass
        with portal(python, home) as ours:
            starts.append((ours.start_seconds, theirs.start_seconds))
    row("Launch to the first session list, ms", medians(starts), (4, 3))
    with ExitStack() as stack:
        agents = [stack.enter_context(closing(Agent(each))) for each in (home, copy)]
        servers = [
            stack.enter_context(portal(python, home)),
            stack.enter_context(dashboard(python, copy)),
        ]

        def timed(side, path):
            agents[side].commit()
            return servers[side].seconds(path)

        for name, rounds, targets in views(facts):
            for server in servers:
                server.rest()
            times = [[timed(side, path) for side, path in enumerate(paths)] for paths in rounds]
            row(f"{name}, ms", medians(times), targets)
        peaks = [server.peak_bytes() for server in servers]
        row("Peak memory, MB", peaks, (2, 2), lambda size: f"{size / 1e6:.0f}")
        await_scans(servers[0])
        peaks[0] = servers[0].peak_bytes()
        cells = (f"{each / 1e6:.0f}" for each in peaks)
        report.row("The same after every scan, MB", *cells, f"{peaks[1] / peaks[0]:.1f}", "")
        one, many = (servers[0].per_second("/sessions.json", dict, each) for each in (1, 100))
        cells = f"{one:,.0f} / {many:,.0f}", "", f"{many / one:.2f}", 0.5
        report.row("Lists a second, 1 / 100 connections", *cells, holds=many >= one / 2)


def profile(report, python, home, facts):
    with portal(python, home):
        pass  # so that the launch below finds its files in memory
    command = [python, Path(__file__).with_name("bench_profile.py"), home]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with closing(Agent(home)) as agent, subprocess.Popen(command, **pipes) as sampler:

        def shares(paths):
            seconds = Counter()
            for path in paths:
                agent.commit()
                print(path, file=sampler.stdin, flush=True)
                seconds.update(json.loads(sampler.stdout.readline()))
            return [f"{seconds[each] / seconds.total():.0%}" for each in PARTS]

        report.row("Launch", *shares(LISTS[:1]))
        session = facts["normal_sessions"][0]
        shares(["/usage.json", f"/sessions/{session}.json", "/search.json?domain=sessions&q=none"])
        time.sleep(10)  # for the scans that these began
        for name, rounds, _ in views(facts):
            report.row(name, *shares(ours for ours, _ in rounds))


def medians(rounds):
    return [median(side) for side in zip(*rounds, strict=True)]


def scans_at_work(server):
    """Whether messages are still read for secrets or activity, and whether anything is."""
    secrets, actions, attention = (
        json.loads(server.get(path))["collections"][0]
        for path in (
            "/sessions.json?collection=secrets&profile=*&limit=1",
            "/activity.json?collection=actions&since=all&limit=1",
            "/attention.json?limit=1",
        )
    )
    in_messages = actions["incomplete"] or any("transcripts" in e for e in secrets["notes"])
    return bool(in_messages), bool(in_messages or attention["values"]["pending"])


def await_scans(server):
    """Ask as an open page does. Return when the messages and all else were read, and list times."""
    began, messages, lists = time.perf_counter(), 0, []
    while any(at_work := scans_at_work(server)):
        lists += [server.seconds(LISTS[0]) for _ in range(5)]
        time.sleep(POLL_SECONDS)
        messages = time.perf_counter() - began if at_work[0] else messages
    return messages, time.perf_counter() - began, lists


def idle_lists(server):
    """In the same rhythm as during the scans."""
    for _ in range(5):
        time.sleep(POLL_SECONDS)
        scans_at_work(server)
        yield from (server.seconds(LISTS[0]) for _ in range(5))


def command_seconds(command, home):
    began = time.perf_counter()
    done = run_portal(command, "--hermes-home", home, "--vault", home / "vault")
    if not done.stdout:
        raise RuntimeError(f"{command} printed nothing: {done.stderr}")
    return time.perf_counter() - began


def grow(report, python, homes, rounds=9):
    with ExitStack() as stack:
        servers = [stack.enter_context(portal(python, home)) for home, _, _ in homes]
        for server in servers:
            server.rest()
        messages, everything, during = await_scans(large := servers[-1])
        await_scans(servers[0])
        report.table("HTML pages", "Page", "First hit, ms", "Warm, ms", "Growth", "At most")
        addresses = [pages(facts) for _, _, facts in homes]
        for name in addresses[0]:
            asks = [(server, own[name]) for server, own in zip(servers, addresses, strict=True)]
            times = [[server.seconds(path) for server, path in asks] for _ in range(rounds + 1)]
            warm = medians(times[1:])
            cells = (" / ".join(map(ms, each)) for each in (times[0], warm))
            growth = warm[-1] / warm[0]
            report.row(name, *cells, f"{growth:.1f}", PAGE_GROWTH, holds=growth <= PAGE_GROWTH)
        report.table("The larger home in the background", "Measure", "Figure")
        name = "First scan of the messages, for secrets and activity, s"
        report.row(name, f"{messages:.0f}", holds=messages <= SCAN_SECONDS)
        report.row("Every first scan, logs and reports included, s", f"{everything:.0f}")
        if during:
            pair = median(during), median(idle_lists(large))
            name = "Session list during the scan / after, ms"
            report.row(name, " / ".join(map(ms, pair)), holds=pair[0] <= 2 * pair[1])
        time.sleep(10)
        used = large.cpu_seconds()
        time.sleep(20)
        idle = (large.cpu_seconds() - used) / 20
        report.row("Share of a core when idle, over 20 s", f"{idle:.2%}", holds=idle < IDLE_SHARE)
    report.table("Commands", "Command", "Smaller / larger, s", "Growth")
    for command in ("check", "digest", "doctor"):
        took = [command_seconds(command, home) for home, _, _ in homes]
        report.row(command, " / ".join(f"{e:.1f}" for e in took), f"{took[-1] / took[0]:.1f}")


def raise_loopback():
    """A new network namespace starts with its loopback interface down."""
    set_flags, up_and_running = 0x8914, 0x41
    with socket.socket() as control:
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up_and_running))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--scale", type=int, choices=SCALES, help="only this home")
    parser.add_argument("--only", choices=("prepare", "compare", "profile", "grow"))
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
    scales = [arguments.scale] if arguments.scale else SCALES
    homes = [prepare(folder, python, scale) for scale in scales]
    for scale, home in zip(scales, homes, strict=True):
        if arguments.only in (None, "compare"):
            headings = "View", "Portal", "Dashboard", "Times better", "Target"
            report.table(f"{scale * 100_000:,} messages", *headings)
            compare(report, python, *home, SCALES.index(scale))
        if arguments.only in (None, "profile"):
            report.table(f"Where the time goes at {scale * 100_000:,} messages", "View", *PARTS)
            profile(report, python, home[0], home[2])
    if arguments.only in (None, "grow"):
        grow(report, python, homes)
    return 1 if report.missed else 0


if __name__ == "__main__":
    sys.exit(main())
