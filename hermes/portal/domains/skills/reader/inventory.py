"""The skills of several profiles in one list: each name, its copies, and what a filter leaves."""

import zlib
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from hermes.core.skill_trees import folded
from hermes.portal.domains.skills.reader.files import SkillFile, Tree, Use
from hermes.portal.domains.skills.reader.lookup import Lookup, ProfileSkills, is_project, names_of
from hermes.portal.query import Query
from hermes.portal.sources.cache import Cache
from hermes.portal.sources.errors import Unreadable, common_failure
from hermes.portal.taxonomy import OTHER, group_of
from hermes.portal.text.mask import matching
from hermes.portal.text.urls import url

ORIGINS = ("bundled", "hub", "agent", "local", "external", "project")
STATES = ("active", "conditional", "unknown", "refused", "disabled", "hidden")
_UNRECORDED = Use(times=None)  # in a profile that keeps no readable record of use


@dataclass(frozen=True, slots=True, eq=False)
class Copy:
    """One file, as one profile sees it."""

    view: ProfileSkills
    file: SkillFile

    @property
    def profile(self) -> str:
        return self.view.profile.name

    @property
    def place(self) -> str:
        """A short way to tell it from another copy."""
        card = self.file.card
        return card.category if self.is_own else str(card.path.parent)

    @property
    def is_own(self) -> bool:
        return self.file.card.source == self.view.trees[0].root.label

    @property
    def box(self) -> str:
        return folded(self.file.card.box)

    @property
    def state(self) -> str:
        return self.view.state(self.file)

    @property
    def origin(self) -> str:
        name, sidecars = self.file.card.name, self.view.sidecars
        if self.is_own and name in sidecars.hub:
            return "hub"
        if self.is_own and name in sidecars.bundled:
            return "bundled"
        if self.use.by_agent:
            return "agent"
        return "local" if self.is_own else "project" if is_project(self.file) else "external"

    @property
    def use(self) -> Use:
        usage = self.view.sidecars.usage
        return _UNRECORDED if usage is None else usage.get(self.file.card.name, Use())

    @property
    def listed(self) -> "Copy":
        """The one of its name that Hermes lists."""
        return Copy(self.view, self.view.copies[self.file.card.name][0])

    @property
    def is_listed(self) -> bool:
        return self.file.real == self.view.copies[self.file.card.name][0].real

    @property
    def is_shadowed(self) -> bool:
        """A project's copy is meant to override, so it does not count."""
        return not self.is_listed and not is_project(self.file)

    @property
    def surfaces_without(self) -> list[str]:
        names, by_surface = names_of(self.file), self.view.disabled_on.items()
        return [surface for surface, off in by_surface if not off.isdisjoint(names)]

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
        return url("skills", self.id, profile=self.profile)

    @property
    def words(self) -> str:
        card = self.file.card
        return "\n".join((card.name, card.title, card.description, card.category, *self.file.tags))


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
    def profiles(self) -> list[str]:
        return [copy.profile for copy in self.every if copy.is_listed]

    @property
    def judged(self) -> Copy:
        """A copy that Hermes refuses, else the one that does best."""
        return min(self.found, key=lambda copy: (copy.state != "refused", STATES.index(copy.state)))

    def among(self, kept: Container[Copy]) -> "Skill | None":
        if (found := tuple(copy for copy in self.found if copy in kept)) == self.found:
            return self
        return replace(self, found=found) if found else None


class Box(NamedTuple):
    name: str
    size: int
    unused: int | None


@dataclass(frozen=True, eq=False)
class Inventory:
    views: Sequence[ProfileSkills]
    skills: Sequence[Skill]

    @cached_property
    def by_name(self) -> Mapping[str, Skill]:
        return {skill.name: skill for skill in self.skills}

    @property
    def copies(self) -> list[Copy]:
        return [copy for skill in self.skills for copy in skill.found]

    @cached_property
    def files(self) -> int:
        return len({copy.file.real for copy in self.copies})

    @cached_property
    def boxes(self) -> Mapping[str, Box]:
        """By folded name, in order."""
        names, uses = dict[str, str](), defaultdict[str, dict[str, int | None]](dict)
        for skill in self.skills:
            for copy in skill.found:
                names.setdefault(copy.box, copy.file.card.box)
                uses[copy.box][skill.name] = skill.uses
        boxes = {}
        for key in sorted(names):
            known = [times for times in uses[key].values() if times is not None]
            boxes[key] = Box(names[key], len(uses[key]), known.count(0) if known else None)
        return boxes

    @cached_property
    def unused(self) -> Sequence[Skill]:
        return [skill for skill in self.skills if skill.uses == 0]

    @cached_property
    def refusals(self) -> Sequence[tuple[Copy, Lookup]]:
        """One for each name in each profile."""
        listed = (copy for copy in self.copies if copy.is_listed)
        return [(copy, fault) for copy in listed if (fault := copy.view.fault(copy.file))]

    @cached_property
    def shadowed(self) -> Sequence[Copy]:
        return [copy for skill in self.skills for copy in skill.every if copy.is_shadowed]

    @cached_property
    def trees(self) -> Mapping[str, Tree]:
        """By label. Profiles may share an external root."""
        return {tree.root.label: tree for view in self.views for tree in view.trees}

    def among(self, copies: Iterable[Copy]) -> list[Skill]:
        """The skills that have one of these copies, each narrowed to them."""
        kept = set(copies)
        return [found for skill in self.skills if (found := skill.among(kept))]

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
    copies = defaultdict[str, list[Copy]](list)
    for view in views:
        for name, files in view.copies.items():
            copies[name] += [Copy(view, file) for file in files]
    names = sorted(copies, key=lambda name: (name.casefold(), name))
    return Inventory(views, [_skill(name, tuple(copies[name])) for name in names])


def _skill(name: str, copies: tuple[Copy, ...]) -> Skill:
    uses = [copy.use for copy in copies if copy.is_listed]
    counts = [use.times for use in uses if use.times is not None]
    last = max((use.last_used_at for use in uses if use.last_used_at), default=None)
    return Skill(name, copies, copies, sum(counts) if counts else None, last)


def _narrowed(whole: Inventory, query: Query) -> Sequence[Skill]:
    """A skill stays if any one of its copies meets every filter."""
    copies = whole.copies
    if boxes := tuple(f"{folded(box).strip('/')}/" for box in query.all("box")):
        copies = [
            copy for copy in copies if f"{folded(copy.file.card.category)}/".startswith(boxes)
        ]
    if key := query.get("group"):
        copies = [copy for copy in copies if _group_key(copy.box) == key]
    if origin := query.get("origin"):
        copies = [copy for copy in copies if copy.origin == origin]
    if state := query.get("state"):
        copies = [copy for copy in copies if copy.state == state]
    if text := query.get("q"):
        copies = matching(copies, folded(text), lambda copy: copy.words)
    return whole.among(copies)


def _group_key(box: str) -> str:
    return group.key if (group := group_of(box)) else OTHER
