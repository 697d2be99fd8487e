"""The facts that come from a profile's files: plugins, scripts, skills, memories and keys."""

import codecs
import hashlib
import os
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from pathlib import Path, PurePath, PurePosixPath

from hermes.core.skill_walk import SUPPORT
from hermes.portal.domains.agents.comparison import Area, Fact, FileCopy, safe_name
from hermes.portal.domains.agents.own_files import file_href
from hermes.portal.domains.shared.source_files import source_text
from hermes.portal.readers.agents.archived import MAX_COMPARED_BYTES, Archived
from hermes.portal.readers.agents.hooks import CODE_FOLDERS, SOUL, own_files, tree_of
from hermes.portal.readers.agents.profiles import credential_names
from hermes.portal.readers.folder_files import MAX_FILES, Listing, list_files
from hermes.portal.readers.memory.entries import KINDS, memory_files, parse_memories
from hermes.portal.readers.plugins.by_profile import plugins_of
from hermes.portal.readers.skills.by_profile import ProfileSkills, skills_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.credentials import is_credential
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, entries, signature
from hermes.portal.sources.home import Profile
from hermes.portal.text.urls import url

Copies = Mapping[str, FileCopy]  # by path in a folder
# Each adds to the notes that it is given, and raises `Unreadable` when its whole area is.
Reader = Callable[[Context, Profile, list[str]], list[Fact]]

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
        files = _copies(context, source_folder.path / plugin.relative, notes)
        facts.append(_plugin(plugin.relative, shown, files, _href("plugins", plugin.id)))
    # Correcting a manifest is all that it would take to load one of these.
    for skipped in (each for each in source_folder.skipped_folders if each.broken):
        files = _copies(context, skipped.path, notes)
        facts.append(_plugin(skipped.relative, {"state": "its manifest cannot be read"}, files))
    return facts


def _plugin_folders(context: Context, profile: Profile, notes: list[str]) -> list[Fact]:
    """As an archive shows them: by their files alone."""
    folder = profile.path / "plugins"
    named = (each.name for each in entries(folder) if each.is_dir()) if signature(folder) else ()
    found = {name: _copies(context, folder / name, notes) for name in named if name[0] != "."}
    return [_plugin(name, {}, files) for name, files in found.items() if files]


def _plugin(folder: str, shown: dict[str, str], files: Copies, href: str = "") -> Fact:
    added, altered = "New plugin", "Plugin altered"
    return Fact(folder, folder, shown, files=files, href=href, if_added=added, if_altered=altered)


def _scripts(context: Context, profile: Profile, notes: list[str]) -> list[Fact]:
    listing = own_files(profile)
    notes += _left_out(profile.path, listing)
    return [
        _script(name, copy, file_href(profile, name))
        for name, size, _ in listing.files
        if name != SOUL
        for copy in [_on_disk(context, profile.path / name, tree_of(profile, name), size, notes)]
    ]


def _script(name: str, copy: FileCopy, href: str = "") -> Fact:
    added, altered = "New script", "Script altered"
    return Fact(name, name, files={"": copy}, href=href, if_added=added, if_altered=altered)


def soul_facts(context: Context, folder: Path, notes: list[str], href: str = "") -> list[Fact]:
    """Of a profile or a snapshot."""
    found = signature(folder / SOUL)
    return (
        [_soul(_on_disk(context, folder / SOUL, folder, found.size, notes), href)] if found else []
    )


def _own_soul(context: Context, profile: Profile, notes: list[str]) -> list[Fact]:
    return soul_facts(context, profile.path, notes, file_href(profile, SOUL))


def _soul(copy: FileCopy, href: str = "") -> Fact:
    flag = "Instructions altered"
    return Fact(SOUL, SOUL, files={"": copy}, href=href, if_added=flag, if_altered=flag)


def _skills(context: Context, profile: Profile, notes: list[str]) -> list[Fact]:
    """Of each name, the copy that Hermes lists."""
    found = _readable_skills(context, profile, notes)
    return [
        _skill(
            name,
            name,
            {"description": skill.card.description, "state": found.state(skill)},
            _copies(context, skill.card.path.parent, notes),
            _href("skills", name, profile.name),
        )
        for name, (skill, *_) in found.copies.items()
    ]


def _skill_folders(context: Context, profile: Profile, notes: list[str]) -> list[Fact]:
    """As an archive shows them: the profile's own, by their files alone."""
    own, facts = _readable_skills(context, profile, notes).trees[0], []
    if own.problems:
        raise own.problems[0].again()  # a skill that cannot be read is not a lost one
    for skill in own.files:
        folder, href = skill.card.path.parent, _href("skills", skill.card.name, profile.name)
        place = PurePath(os.path.relpath(folder, profile.path)).as_posix()
        facts.append(_skill(place, folder.name, {}, _copies(context, folder, notes), href))
    return facts


def _readable_skills(context: Context, profile: Profile, notes: list[str]) -> ProfileSkills:
    found = skills_of(context, profile)
    if (absent := found.trees[0].absent) and not absent.missing:
        raise absent.again()
    notes += (note for tree in found.trees for note in tree.notes)
    return found


def _skill(key: str, name: str, shown: dict[str, str], files: Copies, href: str = "") -> Fact:
    return Fact(key, name, shown, files=files, href=href, powers=script_powers(files))


