"""Install the project as a user would, from a wheel and from a git URL, and use it from elsewhere.

Usage: python3 tools/install_check.py. It needs git, and pip must be able to fetch setuptools.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import LOOPBACK, PROJECT, Portal, _announced_port, crawl, environment

_SOURCES = ("pyproject.toml", "README.md", "LICENSE", ".gitignore")
_PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
_SCRIPTS = "Scripts" if sys.platform == "win32" else "bin"
_PAGES, _PATIENCE_SECONDS = 100, 300


class Fault(Exception):
    """The installed project does not do what the manual says."""


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory(prefix="hermes-install-") as name:
        scratch = Path(name).resolve()
        try:
            repository = commit_a_copy(scratch / "repository")
            wheel = build_wheel(repository, scratch / "dist")
            files = check_contents(wheel, repository / "hermes")
            print(f"ok  {wheel.name} holds all {files} files of the package")
            for label, target in (("wheel", wheel), ("git URL", f"git+{repository.as_uri()}")):
                pages = use(install(target, scratch / f"from {label}"))
                print(
                    f"ok  from the {label}: both commands work, and {pages} demo addresses answer"
                )
        except (Fault, RuntimeError, OSError, subprocess.TimeoutExpired) as error:
            print(f"FAILED  {error}", file=sys.stderr)
            return 1
    return 0


def user_environment() -> dict[str, str]:
    """Without `PYTHONPATH`, through which the checkout could stand in for the install."""
    return {k: v for k, v in environment().items() if not k.startswith(("PYTHONPATH", "GIT_"))}


def run(*command: object, cwd: Path, typed: str = "", status: int = 0) -> str:
    words = list(map(str, command))
    done = subprocess.run(
        words,
        cwd=cwd,
        env=user_environment(),
        input=typed,
        text=True,
        capture_output=True,
        timeout=_PATIENCE_SECONDS,
    )
    said = done.stdout + done.stderr
    if done.returncode != status:
        raise Fault(f"{' '.join(words)} exited with {done.returncode}, not {status}:\n{said}")
    return said


def expect(text: str, said: str) -> None:
    if text not in said:
        raise Fault(f"expected {text!r} in:\n{said[:2000]}")


def commit_a_copy(folder: Path) -> Path:
    """A copy, since a build leaves files behind; and of the working tree, to check it unpushed."""
    litter = shutil.ignore_patterns("__pycache__", ".*")
    shutil.copytree(PROJECT / "hermes", folder / "hermes", ignore=litter)
    for name in _SOURCES:
        shutil.copy(PROJECT / name, folder)
    author = ("-c", "user.name=Check", "-c", "user.email=check@example.test")
    run("git", "init", "--quiet", cwd=folder)
    run("git", "add", "--all", cwd=folder)
    run("git", *author, "commit", "--no-gpg-sign", "--message", "Copy", cwd=folder)
    return folder


def build_wheel(repository: Path, folder: Path) -> Path:
    run(*_PIP, "wheel", "--wheel-dir", folder, ".", cwd=repository)
    wheels = sorted(folder.glob("*.whl"))
    if len(wheels) != 1:
        raise Fault(f"the project must need no other package: {[each.name for each in wheels]}")
    return wheels[0]


def check_contents(wheel: Path, package: Path) -> int:
    """Hold the wheel against the package that it was built from, and count its files."""
    files = (each for each in package.rglob("*") if each.is_file())
    wanted = {each.relative_to(package.parent).as_posix() for each in files}
    wanted = {name for name in wanted if "__pycache__" not in name}
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    if held != wanted:
        raise Fault(f"the wheel lacks {sorted(wanted - held)} and adds {sorted(held - wanted)}")
    return len(held)


def install(target: Path | str, folder: Path) -> Path:
    """Install into a new environment that holds nothing else, and give its scripts folder."""
    run(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder.parent)
    run(*_PIP, "--python", folder, "install", target, cwd=folder.parent)
    return folder / _SCRIPTS


def use(scripts: Path) -> int:
    """Use both commands from an empty folder, and count the demo's pages that were fetched."""
    portal, prompt = scripts / "hermes-portal", scripts / "hermes"
    (elsewhere := scripts.parent / "elsewhere").mkdir()
    for command in ([prompt], [portal, "shell"]):
        said = run(*command, cwd=elsewhere, typed="run example_skill --input portal\n")
        expect("reversed: latrop\nlength: 6\nreturn code: 0", said)
    expect("not Hermes Agent", run(prompt, "gateway", "start", cwd=elsewhere, status=2))
    with serving_demo(portal, elsewhere) as demo:
        expect("Writing a skill", demo.get("/docs/writing-a-skill").text)
        expect("running", demo.get("/health.json").text)
        kinds = []
        for reply in crawl(demo, alike=1):
            if reply.status != 200:
                raise Fault(f"{reply.path}, linked from {reply.linked_from}, gave {reply.status}")
            kinds.append(reply.content_type)
            if len(kinds) == _PAGES:  # what is checked here is the packaging, not every page
                break
        for kind in ("text/css", "javascript", "image/svg"):
            expect(kind, " ".join(set(kinds)))
    if left := [each.name for each in elsewhere.iterdir()]:
        raise Fault(f"it left files in the current folder: {left}")
    return len(kinds)


@contextmanager
def serving_demo(command: Path, cwd: Path) -> Iterator[Portal]:
    log, words = (
        cwd.parent / "portal.log",
        [str(command), "--demo", "--host", LOOPBACK, "--port", "0"],
    )
    with (
        log.open("wb") as out,
        subprocess.Popen(words, cwd=cwd, env=user_environment(), stdout=out, stderr=out) as process,
    ):
        try:
            yield Portal(_announced_port(process, log), process.pid, log)
        finally:
            process.terminate()


if __name__ == "__main__":
    sys.exit(main())
