"""Check that a home's files have the expected format. It reports, and never repairs."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from hermes.portal.domains import Domain, Registry
from hermes.portal.domains.base import SnapshotDomain
from hermes.portal.domains.shared.findings import home_findings
from hermes.portal.model import Finding, Observation
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import DEFAULT
from hermes.portal.sources.release import Release, release_of
from hermes.portal.sources.sqlite import Database, DeclaredStore, Table, outline, sample
from hermes.portal.text.controls import shell_word
from hermes.portal.text.mask import mask, one_line, preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import url
from hermes.portal.text.values import as_number

Parser = Callable[[object], float | None]
Verdict = tuple[Literal["drift", "warn"], str]

SAMPLED_ROWS = 100
NOT_COVERED = (
    "A column or key that keeps its name and changes its meaning or its unit.",
    f"Rows other than the first and last {SAMPLED_ROWS} of a table: this is no integrity check.",
    "The shape of JSON inside a cell, such as a message's tool calls.",
    "The loss of a table or column that some release lacks, which looks like an older store.",
    "Files that hold credentials, which are never opened.",
)
_ON_DRIFT = (
    "Pages show what they cannot read as unknown. Keep a copy of a file before you repair it. "
    "If Hermes was upgraded, look for a newer Hermes Portal. Nothing was changed."
)
_NO_TIME = (None, "", 0)  # Hermes writes each of these for "not yet"
_FINER_UNITS = {"milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
_ENOUGH_TO_JUDGE = 20
_SIMILAR, _NEARLY_THE_SAME = 0.5, 0.88
_LISTED_NAMES = 8
_WORST_FIRST = ("drift", "warn", "info")
_QUOTED_REMARKS = 3
_RECHECK_SECONDS = 60.0  # a store changes its form only when Hermes is upgraded
_GRADES: dict[str, Literal["drift", "warn"]] = {
    "source_unreadable": "drift",
    "source_missing": "warn",
}


class Remark(NamedTuple):
    """An observation, with the profile that it concerns and the domain that reads the source."""

    observation: Observation
    profile: str
    domain: str
    path: Path | None = None


class StoreSummary(NamedTuple):
    source: str
    path: Path
    readable: bool = False
    tables: Sequence[str] = ()
    version: str = ""


class Report(NamedTuple):
    root: Path
    remarks: Sequence[Remark]
    stores: Sequence[StoreSummary] = ()
    releases: Mapping[str, Release] = {}  # by profile

    @property
    def drift(self) -> list[Remark]:
        return self.graded("drift")

    @property
    def ok(self) -> bool:
        return not self.drift

    def graded(self, severity: str) -> list[Remark]:
        return [remark for remark in self.remarks if remark.observation.severity == severity]


def report_document(report: Report) -> dict[str, object]:
    hints = {
        mask(f"{store.source} schema version"): mask(store.version)
        for store in report.stores
        if store.version
    }
    return {
        "drift": list(map(_remark_document, report.drift)),
        "findings": [
            _remark_document(remark) for grade in _WORST_FIRST for remark in report.graded(grade)
        ],
        "hermes_root": mask(str(report.root)),
        "hints": hints | ({"what to do": _ON_DRIFT} if _has_drifted(report) else {}),
        "not_covered": NOT_COVERED,
        "ok": report.ok,
        "releases": {
            name: {
                "checked": release.is_checked,
                "evidence": list(map(mask, release.evidence)),
                "release": mask(release.name),
            }
            for name, release in report.releases.items()
        },
        "stores": [
            {
                "path": mask(str(store.path)),
                "readable": store.readable,
                "source": mask(store.source),
                "tables": [mask(name) for name in store.tables],
                "version": mask(store.version),
            }
            for store in report.stores
        ],
    }


def report_text(report: Report) -> str:
    """The verdict comes last, with drift just above it, where a terminal leaves them in view."""
    stores = [
        f"{store.source}: {plural(len(store.tables), 'table')}"
        + (store.version and f", schema version {store.version}")
        for store in report.stores
        if store.readable
    ]
    blocks = {
        "Hermes release": [_release_line(*pair) for pair in report.releases.items()],
        "Stores read": stores,
        "Not covered": NOT_COVERED,
        "Notes": list(map(_line, report.graded("info"))),
        "Warnings": list(map(_line, report.graded("warn"))),
        "Drift": list(map(_line, report.drift)),
    }
    lines: list[str] = [one_line(mask(f"Hermes root: {report.root}"))]
    for heading, items in blocks.items():
        # One line each, so that a name from the home cannot pass for a line of ours.
        lines += ["", heading, *(f"  {one_line(mask(item))}" for item in items)] if items else []
    warnings = plural(len(report.graded("warn")), "warning")
    found = f"Drift in {plural(len(report.drift), 'place')}" if report.drift else "No drift"
    verdict = (
        f"{found}; {warnings}." if report.ok or _has_drifted(report) else "Nothing to examine."
    )
    return "\n".join([*lines, "", verdict, *([_ON_DRIFT] if _has_drifted(report) else []), ""])


def _release_line(profile: str, release: Release) -> str:
    if not release.evidence:
        return f"{profile}: unknown, since no file gives a version"
    doubt = "" if release.is_checked else "; the portal was not checked against this release"
    return f"{profile}: {release.name} ({', '.join(release.evidence)}){doubt}"


def _has_drifted(report: Report) -> bool:
    """False when the only fault is that there is no home."""
    return any(remark.domain for remark in report.drift)


def _remark_document(remark: Remark) -> dict[str, str]:
    return {key: mask(value) for key, value in sorted(remark.observation._asdict().items())}


def _line(remark: Remark) -> str:
    _, source, subject, detail = remark.observation
    return f"{source}: {detail}" if source.endswith(subject) else f"{source}: {subject}: {detail}"


def judge_stamps(
    newest: Sequence[object], oldest: Sequence[object], parse: Parser
) -> Verdict | None:
    """None when all is well. `newest` starts with the last row written."""
    recent = [value for value in newest if value not in _NO_TIME]
    sample = recent + [value for value in oldest if value not in _NO_TIME]
    bad = [value for value in sample if parse(value) is None]
    if not bad:
        return None
    example = _example(bad[0], parse)
    if len(bad) == len(sample):
        return "drift", f"no time can be read from {plural(len(bad), 'sampled value')}, {example}"
    # After an upgrade, only the rows written since have the new format.
    run = next((at for at, value in enumerate(recent) if parse(value) is not None), len(recent))
    if run >= _ENOUGH_TO_JUDGE:
        return "drift", f"no time can be read from the newest {run} values, {example}"
    return "warn", f"no time can be read from {len(bad)} of {len(sample)} sampled values, {example}"


def _example(value: object, parse: Parser) -> str:
    shown = "binary data" if isinstance(value, bytes) else f"'{preview(str(value), 40)}'"
    number = as_number(value)
    units = (name for name, size in _FINER_UNITS.items() if number and parse(number / size))
    unit = next(units, "")
    return f"such as {shown}" + (unit and f", which looks like {unit} rather than seconds")


def examine_store(
    context: Context, source: str, path: Path, declared: Iterable[Table]
) -> tuple[StoreSummary, list[Observation]]:
    try:
        store = context.store(path)
        present, version, unused = store.read(outline)
    except Unreadable as error:
        return StoreSummary(source, path), [_unreadable(source, path.name, error)]
    summary = StoreSummary(source, path, True, sorted(present), version)
    if unused:
        return summary, [Observation("info", source, path.name, "it has no tables yet")]
    found, tables = [], merged(declared)
    undeclared = present.keys() - {table.name for table in tables}
    for table in tables:
        if table.name not in present:
            found.append(_absent_table(source, table, undeclared))
            continue
        try:
            # One read for each table, so that a damaged one hides nothing about the others.
            found += store.read(partial(_examine_table, source, table, present[table.name] or ""))
        except Unreadable as error:
            found.append(_unreadable(source, table.name, error))
    return summary, found


def merged(declared: Iterable[Table]) -> list[Table]:
    """One declaration for each table, asking for all that any of its readers does."""
    tables: dict[str, Table] = {}
    for table in declared:
        other = tables.get(table.name, table)
        required = dict.fromkeys([*other.required, *table.required])
        optional = dict.fromkeys([*other.optional, *table.optional])
        tables[table.name] = Table(
            table.name,
            list(required),
            [name for name in optional if name not in required],
            {**table.stamps, **other.stamps},
            table.in_every_release or other.in_every_release,
        )
    return list(tables.values())


def _unreadable(source: str, subject: str, error: Unreadable) -> Observation:
    if error.missing:
        return Observation("info", source, subject, "it has not been created")
    if error.busy:
        return Observation("warn", source, subject, f"it was too busy to examine: {error.cause}")
    detail = f"it cannot be read: {error.cause}. {error.advice}".removesuffix(". ")
    return Observation("drift", source, subject, detail)


def _absent_table(source: str, table: Table, others: Collection[str]) -> Observation:
    if table.in_every_release:
        detail = f"the table is missing{_closest(table.name, others)}"
        return Observation("drift", source, table.name, detail)
    return Observation("info", source, table.name, "no such table, as in some releases")


def _examine_table(source: str, table: Table, sql: str, db: Database) -> list[Observation]:
    columns = db.columns(table.name)
    stamps = [name for name in table.stamps if name in columns]
    newest, oldest = sample(db, table.name, sql, stamps, SAMPLED_ROWS)
    found = list(_examine_columns(source, table, columns))
    for at, name in enumerate(stamps, 1):
        values = [row[at] for row in newest], [row[at] for row in oldest]
        if verdict := judge_stamps(*values, table.stamps[name]):
            found.append(Observation(verdict[0], source, f"{table.name}.{name}", verdict[1]))
    return found


def _examine_columns(source: str, table: Table, columns: frozenset[str]) -> Iterator[Observation]:
    unread = sorted(columns - {*table.required, *table.optional})
    for name in table.required:
        if name not in columns:
            detail = f"the column is missing{_closest(name, unread)}"
            yield Observation("drift", source, f"{table.name}.{name}", detail)
    lacking = [name for name in table.optional if name not in columns]
    for name in lacking:
        if twins := _similar(name, unread, _NEARLY_THE_SAME):
            detail = f"the column is missing, and may have been renamed to {twins[0]}"
            yield Observation("warn", source, f"{table.name}.{name}", detail)
    if lacking:
        detail = f"lacks {plural(len(lacking), 'column')} of other releases: {_listed(lacking)}"
        yield Observation("info", source, table.name, detail)
    if unread:
        detail = f"has {plural(len(unread), 'column')} that no page reads: {_listed(unread)}"
        yield Observation("info", source, table.name, detail)


def _closest(name: str, others: Collection[str]) -> str:
    """Name what exists instead: the likeliest first, else whatever no reader asks for."""
    if close := _similar(name, others, _SIMILAR):
        return f"; the closest that exist: {', '.join(close)}"
    return f"; nothing like it is among {_listed(sorted(others))}" if others else ""


def _similar(name: str, others: Collection[str], likeness: float) -> list[str]:
    folded = {other.lower(): other for other in sorted(others)}
    return [folded[match] for match in get_close_matches(name.lower(), folded, 3, likeness)]


def _listed(names: Sequence[str]) -> str:
    rest = len(names) - _LISTED_NAMES
    return ", ".join(names[:_LISTED_NAMES]) + (f" and {rest:,} more" if rest > 0 else "")


def examine(registry: Registry) -> Report:
    context = registry.context
    if not context.home.found:
        tried = " or ".join(map(str, context.home.tried or [context.root]))
        detail = f"no Hermes home was found at {tried}; use --hermes-home PATH"
        nothing = Observation("drift", "home", "home", detail)
        return Report(context.root, [Remark(nothing, DEFAULT, "")])
    remarks = [
        Remark(
            Observation(_GRADES[found.kind], "home", found.title, found.detail), found.profile, ""
        )
        for found in home_findings(context)
        if found.kind in _GRADES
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
    for path in sorted(readers, key=lambda path: (_profile_of(context, path) != DEFAULT, path)):
        tables: list[Table] = [table for _, store in readers[path] for table in store.tables]
        summary, found = examine_store(context, _store_name(context, path), path, tables)
        stores.append(summary)
        profile = _profile_of(context, path)
        remarks += [Remark(seen, profile, _reader_of(seen, readers[path]), path) for seen in found]
    # Two domains that audit one file make the same observation.
    distinct: dict[tuple[Observation, str], Remark] = {}
    for remark in remarks:
        distinct.setdefault((remark.observation, remark.profile), remark)
    releases = {profile.name: release_of(context, profile) for profile in context.profiles()}
    return Report(context.root, list(distinct.values()), stores, releases)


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
    if context.skips_long_reads and (sample := domain.sample()) is not None:
        found = list(domain.audit(sample))
        if all(seen.severity != "drift" for seen in found):
            return found
    return domain.audit(domain.snapshot())


def _store_name(context: Context, path: Path) -> str:
    """Its path from the root, less any hidden folder; just its name when it lies elsewhere."""
    root = next((home for home in context.roots()[::-1] if path.is_relative_to(home.path)), None)
    parts = list(path.relative_to(root.path).parts) if root else [path.name]
    parts[:0] = [root.other.name] if root and root.other else []
    return "/".join(part for part in parts if not part.startswith(".")) or path.name


def _profile_of(context: Context, path: Path) -> str:
    """A home's root comes before the profiles inside it, so the last one is the nearest."""
    holders = [own.name for own in context.profiles() if path.is_relative_to(own.path)]
    return holders[-1] if holders else DEFAULT


