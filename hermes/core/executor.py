"""Run a skill's script as a child process, never through a shell."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from hermes.core.loader import reason
from hermes.core.models import Skill, SkillResult, check_paths

DEFAULT_TIMEOUT = 60
TIMED_OUT, NOT_LAUNCHED, NOT_FOUND = -1, 126, 127
_GRACE_SECONDS = 0.5  # between asking a skill to end and ending it
# A timeout must not lose what was printed, and Windows's own encoding cannot write most text.
_CHILD_ENV = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8:surrogateescape"}
MAX_OUTPUT_BYTES = 16_000_000  # for each stream; the middle of a longer one is left out
_HUNG_UP = 129  # as a shell reports it; its own -1 would read as a timeout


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
    share_output: bool = False,
    words: Sequence[str] = (),
) -> SkillResult:
    """Like `run_skill`. With `share_output` the skill writes to our streams, and none is held."""
    folder = skills_root.absolute() / skill.name
    script = folder / skill.entrypoint
    try:
        check_paths(skill.name, skill.entrypoint)
        if not Path(os.path.realpath(script)).is_relative_to(os.path.realpath(folder)):
            raise ValueError("it is a link that leaves the skill's folder")
        if not script.is_file():
            return SkillResult(skill.name, "", f"entrypoint not found: {script}", NOT_FOUND)
        script.open("rb").close()  # otherwise the interpreter would report it as the skill's own 2
        argv = [*build_argv(skill, script, overrides), *words]
        out, err, code = _run(argv, timeout, share_input, share_output)
        if code is None:
            return SkillResult(skill.name, out, "timeout", TIMED_OUT, err)
        return SkillResult(skill.name, out, err, _HUNG_UP if code == TIMED_OUT else code)
    except (OSError, ValueError) as error:
        return SkillResult(skill.name, "", f"cannot launch {script}: {reason(error)}", NOT_LAUNCHED)


def _words(flag: str, value: object) -> list[str]:
    if isinstance(value, list | tuple):
        return [word for item in value for word in _words(flag, item)]
    if value is None or value is False:
        return []
    return [flag] if value is True else [flag, str(value)]


def _run(
    argv: list[str], timeout: float | None, share_input: bool, share_output: bool
) -> tuple[str, str, int | None]:
    """Both streams and the exit code, which is None after a timeout."""
    # Files, not pipes: a daemon that the skill leaves behind would hold a pipe open for ever.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        child = subprocess.Popen(
            argv,
            stdin=None if share_input else subprocess.DEVNULL,
            stdout=None if share_output else out,
            stderr=None if share_output else err,
            env={**os.environ, **_CHILD_ENV},
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        began, code = time.monotonic(), None
        try:
            # Not `child.wait`, which Ctrl-C does not interrupt on Windows.
            while (code := child.poll()) is None:
                if timeout is not None and time.monotonic() - began > timeout:
                    break
                time.sleep(0.005)
        finally:
            if code is None:
                _end_group(child)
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
    extra = file.seek(0, os.SEEK_END) - MAX_OUTPUT_BYTES
    file.seek(0)
    data = file.read(MAX_OUTPUT_BYTES // 2)
    if extra > 0:
        file.seek(extra, os.SEEK_CUR)
        data += f"\n[{extra:,} bytes of output are left out here]\n".encode()
    data += file.read(MAX_OUTPUT_BYTES // 2)
    return data.decode(errors="replace").replace("\r\n", "\n")
