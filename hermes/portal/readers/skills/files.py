"""Read a tree of SKILL.md files into small summaries. A body is read only when asked for."""

import hashlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from hermes.core.frontmatter import Frontmatter, read_frontmatter, without_frontmatter
from hermes.core.skill_trees import SkillRoot, make_card
from hermes.core.skill_walk import SKILL_FILE, SUPPORT, Walk, walk_skills
from hermes.portal.readers.sampling import sample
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
    files: tuple[SkillFile, ...] = ()
    notes: tuple[str, ...] = ()
    problems: tuple[Unreadable, ...] = ()  # files and folders that exist and cannot be read
    absent: Unreadable | None = None  # the root itself is missing or closed
    markdown: tuple[str, ...] = ()  # other .md files, each of which Hermes takes for a skill
    repeated: tuple[str, ...] = ()  # links to a folder that is searched under another path
    unsampled: int = 0  # files that a sample passed over


def read_tree(context: Context, root: SkillRoot) -> Tree:
    """The same object for as long as nothing in the tree changes."""
    tree: Tree = watched(context, ("skill tree", root), partial(_scan, context.files, root))
    return tree


def sample_tree(context: Context, root: SkillRoot) -> Tree:
    """The whole tree is listed, and a sample of its skills read."""
    return _scan(context.files, root, Watch(), None, sample)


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


def _scan(
    files: Files,
    root: SkillRoot,
    watch: Watch,
    before: Tree | None,
    choose: Callable[[list[str]], list[str]] = list,
) -> Tree:
    walk = walk_skills(str(root.path), watch)
    problems = [Unreadable.because(Path(folder), error) for folder, error in walk.closed]
    absent = problems[0] if problems and problems[0].path == root.path else None
    known = {each.card.file: each for each in before.files} if before else {}
    found, skipped = {}, list(walk.skipped)
    for path in (chosen := choose(walk.files)):
        stamp, skill = watch(path), known.get(path)
        try:
            if skill is None or stamp is None or skill.stamp != stamp:
                skill = _summarise(files, root, path, stamp)
        except Unreadable as error:
            problems.append(error.again())
            skipped += [(path, "it is a link that leads nowhere")] if error.missing else []
        else:
            found[path] = skill
    problems = [each for each in problems if not each.missing]
    skipped += [(str(each.path), each.cause) for each in problems]
    notes = tuple(f"{path} is skipped: {cause}." for path, cause in skipped)
    others = _other_markdown(walk, watch), tuple(walk.repeated), len(walk.files) - len(chosen)
    return Tree(root, tuple(found.values()), notes, tuple(problems), absent, *others)


def read_skill_text(files: Files, path: Path) -> tuple[str, bool]:
    """The text, and whether it is UTF-8. Raises `Unreadable`."""
    data = files.read_bytes(path, MAX_SKILL_BYTES)
    try:
        data.decode()
    except UnicodeDecodeError:
        return decode(data), False
    return decode(data), True


def _summarise(files: Files, root: SkillRoot, file: str, stamp: int | None) -> SkillFile:
    text, is_utf8 = read_skill_text(files, path := Path(file))
    if "\0" in text and not text.startswith("---\n"):  # Hermes loads a skill with a stray NUL
        raise Unreadable(path, "it is binary, or text that is not saved as UTF-8")
    frontmatter = read_frontmatter(text)
    card = make_card(root.path, path, root.label, frontmatter)
    title, description = card.title, card.description
    if len(description) > MAX_DESCRIPTION or len(title) > MAX_TITLE:
        title, description = mask(title, MAX_TITLE), mask(description, MAX_DESCRIPTION)
    name = mask(card.name, MAX_TITLE)  # it is the skill's id
    place = card.box, card.category, card.origin, card.source, file
    real = os.path.realpath(file)
    return SkillFile(
        KeptCard(card.name if name == card.name else name, title, description, *place),
        file if real == file else real,  # one string for both, where they agree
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
