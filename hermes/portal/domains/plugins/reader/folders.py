"""Find plugins as Hermes does, and read their manifests and code without running any."""

import ast
import os
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from glob import glob
from pathlib import Path
from typing import Any, NamedTuple

from hermes.core import yaml_subset
from hermes.core.skill_trees import as_written
from hermes.portal.sources.context import Context, Watch, watched
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, decode, entries, list_files
from hermes.portal.sources.home import DEFAULT, Profile, exists, user_home
from hermes.portal.text.values import as_flag, as_mapping, as_text, as_texts

ENTRY = "__init__.py"
MAX_CODE_BYTES = 500_000
_HEAD_CHARACTERS = 8192  # Hermes looks no further to tell what a plugin is
_SIGNS = {
    "memory.provider": re.compile("MemoryProvider|register_memory_provider"),
    "cron.provider": re.compile("CronScheduler|register_cron_scheduler"),
}
_TOOLSET = re.compile(r"""\btoolset\s*=\s*["']([\w.-]{1,64})["']""")
_NO_REGISTER = f"its {ENTRY} defines no register(ctx)"
_FILE_NAME = "<a plugin>"
# The compiler's remarks on someone else's code do not belong in our output.
warnings.filterwarnings("ignore", module=_FILE_NAME)
MANIFESTS = ("plugin.yaml", "plugin.yml", "plugin.json")
DASHBOARD_MANIFEST = "dashboard/manifest.json"
MAX_MANIFEST_BYTES = 500_000
_KINDS = ("standalone", "backend", "platform", "exclusive", "model-provider")
_NO_PLUGINS = (".git", "__pycache__")
_PORTABLE_SCHEMA = "agent-plugins"
_NAME_LINE = re.compile(r"""^name: *["']?([\w.-]+)""", re.M)
_VARIABLE_NAME = re.compile(r"[^=:\s]+")
_NO_MANIFEST = "it has no plugin.yaml and no dashboard/manifest.json"
_SYSTEM_CHECKOUTS = ("/usr/local/lib/hermes-agent", "/opt/hermes")
_USER_PREFIXES = (
    ".local/share/uv/tools/hermes-agent",
    ".local/share/pipx/venvs/hermes-agent",
    ".local/pipx/venvs/hermes-agent",
    ".local",
)
_SITE_PACKAGES = ("Lib/*-packages", "lib/python*/*-packages")
_ENTRY_POINT = re.compile(r"^ *([^\s#;=][^=\n]*?) *=", re.M)


class Code(NamedTuple):
    fault: str = ""  # why Hermes cannot load it
    doubt: str = ""  # why only a start of Hermes can show that it loads
    provides: tuple[str, ...] = ()  # the settings that can select it
    kind: str = ""  # what Hermes takes it for when its manifest names no kind
    toolsets: tuple[str, ...] = ()
    may_register: bool = True


def read_code(files: Files, folder: Path, check: bool) -> Code:
    """Without `check`, its __init__.py is only searched, and not parsed."""
    fault = doubt = text = ""
    try:
        data = files.read_bytes(folder / ENTRY, MAX_CODE_BYTES)
        text = decode(data)
        if check:
            tree = ast.parse(data, _FILE_NAME)
            compile(tree, _FILE_NAME, "exec", dont_inherit=True)  # finds more errors; runs nothing
            doubt = _doubt(tree)
    except Unreadable as error:
        if check:
            fault, doubt = f"it has no {ENTRY}" if error.missing else "", _cannot_be_read(error)
    except (RecursionError, MemoryError):  # these limits are ours, and say nothing about Hermes
        doubt = "its code is nested too deeply to check"
    except (SyntaxError, ValueError) as error:
        fault = _syntax_fault(error)
    head = text[:_HEAD_CHARACTERS]
    provides = tuple(setting for setting, sign in _SIGNS.items() if sign.search(head))
    kind = "model-provider" if "register_provider" in head and "ProviderProfile" in head else ""
    return Code(
        fault,
        doubt,
        provides,
        "exclusive" if "memory.provider" in provides else kind,
        tuple(_TOOLSET.findall(text)),
        doubt != _NO_REGISTER or bool(re.search(r"\bregister\b|__getattr__", text)),
    )


