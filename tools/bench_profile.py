"""Where the time of a request goes. `bench.py --only profile` runs this as a process of its own.

It reads addresses, one a line, and answers each with the seconds spent in every part of the work.
The first answer includes the imports.
"""

import json
import signal
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path

# The innermost call that lies in one of these files decides.
PARTS = {
    "Imports": ("<frozen importlib",),
    "SQLite": ("sources/sqlite.py",),
    "Masking": ("text/mask.py", "text/secret_", "text/aliases.py"),
    "JSON": ("portal/render/",),
    "Readers": ("portal/store/", "/reader"),
    "Records": ("portal/domains/", "portal/pages/", "portal/server/"),
}
_INTERVAL = 0.0005


def part_of(frame):
    files = []
    while frame:
        files.append(frame.f_code.co_filename)
        frame = frame.f_back
    if any(PARTS["Imports"][0] in each for each in files):
        return "Imports"
    found = (name for file in files for name, own in PARTS.items() if any(e in file for e in own))
    return next(found, "Records")


def sampled(work):
    """A sample waits for a call into SQLite to end, so each stands for all the time before it."""
    seconds, last = Counter(), time.perf_counter()

    def sample(_signal, frame):
        nonlocal last
        took = time.perf_counter() - last
        seconds[part_of(frame)] += took
        last = time.perf_counter()
        signal.setitimer(signal.ITIMER_REAL, _INTERVAL)

    signal.signal(signal.SIGALRM, sample)
    signal.setitimer(signal.ITIMER_REAL, _INTERVAL)
    work()
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    return seconds


def main():
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    apps = []

    def answer(path):
        from hermes.portal import cli, domains

        if not apps:
            registry = domains.default_registry(sys.argv[1])
            apps.append(cli.App(registry, cli.favorites_of(registry, None, no_state=True)))
        if (status := apps[0].answer(cli.Request("GET", path)).status) != 200:
            raise RuntimeError(f"{path} answered {status}")

    for line in sys.stdin:
        print(json.dumps(sampled(partial(answer, line.strip()))), flush=True)


if __name__ == "__main__":
    main()
