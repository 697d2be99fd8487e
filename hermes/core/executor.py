"""Run a skill's script as a child process, never through a shell."""

import locale
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from hermes.core.loader import reason
from hermes.core.models import Skill, SkillResult, check_paths

DEFAULT_TIMEOUT = 60
TIMED_OUT, NOT_LAUNCHED, NOT_FOUND = -1, 126, 127
_GRACE_SECONDS = 0.5  # between asking a skill to end and ending it
_FOR_EVER = 10**9


def build_argv(
    skill: Skill,
    entrypoint_path: str | os.PathLike[str],
    overrides: Mapping[str, object] | None = None,
) -> list[str]:
    """The interpreter, the entrypoint, then the flags."""
    return [sys.executable, os.fspath(entrypoint_path), *flag_words(skill, overrides)]


def flag_words(skill: Skill, overrides: Mapping[str, object] | None = None) -> list[str]:
    """The manifest's flags, with overrides replacing or following them."""
    pairs = (*skill.args.items(), *(overrides or {}).items())
    flags = {f"--{key.lstrip('-')}": value for key, value in pairs}
    return [word for flag, value in flags.items() for word in _words(flag, value)]


def run_skill(
    skill: Skill | None = None,
    skills_root: str | os.PathLike[str] | None = None,
    /,
    timeout: float | None = DEFAULT_TIMEOUT,
    **kwargs: Any,
) -> SkillResult:
    """Run `<skills_root>/<name>/<entrypoint>`. Failure is returned, not raised.

    The first two may be given by name. Given by position, they leave their names free for flags.
    """
    skill = kwargs.pop("skill", None) if skill is None else skill
    skills_root = kwargs.pop("skills_root", None) if skills_root is None else skills_root
    if skill is None or skills_root is None:
        raise TypeError("run_skill() needs a skill and a skills_root")
    return execute(skill, Path(skills_root), kwargs, timeout)


def execute(
    skill: Skill,
    skills_root: Path,
    overrides: Mapping[str, object],
    timeout: float | None,
    share_input: bool = True,
) -> SkillResult:
    """Like `run_skill`, and able to keep our own standard input from the skill."""
    folder = skills_root.absolute() / skill.name
    script = folder / skill.entrypoint
    try:
        check_paths(skill.name, skill.entrypoint)
        if not Path(os.path.realpath(script)).is_relative_to(os.path.realpath(folder)):
            raise ValueError("it is a link that leaves the skill's folder")
        if not script.is_file():
            return SkillResult(skill.name, "", f"entrypoint not found: {script}", NOT_FOUND)
        script.open("rb").close()  # otherwise the interpreter would report it as the skill's own 2
        argv = build_argv(skill, script, overrides)
        return SkillResult(skill.name, *_capture(argv, timeout, share_input))
    except subprocess.TimeoutExpired:
        return SkillResult(skill.name, "", "timeout", TIMED_OUT)
    except (OSError, ValueError) as error:
        return SkillResult(skill.name, "", f"cannot launch {script}: {reason(error)}", NOT_LAUNCHED)


def _words(flag: str, value: object) -> list[str]:
    if isinstance(value, list | tuple):
        return [word for item in value for word in _words(flag, item)]
    if value is None or value is False:
        return []
    return [flag] if value is True else [flag, str(value)]


def _capture(argv: list[str], timeout: float | None, share_input: bool) -> tuple[str, str, int]:
    # Files, not pipes: a daemon that the skill leaves behind would hold a pipe open for ever.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        child = subprocess.Popen(
            argv,
            stdin=None if share_input else subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        try:
            code = child.wait(None if timeout is None else min(timeout, _FOR_EVER))
        except BaseException:
            _end_group(child)
            raise
        return _text(out), _text(err), code


def _end_group(child: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        with suppress(OSError):
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(child.pid)], capture_output=True)
        child.kill()
    else:
        try:
            with suppress(OSError, subprocess.TimeoutExpired):
                os.killpg(child.pid, signal.SIGTERM)
                child.wait(_GRACE_SECONDS)
        finally:  # a second Ctrl-C must not leave it running
            with suppress(OSError):
                os.killpg(child.pid, signal.SIGKILL)
    child.wait()


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(locale.getpreferredencoding(False), "replace").replace("\r\n", "\n")
