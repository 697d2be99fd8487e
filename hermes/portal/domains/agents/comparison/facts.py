"""One side of a comparison, from a profile, a state snapshot or a backup."""

import codecs
import hashlib
import os
import sqlite3
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from zipfile import ZipFile, ZipInfo

from hermes.core.skill_trees import PRUNED, SUPPORT
from hermes.portal.domains.agents.comparison.changes import (
    Area,
    Fact,
    Facts,
    FileCopy,
    digest,
    safe_name,
)
from hermes.portal.domains.agents.reader import settings
from hermes.portal.domains.agents.reader.profiles import (
    CODE_FOLDERS,
    SOUL,
    credential_names,
    left_out,
    own_files,
    shell_hooks,
    tree_of,
)
from hermes.portal.domains.agents.reader.providers import named_endpoints
from hermes.portal.domains.agents.reader.routing import routes_of
from hermes.portal.domains.agents.views.settings import file_href
from hermes.portal.domains.memory.reader.backups import (
    Backup,
    StateSnapshot,
    members_of,
    read_archive,
    read_member,
)
from hermes.portal.domains.memory.reader.entries import KINDS, memory_files, parse_memories
from hermes.portal.domains.plugins.reader.loading import plugins_of
from hermes.portal.domains.shared.files import source_text
from hermes.portal.domains.skills.reader.lookup import ProfileSkills, skills_of
from hermes.portal.sources.config import (
    Config,
    parse_config,
    read_config,
    under_managed,
)
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import (
    MAX_FILE_BYTES,
    Files,
    entries,
    is_credential,
    list_files,
    signature,
)
from hermes.portal.sources.home import Home, Profile, exists
from hermes.portal.sources.jobs import Job, JobFile, jobs_in, read_document, read_jobs
from hermes.portal.sources.release import Release, release_of
from hermes.portal.sources.sqlite import MAX_COPY_BYTES, Database
from hermes.portal.store.session_changes import Holdings, read_holdings
from hermes.portal.text.numbers import byte_size, plural
from hermes.portal.text.times import UTC_ZONE
from hermes.portal.text.urls import HIDDEN, origin, shown_endpoint, url
from hermes.portal.text.values import as_flag, as_mapping, as_text, as_texts

MAX_COMPARED_BYTES = 2_000_000
MAX_UNPACKED_BYTES = 100_000_000
_FILES = ("config.yaml", "cron/jobs.json", SOUL, "memories/MEMORY.md", "memories/USER.md")
_FOLDERS = (*CODE_FOLDERS, "skills", "plugins")
_NOT_PACKED_FOLDERS = frozenset(("backups", "checkpoints", ".cache"))
_NOT_PACKED_SUFFIXES = (".pyc", ".pyo", ".db-wal", ".db-shm", ".db-journal")

LOOSENED = "Approvals loosened"
WEAKENED = "Protection switched off"
PLAIN_SETTINGS = (
    *("_config_version", "timezone", "toolsets", "agent.max_turns", "agent.reasoning_effort"),
    *("model.context_length", "model.api_mode", "context.engine", "cron.provider"),
    *("compression.enabled", "compression.threshold", "approvals.timeout"),
    *("memory.provider", "memory.memory_enabled", "memory.user_profile_enabled"),
    *("memory.memory_char_limit", "memory.user_char_limit", "sessions.auto_prune"),
    *("skills.external_dirs", "skills.disabled", "plugins.disabled", "updates.pre_update_backup"),
)
_SHOWN_WHOLE = (
    *(*PLAIN_SETTINGS, *settings.LISTS, *(switch.key for switch in settings.SWITCHES)),
    *("approvals.mode", "approvals.cron_mode", "terminal.backend"),
    *("approvals.single_query_mode", "approvals.unattended_mode"),
)
Copies = Mapping[str, FileCopy]  # by path in a folder
# Each adds to the notes that it is given, and raises `Unreadable` when its whole area is.
Reader = Callable[[Context, Profile, list[str]], list[Fact]]
_SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".js", ".mjs", ".ts", ".rb", ".pl", ".ps1", ".bat")
Areas = dict[Area, Sequence[Fact] | Unreadable]


