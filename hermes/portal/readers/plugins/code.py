"""What a plugin's code shows without being run: whether it can be imported, and what it offers."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, decode
from hermes.portal.sources.home import exists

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
    text = _text(files, folder / ENTRY)
    head, engine_names = text[:_HEAD_CHARACTERS], None
    if check:
        whole = text + "".join(_text(files, folder / each) for each in modules[:MAX_MODULES])
        if "register_context_engine" in whole:
            engine_names = frozenset(_QUOTED_NAME.findall(whole))
    return Code(
        *(_faults(files, folder) if check else ("", "", True)),
        tuple(setting for setting, sign in _SIGNS.items() if sign.search(head)),
        "register_provider" in head and "ProviderProfile" in head,
        tuple(_TOOLSET.findall(text)),
        engine_names,
    )


def _text(files: Files, path: Path) -> str:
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
        if any(isinstance(each, ast.Raise) for each in tree.body):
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
    own_imports = (each for each in nodes if isinstance(each, ast.ImportFrom))
    has_class = any(isinstance(each, ast.ClassDef) and each.bases for each in nodes)
    imported = any(not (each.module or "").startswith(("agent.", "cron.")) for each in own_imports)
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
                names = [node.module] if node.module else [each.name for each in node.names]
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
