"""Read a tree of SKILL.md files into small summaries, with what Hermes records beside them."""

import hashlib
import json
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from hermes.core.skill_trees import (
    SKILL_FILE,
    SUPPORT,
    Frontmatter,
    SkillRoot,
    Walk,
    composed,
    make_card,
    read_frontmatter,
    walk_skills,
    without_frontmatter,
)
from hermes.portal.sources.context import Context, Watch, watched
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, decode, entries, is_plain_folder, list_files, sample
from hermes.portal.text.mask import mask
from hermes.portal.text.times import iso_time
from hermes.portal.text.values import as_flag, as_int, as_mapping, as_text, as_texts

LISTED_CHARACTERS = 4000  # Hermes's skill list reads no further
_SYSTEM_NAMES = {"macos": "darwin", "windows": "win32"}
_ENVIRONMENTS = {"kanban", "docker", "s6"}
_TOOL_KEYS = ("requires_toolsets", "requires_tools", "fallback_for_toolsets", "fallback_for_tools")
LEDGER_FILE = ".curator_ledger.jsonl"
_SENT_AS_JSON = {"name", "description", "compatibility"}  # where a date is an error

Condition = tuple[str, tuple[str, ...]]  # a key of the frontmatter, and its values
MAX_SKILL_BYTES = 1_000_000
MAX_DESCRIPTION, MAX_TITLE, MAX_TAGS = 1024, 200, 50
_MAX_PRUNED_FOLDERS = 1000  # node_modules can hold far more
USAGE_FILE = ".usage.json"
MAX_HASHED_BYTES = 50_000_000
_CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache")

T = TypeVar("T")


class Traits(NamedTuple):
    name: str = ""  # exactly as declared, and only if Hermes reads it as text
    flaw: str = ""  # why it cannot be opened: encoding, date or metadata
    unlisted: str = ""  # why the list skips it: encoding, name or description
    systems: tuple[str, ...] = ()  # none means all
    conditions: tuple[Condition, ...] = ()  # it is offered only while they hold
    problem: str = ""  # why its frontmatter was not read as YAML
    overlong: bool = False  # the list sees none of its frontmatter
    ruamel: bool = False  # it was read as Hermes reads it from 0.22

    @property
    def is_garbled(self) -> bool:
        """Invalid YAML turned its list of platforms into one text, which matches no system."""
        return bool(self.problem) and "".join(self.systems).startswith("[")

    def runs_on(self, platform: str) -> bool:
        prefixes = tuple(_SYSTEM_NAMES.get(system, system) for system in self.systems)
        return not prefixes or platform.startswith(prefixes)


def traits_of(data: bytes, document: Frontmatter, has_new_rules: bool) -> Traits:
    try:
        data.decode()
    except UnicodeDecodeError:
        # From 0.22 a bad byte costs only itself, but UTF-16 reaches the agent garbled.
        if not has_new_rules or b"\0" in data:
            return Traits(flaw="encoding", unlisted="encoding")
    fields, overlong = document.fields, document.length > LISTED_CHARACTERS
    name = fields.get("name")
    return Traits(
        name if isinstance(name, str) and "name" not in document.dated else "",
        _flaw(document),
        "" if overlong else _unlisted(document),
        _words(fields.get("platforms")),
        _conditions(fields, has_new_rules),
        document.problem,
        overlong,
        has_new_rules,
    )


def _flaw(document: Frontmatter) -> str:
    metadata = as_mapping(document.fields.get("metadata"))
    if not isinstance(metadata.get("hermes") or {}, dict):
        return "metadata"
    sent = _SENT_AS_JSON | {"metadata"} if metadata else _SENT_AS_JSON
    return "" if sent.isdisjoint(document.dated) else "date"


def _unlisted(document: Frontmatter) -> str:
    fields = document.fields
    if not isinstance(fields.get("name", ""), str) or "name" in document.dated:
        return "name"
    description = fields.get("description", "")
    if "description" in document.dated:
        return "description"
    if isinstance(description, str | list | dict):
        return ""
    # An empty one is replaced by the first line of prose, if there is one.
    lines = (line.strip() for line in document.body.split("\n"))
    return "description" if description or all(line[:1] in ("", "#") for line in lines) else ""


