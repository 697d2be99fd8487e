"""One side of a comparison, from a profile, a state snapshot or a backup."""

import codecs
import hashlib
import os
import re
import sqlite3
from collections.abc import Callable, Hashable, Iterator, Mapping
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
from hermes.portal.domains.agents.reader.routing import named_endpoints, routes_of
from hermes.portal.domains.agents.views.settings import file_href
from hermes.portal.domains.memory.reader.backups import (
    Backup,
    StateSnapshot,
    members_of,
    read_archive,
    read_member,
)
from hermes.portal.domains.memory.reader.entries import KINDS, memory_files, parse_memories
from hermes.portal.domains.plugins.reader.loading import plugins_of_each
from hermes.portal.domains.shared.files import source_text
from hermes.portal.domains.skills.reader.lookup import skills_of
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
    is_credential,
    list_files,
    signature,
)
from hermes.portal.sources.gateway import modified_at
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
_FOLDERS: dict[str, Area] = {
    **dict.fromkeys(CODE_FOLDERS, "scripts"),
    "skills": "skills",
    "plugins": "plugins",
}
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
_SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".js", ".mjs", ".ts", ".rb", ".pl", ".ps1", ".bat")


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


def read_archived(context: Context, backup: Backup, profile: Profile) -> Archived:
    """Only the last one asked for is kept. Raises `Unreadable`."""
    unpack = partial(_unpack, backup.path, profile.own_name)
    return context.cache.get(
        "unpacked backup",
        partial(read_archive, context.files, backup.path, unpack),
        version=(backup.path, signature(backup.path), profile),
    )


