"""Which release of Hermes wrote a profile. Every rule that differs by release asks here."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files
from hermes.portal.sources.home import Profile
from hermes.portal.sources.sqlite import Database
from hermes.portal.text.values import as_int, as_mapping, as_text

# Oldest first. Only 0.19 and 0.22 were checked against Hermes's own code.
_NAMES = ("before 0.19", "0.19", "between 0.19 and 0.22", "0.22", "after 0.22")
_OLD, _BETWEEN, _NEW = 1, 2, 3
# What 0.19 and 0.22 write.
_SCHEMA_VERSIONS, _CONFIG_VERSIONS, _CODE_VERSIONS = (22, 31), (33, 50), (19, 22)
# Not through the parser, whose rules differ by release.
_CONFIG_VERSION = re.compile(
    r"""(?:^|[{,]\s*)["']?_config_version["']?\s*:\s*["']?(\d{1,6})\b""", re.M
)
_VERSION = re.compile(r"v?(\d{1,4})\.(\d{1,4})[\w.+-]{0,30}")


@dataclass(frozen=True)
class Release:
    name: str = "unknown"
    evidence: tuple[str, ...] = ()
    # True from 0.22 on and False up to 0.19. None between the two, or with no sign.
    has_new_rules: bool | None = None
    is_checked: bool = False  # else a rule that differs by release must raise no alarm


class _Sign(NamedTuple):
    place: int  # in `_NAMES`
    evidence: str
    version: str = ""


def release_of(context: Context, profile: Profile) -> Release:
    """Signs lag behind an upgrade, so the newest wins. It never raises."""
    # A new profile has no sign of its own, and runs on the same install as its root.
    if not (signs := list(_signs(context, profile)) or list(_signs(context, profile.root))):
        return Release()
    newest = max(signs, key=lambda sign: (sign.place, bool(sign.version)))
    return Release(
        newest.version or _NAMES[newest.place],
        tuple(sign.evidence for sign in signs),
        None if newest.place == _BETWEEN else newest.place >= _NEW,
        newest.place in (_OLD, _NEW),
    )


def _signs(context: Context, profile: Profile) -> Iterator[_Sign]:
    with suppress(Unreadable):
        version = context.cached(profile.path / "gateway_state.json", _code_version)
        if found := _VERSION.fullmatch(version):
            number = int(found[1]) * 10_000 + int(found[2])
            evidence = f"code_version {version} in gateway_state.json"
            yield _Sign(_place(number, _CODE_VERSIONS), evidence, version)
    with suppress(Unreadable):
        if schema := context.read_store(profile.store_path, "schema version", _schema_version):
            yield _Sign(_place(schema, _SCHEMA_VERSIONS), f"schema version {schema} in state.db")
    with suppress(Unreadable):
        if config := context.cached(profile.path / "config.yaml", _config_version):
            evidence = f"_config_version {config} in config.yaml"
            yield _Sign(_place(config, _CONFIG_VERSIONS), evidence)


def _place(number: int, checked: tuple[int, int]) -> int:
    old, new = checked
    return bisect_right((old, old + 1, new, new + 1), number)


def _code_version(files: Files, path: Path) -> str:
    return as_text(as_mapping(files.read_json(path)).get("code_version"))


def _config_version(files: Files, path: Path) -> int | None:
    found = _CONFIG_VERSION.findall(files.read_text(path))
    return int(found[-1]) if found else None


def _schema_version(db: Database) -> int | None:
    has_one = "version" in db.columns("schema_version")
    return as_int(db.value("SELECT max(version) FROM schema_version")) if has_one else None
