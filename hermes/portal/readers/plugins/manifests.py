"""Read one plugin's manifests."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from hermes.core import yaml_subset
from hermes.core.frontmatter import as_written
from hermes.portal.readers.plugins.code import Code
from hermes.portal.readers.values import as_flag, as_mapping, as_text, as_texts
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, decode

MANIFESTS = ("plugin.yaml", "plugin.yml", "plugin.json")
DASHBOARD_MANIFEST = "dashboard/manifest.json"
MAX_MANIFEST_BYTES = 500_000
_KINDS = ("standalone", "backend", "platform", "exclusive", "model-provider")
_PORTABLE_SCHEMA = "agent-plugins"
_NAME_LINE = re.compile(r"""^name: *["']?([\w.-]+)""", re.M)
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


def read_manifest(files: Files, path: Path, code: Code) -> Manifest:
    """A plugin.yaml, .yml or .json. Raises `Unreadable`."""
    fields = _fields(files, path)
    declared = as_text(fields.get("kind")).strip().lower()

    def listed(*keys: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each for key in keys for each in _names(fields.get(key))))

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
        return _PORTABLE_SCHEMA in as_text(_fields(files, path).get("$schema"))
    except Unreadable:
        return False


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
