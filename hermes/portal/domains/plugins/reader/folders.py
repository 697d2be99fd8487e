"""Find plugins as Hermes does, and read their manifests and code without running any."""

import ast
import os
import re
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from hermes.core import yaml_subset
from hermes.core.skill_trees import as_written
from hermes.portal.sources.config import Config
from hermes.portal.sources.context import Context, Watch, watched
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, decode, entries, list_files
from hermes.portal.sources.home import DEFAULT, Profile, exists, user_home
from hermes.portal.text.values import as_flag, as_int, as_mapping, as_text, as_texts

ENTRY = "__init__.py"
MAX_CODE_BYTES, MAX_MODULES = 500_000, 50
_HEAD_CHARACTERS = 8192  # Hermes looks no further to tell what a plugin is
_SIGNS = {
    "memory.provider": re.compile("MemoryProvider|register_memory_provider"),
    "cron.provider": re.compile("CronScheduler|register_cron_scheduler"),
}
_TOOLSET = re.compile(r"""\btoolset\s*=\s*["']([\w.-]{1,64})["']""")
_QUOTED_NAME = re.compile(r"""["']([\w.-]{1,64})(?=["'])""")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_FILE_NAME = "<a plugin>"
# The compiler's remarks on someone else's code do not belong in our output.
warnings.filterwarnings("ignore", module=_FILE_NAME)
MANIFESTS = ("plugin.yaml", "plugin.yml", "plugin.json")
DASHBOARD_MANIFEST = "dashboard/manifest.json"
MAX_MANIFEST_BYTES = 500_000
_KINDS = ("standalone", "backend", "platform", "exclusive", "model-provider")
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
_CONFIG_OF_0_19 = 33
_SECTION = "[hermes_agent.plugins]"


@dataclass(frozen=True)
class Code:
    fault: str = ""  # why importing it fails
    register_fault: str = ""  # why Hermes cannot call `register`
    may_hold_a_class: bool = True  # a provider needs no `register` if it has one
    provides: tuple[str, ...] = ()  # the settings that can select it
    is_model_provider: bool = False
    toolsets: tuple[str, ...] = ()
    engine_names: frozenset[str] | None = None  # if it registers an engine, what that may be named


def read_code(files: Files, folder: Path, modules: Sequence[str], check: bool) -> Code:
    """`modules` are its .py files. Without `check` it is only searched, and not parsed."""
    if not exists(folder / ENTRY):
        return Code(f"it has no {ENTRY}" if check else "")
    text = _code_text(files, folder / ENTRY)
    head, engine_names = text[:_HEAD_CHARACTERS], None
    if check:
        whole = text + "".join(
            _code_text(files, folder / module) for module in modules[:MAX_MODULES]
        )
        if "register_context_engine" in whole:
            engine_names = frozenset(_QUOTED_NAME.findall(whole))
    return Code(
        *(_faults(files, folder) if check else ("", "", True)),
        tuple(setting for setting, sign in _SIGNS.items() if sign.search(head)),
        "register_provider" in head and "ProviderProfile" in head,
        tuple(_TOOLSET.findall(text)),
        engine_names,
    )


def _code_text(files: Files, path: Path) -> str:
    try:
        with files.open(path) as file:
            return decode(file.read(MAX_CODE_BYTES))
    except (Unreadable, OSError):
        return ""


