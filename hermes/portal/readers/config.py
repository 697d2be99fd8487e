"""Read a profile's config.yaml. It can hold keys, so callers ask for named settings only."""

import os
import time
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from hermes.core import yaml_subset
from hermes.portal.readers.values import as_mapping, as_text
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files
from hermes.portal.sources.home import Profile
from hermes.portal.text.times import Zone

MAX_CONFIG_BYTES = 2_000_000


@dataclass(frozen=True)
class Config:
    """A missing file is an empty config. An invalid one is too, as in Hermes, with a `problem`."""

    path: Path
    settings: dict[Any, Any] = field(default_factory=dict, repr=False)
    problem: Unreadable | None = None

    def get(self, dotted_key: str) -> Any:
        """The value at `a.b.c`, or None when any section on the way is absent or null."""
        value: Any = self.settings
        for key in dotted_key.split("."):
            value = as_mapping(value).get(key)
        return value


def read_config(context: Context, folder: Path) -> Config:
    """The config of a profile, or of one of its state snapshots."""
    path = _config_path(folder)
    try:
        return context.cached(path, _parse)
    except Unreadable as error:
        return Config(path, problem=None if error.missing else error)


def zone_of(context: Context, profile: Profile | None = None) -> Zone:
    """`$HERMES_TIMEZONE`, else the profile's `timezone`, else the machine's zone."""
    profile = profile or context.profile(context.default_profile)
    configured = read_config(context, profile.path if profile else context.root).get("timezone")
    name = context.env.get("HERMES_TIMEZONE", "").strip() or as_text(configured).strip()
    return context.shared(("zone", name), lambda: _named_zone(name) or machine_zone(context))


@lru_cache(maxsize=256)
def _config_path(folder: Path) -> Path:
    return folder / "config.yaml"


def _parse(files: Files, path: Path) -> Config:
    try:
        settings = yaml_subset.load(files.read_text(path, MAX_CONFIG_BYTES))
    except ValueError as error:
        return Config(path, problem=Unreadable(path, f"it is not valid YAML ({error})"))
    if settings is not None and not isinstance(settings, dict):
        return Config(path, problem=Unreadable(path, "it is not a mapping of settings"))
    return Config(path, settings or {})


def _named_zone(name: str) -> Zone | None:
    try:
        return Zone(name, ZoneInfo(name)) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None


def machine_zone(context: Context) -> Zone:
    linked = os.path.realpath("/etc/localtime").partition("zoneinfo/")[2]
    name = context.env.get("TZ", linked).lstrip(":")
    return _named_zone(name) or Zone(time.tzname[0], None)