def _unpack(path: Path, own_name: str, archive: ZipFile) -> Archived:
    members = {
        name: member
        for owner, name, member in members_of(archive)
        if owner == own_name and {*PRUNED, ".."}.isdisjoint(name.split("/"))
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
    readers = (_routes, _approvals, _mcp_servers, _commands, _plain_settings)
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
    mode, backend = settings.approval_mode(config), settings.terminal_backend(config)
    strictness = {"manual": 2, "off": 0}.get(mode, 1)
    yield _guard("approvals.mode", mode or "not set", strictness, LOOSENED)
    for key, approves in settings.unattended_modes(config).items():
        yield _guard(key, "approve" if approves else "deny", not approves, LOOSENED)
    yield _guard("terminal.backend", backend, backend != "local", "Commands run on this machine")
    for switch in settings.switches_of(config):
        flag = (
            WEAKENED if switch.key.startswith(("security.", "browser.", "privacy.")) else LOOSENED
        )
        on = switch.is_on(config)
        yield _guard(switch.key, "on" if on else "off", on == switch.safer, flag)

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


def _guard(key: str, value: str, strictness: int, flag: str) -> Fact:
    """It is flagged when it becomes less strict."""
    return Fact(key, key, {"": value}, guards=dict.fromkeys(range(strictness), flag))


def _mcp_servers(config: Config) -> Iterator[Fact]:
    for name, given in config.section("mcp_servers").items():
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
        for name, given in config.section(section).items():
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


def _plain_settings(config: Config) -> Iterator[Fact]:
    enabled = config.get("plugins.enabled")
    for name in as_texts(enabled if isinstance(enabled, list) else None):
        yield Fact(("plugin", name), "plugins.enabled", {"": name}, if_added="New plugin")
    for surface, toolsets in config.section("platform_toolsets").items():
        if toolsets is not None:
            key = f"platform_toolsets.{surface}"
            yield Fact(key, key, {"": _written(toolsets)})
    for key in PLAIN_SETTINGS:
        if (value := config.get(key)) not in (None, "", [], {}):
            hidden = digest(value) if isinstance(value, dict) else ""
            yield Fact(key, key, {"": _written(value)}, hidden)


def _written(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list):
        return ", ".join(sorted(set(as_texts(value)))) or "none"
    return as_text(value).strip() or HIDDEN


def _plugins(context: Context, profile: Profile, notes: list[str]) -> list[Fact]:
    """The profile's own. Those that come with Hermes are the same for every profile."""
    (found,) = plugins_of_each(context, [profile])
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


def _plugin(folder: str, shown: dict[str, str], files: Copies, href: str = "") -> Fact:
    added, altered = "New plugin", "Plugin altered"
    return Fact(folder, folder, shown, files=files, href=href, if_added=added, if_altered=altered)


def _skills(context: Context, profile: Profile, notes: list[str]) -> list[Fact]:
    """Of each name, the copy that Hermes lists."""
    found = skills_of(context, profile)
    if (absent := found.trees[0].absent) and not absent.missing:
        raise absent.again()
    notes += (note for tree in found.trees for note in tree.notes)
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


def _skill(key: str, name: str, shown: dict[str, str], files: Copies, href: str = "") -> Fact:
    return Fact(key, name, shown, files=files, href=href, powers=_script_powers(files))


def _script_powers(files: Copies) -> dict[Hashable, str]:
    return {
        ("script", copy.digest): "New or altered script"
        for file, copy in files.items()
        if file.startswith("scripts/") or file.lower().endswith(_SCRIPT_SUFFIXES)
    }


def _memory(context: Context, profile: Profile) -> list[Fact]:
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


def _href(domain: str, record_id: str, profile: str | None = None) -> str:
    return url(domain, record_id, profile=profile) if safe_name(record_id) == record_id else ""


def _copies(context: Context, folder: Path, notes: list[str]) -> Copies:
    listing = list_files(folder)
    notes += left_out(folder, listing)
    return {
        file.relative: _on_disk(context, folder / file.relative, folder, notes)
        for file in listing.files
    }


def _on_disk(context: Context, path: Path, tree: Path, notes: list[str]) -> FileCopy:
    found = signature(path)
    digest = _fingerprint(partial(context.cached, path, _digest), path, found and found.size, notes)
    return FileCopy(digest, partial(source_text, context.files, path, tree))


def _in_archive(archived: Archived, name: str, notes: list[str]) -> FileCopy:
    files, path = archived.files, archived.path / name
    digest = _fingerprint(partial(_digest, files, path), path, archived.sizes[name], notes)
    return FileCopy(digest, partial(source_text, files, path, archived.path))


def _fingerprint(read: Callable[[], str], path: Path, size: object, notes: list[str]) -> str:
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


def profile_facts(context: Context, profile: Profile) -> Facts:
    """For a comparison with another profile."""
    facts, listing = _own_settings(context, profile), own_files(profile)
    facts.notes.extend(left_out(profile.path, listing))
    copies = _own_copies(context, profile, [file.relative for file in listing.files], facts.notes)
    facts.add("instructions", _soul, copies, profile)
    facts.add("plugins", _plugins, context, profile, facts.notes)
    facts.add("scripts", _scripts, copies, profile)
    facts.add("skills", _skills, context, profile, facts.notes)
    facts.add("memory", _memory, context, profile)
    facts.add("credentials", _credentials, profile)
    return facts


def snapshot_facts(
    context: Context, snapshot: StateSnapshot, profile: Profile
) -> tuple[Facts, Facts]:
    """Then and now. A file that the manifest leaves out did not exist yet."""
    folder, now = snapshot.path, _own_settings(context, profile)
    then = _settings(
        read_config(context, folder), release_of(context, profile), read_jobs(context, folder)
    )
    listed: dict[Area, str] = {"config": "config.yaml", "jobs": "cron/jobs.json"}
    for area, name in listed.items():
        if not exists(folder / name) and (snapshot.problem or name in snapshot.files):
            then.areas[area] = Unreadable(folder / name, "the snapshot has no copy of it")
    if exists(folder / SOUL):
        then.add(
            "instructions", _soul, {SOUL: _on_disk(context, folder / SOUL, folder, then.notes)}
        )
        now.add("instructions", _soul, _own_copies(context, profile, [SOUL], now.notes), profile)
    elif (modified_at(profile.path / SOUL) or 0) > (snapshot.taken_at or 0):
        then.notes.append(
            f"{SOUL} was saved after the snapshot, which has no copy to compare it with."
        )
    return then, now


def backup_facts(context: Context, archived: Archived, profile: Profile) -> tuple[Facts, Facts]:
    """Then and now. An archive shows skills and plugins by their files alone, so both sides do."""
    path, release = archived.path / "config.yaml", release_of(context, profile)
    try:
        config = parse_config(archived.files, path, bool(release.has_new_rules))
    except Unreadable as error:
        config = Config(path, problem=None if error.missing else error)
    path = archived.path / "cron/jobs.json"
    try:
        jobs = jobs_in(read_document(archived.files, path), path)
    except Unreadable as error:
        jobs = JobFile(path, problem=error)
    then = _settings(under_managed(context, config, profile.path), release, jobs)
    packed = [name for name in archived.sizes if name.partition("/")[0] in (SOUL, *_FOLDERS)]
    _add_files(then, {name: _in_archive(archived, name, then.notes) for name in packed})
    then.add("memory", _archived_memory, archived)

    now = _own_settings(context, profile)
    listings = {folder: list_files(profile.path / folder) for folder in _FOLDERS}
    today = {f"{folder}/{file.relative}" for folder, own in listings.items() for file in own.files}
    # A file that no backup would hold is not new for being absent from this one.
    unseen = {name for name in today.difference(packed) if _is_never_packed(profile, name)}
    if unseen:
        now.notes.append(
            f"Not compared, as a backup holds no links or caches: {plural(len(unseen), 'file')}."
        )
    names = sorted({SOUL, *packed, *today} - unseen)
    _add_files(now, _own_copies(context, profile, names, now.notes), profile)
    now.add("memory", _memory, context, profile)
    for folder, listing in listings.items():
        now.notes.extend(left_out(profile.path / folder, listing))
        for problem in listing.problems:
            if not problem.missing:  # what cannot be read is not lost
                now.areas[_FOLDERS[folder]] = problem
    return then, now


def _is_never_packed(profile: Profile, name: str) -> bool:
    """`hermes backup` leaves out caches, and all that it could reach only through a link."""
    is_linked = Path(os.path.realpath(profile.path), name) != Path(
        os.path.realpath(profile.path / name)
    )
    is_cache = not _NOT_PACKED_FOLDERS.isdisjoint(name.split("/"))
    return is_linked or is_cache or name.endswith(_NOT_PACKED_SUFFIXES)


def _own_copies(context: Context, profile: Profile, names: list[str], notes: list[str]) -> Copies:
    """Of those that exist, if only as a link that leads nowhere."""
    return {
        name: _on_disk(context, profile.path / name, tree_of(profile, name), notes)
        for name in names
        if os.path.lexists(profile.path / name)
    }


def _add_files(facts: Facts, copies: Copies, profile: Profile | None = None) -> None:
    """`profile` is given for the side whose files have pages."""

    def below(folder: PurePosixPath) -> Copies:
        start = f"{folder}/"
        return {name[len(start) :]: copy for name, copy in copies.items() if name.startswith(start)}

    paths = list(map(PurePosixPath, copies))
    plugins = {path.parents[-3] for path in paths if re.match(r"plugins/[^.][^/]*/", str(path))}
    cards = {path.parent for path in paths if path.parts[0] == "skills" and path.name == "SKILL.md"}
    facts.add("instructions", _soul, copies, profile)
    facts.areas["plugins"] = [_plugin(folder.name, {}, below(folder)) for folder in sorted(plugins)]
    facts.add("scripts", _scripts, copies, profile)
    facts.areas["skills"] = [
        _skill(str(folder), folder.name, {}, below(folder))
        for folder in sorted(cards)
        # A SKILL.md among another skill's references or templates is no skill.
        if not any(
            above.name in SUPPORT and above.parent in cards for above in (folder, *folder.parents)
        )
    ]


def _soul(copies: Copies, profile: Profile | None = None) -> list[Fact]:
    flag = "Instructions altered"
    return [_file(SOUL, copies[SOUL], profile, flag, flag)] if SOUL in copies else []


def _scripts(copies: Copies, profile: Profile | None) -> list[Fact]:
    names = (name for name in copies if name.partition("/")[0] in CODE_FOLDERS)
    return [_file(name, copies[name], profile, "New script", "Script altered") for name in names]


def _file(name: str, copy: FileCopy, profile: Profile | None, added: str, altered: str) -> Fact:
    href = file_href(profile, name) if profile else ""
    return Fact(name, name, files={"": copy}, href=href, if_added=added, if_altered=altered)


def _archived_memory(archived: Archived) -> list[Fact]:
    return [
        _entry(kind.file_name, entry)
        for kind in KINDS
        if (name := f"memories/{kind.file_name}") in archived.sizes
        for entry in parse_memories(archived.files.read_bytes(archived.path / name)).entries
    ]


def _credentials(profile: Profile) -> list[Fact]:
    return [Fact(name, name, if_added="New credential file") for name in credential_names(profile)]


def _own_settings(context: Context, profile: Profile) -> Facts:
    config, jobs = read_config(context, profile.path), read_jobs(context, profile.path)
    release = release_of(context, profile)
    return _settings(config, release, jobs, lambda job: context.href("cron", job.id, profile.name))


def _settings(
    config: Config, release: Release, jobs: JobFile, href: Callable[[Job], str] = lambda _: ""
) -> Facts:
    """Both sides are judged by today's release, so that an upgrade alone changes nothing."""
    own = config.problem or config_facts(replace(config, release=release))
    listed = jobs.damage or [_job(job, href(job)) for job in jobs.jobs]
    return Facts({"config": own, "jobs": listed}, list(jobs.notes))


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
