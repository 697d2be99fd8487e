"""Hermes Agent's command is also called `hermes`. Point people who meant that one to it."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

PROFILE_IS_A_FILE = "here --profile takes a JSON file, not the name of a Hermes profile"
_OUR_MARK = b"hermes.cli.shell"  # what a launcher of this prompt imports
_LAUNCHER_BYTES = 1_000_000


def explanation(words: Sequence[str], env: Mapping[str, str]) -> str:
    """What to tell someone whose arguments are not this prompt's."""
    agent = find_agent(env)
    where = (
        f"Hermes Agent's own command is {agent}. Try:\n  {shlex.join([str(agent), *words])}"
        if agent
        else "Hermes Agent's own command, also called hermes, was not found on the PATH."
    )
    return (
        f"error: unrecognised arguments: {shlex.join(words)}\n"
        "This is Hermes Portal's skill prompt, not Hermes Agent. "
        f"It takes only --root DIR and --profile FILE;\n{PROFILE_IS_A_FILE}.\n{where}"
    )


def find_agent(env: Mapping[str, str]) -> Path | None:
    """The first other `hermes` on the PATH, or where the agent's installer puts it."""
    user = Path(env.get("HOME") or env.get("USERPROFILE") or "~")
    checkout = Path(env.get("HERMES_HOME") or user / ".hermes") / "hermes-agent"
    usual = (user / ".local/bin", checkout / "venv/bin", checkout / "venv/Scripts")
    for folder in filter(None, [*env.get("PATH", "").split(os.pathsep), *map(str, usual)]):
        found = shutil.which("hermes", path=folder)
        if found and not _is_ours(Path(found)):
            return Path(found)
    return None


def _is_ours(command: Path) -> bool:
    try:
        with command.open("rb") as file:
            return _OUR_MARK in file.read(_LAUNCHER_BYTES) or command.samefile(sys.argv[0])
    except OSError:
        return False
