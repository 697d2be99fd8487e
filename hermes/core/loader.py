"""Read the manifests in a folder of skills. One bad manifest costs one warning line."""

import json
import os
import stat
import sys
from pathlib import Path
from typing import Any

from hermes.core.models import Skill

MANIFEST = "skill.json"
MAX_JSON_BYTES = 1_000_000


def load_skills(skills_dir: str | os.PathLike[str]) -> list[Skill]:
    """The skills in the direct subdirectories, in the order of the directories' names."""
    folder = Path(skills_dir)
    try:
        children = sorted(folder.iterdir(), key=lambda child: child.name)
    except (OSError, ValueError) as error:
        warn(folder, f"the skills directory cannot be read: {reason(error)}{_suggestion(folder)}")
        return []
    return [skill for child in children if (skill := _load(child / MANIFEST))]


def read_json(path: Path) -> Any:
    """A JSON file as editors save it, BOM or not. Raises `OSError` or `ValueError`."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):  # a named pipe would hang the read
        raise OSError(0, "not a regular file", str(path))
    if status.st_size > MAX_JSON_BYTES:
        raise ValueError(f"larger than the limit of {MAX_JSON_BYTES:,} bytes")
    try:
        return json.loads(path.read_bytes())
    except UnicodeDecodeError as error:
        raise ValueError(f"not UTF-8 text (at byte {error.start})") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"invalid JSON: {error}") from None


def warn(path: Path, cause: str) -> None:
    print(one_line(f"warning: {path}: {cause}"), file=sys.stderr)


def reason(error: Exception) -> str:
    """An error's cause, without the path that `OSError` repeats."""
    return error.strerror.lower() if isinstance(error, OSError) and error.strerror else str(error)


def one_line(text: str) -> str:
    """Spell out line breaks and controls, so that text from a file cannot drive a terminal."""
    return "".join(mark if mark.isprintable() else repr(mark)[1:-1] for mark in text)


def _load(manifest: Path) -> Skill | None:
    try:
        skill = Skill.from_dict(read_json(manifest))
    except (OSError, ValueError) as error:
        absent = isinstance(error, FileNotFoundError | NotADirectoryError)
        if not absent or os.path.lexists(manifest):
            warn(manifest, reason(error))
        return None
    if skill.name != manifest.parent.name:
        where = f"it is run from {skill.name}/{skill.entrypoint}"
        warn(manifest, f"name {skill.name!r} does not match its directory; {where}")
    return skill


def _suggestion(folder: Path) -> str:
    try:
        nearby = sorted(tree for tree in folder.parent.glob("*/skills") if tree.is_dir())
    except (OSError, ValueError):
        return ""
    return f"; did you mean skills_dir={str(nearby[0])!r}?" if nearby else ""
