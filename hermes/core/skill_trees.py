"""Discover the SKILL.md trees of a Hermes home, and read their frontmatter as Hermes does."""

import os
import re
import sys
import unicodedata
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hermes.core import yaml_subset

_CLOSING_FENCE = re.compile(r"\n---[^\S\n]*\n")
_DATE_MARK = 7_310_594_826_013
_DATE = re.compile(
    r"\d{4}-\d\d?-\d\d?(?:[Tt]|[ \t]+)\d\d?:\d\d:\d\d(?:\.\d*)?(?:[ \t]*(?:Z|[-+]\d\d?(?::\d\d)?))?"
    r"|\d{4}-\d\d-\d\d"
)
SKILL_FILE = "SKILL.md"
MAX_FOLDERS = 100_000
PRUNED = frozenset(
    (".git", ".github", ".hub", ".archive", ".venv", "venv", "node_modules", "site-packages")
    + ("__pycache__", ".tox", ".nox", ".pytest_cache", ".mypy_cache", ".ruff_cache")
    + (".curator_backups", ".locks")
)
SUPPORT = frozenset(("references", "templates", "assets", "scripts"))
_PRUNED_IN_A_SKILL = PRUNED | SUPPORT
_PROFILE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
_HEADING_OR_FENCE = re.compile(r"^(?:# +(\S.*)| {0,3}(```|~~~))", re.M)
_PROSE_LINE = re.compile(r"^[^\S\n]*+([^#\s].*)", re.M)


@dataclass(frozen=True)
class Frontmatter:
    fields: dict[Any, Any]
    body: str
    problem: str = ""  # why a block that is there was not read as a YAML mapping
    length: int = 0  # in characters, both fences included
    dated: tuple[Any, ...] = ()  # the keys that hold an unquoted date, at any depth
    block: str = ""  # the YAML as it was typed


def read_frontmatter(text: str, ruamel: bool = False) -> Frontmatter:
    """With `ruamel`, as Hermes reads it from 0.22."""
    text = yaml_subset.plain_lines(text)
    if not text.startswith("---"):
        return Frontmatter({}, text)
    if not (fence := _CLOSING_FENCE.search(text, 3)):
        return Frontmatter({}, text, "has no closing --- line followed by a line break")
    block, body = text[3 : fence.start()], text[fence.end() :].lstrip("\n")
    try:
        fields = yaml_subset.load(block, ruamel=ruamel, libyaml=True)
    except ValueError as error:
        problem = f"is not valid YAML ({error}), so each line is split at its first colon"
        return Frontmatter(_split_lines(block), body, problem, fence.end())
    if isinstance(fields, dict):
        return Frontmatter(fields, body, "", fence.end(), _dated(block, ruamel), block)
    return Frontmatter({}, body, "" if fields is None else "is not a mapping", fence.end())


def split_frontmatter(text: str) -> tuple[dict[Any, Any], str]:
    """The fields, and the text that follows them."""
    found = read_frontmatter(text)
    return found.fields, found.body


def parse_frontmatter(text: str) -> dict[Any, Any]:
    return read_frontmatter(text).fields


def without_frontmatter(text: str) -> str:
    fence = text.startswith("---") and _CLOSING_FENCE.search(text, 3)
    return text[fence.end() :] if fence else text


def as_written(text: str, key: object, value: object) -> object:
    """A top-level number as it was typed, so that version 1.10 does not become 1.1."""
    if type(value) not in (int, float):
        return value
    found = re.search(rf"^{re.escape(str(key))} *: +([-+.\d][\w.:]*)", text, re.M)
    return found[1] if found else value


def _dated(block: str, ruamel: bool) -> tuple[Any, ...]:
    """Dates are read as text. A number put in their place stays text only where they were text."""
    marked, count = _DATE.subn(str(_DATE_MARK), block)
    try:
        fields = yaml_subset.load(marked, ruamel=ruamel, libyaml=True) if count else {}
    except ValueError:
        return ()
    return tuple(key for key, value in fields.items() if _holds_mark(value))


def _holds_mark(value: object) -> bool:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return any(map(_holds_mark, value)) if isinstance(value, list) else value == _DATE_MARK


def _split_lines(block: str) -> dict[str, str]:
    halves = (line.partition(":") for line in block.split("\n"))
    return {key.strip(): value.strip() for key, colon, value in halves if colon}


