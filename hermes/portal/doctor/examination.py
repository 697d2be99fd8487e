"""Check a home against every domain's declarations and audits."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from hermes.portal.doctor.report import Remark, Report
from hermes.portal.doctor.stores import examine_store
from hermes.portal.domains import Domain, Registry, SnapshotDomain
from hermes.portal.domains.shared.homes import home_findings
from hermes.portal.model import Observation
from hermes.portal.sources.context import Context
from hermes.portal.sources.home import DEFAULT
from hermes.portal.sources.schema import DeclaredStore, Table

_WORST_FIRST = ("drift", "warn", "info")


def examine(registry: Registry) -> Report:
    context = registry.context
    if not context.home.found:
        tried = " or ".join(map(str, context.home.tried or [context.root]))
        detail = f"no Hermes home was found at {tried}; use --hermes-home PATH"
        nothing = Observation("drift", "home", "home", detail)
        return Report(context.root, [Remark(nothing, DEFAULT, "")])
    remarks = [
        Remark(Observation("drift", "home", each.title, each.detail), each.profile, "")
        for each in home_findings(context)
        if each.kind == "source_unreadable"
    ]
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
    if type(domain).audit is SnapshotDomain.audit:
        return  # so its snapshot, which may hold every session, need not be read
    for found in _observations(context, domain):
        path = context.root / found.source
        source = found.source.removeprefix(f"{context.root}{os.sep}")
        yield Remark(found._replace(source=source), _profile_of(context, path), domain.key, path)


def _observations(context: Context, domain: Domain) -> Iterable[Observation]:
    """A sample can only raise the suspicion of drift. Every file is then read."""
    if context.skims and (sample := domain.sample()) is not None:
        found = list(domain.audit(sample))
        if all(each.severity != "drift" for each in found):
            return found
    return domain.audit(domain.snapshot())


def _store_name(context: Context, path: Path) -> str:
    """Its path from the root, less any hidden folder; just its name when it lies elsewhere."""
    root = next((e for e in context.roots()[::-1] if path.is_relative_to(e.path)), None)
    parts = list(path.relative_to(root.path).parts) if root else [path.name]
    parts[:0] = [root.other.name] if root and root.other else []
    return "/".join(part for part in parts if not part.startswith(".")) or path.name


def _profile_of(context: Context, path: Path) -> str:
    holders = (each for each in context.profiles() if path.is_relative_to(each.path))
    nearest = max(holders, key=lambda each: len(each.path.parts), default=None)
    return nearest.name if nearest else DEFAULT


def _reader_of(found: Observation, readers: list[tuple[str, DeclaredStore]]) -> str:
    """The domain whose pages suffer: the one named after the table, else one that reads it."""
    name = found.subject.partition(".")[0]
    keys = [key for key, store in readers if any(table.name == name for table in store.tables)]
    if not keys:
        keys = [key for key, _ in sorted(readers, key=lambda each: -len(each[1].tables))]
    return name if name in keys else keys[0]
