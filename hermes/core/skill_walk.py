"""Find every SKILL.md below a folder as Hermes does, but end link loops."""

import os
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

SKILL_FILE = "SKILL.md"
MAX_FOLDERS = 100_000
PRUNED = frozenset(
    (".git", ".github", ".hub", ".archive", ".venv", "venv", "node_modules", "site-packages")
    + ("__pycache__", ".tox", ".nox", ".pytest_cache", ".mypy_cache", ".ruff_cache")
)
SUPPORT = frozenset(("references", "templates", "assets", "scripts"))
_PRUNED_IN_A_SKILL = PRUNED | SUPPORT


@dataclass
class Walk:
    """Paths are text, since thousands of Path objects are slow to make and large to keep."""

    files: list[str] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)  # a path, and why
    closed: list[tuple[str, OSError]] = field(default_factory=list)  # folders that cannot be listed
    repeated: list[str] = field(default_factory=list)  # links to a folder that was already searched
    markdown: list[str] = field(default_factory=list)  # other .md files, but none behind a link
    pruned: list[str] = field(default_factory=list)  # folders such as .archive, not searched


def walk_skills(root: str, visit: Callable[[str], object] = len) -> Walk:
    """`visit` is told of each folder and link before it is looked at. Files come sorted."""
    walk, seen = Walk(), set[tuple[int, int]]()
    inside = os.path.realpath(root) + os.sep
    # Links wait until last, so a skill that is also linked keeps the place where it really lies.
    folders, links = deque([root]), deque[str]()
    past_a_link = False
    while folders or links:
        is_link = not folders
        past_a_link = past_a_link or is_link
        folder = (folders or links).popleft()
        if len(seen) >= MAX_FOLDERS:
            walk.skipped.append((root, f"only its first {MAX_FOLDERS:,} folders are searched"))
            break
        visit(folder)
        if is_link and not _leads_onward(folder, inside, walk):
            continue
        try:
            status = os.stat(folder)  # noqa: PTH116
            if (status.st_dev, status.st_ino) not in seen:
                seen.add((status.st_dev, status.st_ino))
                _search(folder, walk, folders, links, past_a_link)
            else:
                walk.repeated.append(folder)
        except OSError as error:
            walk.closed.append((folder, error))
    walk.files.sort()
    return walk


def _search(
    folder: str, walk: Walk, folders: deque[str], links: deque[str], past_a_link: bool
) -> None:
    with os.scandir(folder) as found:
        entries = {entry.name: entry for entry in found}
    is_skill = SKILL_FILE in entries
    pruned = _PRUNED_IN_A_SKILL if is_skill else PRUNED
    for name, entry in sorted(entries.items()):
        if name == SKILL_FILE:
            walk.files.append(entry.path)
        elif not is_skill and name.casefold() == "skill.md":
            walk.skipped.append((entry.path, f"Hermes reads only files named exactly {SKILL_FILE}"))
        elif name not in pruned and entry.is_symlink():
            links.append(entry.path)
        elif name not in pruned and entry.is_dir():
            folders.append(entry.path)
        elif name in PRUNED and not past_a_link and entry.is_dir(follow_symlinks=False):
            walk.pruned.append(entry.path)
        if name.endswith(".md") and name != SKILL_FILE and not past_a_link:
            walk.markdown.append(entry.path)


def _leads_onward(link: str, inside: str, walk: Walk) -> bool:
    if not os.path.exists(link):  # noqa: PTH110
        walk.skipped.append((link, "it is a link that leads nowhere"))
        return False
    target = os.path.realpath(link).rstrip(os.sep) + os.sep
    if inside.startswith(target) or os.path.realpath(link.rpartition(os.sep)[0]).startswith(target):
        walk.skipped.append((link, "it is a link that loops back to a folder above it"))
        return False
    return os.path.isdir(link)  # noqa: PTH112
