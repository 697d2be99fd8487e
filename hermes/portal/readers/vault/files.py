"""Find the vault, list its files, and read one of them as text."""

import os
import re
import stat
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, entries, is_fresh
from hermes.portal.sources.home import user_home

MAX_NOTE_BYTES = 2_000_000
MAX_ENTRIES = 200_000
_VARIABLES = ("HERMES_VAULT", "OBSIDIAN_VAULT_PATH")
_NOT_TEXT = re.compile(r"[\x00-\x08\x0e-\x1a\ufffd]")


class Location(NamedTuple):
    path: Path
    named_by: str  # the flag or variable; blank for the default


class VaultFile(NamedTuple):
    path: str  # inside the vault, with forward slashes and composed accents
    on_disk: str
    size: int
    modified: float
    stamp: int | None  # changes when the file does; None while it may change unseen


class Omission(NamedTuple):
    """Something in the vault that was not read. A fault is one that no rule or limit explains."""

    path: str
    cause: str
    is_fault: bool = False


def vault_location(context: Context) -> Location:
    if context.options.vault:
        return Location(context.options.vault, "--vault")
    home = user_home(context.env)
    for name in _VARIABLES:
        if given := context.env.get(name, "").strip():
            path = Path(given)
            path = home.joinpath(*path.parts[1:]) if path.parts[:1] == ("~",) else path
            return Location(path.absolute(), f"${name}")
    return Location(home / "Documents" / "Obsidian Vault", "")


def is_note(path: str) -> bool:
    return path[-3:].lower() == ".md"


def walk_vault(root: Path) -> Iterator[VaultFile | Omission]:
    """Every file that Obsidian would show. Raises `Unreadable` for the root alone."""
    waiting, seen = [("", "")], 0
    for prefix, disk_prefix in waiting:
        try:
            found = entries(root / disk_prefix)
        except Unreadable as error:
            if not prefix:
                raise
            if not error.missing:
                yield Omission(prefix, error.cause, is_fault=True)
            continue
        for name, entry in _named(found):
            if (seen := seen + 1) > MAX_ENTRIES:
                yield Omission(prefix, f"only the first {MAX_ENTRIES:,} entries are read")
                return
            path, on_disk = prefix + name, disk_prefix + entry.name
            status = _status(root, path, entry)
            if isinstance(status, Omission):
                yield status
            elif status and stat.S_ISDIR(status.st_mode):
                waiting.append((f"{path}/", f"{on_disk}/"))
            elif status:
                same = path if on_disk == path else on_disk  # one string rather than two
                yield VaultFile(path, same, status.st_size, status.st_mtime, _stamp(status))


def read_note(files: Files, root: Path, on_disk: str) -> str:
    """Raises `Unreadable`."""
    path = root / on_disk
    text = files.read_text(path, MAX_NOTE_BYTES, within=root)
    opening = text[:8000].rstrip("\0")
    # A stray NUL or two, as some exports leave, does not make a file binary.
    if "\0" in opening and len(_NOT_TEXT.findall(opening)) > 2 + len(opening) // 20:
        raise Unreadable(path, "it holds binary data rather than text")
    return text.replace("\0", "")


def _named(found: list[os.DirEntry[str]]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    taken = {entry.name for entry in found}
    for entry in found:
        if not _is_hidden(entry.name):
            composed = unicodedata.normalize("NFC", entry.name)
            yield entry.name if composed in taken else composed, entry
            taken.add(composed)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "node_modules"


def _status(root: Path, path: str, entry: os.DirEntry[str]) -> os.stat_result | Omission | None:
    is_link = False
    try:
        if is_link := entry.is_symlink():
            real, top = Path(os.path.realpath(entry.path)), os.path.realpath(root)
            if not real.is_relative_to(top):
                return Omission(path, "it is a link that leaves the vault")
            if any(map(_is_hidden, real.relative_to(top).parts)):
                return Omission(path, "it is a link to a hidden file")
            if entry.is_dir():
                return Omission(path, "it is a link to a folder that is read under its own name")
        status = entry.stat()
    except OSError as error:
        if is_link:
            return Omission(path, "it is a link that leads nowhere")
        problem = Unreadable.because(Path(entry.path), error)
        return None if problem.missing else Omission(path, problem.cause, is_fault=True)
    if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
        return status
    return Omission(path, "it is not a regular file")


def _stamp(status: os.stat_result) -> int | None:
    if is_fresh(status.st_ctime_ns):
        return None
    return hash((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
