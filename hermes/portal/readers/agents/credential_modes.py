"""Find credential files that other users of this machine can read. None of them is opened."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath

from hermes.portal.sources.credentials import is_credential
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import entries

_KEY_FOLDERS = ("auth", "credentials", "mcp-tokens", "shared", "vault")
# The portal does not open these either, but Hermes keeps no key in them.
_NO_KEYS = (".lock", ".example", ".sample", ".template", "processes.json")


def readable_credentials(folders: Iterable[Path]) -> list[Path]:
    """In a profile's folder and its snapshots. Windows has no such modes."""
    if os.name == "nt":
        return []
    return [path for folder in folders for path in _candidates(folder) if _others_can_read(path)]


def _candidates(folder: Path) -> Iterator[Path]:
    for inner in ("", *_KEY_FOLDERS):
        with suppress(Unreadable):
            for entry in entries(folder / inner):
                keyless = entry.name.endswith(_NO_KEYS) or entry.name.startswith("config.yaml")
                if not keyless and is_credential(PurePath(inner, entry.name)):
                    yield Path(entry.path)


def _others_can_read(path: Path) -> bool:
    try:
        status = path.stat()
        if not (stat.S_ISREG(status.st_mode) and status.st_size and status.st_mode & stat.S_IROTH):
            return False
        return all(each.stat().st_mode & stat.S_IXOTH for each in path.resolve().parents)
    except OSError:
        return False