class ArchivedFiles(Files):
    """Stands in for the disk. A member's path is the archive's, followed by its own."""

    def __init__(self, root: Path, contents: Mapping[Path, bytes | Unreadable]) -> None:
        super().__init__(Home(root))
        self._contents = contents

    def read_bytes(
        self,
        path: Path,
        limit: int = MAX_FILE_BYTES,
        within: Path | None = None,  # noqa: ARG002
    ) -> bytes:
        found = self._contents.get(path, Unreadable(path, "it does not exist", missing=True))
        if isinstance(found, Unreadable):
            raise found.again()
        if len(found) > limit:
            raise Unreadable(path, f"it is larger than the limit of {byte_size(limit)}")
        return found


@dataclass(frozen=True)
class Archived:
    path: Path
    sizes: Mapping[str, int]  # of every member, by its path in the profile
    files: ArchivedFiles
    holdings: Holdings | Unreadable

    def below(self, folder: str) -> dict[str, int]:
        """The sizes of a folder's files, by their path in it."""
        prefix = f"{folder}/"
        return {k.removeprefix(prefix): v for k, v in self.sizes.items() if k.startswith(prefix)}


def read_archived(context: Context, backup: Backup, profile: Profile) -> Archived:
    """Only the last one asked for is kept. Raises `Unreadable`."""
    unpack = partial(_unpack, backup.path, profile.own_name)
    return context.cache.get(
        "unpacked backup",
        partial(read_archive, context.files, backup.path, unpack),
        version=(backup.path, signature(backup.path), profile),
    )


def is_never_packed(profile: Profile, path: Path) -> bool:
    """`hermes backup` leaves out caches, and all that it could reach only through a link."""
    inside = Path(os.path.relpath(path, profile.path))
    linked = any(os.path.islink(profile.path / part) for part in (inside, *inside.parents[:-1]))  # noqa: PTH114
    cached = not _NOT_PACKED_FOLDERS.isdisjoint(inside.parts)
    return linked or cached or path.name.endswith(_NOT_PACKED_SUFFIXES)


def _unpack(path: Path, own_name: str, archive: ZipFile) -> Archived:
    members = {
        name: member
        for owner, name, member in members_of(archive)
        if owner == own_name and PRUNED.isdisjoint(name.split("/"))
    }
    contents: dict[Path, bytes | Unreadable] = {}
    room = MAX_UNPACKED_BYTES
    for name, member in members.items():
        if name in _FILES or name.partition("/")[0] in _FOLDERS:
            try:
                if is_credential(PurePosixPath(name)):
                    raise Unreadable(path / name, "it holds credentials")
                data = read_member(archive, member, min(MAX_COMPARED_BYTES, room))
                contents[path / name], room = data, room - len(data)
            except Unreadable as error:
                contents[path / name] = Unreadable(path / name, error.cause)
    sizes = {name: member.file_size for name, member in members.items()}
    holdings = _holdings(path / "state.db", archive, members.get("state.db"))
    return Archived(path, sizes, ArchivedFiles(path, contents), holdings)


def _holdings(path: Path, archive: ZipFile, member: ZipInfo | None) -> Holdings | Unreadable:
    if not member:
        return Unreadable(path, "the backup has no copy of it", missing=True)
    try:
        data = bytearray(read_member(archive, member, MAX_COPY_BYTES))
        data[18:20] = b"\1\1"  # a store in memory cannot be in WAL mode
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.deserialize(data)
            connection.text_factory = partial(str, encoding="utf-8", errors="replace")
            return read_holdings(Database(path, connection, {}, 0))
    except (Unreadable, sqlite3.Error, UnicodeDecodeError) as error:
        return Unreadable(path, error.cause if isinstance(error, Unreadable) else str(error))


def config_facts(config: Config) -> list[Fact]:
    readers = (_routes, _approvals, _mcp_servers, _commands, _switched_on, _plain_settings)
    facts = [fact for read in readers for fact in read(config)]
    return facts + [
        Fact(("other", key), key, hidden=digest(value), by_name_only=True)
        for key, value in _leaves(config.settings)
        if key not in _SHOWN_WHOLE
    ]


def _leaves(
    section: dict[object, object], prefix: str = "", depth: int = 3
) -> Iterator[tuple[str, object]]:
    for key, value in section.items():
        if isinstance(value, dict) and depth > 1:
            yield from _leaves(value, f"{prefix}{key}.", depth - 1)
        elif value not in (None, "", [], {}):
            yield f"{prefix}{key}", value