def _conditions(fields: dict[Any, Any], has_new_rules: bool) -> tuple[Condition, ...]:
    own = _hermes_fields(fields)
    found = [(key, tuple(as_texts(own[key]))) for key in _TOOL_KEYS if key in own]
    if has_new_rules:
        found.append(("session_platforms", _words(own.get("session_platforms"))))
        found.append(("requires_apps", _words(fields.get("requires_apps"))))
    places = tuple(filter(None, _words(fields.get("environments"))))
    if _ENVIRONMENTS.issuperset(places):  # one that Hermes does not know lifts the condition
        found.append(("environments", places))
    return tuple(condition for condition in found if condition[1])


def _hermes_fields(fields: dict[Any, Any]) -> dict[Any, Any]:
    return as_mapping(as_mapping(fields.get("metadata")).get("hermes"))


def _words(value: object) -> tuple[str, ...]:
    items = value if isinstance(value, list) else [value] if value else []
    return tuple(str(item).strip().lower() for item in items)


class KeptCard(NamedTuple):
    """A `Card` with its path as text, since a `Path` would be the largest part of it."""

    name: str
    title: str
    description: str
    box: str
    category: str
    origin: str
    source: str
    file: str

    @property
    def path(self) -> Path:
        return Path(self.file)

    @property
    def folder_name(self) -> str:
        return self.file.rsplit(os.sep, 2)[-2]


@dataclass(frozen=True, slots=True, eq=False)
class SkillFile:
    card: KeptCard
    real: str  # where the file lies once links are followed
    digest: str  # of its text, whatever its line endings
    tags: tuple[str, ...]
    traits: Traits
    stamp: int | None


@dataclass(frozen=True, eq=False)
class Tree:
    root: SkillRoot
    files: list[SkillFile]
    notes: list[str]
    problems: list[Unreadable]  # files and folders that exist and cannot be read
    absent: Unreadable | None  # the root itself is missing or closed
    markdown: list[str]  # other .md files, each of which Hermes takes for a skill
    repeated: list[str]  # links to a folder that is searched under another path
    unsampled: int  # files that a sample passed over


def read_tree(context: Context, root: SkillRoot, has_new_rules: bool) -> Tree:
    """The same object for as long as nothing in the tree changes."""
    scan = partial(_scan, context.files, root, has_new_rules)
    tree: Tree = watched(context, ("skill tree", root, has_new_rules), scan)
    return tree


def sample_tree(context: Context, root: SkillRoot, has_new_rules: bool) -> Tree:
    """The whole tree is listed, and a sample of its skills read."""
    return _scan(context.files, root, has_new_rules, Watch(), None, sample)


def list_tree(watch: Watch, context: Context, root: SkillRoot, has_new_rules: bool) -> Tree:
    """No skill is read. `watch` notes each folder and file."""

    def note_all(paths: list[str]) -> list[str]:
        for path in paths:
            watch(path)
        return []

    return _scan(context.files, root, has_new_rules, watch, None, note_all)


def read_document(files: Files, skill: SkillFile) -> Frontmatter:
    """A skill's fields and body, from disk. Raises `Unreadable`."""
    return read_frontmatter(files.read_text(skill.card.path, MAX_SKILL_BYTES), skill.traits.ruamel)


def read_body(files: Files, skill: SkillFile) -> str:
    """Quicker than `read_document`, since the frontmatter is not parsed. Raises `Unreadable`."""
    return without_frontmatter(files.read_text(skill.card.path, MAX_SKILL_BYTES))


def hermes_list(fields: dict[Any, Any], key: str) -> list[str]:
    """A list under `metadata.hermes`, else at the top. It may be one text with commas."""
    value = _hermes_fields(fields).get(key) or fields.get(key)
    if isinstance(value, str):
        value = [item.strip(" \"'") for item in mask(value).strip().strip("[]").split(",")]
    return list(dict.fromkeys(as_texts(value)))