def _faults(files: Files, folder: Path) -> tuple[str, str, bool]:
    paths, entry = [folder / ENTRY], None
    for path in paths:
        name = path.relative_to(folder).as_posix()
        try:
            tree = _parse(files.read_bytes(path, MAX_CODE_BYTES))
        except (Unreadable, RecursionError, MemoryError):
            continue  # these limits are ours, and say nothing about Hermes
        except (SyntaxError, ValueError) as error:
            return _syntax_fault(name, error), "", True
        entry = tree if path is paths[0] else entry
        if any(isinstance(node, ast.Raise) for node in tree.body):
            return f"{name} raises an error when it is imported", "", True
        for target, is_needed in _own_imports(tree, path.parent, folder):
            ways = (target / ENTRY, target.with_name(f"{target.name}.py"))
            if module := next(filter(exists, ways), None):
                paths += [module] if module not in paths and len(paths) < MAX_MODULES else []
            elif (
                is_needed and not exists(target) and not any(target.parent.glob(f"{target.name}.*"))
            ):
                return f"{name} imports {target.name}, which is not in its folder", "", True
    if entry is None:
        return "", "", True
    nodes = list(_module_level(entry))
    own_imports = (node for node in nodes if isinstance(node, ast.ImportFrom))
    has_class = any(isinstance(node, ast.ClassDef) and node.bases for node in nodes)
    imported = any(not (node.module or "").startswith(("agent.", "cron.")) for node in own_imports)
    return "", _register_fault(nodes), has_class or imported


def _parse(data: bytes) -> ast.Module:
    tree = ast.parse(data, _FILE_NAME)
    compile(tree, _FILE_NAME, "exec", dont_inherit=True)  # finds more errors, and runs nothing
    return tree


def _syntax_fault(name: str, error: Exception) -> str:
    said = error.msg if isinstance(error, SyntaxError) else str(error)
    if re.search("utf-8|null bytes|encoding", said, re.I):
        return f"{name} is not saved as UTF-8"
    line = getattr(error, "lineno", None)
    return f"{name} has a syntax error{f' on line {line}' if line else ''}: {said}"


def _own_imports(tree: ast.Module, here: Path, folder: Path) -> Iterator[tuple[Path, bool]]:
    """The relative imports that always run. In `from . import x`, x need not be a module."""
    for node in tree.body:
        if isinstance(node, ast.ImportFrom) and node.level:
            with suppress(IndexError):
                base = [here, *here.parents][node.level - 1]
                names = [node.module] if node.module else [alias.name for alias in node.names]
                for name in names if base.is_relative_to(folder) else ():
                    yield base.joinpath(*name.split(".")), bool(node.module)


def _module_level(tree: ast.Module) -> Iterator[ast.AST]:
    nodes: list[ast.AST] = list(tree.body)
    for node in nodes:
        yield node
        nodes += () if isinstance(node, _SCOPES) else ast.iter_child_nodes(node)


def _register_fault(nodes: Sequence[ast.AST]) -> str:
    # A star import, a module's __getattr__ and the like may supply any name.
    givers = {"register", "*", "__getattr__", "globals", "setattr", "exec"}
    found = [node for node in nodes if _name_of(node) in givers]
    if not found:
        return f"its {ENTRY} has no register function"
    only = found[0]
    if len(found) == 1 and isinstance(only, ast.FunctionDef) and not only.decorator_list:
        taken = only.args
        most = len(taken.posonlyargs) + len(taken.args)
        if most - len(taken.defaults) > 1 or not (most or taken.vararg):
            return "its register function does not take exactly one argument"
    return ""


def _name_of(node: ast.AST) -> str:
    if isinstance(node, ast.alias):
        return node.asname or node.name
    return node.id if isinstance(node, ast.Name) else node.name if isinstance(node, _SCOPES) else ""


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


@dataclass(frozen=True)
class Manifest:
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


def read_manifest(files: Files, path: Path, code: Code) -> Manifest:
    """A plugin.yaml, .yml or .json. Raises `Unreadable`."""
    fields = _manifest_fields(files, path)
    declared = as_text(fields.get("kind")).strip().lower()

    def listed(*keys: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for key in keys for name in _names(fields.get(key))))

    needs = _needs(fields.get("optional_env"), False) | _needs(fields.get("requires_env"), True)
    return Manifest(
        as_text(fields.get("name")).strip() or path.parent.name,
        *_kind(declared or ("-" if "kind" in fields else ""), code),
        declared,
        as_text(fields.get("description")).strip(),
        as_text(fields.get("version")),
        ", ".join(_names(fields.get("author"))),
        listed("hooks", "provides_hooks"),
        listed("provides_tools"),
        tuple(dict.fromkeys((*listed("toolsets", "provides_toolsets"), *code.toolsets))),
        listed("pip_dependencies", "python_dependencies", "requires_plugins"),
        tuple(sorted(needs.values(), key=lambda need: not need.required)),
        _options(fields.get("config_schema")),
    )


