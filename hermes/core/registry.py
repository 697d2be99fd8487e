"""Skills by name."""

import builtins

from hermes.core.models import Skill


class SkillRegistry:
    """Every list that it gives is sorted by name."""

    def __init__(self) -> None:
        self._skills: dict[str, Skill] = {}

    def __len__(self) -> int:
        return len(self._skills)

    def __contains__(self, name: object) -> bool:
        return name in self._skills

    def register(self, skill: Skill) -> None:
        if skill.name in self._skills:
            raise ValueError(f"a skill named {skill.name!r} is already registered")
        self._skills[skill.name] = skill

    def get(self, name: str) -> Skill:
        if name not in self._skills:
            raise KeyError(f"unknown skill {name!r}")
        return self._skills[name]

    def names(self) -> builtins.list[str]:
        return sorted(self._skills)

    def list(self) -> builtins.list[Skill]:
        return [self._skills[name] for name in self.names()]

    def by_box(self, box: str) -> builtins.list[Skill]:
        return [skill for skill in self.list() if skill.primary_box == box]
