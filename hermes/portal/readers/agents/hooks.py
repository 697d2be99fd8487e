"""What runs with nobody watching: the hooks in config.yaml, and a profile's folders of code."""

from typing import NamedTuple

from hermes.portal.readers.config import Config
from hermes.portal.readers.values import as_mapping, as_text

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
