"""Compare the portal's verdicts with those of Hermes's own code, on small generated homes.

Each other module here is one subject, and offers:

    scenes(dice)      yields a `Scene` for each home, from a seeded `random.Random`
    hermes_says(ask)  runs in Hermes's interpreter, with $HERMES_HOME at the scene: {label: verdict}
    portal_says(get, ask)  the same labels, from `get("/page.json")`; UNKNOWN if files cannot tell
    PRELOAD           optional: modules that keep nothing of a home but its path when imported

A subject imports Hermes only inside `hermes_says`, and never imports the portal. Unless a scene
has a gateway_state.json, the portal's copy of it gets one that names the release under test.
"""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

UNKNOWN = "unknown"


@dataclass(frozen=True)
class Scene:
    name: str
    files: Mapping[str, str | bytes]  # by path below the home; "{home}" in text is its path
    ask: Any = None  # JSON that both sides are given
    env: Mapping[str, str] = field(default_factory=dict)  # "{home}" here too
    only_on: str = ""  # a release, such as "0.22"; blank for all


def subjects() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if module.name != "run"]
