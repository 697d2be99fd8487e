"""Read portal/settings.toml, which the operator writes. A mistake costs only its own key."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files
from hermes.portal.sources.home import OtherHome

_HOME_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
_PUBLIC_URL = re.compile(r"https?://[\w.:\[\]-]+(/[\w.~%/-]*)?", re.I)
_KEYS = ("monthly_budget_usd", "public_url", "ignore", "prices", "homes")


class Price(NamedTuple):
    """Dollars for a million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float


@dataclass(frozen=True)
class Settings:
    path: Path
    monthly_budget_usd: float | None = None
    ignore: tuple[str, ...] = ()  # kinds of finding, or their keys
    prices: Mapping[str, Price] = field(default_factory=dict)
    homes: tuple[OtherHome, ...] = ()
    problems: tuple[str, ...] = ()  # each names its line or key
    public_url: str = ""  # where the operator reaches the portal, with no slash at its end
    is_read: bool = False  # False when the file is missing, unreadable or not TOML


def parse_settings(files: Files, path: Path, user: Path, root: Path) -> Settings:
    """`user` is the folder that `~` stands for, and `root` the first home. Raises `Unreadable`."""
    text = files.read_text(path)
    import tomllib  # most homes have no settings, and the first list need not wait for it

    try:
        given = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise Unreadable(path, f"it is not valid TOML: {error}") from None
    check = _Check()
    top = check.table("", given, _KEYS)
    budget = check.amount("monthly_budget_usd", top.get("monthly_budget_usd"))
    ignore = top.get("ignore", [])
    if not (isinstance(ignore, list) and all(isinstance(name, str) for name in ignore)):
        check.problems.append('ignore must be a list of texts, such as ["cron_missed"]')
        ignore = []
    prices = {
        model: price
        for model, own in check.table("prices", top.get("prices", {})).items()
        if (price := _price(check, f'prices."{model}"', own))
    }
    homes = [
        home
        for name, own in check.table("homes", top.get("homes", {})).items()
        if (home := _home(check, name, own, path.parent, user))
    ]
    distinct = _distinct(check, root, homes)
    public = _public_url(check, top.get("public_url", ""))
    problems = tuple(check.problems)
    return Settings(path, budget, tuple(ignore), prices, distinct, problems, public, is_read=True)


class _Check:
    def __init__(self) -> None:
        self.problems: list[str] = []

    def table(self, key: str, value: object, known: tuple[str, ...] = ()) -> dict[str, Any]:
        if not isinstance(value, dict):
            self.problems.append(f"{key} must be a table")
            return {}
        if not known:
            return value
        own = {name.lower(): setting for name, setting in value.items()}
        for name in (name for name in own if name not in known):
            full = f"{key}.{name}" if key else name
            self.problems.append(f"{full} is not a setting; those here are {', '.join(known)}")
        return own

    def amount(self, key: str, value: Any) -> float | None:
        if type(value) in (int, float) and 0 <= value < 1e15:
            return float(value)
        if value is not None:
            self.problems.append(f"{key} must be a number from 0 up, not {value!r}")
        return None


def _price(check: _Check, key: str, value: object) -> Price | None:
    own = check.table(key, value, Price._fields)
    if lacking := [name for name in ("input", "output") if name not in own]:
        hint = " (put a model's name in quotes if it has a dot)"
        check.problems.append(f"{key} needs {' and '.join(lacking)}{hint}")
        return None
    amounts = {n: check.amount(f"{key}.{n}", own[n]) for n in Price._fields if n in own}
    if None in amounts.values():
        return None
    return Price._make(amounts.get(name, amounts["input"]) for name in Price._fields)


def _home(check: _Check, name: str, value: object, folder: Path, user: Path) -> OtherHome | None:
    key = f"homes.{name}"
    own = check.table(key, value, ("path", "command", "copy"))
    path, command, copy = own.get("path"), own.get("command", ""), own.get("copy", False)
    mistakes = {
        "its name may hold only letters, digits, - and _": not _HOME_NAME.fullmatch(name.lower()),
        "path must be a folder, in quotes": not _is_path(path),
        "command must be text, in quotes": not isinstance(command, str),
        "copy must be true or false": not isinstance(copy, bool),
    }
    if found := [f"{key}: {text}" for text, wrong in mistakes.items() if wrong]:
        check.problems += found
        return None
    given = Path(str(path))
    root = user.joinpath(*given.parts[1:]) if given.parts[:1] == ("~",) else folder / given
    return OtherHome(name.lower(), root, " ".join(command.split()), copy)


def _is_path(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip()) and "\0" not in value


def _distinct(check: _Check, first: Path, homes: list[OtherHome]) -> tuple[OtherHome, ...]:
    """A folder that is read already, as a home or as one of its profiles, would count twice."""
    kept, names = list[OtherHome](), {Path(os.path.realpath(first)): "the first home"}
    for home in homes:
        real = Path(os.path.realpath(home.root))
        twins = [name for folder, name in names.items() if _overlap(real, folder)]
        twins += [f"homes.{other.name}" for other in kept if other.name == home.name]
        if twins:
            check.problems.append(f"homes.{home.name} repeats {twins[0]}, and is counted once")
        else:
            kept.append(home)
            names[real] = f"homes.{home.name}"
    return tuple(kept)


def _overlap(one: Path, other: Path) -> bool:
    if one.parent == other / "profiles" or other.parent == one / "profiles":
        return True
    try:
        return one.samefile(other)
    except OSError:
        return one == other


def _public_url(check: _Check, value: object) -> str:
    if isinstance(value, str) and (not value.strip() or _PUBLIC_URL.fullmatch(value.strip())):
        return value.strip().rstrip("/")
    example = '"https://box.example.test/portal"'
    check.problems.append(f"public_url must be an address such as {example}, with no password")
    return ""