def destination(address: str, provider: str = "") -> dict[Hashable, str]:
    """The power to send text to a host or a hosted provider."""
    if address:
        return {("endpoint", origin(address)): "New endpoint"}
    return {("provider", provider.lower()): "New provider"} if provider else {}


def _routes(config: Config) -> Iterator[Fact]:
    for route in routes_of(config):
        shown = {"model": route.model, "provider": route.provider, "endpoint": route.endpoint}
        if any(shown.values()):
            yield Fact(
                route.key,
                route.key,
                {**shown, "route": route.reach},
                unshown(route.address),
                powers=destination(
                    route.address, route.provider if route.reach in ("remote", "unknown") else ""
                ),
            )
    for name, address in named_endpoints(config).items():
        shown, key = {"endpoint": shown_endpoint(address)}, f"providers.{name}"
        yield Fact(key, key, shown, unshown(address), powers=destination(address))


def unshown(address: str) -> str:
    """A digest of an address, when there is more to it than is shown."""
    return "" if address.rstrip("/") == shown_endpoint(address) else digest(address)


def _approvals(config: Config) -> Iterator[Fact]:
    """These count when unset too, since removing a line can loosen them."""
    mode = settings.approval_mode(config)
    stricter_than = {"manual": ("smart", "off"), "off": ()}.get(mode, ("off",))
    yield _guard("approvals.mode", mode or "not set", stricter_than, LOOSENED)

    for key, approves in settings.unattended_modes(config).items():
        yield _guard(key, "approve" if approves else "deny", [] if approves else ["deny"], LOOSENED)

    backend = settings.terminal_backend(config)
    sandbox = ["sandbox"] if backend != "local" else []
    yield _guard("terminal.backend", backend, sandbox, "Commands run on this machine")

    for switch in settings.switches_of(config):
        protects = switch.key.startswith(("security.", "browser.", "privacy."))
        on = switch.is_on(config)
        safe = ["safer"] if on == switch.safer else []
        yield _guard(switch.key, "on" if on else "off", safe, WEAKENED if protects else LOOSENED)

    senders = settings.sender_lists(config)
    for rule in settings.sender_rules(config):
        listed = sorted(senders.get(rule.key, ()))
        powers: dict[Hashable, str] = {(rule.key, digest(one)): "New sender" for one in listed}
        powers = {rule.key: LOOSENED} if rule.risky else powers
        yield Fact(rule.key, rule.key, {"": str(rule.value)}, digest(listed), powers=powers)

    # A command pattern can quote a password, so these lists are only counted.
    for key, allows in settings.LISTS.items():
        if patterns := sorted(set(as_texts(config.get(key)))):
            held: dict[Hashable, str] = {(key, digest(one)): LOOSENED for one in patterns}
            guards, powers = ({}, held) if allows else (held, {})
            shown = {"patterns": str(len(patterns))}
            yield Fact(key, key, shown, digest(patterns), powers=powers, guards=guards)


def _guard(key: str, value: str, guards: Sequence[str], flag: str) -> Fact:
    return Fact(key, key, {"": value}, guards=dict.fromkeys(guards, flag))


def _mcp_servers(config: Config) -> Iterator[Fact]:
    for name, given in as_mapping(config.get("mcp_servers")).items():
        own, key = as_mapping(given), f"mcp_servers.{name}"
        enabled = as_flag(own.get("enabled"), True)
        yield Fact(
            key,
            key,
            {"enabled": "yes" if enabled else "no"},
            digest(
                [own.get(part) or None for part in ("command", "args", "url", "env", "headers")]
            ),
            if_added="New MCP server",
            if_altered="MCP server altered",
            powers={key: "New MCP server"} if enabled else {},
        )


def _commands(config: Config) -> Iterator[Fact]:
    hooks = shell_hooks(config)
    for section in ("hooks", "quick_commands"):
        for name, given in as_mapping(config.get(section)).items():
            if given and name != "outbound":  # a webhook is a route
                key = f"{section}.{name}"
                lines = [hook.command for hook in hooks if f"hooks.{hook.event}" == key]
                yield Fact(
                    key,
                    key,
                    {"": "\n".join(lines)},
                    digest(given),
                    if_added="New script",
                    if_altered="Script altered",
                )


