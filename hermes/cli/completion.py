"""The prompt's terminal: line editing, history and tab completion, where readline exists."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hermes.cli.commands import COMMANDS
from hermes.core.registry import SkillRegistry


def completions(skills: SkillRegistry, before: str, begun: str) -> list[str]:
    """What could finish the word `begun`, given the line `before` it."""
    try:
        words = shlex.split(before)
    except ValueError:  # inside quotes
        return []
    if not words:
        choices = list(COMMANDS)
    elif words in (["run"], ["help"]):
        choices = [name for name in skills.names() if name.isprintable()]
    elif words[0] == "run" and words[1] in skills:
        keys = {key.lstrip("-") for key in skills.get(words[1]).args if key.isprintable()}
        choices = [f"--{key}" for key in sorted(keys | {"timeout"})]
    else:
        choices = []
    return [f"{shlex.quote(each)} " for each in choices if each.startswith(begun)]


def enable_editing(skills: SkillRegistry) -> None:
    """History stays in memory, since flags can hold secrets."""
    try:
        import readline
    except ImportError:
        return

    def complete(begun: str, number: int) -> str | None:
        found = completions(skills, readline.get_line_buffer()[: readline.get_begidx()], begun)
        return found[number] if number < len(found) else None

    readline.set_completer(complete)
    readline.set_completer_delims(" \t")
    is_libedit = "libedit" in f"{readline.__doc__} {getattr(readline, 'backend', '')}"
    readline.parse_and_bind("bind ^I rl_complete" if is_libedit else "tab: complete")


@contextmanager
def terminal_restored() -> Iterator[None]:
    """A skill that is ended while it asks for a password would leave typing invisible."""
    if sys.platform == "win32":
        yield
    else:
        import termios

        settings = termios.tcgetattr(sys.stdin)
        try:
            yield
        finally:
            with suppress(termios.error):  # the terminal has hung up
                termios.tcsetattr(sys.stdin, termios.TCSANOW, settings)
