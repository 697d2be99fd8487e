"""Write a subject's scenes, and ask one side about all of them.

    python run.py hermes|portal SUBJECT FOLDER [CHECKOUT]

FOLDER holds scenes.json. The answers go to hermes.json or portal.json beside it.
"""

import json
import os
import random
import shutil
import sys
import traceback
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path


def hermes_home(folder):
    """Each scene moves here in turn, since Hermes's modules fix their paths when imported."""
    return Path(folder, "hermes", "current", ".hermes")


def write_scenes(subject, folder, seed, release, named=""):
    listed = []
    scenes = import_module(f"oracle.{subject}").scenes(random.Random(seed))
    chosen = [scene for scene in scenes if named in scene.name and scene.only_on in ("", release)]
    for number, scene in enumerate(chosen):
        # Each side gets a home of its own, since Hermes repairs and rewrites what it reads.
        for side in ("hermes", "portal"):
            home = folder / side / str(number) / ".hermes"
            home.mkdir(parents=True)
            seen_at = hermes_home(folder) if side == "hermes" else home
            for name, content in scene.files.items():
                (home / name).parent.mkdir(parents=True, exist_ok=True)
                if isinstance(content, str):
                    content = content.replace("{home}", str(seen_at)).encode()
                (home / name).write_bytes(content)
        # The sign of the release that says least else: a gateway that was stopped on purpose.
        sign = folder / "portal" / str(number) / ".hermes" / "gateway_state.json"
        if not sign.exists():
            sign.write_text(json.dumps({"gateway_state": "stopped", "code_version": release}))
        listed.append({"name": scene.name, "ask": scene.ask, "env": dict(scene.env)})
    (folder / "scenes.json").write_text(json.dumps(listed))
    return listed


def hermes_answer(subject, home, env, ask):
    """In a process of its own, since Hermes keeps much of a home in module globals."""
    answer = home.with_name("answer.json")
    if not (child := os.fork()):
        try:
            os.environ.update(env)
            os.chdir(home.parent)
            answer.write_text(json.dumps(subject.hermes_says(ask)))
        except BaseException:
            answer.write_text(json.dumps({"failed": traceback.format_exc()[-600:]}))
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    return json.loads(answer.read_text())


def portal_answer(subject, home, env, ask):
    from hermes.portal.domains import Registry
    from hermes.portal.server.guards import Request
    from hermes.portal.server.handler import favorites_of
    from hermes.portal.server.routes import App
    from hermes.portal.sources.context import Context
    from hermes.portal.sources.home import resolve_home

    registry = Registry(Context(resolve_home(home, env), None, env))
    registry.context.waits_for_scans = True
    app = App(registry, favorites_of(registry, None, True))
    try:
        return subject.portal_says(
            lambda url: json.loads(app.answer(Request("GET", url)).body), ask
        )
    except Exception as error:
        return {"failed": f"{type(error).__name__}: {error}"}


def main(side, name, folder, *checkout):
    sys.path[:0] = [*checkout, str(Path(__file__).resolve().parent.parent)]
    subject, answers = import_module(f"oracle.{name}"), []
    current = hermes_home(folder)
    if side == "hermes":
        current.mkdir(parents=True)
        os.environ.update(HOME=str(current.parent), HERMES_HOME=str(current))
        for module in getattr(subject, "PRELOAD", ()):
            if find_spec(module.partition(".")[0]):  # each release has its own dependencies
                import_module(module)
    for number, scene in enumerate(json.loads(Path(folder, "scenes.json").read_text())):
        home = Path(folder, side, str(number), ".hermes")
        if side == "hermes":
            shutil.rmtree(current.parent)
            home = home.parent.rename(current.parent) / home.name
        env = {"HOME": str(home.parent), "HERMES_HOME": str(home), "TZ": "UTC"}
        env |= {key: value.replace("{home}", str(home)) for key, value in scene["env"].items()}
        ask = hermes_answer if side == "hermes" else portal_answer
        answers.append(ask(subject, home, env, scene["ask"]))
    Path(folder, f"{side}.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    main(*sys.argv[1:])