def _switched_on(config: Config) -> Iterator[Fact]:
    enabled = config.get("plugins.enabled")
    for name in as_texts(enabled if isinstance(enabled, list) else None):
        yield Fact(("plugin", name), "plugins.enabled", {"": name}, if_added="New plugin")
    for surface, toolsets in as_mapping(config.get("platform_toolsets")).items():
        if toolsets is not None:
            key = f"platform_toolsets.{surface}"
            yield Fact(key, key, {"": _written(toolsets)})


def _plain_settings(config: Config) -> Iterator[Fact]:
    for key in PLAIN_SETTINGS:
        if (value := config.get(key)) not in (None, "", [], {}):
            yield Fact(
                key, key, {"": _written(value)}, digest(value) if isinstance(value, dict) else ""
            )


def _written(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list):
        return ", ".join(sorted(set(as_texts(value)))) or "none"
    return as_text(value).strip() or HIDDEN


def _plugins(context: Context, profile: Profile, notes: list[str]) -> list[Fact]:
    """The profile's own. Those that come with Hermes are the same for every profile."""
    found = plugins_of(context, profile)
    source_folder = next(folder for folder in found.source_folders if folder.owner == profile.name)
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
            "needs": ", ".join(need.name for need in manifest.needs),
        }
        files = _copies(context, source_folder.path / plugin.relative, notes)
        facts.append(_plugin(plugin.relative, shown, files, _href("plugins", plugin.id)))
    # Correcting a manifest is all that it would take to load one of these.
    for skipped in (folder for folder in source_folder.skipped_folders if folder.broken):
        files = _copies(context, skipped.path, notes)
        facts.append(_plugin(skipped.relative, {"state": "its manifest cannot be read"}, files))
    return facts


def _plugin_folders(context: Context, profile: Profile, notes: list[str]) -> list[Fact]:
    """As an archive shows them: by their files alone."""
    folder = profile.path / "plugins"
    named = (entry.name for entry in entries(folder) if entry.is_dir()) if signature(folder) else ()
    found = {name: _copies(context, folder / name, notes) for name in named if name[0] != "."}
    return [_plugin(name, {}, files) for name, files in found.items() if files]


def _plugin(folder: str, shown: dict[str, str], files: Copies, href: str = "") -> Fact:
    added, altered = "New plugin", "Plugin altered"
    return Fact(folder, folder, shown, files=files, href=href, if_added=added, if_altered=altered)


