"""Discover the SKILL.md trees of a Hermes home."""

import os
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from hermes.core.frontmatter import (
    Frontmatter,
    parse_frontmatter,
    read_frontmatter,
    split_frontmatter,
)
from hermes.core.skill_walk import walk_skills

__all__ = [
    "Card",
    "SkillRoot",
    "dedupe_cards",
    "default_hermes_home",
    "discover_skills",
    "filter_cards",
    "folded",
    "in_box",
    "make_card",
    "parse_frontmatter",
    "profile_dirs",
    "resolve_hermes_roots",
    "root_label",
    "split_frontmatter",
]

_PROFILE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
_HEADING_OR_FENCE = re.compile(r"^(?:# +(\S.*)| {0,3}(```|~~~))", re.M)
_PROSE_LINE = re.compile(r"^[^\S\n]*+([^#\s].*)", re.M)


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
    category = _composed("/".join(path.parts[len(root.parts) : -1]) or root.name)
    declared = _composed(_scalar(frontmatter.fields.get("name")))
    name = declared or category.rpartition("/")[2]
    description = _scalar(frontmatter.fields.get("description"))
    if not description and (line := _PROSE_LINE.search(frontmatter.body)):
        description = line[1].strip()
    title = _first_heading(frontmatter.body) or re.sub("[-_]", " ", name).title()
    origin = "frontmatter" if declared else "folder"
    box = sys.intern(category.partition("/")[0])
    return Card(name, _composed(title), _composed(description), box, category, origin, source, path)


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
        named = [each for each in folder.iterdir() if _PROFILE_NAME.fullmatch(each.name)]
        kept = (each for each in named if not (folder / ".deleted" / each.name).exists())
        return sorted(each for each in kept if each.name != "default" and each.is_dir())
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
        names += [each.name for each in profile_dirs(root)]
    homes = {name: root if name == "default" else root / "profiles" / name for name in names}
    return [SkillRoot(root_label(name), folder / "skills") for name, folder in homes.items()]


def dedupe_cards(cards: Iterable[Card]) -> tuple[list[Card], int]:
    """Keep the first card of each real file and of each name, and count those dropped."""
    kept, dropped = list[Card](), 0
    files, names = set[str](), set[str]()
    for card in cards:
        real = os.path.realpath(card.path)
        if real in files or card.name in names:
            dropped += 1
        else:
            kept.append(card)
        files.add(real)
        names.add(card.name)
    return kept, dropped


def filter_cards(cards: Iterable[Card], boxes: Iterable[str] | None) -> tuple[list[Card], int]:
    """Keep the cards in any of the boxes (all, when none is named), and count those hidden."""
    every = list(cards)
    wanted = [box for box in ([boxes] if isinstance(boxes, str) else boxes or ()) if box.strip()]
    kept = [card for card in every if not wanted or any(in_box(card, box) for box in wanted)]
    return kept, len(every) - len(kept)


def in_box(card: Card, box: str) -> bool:
    """Whether `box` is the card's box or a longer part of its category, in any case."""
    return f"{folded(card.category)}/".startswith(folded(box).strip().strip("/") + "/")


def folded(text: str) -> str:
    return _composed(text).casefold()


def _composed(text: str) -> str:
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
