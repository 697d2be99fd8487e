"""Which files answer to a skill's name. Hermes opens one only when no other file does."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath, PureWindowsPath
from typing import NamedTuple

from hermes.core.skill_walk import SKILL_FILE, SUPPORT
from hermes.portal.readers.skills.files import SkillFile, Tree
from hermes.portal.sources.home import exists

_PLAIN_NAME = re.compile(r"[\w -]+")
_NAMESPACE = re.compile(r"[a-zA-Z0-9_-]+")


class Lookup(NamedTuple):
    name: str
    refusal: str = ""  # blank when it opens, or when the files cannot tell
    skill: SkillFile | None = None
    paths: tuple[str, ...] = ()  # the files that answer to the name, or the one at fault
    certain: bool = True
    bundle: str = ""  # the bundle through which a job names it

    @property
    def stops_job(self) -> bool:
        return self.refusal in ("blocked", "bundle_encoding")


class Names:
    """A file answers to its frontmatter's name, its folder's name and its path below a root."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        self._trees = trees
        self._skills = {each.real: each for tree in trees[::-1] for each in tree.files}
        # By name: where each file really lies, and its path.
        self._paths: dict[str, tuple[tuple[str, str], ...]] = {}
        self._markdown: dict[str, list[str]] = {}
        for tree in trees:
            for skill in tree.files:
                for name in (skill.traits.name, skill.card.folder_name):
                    self._add(name, skill.card.file, skill.real)
            linked = (Path(folder, SKILL_FILE) for folder in tree.repeated)
            unread = (each.path for each in tree.problems if each.path.name == SKILL_FILE)
            for path in (*filter(exists, linked), *unread):
                self._add(path.parent.name, str(path), os.path.realpath(path))
            for file in tree.markdown:
                self._markdown.setdefault(file.rpartition(os.sep)[2][:-3], []).append(file)

    def look_up(self, name: str) -> Lookup:
        if _PLAIN_NAME.fullmatch(name) and name in self._paths and name not in self._markdown:
            return self._chosen(name, dict(self._paths[name]))
        namespace, colon, rest = name.partition(":")
        ways = [name, f"{namespace}/{rest}"] if rest else [name]
        if any(map(_leaves_the_root, ways)):
            return Lookup(name, "outside")
        if colon and not _NAMESPACE.fullmatch(namespace):
            return Lookup(name, "name")
        found = dict(self._paths.get(name, ()))
        for path in self._by_path(ways):
            found.setdefault(os.path.realpath(path), str(path))
        return self._chosen(name, found)

    def _add(self, name: str, path: str, real: str) -> None:
        if name and real not in dict(known := self._paths.get(name, ())):
            self._paths[name] = (*known, (real, path))

    def _by_path(self, ways: Sequence[str]) -> Iterator[Path]:
        for tree in self._trees:
            for folder in (tree.root.path / way for way in ways if "\0" not in way):
                both = (folder / SKILL_FILE, folder.with_suffix(".md"))
                yield from [each for each in both if exists(each) and not _is_support(each)][:1]
        named = map(Path, self._markdown.get(ways[0].rpartition("/")[2], ()))
        yield from (path for path in named if path.as_posix().endswith(f"/{ways[0]}.md"))

    def _chosen(self, name: str, found: dict[str, str]) -> Lookup:
        skill = next((self._skills[real] for real in found if real in self._skills), None)
        if found:
            return Lookup(name, "ambiguous" if len(found) > 1 else "", skill, (*found.values(),))
        # A file that cannot be read here may declare the name.
        if any(tree.problems for tree in self._trees):
            return Lookup(name, certain=False)
        return Lookup(name, "missing")


def _leaves_the_root(name: str) -> bool:
    name = name.strip()
    return name.startswith("/") or bool(PureWindowsPath(name).drive) or ".." in PurePath(name).parts


def _is_support(path: Path) -> bool:
    """Whether it is in a skill's references, templates, assets or scripts."""
    above = path.parent.parents if path.name == SKILL_FILE else path.parents
    return any(each.name in SUPPORT and exists(each.parent / SKILL_FILE) for each in above)
