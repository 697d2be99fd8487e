"""The skill framework: find folders that hold a script and a skill.json, and run them."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hermes.core.executor import build_argv, run_skill
    from hermes.core.loader import load_skills
    from hermes.core.models import Skill, SkillResult
    from hermes.core.registry import SkillRegistry
    from hermes.core.runtime import Runtime, load_profile

__all__ = [
    "Runtime",
    "Skill",
    "SkillRegistry",
    "SkillResult",
    "build_argv",
    "load_profile",
    "load_skills",
    "run_skill",
]


def __getattr__(name: str) -> object:
    # Imported on first use: the portal needs this package's parsers, but never its runner.
    if name in __all__:
        for module in ("models", "loader", "registry", "executor", "runtime"):
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
