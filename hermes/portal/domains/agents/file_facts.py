"""The facts that only a whole profile has: plugins, scripts, skills, memories and credentials."""

import codecs
import hashlib
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path, PurePath

from hermes.portal.domains.agents.comparison import Area, Fact, safe_name
from hermes.portal.readers.agents.profiles import credential_names
from hermes.portal.readers.folder_files import MAX_FILES, list_files
from hermes.portal.readers.memory.entries import memory_files
from hermes.portal.readers.plugins.by_profile import plugins_of
from hermes.portal.readers.skills.by_profile import skills_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.credentials import is_credential
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files
from hermes.portal.sources.home import Profile
from hermes.portal.text.urls import url

MAX_COMPARED_BYTES = 2_000_000
_SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".js", ".mjs", ".ts", ".rb", ".pl", ".ps1", ".bat")


def _plugins(context: Context, profile: Profile, notes: list[str]) -> list[Fact]:
    """The profile's own. Those that come with Hermes are the same for every profile."""
    found = plugins_of(context, profile)
    source_folder = next(each for each in found.source_folders if each.owner == profile.name)
    if source_folder.absent and not source_folder.absent.missing:
        raise source_folder.absent.again()
    facts = []
    for plugin in source_folder.plugins:
        manifest = plugin.manifest
        shown = {
            "description": manifest.description,
            "version": manifest.version,
            "state": found.verdicts[plugin].state,
            "hooks": ", ".join(manifest.hooks),
            "tools": ", ".join(manifest.tools),
            "needs": ", ".join(each.name for each in manifest.needs),
        }
        files = _digests(context, source_folder.path / plugin.relative, notes)
        facts.append(_plugin(plugin.relative, shown, files, _href("plugins", plugin.id)))
    # Mending a manifest is all that it would take to load one of these.
    for skipped in (each for each in source_folder.skipped_folders if each.broken):
        files = _digests(context, skipped.path, notes)
        facts.append(_plugin(skipped.relative, {"state": "its manifest cannot be read"}, files))
    return facts


def _plugin(folder: str, shown: dict[str, str], files: dict[str, str], href: str = "") -> Fact:
    added, altered = "New plugin", "Plugin altered"
    return Fact(folder, folder, shown, files=files, href=href, if_added=added, if_altered=altered)


def _scripts(context: Context, profile: Profile, notes: list[str]) -> list[Fact]:
    return [
        Fact(path, path, hidden=content, if_added="New script", if_altered="Script altered")
        for folder in ("scripts", "hooks")
        for name, content in _digests(context, profile.path / folder, notes).items()
        for path in [f"{folder}/{name}"]
    ]


def _skills(context: Context, profile: Profile, notes: list[str]) -> list[Fact]:
    """Of each name, the copy that Hermes lists."""
    found = skills_of(context, profile)
    if (absent := found.trees[0].absent) and not absent.missing:
        raise absent.again()
    notes += (note for tree in found.trees for note in tree.notes)
    facts = []
    for name, (skill, *_) in found.copies.items():
        files = _digests(context, skill.card.path.parent, notes)
        scripts: dict[Hashable, str] = {
            ("script", content): "New or altered script"
            for file, content in files.items()
            if file.startswith("scripts/") or file.lower().endswith(_SCRIPT_SUFFIXES)
        }
        shown = {"description": skill.card.description, "state": found.state(skill)}
        href = _href("skills", name, profile.name)
        facts.append(Fact(name, name, shown, files=files, href=href, powers=scripts))
    return facts


def _memory(context: Context, profile: Profile, _notes: list[str]) -> list[Fact]:
    facts: list[Fact] = []
    for file in memory_files(context, profile):
        if file.problem:
            raise file.problem.again()
        name = file.kind.file_name
        facts += (
            Fact((name, entry), name, {"": entry}, href=url("memory", f"{file.id}/{number}"))
            for number, entry in enumerate(file.entries, 1)
        )
    return facts


def _credentials(_context: Context, profile: Profile, _notes: list[str]) -> list[Fact]:
    return [Fact(name, name, if_added="New credential file") for name in credential_names(profile)]


def _href(domain: str, record_id: str, profile: str | None = None) -> str:
    return url(domain, record_id, profile=profile) if safe_name(record_id) == record_id else ""


def _digests(context: Context, folder: Path, notes: list[str]) -> dict[str, str]:
    """A digest of each file below a folder. A credential file counts by its name alone."""
    listing, found = list_files(folder), {}
    notes += (f"{each}, so it is not compared." for each in listing.problems if not each.missing)
    if listing.cut:
        notes.append(f"{folder}: only its first {MAX_FILES:,} files are compared.")
    for name, size, _ in listing.files:
        try:
            closed = is_credential(PurePath("any", name))  # folder names count only atop a home
            found[name] = "" if closed else context.cached(folder / name, _digest)
        except Unreadable as error:
            found[name] = f"{name}: {size}"
            notes.append(f"{error}, so it is compared by size only.")
    return found


def _digest(files: Files, path: Path) -> str:
    data = files.read_bytes(path, MAX_COMPARED_BYTES)
    # Saving a file on Windows is not a change to it.
    plain = data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return hashlib.blake2b(plain, digest_size=12).hexdigest()


# Each adds to the notes that it is given, and raises `Unreadable` when its whole area is.
READERS: Mapping[Area, Callable[[Context, Profile, list[str]], list[Fact]]] = {
    "plugins": _plugins,
    "scripts": _scripts,
    "skills": _skills,
    "memory": _memory,
    "credentials": _credentials,
}