def guessed_manifest(files: Files, folder: Path, path: Path | None, code: Code) -> Manifest:
    """For a folder whose manifest is missing or broken."""
    try:
        named = _NAME_LINE.search(files.read_text(path, MAX_MANIFEST_BYTES)) if path else None
    except Unreadable:
        named = None
    return Manifest(named[1] if named else folder.name, *_kind("", code))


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


def _manifest_fields(files: Files, path: Path) -> dict[Any, Any]:
    data = files.read_bytes(path, MAX_MANIFEST_BYTES)
    try:
        data.decode()
        text = decode(data)
        is_json = path.suffix == ".json"
        fields = files.read_json(path, MAX_MANIFEST_BYTES) if is_json else yaml_subset.load(text)
    except UnicodeDecodeError:
        raise Unreadable(path, "it is not saved as UTF-8") from None
    except ValueError as error:
        raise Unreadable(path, f"it is not valid YAML ({error})") from None
    if fields and not isinstance(fields, dict):
        raise Unreadable(path, "it is not a mapping of fields")
    fields = fields or {}
    return fields | {"version": as_written(text, "version", fields.get("version"))}


def _kind(declared: str, code: Code) -> tuple[str, str]:
    if declared:
        return (declared, "declared") if declared in _KINDS else ("standalone", "default")
    if "memory.provider" in code.provides:
        return "exclusive", "inferred"
    return ("model-provider", "inferred") if code.is_model_provider else ("standalone", "default")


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
    code: Code = field(default_factory=Code)
    has_code: bool = True
    modified: float | None = None  # its newest file
    flaw: str = ""  # what is wrong with its manifest
    home: str = ""  # the further home whose Hermes it comes with

    @property
    def id(self) -> str:
        prefix = "user" if self.owner == DEFAULT else f"user:{self.owner}"
        prefix = prefix if self.owner else self.source
        if self.home:
            return f"{prefix}:{self.home}/{self.relative}"
        return self.relative if self.source == "bundled" else f"{prefix}/{self.relative}"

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
    context: Context, folder: Path, owner: str = "", home: str = ""
) -> PluginFolder:
    """The same object for as long as nothing in the folder changes."""
    return watched(
        context,
        ("plugin folder", folder, owner, home),
        lambda watch, _: _Scan(context.files, watch, PluginFolder(folder, owner, home)).run(),
    )