def _scan(
    files: Files,
    root: SkillRoot,
    has_new_rules: bool,
    watch: Watch,
    before: Tree | None,
    choose: Callable[[list[str]], list[str]] = list,
) -> Tree:
    walk = walk_skills(str(root.path), watch)
    problems = [Unreadable.because(Path(folder), error) for folder, error in walk.closed]
    absent = problems[0] if problems and problems[0].path == root.path else None
    known = {skill.card.file: skill for skill in before.files} if before else {}
    found, chosen = [], choose(walk.files)
    real_root, start = os.path.realpath(root.path), len(str(root.path))
    for path in chosen:
        stamp, skill = watch(path), known.get(path)
        try:
            if skill is None or stamp is None or skill.stamp != stamp:
                # The walk cannot tell a Windows junction from a folder.
                is_linked = path in walk.linked or sys.platform == "win32"
                real = os.path.realpath(path) if is_linked else real_root + path[start:]
                skill = _summarise(files, root, path, real, stamp, has_new_rules)
            found.append(skill)
        except Unreadable as error:
            problems.append(error.again())
    problems = [problem for problem in problems if not problem.missing]
    skipped = walk.skipped + [(str(problem.path), problem.cause) for problem in problems]
    notes = [f"{path} is skipped: {cause}." for path, cause in skipped]
    markdown, unsampled = _other_markdown(walk, watch), len(walk.files) - len(chosen)
    return Tree(root, found, notes, problems, absent, markdown, walk.repeated, unsampled)


def _summarise(
    files: Files, root: SkillRoot, file: str, real: str, stamp: int | None, has_new_rules: bool
) -> SkillFile:
    data = files.read_bytes(path := Path(file), MAX_SKILL_BYTES)
    text = decode(data)
    if "\0" in text and not text.startswith("---\n"):  # Hermes loads a skill with a stray NUL
        raise Unreadable(path, "it is binary, or text that is not saved as UTF-8")
    frontmatter = read_frontmatter(text, has_new_rules)
    card = make_card(root.path, path, root.label, frontmatter)
    title, description = card.title, card.description
    if len(description) > MAX_DESCRIPTION or len(title) > MAX_TITLE:
        title, description = mask(title, MAX_TITLE), mask(description, MAX_DESCRIPTION)
    name = mask(card.name, MAX_TITLE)  # it is the skill's id
    place = card.box, card.category, card.origin, card.source, file
    return SkillFile(
        KeptCard(card.name if name == card.name else name, title, description, *place),
        file if real == file else real,  # one string for both, where they agree
        hashlib.sha256(text.strip().encode(errors="replace")).hexdigest()[:16],
        tuple(sys.intern(str(tag)) for tag in hermes_list(frontmatter.fields, "tags")[:MAX_TAGS]),
        traits_of(data, frontmatter, has_new_rules),
        stamp,
    )


def _other_markdown(walk: Walk, watch: Watch) -> list[str]:
    """Hermes looks for NAME.md in the folders that its list leaves out too, but past no link."""
    found, folders = walk.markdown, [path for path in walk.pruned if not path.endswith(".git")]
    for folder in islice(folders, _MAX_PRUNED_FOLDERS):
        watch(folder)
        with suppress(Unreadable):
            own = {entry.name: entry for entry in entries(Path(folder))}
            left_out = {SKILL_FILE, *SUPPORT} if SKILL_FILE in own else set()
            kept = [entry for name, entry in own.items() if name not in left_out]
            found += [entry.path for entry in kept if entry.name.endswith(".md")]
            folders += [entry.path for entry in kept if is_plain_folder(entry)]
    return found


class Use(NamedTuple):
    times: int | None = 0
    last_used_at: float | None = None
    patches: int | None = 0
    by_agent: bool = False
    pinned: bool = False
    state: str = ""  # the curator's: active, stale or archived


class HubEntry(NamedTuple):
    identifier: str | None = None
    trust: str | None = None
    verdict: str | None = None
    installed_at: float | None = None


class Sidecars(NamedTuple):
    usage: Mapping[str, Use] | None  # None when there is no readable record
    bundled: Mapping[str, str]  # name to digest, which old releases leave blank
    hub: Mapping[str, HubEntry]
    problems: list[Unreadable]


