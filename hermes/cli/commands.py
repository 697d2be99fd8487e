"""What each line typed at the prompt does."""

import math
import shlex
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from difflib import get_close_matches

from hermes.core.executor import execute, flag_words
from hermes.core.loader import one_line
from hermes.core.models import Skill, SkillResult
from hermes.core.runtime import Runtime

COMMANDS = ("exit", "help", "quit", "run", "skills")
HELP = """\
skills               list the loaded skills
run <skill> [flags]  run a skill
help [<skill>]       show this, or a skill's description and default flags
exit, quit           leave; so does Ctrl-D

--key value          give a flag a value, replacing the skill's default
--key=value          the same, for a value that starts with "-"
--key                a flag with no value
--key a --key b      several values
-- WORD...           pass words on as they are
--timeout SECONDS    end the run after this long (now {timeout})"""

Flags = dict[str, str | bool | list[str | bool]]


class Mistake(Exception):
    """Something wrong in a typed line. The message says how to put it right."""


def obey(runtime: Runtime, line: str, share_streams: bool) -> bool:
    """Carry out one line, and say whether to go on. Raises `Mistake`."""
    words = _split(line)
    if not words:
        return True
    command, rest = words[0].lower(), words[1:]
    if command in ("exit", "quit"):
        return False
    if command == "run":
        result = run_line(runtime, rest, share_streams)
        for said in filter(None, (result.stdout, result.stderr_before_timeout, result.stderr)):
            print(said.removesuffix("\n"))
        print(f"return code: {result.returncode}")
    elif command == "help":
        print(_help(runtime, rest))
    elif command == "skills":
        if rest:
            raise Mistake("skills takes no arguments")
        print(_table(runtime.skills.list()))
    else:
        meant = f"run {words[0]}" if words[0] in runtime.skills else _nearest(command, COMMANDS)
        advice = f"did you mean {meant!r}?" if meant else "type 'help' for the commands"
        raise Mistake(f"unknown command {words[0]!r}; {advice}")
    return True


def parse_flags(words: Sequence[str]) -> Flags:
    """`--k v` and `--k=v` give text, a lone `--k` gives True, and a repeated key gives a list."""
    given: dict[str, list[str | bool]] = {}
    rest = list(words)
    while rest:
        word = rest.pop(0)
        key, equals, value = word.lstrip("-").partition("=")
        if not word.startswith("--") or not key:
            advice = "quote a value that holds spaces, and put other words after --"
            if word.startswith("-"):
                advice = "a value that starts with '-' is written --key=value"
            raise Mistake(f"expected a flag such as --key, not {word!r}; {advice}")
        if not equals and rest and not rest[0].startswith("-"):
            equals, value = "=", rest.pop(0)
        given.setdefault(key, []).append(value if equals else True)
    return {key: values if len(values) > 1 else values[0] for key, values in given.items()}


def _split(line: str) -> list[str]:
    line = line.removeprefix("\ufeff")
    words = shlex.shlex(line, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":
        words.escape = ""  # there a backslash belongs to a path
    try:
        return [] if line.lstrip().startswith("#") else list(words)
    except ValueError as error:
        raise Mistake(f"cannot split the line: {str(error).lower()}") from None


def run_line(runtime: Runtime, words: Sequence[str], share_streams: bool) -> SkillResult:
    """Run `<skill> [flags] [-- words]`. Raises `Mistake`."""
    if not words:
        raise Mistake("run needs a skill: run <skill> [flags]")
    end = words.index("--") if "--" in words else len(words)
    skill, flags = _skill(runtime, words[0]), parse_flags(words[1:end])
    timeout = _seconds(flags.pop("timeout")) if "timeout" in flags else runtime.timeout
    sys.stdout.flush()
    return execute(
        skill, runtime.skills_dir, flags, timeout, share_streams, share_streams, words[end + 1 :]
    )


def _seconds(value: object) -> float:
    with suppress(ValueError):
        if 0 < (seconds := float(str(value))) < math.inf:
            return seconds
    raise Mistake("--timeout takes one positive number of seconds, as in --timeout 5")


def _skill(runtime: Runtime, name: str) -> Skill:
    if name in runtime.skills:
        return runtime.skills.get(name)
    meant = _nearest(name, runtime.skills.names())
    advice = (
        f"did you mean {meant!r}?"
        if meant
        else f"there are: {', '.join(runtime.skills.names()[:20]) or 'none'}"
    )
    raise Mistake(f"unknown skill {name!r}; {advice}")


def _nearest(word: str, names: Iterable[str]) -> str:
    folded = {name.casefold(): name for name in names}
    begun = [name for name in folded if word and name.startswith(word.casefold())]
    found = get_close_matches(word.casefold(), folded, 1) or begun
    return folded[found[0]] if found else ""


def _help(runtime: Runtime, words: Sequence[str]) -> str:
    if len(words) > 1:
        raise Mistake("help takes at most one skill")
    if not words or (words[0] in COMMANDS and words[0] not in runtime.skills):
        return HELP.format(timeout=runtime.timeout)
    skill = _skill(runtime, words[0])
    facts = {
        "box": skill.primary_box,
        "tags": ", ".join(skill.tags),
        "related": ", ".join(skill.related),
        "default flags": shlex.join(flag_words(skill)) or "none",
    }
    lines = [f"{skill.name}: {skill.title}", *skill.description.splitlines()]
    lines += [f"{label}: {value}" for label, value in facts.items() if value]
    return "\n".join(map(one_line, lines))


def _table(skills: Sequence[Skill]) -> str:
    if not skills:
        return "no skills loaded"
    rows = [[one_line(x) for x in (skill.name, skill.primary_box, skill.title)] for skill in skills]
    head = ["NAME", "BOX", "TITLE"]
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    lines = (head, ["-" * width for width in widths], *rows)
    return "\n".join("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in lines)
