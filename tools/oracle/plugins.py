"""Plugins, memory providers and context engines: whether Hermes loads them."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from random import Random
from typing import Any

from oracle import UNKNOWN, Scene
from oracle.memory import SAVED_AS

PRELOAD = ("hermes_cli.plugins", "hermes_cli.config", "agent.memory_provider")
WORKS = "# Café\ndef register(ctx):\n    pass\n"
CODE = {
    "plain": {"__init__.py": WORKS},
    "no __init__.py": {"main.py": WORKS},
    "empty": {"__init__.py": ""},
    "register only called": {"__init__.py": "import atexit\natexit.register(len, '')\n"},
    "register in a class": {"__init__.py": "class A:\n    def register(self, ctx): ...\n"},
    "register in a comment": {"__init__.py": "# def register(ctx):\n"},
    "register assigned": {"__init__.py": "register = lambda ctx: None\n"},
    "register under try": {"__init__.py": "try:\n    def register(c): ...\nexcept OSError: ...\n"},
    "register takes nothing": {"__init__.py": "def register(): ...\n"},
    "register takes two": {"__init__.py": "def register(ctx, config): ...\n"},
    "register has a default": {"__init__.py": "def register(ctx, config=None): ...\n"},
    "register imported": {"__init__.py": "from .main import register\n", "main.py": WORKS},
    "star import": {"__init__.py": "from .main import *\n", "main.py": WORKS},
    "library is missing": {"__init__.py": f"import not_installed\n{WORKS}"},
    "register raises": {"__init__.py": "def register(ctx):\n    raise KeyError\n"},
    "syntax error": {"__init__.py": "def register(ctx:\n"},
    "return outside": {"__init__.py": f"{WORKS}return\n"},
    "raises": {"__init__.py": f"{WORKS}raise RuntimeError('no')\n"},
    "module is gone": {"__init__.py": f"from .gone import x\n{WORKS}"},
    "module may be gone": {"__init__.py": f"try:\n    from .gone import x\nexcept: ...\n{WORKS}"},
    "module is broken": {"__init__.py": f"from . import part\n{WORKS}", "part.py": "def (\n"},
    "unused module is broken": {"__init__.py": WORKS, "part.py": "def (\n"},
}
MANIFESTS = (
    *("name: demo", "name: other", "", "name: [", "- a", "name: demo\nkind: backend"),
    *("name: demo\nkind: odd", "name: demo\nkind: exclusive", "name: demo\nversion: 1.10"),
    *("name: demo\nname: demo", "name: demo\nrequires_hermes: '>=99'", "name:\tdemo"),
)
FOLDERS = (
    *("demo", "hermes-demo", ".demo", "__demo__", "__demo"),
    *("group/demo", "memory/demo", "a/b/demo"),
)
LISTS = (
    *("enabled: [demo]", "enabled: demo", "enabled: [hermes-demo]", "enabled: [group/demo]"),
    *("enabled: [demo]\n  disabled: [demo]", "enabled: [demo, {x: true}]", "enabled:"),
    "enabled: [demo]\n  disabled: demo",
)
PROVIDER = """from agent.memory_provider import MemoryProvider
class Own(MemoryProvider):
    name = "demo"
    def is_available(self): return True
    def initialize(self, session_id, **more): ...
    def get_tool_schemas(self): return []
"""
PROVIDERS = {
    "a class": PROVIDER,
    "register": f"{PROVIDER}def register(ctx): ctx.register_memory_provider(Own())\n",
    "a syntax error": f"{PROVIDER}def (\n",
    "a late sign": f"{'#' * 9000}\n{PROVIDER}",
    "only the import": "from agent.memory_provider import MemoryProvider\n",
    "an ordinary plugin": WORKS,
}
ENGINE = """from agent.context_engine import ContextEngine
class Own(ContextEngine):
    name = "{}"