def _reader_of(found: Observation, readers: list[tuple[str, DeclaredStore]]) -> str:
    """The domain whose pages suffer: the one named after the table, else one that reads it."""
    name = found.subject.partition(".")[0]
    keys = [key for key, store in readers if any(table.name == name for table in store.tables)]
    if not keys:
        keys = [key for key, _ in sorted(readers, key=lambda reader: -len(reader[1].tables))]
    return name if name in keys else keys[0]


def drift_findings(registry: Registry, wait: bool, others: Sequence[Finding]) -> list[Finding]:
    """One finding for each source that has drifted, unless another calls it unreadable.

    Without `wait` it gives what is at hand, and examines the home in the background.
    """
    failures = (other for other in others if other.kind == "source_unreadable")
    unreadable = {path for failure in failures for path in failure.read_from}
    found = registry.context.cache.latest(
        "drift",
        partial(_drifted, registry, unreadable),
        version=unreadable,
        max_age=_RECHECK_SECONDS,
        patience=None if wait else 0,
    )
    return found.value if found else []


def _drifted(registry: Registry, unreadable: set[Path]) -> list[Finding]:
    by_source: dict[tuple[str, str], list[Remark]] = {}
    for remark in examine(registry).drift:
        if remark.path and remark.path not in unreadable:
            by_source.setdefault((remark.profile, remark.observation.source), []).append(remark)
    return [_finding(registry, remarks) for remarks in by_source.values()]


def _finding(registry: Registry, remarks: Sequence[Remark]) -> Finding:
    first, context = remarks[0], registry.context
    seen = [remark.observation for remark in remarks]
    said = [f"{subject}: {detail.rstrip('.')}." for _, _, subject, detail in seen[:_QUOTED_REMARKS]]
    if len(seen) > _QUOTED_REMARKS:
        said.append(f"And {len(seen) - _QUOTED_REMARKS:,} more.")
    one_profile = registry[first.domain].per_profile
    return Finding(
        "source_drift",
        "error",
        first.profile,
        f"{seen[0].source} is not in the form that the portal reads",
        context.href(first.domain, None, first.profile) if one_profile else url(first.domain),
        detail=" ".join(said),
        fix="Figures from it may be unknown. If Hermes was upgraded, look for a newer portal.",
        command=f"hermes-portal doctor --hermes-home {shell_word(str(context.root))}",
        subject=seen[0].source,
        read_from=[first.path or context.root],
    )
