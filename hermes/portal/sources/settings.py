"""Read portal/settings.toml, which the operator writes. A mistake costs only its own key."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files
from hermes.portal.sources.home import OtherHome

_HOME_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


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


def parse_settings(files: Files, path: Path, user: Path) -> Settings:
    """`user` is the folder that `~` stands for. Raises `Unreadable`."""
    text = files.read_text(path)
    import tomllib  # most homes have no settings

    try:
        given = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise Unreadable(path, f"it is not valid TOML: {error}") from None
    check = _Check()
    top = check.table("", given, ("monthly_budget_usd", "ignore", "prices", "homes"))
    budget = check.amount("monthly_budget_usd", top.get("monthly_budget_usd"))
    ignore = top.get("ignore", [])
    if not (isinstance(ignore, list) and all(isinstance(each, str) for each in ignore)):
        check.problems.append('ignore must be a list of texts, such as ["cron_missed"]')
        ignore = []
    prices = {
        model: price
        for model, own in check.table("prices", top.get("prices", {})).items()
        if (price := _price(check, f'prices."{model}"', own))
    }
    homes = tuple(
        home
        for name, own in check.table("homes", top.get("homes", {})).items()
        if (home := _home(check, name, own, path.parent, user))
    )
    return Settings(path, budget, tuple(ignore), prices, homes, tuple(check.problems))


class _Check:
    def __init__(self) -> None:
        self.problems: list[str] = []

    def table(self, key: str, value: object, known: tuple[str, ...] = ()) -> dict[str, Any]:
        if not isinstance(value, dict):
            self.problems.append(f"{key} must be a table")
            return {}
        if not known:
            return value
        own = {name.lower(): each for name, each in value.items()}
        for name in (each for each in own if each not in known):
            full = f"{key}.{name}" if key else name
            self.problems.append(f"{full} is not a setting; those here are {', '.join(known)}")
        return own

    def amount(self, key: str, value: Any) -> float | None:
        if type(value) in (int, float) and 0 <= value < 1e15 and math.isfinite(value):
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
        "path must be a folder, in quotes": not (isinstance(path, str) and path.strip()),
        "command must be text, in quotes": not isinstance(command, str),
        "copy must be true or false": not isinstance(copy, bool),
    }
    if found := [f"{key}: {text}" for text, wrong in mistakes.items() if wrong]:
        check.problems += found
        return None
    given = Path(str(path))
    root = user.joinpath(*given.parts[1:]) if given.parts[:1] == ("~",) else folder / given
    return OtherHome(name.lower(), root, command.strip(), copy)