def _syntax_fault(error: Exception) -> str:
    if re.search("utf-8|null bytes|encoding", str(error), re.I):
        return f"its {ENTRY} is not saved as UTF-8"
    return f"its {ENTRY} has a syntax error: {str(error).replace(f'{_FILE_NAME}, ', '')}"


def _doubt(tree: ast.Module) -> str:
    """Blank only for code so plain that reading it shows that it loads."""
    for node in ast.walk(tree):
        modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            modules = ["." * node.level + (node.module or "")]
        for module in modules:
            if module.partition(".")[0] not in sys.stdlib_module_names:
                return f"it imports {module.strip('.') or 'its own modules'}"
        if isinstance(node, ast.Raise):
            return "its code may raise an error"
    functions = (node for node in tree.body if isinstance(node, ast.FunctionDef))
    if any(node.name == "register" and len(node.args.args) == 1 for node in functions):
        return ""
    return _NO_REGISTER


class Need(NamedTuple):
    """An environment variable, by name only."""

    name: str
    required: bool
    description: str


class Option(NamedTuple):
    name: str
    type: str
    default: object
    required: bool
    secret: bool
    description: str


class Manifest(NamedTuple):
    name: str
    kind: str  # as Hermes treats it
    kind_source: str  # declared, inferred or default
    declared_kind: str = ""
    description: str = ""
    version: str = ""
    author: str = ""
    hooks: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    toolsets: tuple[str, ...] = ()
    dependencies: tuple[str, ...] = ()
    needs: tuple[Need, ...] = ()
    options: tuple[Option, ...] = ()
    requires_hermes: str = ""


def read_manifest(files: Files, path: Path, code: Code, ruamel: bool) -> Manifest:
    """A plugin.yaml, .yml or .json. Raises `Unreadable`."""
    fields = _manifest_fields(files, path, ruamel)

    def text(key: str) -> str:
        return as_text(fields.get(key)).strip()

    def listed(*keys: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for key in keys for name in _names(fields.get(key))))

    needs = _needs(fields.get("optional_env"), False) | _needs(fields.get("requires_env"), True)
    return Manifest(
        text("name") or path.parent.name,
        *_kind(text("kind").lower() if "kind" in fields else None, code),
        text("kind").lower(),
        text("description"),
        text("version"),
        ", ".join(_names(fields.get("author"))),
        listed("hooks", "provides_hooks"),
        listed("provides_tools"),
        tuple(dict.fromkeys((*listed("toolsets", "provides_toolsets"), *code.toolsets))),
        listed("pip_dependencies", "python_dependencies", "requires_plugins"),
        tuple(sorted(needs.values(), key=lambda need: not need.required)),
        _options(fields.get("config_schema")),
        text("requires_hermes"),
    )


def guessed_manifest(files: Files, path: Path, code: Code) -> Manifest:
    """For a folder whose manifest is missing or broken."""
    named = None
    with suppress(Unreadable):
        named = _NAME_LINE.search(files.read_text(path, MAX_MANIFEST_BYTES))
    return Manifest(named[1] if named else path.parent.name, *_kind(None, code))


def is_portable(files: Files, path: Path) -> bool:
    """Whether a plugin.json is in the Agent Plugins format, and not some other program's."""
    try:
        return _PORTABLE_SCHEMA in as_text(_manifest_fields(files, path).get("$schema"))
    except Unreadable:
        return False


def read_dashboard_manifest(files: Files, path: Path) -> Manifest:
    """Raises `Unreadable`."""
    fields = _manifest_fields(files, path)
    return Manifest(
        as_text(fields.get("name")).strip() or path.parent.parent.name,
        "dashboard",
        "inferred",
        description=as_text(fields.get("description")).strip(),
        version=as_text(fields.get("version")),
    )


