"""The skills of several profiles as one list of names, and the part that a query asks for."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from hermes.core.skill_trees import folded
from hermes.portal.query import Query
from hermes.portal.readers.skills.by_profile import STATES, ProfileSkills
from hermes.portal.readers.skills.files import SkillFile, Tree
from hermes.portal.sources.cache import Cache
from hermes.portal.sources.errors import Unreadable, common_failure
from hermes.portal.taxonomy import OTHER, group_of
from hermes.portal.text.search_words import matching


@dataclass(frozen=True, slots=True, eq=False)
class Skill:
    """One name. Its words, box and origin are those of the copy that wins in its first profile."""

    name: str
    file: SkillFile
    holders: tuple[ProfileSkills, ...]
    copies: int
    state: str  # the best over its profiles
    origin: str
    uses: int | None
    last_used_at: float | None
    place: str  # its category, folded, with a closing slash

    @property
    def box(self) -> str:
        return self.place.partition("/")[0]

    @property
    def is_shadowed(self) -> bool:
        return self.copies > 1 and any(each.shadowed(self.name) for each in self.holders)

    @property
    def words(self) -> str:
        card = self.file.card
        return " ".join((self.name, card.title, card.description, card.category, *self.file.tags))


class Box(NamedTuple):
    name: str
    size: int
    unused: int | None


class Clash(NamedTuple):
    """A file that loses to another of its name in one profile."""

    view: ProfileSkills
    winner: SkillFile
    loser: SkillFile

    @property
    def differs(self) -> bool:
        return self.winner.digest != self.loser.digest


@dataclass(frozen=True, eq=False)
class Inventory:
    views: Sequence[ProfileSkills]
    skills: Sequence[Skill]

    @cached_property
    def by_name(self) -> Mapping[str, Skill]:
        return {each.name: each for each in self.skills}

    @cached_property
    def files(self) -> int:
        return sum(each.copies for each in self.skills)

    @cached_property
    def boxes(self) -> Mapping[str, Box]:
        """By folded name, in order."""
        names = {each.box: each.file.card.box for each in reversed(self.skills)}
        sizes, unused = (Counter(each.box for each in own) for own in (self.skills, self.unused))
        known = {each.box for each in self.skills if each.uses is not None}
        return {
            key: Box(names[key], sizes[key], unused[key] if key in known else None)
            for key in sorted(names)
        }

    @cached_property
    def unused(self) -> Sequence[Skill]:
        return [each for each in self.skills if each.uses == 0]

    @cached_property
    def disabled(self) -> int:
        return sum(each.state == "disabled" for each in self.skills)

    @cached_property
    def clashes(self) -> Sequence[Clash]:
        return [
            Clash(view, view.copies[skill.name][0], loser)
            for skill in self.skills
            if skill.copies > 1
            for view in skill.holders
            for loser in view.shadowed(skill.name)
        ]

    @cached_property
    def trees(self) -> Mapping[str, Tree]:
        """By label. Profiles may share an external root."""
        return {tree.root.label: tree for view in self.views for tree in view.trees}

    @property
    def knows_use(self) -> bool:
        return any(view.sidecars.usage is not None for view in self.views)

    @property
    def absence(self) -> Unreadable | None:
        """Why even the number of skills is unknown: no root could be listed."""
        return common_failure(tree.absent for tree in self.trees.values())


@dataclass(frozen=True, eq=False)
class Snapshot:
    views: Sequence[ProfileSkills]  # of every profile
    listed: Sequence[str]  # the profiles that the command line leaves in the lists
    _cache: Cache = field(default_factory=Cache, compare=False)

    @property
    def everything(self) -> Inventory:
        return self.inventory([view.profile.name for view in self.views])

    def inventory(self, profiles: Sequence[str]) -> Inventory:
        views = {view.profile.name: view for view in self.views}
        key = tuple(name for name in profiles if name in views)
        return self._cache.get(key, lambda: _merge([views[name] for name in key]))

    def scope(self, query: Query) -> Inventory:
        """All the skills of the profiles that a query covers."""
        name = query.get("profile")
        if name == "*":
            return self.everything
        return self.inventory([name] if name else self.listed)

    def select(self, query: Query) -> Inventory:
        whole, key = self.scope(query), tuple(query.pairs())
        if query.filters.keys() <= {"profile"}:
            return whole
        return self._cache.get(key, lambda: Inventory(whole.views, _narrowed(whole, query)))


def _merge(views: Sequence[ProfileSkills]) -> Inventory:
    holders: dict[str, tuple[ProfileSkills, ...]] = {}
    for view in views:
        alone = (view,)
        for name in view.copies:
            holders[name] = holders.get(name, ()) + alone
    names = sorted(holders, key=lambda name: (name.casefold(), name))
    return Inventory(views, [_skill(name, holders[name]) for name in names])


def _skill(name: str, holders: tuple[ProfileSkills, ...]) -> Skill:
    file = holders[0].copies[name][0]
    uses = [use for view in holders if (use := view.use(name))]
    counts = [use.times for use in uses if use.times is not None]
    return Skill(
        name,
        file,
        holders,
        len({each.real for view in holders for each in view.copies[name]}),
        min((view.state(view.copies[name][0]) for view in holders), key=STATES.index),
        holders[0].origin(file),
        sum(counts) if counts else None,
        max((use.last_used_at for use in uses if use.last_used_at), default=None),
        f"{folded(file.card.category)}/",
    )


def _narrowed(whole: Inventory, query: Query) -> Sequence[Skill]:
    skills = whole.skills
    if boxes := tuple(f"{folded(box).strip('/')}/" for box in query.all("box")):
        skills = [each for each in skills if each.place.startswith(boxes)]
    if key := query.get("group"):
        inside = {box for box in whole.boxes if _group_key(box) == key}
        skills = [each for each in skills if each.box in inside]
    if origin := query.get("origin"):
        skills = [each for each in skills if each.origin == origin]
    if state := query.get("state"):
        skills = [each for each in skills if each.state == state]
    if text := query.get("q"):
        skills = matching(skills, folded(text), lambda each: each.words)
    return skills


def _group_key(box: str) -> str:
    return group.key if (group := group_of(box)) else OTHER
