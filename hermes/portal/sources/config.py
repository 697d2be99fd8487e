"""Read a profile's config.yaml. It can hold keys, so callers ask for named settings only."""

import os
import time
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from hermes.core import yaml_subset
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, decode, signature
from hermes.portal.sources.home import Profile
from hermes.portal.sources.release import Release, release_of
from hermes.portal.text.times import Zone
from hermes.portal.text.values import as_mapping, as_text

MAX_CONFIG_BYTES = 2_000_000
MANAGED_FOLDER = "/etc/hermes"


@dataclass(frozen=True)
class Config:
    """A missing file is an empty config. An invalid one is too, as in Hermes, with a `problem`."""

    path: Path
    settings: dict[Any, Any] = field(default_factory=dict, repr=False)
    problem: Unreadable | None = None
    managed: "Config | None" = None  # an administrator's file, already merged into `settings`
    release: Release = field(default_factory=Release)  # only where a reader has asked for it

    @property
    def changed_at(self) -> float | None:
        """When either file was last written."""
        stamps = (signature(config.path) for config in (self, self.managed) if config)
        return max((stamp.modified for stamp in stamps if stamp), default=None)

    def is_managed(self, dotted_key: str) -> bool:
        return bool(self.managed and self.managed.get(dotted_key) is not None)

    def get(self, dotted_key: str) -> Any:
        """The value at `a.b.c`, or None when any section on the way is absent or null."""
        value: Any = self.settings
        for key in dotted_key.split("."):
            value = as_mapping(value).get(key)
        return value

    def section(self, dotted_key: str) -> dict[Any, Any]:
        return as_mapping(self.get(dotted_key))

    def text(self, dotted_key: str) -> str:
        return as_text(self.get(dotted_key)).strip()


def read_config(context: Context, folder: Path) -> Config:
    """The config of a profile, or of one of its state snapshots, under the managed one."""
    return under_managed(context, _read(context, _config_path(folder), folder), folder)


def under_managed(context: Context, own: Config, folder: Path) -> Config:
    path = _config_path(context.env.get("HERMES_MANAGED_DIR", "").strip() or MANAGED_FOLDER)
    if not signature(path) or context.options.demo:
        return own
    if any(home.copy and folder.is_relative_to(home.root) for home in context.settings().homes):
        return own
    managed = _read(context, path, folder)
    return Config(own.path, _merged(own.settings, managed.settings), own.problem, managed)


def zone_of(context: Context, profile: Profile | None = None) -> Zone:
    """`$HERMES_TIMEZONE`, else the profile's `timezone`, else the machine's zone."""
    profile = profile or context.profile(context.default_profile)
    name = zone_name(context, read_config(context, profile.path if profile else context.root))
    return context.shared(("zone", name), lambda: named_zone(name) or machine_zone(context))


def zone_name(context: Context, config: Config) -> str:
    return context.env.get("HERMES_TIMEZONE", "").strip() or config.text("timezone")


@lru_cache(maxsize=256)
def _config_path(folder: Path | str) -> Path:
    return Path(folder, "config.yaml")


def _read(context: Context, path: Path, folder: Path) -> Config:
    try:
        old, new = context.cached(path, _both_readings)
    except Unreadable as error:
        return Config(path, problem=None if error.missing else error)
    if new is old:
        return old
    owners = [profile for profile in context.profiles() if folder.is_relative_to(profile.path)]
    release = release_of(context, owners[-1]) if owners else Release()
    chosen, other = (new, old) if release.has_new_rules else (old, new)
    return other if chosen.problem and not release.is_checked else chosen


def _both_readings(files: Files, path: Path) -> tuple[Config, Config]:
    """As 0.19 and 0.22 read it. They seldom differ, and only then is the release looked up."""
    old, new = parse_config(files, path, False), parse_config(files, path, True)
    is_same = old.settings == new.settings and bool(old.problem) == bool(new.problem)
    return old, old if is_same else new


def parse_config(files: Files, path: Path, has_new_rules: bool) -> Config:
    data = files.read_bytes(path, MAX_CONFIG_BYTES)
    try:
        data.decode()
        settings = yaml_subset.load(decode(data), ruamel=has_new_rules)
    except UnicodeDecodeError:
        cause = "it is not saved as UTF-8, so Hermes uses none of its settings"
        return Config(path, problem=Unreadable(path, cause, advice="Save the file as UTF-8."))
    except ValueError as error:
        return Config(path, problem=Unreadable(path, f"it is not valid YAML ({error})"))
    if settings is not None and not isinstance(settings, dict):
        return Config(path, problem=Unreadable(path, "it is not a mapping of settings"))
    return Config(path, settings or {})


def _merged(own: dict[Any, Any], managed: dict[Any, Any]) -> dict[Any, Any]:
    """Sections merge key by key, and an empty one changes nothing. Lists are replaced whole."""
    merged = dict(own)
    for key, value in managed.items():
        is_section = isinstance(own.get(key), dict) and isinstance(value, dict | None)
        merged[key] = _merged(own[key], value or {}) if is_section else value
    return merged


def named_zone(name: str) -> Zone | None:
    try:
        return Zone(name, ZoneInfo(name)) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None


def machine_zone(context: Context) -> Zone:
    linked = os.path.realpath("/etc/localtime").partition("zoneinfo/")[2]
    name = context.env.get("TZ", linked).lstrip(":")
    return named_zone(name) or Zone(time.tzname[0], None)