@dataclass(frozen=True)
class _Scan:
    files: Files
    watch: Watch
    source_folder: PluginFolder

    def run(self) -> PluginFolder:
        try:
            for folder in self._folders(self.source_folder.path):
                self._take(folder, folder.name)
        except Unreadable as error:
            self.source_folder.absent = error.again()
            self.source_folder.problems += [] if error.missing else [error.again()]
        return self.source_folder

    def _folders(self, parent: Path) -> list[Path]:
        self.watch(parent)
        named = (entry for entry in entries(parent) if entry.name not in (".git", "__pycache__"))
        return [Path(entry) for entry in named if entry.is_symlink() or entry.is_dir()]

    def _take(self, folder: Path, relative: str) -> bool:
        """Whether it is a plugin or holds one, working or not."""
        own = self.source_folder
        self.watch(folder)
        if os.path.isfile(folder):  # noqa: PTH113
            return False
        try:
            if self._take_plugin(folder, relative):
                return True
            inner = [] if "/" in relative else self._folders(folder)
        except Unreadable as error:
            cause = error.cause if error.path == folder else _cannot_be_read(error)
            own.skipped_folders.append(SkippedFolder(folder, relative, own.owner, cause, True))
            own.problems.append(error.again())
            return True
        skipped = len(own.skipped_folders)
        if sum(self._take(child, f"{relative}/{child.name}") for child in inner):
            return True
        del own.skipped_folders[skipped:]
        if not folder.name.startswith("."):
            own.skipped_folders.append(SkippedFolder(folder, relative, own.owner, _NO_MANIFEST))
        return False

    def _take_plugin(self, folder: Path, relative: str) -> bool:
        own, is_flat = self.source_folder, "/" not in relative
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
        modules = [file.relative for file in listing.files if file.relative.endswith(".py")]
        code = read_code(self.files, folder, modules, check=bool(own.owner))
        manifest, tab, problem = None, None, None
        try:
            manifest = read_manifest(self.files, path, code) if path else None
            tab = read_dashboard_manifest(self.files, tab_path) if has_tab else None
        except Unreadable as error:
            problem = error.again()
        found = manifest or tab
        plugin = Plugin(
            found or guessed_manifest(self.files, folder, path, code),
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


@dataclass(frozen=True)
class Install:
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


def is_newer(context: Context, install: Install, config: Config) -> bool | None:
    """Whether the loader is one after 0.19, which knows plugin.json. None when nothing shows it."""
    with suppress(Unreadable):
        modules = entries(install.bundled.parent / "hermes_cli")
        if own := [
            Path(module)
            for module in modules
            if re.fullmatch(r"(agent_)?plugins\w*\.py", module.name)
        ]:
            return any(context.cached(path, _knows_plugin_json) for path in own)
    return False if 0 < (as_int(config.get("_config_version")) or 0) <= _CONFIG_OF_0_19 else None


def _knows_plugin_json(files: Files, path: Path) -> bool:
    return b"plugin.json" in files.read_bytes(path)


def read_packages(context: Context, folder: Path, home: str = "") -> PluginFolder:
    """The plugins that the packages in a site-packages folder announce."""
    key = "plugin packages", folder, home
    return watched(
        context, key, lambda watch, _: _scan_packages(context.files, folder, home, watch)
    )


def _find_hermes_code(env: Mapping[str, str]) -> Path | None:
    holds_hermes = (place for place in _places(env) if exists(place / "hermes_cli"))
    return next((place for place in holds_hermes if exists(place / "plugins")), None)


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
    libraries = [prefix / "Lib"]
    with suppress(Unreadable):
        libraries += [
            Path(entry) for entry in entries(prefix / "lib") if entry.name.startswith("python")
        ]
    found = (folder / name for folder in libraries for name in ("site-packages", "dist-packages"))
    return list(filter(exists, found))


def _scan_packages(files: Files, folder: Path, home: str, watch: Watch) -> PluginFolder:
    source_folder = PluginFolder(folder, "", home)
    watch(folder)
    try:
        packages = [Path(entry) for entry in entries(folder) if entry.name.endswith(".dist-info")]
    except Unreadable as error:
        source_folder.absent = error.again()
        return source_folder
    for package in packages:
        path = package / "entry_points.txt"
        with suppress(Unreadable):  # most packages have no such file
            source_folder.plugins += [
                _package_plugin(name, path, home) for name in _announced(files.read_text(path))
            ]
    return source_folder


def _announced(text: str) -> Iterator[str]:
    section = ""
    for line in map(str.strip, text.split("\n")):
        if line.startswith("["):
            section = line
        elif section == _SECTION and "=" in line and not line.startswith(("#", ";", "=")):
            yield line.partition("=")[0].strip()


def _package_plugin(name: str, path: Path, home: str) -> Plugin:
    package, _, version = path.parent.stem.partition("-")
    description = f"Installed with pip, in the package {package}."
    manifest = Manifest(name, "standalone", "default", description=description, version=version)
    return Plugin(manifest, "package", "", name, path, home=home)
