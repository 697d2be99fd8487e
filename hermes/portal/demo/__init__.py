"""Build the demo: a made-up operator with three profiles and 60 days of history ending today."""

from pathlib import Path

from hermes.portal.demo import (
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
    cron,
    health,
    logs,
    memory,
    kanban,
    snapshots,
    skills,
    plugins,
    vault,
    graph,
)


def build_demo(folder: Path, now: float, profile: str | None = None) -> Context:
    """Write the demo into an empty folder, and return a context that sees nothing else."""
    demo = Demo(folder, now)
    for writer in _WRITERS:
        writer.write(demo)
    options = Options(profile, vault=demo.vault, demo=True)
    return Context(Home(demo.root, tried=(demo.root,)), options, {"HOME": str(folder), "TZ": "UTC"})
