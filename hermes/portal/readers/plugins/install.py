"""Find Hermes's own code, which holds the bundled plugins, and the plugins installed with pip."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hermes.portal.readers.config import Config
from hermes.portal.readers.plugins.folders import Plugin, PluginFolder
from hermes.portal.readers.plugins.manifests import Manifest
from hermes.portal.readers.values import as_int
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, entries
from hermes.portal.sources.home import Profile, exists, user_home
from hermes.portal.sources.watch import Watch, watched

_SYSTEM_CHECKOUTS = ("/usr/local/lib/hermes-agent", "/opt/hermes")
_USER_PREFIXES = (
    ".local/share/uv/tools/hermes-agent",
    ".local/share/pipx/venvs/hermes-agent",
    ".local/pipx/venvs/hermes-agent",
    ".local",
)
_CONFIG_OF_0_19 = 33
_SECTION = "[hermes_agent.plugins]"


@dataclass(frozen=True)
class Install:
    bundled: Path  # where the bundled plugins are, or were looked for first
    packages: tuple[Path, ...]  # the site-packages folders of Hermes's environment


def find_install(context: Context, root: Profile) -> Install:
    """The Hermes that runs a home. This machine's says nothing about a copied one."""
    named = "" if root.other else context.env.get("HERMES_BUNDLED_PLUGINS", "").strip()
    code = root.path / "hermes-agent"
    if not exists(code / "plugins") and not context.options.demo and not root.is_copy:
        code = context.shared("hermes code", lambda: _search(context.env)) or code
    bundled = Path(named).absolute() if named else code / "plugins"
    code = bundled.parent
    if code.name in ("site-packages", "dist-packages"):
        return Install(bundled, (code,))
    return Install(bundled, (*_site_packages(code / "venv"), *_site_packages(code / ".venv")))


def is_newer(context: Context, install: Install, config: Config) -> bool | None:
    """Whether the loader is one after 0.19, which knows plugin.json. None when nothing shows it."""
    with suppress(Unreadable):
        modules = entries(install.bundled.parent / "hermes_cli")
        if own := [Path(e) for e in modules if re.fullmatch(r"(agent_)?plugins\w*\.py", e.name)]:
            return any(context.cached(path, _knows_plugin_json) for path in own)
    return False if 0 < (as_int(config.get("_config_version")) or 0) <= _CONFIG_OF_0_19 else None


def _knows_plugin_json(files: Files, path: Path) -> bool:
    return b"plugin.json" in files.read_bytes(path)


def read_packages(context: Context, folder: Path, home: str = "") -> PluginFolder:
    """The plugins that the packages in a site-packages folder announce."""
    key = "plugin packages", folder, home
    return watched(context, key, lambda watch, _: _scan(context.files, folder, home, watch))


def _search(env: Mapping[str, str]) -> Path | None:
    holds_hermes = (each for each in _places(env) if exists(each / "hermes_cli"))
    return next((each for each in holds_hermes if exists(each / "plugins")), None)


def _places(env: Mapping[str, str]) -> Iterator[Path]:
    on_path = [Path(each) for each in env.get("PATH", "").split(os.pathsep) if each]
    # The portal has a `hermes` command too, so the first one on the path need not be the agent's.
    launchers = (each / name for each in on_path for name in ("hermes", "hermes.exe"))
    prefixes = [Path(os.path.realpath(each)).parent.parent for each in launchers if exists(each)]
    prefixes += [user_home(env) / each for each in _USER_PREFIXES]
    for prefix in prefixes:
        yield from _site_packages(prefix)
        yield prefix.parent  # a checkout, with its environment inside it
    if on_path:  # an environment with no path knows nothing of this machine
        yield from _site_packages(Path(sys.prefix))
        yield from map(Path, _SYSTEM_CHECKOUTS)


def _site_packages(prefix: Path) -> list[Path]:
    libraries = [prefix / "Lib"]
    with suppress(Unreadable):
        libraries += [Path(e) for e in entries(prefix / "lib") if e.name.startswith("python")]
    found = (each / name for each in libraries for name in ("site-packages", "dist-packages"))
    return list(filter(exists, found))


def _scan(files: Files, folder: Path, home: str, watch: Watch) -> PluginFolder:
    source_folder = PluginFolder(folder, "", home)
    watch(folder)
    try:
        packages = [Path(each) for each in entries(folder) if each.name.endswith(".dist-info")]
    except Unreadable as error:
        source_folder.absent = error.again()
        return source_folder
    for package in packages:
        path = package / "entry_points.txt"
        with suppress(Unreadable):  # most packages have no such file
            source_folder.plugins += [
                _plugin(name, path, home) for name in _announced(files.read_text(path))
            ]
    return source_folder


def _announced(text: str) -> Iterator[str]:
    section = ""
    for line in map(str.strip, text.split("\n")):
        if line.startswith("["):
            section = line
        elif section == _SECTION and "=" in line and not line.startswith(("#", ";", "=")):
            yield line.partition("=")[0].strip()


def _plugin(name: str, path: Path, home: str) -> Plugin:
    package, _, version = path.parent.stem.partition("-")
    description = f"Installed with pip, in the package {package}."
    manifest = Manifest(name, "standalone", "default", description=description, version=version)
    return Plugin(manifest, "package", "", name, path, home=home)