def _manifest_fields(files: Files, path: Path, ruamel: bool = False) -> dict[Any, Any]:
    try:
        text = files.read_bytes(path, MAX_MANIFEST_BYTES).decode("utf-8-sig")
        is_json = path.suffix == ".json"
        if is_json:
            fields = files.read_json(path)
        else:
            fields = yaml_subset.load(text, ruamel=ruamel, libyaml=True)
    except UnicodeDecodeError:
        raise Unreadable(path, "it is not saved as UTF-8") from None
    except ValueError as error:
        raise Unreadable(path, f"it is not valid YAML ({error})") from None
    if fields and not isinstance(fields, dict):
        raise Unreadable(path, "it is not a mapping of fields")
    fields = fields or {}
    return fields | {"version": as_written(text, "version", fields.get("version"))}


def _kind(declared: str | None, code: Code) -> tuple[str, str]:
    if declared in _KINDS:
        return declared, "declared"
    return (code.kind, "inferred") if code.kind and declared is None else ("standalone", "default")


def _named(value: object) -> list[tuple[str, dict[Any, Any]]]:
    """Names with their details, from a name, a list of names or mappings, or one mapping."""
    if isinstance(value, dict) and not isinstance(value.get("name"), str):
        return [(str(name), as_mapping(details)) for name, details in value.items()]
    found = []
    for item in value if isinstance(value, list) else [value]:
        details = as_mapping(item)
        names = as_texts(details.get("name") or details.get("key") or details.get("id") or item)
        if not names and len(details) == 1:  # "- NAME: value"
            names, details = as_texts(next(iter(details))), {}
        found += [(name, details) for name in names]
    return found


def _names(value: object) -> list[str]:
    return [name for name, _ in _named(value)]


def _needs(value: object, required: bool) -> dict[str, Need]:
    # Someone may have written NAME=value.
    names = ((_VARIABLE_NAME.match(name), details) for name, details in _named(value))
    return {
        name[0]: Need(name[0], required, as_text(details.get("description")).strip())
        for name, details in names
        if name
    }


def _options(schema: object) -> tuple[Option, ...]:
    required: list[str] = []
    if isinstance(schema, dict) and schema.get("type") == "object":  # JSON Schema
        required = as_texts(schema.get("required"))
        schema = schema.get("properties")
    return tuple(
        Option(
            name,
            ", ".join(as_texts(details.get("type"))),
            details.get("default"),
            name in required or as_flag(details.get("required"), False),
            details.get("type") in ("secret", "password")
            or any(as_flag(details.get(flag), False) for flag in ("secret", "password")),
            as_text(details.get("description")).strip(),
        )
        for name, details in _named(schema)
    )


@dataclass(frozen=True, eq=False)
class Plugin:
    manifest: Manifest
    source: str  # bundled, user or package
    owner: str  # the profile that a user plugin belongs to
    relative: str  # [<container>/]<folder>
    path: Path  # the file that describes it
    folder: Path | None = None  # a package has none
    dashboard: str = ""  # the name of its dashboard tab
    files: int | None = None
    size: int | None = None
    code: Code = Code()
    has_code: bool = True
    modified: float | None = None  # its newest file
    flaw: str = ""  # what is wrong with its manifest
    home: str = ""  # the further home whose Hermes it comes with

    @property
    def id(self) -> str:
        if (place := self.home or self.owner) not in ("", DEFAULT):
            return f"{self.source}:{place}/{self.relative}"
        return self.relative if self.source == "bundled" else f"{self.source}/{self.relative}"

    @property
    def folder_name(self) -> str:
        return self.relative.rpartition("/")[2]

    @property
    def names(self) -> set[str]:
        """What plugins.enabled and plugins.disabled may call it."""
        return {self.key, self.name}

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def container(self) -> str:
        return self.relative.rpartition("/")[0]

    @property
    def key(self) -> str:
        """What `hermes plugins enable` takes."""
        return self.relative if self.container else self.name


