"""Ask an outside program: no shell, no input, and never for long."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from hermes.portal.sources.errors import Unreadable

COMMAND_SECONDS = 3.0


def output_of(command: Sequence[str], env: Mapping[str, str], fine: Sequence[int] = (0,)) -> str:
    """What the command prints. Raises `Unreadable` unless its exit status is among `fine`."""
    import shutil
    import subprocess

    name = Path(command[0])
    # Cron and service managers give a short PATH, which often lacks the sbin folders.
    program = shutil.which(command[0], path=env.get("PATH", ""))
    if program is None and "PATH" in env:
        program = shutil.which(command[0], path="/usr/bin:/bin:/usr/sbin:/sbin")
    if program is None:
        raise Unreadable(name, "the command was not found", missing=True)
    try:
        done = subprocess.run(
            [program, *command[1:]],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=COMMAND_SECONDS,
            env={**env, "LC_ALL": "C", "TZ": "UTC"},
        )
    except subprocess.TimeoutExpired:
        raise Unreadable(name, f"it gave no answer within {COMMAND_SECONDS:g} s") from None
    except (OSError, ValueError) as error:
        raise Unreadable.because(name, error) from None
    if done.returncode not in fine:
        said = done.stderr.decode("utf-8", "replace").strip().partition("\n")[0].rstrip(".")
        raise Unreadable(name, said or f"it exited with status {done.returncode}")
    return done.stdout.decode("utf-8", "replace")