@dataclass
class Walk:
    """Paths are text, since thousands of Path objects are slow to make and large to keep."""

    files: list[str] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)  # a path, and why
    closed: list[tuple[str, OSError]] = field(default_factory=list)  # folders that cannot be listed
    repeated: list[str] = field(default_factory=list)  # links to a folder that was already searched
    markdown: list[str] = field(default_factory=list)  # other .md files, but none behind a link
    pruned: list[str] = field(default_factory=list)  # folders such as .archive, not searched
    linked: set[str] = field(default_factory=set)  # the files that are a link, or behind one


def walk_skills(root: str, visit: Callable[[str], object] = len) -> Walk:
    """`visit` is told of each folder and link before it is looked at. Files come sorted."""
    walk, seen = Walk(), set[tuple[int, int]]()
    inside = os.path.realpath(root) + os.sep
    # Links wait until last, so a skill that is also linked keeps the place where it really lies.
    folders, links = deque([root]), deque[str]()
    past_a_link = False
    while folders or links:
        is_link = not folders
        past_a_link = past_a_link or is_link
        folder = (folders or links).popleft()
        if len(seen) >= MAX_FOLDERS:
            walk.skipped.append((root, f"only its first {MAX_FOLDERS:,} folders are searched"))
            break
        visit(folder)
        if is_link and not _leads_onward(folder, inside, walk):
            continue
        try:
            status = os.stat(folder)  # noqa: PTH116
            if (status.st_dev, status.st_ino) not in seen:
                seen.add((status.st_dev, status.st_ino))
                _search(folder, walk, folders, links, past_a_link)
            else:
                walk.repeated.append(folder)
        except OSError as error:
            walk.closed.append((folder, error))
    walk.files.sort()
    return walk


def _search(
    folder: str, walk: Walk, folders: deque[str], links: deque[str], past_a_link: bool
) -> None:
    with os.scandir(folder) as found:
        entries = {entry.name: entry for entry in found}
    is_skill = SKILL_FILE in entries
    pruned = _PRUNED_IN_A_SKILL if is_skill else PRUNED
    for name, entry in sorted(entries.items()):
        if name == SKILL_FILE:
            walk.files.append(entry.path)
            if past_a_link or entry.is_symlink():
                walk.linked.add(entry.path)
        elif not is_skill and name.casefold() == "skill.md":
            walk.skipped.append((entry.path, f"Hermes reads only files named exactly {SKILL_FILE}"))
        elif name not in pruned and entry.is_symlink():
            links.append(entry.path)
        elif name not in pruned and entry.is_dir():
            folders.append(entry.path)
        elif name in PRUNED and not past_a_link and entry.is_dir(follow_symlinks=False):
            walk.pruned.append(entry.path)
        if name.endswith(".md") and name != SKILL_FILE and not past_a_link:
            walk.markdown.append(entry.path)


def _leads_onward(link: str, inside: str, walk: Walk) -> bool:
    if not os.path.exists(link):  # noqa: PTH110
        walk.skipped.append((link, "it is a link that leads nowhere"))
        return False
    target = os.path.realpath(link).rstrip(os.sep) + os.sep
    if inside.startswith(target) or os.path.realpath(link.rpartition(os.sep)[0]).startswith(target):
        walk.skipped.append((link, "it is a link that loops back to a folder above it"))
        return False
    return os.path.isdir(link)  # noqa: PTH112


@dataclass(frozen=True, slots=True)
class Card:
    name: str
    title: str
    description: str
    box: str  # the first part of the category
    category: str  # the skill's folder, relative to its root
    origin: str  # where the name came from: "frontmatter" or "folder"
    source: str  # the label of its root
    path: Path  # its SKILL.md


@dataclass(frozen=True)
class SkillRoot:
    label: str
    path: Path


def read_plainly(path: Path) -> str:
    if not path.is_file():  # a named pipe would hang the reader
        raise OSError("it is not a regular file")
    return path.read_text("utf-8", "replace")


