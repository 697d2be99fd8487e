"""A folder of skills, loaded once and ready to run, and the profile files that describe one."""

import os
from pathlib import Path
from typing import Any, Self, TypedDict

from hermes.core.executor import DEFAULT_TIMEOUT, execute
from hermes.core.loader import load_skills, read_json, warn
from hermes.core.models import SkillResult
from hermes.core.registry import SkillRegistry


class ProfileSettings(TypedDict):
    name: str
    skills_dir: str
    timeout: int


def load_profile(path: str | os.PathLike[str]) -> ProfileSettings:
    """Raises `OSError` when the file cannot be read, and `ValueError` when it is invalid."""
    try:
        return _settings(read_json(Path(path)))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


class Runtime:
    def __init__(
        self,
        root: str | os.PathLike[str],
        skills_dir: str | os.PathLike[str] | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        self._root, self._timeout = Path(root), timeout
        self._skills_dir = self._root / "skills" if skills_dir is None else Path(skills_dir)
        self._skills = SkillRegistry()
        for skill in load_skills(self._skills_dir):
            try:
                self._skills.register(skill)
            except ValueError as error:
                warn(self._skills_dir, f"{error}; the first is kept")

    @classmethod
    def from_profile(cls, profile_path: str | os.PathLike[str]) -> Self:
        """The root is the directory above the one that holds the profile."""
        settings = load_profile(profile_path)
        root = Path(os.path.abspath(profile_path)).parent.parent  # noqa: PTH100
        return cls(root, root / settings["skills_dir"], settings["timeout"])

    @property
    def root(self) -> Path:
        return self._root

    @property
    def skills_dir(self) -> Path:
        return self._skills_dir

    @property
    def timeout(self) -> float:
        return self._timeout

    @property
    def skills(self) -> SkillRegistry:
        return self._skills

    def run(self, skill_name: str | None = None, /, **kwargs: Any) -> SkillResult:
        """Run a skill with keywords as its flags, except `timeout`, which limits this run.

        Raises `KeyError` for an unknown skill.
        """
        name = kwargs.pop("skill_name", "") if skill_name is None else skill_name
        timeout = kwargs.pop("timeout", self._timeout)
        return execute(self._skills.get(name), self._skills_dir, kwargs, timeout)


def _settings(data: object) -> ProfileSettings:
    if not isinstance(data, dict):
        raise ValueError("a profile must be a JSON object")
    for key in ("name", "skills_dir"):
        if not isinstance(data.get(key), str):
            raise ValueError(f"{key} is required, and must be a string")
    timeout = data.get("timeout", DEFAULT_TIMEOUT)
    if type(timeout) is not int or timeout <= 0:
        raise ValueError(f"timeout must be a positive integer of seconds, not {timeout!r}")
    return {"name": data["name"], "skills_dir": data["skills_dir"], "timeout": timeout}