class SkippedFolder(NamedTuple):
    """A folder that Hermes does not take for a plugin."""

    path: Path
    relative: str
    owner: str
    cause: str
    broken: bool = False  # it has a manifest, or may have, that cannot be read


@dataclass(eq=False)
class PluginFolder:
    """What one folder of plugins holds."""

    path: Path
    owner: str  # blank for those that come with Hermes
    home: str = ""
    plugins: list[Plugin] = field(default_factory=list)
    flawed: list[Plugin] = field(default_factory=list)  # code, or a manifest that is broken
    skipped_folders: list[SkippedFolder] = field(default_factory=list)
    problems: list[Unreadable] = field(default_factory=list)
    absent: Unreadable | None = None


def read_plugin_folder(
    context: Context, folder: Path, ruamel: bool, owner: str = "", home: str = ""
) -> PluginFolder:
    """The same object for as long as nothing in the folder changes."""

    def scan(watch: Watch, _before: PluginFolder | None) -> PluginFolder:
        found = PluginFolder(folder, owner, home)
        search = _Search(context.files, watch, found, ruamel)
        try:
            for child in search.folders(folder):
                search.take(child, child.name)
        except Unreadable as error:
            found.absent = error.again()
            found.problems += [] if error.missing else [found.absent]
        return found

    return watched(context, ("plugin folder", folder, ruamel, owner, home), scan)


class _Search(NamedTuple):
    files: Files
    watch: Watch
    found: PluginFolder
    ruamel: bool

    def folders(self, parent: Path) -> list[Path]:
        self.watch(parent)
        named = (Path(entry) for entry in entries(parent) if entry.name not in _NO_PLUGINS)
        # A broken link is taken, so that it is reported.
        return [path for path in named if os.path.isdir(path) or not exists(path)]  # noqa: PTH112

    def take(self, folder: Path, relative: str) -> bool:
        """Whether it is a plugin or holds one, working or not."""
        own = self.found
        self.watch(folder)
        try:
            if self._take_plugin(folder, relative):
                return True
            inner = [] if "/" in relative else self.folders(folder)
        except Unreadable as error:
            cause = error.cause if error.path == folder else _cannot_be_read(error)
            own.skipped_folders.append(SkippedFolder(folder, relative, own.owner, cause, True))
            own.problems.append(error.again())
            return True
        skipped = len(own.skipped_folders)
        if sum(self.take(child, f"{relative}/{child.name}") for child in inner):
            return True
        del own.skipped_folders[skipped:]
        if not folder.name.startswith("."):
            own.skipped_folders.append(SkippedFolder(folder, relative, own.owner, _NO_MANIFEST))
        return False

    def _take_plugin(self, folder: Path, relative: str) -> bool:
        own, is_flat = self.found, "/" not in relative
        names = {entry.name for entry in entries(folder)}
        path = next((folder / name for name in MANIFESTS if name in names), None)
        if path and path.suffix == ".json" and not is_flat and not is_portable(self.files, path):
            self.watch(path)
            path = None
        tab_path = folder / DASHBOARD_MANIFEST
        if "dashboard" in names and is_flat:
            self.watch(tab_path)
        has_tab = is_flat and os.path.isfile(tab_path)  # noqa: PTH113
        # Hermes finds a provider by its code alone. Its own folders of plugins have code too.
        by_code = ENTRY in names and (bool(own.owner) or not is_flat)
        if not (path or has_tab or by_code):
            return False
        listing = list_files(folder, visit=self.watch)
        code = read_code(self.files, folder, check=bool(own.owner))
        manifest, tab, problem = None, None, None
        try:
            manifest = read_manifest(self.files, path, code, self.ruamel) if path else None
            tab = read_dashboard_manifest(self.files, tab_path) if has_tab else None
        except Unreadable as error:
            problem = error.again()
        found = manifest or tab
        plugin = Plugin(
            found or guessed_manifest(self.files, path or folder / MANIFESTS[0], code),
            "user" if own.owner else "bundled",
            own.owner,
            relative,
            path or (tab_path if has_tab else folder / ENTRY),
            folder,
            tab.name if tab else "",
            len(listing.files),
            sum(file.size or 0 for file in listing.files),
            code,
            ENTRY in names,
            max((file.modified for file in listing.files if file.modified), default=None),
            "" if found else _cannot_be_read(problem) if problem else "it has no plugin.yaml",
            own.home,
        )
        (own.plugins if found else own.flawed).append(plugin)
        if problem and not found:
            raise problem
        own.problems += [problem] if problem else []
        return bool(found)


