"""Build the demo: a made-up operator with three profiles and 60 days of history ending today."""

from pathlib import Path

from hermes.portal.demo import (
    calls,
    config,
    cron,
    graph,
    health,
    kanban,
    logs,
    memory,
    plugins,
    sessions,
    skills,
    snapshots,
    vault,
)
from hermes.portal.demo.story import Demo
from hermes.portal.sources.context import Context, Options
from hermes.portal.sources.home import Home

_WRITERS = (
    config,
    sessions,
    calls,
    cron,
    health,
    logs,
    memory,
    kanban,
    skills,
    plugins,
    snapshots,
    vault,
    graph,
)


def build_demo(folder: Path, now: float, profile: str | None = None) -> Context:
    """Write the demo into an empty folder, and return a context that sees nothing else."""
    demo = Demo(folder, now)
    for writer in _WRITERS:
        writer.write(demo)
    options = Options(profile, vault=demo.vault, demo=True)
    home, env = Home(demo.root, tried=(demo.root,)), {"HOME": str(folder), "TZ": "UTC"}
    # No agent keeps the demo's jobs and heartbeats going, so its clock stands still.
    return Context(home, options, env, lambda: now)
