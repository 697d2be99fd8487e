"""The skills of several profiles as one list of names, and the part that a query asks for."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from hermes.core.skill_trees import folded
from hermes.portal.query import Query
from hermes.portal.readers.skills.by_profile import STATES, ProfileSkills
from hermes.portal.readers.skills.files import SkillFile, Tree
from hermes.portal.readers.skills.names import Lookup
from hermes.portal.sources.cache import Cache
from hermes.portal.sources.errors import Unreadable, common_failure
from hermes.portal.taxonomy import OTHER, group_of
from hermes.portal.text.mask import mask, matching
from hermes.portal.text.urls import url


class Copy:
    """One file, as one profile sees it."""

    def __init__(self, view: ProfileSkills, file: SkillFile) -> None:
        self.view, self.file = view, file

    @property
    def place(self) -> str:
        return f"{folded(self.file.card.category)}/"

    @property
    def box(self) -> str:
        return folded(self.file.card.box)

    @property
    def state(self) -> str:
        return self.view.state(self.file)

    @property
    def origin(self) -> str:
        return self.view.origin(self.file)

    @property
    def is_listed(self) -> bool:
        return self.file.real == self.view.copies[self.file.card.name][0].real

    @property
    def id(self) -> str:
        """The name, with a mark of its place unless it is the copy that Hermes lists."""
        return self.file.card.name if self.is_listed else self.long_id

    @property
    def long_id(self) -> str:
        card = self.file.card
        place = f"{card.source} {card.category}".encode(errors="replace")
        return f"{card.name}@{zlib.crc32(place):08x}"

    @property
    def href(self) -> str:
        return url("skills", self.id, profile=self.view.profile.name)

    @cached_property
    def words(self) -> str:
        card = self.file.card
        parts = (card.name, card.title, card.description, card.category, *self.file.tags)
        return mask("\n".join(parts))


@dataclass(frozen=True, slots=True, eq=False)
class Skill:
    """One name. A row shows the first of its copies that the filters leave."""

    name: str
    every: tuple[Copy, ...]  # by profile, the listed one first
    found: tuple[Copy, ...]
    uses: int | None
    last_used_at: float | None

    @property
    def file(self) -> SkillFile:
        return self.found[0].file

    @property
    def holders(self) -> list[ProfileSkills]:
        return list({each.view.profile.name: each.view for each in self.every}.values())

    @property
    def copies(self) -> int:
        return len({each.file.real for each in self.every})

    @property
    def judged(self) -> Copy:
        """A copy that Hermes refuses, else the one that does best."""
        return min(self.found, key=lambda each: (each.state != "refused", STATES.index(each.state)))

    @property
    def is_shadowed(self) -> bool:
        return len(self.every) > 1 and any(each.shadowed(self.name) for each in self.holders)

    def among(self, wanted: Callable[[Copy], bool]) -> "Skill | None":
        if (found := tuple(filter(wanted, self.found))) == self.found:
            return self
        return replace(self, found=found) if found else None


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
        return sum(len({copy.file.real for copy in each.found}) for each in self.skills)

    @cached_property
    def boxes(self) -> Mapping[str, Box]:
        """By folded name, in order."""

        def counted(skills: Iterable[Skill]) -> Counter[str]:
            return Counter(box for each in skills for box in {copy.box for copy in each.found})

        names = {c.box: c.file.card.box for each in self.skills[::-1] for c in each.found[::-1]}
        sizes, unused = counted(self.skills), counted(self.unused)
        known = counted(each for each in self.skills if each.uses is not None)
        return {
            key: Box(names[key], sizes[key], unused[key] if key in known else None)
            for key in sorted(names)
        }

    @cached_property
    def unused(self) -> Sequence[Skill]:
        return [each for each in self.skills if each.uses == 0]

    @cached_property
    def disabled(self) -> int:
        return sum(any(copy.state == "disabled" for copy in each.found) for each in self.skills)

    @cached_property
    def refusals(self) -> Sequence[tuple[Copy, Lookup]]:
        """One for each name in each profile."""
        listed = (copy for skill in self.skills for copy in skill.every if copy.is_listed)
        return [(copy, fault) for copy in listed if (fault := copy.view.fault(copy.file))]

    @cached_property
    def clashes(self) -> Sequence[Clash]:
        return [
            Clash(view, view.copies[skill.name][0], loser)
            for skill in self.skills
            if len(skill.every) > 1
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
    copies = tuple(Copy(view, file) for view in holders for file in view.copies[name])
    uses = [use for view in holders if (use := view.use(name))]
    counts = [use.times for use in uses if use.times is not None]
    return Skill(
        name,
        copies,
        copies,
        sum(counts) if counts else None,
        max((use.last_used_at for use in uses if use.last_used_at), default=None),
    )


def _narrowed(whole: Inventory, query: Query) -> Sequence[Skill]:
    """A skill stays if any one of its copies meets every filter."""
    copies = [copy for skill in whole.skills for copy in skill.every]
    if boxes := tuple(f"{folded(box).strip('/')}/" for box in query.all("box")):
        copies = [each for each in copies if each.place.startswith(boxes)]
    if key := query.get("group"):
        inside = {box for box in whole.boxes if _group_key(box) == key}
        copies = [each for each in copies if each.box in inside]
    if origin := query.get("origin"):
        copies = [each for each in copies if each.origin == origin]
    if state := query.get("state"):
        copies = [each for each in copies if each.state == state]
    if text := query.get("q"):
        copies = matching(copies, folded(text), lambda each: each.words)
    kept, names = set(copies), dict.fromkeys(each.file.card.name for each in copies)
    return [skill for name in names if (skill := whole.by_name[name].among(kept.__contains__))]


def _group_key(box: str) -> str:
    return group.key if (group := group_of(box)) else OTHER