def script_powers(files: Copies) -> dict[Hashable, str]:
    return {
        ("script", copy.digest): "New or altered script"
        for file, copy in files.items()
        if file.startswith("scripts/") or file.lower().endswith(_SCRIPT_SUFFIXES)
    }


def _memory(context: Context, profile: Profile, _notes: list[str]) -> list[Fact]:
    facts: list[Fact] = []
    for file in memory_files(context, profile):
        if file.problem:
            raise file.problem.again()
        facts += (
            _entry(file.kind.file_name, entry, url("memory", f"{file.id}/{number}"))
            for number, entry in enumerate(file.entries, 1)
        )
    return facts


def _entry(file_name: str, text: str, href: str = "") -> Fact:
    return Fact((file_name, text), file_name, {"": text}, href=href)


def _credentials(_context: Context, profile: Profile, _notes: list[str]) -> list[Fact]:
    return [Fact(name, name, if_added="New credential file") for name in credential_names(profile)]


def _archived_plugins(archived: Archived, notes: list[str]) -> list[Fact]:
    paths = (name for name in archived.below("plugins") if "/" in name and name[0] != ".")
    return [
        _plugin(name, {}, _unpacked(archived, f"plugins/{name}", notes))
        for name in sorted({each.partition("/")[0] for each in paths})
    ]


def _archived_scripts(archived: Archived, notes: list[str]) -> list[Fact]:
    return [
        _script(f"{folder}/{name}", copy)
        for folder in CODE_FOLDERS
        for name, copy in _unpacked(archived, folder, notes).items()
    ]


def _archived_soul(archived: Archived, notes: list[str]) -> list[Fact]:
    return [_soul(_in_archive(archived, SOUL, notes))] if SOUL in archived.sizes else []


def _archived_skills(archived: Archived, notes: list[str]) -> list[Fact]:
    """A SKILL.md among another skill's references or templates is no skill."""
    cards = (PurePosixPath("skills", name) for name in archived.below("skills"))
    folders = {each.parent for each in cards if each.name == "SKILL.md"}
    return [
        _skill(str(folder), folder.name, {}, _unpacked(archived, str(folder), notes))
        for folder in sorted(folders)
        if not any(e.name in SUPPORT and e.parent in folders for e in (folder, *folder.parents))
    ]


def _archived_memory(archived: Archived, _notes: list[str]) -> list[Fact]:
    return [
        _entry(kind.file_name, entry)
        for kind in KINDS
        if (name := f"memories/{kind.file_name}") in archived.sizes
        for entry in parse_memories(archived.files.read_bytes(archived.path / name)).entries
    ]


def _href(domain: str, record_id: str, profile: str | None = None) -> str:
    return url(domain, record_id, profile=profile) if safe_name(record_id) == record_id else ""


def _left_out(folder: Path, listing: Listing) -> list[str]:
    notes = [f"{each}, so it is not compared." for each in listing.problems if not each.missing]
    return notes + [f"{folder}: only {MAX_FILES:,} files of a folder are compared."] * listing.cut


def _copies(context: Context, folder: Path, notes: list[str]) -> Copies:
    listing = list_files(folder)
    notes += _left_out(folder, listing)
    return {
        name: _on_disk(context, folder / name, folder, size, notes)
        for name, size, _ in listing.files
    }


def _unpacked(archived: Archived, folder: str, notes: list[str]) -> Copies:
    return {
        name: _in_archive(archived, f"{folder}/{name}", notes) for name in archived.below(folder)
    }


def _on_disk(
    context: Context, path: Path, tree: Path, size: int | None, notes: list[str]
) -> FileCopy:
    digest = _fingerprint(partial(context.cached, path, _digest), path, size, notes)
    return FileCopy(digest, path, partial(source_text, context.files, path, tree))


def _in_archive(archived: Archived, name: str, notes: list[str]) -> FileCopy:
    files, path = archived.files, archived.path / name
    digest = _fingerprint(partial(_digest, files, path), path, archived.sizes[name], notes)
    return FileCopy(digest, path, partial(source_text, files, path, archived.path))


def _fingerprint(read: Callable[[], str], path: Path, size: int | None, notes: list[str]) -> str:
    """A credential file counts by its name alone, and one that cannot be read by its size."""
    try:
        return "" if is_credential(PurePath("any", path.name)) else read()
    except Unreadable as error:
        notes.append(f"{error}, so it is compared by size only.")
        return f"{path.name}: {size}"


def _digest(files: Files, path: Path) -> str:
    data = files.read_bytes(path, MAX_COMPARED_BYTES)
    # Saving a file on Windows is not a change to it.
    plain = data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return hashlib.blake2b(plain, digest_size=12).hexdigest()


AGAINST_PROFILE: Mapping[Area, Reader] = {
    "instructions": _own_soul,
    "plugins": _plugins,
    "scripts": _scripts,
    "skills": _skills,
    "memory": _memory,
    "credentials": _credentials,
}
AGAINST_BACKUP: Mapping[Area, tuple[Reader, Callable[[Archived, list[str]], list[Fact]]]] = {
    "instructions": (_own_soul, _archived_soul),
    "plugins": (_plugin_folders, _archived_plugins),
    "scripts": (_scripts, _archived_scripts),
    "skills": (_skill_folders, _archived_skills),
    "memory": (_memory, _archived_memory),
}