def discover_skills(
    root: str | Path, source: str, read: Callable[[Path], str] = read_plainly
) -> list[Card]:
    """A card for each skill, in path order. A file that `read` refuses costs a warning."""
    root, cards = Path(root), []
    for path in map(Path, walk_skills(str(root)).files):
        try:
            text = read(path)
        except Exception as error:  # a guarded reader has errors of its own
            print(f"warning: {path}: {error}", file=sys.stderr)
        else:
            cards.append(make_card(root, path, source, read_frontmatter(text)))
    return cards


def make_card(root: Path, path: Path, source: str, frontmatter: Frontmatter) -> Card:
    category = composed("/".join(path.parts[len(root.parts) : -1]) or root.name)
    declared = composed(_scalar(frontmatter.fields.get("name")))
    name = declared or category.rpartition("/")[2]
    description = _scalar(frontmatter.fields.get("description"))
    if not description and (line := _PROSE_LINE.search(frontmatter.body)):
        description = line[1].strip()
    title = _first_heading(frontmatter.body) or re.sub("[-_]", " ", name).title()
    origin = "frontmatter" if declared else "folder"
    box = sys.intern(category.partition("/")[0])
    return Card(name, composed(title), composed(description), box, category, origin, source, path)


def default_hermes_home() -> Path:
    if named := os.environ.get("HERMES_HOME", "").strip():
        return Path(named).expanduser()
    if sys.platform == "win32" and (local := os.environ.get("LOCALAPPDATA")):
        return Path(local) / "hermes"
    return Path.home() / ".hermes"


def profile_dirs(home: str | Path) -> list[Path]:
    """The folders of the named profiles, for a root or for one of its profiles."""
    folder = _root_of(Path(home)) / "profiles"
    try:
        named = [child for child in folder.iterdir() if _PROFILE_NAME.fullmatch(child.name)]
        kept = (child for child in named if not (folder / ".deleted" / child.name).exists())
        return sorted(child for child in kept if child.name != "default" and child.is_dir())
    except OSError:
        return []


def root_label(profile: str) -> str:
    return "shared skills root" if profile == "default" else f"profile {profile}"


def resolve_hermes_roots(
    hermes_home: str | Path | None = None, profile: str | None = None, all_profiles: bool = False
) -> list[SkillRoot]:
    """The home's own tree, or `profile`'s in its place; then, if asked, those of the others."""
    home = Path(hermes_home).expanduser() if hermes_home else default_hermes_home()
    root = _root_of(home)
    names = [profile or ("default" if home == root else home.name)]
    if all_profiles:
        names += [] if profile else ["default"]
        names += [child.name for child in profile_dirs(root)]
    homes = {name: root if name == "default" else root / "profiles" / name for name in names}
    return [SkillRoot(root_label(name), folder / "skills") for name, folder in homes.items()]


def dedupe_cards(cards: Iterable[Card]) -> tuple[list[Card], int]:
    """Keep the first card of each real file and of each name, and count those dropped."""
    every, kept, seen = list(cards), [], set[object]()
    for card in every:
        marks = {card.name, Path(os.path.realpath(card.path))}
        if seen.isdisjoint(marks):
            kept.append(card)
        seen |= marks
    return kept, len(every) - len(kept)


def filter_cards(cards: Iterable[Card], boxes: Iterable[str] | None) -> tuple[list[Card], int]:
    """Keep the cards in any of the boxes (all, when none is named), and count those hidden."""
    every = list(cards)
    wanted = [box for box in ([boxes] if isinstance(boxes, str) else boxes or ()) if box.strip()]
    # A box may be a longer part of a category, in any case.
    starts = tuple(f"{folded(box).strip().strip('/')}/" for box in wanted) or ""
    kept = [card for card in every if f"{folded(card.category)}/".startswith(starts)]
    return kept, len(every) - len(kept)


def folded(text: str) -> str:
    return composed(text).casefold()


def composed(text: str) -> str:
    """macOS saves an accent apart from its letter."""
    return unicodedata.normalize("NFC", text)


def _root_of(home: Path) -> Path:
    return home.parent.parent if home.parent.name == "profiles" else home


def _scalar(value: object) -> str:
    return str(value).strip() if isinstance(value, str | int | float) else ""


def _first_heading(body: str) -> str:
    fence = ""
    for found in _HEADING_OR_FENCE.finditer(body):
        if found[1] and not fence:
            return found[1].strip()
        if found[2] and fence in ("", found[2]):
            fence = "" if fence else found[2]
    return ""
