"""What runs with nobody watching: the hooks in config.yaml, and a profile's folders of code."""

import os
from pathlib import Path
from typing import NamedTuple

from hermes.portal.readers.config import Config
from hermes.portal.readers.folder_files import FolderFile, Listing, list_files
from hermes.portal.readers.values import as_mapping, as_text
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import signature
from hermes.portal.sources.home import Profile

SOUL = "SOUL.md"
# The gateway loads hooks/. Hermes's manual keeps the scripts of shell hooks in agent-hooks/.
CODE_FOLDERS = ("hooks", "agent-hooks", "scripts")


class ShellHook(NamedTuple):
    event: str
    number: int  # among those of its event, from 1
    command: str
    matcher: str  # the tools that it is limited to


def shell_hooks(config: Config) -> list[ShellHook]:
    """Hermes skips an event that holds no list, and an entry with no command."""
    return [
        ShellHook(str(event), number, command.strip(), as_text(entry.get("matcher")))
        for event, listed in as_mapping(config.get("hooks")).items()
        for number, entry in enumerate(listed if isinstance(listed, list) else (), 1)
        if isinstance(command := as_mapping(entry).get("command"), str) and command.strip()
    ]


def own_files(profile: Profile) -> Listing:
    """SOUL.md, then the files in the folders of code, named from the profile's folder."""
    soul = signature(profile.path / SOUL)
    files = [FolderFile(SOUL, soul.size, soul.modified)] if soul else []
    problems, cut = list[Unreadable](), False
    for name in CODE_FOLDERS:
        if os.path.islink(profile.path / name):  # noqa: PTH114
            problems.append(Unreadable(profile.path / name, "it is a link, which is not followed"))
            continue
        found = list_files(profile.path / name)
        files += (each._replace(relative=f"{name}/{each.relative}") for each in found.files)
        problems += (each for each in found.problems if not each.missing)
        cut |= found.cut
    return Listing(tuple(files), tuple(problems), cut)


def tree_of(profile: Profile, relative: str) -> Path:
    """The folder that one of those files may not lead out of."""
    return profile.path if relative == SOUL else profile.path / relative.partition("/")[0]
