"""Find the root and its profiles as Hermes does."""

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

DEFAULT = "default"
_PROFILE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
_SIGNS_OF_A_HOME = ("state.db", "config.yaml", "cron", "memories", "skills", "logs", "profiles")


@dataclass(frozen=True)
class OtherHome:
    """A further home, named in settings.toml."""

    name: str
    root: Path
    command: str = ""  # stands for `hermes` in suggested commands
    copy: bool = False  # synced from another machine, of which this one can tell nothing


@dataclass(frozen=True)
class Profile:
    name: str  # in a further home, `<home>.<profile>`
    path: Path
    other: OtherHome | None = None

    def __hash__(self) -> int:
        return hash(self.name)  # it is part of many keys, and a path is slow to hash

    @property
    def own_name(self) -> str:
        """What Hermes calls it."""
        return self.name.rpartition(".")[2]

    @property
    def is_root(self) -> bool:
        return self.own_name == DEFAULT

    @property
    def is_copy(self) -> bool:
        return bool(self.other and self.other.copy)

    @cached_property
    def root(self) -> "Profile":
        """The `default` profile of its home, whose folder holds what all its profiles share."""
        if self.is_root:
            return self
        return Profile(self.sibling_name(DEFAULT), self.path.parent.parent, self.other)

    def sibling_name(self, own_name: str) -> str:
        """The portal's name for a profile that a file in the same home names."""
        return f"{self.other.name}.{own_name}" if self.other else own_name

    @cached_property
    def store_path(self) -> Path:
        return self.path / "state.db"


@dataclass(frozen=True)
class Home:
    """A Hermes root, the profile that its path named, and the places that were tried."""

    root: Path
    named_profile: str = DEFAULT
    tried: tuple[Path, ...] = ()

    @property
    def found(self) -> bool:
        return _is_home(self.root)

    def profiles(self) -> list[Profile]:
        """The root as `default`, then each profile folder by name."""
        folder = self.root / "profiles"
        try:
            with os.scandir(folder) as entries:
                names = sorted(entry.name for entry in entries if _is_profile(entry))
        except OSError:
            names = []
        kept = (name for name in names if not _is_deleted(folder, name))
        return [Profile(DEFAULT, self.root), *(Profile(name, folder / name) for name in kept)]


def other_profiles(other: OtherHome) -> list[Profile]:
    return [
        Profile(f"{other.name}.{profile.name}", profile.path, other)
        for profile in Home(other.root).profiles()
    ]


def exists(path: Path) -> bool:
    """Like `Path.exists`, but False rather than an error behind a closed folder."""
    if sys.platform == "win32":  # there the other way opens the file, and a save of it would fail
        return "\0" not in str(path) and os.access(path, os.F_OK)
    return os.path.exists(path)  # noqa: PTH110


def user_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or env.get("USERPROFILE") or Path.home())


def resolve_home(
    given: str | Path | None, env: Mapping[str, str], platform: str = sys.platform
) -> Home:
    """Resolve `--hermes-home`, else `$HERMES_HOME`, else the platform's default."""
    defaults = [user_home(env) / ".hermes"]
    if platform == "win32":
        local = env.get("LOCALAPPDATA", "").strip() or user_home(env) / "AppData" / "Local"
        defaults.insert(0, Path(local) / "hermes")
    chosen = str(given or env.get("HERMES_HOME", "").strip())
    if not chosen:
        return Home(next(filter(_is_home, defaults), defaults[0]), tried=tuple(defaults))
    path = Path(os.path.abspath(os.path.expanduser(chosen)))  # noqa: PTH100, PTH111
    if path.parent.name == "profiles" and exists(path):
        return Home(path.parent.parent, path.name, (path,))
    # A copy that someone points at explicitly is read for itself, wherever it lies.
    if not (given and _is_home(path)) and exists(path):
        for default in defaults:
            if path.is_relative_to(default):
                return Home(default, tried=(path,))
    return Home(path, tried=(path,))


def _is_home(path: Path) -> bool:
    return any(exists(path / name) for name in _SIGNS_OF_A_HOME)


def _is_deleted(profiles: Path, name: str) -> bool:
    """Marked so, or only what a gateway that outlived the profile has written since."""
    folder = profiles / name
    if exists(profiles / ".deleted" / name):
        return True
    if exists(folder / "config.yaml") or not exists(folder / "cron" / "ticker_heartbeat"):
        return False
    try:
        left = {entry.name for entry in folder.iterdir()}
    except OSError:
        return False
    return left == {"cron"} and not exists(folder / "cron" / "jobs.json")


def _is_profile(entry: os.DirEntry[str]) -> bool:
    try:
        return (
            entry.name != DEFAULT and bool(_PROFILE_NAME.fullmatch(entry.name)) and entry.is_dir()
        )
    except OSError:
        return False