def _cannot_be_read(error: Unreadable) -> str:
    return f"{error.path.name} cannot be read: {error.cause}"


class Install(NamedTuple):
    bundled: Path  # where the bundled plugins are, or were looked for first
    packages: tuple[Path, ...]  # the site-packages folders of Hermes's environment


def find_install(context: Context, root: Profile) -> Install:
    """The Hermes that runs a home. This machine's says nothing about a copied one."""
    named = "" if root.other else context.env.get("HERMES_BUNDLED_PLUGINS", "").strip()
    code = root.path / "hermes-agent"
    if not exists(code / "plugins") and not context.options.demo and not root.is_copy:
        code = context.shared("hermes code", lambda: _find_hermes_code(context.env)) or code
    bundled = Path(named).absolute() if named else code / "plugins"
    code = bundled.parent
    if code.name in ("site-packages", "dist-packages"):
        return Install(bundled, (code,))
    return Install(bundled, (*_site_packages(code / "venv"), *_site_packages(code / ".venv")))


def read_packages(context: Context, folder: Path, home: str) -> PluginFolder:
    """The plugins that the packages in a site-packages folder announce."""

    def scan(watch: Watch, _before: PluginFolder | None) -> PluginFolder:
        found = PluginFolder(folder, "", home)
        watch(folder)
        try:
            for entry in entries(folder):
                if entry.name.endswith(".dist-info"):
                    found.plugins += _announced(context.files, Path(entry), home)
        except Unreadable as error:
            found.absent = error.again()
        return found

    return watched(context, ("plugin packages", folder, home), scan)


def _find_hermes_code(env: Mapping[str, str]) -> Path | None:
    for place in _places(env):
        if exists(place / "hermes_cli") and exists(place / "plugins"):
            return place
    return None


def _places(env: Mapping[str, str]) -> Iterator[Path]:
    on_path = [Path(folder) for folder in env.get("PATH", "").split(os.pathsep) if folder]
    # The portal has a `hermes` command too, so the first one on the path need not be the agent's.
    launchers = (folder / name for folder in on_path for name in ("hermes", "hermes.exe"))
    prefixes = [
        Path(os.path.realpath(launcher)).parent.parent for launcher in launchers if exists(launcher)
    ]
    prefixes += [user_home(env) / usual for usual in _USER_PREFIXES]
    for prefix in prefixes:
        yield from _site_packages(prefix)
        yield prefix.parent  # a checkout, with its environment inside it
    if on_path:  # an environment with no path knows nothing of this machine
        yield from _site_packages(Path(sys.prefix))
        yield from map(Path, _SYSTEM_CHECKOUTS)


def _site_packages(prefix: Path) -> list[Path]:
    # Path.glob would raise at a closed folder.
    found = (name for pattern in _SITE_PACKAGES for name in glob(pattern, root_dir=prefix))  # noqa: PTH207
    return [prefix / name for name in sorted(found)]


def _announced(files: Files, folder: Path, home: str) -> Iterator[Plugin]:
    path, (package, _, version) = folder / "entry_points.txt", folder.stem.partition("-")
    about, code = (
        f"Installed with pip, in the package {package}.",
        Code(doubt="its code is not read"),
    )
    with suppress(Unreadable):  # most packages have no such file
        section = files.read_text(path).partition("[hermes_agent.plugins]")[2].partition("\n[")[0]
        for name in _ENTRY_POINT.findall(section):
            manifest = Manifest(name, "standalone", "default", description=about, version=version)
            yield Plugin(manifest, "package", "", name, path, code=code, home=home)
