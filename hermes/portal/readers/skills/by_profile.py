"""The skills that one profile sees: its roots in order, and which copy of each name wins."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from hermes.core.skill_trees import SkillRoot, root_label
from hermes.portal.readers.config import Config, read_config
from hermes.portal.readers.skills.files import SkillFile, Tree, read_tree
from hermes.portal.readers.skills.sidecars import Sidecars, Use, composed, read_sidecars
from hermes.portal.readers.values import as_mapping, as_texts
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile, exists, user_home

ORIGINS = ("bundled", "hub", "agent", "local", "external", "project")
STATES = ("active", "disabled", "hidden")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")


@dataclass(frozen=True)
class ProfileSkills:
    profile: Profile
    trees: tuple[Tree, ...]  # the profile's own comes first
    sidecars: Sidecars = field(repr=False)
    disabled: frozenset[str]
    disabled_on: Mapping[str, frozenset[str]]  # by surface, such as telegram
    config_problem: str

    @cached_property
    def copies(self) -> Mapping[str, tuple[SkillFile, ...]]:
        """Each name's distinct files. The first is the one that Hermes lists."""
        found: dict[str, tuple[SkillFile, ...]] = {}
        for skill in (each for tree in self.trees for each in tree.files):
            earlier = found.get(skill.card.name, ())
            if all(each.real != skill.real for each in earlier):
                found[skill.card.name] = tuple(sorted((*earlier, skill), key=_precedence))
        return found

    @cached_property
    def _aliases(self) -> Mapping[str, str]:
        cards = [each.card for tree in self.trees for each in tree.files][::-1]
        return {alias: c.name for c in cards for alias in (c.category, c.path.parent.name)}

    @property
    def problems(self) -> tuple[Unreadable, ...]:
        """The files and folders that exist and cannot be read."""
        in_trees = tuple(each for tree in self.trees for each in tree.problems)
        return in_trees + (() if self.trees[0].absent else self.sidecars.problems)

    def find(self, reference: str) -> SkillFile | None:
        """The skill that a job means by a name, a folder or a category path."""
        name = composed(reference.strip().strip("/"))
        found = self.copies.get(name) or self.copies.get(self._aliases.get(name, ""))
        return found[0] if found else None

    def shadowed(self, name: str) -> list[SkillFile]:
        """The copies that lose. A project's copy is meant to override, so it is not among them."""
        return [each for each in self.copies[name][1:] if not is_project(each)]

    def is_disabled(self, skill: SkillFile) -> bool:
        return bool(self.disabled) and not self.disabled.isdisjoint(_names(skill))

    def surfaces_without(self, skill: SkillFile) -> list[str]:
        return [name for name, off in self.disabled_on.items() if not off.isdisjoint(_names(skill))]

    def state(self, skill: SkillFile) -> str:
        return "disabled" if self.is_disabled(skill) else "hidden" if skill.hidden else "active"

    def use(self, name: str) -> Use | None:
        """None when the profile keeps no readable record of use."""
        usage = self.sidecars.usage
        return None if usage is None else usage.get(name, Use())

    def origin(self, skill: SkillFile) -> str:
        name, own = skill.card.name, skill.card.source == self.trees[0].root.label
        if own and name in self.sidecars.hub:
            return "hub"
        if own and name in self.sidecars.bundled:
            return "bundled"
        if (use := self.use(name)) and use.by_agent:
            return "agent"
        return "local" if own else "project" if is_project(skill) else "external"


def skills_of(context: Context, profile: Profile) -> ProfileSkills:
    """The same object for as long as nothing that it was made from changes."""
    config = read_config(context, profile.path)
    surfaces = as_mapping(config.get("skills.platform_disabled"))
    found = ProfileSkills(
        profile,
        tuple(read_tree(context, root) for root in _roots(context, profile, config)),
        read_sidecars(context, profile.path / "skills"),
        _name_set(config.get("skills.disabled")),
        {str(surface): _name_set(names) for surface, names in surfaces.items()},
        str(config.problem or ""),
    )
    return context.cache.same(("skills", profile), found)


def is_project(skill: SkillFile) -> bool:
    return skill.card.source.startswith("project ")


def _precedence(skill: SkillFile) -> tuple[bool, bool]:
    # Hermes passes over a hidden copy, and sees a project's only while it works there.
    return is_project(skill), bool(skill.hidden)


def _names(skill: SkillFile) -> tuple[str, str]:
    return skill.card.name, skill.card.category.rpartition("/")[2]


def _name_set(value: object) -> frozenset[str]:
    return frozenset(map(composed, as_texts(value)))


def _roots(context: Context, profile: Profile, config: Config) -> Iterator[SkillRoot]:
    def folders(key: str) -> list[Path]:
        written = (each for each in as_texts(config.get(f"skills.{key}")) if "\0" not in each)
        return [_expanded(context, profile, each) for each in written]

    own = profile.path / "skills"
    yield SkillRoot(root_label(profile.name), own)
    others = [("external", each) for each in folders("create_dir") + folders("external_dirs")]
    for project in folders("trusted_project_dirs"):
        inside = (project / ".hermes" / "skills", project / ".agents" / "skills")
        others += [("project", each) for each in inside if exists(each)]
    seen = {os.path.realpath(own)} if others else set()
    for kind, folder in others:
        if (real := os.path.realpath(folder)) not in seen:
            seen.add(real)
            yield SkillRoot(f"{kind} {folder}", folder)


def _expanded(context: Context, profile: Profile, written: str) -> Path:
    env = {**context.env, "HERMES_HOME": str(profile.path)}
    text = _VARIABLE.sub(lambda found: env.get(found[1] or found[2], found[0]), written)
    if text == "~" or text.startswith(("~/", "~\\")):
        text = f"{user_home(context.env)}{text[1:]}"
    # A lone surrogate, which YAML can spell, is not a valid path.
    return Path(os.path.normpath(profile.path / text.encode(errors="replace").decode()))
