"""The skills that one profile sees: its roots in order, and which copy of each name wins."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from hermes.core.skill_trees import SkillRoot, root_label
from hermes.core.skill_walk import PRUNED
from hermes.portal.readers.config import Config, read_config
from hermes.portal.readers.skills.files import SkillFile, Tree, read_tree
from hermes.portal.readers.skills.names import Lookup, Names
from hermes.portal.readers.skills.sidecars import Sidecars, Use, composed, read_sidecars
from hermes.portal.readers.skills.traits import Condition, Traits
from hermes.portal.readers.values import as_mapping, as_texts
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile, exists, user_home

ORIGINS = ("bundled", "hub", "agent", "local", "external", "project")
STATES = ("active", "conditional", "refused", "disabled", "hidden")
_PROJECT = "project "
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")


@dataclass(frozen=True)
class ProfileSkills:
    profile: Profile
    trees: tuple[Tree, ...]  # the profile's own comes first
    sidecars: Sidecars = field(repr=False)
    disabled: frozenset[str]
    disabled_on: Mapping[str, frozenset[str]]  # by surface, such as telegram
    config_problem: str
    disabled_text: str  # skills.disabled when it is one text and no list

    @cached_property
    def copies(self) -> Mapping[str, tuple[SkillFile, ...]]:
        """Each name's distinct files. The first is the one that Hermes lists."""
        found: dict[str, tuple[SkillFile, ...]] = {}
        for skill in (each for tree in self.trees for each in tree.files):
            earlier = found.get(skill.card.name, ())
            if all(each.real != skill.real for each in earlier):
                found[skill.card.name] = tuple(sorted((*earlier, skill), key=self._precedence))
        return found

    @cached_property
    def names(self) -> Names:
        return Names([tree for tree in self.trees if not tree.root.label.startswith(_PROJECT)])

    @property
    def problems(self) -> tuple[Unreadable, ...]:
        """The files and folders that exist and cannot be read."""
        in_trees = tuple(each for tree in self.trees for each in tree.problems)
        return in_trees + (() if self.trees[0].absent else self.sidecars.problems)

    def find(self, reference: str) -> SkillFile | None:
        """The skill that is meant by a name, a folder or a category path."""
        return self.open(reference.strip().strip("/")).skill

    def open(self, name: str) -> Lookup:
        """What comes of it when the agent asks for a skill by this name."""
        found = self.names.look_up(name)
        if found.refusal or not found.skill:
            return found
        return found._replace(
            refusal=self.refusal_of(found.skill.traits, found.skill.card.folder_name)
        )

    def refusal_of(self, traits: Traits, folder_name: str) -> str:
        """Why Hermes will not open a file once it has found it."""
        name = traits.name or folder_name
        if traits.flaw != "encoding" and not self.runs_here(traits):
            return "system"
        # Hermes looks for the name in the setting, so a single text disables its parts too.
        if name in self.disabled or name in self.disabled_text:
            return "disabled"
        return traits.flaw

    def opening(self, skill: SkillFile) -> Lookup:
        """What comes of asking for a listed skill by the name under which it is offered."""
        name = skill.traits.name or skill.card.name
        if skill.traits.flaw == "encoding" or is_project(skill):
            return Lookup(name, self.refusal_of(skill.traits, skill.card.folder_name), skill)
        found = self.open(name if skill.card.origin == "frontmatter" else skill.card.folder_name)
        if found.refusal == "ambiguous" or (found.skill and found.skill.real == skill.real):
            return found
        return Lookup(name, "name", skill)

    def runs_here(self, traits: Traits) -> bool:
        """The system on which a copied home runs is not known."""
        return (self.profile.is_copy and not traits.is_garbled) or traits.runs_on(sys.platform)

    def unlisted(self, skill: SkillFile) -> str:
        """Why Hermes leaves it out of its list, though it is not disabled."""
        if not self.runs_here(skill.traits):
            return "system"
        return skill.traits.unlisted or ("root" if _is_in_pruned(skill.card.file) else "")

    def conditions(self, skill: SkillFile) -> Sequence[Condition]:
        systems = skill.traits.systems if self.profile.is_copy else ()
        limited = systems and not all(map(skill.traits.runs_on, ("linux", "darwin")))
        return (*skill.traits.conditions, *([("platforms", systems)] if limited else ()))

    def shadowed(self, name: str) -> list[SkillFile]:
        """The copies that lose. A project's copy is meant to override, so it is not among them."""
        return [each for each in self.copies[name][1:] if not is_project(each)]

    def is_disabled(self, skill: SkillFile) -> bool:
        return bool(self.disabled) and not self.disabled.isdisjoint(_names(skill))

    def surfaces_without(self, skill: SkillFile) -> list[str]:
        return [name for name, off in self.disabled_on.items() if not off.isdisjoint(_names(skill))]

    def state(self, skill: SkillFile) -> str:
        return self._states[skill]

    @cached_property
    def _states(self) -> Mapping[SkillFile, str]:
        return {each: self._state(each) for tree in self.trees for each in tree.files}

    def fault(self, skill: SkillFile) -> Lookup | None:
        """Its refusal, unless someone meant it: by disabling it, or by naming another system."""
        if self.state(skill) not in ("refused", "hidden"):
            return None
        if not self.runs_here(skill.traits):
            return Lookup(skill.card.name, "platforms", skill) if skill.traits.is_garbled else None
        return found if (found := self.opening(skill)).refusal else None

    def _state(self, skill: SkillFile) -> str:
        if self.is_disabled(skill):
            return "disabled"
        if self.unlisted(skill):
            return "hidden"
        if self.opening(skill).refusal:
            return "refused"
        return "conditional" if self.conditions(skill) else "active"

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

    def _precedence(self, skill: SkillFile) -> tuple[bool, bool]:
        # Hermes skips a hidden copy, and sees a project's only while it works there.
        return is_project(skill), bool(self.unlisted(skill))


def skills_of(context: Context, profile: Profile) -> ProfileSkills:
    """The same object for as long as nothing that it was made from changes."""
    return context.cache.same(("skills", profile), read_skills(context, profile, read_tree))


def read_skills(
    context: Context, profile: Profile, read: Callable[[Context, SkillRoot], Tree]
) -> ProfileSkills:
    config = read_config(context, profile.path)
    surfaces = as_mapping(config.get("skills.platform_disabled"))
    disabled = config.get("skills.disabled")
    return ProfileSkills(
        profile,
        tuple(read(context, root) for root in _roots(context, profile, config)),
        read_sidecars(context, profile.path / "skills"),
        _name_set(disabled),
        {str(surface): _name_set(names) for surface, names in surfaces.items()},
        str(config.problem or ""),
        disabled if isinstance(disabled, str) else "",
    )


def is_project(skill: SkillFile) -> bool:
    return skill.card.source.startswith(_PROJECT)


def _is_in_pruned(file: str) -> bool:
    return not PRUNED.isdisjoint(file.split(os.sep))  # noqa: PTH206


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
