"""Put every domain's declarations and audits to a home."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from hermes.portal.doctor.report import Remark, Report
from hermes.portal.doctor.stores import examine_store
from hermes.portal.domains import Domain, Registry
from hermes.portal.model import Observation
from hermes.portal.sources.context import Context
from hermes.portal.sources.home import DEFAULT
from hermes.portal.sources.schema import DeclaredStore, Table

_WORST_FIRST = ("drift", "warn", "info")
_IN_PROFILE = re.compile(r"profiles[/\\]([^/\\]+)")


def examine(registry: Registry) -> Report:
    context = registry.context
    if not context.home.found:
        tried = " or ".join(map(str, context.home.tried or [context.root]))
        detail = f"no Hermes home was found at {tried}; use --hermes-home PATH"
        nothing = Observation("drift", "home", "home", detail)
        return Report(context.root, [Remark(nothing, DEFAULT, "")])
    remarks: list[Remark] = []
    readers: dict[Path, list[tuple[str, DeclaredStore]]] = {}
    for domain in registry:
        try:
            for declared in domain.stores():
                readers.setdefault(declared.path, []).append((domain.key, declared))
            remarks += _audit(context, domain)
        except Exception as error:
            detail = f"its reader failed: {type(error).__name__}: {error}"
            failure = Observation("drift", domain.key, domain.key, detail)
            remarks.append(Remark(failure, DEFAULT, domain.key))
    stores = []
    for path in sorted(readers, key=lambda each: (_profile_of(context, each) != DEFAULT, each)):
        tables: list[Table] = [table for _, each in readers[path] for table in each.tables]
        summary, found = examine_store(context, _store_name(context, path), path, tables)
        stores.append(summary)
        profile = _profile_of(context, path)
        remarks += [Remark(each, profile, _reader_of(each, readers[path]), path) for each in found]
    # Two domains that audit one file make the same observation.
    distinct: dict[tuple[Observation, str], Remark] = {}
    for each in remarks:
        distinct.setdefault((each.observation, each.profile), each)
    return Report(context.root, sorted(distinct.values(), key=_rank), stores)


def _rank(remark: Remark) -> int:
    return _WORST_FIRST.index(remark.observation.severity)


def _audit(context: Context, domain: Domain) -> Iterator[Remark]:
    """An audit names its source by a path, whole or from the root, or else in words."""
    for found in domain.audit(domain.snapshot()):
        path = context.root / found.source
        source = found.source.removeprefix(f"{context.root}{os.sep}")
        yield Remark(found._replace(source=source), _profile_of(context, path), domain.key, path)


def _store_name(context: Context, path: Path) -> str:
    """Its path from the root, less any hidden folder; just its name when it lies elsewhere."""
    parts = (
        path.relative_to(context.root).parts if path.is_relative_to(context.root) else [path.name]
    )
    return "/".join(part for part in parts if not part.startswith(".")) or path.name


def _profile_of(context: Context, path: Path) -> str:
    named = _IN_PROFILE.match(str(path).removeprefix(f"{context.root}{os.sep}"))
    return named[1] if named and context.profile(named[1]) else DEFAULT


def _reader_of(found: Observation, readers: list[tuple[str, DeclaredStore]]) -> str:
    """The domain whose pages suffer: the one named after the table, else one that reads it."""
    name = found.subject.partition(".")[0]
    keys = [key for key, store in readers if any(table.name == name for table in store.tables)]
    if not keys:
        keys = [key for key, _ in sorted(readers, key=lambda each: -len(each[1].tables))]
    return name if name in keys else keys[0]