def _scripts(context: Context, profile: Profile, notes: list[str]) -> list[Fact]:
    listing = own_files(profile)
    notes += left_out(profile.path, listing)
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
        for name in sorted({path.partition("/")[0] for path in paths})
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
    folders = {card.parent for card in cards if card.name == "SKILL.md"}
    return [
        _skill(str(folder), folder.name, {}, _unpacked(archived, str(folder), notes))
        for folder in sorted(folders)
        if not any(
            above.name in SUPPORT and above.parent in folders for above in (folder, *folder.parents)
        )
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


def _copies(context: Context, folder: Path, notes: list[str]) -> Copies:
    listing = list_files(folder)
    notes += left_out(folder, listing)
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


def profile_facts(
    context: Context, profile: Profile, readers: Mapping[Area, Reader] = AGAINST_PROFILE
) -> Facts:
    config, jobs = read_config(context, profile.path), read_jobs(context, profile.path)
    release = release_of(context, profile)
    areas = _settings(config, release, jobs, lambda job: context.href("cron", job.id, profile.name))
    own = {area: partial(read, context, profile) for area, read in readers.items()}
    return _with_files(areas, jobs, own)


def snapshot_facts(context: Context, snapshot: StateSnapshot, profile: Profile) -> Facts:
    """A file that the manifest leaves out did not exist yet; one that it lists must be there."""
    folder, jobs = snapshot.path, read_jobs(context, snapshot.path)
    areas = _settings(read_config(context, folder), release_of(context, profile), jobs)
    copies: dict[Area, str] = {"config": "config.yaml", "jobs": "cron/jobs.json"}
    for area, name in copies.items():
        if not exists(folder / name) and (snapshot.problem or name in snapshot.files):
            areas[area] = Unreadable(folder / name, "the snapshot has no copy of it")
    if exists(folder / SOUL):
        return _with_files(areas, jobs, {"instructions": partial(soul_facts, context, folder)})
    soul = signature(profile.path / SOUL)
    edited = soul and soul.modified > (snapshot.taken_at or 0)
    note = f"{SOUL} was saved after the snapshot, which has no copy to compare it with."
    return Facts(areas, [*jobs.notes, *([note] if edited else [])])


def backup_facts(context: Context, archived: Archived, profile: Profile) -> Facts:
    path, release = archived.path / "config.yaml", release_of(context, profile)
    try:
        config = parse_config(archived.files, path, bool(release.has_new_rules))
    except Unreadable as error:
        config = Config(path, problem=None if error.missing else error)
    path = archived.path / "cron" / "jobs.json"
    try:
        jobs = jobs_in(read_document(archived.files, path), path)
    except Unreadable as error:
        jobs = JobFile(path, problem=error)
    areas = _settings(under_managed(context, config, profile.path), release, jobs)
    own = {area: partial(read, archived) for area, (_, read) in AGAINST_BACKUP.items()}
    return _with_files(areas, jobs, own)


def as_a_backup_sees(now: Facts, then: Facts, profile: Profile) -> Facts:
    """A file that no backup would hold is not new for being absent from this one."""
    areas, unseen = dict(now.areas), 0
    for area, facts in now.areas.items():
        earlier = then.areas[area]
        if isinstance(facts, Unreadable) or isinstance(earlier, Unreadable):
            continue
        held, kept = {(old.title, name) for old in earlier for name in old.files}, []
        for fact in facts:
            files = {
                name: copy
                for name, copy in fact.files.items()
                if (fact.title, name) in held or not is_never_packed(profile, copy.path)
            }
            unseen += len(fact.files) - len(files)
            if len(files) == len(fact.files):
                kept.append(fact)
            elif files:
                powers = script_powers(files) if fact.powers else {}
                kept.append(replace(fact, files=files, powers=powers))
        areas[area] = kept
    note = f"Not compared, as a backup holds no links or caches: {plural(unseen, 'file')}."
    return Facts(areas, [*now.notes, *([note] if unseen else [])])


def _settings(
    config: Config, release: Release, jobs: JobFile, href: Callable[[Job], str] = lambda _: ""
) -> Areas:
    """Both sides are judged by today's release, so that an upgrade alone changes nothing."""
    damage = jobs.problem if jobs.problem and not jobs.problem.missing else None
    return {
        "config": config.problem or config_facts(replace(config, release=release)),
        "jobs": damage or [_job(job, href(job)) for job in jobs.jobs],
    }


def _with_files(
    areas: Areas, jobs: JobFile, readers: Mapping[Area, Callable[[list[str]], list[Fact]]]
) -> Facts:
    notes = list(jobs.notes)
    for area, read in readers.items():
        try:
            areas[area] = read(notes)
        except Unreadable as error:
            areas[area] = error
    return Facts(areas, notes)


def _job(job: Job, href: str) -> Fact:
    shown = {
        "schedule": job.schedule.words(UTC_ZONE),
        "enabled": "yes" if job.enabled else "no",
        "prompt": job.prompt,
        "script": job.script + (" (no model)" if job.script and job.no_agent else ""),
        "skills": ", ".join(job.skills),
        "model": job.model,
        "provider": job.provider,
        "endpoint": shown_endpoint(job.base_url),
        "toolsets": ", ".join(job.toolsets),
        "folder": job.workdir,
        "delivers to": ", ".join(job.deliver),
        "created in": job.origin[0],
        "reads the output of": ", ".join(job.context_from),
        "runs": plural(job.repeat_times, "time") if job.repeat_times else "",
        "interpreter": job.interpreter,
        "name": job.name,
    }
    powers = destination(job.base_url, job.provider)
    powers |= {("script", job.script): "New script"} if job.script else {}
    return Fact(
        job.id,
        job.name,
        shown,
        digest([unshown(job.base_url), *job.origin[1:]]),
        href=href,
        if_added="New job",
        powers=powers,
        temporary=job.kind == "once" or bool(job.repeat_times),
    )
