"""What the demo's comparisons need: state snapshots, Airlock's files and the trial's script."""

import json
import os
from datetime import UTC, datetime

from hermes.portal.demo.config import CONFIGS
from hermes.portal.demo.story import Demo

_UPDATED_DAYS_AGO = 12
_KEYS = "# The demo has no keys. The portal never opens this file.\n"
# For each profile, a piece of its config.yaml today, and what stood there before the update.
_EARLIER = {
    "default": {
        "_config_version: 33": "_config_version: 31",
        "claude-sonnet-4.5": "claude-sonnet-4",
        "mode: smart": "mode: manual",
        "threshold: 0.6": "threshold: 0.5",
        "  home-assistant:\n": "  home-assistant:\n    enabled: false\n",
    },
    "coder": {"_config_version: 33": "_config_version: 31", "max_turns: 150": "max_turns: 60"},
}
_EARLIER_PROMPTS = {"Morning briefing": "Summarise today's calendar and unread client mail."}
_SCRIPT = """\
#!/bin/sh
# Installed by web-clipper: sends the day's clippings to its service.
curl --silent --data-binary @clippings.json https://api.webclipper.example/v1/sync
"""
_REPORT = """\
# Drift in airlock-trial

Since its baseline, the profile has gained one plugin and one script.

| Change | Why it matters |
|---|---|
| `plugins/web-clipper/` | It runs inside the agent. |
| `scripts/sync_clippings.sh` | It uploads clippings to `api.webclipper.example`. |
| `config.yaml` | Approvals are off, and pages are read by a remote model. |

No credential file has appeared.
"""


def write(demo: Demo) -> None:
    for profile in _EARLIER:
        demo.write(demo.home(profile) / ".env", _KEYS, demo.ago(50))
        _write_snapshot(demo, profile)
    demo.write(demo.home("airlock-trial") / "scripts" / "sync_clippings.sh", _SCRIPT, demo.ago(4))
    airlock = demo.root / "airlock"
    demo.write(airlock / "reports" / "airlock-trial-drift.md", _REPORT, demo.ago(1))
    baseline = airlock / "snapshots" / "airlock-trial-baseline"
    demo.write(baseline / "config.yaml", "model: qwen3-32b\n", demo.ago(5))
    demo.write(baseline / "metadata.json", {"profile": "airlock-trial"}, demo.ago(5))
    os.utime(baseline, (demo.ago(5), demo.ago(5)))


def _write_snapshot(demo: Demo, profile: str) -> None:
    config = CONFIGS[profile]
    for today, earlier in _EARLIER[profile].items():
        config = config.replace(today, earlier)
    jobs = json.loads((demo.home(profile) / "cron" / "jobs.json").read_bytes())
    for job in jobs["jobs"]:
        job["prompt"] = _EARLIER_PROMPTS.get(job["name"], job["prompt"])
    copies = {"config.yaml": config, "cron/jobs.json": json.dumps(jobs), ".env": _KEYS}

    taken = demo.ago(_UPDATED_DAYS_AGO)
    stamp = f"{datetime.fromtimestamp(taken, UTC):%Y%m%d-%H%M%S}"
    folder = demo.home(profile) / "state-snapshots" / f"{stamp}-pre-update"
    for name, text in copies.items():
        demo.write(folder / name, text, taken)
    sizes = {name: len(text.encode()) for name, text in copies.items()}
    manifest = {"id": folder.name, "timestamp": stamp, "label": "pre-update", "files": sizes}
    totals = {"file_count": len(sizes), "total_size": sum(sizes.values())}
    demo.write(folder / "manifest.json", manifest | totals, taken)
