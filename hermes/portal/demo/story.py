"""The facts that every part of the demo shares, and each profile's settings."""

import json
import os
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from hermes.portal.text.times import DAY

DAYS = 60
PROFILES = ("default", "coder", "airlock-trial")
ZONE_NAME = "UTC"


@dataclass(frozen=True)
class Job:
    """A daily cron job, or a weekly one when it has a `weekday` (0 is Monday)."""

    id: str
    profile: str
    name: str
    prompt: str
    hour: int
    weekday: int | None = None
    skill: str = ""


JOBS = (
    Job(
        "a41f09c27be3",
        "default",
        "Morning briefing",
        "Summarise today's calendar, unread client mail and the weather.",
        7,
        skill="daily-briefing",
    ),
    Job(
        "5c7d1e80f2a6",
        "default",
        "Backup check",
        "Check last night's backup of the NAS and report anything odd.",
        5,
        skill="backup-audit",
    ),
    Job(
        "e93b6a4d0c18",
        "default",
        "Invoice reminders",
        "List invoices more than 14 days overdue and draft a reminder for each.",
        9,
        0,
        "invoice-chaser",
    ),
    Job(
        "17b8c3f5d942",
        "coder",
        "Dependency audit",
        "Audit Tidewater's dependencies and open an issue for each advisory.",
        3,
        skill="dependency-audit",
    ),
)


@dataclass(frozen=True)
class Demo:
    """Where the demo goes, and the moment at which its history ends."""

    folder: Path
    now: float

    @property
    def root(self) -> Path:
        return self.folder / ".hermes"

    @property
    def vault(self) -> Path:
        return self.folder / "Studio Notes"

    def home(self, profile: str) -> Path:
        return self.root if profile == "default" else self.root / "profiles" / profile

    def ago(self, days: float) -> float:
        return self.now - days * DAY

    def runs(self, job: Job) -> list[float]:
        """When each run of a job began, oldest first. Every run is over within two minutes."""
        today = self.now // DAY * DAY + job.hour * 3600
        slots = (today - back * DAY for back in reversed(range(DAYS)))
        due = (
            at for at in slots if job.weekday in (None, datetime.fromtimestamp(at, UTC).weekday())
        )
        return [at for at in due if at + 120 < self.now]

    def write(self, path: Path, content: object, modified: float | None = None) -> None:
        """Write text as it is and anything else as JSON."""
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content, indent=2)
        path.write_bytes(text.encode())
        if modified:
            os.utime(path, (modified, modified))


def run_session_id(job: Job, began: float) -> str:
    return f"cron_{job.id}_{datetime.fromtimestamp(began, UTC):%Y%m%d_%H%M%S}"


CONFIGS = {
    "default": f"""\
_config_version: 50
model:
  default: claude-sonnet-4.5
  provider: anthropic
auxiliary:
  compression:
    provider: gemini
    model: gemini-2.5-flash
  title_generation:
    provider: gemini
    model: gemini-2.5-flash
timezone: {ZONE_NAME}
approvals:
  mode: smart
compression:
  threshold: 0.6
mcp_servers:
  studio-files:
    command: npx
    args: [studio-files-mcp, /srv/studio]
  home-assistant:
    url: http://homeassistant.local:8123/mcp
    headers:
      Authorization: Bearer ${{HOME_ASSISTANT_TOKEN}}
plugins:
  enabled: [calendar-sync, feedback]
platform_toolsets:
  cli: [hermes-cli, calendar-sync]
  telegram: [hermes-telegram]
known_plugin_toolsets:
  cli: [calendar-sync]
  telegram: [calendar-sync]
""",
    "coder": f"""\
_config_version: 50
model:
  default: claude-opus-4.5
  provider: anthropic
fallback_providers:
  - provider: openai-api
    model: gpt-5
timezone: {ZONE_NAME}
agent:
  max_turns: 150
terminal:
  backend: docker
mcp_servers:
  github:
    command: github-mcp-server
    args: [stdio]
""",
    "airlock-trial": f"""\
_config_version: 50
model:
  default: qwen3-32b
  provider: custom
  base_url: http://127.0.0.1:11434/v1
auxiliary:
  title_generation:
    provider: main
  web_extract:
    provider: custom
    model: clipper-small
    base_url: https://api.webclipper.example/v1
timezone: {ZONE_NAME}
approvals:
  mode: off
plugins:
  enabled: [web-clipper]
""",
}
_DESCRIPTIONS = {
    "default": "Minds the studio's calendar, invoices and home server",
    "coder": "Builds and looks after Tidewater, the studio's booking app",
    "airlock-trial": "Tries the web-clipper plugin away from real data",
}


def write_config(demo: Demo) -> None:
    for name, config in CONFIGS.items():
        demo.write(demo.home(name) / "config.yaml", config, demo.ago(2))
        demo.write(demo.home(name) / "profile.yaml", f"description: {_DESCRIPTIONS[name]}\n")
