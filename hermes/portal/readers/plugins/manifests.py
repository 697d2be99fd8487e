"""Read one plugin's manifests. Its code is searched as text, and never imported."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from hermes.core import yaml_subset
from hermes.portal.readers.values import as_flag, as_mapping, as_text, as_texts
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, decode

MANIFESTS = ("plugin.yaml", "plugin.yml", "plugin.json")
DASHBOARD_MANIFEST = "dashboard/manifest.json"
MAX_MANIFEST_BYTES = 500_000
_KINDS = ("standalone", "backend", "platform", "exclusive", "model-provider")
_CODE_BYTES, _KIND_CHARACTERS = 200_000, 8192
_TOOLSET = re.compile(r"""\btoolset\s*=\s*["']([\w.-]{1,64})["']""")
_VARIABLE_NAME = re.compile(r"[^=:\s]+")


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


def read_manifest(files: Files, path: Path) -> Manifest:
    """A plugin.yaml, .yml or .json. Raises `Unreadable`."""
    fields, code = _fields(files, path), _code(files, path.with_name("__init__.py"))
    declared = as_text(fields.get("kind")).strip().lower()

    def listed(*keys: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each for key in keys for each in _names(fields.get(key))))

    needs = _needs(fields.get("optional_env"), False) | _needs(fields.get("requires_env"), True)
    return Manifest(
        as_text(fields.get("name")).strip() or path.parent.name,
        *_kind(declared, code[:_KIND_CHARACTERS]),
        declared,
        as_text(fields.get("description")).strip(),
        as_text(fields.get("version")),
        ", ".join(_names(fields.get("author"))),
        listed("hooks", "provides_hooks"),
        listed("provides_tools"),
        tuple(dict.fromkeys((*listed("toolsets", "provides_toolsets"), *_TOOLSET.findall(code)))),
        listed("pip_dependencies", "python_dependencies", "requires_plugins"),
        tuple(sorted(needs.values(), key=lambda need: not need.required)),
        _options(fields.get("config_schema")),
    )


def read_dashboard_manifest(files: Files, path: Path) -> Manifest:
    """Raises `Unreadable`."""
    fields = _fields(files, path)
    return Manifest(
        as_text(fields.get("name")).strip() or path.parent.parent.name,
        "dashboard",
        "inferred",
        description=as_text(fields.get("description")).strip(),
        version=as_text(fields.get("version")),
    )


def _fields(files: Files, path: Path) -> dict[Any, Any]:
    try:
        if path.suffix == ".json":
            fields = files.read_json(path, MAX_MANIFEST_BYTES)
        else:
            fields = yaml_subset.load(files.read_text(path, MAX_MANIFEST_BYTES))
    except ValueError as error:
        raise Unreadable(path, f"it is not valid YAML ({error})") from None
    if fields is not None and not isinstance(fields, dict):
        raise Unreadable(path, "it is not a mapping of fields")
    return fields or {}


def _code(files: Files, path: Path) -> str:
    try:
        with files.open(path) as file:
            return decode(file.read(_CODE_BYTES))
    except (Unreadable, OSError):
        return ""


def _kind(declared: str, code: str) -> tuple[str, str]:
    if declared:
        return (declared, "declared") if declared in _KINDS else ("standalone", "default")
    if "MemoryProvider" in code or "register_memory_provider" in code:
        return "exclusive", "inferred"
    if "register_provider" in code and "ProviderProfile" in code:
        return "model-provider", "inferred"
    return "standalone", "default"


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