def read_sidecars(context: Context, folder: Path) -> Sidecars:
    problems = []

    def optional(name: str, parse: Callable[[Files, Path], T]) -> T | None:
        try:
            return context.cached(folder / name, parse)
        except Unreadable as error:
            if not error.missing:
                problems.append(error.again())
            return None

    usage = optional(USAGE_FILE, _usage)
    bundled, hub = optional(".bundled_manifest", _bundled), optional(".hub/lock.json", _hub)
    return Sidecars(usage, bundled or {}, hub or {}, problems)


class Edit(NamedTuple):
    at: float | None
    action: str
    file: str  # blank for SKILL.md
    session: str
    actor: str = "agent"  # or curator, or user
    message: int | None = None  # the call, if a conversation still has it


def parse_ledger(files: Files, path: Path) -> dict[str, list[Edit]]:
    """Each skill's changes, oldest first, as Hermes records them from 0.22."""
    found: dict[str, list[Edit]] = {}
    for line in files.read_text(path).split("\n"):
        with suppress(ValueError, RecursionError):  # such as a line that is still being written
            row = as_mapping(json.loads(line))
            evidence = as_mapping(row.get("evidence"))
            texts = row.get("action"), evidence.get("file_path"), evidence.get("session_id")
            action, file, session = map(as_text, texts)
            at, actor = iso_time(row.get("ts"), UTC), as_text(row.get("actor"))
            edit = Edit(at, action, file, session, actor)
            if action != "pre-rollback":
                found.setdefault(as_text(row.get("skill")), []).append(edit)
    return found


def was_edited(files: Files, folder: Path, shipped: str) -> bool:
    """Whether it is known to differ from the digest that .bundled_manifest records."""
    # Running a skill's script leaves caches, which are no edit.
    listing = list_files(folder, pruned=_CACHES)
    if listing.cut or listing.problems:
        return False
    digest, room = hashlib.md5(usedforsecurity=False), MAX_HASHED_BYTES
    try:
        for file in listing.files:
            if file.size is not None:
                digest.update(file.relative.encode(errors="replace"))
                digest.update(files.read_bytes(folder / file.relative, room))
                room -= file.size
    except Unreadable:
        return False
    return digest.hexdigest() != shipped


def _object(files: Files, path: Path) -> dict[str, Any] | None:
    """None for an empty file, which was cut short and so proves nothing."""
    if not files.read_text(path).strip():
        return None
    if not isinstance(found := files.read_json(path), dict):
        raise Unreadable(path, "it is not a JSON object")
    return found


def _usage(files: Files, path: Path) -> dict[str, Use] | None:
    found = _object(files, path)
    return found and {composed(name): _use(entry) for name, entry in found.items()}


def _use(entry: object) -> Use:
    if not isinstance(entry, dict):
        return Use(times=None, patches=None)
    return Use(
        _tally(entry.get("use_count")),
        iso_time(entry.get("last_used_at"), UTC),
        _tally(entry.get("patch_count")),
        as_text(entry.get("created_by")).strip().lower() == "agent",
        as_flag(entry.get("pinned"), False),
        as_text(entry.get("state")),
    )


def _tally(value: object) -> int | None:
    number = 0 if value is None else as_int(value)
    return number if number is not None and 0 <= number < 2**53 else None


def _bundled(files: Files, path: Path) -> dict[str, str]:
    halves = (line.partition(":") for line in files.read_text(path).split("\n"))
    return {composed(name.strip()): md5.strip().lower() for name, _, md5 in halves if name.strip()}


def _hub(files: Files, path: Path) -> dict[str, HubEntry]:
    installed = as_mapping((_object(files, path) or {}).get("installed"))
    return {composed(name): _hub_entry(as_mapping(entry)) for name, entry in installed.items()}


def _hub_entry(entry: dict[str, Any]) -> HubEntry:
    return HubEntry(
        as_text(entry.get("identifier")) or as_text(entry.get("source")),
        as_text(entry.get("trust_level")),
        as_text(entry.get("scan_verdict")),
        iso_time(entry.get("installed_at"), UTC),
    )
