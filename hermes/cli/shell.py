"""Start the hermes> prompt, with line editing where there is any, and keep it going."""

import argparse
import os
import re
import shlex
import shutil
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from hermes.cli.commands import COMMANDS, Mistake, obey, run_line
from hermes.core.executor import TIMED_OUT
from hermes.core.loader import one_line, reason, warn
from hermes.core.registry import SkillRegistry
from hermes.core.runtime import Runtime
from hermes.core.skill_trees import default_hermes_home

PROFILE_IS_A_FILE = "here --profile takes a JSON file, not the name of a Hermes profile"
_OUR_MARK = b"hermes.cli.shell"  # what a launcher of this prompt imports
_LAUNCHER_BYTES = 1_000_000


def explanation(words: Sequence[str]) -> str:
    """What to tell someone whose arguments are not this prompt's."""
    where = "Hermes Agent's own command, also called hermes, was not found on the PATH."
    if agent := find_agent():
        where = f"Hermes Agent's own command is {agent}. Try:\n  {_command_line(agent, *words)}"
    return (
        f"error: unrecognised arguments: {shlex.join(words)}\n"
        "This is Hermes Portal's skill prompt, not Hermes Agent. "
        f"It takes only --root DIR and --profile FILE;\n{PROFILE_IS_A_FILE}.\n{where}"
    )


def _command_line(*words: str) -> str:
    if sys.platform == "win32":  # for PowerShell, which takes curly quotes for straight ones
        doubled = (re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) for word in words)
        return "& " + " ".join(f"'{word}'" for word in doubled)
    return shlex.join(words)


def find_agent() -> str | None:
    """The first other `hermes` on the PATH, or where the agent's installer puts it."""
    venv = default_hermes_home() / "hermes-agent/venv"
    usual = (Path.home() / ".local/bin", venv / "bin", venv / "Scripts")
    for folder in filter(None, [*os.get_exec_path(), *map(str, usual)]):
        found = shutil.which("hermes", path=folder)
        if found and not _is_ours(Path(found)):
            return found
    return None


def _is_ours(command: Path) -> bool:
    try:
        with command.open("rb") as file:
            return _OUR_MARK in file.read(_LAUNCHER_BYTES) or command.samefile(sys.argv[0])
    except OSError:
        return False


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
    return [f"{shlex.quote(choice)} " for choice in choices if choice.startswith(begun)]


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


PROMPT = "hermes> "
_PROMPT_HELP = "Hermes Portal's prompt for running local skills. This is not Hermes Agent."
_TIMEOUT_CODE = 124  # as the `timeout` command has it
PACKAGE = Path(__file__).resolve().parent.parent


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    arguments, foreign = _parser().parse_known_args(words)
    if foreign or _is_the_agents_profile(arguments.profile):
        print(explanation(words), file=sys.stderr)
        return 2
    try:
        runtime = _runtime(arguments)
    except (OSError, ValueError) as error:
        _complain(error)
        return 1
    _end_skills_on_signals()
    try:
        converse(runtime)
    except BrokenPipeError:  # `| head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def run_once(argv: Sequence[str]) -> int:
    """`hermes-portal run`: run one skill on our own streams, and return its code."""
    parser = _parser("run", "Run one local skill, and exit with its code.")
    parser.add_argument("skill", metavar="SKILL")
    parser.add_argument("flags", nargs="*", help="its flags; words after -- are passed on")
    at = 0
    while at < len(argv) and argv[at].startswith("-"):  # our own flags come before the skill
        at += 1 if "=" in argv[at] else 2
    arguments = parser.parse_args(argv[: at + 1])
    _end_skills_on_signals()
    try:
        result = run_line(_runtime(arguments), argv[at:], share_streams=True)
    except (Mistake, OSError, ValueError) as error:
        _complain(error)
        return 2
    except KeyboardInterrupt:
        return 130
    if result.stderr:
        _complain(result.stderr)
    code = result.returncode
    return _TIMEOUT_CODE if code == TIMED_OUT else 128 - code if code < 0 else code


def _runtime(arguments: argparse.Namespace) -> Runtime:
    """Raises `ValueError`."""
    if (profile := arguments.profile) is not None:
        try:
            return Runtime.from_profile(os.path.expanduser(profile))  # noqa: PTH111
        except OSError as error:
            cause = f"cannot read the profile {profile}: {reason(error)}; {PROFILE_IS_A_FILE}"
            raise ValueError(cause) from None
    runtime = Runtime(os.path.expanduser(arguments.root))  # noqa: PTH111
    if not len(runtime.skills) and next(runtime.skills_dir.rglob("SKILL.md"), None):
        expected = (
            "only folders with a skill.json and a script run here, not Hermes Agent's SKILL.md"
        )
        warn(runtime.skills_dir, f"{expected}; see those with hermes-portal get /skills.md")
    return runtime


def converse(runtime: Runtime) -> None:
    """Obey lines until `exit` or the end of input. From a pipe, print only the answers."""
    if sys.stdin is None:
        return
    typed = sys.stdin.isatty()
    for stream, errors in ((sys.stdin, "surrogateescape"), (sys.stdout, "backslashreplace")):
        with suppress(AttributeError, OSError):
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(errors=errors, encoding=encoding)  # type: ignore[union-attr]
    if typed:
        enable_editing(runtime.skills)
        print(one_line(f"Hermes Portal's skill prompt (not Hermes Agent), in {runtime.skills_dir}"))
        print("Type 'skills' or 'help'.")
    while True:
        try:
            line = input(PROMPT if typed else "")
            with terminal_restored() if typed else nullcontext():
                # From a pipe, the rest of the input is ours, so a skill may not read it.
                if not obey(runtime, line, share_streams=typed):
                    return
        except Mistake as mistake:
            print(one_line(f"error: {mistake}"))
        except KeyboardInterrupt:
            print()
        except EOFError:
            print(end="\n" if typed else "")
            return


def _parser(command: str = "shell", does: str = _PROMPT_HELP) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"hermes-portal {command}",
        description=does,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--root", metavar="DIR", default=PACKAGE, help="run DIR/skills (default: the example)")
    add("--profile", metavar="FILE", help="a JSON profile; it beats --root")
    return parser


def _is_the_agents_profile(given: str | None) -> bool:
    """The agent has a --profile too, which takes a name where ours takes a file."""
    is_name = given is not None and re.fullmatch(r"[\w-]+", given) and not os.path.lexists(given)
    return bool(is_name and find_agent())


def _complain(cause: object) -> None:
    print(one_line(f"error: {cause}"), file=sys.stderr)


def _end_skills_on_signals() -> None:
    """A skill has its own process group, so a hang-up reaches it only if we unwind first."""
    with suppress(ValueError):  # only the main thread may set handlers
        for name in ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda got, _: sys.exit(128 + got))


if __name__ == "__main__":
    sys.exit(main())
