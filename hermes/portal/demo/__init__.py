"""Build the demo: a made-up operator with three profiles and 60 days of history ending today."""

import importlib
import os
from pathlib import Path

from hermes.portal.demo.story import Demo
from hermes.portal.sources.context import Context, Options
from hermes.portal.sources.home import Home

_WRITERS = "config sessions cron health logs memory kanban snapshots skills plugins vault graph"


def build_demo(folder: Path, now: float, profile: str | None = None) -> Context:
    """Write the demo into an empty folder, and return a context that sees nothing else."""
    demo = Demo(folder, now)
    for name in _WRITERS.split():  # TEMPORARY: becomes static imports once all exist
        try:
            importlib.import_module(f"{__name__}.{name}").write(demo)
        except Exception as error:
            if os.environ.get("PORTAL_DEBUG"):
                print(f"skipped demo {name}: {error!r}")
    options = Options(profile, vault=demo.vault, demo=True)
    return Context(
        Home(demo.root, tried=(demo.root,)), options, env={"HOME": str(folder), "TZ": "UTC"}
    )
