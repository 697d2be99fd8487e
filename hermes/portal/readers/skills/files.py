"""Read a tree of SKILL.md files into small summaries. A body is read only when asked for."""

import hashlib
import os
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from hermes.core.frontmatter import Frontmatter, read_frontmatter, without_frontmatter
from hermes.core.skill_trees import Card, SkillRoot, make_card
from hermes.core.skill_walk import SKILL_FILE, SUPPORT, Walk, walk_skills
from hermes.portal.readers.skills.traits import Traits, traits_of
from hermes.portal.readers.values import as_mapping, as_texts
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, decode, entries
from hermes.portal.sources.watch import Watch, watched
from hermes.portal.text.mask import mask

MAX_SKILL_BYTES = 1_000_000
MAX_DESCRIPTION, MAX_TITLE, MAX_TAGS = 1024, 200, 50
_MAX_PRUNED_FOLDERS = 1000  # node_modules can hold far more


@dataclass(frozen=True, slots=True, eq=False)
class SkillFile:
    card: Card
    real: str  # where the file lies once links are followed
    digest: str  # of its text, whatever its line endings
    tags: tuple[str, ...]
    traits: Traits
    stamp: int | None


@dataclass(frozen=True, eq=False)
class Tree:
    root: SkillRoot
    files: tuple[SkillFile, ...] = ()
    notes: tuple[str, ...] = ()
    problems: tuple[Unreadable, ...] = ()  # files and folders that exist and cannot be read
    absent: Unreadable | None = None  # the root itself is missing or closed
    markdown: tuple[str, ...] = ()  # other .md files, each of which Hermes takes for a skill
    repeated: tuple[str, ...] = ()  # links to a folder that is searched under another path


def read_tree(context: Context, root: SkillRoot) -> Tree:
    """The same object for as long as nothing in the tree changes."""
    tree: Tree = watched(context, ("skill tree", root), partial(_scan, context.files, root))
    return tree


def read_document(files: Files, skill: SkillFile) -> Frontmatter:
    """A skill's fields and body, from disk. Raises `Unreadable`."""
    return read_frontmatter(read_skill_text(files, skill.card.path)[0])


def read_body(files: Files, skill: SkillFile) -> str:
    """Quicker than `read_document`, since the frontmatter is not parsed. Raises `Unreadable`."""
    return without_frontmatter(read_skill_text(files, skill.card.path)[0])


def hermes_list(fields: dict[Any, Any], key: str) -> list[str]:
    """A list under `metadata.hermes`, else at the top. It may be one text with commas."""
    nested = as_mapping(as_mapping(fields.get("metadata")).get("hermes"))
    value = nested.get(key) or fields.get(key)
    if isinstance(value, str):
        value = [each.strip(" \"'") for each in mask(value).strip().strip("[]").split(",")]
    return list(dict.fromkeys(as_texts(value)))


def _scan(files: Files, root: SkillRoot, watch: Watch, before: Tree | None) -> Tree:
    walk = walk_skills(str(root.path), watch)
    problems = [Unreadable.because(Path(folder), error) for folder, error in walk.closed]
    absent = problems[0] if problems and problems[0].path == root.path else None
    known = {str(each.card.path): each for each in before.files} if before else {}
    found, skipped = {}, list(walk.skipped)
    for path in walk.files:
        stamp, skill = watch(path), known.get(path)
        try:
            if skill is None or stamp is None or skill.stamp != stamp:
                skill = _summarise(files, root, Path(path), stamp)
        except Unreadable as error:
            problems.append(error.again())
            skipped += [(path, "it is a link that leads nowhere")] if error.missing else []
        else:
            found[path] = skill
    problems = [each for each in problems if not each.missing]
    skipped += [(str(each.path), each.cause) for each in problems]
    notes = tuple(f"{path} is skipped: {cause}." for path, cause in skipped)
    others = _other_markdown(walk, watch), tuple(walk.repeated)
    return Tree(root, tuple(found.values()), notes, tuple(problems), absent, *others)


def read_skill_text(files: Files, path: Path) -> tuple[str, bool]:
    """The text, and whether it is UTF-8. Raises `Unreadable`."""
    data = files.read_bytes(path, MAX_SKILL_BYTES)
    try:
        data.decode()
    except UnicodeDecodeError:
        return decode(data), False
    return decode(data), True


def _summarise(files: Files, root: SkillRoot, path: Path, stamp: int | None) -> SkillFile:
    text, is_utf8 = read_skill_text(files, path)
    if "\0" in text and not text.startswith("---\n"):  # Hermes loads a skill with a stray NUL
        raise Unreadable(path, "it is binary, or text that is not saved as UTF-8")
    frontmatter = read_frontmatter(text)
    card = make_card(root.path, path, root.label, frontmatter)
    if len(card.description) > MAX_DESCRIPTION or len(card.title) > MAX_TITLE:
        description = mask(card.description, MAX_DESCRIPTION)
        card = replace(card, description=description, title=mask(card.title, MAX_TITLE))
    if (name := mask(card.name, MAX_TITLE)) != card.name:  # the name is its id
        card = replace(card, name=name)
    real = os.path.realpath(path)
    return SkillFile(
        card,
        str(path) if real == str(path) else real,  # one string for both, where they agree
        hashlib.sha256(text.strip().encode(errors="replace")).hexdigest()[:16],
        tuple(sys.intern(str(tag)) for tag in hermes_list(frontmatter.fields, "tags")[:MAX_TAGS]),
        traits_of(frontmatter, is_utf8),
        stamp,
    )


def _other_markdown(walk: Walk, watch: Watch) -> tuple[str, ...]:
    """Hermes looks for NAME.md in the folders that its list leaves out too, but past no link."""
    found, folders = list(walk.markdown), [each for each in walk.pruned if each[-4:] != ".git"]
    for folder in islice(folders, _MAX_PRUNED_FOLDERS):
        watch(folder)
        with suppress(Unreadable):
            own = {entry.name: entry for entry in entries(Path(folder))}
            left_out = {SKILL_FILE, *SUPPORT} if SKILL_FILE in own else set()
            kept = [entry for name, entry in own.items() if name not in left_out]
            found += [entry.path for entry in kept if entry.name.endswith(".md")]
            folders += [entry.path for entry in kept if entry.is_dir(follow_symlinks=False)]
    return tuple(found)
