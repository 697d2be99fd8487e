"""Build the demo: a made-up operator with three profiles and 60 days of history ending today."""

from pathlib import Path

from hermes.portal.demo import agents, cron, gateway, graph, memory, sessions, skills, story, vault
from hermes.portal.demo.story import Demo
from hermes.portal.sources.context import Context, Options
from hermes.portal.sources.home import Home

_WRITERS = (
    story.write_config,
    sessions.write_sessions,
    cron.write_jobs,
    gateway.write_gateways,
    gateway.write_logs,
    memory.write_memory,
    agents.write_kanban,
    skills.write_skills,
    skills.write_plugins,
    agents.write_snapshots,
    vault.write_vault,
    graph.write_graph,
)


def build_demo(folder: Path, now: float, profile: str | None = None) -> Context:
    """Write the demo into an empty folder, and return a context that sees nothing else."""
    demo = Demo(folder, now)
    for write in _WRITERS:
        write(demo)
    options = Options(profile, vault=demo.vault, demo=True)
    home, env = Home(demo.root, tried=(demo.root,)), {"HOME": str(folder), "TZ": "UTC"}
    # No agent keeps the demo's jobs and heartbeats going, so its clock stands still.
    return Context(home, options, env, lambda: now)
