"""The facts that every part of the demo shares, and each profile's settings."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from hermes.portal.text.times import DAY

DAYS = 60
PROFILES = ("default", "coder", "airlock-trial")


class Job(NamedTuple):
    """A daily cron job, or a weekly one when it has a `weekday` (0 is Monday)."""

    id: str
    profile: str
    name: str
    prompt: str
    hour: int
    skill: str
    weekday: int | None = None


JOBS = (
    Job(
        "a41f09c27be3",
        "default",
        "Morning briefing",
        "Summarise today's calendar, unread client mail and the weather.",
        7,
        "daily-briefing",
    ),
    Job(
        "5c7d1e80f2a6",
        "default",
        "Backup check",
        "Check last night's backup of the NAS and report anything odd.",
        5,
        "backup-audit",
    ),
    Job(
        "e93b6a4d0c18",
        "default",
        "Invoice reminders",
        "List invoices more than 14 days overdue and draft a reminder for each.",
        9,
        "invoice-chaser",
        weekday=0,
    ),
    Job(
        "17b8c3f5d942",
        "coder",
        "Dependency audit",
        "Audit Tidewater's dependencies and open an issue for each advisory.",
        3,
        "dependency-audit",
    ),
)


class LogLine(NamedTuple):
    at: float
    level: str
    logger: str
    message: str
    session: str = ""


@dataclass(frozen=True)
class Demo:
    """Where the demo goes, and the moment at which its history ends."""

    folder: Path
    now: float
    logs: dict[str, list[LogLine]] = field(default_factory=dict)  # by profile, to be written last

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
        return [
            at for at in slots if job.weekday in (None, utc(at).weekday()) and at + 120 < self.now
        ]

    def log(self, profile: str, *lines: LogLine) -> None:
        self.logs.setdefault(profile, []).extend(lines)

    def write(self, path: Path, content: object, days_ago: float = 0) -> None:
        """Write text and bytes as they are, and anything else as JSON."""
        path.parent.mkdir(parents=True, exist_ok=True)
        data = content if isinstance(content, str | bytes) else json.dumps(content, indent=2)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        if days_ago:
            os.utime(path, (self.ago(days_ago), self.ago(days_ago)))


@contextmanager
def new_store(path: Path, schema: str) -> Iterator[sqlite3.Connection]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(f"PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; {schema}")
        yield db


def insert(db: sqlite3.Connection, table: str, *values: object, **named: object) -> None:
    """One row: all of its values in order, or some by name."""
    columns, values = f"({', '.join(named)})" if named else "", (*values, *named.values())
    db.execute(f"INSERT INTO {table} {columns} VALUES ({', '.join('?' * len(values))})", values)


def utc(moment: float) -> datetime:
    return datetime.fromtimestamp(moment, UTC)


def jobs_of(profile: str) -> list[Job]:
    return [job for job in JOBS if job.profile == profile]


def run_session_id(job: Job, began: float) -> str:
    return f"cron_{job.id}_{utc(began):%Y%m%d_%H%M%S}"


CONFIGS = {
    "default": """\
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
timezone: UTC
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
      Authorization: Bearer ${HOME_ASSISTANT_TOKEN}
plugins:
  enabled: [calendar-sync, feedback]
platform_toolsets:
  cli: [hermes-cli, calendar-sync]
  telegram: [hermes-telegram]
known_plugin_toolsets:
  cli: [calendar-sync]
  telegram: [calendar-sync]
""",
    "coder": """\
_config_version: 50
model:
  default: claude-opus-4.5
  provider: anthropic
fallback_providers:
  - provider: openai-api
    model: gpt-5
timezone: UTC
agent:
  max_turns: 150
terminal:
  backend: docker
mcp_servers:
  github:
    command: github-mcp-server
    args: [stdio]
""",
    "airlock-trial": """\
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
timezone: UTC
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
        demo.write(demo.home(name) / "config.yaml", config, 2)
        demo.write(demo.home(name) / "profile.yaml", f"description: {_DESCRIPTIONS[name]}\n")
