"""A skill as its manifest describes it, and what running one gives."""

from dataclasses import dataclass, field, fields
from typing import Any, Self

Scalar = str | bool | int | float

_TEXT_FIELDS = ("name", "title", "description", "primary_box", "raw_category", "entrypoint")


@dataclass
class Skill:
    name: str
    title: str
    description: str
    primary_box: str
    raw_category: str
    tags: list[str]
    entrypoint: str
    args: dict[str, Scalar | list[Scalar]]
    related: list[str]

    @classmethod
    def from_dict(cls, data: Any) -> Self:
        """Check a parsed manifest. `ValueError` names what is wrong; other keys are ignored."""
        if not isinstance(data, dict):
            raise ValueError("the manifest must be a JSON object")
        names = [declared.name for declared in fields(cls)]
        if missing := [name for name in names if name not in data]:
            raise ValueError(
                f"missing required field{'s' if len(missing) > 1 else ''}: {', '.join(missing)}"
            )
        for name in _TEXT_FIELDS:
            if not isinstance(data[name], str):
                raise ValueError(f"{name} must be a string")
        for name in ("tags", "related"):
            if not isinstance(data[name], list) or not all(isinstance(x, str) for x in data[name]):
                raise ValueError(f"{name} must be a list of strings")
        check_paths(data["name"], data["entrypoint"])
        texts = {name: data[name] for name in _TEXT_FIELDS}
        tags, related = list(data["tags"]), list(data["related"])
        return cls(**texts, tags=tags, related=related, args=_args(data["args"]))


@dataclass
class SkillResult:
    skill_name: str
    stdout: str
    stderr: str
    returncode: int
    # After a timeout `stderr` is the word "timeout", and what the skill wrote there is here.
    stderr_before_timeout: str = field(default="", compare=False, repr=False)

    @property
    def ok(self) -> bool:
        return self.returncode == 0


def check_paths(name: str, entrypoint: str) -> None:
    """Raise `ValueError` unless `<name>/<entrypoint>` stays inside one skill's folder."""
    if name in ("", ".", "..") or any(mark in name for mark in "/\\\0"):
        raise ValueError(f"name must be the name of one folder, not {name!r}")
    odd = any(mark in entrypoint for mark in "\\:\0")
    if odd or not entrypoint or entrypoint.startswith("/") or ".." in entrypoint.split("/"):
        raise ValueError(
            "entrypoint must be a relative path inside the skill's folder, "
            f"with no '..', backslash or colon, not {entrypoint!r}"
        )


def _args(given: object) -> dict[str, Scalar | list[Scalar]]:
    if not isinstance(given, dict):
        raise ValueError("args must be an object of flag names and values")
    for key, value in given.items():
        if not isinstance(key, str) or not key.lstrip("-"):
            raise ValueError(f"args has a flag with no name: {key!r}")
        if not all(isinstance(x, Scalar) for x in (value if isinstance(value, list) else [value])):
            raise ValueError(
                f"args[{key!r}] must be a string, boolean, number or flat list of those"
            )
    return {key: list(value) if isinstance(value, list) else value for key, value in given.items()}