Own.__abstractmethods__ = frozenset()
def register(ctx): ctx.register_context_engine(Own())
"""
ENABLED = "plugins:\n  enabled: [demo]\n"


def scene(title: str, folder: str, files: dict[str, Any], config: str, what: str = "") -> Scene:
    home = {"config.yaml": config, "bundled/web/README": ""}
    home |= {f"plugins/{folder}/{name}": content for name, content in files.items()}
    env = {"HERMES_BUNDLED_PLUGINS": "{home}/bundled"}
    return Scene(title, home, {"folder": folder, "what": what or "plugin"}, env)


def scenes(dice: Random) -> Iterator[Scene]:
    plain = {"plugin.yaml": "name: demo", "__init__.py": WORKS}
    for title, code in CODE.items():
        yield scene(title, "demo", {"plugin.yaml": "name: demo"} | code, ENABLED)
    for manifest in MANIFESTS:
        yield scene(f"manifest {manifest!r}", "demo", plain | {"plugin.yaml": manifest}, ENABLED)
    for name in ("plugin.yml", "plugin.json", "manifest.yaml"):
        yield scene(name, "demo", {name: '{"name": "demo"}', "__init__.py": WORKS}, ENABLED)
    for folder in FOLDERS:
        yield scene(f"in {folder}", folder, plain, ENABLED)
    for lists in LISTS:
        yield scene(repr(lists), "hermes-demo", plain, f"plugins:\n  {lists}\n")
    for encoding, save in SAVED_AS.items():
        for name, text in (("plugin.yaml", "# Café\nname: demo\n"), ("__init__.py", f"{WORKS}'é'")):
            yield scene(f"{name} as {encoding}", "demo", plain | {name: save(text)}, ENABLED)
        saved = scene(f"config.yaml as {encoding}", "demo", plain, ENABLED)
        yield replace(saved, files={**saved.files, "config.yaml": save(f"# Café\n{ENABLED}")})
    for _ in range(20):
        title, manifest, folder, lists = map(dice.choice, ([*CODE], MANIFESTS, FOLDERS, LISTS))
        files = {"plugin.yaml": manifest} | CODE[title]
        yield scene(f"{title}, {manifest!r}, {lists!r}", folder, files, f"plugins:\n  {lists}\n")
    yield from _selected(dice)


def _selected(dice: Random) -> Iterator[Scene]:
    chosen = "memory:\n  provider: demo\n"
    manifests: list[dict[str, str]] = [{}, *({"plugin.yaml": text} for text in MANIFESTS)]
    for title, code in PROVIDERS.items():
        for manifest in (manifests[1], dice.choice(manifests), {}):
            files = {"__init__.py": code} | manifest
            yield scene(f"provider with {title}, {manifest}", "demo", files, chosen, "provider")
    files = {"__init__.py": PROVIDER, "plugin.yaml": "name: demo"}
    for folder in FOLDERS:
        yield scene(f"provider in {folder}", folder, files, chosen, "provider")
    for config in (ENABLED, f"{chosen}plugins: {{disabled: [demo]}}", "memory: {provider: Demo}"):
        yield scene(f"provider with {config!r}", "demo", files, config, "provider")
    for name in ("demo", "short"):
        for config in ("context: {engine: demo}\n", "context: {engine: short}\n"):
            for enabled in (ENABLED, ""):
                files = {"__init__.py": ENGINE.format(name), "plugin.yaml": "name: demo"}
                title = f"engine {name} with {config + enabled!r}"
                yield scene(title, "demo", files, config + enabled, "engine")


def hermes_says(ask: Any) -> dict[str, object]:
    from hermes_cli import plugins
    from hermes_cli.config import load_config
    from plugins.memory import load_memory_provider

    if ask["what"] == "provider":
        name = load_config()["memory"]["provider"]
        return {"loaded": bool(name and load_memory_provider(name))}
    plugins.discover_plugins()
    if ask["what"] == "engine":
        engine = plugins.get_plugin_context_engine()
        return {"loaded": bool(engine and engine.name == load_config()["context"]["engine"])}
    found = plugins.get_plugin_manager().list_plugins()
    return {"loaded": any(row["enabled"] and row["source"] == "user" for row in found)}


def portal_says(get: Callable[[str], Any], ask: Any) -> dict[str, object]:
    rows = {row["id"]: row["values"] for row in get("/plugins.json")["collections"][0]["records"]}
    own = rows.get(f"user/{ask['folder']}", {"state": "off"})
    is_used = ask["what"] == "plugin" or "it is the" in json.dumps(own)
    return {"loaded": UNKNOWN if own["state"] == UNKNOWN else own["state"] == "on" and is_used}
